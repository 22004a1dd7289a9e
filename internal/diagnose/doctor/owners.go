package doctor

import (
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/patching/patchlist"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// generated reports whether a controller makes the MachineConfig, and would undo an edit.
func generated(mc *mcfgv1.MachineConfig) bool {
	return mc.Annotations[protocol.GeneratedByKey] != "" || len(mc.OwnerReferences) > 0
}

// ownersOnly keeps the origins that a person wrote, or that come from an object that a person wrote.
func (c *Cluster) ownersOnly(origins []string) []string {
	return slices.DeleteFunc(slices.Clone(origins), func(origin string) bool {
		mc := c.Source(origin)
		return mc != nil && generated(mc) && (len(mc.OwnerReferences) == 0 || mc.OwnerReferences[0].Kind == "ControllerConfig")
	})
}

// adviseEdits gives the command that changes each origin, at the object that a controller makes it from, if there is one.
func (c *Cluster) adviseEdits(f *Finding, origins []string) {
	for _, origin := range origins[:min(len(origins), 5)] {
		kind, name := provenance.Object(origin)
		switch mc := c.Source(origin); {
		case mc != nil && mc.Labels[patchlist.Label] != "":
			f.advise("%s is a generated list of upgrades. Once the repositories have a version that works, make the list again:", name)
			f.run(c.nodetend("patch", mc.Labels[patchlist.Label])...)
		case mc != nil && len(mc.OwnerReferences) > 0 && mc.OwnerReferences[0].Kind != "ControllerConfig":
			owner := mc.OwnerReferences[0]
			if above := c.keeperOf(owner); above != nil {
				f.advise("%s %s is made from %s %s, and an edit to it would be undone.", owner.Kind, owner.Name, above.Kind, above.Name)
				owner = *above
			}
			f.run(c.kubectl(), "edit", strings.ToLower(owner.Kind)+"/"+owner.Name)
			if mc.OwnerReferences[0].Kind == "Image" {
				f.advise("The cluster's mirrors go into %s too:", name)
				f.run(c.kubectl(), "get", "imagecontentsourcepolicies,imagedigestmirrorsets,imagetagmirrorsets")
			}
		case mc != nil && generated(mc):
			f.advise("A controller generates %s from the cluster's settings, and would undo an edit. Change the setting instead.", name)
		default:
			f.run(c.kubectl(), "edit", strings.ToLower(kind)+"/"+name)
		}
	}
}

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
