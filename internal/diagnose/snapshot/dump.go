package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/kube/refcheck"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics/printable"
	"github.com/nodetend/nodetend/internal/machineconfig/documents"
	"github.com/nodetend/nodetend/internal/rollout/history"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const (
	// maxObjectSize bounds the text of one object. etcd stores none above 1.5 MiB.
	maxObjectSize = 8 << 20
	// maxBufferedBytes bounds the compressed objects that wait for the end of the dump. Pods and events get half.
	maxBufferedBytes = 160 << 20
	// bufferedOverhead is charged for each object, so that very many small ones meet the limit too.
	bufferedOverhead = 400
	readBuffer       = 64 << 10
	maxOtherKinds    = 10
)

// Read makes one Snapshot of folders, archives and files. The path "-" is stdin.
// Damage is noted in the Snapshot, and is an error only if nothing could be read.
func Read(ctx context.Context, stdin io.Reader, paths ...string) (*Snapshot, error) {
	d := &dump{Snapshot: newSnapshot(Files, paths...), buffered: map[*kind]map[objectKey]*buffered{}, buffer: bufio.NewReaderSize(nil, readBuffer)}
	w := &walker{ctx: ctx, visit: d.visit, damaged: d.damaged}
	for _, name := range paths {
		before := d.files
		if name == "-" {
			w.open(entry{name: "stdin", role: objects}, struct{ io.Reader }{stdin}, 0)
		} else if err := w.walkPath(name); err != nil {
			return nil, err
		}
		if d.files == before {
			d.damaged(name, errNoFiles)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if d.finish() == 0 {
		var notes strings.Builder
		for _, note := range d.Notes {
			notes.WriteString("\n  " + printable.Line(note)) // It has the name of a file in the dump.
		}
		return nil, fmt.Errorf("the input (%s) holds no nodes, pools, Machines, operators or other objects to diagnose; "+
			"give a must-gather, an Insights archive, or the output of 'oc get -o yaml'%s", strings.Join(paths, ", "), notes.String())
	}
	return d.Snapshot, nil
}

// dump gathers files in whatever order they come. Objects are held as compressed text,
// because which of them matter is known only once the nodes have been seen.
type dump struct {
	*Snapshot
	buffered      map[*kind]map[objectKey]*buffered
	bufferedBytes int
	// files counts those that were met, whole or damaged.
	files      int
	full       bool
	earliest   time.Time
	otherKinds []string
	// unfit are files that are named after a kind, and do not look like objects.
	unfit   []string
	buffer  *bufio.Reader
	scratch []byte
}

type objectKey struct{ namespace, name string }

type buffered struct {
	header
	file   string
	packed []byte
	isJSON bool
	// mayAil is set for a pod that is worth parsing: one that is ending, or one of the platform that may not run.
	mayAil bool
}

func (d *dump) damaged(name string, err error) {
	d.files++
	// A must-gather's paths say what a file holds. Any other file, or an archive, may hold anything.
	d.Damaged, d.PoolsDamaged = true, d.PoolsDamaged || shortName(name) == name || strings.Contains(name, poolKind.plural)
	d.unread("%s could not be read in full: %s", shortName(name), redactParseError(err))
}

// shortName leaves out the folders above a must-gather's root, one of which is an image digest.
func shortName(name string) string {
	for _, root := range []string{"/cluster-scoped-resources/", "/namespaces/"} {
		if at := strings.Index(name, root); at >= 0 {
			return name[at+1:]
		}
	}
	return name
}

func (d *dump) visit(e entry, content io.Reader) error {
	if d.files++; e.form != "" && d.Form != MustGather {
		d.Form = e.form
	}
	r := d.buffer
	r.Reset(transform.NewReader(content, unicode.BOMOverride(transform.Nop)))
	if e.role == maybeJournal || e.form == "" && (e.role == objects || e.role == maybeObjects) {
		if head, _ := r.Peek(readBuffer); looksLikeJournal(head) {
			e.role = journal
		}
	}
	switch e.role {
	case maybeJournal:
		head, _ := r.Peek(readBuffer)
		if _, first := unstamped(string(head[:min(len(head), 200)])); lineHeader.MatchString(first) {
			return d.readTail("", strings.TrimSuffix(path.Base(e.name), ".log"), "", r)
		}
	case podLog, previousLog, proxyLog:
		return d.readContainerLog(e, r)
	case bystanders:
		d.readBystanders(r)
	case journal:
		return d.readJournal(e.name, r)
	case timestamp:
		d.readTimestamps(r)
	case onDisk:
		return d.readOnDisk(e, r)
	case configMapKey:
		d.addWithheldKey(referent{refcheck.ConfigMap, e.namespace, e.owner}, path.Base(e.name))
	case maybeObjects:
		if head, _ := r.Peek(readBuffer); !looksLikeObjects(head) {
			if namedAfterKind(e.name) && len(d.unfit) < maxOtherKinds {
				d.unfit = append(d.unfit, e.name)
			}
			return nil
		}
		return d.readObjects(e, r)
	default:
		return d.readObjects(e, r)
	}
	return nil
}

func (d *dump) readContainerLog(e entry, r *bufio.Reader) (err error) {
	before := len(d.Complaints)
	if e.role == proxyLog {
		err = d.readTail(e.namespace, e.owner, "", r)
	} else {
		err = d.readLog(e.namespace, e.owner, "", r, e.role == previousLog)
	}
	for i := range d.Complaints[before:] {
		c := &d.Complaints[before+i]
		c.Container, c.ifAiling = e.container, c.ifAiling || e.role == proxyLog
	}
	return err
}

var typeKey = regexp.MustCompile(`(?m)(^[ -]*|[{,]\s*|^\s*)["']?(apiVersion|kind)["']?\s*:`)

func looksLikeObjects(head []byte) bool {
	return (bytes.Contains(head, []byte("apiVersion")) || bytes.Contains(head, []byte("kind"))) && typeKey.Match(head)
}

// namedAfterKind reports whether a file's name promises objects, as nodes.yaml and mcp-worker.json do.
func namedAfterKind(name string) bool {
	stem := strings.ToLower(path.Base(name))
	if !slices.Contains(objectSuffixes, path.Ext(stem)) {
		return false
	}
	return slices.ContainsFunc(strings.FieldsFunc(stem, func(r rune) bool { return r < 'a' || r > 'z' }), func(word string) bool {
		return slices.Contains([]string{"mc", "mcp", "mcps", "co", "cv", "csr", "pdb", "pool", "pools", "operators", "objects", "dump"}, word) ||
			kindWhere(func(k *kind) bool { return k.each != nil && (word == k.plural || word == strings.ToLower(k.Kind)) }) != nil
	})
}

// readTimestamps takes the end of the collection, from lines in Go's default format.
func (d *dump) readTimestamps(r *bufio.Reader) {
	head, _ := r.Peek(readBuffer)
	for line := range strings.Lines(string(head)) {
		fields := strings.Fields(line)
		t, err := time.Parse("2006-01-02 15:04:05 -0700", strings.Join(fields[:min(3, len(fields))], " "))
		if err != nil {
			continue
		}
		if t.After(d.Time) {
			d.Time = t.UTC()
		}
		if d.earliest.IsZero() || t.Before(d.earliest) {
			d.earliest = t
		}
	}
}

// objectFile is the state of reading one file of objects.
type objectFile struct {
	*dump
	entry
	// untyped are members of a list that wait for its kind, which is printed after them.
	untyped []*buffered
	anchors anchors
	// inList holds from a list's first member until the list itself comes.
	inList, listed bool
	// typed is set once the file has shown something with a kind or a name.
	typed bool
	// unfinished holds from the start of a collection until its last record.
	unfinished bool
	err        error
}

var (
	errListTruncated = errors.New("the list is empty or breaks off")
	errNoFiles       = errors.New("it has no file to read")
	errNoObjects     = errors.New("it holds no objects; save them with -o yaml or -o json")
)

func (d *dump) readObjects(e entry, r *bufio.Reader) error {
	f := &objectFile{dump: d, entry: e}
	if head, _ := r.Peek(len(CollectionHeading)); string(head) == CollectionHeading {
		d.Form, f.unfinished = Collected, true
	}
	err := cmp.Or(documents.Split(r, documents.Options{MaxSize: maxObjectSize, Dump: true}, f.take), f.err)
	// A list's kind comes last, so a file that was cut short has none.
	if err == nil && (e.collection && !f.listed || f.unfinished) {
		err = errListTruncated
	}
	if err == nil && !f.typed {
		err = errNoObjects
	}
	if err == nil && e.collection && !d.full && (e.kind == secretKind || e.kind == configMapKind) {
		d.whole[scope{e.kind.Kind, e.namespace}] = true
	}
	return err
}

func (f *objectFile) take(doc documents.Document) {
	if f.kind == eventKind && doc.Item && f.form == MustGather && !isRelevantEvent(doc.Text) {
		return
	}
	if doc.Item && !doc.JSON {
		doc = f.anchors.resolve(doc)
	}
	h, err := peek(&doc)
	if err != nil && doc.JSONError != nil {
		err = doc.JSONError
	}
	if err != nil {
		f.err = cmp.Or(f.err, err)
		return
	}
	// YAML that was cut short still parses. Only the lack of the list's kind, which is printed last, shows it.
	if f.inList && !doc.Item && !doc.JSON && h.APIVersion != "" && h.Kind == "" {
		f.err = cmp.Or(f.err, errListTruncated)
		return
	}
	f.inList, f.typed = doc.Item, f.typed || h.Kind != "" || h.Metadata.Name != "" || f.form == Insights
	if h.Kind == collectionKind {
		last, err := f.takeRecord(doc.Text, doc.JSON)
		f.Form, f.unfinished, f.err = Collected, !last, cmp.Or(f.err, err)
		return
	}
	for _, item := range h.Items {
		f.take(documents.Document{Text: item, JSON: true, Item: true})
	}
	if member, isList := strings.CutSuffix(h.Kind, "List"); !doc.Item && (isList || len(f.untyped) > 0) {
		if len(f.untyped) > 0 && member == "" {
			f.err = cmp.Or(f.err, errors.New("an item of the list has no kind"))
		}
		for _, object := range f.untyped {
			f.hold(kindNamed(h.APIVersion, member), object)
		}
		f.untyped, f.listed = nil, true
		return
	}
	k := f.kind
	if h.Kind != "" {
		k = kindNamed(h.APIVersion, h.Kind)
	}
	if f.form == Insights && h.Metadata.Name == "" { // Insights gives events and CSRs shapes of its own, with no metadata.
		if k == requestKind || k == eventKind && doc.Item {
			h.Metadata.Name = "insights-" + strconv.Itoa(len(f.buffered[k]))
		}
	}
	if k == nodeKind && f.form == MustGather && h.Metadata.Name != "" && !bytes.Contains(doc.Text, []byte("status")) {
		f.err = cmp.Or(f.err, fmt.Errorf("it breaks off before the status of Node %s", h.Metadata.Name)) // The API server gives every Node one.
	}
	h.Metadata.Namespace, h.Items = cmp.Or(h.Metadata.Namespace, f.namespace), nil
	if h.Kind != "" && slices.Contains(workloadKinds, k) && !Platform(h.Metadata.Namespace) {
		k = nil
	}
	switch {
	case h.Metadata.Name == "":
		if k != nil && k != eventKind && !f.collection {
			f.err = cmp.Or(f.err, fmt.Errorf("a %s has no name", k.Kind))
		}
	case k == nil && h.Kind == "" && doc.Item:
		f.untyped = append(f.untyped, f.pack(h, doc, true))
	case k == nil && h.Kind != "" && f.form != Insights && (bytes.Contains(doc.Text, []byte("conditions")) || bytes.Contains(doc.Text, []byte("lastSyncError")) || claimantKind.MatchString(h.Kind)):
		h.Metadata.Name = h.Kind + "/" + h.Metadata.Name // Objects of two kinds may have one name.
		f.hold(strangeKind, f.pack(h, doc, true))
	case k == nil && h.Kind != "" && len(f.otherKinds) < maxOtherKinds && !slices.Contains(f.otherKinds, h.Kind):
		f.otherKinds = append(f.otherKinds, h.Kind)
	case k == nil, k == eventKind && f.form != Insights && !isRelevantEvent(doc.Text):
	case k == configMapKind && h.Metadata.Namespace == protocol.Namespace && bytes.Contains(doc.Text, []byte(history.Label)):
		f.hold(historyKind, f.pack(h, doc, true))
	case (k == secretKind || k == configMapKind) && !referredTo(h.Metadata.Namespace):
		f.hold(k, f.pack(h, documents.Document{}, true)) // Only its name is kept, for the hint about a wrong namespace.
	case k == eventKind && f.form != Insights && !rulesReadEvent(doc.Text):
		if f.bufferedBytes < maxBufferedBytes/4 { // A flood of warnings must not crowd out what the rules read.
			f.hold(warningKind, f.pack(h, doc, true))
		}
	default:
		f.hold(k, f.pack(h, doc, k == podKind || k == eventKind))
	}
}

var eventMarks = append([]string{"kind: Node", "kind: Machine", `"Node"`, `"Machine`}, podTroubles...)

// isRelevantEvent passes over the ordinary events of pods, which are nearly all there are, without parsing.
func isRelevantEvent(event []byte) bool {
	return bytes.Contains(event, []byte(corev1.EventTypeWarning)) || rulesReadEvent(event)
}

func rulesReadEvent(event []byte) bool {
	for _, subject := range eventMarks {
		if bytes.Contains(event, []byte(subject)) {
			return true
		}
	}
	return false
}

// pack returns nil once the limit is reached. Objects of low priority get half of it.
func (f *objectFile) pack(h header, doc documents.Document, lowPriority bool) *buffered {
	if f.bufferedBytes > maxBufferedBytes || lowPriority && f.bufferedBytes > maxBufferedBytes/2 {
		if !f.full {
			f.Damaged = true
			f.unread("the dump has more objects than fit in %d MiB; some were left unread, from %s on", maxBufferedBytes>>20, shortName(f.name))
		}
		f.full = true
		return nil
	}
	f.scratch = s2.Encode(f.scratch[:cap(f.scratch)], doc.Text) //nolint:staticcheck // It is never stored, and its successor would be one more module.
	f.bufferedBytes += len(f.scratch) + bufferedOverhead
	return &buffered{header: h, file: f.name, packed: bytes.Clone(f.scratch), isJSON: doc.JSON, mayAil: Platform(h.Metadata.Namespace) && mayAil(doc.Text) || bytes.Contains(doc.Text, []byte("deletionTimestamp"))}
}

// hold keeps the newer of two copies of an object.
func (f *objectFile) hold(k *kind, object *buffered) {
	if k == nil || object == nil {
		return
	}
	if f.buffered[k] == nil {
		f.buffered[k] = map[objectKey]*buffered{}
	}
	key := objectKey{object.Metadata.Namespace, object.Metadata.Name}
	if other := f.buffered[k][key]; other != nil {
		if f.form == Insights && path.Dir(other.file) == path.Dir(f.name) && other.file != f.name {
			f.note("%s and %s both hold %s %s", other.file, path.Base(f.name), k.Kind, key.name)
		}
		a, b := other.Metadata.ResourceVersion, object.Metadata.ResourceVersion
		if cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) >= 0 {
			object, other = other, object
		}
		f.bufferedBytes -= len(other.packed) + bufferedOverhead
	}
	f.buffered[k][key] = object
}
