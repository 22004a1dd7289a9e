package doctor

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A node that fails alone may differ from its peers in the very thing that makes it fail.

var traits = []struct {
	name string
	of   func(*corev1.Node) string
}{
	{"OS", func(n *corev1.Node) string { return n.Status.NodeInfo.OSImage }},
	{"kernel", func(n *corev1.Node) string { return n.Status.NodeInfo.KernelVersion }},
	{"kubelet", func(n *corev1.Node) string { return n.Status.NodeInfo.KubeletVersion }},
	{"runtime", func(n *corev1.Node) string { return n.Status.NodeInfo.ContainerRuntimeVersion }},
	{"architecture", func(n *corev1.Node) string { return n.Status.NodeInfo.Architecture }},
	{"instance type", func(n *corev1.Node) string { return n.Labels[corev1.LabelInstanceTypeStable] }},
	{"zone", func(n *corev1.Node) string { return n.Labels[corev1.LabelTopologyZone] }},
}

// usualTraits gives, for each pool, the traits that all its nodes without a finding share. The others are empty.
func (c *Cluster) usualTraits(subjects map[Object]bool) map[string][]string {
	usual := map[string][]string{}
	for _, n := range c.Members {
		if n.Object == nil || subjects[n.object()] {
			continue
		}
		first := usual[n.Pool] == nil
		for i, trait := range traits {
			if value := trait.of(n.Object); first {
				usual[n.Pool] = append(usual[n.Pool], value)
			} else if value != usual[n.Pool][i] {
				usual[n.Pool][i] = ""
			}
		}
	}
	return usual
}

func (c *Cluster) showOddities(f *Finding, usual func() map[string][]string) {
	n := c.Member(c.nodeNamed(f.Object))
	if n == nil || n.Object == nil || n.Pool == "" || f.ID == drainStuckRule.ID {
		return
	}
	var odd []string
	for i, theirs := range usual()[n.Pool] {
		if its := traits[i].of(n.Object); its != "" && theirs != "" && its != theirs {
			odd = append(odd, fmt.Sprintf("%s %s, against %s", traits[i].name, its, theirs))
		}
	}
	if len(odd) > 0 {
		f.Evidence = append(f.Evidence, Plain("It differs from the nodes of its pool that are well: "+strings.Join(odd, "; ")+"."))
	}
}
