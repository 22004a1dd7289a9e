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
