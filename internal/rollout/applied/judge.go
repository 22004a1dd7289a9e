package applied

import (
	"maps"
	"slices"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/filesource"
	"github.com/nodetend/nodetend/internal/machineconfig/kubeletconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Cluster is all that the answer rests on.
type Cluster struct {
	rollout.Cluster
	// Configs has the HostConfigs too, as sources, and the rendered configs.
	Configs kubeletconfig.Inputs
	// Versions has the present resource versions of the FileSources' Secrets and ConfigMaps, and an empty one for one that
	// does not exist. For any that it lacks, the FileSource's status is taken to be up to date.
	Versions map[Ref]string
}

// Judge remembers renders from one look at a cluster to the next. The zero value is ready for use, by one goroutine.
//
// It renders for itself, and trusts no status to say that an edit has been seen. So its answer holds even while the controller lags.
type Judge struct {
	renders map[string]*rendering
}

// rendering is what a pool's objects render to.
type rendering struct {
	sources Sources
	// name is empty if failure is not.
	name, failure string
}

// View is one look at a cluster.
type View struct {
	*Cluster
	pools []*pool

	judge   *Judge
	configs map[string]*mcfgv1.MachineConfig
	// recorded holds the sources of rendered configs, once they have been asked for.
	recorded map[string]Sources
	// objects are the cluster's, once they have been asked for.
	objects map[Ref]metav1.Object
}

type pool struct {
	*rollout.PoolStep
	selected []*mcfgv1.MachineConfig
	// problems keep it from being rendered at all.
	problems diagnostics.List
	wanted   Sources
}

// Look works out how the cluster's pools and nodes stand.
func (j *Judge) Look(c *Cluster) *View {
	v := &View{Cluster: c, judge: j, configs: map[string]*mcfgv1.MachineConfig{}, recorded: map[string]Sources{}}
	for _, mc := range c.Configs.MachineConfigs {
		v.configs[mc.Name] = mc
	}
	cluster, inputs := c.Cluster, c.Configs
	cluster.Lost = rollout.FindLost(c.Pools, func(config string) bool { return v.configs[config] == nil })
	// Only the controller knows whether a revert fell into an outage, and is to be tried again. Its halt counts once it is stored.
	cluster.ContactSince = c.Now
	inputs.MachineConfigs = slices.DeleteFunc(slices.Clone(inputs.MachineConfigs), func(mc *mcfgv1.MachineConfig) bool {
		return filesource.Of(mc) != "" && v.fileSource(filesource.Of(mc)) == nil
	})
	all, outputs := inputs.Expand()
	renders := map[string]*rendering{}
	for _, step := range rollout.Decide(cluster).Pools {
		p := &pool{PoolStep: step}
		p.selected, p.problems = Select(step.Pool, all, outputs)
		p.wanted = SourcesOf(p.selected, outputs)
		if last := j.renders[step.Pool.Name]; last != nil && maps.Equal(last.sources, p.wanted) {
			renders[step.Pool.Name] = last
		}
		v.pools = append(v.pools, p)
	}
	j.renders = renders
	return v
}

// Select gives what a pool is rendered from, given the results of an Expand, and the errors that forbid a render.
func Select(pool *mcfgv1.MachineConfigPool, all []*mcfgv1.MachineConfig, outputs []kubeletconfig.Output) ([]*mcfgv1.MachineConfig, diagnostics.List) {
	selected, problems := render.Select(pool, all)
	problems = append(problems, render.Undecodable(pool, selected)...)
	for _, output := range outputs {
		if slices.Contains(selected, output.Config) {
			problems = append(problems, output.Problems.Only(diagnostics.Error)...)
		}
	}
	return selected, problems
}

// latest renders a pool, unless that has been done.
func (v *View) latest(p *pool) *rendering {
	if len(p.problems) > 0 {
		return &rendering{failure: p.problems.Summary()}
	}
	if v.judge.renders[p.Pool.Name] == nil {
		result := render.ForPool(p.Pool, p.selected, render.Options{})
		next := &rendering{sources: p.wanted, failure: result.Problems.Only(diagnostics.Error).Summary()}
		if result.Config != nil {
			next.name = result.Config.Name
		}
		v.judge.renders[p.Pool.Name] = next
	}
	return v.judge.renders[p.Pool.Name]
}

// sourcesOf is nil for a config that is gone, or that does not say.
func (v *View) sourcesOf(config string) Sources {
	sources, read := v.recorded[config]
	if mc := v.configs[config]; !read && mc != nil {
		sources = protocol.RecordedSources[Ref](mc)
		v.recorded[config] = sources
	}
	return sources
}

func (v *View) fileSource(name string) *v1alpha1.FileSource {
	if i := slices.IndexFunc(v.FileSources, func(source v1alpha1.FileSource) bool { return source.Name == name }); i >= 0 {
		return &v.FileSources[i]
	}
	return nil
}
