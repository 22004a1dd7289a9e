package doctor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// topic is a state of an object, which links the finding that explains it to the findings that it causes.
type topic struct {
	state state
	name  string
}

type state int

const (
	nodeDown state = iota
	masterDown
	// nodeStuck is a node that the pool cannot move on.
	nodeStuck
	nodeUndrained
	nodeUnapproved
	poolDegraded
	poolHalted
	poolUnserved
	referenceBroken
	operatorDown
	// daemonDown and networkDown are pods of a node. podsDown is named after a workload or a namespace.
	daemonDown
	networkDown
	podsDown
	// inputFailed is an object that a pool's config or a Machine is made from. It goes by its name, its kind or its pool.
	inputFailed
	// machineDown without a name is any Machine.
	machineDown
	// poolBehind is a pool whose update does not go on, though it is not Degraded.
	poolBehind
	selectorWrong
	clusterFrozen
	// rollHalted is named after the Machine that halted its set.
	rollHalted
	// strangerUnapproved is a request that does not show which node it is for, and anyUnapproved any at all.
	strangerUnapproved
	anyUnapproved
	// driverDown is a CSI driver's pod. It goes by node/word, and a controller by /word.
	driverDown
	// volumeAwaited goes by the namespace/name of a pod.
	volumeAwaited
	nodeUninitialized
	// nodeUnlinked is a Node that its Machine does not know.
	nodeUnlinked
	// sandboxesFail is a Ready node that starts no pod.
	sandboxesFail
	// pluginDown is a node's own network plugin, for which Multus waits.
	pluginDown
	// pinUnfetched is a node that cannot fetch a pinned image.
	pinUnfetched
	// secretUnmade goes by the name of a Secret that an operator should have made.
	secretUnmade
	// changeKills goes by an OS image or a setting after which a node is known not to come back.
	changeKills
	// volumesKept is a node that does not give a volume up.
	volumesKept
	// sharedFault goes by a symptom that has one cause, wherever it shows.
	sharedFault
	// unreadable goes by kind/name.
	unreadable
	// nodeRefused is any node on which the machine config controller keeps failing.
	nodeRefused
	etcdSlow
	// templateBroken goes by the name of a Secret that a MachineSet lacks.
	templateBroken
)

// link gives each finding its cause. A cause is at least as severe as its consequences.
func (c *Cluster) link(findings []*Finding) {
	explained := map[topic]*Finding{}
	for _, f := range findings {
		if f.Symptom == "etcd-slow" || f.Symptom == "etcd-full" || f.Symptom == "credentials" && f.ID == conditionRule.ID {
			f.explains = append(f.explains, topic{sharedFault, f.Symptom})
		}
		for _, t := range f.explains {
			if best := explained[t]; f.Severity != Info && (best == nil || f.Severity.rank() < best.Severity.rank()) {
				explained[t] = f
			}
		}
	}
	for _, f := range findings {
		for _, t := range c.withUncollectedCauses(slices.Concat(f.blames, c.impliedSuspects(f))) {
			if cause := explained[t]; cause != nil && !cause.follows(f) {
				f.cause, f.CausedBy = cause, &Cause{cause.ID, cause.Object}
				break
			}
		}
	}
	// A consequence hangs beneath one of several causes that are alike, and is the work of them all.
	type likeness struct {
		id, similar string
		cause       *Finding
	}
	raised := map[likeness]bool{}
	for _, f := range findings {
		for cause := f.cause; cause != nil && f.Severity == Error; cause = cause.cause {
			if cause.Severity == Warning && cause.similar != "" {
				raised[likeness{cause.ID, cause.similar, cause.cause}] = true
			}
			cause.Severity = Error
		}
	}
	for _, f := range findings {
		if f.Severity == Warning && raised[likeness{f.ID, f.similar, f.cause}] {
			f.Severity = Error
		}
	}
}

// serviceName matches the name by which the cluster's programs call each other.
var serviceName = regexp.MustCompile(`\b([a-z0-9-]+)\.([a-z0-9-]+)\.svc\b`)

// serviceSuffix is what a Service's name adds to its workload's.
var serviceSuffix = regexp.MustCompile(`(-(webhooks?|service|svc|metrics))+$`)

// controlPlaneSlow is what any program says when the API server, or etcd behind it, does not answer in time.
var controlPlaneSlow = regexp.MustCompile(`(?i)leader ?election lost|failed to renew lease|etcdserver: `)

// impliedSuspects follow from what a finding quotes, whatever its rule.
func (c *Cluster) impliedSuspects(f *Finding) (topics []topic) {
	text := f.text()
	if strings.Contains(text, ".svc") {
		for _, m := range serviceName.FindAllStringSubmatch(text, maxEvidence) {
			if topics = append(topics, topic{podsDown, m[1]}, topic{podsDown, serviceSuffix.ReplaceAllString(m[1], "")}); m[2] != f.Object.Namespace {
				topics = append(topics, topic{podsDown, m[2]})
			}
		}
	}
	if f.Symptom == "credentials" || f.Symptom == "driver-credentials" {
		topics = append(topics, topic{operatorDown, "cloud-credential"})
	}
	if f.Symptom == "credentials" && f.ID != conditionRule.ID {
		topics = append(topics, topic{sharedFault, f.Symptom})
	}
	if followsEtcd(f) || f.Object.Kind == "ClusterOperator" && !f.cured && slices.Contains(needEtcd, f.Object.Name) {
		topics = append(topics, topic{state: etcdSlow})
	}
	if !strings.HasPrefix(f.Symptom, "etcd-") && controlPlaneSlow.MatchString(text) {
		topics = append(topics, topic{sharedFault, "etcd-full"}, topic{sharedFault, "etcd-slow"})
	}
	if f.ID != secretMissingRule.ID && f.ID != referenceRule.ID && strings.Contains(text, "not found") {
		for _, ref := range snapshot.NotFoundIn(text) {
			topics = append(topics, topic{referenceBroken, ref.Name})
		}
	}
	return topics
}

// follows reports whether f is other, or a consequence of it.
func (f *Finding) follows(other *Finding) bool {
	return f != nil && (f == other || f.cause.follows(other))
}

func (f *Finding) depth() int {
	if f.cause == nil {
		return 0
	}
	return 1 + f.cause.depth()
}

// configOperator is the ClusterOperator that answers for OpenShift's pools.
const configOperator = "machine-config"

// staticPodOperators are Degraded whenever a control-plane node is down.
var staticPodOperators = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// withUncollectedCauses adds, after each topic whose object was not collected, the possible causes of that topic.
// Without it, a dump that lacks the middle of a chain would show both ends as root causes.
func (c *Cluster) withUncollectedCauses(topics []topic) (all []topic) {
	for _, t := range topics {
		all = append(append(all, t), c.withUncollectedCauses(c.possibleCauses(t))...)
	}
	return all
}

func (c *Cluster) possibleCauses(t topic) []topic {
	switch {
	case t.state == poolDegraded && t.name != "" && c.Pool(t.name) == nil:
		return c.degradedNodeTopics(t.name)
	case t.state != operatorDown || c.operator(t.name) != nil:
		return nil
	case t.name == configOperator:
		return c.anyPoolDegraded()
	case slices.Contains(staticPodOperators, t.name):
		return []topic{{state: masterDown}}
	}
	return nil
}

// degradedNodeTopics are the nodes that make a pool Degraded.
func (c *Cluster) degradedNodeTopics(pool string) (topics []topic) {
	for _, n := range c.MembersOf(pool) {
		if n.degraded() || len(n.Place.Conflict) > 0 {
			topics = append(topics, topic{nodeStuck, n.Name})
		}
	}
	for _, move := range c.moves {
		if move.From == pool || move.Cause == pool {
			topics = append(topics, topic{nodeStuck, move.Nodes[0]})
		}
	}
	return topics
}

func (c *Cluster) anyPoolDegraded() (topics []topic) {
	for _, name := range c.PoolNames() {
		topics = append(topics, topic{poolDegraded, name})
	}
	return topics
}
