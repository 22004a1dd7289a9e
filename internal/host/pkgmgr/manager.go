// Package pkgmgr drives a host's own package manager: apt, or dnf.
//
// Solving and downloading happen in a Workspace, with a private copy of the manager's configuration and lists, so they
// take none of its locks and change nothing. Installing takes only files on the host, and so needs no network.
package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/hostfacts"
	"github.com/nodetend/nodetend/internal/host/packagedb"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
)

// Host is the machine, or the folder that stands for it.
type Host struct {
	FS disk.FS
	// Root is where this process sees the host's "/".
	Root string
	// Jobs is nil where no systemd runs the installation. It is then a process in a session of its own.
	Jobs Jobs
	// ReadOnly is for whoever only lists the packages, which any user can, and on a host that boots an image too.
	ReadOnly bool
	// Log may be nil.
	Log *slog.Logger
}

// Unsupported says why a host's packages cannot be managed.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// Unsolvable is a request that the repositories cannot meet, in the solver's words. Asking again would not help.
type Unsolvable string

func (u Unsolvable) Error() string { return string(u) }

// BadSources is a fault in the repositories' configuration, with its cure.
type BadSources string

func (b BadSources) Error() string { return string(b) }

// backend is what differs between apt and dnf.
type backend interface {
	format() pkgversion.Format
	// database lists the files whose change is a change of the installed packages, the main one first.
	database() []string
	installed(ctx context.Context) (Installed, error)
	files(ctx context.Context, packages []Package) (map[string][]string, error)
	fileName(name string, build Build) string
	// holder names the process that holds the manager's lock, or is empty.
	holder() string
	// interrupted reports whether a run was cut short in a way that no entry of the database shows.
	interrupted() bool

	configure(w *Workspace, changes []ConfigFile) error
	refresh(ctx context.Context, w *Workspace) error
	solve(ctx context.Context, w *Workspace, have Installed, request Request) ([]Step, error)
	upgrades(ctx context.Context, w *Workspace, have Installed, selection Selection) (Upgrades, error)
	// versions lists what the repositories have of some packages, by name.
	versions(ctx context.Context, w *Workspace, names []string) (map[string][]string, error)
	// obtainable reports which of some installed packages the repositories, or the manager's own cache, still have.
	obtainable(ctx context.Context, w *Workspace, packages []Wish) ([]bool, error)
	// download puts packages into a folder, under their fileName.
	download(ctx context.Context, w *Workspace, packages []Wish, dir string) error
	// rebuild makes a package again from its installed files.
	rebuild(ctx context.Context, p Package, file string) error

	install(ctx context.Context, run installation, steps []Step) error
	// conclude follows an installation that the database shows, perhaps in another process. It bears repeating.
	conclude(ctx context.Context, run installation, steps []Step) error
	// force takes the steps that the database does not show, from whatever state a failed run has left.
	force(ctx context.Context, run installation, steps []Step) error
}

// Manager is one host's package manager.
type Manager struct {
	Host
	backend
}

// Open finds the host's package manager, and runs nothing. Where there is none to use, the error is an Unsupported.
func Open(host Host) (*Manager, error) {
	if host.Log == nil {
		host.Log = slog.New(slog.DiscardHandler)
	}
	m := &Manager{Host: host}
	rpmDatabase := packagedb.RPMFolder(host.FS)
	switch {
	case m.exists(aptGet) && m.exists(dpkgStatus):
		m.backend = apt{m}
	case rpmDatabase != "" && (host.ReadOnly || host.Root == "/" && (m.exists("/usr/bin/dnf") || m.exists("/run/ostree-booted"))):
		m.backend = dnf{m, rpmDatabase}
	case host.Root == "/":
		return nil, Unsupported("this host has neither apt nor dnf")
	case rpmDatabase == "" && !m.exists("/etc/yum.repos.d") && !m.isFedoraFamily():
		return nil, Unsupported("the folder has neither an apt of its own nor an RPM database")
	default:
		if _, err := exec.LookPath("dnf"); err != nil {
			return nil, Unsupported("under --root, RPM packages need dnf on this machine")
		}
		m.backend = dnf{m, rpmDatabase}
	}
	switch {
	case host.ReadOnly:
	case m.exists("/run/ostree-booted"):
		return nil, Unsupported("this host boots an image, on which a package can only be layered, by rpm-ostree and with no version")
	case !host.FS.Privileged():
		return nil, Unsupported("packages can be managed only as root")
	}
	return m, nil
}

func (m *Manager) isFedoraFamily() bool {
	return (m.exists("/etc/os-release") || m.exists("/usr/lib/os-release")) && slices.ContainsFunc(hostfacts.Read(m.Root).OS, func(id string) bool { return id == "fedora" || id == "rhel" })
}

// resolve follows links within the host. Nothing is found at the path that it gives for a bad one.
func (m *Manager) resolve(name string) string {
	resolved, err := disk.NewResolver(m.FS).Follow(name)
	if err != nil {
		return "/dev/null" + name
	}
	return resolved
}

func (m *Manager) exists(name string) bool {
	info, _ := disk.Stat(m.FS, m.resolve(name))
	return info.Type != disk.Absent
}

// at is where this process finds a path of the host.
func (m *Manager) at(name string) string { return filepath.Join(m.Root, m.resolve(name)) }

// Format is the family of the host's packages.
func (m *Manager) Format() pkgversion.Format { return m.format() }

// FileName is the name under which a package's file is kept.
func (m *Manager) FileName(name string, build Build) string { return m.fileName(name, build) }

// MainFile is the resolved path of the file that each finished change of the installed packages writes.
func (m *Manager) MainFile() string {
	files := m.database()
	return m.resolve(files[max(0, slices.IndexFunc(files, m.exists))])
}

// Stamp changes whenever the installed packages may have. It costs a few calls of stat.
func (m *Manager) Stamp() (stamp string) {
	for _, name := range m.database() {
		if info, err := os.Stat(m.at(name)); err == nil && (info.Size() > 0 || info.IsDir()) {
			stamp += fmt.Sprint(name, info.Size(), info.ModTime().UnixNano(), ";")
		}
	}
	return stamp
}

// lastRead spares each check for drift a run of rpm.
var lastRead struct {
	sync.Mutex
	stamp     string
	installed Installed
}

// Installed reads the package database. The caller must not change the result.
func (m *Manager) Installed(ctx context.Context) (Installed, error) {
	lastRead.Lock()
	defer lastRead.Unlock()
	stamp := m.Root + m.Stamp()
	if stamp != lastRead.stamp {
		all, err := m.installed(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading the package database: %w", err)
		}
		all.sort()
		lastRead.stamp, lastRead.installed = stamp, all
	}
	return lastRead.installed, nil
}

// forget is for changes of our own, which may come within one tick of the filesystem's clock.
func forget() {
	lastRead.Lock()
	defer lastRead.Unlock()
	lastRead.stamp = ""
}

// Files lists the paths of some installed packages, by name.
func (m *Manager) Files(ctx context.Context, packages []Package) (map[string][]string, error) {
	if len(packages) == 0 {
		return nil, nil
	}
	return m.files(ctx, packages)
}

// Sound says what an earlier run of the package manager has left unfinished, and how to finish it.
func (m *Manager) Sound(have Installed) error {
	broken := have.Broken()
	switch {
	case len(broken) > 0 && m.format() == pkgversion.RPM:
		return fmt.Errorf("%s is installed twice, as after a run of dnf that was cut short; run 'dnf remove --duplicates' on the host", broken[0])
	case len(broken) > 0:
		return fmt.Errorf("%s is half installed; run 'dpkg --configure -a' or 'apt-get --fix-broken install' on the host", broken[0])
	case m.interrupted():
		return errors.New("a run of dpkg was cut short; run 'dpkg --configure -a' on the host")
	}
	return nil
}

// Upgrades refreshes the lists, and gives what the solver would upgrade. It changes no package.
func (m *Manager) Upgrades(ctx context.Context, selection Selection) (Upgrades, error) {
	if err := m.AwaitLock(ctx, nil); err != nil {
		return Upgrades{}, err
	}
	have, err := m.Installed(ctx)
	if err != nil {
		return Upgrades{}, err
	}
	w, err := m.Workspace(ctx, false, nil)
	if err != nil {
		return Upgrades{}, err
	}
	defer w.Close()
	if err := w.Refresh(ctx); err != nil {
		return Upgrades{}, err
	}
	return m.upgrades(ctx, w, have, selection)
}
