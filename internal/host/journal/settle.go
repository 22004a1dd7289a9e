package journal

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/nodetend/nodetend/internal/host/disk"
)

// Rescue durably keeps a copy of a node that another program wrote at path while the transaction
// was open, and that is about to go. The node is now found at foundAt.
type Rescue func(path, foundAt string, node disk.Node) error

// Finish drops the displaced nodes of a committed transaction. It can be run again after any crash.
func (t *Transaction) Finish(rescue Rescue) error {
	var dirty []string
	for i, s := range t.Steps {
		if s.InPlace() || s.adds() && s.After.Target == "" {
			continue
		}
		staged, displaced := t.temporary(i)
		// Renaming one name of a file over another leaves both.
		err := disk.Discard(t.fs, staged)
		if err == nil {
			err = t.drop(s, displaced, rescue)
		}
		if err != nil {
			return &StepError{s.Path, err}
		}
		dirty = append(dirty, t.shelter(s.Path))
	}
	return t.fs.Sync(dirty)
}

func (t *Transaction) drop(s Step, displaced string, rescue Rescue) error {
	found, err := t.inspect(displaced, s.Before)
	if err != nil || found.Type == disk.Absent {
		return err
	}
	if found.Type != disk.Directory && !found.Matches(s.Before) {
		if err := rescue(s.Path, displaced, found); err != nil {
			return err
		}
	}
	err = disk.Discard(t.fs, displaced)
	if !errors.Is(err, syscall.ENOTEMPTY) {
		return err
	}
	// Someone put something in the directory at the last moment. It goes back if it can, and is kept in any case.
	if now, err := disk.Stat(t.fs, s.Path); err == nil && now.Type == disk.Absent {
		_ = t.fs.Rename(displaced, s.Path)
	}
	return nil
}

// inspect takes a file that an ordinary user may not read, by its own mode, to hold what is expected.
func (t *Transaction) inspect(name string, expected disk.Node) (disk.Node, error) {
	found, err := disk.Inspect(t.fs, name)
	if errors.Is(err, fs.ErrPermission) && found.Type == disk.File {
		found.Sum, err = expected.Sum, nil
	}
	return found.Node, err
}

// Undo puts back what a transaction displaced, however far it got. It can be run again after any crash.
func (t *Transaction) Undo(rescue Rescue) error {
	freed := map[string]bool{}
	for i := len(t.Steps) - 1; i >= 0; i-- {
		s := t.Steps[i]
		if freed[s.Path] {
			if err := t.fs.Sync(t.directories()); err != nil {
				return err
			}
			clear(freed)
		}
		if err := t.undo(i, s, rescue); err != nil {
			return &StepError{s.Path, err}
		}
		freed[s.Path] = s.adds()
	}
	return t.fs.Sync(t.directories())
}

func (t *Transaction) undo(i int, s Step, rescue Rescue) error {
	if s.InPlace() {
		found, err := disk.Stat(t.fs, s.Path)
		if err != nil || found.Type != s.Before.Type || found.Matches(s.Before) {
			return err
		}
		return t.fs.SetAttributes(s.Path, s.Before)
	}
	staged, displaced := t.temporary(i)
	found, err := t.inspect(s.Path, s.After)
	if err != nil {
		return err
	}
	waiting, err := disk.Stat(t.fs, staged)
	if err != nil {
		return err
	}
	kept, err := disk.Stat(t.fs, displaced)
	if err != nil {
		return err
	}
	swapped := waiting.Type == disk.Absent
	switch {
	case s.adds():
		err = t.takeBack(s, found, swapped)
	case kept.Type != disk.Absent && swapped && (s.removes() || !found.Matches(s.Before)):
		return t.putBack(s, displaced, found, rescue)
	default:
		err = disk.Discard(t.fs, displaced)
	}
	if err != nil {
		return err
	}
	return disk.RemoveAll(t.fs, staged)
}

// takeBack removes a node that a step added. What someone else put there stays.
func (t *Transaction) takeBack(s Step, found disk.Node, swapped bool) error {
	if !swapped || !found.Matches(s.After) {
		return nil
	}
	if err := disk.Discard(t.fs, s.Path); !errors.Is(err, syscall.ENOTEMPTY) {
		return err
	}
	return nil
}

func (t *Transaction) putBack(s Step, displaced string, found disk.Node, rescue Rescue) error {
	if found.Type == disk.Directory {
		return nil // It holds someone else's files. The old node stays under its temporary name.
	}
	if found.Type != disk.Absent && !found.Matches(s.After) {
		if err := rescue(s.Path, s.Path, found); err != nil {
			return err
		}
	}
	if s.Before.Type == disk.Directory {
		if err := disk.Discard(t.fs, s.Path); err != nil {
			return err
		}
	}
	if err := t.fs.Rename(displaced, s.Path); disk.IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	// A file that was written in place is one file under both names, and the rename left both.
	return disk.Discard(t.fs, displaced)
}
