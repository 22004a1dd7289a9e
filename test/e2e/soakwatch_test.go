package e2e

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const soakBudget = 2

// soakWatch holds every version of a pool's Nodes to the budget, and to the rule of the start-up taint.
type soakWatch struct {
	t   *testing.T
	api client.WithWatch

	mu sync.Mutex
	// joining has the nodes that have yet to be seen without their taint.
	joining          map[string]*node
	down             map[string]bool
	mostDown, joined int
}

func newSoakWatch(t *testing.T, pool string) *soakWatch {
	w := &soakWatch{t: t, api: cluster.Client, joining: map[string]*node{}, down: map[string]bool{}}
	var following sync.WaitGroup
	following.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
			w.follow(t.Context(), client.MatchingLabels{poolLabel: pool})
		}
	})
	t.Cleanup(following.Wait)
	return w
}

// follow returns when the API server goes away.
func (w *soakWatch) follow(ctx context.Context, ofPool client.MatchingLabels) {
	var list corev1.NodeList
	if w.api.List(ctx, &list, ofPool) != nil {
		return
	}
	w.mu.Lock()
	clear(w.down)
	w.mu.Unlock()
	for i := range list.Items {
		w.see(ctx, &list.Items[i], false)
	}
	changes, err := w.api.Watch(ctx, &corev1.NodeList{}, ofPool, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	if err != nil {
		return
	}
	defer changes.Stop()
	for event := range changes.ResultChan() {
		if object, ok := event.Object.(*corev1.Node); ok {
			w.see(ctx, object, event.Type == watch.Deleted)
		}
	}
}

func (w *soakWatch) joins(n *node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.joining[n.name] = n
}

func (w *soakWatch) see(ctx context.Context, object *corev1.Node, deleted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A node that is not in service, yet or any more, needs no place in the budget.
	dead := slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Status == corev1.ConditionUnknown })
	inService := !deleted && !dead && !startupTainted(object)
	if !inService || !cordoned(object) && !granted(object) {
		delete(w.down, object.Name)
	} else if !w.down[object.Name] {
		w.down[object.Name] = true
		if w.mostDown = max(w.mostDown, len(w.down)); len(w.down) > soakBudget {
			w.t.Errorf("%v are down at once, under a budget of %d; the last has %v", slices.Sorted(maps.Keys(w.down)), soakBudget, object.Annotations)
		}
	}
	if n := w.joining[object.Name]; n != nil && !startupTainted(object) {
		delete(w.joining, n.name)
		w.joined++
		w.checkConfigured(ctx, n, protocol.ReadNode(object.Annotations))
	}
}

// checkConfigured is for a node that has just lost its taint. Its next update may have begun since.
func (w *soakWatch) checkConfigured(ctx context.Context, n *node, said protocol.Node) {
	if said.Current == "" || said.State != protocol.StateDone {
		w.t.Errorf("%s has lost its taint before it has a config: %+v", n.name, said)
		return
	}
	var config mcfgv1.MachineConfig
	if w.api.Get(ctx, client.ObjectKey{Name: said.Current}, &config) != nil || len(config.Spec.KernelArguments) == 0 {
		return // The API server is away, or the config is the empty one.
	}
	state, err := n.machine.System.Read()
	booted := slices.ContainsFunc(state.Kernel.Running, func(argument string) bool { return strings.HasPrefix(argument, "soak=") })
	if err != nil || !booted || n.read(twinA) == twinContents(0) || n.read(soakArtifact) == absent || n.read(packageFile(packageB)) == absent {
		w.t.Errorf("%s has lost its taint before its host has %s: it runs %q, with the files of %q (%v)", n.name, said.Current, state.Kernel.Running, n.read(twinA), err)
	}
}

func (w *soakWatch) counts() (mostDown, joined int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.mostDown, w.joined
}
