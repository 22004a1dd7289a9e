package doctor

import (
	"fmt"

	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var poolPinnedRule = Rule{
	ID: "pool-pinned", Title: "A pool is pinned to a config, and follows no change", check: checkPoolPinned,
	Page: `'nodetend rollback --pool' pins a pool. Its nodes reach that config and the pool says Updated, while every later
change is rendered and goes nowhere, security fixes included. So a pin is easily forgotten.

It is a warning while it keeps a change from the nodes, or once it is a day old. Correct the MachineConfig that made you go
back before you unpin: unpinning starts the rollout of all that has piled up.`,
}

var clusterPausedRule = Rule{
	ID: "cluster-paused", Title: "The ClusterPolicy stops every pool", check: checkClusterPaused,
	Page: `'nodetend pause --all' stops all rollouts and Machine deletions, and a maxUnavailable of 0 stops all that would
disturb a node. The pools themselves look as before. It is a warning while a node waits, or once the pause is a day old.`,
}

func checkPoolPinned(c *Cluster) (findings []*Finding) {
	for i := range c.Pools {
		pool := &c.Pools[i]
		pin := pool.Annotations[protocol.PinnedConfigKey]
		if pin == "" || !c.ManagedByNodetend {
			continue
		}
		pinned, recorded := trueCondition(pool, rollout.Pinned)
		since, pending := pinned.LastTransitionTime.Time, pool.Annotations[protocol.PendingConfigKey]
		f := &Finding{
			Severity: Warning, Object: poolObject(pool.Name), explains: []topic{{poolBehind, pool.Name}},
			Summary: fmt.Sprintf("Pool %s is pinned to %s%s, so no change reaches its nodes", pool.Name, pin, c.durationSuffix(since)),
		}
		if pending != "" {
			f.addEvidence("The pin keeps %s from the nodes.", pending)
			c.showUpdate(f, update{pool.Name, pin, pending})
		} else if recorded && c.newerThan(since, rollout.ForgottenAfter) {
			f.Severity = Info
			f.addEvidence("No change waits yet. To follow its MachineConfigs again: %s", Command(c.nodetend("rollback", "--pool", pool.Name, "--unpin")...))
		}
		f.advise("Once the fault that made you go back is corrected, follow the MachineConfigs again:")
		f.run(c.nodetend("rollback", "--pool", pool.Name, "--unpin")...)
		findings = append(findings, f)
	}
	return findings
}

func checkClusterPaused(c *Cluster) []*Finding {
	if c.limits.Frozen() == "" || c.limits.LimitsUnknown != "" {
		return nil
	}
	f := &Finding{Severity: Info, Object: Object{Kind: "ClusterPolicy", Name: "cluster"}, Evidence: []string{c.limits.Frozen()}, explains: []topic{{state: clusterFrozen}}}
	since := c.Time
	for i := range c.Pools {
		pool := &c.Pools[i]
		if paused, is := trueCondition(pool, rollout.Paused); is && !pool.Spec.Paused && paused.LastTransitionTime.Time.Before(since) {
			since = paused.LastTransitionTime.Time
		}
		waiting := 0
		for _, n := range c.MembersOf(pool.Name) {
			if n.Phase == rollout.Pending {
				waiting++
			}
		}
		if waiting > 0 {
			f.Severity = Warning
			f.addEvidence("Pool %s has %s waiting for %s.", pool.Name, count(waiting, "node"), pool.Spec.Configuration.Name)
		}
	}
	if c.age(since) >= rollout.ForgottenAfter {
		f.Severity = Warning
	}
	f.advise("When nodes may be drained and rebooted again:")
	if c.limits.Limits.Paused {
		f.Summary = "The cluster is paused" + c.durationSuffix(since) + ", so no pool is updated"
		f.run(c.nodetendWith("resume", "--all")...)
	} else {
		f.Summary = "The cluster's maxUnavailable is 0, so no node is drained, restarted or rebooted"
		f.run("kubectl", "edit", "clusterpolicy/cluster")
	}
	return []*Finding{f}
}
