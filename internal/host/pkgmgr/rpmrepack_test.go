//go:build linux

package pkgmgr

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
	"github.com/nodetend/nodetend/test/packagetest"
)

const variedSpec = `Name: app
Epoch: 1
Version: %{v}
Release: 1
Summary: a test
License: MIT
BuildArch: noarch
AutoReqProv: no
%description
a test
%install
cd %{buildroot}
mkdir -p etc opt/app/empty
for name in etc/plain etc/edited opt/app/a opt/app/manual; do echo "$name %{v}" >$name; done
touch opt/app/b opt/app/log
ln opt/app/a opt/app/z
ln -s a%{v} opt/app/link
%post
echo %{v} >/configured
%files
%config(noreplace) /etc/*
%dir /opt/app
%attr(4750,root,root) /opt/app/[az]
/opt/app/b
/opt/app/empty
/opt/app/link
/opt/app/manual
%ghost /opt/app/log
`

func TestARebuiltRPMIsThePackageAgainAndKeepsEditsApart(t *testing.T) {
	h, work := packagetest.New(t, pkgversion.RPM, t.TempDir()), t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	fsys, err := disk.At(h.Root)
	must(err)
	m, err := Open(Host{FS: fsys, Root: h.Root, Log: slog.New(slog.DiscardHandler)})
	must(err)
	run := func(args ...string) {
		t.Helper()
		if said, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v: %s", args, err, said)
		}
	}
	install := func(file string) {
		t.Helper()
		run(m.backend.(dnf).rpm("--upgrade", "--oldpackage", file).args...)
	}
	must(os.WriteFile(work+"/spec", []byte(variedSpec), 0o644))
	version := func(v string) string {
		run("rpmbuild", "-bb", "--quiet", "--nodeps", "--dbpath", work+"/db", "-D", "v "+v, "-D", "_topdir "+work, "-D", "_rpmfilename "+v+".rpm",
			"-D", "_binary_payload w2.xzdio", "-D", "__os_install_post %{nil}", work+"/spec")
		return work + "/RPMS/" + v + ".rpm"
	}
	install(version("1"))
	h.Write("/etc/edited", "mine\n")
	must(os.Remove(h.Path("/opt/app/manual")))
	have, err := m.Installed(t.Context())
	must(err)
	app := have.Named("app")[0]
	must(m.Rebuild(t.Context(), app, "/etc"))

	second := version("2")
	install(second)
	install(filepath.Join(h.Root, "etc", m.FileName(app.Name, app.Build)))
	target, _ := os.Readlink(h.Path("/opt/app/link"))
	got := h.Read("/opt/app/a") + h.Read("/etc/plain") + h.Read("/etc/edited") + h.Read("/configured") + target
	if want := "opt/app/a 1\netc/plain 1\nmine\n1\na1"; got != want {
		t.Errorf("the files hold %q, want %q", got, want)
	}
	a, err := os.Stat(h.Path("/opt/app/a"))
	must(err)
	if z, err := os.Stat(h.Path("/opt/app/z")); err != nil || !os.SameFile(a, z) || a.Mode() != os.ModeSetuid|0o750 {
		t.Errorf("the hard links are %v and %v (%v)", a, z, err)
	}
	run(m.backend.(dnf).rpm("--verify", "--noghost", "app").args...)
	if install(second); !strings.HasPrefix(h.Read("/etc/edited"), "mine") {
		t.Errorf("after the next upgrade, the edited file holds %q", h.Read("/etc/edited"))
	}
}

func FuzzRPMHeader(f *testing.F) {
	header := rpmHeader{}
	header.setText(tagBaseNames, rpmStrings, "a")
	header.setNumbers(tagFileFlags, 1)
	f.Add(header.encode(headerRegion)[8:])
	f.Fuzz(func(t *testing.T, blob []byte) {
		parsed, err := parseRPMHeader(blob)
		if err != nil {
			return
		}
		_, _ = parsed.files()
		if again, err := parseRPMHeader(parsed.encode(headerRegion)[8:]); err != nil || len(again) != len(parsed) {
			t.Errorf("%d tags come back as %d (%v)", len(parsed), len(again), err)
		}
	})
}
