package filetree

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/nodetend/nodetend/internal/host/accounts"
	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/findings"
	"github.com/nodetend/nodetend/internal/host/fragment"
	"github.com/nodetend/nodetend/internal/host/store"
)

// migrateLedger converts a ledger of format 1 when it is read. A manifest cannot be converted: it has each directory
// and file whole, and only its config says what was left to the host.
func (r *Records) migrateLedger(current store.Manifest) {
	r.Ledger.Accounts = r.Ledger.Accounts.Completed(current.Wanted)
	blocks, found := sync.OnceValue(r.keyBlocks), sync.OnceValue(r.foundInPlace)
	for resolved, original := range r.owned {
		old := r.Current[original.Path]
		switch original.Replaced = true; {
		case original.Shared:
			original.Made, original.Keys = original.Type == disk.Absent, r.migrateKeys(resolved, original, old, blocks()[original.Path])
		case original.Type == disk.Directory && old.Role == store.Directory:
			original.Set = given(old)
		case original.Type == disk.Absent:
			original.Unknown, original.Found = true, found()[original.Path]
		case original.Type == disk.File:
			r.migrateFile(resolved, &original)
		}
		r.owned[resolved] = original
	}
}

// foundInPlace lists the paths that may have held something before, though format 1 gives them no original: those of a generation
// that was recorded without being written, and those that were taken over after the state was lost. An image tells what they were.
func (r *Records) foundInPlace() map[string]bool {
	if r.Provisioned() && r.imageEtc() != "" {
		return nil
	}
	paths := r.olderThanLedger()
	tookOver := len(paths) > 0
	for i, g := range r.state.History {
		// A later update may have rewritten some of what the first took over.
		if g.Note == store.FoundInPlace || i == 0 && tookOver {
			manifest, _ := store.ReadDocument[store.Manifest](r.Store, g.Manifest) // One that cannot be read tells nothing.
			for _, item := range manifest.Items {
				paths[item.Path] = true
			}
		}
	}
	return paths
}

// olderThanLedger lists the paths with no original that provably had a file before the ledger was begun.
func (r *Records) olderThanLedger() map[string]bool {
	paths, begun := map[string]bool{}, r.Store.Begun()
	for resolved, original := range r.owned {
		if original.Type != disk.Absent || original.Shared {
			continue
		}
		info, _ := disk.Stat(r.FS, resolved) // What cannot be read tells nothing.
		if info.Type == disk.File && info.Modified < begun ||
			slices.ContainsFunc(r.quarantined()[original.Path], func(e store.Entry) bool { return e.Reason == ReasonLost }) {
			paths[original.Path] = true
		}
	}
	return paths
}

// keyBlock is the keys that one generation gave a file, and for how long.
type keyBlock struct {
	sum         string
	from, until time.Time
}

// keyBlocks lists those of all kept generations, by path.
func (r *Records) keyBlocks() map[string][]keyBlock {
	blocks := map[string][]keyBlock{}
	for i, g := range r.state.History {
		block := keyBlock{from: g.Time}
		if i+1 < len(r.state.History) {
			// What an update displaces is dated a moment after its generation.
			block.until = r.state.History[i+1].Time.Add(time.Second)
		}
		manifest, _ := store.ReadDocument[store.Manifest](r.Store, g.Manifest) // One that cannot be read tells nothing.
		for _, item := range manifest.Items {
			if block.sum = item.Sum; item.Role == store.KeyBlock {
				blocks[item.Path] = append(blocks[item.Path], block)
			}
		}
	}
	return blocks
}

// migrateKeys finds the keys that have left the block, revoked ones too, by what repairs displaced while each was given.
func (r *Records) migrateKeys(resolved string, original store.Original, old store.Item, blocks []keyBlock) accounts.Keys {
	// What cannot be read tells nothing.
	file, _ := ReadLimited(r.FS, resolved)
	keys, err := r.blob(old.KeysSum())
	if err != nil || len(keys) == 0 {
		return accounts.KeysOf(file)
	}
	strayed := accounts.Strayed(keys, file)
	for _, block := range blocks {
		given, _ := r.blob(block.sum)
		if original.Type == disk.Absent {
			strayed = append(strayed, accounts.Strayed(given, given)...) // There was no file, so the host had none of them.
		}
		for _, entry := range r.quarantined()[original.Path] {
			if entry.Time.After(block.from) && (block.until.IsZero() || entry.Time.Before(block.until)) {
				contents, _ := r.Store.EntryContents(entry)
				version, _ := contents.Read(findings.MaxInMemory)
				strayed = append(strayed, accounts.Strayed(given, version)...)
			}
		}
	}
	return accounts.KeysAfter(keys, file, strayed)
}

// migrateFile takes an original that is not its package's version for an edited one, unless an upgrade explains that.
func (r *Records) migrateFile(resolved string, original *store.Original) {
	blob, err := disk.Stat(r.FS, r.Store.BlobPath(original.Sum))
	if r.Fail(err) {
		return
	}
	original.Since = time.Unix(0, blob.Modified).UTC()
	if file, known := r.packages().Conffile(resolved); known && !file.Is(r.FS, r.Store.BlobPath(original.Sum)) {
		found, _ := disk.Inspect(r.FS, resolved)
		_, upgraded := r.upgraded(resolved, *original, found.Node)
		original.Edited = !upgraded
	}
}

// convertOutdated finds the fragment in a file that an outdated generation has whole, so that what others wrote since stays.
func (r *Records) convertOutdated(resolved string, item store.Item, found disk.Node) {
	original := r.owned[resolved]
	old := r.Current[original.Path]
	if !r.outdated || item.Role != store.Fragment || old.Role != store.File || original.Shared || found.Type != disk.File || original.Type == disk.Symlink {
		return
	}
	whole, err := r.BytesOf(old.Node)
	own, ownErr := r.BytesOf(original.Node)
	text, extends := bytes.CutPrefix(whole, own)
	if err != nil || ownErr != nil || !extends || len(text) == 0 || item.Size == 0 || len(accounts.Block(text)) > 0 {
		return
	}
	// Without an original, only the config's own fragment is known to have been one.
	if original.Type == disk.Absent && disk.Sum(text) != item.Sum {
		return
	}
	_, record := fragment.Add(own, text, len(own))
	record.Added, record.Glued = true, len(own) > 0 && own[len(own)-1] != '\n'
	if original.Type == disk.File {
		original.Set = changed(original.Node, old.Node, store.Attributes{})
	}
	old.Node = r.Hold(old.Node, text)
	original.Shared, original.Made, original.Fragment = true, original.Type == disk.Absent, store.Appended{Sum: old.Sum, Record: record}
	if item.Keep.Mode {
		old.Mode = item.Mode
	}
	if item.Keep.User {
		old.UID = item.UID
	}
	if item.Keep.Group {
		old.GID = item.GID
	}
	old.Role = store.Fragment
	r.owned[resolved], r.Current[original.Path] = original, old
}

// convertLeaving is convertOutdated for a file that leaves the config, and that others have edited around its fragment.
// Had its config given the whole of it, taking out what that added to the original is as right.
func (r *Records) convertLeaving(resolved string) {
	original := r.owned[resolved]
	old := r.Current[original.Path]
	if !r.outdated || original.Type != disk.File || original.Size == 0 || old.Size <= original.Size {
		return
	}
	seen := observe(r.FS, resolved, store.Item{Role: store.Fragment, Node: old.Node})
	whole, err := r.BytesOf(old.Node)
	if err != nil || seen.Sum == old.Sum || !bytes.Contains(seen.contents, whole[min(original.Size, int64(len(whole))):]) {
		return
	}
	old.Role = store.Fragment
	if r.convertOutdated(resolved, old, seen.Node); r.owned[resolved].Shared {
		r.keepOriginal(original, reasonOutdated)
	}
}

// OutdatedItem is an item of an outdated generation, for a rollback. It takes from the host nothing that its config may have left there.
func (r *Records) OutdatedItem(item store.Item, lastWrite time.Time) store.Item {
	if item.Role == store.Directory {
		item.Keep = store.Keep{Mode: item.Mode == plainDirectory.Mode, User: item.UID == 0, Group: item.GID == 0}
	}
	resolved, err := r.Present.Resolve(item.Path)
	original, owned := r.owned[resolved]
	if item.Role != store.File || err != nil || owned && !original.Shared {
		return item
	}
	var seen observation
	seen.Info, _ = disk.Stat(r.FS, resolved)
	next, err := r.unshare(resolved, original, &seen)
	if seen.read(r.FS, resolved); next.after.Sum == "" {
		next.contents = seen.contents
	}
	whole, wholeErr := r.BytesOf(item.Node)
	own := next.contents
	if err != nil || wholeErr != nil || len(own) == 0 || bytes.Equal(whole, own) {
		return item
	}
	if text, extends := bytes.CutPrefix(whole, own); extends && len(text) > 0 {
		item.Role, item.Node = store.Fragment, r.Hold(item.Node, text)
		return item
	}
	// A copy of the host's file with more at its end looks like any other edited copy. It is stale if the host's has changed.
	firstLine, _, _ := bytes.Cut(own, []byte("\n"))
	if len(whole) == 0 || bytes.HasPrefix(whole, firstLine) && (owned || seen.Modified > lastWrite.UnixNano()) {
		r.Refuse(item.Path, item.Origin, "that generation is of an earlier release, which did not record whether the file's contents are the host's; apply its config instead")
	}
	return item
}
