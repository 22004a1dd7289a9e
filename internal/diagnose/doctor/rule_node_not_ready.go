package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var nodeNotReadyRule = Rule{
	ID: "node-not-ready", Title: "A node is not ready", check: checkNodeNotReady,
	Page: `The node is NotReady, under disk pressure or without a network. It counts against its pool's
maxUnavailable, so with the default of 1 no other node of the pool is updated. A control-plane node in this state
degrades etcd and the three static-pod operators at once; doctor lists them beneath it.

A node that is known only from the operators' messages is reported too. One that is rebooting for an update is given
20 minutes, and a new one 10 to become Ready. Any other is a warning for 5 minutes, and then an error.

doctor goes by the state of its instance, or by the gravest line of its journal, and gives what its last update changed, and says if its pool has given that config up since.

Ready=Unknown means that the kubelet has stopped reporting: the machine is off, cut off, or its certificate has run
out (see csr-pending). Ready=False comes with the kubelet's own reason.`,
}

const (
	rebootWarnAfter = 20 * time.Minute
	joinWarnAfter   = 10 * time.Minute
)

func checkNodeNotReady(c *Cluster) (findings []*Finding) {
	for _, n := range c.Members {
		if n.Unhealthy == "" || c.machineDeleting(n) || c.ExpectedDown(n) {
			continue
		}
		condition := unhealthyCondition(n)
		since := condition.LastTransitionTime.Time
		f := c.nodeDown(n.Name, membership.ControlPlane(n.Object.Labels), n.Unhealthy, since)
		f.addEvidence("%s is %s: %s: %s", condition.Type, condition.Status, condition.Reason, condition.Message)
		if c.newerThan(since, 5*time.Minute) {
			f.Severity = Warning
		}
		if n.updating() {
			f.addEvidence("It has not come back from its update to %s.", n.Desired)
		}
		if n.Pool != "" {
			f.addEvidence("It counts against maxUnavailable of pool %s.", n.Pool)
		}
		f.similar = fmt.Sprint(condition.Type, condition.Reason, n.Pool)
		if f.blames = append(f.blames, topic{selectorWrong, n.Pool}); !c.failsOfItself(n) {
			f.blames = append(f.blames, topic{networkDown, n.Name})
		}
		if condition.Status == corev1.ConditionUnknown {
			f.blames = append(f.blames, topic{state: strangerUnapproved})
		} else {
			f.blames = append(f.blames, topic{nodeUninitialized, n.Name})
		}
		c.showNodeAround(f, n, condition)
		changed := c.ownersOnly(c.showUpdate(f, c.lastUpdate(n)))
		// One OS image or one setting of the cluster is one cause, in any pool.
		shared := c.sharedChange(n, changed)
		if shared != "" {
			f.similar = fmt.Sprint(condition.Type, condition.Reason, shared)
		}
		if state := c.offState(n); state != "" && condition.Status == corev1.ConditionUnknown {
			f.Summary, f.similar, f.cured = f.Summary+": its instance is "+state, state, true
			f.advise("Start the instance in the cloud, whose audit log says who stopped it. If it is not to come back, delete its Machine, or else its Node. Detach its data disks first: they may be destroyed with the instance.")
		} else {
			c.adviseBadUpdate(f, n, c.explainDown(f, n, condition, len(changed) > 0))
		}
		if shared != "" && f.cured {
			f.explains = append(f.explains, topic{changeKills, shared})
		} else if shared != "" {
			f.blames = append(f.blames, topic{changeKills, shared})
		}
		if condition.Status == corev1.ConditionUnknown {
			c.adviseHeldVolumes(f, n)
		}
		findings = append(findings, f)
	}
	return append(findings, c.mastersReportedDown()...)
}

// failsOfItself reports whether a node is down for a reason that its network plugin can only suffer from.
func (c *Cluster) failsOfItself(n *Node) bool {
	s := c.symptomOf(ofKubelet, unhealthyCondition(n).Message)
	return s != nil && slices.Contains([]string{"disk-short", "runtime-down", "runtime-slow"}, s.name)
}

// explainDown cures a node by its journal or its condition.
func (c *Cluster) explainDown(f *Finding, n *Node, condition corev1.NodeCondition, updated bool) failure {
	silent := condition.Status == corev1.ConditionUnknown

	k, s := c.ownAccount(n)
	if own := c.symptomOf(ofKubelet, condition.Message); k == nil || own != nil && (!own.vague || s.vague) {
		if silent && c.journalGoesOn(n) {
			f.advise("The machine is on, since its journal goes on. Its kubelet does not start, or does not reach the API server: its journal says which.")
			f.run(c.kubectl(), "describe", "node/"+n.Name)
		} else {
			c.adviseDown(f, n.Name, condition.Message, silent)
		}
		c.showFellows(f, n)
		how := c.failureOf(f, n, own)
		if !silent || !how.explained && c.newImage(n) == "" { // A new OS has a new kubelet, and new files for it.
			how.said, how.explained = how.said+"\n"+condition.Message, how.explained || own != nil && !own.vague
		}
		return how
	}
	f.Evidence, f.similar = slices.Insert(f.Evidence, 0, k.String()), f.similar+s.name
	if silent && c.journalGoesOn(n) {
		f.Summary += ": the machine is on, and its kubelet fails"
	}
	c.adviseSymptom(f, ofKubelet, k.text, n.Name)
	suspects := c.ownersOnly(c.followLeads(f, k.text, n.Pool, n.Desired))
	if len(suspects) == 0 {
		suspects = c.followSymptom(f, s, n.Pool)
	}
	if !updated && s.inConfig {
		c.adviseEdits(f, suspects)
	}
	how := c.failureOf(f, n, s)
	if victim.MatchString(k.text) { // It only tells that another unit has failed.
		f.cured = false
	} else {
		how.said, how.explained = how.said+"\n"+k.text, how.explained || !s.vague
	}
	return how
}

var stoppedInstance = regexp.MustCompile(`(?i)^(stopp|shut|poweredoff|powered.off|off$|down$|deallocat|terminated|suspend|paused|shelved)`)

// stoppedState is the state of a Machine's instance, if that is one in which it does not run.
func stoppedState(m *machinev1.Machine) string {
	if m == nil || !stoppedInstance.MatchString(m.Annotations[instanceStateKey]) {
		return ""
	}
	return m.Annotations[instanceStateKey]
}

func (c *Cluster) offState(n *Node) string {
	if slices.ContainsFunc(n.Object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "node.cloudprovider.kubernetes.io/shutdown" }) {
		return cmp.Or(stoppedState(c.machines[n.Name]), "shut down")
	}
	return stoppedState(c.machines[n.Name])
}

// showFellows tells of nodes that fell silent together, which is seldom the fault of each.
func (c *Cluster) showFellows(f *Finding, n *Node) {
	const together = 5 * time.Minute
	fellows := 0
	for _, other := range c.Members {
		if other.Unhealthy == protocol.NotReady && !other.updating() && !n.updating() && other.ReadyChanged.Sub(n.ReadyChanged).Abs() < together &&
			unhealthyCondition(other).Status == corev1.ConditionUnknown {
			fellows++
		}
	}
	if fellows >= 3 && unhealthyCondition(n).Status == corev1.ConditionUnknown {
		f.advise("%d nodes fell silent within minutes of each other. Look first at what they share: power, a hypervisor, a network, the API's internal name and load balancer, or certificates of one age.", fellows)
	}
}

// sharedChange names what a node's unfinished update brings, if that is the same for every pool.
func (c *Cluster) sharedChange(n *Node, changed []string) string {
	if !n.updating() {
		return ""
	}
	names := []string{c.newImage(n)}
	for _, origin := range changed {
		mc := c.Source(origin)
		if mc == nil || len(mc.OwnerReferences) == 0 {
			return ""
		}
		names = append(names, mc.OwnerReferences[0].Kind+"/"+mc.OwnerReferences[0].Name)
	}
	return strings.Join(names, " ")
}

// newImage is the OS image that a node's last update gives it, if that changes.
func (c *Cluster) newImage(n *Node) string {
	u := c.lastUpdate(n)
	if before, after := c.Config(u.from), c.Config(u.to); before != nil && after != nil && before.Spec.OSImageURL != after.Spec.OSImageURL {
		return cmp.Or(after.Spec.OSImageURL, "the default")
	}
	return ""
}

// showNodeAround adds what else is known of a node that is down: its other conditions, its Machine, and what its kubelet names.
func (c *Cluster) showNodeAround(f *Finding, n *Node, worst corev1.NodeCondition) {
	for _, other := range n.Object.Status.Conditions {
		if other.Type != worst.Type && snapshot.Fails(string(other.Type), string(other.Status)) {
			f.addEvidence("%s is %s: %s: %s", other.Type, other.Status, other.Reason, other.Message)
		}
	}
	if m := c.machines[n.Name]; m != nil {
		f.blames = append(f.blames, topic{machineDown, m.Name})
		if state := m.Annotations[instanceStateKey]; state != "" {
			f.addEvidence("The instance of its Machine %s is %s.", m.Name, state)
		}
	}

	c.followLeads(f, worst.Message, n.Pool, n.Desired)
	c.showDaemon(f, n)
}

// ExpectedDown reports whether the node is away for an update, or has only just joined and is yet to be Ready.
func (c *Cluster) ExpectedDown(n *Node) bool {
	return n.updating() && !n.degraded() && c.newerThan(n.ReadyChanged, rebootWarnAfter) || c.newerThan(n.Object.CreationTimestamp.Time, joinWarnAfter) && n.starting()
}

// starting is false once the node has been Ready, or has a fault that no start-up explains.
func (n *Node) starting() bool {
	if n.Unhealthy != protocol.NotReady {
		return n.Unhealthy != string(corev1.NodeDiskPressure)
	}
	return unhealthyCondition(n).Status == corev1.ConditionFalse && n.ReadyChanged.Sub(n.Object.CreationTimestamp.Time) < time.Minute
}

func unhealthyCondition(n *Node) corev1.NodeCondition {
	kind := corev1.NodeConditionType(strings.TrimPrefix(n.Unhealthy, "Not"))
	conditions := n.Object.Status.Conditions
	return conditions[slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == kind })]
}

func (c *Cluster) nodeDown(name string, master bool, how string, since time.Time) *Finding {
	f := &Finding{
		Severity: Error, Object: Object{Kind: "Node", Name: name},
		explains: []topic{{nodeDown, name}, {nodeStuck, name}}, blames: []topic{{nodeUnapproved, name}},
	}
	what, verb := "Node", "is"
	if master {
		what, f.explains = "Control-plane node", append(f.explains, topic{state: masterDown})
	}
	if how != protocol.NotReady {
		verb = "has"
	}
	f.Summary = fmt.Sprintf("%s %s %s %s%s", what, name, verb, how, c.durationSuffix(since))
	return f
}

func (c *Cluster) adviseDown(f *Finding, node, message string, silent bool) {
	switch {
	case silent:
		f.advise("Its kubelet has stopped reporting. See that the machine is on and reachable, and read the kubelet's journal on it.")
	case c.adviseSymptom(f, ofKubelet, message, node) == nil:
		f.advise("Cure what the kubelet reports, or replace the node:")
	}
	if f.Symptom == "network-plugin" {
		f.run(c.kubectl(), "get", "pods", "-A", "-o", "wide", "--field-selector", "spec.nodeName="+node)
	} else {
		f.run(c.kubectl(), "describe", "node/"+node)
	}
	if !c.ManagedByNodetend && !silent {
		f.run("oc", "adm", "node-logs", "--unit=kubelet", "--tail=100", "node/"+node)
	}
}

var masterNotReady = regexp.MustCompile(`node "([^"]+)" not ready(?: since (\S+ \S+ [+-]\d+) \S+)?(?: because (\w+) \((.*?)\)(?:$|\n|, node "))?`)

// masterReport is an operator's word that a control-plane node is down.
type masterReport struct{ node, since, reason, message string }

func mastersIn(message string) (reports []masterReport) {
	for _, part := range strings.Split(message, `node "`)[1:] {
		if m := masterNotReady.FindStringSubmatch(`node "` + strings.TrimSuffix(part, ", ")); m != nil {
			reports = append(reports, masterReport{m[1], m[2], m[3], m[4]})
		}
	}
	return reports
}

func (r masterReport) sinceOr(otherwise time.Time) time.Time {
	if since, err := time.Parse("2006-01-02 15:04:05 -0700", r.since); err == nil {
		return since
	}
	return otherwise // Early releases give none.
}

// mastersReportedDown finds the nodes that only the operators say are down.
func (c *Cluster) mastersReportedDown() (findings []*Finding) {
	seen := map[string]bool{}
	for _, operator := range c.Operators {
		degraded, _ := conditionWithStatus(operator.Status.Conditions, configv1.OperatorDegraded, configv1.ConditionTrue)
		for _, report := range mastersIn(degraded.Message) {
			if seen[report.node] {
				continue
			}
			if object := c.Node(report.node); object != nil {
				if unhealthy, changed := protocol.Health(object); unhealthy != "" || !changed.Before(report.sinceOr(time.Time{})) {
					continue // The Node was collected, or has recovered since.
				}
			}
			seen[report.node] = true
			f := c.nodeDown(report.node, true, protocol.NotReady, time.Time{})
			f.addEvidence("clusteroperator/%s says: not ready since %s: %s: %s", operator.Name, cmp.Or(report.since, "some time"), report.reason, report.message)
			f.addEvidence("Only the operators say so: the Node itself was not collected in that state.")
			c.adviseDown(f, report.node, report.message, report.reason == "NodeStatusUnknown")
			findings = append(findings, f)
		}
	}
	return findings
}
