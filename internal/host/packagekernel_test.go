package host

import (
	"context"
	"testing"
	"time"

	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/test/proctest"
)

// fakeKernels is a boot loader that takes the newest kernel unless it is told otherwise.
type fakeKernels struct{ pinned, once string }

func (k *fakeKernels) Pin(_ context.Context, release string) error { k.pinned = release; return nil }

func (k *fakeKernels) BootOnce(_ context.Context, _, release string) error {
	k.once = release
	return nil
}

func (k *fakeKernels) Unpin(context.Context, string) error { *k = fakeKernels{}; return nil }

// kernelPackages gives release N's, as a format has them. The first is the one that a patch names.
func kernelPackages(format pkgversion.Format, n string) []pkg {
	files := map[string]string{"/boot/vmlinuz-" + n: n, "/lib/modules/" + n + "/modules.dep": ""}
	if format == pkgversion.RPM {
		return []pkg{{Name: "kernel-core", Version: n + "-1", Files: files}}
	}
	return []pkg{{Name: "linux-image-amd64", Version: n + "-1", Depends: []string{"linux-image-" + n}}, {Name: "linux-image-" + n, Version: n + "-1", Files: files}}
}

func TestNewKernelBootsOnceAndOldOnesAreRemovedOnceItIsProven(t *testing.T) {
	eachManager(t, func(t *testing.T, h packageHost) {
		loader := &fakeKernels{}
		h.system.os.Kernels, h.system.proc = loader, proctest.New(t)
		boot := func(release string) {
			h.system.proc.Put("sys/kernel/osrelease", release+"\n")
			loader.once = ""
			h.system.boot(true)
		}
		patch := func(n string) {
			t.Helper()
			packages := kernelPackages(h.Format, n)
			h.Publish(packages...)
			result := must(h.host.Apply(ctx, withPackages(n, packages[0].Name+">="+n+"-1"), ApplyOptions{Allow: disruption.DisruptReboot, ConfirmWithin: time.Hour}))(t)
			equal(t, "the reboot", result.Rebooting, true)
		}
		kernels := func() (found string) {
			for _, n := range []string{"1", "2", "3", "4", "5"} {
				if h.Read("/boot/vmlinuz-"+n) == n {
					found += n
				}
			}
			return found
		}
		h.Install(kernelPackages(h.Format, "1")...)
		boot("1")

		patch("2")
		equal(t, "the default and the next boot", loader.pinned+loader.once, "12")
		boot("1")
		_, err := h.host.RunOwed(ctx, disruption.DisruptNone)
		failsWith[*Undone](t, err, "runs kernel 1 and not the new 2")
		equal(t, "the kernels after one that did not boot", kernels()+loader.pinned, "1")

		boot("1")
		later, left := []string{"3", "4", "5"}, "145"
		if h.Format == pkgversion.RPM {
			later, left = []string{"3"}, "13" // dnf is slow, and the rest is the same.
		}
		for _, n := range later {
			patch(n)
			boot(n)
			must(h.host.RunOwed(ctx, disruption.DisruptNone))(t)
			if loader.pinned == "" {
				t.Fatal("the new kernel is the default before it is confirmed")
			}
			if n == "3" { // An update that reboots comes on top.
				onTop := withPackages("on top", kernelPackages(h.Format, n)[0].Name+">=3-1")
				onTop.Files = files("", "/etc/unlisted", "x").Files
				must(h.host.Apply(ctx, onTop, ApplyOptions{Allow: disruption.DisruptReboot, ConfirmWithin: time.Hour}))(t)
				equal(t, "the default and the next boot", loader.pinned+loader.once, "13")
				boot(n)
				must(h.host.RunOwed(ctx, disruption.DisruptNone))(t)
			}
			check(t, h.host.Confirm(ctx))
		}
		equal(t, "the kernels: the host's own, the last and the one that runs", kernels()+loader.pinned, left)
	})
}
