package packages

import (
	"context"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/pkgmgr"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/resource/service"
	"github.com/nodetend/nodetend/internal/host/system/proc"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

var (
	unitFile      = regexp.MustCompile(`^(?:/usr)?/lib/systemd/system/([^/@]+\.(?:service|socket|timer|path))$`)
	sharedLibrary = regexp.MustCompile(`\.so(\.\d+)*$`)
	// passing are the logins and the jobs. They end by themselves, and a restart would end a session or this very update, or do a boot's work again.
	passing = regexp.MustCompile(`^((serial-)?getty@|user@|ssh@|sshd@|emergency\.|rescue\.|rc-local\.|cloud-|apt-daily|unattended-upgrades\.|dnf-|nodetend-|run-)`)
)

func unitsAmong(files []string) (names []string) {
	for _, file := range files {
		if m := unitFile.FindStringSubmatch(file); m != nil {
			names = append(names, m[1])
		}
	}
	return names
}

func filesOf(ctx context.Context, m *pkgmgr.Manager, have pkgmgr.Installed, steps []pkgmgr.Step, build func(pkgmgr.Step) pkgmgr.Build) (map[string][]string, error) {
	var packages []pkgmgr.Package
	for _, s := range steps {
		if p, installed := have.Find(s.Name, build(s)); installed {
			packages = append(packages, p)
		}
	}
	return m.Files(ctx, packages)
}

// shippedUnits lists the units of the packages that some steps have added.
func shippedUnits(ctx context.Context, m *pkgmgr.Manager, have pkgmgr.Installed, steps []pkgmgr.Step) ([]string, error) {
	added := slices.DeleteFunc(slices.Clone(steps), func(s pkgmgr.Step) bool { return !s.Adds() })
	files, err := filesOf(ctx, m, have, added, func(s pkgmgr.Step) pkgmgr.Build { return s.To })
	return slices.Sorted(slices.Values(unitsAmong(slices.Concat(slices.Collect(maps.Values(files))...)))), err
}

// uses finds who uses the packages that some steps replace or remove.
func (j *job) uses(ctx context.Context, steps []pkgmgr.Step) (map[string]*disruption.PackageUse, error) {
	files, err := filesOf(ctx, j.m, j.have, steps, func(s pkgmgr.Step) pkgmgr.Build { return s.From })
	if err != nil || len(files) == 0 {
		return nil, err
	}
	var running proc.Services
	if fs := j.p.System.Proc(); fs != nil {
		running = fs.Services()
	}
	uses, release := map[string]*disruption.PackageUse{}, runningRelease(j.p.System)
	for name, list := range files {
		use, users := &disruption.PackageUse{}, running.Using(list)
		for _, unit := range unitsAmong(list) {
			active, err := j.p.System.Active(ctx, unit)
			if err != nil && !errors.Is(err, resource.ErrOffline) {
				return nil, err
			}
			// A job that has run and stays "active" has no code to replace, though stopping it may undo its work.
			if hasProcess := running.Has(unit) || running.None(); path.Ext(unit) == ".service" && hasProcess && (active || err != nil) {
				users = append(users, unit)
			} else if active && slices.ContainsFunc(steps, func(s pkgmgr.Step) bool { return s.Name == name && s.Removes() }) {
				use.Unknown = true
			}
		}
		for _, unit := range slices.Compact(slices.Sorted(slices.Values(users))) {
			if unit == running.Own || proc.LastsTheBoot(unit) || passing.MatchString(unit) {
				use.Unknown = true
			} else {
				use.Units = append(use.Units, unit)
			}
		}
		use.Unknown = use.Unknown || running.None() && slices.ContainsFunc(list, sharedLibrary.MatchString)
		if disruption.IsKernel(name) {
			use.Unknown = release == "" || slices.ContainsFunc(list, func(file string) bool { return strings.HasSuffix(file, "/lib/modules/"+release) })
		}
		if use.Unknown || len(use.Units) > 0 {
			uses[name] = use
		}
	}
	return uses, nil
}

// stopLeaving stops the units of the packages that some steps remove, as their scripts would have.
func stopLeaving(ctx context.Context, r *resource.Run, m *pkgmgr.Manager, steps []pkgmgr.Step) error {
	removed := slices.DeleteFunc(slices.Clone(steps), func(s pkgmgr.Step) bool { return !s.Removes() })
	if !r.System.Live() || len(removed) == 0 {
		return nil
	}
	have, err := m.Installed(ctx)
	if err != nil {
		return err
	}
	files, err := filesOf(ctx, m, have, removed, func(s pkgmgr.Step) pkgmgr.Build { return s.From })
	for _, unit := range unitsAmong(slices.Concat(slices.Collect(maps.Values(files))...)) {
		err = errors.Join(err, r.System.Stop(ctx, unit))
	}
	return err
}

// startEnabled starts those of some units that the next boot would, unless the config has a say. As under apt, one that fails stops nothing.
func startEnabled(ctx context.Context, r *resource.Run, names []string) {
	if len(names) == 0 || !r.System.Live() {
		return
	}
	manifest, _ := r.Stored.CurrentManifest() // Without one, no config has a say.
	services, _ := service.Of(manifest)
	folders, _ := r.FS.ReadDir(hostpath.UnitDir)
	for _, unit := range names {
		isLink := func(name string) bool {
			info, _ := disk.Stat(r.FS, path.Join(hostpath.UnitDir, name))
			return info.Type == disk.Symlink
		}
		enabled := slices.ContainsFunc(folders, func(dir string) bool { return strings.HasSuffix(dir, ".target.wants") && isLink(path.Join(dir, unit)) })
		managed := slices.ContainsFunc(services, func(s desired.Service) bool { return s.Name == unit && s.State != "" })
		if masked := isLink(unit); enabled && !masked && !managed {
			if err := r.System.Start(ctx, unit); err != nil {
				r.Warn("a new package has enabled a unit that does not start: " + err.Error())
			}
		}
	}
}
