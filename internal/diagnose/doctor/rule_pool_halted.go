package doctor

import (
	"fmt"
	"regexp"

	"github.com/nodetend/nodetend/internal/rollout"
)

var poolHaltedRule = Rule{
	ID: "pool-halted", Title: "nodetend stopped a rollout because the config failed on a node", check: checkPoolHalted,
	Page: `A node refused the pool's new config, failed to apply it, or did not pass its health gates. nodetend put the
node back on the config that it had, and halted the pool so that no other node gets the bad one. New nodes get the
last good config. Nothing on the node needs repair.

Correct the MachineConfig: a new rendered config ends the halt by itself. If the cause lay outside the config,
'nodetend resume' tries the same one again.`,
}

var gateWithoutProgram = regexp.MustCompile(`command gate ("[^"]*"): (exec: .*not found|fork/exec .*no such file)`)

func checkPoolHalted(c *Cluster) (findings []*Finding) {
	for i := range c.Pools {
		pool := &c.Pools[i]
		condition, halted := trueCondition(pool, rollout.Halted)
		if !halted {
			continue
		}
		f := &Finding{
			Severity: Error, Object: poolObject(pool.Name), Evidence: []string{condition.Message},
			Summary:  fmt.Sprintf("Pool %s is halted%s: %s failed on a node", pool.Name, c.durationSuffix(condition.LastTransitionTime.Time), pool.Spec.Configuration.Name),
			explains: []topic{{poolDegraded, pool.Name}, {poolHalted, pool.Name}},
		}
		target := pool.Spec.Configuration.Name
		suspects := c.followLeads(f, condition.Message, pool.Name, target)
		u, s := update{pool.Name, pool.Status.Configuration.Name, target}, c.symptomOf(ofNode, condition.Message)
		changed := c.showUpdate(f, u)
		if len(suspects) == 0 {
			suspects = c.tiedBy(f, u, failure{said: condition.Message, symptom: s})
		}
		if gate := gateWithoutProgram.FindStringSubmatch(condition.Message); gate != nil && len(suspects) == 0 {
			f.advise("The node has no such program, so that gate cannot pass. Correct the command of gate %s in spec.gates.commands "+
				"of the pool's PoolPolicy, or install the program. Then try the same config again:", gate[1])
			f.run(c.nodetend("resume", pool.Name)...)
			findings = append(findings, f)
			continue
		}
		if len(suspects) == 0 && len(changed) > 0 && (s == nil || s.vague || s.inConfig) {
			f.addEvidence("The nodes that took this update failed, and no error points elsewhere.")
			suspects = changed
		}
		c.adviseSymptom(f, ofNode, condition.Message, "")
		if hostsFault(s) {
			f.advise("That is a fault of the machine, and not of the config. Cure it, and try the same config again:")
			f.run(c.nodetend("resume", pool.Name)...)
			findings = append(findings, f)
			continue
		}
		f.advise("Correct the config, and the rollout goes on by itself.")
		c.adviseEdits(f, suspects)
		f.advise("Or, to try the same config again:")
		f.run(c.nodetend("resume", pool.Name)...)
		findings = append(findings, f)
	}
	return findings
}
