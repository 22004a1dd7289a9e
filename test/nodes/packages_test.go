//go:build nodes && linux

package nodes

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// webPackage has a service. Its script asks for a restart in both of the usual ways.
func webPackage(version, script string) deb {
	return deb{"web", version, "systemctl enable web.service; systemctl restart web.service; deb-systemd-invoke restart web.service\n" + script, map[string]string{
		"/usr/bin/web":                    "#!/bin/sh\necho " + version + " >>/var/log/web.starts\nexec sleep infinity\n",
		"/lib/systemd/system/web.service": "[Service]\nExecStart=/usr/bin/web\n[Install]\nWantedBy=multi-user.target\n",
	}}
}

func TestAnInstallOutlivesItsAgentAndRecoversFromAPowerCut(t *testing.T) {
	const pausing, starts = "touch /run/paused; until [ -e /run/go-on ]; do sleep 0.2; done", "xargs </var/log/web.starts"
	g := newHost(t)
	g.publish(t, "main", []deb{webPackage("1", ""), webPackage("2", pausing), webPackage("3", pausing)})
	g.apply(t, packagesConfig(`{name: web, version: "1"}`))
	g.expect(t, starts, "1")

	g.want(t, packagesConfig(`{name: web, version: "2"}`))
	pid := g.run(t, apply+" >/dev/null 2>&1 & echo $!")
	g.await(t, "test -e /run/paused")
	g.run(t, "kill -9 "+pid+"; systemctl status nodetend-packages | grep postinst; touch /run/go-on")
	t.Log(g.run(t, apply))
	g.expect(t, versionOf("web")+"; "+starts, "2 ii 1 2")

	g.want(t, packagesConfig(`{name: web, version: "3"}`))
	g.run(t, "rm /run/paused /run/go-on; "+apply+" >/dev/null 2>&1 &")
	g.await(t, "test -e /run/paused")
	// The way back runs version 2's script, which must not pause.
	g.rebootBy(t, "rm -r /srv/main; echo 'f /run/go-on' >/etc/tmpfiles.d/go-on.conf; sync; echo b >/proc/sysrq-trigger")
	g.await(t, guardIdle)
	t.Log(g.run(t, "journalctl -b -u 'nodetend*'; nodetend-agent verify"))
	g.expect(t, versionOf("web")+"; dpkg --audit web >/dev/null; "+starts, "2 ii 1 2 2")
	g.expect(t, "systemctl is-system-running; ls /usr/sbin | grep policy-rc || true", "running")
}

func TestAnUpgradedLibraryRestartsTheServicesThatUseIt(t *testing.T) {
	g := newHost(t)
	// Only chrony has it mapped. The upgrade is the installed package under a higher version, and the old one has to be rebuilt.
	const library = "libgnutls30"
	old := g.run(t, versionOf(library))
	g.run(t, fmt.Sprintf(`mkdir -p /srv/main /tmp/p/DEBIAN; cd /tmp/p
dpkg -s %[1]s | grep -v '^Status:' | sed 's/^Version: .*/&+1/' >DEBIAN/control
dpkg -L %[1]s | grep '\.so' | xargs cp -a --parents -t .
dpkg-deb -Znone -b . /srv/main/p.deb
(cat DEBIAN/control; echo Filename: main/p.deb; echo Size: $(stat -c %%s /srv/main/p.deb); echo SHA256: $(sha256sum </srv/main/p.deb | cut -c-64)) >/srv/main/Packages
echo 'deb [trusted=yes] copy:/srv main/' >/etc/apt/sources.list.d/main.list`, library))
	before := g.run(t, runs)
	out := g.run(t, "nodetend-agent patch --package "+library)
	t.Log(out)
	if got := fmt.Sprint(restarted(before, g.run(t, runs))); got != "[chrony.service]" {
		t.Errorf("restarted: %s", got)
	}
	g.expect(t, versionOf(library), strings.Replace(old, " ", "+1 ", 1))
}

// offerNewKernel publishes Debian's newest kernel, and gives the config that asks for it.
func (g *guest) offerNewKernel(t *testing.T) string {
	g.publish(t, "security", nil, filepath.Join(workDir, "guest", "upgrades"))
	version := g.run(t, "sed -n '/^Package: linux-image-cloud-amd64/,/^$/s/^Version: //p' /srv/security/Packages")
	return packagesConfig("{name: linux-image-cloud-amd64, version: " + version + "}")
}

func TestAnUnconfirmedKernelAndItsArgumentOutlastAnUpdateThatRebootsOnTop(t *testing.T) {
	const booted, provisionally = "echo $(uname -r) $(grep -o suite.a=1 /proc/cmdline)", apply + " --reboot --confirm-within 1h"
	g := newHost(t)
	old, kernel := g.run(t, "uname -r"), g.offerNewKernel(t)
	g.want(t, kernel, machineConfig("args", "", "suite.a=1"))
	g.rebootBy(t, provisionally)
	tried := g.run(t, booted)
	if release, argument, _ := strings.Cut(tried, " "); release == old || argument == "" {
		t.Fatalf("on trial: %s\n%s", tried, g.run(t, "cat /var/log/suite-reboots"))
	}

	g.want(t, kernel, machineConfig("args", files("/etc/unlisted", "x"), "suite.a=1"))
	g.rebootBy(t, provisionally)
	g.expect(t, booted+"; grep -o nodetend.trial=1 /proc/cmdline", tried+"\nnodetend.trial=1")

	g.run(t, "nodetend-agent confirm; ! grep -r 'nodetend.trial' /etc/grub.d /boot/grub/grub.cfg")
	g.rebootBy(t, "reboot")
	g.expect(t, booted+"; cat /etc/unlisted", tried+"\nx")
	if got := g.boots(t); got != "4" {
		t.Errorf("%s boots, want the first, the two updates' and the one by hand", got)
	}
}

func TestAKernelThatCannotBootIsTriedOnceAndRemoved(t *testing.T) {
	g := newHost(t)
	old := g.run(t, "uname -r")
	g.want(t, g.offerNewKernel(t))
	// The new kernel gets an initial RAM disk with nothing in it.
	g.write(t, "/etc/kernel/postinst.d/tz-spoil", "#!/bin/sh\necho spoilt >/boot/initrd.img-$1\n")
	g.rebootBy(t, "chmod +x /etc/kernel/postinst.d/tz-spoil; "+apply+" --reboot")
	if _, err := here("grep", "Kernel panic", logPath(t, "host-console")); err != nil {
		t.Fatalf("the kernel was never tried: %v\n%s", err, g.run(t, "cat /var/log/suite-reboots"))
	}
	g.await(t, "test $(ls /boot/vmlinuz-* | wc -l) = 1; ! grep -r nodetend /etc/grub.d /etc/default /boot/grub/grub.cfg")
	g.await(t, "test $(wc -l </var/log/suite-boots) = 3")
	g.awaitBooted(t)
	g.expect(t, "uname -r; dpkg --audit | grep -v md5sums | head -1", old)
	t.Log(g.run(t, "cat /var/log/suite-reboots; journalctl -u 'nodetend*'; nodetend-agent history"))
}
