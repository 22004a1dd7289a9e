// Package desired is the wanted state of one host: a rendered MachineConfig, decoded to plain values.
package desired

import (
	"io/fs"

	"github.com/nodetend/nodetend/internal/machineconfig/content"
)

// Config is what a host should look like. Lists keep the order of the rendered config.
type Config struct {
	// Name is the rendered name, the only version there is.
	Name        string
	Files       []File
	Directories []Directory
	Links       []Link
	Units       []Unit
	Users       []User
	Groups      []Group
	// These come from the HostConfigs whose conditions hold on this host.
	Lines             []Line
	Absent, Exclusive []Path
	Artifacts         []Artifact
	Services          []Service
	Packages          []Package
	// Skipped lists the other HostConfigs.
	Skipped []Skipped
	// Variant is a digest of all that the host's facts decided: which conditions held, and the node's values in templates.
	// It is empty for a config that is the same on every host.
	Variant string
	// Architecture picks from an image index. Empty means that of this program.
	Architecture string
	OS           OperatingSystem
	// KernelArguments holds one argument per entry.
	KernelArguments []string
	// Unsupported lists the fields that are set and that no running host can honour.
	Unsupported []Unsupported
}

// Node is what files, directories and links have in common.
type Node struct {
	// Path is absolute and clean.
	Path        string
	User, Group Account
	// Origin is the MachineConfig that last set this path, or empty when that is not known.
	Origin string
}

// Account names a user or a group. The ID outranks the name, and the zero value is root,
// or whoever has an existing directory or a file that is OnOriginal.
type Account struct {
	ID   *int
	Name string
}

// File is a regular file.
type File struct {
	Node
	Mode fs.FileMode
	// Contents are the decoded bytes.
	Contents content.Content
	// EmptySource says that the source is the empty string, which is more often a slip than a wish for an empty file.
	EmptySource bool
	// OnOriginal is set for a file that has no contents of its own. They stay the host's, and Append is added to them.
	OnOriginal bool
	// KeepMode is set with OnOriginal where the config gives no mode: Mode then counts only if there is no original.
	KeepMode bool
	// DefaultMode is set for a file with contents and no mode: Mode then gives way to that of a private original.
	DefaultMode bool
	// Append is all fragments, decoded and joined. It follows Contents or the original.
	Append content.Content
	// Parts stands in for Contents and Append where any of them is remote, until the host has downloaded it.
	Parts []Part
	// Secret marks bytes that came from a Secret. No diff, hash or report may show them.
	Secret bool
}

// Directory is a directory. What lies beneath it is not managed unless it is listed too.
type Directory struct {
	Node
	Mode fs.FileMode
	// KeepMode is set where the config gives no mode: Mode then counts only for a new directory.
	KeepMode bool
}

// Link is a symbolic or a hard link.
type Link struct {
	Node
	Target string
	Hard   bool
}

// Unit is a systemd unit. Without Contents it stands for one that the distribution ships.
type Unit struct {
	Name     string
	Contents string
	// Enabled and Mask are nil where the config leaves them open.
	Enabled, Mask *bool
	Dropins       []Dropin
	Origin        string
}

// Dropin is a file in a unit's .d directory. An empty one must be absent.
type Dropin struct {
	Name     string
	Contents string
	Origin   string
}

// User is an account. Zero fields leave an existing account as it is.
type User struct {
	Name         string
	SSHKeys      []string
	PasswordHash *string
	UID          *int
	Gecos        string
	HomeDir      string
	Shell        string
	PrimaryGroup string
	Groups       []string
	System       bool
	NoCreateHome bool
	NoUserGroup  bool
	Origin       string
}

// Group is a group of accounts.
type Group struct {
	Name         string
	GID          *int
	PasswordHash *string
	System       bool
	Origin       string
}

// Unsupported is a field that renders but that a running host cannot honour.
type Unsupported struct {
	// Field is a path such as spec.osImageURL.
	Field  string
	Reason string
	Origin string
}

// Whole is the file's contents with all that is appended to them.
func (f File) Whole() (content.Content, error) {
	if f.Parts != nil {
		return content.Content{}, ErrRemote
	}
	return content.Join(f.Contents, f.Append)
}
