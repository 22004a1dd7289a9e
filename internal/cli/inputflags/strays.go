package inputflags

import (
	"fmt"
	"slices"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/kubeletconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/load"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// misspeltRoles warns of each config that the pool leaves out for a near miss of worker or master. Custom pools' names may well be alike.
func (s *Selection) misspeltRoles() (problems diagnostics.List) {
	meant := membership.Worker
	if s.Pool == membership.Master {
		meant = membership.Master
	}
	for _, mc := range s.set.MachineConfigs {
		if len(s.Configs) == 0 || membership.NearPool(role(mc), []string{meant}) == "" || slices.Contains(s.Configs, mc) ||
			slices.ContainsFunc(s.set.Pools, func(pool *mcfgv1.MachineConfigPool) bool { return pool.Name == role(mc) }) {
			continue
		}
		var found diagnostics.List
		found.NearMissf("metadata.labels", "it is left out, since its role is %q; did you mean %q?", role(mc), meant)
		problems = append(problems, render.About(found, mc)...)
	}
	return problems
}

// Strays finds the configs that a cluster would give to no pool, and names the pools that only they speak of.
// An input that defines no pool may have its pools elsewhere, so there only a near miss counts. The pool named is taken to exist.
func Strays(set *load.Set, named string) (problems diagnostics.List, phantoms []string) {
	known, defines, selected := []string{membership.Master, membership.Worker}, false, map[*mcfgv1.MachineConfig]bool{}
	if named != "" {
		known = append(known, named)
	}
	for _, pool := range set.Pools {
		// One without a selector is a patch, which tells nothing of the other pools.
		known, defines = append(known, pool.Name), defines || pool.Spec.MachineConfigSelector != nil
		configs, _ := render.Select(pool, set.MachineConfigs) // The pool's render tells of a faulty selector.
		for _, mc := range configs {
			selected[mc] = true
		}
	}
	unknown := func(field, name string) (found diagnostics.List) {
		near, cure := membership.NearPool(name, known), "correct it, or add that MachineConfigPool"
		if slices.Contains(known, name) || (near == "" && !defines) {
			return nil
		} else if near != "" {
			cure = fmt.Sprintf("did you mean %q?", near)
		}
		found.Warnf(field, "the input has no pool %s, so no node would get this; %s", name, cure)
		phantoms = append(phantoms, name)
		return found
	}
	for _, mc := range set.MachineConfigs {
		var found diagnostics.List
		switch _, rendered := render.PoolOf(mc); {
		case rendered || selected[mc] || set.Bare(mc) || mc.Labels[render.GeneratedForLabel] != "":
		case role(mc) != "":
			found = unknown("metadata.labels", role(mc))
		case defines:
			found.Warnf("metadata.labels", "it has no role, so no pool of a cluster selects it; set the label %s", protocol.RoleLabel)
		case len(Roles(set)) == 0: // Select tells of it otherwise.
			found.Notef("metadata.labels", "it has no role: `apply` takes it, but a cluster's pool would not without the label %s", protocol.RoleLabel)
		}
		problems = append(problems, render.About(found, mc)...)
	}
	for _, a := range poolSelectors(set) {
		for _, name := range a.named() {
			if !slices.ContainsFunc(set.Pools, func(pool *mcfgv1.MachineConfigPool) bool {
				_, has := pool.Labels[kubeletconfig.PoolLabelPrefix+name]
				return has
			}) {
				problems = append(problems, unknown("spec.machineConfigPoolSelector", name).About(a.kind, a.object)...)
			}
		}
	}
	return problems, phantoms
}
