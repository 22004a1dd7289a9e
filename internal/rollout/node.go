package rollout

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Node is a Node object, read once for all that a decision asks of it.
type Node struct {
	Object *corev1.Node
	Name   string
	Zone   string
	Marks  Marks

	// The agent's part.
	Current, State, Reason string
	Report                 protocol.Report
	Reported               bool

	// Hold is the latest hold, whether it was placed on the host or on the Node. It may be over.
	Hold protocol.Hold
	// Reboot is the request for a reboot that stands, if one does.
	Reboot protocol.Reboot

	ControlPlane bool
	// Unhealthy names the condition that makes the node not ready, or is empty.
	Unhealthy string
	// ReadyChanged is when the Ready condition last changed.
	ReadyChanged time.Time
	// Drain is the record of a drain by any owner.
	Drain drain.Record

	// reservation is set on the stand-in for a deleted Node, which has little else.
	reservation *Reservation
	// placement is what Marks.Placement would be if the node stayed in its pool.
	placement string
}

// ReadNode reads a Node, which must not change afterwards.
func ReadNode(object *corev1.Node) *Node {
	annotations := protocol.ReadNode(object.Annotations)
	n := &Node{
		Object:       object,
		Name:         object.Name,
		Zone:         object.Labels[corev1.LabelTopologyZone],
		Current:      annotations.Current,
		State:        annotations.State,
		Reason:       annotations.Reason,
		Report:       annotations.Report,
		Reported:     annotations.Reported,
		Hold:         annotations.Hold(),
		Reboot:       annotations.Reboot,
		ControlPlane: ControlPlane(object),
	}
	record, draining := drain.Read(object)
	n.Drain = record
	n.Marks = Marks{
		Pool:         annotations.Pool,
		Desired:      annotations.Desired,
		Grant:        annotations.Grant,
		Order:        annotations.Order,
		Cordon:       draining && record.Owner == drain.Rollout,
		PendingTaint: hasTaint(object, protocol.UpdatePendingTaint),
		StartupTaint: hasStartupTaint(object),
		Removal:      protocol.ReadRemoval(object.Annotations),
		Placement:    object.Annotations[protocol.PlacementKey],

		ScaleDownGuard: guardOf(object),
		Reboot:         object.Annotations[protocol.RebootKey],
	}
	n.placement = placementOf(annotations.Pool, object.Labels)
	n.Unhealthy, n.ReadyChanged = protocol.Health(object)
	return n
}

// ControlPlane reports whether a node counts as one of the control plane. A kubeadm node that registers again has
// lost its role label, and only its pool still tells.
func ControlPlane(object *corev1.Node) bool {
	return membership.ControlPlane(object.Labels) || object.Annotations[protocol.PoolKey] == membership.Master
}

// ready, done and failing are the MCO's terms, which the pool's counts keep.
func (n *Node) ready() bool { return n.Unhealthy == "" && !n.Object.Spec.Unschedulable }

func (n *Node) done() bool {
	return n.Current != "" && n.Current == n.Marks.Desired && n.State == protocol.StateDone
}

func (n *Node) degraded() bool {
	return n.State == protocol.StateDegraded || n.State == protocol.StateUnreconcilable
}

func (n *Node) failing() bool { return n.degraded() && n.Current != n.Marks.Desired }

// has reports whether the node has finished its move to a config. Drift does not undo that.
func (n *Node) has(config string) bool {
	return n.Current == config && n.Marks.Desired == config && n.State != protocol.StateWorking
}

func (n *Node) claimed() bool { return n.Marks.Order.Claim.Request != "" }

// moving reports whether the node has been given a config that it does not have yet.
func (n *Node) moving() bool {
	return n.Marks.Desired != "" && (n.Marks.Desired != n.Current || n.State == protocol.StateWorking)
}

// begun reports whether the agent is writing a config that needed no grant, or is checking it. Pointing
// such a node at its current config would not stop it, but send it back once it has arrived.
func (n *Node) begun() bool {
	return n.State == protocol.StateWorking && n.Report.Request.ID == "" && n.Report.Phase.Begun()
}

// awaitsReevaluation reports whether the node's config gives another result for its new labels or addresses, which it does not have yet.
func (n *Node) awaitsReevaluation() bool {
	return n.Report.Request.Reevaluation || (n.Report.Phase == protocol.Preparing && n.done())
}

// down reports whether the node counts against the disruption budgets.
func (n *Node) down() bool {
	return n.reservation != nil || (!n.ready() && !n.outOfService()) || n.disrupted()
}

// takenDown reports whether the rollout has the node down. Under kured its cordon outlasts its claim.
func (n *Node) takenDown() bool {
	return n.Marks.Order.Claim.UsesBudgets() || (n.Marks.Cordon && !n.claimed())
}

// disrupted reports whether it is nodetend that has the node down.
func (n *Node) disrupted() bool {
	return n.takenDown() || n.Marks.Removal.Granted || (n.reservation != nil && n.reservation.Disrupted)
}

// whyDown says in a word or two why a node uses a budget, once it has these marks.
func (n *Node) whyDown(next Marks) string {
	claim := next.Order.Claim
	switch {
	case n.reservation != nil:
		return "deleted while it was down; counted until it is back, or " + n.reservation.Until.Format(time.RFC3339)
	case n.Marks.Removal.Granted:
		return "being deleted"
	case next.Cordon && claim.Request != "" && !claim.Drained && n.Drain.Blocked:
		return "its drain is blocked"
	case next.Cordon && claim.Request != "" && !claim.Drained:
		return "draining"
	case n.claimed() || claim.Request != "":
		return "updating"
	case n.Unhealthy != "":
		return n.Unhealthy
	case n.Object.Spec.Unschedulable:
		return "cordoned"
	case n.Report.Request.ID != "":
		return "next in line, and still Pending"
	default:
		return "updating"
	}
}

// failedJustNow reports whether the present attempt has failed, and has not been answered.
func (n *Node) failedJustNow() bool {
	failure := n.Report.Failure
	return failure.Config != "" && failure.Attempt == n.Marks.Order.Attempt && failure.Config == n.Marks.Desired
}

func (n *Node) removing() bool { return n.Object.Annotations[protocol.RemovalRequestKey] != "" }
