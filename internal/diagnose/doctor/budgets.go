package doctor

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/drain"
)

// virtualMachineOf gives the KubeVirt instance that a pod runs, if it runs one. The pod is namespace/name.
func (c *Cluster) virtualMachineOf(node, pod string) Object {
	const kind = "VirtualMachineInstance"
	namespace, name, known := strings.Cut(pod, "/")
	for i := range c.pods[node] {
		if p := &c.pods[node][i]; p.Namespace == namespace && p.Name == name && len(p.OwnerReferences) > 0 && p.OwnerReferences[0].Kind == kind {
			return Object{kind, namespace, p.OwnerReferences[0].Name}
		}
	}
	// A log line gives only the pod's name, which is the instance's between two fixed parts.
	if rest, is := strings.CutPrefix(name, "virt-launcher-"); is && known && strings.Contains(rest, "-") {
		return Object{kind, namespace, rest[:strings.LastIndex(rest, "-")]}
	}
	return Object{}
}

func (c *Cluster) adviseVirtualMachine(f *Finding, vm Object) {
	f.advise("A virtual machine leaves by migration, and KubeVirt keeps its budget. See why it has not moved (LiveMigratable, and its migrations):")
	f.run(c.kubectl(), "-n", vm.Namespace, "describe", "virtualmachineinstance/"+vm.Name)
	f.run(c.kubectl(), "-n", vm.Namespace, "get", "virtualmachineinstancemigrations")
	f.advise("If it cannot migrate, and its owner agrees, stop it:")
	f.run("virtctl", "-n", vm.Namespace, "stop", vm.Name)
}

// adviseOwnBudget is for a virtual machine that is held by a budget which KubeVirt did not make. It reports whether that is so.
func (c *Cluster) adviseOwnBudget(f *Finding, blocker drain.Blocker) bool {
	b := c.budgetOf(blocker)
	if b == nil {
		return false
	}
	switch fault := c.uncounted(blocker); {
	case fault != "":
		f.addEvidence("The controller of budget %s cannot count its pods, and so allows nothing: %s", blocker.Budgets[0], fault)
		f.advise("The budget is at fault, and the virtual machine need not stop. Give it a whole number as minAvailable, in place of maxUnavailable or a percentage, or delete it:")
	case len(b.OwnerReferences) > 0 || strings.HasPrefix(b.Name, "kubevirt-") || b.Spec.Selector == nil || b.Spec.Selector.MatchLabels["kubevirt.io/created-by"] != "":
		return false
	default:
		f.advise("Budget %s is not KubeVirt's own. If its owner agrees, relax it, so that the virtual machine may leave:", blocker.Budgets[0])
	}
	adviseChange(f, &b.ObjectMeta, c.kubectl(), "-n", b.Namespace, "edit", "poddisruptionbudget/"+b.Name)
	return true
}

// budgetKeeper names whatever would undo a change to the one budget that holds a pod, if anything would.
func (c *Cluster) budgetKeeper(node string, blocker drain.Blocker) string {
	if len(blocker.Budgets) != 1 {
		return ""
	}
	if by := keeperOfBudget(c.budgetOf(blocker)); by != "" {
		return by
	}
	// An operator that makes pods itself makes their budgets too, though it may not mark them.
	plain := []string{"ReplicaSet", "StatefulSet", "ReplicationController", "Job", "DaemonSet", "Node"}
	for i := range c.pods[node] {
		pod := &c.pods[node][i]
		if owner := metav1.GetControllerOfNoCopy(pod); pod.Namespace+"/"+pod.Name == blocker.Pod && owner != nil && !slices.Contains(plain, owner.Kind) {
			return "the operator of " + owner.Kind + " " + owner.Name
		}
	}
	return ""
}

// primaryRole is the label by which the one budget that holds a pod selects the leader of a replicated service, if it does.
func (c *Cluster) primaryRole(blocker drain.Blocker) string {
	b := c.budgetOf(blocker)
	if b == nil || b.Spec.Selector == nil || b.Status.ExpectedPods != 1 {
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(b.Spec.Selector.MatchLabels)) {
		if value := b.Spec.Selector.MatchLabels[key]; strings.Contains(strings.ToLower(key), "role") && slices.Contains([]string{"master", "primary", "leader"}, value) {
			return key + "=" + value
		}
	}
	return ""
}

// uncounted is why the controller of the one budget that holds a pod fails to work its status out, if it does.
func (c *Cluster) uncounted(blocker drain.Blocker) string {
	if b := c.budgetOf(blocker); b != nil {
		for _, condition := range b.Status.Conditions {
			if condition.Reason == policyv1.SyncFailedReason {
				return condition.Message
			}
		}
	}
	return ""
}

// guardsLeaver reports whether a pod is the platform's guard of a node whose Machine is being deleted, is not Ready, and has a majority of Ready peers.
func (c *Cluster) guardsLeaver(node string, blocker drain.Blocker) bool {
	n, b := c.Member(node), c.budgetOf(blocker)
	return n != nil && b != nil && snapshot.Platform(b.Namespace) && strings.Contains(blocker.Pod, "-guard-") && c.machineDeleting(n) && c.unready(node, blocker.Pod) &&
		2*b.Status.CurrentHealthy > b.Status.ExpectedPods
}

// holdsData matches the namespaces and pods of storage systems.
var holdsData = regexp.MustCompile(`storage|ceph|longhorn|openebs|portworx|noobaa`)

// soleReplica reports whether the one budget that holds a pod covers no other, and the pod is a Deployment's that keeps no data on its node.
func (c *Cluster) soleReplica(node string, blocker drain.Blocker) bool {
	b, pod := c.budgetOf(blocker), c.podOn(node, blocker.Pod)
	return b != nil && pod != nil && !holdsData.MatchString(blocker.Pod) && b.Status.ExpectedPods == 1 && b.Spec.MinAvailable != nil && len(pod.OwnerReferences) > 0 && pod.OwnerReferences[0].Kind == "ReplicaSet" &&
		!slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil })
}

// replicasLacking is how many more pods give the one budget that holds a pod some room. It is 0 if no number does, and 1 if that is not known.
func (c *Cluster) replicasLacking(blocker drain.Blocker) int {
	const hopeless = 200
	b := c.budgetOf(blocker)
	if b == nil || b.Spec.MinAvailable == nil && b.Spec.MaxUnavailable == nil {
		return 1
	}
	for more := 1; more < hopeless; more++ {
		pods := int(b.Status.ExpectedPods) + more
		room, err := intstr.GetScaledValueFromIntOrPercent(cmp.Or(b.Spec.MinAvailable, b.Spec.MaxUnavailable), pods, true)
		if b.Spec.MinAvailable != nil {
			room = pods - room
		}
		if err != nil || room > 0 {
			return more
		}
	}
	return 0
}

// unready reports whether a pod on a node is known not to be Ready. The pod is namespace/name.
func (c *Cluster) unready(node, pod string) bool {
	return slices.ContainsFunc(c.pods[node], func(p corev1.Pod) bool {
		return p.Namespace+"/"+p.Name == pod && slices.ContainsFunc(p.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionFalse
		})
	}) && c.Member(node) != nil && c.Member(node).Unhealthy == "" // Otherwise no pod there is.
}

// peersDown are what may have used up a budget of the platform: another of its pods, or for a guard another master.
func peersDown(b drain.Blocker) []topic {
	namespace, _, _ := strings.Cut(b.Pod, "/")
	if snapshot.Platform(namespace) && strings.Contains(b.Pod, "guard") {
		return []topic{{state: masterDown}, {podsDown, namespace}}
	}
	return []topic{{podsDown, namespace}}
}

// whyImmovable is a virtual machine's own word for it, after a colon.
func (c *Cluster) whyImmovable(vm Object) string {
	for i := range c.Others {
		for _, condition := range c.Others[i].Status.Conditions {
			if o := &c.Others[i]; vm == (Object{o.Kind, o.Namespace, o.Name}) && condition.Type == "LiveMigratable" && condition.Status == "False" {
				return ": " + condition.Message
			}
		}
	}
	return ""
}

// budgetOf is the one budget that holds a pod, if there is one and it was collected.
func (c *Cluster) budgetOf(blocker drain.Blocker) *policyv1.PodDisruptionBudget {
	if len(blocker.Budgets) != 1 {
		return nil
	}
	return c.budget(blocker.Budgets[0])
}

// budget is that of a namespace/name, if it was collected.
func (c *Cluster) budget(key string) *policyv1.PodDisruptionBudget {
	for i := range c.Budgets {
		if b := &c.Budgets[i]; b.Namespace+"/"+b.Name == key {
			return b
		}
	}
	return nil
}

// keptBudgets has a sentence for each budget over a pod that something keeps, and the names of the others.
func (c *Cluster) keptBudgets(blocker drain.Blocker) (kept, free []string) {
	for _, key := range blocker.Budgets {
		if by := keeperOfBudget(c.budget(key)); by != "" {
			kept = append(kept, "PodDisruptionBudget "+key+" belongs to "+by+", which would undo a change to it.")
		} else {
			free = append(free, key)
		}
	}
	return kept, free
}

func keeperOfBudget(b *policyv1.PodDisruptionBudget) string {
	switch {
	case b == nil:
		return ""
	case keeper(&b.ObjectMeta) == "" && strings.HasPrefix(b.Namespace, "openshift-"):
		return "an operator of the platform"
	}
	return keeper(&b.ObjectMeta)
}

// keptWorkload is a sentence that names whatever would undo a change to a pod's Deployment or StatefulSet, if anything is known to.
func (c *Cluster) keptWorkload(pod *corev1.Pod) string {
	if pod == nil || len(pod.OwnerReferences) == 0 {
		return ""
	}
	workload := Object{pod.OwnerReferences[0].Kind, pod.Namespace, pod.OwnerReferences[0].Name}
	if at := strings.LastIndex(workload.Name, "-"); workload.Kind == "ReplicaSet" && at > 0 {
		workload.Kind, workload.Name = "Deployment", workload.Name[:at]
	}
	for i := range c.Others {
		if o := &c.Others[i]; workload == (Object{o.Kind, o.Namespace, o.Name}) && keeper(&o.ObjectMeta) != "" {
			return o.Kind + " " + o.Name + " belongs to " + keeper(&o.ObjectMeta) + ", which would undo an edit, so change the workload only there. "
		}
	}
	return ""
}

// showPeers names the pods elsewhere that have used a budget up, or that are to take the pod's place, and blames what keeps them down.
func (c *Cluster) showPeers(f *Finding, node string, blocker drain.Blocker) {
	covered := labels.Nothing()
	if budget := c.budgetOf(blocker); budget != nil {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil {
			covered = selector
		}
	}
	namespace, _, _ := strings.Cut(blocker.Pod, "/")
	owner := c.ownerOf(node, blocker.Pod)
	for i := range c.Pods {
		pod := &c.Pods[i]
		if pod.Namespace != namespace || pod.Spec.NodeName == node || !snapshot.OutOfService(pod) {
			continue
		}
		tie := "Its budget also covers"
		if !covered.Matches(labels.Set(pod.Labels)) {
			if tie = "Its owner also has"; owner == "" || len(pod.OwnerReferences) == 0 || pod.OwnerReferences[0].Name != owner {
				continue
			}
		}
		f.blames = append(f.blames, topic{podsDown, pod.Name}, topic{volumeAwaited, pod.Namespace + "/" + pod.Name})
		if pod.Spec.NodeName != "" {
			f.addEvidence("%s pod %s on %s, which is not Ready.", tie, pod.Name, pod.Spec.NodeName)
			f.blames = append(f.blames, topic{nodeDown, pod.Spec.NodeName}, topic{sandboxesFail, pod.Spec.NodeName})
		}
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				f.addEvidence("%s pod %s, which has no node: %s", tie, pod.Name, condition.Message)
				if selector := labels.SelectorFromSet(pod.Spec.NodeSelector); c.selectsNoNode(selector) {
					f.addEvidence("That pod selects %s, and no node has that.", selector)
					f.advise("Pod %s can never run, so no uncordoning helps. If its node is gone for good and the workload is a leftover, delete %s. Otherwise correct its selector, or label a node.", pod.Name, workloadOf(pod))
					return
				}
				f.advise("Pod %s must run first.", pod.Name)
				adviseScheduling(c, f, condition.Message, "")
				return
			}
		}
	}
}

func (c *Cluster) selectsNoNode(selector labels.Selector) bool {
	return !selector.Empty() && c.hasAllNodes() && !slices.ContainsFunc(c.Nodes, func(n corev1.Node) bool { return selector.Matches(labels.Set(n.Labels)) })
}

// ownerOf names the owner of a pod, which is namespace/name. Of one that was not collected, only a virtual machine is known.
func (c *Cluster) ownerOf(node, pod string) string {
	if p := c.podOn(node, pod); p != nil && len(p.OwnerReferences) > 0 {
		return p.OwnerReferences[0].Name
	}
	return c.virtualMachineOf(node, pod).Name
}
