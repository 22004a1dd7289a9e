package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/hostfacts"
	"github.com/nodetend/nodetend/internal/host/hostsurvey"
	"github.com/nodetend/nodetend/internal/host/pkgmgr"
	"github.com/nodetend/nodetend/internal/host/system/proc"
	"github.com/nodetend/nodetend/internal/patching/inventory"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/internal/rollout/update"
)

const (
	// longestListing bounds the reading of the package database, whose lock another program may hold.
	longestListing = 20 * time.Second
	// packagesSettle is how long after the latest install a host may ask for a reboot. Until then the run may not be over.
	packagesSettle = time.Minute
	// These are the bounds of a NodeInventory's schema.
	longestFact, mostFacts, longestPacked = 128, 32, 190 << 10
)

// surveyor keeps the latest survey of the host for the passes.
type surveyor struct {
	// packages belongs to the goroutine that surveys.
	packages packageListing

	mu     sync.Mutex
	latest hostsurvey.Survey
	// lastInstall is when any package was last installed, and unfinished says that one is only half so.
	lastInstall time.Time
	unfinished  bool
}

// packageListing is what is kept of one reading of the package database.
type packageListing struct {
	stamp, format, fault string
	packed               []byte
	atBoot               []hostsurvey.Package
	lastInstall          time.Time
	unfinished           bool
}

func (a *Agent) packageManager(readOnly bool) (*pkgmgr.Manager, error) {
	fsys, err := disk.At(a.Root)
	if err != nil {
		return nil, err
	}
	return pkgmgr.Open(pkgmgr.Host{FS: fsys, Root: a.Root, Log: a.Log, ReadOnly: readOnly})
}

// listPackages reads the package database, unless it is as it was at the last reading.
func (a *Agent) listPackages(ctx context.Context, last packageListing) packageListing {
	manager, err := a.packageManager(true)
	if err != nil {
		return packageListing{fault: err.Error()}
	}
	next := packageListing{stamp: manager.Stamp(), format: string(manager.Format())}
	if next.stamp == last.stamp && last.packed != nil {
		return last
	}
	ctx, cancel := context.WithTimeout(ctx, longestListing)
	defer cancel()
	installed, err := manager.Installed(ctx)
	if err != nil {
		return packageListing{format: next.format, fault: err.Error(), atBoot: last.atBoot, lastInstall: last.lastInstall, unfinished: true}
	}
	var all []inventory.Package
	for _, p := range installed {
		all = append(all, inventory.Package{Name: p.Name, Version: p.Version, Source: p.Source})
		next.unfinished = next.unfinished || p.Broken
		// A time in the future comes from a wrong clock, and would outlast every reboot.
		if p.Time.After(a.Clock.Now().Add(packagesSettle)) {
			continue
		}
		if p.Time.After(next.lastInstall) {
			next.lastInstall = p.Time
		}
		if hostsurvey.TakesEffectAtBoot(p.Name) {
			next.atBoot = append(next.atBoot, hostsurvey.Package{Name: strings.Clone(p.Name), Version: strings.Clone(p.Version), Installed: p.Time})
		}
	}
	if next.packed = inventory.Pack(all); len(next.packed) > longestPacked {
		next.packed, next.fault = []byte{}, fmt.Sprintf("it has %d packages, which is more than a NodeInventory holds", len(all))
	}
	return next
}

// survey looks at the host's software, and wakes the agent if its reasons for a reboot have changed.
func (a *Agent) survey(ctx context.Context) (v1alpha1.HostInventory, error) {
	s := &a.surveyor
	stamp := s.packages.stamp
	s.packages = a.listPackages(ctx, s.packages)
	now, err := hostsurvey.Take(a.Root, s.packages.atBoot)
	if err != nil {
		return v1alpha1.HostInventory{}, err
	}
	// Only an installation outdates a service, so an idle agent looks at no process.
	if now.InstalledSinceBoot(s.packages.lastInstall) && (s.packages.stamp != stamp || len(s.latest.Outdated) > 0) {
		now.Outdated = (&proc.FS{Root: a.Root}).OutdatedUntilBoot()
	}
	s.mu.Lock()
	before, changed := s.latest, !s.lastInstall.Equal(s.packages.lastInstall)
	s.latest, s.lastInstall, s.unfinished = now, s.packages.lastInstall, s.packages.unfinished
	s.mu.Unlock()
	if changed || !slices.Equal(before.RebootReasons(), now.RebootReasons()) {
		a.wake()
	}
	for _, name := range now.AutoUpdaters {
		if !slices.Contains(before.AutoUpdaters, name) {
			a.Log.Warn("another program upgrades this host, with no canary and no drain", "program", name)
		}
	}
	a.metrics.showReboot(len(now.RebootReasons()) > 0)

	facts := hostfacts.Read(a.Root)
	found := v1alpha1.HostInventory{
		OSVersion: fact(facts.OSVersion), Arch: facts.Arch, ImageBased: now.ImageBased, Kernel: fact(now.Kernel), NewestKernel: fact(now.NewestKernel),
		PackageFormat: s.packages.format, Packages: s.packages.packed, PackagesError: protocol.Clip(s.packages.fault, update.MessageLimit),
		RebootReasons: now.RebootReasons(), AutoUpdaters: now.AutoUpdaters,
	}
	if len(facts.OS) > 0 {
		found.OS, found.OSLike = fact(facts.OS[0]), fewFacts(facts.OS[1:])
	}
	return found, nil
}

func fact(text string) string { return protocol.Clip(strings.ToValidUTF8(text, ""), longestFact) }

func fewFacts(all []string) (few []string) {
	for _, text := range all[:min(len(all), mostFacts)] {
		few = append(few, fact(text))
	}
	return few
}

// rebootReasons says in a line why the host needs a reboot, or is empty.
func (s *surveyor) rebootReasons() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return protocol.FirstFew(fewFacts(s.latest.RebootReasons()), 4, ", ")
}

// lastReplaced is when a package that needs a reboot was last installed, or zero if none was since the boot.
// It is not settled while the package manager may still be at work.
func (s *surveyor) lastReplaced(now time.Time) (last time.Time, settled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.latest.Outdated) > 0 {
		last = s.lastInstall
	} else if len(s.latest.Replaced) > 0 {
		last = slices.MaxFunc(s.latest.Replaced, func(a, b hostsurvey.Package) int { return a.Installed.Compare(b.Installed) }).Installed
	}
	return last, !s.unfinished && !now.Before(s.lastInstall.Add(packagesSettle))
}
