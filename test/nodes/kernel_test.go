//go:build nodes && linux

package nodes

import (
	"strings"
	"testing"
)

const onTrial = " panic=10 nodetend.trial=1"

func TestKernelArgumentsAreAddedAndRemoved(t *testing.T) {
	g := newHost(t)
	original := g.run(t, "cat /proc/cmdline")
	g.want(t, machineConfig("args", "", "suite.a=1", `suite.b="two words"`, "suite.c=$x;y"))
	g.rebootBy(t, apply+" --reboot")
	const added = ` suite.a=1 "suite.b=two words" suite.c=$x;y`
	if got := g.run(t, "cat /proc/cmdline"); strings.Replace(got, onTrial, "", 1) != original+added {
		t.Errorf("on trial: %s", got)
	}
	// The trial ends by itself, and a kernel upgrade's update-grub keeps the arguments.
	g.await(t, "test ! -e /etc/grub.d/09_nodetend; ! systemctl is-active nodetend-guard@boot")
	g.rebootBy(t, "update-grub; reboot")
	g.expect(t, "cat /proc/cmdline", original+added)

	g.want(t, machineConfig("args", ""))
	g.rebootBy(t, apply+" --reboot")
	if got := g.run(t, "cat /proc/cmdline"); strings.Replace(got, onTrial, "", 1) != original {
		t.Errorf("after removal: %s", got)
	}
	g.await(t, "! grep -r nodetend /etc/grub.d /etc/default /boot/grub/grub.cfg /boot/grub/grubenv")
}

func TestAKernelArgumentThatCannotBootIsTriedOnce(t *testing.T) {
	triesOnce(t, newHost(t))
}

// The guest's /boot is plain, so grub-probe is made to say otherwise. GRUB and the partition are real.
func TestWithBootOnLVMTheTrialIsNotedOnTheSystemPartition(t *testing.T) {
	if *image != "trixie" {
		t.Skip("only -image trixie boots by UEFI")
	}
	g := newHost(t)
	g.write(t, "/usr/local/sbin/grub-probe", `#!/bin/sh
[ "$*" != "--target=abstraction /boot/grub" ] || { touch /root/lvm; exec echo lvm; }
exec /usr/sbin/grub-probe "$@"
`)
	g.run(t, `chmod +x /usr/local/sbin/grub-probe; mkdir -p /boot/efi
echo "$(blkid -t TYPE=vfat -o device) /boot/efi vfat defaults 0 0" >>/etc/fstab; mount /boot/efi`)
	triesOnce(t, g)
	g.expect(t, "echo $(ls /root/lvm) $(ls /boot/efi)", "/root/lvm EFI")
}

func triesOnce(t *testing.T, g *guest) {
	original := g.run(t, "cat /proc/cmdline")
	g.want(t, machineConfig("args", files("/etc/beside", "x"), "root=/dev/null"))
	g.rebootBy(t, apply+" --reboot")
	// The boot that fell back had the new file, so the revert reboots once more.
	g.await(t, "test $(wc -l </var/log/suite-boots) = 3")
	g.awaitBooted(t)
	g.expect(t, "cat /proc/cmdline", original)
	if _, err := here("grep", "Kernel panic", logPath(t, "host-console")); err != nil {
		t.Errorf("the argument was never tried: %v", err)
	}
	g.await(t, "test ! -e /etc/beside; ! grep -r nodetend /etc/grub.d /etc/default /boot/grub/grub.cfg")
	t.Log(g.run(t, "journalctl -b -u 'nodetend*'; nodetend-agent history"))
}
