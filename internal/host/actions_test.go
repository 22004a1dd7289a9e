package host

import (
	"errors"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/disktest"
)

func withArguments(wanted *desired.Config, args ...string) *desired.Config {
	wanted.KernelArguments = args
	return wanted
}

func TestAFailedRestartUndoesTheUpdateAndRestartsWhatItRestarted(t *testing.T) {
	m := newMachine(t)
	m.apply(files("good", "/etc/chrony.conf", "good"))
	m.system.took()
	before := m.tree()
	m.system.onRestart = func(unit string) error {
		broken := unit == "chronyd.service" && m.read("/etc/chrony.conf") == "bad"
		if m.system.down = map[string]bool{unit: broken}; broken {
			return errors.New("chronyd.service did not stay up")
		}
		return nil
	}
	_, err := m.Apply(ctx, files("bad", "/usr/local/share/ca-certificates/a.crt", "x", "/etc/chrony.conf", "bad", "/etc/containerd/config.toml", "x"), granted())
	failsWith[*Undone](t, err, "did not stay up", "/etc/chrony.conf", "50-test")
	equal(t, "the host", m.tree(), before)
	twice := []string{"restart " + disruption.CATrustUnit, "restart chronyd.service"}
	equal(t, "actions", m.system.took(), slices.Concat(twice, twice))
	state := m.state()
	equal(t, "the config, and the failed one", state.Current+" "+state.Failure.Config, "good bad")
	equal(t, "owed", names(state.Owed), nil)
	_, err = m.Rollback(ctx, 0, standalone())
	failsWith[error](t, err, "no earlier generation")
}

func TestAUnitThatDoesNotRunIsNotStarted(t *testing.T) {
	m := newMachine(t)
	m.system.down = map[string]bool{"ssh.service": true}
	result := m.apply(files("a", "/etc/ssh/sshd_config.d/a.conf", "x"))
	equal(t, "actions", m.system.took(), []string{"reload sshd.service"})
	equal(t, "skipped", names(result.Skipped), []string{"Reload ssh.service"})
}

func TestAUnitWithTwoNamesIsReloadedOnce(t *testing.T) {
	m := newMachine(t)
	m.write("/usr/lib/systemd/system/ssh.service", "[Install]\nAlias=sshd.service\n")
	m.link("/etc/systemd/system/sshd.service", "/usr/lib/systemd/system/ssh.service")
	m.apply(files("a", "/etc/ssh/sshd_config.d/a.conf", "x"))
	equal(t, "actions", m.system.took(), []string{"reload ssh.service"})
}

func TestARebootIsOwedUntilTheBootIDChanges(t *testing.T) {
	m := newMachine(t)
	equal(t, "owed", names(m.apply(files("a", "/etc/unlisted", "x")).Owed), []string{"Reboot"})
	m.apply(files("b", "/etc/unlisted", "x", "/etc/chrony.conf", "x"))
	must(m.RunOwed(ctx, disruption.DisruptDrain))(t)
	equal(t, "actions short of a grant", m.system.took(), []string{"restart chronyd.service"})
	equal(t, "rebooting", must(m.RunOwed(ctx, disruption.DisruptReboot))(t).Rebooting, true)
	m.system.boot(true)
	must(m.RunOwed(ctx, disruption.DisruptReboot))(t)
	equal(t, "actions", m.system.took(), []string{"reboot"})
	equal(t, "owed", names(m.state().Owed), nil)
}

func TestAReleaseRestartsServicesUnlessItReboots(t *testing.T) {
	for want, options := range map[string]ApplyOptions{"restart chronyd.service": standalone(), "reboot": granted()} {
		m := newMachine(t)
		m.apply(files("a", "/etc/unlisted", "x", "/etc/chrony.conf", "x"))
		m.system.boot(true)
		m.system.took()
		owed := names(must(m.Release(ctx, options))(t).Owed)
		equal(t, "actions", m.system.took(), []string{want})
		equal(t, "the last action owed", owed[len(owed)-1], "Reboot")
	}
}

func TestTheCABundleIsRebuiltEvenWhereARebootFollows(t *testing.T) {
	m := newMachine(t)
	must(m.Apply(ctx, files("a", "/usr/local/share/ca-certificates/a.crt", "x", "/etc/chrony.conf", "x", "/etc/unlisted", "x"), granted()))(t)
	equal(t, "actions", m.system.took(), []string{"restart " + disruption.CATrustUnit, "reboot"})
}

func TestAFallbackFromArgumentsThatWereOnlyRemovedIsNoticed(t *testing.T) {
	m := newMachine(t)
	m.apply(withArguments(files("a"), "iommu=pt"))
	m.system.boot(true)
	must(m.Guard(ctx))(t)
	m.apply(files("b"))
	m.system.boot(false)
	equal(t, "reverted", must(m.Guard(ctx))(t).Reverted.Config, "b")
	equal(t, "committed", m.system.committed, []string{"iommu=pt"})
}

func TestKernelArgumentsBootOnceAndAreCommittedOnConfirmation(t *testing.T) {
	m := newMachine(t)
	must(m.Apply(ctx, withArguments(files("a"), "nosmt"), provisional()))(t)
	m.system.boot(true)
	must(m.Guard(ctx))(t)
	equal(t, "committed while provisional", m.system.committed, nil)
	check(t, m.Confirm(ctx))
	equal(t, "committed", m.system.committed, []string{"nosmt"})

	m.apply(files("b"))
	m.system.boot(true)
	must(m.Guard(ctx))(t)
	equal(t, "committed after removal", m.system.committed, nil)
	equal(t, "actions", m.system.took(), []string{"reboot"})
}

func TestUnconfirmedKernelArgumentsOutlastTheRebootOfAnUpdateOnTop(t *testing.T) {
	m := newMachine(t)
	for _, wanted := range []*desired.Config{files("a"), files("b", "/etc/unlisted", "x")} {
		equal(t, "the reboot", must(m.Apply(ctx, withArguments(wanted, "nosmt"), provisional()))(t).Rebooting, true)
		m.system.boot(true)
		must(m.RunOwed(ctx, disruption.DisruptNone))(t)
		equal(t, "this boot", m.system.running, []string{"ro", "nosmt"})
		equal(t, "committed while provisional", m.system.committed, nil)
	}
	check(t, m.Confirm(ctx))
	equal(t, "committed", m.system.committed, []string{"nosmt"})
}

func TestABootThatFellBackTakesTheUpdateBack(t *testing.T) {
	for _, c := range []struct {
		wanted  *desired.Config
		reboots []string
	}{{files("b"), nil}, {files("b", "/etc/unlisted", "x"), []string{"reboot"}}} {
		m := newMachine(t)
		m.apply(files("a"))
		before := m.tree()
		must(m.Apply(ctx, withArguments(c.wanted, "root=/dev/null"), granted()))(t)
		m.system.took()
		m.system.boot(false)
		_, err := m.RunOwed(ctx, disruption.DisruptNone)
		failsWith[*Undone](t, err, "missing expected kernel arguments: [root=/dev/null]")
		equal(t, "the host", m.tree(), before)
		equal(t, "actions", m.system.took(), c.reboots)
		equal(t, "committed", m.system.committed, nil)
	}
}

func TestTheGuardRevertsOnceAtTheDeadline(t *testing.T) {
	m := newMachine(t)
	m.apply(files("a", "/etc/default/kubelet", "good"))
	must(m.Apply(ctx, files("b", "/etc/default/kubelet", "bad"), provisional()))(t)
	state := m.state()
	equal(t, "current and confirmed", state.Current+" "+state.Confirmed, "b a")
	m.system.took()

	m.clock.Step(4 * time.Minute)
	m.system.boot(true)
	equal(t, "reverted early", must(m.Guard(ctx))(t).Reverted, nil)
	equal(t, "the timer after a boot that the update did not ask for", m.system.guard, 6*time.Minute)

	m.clock.Step(6 * time.Minute)
	m.system.down = map[string]bool{"kubelet.service": true}
	equal(t, "the failure", *must(m.Guard(ctx))(t).Reverted, Failure{Config: "b", Attempt: "7", Kind: protocol.Unconfirmed, Message: "b was not confirmed within 10m0s"})
	equal(t, "reverted again", must(m.Guard(ctx))(t).Reverted, nil)
	equal(t, "the file", m.read("/etc/default/kubelet"), "good")
	equal(t, "actions", m.system.took(), []string{"restart kubelet.service"})
	equal(t, "a late confirmation is refused", errors.Is(m.Confirm(ctx), ErrNotProvisional), true)
}

func TestTheUpdatesOwnRebootStartsTheWaitAgain(t *testing.T) {
	m := newMachine(t)
	must(m.Apply(ctx, files("a", "/etc/unlisted", "x"), provisional()))(t)
	m.clock.Step(time.Hour)
	m.system.boot(true)
	equal(t, "reverted after a slow boot", must(m.Guard(ctx))(t).Reverted, nil)
	equal(t, "the timer", m.system.guard, 10*time.Minute)
	m.clock.Step(time.Hour)
	m.system.boot(true)
	equal(t, "rebooting after the revert", must(m.Guard(ctx))(t).Rebooting, true)
	m.system.boot(true)
	must(m.Guard(ctx))(t)
	equal(t, "actions", m.system.took(), []string{"reboot", "reboot"})
}

func TestTheGuardRevertsAnUpdateThatFilledTheDisk(t *testing.T) {
	m := newMachine(t)
	m.disk.SetSpace(func(string) disk.Space { return disk.Space{Bytes: 1 << 30, Inodes: 99} })
	m.apply(files("a", "/etc/motd", "quiet"))
	must(m.Apply(ctx, files("b", "/etc/motd", "debug"), provisional()))(t)
	full := true
	m.disk.SetFault(func(call disktest.Call) error {
		if full = full && (call.Name != "remove" || path.Base(call.Path) != "reserve"); full && call.Allocates {
			return syscall.ENOSPC
		}
		return nil
	})
	m.clock.Step(time.Hour)
	must(m.Guard(ctx))(t)
	equal(t, "the file", m.read("/etc/motd"), "quiet")
}

func TestAConfirmedUpdateIsNeverReverted(t *testing.T) {
	m := newMachine(t)
	must(m.Apply(ctx, files("a", "/etc/motd", "x"), provisional()))(t)
	check(t, m.Confirm(ctx))
	equal(t, "the timer", m.system.guard, 0)
	m.clock.Step(time.Hour)
	must(m.Guard(ctx))(t)
	equal(t, "the file", m.read("/etc/motd"), "x")
}

func TestAClockSetBackDoesNotPutTheRevertOff(t *testing.T) {
	m := newMachine(t)
	must(m.Apply(ctx, files("a", "/etc/chrony.conf", "x"), provisional()))(t)
	m.clock.SetTime(m.clock.Now().AddDate(-1, 0, 0))
	equal(t, "reverted", must(m.Guard(ctx))(t).Reverted != nil, true)
}

func TestRevertGoesBackPastEveryUnconfirmedUpdateAndKeepsOthersWork(t *testing.T) {
	m := newMachine(t)
	m.apply(files("a", "/etc/motd", "a"))
	for _, name := range []string{"b", "c"} {
		wanted := files(name, "/etc/motd", name)
		wanted.Users = []desired.User{{Name: "ops-" + name}, {Name: "alice", SSHKeys: []string{"key-" + name}}}
		must(m.Apply(ctx, wanted, provisional()))(t)
		m.write("/etc/passwd", m.read("/etc/passwd")+"pkg-"+name+":x:5:5::/:/bin/false\n")
	}
	const keys = "/home/alice/.ssh/authorized_keys"
	m.write(keys, m.read(keys)+"her own\n")
	m.write("/etc/motd", "an edit")
	must(m.Revert(ctx, Failure{Config: "c"}))(t)
	equal(t, "the config", m.state().Current, "a")
	equal(t, "motd", m.read("/etc/motd"), "a")
	equal(t, "the quarantine", m.quarantined(), []string{"/etc/motd=an edit"})
	equal(t, "keys", m.read(keys), "her own\n")
	equal(t, "what is left in passwd", strings.TrimPrefix(m.read("/etc/passwd"), passwdBefore), "pkg-b:x:5:5::/:/bin/false\npkg-c:x:5:5::/:/bin/false\n")
}
