// Package preview works out what a change to a cluster's configs would do, from values alone.
// It calls the functions that the controller, the agent and the drain engine act on.
package preview

import (
	"fmt"
	"slices"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	operatorv1 "github.com/openshift/api/operator/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/filesource"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/kubeletconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Cluster is the state that a preview rests on.
type Cluster struct {
	rollout.Cluster
	// Configs has the HostConfigs too, as sources.
	Configs     []*mcfgv1.MachineConfig
	Kubelet     []*mcfgv1.KubeletConfig
	Runtime     []*mcfgv1.ContainerRuntimeConfig
	Disruption  operatorv1.NodeDisruptionPolicyConfig
	FileSources []*v1alpha1.FileSource
	// Rehearse, if set, says why every host of a kind would refuse a config.
	Rehearse func(rendered *mcfgv1.MachineConfig, host hostconfig.Host) []Reason

	// snapshots has the contents that ExpandFileSources has come to know, by the snapshot's name.
	snapshots map[string][]byte
}

// Preview is what would happen, pool by pool.
type Preview struct {
	// OpenShift is set where the Machine Config Operator would act, and its rules were applied.
	OpenShift bool `json:"openShift"`
	// Objects is for the caller to fill in, from Live.
	Objects []Object `json:"objects,omitempty"`
	Pools   []*Pool  `json:"pools"`
	// Cost is that of all pools, with no duration.
	Cost Cost `json:"cost"`
	// Problems holds what the renders found. A pool with an error among them is left out.
	Problems diagnostics.List `json:"-"`
}

// Pool is what would happen to one pool.
type Pool struct {
	Name string `json:"name"`
	// Current is its target now, and Rendered the next one. That is empty where it cannot be told.
	Current  string `json:"current"`
	Rendered string `json:"rendered"`
	// Deleted is set if the change deletes it.
	Deleted bool `json:"deleted,omitempty"`
	// Effect is that of going from Current to Rendered. A new pool's is that on its nodes.
	Effect
	Groups []*Group `json:"groups,omitempty"`
	// Leaving names the nodes that would leave it.
	Leaving []string `json:"leaving,omitempty"`
	// Refusals would halt it at the first node that has one.
	Refusals []Refusal `json:"refusals,omitempty"`
	Cost     Cost      `json:"cost"`
	// Stopped is set if the pool or the cluster is paused, or the pool stays halted or only observes. A note says which.
	Stopped bool `json:"stopped,omitempty"`
	// Halted is set if the pool is halted, and the change does not end that.
	Halted bool `json:"halted,omitempty"`
	// Held is set if no node would get the next config until that is confirmed.
	Held *hold.Hold `json:"held,omitempty"`
	// HeldMoves are the nodes that a nodeSelector would take from their pool, once that is confirmed.
	HeldMoves []*rollout.Move `json:"heldMoves,omitempty"`
	// MaxUnavailable is how many nodes may be down at once.
	MaxUnavailable int      `json:"maxUnavailable"`
	Notes          []string `json:"notes"`
	// Nodes are those that would change, in order.
	Nodes []*Node `json:"nodes"`

	step *rollout.PoolStep
}

// Changed reports whether anything would happen to a pool, a node or a machine.
func (p *Preview) Changed() bool {
	return slices.ContainsFunc(p.Pools, (*Pool).Changed) || slices.ContainsFunc(p.Objects, func(o Object) bool { return o.Machines != "" })
}

// Changed reports whether anything would happen to the pool or its nodes.
func (p *Pool) Changed() bool {
	return p.Rendered != p.Current || p.Rendered == "" || p.Deleted || len(p.Nodes)+len(p.Groups)+len(p.Leaving)+len(p.HeldMoves) > 0
}

// Of compares a cluster as it is with the cluster as it would be. If only names a pool, the others and their problems are left out,
// but for those that its nodes would go to.
func Of(now, then Cluster, only string) (*Preview, error) {
	p := &predictor{now: now, then: then, only: only, Preview: &Preview{OpenShift: rollout.Foreign(now.Pools), Pools: []*Pool{}}}
	p.versions, p.transitions, p.nodesNow = map[*mcfgv1.MachineConfig]*version{}, map[[2]*mcfgv1.MachineConfig]*transition{}, map[string]*corev1.Node{}
	for _, n := range now.Nodes {
		p.nodesNow[n.Name] = n.Object
	}
	var err error
	if p.policy, err = disruption.NewPolicy(then.Disruption); p.OpenShift {
		p.policy, err = disruption.NewOpenShiftPolicy(then.Disruption)
	}
	if err != nil {
		return nil, fmt.Errorf("MachineConfiguration %s: %w", protocol.MachineConfigurationName, err)
	}
	then.OpenShift = p.OpenShift
	p.decision = rollout.Decide(then.Cluster)
	p.addDropins()
	for _, step := range p.decision.Pools {
		switch i := now.poolIndex(step.Pool.Name); {
		case !p.covers(step.Pool):
		case step.Pool.DeletionTimestamp == nil:
			p.predict(step)
		case i >= 0 && now.Pools[i].DeletionTimestamp == nil:
			pool := newPool(step)
			pool.Deleted, p.Pools = true, append(p.Pools, pool)
			p.noteMoves(pool)
		}
	}
	p.count()
	return p.Preview, nil
}

type predictor struct {
	*Preview
	now, then Cluster
	only      string
	policy    disruption.Policy
	decision  *rollout.Decision
	// nodesNow has each Node as it is before the change.
	nodesNow    map[string]*corev1.Node
	versions    map[*mcfgv1.MachineConfig]*version
	transitions map[[2]*mcfgv1.MachineConfig]*transition
}

func (p *predictor) covers(pool *mcfgv1.MachineConfigPool) bool {
	return p.only == "" || p.only == pool.Name || slices.ContainsFunc(p.decision.Nodes, func(s *rollout.NodeStep) bool {
		return s.Node.Marks.Pool == p.only && (s.Marks.Pool == pool.Name || (s.Move != nil && s.Move.To == pool.Name))
	})
}

func newPool(step *rollout.PoolStep) *Pool {
	pool := &Pool{Name: step.Pool.Name, Current: step.Pool.Spec.Configuration.Name, Effect: noEffect(), Notes: []string{}, Nodes: []*Node{}, step: step}
	pool.MaxUnavailable, _ = rollout.Size(step.Pool.Spec.MaxUnavailable, len(step.Members)) // The pool's status tells of a faulty one.
	return pool
}

// addDropins turns KubeletConfigs and ContainerRuntimeConfigs into MachineConfigs, as nodetend's controller would.
func (p *predictor) addDropins() {
	if p.OpenShift {
		for _, mc := range p.then.Configs {
			if hostconfig.IsSource(mc.Name) {
				var found diagnostics.List
				found.Errorf("", "the MCO runs this cluster, and knows no HostConfigs; leave it out of the input")
				p.Problems = append(p.Problems, render.About(found, mc)...)
			}
		}
		for _, fs := range p.then.FileSources {
			var found diagnostics.List
			found.Errorf("", "the MCO runs this cluster, and knows no FileSources; leave it out of the input")
			p.Problems = append(p.Problems, found.About(filesource.Kind, fs)...)
		}
		if !slices.Equal(p.now.Kubelet, p.then.Kubelet) || !slices.Equal(p.now.Runtime, p.then.Runtime) {
			p.Problems.Warnf("", "KubeletConfigs and ContainerRuntimeConfigs are left out: what OpenShift makes of them depends on its own templates")
		}
		return
	}
	in := p.then.inputs()
	// A pool also selects what is made for another, such as worker.
	p.then.Configs, _ = in.Expand()
	in.Pools = slices.DeleteFunc(in.Pools, func(pool *mcfgv1.MachineConfigPool) bool { return !p.covers(pool) })
	_, outputs := in.Expand()
	for _, output := range outputs {
		p.Problems = append(p.Problems, output.Problems...)
	}
}

func (p *predictor) predict(step *rollout.PoolStep) {
	if problems := render.Undecodable(step.Pool, p.then.Configs); len(problems) > 0 {
		p.Problems = append(p.Problems, problems...)
		return
	}
	pool := newPool(step)
	options, trusted := p.options(step.Pool)
	result := render.ForPool(step.Pool, p.then.Configs, options)
	p.Problems = append(p.Problems, filesource.Attribute(result.Problems, p.then.FileSources)...)
	next := result.Config
	if pin := step.Pool.Annotations[protocol.PinnedConfigKey]; pin != "" && next != nil && p.stored(pin) != nil {
		pool.notef("it is pinned to %s, and would move to %s after: nodetend rollback --pool %s --unpin", pin, next.Name, pool.Name)
		next = p.stored(pin)
	} else if next != nil && pin == "" && !p.OpenShift {
		pool.Held = p.held(step.Pool, result)
	}
	if next == nil {
		return
	}
	pool.Rendered = next.Name
	pool.Halted = p.halt(step) != "" && next.Name == pool.Current
	before := p.stored(pool.Current)
	if !trusted {
		// Rendering both sides here keeps what this render does differently out of the comparison.
		if again := render.ForPool(step.Pool, p.now.Configs, options).Config; again != nil && pool.Current != "" {
			before = again
		}
		pool.Rendered = ""
		pool.notef("the next name cannot be told, since the cluster's MachineConfigs do not give %s here", pool.Current)
	}
	if awaitsSnapshot(next) {
		if pool.Rendered = ""; pool.Held != nil {
			pool.Held.Config = ""
		}
		pool.notef("the next name cannot be told, since a FileSource's new snapshot gets a random one")
	}
	if err := p.compare(pool, before, next); err != nil {
		p.Problems.Errorf("", "pool %s: %v", pool.Name, err)
		return
	}
	p.Pools = append(p.Pools, pool)
	pool.noteUnmet()
	pool.noteMisnamedCAs()
	p.annotate(pool, next)
	p.noteMoves(pool)
	p.warnIfEmpty(step)
}

// held asks what the render controller asks. Pools that the preview leaves out count too.
func (p *predictor) held(pool *mcfgv1.MachineConfigPool, result *render.Result) *hold.Hold {
	in := hold.AsRecorded(pool, p.then.Configs, result.Config, result.Sources)
	objects := p.then.inputs()
	in.Problems, in.Pools, in.Unaimed = result.Problems, objects.Pools, objects.UnaimedObjects()
	in.Others = func() (others []hold.Input) {
		for _, other := range in.Pools {
			if other.Name == pool.Name || !hold.Follows(other) {
				continue
			}
			if next := render.ForPool(other, p.then.Configs, render.Options{}); next.Config != nil {
				others = append(others, hold.AsRecorded(other, p.then.Configs, next.Config, next.Sources))
			}
		}
		return others
	}
	return hold.Judge(in).Hold
}

// options are the cluster's own. On OpenShift they are inferred, and trusted if they reproduce the present name.
func (p *predictor) options(pool *mcfgv1.MachineConfigPool) (options render.Options, trusted bool) {
	if !p.OpenShift {
		return options, true
	}
	// A new pool takes them from any other.
	model := &p.now.Pools[max(0, slices.IndexFunc(p.now.Pools, func(o mcfgv1.MachineConfigPool) bool { return o.Name == pool.Name }))]
	current := p.stored(model.Spec.Configuration.Name)
	if current == nil {
		return options, false
	}
	sources, _ := render.Select(model, p.now.Configs)
	options = render.OptionsOf(current, sources)
	again := render.ForPool(model, p.now.Configs, options).Config
	return options, again != nil && again.Name == current.Name
}

func (p *predictor) stored(name string) *mcfgv1.MachineConfig { return p.now.stored(name) }

func (c Cluster) stored(name string) *mcfgv1.MachineConfig {
	if i := slices.IndexFunc(c.Configs, func(mc *mcfgv1.MachineConfig) bool { return mc.Name == name }); i >= 0 {
		return c.Configs[i]
	}
	return nil
}

func (c Cluster) inputs() kubeletconfig.Inputs {
	in := kubeletconfig.Inputs{MachineConfigs: c.Configs, Kubelet: c.Kubelet, Runtime: c.Runtime}
	for i := range c.Pools {
		in.Pools = append(in.Pools, &c.Pools[i])
	}
	return in
}

// Drains reports whether any node would be drained, and so whether AddBlockers has anything to find.
func (p *Preview) Drains() bool {
	return slices.ContainsFunc(p.Pools, func(pool *Pool) bool {
		return slices.ContainsFunc(pool.Nodes, (*Node).drained)
	})
}

// AddBlockers finds the pods that would hold up each drain.
func (p *Preview) AddBlockers(c Cluster, pods []corev1.Pod, budgets []policyv1.PodDisruptionBudget) {
	if len(c.Nodes) == 1 {
		return // The only node of a cluster is not drained.
	}
	byNode, byNamespace := drain.ByNode(pods), drain.ByNamespace(budgets)
	for _, pool := range p.Pools {
		for _, node := range pool.Nodes {
			if node.drained() {
				node.Blockers = drain.PlanPods(node.object, byNode[node.Name], byNamespace, pool.step.Policy.Drain, c.Now).Blockers
			}
		}
	}
}
