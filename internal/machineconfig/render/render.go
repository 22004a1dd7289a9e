// Package render validates MachineConfigs, merges them and names the result. It has no effects.
package render

import (
	"cmp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/ignition/v2/config/v3_5/types"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/ignition"
	"github.com/nodetend/nodetend/internal/machineconfig/merge"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/internal/version"
)

const kind = "MachineConfig"

// Options are what a render takes from its cluster. The zero value is nodetend's own.
type Options struct {
	// IgnitionVersion is the version of the result, from 3.0.0 to the default, 3.5.0.
	IgnitionVersion string
	// OSImageURL and ExtensionsImage are the images for a pool whose MachineConfigs name none.
	OSImageURL, ExtensionsImage string
	// ParsedOnly is for a caller that needs only Result.Ignition and Result.Layers, and saves two copies of large contents.
	// Each input then loses its spec.config once that is read, and a Config that no cluster could store has none.
	ParsedOnly bool
}

// Result is a render and what was found on the way.
type Result struct {
	// Config is nil if Problems holds an error.
	Config *mcfgv1.MachineConfig
	// Sources names the MachineConfigs, and then the HostConfigs as hostconfig.AsSource does, in merge order.
	Sources []string
	// Problems holds errors and warnings, all at once.
	Problems diagnostics.List
	// Overrides lists where a MachineConfig replaces what an earlier one says.
	Overrides []merge.Override

	merged  types.Config
	origins provenance.Map
	layers  []hostconfig.Layer
	// omittedBytes is about the size of a spec.config that Config lacks.
	omittedBytes int
}

// Layers is the HostConfigs of Config, parsed. They must not be changed.
func (r *Result) Layers() []hostconfig.Layer { return r.layers }

// Ignition is the Ignition config of Config, parsed, without its HostConfigs. It must not be changed.
func (r *Result) Ignition() *types.Config { return &r.merged }

// Render merges all the given MachineConfigs, and HostConfigs from hostconfig.AsSource, for the named pool. It does not change them, but for Options.ParsedOnly.
func Render(pool string, configs []*mcfgv1.MachineConfig, options Options) *Result {
	configs = inMergeOrder(configs)
	result := &Result{}
	m, layerSources := merge.New(), map[string]*mcfgv1.MachineConfig{}
	for i, input := range checkAll(configs, options.ParsedOnly) {
		result.Sources = append(result.Sources, configs[i].Name)
		result.Problems = append(result.Problems, About(input.problems, configs[i])...)
		m.Add(configs[i], input.config, i == 0)
		for _, layer := range input.layers {
			result.layers, layerSources[layer.Origin()] = append(result.layers, layer), configs[i]
		}
	}
	spec, problems := mergeSpecs(configs, options, m.Origins)
	result.merged, result.origins, result.Overrides = m.Finish(), m.Origins, m.Overrides
	result.Problems = slices.Concat(result.Problems, problems, m.Problems())
	if result.Problems.Err() == nil {
		result.compareLayers(layerSources)
	}
	if options.IgnitionVersion != "" && len(result.layers) == 0 {
		if err := ignition.Lower(&result.merged, options.IgnitionVersion); err != nil {
			result.Problems.Errorf("", "%v", err)
		}
	}
	if result.Problems.Err() != nil {
		return result
	}
	config := result.config()
	if options.ParsedOnly && config.size() > 2*MaxObjectSize {
		result.omittedBytes = config.size()
	} else {
		spec.Config.Raw = config.json()
	}
	result.Config = &mcfgv1.MachineConfig{
		TypeMeta: metav1.TypeMeta{APIVersion: mcfgv1.GroupVersion.String(), Kind: kind},
		ObjectMeta: metav1.ObjectMeta{
			Name:        prefix + pool + "-" + digest(spec, config),
			Annotations: map[string]string{protocol.GeneratedByKey: version.String(), protocol.OriginsKey: m.Origins.Annotation()},
		},
		Spec: spec,
	}
	return result
}

// inMergeOrder puts the workers' configs first, so that a custom pool's own always win. HostConfigs follow all MachineConfigs.
func inMergeOrder(configs []*mcfgv1.MachineConfig) []*mcfgv1.MachineConfig {
	rank := func(mc *mcfgv1.MachineConfig) int {
		rank := 0
		if hostconfig.IsSource(mc.Name) {
			rank = 2
		}
		if mc.Labels[protocol.RoleLabel] != membership.Worker {
			rank++
		}
		return rank
	}
	return slices.SortedStableFunc(slices.Values(configs), func(a, b *mcfgv1.MachineConfig) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a.Name, b.Name))
	})
}

type checked struct {
	// config is nil for a MachineConfig that has none.
	config   *types.Config
	layers   []hostconfig.Layer
	problems diagnostics.List
}

// LargeInput is the size above which each copy of an input is freed before the next is made.
const LargeInput = 16 << 20

func isLarge(mc *mcfgv1.MachineConfig) bool { return len(mc.Spec.Config.Raw) > LargeInput }

func checkAll(configs []*mcfgv1.MachineConfig, dropText bool) []checked {
	var (
		results = make([]checked, len(configs))
		budget  ignition.Budget
		group   sync.WaitGroup
	)
	// Each worker holds a second copy of one config, so there are few, and only one where that is much.
	workers := min(runtime.GOMAXPROCS(0), 4)
	if slices.ContainsFunc(configs, isLarge) {
		workers = 1
	}
	for worker := range workers {
		group.Go(func() {
			for i := worker; i < len(configs); i += workers {
				large := isLarge(configs[i])
				if results[i] = checkSource(configs[i], &budget); dropText {
					if configs[i].Spec.Config.Raw = nil; large {
						runtime.GC() // The next copy takes this text's room.
					}
				}
			}
		})
	}
	group.Wait()
	return results
}
