package agent

import (
	"context"
	"fmt"
	"time"
)

// renewEvery is how often a generation that could not be renewed is tried again. The next update renews it in any case.
const renewEvery = time.Hour

// renewOutdated applies the config in place once more, if an earlier release recorded it. That gives back what the config
// does not name, as a repair. Upgrading nodetend moves no node, so it is left undone if it would take anything more.
func (s *step) renewOutdated(ctx context.Context) (busy bool, err error) {
	if !s.state.Outdated || s.state.Current != s.said.Desired || s.state.Provisional != nil || s.Clock.Now().Before(s.renewAfter) {
		return false, nil
	}
	s.renewAfter = s.Clock.Now().Add(renewEvery)
	if err := s.renew(ctx); err != nil {
		s.Log.Warn("the generation in place stays as an earlier release recorded it", "error", err)
	}
	return s.moved, nil
}

func (s *step) renew(ctx context.Context) error {
	cfg, err := s.fetch(ctx, s.state.Current)
	if err != nil {
		return err
	}
	options := s.applyOptions(false)
	plan, err := s.host.Plan(ctx, cfg, options)
	if err != nil {
		return err
	} else if len(plan.Changes) > 0 {
		return fmt.Errorf("applying it again would be an update: %s", summarise(cfg.Name, plan))
	}
	s.moved = true
	defer s.monitor.Refresh()
	result, err := s.host.Apply(context.WithoutCancel(ctx), cfg, options)
	if result != nil {
		s.announce(result)
	}
	return err
}
