package hold

import (
	"cmp"
	"maps"
	"slices"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Input is a pool and its latest render.
type Input struct {
	Pool *mcfgv1.MachineConfigPool
	// Configs are all the cluster's MachineConfigs, the rendered ones too, and its HostConfigs as sources.
	Configs []*mcfgv1.MachineConfig
	// Pools are all the cluster's pools.
	Pools []*mcfgv1.MachineConfigPool
	// Unaimed names, as Kind/name, the KubeletConfigs and ContainerRuntimeConfigs that select none of them.
	Unaimed []string
	// Next is the render, and Sources names the MachineConfigs that went into it.
	Next    *mcfgv1.MachineConfig
	Sources []string
	// Problems are the render's warnings.
	Problems diagnostics.List
	// DeletedCRD names a CRD of the pool's Basis that has been deleted since, if there is one.
	DeletedCRD string
	// Others gives the other pools that follow their renders. It is called only for a render that drops something.
	Others func() []Input
}

// Verdict is what may be done with a render. The zero value makes it the target at once.
type Verdict struct {
	// Hold is set if it needs a confirmation.
	Hold *Hold
	// Leaving names the MachineConfigs that it drops, when it needs none yet but would if more followed them.
	Leaving []string
	// Wait is how long it waits for them.
	Wait time.Duration
	// Dropped names what it drops from the present target without a hold, for Input.PruneAfter.
	Dropped []string
}

// version is a rendered config as far as it is still known.
type version struct {
	name    string
	sources sets.Set[string]
	// stored is nil if the object is gone.
	stored *mcfgv1.MachineConfig
}

// alone compares a render with what the pool last completed. It holds none that drops nothing beyond what the present
// target has dropped, so a loss is confirmed once, and taking back a change that never completed needs no confirmation.
func (in Input) alone() *finding {
	byName := byName(in.Configs)
	completed := in.version(Completed(in.Pool, in.Configs), byName)
	target := in.version(cmp.Or(in.Pool.Spec.Configuration.Name, completed.name), byName)
	held := &finding{pool: in.Pool.Name, Hold: Hold{Config: in.Next.Name}}
	if in.Next.Name == target.name {
		return held
	}
	next := sets.New(in.Sources...)

	basis, leaving := BasisOf(in.Pool), target.sources.Difference(next)
	if in.DeletedCRD != "" {
		held.Cause, held.CRD = CRDDeleted, in.DeletedCRD
	} else if slices.ContainsFunc(leaving.UnsortedList(), func(name string) bool { return deselected(in.Pool, basis, byName[name]) }) {
		held.Cause = SelectorChanged
	}
	if held.Cause != "" {
		held.Loss, held.dropped = compare(target, in.Next, next)
		return held
	}
	if leaving.Len() == 0 {
		return held
	}

	// Only MachineConfigs that are newer than what the pool completed are leaving.
	unfinished := completed.sources.Intersection(leaving).Len() == 0
	if unfinished {
		completed = target
	}
	loss, dropped := compare(completed, in.Next, next)
	if dropped.Intersection(leaving).Len() == 0 {
		return held
	}
	held.Loss, held.dropped, held.Stops = loss, dropped, dropped.Difference(target.sources).Len() > 0
	if !unfinished {
		held.pruned = sets.List(dropped.Intersection(leaving))
	}
	earlier := basis.Prune.missing(in.Sources)
	isMaster := in.Pool.Name == membership.Master
	recorded := Recorded(in.Pool)
	if recorded != nil && slices.Contains([]Cause{BadKey, Unselected, Misaimed}, recorded.Cause) {
		recorded = nil
	}
	switch {
	case unfinished && recorded == nil:
	case !unfinished && !dropped.IsSuperset(earlier) && most(dropped.Union(earlier), completed.sources.Union(earlier)):
		held.Cause = SlowPrune
		for _, source := range sets.List(earlier.Difference(dropped)) {
			_, name := provenance.Object(source)
			held.Earlier.add(name)
		}
	case most(dropped, completed.sources):
		held.Cause = MostDropped
	case recorded != nil && recorded.With != "":
		held.Cause, held.With = recorded.Cause, recorded.With
	case recorded != nil:
		// MachineConfigs that are restored one by one must not be rolled out one by one.
		held.Cause = StillDropping
	case slices.ContainsFunc(held.pruned, func(name string) bool { return in.unselected(byName[name]) }):
		held.Cause, held.Stops = Unselected, false
	case completed.sources.Len() > 1:
		held.wait, held.emptied = Settle, isMaster && onlyGenerated(completed.sources.Difference(dropped)) && !onlyGenerated(dropped)
	case isMaster:
		held.wait, held.emptied = SettleAlone, true
	}
	return held
}

func byName(configs []*mcfgv1.MachineConfig) map[string]*mcfgv1.MachineConfig {
	named := make(map[string]*mcfgv1.MachineConfig, len(configs))
	for _, mc := range configs {
		named[mc.Name] = mc
	}
	return named
}

func onlyGenerated(names sets.Set[string]) bool {
	return !slices.ContainsFunc(names.UnsortedList(), func(name string) bool { return madeFrom(name) == "" })
}

// Completed names the config that a pool last completed, or is empty. A node that is down does not keep that from advancing.
func Completed(pool *mcfgv1.MachineConfigPool, configs []*mcfgv1.MachineConfig) string {
	name := pool.Status.Configuration.Name
	if name == "" || name != pool.Spec.Configuration.Name {
		name = cmp.Or(pool.Annotations[protocol.LastGoodConfigKey], name, pool.Spec.Configuration.Name)
	}
	if name != "" {
		return name
	}
	// A pool that was deleted and made again remembers nothing, but its nodes still run what it rendered.
	var newest *mcfgv1.MachineConfig
	for _, mc := range configs {
		if of, _ := render.PoolOf(mc); of == pool.Name && mc.Annotations[protocol.InUseKey] != "" &&
			(newest == nil || newest.CreationTimestamp.Before(&mc.CreationTimestamp)) {
			newest, name = mc, mc.Name
		}
	}
	return name
}

// version takes the sources from the pool. For a pinned or an older config it has none, and the config's origins stand in.
func (in Input) version(name string, byName map[string]*mcfgv1.MachineConfig) version {
	v := version{name: name, sources: sets.New[string](), stored: byName[name]}
	for _, c := range []mcfgv1.MachineConfigPoolStatusConfiguration{in.Pool.Spec.Configuration, in.Pool.Status.Configuration} {
		if c.Name == name && v.sources.Len() == 0 {
			for _, source := range c.Source {
				v.sources.Insert(provenance.Of(source.Kind, source.Name))
			}
		}
	}
	if v.sources.Len() == 0 && v.stored != nil {
		v.sources.Insert(slices.Collect(maps.Values(provenance.Read(v.stored.Annotations)))...)
	}
	return v
}

// most reports whether more than one, and more than half, are dropped: of all, or of those that people wrote.
// What one object generates for several pools counts once.
func most(dropped, all sets.Set[string]) bool {
	count := func(names sets.Set[string]) (written, total int) {
		generated := sets.New[string]()
		for name := range names {
			if from := madeFrom(name); from != "" {
				generated.Insert(from)
			} else {
				written++
			}
		}
		return written, written + generated.Len()
	}
	lostWritten, lost := count(dropped)
	written, total := count(all)
	return (lost > 1 && 2*lost > total) || (lostWritten > 1 && 2*lostWritten > written)
}
