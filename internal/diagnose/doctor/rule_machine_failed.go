package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

var machineFailedRule = Rule{
	ID: "machine-failed", Title: "A Machine has Failed", check: checkMachineFailed,
	Page: `Failed is final. Either the cloud refused to create the instance, or the instance has gone since. The Machine
is never tried again, and it still counts as one of its MachineSet's replicas, so the set stays short.

Correct the cause in the MachineSet's template, if there is one, and delete the Machine. The set then makes another.`,
}

// outsideTemplate are the symptoms that no change to a MachineSet cures.
var outsideTemplate = []string{"credentials", "permission", "rate-limited", "dns", "unreachable", "quota", "cloud-untrusted", "disk-key", "name-taken", "cloud-build-failed"}

func checkMachineFailed(c *Cluster) (findings []*Finding) {
	for i := range c.Machines {
		m := &c.Machines[i]
		if phaseOf(m) != machinev1.PhaseFailed || m.DeletionTimestamp != nil {
			continue
		}
		why := cmp.Or(ptr.Deref(m.Status.ErrorMessage, ""), string(ptr.Deref(m.Status.ErrorReason, "")), "it gives no reason")
		f := c.machineFinding(m, Error, fmt.Sprintf("Machine %s has Failed: %s", m.Name, why))
		f.similar = strings.ReplaceAll(why, m.Name, "")
		c.adviseSymptom(f, ofMachine, c.machineComplaint(m), "")
		if f.Symptom == "instance-gone" {
			adviseLostInstance(f, m)
		}
		if m.Status.NodeRef == nil {
			c.showSpec(f, m, c.machineComplaint(m))
		}
		owner := metav1.GetControllerOfNoCopy(m)
		if owner != nil && owner.Kind == "MachineSet" && m.Spec.ProviderID == nil && !slices.Contains(outsideTemplate, f.Symptom) {
			f.advise("Correct the template, or the replacement fails in the same way:")
			c.adviseSetEdit(f, m.Namespace, owner.Name)
		}
		c.guardVolumes(f, m)
		if owner == nil {
			f.advise("A Failed Machine is never tried again, and nothing replaces this one. Create its replacement, then delete it:")
		} else {
			f.advise("A Failed Machine is never tried again. Delete it, and %s %s makes another:", owner.Kind, owner.Name)
		}
		f.run(c.onMachine("delete", m)...)
		findings = append(findings, f)
	}
	return findings
}
