package filetree

import (
	"errors"
	"maps"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// releaseUnwanted brings back the original of every path that leaves the config.
func (c *Comparison) releaseUnwanted() {
	kept := map[string]bool{}
	for _, item := range c.layout.Manifest.Items {
		kept[item.Path] = !item.Optional
	}
	for _, resolved := range c.records.paths {
		delete(kept, c.layout.placed[resolved].Path)
	}
	for _, resolved := range slices.Sorted(maps.Keys(c.records.owned)) {
		original := c.records.owned[resolved]
		// What is left in kept could not be resolved, and stays managed.
		if item, wanted := c.layout.placed[resolved]; wanted && !IsAccountDirectory(item) || kept[original.Path] {
			continue
		}
		// An original stays away for as long as its path is cleared.
		if c.layout.isCleared(resolved) || slices.ContainsFunc(c.layout.uncleared, func(root clearedRoot) bool { return hostpath.Within(original.Path, root.Path) }) {
			if s := c.Steps[resolved]; s != nil && original.Type == disk.Absent {
				delete(c.records.owned, resolved)
			}
			continue
		}
		if c.records.convertLeaving(resolved); c.release(resolved, c.records.owned[resolved]) {
			delete(c.records.owned, resolved)
		}
	}
}

// release reports whether the original is back, or never will be.
func (c *Comparison) release(resolved string, original store.Original) bool {
	old, known := c.records.Current[original.Path]
	if !known {
		old = store.Item{Path: original.Path, Role: store.File}
	}
	if original.Shared {
		return c.releaseShared(resolved, original, old)
	}
	seen := observe(c.FS, resolved, old)
	if c.FailUnlessOdd(seen.err) {
		c.Warn("%s is left as it is for now: it cannot be read: %v", old.Path, seen.err)
		return false
	}
	displaced := c.Displaced
	after, upgraded := c.records.likeliestOriginal(resolved, original, seen.Node)
	if seen.Type == disk.Directory && after.Type == disk.Directory {
		after = without(seen.Node, original.Node, original.Set, store.Attributes{})
	}
	switch {
	case seen.Matches(after):
		c.restoreExtended(resolved, original, seen.Node, after)
		return true
	case known && old.Type == disk.Absent && (after.Type == disk.Absent || seen.Type != disk.Absent):
		c.Displaced = displaced
		return true
	case seen.Type == disk.Directory && after.Type == disk.Absent:
		c.records.made[resolved] = true
		return true
	case !upgraded && c.records.whyItStays(resolved, original, seen.Node) != "":
		c.Warn("%s is left as it is: %s", old.Path, c.records.whyItStays(resolved, original, seen.Node))
		return true
	case after.Type == disk.File && !c.hasBytes(after):
		c.Warn("%s is left as it is: its original cannot come back, because %v", old.Path, store.ErrNoBlob)
		return true
	}
	if after.Type != disk.Absent {
		blocker := c.clearPath(resolved, true)
		if blocker == "" && seen.Type == disk.Directory && after.Type != disk.Directory {
			blocker = c.emptyDirectory(resolved, true)
		}
		if blocker != "" {
			c.Warn("the original of %s cannot come back yet: %s is in the way", old.Path, blocker)
			return false
		}
	}
	s := c.AddStep(resolved, seen.Node, after)
	if original.Found && !upgraded && !old.Secret && seen.Type == disk.File {
		c.Displace(old.Path, resolved, seen.Node, ReasonLost)
	} else if !s.InPlace() && (!upgraded || !after.SameContents(seen.Node)) {
		c.displaceDrift(s, old, seen)
	}
	old.Origin = ""
	c.report(old, s, nil, false)
	// It was cleared, and so was no item.
	if change := &c.Changes[len(c.Changes)-1]; !known && seen.Type == disk.Absent {
		if change.Op = disruption.Add; after.Type == disk.Directory {
			change.Kind = disruption.Directory
		}
	}
	return true
}

// restoreExtended gives a file that equals its original the attributes and the time of that one. No service needs to know.
func (c *Comparison) restoreExtended(resolved string, original store.Original, found, after disk.Node) {
	if original.Replaced && after.Type == disk.File && after.Extended.Exact && c.WithExtended(resolved, found).Extended != after.Extended && c.hasBytes(after) {
		c.AddStep(resolved, found, after)
	}
}

// releaseShared reports whether the file is the host's again.
func (c *Comparison) releaseShared(resolved string, original store.Original, old store.Item) bool {
	var seen observation
	seen.Info, seen.err = disk.Stat(c.FS, resolved)
	next, err := c.records.unshare(resolved, original, &seen)
	if err = errors.Join(seen.err, err); c.FailUnlessUnreadable(err) {
		c.Warn("%s is left as it is for now: %v", old.Path, err)
		return errors.Is(err, store.ErrNoBlob)
	}
	if next.after.Matches(seen.Node) {
		return true
	}
	if next.after.Type == disk.Absent {
		seen.read(c.FS, resolved)
	}
	s := c.stepTo(resolved, seen.Node, next, false)
	if s.share(original, store.Original{}); next.displaces {
		c.Displace(old.Path, resolved, seen.Node, ReasonDrift)
	}
	old.Origin = ""
	c.report(old, s, nil, false)
	return true
}
