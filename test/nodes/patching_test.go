//go:build nodes && linux

package nodes

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// kubeletPackage has the kubelet that prepare has put in a folder, under its own version.
func kubeletPackage(t *testing.T, folder string) deb {
	program := filepath.Join(workDir, folder, "bin", "kubelet")
	version, err := here(program, "--version")
	must(t, err)
	version, _, _ = strings.Cut(strings.TrimPrefix(version, "Kubernetes v"), "-")
	return deb{name: "kubelet", version: version + "-1.1", files: map[string]string{"/usr/local/bin/kubelet": program}}
}

func pinOf(d deb) string {
	return packagesConfig(fmt.Sprintf("{name: %s, version: %q}", d.name, d.version))
}

// newPackagedFleet has a guest whose kubelet is a package.
func newPackagedFleet(t *testing.T, kubelet deb) *fleet {
	f := newManagedFleet(t, func(g *guest) {
		g.publish(t, "main", []deb{kubelet})
		g.run(t, "dpkg -i /srv/main/*.deb")
	})
	f.apply(t, bystander)
	return f
}

func (f *fleet) reportsKubelet(t *testing.T, d deb) {
	t.Helper()
	version, _, _ := strings.Cut(d.version, "-")
	if got := f.node(t, f.guest.name).Status.NodeInfo.KubeletVersion; !strings.HasPrefix(got, "v"+version) {
		t.Errorf("the Node reports kubelet %s, want %s", got, version)
	}
}

func TestTheKubeletGoesUpAMinorAndBack(t *testing.T) {
	older, newer := kubeletPackage(t, "kubelet-1.33"), kubeletPackage(t, "tools")
	f := newPackagedFleet(t, older)
	g := f.guest
	f.reportsKubelet(t, older)
	g.publish(t, "main", []deb{older, newer})
	for _, d := range []deb{newer, older} {
		f.drainedOnce(t, 0, func() {
			f.retarget(t, func() { f.apply(t, pinOf(d)) })
			f.awaitUpdated(t)
			f.reportsKubelet(t, d)
		})
	}
}

func TestASecurityPatchWithAKernelDrainsAndRebootsOnce(t *testing.T) {
	f := newManagedFleet(t)
	f.apply(t, bystander)
	g := f.guest
	old := g.run(t, "uname -r")
	g.publish(t, "security", []deb{}, filepath.Join(workDir, "guest", "upgrades"))
	f.drainedOnce(t, 1, func() {
		f.retarget(t, func() { f.nodetend(t, "patch", "worker", "--security") })
		f.awaitUpdated(t)
	})
	if now := g.run(t, "uname -r"); now == old || f.node(t, g.name).Status.NodeInfo.KernelVersion != now {
		t.Errorf("the kernel was %s and is %s", old, now)
	}
	g.run(t, "test -e /boot/vmlinuz-"+old+"; ! grep -r nodetend /etc/grub.d /etc/default /boot/grub/grub.cfg")
	f.nodetend(t, "inventory")
}

// After the reboot no pod runs, and so no agent: only the guard on the host can help.
func TestTheGuardTakesBackAKubeletThatBreaksWithTheRepositoryGone(t *testing.T) {
	good := kubeletPackage(t, "tools")
	f := newPackagedFleet(t, good)
	g := f.guest
	broken := deb{"kubelet", good.version + "+broken", "rm -rf /srv/main", map[string]string{"/usr/local/bin/kubelet": "#!/bin/sh\nexit 1\n"}}
	g.publish(t, "main", []deb{good, broken})
	f.apply(t, workerPolicy("90s", "3m"))
	config, boots := f.pool(t).Spec.Configuration.Name, g.boots(t)
	f.retarget(t, func() {
		f.apply(t, strings.Replace(pinOf(broken), "spec: {", "spec: {config: {ignition: {version: 3.5.0}, "+files("/etc/needs-a-reboot", "")+"}, ", 1))
	})
	within(t, 2*patience, "after two reboots the pool halts and the node is back in service", func() error {
		if rollout.FindCondition(f.pool(t).Status, rollout.Halted).Status != corev1.ConditionTrue {
			return errors.New("it has not halted")
		}
		return settledOn(f.node(t, g.name), config, protocol.StateDegraded)
	})
	f.awaitReady(t)
	t.Log(rollout.FindCondition(f.pool(t).Status, rollout.Halted).Message)
	t.Log(g.run(t, "journalctl -u 'nodetend-guard*' | grep -B9 -A9 'was not confirmed'"))
	g.expect(t, versionOf("kubelet")+"; ls /srv; echo $(("+g.boots(t)+" - "+boots+"))", good.version+" ii 2")
	f.reportsKubelet(t, good)
}
