package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// State says whether a change is in effect. It is the type of the one condition of the three that is True.
type State string

// The states.
const (
	Ready       State = v1alpha1.ConditionReady
	Reconciling State = v1alpha1.ConditionReconciling
	Stalled     State = v1alpha1.ConditionStalled
)

// Reason is why a change is in its state. A FileSource's fault and a Promotion give their own.
type Reason string

// The reason of Ready.
const ReasonInEffect Reason = "InEffect"

// The reasons of Reconciling.
const (
	ReasonReadingSource Reason = "ReadingSource"
	ReasonRendering     Reason = "Rendering"
	ReasonUpdating      Reason = "Updating"
	ReasonSoaking       Reason = "Soaking"
	ReasonNodeHeld      Reason = "NodeHeld"
)

// The reasons of Stalled.
const (
	ReasonRenderFailed Reason = "RenderFailed"
	ReasonHeld         Reason = "Held"
	ReasonHalted       Reason = "Halted"
	ReasonPinned       Reason = "Pinned"
	ReasonPaused       Reason = "Paused"
	ReasonObserveOnly  Reason = "ObserveOnly"
	ReasonNodeDegraded Reason = "NodeDegraded"
	ReasonInvalid      Reason = "Invalid"
	ReasonNotSelected  Reason = "NotSelected"
	ReasonNoNodes      Reason = "NoNodes"
)

// Progress is how far a change has come.
type Progress struct {
	State  State  `json:"state"`
	Reason Reason `json:"reason"`
	// Message holds no counts, so that storing it adds no write for each node.
	Message string `json:"message"`
	// NotBefore is set where the change cannot be in effect before a known time.
	NotBefore time.Time `json:"notBefore,omitzero"`
}

// Stall is the progress of a change that needs somebody to act.
func Stall(reason Reason, message string) Progress {
	return Progress{State: Stalled, Reason: reason, Message: message}
}

// UnderWay is the progress of a change that goes on by itself.
func UnderWay(reason Reason, message string) Progress {
	return Progress{State: Reconciling, Reason: reason, Message: message}
}

// InEffect is the progress of a change that is done.
func InEffect(message string) Progress {
	return Progress{State: Ready, Reason: ReasonInEffect, Message: message}
}

// Exempt reports whether the node's label keeps it out of rollouts.
func (s *NodeStep) Exempt() bool { return s.Node.exempt() }

// LeftOut reports whether no change reaches the node, since it is exempt or is being taken away.
func (s *NodeStep) LeftOut() bool {
	_, leaving := s.Node.leaving()
	return leaving || s.Node.removing() || (s.Exempt() && !s.Node.moving())
}

// Behind lists the members on which a change is not in effect. has tells the rendered configs that have the change.
func (s *PoolStep) Behind(has func(config string) bool) []*NodeStep {
	return slices.DeleteFunc(slices.Clone(s.Members), func(member *NodeStep) bool {
		n := member.Node
		if member.LeftOut() {
			return true
		}
		settled := n.done() && !n.awaitsReevaluation() && !n.claimed() && !n.Marks.Cordon && n.Unhealthy == "" && member.Marks.Reboot == ""
		// A node that is on its way from one such config to another has finished with the first.
		return has(n.Current) && has(n.Marks.Desired) && (settled || n.Current != n.Marks.Desired)
	})
}

// Progress says whether a change that the pool's target has is in effect on its members, and if not, whether it can be.
func (s *PoolStep) Progress(c *Cluster, has func(config string) bool) Progress {
	behind, target := s.Behind(has), s.Pool.Spec.Configuration.Name
	// A canary that fails in its soak goes back, even where it is the only node.
	soaking := s.Policy.Rollout.Canary != nil && !has(s.LastGood) && slices.ContainsFunc(s.Members, func(m *NodeStep) bool { return m.Node.has(target) })
	if len(behind) == 0 && !soaking {
		switch {
		case len(s.Members) == 0:
			return InEffect("the pool has no nodes")
		case slices.ContainsFunc(s.Members, func(m *NodeStep) bool { return !has(m.Node.Current) }):
			return InEffect("nodes that are exempt or being removed are left out, and no other lacks " + target)
		}
		return InEffect("every node has " + target)
	}
	if stall, stalled := s.stall(c, behind, has); stalled {
		return stall
	}
	progress := UnderWay(ReasonUpdating, "nodes are updating to "+target)
	if len(behind) == 0 {
		progress = UnderWay(ReasonSoaking, "the canaries have "+target+", and are in their soak")
	}
	if wait := s.Promotion; wait != nil && len(behind) > 0 {
		progress = UnderWay(Reason(wait.Reason), wait.Message)
		progress.NotBefore = wait.Until
	}
	for _, member := range behind {
		if until := member.Node.Hold.Until; until.After(c.Now) && until.After(progress.NotBefore) && !has(member.Node.Current) {
			progress = UnderWay(ReasonNodeHeld, "node "+member.Node.Name+" is "+member.Waiting)
			progress.NotBefore = until
		}
	}
	return progress
}

// Unpopulated is the stall of a custom pool whose selector has never found a node, as after a typo. It is the zero value for
// any other: one that has scaled to zero has a last good config, and the built-in ones are empty on many clusters.
func (s *PoolStep) Unpopulated() Progress {
	name := s.Pool.Name
	if len(s.Members) > 0 || s.LastGood != "" || name == membership.Master || name == membership.Worker ||
		s.Pool.DeletionTimestamp != nil || s.Pool.Annotations[protocol.MayBeEmptyKey] == "true" {
		return Progress{}
	}
	return Stall(ReasonNoNodes, "the pool has never had a node; correct its nodeSelector ("+protocol.Clip(metav1.FormatLabelSelector(s.Pool.Spec.NodeSelector), 300)+
		"), or label the nodes. If it scales from zero, run: kubectl annotate mcp "+name+" "+protocol.MayBeEmptyKey+"=true")
}

// stall finds what keeps a change from some member until somebody acts.
func (s *PoolStep) stall(c *Cluster, behind []*NodeStep, has func(config string) bool) (Progress, bool) {
	name := s.Pool.Name
	if halted := FindCondition(s.Status, Halted); halted.Status == corev1.ConditionTrue {
		return Stall(ReasonHalted, halted.Message+"; fix the config, or run: nodetend resume "+name), true
	}
	if wait := s.Promotion; wait != nil && (wait.Reason == AwaitsPromotion || wait.Blocked) {
		return Stall(Reason(wait.Reason), wait.Message), true
	}
	for _, member := range behind {
		n := member.Node
		// A node that has been given the change finishes under a pause, unless it has yet to get its grant.
		untargeted := !has(member.Marks.Desired)
		asking := n.Report.Request.Need > disruption.DisruptNone && !member.granted()
		switch {
		case member.Move != nil && untargeted:
			return HeldMoveProgress(member.Move), true
		case len(member.Place.Conflict) > 0 && untargeted:
			return Stall(ReasonNodeDegraded, "node "+n.Name+" is not updated: "+conflictMessage(member)), true
		case s.Policy.ObserveOnly && untargeted:
			return Stall(ReasonObserveOnly, "PoolPolicy "+s.PolicyName+" has observeOnly, so no node changes; remove that to go on"), true
		case c.LimitsUnknown != "" && (untargeted || asking):
			return Stall(ReasonInvalid, c.LimitsUnknown), true
		case c.Paused() != "" && untargeted, c.Frozen() != "" && asking:
			return Stall(ReasonPaused, c.Frozen()), true
		case s.Pool.Spec.Paused && untargeted:
			return Stall(ReasonPaused, "the pool is paused; run: nodetend resume "+name), true
		case untargeted && (membership.NeedsConfirmation(s.Pool) || c.policyUnreadable(name)):
			return Stall(ReasonInvalid, protocol.FirstFew(s.Faults, mostNamed, "\n")), true
		case n.degraded() && !n.moving() && !untargeted && n.Report.Failure.Config == "":
			return Stall(ReasonNodeDegraded, "node "+n.Name+" is degraded: "+n.Reason), true
		}
	}
	// The other nodes go on meanwhile, and an agent may yet come back.
	if len(behind) > 0 && !slices.ContainsFunc(behind, func(member *NodeStep) bool { return member.Reason != NoAgent || !member.Blocked }) {
		return Stall(Reason(NoAgent), "node "+behind[0].Node.Name+" waits for "+behind[0].Waiting), true
	}
	return Progress{}, false
}

func (c *Cluster) policyUnreadable(pool string) bool {
	policy := membership.PolicyOf(pool, c.Policies)
	return policy != nil && protocol.Undecodable(policy) != ""
}
