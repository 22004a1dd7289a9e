package store

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/host/disk"
)

// The bounds on downloads that neither the host nor its next step needs.
const (
	// MaxOlderDownloads is for the generations before the one that a rollback leads to.
	MaxOlderDownloads = 1 << 30
	// MaxSpareDownloads is for what no update holds and no generation keeps, such as the archive that a member came from.
	MaxSpareDownloads = 1 << 30
)

// Before is the generation that a rollback from another leads to. It is the zero Generation if there is none.
func (s State) Before(number int) Generation {
	from := s.Generation(number)
	for _, g := range slices.Backward(s.History) {
		if g.Number < from.Number && !g.Reverted && g.Manifest != from.Manifest {
			return g
		}
	}
	return Generation{}
}

// essential lists the generation in place, and those that a revert and a rollback lead to.
func (s State) essential() []Generation {
	list := []Generation{s.Generation(s.Current), s.Before(s.Current)}
	if s.Undo != nil {
		if list = append(list, s.Generation(s.Undo.Generation)); s.Update != nil {
			list = append(list, s.Before(s.Undo.Generation))
		}
	}
	return slices.DeleteFunc(list, func(g Generation) bool { return g.Number == 0 })
}

// HoldsSecretsForUndo reports whether secrets may be stored only because the way back from an update is open.
func (s *Store) HoldsSecretsForUndo(state State) bool {
	if state.Undo == nil {
		return false
	}
	return slices.ContainsFunc(state.essential()[min(1, state.Current):], func(g Generation) bool {
		manifest, _ := s.Read(g.Manifest)                        // One that cannot be read holds nothing.
		return bytes.Contains(manifest, []byte(`"secret":true`)) // To decode it would slow every update.
	})
}

// DropDownloads removes all downloads, held or not, unless a download is under way.
func (s *Store) DropDownloads() error {
	return errors.Join(s.collectDownloads(true), disk.Discard(s.fs, s.SumsPath()))
}

// collectDownloads leaves the folder alone while another process downloads. That one trims it when it is done.
func (s *Store) collectDownloads(all bool) error {
	names, err := s.fs.ReadDir(s.path(downloadsDir))
	if disk.IsAbsent(err) {
		return nil
	}
	unlock, err := s.fs.TryLock(s.downloadPath(downloadsLock), disk.WholeFile)
	if errors.Is(err, disk.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	for _, name := range names {
		if name == partialFile || all && name != downloadsLock {
			err = errors.Join(err, disk.Discard(s.fs, s.downloadPath(name)))
		}
	}
	return errors.Join(err, s.trimDownloads(MaxSpareDownloads))
}

// Trim keeps the spare downloads within their bound.
func (d *Downloads) Trim() error { return d.store.trimDownloads(MaxSpareDownloads) }

// trimDownloads keeps the newest spare downloads that fit in room. The caller holds the downloads' lock.
func (s *Store) trimDownloads(room int64) error {
	names, err := s.fs.ReadDir(s.path(downloadsDir))
	if err != nil {
		return err
	}
	held := slices.Concat(s.heldBy(Agent), s.heldBy(Command))
	var spare []disk.Info
	for _, name := range names {
		if !isSum(name) || slices.Contains(held, name) {
			continue
		}
		info, statErr := disk.Stat(s.fs, s.downloadPath(name))
		// A second name of a blob takes no room. It keeps the bytes for a while after their generation is dropped.
		if blob, _ := disk.Stat(s.fs, s.BlobPath(name)); statErr == nil && !blob.SameFile(info) {
			info.Sum = name
			spare = append(spare, info)
		}
	}
	slices.SortFunc(spare, func(a, b disk.Info) int { return cmp.Compare(b.Modified, a.Modified) })
	for _, info := range spare {
		if size := max(info.Size, minCharge); size <= room {
			room -= size
		} else {
			err = errors.Join(err, disk.Discard(s.fs, s.downloadPath(info.Sum)))
		}
	}
	for _, name := range names {
		if strings.HasPrefix(name, aliasPrefix) && s.dangles(name) {
			err = errors.Join(err, disk.Discard(s.fs, s.downloadPath(name)))
		}
	}
	return err
}

// minCharge is what a small download counts for, which bounds their number.
const minCharge = 1 << 20

func (s *Store) dangles(alias string) bool {
	link, err := disk.Stat(s.fs, s.downloadPath(alias))
	download, downloadErr := disk.Stat(s.fs, s.downloadPath(link.Target))
	blob, blobErr := disk.Stat(s.fs, s.BlobPath(link.Target))
	return errors.Join(err, downloadErr, blobErr) == nil && download.Type != disk.File && blob.Type != disk.File
}
