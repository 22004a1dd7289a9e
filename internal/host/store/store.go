// Package store is the state folder: its format, its blobs and its quarantine.
// Everything that writes expects the caller to hold the lock.
package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nodetend/nodetend/internal/host/disk"
)

// Home is the state folder's path within the root.
const Home = "/var/lib/nodetend"

// StateFile is the name of the file that every change replaces.
const StateFile = "state.json"

const (
	formatFile    = "format"
	nextFile      = "state.next"
	blobsDir      = "blobs"
	quarantineDir = "quarantine"
	damagedPrefix = "damaged-"
)

var (
	privateFile = disk.Node{Type: disk.File, Mode: 0o600, UID: disk.AnyID, GID: disk.AnyID}
	privateDir  = disk.Node{Type: disk.Directory, Mode: 0o700, UID: disk.AnyID, GID: disk.AnyID}
	publicDir   = disk.Node{Type: disk.Directory, Mode: 0o755, UID: disk.AnyID, GID: disk.AnyID}
)

// Store is the state folder of one root.
type Store struct {
	fs disk.FS
	// Dir is Home, resolved.
	Dir string
	// Exists is false until the first write.
	Exists bool

	lookedForDownloads sync.Once
	noDownloads        bool
}

// Find locates the state folder, and refuses one that a later release wrote. It writes nothing.
func Find(fsys disk.FS) (*Store, error) {
	dir, err := disk.NewResolver(fsys).Follow(Home)
	if err != nil {
		return nil, fmt.Errorf("finding the state folder: %w", err)
	}
	info, err := disk.Stat(fsys, dir)
	if err != nil {
		return nil, err
	}
	s := &Store{fs: fsys, Dir: dir, Exists: info.Type == disk.Directory}
	text, err := disk.ReadFile(fsys, s.path(formatFile))
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%s belongs to another user; run this as root: %w", Home, err)
	}
	format, _ := strconv.Atoi(strings.TrimSpace(string(text))) // A damaged one is written again.
	return s, checkFormat(format)
}

func checkFormat(format int) error {
	if format > Format {
		return fmt.Errorf("%s has format %d, and this nodetend knows only formats up to %d; use the release that wrote it, or a later one", Home, format, Format)
	}
	return nil
}

func (s *Store) path(names ...string) string { return path.Join(s.Dir, path.Join(names...)) }

// LockPath is the file that every operation locks.
func (s *Store) LockPath() string { return s.path("lock") }

// JournalPath is the record of the open transaction.
func (s *Store) JournalPath() string { return s.path("journal") }

// Create makes the folder itself, so that it can be locked. Two processes may do so at once.
func (s *Store) Create() error {
	var dirty []string
	for dir := s.Dir; dir != "/"; dir = path.Dir(dir) {
		dirty = append(dirty, path.Dir(dir))
	}
	slices.Reverse(dirty)
	for _, dir := range dirty {
		if _, err := s.provide(dir, publicDir); err != nil {
			return err
		}
	}
	if _, err := s.provide(s.Dir, privateDir); err != nil {
		return err
	}
	s.Exists = true
	return s.fs.Sync(dirty)
}

func (s *Store) provide(dir string, node disk.Node) (made bool, err error) {
	if info, err := disk.Stat(s.fs, dir); err != nil || info.Type == disk.Directory {
		return false, err
	}
	if err := s.fs.Make(dir, node, nil); err != nil && !errors.Is(err, fs.ErrExist) {
		return false, fmt.Errorf("making the state folder: %w", err)
	}
	return true, nil
}

// Snapshot is the state, and the two blobs without which it is of no use.
type Snapshot struct {
	State
	// Damage says what was wrong with the folder. State then holds what could be saved.
	Damage string
	// broken says that the blobs may hold originals of which there is no record.
	broken           bool
	raw              []byte
	ledger, manifest []byte
}

// Load reads the state. It is safe without the lock.
func (s *Store) Load() (*Snapshot, error) {
	var previous *Snapshot
	for {
		snapshot, err := s.load()
		// A writer may have replaced the state, and collected its blobs, between two reads.
		if err != nil || snapshot.Damage == "" || previous != nil && bytes.Equal(previous.raw, snapshot.raw) {
			return snapshot, err
		}
		previous = snapshot
	}
}

func (s *Store) load() (*Snapshot, error) {
	raw, err := disk.ReadFile(s.fs, s.path(StateFile))
	snapshot := &Snapshot{raw: raw}
	switch {
	case disk.IsAbsent(err) && !s.wasUsed():
		return snapshot, nil
	case err != nil && !disk.IsAbsent(err):
		return nil, err
	}
	err = json.Unmarshal(raw, &snapshot.State)
	if err := checkFormat(snapshot.Format); err != nil {
		return nil, err
	}
	if err == nil && snapshot.Format == 1 && snapshot.Update == nil {
		err = snapshot.migrateUpdate(raw)
	}
	if err != nil || snapshot.Format < 1 {
		return &Snapshot{State: State{Lost: true}, Damage: StateFile + " is missing or unreadable", broken: true, raw: raw}, nil
	}
	if snapshot.ledger, err = s.readUnlessEmpty(snapshot.Ledger); errors.Is(err, ErrNoBlob) {
		st := &snapshot.State
		st.Current, st.History, st.Ledger, st.Undo, st.Update, st.Lost = 0, nil, "", nil, st.Update.WithoutDeadline(), true
		snapshot.Damage, snapshot.broken = "the record of originals is missing or unreadable", true
		return snapshot, nil
	} else if err != nil || snapshot.Current == 0 {
		return snapshot, err
	}
	if snapshot.manifest, err = s.Read(snapshot.Generation(snapshot.Current).Manifest); errors.Is(err, ErrNoBlob) {
		snapshot.Current, snapshot.Lost, snapshot.Damage, err = 0, true, "the current generation is missing or unreadable", nil
	}
	return snapshot, err
}

// wasUsed tells a folder that lost its state from one that never had any: the state is written before the first blob.
func (s *Store) wasUsed() bool {
	blobs, _ := s.fs.ReadDir(s.path(blobsDir))
	entries, _ := s.fs.ReadDir(s.Dir)
	return len(blobs) > 0 || slices.ContainsFunc(entries, func(name string) bool { return strings.HasPrefix(name, damagedPrefix) })
}

// Begun is when the folder was made, or last started afresh after damage, as a modification time. It is zero if nothing tells.
func (s *Store) Begun() (latest int64) {
	entries, _ := s.fs.ReadDir(s.Dir)
	for _, name := range entries {
		// Neither is written to again.
		if s.path(name) == s.LockPath() || strings.HasPrefix(name, damagedPrefix) {
			info, _ := disk.Stat(s.fs, s.path(name))
			latest = max(latest, info.Modified)
		}
	}
	return latest
}

func (s *Store) readUnlessEmpty(sum string) ([]byte, error) {
	if sum == "" {
		return nil, nil
	}
	return s.Read(sum)
}

// CurrentManifest is the manifest in place. It is empty if there is none.
func (s *Snapshot) CurrentManifest() (Manifest, error) { return decode[Manifest](s.manifest) }

// CurrentLedger is the ledger.
func (s *Snapshot) CurrentLedger() (Ledger, error) { return decode[Ledger](s.ledger) }

// Ready makes the folder fit to be written to. What is in a damaged one is set aside for good, and
// the returned path says where.
func (s *Store) Ready(snapshot *Snapshot, now time.Time) (setAside string, err error) {
	if snapshot.broken {
		setAside = s.path(damagedPrefix + now.UTC().Format("20060102T150405.000000000Z"))
		if err := s.setAside(setAside, snapshot.raw); err != nil {
			return "", fmt.Errorf("setting the damaged state aside: %w", err)
		}
	}
	var dirty []string
	for _, dir := range []string{blobsDir, quarantineDir} {
		if made, err := s.provide(s.path(dir), privateDir); err != nil {
			return "", err
		} else if made {
			dirty = append(dirty, s.Dir)
		}
	}
	want := []byte(strconv.Itoa(Format) + "\n")
	if have, _ := disk.ReadFile(s.fs, s.path(formatFile)); !bytes.Equal(have, want) {
		// Someone else may have made the folder, for all to read.
		if err := errors.Join(s.fs.SetAttributes(s.Dir, privateDir), s.rewrite(s.path(formatFile), want)); err != nil {
			return "", err
		}
		dirty = append(dirty, s.Dir, s.path(formatFile))
	}
	if err = s.fs.Sync(dirty); err == nil && (snapshot.broken || snapshot.raw == nil) {
		if err = s.Save(snapshot.State); err == nil {
			snapshot.broken, snapshot.raw = false, []byte{}
		}
	}
	return setAside, err
}

func (s *Store) setAside(dir string, state []byte) error {
	if _, err := s.provide(dir, privateDir); err != nil {
		return err
	}
	if err := s.rewrite(path.Join(dir, StateFile), state); err != nil {
		return err
	}
	if err := s.fs.Sync([]string{s.Dir}); err != nil {
		return err
	}
	if err := s.fs.Rename(s.path(blobsDir), path.Join(dir, blobsDir)); err != nil && !disk.IsAbsent(err) && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return s.fs.Sync([]string{s.Dir, dir, path.Join(dir, StateFile)})
}

func (s *Store) rewrite(file string, contents []byte) error {
	return s.overwrite(file, bytes.NewReader(contents))
}

// overwrite is not atomic. It is for files that nothing relies on yet.
func (s *Store) overwrite(file string, contents io.Reader) error {
	if err := s.fs.Make(file, privateFile, contents); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := disk.Discard(s.fs, file); err != nil {
		return err
	}
	return s.fs.Make(file, privateFile, contents)
}

// Prepare writes the next state beside the present one. The returned path must be synced before Commit.
func (s *Store) Prepare(next State) (string, error) {
	next.Format = Format
	text, err := json.Marshal(next)
	if err != nil {
		return "", err
	}
	return s.path(nextFile), s.rewrite(s.path(nextFile), append(text, '\n'))
}

// Commit durably puts the prepared state in place.
func (s *Store) Commit() error {
	if err := s.fs.Rename(s.path(nextFile), s.path(StateFile)); err != nil {
		return err
	}
	return s.Sync()
}

// Sync makes the state that is in place durable.
func (s *Store) Sync() error { return s.fs.Sync([]string{s.Dir}) }

// Save replaces the state, for changes that touch nothing else.
func (s *Store) Save(next State) error {
	file, err := s.Prepare(next)
	if err == nil {
		err = s.fs.Sync([]string{file})
	}
	if err == nil {
		err = s.Commit()
	}
	if err != nil {
		return fmt.Errorf("saving the host's state: %w", err)
	}
	return nil
}
