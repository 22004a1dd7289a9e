package hold

import (
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// reachesAPool reports whether any pool selects a MachineConfig.
func (in Input) reachesAPool(mc *mcfgv1.MachineConfig) bool {
	return slices.ContainsFunc(in.Pools, func(pool *mcfgv1.MachineConfigPool) bool {
		selected, _ := render.Select(pool, []*mcfgv1.MachineConfig{mc}) // A faulty selector selects nothing.
		return len(selected) > 0
	})
}

// unselected reports whether a MachineConfig that a person wrote still exists, and reaches no pool.
func (in Input) unselected(mc *mcfgv1.MachineConfig) bool {
	return mc != nil && mc.DeletionTimestamp == nil && madeFrom(mc.Name) == "" && !in.reachesAPool(mc)
}

// misaimed describes the objects that generate part of the present target, and now ask for a pool that does not exist.
// pruned names the MachineConfigs that the render drops.
func (in Input) misaimed(pruned []string) (fields Names) {
	var seen []string
	for _, name := range pruned {
		from := madeFrom(name)
		source, isFile := strings.CutPrefix(from, "file-")
		if isFile && !slices.Contains(seen, source) &&
			slices.ContainsFunc(in.Configs, func(mc *mcfgv1.MachineConfig) bool { return madeFrom(mc.Name) == from && !in.reachesAPool(mc) }) {
			seen = append(seen, source)
			fields.add("spec.pools of FileSource " + source)
		}
	}
	target := in.Pool.Spec.Configuration.Name
	i := slices.IndexFunc(in.Configs, func(mc *mcfgv1.MachineConfig) bool { return mc.Name == target })
	if len(in.Unaimed) == 0 || i < 0 || in.Next.Name == target {
		return fields
	}
	// Objects of one kind share a MachineConfig, so only the target's record tells which went into it.
	sources := protocol.RecordedSources[string](in.Configs[i])
	for _, object := range in.Unaimed {
		if sources[object] != "" {
			fields.add("spec.machineConfigPoolSelector of " + strings.Replace(object, "/", " ", 1))
		}
	}
	return fields
}
