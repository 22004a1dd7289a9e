package host

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
)

// Few names, so that paths collide, nest, and lead through links.
var crowdedPaths = []string{"/etc/a", "/etc/a/b", "/etc/a/b/c", "/etc/file", "/etc/link", "/etc/link/x", "/srv/x", "/etc/dir", "/etc/dir/kept", "/opt/n/e/w"}

func crowdedMachine(t *rapid.T) *machine {
	m := newMachine(t)
	m.put("/etc/file", disk.Node{Type: disk.File, Mode: 0o640, UID: 3, GID: 4}, "original\n")
	m.write("/etc/dir/kept", "kept\n")
	m.mkdir("/srv")
	m.link("/etc/link", "../srv")
	m.write("/usr/lib/systemd/system/vendor.service", installed+"Alias=other.service\n")
	m.link("/etc/systemd/system/multi-user.target.wants/vendor.service", "/usr/lib/systemd/system/vendor.service")
	m.put("/home/alice/.ssh/authorized_keys", disk.Node{Type: disk.File, Mode: 0o600, UID: 1000, GID: 1000}, "ssh-rsa own\n")
	return m
}

func randomConfig(t *rapid.T) *desired.Config {
	pick := func(values ...string) string { return rapid.SampledFrom(values).Draw(t, "value") }
	maybe := func() *bool { return rapid.Ptr(rapid.Bool(), true).Draw(t, "flag") }
	wanted := &desired.Config{Name: pick("one", "two", "three")}
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom(crowdedPaths), 0, 3, rapid.ID).Draw(t, "paths") {
		f := file(name, pick("", "1\n", "2\n"))
		f.Mode, f.User.Name = rapid.SampledFrom([]fs.FileMode{0o644, 0o600}).Draw(t, "mode"), pick("", "alice")
		switch pick("file", "file", "append", "directory", "link", "hard") {
		case "append":
			f.OnOriginal, f.Append, f.Contents = true, f.Contents, content.Content{}
			if name != "/etc/file" { // One that nodetend has made keeps its first owner, unless another is named.
				f.User.Name = cmp.Or(f.User.Name, "root")
			}
			fallthrough
		case "file":
			wanted.Files = append(wanted.Files, f)
		case "directory":
			wanted.Directories = append(wanted.Directories, desired.Directory{Node: f.Node, Mode: f.Mode | 0o100})
		case "link":
			wanted.Links = append(wanted.Links, desired.Link{Node: f.Node, Target: pick("/srv", "dir", "/nowhere")})
		case "hard":
			wanted.Links = append(wanted.Links, desired.Link{Node: f.Node, Target: "/etc/file", Hard: true})
		}
	}
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"vendor.service", "own.service"}), 0, 2, rapid.ID).Draw(t, "units") {
		unit := desired.Unit{Name: name, Contents: pick("", installed), Enabled: maybe(), Mask: maybe()}
		if rapid.Bool().Draw(t, "drop-in") {
			unit.Dropins = []desired.Dropin{{Name: "10.conf", Contents: pick("", "[Install]\nRequiredBy=x.target\n")}}
		}
		wanted.Units = append(wanted.Units, unit)
	}
	for range rapid.IntRange(0, 2).Draw(t, "HostConfig parts") {
		switch name := pick(crowdedPaths...); pick("line", "no line", "absent", "exclusive") {
		case "line":
			// A file that nodetend has made keeps its first mode, so these are not made in other ways.
			wanted.Lines = []desired.Line{{Path: pick("/etc/file", "/etc/dir/kept", "/etc/a/made"), Match: pick("", "^orig", "^kept"), Text: pick("3", "4")}}
		case "no line":
			wanted.Lines = []desired.Line{{Path: name, Match: pick("^orig", "^kept"), Absent: true}}
		case "absent":
			wanted.Absent = paths(name)
		case "exclusive":
			wanted.Exclusive = paths(name)
		}
	}
	// No render has these at or beneath a link of its own.
	linked := func(name string) bool {
		return slices.ContainsFunc(wanted.Links, func(l desired.Link) bool { return hostpath.Within(name, l.Path) })
	}
	wanted.Lines = slices.DeleteFunc(wanted.Lines, func(l desired.Line) bool { return linked(l.Path) })
	wanted.Exclusive = slices.DeleteFunc(wanted.Exclusive, func(p desired.Path) bool { return linked(p.Path) })
	if rapid.Bool().Draw(t, "user") {
		wanted.Users = []desired.User{{
			Name: "alice", SSHKeys: strings.Fields(pick("", "k1", "k1 k2")), Shell: pick("", "/bin/zsh"),
			PasswordHash: new(pick("$6$1", "$6$2")), Groups: strings.Fields(pick("", "sudo")),
		}}
	}
	return wanted
}

// inEffect drops what may rightly depend on a host's past. A directory that leaves the config and is
// still in use keeps its mode, and a link that enables a unit counts by its name alone.
func inEffect(tree map[string]string) map[string]string {
	for name, description := range tree {
		if kind, _, _ := strings.Cut(description, " "); kind == "directory" || strings.Contains(name, ".wants/") {
			tree[name] = kind
		}
	}
	return tree
}

func seeded(t *testing.T, property func(*rapid.T)) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		check(t, flag.Set("rapid.seed", "1"))
	}
	check(t, flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, property)
}

// applyOrRefuse reports whether the config was applied.
func applyOrRefuse(t *rapid.T, m *machine, wanted *desired.Config, options ApplyOptions) bool {
	before := m.tree()
	plan, planErr := m.Plan(ctx, wanted, options)
	result, err := m.Apply(ctx, wanted, options)
	if _, refused := errors.AsType[*Refusal](planErr); refused {
		failsWith[*Refusal](t, err)
		equal(t, "the host after a refusal", m.tree(), before)
		return false
	}
	check(t, err)
	for _, c := range result.Changes {
		t.Logf("%s: %s %s %s %s", wanted.Name, c.Op, c.Kind, c.Path, c.Detail)
	}
	equal(t, "changes, against those planned", result.Changes, plan.Changes)
	equal(t, "drift after an apply", m.drift(), nil)
	return true
}

func TestAnySequenceOfConfigsConvergesAndCanBeTakenBack(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		m := crowdedMachine(t)
		// canGoBack is false for a config that fits only because of what an earlier one had removed.
		pristine, canGoBack := m.tree(), false
		for range 6 {
			wanted, before, was := randomConfig(t), m.tree(), m.state()
			if !applyOrRefuse(t, m, wanted, provisional()) {
				continue
			}
			equal(t, "writes of a second apply", m.writes(func() { m.apply(wanted) }), nil)
			// Where a host ends up does not depend on where it has been.
			direct := crowdedMachine(t)
			_, refused := direct.Apply(ctx, wanted, standalone())
			if refused == nil {
				equal(t, "the host, against one that got the config first", inEffect(m.tree()), inEffect(direct.tree()))
			}
			switch way := rapid.IntRange(0, 3).Draw(t, "way"); {
			case m.state().Provisional == nil:
				canGoBack = refused == nil
			case way == 0:
				must(m.Revert(ctx, Failure{}))(t)
				equal(t, "the host after a revert", m.tree(), before)
				equal(t, "drift after a revert", m.drift(), nil)
			case way == 1 && canGoBack:
				must(m.Rollback(ctx, was.Generation, standalone()))(t)
				equal(t, "the host after a rollback", inEffect(m.tree()), inEffect(before))
			default:
				check(t, m.Confirm(ctx))
				canGoBack = refused == nil
			}
		}
		must(m.Release(ctx, standalone()))(t)
		equal(t, "the host after release", m.tree(), pristine)
	})
}

func TestAnyDriftIsRepairedAndKept(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		m := crowdedMachine(t)
		for range 4 {
			wanted := randomConfig(t)
			if !applyOrRefuse(t, m, wanted, standalone()) {
				continue
			}
			var managed []string
			for _, w := range must(m.Watched(ctx))(t) {
				whole := !slices.ContainsFunc(wanted.Files, func(f desired.File) bool { return f.Path == w.Path && f.OnOriginal }) &&
					!slices.ContainsFunc(wanted.Lines, func(l desired.Line) bool { return l.Path == w.Path })
				if whole && m.stat(w.At).Type == disk.File && w.At == w.Path && !strings.HasPrefix(w.At, "/home") && !slices.Contains([]string{"/etc/passwd", "/etc/group", "/etc/shadow"}, w.At) {
					managed = append(managed, w.At)
				}
			}
			if len(managed) == 0 {
				continue
			}
			before, victim := m.tree(), rapid.SampledFrom(managed).Draw(t, "victim")
			mark := fmt.Sprint("edit ", len(m.quarantined()))
			switch rapid.IntRange(0, 3).Draw(t, "drift") {
			case 0:
				m.write(victim, mark)
			case 1:
				m.link(victim, mark)
			case 2:
				m.remove(victim)
				m.write(victim+"/within/it", mark)
			case 3:
				m.remove(victim)
				mark = ""
			}
			if len(m.drift()) == 0 {
				t.Fatalf("the drift of %s is not seen", victim)
			}
			if rapid.Bool().Draw(t, "by an apply") {
				m.apply(wanted)
			} else {
				m.repair()
			}
			equal(t, "the paths after repair", slices.Sorted(maps.Keys(m.tree())), slices.Sorted(maps.Keys(before)))
			equal(t, "the host after repair", m.tree(), before)
			if mark != "" && !slices.ContainsFunc(m.quarantined(), func(q string) bool { return strings.HasSuffix(q, mark) }) {
				t.Fatalf("%q is not in the quarantine: %q", mark, m.quarantined())
			}
		}
	})
}
