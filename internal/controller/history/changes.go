package history

import (
	"context"
	"errors"
	"maps"
	"slices"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	operatorv1 "github.com/openshift/api/operator/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/rollout/applied"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/history"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// +kubebuilder:rbac:groups=operator.openshift.io,resources=machineconfigurations,verbs=get

// complete adds to a new entry what it can learn. What it cannot is left unknown, so that the entry is on time.
func (r *recorder) complete(ctx context.Context, pool *mcfgv1.MachineConfigPool, e *history.Entry) {
	authors, ofPool := &authors{live: r.live}, applied.RefTo(applied.Pool, pool.Name)
	switch e.Kind {
	case history.KindPause:
		e.Author = authors.of(ctx, ofPool, "paused").Author
	case history.KindClusterPause:
		e.Author = authors.of(ctx, applied.RefTo(applied.ClusterPolicy, v1alpha1.ClusterPolicyName), "paused").Author
	case history.KindPin:
		e.Author = authors.of(ctx, ofPool, protocol.PinnedConfigKey).Author
	case history.KindPromotion:
		e.Author = authors.of(ctx, ofPool, protocol.PromotedConfigKey).Author
	case history.KindExempt:
		e.Author = authors.of(ctx, applied.RefTo("Node", e.Node), protocol.ExemptLabel).Author
	case history.KindRollout:
		if e.Rollout.Pinned {
			e.Author = authors.of(ctx, ofPool, protocol.PinnedConfigKey).Author
		}
		if err := r.describe(ctx, e, authors); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "tell what a rollout changes", "pool", pool.Name, "config", e.Config)
		}
	}
}

func (r *recorder) describe(ctx context.Context, e *history.Entry, authors *authors) error {
	from, fromErr := r.config(ctx, e.Rollout.From)
	to, err := r.config(ctx, e.Config)
	if err := errors.Join(fromErr, err); err != nil {
		return err
	}
	changes, err := disruption.Credited(from, to)
	if err != nil {
		return err
	}
	objects := changedObjects(from, to, changes)
	// In a move to a pin, the objects in the cluster are not those that the config was made from.
	for i := 0; i < min(len(objects), history.MostObjects) && !e.Rollout.Pinned; i++ {
		if objects[i].Op != disruption.Remove {
			objects[i] = r.attribute(ctx, objects[i], authors)
		}
	}
	e.Rollout.SetChanges(objects, changes)
	e.Rollout.Disruption, err = r.disruption(ctx, from, to)
	return err
}

// config is nil for no name. The cache may show a pool's target before that config.
func (r *recorder) config(ctx context.Context, name string) (*mcfgv1.MachineConfig, error) {
	if name == "" {
		return nil, nil
	}
	var mc mcfgv1.MachineConfig
	err := r.client.Get(ctx, client.ObjectKey{Name: name}, &mc)
	if apierrors.IsNotFound(err) {
		err = r.live.Get(ctx, client.ObjectKey{Name: name}, &mc)
	}
	return &mc, err
}

// changedObjects compares what two configs were rendered from. Where either does not say, it names the origins of the changes.
func changedObjects(from, to *mcfgv1.MachineConfig, changes []disruption.Change) (objects []history.Object) {
	before, after, ops := applied.Sources{}, protocol.RecordedSources[applied.Ref](to), map[applied.Ref]disruption.Op{}
	if from != nil {
		before = protocol.RecordedSources[applied.Ref](from)
	}
	if before == nil || after == nil {
		before, after = nil, nil
		for _, change := range changes {
			if change.Origin != "" {
				ops[applied.RefTo(provenance.Object(change.Origin))] = disruption.Modify
			}
		}
	}
	for ref := range before {
		if after[ref] == "" {
			ops[ref] = disruption.Remove
		}
	}
	for ref, digest := range after {
		if before[ref] == "" {
			ops[ref] = disruption.Add
		} else if before[ref] != digest {
			ops[ref] = disruption.Modify
		}
	}
	for _, ref := range slices.Sorted(maps.Keys(ops)) {
		kind, name := ref.Split()
		objects = append(objects, history.Object{Kind: kind, Name: name, Op: ops[ref]})
	}
	return objects
}

// attribute finds who changed an object. A FileSource's change may be that of a Secret or a ConfigMap which it reads.
func (r *recorder) attribute(ctx context.Context, object history.Object, authors *authors) history.Object {
	latest := authors.of(ctx, applied.RefTo(object.Kind, object.Name), "spec", "labels")
	var source v1alpha1.FileSource
	if object.Kind == applied.FileSource && object.Op == disruption.Modify && r.client.Get(ctx, client.ObjectKey{Name: object.Name}, &source) == nil {
		for _, ref := range applied.Referents(&source) {
			if write := authors.of(ctx, ref, "data", "binaryData"); write.Time.After(latest.Time) {
				latest, object.Through = write, ref.String()
			}
		}
	}
	object.Author = latest.Author
	return object
}

// disruption is the most that a move from one config to another asks of any host.
func (r *recorder) disruption(ctx context.Context, from, to *mcfgv1.MachineConfig) (most disruption.Disruption, err error) {
	var configuration operatorv1.MachineConfiguration
	if err := r.live.Get(ctx, client.ObjectKey{Name: protocol.MachineConfigurationName}, &configuration); client.IgnoreNotFound(err) != nil {
		return most, err
	}
	policy, err := disruption.NewPolicy(configuration.Spec.NodeDisruptionPolicy)
	if err != nil {
		return most, err
	}
	for _, host := range hostconfig.ConditionsOf(from, to).Examples() {
		before, beforeErr := desired.Listing(from, host)
		after, err := desired.Listing(to, host)
		if err := errors.Join(beforeErr, err); err != nil {
			return most, err
		}
		most = max(most, disruption.Level(policy.WithServices(before.Services, after.Services).ForeseenActions(disruption.Between(before, after), disruption.Runtimes())))
	}
	return most, nil
}
