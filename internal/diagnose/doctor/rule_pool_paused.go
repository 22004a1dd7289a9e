package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"

	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/membership"
)

var poolPausedRule = Rule{
	ID: "pool-paused", Title: "A paused pool holds an update back", check: checkPoolPaused,
	Page: `A paused pool is still rendered, but its nodes are not updated. Nothing is Degraded, and early in an upgrade
the pool even says Updated, so a pause is easily forgotten. The cluster's upgrade completes without those nodes.

It is an error while it keeps an upgrade's config from its nodes, or an operator waits for it. It is a warning while any
other config waits, or once the pause is known to be a day old, and otherwise only information.
On an eus channel it is only a warning during an upgrade too, unless the pool is master or an operator waits for it:
OpenShift's control-plane-only update keeps the other pools paused until its last hop.
Unpausing starts the rollout, with its drains and reboots. Some operators, such as SR-IOV's, pause a pool
while they work on its nodes: where one says so, or has one of them drained, leave the pause to it.`,
}

// byHand matches the field managers that act for a person.
var byHand = regexp.MustCompile(`^(kubectl|oc$|oc-|Mozilla|nodetend|machine-config-operator|cluster-bootstrap|$)`)

func checkPoolPaused(c *Cluster) (findings []*Finding) {
	version, upgrading := c.upgrading()
	for i := range c.Pools {
		pool := &c.Pools[i]
		if !pool.Spec.Paused {
			continue
		}
		f := &Finding{Severity: Warning, Object: poolObject(pool.Name), explains: []topic{{poolBehind, pool.Name}}}
		paused, _ := trueCondition(pool, rollout.Paused)
		target, nodes := pool.Spec.Configuration.Name, count(int(pool.Status.MachineCount), "node")
		behind := pool.Status.MachineCount > 0 && (target != pool.Status.Configuration.Name || pool.Status.UpdatedMachineCount < pool.Status.MachineCount)
		switch {
		case pool.Status.MachineCount > 0 && upgrading:
			f.Summary = fmt.Sprintf("Pool %s is paused, so its %s will not get the upgrade to %s", pool.Name, nodes, version)
		case behind:
			f.Summary = fmt.Sprintf("Pool %s is paused, which holds %s back from its %s", pool.Name, target, nodes)
		case c.age(paused.LastTransitionTime.Time) >= rollout.ForgottenAfter:
			f.Summary = fmt.Sprintf("Pool %s is paused%s, so the next change will not reach it", pool.Name, c.durationSuffix(paused.LastTransitionTime.Time))
		case c.operatorWaitsFor(pool.Name):
			f.Summary = fmt.Sprintf("Pool %s is paused, which stops the machine-config operator", pool.Name)
		default:
			f.Severity, f.Summary = Info, fmt.Sprintf("Pool %s is paused; no update waits for it yet", pool.Name)
		}
		claim, on := c.pauseClaim(pool)
		eus := pool.Name != membership.Master && !c.operatorWaitsFor(pool.Name) &&
			slices.ContainsFunc(c.Versions, func(v configv1.ClusterVersion) bool { return strings.HasPrefix(v.Spec.Channel, "eus-") })
		if claim == "" && (upgrading && behind && !eus || c.operatorWaitsFor(pool.Name)) {
			f.Severity = Error
		}
		f.addEvidence("spec.paused is true. %d of %d nodes have %s.", pool.Status.UpdatedMachineCount, pool.Status.MachineCount, target)
		findings = append(findings, f)
		if claim != "" {
			f.addEvidence("Another operator claims the pause, by %s.", claim)
			f.advise("Leave the pause to that operator, which ends it when its work is done. If that takes too long, see what holds it up:")
			if on == nil {
				f.run(c.kubectl(), "describe", "machineconfigpool/"+pool.Name)
				continue
			}
			f.blames = []topic{{nodeStuck, on.Name}}
			f.run(c.kubectl(), "describe", "node/"+on.Name)
			continue
		}
		if by := pool.ManagedFields; len(by) > 0 && !byHand.MatchString(by[0].Manager) {
			f.addEvidence("spec.paused was set by %s.", by[0].Manager)
			f.advise("%s may pause it again, or rely on the pause. End it there if you can.", by[0].Manager)
		}
		if k := c.pauseTalk(pool.Name); k != nil {
			f.addEvidence("%s", k)
			f.advise("The pause seems to be that program's, which waits for something. Cure that first, or it may pause the pool again.")
			if f.Severity == Warning && c.age(k.first) >= lingersAfter {
				f.Severity = Error
			}
		}
		if at := slices.IndexFunc(c.MembersOf(pool.Name), func(n *Node) bool { return n.Cordoned() && c.cordonClaim(n) != "" }); at >= 0 {
			f.advise("Another operator is at work on node %s, and may rely on the pause. Let it finish first.", c.MembersOf(pool.Name)[at].Name)
		}
		if eus && (upgrading || behind) {
			f.advise("The cluster is on an eus channel. If this is a control-plane-only update, the pause is part of it: unpause the pool only after the last hop.")
		}
		f.advise("When its nodes may be drained and rebooted:")
		if c.ManagedByNodetend {
			f.run(c.nodetend("resume", pool.Name)...)
		} else {
			f.run("oc", "patch", "machineconfigpool/"+pool.Name, "--type=merge", "-p", `{"spec":{"paused":false}}`)
		}
	}
	return findings
}

// pauseTalk is a line in which another operator keeps speaking of a pool's pause.
func (c *Cluster) pauseTalk(pool string) *clue {
	for _, k := range c.clueIndex()[handle{byWord, pool}] {
		if k.sort == logged && k.count >= 3 && !slices.Contains(tendingNamespaces, k.about.Namespace) && strings.Contains(strings.ToLower(k.text), "pause") {
			return k
		}
	}
	return nil
}

func (c *Cluster) operatorWaitsFor(pool string) bool {
	operator := c.operator(configOperator)
	if operator == nil {
		return false
	}
	progress, _ := conditionWithStatus(operator.Status.Conditions, configv1.OperatorProgressing, configv1.ConditionTrue)
	return slices.Contains(poolsIn(complaintOf(operator)+"\n"+progress.Message), pool)
}
