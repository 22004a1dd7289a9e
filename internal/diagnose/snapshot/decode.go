package snapshot

import (
	"cmp"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/s2"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const (
	// recentConfigs is how many rendered configs that nothing uses are parsed, for the history of a pool.
	recentConfigs = 10
	// maxEvents is how many events are parsed, the newest first.
	maxEvents = 20_000
	// maxParsedBytes bounds the text that is parsed for one kind, since what compresses well can still be huge.
	maxParsedBytes = 256 << 20
)

// finish parses the objects that matter, and returns how many there were.
func (d *dump) finish() (count int) {
	for _, k := range wholeKinds {
		count += d.parse(k, d.sorted(k))
	}
	count += len(d.References) // A collection has them ready.
	count += d.parseConfigs() + d.parseReferences()
	d.parse(historyKind, d.sorted(historyKind))
	for _, k := range slices.Concat(workloadKinds, lookupKinds) {
		d.parse(k, d.sorted(k))
	}
	chosen := d.Form == Files || d.Form == Collected
	drains := len(d.draining()) > 0
	d.parse(strangeKind, slices.DeleteFunc(d.sorted(strangeKind), func(h *buffered) bool {
		group := path.Dir(h.APIVersion) // OpenShift's own Cluster of Cluster API is a shell, and never ready.
		return !chosen && (group != apps.Group || !drains) && (!Neighbour(group) || strings.HasSuffix(group, "cluster.x-k8s.io") && strings.HasSuffix(h.Kind, "Cluster"))
	}))
	if chosen {
		for _, name := range d.unfit {
			d.damaged(name, errNoObjects)
		}
	} else {
		for i := range d.Others {
			d.Others[i].silenceUsersWorkload()
		}
	}
	events := slices.Concat(d.sorted(eventKind), d.sorted(warningKind))
	d.parse(eventKind, events[:min(len(events), maxEvents)])
	d.Events = slices.DeleteFunc(d.Events, func(e corev1.Event) bool { return !keptEvent(&e) })
	count += d.parsePods() + len(d.Events)

	if d.Form == Files && len(d.otherKinds) > 0 { // A must-gather has many such kinds, so they are noted only for files that the user chose.
		d.note("no rule reads these kinds, so they were passed over: %s", strings.Join(d.otherKinds, ", "))
	}
	if d.Time.IsZero() {
		d.Time, d.TimeInferred = d.latestTimestamp(), true
	} else if span := d.Time.Sub(d.earliest); span > 6*time.Hour {
		d.note("this mixes dumps taken %s apart, and the newer copy of each object was used; name one dump to see it alone", span.Round(time.Hour))
	}
	d.placeComplaints()
	return count + len(d.Logs)
}

// sorted lists the held objects of a kind, the newest first.
func (d *dump) sorted(k *kind) []*buffered {
	return slices.SortedFunc(maps.Values(d.buffered[k]), func(a, b *buffered) int {
		x, y := a.Metadata, b.Metadata
		return cmp.Or(cmp.Compare(y.CreationTimestamp, x.CreationTimestamp), cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name))
	})
}

func (d *dump) parse(k *kind, list []*buffered, more ...client.Object) int {
	size := 0
	for i, h := range list {
		length, _ := s2.DecodedLen(h.packed) // We packed it.
		if size += length; size > maxParsedBytes {
			d.Damaged = true
			d.unread("the dump has more than %d MiB of %s; %d were left unread", maxParsedBytes>>20, k.plural, len(list)-i)
			list = list[:i]
			break
		}
	}
	objects, errs := make([]client.Object, len(list)), make([]error, len(list))
	var (
		next    atomic.Int64
		workers sync.WaitGroup
	)
	for range min(runtime.GOMAXPROCS(0), 4) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(list); i = int(next.Add(1)) - 1 {
				objects[i], errs[i] = list[i].parse(k)
			}
		})
	}
	workers.Wait()
	for i, err := range errs {
		if err != nil {
			d.damaged(list[i].file+" ("+k.Kind+" "+list[i].Metadata.Name+")", err)
		}
		if err == nil || isTypeMismatch(err) {
			more = append(more, objects[i])
		}
	}
	k.store(d.Snapshot, more)
	return len(more)
}

func decode[T any](h *buffered, into T) error {
	text, err := s2.Decode(nil, h.packed)
	if err != nil {
		return err
	}
	return unmarshal(text, h.isJSON, into)
}

func (h *buffered) parse(k *kind) (object client.Object, err error) {
	if k == requestKind && h.Kind == "" && h.Metadata.CreationTimestamp == "" {
		object, err = h.parseInsightsRequest()
	} else {
		object = k.fresh()
		err = decode(h, object)
	}
	if k == strangeKind || k.untyped && isTypeMismatch(err) { // Its status has a shape of its own.
		err = nil
	}
	if err != nil {
		if marked := h.undecodablePlaceholder(k, err); marked != nil {
			object, err = marked, nil
		}
	}
	object.SetName(cmp.Or(object.GetName(), h.Metadata.Name))
	object.SetNamespace(h.Metadata.Namespace)
	trimObject(object)
	return object, err
}

// parseInsightsRequest reads Insights' digest of a CSR, which has no signer and no request.
func (h *buffered) parseInsightsRequest() (client.Object, error) {
	var digest struct {
		ObjectMeta metav1.ObjectMeta
		Spec       struct {
			Username string
			Usages   []certificatesv1.KeyUsage
		}
		Status struct {
			Conditions []certificatesv1.CertificateSigningRequestCondition
		}
	}
	err := decode(h, &digest)
	return &certificatesv1.CertificateSigningRequest{
		ObjectMeta: digest.ObjectMeta,
		Spec:       certificatesv1.CertificateSigningRequestSpec{Username: digest.Spec.Username, Usages: digest.Spec.Usages},
		Status:     certificatesv1.CertificateSigningRequestStatus{Conditions: digest.Status.Conditions},
	}, err
}

// parseConfigs passes over old rendered configs: they pile up for years, and are the largest objects there are.
func (d *dump) parseConfigs() int {
	used := map[string]bool{}
	for i := range d.Nodes {
		used[d.Nodes[i].Annotations[protocol.CurrentConfigKey]], used[d.Nodes[i].Annotations[protocol.DesiredConfigKey]] = true, true
	}
	for i := range d.Pools {
		pool := &d.Pools[i]
		used[pool.Spec.Configuration.Name], used[pool.Status.Configuration.Name], used[pool.Annotations[protocol.PreviousConfigKey]] = true, true, true
	}
	var (
		wanted []*buffered
		stubs  []client.Object
		recent int
	)
	for _, h := range d.sorted(configKind) {
		if _, rendered := render.PoolInName(h.Metadata.Name); rendered && !used[h.Metadata.Name] {
			if recent++; recent > recentConfigs {
				created, _ := time.Parse(time.RFC3339, h.Metadata.CreationTimestamp) // Without one it counts as the oldest.
				stubs = append(stubs, &mcfgv1.MachineConfig{ObjectMeta: metav1.ObjectMeta{Name: h.Metadata.Name, CreationTimestamp: metav1.NewTime(created)}})
				continue
			}
		}
		wanted = append(wanted, h)
	}
	return d.parse(configKind, wanted, stubs...)
}
