package host

import (
	"maps"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
)

// plainDirectory is what is made on the way to a path.
var plainDirectory = disk.Node{Type: disk.Directory, Mode: 0o755, UID: disk.AnyID, GID: disk.AnyID}

// newDirectory is a directory that is not there: as it was last seen, or else as usual says.
func (p *planner) newDirectory(resolved string, usual disk.Node) disk.Node {
	if seen, remembered := p.enclosing[resolved]; remembered {
		return seen
	}
	return usual
}

// layDirectory works out a directory that has what its item gives, and for the rest what the host has.
func (p *planner) layDirectory(resolved string, item store.Item, found disk.Node) laid {
	original, wanted := p.owned[resolved], given(item)
	if found.Type != disk.Directory {
		return laid{after: with(p.newDirectory(resolved, item.Node), wanted), original: original}
	}
	if original.Type == disk.Directory {
		found = without(found, original.Node, original.Set, wanted)
		original.Mode, original.UID, original.GID, original.Set = found.Mode, found.UID, found.GID, wanted
	}
	return laid{after: with(found, wanted), original: original}
}

// noteEnclosing brings up to date how the directories above the managed paths look.
func (p *planner) noteEnclosing() {
	root, err := p.present.At("/")
	p.fail(err)
	next, noted := map[string]disk.Node{}, map[string]bool{}
	for _, resolved := range p.order {
		if p.placed[resolved].Role == store.Directory {
			resolved += "/"
		}
		for dir := range ancestors(resolved) {
			if noted[dir] {
				continue
			}
			noted[dir] = true
			node, _ := p.present.At(dir) // Placing the item has looked at it.
			if s := p.steps[dir]; s != nil {
				node = s.After
			}
			switch was, remembered := p.enclosing[dir]; {
			case node.Type != disk.Directory && remembered:
				next[dir] = was
			case node.Type != disk.Directory, node.Matches(disk.Node{Type: disk.Directory, Mode: plainDirectory.Mode, UID: root.UID, GID: root.GID}):
			case p.steps[dir] == nil || p.steps[dir].InPlace():
				next[dir] = p.exactly(dir, node)
			default:
				next[dir] = node
			}
		}
	}
	// What it takes to see a directory that this update makes is no reason for the next to write.
	for dir, node := range next {
		if was := p.enclosing[dir]; was.Matches(node) && !node.Extended.HasACL() && !was.Extended.HasACL() {
			next[dir] = was
		}
	}
	p.enclosing = next
}

func (p *planner) enclosingList() (list []store.Enclosing) {
	for _, dir := range slices.Sorted(maps.Keys(p.enclosing)) {
		list = append(list, store.Enclosing{Path: dir, Node: p.enclosing[dir]})
	}
	return list
}

// closedAbove finds a directory that keeps other users from a path, now or after the update.
func (p *planner) closedAbove(resolved string) (dir string, closed bool) {
	isClosed := func(n disk.Node) bool { return n.Type == disk.Directory && n.Mode&0o011 != 0o011 }
	for dir := range ancestors(resolved) {
		if now, _ := p.present.At(dir); isClosed(now) || p.steps[dir] != nil && isClosed(p.steps[dir].After) {
			return dir, true
		}
	}
	return "", false
}
