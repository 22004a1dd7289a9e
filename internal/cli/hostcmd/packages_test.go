//go:build linux

package hostcmd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The package has a conffile and a program, each with its version as its contents.
const conffile, packagedProgram = "/etc/demo.conf", "/opt/demo/run"

// manager installs a version of the package under the folder, with the real program.
type manager func(f folder, version int)

func dpkg(flag string) manager {
	return func(f folder, version int) {
		build := newFolder(f.TB)
		build.write("/DEBIAN/control", fmt.Sprintf("Package: demo\nVersion: %d\nArchitecture: all\nMaintainer: none\nDescription: demo\n", version))
		build.write("/DEBIAN/conffiles", conffile+"\n")
		build.write(conffile, fmt.Sprintln("version", version))
		build.write(packagedProgram, fmt.Sprintln("version", version))
		f.program("sh", "-c", `cd "$0" && md5sum opt/demo/run >DEBIAN/md5sums && dpkg-deb --build . "$0.deb"`, build.root)
		f.program("dpkg", "--root", f.root, "--log", build.root+".log", flag, "--install", build.root+".deb")
	}
}

func rpm(directive string) manager {
	return func(f folder, version int) {
		build := newFolder(f.TB)
		build.write("/demo.spec", fmt.Sprintf(`Name: demo
Version: %[1]d
Release: 1
Summary: demo
License: none
BuildArch: noarch
%%description
%%install
mkdir -p %%{buildroot}/etc %%{buildroot}/opt/demo
echo version %[1]d | tee %%{buildroot}%[3]s >%%{buildroot}%[4]s
%%files
%[2]s %[3]s
%[4]s
`, version, directive, conffile, packagedProgram))
		f.program("rpmbuild", "--define", "_topdir "+build.root, "--define", "_dbpath "+build.root+"/db", "--define", "_tmppath "+build.root, "-bb", build.root+"/demo.spec")
		file := filepath.Join(build.root, fmt.Sprintf("RPMS/noarch/demo-%d-1.noarch.rpm", version))
		f.program("rpm", "--root", f.root, "--dbpath", "/var/lib/rpm", "--nodeps", "--noplugins", "--upgrade", file)
	}
}

func TestAPackagesUpgradeIsTheOriginal(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("package managers need root")
	}
	for name, install := range map[string]manager{
		"dpkg keeping": dpkg("--force-confold"), "dpkg replacing": dpkg("--force-confnew"),
		"rpm keeping": rpm("%config(noreplace)"), "rpm replacing": rpm("%config"),
	} {
		program, how, _ := strings.Cut(name, " ")
		start := func(t *testing.T) folder {
			if _, err := exec.LookPath(program); err != nil {
				t.Skip(program, "is not installed")
			}
			t.Parallel()
			f := newFolder(t)
			f.write("/var/lib/dpkg/status", "")
			install(f, 1)
			return f
		}
		t.Run(name+"/whole", func(t *testing.T) {
			f := start(t)
			f.run(0, "apply", "-f", ignitionFile(t, entry{conffile, "ours\n", 0o666}, entry{packagedProgram, "ours\n", 0o755}))
			install(f, 2)
			f.run(0, "verify", "--repair")
			// Neither a person's edits, nor so many that the quarantine drops some, change what the original is.
			for i := range 12 {
				f.write(packagedProgram, fmt.Sprintln("edit", i))
				f.run(0, "verify", "--repair")
			}
			f.has(conffile, "-rw-rw-rw- 0:0 ours\n")
			f.run(0, "release")
			f.has(conffile, "-rw-r--r-- 0:0 version 2\n", packagedProgram, "-rw-r--r-- 0:0 version 2\n")
			contains(t, f.run(0, "quarantine", "show", conffile), "version 1")
		})
		t.Run(name+"/appended", func(t *testing.T) {
			f := start(t)
			f.run(0, "apply", "-f", storage(t, `"files":[{"path":"`+conffile+`","append":[{"source":"data:,ours%0A"}]}]`))
			install(f, 2)
			f.run(0, "verify", "--repair")
			f.has(conffile, "-rw-r--r-- 0:0 "+map[string]string{"keeping": "version 1", "replacing": "version 2"}[how]+"\nours\n")
			f.run(0, "release")
			f.has(conffile, "-rw-r--r-- 0:0 version 2\n")
		})
		if name == "dpkg keeping" {
			t.Run("dpkg purging", func(t *testing.T) {
				f := start(t)
				f.run(0, "apply", "-f", ignitionFile(t, entry{conffile, "ours\n", 0o644}))
				f.program("dpkg", "--root", f.root, "--log", f.root+".log", "--purge", "demo")
				f.run(0, "verify", "--repair")
				f.run(0, "release")
				f.has(conffile, "")
				contains(t, f.run(0, "quarantine", "show", conffile), "version 1")
			})
		}
		t.Run(name+"/edited before", func(t *testing.T) {
			f := start(t)
			f.write(conffile, "hardened\n")
			f.run(0, "apply", "-f", ignitionFile(t, entry{conffile, "ours\n", 0o644}))
			install(f, 2)
			f.run(0, "release")
			f.has(conffile, "-rw-r--r-- 0:0 "+map[string]string{"keeping": "hardened", "replacing": "version 2"}[how]+"\n")
		})
	}
}
