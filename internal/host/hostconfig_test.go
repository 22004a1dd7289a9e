package host

import (
	"fmt"
	"testing"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
)

func paths(names ...string) (list []desired.Path) {
	for _, name := range names {
		list = append(list, desired.Path{Path: name, Origin: "HostConfig/50-test"})
	}
	return list
}

var umask = desired.Line{Path: "/etc/login.defs", Match: `^UMASK\s`, Text: "UMASK 027"}

func (m *machine) release() { must(m.Release(ctx, standalone()))(m.t) }

func TestALineOwnsNoMoreOfItsFile(t *testing.T) {
	m := newMachine(t)
	m.put(umask.Path, disk.Node{Type: disk.File, Mode: 0o640, GID: 4}, "A 1\nUMASK 022\nB 2\n")
	m.apply(&desired.Config{Name: "one", Lines: []desired.Line{umask}})
	equal(t, "the file", m.tree()[umask.Path], "file 0640 0:4 A 1\nUMASK 027\nB 2\n")

	m.write(umask.Path, "A 9\nUMASK 027\nB 2\n")
	equal(t, "drift after an edit elsewhere", m.drift(), nil)
	m.write(umask.Path, "A 9\nUMASK 000\nB 2\nC 3\n")
	equal(t, "drift", m.drift(), []string{"content " + umask.Path})
	m.repair()
	equal(t, "the repaired file", m.read(umask.Path), "A 9\nUMASK 027\nB 2\nC 3\n")
	equal(t, "the quarantine", m.quarantined(), []string{umask.Path + "=A 9\nUMASK 000\nB 2\nC 3\n"})

	stricter := umask
	stricter.Text = "UMASK 077"
	must(m.Apply(ctx, &desired.Config{Name: "two", Lines: []desired.Line{stricter, {Path: umask.Path, Match: "^B", Absent: true}}}, provisional()))(t)
	m.write(umask.Path, m.read(umask.Path)+"D 4\n")
	must(m.Revert(ctx, Failure{}))(t)
	equal(t, "the reverted file", m.read(umask.Path), "A 9\nUMASK 027\nB 2\nC 3\nD 4\n")
	m.release()
	equal(t, "the released file", m.tree()[umask.Path], "file 0640 0:4 A 9\nUMASK 022\nB 2\nC 3\nD 4\n")
}

func TestAnAbsentLineMakesNoFileAndHoldsInOneThatAppears(t *testing.T) {
	m := newMachine(t)
	pristine := m.tree()
	m.apply(&desired.Config{Name: "one", Lines: []desired.Line{{Path: "/etc/new/inetd.conf", Match: "^telnet", Absent: true}}})
	equal(t, "the host", m.tree(), pristine)
	equal(t, "drift", m.drift(), nil)
	m.write("/etc/new/inetd.conf", "telnet\nftp\n")
	equal(t, "repaired", m.repair().Drift[0].Repaired, true)
	equal(t, "the file", m.read("/etc/new/inetd.conf"), "ftp\n")
	m.release()
	equal(t, "the released file", m.read("/etc/new/inetd.conf"), "telnet\nftp\n")
}

func TestWhatIsAbsentIsKeptAndComesBack(t *testing.T) {
	m := newMachine(t)
	m.put("/etc/cron.d/old", disk.Node{Type: disk.File, Mode: 0o600, UID: 3}, "job")
	m.put("/etc/old.d", disk.Node{Type: disk.Directory, Mode: 0o750, GID: 5}, "")
	m.write("/etc/old.d/deep/file", "x")
	m.link("/etc/old.d/link", "/etc")
	pristine := m.tree()
	m.apply(&desired.Config{Name: "none"})
	m.apply(&desired.Config{Name: "one", Absent: paths("/etc/cron.d/old", "/etc/old.d", "/etc/never")})
	cleared := m.tree()
	equal(t, "what is left", []string{cleared["/etc/cron.d/old"], cleared["/etc/old.d"], m.read("/etc/passwd")}, []string{"", "", passwdBefore})

	m.write("/etc/cron.d/old", "")
	m.write("/etc/never/x", "again")
	equal(t, "drift", m.drift(), []string{"extra /etc/cron.d/old", "extra /etc/never"})
	for _, d := range m.repair().Drift {
		equal(t, "repaired: "+d.Path, d.Repaired, true)
	}
	equal(t, "the repaired host", m.tree(), cleared)
	equal(t, "the quarantine", m.quarantined(), []string{"/etc/cron.d/old=", "/etc/never/x=again"})
	must(m.Rollback(ctx, 0, standalone()))(t)
	equal(t, "the host after a rollback", m.tree(), pristine)
}

func TestAStrayInAnExclusiveFolderIsDrift(t *testing.T) {
	const dir = "/etc/ssh/sshd_config.d"
	m := newMachine(t)
	m.write(dir+"/50-cloud-init.conf", "the image's")
	m.write(dir+"/10-ours.conf", "the host's")
	m.write(dir+"/named/kept", "the host's")
	pristine := m.tree()
	wanted := files("one", dir+"/10-ours.conf", "ours", dir+"/sub/ours", "ours")
	wanted.Exclusive, wanted.Directories = paths(dir), []desired.Directory{{Node: desired.Node{Path: dir + "/named"}, Mode: 0o755}}
	m.apply(wanted)
	equal(t, "the folder", must(m.disk.ReadDir(dir))(t), []string{"10-ours.conf", "named", "sub"})

	for _, name := range []string{"/00-oops.conf", "/sub/oops", "/named/more", "/20-package.conf.dpkg-new", "/exempt"} {
		m.write(dir+name, "x")
	}
	report := must(m.Repair(ctx, RepairOptions{VerifyOptions: VerifyOptions{Exempt: []string{dir + "/exempt"}}}))(t)
	equal(t, "the drift", len(report.Drift), 2)
	equal(t, "the quarantine", m.quarantined(), []string{dir + "/00-oops.conf=x", dir + "/sub/oops=x"})
	for _, name := range []string{"/named/more", "/20-package.conf.dpkg-new", "/exempt"} {
		equal(t, name, m.read(dir+name), "x")
		m.remove(dir + name)
	}

	m.apply(&desired.Config{Name: "two", Exclusive: paths(dir)})
	equal(t, "the folder once the config names nothing", len(must(m.disk.ReadDir(dir))(t)), 0)
	m.release()
	equal(t, "the released host", m.tree(), pristine)
}

func TestALinkDoesNotLeadAClearingElsewhere(t *testing.T) {
	m := newMachine(t)
	m.mkdir("/etc/app.d")
	m.write("/srv/data/precious", "x")
	m.link("/etc/alias", "/")
	_, err := m.Apply(ctx, &desired.Config{Name: "one", Absent: paths("/etc/alias/home")}, standalone())
	failsWith[*Refusal](t, err, "/etc/alias/home", "cannot do without")

	wanted := &desired.Config{Name: "two", Exclusive: paths("/etc/app.d")}
	m.apply(wanted)
	m.link("/etc/app.d", "/srv/data")
	m.repair()
	m.apply(wanted)
	equal(t, "the file behind the link", m.read("/srv/data/precious"), "x")
	equal(t, "drift", m.drift(), []string{"type /etc/app.d"})
}

func TestTooLargeAFolderIsNotCleared(t *testing.T) {
	m := newMachine(t)
	for i := range 1001 {
		m.write(fmt.Sprint("/etc/data/", i), "x")
	}
	_, err := m.Apply(ctx, &desired.Config{Name: "one", Absent: paths("/etc/data")}, standalone())
	failsWith[*Refusal](t, err, "/etc/data", "more than 1000 entries")
}

func TestAFileOfTheHostsIsNotRepairedToItsManagedLinesAlone(t *testing.T) {
	m := newMachine(t)
	m.write(umask.Path, "A 1\nUMASK 022\n")
	wanted := &desired.Config{Name: "one", Lines: []desired.Line{umask}}
	m.apply(wanted)
	m.remove(umask.Path)
	equal(t, "repaired", m.repair().Drift[0].Repaired, false)
	m.apply(wanted)
	equal(t, "drift", m.drift(), []string{"missing " + umask.Path})
	m.write(umask.Path, "A 2\nUMASK 002\n")
	m.repair()
	equal(t, "the file once it is back", m.read(umask.Path), "A 2\nUMASK 027\n")
}

func TestANewSettingOfSSHDGoesAheadOfItsMatchBlocks(t *testing.T) {
	const name = "/etc/ssh/sshd_config"
	m := newMachine(t)
	m.write(name, "Port 22\nMatch User bob\n  X11Forwarding yes\n")
	m.apply(&desired.Config{Name: "one", Lines: []desired.Line{{Path: name, Text: "PasswordAuthentication no"}, {Path: name, Text: "  PermitTTY no"}}})
	equal(t, "the file", m.read(name), "Port 22\nPasswordAuthentication no\nMatch User bob\n  X11Forwarding yes\n  PermitTTY no\n")
}

func TestLinesThatMeetThroughALinkMustAgree(t *testing.T) {
	m := newMachine(t)
	m.write(umask.Path, "UMASK 022\n")
	m.link("/etc/alias", "login.defs")
	_, err := m.Apply(ctx, &desired.Config{Name: "one", Lines: []desired.Line{umask, {Path: "/etc/alias", Match: "^UMASK", Text: "UMASK 077"}}}, standalone())
	failsWith[*Refusal](t, err, "/etc/alias", umask.Path, "undo each other")
}

func TestALinkThatLeadsToAManagedFileIsNoStray(t *testing.T) {
	m := newMachine(t)
	m.mkdir("/data/sites")
	m.link("/etc/app/more/sites", "/data/sites")
	m.write("/etc/app/stray", "x")
	wanted := files("one", "/etc/app/more/sites/ours", "ours")
	wanted.Exclusive = paths("/etc/app")
	m.apply(wanted)
	equal(t, "the folder", must(m.disk.ReadDir("/etc/app"))(t), []string{"more"})
	equal(t, "the file", m.read("/data/sites/ours"), "ours")
	equal(t, "drift", m.drift(), nil)

	// Only the host knows that these two paths meet.
	m.link("/etc/alias", "app")
	wanted = files("two", "/etc/alias/more/sites/ours", "ours")
	wanted.Absent = paths("/etc/app/more/sites")
	_, err := m.Apply(ctx, wanted, standalone())
	failsWith[*Refusal](t, err, "/etc/app/more/sites", "is to be absent")
}

func TestAnOriginalDoesNotComeBackThroughALinkThatIsDrift(t *testing.T) {
	m := newMachine(t)
	m.write("/etc/app/kept", "the host's")
	m.mkdir("/data")
	pristine := m.tree()
	m.apply(&desired.Config{Name: "one", Absent: paths("/etc/app")})
	m.apply(files("two", "/etc/app", "ours"))
	m.link("/etc/app", "/data")
	m.apply(files("two", "/etc/app", "ours"))
	equal(t, "where the link led", len(must(m.disk.ReadDir("/data"))(t)), 0)
	must(m.Release(ctx, standalone()))(t)
	equal(t, "the host after release", m.tree(), pristine)
}

func TestAClearedPathIsJudgedByTheOriginalThatWouldComeBack(t *testing.T) {
	m := newMachine(t)
	m.write("/etc/app/menu", "the host's")
	m.link("/etc/sites", "app")
	m.apply(&desired.Config{Name: "one", Absent: paths("/etc/app", "/etc/sites")})
	wanted := files("two", "/etc/sites/ours", "ours")
	wanted.Absent = paths("/etc/sites")
	_, err := m.Apply(ctx, wanted, standalone())
	failsWith[*Refusal](t, err, "/etc/sites", "is to be absent")

	m.apply(&desired.Config{Name: "three", Directories: []desired.Directory{{Node: desired.Node{Path: "/etc/app/menu"}, Mode: 0o755}}})
	_, err = m.Apply(ctx, &desired.Config{Name: "four", Exclusive: paths("/etc/app/menu")}, standalone())
	failsWith[*Refusal](t, err, "/etc/app/menu", "name a folder itself")
}

func TestAnExclusiveFolderSparesTheWayInAndWhatIsExempt(t *testing.T) {
	m := newMachine(t)
	m.write("/etc/netplan/50-cloud-init.yaml", "x")
	m.write("/etc/netplan/60-other-program.yaml", "x")
	_, err := m.Apply(ctx, &desired.Config{Name: "one", Exclusive: paths("/etc/netplan")}, standalone())
	failsWith[*Refusal](t, err, "/etc/netplan", "only way in")

	wanted, options := files("two", "/etc/netplan/10-ours.yaml", "x"), standalone()
	wanted.Exclusive, options.Exempt = paths("/etc/netplan"), []string{"/etc/netplan/60-*"}
	must(m.Apply(ctx, wanted, options))(t)
	equal(t, "the folder", must(m.disk.ReadDir("/etc/netplan"))(t), []string{"10-ours.yaml", "60-other-program.yaml"})
}
