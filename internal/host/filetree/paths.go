package filetree

import (
	"iter"
	"path"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/host/units"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
)

// Linux's limits on a name and on a path.
const (
	maxName = 255
	MaxPath = 4096
)

// Ancestors yields the directories above a path, from the top down, without the root.
func Ancestors(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 1; i < len(name); i++ {
			if name[i] == '/' && !yield(name[:i]) {
				return
			}
		}
	}
}

// Above is the directories above some paths.
func Above(paths iter.Seq[string]) map[string]bool {
	dirs := map[string]bool{}
	for name := range paths {
		for dir := path.Dir(name); !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	return dirs
}

// IsExempt reports whether a path is one of some files or globs, or lies beneath one.
func IsExempt(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern = path.Clean(pattern)
		for above := name; above != "/"; above = path.Dir(above) {
			if matched, _ := path.Match(pattern, above); matched {
				return true
			}
		}
		return hostpath.Within(name, pattern)
	})
}

// IsMask reports whether a node masks a unit.
func IsMask(node disk.Node) bool { return node.Type == disk.Symlink && node.Target == units.MaskTarget }

// ResolveItem is where an item is. Paths that are shared with their users may be links themselves.
func ResolveItem(r *disk.Resolver, item store.Item) (string, error) {
	if item.Shared() || IsAccountDirectory(item) {
		return r.Follow(item.Path)
	}
	return r.Resolve(item.Path)
}

// IsAccountDirectory reports whether an item is made if it is missing, and otherwise left as it is.
func IsAccountDirectory(item store.Item) bool {
	return item.Role == store.HomeDirectory || item.Role == store.KeyDirectory
}

func nameOf(t disk.Type) string {
	switch t {
	case disk.Special:
		return "device, pipe or socket"
	case disk.Symlink:
		return "symbolic link"
	case disk.Absent:
		return "nothing"
	}
	return string(t)
}
