// Package kubeletconfig turns KubeletConfigs and ContainerRuntimeConfigs into MachineConfigs of drop-in files.
// The base files stay with whoever installed the node.
package kubeletconfig

import (
	"slices"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_5/types"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/ignition"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
)

const (
	kubeletKind = "KubeletConfig"
	runtimeKind = "ContainerRuntimeConfig"
	// PoolLabelPrefix, followed by a pool's name, is the label by which these objects usually select it.
	PoolLabelPrefix = "pools.operator.machineconfiguration.openshift.io/"
)

// Inputs are the objects of a cluster, or of some files.
type Inputs struct {
	Pools          []*mcfgv1.MachineConfigPool
	MachineConfigs []*mcfgv1.MachineConfig
	Kubelet        []*mcfgv1.KubeletConfig
	Runtime        []*mcfgv1.ContainerRuntimeConfig
	// IgnoreSelectors aims every object at every pool.
	IgnoreSelectors bool
}

// InputsOf points into the items of lists, and copies none.
func InputsOf(pools []mcfgv1.MachineConfigPool, configs []mcfgv1.MachineConfig, kubelet []mcfgv1.KubeletConfig, runtime []mcfgv1.ContainerRuntimeConfig) Inputs {
	return Inputs{Pools: pointers(pools), MachineConfigs: pointers(configs), Kubelet: pointers(kubelet), Runtime: pointers(runtime)}
}

func pointers[T any](items []T) []*T {
	list := make([]*T, len(items))
	for i := range items {
		list[i] = &items[i]
	}
	return list
}

// Output is all that one kind of object asks of one pool. It is one MachineConfig, so it changes in one step.
type Output struct {
	// Config must not be used if Problems holds an error.
	Config   *mcfgv1.MachineConfig
	From     []metav1.Object
	Problems diagnostics.List
}

// Generated reports whether this package made a MachineConfig.
func Generated(mc metav1.Object) bool {
	from := mc.GetLabels()[render.GeneratedFromLabel]
	return from == kubeletKind || from == runtimeKind
}

// Expand returns the MachineConfigs with the generated ones made afresh, and the outputs that they are.
func (in Inputs) Expand() ([]*mcfgv1.MachineConfig, []Output) {
	all := slices.DeleteFunc(slices.Clone(in.MachineConfigs), func(mc *mcfgv1.MachineConfig) bool { return Generated(mc) })
	var outputs []Output
	for _, pool := range in.Pools {
		if objects := chosen(in.Kubelet, func(k *mcfgv1.KubeletConfig) bool { return in.aims(k.Spec.MachineConfigPoolSelector, pool) }); len(objects) > 0 {
			outputs = append(outputs, forKubelet(pool, objects))
		}
		if objects := chosen(in.Runtime, func(c *mcfgv1.ContainerRuntimeConfig) bool { return in.aims(c.Spec.MachineConfigPoolSelector, pool) }); len(objects) > 0 {
			outputs = append(outputs, forRuntime(pool, objects))
		}
	}
	outputs = in.withUndecodable(outputs)
	for i := range outputs {
		out := &outputs[i]
		if slices.ContainsFunc(all, func(mc *mcfgv1.MachineConfig) bool { return mc.Name == out.Config.Name }) {
			var found diagnostics.List
			found.Errorf("", "it would become MachineConfig %s, but one of that name exists that nodetend did not generate; remove one of the two", out.Config.Name)
			out.Problems = append(out.Problems, found.About(out.Config.Labels[render.GeneratedFromLabel], out.From[0])...)
		}
		all = append(all, out.Config)
	}
	return all, outputs
}

// Unaimed says why an object selects no pool.
func Unaimed(selector *metav1.LabelSelector) string {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	switch {
	case err != nil:
		return "spec.machineConfigPoolSelector: " + err.Error()
	case selector == nil || parsed.Empty():
		return "spec.machineConfigPoolSelector is empty, so it selects no pool; select by a label such as " + PoolLabelPrefix + "worker"
	}
	return "spec.machineConfigPoolSelector (" + parsed.String() + ") matches the labels of no MachineConfigPool"
}

// UnaimedObjects names, as Kind/name, the objects that select no pool.
func (in Inputs) UnaimedObjects() (names []string) {
	unaimed := func(selector *metav1.LabelSelector) bool {
		return !slices.ContainsFunc(in.Pools, func(pool *mcfgv1.MachineConfigPool) bool { return in.aims(selector, pool) })
	}
	for _, k := range chosen(in.Kubelet, func(k *mcfgv1.KubeletConfig) bool { return unaimed(k.Spec.MachineConfigPoolSelector) }) {
		names = append(names, kubeletKind+"/"+k.Name)
	}
	for _, c := range chosen(in.Runtime, func(c *mcfgv1.ContainerRuntimeConfig) bool { return unaimed(c.Spec.MachineConfigPoolSelector) }) {
		names = append(names, runtimeKind+"/"+c.Name)
	}
	return names
}

func (in Inputs) aims(selector *metav1.LabelSelector, pool *mcfgv1.MachineConfigPool) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return in.IgnoreSelectors || (err == nil && !parsed.Empty() && parsed.Matches(labels.Set(pool.Labels)))
}

// chosen sorts by name: where two objects set the same thing, the later name wins.
func chosen[T metav1.Object](objects []T, wanted func(T) bool) []T {
	kept := slices.DeleteFunc(slices.Clone(objects), func(object T) bool { return !wanted(object) || object.GetDeletionTimestamp() != nil })
	slices.SortStableFunc(kept, func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
	return kept
}

func generate(pool, kind, suffix string, files []types.File) *mcfgv1.MachineConfig {
	return render.Generate("99-"+pool+"-generated-"+suffix, pool, kind, types.Config{Storage: types.Storage{Files: files}})
}

func textFile(path, text string) types.File {
	return render.File(path, 0o644, ignition.DataURL([]byte(text)))
}
