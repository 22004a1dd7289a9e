package host

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/packagedb"
	"github.com/nodetend/nodetend/internal/host/store"
)

// A package's upgrade of a managed file makes its new copy the original. That is worked out when the original is
// needed, and not when the copy is displaced: a repair comes within milliseconds, before the package is on record.

// packages answers for the paths that are managed, or are about to be.
func (p *planner) packages() *packagedb.Database {
	if n := len(p.order); p.database == nil || n != p.databaseFor {
		paths := slices.AppendSeq(slices.Clone(p.order), maps.Keys(p.owned))
		p.database, p.databaseFor = packagedb.Open(p.fs, p.root, paths), n
	}
	return p.database
}

func (p *planner) isPackagesConffile(resolved string) bool {
	file, known := p.packages().Conffile(resolved)
	return known && file.Is(p.fs, resolved)
}

// isEdited reports whether the original that is taken from a path is a package's configuration file, but not as the
// package has it. Without contents, it is what is there.
func (p *planner) isEdited(resolved string, original disk.Node, contents []byte) bool {
	if original.Type != disk.File {
		return false
	}
	file, known := p.packages().Conffile(resolved)
	if known && contents != nil {
		return !file.Has(bytes.NewReader(contents))
	}
	return known && !file.Is(p.fs, resolved)
}

// packagesCopy is a version of a managed file that a package brought.
type packagesCopy struct {
	disk.Node
	// at is where its bytes are, and beside says that the package left it next to the file.
	at     string
	beside bool
}

// copiesSince lists what may be a package's copy of a file, likeliest first.
func (p *planner) copiesSince(resolved string, original store.Original, found disk.Node) (copies []packagesCopy) {
	if old := p.old[original.Path]; found.Type == disk.File && found.Sum != old.Sum {
		copies = append(copies, packagesCopy{Node: p.exactly(resolved, found), at: resolved})
	}
	for _, entry := range slices.Backward(p.quarantined()[original.Path]) {
		if entry.HasContents() && !entry.Time.Before(original.Since) {
			copies = append(copies, packagesCopy{Node: entry.Node, at: p.store.EntryPath(entry.ID)})
		}
	}
	for _, suffix := range packagedb.Suffixes {
		if info, err := disk.Inspect(p.fs, resolved+suffix); err == nil && info.Type == disk.File && !original.Edited && time.Unix(0, info.Changed).After(original.Since) {
			copies = append(copies, packagesCopy{p.exactly(resolved+suffix, info.Node), resolved + suffix, true})
		}
	}
	return copies
}

// quarantined is the quarantine by path.
func (p *planner) quarantined() map[string][]store.Entry {
	if p.entries == nil {
		entries, err := p.store.Entries()
		p.fail(err)
		p.entries = map[string][]store.Entry{}
		for _, entry := range entries {
			p.entries[entry.Path] = append(p.entries[entry.Path], entry)
		}
	}
	return p.entries
}

// upgraded finds the copy that a package has brought in place of an original.
func (p *planner) upgraded(resolved string, original store.Original, found disk.Node) (packagesCopy, bool) {
	copies := p.copiesSince(resolved, original, found)
	if len(copies) == 0 || original.Type != disk.File && original.Type != disk.Absent {
		return packagesCopy{}, false
	}
	file, known := p.packages().File(resolved)
	at := slices.IndexFunc(copies, func(c packagesCopy) bool { return known && file.Is(p.fs, c.at) || !known && c.beside })
	if at < 0 || copies[at].Sum == original.Sum {
		return packagesCopy{}, false
	}
	newer := copies[at]
	// dpkg gives a new conffile the mode and owner of the one that it finds, which were the config's.
	if (file.Conffile || newer.beside) && original.Type == disk.File {
		kept := original.Node
		kept.Sum, kept.Size, kept.Extended.Modified = newer.Sum, newer.Size, newer.Extended.Modified
		newer.Node = kept
	}
	return newer, true
}

// currentOriginal is what the host would have at a path without nodetend. An original that a package has outdated goes to quarantine.
func (p *planner) currentOriginal(resolved string, original store.Original, found disk.Node) (node disk.Node, byPackage bool) {
	newer, byPackage := p.upgraded(resolved, original, found)
	if byPackage {
		p.elsewhere[newer.Sum] = newer.at
	} else if !original.Conffile || !p.packages().Purged(resolved) {
		return original.Node, false
	}
	p.keepOriginal(original, reasonUpgraded)
	return newer.Node, true
}

// keepOriginal moves an original that will not come back to quarantine. It is pinned unless it is known to be a package's.
func (p *planner) keepOriginal(original store.Original, reason string) {
	if original.Type == disk.File && p.store.Check(original.Sum) == nil {
		entry := store.Entry{Path: original.Path, Reason: reason, Node: original.Node, Pinned: original.Edited || !original.Extended.Exact}
		p.displaced = append(p.displaced, displaced{entry, p.store.BlobPath(original.Sum)})
	}
}

// hasPackagesAttributes reports whether an upgrade has replaced a shared file, with its own mode and owner. A conffile gets those that it finds.
func (p *planner) hasPackagesAttributes(resolved string, original store.Original, found disk.Node) bool {
	if original.Set == (store.Attributes{}) || found.Type != disk.File || found.Extended.Modified == original.Extended.Modified {
		return false
	}
	// A repair may come before the package is on record. By then the attributes are no longer those that were set.
	file, known := p.packages().File(resolved)
	return known && !file.Conffile && (file.Is(p.fs, resolved) || !original.Fragment.Added && !with(found, original.Set).Matches(found))
}

// originalOf is currentOriginal with its contents.
func (p *planner) originalOf(resolved string, original store.Original, found disk.Node) (seen sighting, err error) {
	if found.Type == disk.File && found.Sum == "" {
		info, err := disk.Inspect(p.fs, resolved)
		if found = info.Node; err != nil {
			return seen, err
		}
	}
	if seen.Node, _ = p.currentOriginal(resolved, original, found); original.Unknown && seen.Type == disk.Absent && p.belongsToPackage(resolved) {
		// All that is known of the host's own contents is what is there.
		seen.Node, p.elsewhere[found.Sum] = p.exactly(resolved, found), resolved
	}
	seen.contents, err = p.bytesOf(seen.Node)
	return seen, err
}

func (p *planner) belongsToPackage(resolved string) bool {
	_, known := p.packages().File(resolved)
	return known
}

// isPackagesCopy picks the entries of the quarantine that are a managed file's original now.
func (p *planner) isPackagesCopy() func(store.Entry) bool {
	byPath := map[string]string{}
	for resolved, original := range p.owned {
		if !original.Shared {
			byPath[original.Path] = resolved
		}
	}
	return func(entry store.Entry) bool {
		resolved, managed := byPath[entry.Path]
		if !managed || !entry.HasContents() {
			return false
		}
		file, known := p.packages().File(resolved)
		return known && file.Is(p.fs, p.store.EntryPath(entry.ID))
	}
}
