// Package hostsurvey reads which kernel a host runs, whether it needs a reboot, and what else upgrades it. It writes nothing.
package hostsurvey

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/patching/inventory"
	"github.com/nodetend/nodetend/internal/rollout/update"
)

// Survey is a host at one moment.
type Survey struct {
	// Kernel is the running release, if the host has a /proc, and NewestKernel a later one of its flavour that is installed.
	Kernel, NewestKernel string
	ImageBased           bool
	AutoUpdaters         []string
	// Flagged names what the package manager's reboot-required file gives as its reasons, or else that file.
	Flagged []string
	// Replaced are the packages that were installed since the boot, and take effect only at the next.
	Replaced []Package
	// Outdated are the services that run a replaced library until a reboot. Take leaves them to the caller, who knows when to look.
	Outdated []string

	booted time.Time
}

// Package is an installed package.
type Package struct {
	Name, Version string
	Installed     time.Time
}

// Take surveys the host at root. Of its packages it needs those for which TakesEffectAtBoot holds.
func Take(root string, packages []Package) (Survey, error) {
	fsys, err := disk.At(root)
	if err != nil {
		return Survey{}, err
	}
	f := files{fsys, disk.NewResolver(fsys)}
	s := Survey{
		Kernel: strings.TrimSpace(f.text("/proc/sys/kernel/osrelease")), ImageBased: f.exists("/run/ostree-booted"),
		AutoUpdaters: f.autoUpdaters(), Flagged: f.flagged(), booted: f.bootTime(),
	}
	s.NewestKernel = f.kernelAfter(s.Kernel)
	// A kernel that was there before the boot, and is not running, is not the boot loader's choice. No reboot would change that.
	s.Replaced = slices.DeleteFunc(slices.Clone(packages), func(p Package) bool { return !s.InstalledSinceBoot(p.Installed) || p.isOtherKernel(s.Kernel) })
	return s, nil
}

// InstalledSinceBoot reports whether a time of installation is in this boot.
func (s Survey) InstalledSinceBoot(at time.Time) bool {
	return !s.booted.IsZero() && at.After(s.booted)
}

// RebootReasons names all for which the host needs a reboot.
func (s Survey) RebootReasons() []string {
	reasons := slices.Concat(s.Flagged, s.Outdated)
	for _, p := range s.Replaced {
		reasons = append(reasons, p.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(reasons)))
}

var (
	// bootPackages are what `dnf needs-restarting -r` looks at beside the kernel, and their names on Debian.
	bootPackages = []string{
		"glibc", "libc6", "systemd", "dbus", "dbus-broker", "dbus-daemon", "linux-firmware", "microcode_ctl", "intel-microcode", "amd64-microcode",
	}
	debKernel = regexp.MustCompile(`^linux-image-(?:unsigned-)?(\d.*?)(?:-unsigned)?$`)
	rpmKernel = regexp.MustCompile(`^kernel(-rt|-uek|-64k|-ml|-lt|\d[\d.]*)?(-core)?$`)
)

// TakesEffectAtBoot reports whether a new version of a package needs a reboot.
func TakesEffectAtBoot(name string) bool {
	return slices.Contains(bootPackages, name) || debKernel.MatchString(name) || rpmKernel.MatchString(name)
}

// isOtherKernel reports whether the package is a kernel that is neither the running one nor a successor.
func (p Package) isOtherKernel(running string) bool {
	if match := debKernel.FindStringSubmatch(p.Name); match != nil {
		return inventory.KernelFlavour(match[1]) != inventory.KernelFlavour(running) || inventory.CompareKernels(match[1], running) < 0
	}
	return rpmKernel.MatchString(p.Name) && inventory.CompareKernels(p.Version[strings.Index(p.Version, ":")+1:], running) < 0
}

func (f files) flagged() []string {
	for _, name := range []string{"/run/reboot-required", update.RebootRequiredFile} {
		if !f.exists(name) {
			continue
		}
		if names := strings.Fields(f.text(name + ".pkgs")); len(names) > 0 {
			return names
		}
		return []string{update.RebootRequiredFile}
	}
	return nil
}

func (f files) bootTime() time.Time {
	for line := range strings.Lines(f.text("/proc/stat")) {
		if value, found := strings.CutPrefix(line, "btime "); found {
			if seconds, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64); err == nil {
				return time.Unix(seconds, 0)
			}
		}
	}
	return time.Time{}
}

func (f files) kernelAfter(running string) (newest string) {
	for _, name := range f.list("/boot") {
		release, isKernel := strings.CutPrefix(name, "vmlinuz-")
		if isKernel && running != "" && inventory.KernelFlavour(release) == inventory.KernelFlavour(running) &&
			inventory.CompareKernels(release, running) > 0 && inventory.CompareKernels(release, newest) > 0 {
			newest = release
		}
	}
	return newest
}
