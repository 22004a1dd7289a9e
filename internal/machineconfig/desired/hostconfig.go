package desired

import "io/fs"

// Line is one line of a file whose other contents are the host's.
type Line struct {
	Path string
	// Match is a regular expression. Text replaces the lines that it matches, or else is added. Empty matches Text alone.
	Match string
	Text  string
	// Absent removes the lines that match.
	Absent bool
	Origin string
}

// Path is a path that must not exist, or a folder that holds only what the config names.
type Path struct {
	Path   string
	Origin string
}

// Artifact is a file whose bytes are downloaded.
type Artifact struct {
	Node
	Mode fs.FileMode
	// DefaultMode is as in a File.
	DefaultMode bool
	// URL starts with https:// or oci://, and SHA256 is the digest of what it gives.
	URL, SHA256 string
	// Member names the file within a tar, a zip or an image. Empty means the whole download.
	Member string
}

// ServiceState says whether a unit runs. Empty leaves that to the host.
type ServiceState string

// The states.
const (
	Running ServiceState = "Running"
	Stopped ServiceState = "Stopped"
)

// Service is a unit's running state, and what it must do when its files change.
type Service struct {
	Name  string
	State ServiceState
	// RestartOn and ReloadOn are files, or folders with all beneath them.
	RestartOn, ReloadOn []string
	// Check is a command that must pass before a start, a restart or a reload.
	Check  []string
	Origin string
}

// Skipped is a HostConfig whose conditions do not hold on this host.
type Skipped struct {
	Origin string
	// When is the conditions, in words.
	When string
}
