package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const (
	// maxPerNodeLists is the number of nodes above which one list of all pods is cheaper than a list for each.
	maxPerNodeLists = 40
	// maxOperatorNamespaces bounds the namespaces of unhealthy operators whose pods are listed.
	maxOperatorNamespaces = 20
)

// Platform reports whether a namespace has the cluster's own programs, and not its users'.
func Platform(namespace string) bool {
	return strings.HasPrefix(namespace, "openshift-") || namespace == "kube-system" || namespace == protocol.Namespace ||
		slices.Contains(pluginNamespaces, namespace) || slices.Contains(StorageNamespaces, namespace) || strings.HasPrefix(namespace, "csi-") || strings.HasSuffix(namespace, "-csi") || strings.Contains(namespace, "-csi-")
}

var (
	// pluginNamespaces are where network plugins, and other programs that tend nodes, install themselves.
	pluginNamespaces = []string{"calico-system", "tigera-operator", "kube-flannel", "cilium", "nvidia-gpu-operator", "gpu-operator", "karpenter", "capi-system"}
	// StorageNamespaces are where storage systems do.
	StorageNamespaces = []string{"openshift-storage", "longhorn-system", "rook-ceph", "trident", "hpe-storage", "openebs", "portworx", "piraeus-datastore"}
)

// budgetNamespaces have a budget that allows no eviction, while a node is drained. A pod there that is not ready may be why.
func (s *Snapshot) budgetNamespaces() (names []string) {
	if len(s.draining()) == 0 {
		return nil
	}
	for _, whole := range []bool{false, true} { // Beside a budget that has all its pods, a successor may wait for a node.
		for i := range s.Budgets {
			b := &s.Budgets[i]
			if b.Status.DisruptionsAllowed <= 0 && b.Status.ExpectedPods > 0 && (b.Status.CurrentHealthy >= b.Status.ExpectedPods) == whole && !slices.Contains(names, b.Namespace) {
				names = append(names, b.Namespace)
			}
		}
	}
	return names
}

// OutOfService reports whether a pod that should serve is known not to, so that a budget does not count it.
func OutOfService(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending || pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse
	})
}

// Ailing reports whether a pod that should run does not: it has no node, or a container that waits or has failed.
func Ailing(pod *corev1.Pod) bool {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return false
	}
	return pod.Status.Phase == corev1.PodPending || slices.ContainsFunc(Containers(pod), ContainerDown)
}

// Unready reports whether a pod runs, and is not ready.
func Unready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return !c.Ready && c.State.Running != nil
	})
}

// failingContainer names one that has a log and is not ready, and says whether it is between two runs.
func failingContainer(pod *corev1.Pod) (name string, crashed bool) {
	for _, c := range Containers(pod) {
		if crashed = c.State.Waiting != nil && c.LastTerminationState.Terminated != nil; crashed || !c.Ready && c.State.Running != nil {
			return c.Name, crashed
		}
	}
	return "", false
}

// Containers lists the statuses of a pod's containers, in the order in which they start.
func Containers(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// ContainerDown is also true of a container that is seen between two crashes.
func ContainerDown(c corev1.ContainerStatus) bool {
	const crashes = 3
	ended, last := c.State.Terminated, c.LastTerminationState.Terminated
	if ended != nil {
		return ended.ExitCode != 0
	}
	return c.State.Waiting != nil || !c.Ready && c.RestartCount >= crashes && last != nil && last.ExitCode != 0
}

// mayAil passes over the text of healthy pods without parsing it.
func mayAil(pod []byte) bool {
	return slices.ContainsFunc([]string{"waiting", "Pending", "ready: false", `"ready":false`, `"ready": false`}, func(mark string) bool {
		return bytes.Contains(pod, []byte(mark))
	})
}

// troubled reports whether a node's daemon may have something to say.
func (s *Snapshot) troubled(name string) bool {
	node := s.Node(name)
	if node == nil {
		return !s.HasAll(nodeKind.Kind)
	}
	said := node.Annotations
	return said[protocol.StateKey] != protocol.StateDone || said[protocol.CurrentConfigKey] != said[protocol.DesiredConfigKey]
}

// answers reports whether a node's kubelet is likely to hand a log over, and not to let the request time out.
func (s *Snapshot) answers(name string) bool {
	node := s.Node(name)
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionUnknown
	})
}

// parsePods reads the pods that may explain a fault.
func (d *dump) parsePods() int {
	draining, complained := d.draining(), map[objectKey]bool{}
	for i := range d.Events {
		if e := &d.Events[i]; AttachFailed(e) || e.Type == corev1.EventTypeWarning && e.InvolvedObject.Kind == podKind.Kind {
			complained[objectKey{e.InvolvedObject.Namespace, e.InvolvedObject.Name}] = true
		}
	}
	var refusals strings.Builder // A pod that a failed drain names may be on another node by now.
	for i := range d.Nodes {
		if draining[d.Nodes[i].Name] {
			refusals.WriteString(d.Nodes[i].Annotations[protocol.ReasonKey])
		}
	}
	needed := func(key objectKey, node string) bool {
		return draining[node] || complained[key] || strings.Contains(refusals.String(), `"`+key.name+`"`) || programOf(key.name) != nil && d.troubled(node)
	}
	short := d.budgetNamespaces()
	d.parse(podKind, slices.DeleteFunc(d.sorted(podKind), func(pod *buffered) bool {
		return !pod.mayAil && !slices.Contains(short, pod.Metadata.Namespace) && !needed(objectKey{pod.Metadata.Namespace, pod.Metadata.Name}, pod.Spec.NodeName)
	}))
	d.Pods = slices.DeleteFunc(d.Pods, func(pod corev1.Pod) bool {
		return !Ailing(&pod) && !Unready(&pod) && pod.DeletionTimestamp == nil && !(slices.Contains(short, pod.Namespace) && OutOfService(&pod)) &&
			!needed(objectKey{pod.Namespace, pod.Name}, pod.Spec.NodeName)
	})
	return len(d.Pods)
}

func (c *Cluster) podsOn(ctx context.Context, nodes map[string]bool) ([]client.Object, error) {
	if len(nodes) > maxPerNodeLists {
		all, err := c.list(ctx, query{kind: podKind})
		return slices.DeleteFunc(all, func(pod client.Object) bool { return !nodes[pod.(*corev1.Pod).Spec.NodeName] }), err
	}
	var pods []client.Object
	for node := range maps.Keys(nodes) {
		here, err := c.list(ctx, query{podKind, client.MatchingFields{"spec.nodeName": node}})
		if err != nil {
			return pods, err
		}
		pods = append(pods, here...)
	}
	return pods, nil
}

// readPods gives the pods of draining nodes, those that wait for a volume, and the platform's that may explain a fault.
func (c *Cluster) readPods(ctx context.Context, s, into *Snapshot) []client.Object {
	kept := map[objectKey]client.Object{}
	keep := func(pod client.Object) { kept[objectKey{pod.GetNamespace(), pod.GetName()}] = pod }
	draining := s.draining()
	nodes := maps.Clone(draining)
	for i := range s.Nodes {
		if unhealthy, _ := protocol.Health(&s.Nodes[i]); unhealthy != "" {
			nodes[s.Nodes[i].Name] = true
		}
	}
	pods, err := c.podsOn(ctx, nodes)
	if err != nil {
		into.refused(err, "the pods of draining nodes")
	}
	for _, object := range pods {
		if pod := object.(*corev1.Pod); draining[pod.Spec.NodeName] || Platform(pod.Namespace) && (Ailing(pod) || Unready(pod)) {
			keep(pod)
		}
	}
	for _, namespace := range s.platformNamespaces() {
		if pods, err = c.list(ctx, query{kind: podKind}, client.InNamespace(namespace)); err != nil {
			into.refused(err, "the pods of "+namespace)
		}
		for _, object := range pods {
			if pod := object.(*corev1.Pod); Ailing(pod) || Unready(pod) {
				keep(pod)
			}
		}
		for _, pod := range c.readLogs(ctx, s, pods, into) {
			keep(pod)
		}
		c.readWorkloads(ctx, namespace, into)
	}
	short := s.budgetNamespaces()
	for _, namespace := range short[:min(len(short), maxOperatorNamespaces)] {
		pods, _ = c.list(ctx, query{kind: podKind}, client.InNamespace(namespace)) // Without them, the budget speaks for itself.
		for _, pod := range pods {
			if OutOfService(pod.(*corev1.Pod)) {
				keep(pod)
			}
		}
	}
	asked := 0
	for i := range s.Events {
		if about := s.Events[i].InvolvedObject; AttachFailed(&s.Events[i]) && asked < maxPerNodeLists && about.Name != "" {
			asked++
			// A pod that cannot be had leaves the event to speak for itself.
			pods, _ = c.list(ctx, query{podKind, client.MatchingFields{"metadata.name": about.Name}}, client.InNamespace(about.Namespace))
			for _, pod := range pods {
				keep(pod)
			}
		}
	}
	return slices.Collect(maps.Values(kept))
}

// readWorkloads is silent about a user who may not list them: the pods tell nearly all.
func (c *Cluster) readWorkloads(ctx context.Context, namespace string, into *Snapshot) {
	for _, k := range workloadKinds {
		workloads, _ := c.list(ctx, query{kind: k}, client.InNamespace(namespace))
		k.store(into, workloads)
	}
}

// platformNamespaces are those of the programs that tend nodes, and of the operators that are unhealthy.
func (s *Snapshot) platformNamespaces() []string {
	if len(s.Versions) == 0 {
		return []string{protocol.Namespace}
	}
	names := []string{configNamespace, machineNamespace}
	if slices.ContainsFunc(s.Requests, func(r certificatesv1.CertificateSigningRequest) bool { return len(r.Status.Conditions) == 0 }) {
		names = append(names, approverNamespace)
	}
	if slices.ContainsFunc(s.Nodes, func(n corev1.Node) bool { return Uninitialized(&n) }) {
		names = append(names, CloudNamespace)
	}
	if slices.ContainsFunc(s.Attachments, func(a storagev1.VolumeAttachment) bool { return !a.Status.Attached }) {
		names = append(names, "openshift-cluster-csi-drivers")
	}
	for i := range s.Operators {
		unhealthy := slices.ContainsFunc(s.Operators[i].Status.Conditions, func(c configv1.ClusterOperatorStatusCondition) bool {
			return c.Type == configv1.OperatorDegraded && c.Status == configv1.ConditionTrue || c.Type == configv1.OperatorAvailable && c.Status == configv1.ConditionFalse
		})
		for _, namespace := range NamespacesOf(&s.Operators[i]) {
			if unhealthy && len(names) < maxOperatorNamespaces && !slices.Contains(names, namespace) {
				names = append(names, namespace)
			}
		}
	}
	return names
}

// UninitializedTaint is on a node until the cloud controller manager has found its instance.
const UninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// Uninitialized reports whether a node has that taint.
func Uninitialized(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == UninitializedTaint })
}

// NamespacesOf lists where an operator's pods run: as it says, or else by convention.
func NamespacesOf(operator *configv1.ClusterOperator) (names []string) {
	for _, related := range operator.Status.RelatedObjects {
		if related.Resource == "namespaces" && !strings.HasPrefix(related.Name, "openshift-config") {
			names = append(names, related.Name)
		}
	}
	if len(names) > 0 {
		return names
	}
	if operator.Name == "network" {
		names = []string{"openshift-ovn-kubernetes", "openshift-sdn", "openshift-multus"}
	}
	for _, pattern := range []string{"openshift-%s", "openshift-%s-operator", "openshift-cluster-%s-operator"} {
		names = append(names, fmt.Sprintf(pattern, strings.TrimPrefix(operator.Name, "openshift-")))
	}
	return names
}
