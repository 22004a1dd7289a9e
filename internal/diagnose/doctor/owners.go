package doctor

import (
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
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
			if edit := []string{c.kubectl(), "edit", strings.ToLower(owner.Kind) + "/" + owner.Name}; !f.runs(edit...) {
				f.run(edit...)
			}
			if mc.OwnerReferences[0].Kind == "Image" {
				f.advise("The cluster's mirrors go into %s too:", name)
				f.run(c.kubectl(), "get", "imagecontentsourcepolicies,imagedigestmirrorsets,imagetagmirrorsets")
			}
		case mc != nil && generated(mc):
			f.advise("A controller generates %s from the cluster's settings, and would undo an edit. Change the setting instead.", name)
		case mc != nil && keeper(&mc.ObjectMeta) != "":
			f.advise("%s %s belongs to %s, which would undo an edit. Change it there.", kind, name, keeper(&mc.ObjectMeta))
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

const keptInGit = "its source in "

// keeper names whatever would undo a change to an object, by the object's own marks.
func keeper(object *metav1.ObjectMeta) string {
	switch {
	case len(object.OwnerReferences) > 0:
		return object.OwnerReferences[0].Kind + " " + object.OwnerReferences[0].Name
	case object.Annotations["argocd.argoproj.io/tracking-id"] != "" || object.Labels["argocd.argoproj.io/instance"] != "":
		return keptInGit + "Argo CD"
	case object.Labels["kustomize.toolkit.fluxcd.io/name"] != "" || object.Labels["helm.toolkit.fluxcd.io/name"] != "":
		return keptInGit + "Flux"
	case object.Labels["hive.openshift.io/managed"] == "true":
		return "Hive, on the cluster that manages this one"
	}
	return ""
}

// adviseChange gives a command that changes an object, unless something would undo that. The object may be nil.
func adviseChange(f *Finding, object *metav1.ObjectMeta, words ...string) {
	if object != nil && keeper(object) != "" {
		f.advise("%s belongs to %s, which would undo an edit. Make the change there.", object.Name, keeper(object))
		return
	}
	f.run(words...)
}

func (c *Cluster) adviseSetEdit(f *Finding, namespace, name string) {
	var object *metav1.ObjectMeta
	if at := slices.IndexFunc(c.MachineSets, func(set machinev1.MachineSet) bool { return set.Namespace == namespace && set.Name == name }); at >= 0 {
		object = &c.MachineSets[at].ObjectMeta
	}
	adviseChange(f, object, c.kubectl(), "-n", namespace, "edit", "machineset.machine.openshift.io/"+name)
}
