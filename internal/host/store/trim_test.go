package store

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/exactjson"
)

// quarantine enters records, whose sizes need no bytes behind them.
type quarantine struct {
	*testing.T
	store *Store
	last  int
}

// displace is one transaction of n entries like e. It returns the IDs that were dropped.
func (q *quarantine) displace(n int, e Entry) (dropped []int) {
	first, name := q.last+1, e.Path
	for range n {
		q.last++
		if e.ID, e.Time, e.Type = q.last, time.Unix(int64(first), 0), disk.File; name == "" {
			e.Path = fmt.Sprint("/etc/", q.last)
		}
		if !e.AttributesOnly && e.Reason != "repeat" {
			e.Sum = fmt.Sprint(q.last)
		}
		record, err := exactjson.Marshal(e)
		check(q.T, err)
		check(q.T, q.store.rewrite(q.store.EntryPath(e.ID)+recordSuffix, record))
	}
	entries, err := q.store.TrimQuarantine(first, func(e Entry) bool { return e.Reason == "spared" })
	check(q.T, err)
	for _, e := range entries {
		dropped = append(dropped, e.ID)
	}
	return dropped
}

func sized(mebibytes int64) Entry { return Entry{Node: disk.Node{Size: mebibytes << 20}} }

func TestNothingPushesAnEarlierEditOut(t *testing.T) {
	for name, c := range map[string]struct {
		n     int
		entry Entry
	}{
		"one large file": {1, sized(129)}, "one vast file": {1, sized(4000)}, "chmod -R": {500, Entry{AttributesOnly: true}},
		"sed -i": {500, Entry{}}, "many files of some size": {20, sized(15)}, "a program that rewrites one file": {1, Entry{Path: "/etc/contested"}},
	} {
		t.Run(name, func(t *testing.T) {
			q := &quarantine{T: t, store: newStore(t)}
			q.displace(1, Entry{Node: disk.Node{Size: 100}})
			dropped := q.displace(c.n, c.entry)
			if len(dropped) > 0 {
				t.Errorf("the first time drops %v", dropped)
			}
			for range 11 {
				dropped = append(dropped, q.displace(c.n, c.entry)...)
			}
			left, err := q.store.Entries()
			check(t, err)
			if left[0].ID != 1 || len(dropped) == 0 || len(left)+len(dropped) != q.last || len(left) > 1+MaxQuarantineEntries+c.n {
				t.Errorf("of %d entries %d are reported as dropped, and %d are left, from %d on", q.last, len(dropped), len(left), left[0].ID)
			}
		})
	}
}

func TestALargeFileOutlastsTheNextRepair(t *testing.T) {
	q := &quarantine{T: t, store: newStore(t)}
	q.displace(1, sized(4000))
	if dropped := q.displace(1, Entry{}); len(dropped) > 0 {
		t.Errorf("it drops %v", dropped)
	}
}

func TestWhatGoesFirst(t *testing.T) {
	q := &quarantine{T: t, store: newStore(t)}
	q.displace(1, Entry{Path: "/a", Pinned: true})
	q.displace(1, Entry{Path: "/a", Reason: "spared"})
	q.displace(1, Entry{Path: "/b", Reason: "repeat"})
	dropped := q.displace(1, Entry{Path: "/b", Reason: "repeat"})
	for range maxPerPath + 1 {
		dropped = append(dropped, q.displace(1, Entry{Path: "/a"})...)
	}
	// Two are too many now, and the oldest go of those whose path has a later one.
	q.displace(MaxQuarantineEntries-maxPerPath+1, Entry{})
	if dropped = append(dropped, q.displace(1, Entry{})...); !slices.Equal(dropped, []int{3, 5, 6, 7}) {
		t.Errorf("it drops %v", dropped)
	}
}
