package resource

import (
	"context"
	"log/slog"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/filetree"
	"github.com/nodetend/nodetend/internal/host/findings"
	"github.com/nodetend/nodetend/internal/host/journal"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Preparation is what Prepare works with. No lock is held, so State may be out of date.
type Preparation struct {
	Wanted *desired.Config
	State  *store.Snapshot
	Store  *store.Store
	FS     disk.FS
	// Root is where this process sees the host's "/".
	Root   string
	System System
	Log    *slog.Logger
	// Holder is who the downloads are kept for.
	Holder store.Holder
	// Scratch is set for a plan, which must leave the host as it is. Downloads then go there.
	Scratch    *store.Store
	ScratchDir string
	// Draft compiles the config and compares its paths with the disk, under the host's lock. No kind's Plan has run in it.
	Draft func(ctx context.Context) (*Plan, error)
	// Progress may be nil.
	Progress func(Progress)
	// List takes the problems for which the config is refused.
	findings.List
}

// Progress is how far the download of one file has come.
type Progress struct {
	// Path is the file's. URL has neither credentials nor a query.
	Path, URL string
	// Total is -1 where the server does not say. It equals Done at the end.
	Done, Total int64
	// Activity, if set, stands in for all these. It says what is waited for, such as "the lists of the package repositories".
	Activity string
}

// Purpose is why a plan is made.
type Purpose int

// The purposes.
const (
	// Update leads to a config, or back to a generation.
	Update Purpose = iota
	// Repair puts drift right, and changes nothing else.
	Repair
	// Release hands the host back. Its manifest is empty.
	Release
	// Reclaim records a config that the host is known to have, and changes nothing.
	Reclaim
)

// Plan is one operation as the kinds work it out.
type Plan struct {
	// Draft holds the steps on disk, the changes and the findings.
	*filetree.Draft
	// Records is what the host has, and Layout what it is to have.
	Records *filetree.Records
	Layout  *filetree.Layout
	// Scope says what drift is put right along the way.
	filetree.Scope
	Purpose Purpose
	// Wanted is the config that is being compiled. A kind may replace it for those that follow.
	Wanted *desired.Config
	// DryRun says that the plan will not be carried out. Scratch may then have downloads that the host lacks.
	DryRun  bool
	Scratch *store.Store
	// ScratchDir is Scratch's folder.
	ScratchDir string
	System     System
	Log        *slog.Logger
	// For identifies the operation, so that a Prelude is tied to it. It is empty for a plan that may have none.
	For string
	// ReturnsTo is the earlier generation that a rollback leads to, or zero.
	ReturnsTo int
	// Prelude, if a kind sets it, is run in place of the plan. It makes a change that the files build on, having stored
	// its intent as Begun, and the host then plans again.
	Prelude func(ctx context.Context, r *Run) error
	// Incoming says that the Prelude may bring what is Lacking. That counts only where it does not.
	Incoming bool
	Lacking  findings.List
	// NotInEffect is those of the warnings that are about a file which does not do what it says.
	NotInEffect []findings.Problem
	// SkipUnsupported has Unsupported add to LeftOut, and not refuse.
	SkipUnsupported bool
	LeftOut         []string
	// Owners is set by the accounts, which are compiled first.
	Owners Owners

	// Policy turns changes into actions once every kind has planned. A kind may add rules to it; those are not stored.
	Policy disruption.Policy
	// Actions are needed whatever the policy says.
	Actions []disruption.Action
	// State is the state as it is. Next is stored in the transaction that writes the files, and Undo with it.
	State store.State
	Next  store.State
	Undo  store.Undo
}

// Owners knows the accounts as they will be.
type Owners interface {
	// Owner gives a node's owner and group as numbers, and refuses one that does not exist.
	Owner(node desired.Node) (uid, gid int)
}

// Run is what Apply, Verify and Commit work with. The host's lock is held.
type Run struct {
	// State is saved after each step that changes it. Save stores it sooner, as before an effect that must happen once.
	State *store.State
	Save  func() error
	// Stored gives the manifest in place.
	Stored *store.Snapshot
	Store  *store.Store
	FS     disk.FS
	Root   string
	System System
	Log    *slog.Logger
	// Warn tells the user of something that stops nothing.
	Warn func(string)
	// KeepingFiles runs another program, and then puts back the managed paths that it has changed. State must be saved first.
	KeepingFiles func(do func() error) error
}

// ErrOutdated, from a Prelude that has changed nothing, has the host plan again.
var ErrOutdated = journal.ErrChanged

// Reversal is an update that is being taken back.
type Reversal struct {
	// State is as the update left it, with its Undo. Next is stored in the transaction that puts the files back.
	State  store.State
	Next   *store.State
	System System
	// HadFiles says that the update wrote to the disk.
	HadFiles bool
	// EtcReturns, if a kind sets it, has the files under /etc taken back once more after the next boot.
	EtcReturns bool
	// Repeat is the actions that run once the files are back. It starts as those that the update had begun.
	Repeat []disruption.Action
}
