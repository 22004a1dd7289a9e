package snapshot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/kube/refcheck"
	"github.com/nodetend/nodetend/internal/kube/refcheck/liveref"
	"github.com/nodetend/nodetend/internal/kube/scheme"
	"github.com/nodetend/nodetend/internal/rollout/history"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const (
	// requestTimeout keeps one sick API server or kubelet from holding the whole diagnosis up.
	requestTimeout = time.Minute
	logTimeout     = 15 * time.Second
	maxDaemonLogs  = 10
	// maxOtherLogs bounds, for one namespace, the logs of failing pods that no rule knows.
	maxOtherLogs = 3
)

// Cluster reads a running cluster. It only ever gets, lists and watches.
type Cluster struct {
	host   string
	client client.WithWatch
	core   corev1client.CoreV1Interface
}

// Connect prepares to read the cluster, for as long as ctx lasts.
func Connect(ctx context.Context, config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{}
	c, err := scheme.Client(ctx, config, requestTimeout)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	return &Cluster{config.Host, c, core}, nil
}

// query is one list that a Snapshot is made from.
type query struct {
	kind   *kind
	fields client.MatchingFields
}

// scope narrows a kind of which only nodetend's own objects are wanted.
func (k *kind) scope() []client.ListOption {
	if k != historyKind {
		return nil
	}
	return []client.ListOption{client.InNamespace(protocol.Namespace), client.HasLabels{history.Label}}
}

func queries() (all []query) {
	for _, k := range append(slices.Clone(wholeKinds), configKind, historyKind) {
		all = append(all, query{kind: k})
	}
	for _, subject := range eventSubjects {
		all = append(all, query{eventKind, client.MatchingFields{"involvedObject.kind": subject}})
	}
	for _, reason := range podTroubles {
		all = append(all, query{eventKind, client.MatchingFields{"reason": reason, "involvedObject.kind": "Pod"}})
	}
	return append(all, query{eventKind, client.MatchingFields{"type": corev1.EventTypeWarning}})
}

// distinctEvents drops those that are not kept, and the second copy of one that two queries gave.
func distinctEvents(events []client.Object) []client.Object {
	seen := map[objectKey]bool{}
	return slices.DeleteFunc(events, func(e client.Object) bool {
		key := objectKey{e.GetNamespace(), e.GetName()}
		again := seen[key]
		seen[key] = true
		return again || !keptEvent(e.(*corev1.Event))
	})
}

// queryResult is the outcome of a query.
type queryResult struct {
	query
	objects []client.Object
	err     error
}

// Read takes a Snapshot. What the user may not read becomes a note.
func (c *Cluster) Read(ctx context.Context) (*Snapshot, error) {
	if err := c.checkReachable(); err != nil {
		return nil, err
	}
	results := c.runQueries(func(q query) ([]client.Object, error) { return c.list(ctx, q) })
	s, err := c.assemble(results)
	if err != nil {
		return nil, err
	}
	s.adopt(c.details(ctx, s))
	return s, ctx.Err()
}

// checkReachable fails if no server answers discovery. Left to the queries, that would take many minutes: each would try in its turn.
func (c *Cluster) checkReachable() error {
	var refusal *apierrors.StatusError
	_, err := c.client.RESTMapper().RESTMapping(podKind.GroupKind(), podKind.Version)
	if err != nil && !errors.As(err, &refusal) && !meta.IsNoMatchError(err) {
		return fmt.Errorf("reach the cluster at %s: %w", c.host, err)
	}
	return nil
}

func (c *Cluster) runQueries(get func(query) ([]client.Object, error)) []queryResult {
	all := queries()
	results := make([]queryResult, len(all))
	var asking sync.WaitGroup
	for i, q := range all {
		asking.Go(func() {
			objects, err := get(q)
			results[i] = queryResult{q, objects, err}
		})
	}
	asking.Wait()
	return results
}

func (c *Cluster) assemble(results []queryResult) (*Snapshot, error) {
	s := newSnapshot(Live, c.host)
	s.Time = time.Now().UTC()
	objects, failed := map[*kind][]client.Object{}, map[*kind]bool{}
	readable := false
	for _, a := range results {
		switch {
		case a.err == nil:
			objects[a.kind], readable = append(objects[a.kind], a.objects...), true
			s.whole[scope{kind: a.kind.Kind}] = a.fields == nil && a.kind.scope() == nil
		case a.kind == historyKind: // No diagnosis rests on it.
			s.note("%s were not read: %v", a.kind.plural, a.err)
		case meta.IsNoMatchError(a.err) || apierrors.IsNotFound(a.err): // This cluster has no such kind.
			s.unserved = append(s.unserved, a.kind.Kind)
		case !failed[a.kind]:
			failed[a.kind] = true
			s.PoolsDamaged = s.PoolsDamaged || a.kind == poolKind
			s.refused(a.err, a.kind.plural)
		}
	}
	if !readable {
		return nil, fmt.Errorf("read the cluster at %s: %w", c.host, results[0].err)
	}
	objects[eventKind] = distinctEvents(objects[eventKind])
	for k, list := range objects {
		k.store(s, list)
	}
	return s, nil
}

func (c *Cluster) newList(k *kind) client.ObjectList {
	if k.untyped {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(k.GroupVersion().WithKind(k.Kind + "List"))
		return list
	}
	list, _ := c.client.Scheme().New(k.GroupVersion().WithKind(k.Kind + "List")) // The scheme has every kind of the table.
	return list.(client.ObjectList)
}

// list reads page by page, so that only the slimmed objects pile up.
func (c *Cluster) list(ctx context.Context, q query, options ...client.ListOption) (objects []client.Object, err error) {
	if options = append(options, q.kind.scope()...); q.fields != nil {
		options = append(options, q.fields)
	}
	for next := ""; ; {
		page := c.newList(q.kind)
		bounded, cancel := context.WithTimeout(ctx, requestTimeout)
		err := c.client.List(bounded, page, append(options, client.Limit(500), client.Continue(next))...)
		cancel()
		if err != nil {
			return nil, err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			objects = append(objects, slim(item.(client.Object)))
			return nil
		})
		if next = page.GetContinue(); err != nil || next == "" {
			return objects, err
		}
	}
}

// details reads what depends on the state of the nodes, or cannot be watched: pods, logs, referents and the lease.
func (c *Cluster) details(ctx context.Context, s *Snapshot) *Snapshot {
	found := newSnapshot(Live)
	podKind.store(found, c.readPods(ctx, s, found))
	c.readClaimants(ctx, s, found)
	c.readReferences(ctx, found)
	c.readUses(ctx, s, found)
	found.ControllerSeen = c.controllerSeen(ctx)
	return found
}

func (c *Cluster) controllerSeen(ctx context.Context) time.Time {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var lease coordinationv1.Lease
	if c.client.Get(ctx, client.ObjectKey{Namespace: protocol.Namespace, Name: protocol.LeaseName}, &lease) != nil || lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Time
}

func (s *Snapshot) adopt(details *Snapshot) {
	s.Pods, s.Logs, s.References, s.referents, s.seen = details.Pods, details.Logs, details.References, details.referents, details.seen
	s.Complaints, s.ControllerSeen, s.Notes = details.Complaints, details.ControllerSeen, append(s.Notes, details.Notes...)
	s.Others = append(s.Others, details.Others...)
	s.LastErrors, s.Unread, s.Damaged = details.LastErrors, append(s.Unread, details.Unread...), s.Damaged || details.Damaged
}

// readLogs returns the pods whose logs it read.
func (c *Cluster) readLogs(ctx context.Context, s *Snapshot, pods []client.Object, into *Snapshot) (read []*corev1.Pod) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	daemons, others := 0, 0
	for _, object := range pods {
		pod := object.(*corev1.Pod)
		source := programOf(pod.Name)
		if container, crashed := failingContainer(pod); source == nil && container != "" && others < maxOtherLogs && s.answers(pod.Spec.NodeName) {
			others++
			if err := c.readLog(ctx, pod, container, crashed, into); err != nil {
				into.note("the log of pod %s/%s was not read: %v", pod.Namespace, pod.Name, err)
			}
		}
		if source == nil || source.namespace != pod.Namespace || pod.Status.Phase != corev1.PodRunning {
			continue
		}
		if source.program == ConfigDaemon {
			if !s.troubled(pod.Spec.NodeName) && !Ailing(pod) || daemons == maxDaemonLogs {
				continue
			}
			daemons++
		}
		read = append(read, pod)
		if err := c.readLog(ctx, pod, source.container, false, into); err != nil {
			into.note("the log of pod %s/%s was not read: %v", pod.Namespace, pod.Name, err)
		}
	}
	return read
}

func (c *Cluster) readLog(ctx context.Context, pod *corev1.Pod, container string, previous bool, into *Snapshot) error {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	options := &corev1.PodLogOptions{Container: container, Previous: previous, Timestamps: true, TailLines: ptr.To[int64](5000)}
	stream, err := c.core.Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	return into.readLog(pod.Namespace, pod.Name, pod.Spec.NodeName, bufio.NewReaderSize(stream, readBuffer), false)
}

// readReferences reads only the Secrets and ConfigMaps that the cluster's configuration names.
func (c *Cluster) readReferences(ctx context.Context, into *Snapshot) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var err error
	if into.References, err = liveref.ConfigRefs(ctx, c.client); err != nil {
		into.note("some references were not checked: %v", err)
	}
	lookup := liveref.Lookup{Reader: c.client}
	for _, ref := range into.References {
		result := lookup.Get(ctx, ref.Kind, ref.Namespace, ref.Name)
		into.referents[referent{ref.Kind, ref.Namespace, ref.Name}] = result
		if result.Presence == refcheck.Found || ref.Name == "" {
			continue
		}
		for _, kind := range []refcheck.Kind{ref.Kind, ref.Kind.Other()} {
			for _, namespace := range lookup.Locate(ctx, kind, ref.Name, ref.Namespace) {
				into.see(referent{kind, namespace, ref.Name})
			}
		}
	}
}
