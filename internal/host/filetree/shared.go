package filetree

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/nodetend/nodetend/internal/host/accounts"
	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/findings"
	"github.com/nodetend/nodetend/internal/host/fragment"
	"github.com/nodetend/nodetend/internal/host/lines"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/content"
)

// A shared file is the host's, but for its parts. No copy of the rest is ever written back.

// parts is what nodetend has in a shared file.
type parts struct {
	fragment, keys []byte
	lines          []lines.Rule
}

func (p parts) empty() bool { return len(p.fragment)+len(p.keys)+len(p.lines) == 0 }

// mergeShared works out a shared file with an item's parts in place of the earlier ones. It completes what was seen.
func (r *Records) mergeShared(resolved string, item store.Item, seen *observation, next *merged) error {
	text, err := r.blob(item.FragmentSum())
	keys, keysErr := r.blob(item.KeysSum())
	if err := errors.Join(err, keysErr); err != nil {
		return fmt.Errorf("%w; apply the config again", err)
	}
	wanted := parts{text, keys, item.Lines}
	original, owned := r.owned[resolved]
	base, err := r.sharedBase(resolved, original, seen, wanted)
	if err != nil {
		return err
	} else if !original.Shared {
		original, owned = store.Original{}, false
	}
	if !owned && (base.Type == disk.Special || base.Type == disk.Directory && !r.made[resolved]) {
		return fmt.Errorf("%w: the host has a %s there; choose another path, or remove that", findings.ErrNotRegular, nameOf(base.Type))
	}
	// With only the config's lines, the file would have lost all its other settings.
	if owned && !original.Made && len(item.Lines) > 0 && base.Type != disk.File {
		return fmt.Errorf("%w: the host's own file has gone, and its lines alone would not do; put it back, or reinstall its package", findings.ErrNotRegular)
	}
	if base.Type != disk.File {
		// A file that was deleted is made again no more open than it was.
		if base = (observation{Info: disk.Info{Node: item.Node}}); item.Role == store.Fragment && original.Mode != 0 {
			base.Node = original.Node
		}
		base.Node, original.Made = base.Holding(nil), true
		base.Extended.Exact = true
	}
	if !owned {
		original = r.firstShared(base, original.Made, wanted)
	}
	return r.mergeParts(resolved, item, base, original, wanted, next)
}

// sharedBase is what an item's parts go into: the file as it is or, if that is managed whole, its original.
func (r *Records) sharedBase(resolved string, original store.Original, seen *observation, wanted parts) (observation, error) {
	if original.Path != "" && !original.Shared {
		base, err := r.originalOf(resolved, original, seen.Node)
		if err != nil {
			err = fmt.Errorf("the host's own contents cannot come back: %w", err)
		}
		return base, err
	}
	if !wanted.empty() || original.HasParts() {
		seen.read(r.FS, resolved)
	}
	seen.checkParts(original.Fragment.Record, wanted)
	base := *seen
	base.Node = r.WithExtended(resolved, seen.Node)
	return base, seen.err
}

// mergeParts gives base an item's attributes and parts. Where it has no sum, it was not read, and keeps its bytes.
func (r *Records) mergeParts(resolved string, item store.Item, base observation, original store.Original, wantedParts parts, next *merged) (err error) {
	if r.hasPackagesAttributes(resolved, original, base.Node) {
		original.Set = store.Attributes{}
	}
	wanted := given(item)
	own := without(base.Node, original.Node, original.Set, wanted)
	next.after = wantedAttributes(item, own)
	if item.Role == store.KeyBlock {
		// What sshd accepts is left, even where nodetend chose it.
		next.after, wanted = wantedAttributes(item, base.Node), store.Attributes{}
		own = without(base.Node, original.Node, original.Set, wanted)
	}
	untouched := !original.Shared
	if earlier := original; base.Sum != "" {
		if next.contents, next.displaces, untouched, err = r.replaceParts(resolved, base.contents, &original, wantedParts); err != nil {
			return err
		}
		if next.after = next.after.Holding(next.contents); !untouched {
			own.Sum, own.Size, own.Extended.Modified = original.Sum, original.Size, original.Extended.Modified
		}
		if !untouched && wantedParts.empty() {
			if err := r.finishOwn(resolved, earlier, next); err != nil {
				return err
			}
		}
	}
	if untouched && own.Sum != original.Sum && item.Role == store.Fragment {
		original.Since, original.Edited = r.Now(), r.isEdited(resolved, own, base.contents)
	}
	original.Path, original.Shared, original.Node, original.Set = item.Path, true, own, changed(own, next.after, wanted)
	next.original = original
	return nil
}

// firstShared is the record of a file that comes under management. A marked block in it can only be nodetend's,
// and so is the fragment where the state was lost.
func (r *Records) firstShared(base observation, made bool, wanted parts) store.Original {
	text, keys := wanted.fragment, wanted.keys
	original := store.Original{Made: made}
	if len(keys) > 0 {
		original.Keys = accounts.KeysOf(base.contents)
	}
	if r.Lost && len(text) > 0 && (fragment.Record{}).In(base.contents, text) {
		original.Fragment = store.Appended{Sum: disk.Sum(text), Record: fragment.Record{Added: true}}
		original.Made = bytes.Equal(base.contents, text)
	}
	return original
}

// replaceParts takes the parts that original records out of a file, puts the wanted ones in, and records those.
// The file is untouched if it had nothing of nodetend's.
func (r *Records) replaceParts(resolved string, contents []byte, original *store.Original, wanted parts) (result []byte, displaces, untouched bool, err error) {
	text, keys := wanted.fragment, wanted.keys
	removal := fragment.Removal{Own: contents, At: len(contents)}
	// A package's new version may have the very lines of its own.
	if (original.Fragment.Added || len(original.Lines) > 0) && r.isPackagesConffile(resolved) {
		original.Fragment, original.Lines = store.Appended{}, nil
	}
	if original.Fragment.Added {
		earlier, err := r.blob(original.Fragment.Sum)
		if err != nil {
			return nil, false, false, fmt.Errorf("the earlier fragment cannot be found in it: %w", err)
		}
		removal = original.Fragment.Remove(contents, earlier)
	}
	result, displaces = removal.Own, removal.Displaces
	untouched = len(result) == len(contents) && len(accounts.Block(contents)) == 0 && len(original.Lines) == 0
	edited, err := lines.Replace(result, original.Lines, wanted.lines)
	if err != nil {
		return nil, false, false, err
	}
	if !bytes.Equal(edited.Contents, result) {
		result, removal.At = edited.Contents, len(edited.Contents)
	}
	original.Lines, displaces = edited.Records, displaces || edited.Displaces
	if len(keys)+len(original.Keys.Given) > 0 {
		// Ignition marks no block, so its copies of the config's lines pass for the host's own.
		if r.Provisioned() {
			original.Keys = original.Keys.Claiming(keys)
		}
		rewrite := original.Keys.Replace(result, keys)
		if rewrite.Staying > 0 {
			r.Warn("%s: %d of the revoked keys stay authorized, because the host had them before nodetend did; remove them there by hand", resolved, rewrite.Staying)
		}
		if !bytes.Equal(rewrite.Contents, result) {
			result, removal.At = rewrite.Contents, len(rewrite.Contents)
		}
		original.Keys, displaces = rewrite.Keys, displaces || rewrite.Displaces
	}
	if original.Fragment = (store.Appended{}); len(text) > 0 {
		original.Fragment.Sum = disk.Sum(text)
		result, original.Fragment.Record = fragment.Add(result, text, removal.At)
	}
	return result, displaces, untouched, nil
}

// unshare works out a shared file without anything of nodetend's.
func (r *Records) unshare(resolved string, original store.Original, seen *observation) (merged, error) {
	if seen.Type != disk.File {
		return merged{after: seen.Node}, nil
	}
	next := merged{after: r.WithExtended(resolved, seen.Node)}
	if !r.hasPackagesAttributes(resolved, original, next.after) {
		next.after = without(next.after, original.Node, original.Set, store.Attributes{})
	}
	if !original.HasParts() {
		if original.Made && seen.Size == 0 {
			next.after = disk.Node{}
		}
		return next, nil
	}
	if seen.read(r.FS, resolved); seen.err != nil {
		return next, seen.err
	}
	var err error
	earlier := original
	if next.contents, next.displaces, _, err = r.replaceParts(resolved, seen.contents, &original, parts{}); err != nil {
		return next, err
	}
	if err := r.finishOwn(resolved, earlier, &next); err != nil {
		return next, err
	}
	if original.Made && len(bytes.TrimSpace(next.contents)) == 0 {
		next.after = disk.Node{}
	}
	return next, nil
}

// finishOwn completes contents that have nothing of nodetend's left. If nobody else has changed the file either,
// it gets its time back, and any upgrade that passed it over because of its fragment.
func (r *Records) finishOwn(resolved string, original store.Original, next *merged) (err error) {
	// The last line may have been ended only so that more could follow.
	if unended := bytes.TrimSuffix(next.contents, []byte("\n")); disk.Sum(unended) == original.Sum {
		next.contents = unended
	}
	if next.after = next.after.Holding(next.contents); next.after.Sum != original.Sum {
		return nil
	}
	next.after.Extended.Modified = original.Extended.Modified
	// The quarantine's versions of such a file have nothing to do with its package, so it is given no path.
	own := store.Original{Node: next.after, Since: original.Since, Edited: original.Edited}
	if newer, upgraded := r.upgraded(resolved, own, disk.Node{}); upgraded && (original.Fragment.Added || len(original.Lines) > 0) {
		next.after = newer.Node
		next.contents, err = ReadLimited(r.FS, newer.at)
	}
	return err
}

// wholeOriginal is the original of a shared file that is managed whole from now on: the host's part of it.
func (r *Records) wholeOriginal(resolved string, original store.Original, found disk.Node) store.Original {
	seen := observation{Info: disk.Info{Node: found}}
	next, err := r.unshare(resolved, original, &seen)
	if err != nil {
		next = merged{after: r.WithExtended(resolved, found)}
		r.FailUnlessUnreadable(err)
	}
	if next.after.Type == disk.File && next.after.Sum != found.Sum {
		r.contents[next.after.Sum] = content.Of(next.contents)
	}
	if next.displaces {
		r.Displace(original.Path, resolved, found, ReasonDrift)
	}
	return store.Original{Node: next.after, Since: r.Now(), Replaced: true, Edited: r.isEdited(resolved, next.after, next.contents)}
}

// sharedContents is what a shared file will hold.
func (r *Records) sharedContents(resolved string, item store.Item) ([]byte, error) {
	// Only the update itself may move an original to quarantine.
	defer func(displaced []Displacement) { r.Displaced = displaced }(r.Displaced)
	seen, next := observe(r.FS, resolved, item), merged{}
	if seen.read(r.FS, resolved); seen.err != nil {
		return nil, seen.err
	}
	err := r.mergeShared(resolved, item, &seen, &next)
	return next.contents, err
}
