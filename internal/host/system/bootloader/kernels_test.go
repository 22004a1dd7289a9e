package bootloader

import (
	"os"
	"testing"

	"github.com/nodetend/nodetend/test/machinetest"
)

// kernelMenu has the entries of two kernels as grub-mkconfig writes them, and then passes the default that GRUB has come to as an argument.
const kernelMenu = `#!/bin/sh
cat <<'MENU'
: '
submenu Advanced $menuentry_id_option 'gnulinux-advanced-u' {
	menuentry New $menuentry_id_option 'gnulinux-6.1.0-10-advanced-u' {
	menuentry Old-recovery $menuentry_id_option 'gnulinux-6.1.0-1-recovery-u' {
	menuentry Old $menuentry_id_option 'gnulinux-6.1.0-1-advanced-u' {
'
linux "$default"
MENU
`

func TestNewKernelBootsOnceAndThenTheOldOneAgain(t *testing.T) {
	const old, fallback = "6.1.0-1", "[gnulinux-advanced-u>gnulinux-6.1.0-1-advanced-u][ro][quiet]"
	h, ctx := newGRUBHost(t), t.Context()
	_, err := h.Write("/etc/grub.d/10_linux", []byte(kernelMenu), 0o755)
	h.must(err)
	kernels := DetectKernels(h.Machine)
	h.must(kernels.(grub).generate(ctx))
	h.must(kernels.Pin(ctx, old))
	// The new kernel's package rebuilds the menu, and the power goes.
	h.must(kernels.(grub).generate(ctx))
	h.boots(fallback)

	h.must(kernels.BootOnce(ctx, old, "6.1.0-10"))
	h.boots("[panic=10][ro][quiet]")
	h.boots(fallback)
	h.must(kernels.Unpin(ctx, "6.1.0-10"))
	h.boots("[ro][quiet]")
}

func TestGrubbyKeepsTheOldKernelTheDefaultThroughTheTrial(t *testing.T) {
	m, ctx := machinetest.New(t), t.Context()
	for _, program := range []string{"grubby", "grub2-reboot", "grub2-editenv"} {
		m.Program(program, `echo 'id="abc-5.14-2"'`)
	}
	kernels := DetectKernels(m.Machine)
	if kernels.BootOnce(ctx, "5.14-1", "5.14-2") != nil || kernels.Unpin(ctx, "5.14-2") != nil {
		t.Fatal("a call failed")
	}
	const want = "grubby|--info=/boot/vmlinuz-5.14-2\ngrubby|--set-default=/boot/vmlinuz-5.14-1\ngrub2-reboot|abc-5.14-2\n" +
		"grub2-editenv|-|unset|next_entry\ngrubby|--set-default=/boot/vmlinuz-5.14-2\n"
	if got, _ := os.ReadFile(m.Path("/calls")); string(got) != want {
		t.Errorf("the calls were\n%s", got)
	}
}

func TestGRUBOnLVMKeepsItsFlagsOnTheEFISystemPartition(t *testing.T) {
	h, ctx := newGRUBHost(t), t.Context()
	h.Put("/boot/efi/EFI/debian/grub.cfg", "")
	h.Program("grub-probe", `case $1,$2 in
*=abstraction,*/efi) ;; *=abstraction,*) echo lvm;; *=fs,*/efi) echo fat;; *=fs,*) echo ext2;; *=fs_uuid,*/efi) echo AB12-CD34;;
esac`)
	h.must(h.Stage(ctx, []string{"new"}))
	if h.Put("/proc/cmdline", "ro quiet"); FellBack(h.Machine) {
		t.Error("it has fallen back before its trial")
	}
	h.boots("[panic=10][nodetend.trial=1][ro][quiet][new]")
	if h.boots("[ro][quiet]"); !FellBack(h.Machine) {
		t.Error("the fallback does not show")
	}
	h.must(h.Commit(ctx, nil))

	const old, fallback = "6.1.0-1", "[gnulinux-advanced-u>gnulinux-6.1.0-1-advanced-u][ro][quiet]"
	_, err := h.Write("/etc/grub.d/10_linux", []byte(kernelMenu), 0o755)
	h.must(err)
	kernels := DetectKernels(h.Machine)
	h.must(kernels.(grub).generate(ctx))
	h.must(kernels.Pin(ctx, old))
	h.must(kernels.BootOnce(ctx, old, "6.1.0-10"))
	h.boots("[panic=10][ro][quiet]")
	h.boots(fallback)
	h.must(kernels.Unpin(ctx, "6.1.0-10"))
	if left, _ := os.ReadDir(h.Path("/boot/efi")); len(left) != 1 {
		t.Errorf("the partition has %v", left)
	}
}
