package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodetend/nodetend/internal/kube/refcheck"
)

// CollectionHeading is the first line of what Collect writes.
const CollectionHeading = "# Collected by nodetend doctor, without the contents of files and Secrets. To read it: nodetend doctor FILE\n"

const (
	collectionKind    = "DoctorCollection"
	collectionVersion = "nodetend.io/v1alpha1"
	// linesPerRecord keeps each record under maxObjectSize.
	linesPerRecord = 500
)

// record is a part of what a Snapshot knows beside its objects. A collection's records add up.
type record struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Name string `json:"name"`
	} `json:"metadata"`
	From           Form      `json:"from,omitempty"`
	Time           time.Time `json:"time,omitzero"`
	TimeInferred   bool      `json:"timeInferred,omitempty"`
	ControllerSeen time.Time `json:"controllerSeen,omitzero"`
	Notes          []string  `json:"notes,omitempty"`
	Unread         []string  `json:"unread,omitempty"`
	Damaged        bool      `json:"damaged,omitempty"`
	PoolsDamaged   bool      `json:"poolsDamaged,omitempty"`
	Proxied        bool      `json:"proxied,omitempty"`
	// Whole has kind/namespace for each scope that was read in full.
	Whole      []string            `json:"whole,omitempty"`
	Unserved   []string            `json:"unserved,omitempty"`
	References []refcheck.Ref      `json:"references,omitempty"`
	Problems   []refcheck.Problem  `json:"problems,omitempty"`
	Referents  []referentRecord    `json:"referents,omitempty"`
	Logs       []LogLine           `json:"logs,omitempty"`
	LastErrors []LogLine           `json:"lastErrors,omitempty"`
	Complaints []Complaint         `json:"complaints,omitempty"`
	DiffPaths  map[string][]string `json:"diffPaths,omitempty"`
}

// referentRecord has the names of a Secret or a ConfigMap and of its keys, and no value.
type referentRecord struct {
	Kind      refcheck.Kind    `json:"kind"`
	Namespace string           `json:"namespace"`
	Name      string           `json:"name"`
	Result    *refcheck.Result `json:"result,omitempty"`
}

// Collect writes the Snapshot as YAML that Read takes back. Every text passes through redact, which knows what messages may quote.
func (s *Snapshot) Collect(w io.Writer, redact func(string) string) error {
	scrub := newScrubber(s, redact)
	if _, err := io.WriteString(w, CollectionHeading); err != nil {
		return err
	}
	for _, k := range allKinds {
		if k.each == nil {
			continue
		}
		for object := range k.each(s) {
			if err := writeScrubbed(w, scrub, object, metav1.TypeMeta{APIVersion: k.GroupVersion().String(), Kind: k.Kind}); err != nil {
				return err
			}
		}
	}
	for i := range s.Others {
		if other := &s.Others[i]; kindNamed(other.APIVersion, other.Kind) == nil {
			if err := writeScrubbed(w, scrub, other, other.TypeMeta); err != nil {
				return err
			}
		}
	}
	for i, r := range s.records() {
		r.Metadata.Name = fmt.Sprint("part-", i+1)
		if err := writeScrubbed(w, scrub, r, metav1.TypeMeta{APIVersion: collectionVersion, Kind: collectionKind}); err != nil {
			return err
		}
	}
	return nil
}

func writeScrubbed[T any](w io.Writer, scrub *scrubber, what T, typ metav1.TypeMeta) error {
	text, err := json.Marshal(what)
	var object *jsonTree
	if err == nil {
		object, err = scrub.object(text, typ)
	}
	if err == nil {
		// Read passes over managedFields in YAML, and YAML cannot hold every character that a message can.
		if text, err = yaml.Marshal(object); err != nil || typ.Kind == nodeKind.Kind && object.at("metadata", "managedFields") != nil {
			text, err = json.MarshalIndent(object, "", "  ")
		}
	}
	if err != nil {
		return fmt.Errorf("encode a %s: %w", typ.Kind, err)
	}
	_, err = fmt.Fprintf(w, "---\n%s\n", bytes.TrimSpace(text))
	return err
}

// diffLine matches a line of the file's difference that OpenShift's daemon logs, which may happen to have a word for which lines are kept.
var diffLine = regexp.MustCompile(`^(\d\S+Z )?[-+\s\x{a0}]`)

// records has the one with the time last, so that a collection that was cut short shows it.
func (s *Snapshot) records() (all []record) {
	logs := slices.DeleteFunc(slices.Clone(s.Logs), func(line LogLine) bool { return diffLine.MatchString(line.Text) })
	for lines := range slices.Chunk(logs, linesPerRecord) {
		all = append(all, record{Logs: lines})
	}
	byPod := func(a, b LogLine) int { return strings.Compare(a.Pod, b.Pod) }
	for lines := range slices.Chunk(slices.SortedFunc(maps.Values(s.LastErrors), byPod), linesPerRecord) {
		all = append(all, record{LastErrors: lines})
	}
	for complaints := range slices.Chunk(s.Complaints, linesPerRecord) {
		all = append(all, record{Complaints: complaints})
	}
	for referents := range slices.Chunk(s.referentRecords(), 20*linesPerRecord) {
		all = append(all, record{Referents: referents})
	}
	last := record{
		From: cmp.Or(s.collectedFrom, s.Form), Time: s.Time, TimeInferred: s.TimeInferred, ControllerSeen: s.ControllerSeen, Notes: s.Notes, Unread: s.Unread,
		Damaged: s.Damaged, PoolsDamaged: s.PoolsDamaged, Proxied: s.Proxied, Unserved: s.unserved, References: s.References, Problems: s.ValueProblems, DiffPaths: map[string][]string{},
	}
	for _, problem := range refcheck.Check(context.Background(), s, s.Time, s.References...) {
		if problem.Key != "" && problem.Reason != refcheck.KeyMissing {
			last.Problems = append(last.Problems, problem)
		}
	}
	for within, whole := range s.whole {
		if whole {
			last.Whole = append(last.Whole, within.kind+"/"+within.namespace)
		}
	}
	slices.Sort(last.Whole)
	for node, disk := range s.OnDisk {
		last.DiffPaths[node] = disk.DiffPaths
	}
	return append(all, last)
}

func (s *Snapshot) referentRecords() (all []referentRecord) {
	for r, namespaces := range s.seen {
		for _, namespace := range namespaces {
			all = append(all, referentRecord{Kind: r.kind, Namespace: namespace, Name: r.name})
		}
	}
	for r, result := range s.referents {
		result.Withheld, result.Data = slices.Concat(result.Withheld, slices.Sorted(maps.Keys(result.Data))), nil
		all = append(all, referentRecord{r.kind, r.namespace, r.name, &result})
	}
	slices.SortStableFunc(all, func(a, b referentRecord) int {
		return strings.Compare(fmt.Sprint(a.Kind, " ", a.Namespace, " ", a.Name), fmt.Sprint(b.Kind, " ", b.Namespace, " ", b.Name))
	})
	return all
}

// takeRecord reads a record back, and reports whether it was the last.
func (d *dump) takeRecord(text []byte, isJSON bool) (last bool, err error) {
	var r record
	if d.bufferedBytes += len(text); d.bufferedBytes > maxBufferedBytes {
		return false, fmt.Errorf("there is no room for it in %d MiB", maxBufferedBytes>>20)
	}
	if !isJSON {
		if text, err = yaml.YAMLToJSON(text); err != nil {
			return false, err
		}
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return false, err
	}
	d.Logs, d.References, d.ValueProblems = append(d.Logs, r.Logs...), append(d.References, r.References...), append(d.ValueProblems, r.Problems...)
	d.Notes, d.Unread, d.unserved = append(d.Notes, r.Notes...), append(d.Unread, r.Unread...), append(d.unserved, r.Unserved...)
	d.Damaged, d.PoolsDamaged = d.Damaged || r.Damaged, d.PoolsDamaged || r.PoolsDamaged
	d.Complaints, d.Proxied = append(d.Complaints, r.Complaints...), d.Proxied || r.Proxied
	d.collectedFrom = cmp.Or(r.From, d.collectedFrom)
	for _, line := range r.LastErrors {
		d.LastErrors[line.Pod] = line
	}
	for _, saved := range r.Referents {
		if key := (referent{saved.Kind, saved.Namespace, saved.Name}); saved.Result != nil {
			d.referents[key] = *saved.Result
		} else {
			d.see(key)
		}
	}
	for _, within := range r.Whole {
		kind, namespace, _ := strings.Cut(within, "/")
		d.whole[scope{kind, namespace}] = true
	}
	for node, paths := range r.DiffPaths {
		d.OnDisk[node] = &OnDisk{DiffPaths: paths}
	}
	if r.Time.After(d.Time) {
		d.Time, d.earliest, d.TimeInferred, d.ControllerSeen = r.Time, r.Time, r.TimeInferred, r.ControllerSeen
	}
	return len(r.Logs)+len(r.LastErrors)+len(r.Complaints)+len(r.Referents) == 0, nil
}
