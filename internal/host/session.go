package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/journal"
	"github.com/nodetend/nodetend/internal/host/store"
)

// session is one operation: it holds the lock, and the state as it is on disk.
type session struct {
	*Host
	store *store.Store
	// stored is what was last loaded, and state what the operation has made of it.
	stored *store.Snapshot
	state  store.State
	// saved is state as it was last seen on disk, encoded.
	saved    string
	recovery Recovery
	unlock   func()
}

// Recovery is what became of a transaction that was cut short.
type Recovery string

// The outcomes of recovery.
const (
	NothingToRecover Recovery = "none"
	Finished         Recovery = "finished"
	RolledBack       Recovery = "undone"
)

// begin waits for the lock, and leaves the host wholly old or wholly new. Where there is no state folder it makes none.
func (h *Host) begin(ctx context.Context) (*session, error) {
	select {
	case h.turn <- struct{}{}:
	default:
		select {
		case h.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	s := &session{Host: h, unlock: func() {}}
	var err error
	if s.store, err = store.Find(h.fs); err == nil {
		err = s.enter(ctx)
	}
	if err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}

func (s *session) enter(ctx context.Context) error {
	if !s.store.Exists {
		s.stored, s.saved, s.recovery = &store.Snapshot{}, encode(store.State{}), NothingToRecover
		return nil
	}
	unlock, err := s.await(ctx, s.store.LockPath(), disk.WholeFile)
	if err != nil {
		return err
	}
	s.unlock = unlock
	// Whoever held the lock may have been a later release.
	if s.store, err = store.Find(s.fs); err != nil {
		return err
	}
	if s.recovery, err = s.settle(); err != nil {
		return fmt.Errorf("recovering from an update that was cut short: %w", err)
	}
	if s.recovery != NothingToRecover {
		s.log.Warn("an update was cut short", "outcome", s.recovery)
	}
	return nil
}

func (s *session) await(ctx context.Context, file string, kind disk.LockKind) (func(), error) {
	const pause, patience = 10 * time.Millisecond, 100
	for tries := 0; ; tries++ {
		unlock, err := s.fs.TryLock(file, kind)
		if !errors.Is(err, disk.ErrLocked) {
			return unlock, err
		}
		if tries == patience {
			s.log.Info("waiting for another process to release its lock", "lock", file)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for the lock %s: %w", file, ctx.Err())
		}
	}
}

func (s *session) end() {
	s.unlock()
	<-s.turn
}

// create makes and locks the state folder. Another process may have got there first, so the state is read afresh.
func (s *session) create(ctx context.Context) error {
	if s.store.Exists {
		return nil
	}
	if err := s.store.Create(); err != nil {
		return err
	}
	return s.enter(ctx)
}

func (s *session) load() (err error) {
	if s.stored, err = s.store.Load(); err != nil {
		return err
	}
	s.state, s.saved = s.stored.State, encode(s.stored.State)
	return nil
}

func encode(state store.State) string {
	state.Format = store.Format
	text, _ := json.Marshal(state) // Notes that are no JSON fail when they are saved.
	return string(text)
}

// settle loads the state, and ends the journal's transaction as the state says: the one way out of a
// transaction, whether it succeeded, failed or died.
func (s *session) settle() (Recovery, error) {
	if err := s.load(); err != nil {
		return "", err
	}
	open, err := journal.Read(s.fs, s.store.JournalPath())
	if errors.Is(err, journal.ErrDamaged) {
		return RolledBack, disk.Discard(s.fs, s.store.JournalPath())
	} else if err != nil || open == nil {
		return NothingToRecover, err
	}
	if open.ID == s.state.Transaction {
		// The commit must be durable before the way back is destroyed.
		if err := s.store.Sync(); err != nil {
			return Finished, err
		}
		if err := open.Finish(s.rescue); err != nil {
			return Finished, err
		}
		return Finished, open.Close()
	}
	if err := open.Undo(s.rescue); err != nil {
		return RolledBack, err
	}
	s.collect()
	return RolledBack, open.Close()
}

// collect only frees space, so its failure is no reason to fail.
func (s *session) collect() {
	if err := s.store.Collect(s.stored); err != nil {
		s.log.Warn("could not remove unused blobs", "error", err)
	}
}

func (s *session) rescue(path, foundAt string, node disk.Node) error {
	if node.Type != disk.File && node.Type != disk.Symlink {
		return nil
	}
	id, err := s.store.NextEntryID()
	if err != nil {
		return err
	}
	entry := store.Entry{ID: id, Path: path, Time: s.now(), Reason: "changed while an update was under way", Node: node}
	// Without them the bytes are still worth keeping.
	entry.Extended, _ = s.fs.Extended(foundAt)
	dirty, err := s.store.Quarantine(entry, foundAt)
	if err != nil {
		return err
	}
	return s.fs.Sync(dirty)
}

func (s *session) now() time.Time { return s.clock.Now().UTC() }

// ready comes before every write.
func (s *session) ready() error {
	s.refreshRecovery()
	setAside, err := s.store.Ready(s.stored, s.now())
	if setAside != "" {
		s.log.Warn("the state folder was damaged; what it held is kept", "damage", s.stored.Damage, "keptIn", setAside)
	}
	return err
}

// save stores the state, if it has changed.
func (s *session) save() error {
	text := encode(s.state)
	if text == s.saved || !s.store.Exists {
		return nil
	}
	if err := s.ready(); err != nil {
		return err
	}
	if err := s.store.Insist(func() error { return s.store.Save(s.state) }); err != nil {
		return err
	}
	s.state.Format = store.Format
	s.saved, s.stored.State = text, s.state
	return nil
}

// amend changes the state and nothing else.
func (h *Host) amend(edit func(*store.State)) error {
	ctx := context.Background()
	s, err := h.begin(ctx)
	if err != nil {
		return err
	}
	defer s.end()
	if edit(&s.state); encode(s.state) == s.saved {
		return nil
	}
	if err := s.create(ctx); err != nil {
		return err
	}
	edit(&s.state)
	return s.save()
}
