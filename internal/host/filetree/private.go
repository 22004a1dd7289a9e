package filetree

import (
	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
)

// isPrivate reports whether a file may be closed to some user.
func isPrivate(n disk.Node) bool {
	return n.Type == disk.File && (n.Mode&0o044 != 0o044 || n.Extended.HasACL())
}

// AsPrivateAsOriginal is for a whole file whose config gives no mode. Where it replaces a private file, it takes that
// one's mode and ACL, and the owner and group that unstated names. So the same users can read it, and no others.
func (l *Layout) AsPrivateAsOriginal(item store.Item, unstated store.Keep) store.Item {
	old := l.records.Current[item.Path]
	// A file that is open already is closed with its next contents, so that an upgrade of nodetend changes no host.
	if old.Role == item.Role && old.Mode == item.Mode && !old.Keep.Mode && (old.Sum == item.Sum || l.records.Manifest.Name == l.Manifest.Name) {
		return item
	}
	own := l.hostsOwn(item.Path)
	if !isPrivate(own) && old.Role == item.Role && old.Keep.Mode {
		own = old.Node // The original is not known, but its attributes are.
	}
	if !isPrivate(own) {
		return item
	}
	if item.Keep, item.Mode = unstated, own.Mode&0o777; own.Extended.HasACL() {
		item.Extended = own.Extended.ForOtherContents()
	}
	if unstated.User && item.UID != disk.AnyID {
		item.UID = own.UID
	}
	if unstated.Group && item.GID != disk.AnyID {
		item.GID = own.GID
	}
	return item
}

// hostsOwn has the attributes that a path would have without nodetend. One that cannot be read is refused when it is placed.
func (l *Layout) hostsOwn(name string) disk.Node {
	resolved, err := l.future.Resolve(name)
	if err != nil {
		return disk.Node{}
	}
	original, owned := l.records.owned[resolved]
	if original.Made {
		return disk.Node{}
	} else if owned && !original.Shared {
		return original.Node
	}
	found, err := l.records.Present.At(resolved)
	if err != nil || found.Type != disk.File {
		return disk.Node{}
	}
	own := without(l.WithExtended(resolved, found), original.Node, original.Set, store.Attributes{})
	if original.Set.Mode != nil {
		own.Extended = original.Extended // A mode is part of an ACL.
	}
	return own
}
