// Package resource says what a kind of resource is: files, accounts, units, kernel arguments and the like.
// The host takes every kind through the same steps, in one recorded update.
package resource

import (
	"context"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/filetree"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Kind is one kind of resource. It keeps nothing between calls: what a generation wants is in its manifest, and how far
// an update has got is in the state. Any process may die at any point, so Apply, Verify and Commit must bear repeating.
//
// The paths that kinds place in Compile are compared together before Plan, written in one transaction before Apply,
// and put back in one before the way back's Apply. A kind that is only paths has nothing more to do.
type Kind interface {
	// Prepare downloads and checks all that the way forward and the way back need. It comes before the drain and
	// outside the host's lock, and again before each update, so it returns at once where all is there.
	Prepare(ctx context.Context, p *Preparation) error
	// Compile adds what a config wants of this host to the plan's manifest. A rollback, a repair and a release
	// skip it, since they have a manifest.
	Compile(p *Plan, wanted *desired.Config)
	// Plan compares the manifest with the host, and has no effects. It adds changes, actions and refusals to the plan,
	// and its intent to p.Next.
	Plan(ctx context.Context, p *Plan)

	// Settle deals with a Prelude that no generation has followed, or whose undoing was cut short. A finished one that is for
	// the given operation stays, for its next plan to find. Any other is taken back. It needs no network.
	Settle(ctx context.Context, r *Run, operation string) error

	// Pending says which step is due.
	Pending(state store.State) Step
	// Apply makes the change, before the update's restarts or its reboot.
	Apply(ctx context.Context, r *Run) error
	// Booted brings the record up to date after a boot. It has no effects.
	Booted(state *store.State)
	// Verify reads the running system, and returns a *Failure unless the change is in effect.
	Verify(ctx context.Context, r *Run) error
	// Commit makes the change permanent. It needs no network.
	Commit(ctx context.Context, r *Run) error
	// Revert records the way back, which Apply and Commit then take. It has no effects, and needs no network.
	Revert(r *Reversal)

	// Drift lists how the host differs from the generation in place, apart from the paths that the kind placed.
	// A repair then calls Plan, in which Plan.MayRepair is true of each Drift.Path.
	Drift(ctx context.Context, p *Plan) []filetree.Drift
	// Watched lists the files, apart from those that the kind placed, whose change may be drift.
	Watched(fsys disk.FS, root string, manifest store.Manifest) []Watched
}

// Watched is a managed path, and where this process sees it.
type Watched struct {
	Path, At string
	// Folder says that whatever appears beneath it may be drift too.
	Folder bool
}

// OwesReboot reports whether the open update has yet to reboot.
func OwesReboot(state store.State) bool {
	return slices.ContainsFunc(state.Owed, func(o store.Owed) bool { return o.ForUpdate && o.Type == disruption.Reboot })
}

// Step is what a kind has to do next.
type Step string

// The steps. They are part of the stored format.
const (
	Settled Step = ""
	// Begun is for a kind whose Prelude no generation has followed yet.
	Begun    Step = "begun"
	ToApply  Step = "apply"
	ToVerify Step = "verify"
	ToCommit Step = "commit"
	// Waiting is for a kind whose next step comes after a restart, a boot or a confirmation.
	Waiting Step = "wait"
)

// Failure, from Apply or Verify, takes the update back. Any other error leaves the step due, and holds up a reboot.
// Where no update is open a Failure is only reported, so a kind moves its record on before it returns one.
type Failure struct {
	Err error
	// BuiltUpon says that the change belongs to an earlier update than the open one, which is not taken back for it.
	BuiltUpon bool
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }

// Defaults is every step with nothing to do. A kind embeds it, and defines the steps that it needs.
type Defaults struct{}

// Prepare has nothing to download.
func (Defaults) Prepare(context.Context, *Preparation) error { return nil }

// Compile wants nothing.
func (Defaults) Compile(*Plan, *desired.Config) {}

// Plan finds nothing.
func (Defaults) Plan(context.Context, *Plan) {}

// Settle has nothing to take back.
func (Defaults) Settle(context.Context, *Run, string) error { return nil }

// Pending has nothing due.
func (Defaults) Pending(store.State) Step { return Settled }

// Apply does nothing.
func (Defaults) Apply(context.Context, *Run) error { return nil }

// Booted changes nothing.
func (Defaults) Booted(*store.State) {}

// Verify has nothing to read.
func (Defaults) Verify(context.Context, *Run) error { return nil }

// Commit does nothing.
func (Defaults) Commit(context.Context, *Run) error { return nil }

// Revert records nothing.
func (Defaults) Revert(*Reversal) {}

// Drift finds none.
func (Defaults) Drift(context.Context, *Plan) []filetree.Drift { return nil }

// Watched has none.
func (Defaults) Watched(disk.FS, string, store.Manifest) []Watched { return nil }
