package rendercmd

import (
	"io/fs"
	"path"
	"path/filepath"

	"github.com/nodetend/nodetend/internal/host/disk"
)

// accessOf is a local mode as a host would have to give it. Under an ACL the group's bits are only a mask over its entries.
func accessOf(local string, info fs.FileInfo) fs.FileMode {
	mode := info.Mode()
	resolved, _ := filepath.EvalSymlinks(local) // It has just been looked at.
	// A system without modes has no such ACLs either.
	if folder, err := disk.At(filepath.Dir(resolved)); err == nil {
		if extended, _ := folder.Extended("/" + filepath.Base(resolved)); extended.HasACL() {
			mode &^= 0o070 &^ (mode << 3)
		}
	}
	return mode
}

// reachOf narrows the permissions that count in a private folder, since a host would make that folder open to all.
// The top levels and the homes are on every host already.
func reachOf(folder string, mode, above fs.FileMode) fs.FileMode {
	if parent := path.Dir(folder); parent == "/" || parent == "/home" || parent == "/var/home" {
		return above
	}
	for _, class := range []fs.FileMode{0o070, 0o007} {
		if mode&class&0o111 == 0 {
			above &^= class
		}
	}
	return above
}

// modeOf never gives more than the local file does. It takes away what a lax umask adds: that others may write.
func modeOf(local fs.FileMode) int {
	if local&0o100 != 0 {
		return int(local & 0o755)
	}
	return int(local & 0o644)
}
