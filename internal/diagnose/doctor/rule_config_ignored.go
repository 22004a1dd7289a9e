package doctor

import (
	"fmt"
	"slices"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
)

var configIgnoredRule = Rule{
	ID: "config-ignored", Title: "A pool has not rendered a MachineConfig that it selects", check: checkConfigIgnored,
	Page: `OpenShift renders a new MachineConfig within seconds. If its controller does not run, hangs or has lost its lease,
the change reaches no node, and every pool says Updated.
doctor reports a MachineConfig that is 30 minutes old, is newer than its pool's config, and is among the sources of no pool.`,
}

func checkConfigIgnored(c *Cluster) (findings []*Finding) {
	for i := range c.Pools {
		pool := &c.Pools[i]
		target := c.Config(pool.Spec.Configuration.Name)
		if c.ManagedByNodetend || target == nil || target.CreationTimestamp.IsZero() || len(pool.Spec.Configuration.Source) == 0 || len(failingConditions(pool)) > 0 {
			continue
		}
		var names []string
		for _, mc := range c.Inputs(pool.Name) {
			rendered := slices.ContainsFunc(c.Pools, func(p mcfgv1.MachineConfigPool) bool { return hasSource(p.Spec.Configuration.Source, mc.Name) })
			if !rendered && !hostconfig.IsSource(mc.Name) && mc.CreationTimestamp.After(target.CreationTimestamp.Time) && c.age(mc.CreationTimestamp.Time) >= lingersAfter {
				names = append(names, mc.Name)
			}
		}
		if len(names) == 0 {
			continue
		}
		f := &Finding{
			Severity: Error, Object: poolObject(pool.Name), Summary: fmt.Sprintf("Pool %s has not rendered MachineConfig %s, and reports no error", pool.Name, joinFew(names)),
			blames: []topic{{podsDown, string(snapshot.ConfigController)}, {state: inputFailed}, {inputFailed, "controllerconfig"}}, similar: "ignored",
		}
		c.adviseController(f)
		findings = append(findings, f)
	}
	return findings
}
