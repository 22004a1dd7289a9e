package filetree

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
func (r *Records) packages() *packagedb.Database {
	if n := len(r.paths); r.database == nil || n != r.databaseFor {
		paths := slices.AppendSeq(slices.Clone(r.paths), maps.Keys(r.owned))
		r.database, r.databaseFor = packagedb.Open(r.FS, r.Root, paths), n
	}
	return r.database
}

func (r *Records) isPackagesConffile(resolved string) bool {
	file, known := r.packages().Conffile(resolved)
	return known && file.Is(r.FS, resolved)
}

// isEdited reports whether the original that is taken from a path is a package's configuration file, but not as the
// package has it. Without contents, it is what is there.
func (r *Records) isEdited(resolved string, original disk.Node, contents []byte) bool {
	if original.Type != disk.File {
		return false
	}
	file, known := r.packages().Conffile(resolved)
	if known && contents != nil {
		return !file.Has(bytes.NewReader(contents))
	}
	return known && !file.Is(r.FS, resolved)
}

// packagesCopy is a version of a managed file that a package brought.
type packagesCopy struct {
	disk.Node
	// at is where its bytes are, and beside says that the package left it next to the file.
	at     string
	beside bool
}

// copiesSince lists what may be a package's copy of a file, likeliest first.
func (r *Records) copiesSince(resolved string, original store.Original, found disk.Node) (copies []packagesCopy) {
	if old := r.Current[original.Path]; found.Type == disk.File && found.Sum != old.Sum {
		copies = append(copies, packagesCopy{Node: r.WithExtended(resolved, found), at: resolved})
	}
	for _, entry := range slices.Backward(r.quarantined()[original.Path]) {
		if entry.HasContents() && !entry.Time.Before(original.Since) {
			copies = append(copies, packagesCopy{Node: entry.Node, at: r.Store.EntryPath(entry.ID)})
		}
	}
	for _, suffix := range packagedb.Suffixes {
		if info, err := disk.Inspect(r.FS, resolved+suffix); err == nil && info.Type == disk.File && !original.Edited && time.Unix(0, info.Changed).After(original.Since) {
			copies = append(copies, packagesCopy{r.WithExtended(resolved+suffix, info.Node), resolved + suffix, true})
		}
	}
	return copies
}

// quarantined is the quarantine by path.
func (r *Records) quarantined() map[string][]store.Entry {
	if r.entries == nil {
		entries, err := r.Store.Entries()
		r.Fail(err)
		r.entries = map[string][]store.Entry{}
		for _, entry := range entries {
			r.entries[entry.Path] = append(r.entries[entry.Path], entry)
		}
	}
	return r.entries
}

// upgraded finds the copy that a package has brought in place of an original.
func (r *Records) upgraded(resolved string, original store.Original, found disk.Node) (packagesCopy, bool) {
	if original.Type != disk.File && original.Type != disk.Absent {
		return packagesCopy{}, false
	}
	copies := r.copiesSince(resolved, original, found)
	if len(copies) == 0 {
		return packagesCopy{}, false
	}
	file, known := r.packages().File(resolved)
	at := slices.IndexFunc(copies, func(c packagesCopy) bool { return known && file.Is(r.FS, c.at) || !known && c.beside })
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
func (r *Records) currentOriginal(resolved string, original store.Original, found disk.Node) (node disk.Node, byPackage bool) {
	newer, byPackage := r.upgraded(resolved, original, found)
	if byPackage {
		r.elsewhere[newer.Sum] = newer.at
	} else if !original.Conffile || !r.packages().Purged(resolved) {
		return original.Node, false
	}
	r.keepOriginal(original, reasonUpgraded)
	return newer.Node, true
}

// keepOriginal moves an original that will not come back to quarantine. It is pinned unless it is known to be a package's.
func (r *Records) keepOriginal(original store.Original, reason string) {
	if original.Type == disk.File && r.Store.Check(original.Sum) == nil {
		entry := store.Entry{Path: original.Path, Reason: reason, Node: original.Node, Pinned: original.Edited || !original.Extended.Exact}
		r.Displaced = append(r.Displaced, Displacement{entry, r.Store.BlobPath(original.Sum)})
	}
}

// hasPackagesAttributes reports whether an upgrade has replaced a shared file, with its own mode and owner. A conffile gets those that it finds.
func (r *Records) hasPackagesAttributes(resolved string, original store.Original, found disk.Node) bool {
	if original.Set == (store.Attributes{}) || found.Type != disk.File || found.Extended.Modified == original.Extended.Modified {
		return false
	}
	// A repair may come before the package is on record. By then the attributes are no longer those that were set.
	file, known := r.packages().File(resolved)
	return known && !file.Conffile && (file.Is(r.FS, resolved) || !original.Fragment.Added && !with(found, original.Set).Matches(found))
}

// originalOf is currentOriginal with its contents.
func (r *Records) originalOf(resolved string, original store.Original, found disk.Node) (seen observation, err error) {
	if found.Type == disk.File && found.Sum == "" {
		info, err := disk.Inspect(r.FS, resolved)
		if found = info.Node; err != nil {
			return seen, err
		}
	}
	if seen.Node, _ = r.likeliestOriginal(resolved, original, found); seen.Type == disk.Absent && found.Type == disk.File && r.whyItStays(resolved, original, found) != "" {
		// All that is known of the host's own contents is what is there.
		seen.Node, r.elsewhere[found.Sum] = r.WithExtended(resolved, found), resolved
	}
	seen.contents, err = r.BytesOf(seen.Node)
	return seen, err
}

func (r *Records) belongsToPackage(resolved string) bool {
	_, known := r.packages().File(resolved)
	return known
}

// IsPackagesCopy picks the entries of the quarantine that are a managed file's original now.
func (r *Records) IsPackagesCopy() func(store.Entry) bool {
	byPath := map[string]string{}
	for resolved, original := range r.owned {
		if !original.Shared {
			byPath[original.Path] = resolved
		}
	}
	return func(entry store.Entry) bool {
		resolved, managed := byPath[entry.Path]
		if !managed || !entry.HasContents() {
			return false
		}
		file, known := r.packages().File(resolved)
		return known && file.Is(r.FS, r.Store.EntryPath(entry.ID))
	}
}
