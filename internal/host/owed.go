package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func actionsOf(owed []store.Owed) []disruption.Action {
	var actions []disruption.Action
	for _, o := range owed {
		actions = append(actions, o.Action)
	}
	return actions
}

func sameAction(a, b disruption.Action) bool { return a.Type == b.Type && a.Unit == b.Unit }

// owe adds actions, with the marks of like. One that is owed already starts afresh, since its files have changed again.
func owe(owed []store.Owed, actions []disruption.Action, like store.Owed) []store.Owed {
	owed = slices.Clone(owed)
	for _, action := range actions {
		if action.Type == disruption.Drain {
			continue // It came before the writes.
		}
		next := like
		next.Action, next.AskedBy = action, action.Origin
		if i := slices.IndexFunc(owed, func(o store.Owed) bool { return sameAction(o.Action, action) }); i >= 0 {
			was := owed[i]
			next.ForUpdate, next.Standing, next.Urgent = next.ForUpdate || was.ForUpdate, next.Standing || was.Standing, next.Urgent || was.Urgent
			next.IfRunning = next.IfRunning && was.IfRunning && !was.Started
			owed = slices.Delete(owed, i, i+1)
		}
		owed = append(owed, next)
	}
	rank := map[disruption.ActionType]int{disruption.Stop: -2, disruption.DaemonReload: -1, disruption.Reboot: 1}
	slices.SortStableFunc(owed, func(a, b store.Owed) int { return cmp.Compare(rank[a.Type], rank[b.Type]) })
	return owed
}

// standing cuts actions loose from an update that can no longer be taken back.
func standing(owed []store.Owed) []store.Owed {
	owed = slices.Clone(owed)
	for i := range owed {
		owed[i].ForUpdate, owed[i].Standing = false, true
	}
	return owed
}

// within picks the actions that a grant covers.
func within(allow disruption.Disruption) func(store.Owed) bool {
	return func(o store.Owed) bool { return o.Urgent || disruption.Level([]disruption.Action{o.Action}) <= allow }
}

// doneByBoot reports whether a boot does an action's work. No boot rebuilds Debian's CA bundle.
func doneByBoot(action disruption.Action) bool { return action.Unit != disruption.CATrustUnit }

// noticeBoot strikes off what a boot has done since the state was saved.
func (s *session) noticeBoot() error {
	boot, err := s.system.BootID()
	if err != nil || boot == "" || boot == s.state.Boot {
		return err
	}
	for _, kind := range s.kinds {
		kind.Booted(&s.state)
	}
	var left []store.Owed
	for _, o := range s.state.Owed {
		// A boot that came before every change was made was not the one that is owed.
		if !doneByBoot(o.Action) || o.Type == disruption.Reboot && s.pending(resource.ToApply) {
			left = append(left, o)
		}
		if o.ForUpdate && doneByBoot(o.Action) {
			s.noteRan(o.Action)
		}
		if o.ForUpdate && o.Type == disruption.Reboot {
			s.state.Update = s.state.Update.Rebooted(s.now())
		}
	}
	s.state.Owed, s.state.Boot = left, boot
	return nil
}

// noteRan records that the update's files may have taken effect, so that the way back repeats the action.
func (s *session) noteRan(action disruption.Action) {
	if s.state.Undo == nil {
		return
	}
	undo := *s.state.Undo
	undo.Ran = append(slices.DeleteFunc(slices.Clone(undo.Ran), func(a disruption.Action) bool { return sameAction(a, action) }), action)
	s.state.Undo = &undo
}

// RunOwed runs the owed actions that allow covers, each exactly once. It verifies what waited for
// them, or for a boot. If that or an update's action fails, the update is taken back, and the error is an *Undone.
func (h *Host) RunOwed(ctx context.Context, allow disruption.Disruption) (*Result, error) {
	s, err := h.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.end()
	result := &Result{}
	return result, s.runOwed(ctx, within(allow), result)
}

func (s *session) runOwed(ctx context.Context, may func(store.Owed) bool, result *Result) error {
	defer s.conclude(result)
	if err := errors.Join(s.replay(ctx), s.noticeBoot()); err != nil {
		return err
	}
	// A step that cannot be done yet is no reason to leave services on their old files.
	others := s.advance(ctx, result)
	if failure, failed := errors.AsType[*resource.Failure](others); failed && ctx.Err() == nil {
		return s.giveUp(ctx, failure, result)
	}
	if !s.system.Live() {
		s.skipOwed(may, result)
	}
	for {
		i := s.nextOwed(may)
		if i < 0 {
			break
		}
		action, forUpdate := s.state.Owed[i].Action, s.state.Owed[i].ForUpdate
		if action.Type == disruption.Reboot {
			return errors.Join(others, s.reboot(ctx, others, result))
		}
		err := s.perform(ctx, i, result)
		_, refused := errors.AsType[errAction](err)
		switch {
		case err != nil && (ctx.Err() != nil || !refused):
			return err // It stays owed.
		case err != nil && forUpdate && s.state.Undo != nil:
			return s.takeBack(ctx, err, result)
		}
		others, s.state.Owed = errors.Join(others, err), slices.Delete(slices.Clone(s.state.Owed), i, i+1)
		if len(s.state.Owed) > 0 {
			if err := s.save(); err != nil {
				return err
			}
		}
	}
	// What waited for the actions can be verified now.
	if others == nil {
		others = s.advance(ctx, result)
	} else if s.pending(resource.ToVerify) {
		others = errors.Join(s.advance(ctx, result), others)
	}
	if failure, failed := errors.AsType[*resource.Failure](others); failed && ctx.Err() == nil {
		return s.giveUp(ctx, failure, result)
	}
	return errors.Join(others, s.closeUpdate())
}

// skipOwed strikes off the actions that a folder has nothing to run for.
func (s *session) skipOwed(may func(store.Owed) bool, result *Result) {
	s.state.Owed = slices.DeleteFunc(slices.Clone(s.state.Owed), func(o store.Owed) bool {
		if may(o) {
			s.log.Info("skipped under --root", "action", o.Type, "unit", o.Unit)
			if result.Skipped = append(result.Skipped, o.Action); o.Type == disruption.Reboot {
				s.state.Dormant = store.Dormant{}
			}
		}
		return may(o)
	})
}

// nextOwed picks the action to run. Those that a reboot is about to cover are left to it.
func (s *session) nextOwed(may func(store.Owed) bool) int {
	rebooting := slices.ContainsFunc(s.state.Owed, func(o store.Owed) bool { return o.Type == disruption.Reboot && may(o) })
	return slices.IndexFunc(s.state.Owed, func(o store.Owed) bool {
		return may(o) && (!rebooting || o.Type == disruption.Reboot || !doneByBoot(o.Action))
	})
}

// closeUpdate drops the way back from an update that has nothing left to prove.
func (s *session) closeUpdate() error {
	open := slices.ContainsFunc(s.state.Owed, func(o store.Owed) bool { return o.ForUpdate })
	if !s.state.Update.Provisional() && !open && !s.pending(resource.ToApply, resource.Waiting, resource.ToVerify) {
		// Collecting goes by what is stored, so it comes after the save.
		if s.store.HoldsSecretsForUndo(s.state) {
			defer s.collect()
		}
		s.state.Undo = nil
	}
	// A new boot ID alone is not worth a write.
	if s.state.Boot != s.stored.Boot && len(s.state.Owed) == 0 && !s.pending(resource.ToApply, resource.Waiting, resource.ToVerify, resource.ToCommit) {
		s.state.Boot = s.stored.Boot
	}
	return s.save()
}

func (s *session) conclude(result *Result) {
	result.Generation, result.Owed, result.Provisional = s.state.Current, actionsOf(s.state.Owed), provisionalOf(s.state.Update)
	if result.Config == "" || result.Reverted != nil {
		result.Config = s.state.Generation(s.state.Current).Name
	}
}

// reboot stays owed until the boot ID changes. Asking again within one boot does no harm.
func (s *session) reboot(ctx context.Context, earlier error, result *Result) error {
	if s.pending(resource.ToApply) {
		return earlier
	}
	if err := s.save(); err != nil {
		return err
	}
	s.log.Info("rebooting")
	if err := s.system.Reboot(ctx); err != nil {
		return err
	}
	result.Rebooting = true
	return nil
}

// errAction is the failure of an action itself, as opposed to that of recording it.
type errAction struct{ error }

func (e errAction) Unwrap() error { return e.error }

func (s *session) perform(ctx context.Context, i int, result *Result) error {
	o := s.state.Owed[i]
	ctx, cancel := s.beforeGuard(ctx)
	defer cancel()
	active, invocation, err := s.probe(ctx, o.Unit)
	switch {
	case err != nil:
		return errAction{err}
	case o.Type == disruption.Stop && !active && !o.Started:
		// It may be between two attempts to start. It was not running, so no revert starts it.
		if err := s.system.Stop(ctx, o.Unit); err != nil {
			return errAction{explained(err, o)}
		}
		result.Skipped = append(result.Skipped, o.Action)
		return nil
	case o.IfRunning && !active && !o.Started:
		result.Skipped = append(result.Skipped, o.Action)
		return nil
	case o.Started && (o.Type == disruption.Restart || o.Type == disruption.Start) && active && invocation != "" && invocation != o.Invocation:
		result.Done = append(result.Done, o.Action)
		return nil
	}
	s.state.Owed = slices.Clone(s.state.Owed)
	s.state.Owed[i].Started, s.state.Owed[i].Invocation = true, invocation
	if ran := o.Action; o.ForUpdate {
		ran.IfRunning = false // It may be down by then because of this very action.
		s.noteRan(ran)
	}
	if err := s.save(); err != nil {
		return err
	}
	s.log.Info("running", "action", o.Type, "unit", o.Unit)
	switch {
	case o.Type == disruption.DaemonReload:
		err = s.system.DaemonReload(ctx)
	case o.Type == disruption.Reload && (active || !o.Urgent):
		err = s.system.Reload(ctx, o.Unit)
	case o.Type == disruption.Stop:
		err = s.system.Stop(ctx, o.Unit)
	case o.Type == disruption.Start && !o.ForUpdate:
		err = s.system.Start(ctx, o.Unit)
	default:
		// An update's Start is a restart too, in case the unit has come up on its old files since the plan.
		err = s.system.Restart(ctx, o.Unit)
	}
	if err != nil {
		return errAction{explained(err, o)}
	}
	result.Done = append(result.Done, o.Action)
	return nil
}

func (s *session) probe(ctx context.Context, unit string) (active bool, invocation string, err error) {
	if unit == "" {
		return false, "", nil
	}
	if active, err = s.system.Active(ctx, unit); err == nil && active {
		invocation, err = s.system.Invocation(ctx, unit)
	}
	return active, invocation, err
}

// explained adds to an action's error the change that called for it, and the object that asked for the change.
func explained(err error, o store.Owed) error {
	if len(o.Because) > 0 {
		err = fmt.Errorf("%w (for %s)", err, o.Because[0])
	}
	if o.AskedBy != "" {
		err = fmt.Errorf("%w (%s)", err, provenance.Describe(o.AskedBy))
	}
	return err
}

// takeBack reverts the update whose action failed.
func (s *session) takeBack(ctx context.Context, cause error, result *Result) error {
	failure := Failure{
		Config: s.state.Generation(s.state.Current).Name, Attempt: s.state.Undo.Attempt,
		Kind: protocol.ApplyFailed, Message: cause.Error(),
	}
	if err := s.revert(ctx, failure, result); result.Reverted == nil {
		return fmt.Errorf("%w; and the update could not be taken back: %w", cause, err)
	} else if err != nil {
		result.Warnings = append(result.Warnings, "on the way back: "+err.Error())
		s.log.Warn("an action failed on the way back", "error", err)
	}
	return &Undone{failure, cause}
}
