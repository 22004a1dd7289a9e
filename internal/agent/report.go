package agent

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/agent/nodeapi"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/internal/rollout/update"
)

// status is the decision's status, with what only this side of it knows. An error is that of the step's action.
func (a *Agent) status(v *view, step update.Step, err error) update.Status {
	drifted, _ := a.drift.read()
	now := v.Status(step, faultOf(err))
	now.Report.Drift, now.Report.RebootNeeded = sumUpDrift(drifted), a.surveyor.rebootReasons()
	if now.State == protocol.StateDone && drifted.Degraded != "" {
		now.State, now.Reason = protocol.StateDegraded, protocol.Clip(drifted.Degraded, update.MessageLimit)
	}
	if lacking := a.effect.lackingIn(v.state.Generation); lacking != "" && now.State == protocol.StateDone {
		now.Report.Drift = protocol.Clip(strings.TrimPrefix(now.Report.Drift+"; "+lacking, "; "), update.MessageLimit)
		if v.notes.Policy.Drift.Mode != v1alpha1.DriftReport && !v.Now.Before(v.state.HeldUntil) {
			now.State, now.Reason = protocol.StateDegraded, lacking
		}
	}
	if image := a.preparer.image.Load(); image != nil {
		now.Report.Image = *image
	}
	if v.notes.FormerPoolFailure.Until.After(v.Now) {
		now.Report.FormerPoolFailure = v.notes.FormerPoolFailure
	}
	if now.Report.Installation = v.Node.Report.Installation; v.Host.Current != "" {
		now.Report.Installation = a.installation()
	}
	if v.Policy.ObserveOnly && v.Node.Order.Observe != "" {
		now.Report.Observed = a.observed.summary
	}
	return now
}

// report publishes the step's outcome, where it differs from what the Node has.
func (a *Agent) report(ctx context.Context, v *view, step update.Step, stepErr error) error {
	// A Node that no pool has ever had may be another operator's, with annotations of the same names.
	if v.node == nil || (v.Node.Pool == "" && !v.Node.Reported && v.Open() == nil) {
		return nil
	}
	now := a.status(v, step, stepErr)
	a.metrics.showState(now.State, string(now.Report.Failure.Kind), a.Clock.Now())
	before := v.Node.Report.Failure
	if err := a.annotate(ctx, v, now, false); err != nil {
		return err
	}
	if failure := now.Report.Failure; failure.Config != "" && failure != before {
		a.event(true, "FailedToReconcile", fmt.Sprintf("%s (%s): %s", failure.Config, failure.Kind, failure.Message))
	}
	return a.mirror(ctx, v, now)
}

// providerID is the instance that the node claims to be. A metadata service that was down at the start takes nothing back.
func (a *Agent) providerID(v *view) string {
	if a.ProviderIDConfirmed {
		return a.ProviderID
	}
	return cmp.Or(v.node.Annotations[protocol.ProviderIDKey], a.ProviderID)
}

// annotate writes to the Node if anything differs, or in any case when asked to.
func (a *Agent) annotate(ctx context.Context, v *view, now update.Status, always bool) error {
	patch := nodeapi.NodePatch{ResourceVersion: v.node.ResourceVersion, Annotations: map[string]*string{}}
	for key, value := range map[string]string{
		protocol.CurrentConfigKey: now.Current,
		protocol.StateKey:         now.State,
		protocol.ReasonKey:        now.Reason,
		protocol.ReportKey:        protocol.Encode(now.Report),
		protocol.ProviderIDKey:    a.providerID(v),
	} {
		switch {
		case value == v.node.Annotations[key]:
		case value == "":
			patch.Annotations[key] = nil
		default:
			patch.Annotations[key] = &value
		}
	}
	if a.Service && v.node.Labels[protocol.ServiceLabel] != "true" {
		patch.Labels = map[string]string{protocol.ServiceLabel: "true"}
	}
	if len(patch.Annotations)+len(patch.Labels) == 0 && !always {
		return nil
	}
	node, err := a.API.PatchNode(ctx, patch)
	if err != nil {
		return fmt.Errorf("report to the Node: %w", err)
	}
	a.nodes.Offer(node)
	v.see(node)
	return nil
}
