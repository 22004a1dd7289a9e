package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/pkgmgr"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
)

// trial is a new kernel's way to being the default. Until then every boot but its one has the Fallback.
type trial struct {
	Fallback       string `json:"fallback,omitempty"`
	Release        string `json:"release,omitempty"`
	Phase          phase  `json:"phase,omitempty"`
	UndoGeneration int    `json:"undoGeneration,omitempty"`
}

var noTrial trial

// phase is what happens next to a trial. It is part of the stored format.
type phase string

const (
	toStage   phase = "stage"
	toBoot    phase = "boot"
	toVerify  phase = "verify"
	toConfirm phase = "confirm"
	// toLift is for a trial that is called off, and failed for one whose kernel stays installed and must not be booted.
	toLift phase = "lift"
	failed phase = "failed"
)

// kernel is the packages of one release.
type kernel struct {
	Release  string        `json:"release"`
	Packages []pkgmgr.Step `json:"packages"`
}

func isKernelImage(name string) bool {
	return pkgmgr.OfOneKernel(name) && (strings.HasPrefix(name, "linux-image-") || strings.HasSuffix(name, "-core") && !strings.Contains(name, "-modules"))
}

// releases lists the kernels in /boot.
func releases(fsys disk.FS) (found []string) {
	names, _ := fsys.ReadDir("/boot") // A host without the folder has none.
	for _, name := range names {
		if release, is := strings.CutPrefix(name, "vmlinuz-"); is && !strings.Contains(release, "rescue") {
			found = append(found, release)
		}
	}
	return found
}

// sizeOfAKernel is what the largest one takes in /boot, and half again for the making of its initial RAM disk.
func sizeOfAKernel(fsys disk.FS, root string) (largest int64) {
	entries, _ := os.ReadDir(filepath.Join(root, "boot")) // As in releases.
	for _, release := range releases(fsys) {
		var size int64
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && strings.Contains(entry.Name(), release) {
				size += info.Size()
			}
		}
		largest = max(largest, size*3/2)
	}
	return largest
}

// runningRelease is empty where no kernel runs.
func runningRelease(system resource.System) string {
	if proc := system.Proc(); proc != nil {
		release, _ := proc.Sysctl("kernel/osrelease")
		return strings.TrimSpace(release)
	}
	return ""
}

// planTrial gives the kernel that a transaction has brought its one boot. One that is the host's no longer ends its trial.
func (j *job) planTrial(t transaction) {
	now := releases(j.p.FS)
	added := slices.DeleteFunc(slices.Clone(now), func(release string) bool { return slices.Contains(t.Releases, release) })
	j.Kernels = slices.DeleteFunc(j.Kernels, func(k kernel) bool { return !slices.Contains(now, k.Release) })
	switch {
	case len(added) > 0 && j.p.System.OS().Kernels != nil:
		release := slices.MaxFunc(added, func(a, b string) int { return pkgversion.Compare(pkgversion.RPM, a, b) })
		j.Trial = trial{j.Trial.Fallback, release, toStage, j.p.UndoGeneration()}
		if !slices.Contains(now, j.Trial.Fallback) {
			j.Trial.Fallback = ""
		}
		own := slices.DeleteFunc(slices.Clone(t.Steps), func(s pkgmgr.Step) bool { return !s.Adds() || !pkgmgr.OfOneKernel(s.Name) })
		if len(added) == 1 {
			j.Kernels = append(j.Kernels, kernel{release, own})
		}
	case j.Trial != noTrial && !slices.Contains(now, j.Trial.Release):
		j.Trial.Release, j.Trial.Phase = "", toLift
	}
}

func (t *trial) stage(ctx context.Context, r *resource.Run) error {
	loader := r.System.OS().Kernels
	if loader == nil {
		return resource.ErrOffline
	}
	if err := loader.BootOnce(ctx, t.Fallback, t.Release); err != nil {
		return r.Fail(t.UndoGeneration, fmt.Errorf("giving kernel %s its one boot: %w", t.Release, err))
	}
	t.Phase = toBoot
	return nil
}

// needsAnotherBoot reports that the kernel has had its one boot, and that an update on top of its own reboots before either is confirmed.
func (t trial) needsAnotherBoot(state store.State) bool {
	return t.Phase == toConfirm && state.Update.Provisional() && resource.OwesReboot(state)
}

func (t *trial) verify(r *resource.Run) error {
	running := runningRelease(r.System)
	if running == t.Release {
		t.Phase = toConfirm
		return nil
	}
	t.Phase = failed
	return r.Fail(t.UndoGeneration, fmt.Errorf("the host runs kernel %s and not the new %s: either that did not boot, and the host fell back, or the boot loader has another default; see the console's log", running, t.Release))
}

func (t trial) lift(ctx context.Context, r *resource.Run) error {
	loader := r.System.OS().Kernels
	if loader == nil {
		return resource.ErrOffline
	}
	if err := loader.Unpin(ctx, t.Release); err != nil {
		return fmt.Errorf("setting the default kernel: %w", err)
	}
	return nil
}

// pruneKernels removes the kernels that nodetend installed, but for some, so that /boot does not fill up. A failure stops nothing.
func pruneKernels(ctx context.Context, r *resource.Run, kept *record, but ...string) {
	if err := prune(ctx, r, kept, but); err != nil {
		r.Warn("old kernels stay installed: " + err.Error())
	}
}

func prune(ctx context.Context, r *resource.Run, kept *record, but []string) error {
	manifest, err := r.Stored.CurrentManifest()
	wanted, wantedErr := byName(manifest)
	m, openErr := open(r.FS, r.Root, r.System, r.Log)
	if err := errors.Join(err, wantedErr, openErr); err != nil {
		return err
	}
	have, err := m.Installed(ctx)
	var request pkgmgr.Request
	for _, k := range kept.Kernels {
		for _, s := range k.Packages {
			if p, installed := have.Find(s.Name, s.To); installed && !p.Held && !slices.Contains(but, k.Release) && wanted[s.Name].Version == "" &&
				(wanted[s.Name].allows(m.Format(), "") || m.Format() == pkgversion.RPM) {
				request.Remove = append(request.Remove, pkgmgr.Wish{Name: s.Name, Build: s.To})
			}
		}
	}
	if err != nil || request.Empty() || m.Holder() != "" {
		return err
	}
	w, err := m.Workspace(ctx, true, nil)
	if err != nil {
		return err
	}
	defer w.Close()
	steps, err := w.Solve(ctx, have, request)
	if i := slices.IndexFunc(steps, func(s pkgmgr.Step) bool {
		return !slices.Contains(request.Remove, pkgmgr.Wish{Name: s.Name, Build: s.From})
	}); i >= 0 {
		return fmt.Errorf("%s needs them", steps[i].Name)
	} else if err != nil {
		return err
	}
	// If this is cut short, it is finished as a way back would be.
	kept.Back, kept.Kernels = steps, slices.DeleteFunc(kept.Kernels, func(k kernel) bool { return !slices.Contains(but, k.Release) })
	i := &installer{r, *kept, m, folder(r.Store)}
	defer func() { *kept = i.record }()
	return i.goBack(ctx)
}
