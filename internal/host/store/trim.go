package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
)

// The quarantine's bounds, which hold for each class apart. Pinned entries, and those of the latest transaction, count against none.
const (
	MaxQuarantineEntries = 200
	MaxQuarantineBytes   = 128 << 20
	// A file above largeFile is of a class of its own, which may take maxLargeBytes, or else has just one.
	largeFile     = 16 << 20
	maxLargeBytes = 1 << 30
	// maxPerPath keeps a program that rewrites one file from pushing out the edits of all others.
	maxPerPath = 10
)

// class is the entries that compete for room.
type class int

const (
	ordinary class = iota
	large
	attributesOnly
)

func (e Entry) class() class {
	switch {
	case e.AttributesOnly:
		return attributesOnly
	case e.Size > largeFile:
		return large
	}
	return ordinary
}

// TrimQuarantine drops entries until the bounds hold, and returns them. Those from keepFrom on stay, and so do those that spare picks.
func (s *Store) TrimQuarantine(keepFrom int, spare func(Entry) bool) (dropped []Entry, err error) {
	entries, err := s.Entries()
	if err != nil {
		return nil, err
	}
	repeats, excess := surplus(entries, keepFrom)
	dropped = append(repeats, slices.DeleteFunc(excess, spare)...)
	slices.SortFunc(dropped, func(a, b Entry) int { return cmp.Compare(a.ID, b.ID) })
	for _, entry := range dropped {
		err = errors.Join(err, disk.Discard(s.fs, s.EntryPath(entry.ID)), disk.Discard(s.fs, s.EntryPath(entry.ID)+recordSuffix))
	}
	return dropped, err
}

// contender is an entry that may have to make room.
type contender struct {
	Entry
	// superseded says that its path has a later entry.
	superseded bool
	// rank is its place among those that one transaction displaced.
	rank int
}

// surplus finds the entries of which there is a later copy, and those that are past a bound.
func surplus(entries []Entry, keepFrom int) (repeats, excess []Entry) {
	type series struct {
		path  string
		class class
	}
	type version struct {
		series
		node disk.Node
	}
	seen, perPath, perTransaction := map[version]bool{}, map[series]int{}, map[int64]int{}
	classes := map[class][]contender{}
	for _, entry := range slices.Backward(entries) {
		v := version{series{entry.Path, entry.class()}, entry.Node}
		v.node.Extended.Modified = 0
		switch earlier := entry.ID < keepFrom; {
		case entry.Pinned:
			continue
		case earlier && seen[v]:
			repeats = append(repeats, entry)
			continue
		case earlier && perPath[v.series] >= maxPerPath:
			excess = append(excess, entry)
		case earlier:
			classes[v.class] = append(classes[v.class], contender{entry, perPath[v.series] > 0, perTransaction[entry.Time.UnixNano()]})
			perTransaction[entry.Time.UnixNano()]++
		}
		seen[v] = true
		perPath[v.series]++
	}
	for _, c := range slices.Sorted(maps.Keys(classes)) {
		excess = append(excess, overBounds(c, classes[c])...)
	}
	return repeats, excess
}

// overBounds takes from whatever uses most room, so that one large file or one sweeping edit does not cost the others their place.
func overBounds(c class, list []contender) (excess []Entry) {
	newest := list[0].ID
	slices.SortFunc(list, func(a, b contender) int {
		if a.superseded && !b.superseded {
			return 1
		} else if b.superseded && !a.superseded {
			return -1
		} else if a.superseded {
			return cmp.Compare(b.ID, a.ID)
		}
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(b.ID, a.ID))
	})
	for _, e := range list[min(len(list), MaxQuarantineEntries):] {
		excess = append(excess, e.Entry)
	}
	list = list[:min(len(list), MaxQuarantineEntries)]

	room := int64(MaxQuarantineBytes)
	if c == large {
		room = maxLargeBytes
	}
	slices.SortStableFunc(list, func(a, b contender) int { return cmp.Compare(a.Size, b.Size) })
	for _, e := range list {
		if room -= e.Size; room < 0 && (c != large || e.ID != newest) {
			excess = append(excess, e.Entry)
		}
	}
	return excess
}
