package host

import (
	"context"
	"path"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

func (h *Host) hasRecovery() bool {
	resolver := disk.NewResolver(h.fs)
	resolved, _ := resolver.Follow(path.Join(hostpath.UnitDir, resource.RecoveryUnit)) // Nothing is found at the empty path.
	node, _ := resolver.At(resolved)
	return node.Type == disk.File
}

// lostItsFolder reports a host that has the recovery units, which come only after the state folder, and no such folder.
func (h *Host) lostItsFolder() bool {
	folder, err := store.Find(h.fs)
	return err == nil && !folder.Exists && h.hasRecovery()
}

// wasManaged reports whether a host without a generation has proof that nodetend has changed this very installation.
func (s *session) wasManaged() bool { return s.state.Lost || s.hasRecovery() }

// Traces is what tells a Fresh host that lost its state from one that was installed anew.
type Traces struct {
	// Managed says that it has a damaged state folder, or the recovery copy.
	Managed bool
	// Matching, Differing and Missing count a config's paths. A mode or an owner makes no difference here.
	Matching, Differing, Missing int
	// KernelArguments says that this boot lacks some of the config's.
	KernelArguments bool
}

// Traces compares a Fresh host with the config that it is said to have, if that is known, and writes nothing.
func (h *Host) Traces(ctx context.Context, had *desired.Config) (Traces, error) {
	s, err := h.begin(ctx)
	if err != nil {
		return Traces{}, err
	}
	defer s.end()
	traces := Traces{Managed: s.wasManaged()}
	if had == nil {
		return traces, nil
	}
	p, err := s.plan(ctx, ApplyOptions{StateLost: true}, target{config: had, dryRun: true})
	if err != nil {
		return traces, err
	}
	for resolved, item := range p.Layout.All() {
		// Any installation may have what has no contents of the config's.
		telling := item.Type != disk.Absent && item.Type != disk.Directory && (item.Role != store.Fragment || item.HasParts())
		switch step := p.Steps[resolved]; {
		case step == nil || step.After.SameContents(step.Before):
			if telling {
				traces.Matching++
			}
		case step.Before.Type == disk.Absent:
			traces.Missing++
		default:
			traces.Differing++
		}
	}
	if slices.ContainsFunc(p.Changes, func(c disruption.Change) bool { return c.Kind == disruption.Account && c.Path == "" }) {
		traces.Differing++
	}
	traces.KernelArguments = slices.ContainsFunc(p.Changes, func(c disruption.Change) bool { return c.Kind == disruption.KernelArguments })
	return traces, nil
}

// Reclaim records a config as the generation in place on a Fresh host that is known to have it, and touches no file.
// Files that equal the config are not taken for originals. Others are, unless the host has proof that it was managed.
// On any other host it does nothing.
func (h *Host) Reclaim(ctx context.Context, had *desired.Config) error {
	s, err := h.begin(ctx)
	if err != nil {
		return err
	}
	defer s.end()
	if err := s.create(ctx); err != nil || s.state.Current != 0 {
		return err
	}
	p, err := s.plan(ctx, ApplyOptions{StateLost: true, InDoubt: true, SkipUnsupported: true}, target{purpose: resource.Reclaim, config: had})
	if err != nil {
		return err
	}
	next := p.Next
	generation := store.Generation{Number: next.NextNumber(), Name: had.Name, Time: s.now(), Manifest: document(p, p.Layout.Manifest), Format: store.Format, Note: store.FoundInPlace, Variant: had.Variant}
	next.History, next.Current, next.Lost = append(slices.Clone(next.History), generation), generation.Number, false
	next.Ledger = document(p, p.Records.NextLedger())
	_, _, err = s.write(ctx, p.Records, next, p.Records.ToKeep())
	return err
}
