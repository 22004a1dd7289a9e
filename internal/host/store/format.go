package store

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/nodetend/nodetend/internal/host/accounts"
	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/fragment"
	"github.com/nodetend/nodetend/internal/host/journal"
	"github.com/nodetend/nodetend/internal/host/lines"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Format is the version of everything in this package. It goes up when an older program would misread the folder.
// Format 1 is read too: it lacks fields, and Generation.Format and Ledger.Format tell what was written in it.
const Format = 2

// State is state.json. Replacing that file commits a transaction. All that is large is in blobs that it names.
type State struct {
	Format int `json:"format"`
	// Transaction is the ID of the latest one that was committed.
	Transaction string `json:"transaction,omitempty"`
	// Current is the number of the generation in place, or zero.
	Current int          `json:"current,omitempty"`
	History []Generation `json:"history,omitempty"`
	// Ledger is the sum of the Ledger.
	Ledger string `json:"ledger,omitempty"`
	// Lost says that the host was managed before, and that the record of it is gone.
	Lost bool `json:"lost,omitempty"`

	// Boot is the boot in which Owed and Kernel were last brought up to date.
	Boot   string `json:"boot,omitempty"`
	Owed   []Owed `json:"owed,omitempty"`
	Kernel Kernel `json:"kernel,omitzero"`
	// Resources holds the record of each other kind of resource, by its name.
	Resources map[string]Progress `json:"resources,omitempty"`
	Undo      *Undo               `json:"undo,omitempty"`
	Replay    *Replay             `json:"replay,omitempty"`
	Update    *Update             `json:"update,omitempty"`
	Failure   *Failure            `json:"failure,omitempty"`
	Dormant   Dormant             `json:"dormant,omitzero"`

	HeldUntil time.Time       `json:"heldUntil,omitzero"`
	Cluster   json.RawMessage `json:"cluster,omitempty"`
}

// Generation finds one by number. It is the zero Generation if there is none.
func (s State) Generation(number int) Generation {
	if i := slices.IndexFunc(s.History, func(g Generation) bool { return g.Number == number }); i >= 0 {
		return s.History[i]
	}
	return Generation{}
}

// NextNumber is that of the next generation.
func (s State) NextNumber() int {
	if n := len(s.History); n > 0 {
		return s.History[n-1].Number + 1
	}
	return 1
}

// AmendCurrent edits the generation in place, and no copy of the state.
func (s *State) AmendCurrent(edit func(*Generation)) {
	s.History = slices.Clone(s.History)
	for i := range s.History {
		if s.History[i].Number == s.Current {
			edit(&s.History[i])
		}
	}
}

// Generation is one config that was put in place.
type Generation struct {
	Number int       `json:"number"`
	Name   string    `json:"name"`
	Time   time.Time `json:"time"`
	// Manifest is the sum of its Manifest.
	Manifest string `json:"manifest"`
	Changes  int    `json:"changes"`
	Note     string `json:"note,omitempty"`
	Reverted bool   `json:"reverted,omitempty"`
	// Policy is the sum of the owner's disruption policy, if there is one.
	Policy string `json:"policy,omitempty"`
	// Variant is what the host's facts decided in its config, as desired.Config has it.
	Variant string `json:"variant,omitempty"`
	// Format is that of its Manifest, and zero for format 1.
	Format int `json:"format,omitempty"`
}

// FoundInPlace is the Note of a generation that the host had without a record of it.
const FoundInPlace = "found in place"

// Outdated reports a generation of format 1, which has each directory and file whole, whatever its config left to the host.
func (g Generation) Outdated() bool { return g.Number != 0 && g.Format == 0 }

// Owed is an action that has yet to be seen through.
type Owed struct {
	disruption.Action
	// AskedBy is the action's Origin.
	AskedBy string `json:"askedBy,omitempty"`
	// ForUpdate says that the update which Undo describes asks for it, and Standing that something else does.
	ForUpdate bool `json:"forUpdate,omitempty"`
	Standing  bool `json:"standing,omitempty"`
	// Urgent marks an action of a revert, which waits for no grant.
	Urgent bool `json:"urgent,omitempty"`
	// Started is set just before a restart, with the unit's Invocation at that time.
	Started    bool   `json:"started,omitempty"`
	Invocation string `json:"invocation,omitempty"`
}

// Progress is what a kind of resource keeps between updates, and the step that it has to do next.
type Progress struct {
	Due  string          `json:"due,omitempty"`
	Data json.RawMessage `json:"data,omitempty"`
}

// Dormant is the paths that were repaired during one boot, and whose repair takes effect only at the next.
type Dormant struct {
	Boot  string   `json:"boot,omitempty"`
	Paths []string `json:"paths,omitempty"`
}

// Kernel is the progress of kernel arguments from a config to the boot loader.
type Kernel struct {
	// Committed are those that every boot gets.
	Committed []string    `json:"committed,omitempty"`
	Wanted    []string    `json:"wanted,omitempty"`
	Phase     KernelPhase `json:"phase,omitempty"`
}

// KernelPhase is what happens next to Kernel.Wanted.
type KernelPhase string

// The phases, in order.
const (
	ToStage  KernelPhase = "stage"
	ToBoot   KernelPhase = "boot"
	ToVerify KernelPhase = "verify"
	// ToConfirm is for arguments that run, in an update that is still provisional.
	ToConfirm KernelPhase = "confirm"
	ToCommit  KernelPhase = "commit"
	Settled   KernelPhase = ""
)

// Undo is the way back from an update. It is kept until the update's actions have run and it is confirmed.
type Undo struct {
	// Generation, Ledger, Lost and Kernel are as they were before.
	Generation int      `json:"generation,omitempty"`
	Ledger     string   `json:"ledger,omitempty"`
	Lost       bool     `json:"lost,omitempty"`
	Kernel     []string `json:"kernel,omitempty"`
	// Steps is the sum of a list of UndoStep, oldest first.
	Steps string `json:"steps"`
	// Ran lists the update's actions that have begun.
	Ran     []disruption.Action `json:"ran,omitempty"`
	Attempt string              `json:"attempt,omitempty"`
	// OweReboot says that the administrator reboots, so the way back does not.
	OweReboot bool `json:"oweReboot,omitempty"`
}

// Replay is the steps of a reverted update, which a boot after Boot takes back again in the /etc of another deployment.
type Replay struct {
	Steps string `json:"steps"`
	Boot  string `json:"boot"`
}

// UndoStep is a step that an update took. Blobs hold the bytes from before and after.
type UndoStep struct {
	journal.Step
	// Keys marks a file with a block of keys, and Fragments one with a fragment. Other shared files are account files.
	Keys      bool       `json:"keys,omitempty"`
	Fragments *Fragments `json:"fragments,omitempty"`
}

// Fragments is what a file had of nodetend's before a step, and after it.
type Fragments struct {
	Before      Appended       `json:"before,omitzero"`
	After       Appended       `json:"after,omitzero"`
	LinesBefore []lines.Record `json:"linesBefore,omitempty"`
	LinesAfter  []lines.Record `json:"linesAfter,omitempty"`
}

// Appended is a fragment in a file. A blob holds its bytes.
type Appended struct {
	Sum string `json:"sum,omitempty"`
	fragment.Record
}

// Failure is the record of a config that was refused or undone.
type Failure struct {
	Config  string               `json:"config"`
	Attempt string               `json:"attempt,omitempty"`
	Kind    protocol.FailureKind `json:"kind"`
	Message string               `json:"message"`
}

// Manifest is a config as it applies to this host: owners as numbers, enablement as links.
type Manifest struct {
	Name  string `json:"name"`
	Items []Item `json:"items,omitempty"`
	accounts.Wanted
	KernelArguments []string  `json:"kernelArguments,omitempty"`
	Cleared         []Cleared `json:"cleared,omitempty"`
	// Resources holds what is wanted of each other kind of resource, by its name.
	Resources map[string]json.RawMessage `json:"resources,omitempty"`
}

// Cleared is a path that must not exist or, if Exclusive, a folder that holds only the manifest's items.
type Cleared struct {
	Path      string `json:"path"`
	Exclusive bool   `json:"exclusive,omitempty"`
	Origin    string `json:"origin,omitempty"`
}

// WithOwnResources is a copy whose Resources can be changed.
func (m Manifest) WithOwnResources() Manifest {
	m.Resources = maps.Clone(m.Resources)
	return m
}

// WithoutOrigins is a copy that does not say which object asked for what. It lacks the records of Resources, which may.
func (m Manifest) WithoutOrigins() Manifest {
	m.Items, m.Users, m.Groups = slices.Clone(m.Items), slices.Clone(m.Users), slices.Clone(m.Groups)
	m.Resources, m.Cleared = nil, slices.Clone(m.Cleared)
	for i := range m.Cleared {
		m.Cleared[i].Origin = ""
	}
	for i := range m.Items {
		m.Items[i].Origin = ""
	}
	for i := range m.Users {
		m.Users[i].Origin = ""
	}
	for i := range m.Groups {
		m.Groups[i].Origin = ""
	}
	return m
}

// Item is one managed path. One whose Node is zero must be absent.
type Item struct {
	// Path is as the config spells it, and may lead through symbolic links.
	Path string `json:"path"`
	Role Role   `json:"role"`
	disk.Node
	// Name is the unit or the user that it is for.
	Name   string `json:"name,omitempty"`
	Secret bool   `json:"secret,omitempty"`
	Origin string `json:"origin,omitempty"`
	// Keep says which attributes of a Directory or a Fragment stay the host's. Node's then count only for a new one.
	// For a whole file it says which of Node's were taken from a private original.
	Keep Keep `json:"keep,omitzero"`
	// Keys is, for a Fragment, the sum of a block of keys that its file has too.
	Keys string `json:"keys,omitempty"`
	// Lines are, for a Fragment, the lines that its file has or lacks. Optional says that no file at all is as good.
	Lines    []lines.Rule `json:"lines,omitempty"`
	Optional bool         `json:"optional,omitempty"`
	// EmptySource marks a File whose source is the empty string.
	EmptySource bool `json:"emptySource,omitempty"`
}

// Keep is the attributes that a config does not give.
type Keep struct {
	Mode  bool `json:"mode,omitempty"`
	User  bool `json:"user,omitempty"`
	Group bool `json:"group,omitempty"`
}

// Shared reports whether the item is a part of a file whose other contents are the host's.
func (i Item) Shared() bool { return i.Role == Fragment || i.Role == KeyBlock }

// HasParts reports whether a shared item has a say in its file's contents, and not only in its mode and owner.
func (i Item) HasParts() bool { return i.Size > 0 || i.Keys != "" || len(i.Lines) > 0 }

// KeysSum is the sum of the lines in the item's block of keys, or empty.
func (i Item) KeysSum() string {
	if i.Role == KeyBlock {
		return i.Sum
	}
	return i.Keys
}

// FragmentSum is the sum of the item's fragment, or empty.
func (i Item) FragmentSum() string {
	if i.Role == Fragment && i.Size > 0 {
		return i.Sum
	}
	return ""
}

// Role is why an item is there.
type Role string

// The roles.
const (
	File      Role = "file"
	Directory Role = "directory"
	Symlink   Role = "symlink"
	HardLink  Role = "hardlink"
	// Fragment is a file whose contents are the host's. Its Sum is that of what is appended, which may be nothing.
	Fragment Role = "fragment"
	// UnitFile is a unit's own file or a drop-in.
	UnitFile Role = "unit"
	Masked   Role = "masked"
	// Unmasked may be anything but a mask.
	Unmasked Role = "unmasked"
	Enabled  Role = "enabled"
	Disabled Role = "disabled"
	// KeyBlock is a marked block in a file that others edit too. Its Sum is that of the block's lines.
	KeyBlock Role = "keyblock"
	KeyFile  Role = "keyfile"
	// HomeDirectory and KeyDirectory are made if they are missing, and otherwise left as they are.
	HomeDirectory Role = "home"
	KeyDirectory  Role = "keydirectory"
)
