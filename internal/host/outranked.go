package host

import (
	"context"
	"slices"

	"github.com/nodetend/nodetend/internal/host/filetree"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
)

// outrankable is a kind whose settings another file or a flag of the host's can outrank.
type outrankable interface {
	// HasSettings is quick, and spares most hosts the plan.
	HasSettings(manifest store.Manifest) bool
	WarnOfOutranked(p *resource.Plan)
}

func (h *Host) mayBeOutranked(manifest store.Manifest) bool {
	return slices.ContainsFunc(h.kinds, func(kind resource.Kind) bool {
		settings, is := kind.(outrankable)
		return is && settings.HasSettings(manifest)
	})
}

// Outranked warns of the settings of the generation in place that the host overrides. They are no drift, since no repair can cure them.
func (h *Host) Outranked(ctx context.Context) ([]string, error) {
	p, err := h.checkSettings(ctx)
	if p == nil {
		return nil, err
	}
	return p.Warnings, err
}

// NotInEffect is Outranked for only the files that do not do what they say. It leaves out those that are exempt.
func (h *Host) NotInEffect(ctx context.Context, exempt Exemptions) (list []string, err error) {
	p, err := h.checkSettings(ctx)
	if p == nil {
		return nil, err
	}
	for _, problem := range p.NotInEffect {
		if !filetree.IsExempt(exempt, problem.Subject) {
			list = append(list, problem.String())
		}
	}
	return list, err
}

// checkSettings gives no plan for a host that has no such settings.
func (h *Host) checkSettings(ctx context.Context) (*planned, error) {
	s, err := h.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.end()
	if manifest, err := s.stored.CurrentManifest(); err != nil || !s.mayBeOutranked(manifest) {
		return nil, err
	}
	p, err := s.newPlan(ApplyOptions{})
	if err != nil {
		return nil, err
	}
	p.Purpose, p.Layout.Manifest, p.Warnings = resource.Repair, p.Records.Manifest, nil
	for _, kind := range s.kinds {
		if kind, is := kind.(outrankable); is {
			kind.WarnOfOutranked(p.Plan)
		}
	}
	return p, p.Err
}
