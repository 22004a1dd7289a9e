package pkgmgr

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/packagedb"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
)

const versionLocks = "/etc/dnf/plugins/versionlock.list"

type dnf struct {
	*Manager
	// folder is the RPM database's. It is empty for a folder under --root that has none yet.
	folder string
}

func (dnf) format() pkgversion.Format { return pkgversion.RPM }

func (d dnf) currentFolder() string { return cmp.Or(d.folder, packagedb.RPMFolder(d.FS)) }

func (d dnf) database() []string {
	var files []string
	for _, name := range []string{"rpmdb.sqlite", "Packages", "Packages.db", "rpmdb.sqlite-wal"} {
		files = append(files, path.Join(cmp.Or(d.currentFolder(), "/var/lib/rpm"), name))
	}
	return append(files, versionLocks)
}

func (d dnf) holder() string {
	text, _ := disk.ReadFile(d.FS, d.resolve("/var/lib/dnf/rpmdb_lock.pid")) // It exists only while dnf runs, or after a crash.
	if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); regexp.MustCompile(`dnf|yum|packagekit`).Match(command) {
			return describeProcess(pid)
		}
	}
	return d.holderOf(path.Join(d.currentFolder(), ".rpm.lock"))
}

func (dnf) interrupted() bool { return false }

func (dnf) fileName(name string, build Build) string {
	return strings.ReplaceAll(nevra(Wish{Name: name, Build: build}), ":", "_") + ".rpm"
}

// nevra is a package as dnf and rpm take it.
func nevra(p Wish) string {
	text := p.Name
	if p.Version != "" {
		text += "-" + p.Version
	}
	if p.Arch != "" {
		text += "." + p.Arch
	}
	return text
}

func (d dnf) rpm(args ...string) command {
	all := []string{d.program("rpm"), "--root", d.Root}
	if folder := d.currentFolder(); folder != "" {
		all = append(all, "--dbpath", folder)
	}
	return command{args: append(all, args...)}
}

// program is the host's own or, for a folder, this machine's.
func (d dnf) program(name string) string {
	if d.Root == "/" {
		return "/usr/bin/" + name
	}
	return name
}

const rpmFields = `%{NAME}\t%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\t%{ARCH}\t%{SOURCERPM}\t%{INSTALLTIME}\t%{SIZE}\n`

// sourceName matches the name in that of a source RPM.
var sourceName = regexp.MustCompile(`^(.+)-[^-]+-[^-]+$`)

func parseRPMs(text string) (all Installed) {
	for line := range strings.Lines(text) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		if len(fields) != 6 || fields[0] == "gpg-pubkey" {
			continue
		}
		p := Package{Name: fields[0], Build: Build{strings.TrimPrefix(fields[1], "0:"), fields[2]}, Source: sourceName.ReplaceAllString(fields[3], "$1")}
		seconds, _ := strconv.ParseInt(fields[4], 10, 64) // A file has no such time.
		p.Time = time.Unix(seconds, 0)
		p.Size, _ = strconv.ParseInt(fields[5], 10, 64)
		all = append(all, p)
	}
	return all
}

// lockedName matches an entry of the versionlock plugin, such as kubelet-0:1.33.4-1.*.
var lockedName = regexp.MustCompile(`(?m)^(?:\d+:)?([A-Za-z0-9].*?)-(?:\d+:)?[^-\s]+-[^-\s]+\s*$`)

func (d dnf) installed(ctx context.Context) (Installed, error) {
	if d.currentFolder() == "" {
		return nil, nil
	}
	out, err := d.ask(ctx, d.rpm("--query", "--all", "--nosignature", "--nodigest", "--queryformat", rpmFields))
	if err != nil {
		return nil, fmt.Errorf("rpm: %s", cmp.Or(out.dnfSays(), err.Error()))
	}
	locks, _ := disk.ReadFile(d.FS, d.resolve(versionLocks)) // Most hosts lack the plugin.
	all, copies := parseRPMs(out.stdout), map[string]int{}
	for _, p := range all {
		copies[p.Name+"."+p.Arch]++
	}
	held := lockedName.FindAllStringSubmatch(string(locks), -1)
	for i, p := range all {
		all[i].Held = slices.ContainsFunc(held, func(m []string) bool { return m[1] == p.Name })
		// Whatever comes with a kernel may be there once for each.
		all[i].Broken = copies[p.Name+"."+p.Arch] > 1 && !strings.HasPrefix(p.Name, "kernel") && !strings.HasPrefix(p.Name, "kmod-")
	}
	return all, nil
}

func (d dnf) files(ctx context.Context, packages []Package) (map[string][]string, error) {
	args := []string{"--query", "--queryformat", `[%{=NAME}\t%{FILENAMES}\n]`}
	for _, p := range packages {
		args = append(args, nevra(Wish{Name: p.Name, Build: p.Build}))
	}
	out, err := d.ask(ctx, d.rpm(args...))
	if err != nil {
		return nil, fmt.Errorf("listing the packages' files: rpm: %w", err)
	}
	byName := map[string][]string{}
	for line := range strings.Lines(out.stdout) {
		if name, file, found := strings.Cut(strings.TrimSuffix(line, "\n"), "\t"); found {
			byName[name] = append(byName[name], file)
		}
	}
	return byName, nil
}
