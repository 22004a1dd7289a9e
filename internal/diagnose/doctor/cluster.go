package doctor

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/kube/refcheck"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// The Machine Config Operator's own annotations and namespace.
const (
	desiredDrainKey = "machineconfiguration.openshift.io/desiredDrain"
	appliedDrainKey = "machineconfiguration.openshift.io/lastAppliedDrain"
	mcoNamespace    = "openshift-machine-config-operator"
	// ForceFile makes OpenShift's daemon skip its check of the disk, rewrite every file, and reboot.
	ForceFile = "/run/machine-config-daemon-force"
)

// Cluster is a snapshot with each node placed and described, for the rules and the dashboard alike.
type Cluster struct {
	*snapshot.Snapshot
	// ManagedByNodetend is true where nodetend runs the nodes, and false where the MCO does.
	ManagedByNodetend bool
	// Members are all nodes by name, with those that are known only from a pool's message.
	Members []*Node
	// ClusterFlags are the words that make a nodetend command reach the same live cluster.
	ClusterFlags []string

	byName         map[string]*Node
	byPool         map[string][]*Node
	machines       map[string]*machinev1.Machine
	events         map[Object][]*corev1.Event
	pods           map[string][]corev1.Pod
	moves          []*rollout.Move
	podsByName     map[Object]*corev1.Pod
	machinesByName map[Object]*machinev1.Machine
	evidence
	// limits and steps are the input and the outcome of the controller's decision, where nodetend runs the nodes.
	limits      rollout.Cluster
	steps       []*rollout.PoolStep
	hostConfigs func() []*mcfgv1.MachineConfig

	merges     memo[string, *mcfgv1.MachineConfig]
	invalids   memo[string, []string]
	stocks     memo[string, *stock]
	records    memo[string, provenance.Map]
	summaries  memo[update, summary]
	symptoms   memo[utterance, *symptom]
	neighbours memo[refcheck.Object, []string]
}

// Node is one node's state.
type Node struct {
	protocol.Node
	Name string
	// Object is nil for a node that was not collected.
	Object *corev1.Node
	Place  membership.Result
	Phase  rollout.Phase
	// Waiting says what the node waits for, and Blocked that the wait will not end by itself.
	Waiting string
	Blocked bool
	// WaitReason is set for the waits that have a cure of their own.
	WaitReason rollout.WaitReason
	// Unhealthy names the condition that makes the node not ready.
	Unhealthy    string
	ReadyChanged time.Time
}

// Survey places and describes the nodes of a snapshot.
func Survey(s *snapshot.Snapshot) *Cluster {
	c := &Cluster{
		Snapshot: s, byName: map[string]*Node{}, byPool: map[string][]*Node{},
		hostConfigs: sync.OnceValue(func() []*mcfgv1.MachineConfig { return hostconfig.AsSources(s.HostConfigs) }),
		machines:    map[string]*machinev1.Machine{}, events: map[Object][]*corev1.Event{}, pods: map[string][]corev1.Pod{},
	}
	marked := len(s.Policies) > 0
	for i := range s.Nodes {
		object := &s.Nodes[i]
		n := &Node{Node: protocol.ReadNode(object.Annotations), Name: object.Name, Object: object}
		n.Unhealthy, n.ReadyChanged = protocol.Health(object)
		marked = marked || n.Reported || n.Pool != ""
		c.byName[n.Name], c.Members = n, append(c.Members, n)
	}
	// Annotations can be left over from a trial of nodetend, so they decide only where the pools do not.
	c.ManagedByNodetend = rollout.Own(s.Pools) || marked && (!rollout.Foreign(s.Pools) || !s.ControllerSeen.IsZero())
	if c.ManagedByNodetend {
		c.describeNodetend()
	} else {
		c.describeOpenShift()
	}
	c.addReportedNodes()
	c.index()
	return c
}

func (c *Cluster) index() {
	c.podsByName, c.machinesByName = map[Object]*corev1.Pod{}, map[Object]*machinev1.Machine{}
	c.arrangeClues()
	for _, n := range c.Members {
		c.byPool[n.Pool] = append(c.byPool[n.Pool], n)
	}
	for i := range c.Machines {
		c.machinesByName[machineObject(&c.Machines[i])] = &c.Machines[i]
		if ref := c.Machines[i].Status.NodeRef; ref != nil {
			c.machines[ref.Name] = &c.Machines[i]
		}
	}
	for i := range c.Events {
		about := c.Events[i].InvolvedObject
		key := Object{Kind: about.Kind, Name: about.Name}
		c.events[key] = append(c.events[key], &c.Events[i])
	}
	for _, events := range c.events {
		slices.SortStableFunc(events, func(a, b *corev1.Event) int { return snapshot.EventTime(b).Compare(snapshot.EventTime(a)) })
	}
	for i, pod := range c.Pods {
		c.podsByName[Object{"Pod", pod.Namespace, pod.Name}] = &c.Pods[i]
		c.pods[pod.Spec.NodeName] = append(c.pods[pod.Spec.NodeName], pod)
	}
}

// Member returns the node of that name, or nil.
func (c *Cluster) Member(name string) *Node { return c.byName[name] }

// MembersOf lists the nodes of a pool. The empty name gives those that have none.
func (c *Cluster) MembersOf(pool string) []*Node { return c.byPool[pool] }

// PoolNames lists the pools, with those that are known only from their nodes. It has "" if a node is in none.
func (c *Cluster) PoolNames() []string {
	names := slices.Collect(maps.Keys(c.byPool))
	for i := range c.Pools {
		names = append(names, c.Pools[i].Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// EventsOf lists the events about an object, the newest first.
func (c *Cluster) EventsOf(kind, name string) []*corev1.Event {
	return c.events[Object{Kind: kind, Name: name}]
}

// describeNodetend asks the controller's own decision what each node waits for.
func (c *Cluster) describeNodetend() {
	input := rollout.Cluster{Pools: c.Pools, Policies: c.Policies, FileSources: c.FileSources, Now: c.Time}
	input.Lost = rollout.FindLost(c.Pools, func(config string) bool { return c.HasAll("MachineConfig") && c.Config(config) == nil })
	for i := range c.ClusterPolicies {
		input.SetLimits(&c.ClusterPolicies[i])
	}
	for _, n := range c.Members {
		input.Nodes = append(input.Nodes, rollout.ReadNode(n.Object))
	}
	decision := rollout.Decide(input)
	c.limits, c.steps = input, decision.Pools
	for _, step := range decision.Nodes {
		if step.Move != nil && !slices.Contains(c.moves, step.Move) {
			c.moves = append(c.moves, step.Move)
		}
		n := c.byName[step.Node.Name]
		n.Place, n.Phase, n.Waiting, n.Blocked = step.Place, step.Phase, step.Waiting, step.Blocked
		n.WaitReason = step.Reason
		if len(c.Pools) > 0 {
			n.Pool = step.Marks.Pool
		}
	}
}

func (c *Cluster) describeOpenShift() {
	index := membership.NewOpenShiftIndex(c.Pools)
	for _, n := range c.Members {
		n.Place = index.Of(&n.Object.ObjectMeta)
		n.Pool = n.Place.Pool
		if named, ok := render.PoolInName(cmp.Or(n.Desired, n.Current)); ok && !c.hasAllPools() && c.Pool(named) == nil {
			n.Pool = named
		}
		target := ""
		if pool := c.Pool(n.Pool); pool != nil {
			target = pool.Spec.Configuration.Name
		}
		switch {
		case n.degraded():
			n.Phase, n.Waiting, n.Blocked = rollout.Degraded, n.Reason, true
		case n.draining():
			n.Phase, n.Waiting = rollout.Draining, "its pods to leave"
		case n.updating() && n.Unhealthy != "":
			n.Phase, n.Waiting = rollout.Rebooting, "the node to come back"
		case n.updating():
			n.Phase, n.Waiting = rollout.Updating, "its daemon to apply "+n.Desired
		case n.Pool == "":
			n.Phase, n.Waiting = rollout.Unmanaged, "a pool: none has this node"
		case n.Current == "":
			n.Phase, n.Waiting, n.Blocked = rollout.Pending, "its daemon to report a config", true
		case target != "" && n.Current != target && c.Pool(n.Pool).Spec.Paused:
			n.Phase, n.Waiting = rollout.Pending, "its pool to be unpaused"
		case target != "" && n.Current != target && (n.Unhealthy != "" || n.Cordoned()):
			n.Phase, n.Waiting, n.Blocked = rollout.Pending, "being ready and uncordoned, without which it gets no update", true
		case target != "" && n.Current != target:
			n.Phase, n.Waiting = rollout.Pending, "its turn under the pool's maxUnavailable"
		default:
			n.Phase = rollout.Updated
		}
	}
}

// hasAllPools takes a dump with both built-in pools to have the others too: every collector lists pools whole.
func (c *Cluster) hasAllPools() bool {
	return c.HasAll("MachineConfigPool") || !c.PoolsDamaged && c.Pool(membership.Master) != nil && c.Pool(membership.Worker) != nil
}

// trueCondition returns a pool's condition if it is True.
func trueCondition(pool *mcfgv1.MachineConfigPool, kind mcfgv1.MachineConfigPoolConditionType) (mcfgv1.MachineConfigPoolCondition, bool) {
	if condition := rollout.FindCondition(pool.Status, kind); condition.Status == corev1.ConditionTrue {
		return condition, true
	}
	return mcfgv1.MachineConfigPoolCondition{}, false
}

// conditionWithStatus returns an operator's or the cluster version's condition if it has that status.
func conditionWithStatus(conditions []configv1.ClusterOperatorStatusCondition, kind configv1.ClusterStatusConditionType, status configv1.ConditionStatus) (configv1.ClusterOperatorStatusCondition, bool) {
	for _, condition := range conditions {
		if condition.Type == kind && condition.Status == status {
			return condition, true
		}
	}
	return configv1.ClusterOperatorStatusCondition{}, false
}

// upgrading gives the version that the cluster is moving to, if it is.
func (c *Cluster) upgrading() (string, bool) {
	for _, version := range c.Versions {
		if _, moving := conditionWithStatus(version.Status.Conditions, configv1.OperatorProgressing, configv1.ConditionTrue); moving {
			return version.Status.Desired.Version, true
		}
	}
	return "", false
}

// kubectl is the client that this cluster's owner has at hand.
func (c *Cluster) kubectl() string {
	if c.ManagedByNodetend {
		return "kubectl"
	}
	return "oc"
}

// OnHost is a command that runs on a node of an OpenShift cluster.
func OnHost(node string, words ...string) []string {
	return append([]string{"oc", "debug", "node/" + node, "--", "chroot", "/host"}, words...)
}

func restartDaemon(node string) []string {
	return []string{"oc", "-n", mcoNamespace, "delete", "pod", "-l", "k8s-app=machine-config-daemon", "--field-selector", "spec.nodeName=" + node}
}

func (n *Node) object() Object { return Object{Kind: "Node", Name: n.Name} }

func poolObject(name string) Object { return Object{Kind: "MachineConfigPool", Name: name} }

func (n *Node) degraded() bool {
	return n.State == protocol.StateDegraded || n.State == protocol.StateUnreconcilable
}

func (n *Node) updating() bool {
	return n.State == protocol.StateWorking || n.Current != "" && n.Desired != "" && n.Current != n.Desired
}

// Cordoned reports whether the node is unschedulable.
func (n *Node) Cordoned() bool { return n.Object != nil && n.Object.Spec.Unschedulable }

// draining reports whether OpenShift is draining the node. Before 4.11 no annotation said so.
func (n *Node) draining() bool {
	wanted, recorded := n.Object.Annotations[desiredDrainKey]
	if !recorded {
		return n.State == protocol.StateWorking && n.Cordoned() && n.Unhealthy == ""
	}
	return strings.HasPrefix(wanted, "drain-") && wanted != n.Object.Annotations[appliedDrainKey]
}

// machineDeleting reports whether the node's Machine is being deleted, which another rule reports.
func (c *Cluster) machineDeleting(n *Node) bool {
	machine := c.machines[n.Name]
	return machine != nil && machine.DeletionTimestamp != nil
}

// stuckFinding starts a finding about a node that holds its pool up.
func (n *Node) stuckFinding(severity Severity, summary string) *Finding {
	return &Finding{Severity: severity, Object: n.object(), Summary: summary, explains: []topic{{nodeStuck, n.Name}}}
}

// recent reports whether a log line or an event is new enough to be about a fault that stands.
// Everything that is read here is retried, and so repeated, several times an hour.
func (c *Cluster) recent(t time.Time) bool { return c.age(t) < time.Hour }

// operator returns the ClusterOperator of that name, or nil.
func (c *Cluster) operator(name string) *configv1.ClusterOperator {
	for i := range c.Operators {
		if c.Operators[i].Name == name {
			return &c.Operators[i]
		}
	}
	return nil
}
