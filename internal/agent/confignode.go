package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/internal/rollout/update"
)

// configNodeTrusted is how long the agent goes by what it knows of its MachineConfigNode. A node may not watch
// the object, so only reading it again shows that it has been deleted and made anew.
const configNodeTrusted = 5 * time.Minute

// configNode is the status that the MachineConfigNode of one Node object is known to have.
type configNode struct {
	owner  types.UID
	read   time.Time
	status mcfgv1.MachineConfigNodeStatus
	// misses counts the tries that found no object. The controller makes it.
	misses int
}

// mirror keeps the agent's part of the MachineConfigNode's status.
func (a *Agent) mirror(ctx context.Context, v *view, now update.Status) error {
	desired := cmp.Or(v.Node.Desired, v.Node.Order.Observe, now.Current)
	if v.Node.Pool == "" || desired == "" {
		a.configNode.misses = 0
		return nil
	}
	err := a.sendStatus(ctx, v, now, desired)
	if apierrors.IsNotFound(err) {
		a.configNode = configNode{misses: min(a.configNode.misses+1, 10)}
		return nil
	}
	if err != nil {
		return fmt.Errorf("report to the MachineConfigNode: %w", err)
	}
	return nil
}

func (a *Agent) sendStatus(ctx context.Context, v *view, now update.Status, desired string) error {
	if a.configNode.owner != v.node.UID || a.Clock.Since(a.configNode.read) >= configNodeTrusted {
		read, err := a.API.ConfigNode(ctx)
		if err != nil {
			return err
		}
		a.configNode = configNode{owner: v.node.UID, read: a.Clock.Now(), status: read.Status}
	}
	known := a.configNode.status
	next := mcfgv1.MachineConfigNodeStatus{ConfigVersion: &mcfgv1.MachineConfigNodeStatusMachineConfigVersion{Current: now.Current, Desired: desired}}
	changed := !equality.Semantic.DeepEqual(next.ConfigVersion, known.ConfigVersion)
	all := slices.Clone(known.Conditions)
	for _, c := range a.conditions(v, now, desired) {
		c.LastTransitionTime = metav1.NewTime(a.Clock.Now())
		changed = meta.SetStatusCondition(&all, c) || changed
		next.Conditions = append(next.Conditions, *meta.FindStatusCondition(all, c.Type))
	}
	if !changed {
		return nil
	}
	if err := a.API.ApplyConfigNodeStatus(ctx, next); err != nil {
		return err
	}
	a.configNode.status = next
	return nil
}

// conditions follow the MCO: the steps of an update turn True as it passes them, and all go back to False once it is Updated.
func (a *Agent) conditions(v *view, now update.Status, desired string) []metav1.Condition {
	updated := now.Current == desired && now.State != protocol.StateWorking
	open, phase := v.Open(), now.Report.Phase
	applied := phase.Begun() && open != nil && open.Config == v.Host.Current && !open.Reverted
	verifying := phase == protocol.Verifying
	rebooted := verifying && applied && open.Need == disruption.DisruptReboot
	stage := func(kind mcfgv1.StateProgress, passed bool, message string) metav1.Condition {
		if !passed {
			return protocol.Condition(kind, false, "NotYetOccurred", "")
		}
		return protocol.Condition(kind, true, string(kind), message)
	}
	summary := protocol.Condition(mcfgv1.MachineConfigNodeUpdated, true, "Updated", fmt.Sprintf("Node %s Updated", a.Node))
	if !updated {
		summary = protocol.Condition(mcfgv1.MachineConfigNodeUpdated, false, "NotUpdated",
			cmp.Or(now.Report.Observed, now.Report.Waiting, now.Report.Request.Why))
	} else if lacking := a.effect.lackingIn(v.state.Generation); lacking != "" {
		summary = protocol.Condition(mcfgv1.MachineConfigNodeUpdated, false, notInEffect, lacking)
	}
	degraded := now.State == protocol.StateDegraded
	held := protocol.Condition(protocol.Held, false, "NotHeld", "")
	if until := now.Report.HeldUntil; !until.IsZero() {
		held = protocol.Condition(protocol.Held, true, "Held", "No repairs or updates until "+until.Format(time.RFC3339))
	}
	return []metav1.Condition{
		summary,
		stage(mcfgv1.MachineConfigNodeUpdatePrepared, applied || (now.State == protocol.StateWorking && now.Report.Request.ID != ""), now.Report.Request.Why),
		stage(mcfgv1.MachineConfigNodeUpdateExecuted, applied, ""),
		stage(mcfgv1.MachineConfigNodeUpdateFilesAndOS, applied, ""),
		stage(mcfgv1.MachineConfigNodeUpdatePostActionComplete, verifying, ""),
		stage(mcfgv1.MachineConfigNodeUpdateRebooted, rebooted, ""),
		stage(mcfgv1.MachineConfigNodeResumed, verifying, now.Report.Waiting),
		stage(mcfgv1.MachineConfigNodeUpdateComplete, updated, ""),
		protocol.Condition(mcfgv1.MachineConfigNodeNodeDegraded, degraded, cmp.Or(string(now.Report.Failure.Kind), now.State), now.Reason),
		a.driftCondition(v, now),
		held,
	}
}

func (a *Agent) driftCondition(v *view, now update.Status) metav1.Condition {
	drifted, repaired := a.drift.read()
	switch {
	case len(drifted.Contested) > 0:
		return protocol.Condition(protocol.Drifted, true, "Contested", now.Report.Drift)
	case len(drifted.Standing) > 0:
		return protocol.Condition(protocol.Drifted, true, "NotRepaired", now.Report.Drift)
	case a.effect.lackingIn(v.state.Generation) != "":
		return protocol.Condition(protocol.Drifted, true, notInEffect, now.Report.Drift)
	case len(drifted.NeedsReboot) > 0:
		return protocol.Condition(protocol.Drifted, false, "RepairedNeedsReboot", now.Report.Drift)
	case repaired != "":
		return protocol.Condition(protocol.Drifted, false, "Repaired", repaired)
	}
	return protocol.Condition(protocol.Drifted, false, "NoDrift", "")
}
