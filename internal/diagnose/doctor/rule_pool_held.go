package doctor

import (
	"fmt"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/rollout/hold"
)

var poolHeldRule = Rule{
	ID: "pool-held", Title: "nodetend holds a config that would strip a pool's nodes", check: checkPoolHeld,
	Page: `The pool's next config drops MachineConfigs that still exist after a change of its selector or of their labels, drops most of
the MachineConfigs that the pool last completed, or follows the deletion of a CRD. That is more often a typo or a prune
than a wish, so no node gets it, new ones included. No other change reaches the pool meanwhile.

Correct the selector or the label, or restore the objects, and the hold ends by itself. If the loss is meant, 'nodetend resume'
confirms that one config. A new key that has no effect, such as a misspelt one, is held in the same way.`,
}

func checkPoolHeld(c *Cluster) (findings []*Finding) {
	for i := range c.Pools {
		pool := &c.Pools[i]
		held := hold.Standing(pool)
		if held == nil {
			continue
		}
		condition, _ := trueCondition(pool, mcfgv1.MachineConfigPoolRenderDegraded)
		f := &Finding{
			Severity: Error, Object: poolObject(pool.Name), explains: []topic{{poolDegraded, pool.Name}},
			Summary: fmt.Sprintf("Pool %s has its next config held%s: %s", pool.Name, c.durationSuffix(condition.LastTransitionTime.Time), held.Why()),
		}
		for _, line := range held.Lines() {
			f.addEvidence("Its nodes would lose %s", line)
		}
		f.advise("%s, and the hold ends by itself.", held.Cure())
		if held.Cause == hold.SelectorChanged {
			f.run(c.kubectl(), "edit", "machineconfigpool/"+pool.Name)
		}
		if held.Cause == hold.BadKey {
			f.advise("Only if the nodes are to get the config without what that key says:")
		} else {
			f.advise("Only if the loss is meant:")
		}
		f.run(c.nodetend("resume", pool.Name, "--confirm", held.Config)...)
		findings = append(findings, f)
	}
	return findings
}
