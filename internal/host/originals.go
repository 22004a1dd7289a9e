package host

import (
	"maps"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
)

// own records the original of a path that comes under management, and reports whether it was managed before.
func (p *planner) own(resolved string, item store.Item, found disk.Node) bool {
	if isAccountDirectory(item) {
		return p.unchanged(item)
	}
	original, owned := p.owned[resolved]
	switch {
	case p.made[resolved] && item.Type != disk.Directory:
		original = store.Original{Since: p.now()}
	case owned && !original.Shared:
		// The path is in the ledger already, perhaps under another spelling.
	case owned:
		original = p.wholeOriginal(resolved, original, found)
	case p.lost && p.mayBeOurs(resolved, item, found):
		original = store.Original{Since: p.now(), Unknown: true}
	default:
		original = store.Original{Node: p.exactly(resolved, found), Since: p.now(), Edited: p.isEdited(resolved, found, nil)}
		original.Conffile = found.Type == disk.File && p.packages().ListedByDpkg(resolved)
	}
	original.Path = item.Path
	p.owned[resolved] = original
	if item.Type != disk.Directory {
		delete(p.made, resolved)
	}
	return owned
}

// mayBeOurs reports whether what is found on a host without state is taken for nodetend's own earlier work.
func (p *planner) mayBeOurs(resolved string, item store.Item, found disk.Node) bool {
	if found.Type == disk.Directory || found.Type == disk.Absent || p.inDoubt && !item.Matches(found) {
		return false
	}
	file, known := p.packages().File(resolved)
	return !known || !file.Is(p.fs, resolved)
}

// noteReplaced records that nodetend writes to a path. Until now any ACL or attribute that was set there was the original's.
func (p *planner) noteReplaced(resolved string, before disk.Node) {
	if original, owned := p.owned[resolved]; owned && !original.Replaced {
		if original.Replaced = true; original.Matches(before) {
			original.Extended = before.Extended
		}
		p.owned[resolved] = original
	}
}

// releaseUnwanted brings back the original of every path that leaves the config.
func (p *planner) releaseUnwanted() {
	kept := map[string]bool{}
	for _, item := range p.manifest.Items {
		kept[item.Path] = true
	}
	for _, resolved := range p.order {
		delete(kept, p.placed[resolved].Path)
	}
	for _, resolved := range slices.Sorted(maps.Keys(p.owned)) {
		original := p.owned[resolved]
		// What is left in kept could not be resolved, and stays managed.
		if item, wanted := p.placed[resolved]; wanted && !isAccountDirectory(item) || kept[original.Path] {
			continue
		}
		if p.convertLeaving(resolved); p.release(resolved, p.owned[resolved]) {
			delete(p.owned, resolved)
		}
	}
}

// release reports whether the original is back, or never will be.
func (p *planner) release(resolved string, original store.Original) bool {
	old, known := p.old[original.Path]
	if !known {
		old = store.Item{Path: original.Path, Role: store.File}
	}
	if original.Shared {
		return p.releaseShared(resolved, original, old)
	}
	seen := observe(p.fs, resolved, old)
	if p.failUnlessOdd(seen.err) {
		p.warn("%s is left as it is for now: it cannot be read: %v", old.Path, seen.err)
		return false
	}
	displaced := p.displaced
	after, upgraded := p.currentOriginal(resolved, original, seen.Node)
	if seen.Type == disk.Directory && after.Type == disk.Directory {
		after = without(seen.Node, original.Node, original.Set, store.Attributes{})
	}
	switch {
	case seen.Matches(after):
		p.restoreExtended(resolved, original, seen.Node, after)
		return true
	case known && old.Type == disk.Absent && (after.Type == disk.Absent || seen.Type != disk.Absent):
		p.displaced = displaced
		return true
	case seen.Type == disk.Directory && after.Type == disk.Absent:
		p.made[resolved] = true
		return true
	case original.Unknown && !upgraded && seen.Type == disk.File && p.belongsToPackage(resolved):
		p.warn("%s is left as it is: it is a package's, and its original is not known; reinstall that package to get its version", old.Path)
		return true
	case after.Type == disk.File && !p.hasBytes(after):
		p.warn("%s is left as it is: its original cannot come back, because %v", old.Path, store.ErrNoBlob)
		return true
	}
	if after.Type != disk.Absent {
		blocker := p.clearPath(resolved, true)
		if blocker == "" && seen.Type == disk.Directory && after.Type != disk.Directory {
			blocker = p.emptyDirectory(resolved, true)
		}
		if blocker != "" {
			p.warn("the original of %s cannot come back yet: %s is in the way", old.Path, blocker)
			return false
		}
	}
	s := p.addStep(resolved, seen.Node, after)
	if !s.InPlace() && (!upgraded || !after.SameContents(seen.Node)) {
		p.displaceDrift(s, old, seen)
	}
	old.Origin = ""
	p.report(old, s, nil, false)
	return true
}

// restoreExtended gives a file that equals its original the attributes and the time of that one. No service needs to know.
func (p *planner) restoreExtended(resolved string, original store.Original, found, after disk.Node) {
	if original.Replaced && after.Type == disk.File && after.Extended.Exact && p.exactly(resolved, found).Extended != after.Extended && p.hasBytes(after) {
		p.addStep(resolved, found, after)
	}
}
