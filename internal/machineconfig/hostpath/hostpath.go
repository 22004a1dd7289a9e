// Package hostpath has what configs, policies and the host must agree on about a node's paths.
package hostpath

import "strings"

// UnitDir is where the administrator's units and their links go, and so a config's.
const UnitDir = "/etc/systemd/system"

// Within reports whether name is dir or lies beneath it.
func Within(name, dir string) bool {
	rest, found := strings.CutPrefix(name, dir)
	return found && (rest == "" || rest[0] == '/' || dir == "/")
}

// The folders from which the two families of distributions build their CA bundles.
const (
	DebianAnchors = "/usr/local/share/ca-certificates"
	RedHatAnchors = "/etc/pki/ca-trust/source/anchors"
)

// IsAnchor reports whether a path is in one of those.
func IsAnchor(name string) bool {
	return Within(name, DebianAnchors) || Within(name, RedHatAnchors)
}
