// Package packages is the resource of apt's and dnf's packages.
//
// Packages come before an update's files, which may need their users, units and configuration files. So a plan that has
// packages to change gives the host a Prelude. That records a transaction and installs, and the host plans again. The
// second plan finds the transaction, reports it as its changes, and ties it to the generation.
package packages

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/pkgmgr"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Kind is packages.
type Kind struct{ resource.Defaults }

func open(fsys disk.FS, root string, system resource.System, log *slog.Logger) (*pkgmgr.Manager, error) {
	return pkgmgr.Open(pkgmgr.Host{FS: fsys, Root: root, Jobs: system.OS().Jobs, Log: log})
}

// Compile records the config's packages, and those of its extensions.
func (Kind) Compile(p *resource.Plan, wanted *desired.Config) {
	if len(wanted.Packages)+len(wanted.OS.Extensions) == 0 {
		return
	}
	m, err := open(p.FS, p.Root, p.System, nil)
	if err != nil {
		for _, pkg := range wanted.Packages {
			p.Unsupported("spec.packages", pkg.Origin, err.Error())
		}
		if len(wanted.OS.Extensions) > 0 {
			p.Unsupported("spec.extensions", wanted.OS.ExtensionsOrigin, err.Error())
		}
		return
	}
	list := entriesOf(wanted.Packages, m.Format())
	for _, extension := range wanted.OS.Extensions {
		names := desired.ExtensionPackages(extension, m.Format())
		if len(names) == 0 {
			p.Unsupported("spec.extensions", wanted.OS.ExtensionsOrigin, extension+" has no match among this host's packages, which a HostConfig can name instead")
		}
		for _, name := range names {
			if i := slices.IndexFunc(list, func(e entry) bool { return e.Name == name }); i < 0 {
				list = append(list, entry{Name: name, State: v1alpha1.PackagePresent, Origin: wanted.OS.ExtensionsOrigin})
			} else if list[i].State == v1alpha1.PackageAbsent {
				p.Refuse("package "+name, list[i].Origin, "it is to be absent, and the extension %s needs it; drop one of the two", extension)
			} else {
				list[i].State = v1alpha1.PackagePresent
			}
		}
	}
	if len(list) > 0 {
		records.Want(&p.Layout.Manifest, list)
	}
}

func entriesOf(packages []desired.Package, format pkgversion.Format) (list []entry) {
	for _, pkg := range packages {
		list = append(list, entry{pkg.Name, pkg.State, pkg.Version, pkg.Patch(format), pkg.Origin})
	}
	return list
}

// Patch adds patches to a manifest, but for the packages that it pins or has absent.
func Patch(p *resource.Plan, manifest store.Manifest, patches []desired.Package) store.Manifest {
	m, err := open(p.FS, p.Root, p.System, nil)
	list, decodeErr := records.Wanted(manifest)
	if p.Fail(errors.Join(err, decodeErr)) {
		return manifest
	}
	for _, patch := range entriesOf(patches, m.Format()) {
		if i := slices.IndexFunc(list, func(e entry) bool { return e.Name == patch.Name }); i < 0 {
			list = append(list, patch)
		} else if !list[i].fixed() {
			list[i].Patch = patch.Patch
		}
	}
	manifest = manifest.WithOwnResources()
	records.Want(&manifest, list)
	return manifest
}

// fixed reports whether no patch may change the package.
func (e entry) fixed() bool { return e.Version != "" || e.State == v1alpha1.PackageAbsent }

// Pinned names the packages that a generation pins or has absent.
func Pinned(manifest store.Manifest) (names []string, err error) {
	list, err := records.Wanted(manifest)
	for _, e := range list {
		if e.fixed() {
			names = append(names, e.Name)
		}
	}
	return names, err
}

// Changed reports whether nodetend has a record of changing the host's packages.
func Changed(state store.State) bool {
	_, has := state.Resources[records.Name]
	return has
}

// Prepare solves, and downloads both ways.
func (Kind) Prepare(ctx context.Context, p *resource.Preparation) error {
	if !Changed(p.State.State) && len(p.Wanted.Packages)+len(p.Wanted.OS.Extensions) == 0 {
		return nil
	}
	m, err := open(p.FS, p.Root, p.System, p.Log)
	if err != nil {
		return nil // Compile says why.
	}
	report := func(activity string) {
		if p.Progress != nil {
			p.Progress(resource.Progress{Activity: activity, Total: -1})
		}
	}
	for {
		draft, err := p.Draft(ctx)
		if err != nil || len(draft.Problems) > 0 {
			return err // The plan will refuse it too.
		}
		j, err := newJob(ctx, draft, m)
		if err != nil || j.Open != nil || j.request.Empty() && len(j.optional) == 0 {
			return err
		}
		// What another program is installing changes the answer.
		if m.Holder() != "" {
			err := m.AwaitLock(ctx, func(holder string) { report("the package manager's lock, which " + holder + " holds") })
			if err != nil {
				return err
			}
			continue
		}
		j.holder, j.report = p.Holder, report
		_, err = j.solution(ctx)
		p.Problems = append(p.Problems, j.refusals.Problems...)
		return err
	}
}

// Plan gives the host a Prelude for what is to change or, once that has run, ties its transaction to the generation.
func (Kind) Plan(ctx context.Context, p *resource.Plan) {
	_, wanted := p.Layout.Manifest.Resources[records.Name]
	if !Changed(p.State) && !wanted || p.For == "" {
		return
	}
	m, err := open(p.FS, p.Root, p.System, p.Log)
	if err != nil {
		p.Warn("the packages are left as they are: %v", err)
		return
	}
	j, err := newJob(ctx, p, m)
	if p.Fail(err) {
		return
	}
	if j.Open != nil {
		j.adopt(ctx)
	} else if len(p.Problems) == 0 {
		j.plan(ctx)
	}
	if p.Purpose == resource.Release {
		j.record = record{Trial: j.Trial, Released: true}
	}
	keep(&p.Next, j.record)
}

// Pending is the step that was kept. The default kernel is released without waiting for a confirmation, where no new one needs it.
func (Kind) Pending(state store.State) resource.Step {
	due := records.Pending(state)
	if due == resource.Waiting {
		if r, _ := records.Kept(state); r.due() == resource.ToCommit && r.Trial.Phase == toLift { // Commit reports a record that cannot be read.
			return resource.ToCommit
		} else if r.Trial.needsAnotherBoot(state) {
			return resource.ToApply
		}
	}
	return due
}

// Verify checks that a new kernel runs, and starts what new packages have enabled.
func (Kind) Verify(ctx context.Context, r *resource.Run) error {
	kept, err := records.Kept(*r.State)
	if err != nil {
		return err
	}
	defer func() { keep(r.State, kept) }()
	if kept.Trial.Phase == toVerify {
		if err := kept.Trial.verify(r); err != nil {
			return err
		}
	}
	startEnabled(ctx, r, kept.Start)
	kept.Start = nil
	return nil
}

// Booted has every boot checked until a new kernel is the default.
func (Kind) Booted(state *store.State) {
	kept, err := records.Kept(*state)
	if err != nil || kept.due() == resource.Settled {
		return
	}
	if kept.Start = nil; kept.Trial.Phase == toBoot || kept.Trial.Phase == toConfirm {
		kept.Trial.Phase = toVerify
	}
	keep(state, kept)
}

// Commit makes a new kernel the default.
func (Kind) Commit(ctx context.Context, r *resource.Run) error {
	kept, err := records.Kept(*r.State)
	if err != nil {
		return err
	}
	if trial := kept.Trial; trial.Phase == toConfirm || trial.Phase == toLift {
		if err := trial.lift(ctx, r); err != nil {
			return err
		}
		kept.Trial = noTrial
		if keep(r.State, kept); trial.Phase == toConfirm {
			if err := r.Save(); err != nil {
				return err
			}
			pruneKernels(ctx, r, &kept, trial.Release, trial.Fallback)
		}
	}
	if kept.Released {
		kept.Released = false
		err = errors.Join(disk.RemoveAll(r.FS, folder(r.Store)), removeCache(r.FS))
	}
	keep(r.State, kept)
	return err
}

// Revert leads back past the transactions of the generations that are taken back.
func (Kind) Revert(r *resource.Reversal) {
	kept, err := records.Kept(r.State)
	first := slices.IndexFunc(kept.Log, func(t transaction) bool { return t.Generation > r.State.Undo.Generation })
	if err != nil || first < 0 {
		return
	}
	undone := kept.Log[first:]
	kept.Back = net([]transaction{{Steps: kept.Back}, {Steps: pkgmgr.Reversed(net(undone))}})
	kept.Brought, kept.Log, kept.Start = undone[0].Brought, kept.Log[:first], nil
	if t := &kept.Trial; t.Phase != "" && t.UndoGeneration == r.State.Undo.Generation {
		kept.Kernels = slices.DeleteFunc(kept.Kernels, func(k kernel) bool { return k.Release == t.Release })
		t.Release, t.Phase = "", toLift
	}
	keep(r.Next, kept)
}

func subject(name string) string { return "package " + name }

// describe gives a step's versions for a plan.
func describe(s pkgmgr.Step) (disruption.Op, string) {
	switch {
	case s.Adds():
		return disruption.Add, s.To.Version
	case s.Removes():
		return disruption.Remove, s.From.Version
	}
	return disruption.Modify, fmt.Sprintf("%s to %s", s.From.Version, s.To.Version)
}
