//go:build linux

package rendercmd

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestNewNeverWidensAMode(t *testing.T) {
	const unit = "/etc/systemd/system/a.service"
	tree := t.TempDir()
	want := map[string]os.FileMode{}
	for path, modes := range map[string][2]os.FileMode{
		"/etc/sudoers.d/ops": {0o440, 0o440}, "/etc/group-only": {0o660, 0o640}, "/etc/key": {0o400, 0o400}, "/usr/bin/tool": {0o750, 0o750},
		"/etc/ssl/private/in/key": {0o644, 0o640}, "/home/core/.bashrc": {0o644, 0o644}, unit: {0o600, 0o600},
	} {
		local := filepath.Join(tree, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(local), 0o755), os.WriteFile(local, []byte("[Install]\nWantedBy=a.target\n"), 0), os.Chmod(local, modes[0])); err != nil {
			t.Fatal(err)
		}
		want[path] = modes[1]
	}
	if err := errors.Join(os.Chmod(tree+"/etc/ssl/private", 0o710), os.Chmod(tree+"/home/core", 0o700), os.Chmod(tree, 0o700)); err != nil {
		t.Fatal(err)
	}
	c, got := decoded(t, run("", "new", "a", "--tree", tree).expect(t, 0).stdout, "--strict"), map[string]os.FileMode{}
	for _, file := range c.Files {
		got[file.Path] = file.Mode
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if len(c.Units) != 1 || c.Units[0].Contents != "" || !*c.Units[0].Enabled {
		t.Errorf("the private unit is %+v", c.Units)
	}
}

func TestNewRefusesANameThatItWouldCorrupt(t *testing.T) {
	for name, target := range map[string]string{"link": "caf\xe9", "caf\xe9": "target"} {
		tree := t.TempDir()
		if err := os.Symlink(target, filepath.Join(tree, name)); err != nil {
			t.Fatal(err)
		}
		run("", "new", "a", "--tree", tree).expect(t, 2, "UTF-8")
	}
}

func TestNewDoesNotTakeAnACLsMaskForTheGroups(t *testing.T) {
	local := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(local, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	// u::rw-,u:1234:r--,g::---,m::r--,o::---
	const acl = "\x02\x00\x00\x00\x01\x00\x06\x00\xff\xff\xff\xff\x02\x00\x04\x00\xd2\x04\x00\x00\x04\x00\x00\x00\xff\xff\xff\xff" +
		"\x10\x00\x04\x00\xff\xff\xff\xff\x20\x00\x00\x00\xff\xff\xff\xff"
	if err := syscall.Setxattr(local, "system.posix_acl_access", []byte(acl), 0); err != nil {
		t.Skipf("the temporary folder takes no ACL: %v", err)
	}
	run("", "new", "a", "--file", "/etc/secret="+local).expect(t, 0, "mode: 0600")
}

func TestNewLetsAHostsPrivateFileStayPrivate(t *testing.T) {
	local := filepath.Join(t.TempDir(), "from-git")
	if err := errors.Join(os.WriteFile(local, []byte("x"), 0o600), os.Chmod(local, 0o644)); err != nil {
		t.Fatal(err)
	}
	file := decoded(t, run("", "new", "a", "--file", "/etc/app.conf="+local).expect(t, 0).stdout, "--strict").Files[0]
	if file.Mode != 0o644 || !file.DefaultMode {
		t.Errorf("the mode is %v, and gives way to a private file's: %t", file.Mode, file.DefaultMode)
	}
}
