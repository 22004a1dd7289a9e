//go:build linux

package host

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/test/disktest"
)

func lived(t *testing.T) *livedIn { return newLivedIn(t, scratch(t)) }

func TestARevokedKeyGoesWhereverItHasGotTo(t *testing.T) {
	const stays, revoked = "ssh-ed25519 AAAAstays", "ssh-ed25519 AAAArevoked bob@old"
	l := lived(t)
	l.apply(users(desired.User{Name: "root", SSHKeys: []string{stays, revoked, ownKey}}))
	l.sortUnique(rootKeys)
	l.repair()
	l.appendLine(rootKeys, `no-pty,command="a b" ssh-ed25519 AAAArevoked copied`)
	result := l.apply(users(desired.User{Name: "root", SSHKeys: []string{stays}}))
	equal(t, "the keys", l.keys(rootKeys), []string{ownKey, stays})
	equal(t, "it tells of the host's own key", strings.Contains(strings.Join(result.Warnings, ""), "1 of the revoked keys"), true)
	equal(t, "the copy is kept", strings.Contains(l.kept(), "copied"), true)
}

func TestUsersThatShareAHomeShareItsKeys(t *testing.T) {
	l := lived(t)
	check(t, os.Remove(l.root+rootKeys))
	root, operator := desired.User{Name: "root", SSHKeys: []string{"one"}}, desired.User{Name: "operator", PasswordHash: new("$6$x")}
	l.apply(users(root, operator))
	equal(t, "the keys", l.keys(rootKeys), []string{"one"})
	operator.SSHKeys = []string{"two"}
	l.apply(users(operator, root))
	equal(t, "the keys", l.keys(rootKeys), []string{"one", "two"})
	l.apply(users(operator))
	equal(t, "the owner, without whom sshd would refuse root", l.look(rootKeys).UID, 0)
}

func TestKeysGoWithAnAppendToTheirFile(t *testing.T) {
	l := lived(t)
	before := l.all()
	wanted := users(desired.User{Name: "root", SSHKeys: []string{"given"}})
	l.apply(wanted)
	wanted.Files = []desired.File{fragmentOf(rootKeys, "appended\n")}
	l.apply(wanted)
	equal(t, "the keys", l.keys(rootKeys), []string{"appended", "given", ownKey})
	wanted.Users = nil
	l.apply(wanted)
	equal(t, "the keys", l.keys(rootKeys), []string{"appended", ownKey})
	l.release()
	equal(t, "the host", l.all(), before)
}

func TestAPersonsPasswordOutlivesTheConfig(t *testing.T) {
	l := lived(t)
	l.apply(users(desired.User{Name: "ops"}, desired.User{Name: "alice", PasswordHash: new("$6$config")}))
	l.setPassword("ops", "$6$his")
	l.setPassword("alice", "$6$hers")
	l.apply(&desired.Config{Name: "nobody"})
	equal(t, "passwords", l.password("ops")+" "+l.password("alice"), "!$6$his $6$hers")
	must(l.Rollback(ctx, 0, granted()))(t)
	equal(t, "passwords after a rollback", l.password("ops")+" "+l.password("alice"), "$6$his $6$config")
	l.release()
	equal(t, "the password after release", l.password("alice"), "$6$hers")
}

func TestAccountDriftIsDriftWhateverElseTheUpdateDoes(t *testing.T) {
	alice := desired.User{Name: "alice", PasswordHash: new("$6$config")}
	for _, keep := range []bool{false, true} {
		l, options := lived(t), granted()
		l.apply(users(alice))
		l.setPassword("alice", "$6$hers")
		options.KeepDrift = keep
		result := must(l.Apply(ctx, users(alice, desired.User{Name: "root", PasswordHash: new("$6$new")}), options))(t)
		equal(t, "the change", result.Changes[0].Name+" "+l.password("root"), "root $6$new")
		equal(t, "hers stands", l.password("alice") == "$6$hers", keep)
		equal(t, "hers is in quarantine, as a repair", strings.Contains(l.kept(), "$6$hers") && len(result.Repairs) == 1, !keep)
	}
}

func TestAModeForAnAccountFileGoesWithItsUsers(t *testing.T) {
	l := lived(t)
	before := l.look("/etc/shadow")
	wanted := users(desired.User{Name: "alice", PasswordHash: new("$6$config")})
	wanted.Files = []desired.File{{Node: desired.Node{Path: "/etc/shadow"}, OnOriginal: true, Mode: 0o600}}
	l.apply(wanted)
	equal(t, "mode and password", l.look("/etc/shadow").Mode == 0o600 && l.password("alice") == "$6$config", true)
	l.release()
	after := l.look("/etc/shadow")
	after.Modified = before.Modified
	equal(t, "the file", after, before)
}

func TestADirectoryKeepsWhatIsNotGiven(t *testing.T) {
	l := lived(t)
	before := l.all()
	wanted := &desired.Config{Name: "a", Directories: []desired.Directory{bareDirectory("/etc/ssl/private"), bareDirectory("/tmp"), bareDirectory("/var/lib/etcd")}}
	equal(t, "changes", len(l.apply(wanted).Changes), 0)
	equal(t, "the host", l.all(), before)
	check(t, os.Chmod(l.root+"/var/lib/etcd", 0o750))
	equal(t, "drift", l.drift(), []Drift{})
}

func TestADeletedDirectoryComesBackNoMoreOpen(t *testing.T) {
	l := lived(t)
	wanted := files("a", "/etc/ssl/private/key", "secret")
	wanted.Directories = []desired.Directory{bareDirectory("/var/lib/etcd")}
	l.apply(wanted)
	before := []inode{l.look("/etc/ssl/private"), l.look("/var/lib/etcd")}
	check(t, errors.Join(os.RemoveAll(l.root+"/etc/ssl"), os.Remove(l.root+"/var/lib/etcd")))
	l.repair()
	equal(t, "the directories", []inode{l.look("/etc/ssl/private"), l.look("/var/lib/etcd")}, before)
}

func TestAPrivateFileThatNodetendMadeIsNotOpenedOnWhatOthersWrote(t *testing.T) {
	const name = "/etc/tokens"
	l := lived(t)
	private := fragmentOf(name, "ours\n")
	private.Mode, private.KeepMode = 0o600, false
	l.apply(entries("private", private))
	l.appendLine(name, "theirs")
	l.apply(entries("no-mode", fragmentOf(name, "ours\n")))
	equal(t, "the mode once the config names none", l.look(name).Mode, 0o600)
	l.release()
	equal(t, "the mode after release", l.look(name).Mode, 0o600)
}

func TestOriginalsComeBackWithAllTheirAttributes(t *testing.T) {
	l := lived(t)
	before := l.all()
	wanted := entries("a", fragmentOf("/etc/secret.conf", "more\n"), file(ping, "ours"), file("/etc/team/plan", "ours"), file("/etc/app/menu", "ours"))
	wanted.Links = []desired.Link{{Node: desired.Node{Path: "/etc/localtime"}, Target: "UTC"}}
	l.apply(wanted)
	equal(t, "the attributes of the file that is appended to", l.look("/etc/secret.conf").Xattrs, before["/etc/secret.conf"].Xattrs)
	equal(t, "those of files that are replaced", len(l.look(ping).Xattrs)+len(l.look("/etc/team/plan").Xattrs), 0)
	l.release()
	equal(t, "the host", l.all(), before)
}

func TestAQuarantinedFileComesBackAsItWas(t *testing.T) {
	l := lived(t)
	l.apply(files("a", "/etc/app/x", "ours", "/etc/y", "ours"))
	l.put(latin1+"/x", 0o600, "edit", accessACL, acl(6, 6))
	check(t, errors.Join(os.Remove(l.root+"/etc/y"), os.MkdirAll(l.root+"/etc/y/\xff", 0o755), os.Symlink("\xfe", l.root+"/etc/y/\xff/link")))
	before := l.all()
	l.repair()
	l.release()
	for _, name := range []string{"/etc/app/x", "/etc/y/\xff/link"} {
		must(l.RestoreQuarantined(ctx, name))(t)
	}
	equal(t, "the host", l.all(), before)
}

func TestAnAppendOwnsOnlyItsFragment(t *testing.T) {
	const own, ours, later = "# static\n/dev/vda1 / ext4 defaults 0 1\n", "tmpfs /a tmpfs defaults 0 0\n", "/dev/vdb /data xfs defaults 0 2\n"
	l := lived(t)
	wanted := entries("a", fragmentOf("/etc/fstab", ours), fragmentOf(loginDefs, "UMASK 027\n"))
	l.apply(wanted)
	l.upgrade(loginDefs, "version 2\n", true)
	l.repair()
	equal(t, "the upgraded file", l.read(loginDefs), "version 2\nUMASK 027\n")

	l.apply(files("b"))
	l.appendLine("/etc/fstab", strings.TrimSpace(later))
	must(l.Rollback(ctx, 0, granted()))(t)
	equal(t, "the file after a rollback", l.read("/etc/fstab"), own+later+ours)

	l.edit("/etc/fstab", func(text string) string { return strings.Replace(text, "tmpfs /a", "#tmpfs /a", 1) })
	equal(t, "what cat gives", disktest.Text(must(l.Cat(ctx, "/etc/fstab", 0))(t)), own+later+ours)
	equal(t, "a fragment that was commented out is repaired", l.repair().Drift[0].Repaired, true)
	l.release()
	equal(t, "the file after release", l.read("/etc/fstab"), own+later)
}

func TestAnAppendGoesThroughALink(t *testing.T) {
	l := lived(t)
	check(t, os.Symlink("fstab", l.root+"/etc/alias"))
	before := l.all()
	l.apply(entries("a", fragmentOf("/etc/alias", "ours\n")))
	equal(t, "the link stays, and its target has the fragment", l.look("/etc/alias").Kind == "link" && strings.HasSuffix(l.read("/etc/fstab"), "\nours\n"), true)
	l.release()
	equal(t, "the host", l.all(), before)
}

func TestARevertTakesBackOnlyItsFragment(t *testing.T) {
	l := lived(t)
	l.apply(entries("a", fragmentOf(loginDefs, "one\n")))
	must(l.Apply(ctx, entries("b", fragmentOf(loginDefs, "two\n")), provisional()))(t)
	l.appendLine(loginDefs, "hers")
	must(l.Revert(ctx, Failure{}))(t)
	equal(t, "the file", l.read(loginDefs), l.shipped[loginDefs]+"one\nhers\n")
}

func TestAPackagesFileIsNeverDeletedForWantOfItsOriginal(t *testing.T) {
	l := lived(t)
	had := files("a", sshdConfig, "ours", loginDefs, l.shipped[loginDefs], "/etc/stale", "ours", "/etc/fstab", "ours")
	l.apply(had)
	l.put("/etc/fstab", 0o644, "a vendor's, or an edit")
	check(t, os.RemoveAll(l.root+store.Home))
	check(t, l.Reclaim(ctx, had))
	l.repair()
	warnings := l.release().Warnings
	got := []string{l.read(sshdConfig), l.read(loginDefs), l.read("/etc/stale"), l.read("/etc/fstab")}
	equal(t, "the files", got, []string{"ours", l.shipped[loginDefs], "ours", "a vendor's, or an edit"})
	equal(t, "it tells of those that stay", len(warnings) == 2 && strings.HasPrefix(warnings[0], sshdConfig), true)
}

func TestAnEarlierReleasesRecoveryCopyIsReplacedBeforeItsFormatIs(t *testing.T) {
	m := newMachine(t)
	m.write(hostpath.UnitDir+"/"+resource.RecoveryUnit, "[Unit]")
	m.write(store.Home+"/format", "1\n")
	m.write(store.Home+"/state.json", `{"format":1}`)
	var formats []string
	m.system.onInstall = func() { formats = append(formats, m.read(store.Home+"/format")) }
	check(t, errors.Join(m.Hold(longAgo), m.RecordFailure(Failure{Config: "a"})))
	equal(t, "the format at each replacement", formats, []string{"1\n"})
}

func TestARepairWaitsForWhoeverIsWritingASharedFile(t *testing.T) {
	l := lived(t)
	l.apply(entries("a", fragmentOf(loginDefs, "ours\n")))
	writer := must(os.OpenFile(l.root+loginDefs, os.O_WRONLY|os.O_TRUNC, 0))(t)
	must(writer.WriteString("the first half\n"))(t)
	equal(t, "repaired", l.repair().Drift[0].Repaired, false)
	must(writer.WriteString("the second half\n"))(t)
	check(t, writer.Close())
	l.repair()
	equal(t, "the file", l.read(loginDefs), "the first half\nthe second half\nours\n")
}

func TestAnUpgradeOfAProgramOutranksItsEarlierMode(t *testing.T) {
	for _, mode := range []fs.FileMode{0o700, 0o755} {
		l := lived(t)
		check(t, unix.Chmod(l.root+ping, 0o4755))
		l.apply(entries("a", desired.File{Node: desired.Node{Path: ping}, OnOriginal: true, Mode: mode}))
		l.upgrade(ping, "version 2\n", true)
		check(t, os.Chtimes(l.root+ping, longAgo, longAgo.AddDate(1, 0, 0)))
		l.repair()
		l.release()
		equal(t, "the mode", l.look(ping).Mode, 0o755)
	}
}

func TestARevertHandsBackAPackagesUpgrade(t *testing.T) {
	for _, replace := range []bool{true, false} {
		l := lived(t)
		must(l.Apply(ctx, files("a", sshdConfig, "ours"), provisional()))(t)
		awaitTick()
		l.upgrade(sshdConfig, "version 2\n", replace)
		must(l.Revert(ctx, Failure{}))(t)
		equal(t, "the file", l.read(sshdConfig), "version 2\n")
	}
}

func TestRestoringAnAccountLeavesTheOthers(t *testing.T) {
	l := lived(t)
	l.apply(users(desired.User{Name: "alice", PasswordHash: new("$6$config")}))
	l.setPassword("alice", "$6$hers")
	l.repair()
	l.setPassword("root", "$6$rotated")
	must(l.RestoreQuarantined(ctx, "/etc/shadow"))(t)
	equal(t, "passwords", l.password("alice")+" "+l.password("root"), "$6$hers $6$rotated")
}

func TestAFileFromAConfigHasOnlyTheACLThatAPersonGivesIt(t *testing.T) {
	const name = "/etc/team/new"
	l := lived(t)
	l.apply(files("a", name, "one"))
	equal(t, "what it inherits", l.look(name).Xattrs, map[string]string{})
	check(t, errors.Join(unix.Setxattr(l.root+name, accessACL, []byte(acl(4, 4)), 0), os.Chmod(l.root+name, 0o644)))
	hers := l.look(name).Xattrs
	check(t, unix.Setxattr(l.root+name, "security.capability", []byte(netRaw), 0))
	wanted := files("b", name, "two")
	equal(t, "a diff hides it", must(l.Plan(ctx, wanted, granted()))(t).Hidden[name], "it is not world-readable")
	l.apply(wanted)
	equal(t, "what the next contents have", l.look(name).Xattrs, hers)
}

func TestARevertOverDriftInheritsNoACL(t *testing.T) {
	const name = "/etc/team/new"
	l := lived(t)
	l.apply(files("a", name, "one"))
	l.appendLine(name, "drift")
	must(l.Apply(ctx, files("b", name, "two"), provisional()))(t)
	must(l.Revert(ctx, Failure{}))(t)
	equal(t, "the contents", l.read(name), "one")
	equal(t, "what it inherits", l.look(name).Xattrs, map[string]string{})
}

func TestAFileWithoutAModeKeepsTheACLOfAPrivateOriginal(t *testing.T) {
	const name = "/etc/secret.conf"
	l := lived(t)
	want := l.look(name)
	for _, contents := range []string{"one", "two"} {
		l.apply(oneFile(t, name, contents, ""))
		// Without the ACL, its mask would be the group's rights.
		equal(t, "the ACL", l.look(name).Xattrs[accessACL], want.Xattrs[accessACL])
		equal(t, "drift", len(must(l.Verify(ctx, VerifyOptions{}))(t).Drift), 0)
	}
}

func TestAnACLThatGrantsMoreThanTheModeIsDrift(t *testing.T) {
	const name = "/etc/key"
	l := lived(t)
	l.apply(oneFile(t, name, "one", `, "mode": 384`))
	check(t, unix.Setxattr(l.root+name, accessACL, []byte(acl(4, 4)), 0))
	equal(t, "the drift", string(l.repair().Drift[0].Kind), "mode")
	equal(t, "the ACL", l.look(name).Xattrs[accessACL], "")
}
