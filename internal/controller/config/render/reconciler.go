// Package render keeps each pool's rendered config, its spec.configuration, the backup of that, its RenderDegraded
// condition, and the status of HostConfigs.
package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/controller/whole"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// +kubebuilder:rbac:groups=machineconfiguration.openshift.io,resources=machineconfigs,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=machineconfiguration.openshift.io,resources=machineconfigpools,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=machineconfiguration.openshift.io,resources=machineconfigpools/status,verbs=patch
// +kubebuilder:rbac:groups=machineconfiguration.openshift.io,resources=kubeletconfigs;containerruntimeconfigs,verbs=get;list;watch
// +kubebuilder:rbac:groups=nodetend.io,resources=filesources,verbs=get;list;watch

type reconciler struct {
	client client.Client
	live   client.Reader
	events events.EventRecorder
	clock  clock.PassiveClock
	burst  burst
	// renders holds each pool's latest render. Only the one worker touches it.
	renders  map[string]*outcome
	settling map[string]settling
}

// Setup adds the controller to a manager.
func Setup(mgr ctrl.Manager) error {
	r := &reconciler{
		client:   mgr.GetClient(),
		live:     mgr.GetAPIReader(),
		events:   mgr.GetEventRecorder("nodetend-controller"),
		clock:    clock.RealClock{},
		renders:  map[string]*outcome{},
		settling: map[string]settling{},
	}
	pools := handler.EnqueueRequestsFromMapFunc(r.affectedPools)
	edits := builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}))
	return ctrl.NewControllerManagedBy(mgr).Named("render").WithOptions(whole.Options()).
		Watches(&mcfgv1.MachineConfigPool{}, pools, builder.WithPredicates(predicate.Funcs{UpdateFunc: moreThanProgress})).
		Watches(&mcfgv1.MachineConfig{}, pools).
		Watches(&mcfgv1.KubeletConfig{}, pools, edits).
		Watches(&mcfgv1.ContainerRuntimeConfig{}, pools, edits).
		Watches(&v1alpha1.FileSource{}, pools, edits).
		Watches(&v1alpha1.HostConfig{}, pools, edits).
		Watches(&v1alpha1.HostConfig{}, handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
			return []reconcile.Request{statusRequest}
		})).
		Complete(r)
}

// moreThanProgress passes over the status updates of a rollout.
func moreThanProgress(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*mcfgv1.MachineConfigPool), e.ObjectNew.(*mcfgv1.MachineConfigPool)
	return predicate.GenerationChangedPredicate{}.Update(e) || predicate.LabelChangedPredicate{}.Update(e) ||
		predicate.AnnotationChangedPredicate{}.Update(e) || before.UID != after.UID || degraded(before).Message != degraded(after).Message ||
		degraded(before).Status != degraded(after).Status || rollout.Replaced(before) ||
		before.Status.Configuration.Name != after.Status.Configuration.Name
}

func degraded(pool *mcfgv1.MachineConfigPool) mcfgv1.MachineConfigPoolCondition {
	return rollout.FindCondition(pool.Status, mcfgv1.MachineConfigPoolRenderDegraded)
}

// affectedPools is every pool for an input: there are few, and one whose inputs are unchanged is not rendered again.
func (r *reconciler) affectedPools(ctx context.Context, object client.Object) []reconcile.Request {
	if mc, ok := object.(*mcfgv1.MachineConfig); ok {
		if pool, rendered := render.PoolOf(mc); rendered {
			return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: pool}}}
		}
	}
	if _, isPool := object.(*mcfgv1.MachineConfigPool); !isPool {
		r.burst.note(r.clock.Now())
	}
	var pools mcfgv1.MachineConfigPoolList
	if err := r.client.List(ctx, &pools, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "list pools")
	}
	var requests []reconcile.Request
	for i := range pools.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: pools.Items[i].Name}})
	}
	return append(requests, statusRequest)
}

// Reconcile renders one pool.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if wait := r.burst.remaining(r.clock.Now()); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	if request == statusRequest {
		return r.reportHostConfigs(ctx)
	}
	// A rollout writes the pool's status often, so after losing to one the cache is not waited for.
	reader := client.Reader(r.client)
	var again time.Duration
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var pool mcfgv1.MachineConfigPool
		err := reader.Get(ctx, request.NamespacedName, &pool)
		if reader = r.live; err != nil || pool.DeletionTimestamp != nil || protocol.Undecodable(&pool) != "" || rollout.Replaced(&pool) {
			return client.IgnoreNotFound(err)
		}
		again, err = r.sync(ctx, &pool)
		return err
	})
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: quiet}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

// sync gives how soon the pool must be looked at again, or 0.
func (r *reconciler) sync(ctx context.Context, pool *mcfgv1.MachineConfigPool) (time.Duration, error) {
	cluster, err := r.read(ctx)
	if err != nil {
		return 0, err
	}
	c, err := r.choose(ctx, pool, cluster)
	if err != nil {
		return 0, err
	}
	if !equality.Semantic.DeepEqual(pool, c.next) {
		if err := r.client.Patch(ctx, c.next, client.MergeFromWithOptions(pool, client.MergeFromWithOptimisticLock{})); err != nil {
			return 0, fmt.Errorf("point pool %s at %s: %w", pool.Name, c.next.Spec.Configuration.Name, err)
		}
	}
	if was := hold.Recorded(pool); was != nil && was.Config == c.next.Spec.Configuration.Name {
		r.events.Eventf(pool, nil, corev1.EventTypeNormal, "HoldConfirmed", "Render", "%s was confirmed, and is the target", was.Config)
	}
	err = errors.Join(r.report(ctx, c), c.fault)
	if c.target != nil {
		err = errors.Join(err, r.backUp(ctx, c.next, c.target))
	}
	return max(0, c.wait), err
}

// report writes RenderDegraded and nothing else of the status. The lock keeps the other conditions whole.
func (r *reconciler) report(ctx context.Context, c *choice) error {
	pool := c.next
	before, old := pool.DeepCopy(), degraded(pool)
	next := mcfgv1.MachineConfigPoolCondition{
		Type: mcfgv1.MachineConfigPoolRenderDegraded, Status: corev1.ConditionFalse, LastTransitionTime: old.LastTransitionTime,
	}
	if c.failure != "" {
		next.Status, next.Message = corev1.ConditionTrue, fmt.Sprintf("Failed to render configuration for pool %s: %s", pool.Name, c.failure)
	} else if c.held != nil {
		next.Status, next.Reason, next.Message = corev1.ConditionTrue, hold.Reason, c.held.Message(pool.Name)
	}
	if next == old {
		return nil
	}
	if next.Status != old.Status {
		next.LastTransitionTime = metav1.NewTime(r.clock.Now())
	}
	others := slices.DeleteFunc(pool.Status.Conditions, func(c mcfgv1.MachineConfigPoolCondition) bool { return c.Type == next.Type })
	pool.Status.Conditions = append(others, next)
	if err := r.client.Status().Patch(ctx, pool, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("set RenderDegraded on pool %s: %w", pool.Name, err)
	}
	if next.Status == corev1.ConditionTrue {
		r.events.Eventf(pool, nil, corev1.EventTypeWarning, cmp.Or(next.Reason, string(next.Type)), "Render", "%s", protocol.Note(next.Message))
	}
	return nil
}
