package preview

import (
	"cmp"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/anchors"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Effect is what differs between two configs, and what follows from that.
type Effect struct {
	Changes    []disruption.Change   `json:"changes"`
	Actions    []disruption.Action   `json:"actions"`
	Disruption disruption.Disruption `json:"disruption"`
	// Diffs is for the caller to fill in from Texts, by path.
	Diffs map[string]string `json:"diffs,omitempty"`

	// outcomes are those that went into it.
	outcomes []*outcome
}

func noEffect() Effect { return Effect{Changes: []disruption.Change{}, Actions: []disruption.Action{}} }

// include adds what happens at further sites.
func (e *Effect) include(outcomes ...*outcome) {
	for _, o := range outcomes {
		if slices.Contains(e.outcomes, o) {
			continue
		}
		e.outcomes, e.Changes, e.Disruption = append(e.outcomes, o), disruption.Union(e.Changes, o.changes), max(e.Disruption, o.disruption)
		for _, action := range o.actions {
			if !slices.ContainsFunc(e.Actions, func(a disruption.Action) bool { return a.Type == action.Type && a.Unit == action.Unit }) {
				e.Actions = append(e.Actions, action)
			}
		}
	}
}

// outcome is a transition at all the sites that it treats alike. before and after are those of the first.
type outcome struct {
	*transition
	before, after *desired.Config
	changes       []disruption.Change
	actions       []disruption.Action
	disruption    disruption.Disruption
	refused       []Reason
	untrusted     map[anchors.Store][]Reason
	signature     string
}

// transition is a move from one config to another.
type transition struct {
	*predictor
	from, to   *version
	conditions hostconfig.Conditions
	outcomes   map[string]*outcome
}

func (p *predictor) transition(from, to *mcfgv1.MachineConfig) *transition {
	key := [2]*mcfgv1.MachineConfig{from, to}
	if p.transitions[key] == nil {
		p.transitions[key] = &transition{p, p.version(from), p.version(to), hostconfig.ConditionsOf(from, to), map[string]*outcome{}}
	}
	return p.transitions[key]
}

// onNode gives an outcome for each kind of host that a node may be, and why the node would refuse the config.
// The node may have other labels after the change than before.
func (t *transition) onNode(after *corev1.Node) (outcomes []*outcome, refused []Reason, err error) {
	before := cmp.Or(t.nodesNow[after.Name], after)
	hosts := t.conditions.ForNode(before)
	for i, host := range t.conditions.ForNode(after) {
		o, lacking, err := t.between(site{hosts[i], before}, site{host, after})
		if err != nil {
			return nil, nil, err
		}
		// Only what it would refuse as any of those kinds is certain.
		reasons := slices.Concat(o.refused, lacking, o.refusedBy(after))
		if outcomes = append(outcomes, o); i == 0 {
			refused = reasons
		}
		refused = slices.DeleteFunc(refused, func(r Reason) bool { return !slices.Contains(reasons, r) })
	}
	return outcomes, refused, nil
}

// onAnyHost gives the outcomes for the kinds of host that could join a pool.
func (t *transition) onAnyHost() (outcomes []*outcome, err error) {
	for _, host := range t.conditions.Examples() {
		o, _, err := t.between(site{host: host}, site{host: host})
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, nil
}

func (t *transition) between(from, to site) (*outcome, []Reason, error) {
	before, _, err := t.from.at(from)
	if err != nil {
		return nil, nil, err
	}
	after, lacking, err := t.to.at(to)
	if err != nil {
		return nil, nil, err
	}
	runtimes := to.runtimes()
	key := from.host.Key() + to.host.Key() + runtimes[0] + t.unchangedIndirect(before, after)
	if t.outcomes[key] == nil {
		o := &outcome{transition: t, before: before, after: after, changes: disruption.Between(before, after), untrusted: map[anchors.Store][]Reason{}}
		o.actions = t.policy.WithServices(before.Services, after.Services).ForeseenActions(o.changes, runtimes)
		if t.OpenShift && t.from.rendered != nil && !sameSystem(t.from.rendered.Spec, t.to.rendered.Spec) {
			o.actions = []disruption.Action{{Type: disruption.Reboot, Because: []string{"the OS image, the kernel type or the extensions change"}}}
		}
		o.disruption, o.refused = disruption.Level(o.actions), o.refusedAnywhere(from.host, to.host)
		o.signature, t.outcomes[key] = signatureOf(o.changes, o.disruption), o
	}
	return t.outcomes[key], lacking, nil
}

// unchangedIndirect names the files of FileSources that stay as they are. A template may change on some nodes and not on others.
func (t *transition) unchangedIndirect(before, after *desired.Config) string {
	if len(t.from.indirect)+len(t.to.indirect) == 0 {
		return ""
	}
	var same []string
	sums := map[string]string{}
	for _, file := range before.Files {
		if t.isIndirect(file.Path) {
			sums[file.Path] = file.Contents.Sum
		}
	}
	for _, file := range after.Files {
		if sum, had := sums[file.Path]; had && sum == file.Contents.Sum {
			same = append(same, file.Path)
		}
	}
	return strings.Join(same, "\n")
}

func (t *transition) isIndirect(path string) bool {
	return t.from.indirect[path]+t.to.indirect[path] != ""
}

func sameSystem(a, b mcfgv1.MachineConfigSpec) bool {
	return a.OSImageURL == b.OSImageURL && cmp.Or(a.KernelType, "default") == cmp.Or(b.KernelType, "default") && slices.Equal(a.Extensions, b.Extensions)
}

// noteUnmet names the HostConfigs whose conditions hold on none of the pool's hosts.
func (p *Pool) noteUnmet() {
	if p.Rendered == p.Current || len(p.outcomes) == 0 {
		return
	}
	for _, skipped := range p.outcomes[0].after.Skipped {
		if !slices.ContainsFunc(p.outcomes, func(o *outcome) bool { return !slices.Contains(o.after.Skipped, skipped) }) {
			p.notef("%s applies to none of its nodes; it needs %s", provenance.Describe(skipped.Origin), skipped.When)
		}
	}
}
