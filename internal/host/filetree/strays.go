package filetree

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
)

// clearedRoot is an absent path or an exclusive folder, on this host.
type clearedRoot struct {
	store.Cleared
	resolved string
	// isNew says that the generation in place does not clear it, so what is there is the host's and not drift.
	isNew bool
}

// spelled is a path beneath the root as the config would spell it.
func (r clearedRoot) spelled(resolved string) string { return r.Path + resolved[len(r.resolved):] }

// beingInstalled matches the names under which dpkg and rpm unpack a file. Removing one would fail the package's install.
var beingInstalled = regexp.MustCompile(`\.dpkg-(new|tmp)$|;[0-9a-f]{8}$`)

// waysIn are the folders of root's keys and of the network's settings.
var waysIn = []string{
	"/root/.ssh", "/var/roothome/.ssh", "/etc/netplan", "/etc/network/interfaces.d", "/etc/systemd/network",
	"/etc/NetworkManager/system-connections", "/etc/sysconfig/network-scripts",
}

// locateCleared finds the manifest's absent paths and exclusive folders, once all items are placed.
func (l *Layout) locateCleared() (roots []clearedRoot) {
	if len(l.Manifest.Cleared) == 0 {
		return nil
	}
	l.needed, l.cleared = l.leadingToItems(), map[string]bool{}
	before := map[store.Cleared]bool{}
	for _, c := range l.records.Manifest.Cleared {
		before[store.Cleared{Path: c.Path, Exclusive: c.Exclusive}] = true
	}
	for _, c := range l.Manifest.Cleared {
		root := clearedRoot{Cleared: c, isNew: !before[store.Cleared{Path: c.Path, Exclusive: c.Exclusive}]}
		var err error
		if root.resolved, err = l.future.Resolve(c.Path); l.FailUnlessOdd(err) {
			l.cannotClear(root, err.Error())
		} else if why := l.whyNotClear(root); why != "" {
			// What the config itself has changed there is no drift.
			root.isNew = root.isNew || l.changesWithin(root)
			l.cannotClear(root, why)
		} else {
			roots = append(roots, root)
		}
	}
	for _, root := range roots {
		if l.cleared[root.resolved] = root.Exclusive; root.Exclusive {
			maps.Copy(l.needed, Above(slices.Values([]string{root.resolved + "/."})))
		}
	}
	return roots
}

// leadingToItems is the directories above what is wanted, and the links in its paths as the config spells them.
func (l *Layout) leadingToItems() map[string]bool {
	var named []string
	for resolved, item := range l.placed {
		if item.Type == disk.Absent {
			continue
		}
		if named = append(named, resolved); resolved == item.Path {
			continue
		}
		for dir := range Ancestors(item.Path) {
			at, _ := l.future.Resolve(dir) // The whole path has been resolved.
			named = append(named, at+"/.")
		}
	}
	return Above(slices.Values(named))
}

func (l *Layout) whyNotClear(root clearedRoot) string {
	node, _ := l.future.At(root.resolved) // What cannot be read is told of when it is cleared.
	item, named := l.placed[root.resolved]
	if original := l.records.owned[root.resolved]; original.Made && !named {
		node = disk.Node{} // It held only nodetend's parts, and goes with them.
	} else if original.Type != disk.Absent && !named && l.records.Current[original.Path].Role == store.Directory {
		node = original.Node // It comes back in the place of a directory that leaves the config.
	}
	switch {
	case hostconfig.Vital(root.resolved) || hostpath.Within(l.Store.Dir, root.resolved) || hostpath.Within(root.resolved, l.Store.Dir):
		return "on this host it is " + root.resolved + ", which the host cannot do without; name another path"
	case root.Exclusive && node.Type != disk.Absent && node.Type != disk.Directory:
		// A link is never followed here, or whoever could plant one could have any folder emptied.
		return "it is a " + nameOf(node.Type) + " on this host; name a folder itself"
	case node.Type == disk.Directory && !l.needed[root.resolved] && slices.ContainsFunc(waysIn, func(dir string) bool { return hostpath.Within(dir, root.resolved) }):
		return "it may hold the host's only way in, and the config puts nothing in its place; name the files that are to go"
	case !root.Exclusive && (item.Type != disk.Absent || l.needed[root.resolved]):
		return "it is to be absent, and on this host the config puts something there; drop one"
	}
	return ""
}

func (l *Layout) changesWithin(root clearedRoot) bool {
	for resolved, item := range l.placed {
		if (hostpath.Within(resolved, root.resolved) || hostpath.Within(item.Path, root.Path)) && !l.records.unchanged(item) {
			return true
		}
	}
	return false
}

// cannotClear refuses a new root. For one that is in place something has drifted, and drift never blocks an update.
func (l *Layout) cannotClear(root clearedRoot, why string) {
	if root.isNew {
		l.Refuse(root.Path, root.Origin, "%s", why)
	} else {
		l.Warn("%s is left as it is: %s", root.Path, why)
		l.uncleared = append(l.uncleared, root)
	}
}

// isCleared reports whether the manifest allows nothing at a path. What is in a directory that it names is the host's.
func (l *Layout) isCleared(resolved string) (cleared bool) {
	if len(l.cleared) == 0 {
		return false
	}
	exclusive := false
	for name := range Ancestors(resolved + "/") {
		_, named := l.placed[name]
		switch isFolder, isRoot := l.cleared[name]; {
		case isRoot && isFolder:
			exclusive = true
		case named:
			exclusive = false
		case isRoot, exclusive && !l.needed[name]:
			return true
		}
	}
	return false
}

// straysOf lists the topmost paths that are on disk and that a root does not allow.
func (l *Layout) straysOf(root clearedRoot) (strays []string) {
	for queue := []string{root.resolved}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		_, named := l.placed[at]
		node, err := l.records.Present.At(at)
		switch {
		case l.FailUnlessOdd(err), node.Type == disk.Absent:
		case at != root.resolved && (named || node.Type == disk.Special || beingInstalled.MatchString(at)):
		case l.isCleared(at):
			strays = append(strays, at)
		case node.Type == disk.Directory:
			names, err := l.FS.ReadDir(at)
			if l.FailUnlessOdd(err) {
				l.cannotClear(root, err.Error())
			}
			for _, name := range slices.Sorted(slices.Values(names)) {
				queue = append(queue, path.Join(at, name))
			}
		}
	}
	return strays
}

// Strays lists, as drift, what is on disk and the manifest does not allow.
func (l *Layout) Strays() (drift []Drift) {
	listed := map[string]bool{}
	for _, root := range l.locateCleared() {
		for _, resolved := range l.straysOf(root) {
			if listed[resolved] {
				continue
			}
			d := Drift{Path: root.spelled(resolved), Kind: DriftExtra, Detail: "should be absent"}
			if d.Message = fmt.Sprintf("unexpected file %q", d.Path); root.Exclusive {
				d.Detail = "is not of the config, and " + root.Path + " is exclusive"
			}
			node, _ := l.records.Present.At(resolved) // It has just been read.
			d.BeingWritten = node.Type == disk.File && l.FS.BeingWritten(resolved)
			drift, listed[resolved] = append(drift, d), true
		}
	}
	for _, root := range l.uncleared {
		drift = append(drift, Drift{Path: root.Path, Kind: DriftType, Detail: "cannot be checked: it or a folder above it was replaced", Message: fmt.Sprintf("could not check %q", root.Path)})
	}
	return drift
}
