package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// lingersAfter is how long any passing state is given.
const lingersAfter = 30 * time.Minute

// passingTaint matches the taints that some program is to lift once a node is fit.
var passingTaint = regexp.MustCompile(`(?i)not-?ready|uninitialized|out-of-service|unavailable|startup|^readiness\.`)

// lingering finds objects in a state that should have passed.
func (c *Cluster) lingering() (clues []*clue) {
	add := func(about Object, node string, since time.Time, label, text string) {
		if c.age(since) >= lingersAfter {
			clues = append(clues, &clue{sort: lingering, about: about, node: node, label: label, text: text, first: since, last: c.Time, grave: true})
		}
	}
	deleted := func(kind string, object *metav1.ObjectMeta, node string) {
		if object.DeletionTimestamp != nil && len(object.Finalizers) > 0 {
			add(Object{kind, object.Namespace, object.Name}, node, object.DeletionTimestamp.Time, "is still being deleted", "it waits for the finalizer "+joinFew(object.Finalizers))
		}
	}
	for i := range c.Pods {
		pod := &c.Pods[i]
		if n := c.Member(pod.Spec.NodeName); n == nil || n.Object == nil || c.settled(n) {
			since, label, text := c.podState(pod)
			add(Object{"Pod", pod.Namespace, pod.Name}, pod.Spec.NodeName, since, label, text)
		}
	}
	for _, n := range c.Members {
		if n.Object == nil {
			continue
		}
		deleted("Node", &n.Object.ObjectMeta, n.Name)
		for _, taint := range n.Object.Spec.Taints {
			if n.Unhealthy == "" && taint.Effect != corev1.TaintEffectPreferNoSchedule && passingTaint.MatchString(taint.Key) {
				since := latest(n.Object.CreationTimestamp.Time, n.ReadyChanged, ptr.Deref(taint.TimeAdded, metav1.Time{}).Time)
				add(n.object(), n.Name, since, "is Ready, and still has the taint "+taint.Key, "")
			}
		}
	}
	for i := range c.Pools {
		deleted("MachineConfigPool", &c.Pools[i].ObjectMeta, "")
	}
	for i := range c.KubeletConfigs {
		deleted("KubeletConfig", &c.KubeletConfigs[i].ObjectMeta, "")
	}
	for i := range c.RuntimeConfigs {
		deleted("ContainerRuntimeConfig", &c.RuntimeConfigs[i].ObjectMeta, "")
	}
	for i := range c.MachineSets {
		deleted("MachineSet", &c.MachineSets[i].ObjectMeta, "")
	}
	for i := range c.Others {
		if c.Others[i].Kind != "PersistentVolume" { // One that is deleted stays for as long as it is claimed.
			deleted(c.Others[i].Kind, &c.Others[i].ObjectMeta, "")
		}
	}
	return clues
}

// settled is false while a kubelet is silent, so that what it said of its pods is out of date, and after a boot, when they all start afresh.
func (c *Cluster) settled(n *Node) bool {
	if n.Unhealthy == "" {
		return !c.newerThan(n.ReadyChanged, joinWarnAfter)
	}
	return !c.ExpectedDown(n) && unhealthyCondition(n).Status != corev1.ConditionUnknown
}

// podState gives a zero time for a pod that is well, or whose trouble is its user's own.
func (c *Cluster) podState(pod *corev1.Pod) (since time.Time, label, text string) {
	const manyRestarts = 5
	switch {
	case pod.DeletionTimestamp != nil && len(pod.Finalizers) == 0:
		return pod.DeletionTimestamp.Time, "is still Terminating", "its kubelet has not ended it"
	case !snapshot.Platform(pod.Namespace):
		return since, "", ""
	case pod.DeletionTimestamp != nil:
		return pod.DeletionTimestamp.Time, "is still Terminating", "it waits for the finalizer " + joinFew(pod.Finalizers)
	}
	if fault, is := c.faultOf(pod); is {
		return pod.CreationTimestamp.Time, "does not run", strings.Join(append([]string{fault.state}, fault.details...), ". ")
	}
	for _, status := range pod.Status.ContainerStatuses {
		if ended := status.LastTerminationState.Terminated; ended != nil && status.RestartCount >= manyRestarts && ended.ExitCode != 0 && ended.Reason != "Unknown" &&
			c.newerThan(ended.FinishedAt.Time, joinWarnAfter) && ended.FinishedAt.Sub(ended.StartedAt.Time) < lingersAfter {
			return pod.CreationTimestamp.Time, "keeps restarting", strings.TrimSpace(fmt.Sprintf("container %s has had %s, the last after status %d (%s). %s",
				status.Name, count(int(status.RestartCount), "restart"), ended.ExitCode, ended.Reason, snapshot.LastWords(redact(ended.Message))))
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionFalse && snapshot.Unready(pod) {
			return condition.LastTransitionTime.Time, "runs, and is not ready", cmp.Or(condition.Message, condition.Reason)
		}
	}
	return since, "", ""
}
