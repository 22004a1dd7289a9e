package doctor

import (
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
)

// Nothing ties a CSI driver to its pods but the words that their names share.
var commonDriverWords = []string{"", "csi", "node", "driver", "controller", "provisioner", "attacher", "com", "io", "openshift", "storage", "system"}

func driverWords(text string) (words []string) {
	for _, word := range strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) }) {
		if word = strings.TrimSuffix(word, "plugin"); !slices.Contains(commonDriverWords, word) {
			words = append(words, word)
		}
	}
	return words
}

func isDriver(workload string) bool {
	return slices.Contains(strings.Split(workload, "-"), "csi") && !strings.Contains(workload, "operator") && !strings.Contains(workload, "snapshot")
}

// driverTopics are what a failing pod explains, if it is a CSI driver's: its own node's volumes, or as the controller any node's.
func driverTopics(pod *corev1.Pod) (topics []topic) {
	workload, node := workloadOf(pod), ""
	if !isDriver(workload) {
		return nil
	}
	if owners := pod.OwnerReferences; len(owners) > 0 && owners[0].Kind == "DaemonSet" {
		node = pod.Spec.NodeName
	}
	for _, word := range driverWords(workload + " " + ownNamespace(pod.Namespace)) {
		topics = append(topics, topic{driverDown, node + "/" + word})
	}
	return topics
}

// driverSuspects are the pods of the drivers that a node's failures name, or whose attachments to it are not done.
func (c *Cluster) driverSuspects(node, said string) (topics []topic) {
	var drivers []string
	for _, word := range wordsOf(said) {
		if strings.Contains(word, ".") && strings.Contains(word, "csi") {
			drivers = append(drivers, word)
		}
	}
	for _, a := range c.Attachments {
		if a.Spec.NodeName == node && (!a.Status.Attached || a.DeletionTimestamp != nil || mentions(said, volumeOf(&a))) {
			drivers = append(drivers, a.Spec.Attacher)
		}
	}
	for _, word := range driverWords(strings.Join(drivers, " ")) {
		topics = append(topics, topic{driverDown, node + "/" + word}, topic{driverDown, "/" + word})
	}
	return topics
}

// ownNamespace is the namespace of a driver that has one to itself, and so need not put its name in its pods'.
func ownNamespace(namespace string) string {
	if strings.HasPrefix(namespace, "openshift-") || namespace == "kube-system" {
		return ""
	}
	return namespace
}

// adviseUnregistered is for an attachment that has had no answer, by a driver that no CSINode lists. It reports whether there is one.
func (c *Cluster) adviseUnregistered(f *Finding, node string) bool {
	registered, nodes := map[string]bool{}, 0
	for i := range c.Others {
		if c.Others[i].Kind == "CSINode" {
			nodes++
			for _, driver := range c.Others[i].Spec.Drivers {
				registered[driver.Name] = true
			}
		}
	}
	for _, a := range c.Attachments {
		if nodes > 0 && nodes >= len(c.Nodes) && a.Spec.NodeName == node && !a.Status.Attached && a.Status.AttachError == nil && !registered[a.Spec.Attacher] {
			f.addEvidence("None of the %s lists driver %s.", count(nodes, "CSINode"), a.Spec.Attacher)
			f.advise("That driver runs on no node: it was never installed, was removed, or does not start. Install or mend it, or correct the driver's name in the volume or its StorageClass:")
			f.run(c.kubectl(), "get", "csidrivers")
			f.cured, f.similar = true, a.Spec.Attacher
			return true
		}
	}
	return false
}

// showAttachments names the records of the volumes that count as attached to a node which does not see them.
func (c *Cluster) showAttachments(f *Finding, node, said string) {
	for _, a := range c.Attachments {
		if f.Symptom == "device-unseen" && a.Spec.NodeName == node && a.Status.Attached && mentions(said, volumeOf(&a)) {
			f.addEvidence("VolumeAttachment %s says that %s is attached there.", a.Name, volumeOf(&a))
		}
	}
}

// showHandles gives the names by which the storage system knows the volumes that fail, and their node.
func (c *Cluster) showHandles(f *Finding, node, said string) {
	failing, elsewhere := map[string]bool{}, map[string]bool{}
	for _, a := range c.Attachments {
		if a.Spec.NodeName != node {
			elsewhere[volumeOf(&a)] = true
		} else if !a.Status.Attached || a.Status.DetachError != nil {
			failing[volumeOf(&a)] = true
		}
	}
	room := maxQuoted
	for i := range c.Others {
		o := &c.Others[i]
		if o.Spec.CSI.Handle != "" && room > 0 && (failing[o.Name] || mentions(said, o.Name)) {
			room--
			f.addEvidence("PersistentVolume %s has the volume handle %s.", o.Name, o.Spec.CSI.Handle)
			if f.Symptom == "volume-busy" && !elsewhere[o.Name] {
				f.addEvidence("No VolumeAttachment that was collected has it on another node.")
			}
		}
		for _, driver := range o.Spec.Drivers {
			if f.Symptom == "host-unknown" && o.Name == node && driver.NodeID != "" && strings.Contains(said, driver.NodeID) {
				f.addEvidence("That ID is the one that driver %s has registered in CSINode %s.", driver.Name, node)
			}
		}
	}
}
