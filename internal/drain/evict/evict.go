package evict

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/drain"
)

const (
	parallelEvictions = 16
	// requestTimeout outlasts the API server's own limit, so that a webhook that fails open has time to.
	requestTimeout = 65 * time.Second
	refusedRetry   = 2 * time.Second
	// acceptedRetry covers a pod that an accepted eviction left standing, as after a restore of etcd.
	acceptedRetry = 20 * time.Second
)

// attempts remembers one node's requests. Losing it costs a repeated request and nothing else.
type attempts struct {
	mu    sync.Mutex
	byPod map[types.UID]*attempt
	slots chan struct{}
}

type attempt struct {
	pending bool
	// at is when the request was sent or, later, answered. It is zero while the request queues.
	at       time.Time
	accepted bool
	// budgetVersion is the version of the budget that the plan counted on.
	budgetVersion string
	// refusal stands during the next try, so that the status does not flicker.
	refusal *drain.Blocker
}

func newAttempts() *attempts {
	return &attempts{byPod: map[types.UID]*attempt{}, slots: make(chan struct{}, parallelEvictions)}
}

func (a *attempt) due(now time.Time, budgetVersion string) bool {
	switch {
	case a.pending:
		return false
	case a.accepted:
		return now.Sub(a.at) >= acceptedRetry
	default:
		return now.Sub(a.at) >= refusedRetry || a.budgetVersion != budgetVersion
	}
}

// removal is how the pods of one pass are to go.
type removal struct {
	node               string
	force, unreachable bool
}

// evict starts the requests that are due. It reports the refusals so far, and whether to pass again soon.
func (e *Engine) evict(node *corev1.Node, outlook drain.Outlook, watch *nodeWatch) (refusals []drain.Blocker, again bool) {
	now := e.Clock.Now()
	// Evictions under one budget go in single file: the API server answers each clash with half a second's sleep.
	lanes := map[types.UID][]*corev1.Pod{}
	watch.attempts.mu.Lock()
	defer watch.attempts.mu.Unlock()
	for _, pod := range outlook.Evict {
		lane, version := pod.UID, ""
		if budget := outlook.Charged[pod]; budget != nil {
			lane, version = budget.UID, budget.ResourceVersion
		}
		a, tried := watch.attempts.byPod[pod.UID]
		if !tried {
			a = &attempt{}
			watch.attempts.byPod[pod.UID] = a
		}
		if !tried || a.due(now, version) {
			*a = attempt{pending: true, budgetVersion: version, refusal: a.refusal}
			lanes[lane] = append(lanes[lane], pod)
		}
		if a.refusal != nil {
			refusals = append(refusals, *a.refusal)
		} else if a.pending && !a.at.IsZero() && now.Sub(a.at) >= refusedRetry {
			refusals = append(refusals, drain.Blocker{Pod: pod.Namespace + "/" + pod.Name, Cause: drain.CauseRefused, Why: unanswered})
		}
	}
	how := removal{node: node.Name, force: outlook.Force, unreachable: outlook.Unreachable}
	for _, pods := range lanes {
		go e.runLane(watch, how, pods)
	}
	return refusals, len(outlook.Evict) > 0
}

func (e *Engine) runLane(watch *nodeWatch, how removal, pods []*corev1.Pod) {
	select {
	case watch.attempts.slots <- struct{}{}:
		defer func() { <-watch.attempts.slots }()
	case <-watch.ctx.Done():
		return
	}
	for _, pod := range pods {
		watch.attempts.change(pod, func(a *attempt) { a.at = e.Clock.Now() })
		err := e.remove(watch.ctx, how, pod)
		if watch.ctx.Err() != nil {
			return
		}
		watch.attempts.change(pod, func(a *attempt) {
			a.pending, a.at, a.accepted, a.refusal = false, e.Clock.Now(), err == nil, refusal(pod, err)
		})
		if err != nil {
			e.notify(how.node)
		}
	}
}

func (s *attempts) change(pod *corev1.Pod, edit func(*attempt)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(s.byPod[pod.UID])
}

func (e *Engine) remove(ctx context.Context, how removal, pod *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if how.unreachable {
		// Never 0: that would free a StatefulSet pod's name while it may still be running.
		options.GracePeriodSeconds = ptr.To[int64](1)
	}
	if how.force {
		return e.kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	}
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &options}
	// By default the client would sleep through each Retry-After.
	return e.kube.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
}

const unanswered = "the API server has not answered its eviction; an admission webhook may be slow"

// refusal explains an answer that the plan did not foresee.
func refusal(pod *corev1.Pod, err error) *drain.Blocker {
	blocker := &drain.Blocker{Pod: pod.Namespace + "/" + pod.Name, Cause: drain.CauseRefused}
	var status apierrors.APIStatus
	cause, byBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	switch {
	case byBudget:
		blocker.Cause, blocker.Why = drain.CauseBudget, drain.OneLine(cause.Message)
	case err == nil, apierrors.IsNotFound(err), apierrors.IsConflict(err):
		return nil // Gone or replaced: the watch will show it.
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		blocker.Why = "its namespace is being deleted, which will remove it"
	case !errors.As(err, &status):
		blocker.Why = unanswered
	default:
		blocker.Why = "the eviction was refused: " + drain.OneLine(err.Error())
	}
	return blocker
}
