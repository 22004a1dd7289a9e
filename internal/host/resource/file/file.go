// Package file is the resource of files, directories and links.
package file

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/filetree"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
)

// Kind is files, directories and links.
type Kind struct{ resource.Defaults }

// Compile places links first, because other paths lead through them.
func (Kind) Compile(p *resource.Plan, wanted *desired.Config) {
	compileTree(p, wanted)
	unitPaths := wanted.UnitPaths()
	for _, file := range wanted.Files {
		if unitPaths[file.Path] {
			p.Warn("%s is set both as a file and by a unit; the unit wins", file.Path)
		} else {
			compileFile(p, file)
		}
	}
	for _, link := range wanted.Links {
		if link.Hard {
			compileHardLink(p, link)
		}
	}
}

// compileTree places directories and symbolic links from the root down.
func compileTree(p *resource.Plan, wanted *desired.Config) {
	var items []store.Item
	filled := sync.OnceValue(func() map[string]bool { return filledDirectories(wanted) })
	for _, dir := range wanted.Directories {
		item := NewItem(p, dir.Node, store.Directory)
		item.Type, item.Mode, item.Keep = disk.Directory, PermissionBits(dir.Mode), keep(dir.Node, dir.KeepMode)
		if item.Mode&0o700 != 0o700 && !p.FS.Privileged() && filled()[dir.Path] {
			item.Mode |= 0o700
			p.Warn("%s: it stays open to its owner, who could not fill it otherwise: this is not run as root", item.Path)
		}
		items = append(items, item)
	}
	for _, link := range wanted.Links {
		if link.Target == "" || strings.ContainsRune(link.Target, 0) || len(link.Target) >= filetree.MaxPath {
			p.Refuse(link.Path, link.Origin, "its target is empty, too long, or holds a NUL")
		} else if !link.Hard {
			item := NewItem(p, link.Node, store.Symlink)
			item.Type, item.Target = disk.Symlink, link.Target
			items = append(items, item)
		}
	}
	slices.SortStableFunc(items, func(a, b store.Item) int {
		return cmp.Compare(strings.Count(a.Path, "/"), strings.Count(b.Path, "/"))
	})
	for _, item := range items {
		p.Layout.Place(item)
	}
}

// filledDirectories is those that a config puts something beneath.
func filledDirectories(wanted *desired.Config) map[string]bool {
	var paths []string
	for _, f := range wanted.Files {
		paths = append(paths, f.Path)
	}
	for _, d := range wanted.Directories {
		paths = append(paths, d.Path)
	}
	for _, l := range wanted.Links {
		paths = append(paths, l.Path)
	}
	return filetree.Above(slices.Values(paths))
}

// keep is what an entry leaves as the host has it, as in Ignition. The defaults would open what is private.
func keep(node desired.Node, mode bool) store.Keep {
	return store.Keep{Mode: mode, User: node.User == desired.Account{}, Group: node.Group == desired.Account{}}
}

// NewItem is an item with the path, the owner and the origin of a node.
func NewItem(p *resource.Plan, node desired.Node, role store.Role) store.Item {
	item := store.Item{Path: path.Join("/", node.Path), Role: role, Origin: node.Origin}
	item.UID, item.GID = p.Owners.Owner(node)
	return item
}

// PermissionBits is a mode as chmod takes it.
func PermissionBits(mode fs.FileMode) uint32 {
	bits := uint32(mode) & 0o7777
	for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

func compileFile(p *resource.Plan, file desired.File) {
	item := NewItem(p, file.Node, store.File)
	item.Mode, item.Secret, item.EmptySource = PermissionBits(file.Mode), file.Secret, file.EmptySource
	contents, err := file.Whole()
	if p.Fail(err) {
		return
	}
	if file.OnOriginal {
		item.Role, item.Keep = store.Fragment, keep(file.Node, file.KeepMode)
	}
	if item.Node = p.HoldContent(item.Node, contents); file.DefaultMode {
		item = p.Layout.AsPrivateAsOriginal(item, keep(file.Node, true))
	}
	p.Layout.Place(item)
}

func compileHardLink(p *resource.Plan, link desired.Link) {
	item := store.Item{Path: path.Join("/", link.Path), Role: store.HardLink, Origin: link.Origin}
	item.Type, item.Target = disk.File, path.Join("/", link.Target)
	if !path.IsAbs(link.Target) {
		item.Target = path.Join(path.Dir(item.Path), link.Target)
	}
	p.Layout.Place(item)
}
