// Package kernelargs is the resource of kernel arguments. They get one boot, and are kept only once the update is confirmed.
package kernelargs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Kind is kernel arguments. Its record is store.Kernel.
type Kind struct{ resource.Defaults }

// Compile wants the config's arguments.
func (Kind) Compile(p *resource.Plan, wanted *desired.Config) {
	p.Layout.Manifest.KernelArguments = wanted.KernelArguments
}

// Plan asks for the boot loader to be given the arguments, unless the host boots with them anyway.
func (Kind) Plan(ctx context.Context, p *resource.Plan) {
	want, k := p.Layout.Manifest.KernelArguments, &p.Next.Kernel
	switch p.Purpose {
	case resource.Repair:
		return
	case resource.Reclaim:
		// They count as in place only as far as this boot has them.
		*k = store.Kernel{Wanted: want}
		if running, err := p.System.RunningKernelArguments(); err == nil && len(missing(want, running)) == 0 {
			k.Committed = want
		}
		return
	}
	// What the host has, or is on its way to. Without a boot loader nothing is ever committed.
	have := k.Wanted
	if p.System.Live() && k.Phase == store.Settled {
		have = k.Committed
	}
	changes := differ(ctx, p, have, want)
	if p.Undo.Kernel, k.Wanted = have, want; changes {
		p.Changes = append(p.Changes, disruption.Change{Kind: disruption.KernelArguments, Op: disruption.Modify, Detail: describe(have, want)})
	}
	switch {
	case !p.System.Live():
	case p.Purpose == resource.Release && (changes || k.Phase != store.Settled):
		k.Phase = store.ToCommit
	case changes:
		k.Phase = store.ToStage
	case k.Phase == store.Settled:
		k.Committed = want
	}
}

// differ reports whether the boot loader needs the wanted arguments, and refuses those that it cannot take.
func differ(ctx context.Context, p *resource.Plan, have, want []string) bool {
	if slices.Equal(have, want) {
		return false
	}
	running, err := p.System.RunningKernelArguments()
	if errors.Is(err, resource.ErrOffline) {
		return true
	}
	if p.Fail(err) || p.State.Kernel.Phase == store.Settled && inOrder(have, want) && inOrder(want, running) {
		return false
	}
	if err := p.System.CheckKernelArguments(ctx, want); err != nil {
		p.Refuse("spec.kernelArguments", "", "%v", err)
	}
	return true
}

// Pending follows the record's phase.
func (Kind) Pending(state store.State) resource.Step {
	switch state.Kernel.Phase {
	case store.Settled:
		return resource.Settled
	case store.ToStage:
		return resource.ToApply
	case store.ToBoot:
		return resource.Waiting
	case store.ToVerify:
		return resource.ToVerify
	case store.ToConfirm:
		// An update that came on top, and left the arguments alone, does not hold them up.
		if state.Update.Provisional() && changedByOpenUpdate(state) {
			// Their one boot is spent, so an update on top of this one needs another.
			if resource.OwesReboot(state) {
				return resource.ToApply
			}
			return resource.Waiting
		}
	}
	return resource.ToCommit
}

// Apply stages the arguments for the next boot.
func (Kind) Apply(ctx context.Context, r *resource.Run) error {
	k := &r.State.Kernel
	if err := r.System.StageKernelArguments(ctx, k.Committed, k.Wanted); errors.Is(err, resource.ErrOffline) {
		return err
	} else if err != nil {
		return fail(ctx, r, fmt.Errorf("setting kernel arguments: %w", err))
	}
	k.Phase = store.ToBoot
	return nil
}

// Booted has every boot checked until the arguments are permanent.
func (Kind) Booted(state *store.State) {
	if k := &state.Kernel; k.Phase == store.ToBoot || k.Phase == store.ToConfirm {
		k.Phase = store.ToVerify
	}
}

// Verify checks that this boot has the arguments.
func (Kind) Verify(ctx context.Context, r *resource.Run) error {
	running, err := r.System.RunningKernelArguments()
	if err != nil {
		return err
	}
	if lacking := missing(r.State.Kernel.Wanted, running); len(lacking) > 0 {
		return fail(ctx, r, fmt.Errorf("missing expected kernel arguments: %v; the boot with them may have failed", lacking))
	}
	// The old arguments hold all the new ones where an update only removes some.
	if r.System.KernelFellBack() {
		return fail(ctx, r, errors.New("the boot with the new kernel arguments failed, and the host fell back to the old ones"))
	}
	r.State.Kernel.Phase = store.ToConfirm
	return nil
}

// Commit gives the arguments to every later boot.
func (Kind) Commit(ctx context.Context, r *resource.Run) error {
	k := &r.State.Kernel
	if err := r.System.CommitKernelArguments(ctx, k.Committed, k.Wanted); err != nil {
		return fmt.Errorf("making kernel arguments permanent: %w", err)
	}
	k.Committed, k.Phase = k.Wanted, store.Settled
	return nil
}

// Revert leads back to the arguments from before the update.
func (Kind) Revert(r *resource.Reversal) {
	k, before := r.State.Kernel, r.State.Undo.Kernel
	// A boot that fell back to the old arguments, and had no new files, was the old system already.
	if !r.HadFiles && k.Phase == store.ToVerify && !runs(r.System, k.Wanted) {
		r.Repeat = slices.DeleteFunc(r.Repeat, func(a disruption.Action) bool { return a.Type == disruption.Reboot })
	}
	if slices.Equal(before, k.Wanted) {
		return
	}
	switch k.Wanted = before; {
	case !r.System.Live():
	case k.Phase == store.Settled && inOrder(before, k.Committed):
		k.Committed = before // They were only found in place.
	case k.Phase == store.Settled || slices.Equal(before, k.Committed):
		k.Phase = store.ToCommit
	default:
		k.Phase = store.ToStage
	}
	r.Next.Kernel = k
}

// fail takes the arguments' update back. Where another has been built on it, only they are dropped, and the next apply tries them again.
func fail(ctx context.Context, r *resource.Run, cause error) error {
	if ctx.Err() != nil {
		return cause
	}
	builtUpon := !changedByOpenUpdate(*r.State)
	if k := &r.State.Kernel; builtUpon {
		k.Wanted, k.Phase = k.Committed, store.ToCommit
	}
	return &resource.Failure{Err: cause, BuiltUpon: builtUpon}
}

func changedByOpenUpdate(state store.State) bool {
	return state.Undo != nil && !slices.Equal(state.Undo.Kernel, state.Kernel.Wanted)
}

func runs(system resource.System, wanted []string) bool {
	running, err := system.RunningKernelArguments()
	return err != nil || len(missing(wanted, running)) == 0 && !system.KernelFellBack()
}
