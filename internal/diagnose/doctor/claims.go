package doctor

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// A claim is a mark by which another operator says that a cordon or a pause is its own. Undoing that would cut into its work.
// There is no standard for such marks, so they are known by their words.
var (
	cordonWords = regexp.MustCompile(`(?i)drain|cordon|reboot|mainten|remediat|disrupt|tobedeleted|terminat|fenc|upgrade-state|upgrad(ing|e-in-progress)`)
	pauseWords  = regexp.MustCompile(`(?i)paus`)
	idleValue   = regexp.MustCompile(`(?i)^(false|no|0|idle|none|disabled|.*done|.*completed|upgrade-required)$`)
	// settingKey is a standing wish, and no sign of work under way.
	settingKey = regexp.MustCompile(`(?i)do-not|disable|skip|exclude|enabled|window|schedule|timeout|most-recent|last-|needed|reboot-paused`)
	familiar   = regexp.MustCompile(`^(machineconfiguration\.openshift\.io|(agent\.)?nodetend\.io|(node|node-role|kubectl)\.kubernetes\.io)/`)
)

// claimIn gives the mark, if there is one.
func claimIn(words *regexp.Regexp, marks map[string]string) string {
	const longestState = 60
	for _, key := range slices.Sorted(maps.Keys(marks)) {
		value, short := marks[key], len(marks[key]) <= longestState
		if familiar.MatchString(key) || settingKey.MatchString(key) || idleValue.MatchString(value) {
			continue
		}
		if words.MatchString(key) || short && strings.Contains(key, "state") && words.MatchString(value) {
			if short && value != "" {
				return key + "=" + value
			}
			return key
		}
	}
	return ""
}

func claimOn(words *regexp.Regexp, object *metav1.ObjectMeta) string {
	if mark := claimIn(words, object.Annotations); mark != "" {
		return "annotation " + mark
	}
	// A label is more often a name, such as the role "maintenance", so it counts only as a state.
	states := maps.Clone(object.Labels)
	maps.DeleteFunc(states, func(key, _ string) bool { return !strings.Contains(key, "state") })
	if mark := claimIn(words, states); mark != "" {
		return "label " + mark
	}
	return ""
}

// cordonClaim names the mark or the object by which another operator claims a node's cordon.
func (c *Cluster) cordonClaim(n *Node) string {
	if claim, _ := c.claimant(n); claim != "" {
		return claim
	}
	taints := map[string]string{}
	for _, taint := range n.Object.Spec.Taints {
		taints[taint.Key] = ""
	}
	if mark := claimIn(cordonWords, taints); mark != "" {
		return "taint " + mark
	}
	return claimOn(cordonWords, &n.Object.ObjectMeta)
}

// claimant is an object that claims a node: one of a kind that asks for a cordon, its state in another operator, or a lock that it holds.
func (c *Cluster) claimant(n *Node) (claim string, by *snapshot.Conditioned) {
	for i := range c.Others {
		o := &c.Others[i]
		about := cmp.Or(o.Spec.NodeName, o.Name) == n.Name
		if about && cordonWords.MatchString(o.Kind) {
			return o.Kind + " " + o.Name, o
		}
		if about && strings.HasSuffix(o.Kind, "NodeState") {
			if mark := claimOn(cordonWords, &o.ObjectMeta); mark != "" {
				return mark + " of its " + o.Kind, o
			}
		}
		if key := o.LockOf(n.Name); key != "" {
			return "lock " + key + " of DaemonSet " + o.Namespace + "/" + o.Name, o
		}
	}
	return "", nil
}

// pausesPools matches the marks of an operator that pauses a node's pool for as long as it has the node drained.
var pausesPools = regexp.MustCompile(`\bsriovnetwork\.openshift\.io/`)

// pauseClaim names the mark, on the pool or on one of its nodes, by which another operator claims a pause.
func (c *Cluster) pauseClaim(pool *mcfgv1.MachineConfigPool) (mark string, on *Node) {
	if mark = claimOn(pauseWords, &pool.ObjectMeta); mark != "" {
		return "the pool's " + mark, nil
	}
	for _, n := range c.MembersOf(pool.Name) {
		if n.Object == nil {
			continue
		}
		if mark = claimOn(pauseWords, &n.Object.ObjectMeta); mark != "" {
			return "node " + n.Name + "'s " + mark, n
		}
		if !n.Cordoned() {
			continue
		}
		marks := maps.Clone(n.Object.Annotations)
		maps.DeleteFunc(marks, func(key, _ string) bool { return !pausesPools.MatchString(key) })
		if mark = cmp.Or(claimOn(cordonWords, &metav1.ObjectMeta{Annotations: marks}), c.cordonClaim(n)); pausesPools.MatchString(mark) {
			return "node " + n.Name + "'s " + mark, n
		}
	}
	return "", nil
}

// cordonedForWork reports whether a cordon is that of an update, a deletion or another operator.
func (c *Cluster) cordonedForWork(n *Node) bool {
	return n.Cordoned() && (n.updating() || n.degraded() || c.machineDeleting(n) || c.cordonClaim(n) != "")
}
