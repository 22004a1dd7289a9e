package host

import (
	"context"
	"errors"
	"slices"

	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// update is one way to a new generation.
type update struct {
	options ApplyOptions
	to      target
	note    string
	variant string
	// from is the generation that a rollback returns to.
	from store.Generation
}

// Apply takes the host to a config. A *Refusal or a *NeedsGrant has changed nothing, and an *Undone has
// been taken back. The Result that comes with an *Undone says what taking it back did.
func (h *Host) Apply(ctx context.Context, wanted *desired.Config, options ApplyOptions) (*Result, error) {
	options.StateLost = options.StateLost || options.ByHand && h.lostItsFolder()
	if err := h.Prepare(ctx, wanted, options); err != nil {
		return nil, err
	}
	s, err := h.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.end()
	return s.update(ctx, update{options: options, to: toConfig(wanted), variant: wanted.Variant})
}

func (s *session) update(ctx context.Context, u update) (*Result, error) {
	defer s.saveSums()
	// A config that is refused leaves no trace, not even a state folder.
	if !s.store.Exists {
		if _, err := s.planWithinGrant(ctx, u); err != nil {
			return nil, err
		}
		if err := s.create(ctx); err != nil {
			return nil, err
		}
	}
	result := &Result{}
	if err := s.settlePreludes(ctx, u.to.operation, result); err != nil {
		return nil, err
	}
	var p *planned
	err := retryOnChange(func() (err error) {
		p, err = s.afterPrelude(ctx, result, func(ctx context.Context) (*planned, error) {
			return s.planWithinGrant(ctx, u)
		})
		if err == nil {
			result.show(p)
			err = s.commit(ctx, p, u, result)
		}
		return err
	})
	switch begun := s.pending(resource.Begun); {
	case err == nil:
	case errors.Is(err, errUnfinished) || errors.As(err, new(*NeedsGrant)):
		return nil, err // A prelude stays, for the try that has the grant.
	case !begun && (p == nil || ctx.Err() != nil):
		return nil, err
	default:
		failure := Failure{Config: u.to.name, Attempt: u.options.Attempt, Kind: protocol.ApplyFailed, Message: err.Error()}
		return result, s.recordUndone(ctx, failure, err, result)
	}
	if !s.system.Live() {
		result.OwedKernelArguments = p.Layout.Manifest.KernelArguments
	}
	allow := u.options.Allow
	if u.options.OweReboot {
		allow = min(allow, disruption.DisruptDrain)
	}
	return result, s.runOwed(ctx, within(allow), result)
}

func (s *session) planWithinGrant(ctx context.Context, u update) (*planned, error) {
	if err := s.noticeBoot(); err != nil {
		return nil, err
	}
	p, err := s.plan(ctx, u.options, u.to)
	if err == nil && p.need() > u.options.Allow && (p.need() != disruption.DisruptReboot || !u.options.OweReboot) {
		return nil, &NeedsGrant{p.need(), p.actions}
	}
	return p, err
}

// show adds a plan to what a prelude has warned of.
func (r *Result) show(p *planned) {
	earlier := slices.DeleteFunc(r.Warnings, func(warning string) bool { return slices.Contains(p.Warnings, warning) })
	r.Plan = p.summary()
	r.Warnings = append(earlier, r.Warnings...)
}

// recordUndone is for an update whose transaction did not commit.
func (s *session) recordUndone(ctx context.Context, failure Failure, cause error, result *Result) error {
	if err := s.load(); err != nil {
		return errors.Join(cause, err)
	}
	if err := s.abandon(ctx, result); err != nil {
		failure.Message += "; and it could not be taken back whole: " + err.Error()
		cause = errors.New(failure.Message)
	}
	s.state.Failure = &failure
	if err := errors.Join(s.save(), s.setGuard(ctx, s.state.Update)); err != nil {
		s.log.Warn("could not record the failure", "error", err)
	}
	result.Reverted = &failure
	s.conclude(result)
	return &Undone{failure, cause}
}
