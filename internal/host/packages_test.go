package host

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/test/packagetest"
	"github.com/nodetend/nodetend/test/proctest"
)

type pkg = packagetest.Package

// packageHost is a folder with a real package manager, and a stand-in for systemd and the boot loader.
type packageHost struct {
	*packagetest.Host
	t      *testing.T
	host   *Host
	system *fakeSystem
}

func onPackages(t *testing.T, h *packagetest.Host) packageHost {
	system := &fakeSystem{runs: map[string]int{}}
	return packageHost{h, t, must(Open(Options{Root: h.Root, System: system}))(t), system}
}

func aptHost(t *testing.T) packageHost {
	t.Parallel()
	return onPackages(t, packagetest.New(t, pkgversion.Deb, t.TempDir()))
}

func eachManager(t *testing.T, test func(t *testing.T, h packageHost)) {
	packagetest.Each(t, func(t *testing.T, h *packagetest.Host) { test(t, onPackages(t, h)) })
}

// withPackages is a config of entries such as "a", "a=1-1", "a>=2-1" for a patch, and "-a" for one that is absent.
func withPackages(name string, entries ...string) *desired.Config {
	wanted := &desired.Config{Name: name}
	for _, text := range entries {
		p := desired.Package{State: v1alpha1.PackagePresent, Origin: provenance.HostConfig("50-test")}
		if name, patch, is := strings.Cut(text, ">="); is {
			p.Name, p.State, p.Patches = name, v1alpha1.PackagePatched, []string{patch}
		} else if p.Name, is = strings.CutPrefix(text, "-"); is {
			p.State = v1alpha1.PackageAbsent
		} else {
			p.Name, p.Version, _ = strings.Cut(text, "=")
		}
		wanted.Packages = append(wanted.Packages, p)
	}
	return wanted
}

var (
	anyDisruption = ApplyOptions{Allow: disruption.DisruptReboot, ByHand: true}
	rollingBack   = ApplyOptions{Allow: disruption.DisruptReboot, Rollback: true}
)

func (h packageHost) apply(wanted *desired.Config) *Result {
	h.t.Helper()
	return must(h.host.Apply(ctx, wanted, anyDisruption))(h.t)
}

func (h packageHost) plan(wanted *desired.Config) (*Plan, error) {
	return h.host.Plan(ctx, wanted, ApplyOptions{Scratch: h.t.TempDir()})
}

func (h packageHost) has(want string) {
	h.t.Helper()
	var list []string
	versions := h.Versions()
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		list = append(list, name+"="+versions[name])
	}
	equal(h.t, "the installed packages", strings.Join(list, " "), want)
}

func listed(changes []disruption.Change) string {
	var list []string
	for _, c := range changes {
		list = append(list, strings.TrimSpace(fmt.Sprint(c.Op, " ", c.Name, c.Path, " ", c.Detail)))
	}
	return strings.Join(list, "; ")
}

func TestWhatNodetendInstalledGoesAndWhatTheHostHadStays(t *testing.T) {
	eachManager(t, func(t *testing.T, h packageHost) {
		h.Install(pkg{Name: "vim", Version: "1-1"}, pkg{Name: "telnet", Version: "1-1"})
		h.Publish(pkg{Name: "nfs", Version: "1-1", Depends: []string{"rpc"}}, pkg{Name: "rpc", Version: "1-1"}, pkg{Name: "vim", Version: "2-1"}, pkg{Name: "telnet", Version: "1-1"})
		wanted := withPackages("a", "nfs", "vim", "-telnet", "-never-heard-of")
		const changes = "add nfs 1-1; add rpc 1-1, as a dependency; remove telnet 1-1"

		equal(t, "the plan", listed(must(h.plan(wanted))(t).Changes), changes)
		equal(t, "what a plan leaves", h.Read("/var/lib/nodetend/format")+h.Read("/var/cache/nodetend/lock"), packagetest.Absent+packagetest.Absent)
		result := h.apply(wanted)
		equal(t, "the changes", listed(result.Changes), changes)
		equal(t, "the disruption", result.Need, disruption.DisruptNone)
		h.has("nfs=1-1 rpc=1-1 vim=1-1")
		equal(t, "the changes of a second run", len(h.apply(wanted).Changes), 0)

		h.apply(withPackages("b"))
		h.has("vim=1-1")
	})
}

func TestPackageThatSomethingElseNeedsByNowStays(t *testing.T) {
	h := aptHost(t)
	h.Publish(pkg{Name: "a", Version: "1-1", Depends: []string{"lib"}}, pkg{Name: "b", Version: "1-1", Depends: []string{"liked"}}, pkg{Name: "lib", Version: "1-1"}, pkg{Name: "liked", Version: "1-1"})
	h.apply(withPackages("1", "a", "b"))
	h.Install(pkg{Name: "theirs", Version: "1-1", Depends: []string{"a"}})
	h.Run("apt-mark", "manual", "liked")
	result := h.apply(withPackages("2"))
	h.has("a=1-1 lib=1-1 liked=1-1 theirs=1-1")
	equal(t, "the warnings", result.Warnings, []string{"package a has left the config, and stays installed because theirs needs it"})
}

func TestWhatCannotWorkIsRefusedBeforeAnythingChanges(t *testing.T) {
	eachManager(t, func(t *testing.T, h packageHost) {
		h.Install(pkg{Name: "systemd-sysv", Version: "1-1"}, pkg{Name: "ntp", Version: "1-1"}, pkg{Name: "held", Version: "1-1"}, pkg{Name: "user", Version: "1-1", Depends: []string{"ntp"}})
		h.Hold("held")
		h.Publish(pkg{Name: "chrony", Version: "1-1", Conflicts: []string{"ntp"}}, pkg{Name: "held", Version: "2-1"}, pkg{Name: "needy", Version: "1-1", Depends: []string{"nowhere"}})
		cases := map[string][]string{
			"chronyy":  {"package chronyy (HostConfig 50-test)", "correct its name"},
			"chrony":   {"package ntp", "would remove it", "state: Absent"},
			"held=2-1": {"package held", "is held on this host"},
		}
		if h.Format == pkgversion.Deb {
			maps.Copy(cases, map[string][]string{
				"ntp=9-1": {"package ntp", "9-1"}, "ntp>=9-1": {"run 'nodetend patch' again"}, "needy": {"nowhere"}, "-systemd-sysv": {"could not boot"}, "-ntp": {"package user", "would remove it"}, "chron.": {"chron."},
			})
		}
		for entry, words := range cases {
			failsWith[*Refusal](t, h.host.Prepare(ctx, withPackages("a", entry), anyDisruption), words...)
		}
		h.has("held=1-1 ntp=1-1 systemd-sysv=1-1 user=1-1")
	})
}

func TestTooLittleRoomAndADamagedDatabaseAreRefused(t *testing.T) {
	h := aptHost(t)
	h.Publish(pkg{Name: "huge", Version: "1-1", SizeKiB: 1 << 40}, pkg{Name: "small", Version: "1-1"})
	_, err := h.host.Apply(ctx, withPackages("a", "huge"), anyDisruption)
	failsWith[*Refusal](t, err, "make room")

	h.Write("/var/lib/dpkg/status", "Package: theirs\nStatus: install ok half-configured\nVersion: 1-1\nArchitecture: all\n")
	_, err = h.host.Apply(ctx, withPackages("a", "small"), anyDisruption)
	failsWith[*Refusal](t, err, "theirs is half installed", "dpkg --configure -a")
}

func TestMirrorThatIsDownIsWaitedForAndNoRefusal(t *testing.T) {
	h := aptHost(t)
	check(t, os.RemoveAll(h.Path(packagetest.Repository)))
	if err := h.host.Prepare(ctx, withPackages("a", "nfs"), anyDisruption); !errors.Is(err, desired.ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
}

func TestRepositoryAndKeyOfTheSameConfigCountBeforeTheyAreWritten(t *testing.T) {
	eachManager(t, func(t *testing.T, h packageHost) {
		const keyPath = "/usr/share/keyrings/vendor.gpg"
		h.PublishIn("/srv/vendor", pkg{Name: "agent", Version: "1-1"})
		key, source := h.Sign("/srv/vendor", keyPath)
		path, _ := h.Source("vendor", "")
		wanted := withPackages("without the key", "agent")
		wanted.Files = append(wanted.Files, file(path, source))
		if err := h.host.Prepare(ctx, wanted, anyDisruption); err == nil || !strings.Contains(strings.ToLower(err.Error()), "key") {
			t.Fatalf("a repository that cannot be trusted gives %v", err)
		}

		wanted.Name, wanted.Files = "with it", append(wanted.Files, file(keyPath, key))
		check(t, h.host.Prepare(ctx, wanted, anyDisruption))
		equal(t, "the files before the update", h.Read(path)+h.Read(keyPath), packagetest.Absent+packagetest.Absent)
		equal(t, "the disruption", h.apply(wanted).Need, disruption.DisruptNone)
		h.has("agent=1-1")
	})
}

func TestInstallAndTheWayBackNeedNoRepository(t *testing.T) {
	eachManager(t, func(t *testing.T, h packageHost) {
		old := pkg{Name: "web", Version: "1-1", Files: map[string]string{"/usr/bin/web": "one", "/usr/lib/systemd/system/web.service": "[Service]\n"}}
		h.Install(old)
		h.Publish(old, pkg{Name: "lib", Version: "1-1"},
			pkg{Name: "web", Version: "2-1", Depends: []string{"lib"}, Files: map[string]string{"/usr/bin/web": "two", "/usr/lib/systemd/system/web.service": "[Service]\n"}})
		wanted, options := withPackages("a", "web=2-1"), ApplyOptions{ConfirmWithin: time.Hour}
		check(t, h.host.Prepare(ctx, wanted, options))
		check(t, os.RemoveAll(h.Path(packagetest.Repository)))

		_, err := h.host.Apply(ctx, wanted, options)
		failsWith[*NeedsGrant](t, err)
		h.has("web=1-1")
		options.Allow = disruption.DisruptDrain
		equal(t, "what ran", names(must(h.host.Apply(ctx, wanted, options))(t).Done), []string{"Restart web.service"})
		h.has("lib=1-1 web=2-1")

		equal(t, "what ran on the way back", names(must(h.host.Revert(ctx, Failure{Config: "a"}))(t).Done), []string{"Restart web.service"})
		h.has("web=1-1")
		equal(t, "the program", h.Read("/usr/bin/web"), "one")
	})
}

func TestFailingScriptUndoesTheUpdate(t *testing.T) {
	eachManager(t, func(t *testing.T, h packageHost) {
		old := []pkg{{Name: "a", Version: "1-1"}, {Name: "b", Version: "1-1", Files: map[string]string{"/usr/bin/b": "one"}}}
		h.Install(old...)
		h.Publish(append(old, pkg{Name: "a", Version: "2-1"}, pkg{Name: "stuck", Version: "1-1", BeforeRemove: "exit 1"},
			pkg{Name: "b", Version: "2-1", Files: map[string]string{"/usr/bin/b": "two"}, AfterInstall: "echo TOPSECRET; exit 1"})...)
		wanted := withPackages("bad", "a=2-1", "b=2-1", "stuck")
		wanted.Files = append(wanted.Files, file("/etc/motd", "new"))
		_, err := h.host.Apply(ctx, wanted, anyDisruption)
		failsWith[*Undone](t, err, "b", "script", "install.log")
		if strings.Contains(err.Error(), "TOPSECRET") {
			t.Errorf("the error quotes the script: %v", err)
		}
		h.has("a=1-1 b=1-1")
		equal(t, "the files", h.Read("/usr/bin/b")+h.Read("/etc/motd"), "one"+packagetest.Absent)
		equal(t, "the failure", must(h.host.State())(t).Failure.Config, "bad")
	})
}

func TestVersionThatTheMirrorDroppedIsRebuiltAndEditsStayEdits(t *testing.T) {
	h := aptHost(t)
	version := func(v string) pkg {
		return pkg{
			Name: "app", Version: v, AfterInstall: "ln -sf app /usr/bin/alias; echo " + v + " >/configured",
			Files:     map[string]string{"/usr/bin/app": "#!" + v, "/lib/app/" + strings.Repeat("long", 40) + v: v},
			Conffiles: map[string]string{"/etc/plain": v, "/etc/edited": v},
		}
	}
	h.Install(version("1:1-1"))
	h.Write("/etc/edited", "mine")
	h.Publish(version("1:2-1"))
	h.apply(withPackages("a"))
	h.apply(withPackages("b", "app>=1:2-1"))
	h.Withdraw()

	must(h.host.Rollback(ctx, 0, anyDisruption))(t)
	h.has("app=1:1-1")
	equal(t, "the files", []string{h.Read("/usr/bin/app"), h.Read("/lib/app/" + strings.Repeat("long", 40) + "1:1-1"), h.Read("/etc/plain"), h.Read("/etc/edited"), h.Read("/configured")},
		[]string{"#!1:1-1", "1:1-1", "1:1-1", "mine", "1:1-1\n"})
	equal(t, "the program's mode", must(os.Stat(h.Path("/usr/bin/app")))(t).Mode().Perm(), 0o755)
	h.Install(version("1:3-1"))
	equal(t, "the edit after a later upgrade", h.Read("/etc/edited"), "mine")
}

func TestAnRPMThatNoRepositoryHasIsRebuiltForTheWayBack(t *testing.T) {
	t.Parallel()
	h := onPackages(t, packagetest.New(t, pkgversion.RPM, t.TempDir()))
	version := func(v string) []pkg {
		return []pkg{{Name: "a", Version: v, Files: map[string]string{"/usr/bin/a": v}}, {Name: "empty", Version: v}}
	}
	h.Install(version("1-1")...)
	h.Publish(version("2-1")...)
	h.apply(withPackages("first"))
	patched := withPackages("second", "a>=2-1", "empty>=2-1")
	must(h.host.Apply(ctx, patched, ApplyOptions{Allow: disruption.DisruptReboot, ConfirmWithin: time.Hour}))(t)
	equal(t, "the warnings of a revert", must(h.host.Revert(ctx, Failure{}))(t).Warnings, nil)
	h.has("a=1-1 empty=1-1")

	h.apply(patched)
	h.Withdraw()
	must(h.host.Rollback(ctx, 0, anyDisruption))(t)
	h.has("a=1-1 empty=1-1")
	equal(t, "the file", h.Read("/usr/bin/a"), "1-1")
}

func TestManagedFilesWinOverThePackagesWithNoDrift(t *testing.T) {
	eachManager(t, func(t *testing.T, h packageHost) {
		version := func(v string) pkg {
			return pkg{Name: "app", Version: v, Conffiles: map[string]string{"/etc/motd": v}, Files: map[string]string{"/etc/issue": v}}
		}
		h.Publish(version("1-1"), version("2-1"))
		config := func(v string) *desired.Config {
			wanted := withPackages(v, "app="+v)
			wanted.Files = files("", "/etc/motd", "ours", "/etc/issue", "ours").Files
			return wanted
		}
		h.apply(config("1-1"))
		must(h.host.Apply(ctx, config("2-1"), ApplyOptions{KeepDrift: true, ConfirmWithin: time.Hour}))(t)
		equal(t, "the files after an upgrade", h.Read("/etc/motd")+h.Read("/etc/issue"), "oursours")
		must(h.host.Revert(ctx, Failure{}))(t)
		h.has("app=1-1")
		equal(t, "the drift after the way back", must(h.host.Verify(ctx, VerifyOptions{}))(t).Drift, []Drift{})
	})
}

func TestFilesMayUseTheUserTheUnitAndTheConffileOfANewPackage(t *testing.T) {
	h := aptHost(t)
	h.system.down = map[string]bool{"app.service": true}
	h.Publish(pkg{
		Name: "app", Version: "1-1", AfterInstall: "echo app:x:900:900::/:/bin/false >>/etc/passwd",
		Conffiles: map[string]string{"/etc/app.conf": "port=1\nlog=on\n"},
		Files:     map[string]string{"/lib/systemd/system/app.service": "[Service]\n[Install]\nWantedBy=multi-user.target\n"},
	})
	wanted := withPackages("a", "app")
	wanted.Files = append(wanted.Files, file("/etc/app.key", "key"))
	wanted.Files[0].User.Name = "app"
	wanted.Lines = []desired.Line{{Path: "/etc/app.conf", Match: "^port=", Text: "port=2"}}
	wanted.Units = []desired.Unit{{Name: "app.service", Enabled: new(true)}}
	wanted.Services = []desired.Service{{Name: "app.service", State: desired.Running, RestartOn: []string{"/etc/app.conf", "/etc/app.key"}}}
	equal(t, "the plan's warnings", must(h.plan(wanted))(t).Warnings, []string{
		`the update is undone unless its new packages cure this: /etc/app.key (MachineConfig 50-test): its owner "app" does not exist on this host; add it under passwd, or give its ID`,
	})
	equal(t, "what ran", names(must(h.host.Apply(ctx, wanted, ApplyOptions{}))(t).Done), []string{"DaemonReload", "Start app.service"})
	equal(t, "the conffile", h.Read("/etc/app.conf"), "port=2\nlog=on\n")
	equal(t, "the owner", must(h.host.fs.Lstat("/etc/app.key"))(t).UID, 900)

	// What the package turns out not to bring takes it back.
	h.Publish(pkg{Name: "other", Version: "1-1"})
	wanted.Name, wanted.Packages = "b", withPackages("", "app", "other").Packages
	wanted.Files[0].User.Name = "typo"
	_, err := h.host.Apply(ctx, wanted, anyDisruption)
	failsWith[*Undone](t, err, `"typo" does not exist`)
	h.has("app=1-1")
}

func TestScriptsRestartNothingAndANewPackagesServiceIsStartedAfterwards(t *testing.T) {
	h := aptHost(t)
	h.Publish(pkg{
		Name: "app", Version: "1-1", Files: map[string]string{"/lib/systemd/system/app.service": "", "/lib/systemd/system/spare.service": ""},
		AfterInstall: `/usr/sbin/policy-rc.d app start; echo "$? $SYSTEMD_OFFLINE" >/asked
mkdir -p /etc/systemd/system/multi-user.target.wants; ln -s /lib/systemd/system/app.service /etc/systemd/system/multi-user.target.wants/`,
	})
	h.system.down = map[string]bool{"app.service": true, "spare.service": true}
	h.apply(withPackages("a", "app"))
	equal(t, "what the script was told", h.Read("/asked"), "101 1\n")
	equal(t, "the policy afterwards", h.Read("/usr/sbin/policy-rc.d"), packagetest.Absent)
	equal(t, "the calls", h.system.took(), []string{"daemon-reload", "restart app.service"})

	equal(t, "the removal's need", h.apply(withPackages("b")).Need, disruption.DisruptDrain)
	equal(t, "the calls", h.system.took(), []string{"stop app.service", "daemon-reload"})
}

func TestPatchGivesExactlyItsVersionsAndOnlyARollbackTakesItBack(t *testing.T) {
	h := aptHost(t)
	h.Install(pkg{Name: "ssl", Version: "1-1"}, pkg{Name: "newer", Version: "5-1"})
	h.Publish(pkg{Name: "ssl", Version: "2-1", Depends: []string{"lib"}}, pkg{Name: "ssl", Version: "3-1"}, pkg{Name: "lib", Version: "1-1"}, pkg{Name: "lib", Version: "2-1"},
		pkg{Name: "newer", Version: "2-1"}, pkg{Name: "lacking", Version: "2-1"})
	patched := withPackages("patched", "ssl>=2-1", "lib>=1-1", "newer>=2-1", "lacking>=2-1")
	h.apply(withPackages("before"))
	h.apply(patched)
	h.has("lib=1-1 newer=5-1 ssl=2-1")
	equal(t, "the dependencies", h.Run("apt-mark", "showauto"), "lib\n")

	must(h.host.Apply(ctx, withPackages("before"), rollingBack))(t)
	h.has("newer=5-1 ssl=1-1")

	h.apply(patched)
	h.apply(withPackages("before"))
	h.has("lib=1-1 newer=5-1 ssl=2-1")
	must(h.host.Patch(ctx, withPackages("", "ssl>=3-1").Packages, anyDisruption))(t)
	h.apply(withPackages("before"))
	h.has("lib=1-1 newer=5-1 ssl=3-1")
}

func TestRemovedOrChangedPackageIsDriftAndIsRepairedWithNoRepository(t *testing.T) {
	h := aptHost(t)
	service := map[string]string{"/lib/systemd/system/web.service": ""}
	h.Publish(pkg{Name: "tool", Version: "1-1"}, pkg{Name: "web", Version: "1-1", Files: service})
	wanted := withPackages("a", "tool", "web=1-1", "-telnet")
	h.apply(wanted)
	h.Withdraw()
	h.Remove("tool")
	h.Install(pkg{Name: "web", Version: "2-1", Files: service}, pkg{Name: "telnet", Version: "1-1"})

	report := must(h.host.Repair(ctx, RepairOptions{}))(t)
	var drift []string
	for _, d := range report.Drift {
		drift = append(drift, fmt.Sprint(d.Path, ": ", d.Detail, ": ", d.Repaired))
	}
	equal(t, "the drift", drift, []string{
		"/packages/tool: tool is not installed: true", "/packages/web: web is at 2-1, and should be at 1-1: false", "/packages/telnet: telnet is installed, and should be absent: true",
	})
	h.has("tool=1-1 web=2-1")
	equal(t, "an update's need", h.apply(wanted).Need, disruption.DisruptDrain)
	h.has("tool=1-1 web=1-1")

	must(h.host.Release(ctx, anyDisruption))(t)
	h.has("")
	if _, err := os.Stat(h.Path("/var/lib/nodetend/packages")); err == nil {
		t.Error("a released host keeps the packages' files")
	}
}

func TestExtensionsAreTheHostsPackagesAndAFolderWithoutAManagerHasNone(t *testing.T) {
	h := aptHost(t)
	h.Publish(pkg{Name: "krb5-user", Version: "1-1"})
	wanted := &desired.Config{Name: "a", OS: desired.OperatingSystem{Extensions: []string{"kerberos", "kernel-devel"}}}
	_, err := h.host.Apply(ctx, wanted, anyDisruption)
	failsWith[*Refusal](t, err, "kernel-devel has no match")
	must(h.host.Apply(ctx, wanted, ApplyOptions{SkipUnsupported: true}))(t)
	h.has("krb5-user=1-1")

	_, err = newMachine(t).Apply(ctx, withPackages("a", "vim"), anyDisruption)
	failsWith[*Refusal](t, err, "spec.packages (HostConfig 50-test)", "neither apt nor dnf", "--skip-unsupported")
}

func TestUpgradeRestartsOnlyTheHostsServicesThatRunIt(t *testing.T) {
	h := aptHost(t)
	version := func(v string) []pkg {
		return []pkg{{Name: "libssl", Version: v, Files: map[string]string{"/lib/libssl.so.3": v}}, {Name: "libidle", Version: v, Files: map[string]string{"/lib/libidle.so.1": v}}}
	}
	h.Install(version("1-1")...)
	h.Publish(version("2-1")...)
	h.system.proc = proctest.New(t)
	for cgroup, library := range map[string]string{
		"/system.slice/ssh.service": "libssl.so.3", "/system.slice/dbus.service": "libssl.so.3", "/system.slice/cron.service": "libc.so.6",
		"/kubepods.slice/cri-containerd-1.scope": "libidle.so.1",
	} {
		h.system.proc.Put(h.system.proc.Process(cgroup, "/usr/bin/daemon")+"/maps", "7f00-7f01 r-xp 00000000 fe:01 12 /usr/lib/"+library+"\n")
	}
	equal(t, "what a library of pods alone needs", names(h.apply(withPackages("a", "libidle=2-1")).Actions), nil)
	equal(t, "what one of services needs", names(h.apply(withPackages("b", "libssl=2-1")).Actions), []string{"Drain", "Restart ssh.service"})
}

func TestOnlyANewNodeTakesALaterVersionWhereTheMirrorDroppedThePatchs(t *testing.T) {
	h := aptHost(t)
	h.Install(pkg{Name: "ssl", Version: "1-1"})
	h.Publish(pkg{Name: "ssl", Version: "3-1"}, pkg{Name: "ssl", Version: "5-1"})
	must(h.host.Apply(ctx, withPackages("first", "ssl>=2-1"), ApplyOptions{}))(t)
	h.has("ssl=3-1")
	_, err := h.host.Apply(ctx, withPackages("second", "ssl>=4-1"), ApplyOptions{})
	failsWith[*Refusal](t, err, "run 'nodetend patch' again")
}

func TestRollbackTakesBackWhatANewPackageHadUpgraded(t *testing.T) {
	h := aptHost(t)
	h.Install(pkg{Name: "lib", Version: "1-1"})
	h.Publish(pkg{Name: "lib", Version: "2-1"}, pkg{Name: "app", Version: "1-1", Depends: []string{"lib >= 2-1"}})
	h.apply(withPackages("a"))
	h.apply(withPackages("b", "app"))
	must(h.host.Rollback(ctx, 0, anyDisruption))(t)
	h.has("lib=1-1")
}

func TestPackageThatCannotBeRemovedStopsNoLaterUpdate(t *testing.T) {
	h := aptHost(t)
	h.Publish(pkg{Name: "sticky", Version: "1-1", AfterRemove: "exit 1"})
	h.apply(withPackages("a", "sticky"))
	_, err := h.host.Apply(ctx, withPackages("b"), anyDisruption)
	failsWith[*Undone](t, err, "sticky", "post-removal script")
	h.has("sticky=1-1")

	// Where the way back fails too, the administrator's repair stands.
	h.Publish(pkg{Name: "cursed", Version: "1-1", AfterInstall: "[ ! -e /upgraded ]"}, pkg{Name: "cursed", Version: "2-1", AfterInstall: "touch /upgraded; exit 1"})
	h.apply(withPackages("c", "sticky", "cursed=1-1"))
	_, err = h.host.Apply(ctx, withPackages("d", "sticky", "cursed=2-1"), anyDisruption)
	failsWith[*Undone](t, err, "could not be taken back whole", "dpkg --configure -a")
	h.Run("dpkg", "--purge", "cursed")
	h.apply(withPackages("e", "sticky"))
	h.has("sticky=1-1")
}
