package filetree

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/diff"
)

// Scope says which differences are put right besides the config's own changes.
type Scope struct {
	// Only, if set, makes this a repair of these paths, as the manifest spells them.
	Only map[string]bool
	// Exempt lists paths that another program owns. They are written only when their config changes.
	Exempt []string
	// KeepDrift leaves all drift, and Force rewrites every path.
	KeepDrift, Force bool
}

// Comparison finds the steps from the disk to a layout.
type Comparison struct {
	*Draft
	Scope
	records *Records
	layout  *Layout
	// aboveOnly is the directories above the paths of Only.
	aboveOnly map[string]bool
}

// NewComparison adds its steps to the layout's draft.
func NewComparison(layout *Layout, scope Scope) *Comparison {
	return &Comparison{layout.Draft, scope, layout.records, layout, Above(maps.Keys(scope.Only))}
}

// Why something is in quarantine.
const (
	ReasonDrift    = "drift"
	ReasonLost     = "found after the state was lost"
	reasonReplaced = "replaced from quarantine"
	reasonUpgraded = "the original before a package's upgrade or purge"
	reasonOutdated = "the original before others' edits"
)

// Compare plans the steps to the layout, and gives back what has left it.
func (c *Comparison) Compare() {
	if c.Only == nil {
		c.layout.checkNesting()
	}
	if c.clearStrays(); c.Only == nil {
		c.releaseUnwanted()
	}
	considered := slices.DeleteFunc(slices.Clone(c.records.paths), func(resolved string) bool { return !c.considers(c.layout.placed[resolved]) })
	// A hard link is compared with what its target will be.
	isHardLink := func(resolved string) bool { return c.layout.placed[resolved].Role == store.HardLink }
	considered = append(slices.DeleteFunc(slices.Clone(considered), isHardLink), slices.DeleteFunc(considered, func(resolved string) bool { return !isHardLink(resolved) })...)
	observations := make([]observation, len(considered))
	inParallel(len(considered), func(i int) {
		expected := c.layout.placed[considered[i]]
		if old := c.records.Current[expected.Path]; old.Role == expected.Role {
			expected = old
		}
		observations[i] = observe(c.FS, considered[i], expected)
	})
	for i, resolved := range considered {
		c.compareItem(resolved, c.layout.placed[resolved], observations[i])
	}
	if c.Only == nil {
		c.pruneDirectories()
		c.noteEnclosing()
	}
}

// considers reports whether an item is looked at. A repair also takes in what its paths depend on, and what depends on them.
func (c *Comparison) considers(item store.Item) bool {
	if c.Only == nil || c.Only[item.Path] || item.Role == store.HardLink && c.Only[item.Target] {
		return true
	}
	return (item.Type == disk.Directory || item.Role == store.Symlink) && c.aboveOnly[item.Path]
}

// MayRepair reports whether drift at a path is put right.
func (s Scope) MayRepair(name string) bool {
	if s.Only != nil {
		return s.Only[name]
	}
	return !IsExempt(s.Exempt, name) && (!s.KeepDrift || s.Force)
}

func (c *Comparison) compareItem(resolved string, item store.Item, seen observation) {
	if c.FailUnlessOdd(seen.err) {
		c.layout.obstruct(item, "it cannot be read: %v", seen.err)
		return
	}
	if item.Shared() || item.Role == store.Directory {
		c.comparePartial(resolved, item, seen)
		return
	}
	old, had := c.records.Current[cmp.Or(c.records.owned[resolved].Path, item.Path)]
	if item.EmptySource && c.wouldBlank(resolved, item, old, seen.Node) {
		c.Refuse(item.Path, item.Origin, "its contents.source is an empty string, and the file on this host has contents; write `data:,` if an empty file is meant")
		return
	}
	had = c.records.recordOriginal(resolved, item, seen.Node) && had
	after, aspects, possible := c.target(item, seen)
	// An unmasked or disabled unit accepts many things at its path, but what an earlier generation wrote there must go.
	if had && !old.Shared() && old.Node != item.Node && old.Type != disk.Absent && item.Type != disk.Directory && old.Matches(seen.Node) && len(aspects) == 0 {
		aspects = after.Differences(seen.Node)
	}
	rewrite := c.Force && (item.Type == disk.File || item.Type == disk.Symlink) && !IsExempt(c.Exempt, item.Path)
	if !possible || len(aspects) == 0 && !rewrite {
		return
	}
	drift := had && c.records.unchanged(item) && len(aspects) > 0 && (item.Role != store.HardLink || !c.changesByConfig(after.Target))
	if drift && c.Only == nil && !c.MayRepair(item.Path) && !IsAccountDirectory(item) {
		return
	}
	if !c.makeWay(resolved, item, seen.Node, had && old.Type != disk.Directory || had && item.Type == disk.Directory) {
		return
	}
	s := c.AddStep(resolved, seen.Node, after)
	s.Repair, s.Origin = drift, item.Origin
	if item.Role != store.HardLink && after.Type == disk.File {
		// It gets no ACL from its directory, and its original's only through the item. One that was set on nodetend's own file stays.
		if s.After.Extended = item.Extended.ForOtherContents(); c.records.owned[resolved].Replaced && old.Matches(s.Before) {
			s.After.Extended = s.Before.Extended.ForOtherContents()
		}
	}
	switch c.records.noteReplaced(resolved, s.Before); {
	case had && old.Shared():
		// What was there is the original now.
	case had:
		c.displaceDrift(s, old, seen)
	case c.records.owned[resolved].Unknown && len(aspects) > 0:
		c.Displace(item.Path, resolved, seen.Node, ReasonLost)
	}
	if item.Role == store.KeyDirectory {
		c.records.made[resolved] = true
	}
	if !IsAccountDirectory(item) {
		c.report(item, s, aspects, old.Secret)
	}
}

// wouldBlank reports whether an item with an empty source would throw contents away. Drift is put right as ever,
// and a host may go back to a config that it has run.
func (c *Comparison) wouldBlank(resolved string, item, old store.Item, found disk.Node) bool {
	if c.records.unchanged(item) || old.EmptySource || found.Sum == item.Sum {
		return false
	}
	if old.Role == store.File && found.Sum == old.Sum && slices.ContainsFunc(c.records.state.History, func(g store.Generation) bool { return g.Name == c.layout.Manifest.Name && !g.Reverted }) {
		return false
	}
	if target, err := c.records.Present.Follow(resolved); err == nil {
		found, _ = c.records.Present.At(target)
	}
	return found.Type == disk.File && found.Size > 0
}

// displaceDrift keeps what a step replaces, if the generation in place did not put it there.
func (c *Comparison) displaceDrift(s *Step, old store.Item, seen observation) {
	if old.Role == store.HardLink {
		target, err := c.records.Present.Resolve(old.Target)
		if info, _ := disk.Stat(c.FS, target); err == nil && seen.Type == disk.File && info.SameFile(seen.Info) {
			s.Back.Target = target
			return
		}
	} else if old.Type != disk.Absent && len(differences(old, seen)) == 0 || seen.Matches(c.records.owned[s.Path].Node) && old.Type == disk.Absent {
		return
	}
	if old.Type != disk.Symlink && old.Type != disk.Absent && old.SameContents(seen.Node) {
		c.displaceAttributes(old.Path, s.Path, seen.Node)
	} else {
		c.Displace(old.Path, s.Path, seen.Node, ReasonDrift)
	}
	if c.MayRepair(old.Path) && old.Role != store.HardLink && old.Type != disk.Absent && seen.Type != disk.Directory {
		if s.Back = old.Node; old.Type == disk.File {
			s.Back.Extended = old.Extended.ForOtherContents()
		}
	}
}

// target is the node that an item calls for, given what is there, and the respects in which that falls short.
func (c *Comparison) target(item store.Item, seen observation) (after disk.Node, aspects []diff.Aspect, possible bool) {
	after, aspects = item.Node, differences(item, seen)
	switch {
	case item.Role == store.HardLink:
		return c.hardLinkTarget(item, seen)
	case len(aspects) > 0 && item.Type == disk.File && !c.hasBytes(item.Node):
		if item.Secret && !c.records.unchanged(item) {
			c.layout.obstruct(item, "it comes from a Secret, and only the last two generations keep those; apply that config again")
		} else {
			c.layout.obstruct(item, "%v; apply the config again", store.ErrNoBlob)
		}
		return after, nil, false
	}
	return after, aspects, true
}

func (c *Comparison) hardLinkTarget(item store.Item, seen observation) (after disk.Node, aspects []diff.Aspect, possible bool) {
	resolved, err := c.layout.future.Resolve(item.Target)
	var target disk.Info
	if err == nil {
		target, err = disk.Inspect(c.FS, resolved)
	}
	rewritten := c.Steps[resolved]
	if rewritten != nil && rewritten.AttributesOnly {
		target.Mode, target.UID, target.GID, rewritten = rewritten.After.Mode, rewritten.After.UID, rewritten.After.GID, nil
	} else if rewritten != nil {
		target = disk.Info{Node: rewritten.After}
	}
	switch other, managed := c.layout.placed[resolved]; {
	case other.Role == store.HardLink, (managed && !c.records.unchanged(other) || rewritten != nil) && target.Type != disk.File:
		c.Refuse(item.Path, item.Origin, "the config leaves no regular file at its target %s", item.Target)
		return after, nil, false
	case c.FailUnlessOdd(err) || target.Type != disk.File:
		c.layout.obstruct(item, "its target %s is not a regular file on this host", item.Target)
		return after, nil, false
	}
	after = target.Node
	if after.Target = resolved; seen.Type != disk.File {
		aspects = []diff.Aspect{diff.InType}
	} else if rewritten != nil || !seen.SameFile(target) {
		aspects = []diff.Aspect{diff.InContent}
	}
	return after, aspects, true
}

// Reclaim records the layout as being in place, and plans no step.
func (c *Comparison) Reclaim() {
	for _, resolved := range c.records.paths {
		c.records.reclaimItem(resolved, c.layout.placed[resolved])
	}
	c.noteEnclosing()
}
