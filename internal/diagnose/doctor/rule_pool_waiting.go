package doctor

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/machine/conditions"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// These two rules and pool-stalled read the decision that 'nodetend status' prints, and know no wait by name.
// So a wait that a new feature adds is a finding from its first day.

var nodeBlockedRule = Rule{
	ID: "node-blocked", Title: "A node waits for something that will not come by itself", remainder: checkNodeBlocked,
	Page: `On a cluster that nodetend runs, 'nodetend status' marks a wait as blocked when the rollout cannot end it: a
download or a package that cannot be had, a hold that keeps an update back. doctor passes on each such wait that no other
rule explains, with the MachineConfig or HostConfig behind any path, unit or package that it names.`,
}

var poolWaitingRule = Rule{
	ID: "pool-waiting", Title: "Nodes or Machines wait for their turn", remainder: checkWaiting,
	Page: `On a cluster that nodetend runs, this gives every wait that 'nodetend status' shows and no other finding does: the
budget, a canary, a maintenance window, a hold, an exemption. It is not a fault, and needs nothing from you.`,
}

func checkNodeBlocked(c *Cluster, others []*Finding) (findings []*Finding) {
	explained := map[string]bool{}
	for _, f := range others {
		for _, t := range f.explains {
			explained[t.name] = explained[t.name] || t.state == nodeStuck && f.Severity != Info
		}
	}
	for _, n := range c.Members {
		if !c.ManagedByNodetend || explained[n.Name] || !n.blockedItself() && !c.keptFromWork(n) {
			continue
		}
		f := n.stuckFinding(Warning, fmt.Sprintf("Node %s is blocked: %s", n.Name, n.Waiting))
		f.similar, f.blames = strings.ReplaceAll(n.Waiting, n.Name, ""), []topic{{daemonDown, n.Name}}
		origins := c.followLeads(f, n.Waiting, n.Pool, n.Desired)
		c.adviseSymptom(f, ofNode, n.Waiting, n.Name)
		c.adviseWait(f, n)
		c.adviseEdits(f, origins)
		findings = append(findings, f)
	}
	return findings
}

// blockedItself leaves out a node that its pool or its Machine holds up.
func (n *Node) blockedItself() bool {
	byPool := n.Phase == rollout.Pending && !slices.Contains([]rollout.WaitReason{rollout.OtherDisruption, rollout.NewNodeHasPods}, n.WaitReason)
	return n.Blocked && !byPool && n.Phase != rollout.Removing && n.Unhealthy == ""
}

// standsAside reports whether a node is out of rollouts by its owner's wish, and so waits for nothing.
func (n *Node) standsAside() bool { return n.Phase == rollout.Exempt || n.Phase == rollout.Observing }

// keptFromWork reports whether a new node has waited long for its first config, and takes no pods meanwhile.
func (c *Cluster) keptFromWork(n *Node) bool {
	return n.Object != nil && n.Waiting != "" && !c.newerThan(n.Object.CreationTimestamp.Time, joinWarnAfter) &&
		slices.ContainsFunc(n.Object.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(protocol.StartupTaints, taint.Key) })
}

func (c *Cluster) adviseWait(f *Finding, n *Node) {
	if c.keptFromWork(n) {
		f.addEvidence("It takes no pods until it has its first config.")
	}
	switch {
	case n.WaitReason == rollout.OtherDisruption:
		f.advise("Leave the node to kured. If that takes too long, read kured's log: it may wait for its window, or for its lock, which is an annotation of its DaemonSet.")
		f.advise("Only if kured is gone, or will not reboot the node, remove its mark:")
		f.run("kubectl", "annotate", "node/"+n.Name, "weave.works/kured-reboot-in-progress-")
	case n.Phase == rollout.Held && n.Hold().Until.After(c.Time):
		f.advise("Ask whoever placed the hold. If its work is over, end it:")
		f.run(c.nodetend("hold", "--node", n.Name, "0")...)
	case n.WaitReason == rollout.NewNodeHasPods:
		f.advise("Wait for its turn, or move its pods off, after which it needs none:")
		f.addLine(commandIndent + Command("kubectl", "drain", "node/"+n.Name, "--ignore-daemonsets") + " && " + Command("kubectl", "uncordon", "node/"+n.Name))
	default:
		f.advise("Cure what it waits for, and it goes on by itself:")
		f.run(c.nodetend("status", n.Pool)...)
	}
}

// told reports whether findings about an object already have a text.
type told map[Object]string

func toldIn(findings []*Finding) told {
	t := told{}
	for _, f := range findings {
		t[f.Object] += f.Summary + "\n" + strings.Join(f.Evidence, "\n") + "\n"
	}
	return t
}

func (t told) has(text string, objects ...Object) bool {
	return text == "" || slices.ContainsFunc(objects, func(o Object) bool { return strings.Contains(t[o], Plain(text)) })
}

func checkWaiting(c *Cluster, others []*Finding) (findings []*Finding) {
	if !c.ManagedByNodetend {
		return nil
	}
	already, about := toldIn(others), map[string]*Finding{}
	for _, f := range slices.Backward(others) {
		for _, node := range f.Nodes() {
			if f.ID != secondPatcherRule.ID { // That one has no bearing on what the node waits for.
				about[node] = f
			}
		}
	}
	for _, n := range c.Members {
		if f := about[n.Name]; f != nil && !already.has(n.Waiting, f.Object, n.object()) {
			state := " waits for: "
			if n.standsAside() {
				state = " is " + string(n.Phase) + ": "
			}
			f.Evidence = append(f.Evidence, Plain("Node "+n.Name+state+n.Waiting))
		}
	}
	for _, step := range c.steps {
		if protocol.Undecodable(step.Pool) == "" {
			findings = append(findings, c.poolWaiting(step, already, about))
		}
	}
	for i := range c.Machines {
		m := &c.Machines[i]
		wait := conditions.Waiting(m)
		if at := slices.IndexFunc(others, func(f *Finding) bool { return f.Object == machineObject(m) }); at >= 0 && !already.has(wait, machineObject(m)) {
			others[at].Evidence = append(others[at].Evidence, Plain("It waits for: "+wait))
		} else if at < 0 && wait != "" {
			f := &Finding{Severity: Info, Object: machineObject(m), similar: wait, Summary: fmt.Sprintf("Machine %s waits for: %s", m.Name, wait)}
			f.advise("To follow it:")
			f.run(c.nodetendWith("status", "--watch")...)
			findings = append(findings, f)
		}
	}
	return slices.DeleteFunc(findings, func(f *Finding) bool { return f == nil })
}

func (c *Cluster) poolWaiting(step *rollout.PoolStep, already told, about map[string]*Finding) *Finding {
	pool := poolObject(step.Pool.Name)
	var waits, needy []string
	nodes, total := map[string][]string{}, 0
	for _, n := range c.MembersOf(pool.Name) {
		if n.Waiting == "" || about[n.Name] != nil || n.Blocked && already.has(n.Waiting, pool) {
			continue
		}
		if nodes[n.Waiting] == nil {
			waits = append(waits, n.Waiting)
		}
		if nodes[n.Waiting] = append(nodes[n.Waiting], n.Name); !n.standsAside() {
			total++
		}
	}
	f := &Finding{Severity: Info, Object: pool, Summary: fmt.Sprintf("Pool %s has %s waiting", pool.Name, count(total, "node"))}
	for _, note := range step.Notes {
		if !already.has(note, pool) {
			f.addEvidence("%s", note)
		}
	}
	for _, n := range c.MembersOf(pool.Name) {
		if n.Report.RebootNeeded != "" && about[n.Name] == nil {
			needy = append(needy, n.Name)
		}
	}
	if len(needy) > 0 {
		f.addEvidence("A reboot is due on %s (%s); run: %s", joinFew(needy), c.Member(needy[0]).Report.RebootNeeded, Command(c.nodetend("reboot", needy[0])...))
	}
	for _, wait := range waits {
		f.addEvidence("%s: %s", joinFew(nodes[wait]), wait)
	}
	if len(f.Evidence) == 0 {
		return nil
	}
	if total == 0 {
		f.Summary = fmt.Sprintf("Pool %s has something to note", pool.Name)
	}
	f.advise("To follow it:")
	f.run(c.nodetendWith("status", "--watch")...)
	return f
}
