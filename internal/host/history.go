package host

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
)

// Generation is one config that was put in place.
type Generation struct {
	Number  int       `json:"number"`
	Config  string    `json:"config"`
	Time    time.Time `json:"time"`
	Changes int       `json:"changes"`
	Current bool      `json:"current"`
	// Reverted marks one that failed or was not confirmed.
	Reverted bool   `json:"reverted,omitempty"`
	Note     string `json:"note,omitempty"`
}

// History lists the generations that are kept, oldest first.
func (h *Host) History(ctx context.Context) ([]Generation, error) {
	s, err := h.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.end()
	if s.stored.Damage != "" {
		s.log.Warn("the state folder is damaged, so the history may be incomplete; apply the config again", "damage", s.stored.Damage)
	}
	list := []Generation{}
	for _, g := range s.state.History {
		list = append(list, Generation{g.Number, g.Name, g.Time, g.Changes, g.Number == s.state.Current, g.Reverted, g.Note})
	}
	return list, nil
}

// Rollback puts a kept generation back in place, as a new one. Zero means the one before the current. It needs only the state folder.
func (h *Host) Rollback(ctx context.Context, number int, options ApplyOptions) (*Result, error) {
	s, err := h.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.end()
	if number == 0 {
		if number, err = s.previous(); err != nil {
			return nil, err
		}
	}
	manifest, err := s.manifestOf(number)
	if err != nil {
		return nil, err
	}
	from := s.state.Generation(number)
	return s.update(ctx, update{options: options, note: fmt.Sprintf("rollback to %d", number), from: from, describe: func(p *planner) {
		// The changes are to the paths of both generations, so the rules of both count.
		if options.Policy.IsZero() {
			p.options.Policy = p.policyOf(s.state.Current, number)
		}
		wanted := manifest
		if from.Outdated() {
			wanted.Items = slices.Clone(manifest.Items)
			lastWrite := s.lastOutdatedWrite()
			for i, item := range wanted.Items {
				wanted.Items[i] = p.outdatedItem(item, lastWrite)
			}
		}
		p.adopt(wanted)
	}})
}

func (s *session) previous() (int, error) {
	if s.state.Current == 0 {
		return 0, s.errFresh()
	}
	current := s.state.Generation(s.state.Current)
	for _, g := range slices.Backward(s.state.History) {
		if g.Number < current.Number && !g.Reverted && g.Manifest != current.Manifest {
			return g.Number, nil
		}
	}
	return 0, errors.New("there is no earlier generation to go back to; 'release' brings back the host's originals")
}

func (s *session) manifestOf(number int) (store.Manifest, error) {
	generation := s.state.Generation(number)
	if len(s.state.History) == 0 || number == 0 {
		return store.Manifest{}, s.errFresh()
	} else if generation.Number == 0 {
		return store.Manifest{}, fmt.Errorf("generation %d is not kept; 'history' lists those that are", number)
	}
	manifest, err := store.ReadDocument[store.Manifest](s.store, generation.Manifest)
	if err != nil {
		return manifest, fmt.Errorf("generation %d: %w", number, err)
	}
	return manifest, nil
}

// Cat gives the bytes that a generation wants at a path. Zero means the current one.
func (h *Host) Cat(ctx context.Context, name string, number int) ([]byte, error) {
	s, err := h.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.end()
	if number == 0 {
		number = s.state.Current
	}
	manifest, err := s.manifestOf(number)
	if err != nil {
		return nil, err
	}
	name = path.Join("/", name)
	i := slices.IndexFunc(manifest.Items, func(item store.Item) bool { return item.Path == name })
	if i < 0 {
		return nil, fmt.Errorf("%s does not manage %s", manifest.Name, name)
	}
	switch item := manifest.Items[i]; {
	case item.Target != "":
		return nil, fmt.Errorf("%s is a link to %s in %s, and has no bytes of its own", name, item.Target, manifest.Name)
	case item.Type == disk.Directory:
		return nil, fmt.Errorf("%s is a directory in %s", name, manifest.Name)
	case item.Type == disk.Absent:
		return nil, fmt.Errorf("%s has no file at %s", manifest.Name, name)
	case item.Role == store.Fragment:
		return s.catShared(item)
	}
	contents, err := s.store.Read(manifest.Items[i].Sum)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return contents, nil
}

// catShared gives the host's own contents as they are now, with an item's parts.
func (s *session) catShared(item store.Item) ([]byte, error) {
	p := s.newPlanner(ApplyOptions{})
	if err := p.readRecords(); err != nil {
		return nil, err
	}
	resolved, err := resolveItem(p.future, item)
	if err != nil {
		return nil, err
	}
	return p.sharedContents(resolved, item)
}

// Release hands the host back: originals return, kernel arguments and the recovery copy go, and the
// history is dropped. The quarantine and any hold stay. An action that fails takes nothing back.
func (h *Host) Release(ctx context.Context, options ApplyOptions) (*Result, error) {
	s, err := h.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.end()
	result := &Result{}
	u := update{options: options, describe: func(p *planner) { p.adopt(store.Manifest{Name: "the release"}) }}
	err = persist(func() error {
		p, err := s.planWithinGrant(ctx, u)
		if err != nil || !s.store.Exists {
			return err
		}
		result.Plan, result.Config = p.Plan, ""
		next := store.State{Boot: s.state.Boot, HeldUntil: s.state.HeldUntil, Kernel: s.state.Kernel}
		// A released host may not reboot for months, so the restarts do not wait for that.
		next.Owed = owe(standing(s.state.Owed), append(p.shortOfReboot(p.Changes), p.Actions...), store.Owed{Standing: true})
		if next.Kernel.Wanted = nil; s.system != nil && (p.kernelChanges || next.Kernel.Phase != store.Settled) {
			next.Kernel.Phase = store.ToCommit
		}
		// The ledger keeps only what must outlive a release: originals that could not come back, and the users to unlock.
		clear(p.made)
		next.Ledger = document(p, p.nextLedger())
		result.Quarantined, err = p.write(ctx, next, nil)
		result.Dropped = p.dropped
		return err
	})
	if err != nil {
		return nil, err
	}
	if s.store.Exists {
		s.collect()
		s.store.DropReserve()
	}
	if s.system != nil {
		err = s.system.RemoveRecovery(ctx)
	}
	return result, errors.Join(err, s.runOwed(ctx, within(options.Allow), result))
}
