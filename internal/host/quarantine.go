package host

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/nodetend/nodetend/internal/host/accounts"
	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
)

// Quarantined is something that nodetend displaced and kept. It holds neither contents nor their hash.
type Quarantined struct {
	ID     int       `json:"id"`
	Path   string    `json:"path"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	Type   disk.Type `json:"type"`
	Mode   string    `json:"mode,omitempty"`
	Size   int64     `json:"size"`
	Target string    `json:"target,omitempty"`
	// Pinned marks what may be the only copy of an original. It is never dropped.
	Pinned bool `json:"pinned,omitempty"`
	// AttributesOnly marks a change of mode or owner, for which no contents are kept. Owner is then set, as UID:GID.
	AttributesOnly bool   `json:"attributesOnly,omitempty"`
	Owner          string `json:"owner,omitempty"`
	// Accounts names, for an account file, the entries that a restore puts back.
	Accounts []string `json:"accounts,omitempty"`
}

func quarantinedOf(e store.Entry) Quarantined {
	q := Quarantined{ID: e.ID, Path: e.Path, Time: e.Time, Reason: e.Reason, Type: e.Type, Size: e.Size, Target: e.Target, Pinned: e.Pinned, Accounts: e.Accounts}
	if e.Type != disk.Symlink {
		q.Mode = fmt.Sprintf("%04o", e.Mode)
	}
	if q.AttributesOnly = e.AttributesOnly; e.AttributesOnly {
		q.Owner = fmt.Sprintf("%d:%d", e.UID, e.GID)
	}
	return q
}

// Quarantine lists what is kept, oldest first.
func (h *Host) Quarantine(ctx context.Context) ([]Quarantined, error) {
	s, err := h.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.end()
	entries, err := s.store.Entries()
	list := []Quarantined{}
	for _, entry := range entries {
		list = append(list, quarantinedOf(entry))
	}
	return list, err
}

// findEntry takes an ID, or a path for its newest entry.
func (s *session) findEntry(which string) (entry store.Entry, contents []byte, err error) {
	entries, err := s.store.Entries()
	if err != nil {
		return entry, nil, err
	}
	for _, entry := range slices.Backward(entries) {
		if strconv.Itoa(entry.ID) != which && entry.Path != path.Join("/", which) {
			continue
		}
		if entry.HasContents() {
			contents, err = s.store.ReadEntry(entry)
		}
		return entry, contents, err
	}
	return entry, nil, fmt.Errorf("the quarantine has no %s; 'quarantine list' shows what it has", which)
}

// ReadQuarantined gives an entry and its bytes. Which is an ID, or a path for its newest entry.
func (h *Host) ReadQuarantined(ctx context.Context, which string) (Quarantined, []byte, error) {
	s, err := h.begin(ctx)
	if err != nil {
		return Quarantined{}, nil, err
	}
	defer s.end()
	entry, contents, err := s.findEntry(which)
	return quarantinedOf(entry), contents, err
}

// Restored is an entry that was put back, and what that did to the quarantine.
type Restored struct {
	Quarantined
	Kept    []Quarantined `json:"quarantined,omitempty"`
	Dropped []Quarantined `json:"dropped,omitempty"`
}

// RestoreQuarantined puts an entry back at its path, with its mode and owner. Where the path is managed, that is drift again.
func (h *Host) RestoreQuarantined(ctx context.Context, which string) (Restored, error) {
	s, err := h.begin(ctx)
	if err != nil {
		return Restored{}, err
	}
	defer s.end()
	entry, contents, err := s.findEntry(which)
	if err != nil {
		return Restored{}, err
	}
	restored := Restored{Quarantined: quarantinedOf(entry)}
	err = persist(func() (err error) {
		p := s.newPlanner(ApplyOptions{})
		if err := p.readRecords(); err != nil {
			return err
		}
		p.future = p.present // No original is coming back.
		if err := p.planRestore(entry, contents); err != nil {
			return err
		}
		restored.Kept, err = p.write(ctx, s.state, nil)
		restored.Dropped = p.dropped
		return err
	})
	return restored, err
}

func (p *planner) planRestore(entry store.Entry, contents []byte) error {
	item := p.old[entry.Path]
	item.Path = entry.Path
	resolved, err := resolveItem(p.present, item)
	if err != nil {
		return err
	}
	found, err := disk.Inspect(p.fs, resolved)
	if err != nil {
		return err
	}
	if entry.AttributesOnly {
		if found.Type != entry.Type {
			return fmt.Errorf("entry %d has only the mode and owner of %s, which is no longer a %s", entry.ID, entry.Path, nameOf(entry.Type))
		}
		p.addStep(resolved, found.WithoutContents(), entry.Node).AttributesOnly = true
		return p.err
	}
	if len(entry.Accounts) > 0 && found.Type == disk.File {
		return p.restoreAccounts(entry, contents, resolved, found.Node)
	}
	blocker := p.clearPath(resolved, false)
	if found.Type == disk.Directory {
		blocker = resolved
	}
	if blocker != "" {
		return fmt.Errorf("%s is in the way; save the entry elsewhere with 'quarantine show %d'", blocker, entry.ID)
	}
	if entry.Type == disk.File {
		p.hold(entry.Node, contents)
	}
	// What the generation in place has anyway needs no second copy.
	if !found.Matches(entry.Node) && (item.Shared() || !item.Matches(found.Node)) {
		p.displace(entry.Path, resolved, found.Node, reasonReplaced)
	}
	p.addStep(resolved, found.Node, entry.Node)
	return p.err
}

// restoreAccounts puts back only the entries that were displaced. The others may have changed since.
func (p *planner) restoreAccounts(entry store.Entry, earlier []byte, resolved string, found disk.Node) error {
	contents, err := readLimited(p.fs, resolved)
	if err != nil {
		return err
	}
	found = p.exactly(resolved, found.Holding(contents))
	if after := p.hold(found, accounts.WithEntries(contents, earlier, entry.Accounts)); !after.Matches(found) {
		p.addStep(resolved, found, after).Shared = true
		p.displace(entry.Path, resolved, found, reasonReplaced)
		p.displaced[len(p.displaced)-1].Accounts = entry.Accounts
	}
	return p.err
}
