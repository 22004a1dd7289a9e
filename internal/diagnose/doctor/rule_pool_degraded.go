package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/rollout"
)

var poolDegradedRule = Rule{
	ID: "pool-degraded", Title: "A pool is Degraded", check: checkPoolDegraded,
	Page: `A pool is Degraded while any of its nodes is. It is nearly always a consequence, and is listed beneath the
node's own finding. Cure the node; the pool recovers by itself. On OpenShift a Degraded pool also degrades the
machine-config operator, and blocks upgrades.`,
}

// failingConditions leaves out Stalled, which repeats what nodetend's other conditions say.
func failingConditions(pool *mcfgv1.MachineConfigPool) (failing []mcfgv1.MachineConfigPoolCondition) {
	for _, condition := range pool.Status.Conditions {
		if condition.Status == corev1.ConditionTrue && condition.Type != "Stalled" && snapshot.NamesFault(string(condition.Type)) {
			failing = append(failing, condition)
		}
	}
	return failing
}

func checkPoolDegraded(c *Cluster) (findings []*Finding) {
	for i := range c.Pools {
		pool := &c.Pools[i]
		failing := failingConditions(pool)
		_, unrendered := trueCondition(pool, mcfgv1.MachineConfigPoolRenderDegraded)
		_, halted := trueCondition(pool, rollout.Halted)
		failing = slices.DeleteFunc(failing, func(condition mcfgv1.MachineConfigPoolCondition) bool {
			return condition.Type == mcfgv1.MachineConfigPoolRenderDegraded
		})
		// render-failed and pool-halted have such a pool already.
		if len(failing) == 0 || (unrendered || halted) && len(failing) == 1 && failing[0].Type == mcfgv1.MachineConfigPoolDegraded || len(c.stalePool(pool)) > 0 {
			continue
		}
		status := pool.Status
		f := &Finding{
			Severity: Error, Object: poolObject(pool.Name), explains: []topic{{poolDegraded, pool.Name}}, blames: c.degradedNodeTopics(pool.Name),
			Summary: fmt.Sprintf("Pool %s is Degraded%s: of %s, %d updated, %d degraded, %d unavailable", pool.Name, c.durationSuffix(failing[0].LastTransitionTime.Time),
				count(int(status.MachineCount), "machine"), status.UpdatedMachineCount, status.DegradedMachineCount, status.UnavailableMachineCount),
		}
		for _, condition := range failing {
			if len(f.blames) == 0 || condition.Type != mcfgv1.MachineConfigPoolDegraded && condition.Type != mcfgv1.MachineConfigPoolNodeDegraded {
				if said := cmp.Or(condition.Message, condition.Reason); said != "" || condition.Type != mcfgv1.MachineConfigPoolDegraded {
					f.addEvidence("%s: %s", condition.Type, cmp.Or(said, "it gives no reason"))
				}
			}
		}
		said := strings.Join(f.Evidence, "\n")
		f.blames = append(f.blames, topic{inputFailed, pool.Name}, topic{inputFailed, "machineosbuild"}, topic{inputFailed, "pinnedimageset"})
		c.followLeads(f, said, pool.Name, pool.Spec.Configuration.Name)
		c.showNearMisses(f, said, mcoNamespace)
		c.adviseSymptom(f, ofOperator, said, "")
		f.lookFurther("The pool then recovers by itself. For the detail:")
		f.run(c.kubectl(), "describe", "machineconfigpool/"+pool.Name)
		findings = append(findings, f)
	}
	return findings
}
