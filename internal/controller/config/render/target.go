package render

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/controller/crds"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/kubeletconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// choice is what one pass makes of a pool.
type choice struct {
	// next is the pool as it is to be written.
	next *mcfgv1.MachineConfigPool
	// target is the config that it then points at, once that is known to be stored.
	target *mcfgv1.MachineConfig
	held   *hold.Hold
	// failure says why the pool cannot have the target that it should.
	failure string
	// fault is an error that trying again may cure.
	fault error
	// wait is how long a render must still wait for deletions to settle, or until a prune is forgotten.
	wait time.Duration
}

// choose leaves the old target in place when there is no new one.
func (r *reconciler) choose(ctx context.Context, pool *mcfgv1.MachineConfigPool, cluster kubeletconfig.Inputs) (*choice, error) {
	configs, result := cluster.MachineConfigs, r.render(pool, cluster)
	c := &choice{next: pool.DeepCopy(), failure: result.failure}
	// A confirmation is used at once or not at all, so that it cannot wait for the same mistake to be made again.
	delete(c.next.Annotations, protocol.ConfirmedConfigKey)
	waiting := r.settling[pool.Name]
	delete(r.settling, pool.Name)

	switch pin := pool.Annotations[protocol.PinnedConfigKey]; {
	case pin != "" && (result.config == nil || pin != result.config.Name):
		if r.pin(ctx, c, pin); c.target != nil {
			delete(c.next.Annotations, protocol.HeldKey)
		}
	case result.config != nil:
		basis, deleted, err := r.basis(ctx, pool, result.sources)
		if err != nil {
			return nil, err
		}
		basis.IgnoredKeys = hold.IgnoredKeys(result.problems)
		var verdict hold.Verdict
		if pin == "" && pool.Annotations[protocol.ConfirmedConfigKey] != result.config.Name {
			in := hold.Input{
				Pool: pool, Pools: cluster.Pools, Configs: configs, Next: result.config, Sources: result.sources, Problems: result.problems, DeletedCRD: deleted,
				Unaimed: cluster.UnaimedObjects(), Others: func() []hold.Input { return r.others(pool, cluster) },
			}
			verdict = hold.Judge(in)
			basis.Prune = in.PruneAfter(verdict, r.clock.Now())
		}
		if c.held = verdict.Hold; c.held != nil {
			protocol.Annotate(&c.next.ObjectMeta, protocol.HeldKey, c.held.Annotation())
		} else if c.wait = r.settle(pool, waiting, verdict); c.wait <= 0 {
			r.follow(ctx, c, result, basis)
		}
	}
	// A pool that was made again has no target, which new nodes still need.
	if c.held != nil && pool.Spec.Configuration.Name == "" {
		if c.next.Spec.Configuration.Name = hold.Completed(pool, configs); c.next.Spec.Configuration.Name == pool.Status.Configuration.Name {
			c.next.Spec.Configuration = pool.Status.Configuration
		}
	}
	if name := c.next.Spec.Configuration.Name; c.target == nil && c.fault == nil && name != "" {
		c.target, c.fault = r.keep(ctx, pool, name)
	}
	delete(c.next.Annotations, protocol.PendingConfigKey)
	if result.config != nil && result.config.Name != c.next.Spec.Configuration.Name {
		protocol.Annotate(&c.next.ObjectMeta, protocol.PendingConfigKey, result.config.Name)
	}
	if apierrors.IsConflict(c.fault) {
		return nil, c.fault
	}
	return c, nil
}

// others renders the other pools now, so that no verdict depends on which pool is reconciled first.
func (r *reconciler) others(pool *mcfgv1.MachineConfigPool, cluster kubeletconfig.Inputs) (others []hold.Input) {
	for _, other := range cluster.Pools {
		if other.Name == pool.Name || !hold.Follows(other) {
			continue
		}
		if result := r.render(other, cluster); result.config != nil {
			others = append(others, hold.AsRecorded(other, cluster.MachineConfigs, result.config, result.sources))
		}
	}
	return others
}

// follow makes the latest render the target.
func (r *reconciler) follow(ctx context.Context, c *choice, result *outcome, basis hold.Basis) {
	if c.fault = r.store(ctx, c.next, result.config); c.fault != nil {
		c.failure = fmt.Sprintf("could not store %s: %s", result.config.Name, protocol.Clip(c.fault.Error(), 1000))
		return
	}
	c.target, c.next.Spec.Configuration = result.config, configuration(result.config.Name, result.sources)
	delete(c.next.Annotations, protocol.HeldKey)
	protocol.Annotate(&c.next.ObjectMeta, protocol.BasisKey, basis.Annotation())
	if basis.Prune != nil && !basis.Prune.Until.IsZero() {
		c.wait = basis.Prune.Until.Sub(r.clock.Now())
	}
}

// pin makes the config that the pool's owner has pinned the target, or says why it cannot be.
func (r *reconciler) pin(ctx context.Context, c *choice, name string) {
	refuse := func(why string) {
		c.target, c.failure = nil, fmt.Sprintf("the annotation %s names %.300q, which %s; name one of this pool's rendered configs, or remove the annotation",
			protocol.PinnedConfigKey, name, why)
	}
	if owner, _ := render.PoolOf(&metav1.ObjectMeta{Name: name}); owner != c.next.Name {
		refuse("was not rendered for this pool")
		return
	}
	switch c.target, c.fault = r.keep(ctx, c.next, name); {
	case c.fault != nil:
		refuse("is gone, and could not be restored: " + protocol.Clip(c.fault.Error(), 1000))
	case c.target == nil:
		refuse("does not exist")
	case name != c.next.Spec.Configuration.Name:
		c.next.Spec.Configuration = configuration(name, nil)
	}
}

func configuration(name string, sources []string) mcfgv1.MachineConfigPoolStatusConfiguration {
	c := mcfgv1.MachineConfigPoolStatusConfiguration{ObjectReference: corev1.ObjectReference{Name: name}}
	for _, source := range sources {
		reference := corev1.ObjectReference{APIVersion: mcfgv1.GroupVersion.String()}
		if reference.Kind, reference.Name = provenance.Object(source); reference.Kind == hostconfig.Kind {
			reference.APIVersion = v1alpha1.GroupVersion.String()
		}
		c.Source = append(c.Source, reference)
	}
	return c
}

// basis gives the basis of a render, and names a CRD that the present target rests on and that has been deleted since.
func (r *reconciler) basis(ctx context.Context, pool *mcfgv1.MachineConfigPool, sources []string) (next hold.Basis, deleted string, err error) {
	recorded, needed := hold.BasisOf(pool).CRDs, hold.CRDsOf(sources)
	next = hold.Basis{Selector: pool.Spec.MachineConfigSelector, CRDs: map[string]types.UID{}}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(needed), maps.Keys(recorded))))) {
		uid, err := crds.UID(ctx, r.live, name)
		if err != nil {
			return next, "", err
		}
		was, known := recorded[name]
		if known && (uid == "" || uid != was) {
			deleted = name
		}
		if slices.Contains(needed, name) {
			next.CRDs[name] = uid
		}
	}
	return next, deleted, nil
}

// settling is a pool's wait for more deletions. A new controller starts it over, which only makes it longer.
type settling struct {
	leaving []string
	until   time.Time
}

// settle gives how long a render that drops MachineConfigs must still wait. Each further deletion starts the wait again.
func (r *reconciler) settle(pool *mcfgv1.MachineConfigPool, waiting settling, verdict hold.Verdict) time.Duration {
	leaving := verdict.Leaving
	if len(leaving) == 0 {
		return 0
	}
	now := r.clock.Now()
	if !sets.New(waiting.leaving...).HasAll(leaving...) {
		waiting = settling{leaving, now.Add(verdict.Wait)}
		r.events.Eventf(pool, nil, corev1.EventTypeNormal, "MachineConfigsDropped", "Render", "The next target waits %s, in case more MachineConfigs follow %s",
			verdict.Wait, protocol.Clip(protocol.FirstFew(leaving, 3, ", "), 800))
	}
	waiting.leaving = leaving
	r.settling[pool.Name] = waiting
	return waiting.until.Sub(now)
}
