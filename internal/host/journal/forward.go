package journal

import (
	"context"
	"errors"
	"io"
	"path"
	"syscall"

	"github.com/nodetend/nodetend/internal/host/disk"
)

// ErrChanged means that another program changed a path after it was looked at. Looking again cures it.
var ErrChanged = errors.New("another program changed it meanwhile")

// StepError is the failure of one step.
type StepError struct {
	Path string
	Err  error
}

func (e *StepError) Error() string {
	var errno syscall.Errno
	if errors.As(e.Err, &errno) {
		return "writing " + e.Path + ": " + errno.Error() // The temporary name would only confuse.
	}
	return "writing " + e.Path + ": " + e.Err.Error()
}

func (e *StepError) Unwrap() error { return e.Err }

// Source gives the bytes that have a sum.
type Source func(sum string) (io.ReadCloser, error)

// Stage makes every new node under a temporary name. It returns the paths that must be synced before
// Swap, so that the caller can sync its own in the same batch.
func (t *Transaction) Stage(ctx context.Context, source Source) (dirty []string, err error) {
	dirty = t.directories()
	stagedAs := map[string]string{}
	// Hard links go last, because they may be links to files that are staged here.
	for _, hardLinks := range []bool{false, true} {
		for i, s := range t.Steps {
			if s.removes() || s.InPlace() || hardLinks != (s.After.Type == disk.File && s.After.Target != "") {
				continue
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			staged, displaced := t.temporary(i)
			if t.ridesAlong(s) {
				staged = path.Join(stagedAs[path.Dir(s.Path)], path.Base(s.Path))
			}
			err := t.make(staged, s.After, source, stagedAs)
			if err == nil && !s.adds() {
				err = t.keep(s, displaced)
				if s.Before.Type == disk.File {
					dirty = append(dirty, displaced)
				}
			}
			if err != nil {
				return nil, &StepError{s.Path, err}
			}
			stagedAs[s.Path], dirty = staged, append(dirty, staged)
		}
	}
	return dirty, nil
}

func (t *Transaction) make(staged string, node disk.Node, source Source, stagedAs map[string]string) error {
	switch {
	case node.Type != disk.File:
		return t.fs.Make(staged, node, nil)
	case stagedAs[node.Target] != "":
		return t.fs.Link(stagedAs[node.Target], staged)
	case node.Target != "":
		return t.fs.Link(node.Target, staged)
	}
	contents, err := source(node.Sum)
	if err != nil {
		return err
	}
	defer contents.Close()
	return t.fs.Make(staged, node, contents)
}

// keep gives the node that a step replaces a second name, or a copy on filesystems without hard links.
func (t *Transaction) keep(s Step, displaced string) error {
	err := t.fs.Link(s.Path, displaced)
	if s.Before.Type == disk.File && (errors.Is(err, syscall.EPERM) || errors.Is(err, errors.ErrUnsupported)) {
		var contents io.ReadCloser
		if contents, err = t.fs.Open(s.Path); err == nil {
			defer contents.Close()
			err = t.fs.Make(displaced, s.Before, contents)
		}
	}
	if disk.IsAbsent(err) {
		return ErrChanged
	}
	return err
}

// Swap puts the staged nodes in place, durably.
func (t *Transaction) Swap() error {
	freed := map[string]bool{}
	for i, s := range t.Steps {
		if t.ridesAlong(s) {
			continue
		}
		// Were the two changes to one name to reach the disk out of order, the old node would be lost.
		if freed[s.Path] {
			if err := t.fs.Sync(t.directories()); err != nil {
				return err
			}
			clear(freed)
		}
		if err := t.swap(i, s); err != nil {
			return &StepError{s.Path, err}
		}
		if s.removes() {
			freed[s.Path] = true
		}
	}
	return t.fs.Sync(t.directories())
}

func (t *Transaction) swap(i int, s Step) error {
	// What a step replaces is kept whatever it holds, but a step that adds has kept nothing.
	if s.Shared && !s.InPlace() || s.adds() {
		if found, err := disk.Inspect(t.fs, s.Path); err != nil {
			return err
		} else if !found.Matches(s.Before) {
			return ErrChanged
		}
	}
	staged, displaced := t.temporary(i)
	var err error
	switch {
	case s.InPlace():
		err = t.fs.SetAttributes(s.Path, s.After)
	case s.removes():
		err = t.fs.Rename(s.Path, displaced)
	default:
		err = t.fs.Rename(staged, s.Path)
	}
	if disk.IsAbsent(err) {
		return ErrChanged
	}
	return err
}
