package bootloader

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/system/machine"
)

// DetectKernels is nil for a host whose boot loader cannot be told which kernel to take.
func DetectKernels(m machine.Machine) resource.Kernels {
	loader, _ := Detect(m) // Without one there is no choice to make.
	switch loader := loader.(type) {
	case grub:
		return loader
	case shared:
		if editor, is := loader.editor.(grubby); is {
			return editor
		}
	}
	return nil
}

const (
	// grubPin runs after 00_header has set the host's own default. Every rebuilding of the menu takes it in, the one by the new kernel's package too.
	grubPin         = "/etc/grub.d/08_nodetend_kernel"
	grubPinDefaults = "/etc/default/grub.d/zz-nodetend-kernel.cfg"
	kernelFlag      = "nodetend_kernel_trial"

	// With the flag the boot is as every later one will be. Without a time-out, a kernel that panics would wait for a person.
	pinScript = `#!/bin/sh
exec tail -n +3 "$0"
# Written by nodetend: a new kernel gets one boot.
%[1]s  set nodetend_kernel_extra=panic=10
  export nodetend_kernel_extra
else
  set default=%[2]s
fi
`
	pinDefaults = "# Written by nodetend, while a new kernel is on trial.\n" + `GRUB_CMDLINE_LINUX='${nodetend_kernel_extra} '"${GRUB_CMDLINE_LINUX:-}"` + "\n"
)

var menuID = regexp.MustCompile(`(?m)^(\s*)(menuentry|submenu) .*\$menuentry_id_option '([^']+)'`)

// entryOf gives a kernel's entry as GRUB's default names it, or is empty.
func (g grub) entryOf(release string) string {
	menu, _ := os.ReadFile(g.Path(grubConfig)) // Detect has found it.
	submenu := ""
	for _, m := range menuID.FindAllStringSubmatch(string(menu), -1) {
		switch nested := strings.Trim(m[1], "\n") != ""; {
		case m[2] == "submenu":
			submenu = m[3] + ">"
		case !strings.HasPrefix(m[3], "gnulinux-"+release+"-advanced-"):
		case nested:
			return submenu + m[3]
		default:
			return m[3]
		}
	}
	return ""
}

// Pin does nothing where GRUB could not give the new kernel its one boot afterwards.
func (g grub) Pin(ctx context.Context, release string) error {
	entry := g.entryOf(release)
	once, possible := g.placeFlag(ctx, kernelFlag)
	if entry == "" || !possible {
		return nil
	}
	if _, err := g.Write(grubPinDefaults, []byte(pinDefaults), 0o644); err != nil {
		return err
	}
	_, err := g.Write(grubPin, fmt.Appendf(nil, pinScript, once.ifRaised(), quote(entry)), 0o755)
	return err
}

func (g grub) menuHasPin() bool {
	menu, _ := os.ReadFile(g.Path(grubConfig)) // As in entryOf.
	return strings.Contains(string(menu), kernelFlag)
}

// BootOnce leaves the choice of the new kernel to the host's own default, since that is what every later boot takes.
func (g grub) BootOnce(ctx context.Context, fallback, release string) error {
	if fallback == "" || !g.Exists(grubPin) {
		return g.Unpin(ctx, release)
	}
	if !g.menuHasPin() || g.entryOf(release) == "" {
		if err := g.generate(ctx); err != nil {
			return err
		}
	}
	once, possible := g.placeFlag(ctx, kernelFlag)
	if !possible {
		return errors.New("grub-probe no longer finds a filesystem on which GRUB can write; see that the EFI system partition is mounted")
	}
	return g.raise(ctx, once)
}

// Unpin bears a crash at any point: the menu tells a second try that there is work left.
func (g grub) Unpin(ctx context.Context, _ string) error {
	if err := g.dropFlag(ctx, kernelFlag); err != nil {
		return err
	}
	for _, name := range []string{grubPin, grubPinDefaults} {
		if _, err := g.Remove(name); err != nil {
			return err
		}
	}
	if !g.menuHasPin() {
		return nil
	}
	return g.generate(ctx)
}

func vmlinuz(release string) string { return "/boot/vmlinuz-" + release }

// Pin has nothing to do: a kernel's package makes itself the default whatever that was, and BootOnce undoes that.
func (grubby) Pin(context.Context, string) error { return nil }

var grubbyID = regexp.MustCompile(`(?m)^id="?([^"\n]+)`)

// BootOnce uses grub2-reboot, where the host has GRUB.
func (g grubby) BootOnce(ctx context.Context, fallback, release string) error {
	info, err := g.Run(ctx, "grubby", "--info="+vmlinuz(release))
	id := grubbyID.FindStringSubmatch(info)
	if err != nil {
		return err
	} else if fallback == "" || id == nil || !g.Has("grub2-reboot") {
		return g.Unpin(ctx, release)
	}
	if _, err := g.Run(ctx, "grubby", "--set-default="+vmlinuz(fallback)); err != nil {
		return err
	}
	_, err = g.Run(ctx, "grub2-reboot", id[1])
	return err
}

// Unpin also calls off a single boot that has not happened.
func (g grubby) Unpin(ctx context.Context, release string) (err error) {
	if g.Has("grub2-editenv") {
		_, err = g.Run(ctx, "grub2-editenv", "-", "unset", "next_entry")
	}
	if err == nil && release != "" {
		_, err = g.Run(ctx, "grubby", "--set-default="+vmlinuz(release))
	}
	return err
}
