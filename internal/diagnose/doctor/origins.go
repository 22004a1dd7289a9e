package doctor

import (
	"encoding/json"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// keeperOf is the controller of the object that a MachineConfig is made from, if it has one.
func (c *Cluster) keeperOf(owner metav1.OwnerReference) *metav1.OwnerReference {
	for i := range c.KubeletConfigs {
		if owner.Kind == "KubeletConfig" && c.KubeletConfigs[i].Name == owner.Name {
			return metav1.GetControllerOf(&c.KubeletConfigs[i])
		}
	}
	for i := range c.RuntimeConfigs {
		if owner.Kind == "ContainerRuntimeConfig" && c.RuntimeConfigs[i].Name == owner.Name {
			return metav1.GetControllerOf(&c.RuntimeConfigs[i])
		}
	}
	return nil
}

// deletedInputs are the MachineConfigs that a pool's last finished config was made from, and that no longer exist.
func (c *Cluster) deletedInputs(name string) (names []string) {
	if pool := c.Pool(name); pool != nil && len(c.Inputs(name)) > 0 {
		for _, source := range pool.Status.Configuration.Source {
			if c.Config(source.Name) == nil && len(pool.Spec.Configuration.Source) > 0 && !slices.Contains(pool.Spec.Configuration.Source, source) {
				names = append(names, source.Name)
			}
		}
	}
	return names
}

var duplicateEntry = regexp.MustCompile(`\$\.(\w+)\.(\w+)\.\d+: duplicate entry`)

// showDuplicates names the entries that several MachineConfigs have in the list that an Ignition error points at, and gives those.
func (c *Cluster) showDuplicates(f *Finding, pool, message string) (origins []string) {
	m := duplicateEntry.FindStringSubmatch(message)
	if m == nil {
		return nil
	}
	suppliers := map[string][]string{}
	var keys []string
	for _, mc := range c.Inputs(pool) {
		var config map[string]map[string][]struct{ Name, Path string }
		_ = json.Unmarshal(mc.Spec.Config.Raw, &config) // The parts that are no lists are passed over.
		for _, entry := range config[m[1]][m[2]] {
			key := entry.Name + entry.Path
			if suppliers[key] = append(suppliers[key], mc.Name); len(suppliers[key]) == 2 {
				keys = append(keys, key)
			}
		}
	}
	for _, key := range keys[:min(len(keys), maxQuoted)] {
		f.addEvidence("%s.%s has %s more than once, from MachineConfig %s.", m[1], m[2], key, joinFew(suppliers[key]))
		origins = append(origins, suppliers[key]...)
	}
	return c.ownersOnly(slices.Compact(origins))
}
