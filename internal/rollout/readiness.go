package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// The conditions that are there only while they are True, so that their time says since when.
const (
	Pinned mcfgv1.MachineConfigPoolConditionType = "Pinned"
	// Paused has the reason PoolPaused or, for a pool that is not paused itself, ClusterPaused.
	Paused mcfgv1.MachineConfigPoolConditionType = "Paused"
)

// ForgottenAfter is the age at which a pin or a pause is taken for forgotten. The alert rules have the same.
const ForgottenAfter = 24 * time.Hour

var states = []State{Ready, Reconciling, Stalled}

// ProgressOf reads a pool's Ready, Reconciling and Stalled. It is the zero value if none is True.
func ProgressOf(status mcfgv1.MachineConfigPoolStatus) Progress {
	for _, state := range states {
		if c := FindCondition(status, mcfgv1.MachineConfigPoolConditionType(state)); c.Status == corev1.ConditionTrue {
			return Progress{State: state, Reason: Reason(c.Reason), Message: c.Message}
		}
	}
	return Progress{}
}

// SetConditions writes the progress as Ready, Reconciling and Stalled.
func (p Progress) SetConditions(conditions *[]metav1.Condition, generation int64, now time.Time) {
	for _, state := range states {
		c := metav1.Condition{
			Type: string(state), Status: metav1.ConditionFalse, Reason: string(p.Reason), Message: p.messageOf(state),
			ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(now),
		}
		if state == p.State {
			c.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(conditions, c)
	}
}

// messageOf gives the message to the condition that is True, and to Ready, which is where people look.
func (p Progress) messageOf(state State) string {
	const longest = 8 << 10
	if state != p.State && state != Ready {
		return ""
	}
	return protocol.Clip(p.Message, longest)
}

// PinnedProgress is that of a change which a pin keeps from a pool.
func PinnedProgress(pool *mcfgv1.MachineConfigPool) Progress {
	return Stall(ReasonPinned, "the pool is pinned to "+protocol.Clip(pool.Annotations[protocol.PinnedConfigKey], 300)+
		", and takes no change; run: nodetend rollback --pool "+pool.Name+" --unpin")
}

// HeldMoveProgress is that of a change of nodeSelector that waits for a confirmation.
func HeldMoveProgress(move *Move) Progress {
	return Stall(ReasonHeld, move.Effect()+"; correct the selector or, if this is meant, run: nodetend resume "+move.Cause)
}

// outdated says why the target may not be what the pool's objects ask for. It is the zero value where it is. Pins aside.
func (p *pool) outdated() Progress {
	if render := FindCondition(p.Pool.Status, mcfgv1.MachineConfigPoolRenderDegraded); render.Status == corev1.ConditionTrue {
		if render.Reason == hold.Reason {
			return Stall(ReasonHeld, render.Message)
		}
		return Stall(ReasonRenderFailed, render.Message)
	}
	var unread Progress
	for _, source := range p.FileSourcesOf(p.Pool) {
		switch progress := SourceProgress(source); progress.State {
		case Stalled:
			return progress
		case Reconciling:
			unread = progress
		}
	}
	pin, basis := p.Pool.Annotations[protocol.PinnedConfigKey], hold.BasisOf(p.Pool).Selector
	reselected := basis != nil && !equality.Semantic.DeepEqual(basis, p.Pool.Spec.MachineConfigSelector)
	if p.target == "" || (pin != "" && pin != p.target) || (pin == "" && (reselected || p.Pool.Annotations[protocol.PendingConfigKey] != "")) {
		return UnderWay(ReasonRendering, "the pool is about to get a new target")
	}
	return unread
}

// withheld says why the pool is not Updated even if all its nodes have the target. It is the zero value if it then is.
func (p *pool) withheld() Progress {
	switch outdated := p.outdated(); {
	case outdated.State != "":
		return outdated
	case p.halt.stands():
		return Stall(ReasonHalted, p.halt.message+"; fix the config, or run: nodetend resume "+p.Pool.Name)
	case p.Pool.Annotations[protocol.PinnedConfigKey] != "":
		return PinnedProgress(p.Pool)
	}
	return Progress{}
}

// readiness rests on the pool's other conditions, and its faults.
func (p *pool) readiness() Progress {
	withheld := p.withheld()
	switch {
	case withheld.State != "" && withheld.Reason != ReasonPinned:
		return withheld
	case len(p.Faults) > 0:
		return Stall(ReasonInvalid, strings.Join(p.Faults, "\n"))
	case len(p.Moves) > 0:
		return HeldMoveProgress(p.Moves[0])
	}
	progress := p.Progress(&p.Cluster, func(config string) bool { return config == p.target })
	if progress.State == Ready {
		return cmp.Or(withheld, p.Unpopulated(), progress)
	}
	return progress
}

func (p *pool) setReadiness() {
	for _, source := range p.FileSourcesOf(p.Pool) {
		if progress := SourceProgress(source); progress.State == Stalled {
			p.SourceFaults = append(p.SourceFaults, progress.Message)
		}
	}
	progress := p.readiness()
	for _, state := range states {
		p.set(mcfgv1.MachineConfigPoolConditionType(state), state == progress.State, string(progress.Reason), progress.messageOf(state))
	}
	p.setWhile(Pinned, p.Pool.Annotations[protocol.PinnedConfigKey] != "", "Pinned", PinnedProgress(p.Pool).Message)
	if p.Pool.Spec.Paused {
		p.set(Paused, true, "PoolPaused", "the pool is paused; run: nodetend resume "+p.Pool.Name)
	} else {
		p.setWhile(Paused, p.Limits.Paused, "ClusterPaused", clusterPaused)
	}
}

// setWhile keeps a condition only while it holds.
func (p *pool) setWhile(kind mcfgv1.MachineConfigPoolConditionType, holds bool, reason, message string) {
	if holds {
		p.set(kind, true, reason, message)
		return
	}
	p.Status.Conditions = slices.DeleteFunc(p.Status.Conditions, func(c mcfgv1.MachineConfigPoolCondition) bool { return c.Type == kind })
}
