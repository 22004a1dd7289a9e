package filetree

import (
	"path"
	"strings"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// An original is unknown where the state folder was lost, or Ignition wrote the path. The host's image may tell what it was.

// Provisioned reports whether Ignition gave the host a config from the first-boot server.
func (r *Records) Provisioned() bool { return r.typeAt(protocol.FirstBootFile) == disk.File }

func (r *Records) typeAt(name string) disk.Type {
	resolved, err := r.Present.Follow(name)
	if err != nil {
		return disk.Absent
	}
	node, err := r.Present.At(resolved)
	r.FailUnlessOdd(err)
	return node.Type
}

// imageEtc is where OSTree or Flatcar keeps /etc as the image has it. It is empty on any other host.
func (r *Records) imageEtc() string {
	const flatcar = "/usr/share/flatcar/etc"
	switch {
	case r.typeAt("/run/ostree-booted") != disk.Absent && r.typeAt("/usr/etc") == disk.Directory:
		return "/usr/etc"
	case r.typeAt(flatcar) == disk.Directory:
		return flatcar
	}
	return ""
}

// imagesCopy finds the image's own version of a path.
func (r *Records) imagesCopy(resolved string) (disk.Node, bool) {
	rest, inEtc := strings.CutPrefix(resolved, "/etc/")
	if !inEtc || r.imageEtc() == "" {
		return disk.Node{}, false
	}
	at, err := r.Present.Resolve(path.Join(r.imageEtc(), rest))
	if r.FailUnlessOdd(err) {
		return disk.Node{}, false
	}
	info, err := disk.Inspect(r.FS, at)
	if r.FailUnlessOdd(err) || info.Type != disk.File && info.Type != disk.Symlink {
		return disk.Node{}, false
	}
	if info.Type == disk.File {
		r.elsewhere[info.Sum] = at
	}
	return info.Node, true
}

// likeliestOriginal is currentOriginal, with the image's version in place of an unknown one.
func (r *Records) likeliestOriginal(resolved string, original store.Original, found disk.Node) (node disk.Node, byVendor bool) {
	if node, byVendor = r.currentOriginal(resolved, original, found); original.Unknown && !byVendor {
		return r.imagesCopy(resolved)
	}
	return node, byVendor
}

// whyItStays says why a path whose original is unknown must not be removed, or is empty.
func (r *Records) whyItStays(resolved string, original store.Original, found disk.Node) string {
	switch {
	case !original.Unknown || found.Type != disk.File && found.Type != disk.Symlink:
		return ""
	case found.Type == disk.File && r.belongsToPackage(resolved):
		return "it is a package's, and its original is not known; reinstall that package to get its version"
	case original.Found && !isRevocable(r.Current[original.Path]):
		return "it is not known whether the host had it before; to remove it, list it under `absent` in a HostConfig"
	}
	return ""
}

// isRevocable picks secrets, keys, CAs, units and drop-ins. Left in place, these would go on granting or running what the config has withdrawn.
func isRevocable(item store.Item) bool {
	return item.Secret || item.Name != "" || hostpath.Within(item.Path, hostpath.UnitDir) ||
		path.Ext(path.Dir(item.Path)) == ".d" || path.Ext(path.Dir(path.Dir(item.Path))) == ".d" ||
		strings.HasPrefix(path.Base(item.Path), "authorized_keys") || hostpath.IsAnchor(item.Path)
}
