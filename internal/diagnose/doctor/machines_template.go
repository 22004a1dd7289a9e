package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// showSpec names the fields whose values an error quotes, and those in which a Machine differs from the likest that works. It shows no value that is text.
func (c *Cluster) showSpec(f *Finding, m *machinev1.Machine, complaint string) {
	const mostPeers = 50
	own, tokens := fieldsOf(m.Spec.ProviderSpec.Value), tokensOf(complaint)
	for _, field := range slices.Sorted(maps.Keys(own)) {
		if value := own[field]; len(value) > 4 && value != "false" && slices.Contains(tokens, value) {
			f.addEvidence("The message quotes the value of %s in its providerSpec.", field)
		}
	}
	var (
		likest    string
		differing []string
		peers     int
	)
	for i := range c.Machines {
		peer := &c.Machines[i]
		if peer.Status.NodeRef == nil || phaseOf(peer) != machinev1.PhaseRunning || peer.Labels[machineRoleLabel] == "master" && m.Labels[machineRoleLabel] != "master" {
			continue
		}
		if peers++; peers > mostPeers {
			break
		}
		if fields := differences(own, fieldsOf(peer.Spec.ProviderSpec.Value)); likest == "" || len(fields) < len(differing) {
			likest, differing = peer.Name, fields
		}
	}
	if len(differing) > 0 {
		f.addEvidence("Its providerSpec differs from that of Machine %s, which works, in %s.", likest, joinFew(differing))
	}
}

const machineRoleLabel = "machine.openshift.io/cluster-api-machine-role"

func differences(a, b map[string]string) (fields []string) {
	all := maps.Clone(a)
	maps.Copy(all, b)
	for _, field := range slices.Sorted(maps.Keys(all)) {
		switch {
		case a[field] == b[field]:
		case plainValue.MatchString(cmp.Or(a[field], "0")) && plainValue.MatchString(cmp.Or(b[field], "0")):
			fields = append(fields, fmt.Sprintf("%s (%s, against %s)", field, cmp.Or(a[field], "unset"), cmp.Or(b[field], "unset")))
		default:
			fields = append(fields, field)
		}
	}
	return fields
}

// adviseTemplate is for a fault in the providerSpec of a Machine that is still tried. A changed template does not reach it.
func (c *Cluster) adviseTemplate(f *Finding, m *machinev1.Machine) {
	owner := metav1.GetControllerOfNoCopy(m)
	if owner == nil || owner.Kind != "MachineSet" {
		f.advise("If the providerSpec is at fault, correct it:")
		adviseChange(f, &m.ObjectMeta, c.onMachine("edit", m)...)
		return
	}
	c.guardVolumes(f, m)
	f.advise("If the providerSpec is at fault, correct it in MachineSet %s. This Machine keeps the old one, so then delete it:", owner.Name)
	c.adviseSetEdit(f, m.Namespace, owner.Name)
	f.run(c.onMachine("delete", m)...)
}

var keyField = regexp.MustCompile(`(?i)kms|encryptionKey|encryptionSet`)

// adviseLostInstance tells an instance that died at its launch from one that was deleted later.
func adviseLostInstance(f *Finding, m *machinev1.Machine) {
	if m.Status.NodeRef != nil || len(m.Status.Addresses) > 0 {
		f.advise("It had run, so it was deleted outside the cluster: by a person, or by the cloud if it was a spot instance.")
		return
	}
	fields := slices.Sorted(maps.Keys(fieldsOf(m.Spec.ProviderSpec.Value)))
	if at := slices.IndexFunc(fields, keyField.MatchString); at >= 0 {
		f.advise("It never had an address or a Node, so the cloud ended it at its launch. Its disk has a KMS key (%s): first see that the key is enabled, and grant the Machine controller's account the use of it. Until then a replacement dies too.", fields[at])
		return
	}
	f.advise("It never had an address or a Node, so the cloud may have ended it at its launch: for a disk key that it may not use, a limit on volumes, or a lack of capacity. A replacement would then die too.")
}
