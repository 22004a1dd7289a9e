package filetree

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/internal/machineconfig/ignition"
)

// Layout is the paths that a host is to have. Its maps are keyed by resolved paths.
type Layout struct {
	*Draft
	Manifest store.Manifest

	records *Records
	placed  map[string]store.Item
	// future sees the disk with the originals back and the manifest laid over them.
	future *disk.Resolver
	// children lists the names in each directory that lead to a path which is or will be managed.
	children map[string]map[string]bool
	// cleared holds the absent paths, and as true the exclusive folders. needed is the directories and links that lead to what is wanted.
	cleared, needed map[string]bool
	// uncleared lists those of the generation in place that cannot be cleared as things are.
	uncleared []clearedRoot
}

// NewLayout wants nothing.
func NewLayout(records *Records) *Layout {
	l := &Layout{Draft: records.Draft, records: records, placed: map[string]store.Item{}, future: disk.NewResolver(records.FS), children: map[string]map[string]bool{}}
	l.future.Overlay = l.overlay
	for resolved := range records.owned {
		l.noteChild(resolved)
	}
	return l
}

// Adopt wants a stored manifest as it is.
func (l *Layout) Adopt(manifest store.Manifest) {
	l.Manifest = manifest
	l.Manifest.Items = nil
	for _, item := range manifest.Items {
		l.Place(item)
	}
}

// Placed is the item at a resolved path.
func (l *Layout) Placed(resolved string) (store.Item, bool) {
	item, placed := l.placed[resolved]
	return item, placed
}

// All yields the items by their resolved paths, in no order.
func (l *Layout) All() iter.Seq2[string, store.Item] { return maps.All(l.placed) }

// Amend replaces the item at a resolved path, for a resource that has a part in another's file.
func (l *Layout) Amend(resolved string, item store.Item) {
	at := slices.IndexFunc(l.Manifest.Items, func(other store.Item) bool { return other.Path == l.placed[resolved].Path })
	l.Manifest.Items[at], l.placed[resolved] = item, item
}

func (l *Layout) overlay(resolved string) (disk.Node, bool) {
	if s := l.Steps[resolved]; s != nil {
		return s.After, true
	}
	if item, placed := l.placed[resolved]; placed && item.Role != store.Unmasked {
		return item.Node, true
	}
	if l.isCleared(resolved) {
		return disk.Node{}, true
	}
	original, owned := l.records.owned[resolved]
	// A directory stays for as long as anything is in it.
	if owned && !original.Shared && l.records.Current[original.Path].Role != store.Directory {
		return original.Node, true
	}
	return disk.Node{}, false
}

// obstruct refuses an item that cannot be put in place, unless it is in the current generation too:
// then something has drifted, and drift never blocks an update.
func (l *Layout) obstruct(item store.Item, format string, args ...any) {
	if l.records.unchanged(item) {
		l.Warn("%s is left as it is: %s", item.Path, fmt.Sprintf(format, args...))
	} else {
		l.Refuse(item.Path, item.Origin, format, args...)
	}
}

// locate resolves an item's path as it will be.
func (l *Layout) locate(item store.Item) (string, bool) {
	resolved, err := ResolveItem(l.future, item)
	if bad, is := errors.AsType[*disk.BadLink](err); is {
		l.obstruct(item, "%v; replace it", bad)
	} else if errors.Is(err, syscall.ENAMETOOLONG) {
		l.Refuse(item.Path, item.Origin, "its name is too long for the filesystem")
	} else if errors.Is(err, syscall.EINVAL) {
		l.Refuse(item.Path, item.Origin, "the filesystem takes no such name")
	} else {
		l.Fail(err)
	}
	return resolved, err == nil
}

// Place adds an item to the new manifest. One that only follows from others gives way to whatever has its path already.
func (l *Layout) Place(item store.Item) {
	resolved, located := l.locate(item)
	other, taken := l.placed[resolved]
	switch {
	case !located, item.Optional && !taken && !l.hostHasFile(resolved, item):
		l.Manifest.Items = append(l.Manifest.Items, item)
	case taken && (yields(item) || other.Node == item.Node && other.Keep == item.Keep):
	case taken:
		l.Refuse(item.Path, item.Origin, "on this host it is the same path as %s, which %s sets otherwise; drop one", other.Path, cmp.Or(other.Origin, "the config"))
	case l.reserved(item, resolved):
	default:
		l.Manifest.Items, l.records.paths = append(l.Manifest.Items, item), append(l.records.paths, resolved)
		l.placed[resolved] = item
		l.noteChild(resolved)
	}
}

// hostHasFile reports whether a file would be at a path without nodetend.
func (l *Layout) hostHasFile(resolved string, item store.Item) bool {
	if l.records.owned[resolved].Made {
		own, err := l.records.sharedContents(resolved, store.Item{Path: item.Path, Role: item.Role, Keep: item.Keep})
		return err == nil && len(own) > 0
	}
	node, err := l.future.At(resolved)
	return !l.FailUnlessOdd(err) && node.Type == disk.File
}

func yields(item store.Item) bool {
	return item.Type == disk.Absent || item.Role == store.Enabled || IsAccountDirectory(item)
}

// reserved refuses the paths that no config may have.
func (l *Layout) reserved(item store.Item, resolved string) bool {
	var why string
	switch {
	case resolved == "/" && !IsAccountDirectory(item):
		why = "it is the root directory"
	case hostpath.Within(resolved, l.Store.Dir), item.Type != disk.Directory && (hostpath.Within(l.Store.Dir, resolved) || hostpath.Within(store.Home, item.Path)):
		why = "nodetend keeps its own state in " + store.Home
	case l.Live && (hostpath.Within(resolved, "/proc") || hostpath.Within(resolved, "/sys")):
		why = "the kernel's own files cannot be replaced; use /etc/sysctl.d or /etc/tmpfiles.d"
	case strings.ContainsRune(resolved, 0):
		why = "its name holds a NUL"
	case len(resolved) >= MaxPath || slices.ContainsFunc(strings.Split(resolved, "/"), func(name string) bool { return len(name) > maxName }):
		why = "its name is too long for the filesystem"
	case strings.Count(resolved, "/") > ignition.MaxPathDepth:
		why = fmt.Sprintf("on this host it is past the limit of %d levels; choose a shorter path", ignition.MaxPathDepth)
	default:
		return false
	}
	l.Refuse(item.Path, item.Origin, "%s", why)
	return true
}

// checkNesting refuses an item beneath one that is no directory, which links on the host can hide from the renderer.
func (l *Layout) checkNesting() {
	for _, resolved := range l.records.paths {
		item := l.placed[resolved]
		now, _ := ResolveItem(l.future, item)
		if item.Type == disk.Absent {
			continue
		}
		for dir := range Ancestors(now) {
			if other, placed := l.placed[dir]; placed && other.Type != disk.Directory {
				l.Refuse(item.Path, item.Origin, "on this host it lies beneath %s, which the config does not make a directory; drop one", other.Path)
			}
		}
		if now != resolved {
			l.Refuse(item.Path, item.Origin, "it leads through a link that the config replaces; give the path that it should lead to")
		}
	}
}

// noteChild enters a path that is or will be managed in the listings of the directories above it.
func (l *Layout) noteChild(resolved string) {
	for resolved != "/" {
		dir, name := path.Dir(resolved), path.Base(resolved)
		if l.children[dir][name] {
			return
		} else if l.children[dir] == nil {
			l.children[dir] = map[string]bool{}
		}
		l.children[dir][name], resolved = true, dir
	}
}
