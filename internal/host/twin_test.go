//go:build linux

package host

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/test/disktest"
)

// twins is a managed host, and one that never had nodetend. People and packages do the same to both,
// so the second is the oracle for all that a config does not name.
type twins struct {
	managed, bare *livedIn
	// configs holds each generation's config, and wanted the one in place.
	configs map[int]*desired.Config
	wanted  *desired.Config
	// displaced holds the edits that only the managed host has had.
	displaced []string
	// edited holds the files whose time cannot be the same on both, and passed those that an upgrade has passed over.
	edited, passed map[string]bool
	// opsPassword is what a person has set for the user that only nodetend makes.
	opsPassword string
	marks       int
}

var (
	twinFiles       = []string{loginDefs, sshdConfig, ping, "/etc/fstab", "/etc/secret.conf", "/etc/team/plan", "/etc/app/menu", "/etc/ssl/private/key"}
	twinDirectories = []string{"/tmp", "/etc/ssl/private", "/var/lib/etcd", "/etc/team"}
	twinFragments   = []string{"added once\n", "block {\n  added\n}\n"}
	twinKeys        = []string{ownKey, "ssh-ed25519 AAAAone a@b", "ecdsa-sha2-nistp256 AAAAtwo", "ssh-rsa AAAAthree c@d"}
)

// onDisk is where a path leads.
func onDisk(name string) string { return strings.Replace(name, "/etc/app", latin1, 1) }

func some[T comparable](t *rapid.T, most int, values []T) []T {
	return rapid.SliceOfNDistinct(rapid.SampledFrom(values), 0, most, rapid.ID).Draw(t, "some")
}

func one[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "one") }

func (w *twins) mark() string {
	w.marks++
	return fmt.Sprintf("mark-%d.", w.marks)
}

func (w *twins) drawConfig(t *rapid.T) *desired.Config {
	wanted := &desired.Config{Name: w.mark()}
	for _, name := range some(t, 5, twinFiles) {
		f := file(name, one(t, "ours 1\n", "ours 2\n"))
		if f.Mode = one[fs.FileMode](t, 0o644, 0o640); one(t, true, false) {
			f = fragmentOf(name, one(t, append(twinFragments, "")...))
			f.KeepMode, f.Mode = one(t, true, false), 0o600
		}
		f.User.Name = one(t, "", "", "alice")
		wanted.Files = append(wanted.Files, f)
	}
	for _, name := range some(t, 3, twinDirectories) {
		dir := bareDirectory(name)
		dir.KeepMode, dir.Mode, dir.Group.Name = one(t, true, false), 0o750, one(t, "", "sudo")
		wanted.Directories = append(wanted.Directories, dir)
	}
	if one(t, true, false) {
		wanted.Links = []desired.Link{{Node: desired.Node{Path: "/etc/localtime"}, Target: "UTC"}}
	}
	for _, name := range some(t, 4, []string{"root", "operator", "alice", "ops"}) {
		u := desired.User{Name: name, PasswordHash: one(t, nil, new("$6$one"), new("$6$two"))}
		switch name {
		case "root", "operator":
			u.SSHKeys = some(t, 2, twinKeys)
		case "alice":
			u.Gecos, u.Groups = one(t, "", "Alice"), some(t, 1, []string{"sudo"})
		case "ops":
			u.PasswordHash, u.NoCreateHome = nil, true
		}
		wanted.Users = append(wanted.Users, u)
	}
	return wanted
}

func (w *twins) entry(name string) (desired.File, bool) {
	i := slices.IndexFunc(w.wanted.Files, func(f desired.File) bool { return f.Path == name })
	if i < 0 {
		return desired.File{}, false
	}
	return w.wanted.Files[i], true
}

func (w *twins) user(name string) (desired.User, bool) {
	i := slices.IndexFunc(w.wanted.Users, func(u desired.User) bool { return u.Name == name })
	if i < 0 {
		return desired.User{}, false
	}
	return w.wanted.Users[i], true
}

func (w *twins) both(do func(*livedIn)) {
	do(w.managed)
	do(w.bare)
}

// personEdits is what someone does at a shell.
func (w *twins) personEdits(t *rapid.T) {
	name, mark := one(t, twinFiles...), w.mark()
	f, named := w.entry(name)
	whole, at := named && !f.OnOriginal, onDisk(name)
	switch what := one(t, "write", "write", "chmod", "spoil", "sort", "key", "passwd", "passwd", "directory"); {
	case what == "write" && whole:
		if w.managed.read(at) == w.managed.shipped[name] {
			return // The person would destroy the only copy of an upgrade.
		}
		w.managed.appendLine(at, mark)
		w.displaced = append(w.displaced, mark)
	case what == "write" && w.bare.look(at).Kind != "" && !w.passed[name] && name != ping:
		w.both(func(l *livedIn) { l.appendLine(at, mark) })
		w.edited[at] = true
	case what == "chmod" && whole:
		if name == ping && w.managed.read(at) == w.managed.shipped[name] {
			return // dpkg keeps no record of a program's mode, so the person would destroy the only one.
		}
		check(t, os.Chmod(w.managed.root+at, 0o666))
	case what == "chmod" && w.bare.look(at).Kind != "" && (!named || f.KeepMode) && name != ping:
		w.both(func(l *livedIn) { check(t, os.Chmod(l.root+at, 0o400)) })
	case what == "spoil" && strings.Contains(w.managed.look(at).Contents, twinFragments[1]) && name != ping:
		w.managed.edit(at, func(text string) string { return strings.Replace(text, "  added\n", mark+"\n", 1) })
		w.displaced = append(w.displaced, mark)
	case what == "sort":
		w.both(func(l *livedIn) { l.sortUnique(rootKeys) })
		w.edited[rootKeys] = true
	case what == "key":
		w.both(func(l *livedIn) { l.appendLine(rootKeys, "ssh-ed25519 "+mark) })
		w.edited[rootKeys] = true
	case what == "passwd":
		w.setPassword(one(t, "root", "alice", "ops"), "$6$"+mark)
	case what == "directory":
		dir := one(t, twinDirectories...)
		w.both(func(l *livedIn) { check(t, unix.Chown(l.root+dir, 1000, -1)) })
	}
}

func (w *twins) setPassword(name, hash string) {
	switch u, named := w.user(name); {
	case name == "ops" && named:
		w.managed.setPassword(name, hash)
		w.opsPassword = hash
	case u.PasswordHash != nil:
		// Whether it is displaced, or stays as the user leaves the config, depends on what comes next. So it is put right now.
		w.managed.setPassword(name, hash)
		w.displaced = append(w.displaced, hash)
		w.managed.repair()
	case name != "ops":
		w.both(func(l *livedIn) { l.setPassword(name, hash) })
	}
}

func (w *twins) packageUpgrades(t *rapid.T) {
	name, replace := one(t, loginDefs, sshdConfig, ping), one(t, true, false)
	f, named := w.entry(name)
	if text := w.managed.look(name).Contents; slices.ContainsFunc(w.displaced, func(mark string) bool { return strings.Contains(text, mark) }) {
		return // The package would destroy that edit itself.
	}
	contents := "# " + name + "\nversion " + w.mark() + "\n"
	awaitTick()
	w.both(func(l *livedIn) { l.upgrade(name, contents, replace) })
	w.passed[name] = named && f.Append.Size > 0 && w.managed.read(name) != contents && w.bare.read(name) == contents
}

// awaitTick makes what happens next later than all before. The kernel takes files' times from a clock that ticks every few milliseconds.
func awaitTick() {
	var now unix.Timespec
	for began := time.Now(); time.Unix(now.Unix()).Before(began); {
		_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // Every kernel has this clock.
	}
}

func (w *twins) othersAct(t *rapid.T) {
	for range rapid.IntRange(0, 3).Draw(t, "acts") {
		if one(t, true, true, false) {
			w.personEdits(t)
		} else {
			w.packageUpgrades(t)
		}
	}
}

func (w *twins) nodetendActs(t *rapid.T) {
	options := granted()
	switch verb := one(t, "apply", "apply", "apply", "revert", "rollback", "repair", "release"); {
	case verb == "repair" && len(w.configs) > 0:
		w.managed.repair()
	case verb == "rollback" && len(w.configs) > 0:
		w.wanted = w.configs[one(t, slices.Sorted(maps.Keys(w.configs))...)]
		for number, wanted := range w.configs {
			if wanted == w.wanted {
				w.configs[must(w.managed.Rollback(ctx, number, options))(t).Generation] = wanted
				break
			}
		}
	case verb == "release":
		w.managed.release()
		w.wanted = &desired.Config{}
		clear(w.configs)
	case verb == "revert" && w.opsPassword == "" && !slices.Contains(slices.Collect(maps.Values(w.passed)), true):
		must(w.managed.Apply(ctx, w.drawConfig(t), provisional()))(t)
		key, hash := "ssh-ed25519 "+w.mark(), "$6$"+w.mark()
		w.both(func(l *livedIn) { l.appendLine(rootKeys, key) })
		if u, _ := w.user("operator"); u.PasswordHash == nil {
			w.both(func(l *livedIn) { l.setPassword("operator", hash) })
		}
		w.edited[rootKeys] = true
		must(w.managed.Revert(ctx, Failure{}))(t)
		if len(w.configs) > 0 {
			w.managed.repair()
		}
	default:
		w.wanted = w.drawConfig(t)
		w.configs[w.managed.apply(w.wanted).Generation] = w.wanted
	}
}

// check holds the managed host to what the config names, and to its twin in all else.
func (w *twins) check(t *rapid.T) {
	got, want := w.managed.all(), w.bare.all()
	for _, f := range w.wanted.Files {
		w.layFile(t, f, got, want)
	}
	for _, dir := range w.wanted.Directories {
		n := want[dir.Path]
		if !dir.KeepMode {
			n.Mode = uint32(dir.Mode)
		}
		if dir.Group.Name != "" {
			n.GID = 27
		}
		want[dir.Path] = n
	}
	if len(w.wanted.Links) > 0 {
		want["/etc/localtime"] = inode{Kind: "link", Mode: 0o777, Contents: "UTC", Xattrs: map[string]string{}}
	}
	w.checkAccounts(t, got, want)
	for _, tree := range []map[string]inode{got, want} {
		for name, n := range tree {
			if n.Modified = (time.Time{}); w.edited[name] {
				tree[name] = n
			}
		}
		maps.DeleteFunc(tree, func(name string, _ inode) bool { return strings.HasSuffix(name, ".dpkg-dist") })
	}
	equal(t, "the host, against its twin with the config laid over it", got, want)

	kept := w.managed.kept()
	for _, mark := range w.displaced {
		if !strings.Contains(kept, mark) {
			t.Fatalf("the edit %s is lost", mark)
		}
	}
	if len(w.configs) > 0 {
		equal(t, "drift", w.managed.drift(), []Drift{})
	}
}

func (w *twins) layFile(t *rapid.T, f desired.File, got, want map[string]inode) {
	at := onDisk(f.Path)
	is, n := got[at], want[at]
	switch {
	case !f.OnOriginal:
		// No ACL or capability of the original's may carry over to other contents.
		n = inode{Kind: "file", Mode: uint32(f.Mode), Contents: disktest.Text(f.Contents), Xattrs: map[string]string{}, Modified: is.Modified}
	case n.Kind == "":
		// A file that the host lacks has the mode and owner that it was last given.
		n, n.Contents = is, disktest.Text(f.Append)
	case f.Append.Size > 0:
		equal(t, "how often "+f.Path+" has its fragment", strings.Count(is.Contents, disktest.Text(f.Append)), 1)
		rest := strings.Replace(is.Contents, disktest.Text(f.Append), "", 1)
		if w.passed[f.Path] || strings.TrimSuffix(rest, "\n") == strings.TrimSuffix(n.Contents, "\n") {
			n.Contents, n.Modified = is.Contents, is.Modified
		}
	}
	if !f.KeepMode && f.OnOriginal {
		// The mode is three entries of the ACL, as with chmod.
		if n.Mode = uint32(f.Mode); n.Xattrs[accessACL] != "" {
			n.Xattrs[accessACL] = acl(6, 0)
		}
	}
	if f.User.Name != "" {
		n.UID = 1000
	}
	want[at] = n
}

func (w *twins) checkAccounts(t *rapid.T, got, want map[string]inode) {
	keys := w.bare.keys(rootKeys)
	for _, name := range []string{"root", "operator", "alice"} {
		u, _ := w.user(name)
		hash := w.bare.password(name)
		if keys = append(keys, u.SSHKeys...); u.PasswordHash != nil {
			hash = *u.PasswordHash
		}
		equal(t, "the password of "+name, w.managed.password(name), hash)
	}
	equal(t, "root's keys", w.managed.keys(rootKeys), slices.Compact(slices.Sorted(slices.Values(keys))))
	if _, named := w.user("ops"); named && w.opsPassword != "" {
		equal(t, "the password of ops", w.managed.password("ops"), w.opsPassword)
	} else if hash := w.managed.password("ops"); !named && hash != "" {
		equal(t, "the locked password of ops", hash, "!"+w.opsPassword)
	}
	alice, _ := w.user("alice")
	equal(t, "alice may use sudo", strings.Contains(got["/etc/group"].Contents, "sudo:x:27:alice"), len(alice.Groups) > 0)
	for _, name := range []string{"/etc/passwd", "/etc/shadow", "/etc/group", rootKeys} {
		n := got[name]
		// An account that was made stays, since files may belong to it.
		n.Contents = strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(n.Contents)), func(line string) bool { return strings.HasPrefix(line, "ops:") }), "")
		if len(w.wanted.Users) > 0 {
			n.Contents = want[name].Contents
		}
		if name != rootKeys || len(w.wanted.Users) > 0 {
			n.Modified = want[name].Modified
		}
		got[name] = n
	}
}

func TestAHostKeepsAllThatItsConfigsDoNotName(t *testing.T) {
	parent := scratch(t)
	seeded(t, func(t *rapid.T) {
		w := &twins{
			managed: newLivedIn(t, parent), bare: newLivedIn(t, parent), configs: map[int]*desired.Config{}, wanted: &desired.Config{},
			edited: map[string]bool{}, passed: map[string]bool{},
		}
		defer func() { check(t, errors.Join(os.RemoveAll(w.managed.root), os.RemoveAll(w.bare.root))) }()
		for range 6 {
			w.othersAct(t)
			w.nodetendActs(t)
			w.check(t)
			maps.DeleteFunc(w.passed, func(name string, _ bool) bool {
				f, _ := w.entry(name)
				return f.Append.Size == 0
			})
		}
		w.othersAct(t)
		w.managed.release()
		w.wanted, w.configs = &desired.Config{}, nil
		w.check(t)
	})
}
