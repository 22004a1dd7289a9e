// Package journal changes many paths as one transaction.
//
// The record of what will change is durable first. Then each new node is staged beside its target,
// and each old one gets a second name, so that undoing needs no disk space. Only once all that is
// durable do renames put the new nodes in place. The caller commits by storing the transaction's ID;
// after a crash it calls Finish if it finds the ID, and Undo if not.
package journal

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/exactjson"
)

// Step takes one resolved path from what is there to what should be. A directory that comes or goes
// needs a step of its own, and so does everything in one that goes.
type Step struct {
	Path   string    `json:"path"`
	Before disk.Node `json:"before,omitzero"`
	After  disk.Node `json:"after,omitzero"`
	// Shared marks a file that others edit too. After was derived from Before, so Before must still be there.
	Shared bool `json:"shared,omitempty"`
	// AttributesOnly marks a file that only gets another mode or owner, and stays the same file. Its nodes have no sums.
	AttributesOnly bool `json:"attributesOnly,omitempty"`
}

// Transaction is a list of steps in the order in which they run: removals from the leaves up, then the rest from the root down.
type Transaction struct {
	ID    string `json:"id"`
	Steps []Step `json:"steps"`

	fs   disk.FS
	file string
	// unsteady holds the directories that come or go, which can shelter no temporary names.
	unsteady map[string]bool
}

// ErrDamaged means that a record does not match its checksum. One that was cut short was never acted on.
var ErrDamaged = errors.New("the journal is incomplete or damaged")

// Begin durably records steps in file, and changes nothing else.
func Begin(fsys disk.FS, file string, steps []Step) (*Transaction, error) {
	t := &Transaction{ID: strings.ToLower(rand.Text()[:12]), Steps: order(steps)}
	t.bind(fsys, file)
	body, err := exactjson.Marshal(t)
	if err != nil {
		return nil, err
	}
	record := slices.Concat([]byte(disk.Sum(body)+"\n"), body)
	if err := fsys.Make(file, disk.Node{Type: disk.File, Mode: 0o600, UID: disk.AnyID, GID: disk.AnyID}, bytes.NewReader(record)); err != nil {
		return nil, err
	}
	return t, fsys.Sync([]string{file, path.Dir(file)})
}

// Read returns the transaction that file records, or nil if there is none.
func Read(fsys disk.FS, file string) (*Transaction, error) {
	record, err := disk.ReadFile(fsys, file)
	if disk.IsAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	sum, body, _ := bytes.Cut(record, []byte("\n"))
	t := &Transaction{}
	if string(sum) != disk.Sum(body) || exactjson.Unmarshal(body, t) != nil || !t.valid() {
		return nil, ErrDamaged
	}
	t.bind(fsys, file)
	return t, nil
}

var validID = regexp.MustCompile(`^[a-z0-9]{12}$`)

func (t *Transaction) valid() bool {
	return validID.MatchString(t.ID) && !slices.ContainsFunc(t.Steps, func(s Step) bool {
		return !path.IsAbs(s.Path) || s.Path == "/" || path.Clean(s.Path) != s.Path || strings.ContainsRune(s.Path, 0) || s.changesKind()
	})
}

func (t *Transaction) bind(fsys disk.FS, file string) {
	t.fs, t.file, t.unsteady = fsys, file, map[string]bool{}
	for _, s := range t.Steps {
		if (s.Before.Type == disk.Directory) != (s.After.Type == disk.Directory) {
			t.unsteady[s.Path] = true
		}
	}
}

// Close removes the record, after Finish or Undo. If it comes back after a power loss, they run again and find nothing to do.
func (t *Transaction) Close() error { return disk.Discard(t.fs, t.file) }

func (s Step) removes() bool { return s.After.Type == disk.Absent }
func (s Step) adds() bool    { return s.Before.Type == disk.Absent }

// InPlace reports whether the step changes a node, where others replace one.
func (s Step) InPlace() bool {
	return s.AttributesOnly || s.Before.Type == disk.Directory && s.After.Type == disk.Directory
}

// changesKind reports a step that no single rename can do.
func (s Step) changesKind() bool {
	return !s.adds() && !s.removes() && (s.Before.Type == disk.Directory) != (s.After.Type == disk.Directory)
}

func order(steps []Step) []Step {
	var removals, rest []Step
	for _, s := range steps {
		switch {
		case s.changesKind():
			removals = append(removals, Step{Path: s.Path, Before: s.Before})
			rest = append(rest, Step{Path: s.Path, After: s.After})
		case s.removes():
			removals = append(removals, s)
		default:
			rest = append(rest, s)
		}
	}
	slices.SortFunc(removals, func(a, b Step) int { return cmp.Compare(b.Path, a.Path) })
	slices.SortFunc(rest, func(a, b Step) int { return cmp.Compare(a.Path, b.Path) })
	return append(removals, rest...)
}

// shelter is the nearest directory above a path that is there both before and after. It is on the path's filesystem.
func (t *Transaction) shelter(name string) string {
	dir := path.Dir(name)
	for t.unsteady[dir] {
		dir = path.Dir(dir)
	}
	return dir
}

// ridesAlong reports a node in a new directory. It is staged in there under its own name, and needs no rename.
func (t *Transaction) ridesAlong(s Step) bool { return s.adds() && t.unsteady[path.Dir(s.Path)] }

// temporary names a step's staged node and its displaced one. Programs that read a directory of
// drop-ins pass over names that start with a dot.
func (t *Transaction) temporary(i int) (staged, displaced string) {
	stem := path.Join(t.shelter(t.Steps[i].Path), fmt.Sprintf(".nodetend-%s-%d", t.ID, i))
	return stem + ".new", stem + ".old"
}

// directories lists those whose entries the transaction changes, and the nodes that it changes in place.
func (t *Transaction) directories() []string {
	var dirs []string
	for _, s := range t.Steps {
		dirs = append(dirs, path.Dir(s.Path), t.shelter(s.Path))
		if s.InPlace() {
			dirs = append(dirs, s.Path)
		}
	}
	return dirs
}
