package store

import (
	"time"

	"github.com/nodetend/nodetend/internal/host/accounts"
	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/lines"
)

// Ledger is what the host was before nodetend, wherever nodetend has a say.
type Ledger struct {
	// Format is zero for format 1.
	Format    int        `json:"format,omitempty"`
	Originals []Original `json:"originals,omitempty"`
	// Made lists the directories that nodetend made on the way to a path. Each goes once it is empty.
	Made     []string         `json:"made,omitempty"`
	Accounts accounts.Earlier `json:"accounts,omitzero"`
	// Enclosing is how the directories that hold managed paths were last seen, where that is not root's with
	// mode 0755. One that is deleted is made again as it was, and so no more open.
	Enclosing []Enclosing `json:"enclosing,omitempty"`
}

// Enclosing is a directory, by its resolved path.
type Enclosing struct {
	Path string `json:"path"`
	disk.Node
}

// Original is what was at a managed path. A blob holds a file's bytes, unless it is Shared.
type Original struct {
	Path string `json:"path"`
	// Resolved is where Path led, if that is elsewhere.
	Resolved string `json:"resolved,omitempty"`
	disk.Node
	// Since is when the path came under management.
	Since time.Time `json:"since,omitzero"`
	// Replaced says that nodetend has written to the path, so even an equal file there is not the original.
	Replaced bool `json:"replaced,omitempty"`
	// Edited marks a package's configuration file that was not as the package has it. No upgrade would have replaced it.
	Edited bool `json:"edited,omitempty"`
	// Conffile says that dpkg had it as one, and so would delete it with its package.
	Conffile bool `json:"conffile,omitempty"`
	// Unknown says that the record of what was there may have been lost.
	Unknown bool `json:"unknown,omitempty"`
	// Found adds that something was at the path by then, and that the host may well have had one of its own.
	Found bool `json:"found,omitempty"`
	// Set is what nodetend has set on a directory or a Shared file. Node has the earlier values.
	Set Attributes `json:"set,omitzero"`

	// Shared marks a file of which only a fragment, some lines or a block of keys are managed.
	Shared bool `json:"shared,omitempty"`
	// Made says that the host had no such file.
	Made     bool           `json:"made,omitempty"`
	Fragment Appended       `json:"fragment,omitzero"`
	Keys     accounts.Keys  `json:"keys,omitzero"`
	Lines    []lines.Record `json:"lines,omitempty"`
}

// HasParts reports whether a Shared file has contents that nodetend must take out again.
func (o Original) HasParts() bool { return o.Fragment.Added || len(o.Keys.Given)+len(o.Lines) > 0 }

// Attributes is some of a node's attributes.
type Attributes struct {
	Mode *uint32 `json:"mode,omitempty"`
	UID  *int    `json:"uid,omitempty"`
	GID  *int    `json:"gid,omitempty"`
}
