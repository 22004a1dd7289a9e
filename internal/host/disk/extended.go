package disk

import (
	"maps"
	"net/url"
	"strings"
)

const (
	accessACL    = "system.posix_acl_access"
	defaultACL   = "system.posix_acl_default"
	selinuxLabel = "security.selinux"
)

// Extended is what a node has that no config can name. It goes with a node that is kept and written back,
// and is never a difference. With the zero value a node gets what any new one would. It is part of the stored format.
type Extended struct {
	// Exact says that the node has these Xattrs, and no ACL besides.
	Exact bool `json:"exact,omitempty"`
	// Xattrs holds the extended attributes, ACLs and capabilities among them, as a URL's query.
	Xattrs string `json:"xattrs,omitempty"`
	// Modified is the modification time, in nanoseconds since 1970.
	Modified int64 `json:"modified,omitempty"`
}

// With has exactly these extended attributes.
func (e Extended) With(xattrs map[string]string) Extended {
	query := url.Values{}
	for key, value := range xattrs {
		query.Set(key, value)
	}
	e.Exact, e.Xattrs = true, query.Encode()
	return e
}

// All gives the extended attributes by name.
func (e Extended) All() map[string]string {
	query, _ := url.ParseQuery(e.Xattrs) // With wrote it.
	xattrs := map[string]string{}
	for key := range query {
		xattrs[key] = query.Get(key)
	}
	return xattrs
}

// HasACL reports whether more than the mode decides who has access.
func (e Extended) HasACL() bool { return e.All()[accessACL] != "" }

// Labelled reports whether the node brings its own SELinux label.
func (e Extended) Labelled() bool { return e.All()[selinuxLabel] != "" }

// ForOtherContents keeps the ACL and users' own attributes, and nothing that vouches for the bytes or empowers them.
func (e Extended) ForOtherContents() Extended {
	if e.Xattrs == "" {
		return Extended{Exact: true}
	}
	xattrs := e.All()
	maps.DeleteFunc(xattrs, func(key, _ string) bool { return key != accessACL && !strings.HasPrefix(key, "user.") })
	return Extended{}.With(xattrs)
}
