package disruption

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/diff"
)

// wanted is what a config wants at one path, in the terms in which a host compares it with its disk.
type wanted struct {
	diff.Entry
	kind     Kind
	origin   string
	contents content.Content
	// removes marks a path that the config clears, in place of putting something there.
	removes bool
	// share names what the config has in a file that is otherwise the host's.
	share string
}

// entries turns configs into paths. No host is at hand, so an owner's name gets a number that stands for it in both configs.
type entries struct{ ids map[string]int }

// onlyAttributes is the share of a file that gets neither contents, a fragment nor lines.
const onlyAttributes = "the mode and owner"

// hostsMode marks a mode that counts only where the host has none.
const hostsMode = 1 << 12

func (e entries) of(config *desired.Config) map[string]wanted {
	paths, ofUnits := map[string]wanted{}, config.UnitPaths()
	for _, d := range config.Directories {
		paths[d.Path] = e.node(Directory, diff.Directory, d.Node, d.Mode, d.KeepMode)
	}
	for _, f := range config.Files {
		if ofUnits[f.Path] {
			continue
		}
		file := e.node(File, diff.File, f.Node, f.Mode, f.KeepMode)
		// Bytes that cannot be read are no file, which a policy takes for the worst.
		file.contents, _ = f.Whole()
		if file.Sum = file.contents.Sum; f.OnOriginal {
			file.Sum, file.share = file.Sum+" appended", onlyAttributes
			if f.Append.Size > 0 || len(f.Parts) > 0 {
				file.share = "the " + fragment
			}
		}
		paths[f.Path] = file
	}
	for _, a := range config.Artifacts {
		file := e.node(File, diff.File, a.Node, a.Mode, false)
		// A URL that only moves changes nothing, but that of an image holds its digest.
		if file.Sum = a.SHA256 + " " + a.Member; strings.HasPrefix(a.URL, "oci://") {
			_, pinned, _ := strings.Cut(a.URL, "@")
			file.Sum += " " + pinned
		}
		paths[a.Path] = file
	}
	for _, l := range config.Links {
		link := e.node(Link, diff.Symlink, l.Node, 0, false)
		if link.Target = l.Target; l.Hard {
			link.Type, link.Sum = diff.File, l.Target
		}
		paths[l.Path] = link
	}
	lines := map[string][]byte{}
	for _, l := range config.Lines {
		lines[l.Path] = fmt.Appendf(lines[l.Path], "%q %q %t\n", l.Match, l.Text, l.Absent)
		if _, given := paths[l.Path]; !given {
			file := e.node(File, diff.File, desired.Node{Origin: l.Origin}, 0o644, true)
			file.share = onlyAttributes
			paths[l.Path] = file
		}
	}
	for name, rules := range lines {
		file := paths[name]
		file.Sum += string(rules)
		if file.share == "the "+fragment {
			file.share += " and the config's lines"
		} else if file.share != "" {
			file.share = "the config's lines"
		}
		paths[name] = file
	}
	for _, a := range config.Absent {
		paths[a.Path] = wanted{kind: File, origin: a.Origin, removes: true}
	}
	for _, x := range config.Exclusive {
		// The folder may be a directory of the config too.
		paths[x.Path+"/"] = wanted{kind: Directory, origin: x.Origin, removes: true}
	}
	return paths
}

func (e entries) node(kind Kind, typ diff.Type, node desired.Node, mode fs.FileMode, keepMode bool) wanted {
	w := wanted{kind: kind, origin: node.Origin, Entry: diff.Entry{Type: typ, Mode: uint32(mode), UID: e.id(node.User), GID: e.id(node.Group)}}
	if keepMode {
		w.Mode |= hostsMode
	}
	return w
}

func (e entries) id(account desired.Account) int {
	switch {
	case account.ID != nil:
		return *account.ID
	case account.Name == "" || account.Name == "root":
		return 0
	case e.ids[account.Name] == 0:
		e.ids[account.Name] = diff.AnyID - 1 - len(e.ids)
	}
	return e.ids[account.Name]
}

// comparePaths lists the changes to files, directories and links.
func comparePaths(before, after *desired.Config) (changes []Change) {
	e := entries{map[string]int{}}
	old, next := e.of(before), e.of(after)
	for name := range sets.KeySet(old).Union(sets.KeySet(next)) {
		was, is := old[name], next[name]
		aspects := is.Differences(was.Entry)
		if len(aspects) == 0 && was.removes == is.removes {
			continue
		}
		c := Change{Kind: cmp.Or(is.kind, was.kind), Path: path.Clean(name), Origin: cmp.Or(is.origin, was.origin), Before: was.contents, After: is.contents}
		switch c.Op = OpBetween(was.Type, is.Type); {
		case c.Op == Modify:
			c.Detail = diff.Words(aspects)
		case is.removes && is.kind == Directory:
			c.Op, c.Detail = Modify, "all that the config does not name goes"
		case is.removes:
			c.Detail = "if the host has it"
		case was.removes && is.Type == diff.Absent:
			c.Detail = "the original comes back"
		case was.share != "" || is.share != "":
			c.Detail = "only " + cmp.Or(was.share, is.share)
		}
		changes = append(changes, c)
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Detail, b.Detail)) })
	return changes
}
