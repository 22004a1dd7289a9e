package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout"
)

var drainStuckRule = Rule{
	ID: "drain-stuck", Title: "A node's drain does not finish", check: checkDrainStuck,
	Page: `A node must be emptied before it reboots, and a pod will not leave. The usual causes are a
PodDisruptionBudget that allows no eviction, two budgets over one pod, a finalizer, and a very long grace period.
OpenShift says so only after an hour, names no pod, and tries for ever.

doctor works out what the eviction API will answer for each pod on the node. A must-gather lacks users' namespaces,
so there it falls back on the pods that the controller's log names. To complete a dump, name more files beside it:

  oc get pods,poddisruptionbudgets -A -o yaml > pods.yaml
  nodetend doctor must-gather/ pods.yaml

It is an error once the drain has failed, has run for an hour, or can never succeed, and a warning once it has been
blocked for ten minutes. A budget is its owner's promise: prefer making room in it to deleting the pod.`,
}

const drainWarnAfter = 10 * time.Minute

func (n *Node) failedToDrain() bool {
	return n.degraded() && strings.Contains(n.Reason, "failed to drain node")
}

func checkDrainStuck(c *Cluster) (findings []*Finding) {
	for _, n := range c.Members {
		if f := c.drainStuck(n); f != nil {
			findings = append(findings, f)
		}
	}
	return findings
}

func (c *Cluster) drainStuck(n *Node) *Finding {
	var record drain.Record
	if n.Object != nil {
		record, _ = drain.Read(n.Object)
	}
	if !n.failedToDrain() && (c.machineDeleting(n) || record.Done || record.Owner == "" && (c.ManagedByNodetend || n.Phase != rollout.Draining)) {
		return nil
	}
	since, blockers := c.drainStart(n, record), c.blockers(n.Name, c.drainMessages(n))
	blocked := record.Blocked || len(blockers) > 0
	f := n.stuckFinding(Error, fmt.Sprintf("Node %s is stuck draining%s", n.Name, c.durationSuffix(since)))
	switch {
	case n.failedToDrain():
		f.addEvidence("The node reports: %s", n.Reason)
	case c.blockedIndefinitely(n.Name, blockers) || c.age(since) >= drain.DefaultDeadline:
	case blocked && (c.ManagedByNodetend || !c.newerThan(since, drainWarnAfter)):
		f.Severity = Warning
	default:
		return nil
	}
	f.explains, f.blames = append(f.explains, topic{nodeUndrained, n.Name}), []topic{{nodeDown, n.Name}}
	f.similar = "unknown"
	if len(blockers) > 0 {
		f.similar = fmt.Sprint(blockers[0].Cause, blockers[0].Budgets)
		f.Summary += ": pod " + blockers[0].Pod + " does not leave"
		if len(blockers[0].Budgets) > 0 && blockers[0].Cause != drain.CauseRefused {
			f.Summary += ", because of PodDisruptionBudget " + joinFew(blockers[0].Budgets)
		}
	}
	if len(blockers) == 0 && record.Blocked {
		f.similar, f.Summary = record.Progress, f.Summary+": "+record.Progress
		f.advise("The drain goes on by itself once that is cured:")
		f.run(c.kubectl(), "get", "pods", "-A", "--field-selector", "spec.nodeName="+n.Name)
		return f
	}
	if len(blockers) == 0 && !c.ManagedByNodetend && refusedPod.MatchString(n.Reason) {
		f.similar, f.Summary = "left", f.Summary+", though the pods that held it up have left"
		f.advise("Its daemon has not tried again. It does when it is restarted:")
		f.run(restartDaemon(n.Name)...)
		return f
	}
	c.explainBlockers(f, n.Name, blockers)
	if len(blockers) == 0 {
		f.blames = append(f.blames, topic{podsDown, string(snapshot.ConfigController)})
	}
	return f
}

// drainStart is zero when nothing that was collected dates the drain.
func (c *Cluster) drainStart(n *Node, record drain.Record) time.Time {
	if record.Owner != "" || n.Object == nil {
		return record.Started
	}
	for _, taint := range n.Object.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil {
			return taint.TimeAdded.Time
		}
	}
	for _, e := range c.EventsOf("Node", n.Name) {
		if e.Reason == "Drain" && n.updating() {
			return snapshot.EventTime(e)
		}
	}
	return time.Time{}
}

// drainMessages gives the node's reason and the latest failed attempt. Earlier ones name pods that may have left since.
func (c *Cluster) drainMessages(n *Node) []string {
	var last snapshot.LogLine
	daemon, named := c.daemonOn(n.Name), "node "+n.Name+": "
	for _, line := range c.Logs {
		ours := line.Pod == daemon || line.Program == snapshot.ConfigController && strings.Contains(line.Text, named)
		if ours && c.recent(line.Time) && !line.Time.Before(last.Time) && strings.Contains(line.Text, "error when ") {
			last = line
		}
	}
	return slices.DeleteFunc([]string{n.Reason, last.Text}, func(text string) bool { return text == "" })
}
