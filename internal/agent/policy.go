package agent

import (
	"cmp"
	"context"
	"fmt"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/agent/drift"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/internal/rollout/update"
)

// followPolicy brings the notes up to date with the cluster's policies, and the drift monitor with the notes.
// It stores nothing on a host that the cluster has yet to change.
func (a *Agent) followPolicy(ctx context.Context, v *view) error {
	known := len(v.state.Cluster) > 0
	var saveErr, unreadable error
	if v.node != nil && v.state.Update != nil && v.state.Update.ByAgent {
		saveErr = a.followGates(v)
	}
	if v.node != nil && v.Node.Pool != "" {
		policy, policyErr := a.poolPolicy(v.Node.Pool)
		configuration, err := a.disruption.Get(protocol.MachineConfigurationName)
		if policyErr != nil || err != nil {
			v.see(nil) // A mirror has broken since it was read, and wakes the agent for it.
			return nil
		}
		v.notes.Exempt = protocol.Exempts(v.node.Labels)
		unreadable = v.notes.take(policy, cmp.Or(configuration, &operatorv1.MachineConfiguration{}))
		if known || (v.state.Current != "" && !v.notes.Policy.ObserveOnly && unreadable == nil) {
			known, saveErr = true, a.saveNotes(v)
		}
	}
	if saveErr != nil {
		// A full disk must not stop the update, or the report, that would free it.
		a.Log.Warn("cannot store the policy on the host", "error", saveErr)
	}

	policy, err := v.notes.disruptionPolicy()
	// The host's own verbs go by this, and have no cluster to ask.
	if err == nil && known && !v.notes.Policy.ObserveOnly && !v.state.Keeps(policy) {
		if err := a.host.KeepPolicy(ctx, policy); err != nil {
			a.Log.Warn("cannot store the disruption policy on the host", "error", err)
		}
	}
	settings := drift.Settings{Mode: v.notes.Policy.Drift.Mode, Exempt: v.notes.Policy.Drift.Exempt, Policy: policy}
	if !known || v.notes.Policy.ObserveOnly || v.notes.Exempt {
		settings.Mode = v1alpha1.DriftReport
	}
	a.monitor.Configure(settings)
	return cmp.Or(unreadable, err)
}

// followGates brings the open update's gates up to date with the policy of the pool in which it began.
func (a *Agent) followGates(v *view) error {
	open := v.state.Update
	pool, gates := cmp.Or(open.Pool, v.Node.Pool), open.Gates
	if pool == "" {
		return nil
	}
	policy, err := a.poolPolicy(pool)
	if err != nil {
		v.see(nil) // A mirror has broken since it was read, and wakes the agent for it.
		return nil //nolint:nilerr // It is no fault of the host.
	}
	if protocol.Undecodable(policy) == "" {
		gates = policy.Spec.Gates
	}
	if pool == open.Pool && equality.Semantic.DeepEqual(gates, open.Gates) {
		return nil
	}
	edit := func(r *update.Record) { r.Pool, r.Gates = pool, gates }
	v.state.Update = open.With(edit)
	return a.editUpdate(edit)
}

// poolPolicy is the policy that governs a pool, which is an empty one if none does.
func (a *Agent) poolPolicy(pool string) (*v1alpha1.PoolPolicy, error) {
	for _, name := range membership.PolicyNames(pool) {
		if policy, err := a.policies.Get(name); policy != nil || err != nil {
			return policy, err
		}
	}
	return &v1alpha1.PoolPolicy{}, nil
}

// take copies the cluster's policies. For one that cannot be decoded, what was last known of it stands, since the
// defaults would drop its safeguards; and the error keeps anything new from beginning.
func (n *notes) take(policy *v1alpha1.PoolPolicy, configuration *operatorv1.MachineConfiguration) (err error) {
	if why := protocol.Undecodable(configuration); why != "" {
		err = fmt.Errorf("MachineConfiguration %s: %s", configuration.Name, why)
	} else {
		n.Disruption = configuration.Spec.NodeDisruptionPolicy
	}
	if why := protocol.Undecodable(policy); why != "" {
		return fmt.Errorf("PoolPolicy %s: %s", policy.Name, why)
	}
	if n.Policy = policy.Spec; n.Policy.Rollout.RebootRequired && n.PackagesAnswered.IsZero() {
		n.PackagesAnswered = time.Unix(0, 0).UTC()
	}
	return err
}

// disruptionPolicy falls back on the default where the owner's is faulty, which is enough for repairs.
func (n *notes) disruptionPolicy() (disruption.Policy, error) {
	policy, err := disruption.NewPolicy(n.Disruption)
	if err != nil {
		return disruption.DefaultPolicy(), fmt.Errorf("MachineConfiguration %s: %w", protocol.MachineConfigurationName, err)
	}
	return policy, nil
}
