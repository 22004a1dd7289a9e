package filetree

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/packagedb"
	"github.com/nodetend/nodetend/internal/host/store"
)

// Records is the generation in place and the ledger of originals. The ledger is brought up to date as steps are planned.
// Maps are keyed by resolved paths unless they say otherwise.
type Records struct {
	*Draft
	// Manifest is the generation in place, and Current its items by the paths that it spells.
	Manifest store.Manifest
	Current  map[string]store.Item
	Ledger   store.Ledger
	// Present sees the disk as it is.
	Present *disk.Resolver
	// Lost means that what is on disk may be nodetend's own earlier work. InDoubt narrows that to what equals the config.
	Lost, InDoubt bool

	state store.State
	// outdated says that the generation in place is of format 1.
	outdated bool
	// owned is the original of each managed path, and made the directories that nodetend made.
	owned map[string]store.Original
	made  map[string]bool
	// enclosing is the ledger's Enclosing.
	enclosing map[string]disk.Node
	// paths lists those of the layout, in the order of its manifest.
	paths []string

	// These keep what has been read.
	entries     map[string][]store.Entry
	database    *packagedb.Database
	databaseFor int
}

// NewRecords knows nothing of the host until Read.
func NewRecords(draft *Draft, state store.State) *Records {
	return &Records{
		Draft: draft, state: state, outdated: state.Generation(state.Current).Outdated(), Present: disk.NewResolver(draft.FS),
		Current: map[string]store.Item{}, owned: map[string]store.Original{}, made: map[string]bool{}, enclosing: map[string]disk.Node{},
	}
}

// Read takes in the stored manifest and ledger.
func (r *Records) Read(stored *store.Snapshot) error {
	current, err := stored.CurrentManifest()
	if err != nil {
		return err
	}
	for _, item := range current.Items {
		r.Current[item.Path] = item
	}
	if r.Ledger, err = stored.CurrentLedger(); err != nil {
		return err
	}
	for _, original := range r.Ledger.Originals {
		// A directory above it may have become a link since.
		resolved := cmp.Or(original.Resolved, original.Path)
		if now, err := r.Present.Resolve(resolved); !r.FailUnlessOdd(err) && !r.replacedByLink(resolved, now) {
			resolved = now
		}
		r.owned[resolved] = original
	}
	if r.Ledger.Format == 0 {
		r.migrateLedger(current)
	}
	r.Manifest = current
	for _, dir := range r.Ledger.Enclosing {
		r.enclosing[dir.Path] = dir.Node
	}
	for _, dir := range r.Ledger.Made {
		r.made[dir] = true
	}
	if stored.Damage != "" {
		r.Warn("the state folder is damaged: %s; what is found at managed paths goes to quarantine", stored.Damage)
	}
	return r.Err
}

// replacedByLink reports whether a path leads elsewhere only because a managed directory or file above it has
// drifted into a link. Repair puts that back, so the path stays where it was.
func (r *Records) replacedByLink(was, now string) bool {
	if was == now {
		return false
	}
	for dir := range Ancestors(was) {
		if node, _ := r.Present.At(dir); node.Type == disk.Symlink && (r.Current[dir].Role == store.Directory || r.Current[dir].Type == disk.File) {
			return true
		}
	}
	return false
}

// unchanged reports whether the generation in place wants the same of an item's path.
func (r *Records) unchanged(item store.Item) bool {
	old, had := r.Current[item.Path]
	return had && old.Role == item.Role && old.Node == item.Node && old.Keys == item.Keys && slices.Equal(old.Lines, item.Lines) && (old.Keep == item.Keep || r.outdated)
}

// recordOriginal records the original of a path that comes under management, and reports whether it was managed before.
func (r *Records) recordOriginal(resolved string, item store.Item, found disk.Node) bool {
	if IsAccountDirectory(item) {
		return r.unchanged(item)
	}
	original, owned := r.owned[resolved]
	switch {
	case r.made[resolved] && item.Type != disk.Directory:
		original = store.Original{Since: r.Now()}
	case owned && !original.Shared:
		// The path is in the ledger already, perhaps under another spelling.
	case owned:
		original = r.wholeOriginal(resolved, original, found)
	case r.Lost && r.mayBeOurs(resolved, item, found):
		original = store.Original{Since: r.Now(), Unknown: true, Found: !r.InDoubt || !r.Provisioned() || r.imageEtc() == ""}
	default:
		original = store.Original{Node: r.WithExtended(resolved, found), Since: r.Now(), Edited: r.isEdited(resolved, found, nil)}
		original.Conffile = found.Type == disk.File && r.packages().ListedByDpkg(resolved)
	}
	original.Path = item.Path
	r.owned[resolved] = original
	if item.Type != disk.Directory {
		delete(r.made, resolved)
	}
	return owned
}

// mayBeOurs reports whether what is found on a host without state is taken for nodetend's own earlier work.
func (r *Records) mayBeOurs(resolved string, item store.Item, found disk.Node) bool {
	if found.Type == disk.Directory || found.Type == disk.Absent || r.InDoubt && !item.Matches(found) {
		return false
	}
	file, known := r.packages().File(resolved)
	return !known || !file.Is(r.FS, resolved)
}

// noteReplaced records that nodetend writes to a path. Until now any ACL or attribute that was set there was the original's.
func (r *Records) noteReplaced(resolved string, before disk.Node) {
	if original, owned := r.owned[resolved]; owned && !original.Replaced {
		if original.Replaced = true; original.Matches(before) {
			original.Extended = before.Extended
		}
		r.owned[resolved] = original
	}
}

func (r *Records) reclaimItem(resolved string, item store.Item) {
	seen := observe(r.FS, resolved, item)
	if !item.Shared() {
		if r.recordOriginal(resolved, item, seen.Node); item.Role == store.Directory {
			r.owned[resolved] = r.mergeDirectory(resolved, item, seen.Node).original
		}
		return
	}
	var next merged
	if err := r.mergeShared(resolved, item, &seen, &next); !r.FailUnlessUnreadable(err) {
		r.owned[resolved] = next.original
	}
}

// ForgetDirectories leaves the directories that nodetend made to the host.
func (r *Records) ForgetDirectories() { clear(r.made) }

// NextLedger is the ledger as it is after the steps.
func (r *Records) NextLedger() store.Ledger {
	next := store.Ledger{Format: store.Format, Made: slices.Sorted(maps.Keys(r.made)), Accounts: r.Ledger.Accounts, Enclosing: r.enclosingList()}
	for _, resolved := range slices.Sorted(maps.Keys(r.owned)) {
		original := r.owned[resolved]
		if original.Resolved = resolved; resolved == original.Path {
			original.Resolved = ""
		}
		next.Originals = append(next.Originals, original)
	}
	return next
}

// ToKeep is the files on disk whose bytes the ledger or the way back names, by sum.
func (r *Records) ToKeep() map[string]string {
	keep := map[string]string{}
	known := map[string]bool{}
	for _, original := range r.Ledger.Originals {
		known[original.Sum] = known[original.Sum] || !original.Shared
	}
	for resolved, original := range r.owned {
		if original.Sum != "" && !original.Shared && !known[original.Sum] {
			keep[original.Sum] = resolved
		}
	}
	for resolved, s := range r.Steps {
		if !s.Repair && s.Back.Sum != "" && s.Back.Sum == s.Before.Sum {
			keep[s.Back.Sum] = resolved
		}
	}
	return keep
}
