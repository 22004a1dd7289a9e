package doctor

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// A node or a pod that fails alone may differ from its peers in the very thing that makes it fail.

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

var mutationMark = regexp.MustCompile(`kyverno\.io/.*patches|gatekeeper\.sh/mutations|sidecar\.istio\.io/status`)

// mutationOf is the annotation that a mutating webhook has left on a pod, if there is one.
func mutationOf(pod *corev1.Pod) string {
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if mutationMark.MatchString(key) {
			return key
		}
	}
	return ""
}

// comparePod says what sets a failing pod apart from the others of its workload, or from what it should be.
func (c *Cluster) comparePod(f *Finding, pod *corev1.Pod, fault podFault) {
	if mark := mutationOf(pod); mark != "" {
		f.addEvidence("An admission policy changed this pod when it was made, by its annotation %s.", mark)
		f.advise("If that change broke it, exclude namespace %s from the policy, and delete the pod so that it is made afresh.", pod.Namespace)
		f.errors = nil // Its error is most likely only the effect.
		return
	}
	if empty := emptyVariables(pod, fault); len(empty) > 0 {
		f.addEvidence("Container %s is given no value for %s.", fault.container, joinFew(empty))
		f.advise("Its error may come from the empty variable. Set the value in the object from which its operator makes the pod, or take a release that fills it in.")
		f.errors = nil
		return
	}
	workload := workloadOf(pod)
	at := slices.IndexFunc(c.Others, func(w snapshot.Conditioned) bool {
		return w.Kind == "DaemonSet" && w.Namespace == pod.Namespace && w.Name == workload
	})
	if at < 0 || f.cured || c.Others[at].Status.Wanted < 2 {
		return
	}
	switch status := &c.Others[at].Status; {
	case status.Ready == nil:
	case *status.Ready == 0:
		f.addEvidence("None of the %d pods of DaemonSet %s is ready.", status.Wanted, workload)
		f.advise("It fails on every node, so look at what they share: its image, its settings, or an object that it reads.")
	case *status.Ready == status.Wanted-1:
		f.addEvidence("The other pods of DaemonSet %s are ready.", workload)
		if n := c.Member(pod.Spec.NodeName); n != nil && !n.updating() {
			f.advise("It fails only here. Look at what differs: the state that it keeps on this node, the node's own setup, or a newer version that has reached this node first.")
		}
	}
}

// emptyVariables are those of the failing container that have no value, and that share a word with its error.
func emptyVariables(pod *corev1.Pod, fault podFault) (names []string) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, variable := range container.Env {
			if container.Name == fault.container && sharedStem(stemsOf(variable.Name), stemsOf(fault.words)) != "" {
				names = append(names, variable.Name)
			}
		}
	}
	return names
}
