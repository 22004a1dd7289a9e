package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/nodetend/nodetend/internal/host/pkgmgr"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// installer is the effects of one step of the kind.
type installer struct {
	*resource.Run
	record
	m   *pkgmgr.Manager
	dir string
}

func newInstaller(r *resource.Run) (*installer, error) {
	kept, err := records.Kept(*r.State)
	m, openErr := open(r.FS, r.Root, r.System, r.Log)
	return &installer{r, kept, m, folder(r.Store)}, errors.Join(err, openErr)
}

func (i *installer) save() error {
	keep(i.State, i.record)
	return i.Save()
}

// begin records a transaction, and installs it.
func begin(ctx context.Context, r *resource.Run, t transaction) error {
	i, err := newInstaller(r)
	if err != nil {
		return err
	}
	before := i.m.Stamp()
	if err := i.m.Await(ctx, i.dir); err != nil {
		return err
	} else if i.m.Stamp() != before {
		return resource.ErrOutdated
	}
	release, loader := runningRelease(r.System), r.System.OS().Kernels
	t.Pinned = loader != nil && i.Trial.Phase == "" && slices.Contains(t.Releases, release) &&
		slices.ContainsFunc(t.Steps, func(s pkgmgr.Step) bool { return disruption.IsKernel(s.Name) && s.Adds() })
	if i.Open = &t; t.Pinned {
		i.Trial = trial{Fallback: release}
	}
	if err := i.save(); err != nil {
		return err
	}
	// A later try asks the repositories again.
	for _, file := range solutionFiles(r.Root, i.dir) {
		err = errors.Join(err, os.Remove(file))
	}
	if err == nil && t.Pinned {
		err = loader.Pin(ctx, release)
	}
	if err != nil {
		return err
	}
	r.Log.Info("installing", "packages", len(t.Steps))
	err = r.KeepingFiles(func() error {
		if err := stopLeaving(ctx, r, i.m, t.Steps); err != nil {
			return err
		}
		return i.m.Install(ctx, i.dir, t.Steps)
	})
	if err != nil {
		return err
	}
	return i.finish(ctx)
}

func (i *installer) finish(ctx context.Context) error {
	if err := i.reload(ctx); err != nil {
		return err
	}
	i.Open.Done = true
	i.trim()
	return i.save()
}

func (i *installer) reload(ctx context.Context) error {
	if err := i.System.DaemonReload(ctx); !errors.Is(err, resource.ErrOffline) {
		return err
	}
	return nil
}

// trim only frees space, so its failure is no reason to fail.
func (i *installer) trim() {
	if err := trim(i.Root, i.dir, i.m, i.record); err != nil {
		i.Run.Log.Warn("could not remove the packages that are no longer needed", "error", err)
	}
}

// Settle deals with a transaction that no generation has followed. One that is for the given operation, and that ran to
// its end, stays for the next plan to find. Any other is taken back.
func (Kind) Settle(ctx context.Context, r *resource.Run, operation string) error {
	i, err := newInstaller(r)
	if err != nil {
		return err
	}
	t := i.Open
	if t == nil && len(i.Back) > 0 {
		return i.goBack(ctx)
	} else if t == nil {
		return nil
	}
	if err := i.m.Await(ctx, i.dir); err != nil {
		return err
	}
	if t.For == operation && t.Done {
		return nil
	} else if t.For == operation && i.m.Conclude(ctx, i.dir, t.Steps) == nil {
		return i.finish(ctx)
	}
	if t.Pinned {
		i.Trial.Phase = toLift
	}
	i.Open, i.Back, i.Unfinished = nil, pkgmgr.Reversed(t.Steps), !t.Done
	if err := i.save(); err != nil {
		return err
	}
	return i.goBack(ctx)
}

// Apply takes the way back, or gives a new kernel its one boot.
func (Kind) Apply(ctx context.Context, r *resource.Run) error {
	i, err := newInstaller(r)
	if err == nil && len(i.Back) > 0 {
		err = i.goBack(ctx)
	}
	if err != nil || i.Trial.Phase != toStage && !i.Trial.needsAnotherBoot(*r.State) {
		return err
	}
	err = i.Trial.stage(ctx, r)
	keep(r.State, i.record)
	return err
}

// goBack needs no network. One that fails is not tried again: that would stop every later update, and undo the administrator's repair.
func (i *installer) goBack(ctx context.Context) error {
	if err := i.m.Await(ctx, i.dir); err != nil {
		return err
	}
	have, err := i.m.Installed(ctx)
	if err != nil {
		return err
	}
	steps := slices.DeleteFunc(slices.Clone(i.Back), func(s pkgmgr.Step) bool {
		if !s.Removes() && !isFile(i.FS, path.Join(i.dir, i.m.FileName(s.Name, s.To))) {
			if !have.Shows(s) {
				i.Warn(fmt.Sprintf("%s cannot go back to %s, whose file is no longer kept", subject(s.Name), s.To.Version))
			}
			return true
		}
		// A third version is the administrator's doing.
		return !pkgmgr.OfOneKernel(s.Name) && len(have.Named(s.Name)) > 0 &&
			!slices.ContainsFunc(have.Named(s.Name), func(p pkgmgr.Package) bool { return p.Build == s.From || p.Build == s.To })
	})
	i.Run.Log.Warn("taking packages back", "packages", len(steps))
	unfinished := i.Unfinished
	if i.Unfinished = true; !unfinished {
		if err := i.save(); err != nil {
			return err
		}
	}
	failure := i.KeepingFiles(func() error {
		if err := stopLeaving(ctx, i.Run, i.m, steps); err != nil {
			i.Warn(err.Error())
		}
		return i.m.Restore(ctx, i.dir, steps, unfinished)
	})
	if have, err = i.m.Installed(ctx); err != nil || failure != nil && (ctx.Err() != nil || errors.Is(failure, desired.ErrUnavailable)) {
		return fmt.Errorf("taking the packages back: %w", errors.Join(failure, err))
	} else if failure != nil {
		failure = fmt.Errorf("not every package is back at its earlier version: %w", errors.Join(failure, i.m.Sound(have)))
	}
	if err := i.reload(ctx); err != nil {
		return err
	}
	if i.System.Live() {
		if i.Start, err = shippedUnits(ctx, i.m, have, steps); err != nil {
			return err
		}
	}
	i.Back, i.Unfinished = nil, false
	i.trim()
	return errors.Join(failure, i.save())
}
