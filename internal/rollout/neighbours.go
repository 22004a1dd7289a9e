package rollout

import (
	corev1 "k8s.io/api/core/v1"
)

// kuredRebootKey is on a Node from when kured finds that it must reboot until it has, if kured annotates nodes.
// Otherwise only its cordon shows, as with the drains of Cluster API.
const kuredRebootKey = "weave.works/kured-reboot-in-progress"

// terminating is the condition of a spot instance that has had its notice.
const terminating corev1.NodeConditionType = "Terminating"

// leavingTaints name, by the key of a taint, who is taking a node away.
var leavingTaints = map[string]string{
	"ToBeDeletedByClusterAutoscaler":                         "cluster-autoscaler",
	"karpenter.sh/disrupted":                                 "Karpenter",
	"karpenter.sh/disruption":                                "Karpenter",
	"node.cluster.x-k8s.io/outdated-revision":                "Cluster API",
	"cloud.google.com/impending-node-termination":            "its cloud",
	"aws-node-termination-handler/spot-itn":                  "its cloud",
	"aws-node-termination-handler/asg-lifecycle-termination": "its cloud",
	corev1.TaintNodeOutOfService:                             "someone",
}

// leaving says who is taking the node away, if anyone other than nodetend is.
func (n *Node) leaving() (why string, is bool) { return Leaves(n.Object) }

// Leaves is leaving, for a Node that has not been read.
func Leaves(object *corev1.Node) (why string, is bool) {
	for _, taint := range object.Spec.Taints {
		if who, known := leavingTaints[taint.Key]; known {
			return who + " is taking it away, by its taint " + taint.Key, true
		}
	}
	for _, c := range object.Status.Conditions {
		if c.Type == terminating && c.Status == corev1.ConditionTrue {
			return "its cloud is taking it away, by its condition Terminating", true
		}
	}
	return "its Node is being deleted", object.DeletionTimestamp != nil
}

func (n *Node) awaitsKured() bool {
	_, annotated := n.Object.Annotations[kuredRebootKey]
	return annotated
}

// keepCordonForKured lifts no cordon under kured. Its own cordon of such a node writes nothing, so it would reboot
// a node that has taken pods again. Nor does it lift a cordon that it found, so this one stays the rollout's.
func (s *NodeStep) keepCordonForKured() {
	if n := s.Node; n.Marks.Cordon && n.Object.Spec.Unschedulable && n.awaitsKured() {
		s.Marks.Cordon = true
	}
}

// cordonedByOther reports whether someone else has the node cordoned, and may be draining or rebooting it.
func (n *Node) cordonedByOther() bool { return n.Object.Spec.Unschedulable && !n.Marks.Cordon }

func (n *Node) otherCordon() string {
	return "someone else cordoned it; run: kubectl uncordon " + n.Name
}
