//go:build linux

package hostcmd

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const firstConfig, secondConfig = "testdata/lived-in/first.ign", "testdata/lived-in/second.ign"

// fromFirstRelease is a host that the first release has changed, with the state folder that it wrote.
func fromFirstRelease(t *testing.T) folder { return unpackSample(t, "lived-in") }

func unpackSample(t *testing.T, name string) folder {
	if os.Geteuid() != 0 {
		t.Skip("the sample has other users' files, which only root can unpack")
	}
	f := newFolder(t)
	f.must(os.Mkdir(f.root, 0o755))
	f.program("tar", "--numeric-owner", "-xpzf", "testdata/"+name+"/root.tar.gz", "-C", f.root)
	return f
}

func (f folder) program(name string, args ...string) {
	f.Helper()
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		f.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
}

// has compares paths with their descriptions in tree, given in pairs.
func (f folder) has(pairs ...string) {
	f.Helper()
	tree := f.tree()
	for i := 0; i < len(pairs); i += 2 {
		if got := tree[pairs[i]]; got != pairs[i+1] {
			f.Errorf("%s is %q, want %q", pairs[i], got, pairs[i+1])
		}
	}
}

func TestTheSameConfigGivesBackWhatTheFirstReleaseTook(t *testing.T) {
	f := fromFirstRelease(t)
	f.has("/etc/ssl/private", "drwxr-xr-x 0:0 ", "/etc/site.conf", "-rw------- 0:0 ")
	status, _, stderr := f.try("verify")
	if status != 0 || !strings.Contains(stderr, "apply its config again") {
		t.Errorf("verify ends with %d, saying %q", status, stderr)
	}
	f.write("/etc/login.defs", f.read("/etc/login.defs")+"ENCRYPT_METHOD YESCRYPT\n")

	if said := f.run(0, "apply", "-f", secondConfig); strings.Contains(said, "reboot") || !strings.Contains(said, "as generation 3") {
		t.Errorf("it is no repair of the generation in place:\n%s", said)
	}
	f.has(
		"/etc/ssl/private", "drwx------ 0:0 ", "/tmp", "dtrwxrwxrwx 0:0 ", "/var/lib/etcd", "drwx------ 120:120 ", "/srv", "drwxr-xr-x 0:0 ",
		"/etc/site.conf", "-rw------- 0:0 keep\n", "/etc/login.defs", "-rw-r--r-- 0:0 PASS_MAX_DAYS 99999\nUMASK 027\nENCRYPT_METHOD YESCRYPT\n",
	)
	if status, _, stderr := f.try("verify"); status != 0 || stderr != "" || f.read("/var/lib/nodetend/format") != "2\n" {
		t.Errorf("verify ends with %d, saying %q", status, stderr)
	}

	f.write("/etc/shadow", strings.Replace(f.read("/etc/shadow"), "$6$config", "$6$hers", 1))
	f.run(0, "release")
	f.has(
		"/srv", "drwx------ 0:0 ", "/etc/site.conf", "-rw-r----- 0:0 keep\n", "/etc/motd", "-rw-r--r-- 0:0 the original\n",
		"/etc/login.defs", "-rw-r--r-- 0:0 PASS_MAX_DAYS 99999\nENCRYPT_METHOD YESCRYPT\n", "/root/.ssh/authorized_keys", "-rw------- 0:0 ssh-rsa AAAAown\n",
	)
	contains(t, f.read("/etc/shadow"), "alice:$6$hers:")
}

func TestAKeyThatStrayedUnderTheFirstReleaseCanBeRevoked(t *testing.T) {
	f := fromFirstRelease(t)
	config, err := os.ReadFile(secondConfig)
	f.must(err)
	f.write("/next.ign", strings.Replace(string(config), `, "ssh-ed25519 AAAArevoked"`, "", 1))
	f.run(0, "apply", "-f", f.root+"/next.ign")
	keys := f.read("/root/.ssh/authorized_keys")
	if contains(t, keys, "AAAAown", "AAAAstays"); strings.Contains(keys, "AAAArevoked") {
		t.Errorf("the key stays:\n%s", keys)
	}
}

func TestARollbackToTheFirstReleasesGenerationTakesNothingFromTheHost(t *testing.T) {
	const own, fragment, later = "/dev/vda1 / ext4 defaults 0 1\n", "tmpfs /scratch tmpfs defaults 0 0\n", "/dev/vdb /data xfs defaults 0 2\n"
	f := fromFirstRelease(t)
	f.run(0, "rollback", "1")
	f.has("/etc/ssl/private", "drwx------ 0:0 ", "/etc/fstab", "-rw-r--r-- 0:0 "+own+fragment)
	f.write("/etc/fstab", own+fragment+later)
	f.run(0, "verify")

	// That generation has the file whole, so its fragment cannot be told once the host's part has changed.
	f = fromFirstRelease(t)
	f.write("/etc/fstab", own+later)
	contains(t, f.run(2, "rollback", "1"), "/etc/fstab", "apply its config")
	f.run(0, "apply", "-f", firstConfig)
	f.has("/etc/fstab", "-rw-r--r-- 0:0 "+own+later+fragment)
}

func TestAKeyThatTheFirstReleaseFailedToRevokeGoes(t *testing.T) {
	f := fromFirstRelease(t)
	contains(t, f.read("/root/.ssh/authorized_keys"), "AAAAgone")
	f.run(0, "apply", "-f", secondConfig)
	if keys := f.read("/root/.ssh/authorized_keys"); strings.Contains(keys, "AAAAgone") || !strings.Contains(keys, "AAAAown") {
		t.Errorf("the keys are:\n%s", keys)
	}
}

func TestReleaseRightAfterTheUpgradeTakesOutOnlyTheFragment(t *testing.T) {
	f := fromFirstRelease(t)
	f.write("/etc/login.defs", f.read("/etc/login.defs")+"ENCRYPT_METHOD YESCRYPT\n")
	f.run(0, "release")
	f.has("/etc/login.defs", "-rw-r--r-- 0:0 PASS_MAX_DAYS 99999\nENCRYPT_METHOD YESCRYPT\n", "/etc/ssl/private", "drwx------ 0:0 ", "/etc/site.conf", "-rw-r----- 0:0 keep\n")
}

func TestWhatTheFirstReleaseTookOverAfterLosingItsStateStays(t *testing.T) {
	f := unpackSample(t, "lost-state")
	status, _, stderr := f.try("release")
	if status != 0 {
		t.Fatalf("release ends with %d, saying %q", status, stderr)
	}
	f.has("/etc/same", "-rw-r--r-- 0:0 1", "/etc/edited", "-rw-r--r-- 0:0 1", "/etc/rewritten", "-rw-r--r-- 0:0 2", "/etc/added", "")
	contains(t, stderr, "/etc/rewritten", "it is not known whether the host had it before")
}
