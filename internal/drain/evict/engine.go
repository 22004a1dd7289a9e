// Package evict carries drains out, one pass at a time, as package drain plans them.
package evict

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/drain"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;delete
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=list;watch

const (
	// idleRetry is a safety net: watches bring the news first.
	idleRetry = 30 * time.Second
	// syncPatience is how long a pass waits for a new watch on budgets before it lists them itself.
	syncPatience = time.Second
)

// Engine carries drains out. It is safe for concurrent use on different nodes.
// It watches nothing while no drain is under way.
type Engine struct {
	// Clock may be replaced before the first Step.
	Clock clock.PassiveClock

	kube    kubernetes.Interface
	mu      sync.Mutex
	nodes   map[string]*nodeWatch
	budgets *budgetWatch
	wake    func(node string)
}

// New returns an engine. Close it when done.
func New(kube kubernetes.Interface) *Engine {
	return &Engine{Clock: clock.RealClock{}, kube: kube, nodes: map[string]*nodeWatch{}}
}

// Step makes one pass over a cordoned node: it starts the evictions that are due, and returns
// without waiting for their answers. A refusal wakes the caller, and shows in the next pass.
// It carries out OnDeadline Force itself; Skip is for the caller.
func (e *Engine) Step(ctx context.Context, node *corev1.Node, policy v1alpha1.DrainPolicy) (drain.Result, error) {
	if !node.Spec.Unschedulable {
		return drain.Result{}, fmt.Errorf("drain node %s: it is not cordoned", node.Name)
	}
	watch, budgets := e.watch(node.Name)
	now := e.Clock.Now()
	var outlook drain.Outlook
	if watch.informer.HasSynced() && budgets.informer.HasSynced() {
		outlook = drain.PlanPods(node, watch.pods(), budgets.in, policy, now)
	}
	// A cache may lag, so only the API server can say that nothing is left.
	if outlook.Remaining == 0 {
		var err error
		if outlook, err = e.look(ctx, node, policy, budgets); err != nil {
			return drain.Result{}, fmt.Errorf("drain node %s: %w", node.Name, err)
		}
	}
	result := drain.Result{
		Done: outlook.Remaining == 0, Remaining: outlook.Remaining, DeadlinePassed: outlook.DeadlinePassed,
		Blockers: outlook.Blockers, Stopping: outlook.Stopping, Left: outlook.Left,
	}
	if result.Done {
		return result, nil
	}
	result.RetryAfter = idleRetry
	if !outlook.Changes.IsZero() {
		result.RetryAfter = min(result.RetryAfter, outlook.Changes.Sub(now))
	}
	refusals, again := e.evict(node, outlook, watch)
	if again {
		result.RetryAfter = min(result.RetryAfter, refusedRetry)
	}
	result.Blockers = append(result.Blockers, refusals...)
	slices.SortStableFunc(result.Blockers, func(a, b drain.Blocker) int { return strings.Compare(a.Pod, b.Pod) })
	return result, nil
}

// Preview plans a drain from the API server's present state, and changes nothing.
func (e *Engine) Preview(ctx context.Context, node *corev1.Node, policy v1alpha1.DrainPolicy) (drain.Outlook, error) {
	return e.look(ctx, node, policy, nil)
}

func (e *Engine) look(ctx context.Context, node *corev1.Node, policy v1alpha1.DrainPolicy, cached *budgetWatch) (drain.Outlook, error) {
	list, err := e.kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: onNode(node.Name)})
	if err != nil {
		return drain.Outlook{}, fmt.Errorf("list its pods: %w", err)
	}
	pods := drain.ByNode(list.Items)[node.Name]
	// Budgets decide how pods go, never whether any are left.
	if outlook := drain.PlanPods(node, pods, drain.ByNamespace(nil), policy, e.Clock.Now()); outlook.Remaining == 0 {
		return outlook, nil
	}
	if cached != nil && synced(ctx, cached) {
		return drain.PlanPods(node, pods, cached.in, policy, e.Clock.Now()), nil
	}
	budgets, err := e.kube.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return drain.Outlook{}, fmt.Errorf("list PodDisruptionBudgets: %w", err)
	}
	return drain.PlanPods(node, pods, drain.ByNamespace(budgets.Items), policy, e.Clock.Now()), nil
}

// synced spares the API server one list of every budget for each node of a batch that starts at once.
func synced(ctx context.Context, budgets *budgetWatch) bool {
	return wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, syncPatience, true, func(context.Context) (bool, error) {
		return budgets.informer.HasSynced(), nil
	}) == nil
}
