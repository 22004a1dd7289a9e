// Package kubeadm lets the files that `kubeadm upgrade` rewrites go back with the kubelet's version. No config manages
// them, and an older kubelet may not understand what a newer kubeadm has written.
package kubeadm

import (
	"context"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/filetree"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Kind is kubeadm's files.
type Kind struct{ resource.Defaults }

var (
	records = resource.Stored[struct{}, []saved]{Name: "kubeadm"}
	files   = []string{"/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubeadm-flags.env", "/var/lib/kubelet/instance-config.yaml"}
)

const (
	// keptVersions is as many as the packages keep.
	keptVersions = 3
	// largestFile bounds what the state takes in. kubeadm's files have about a kilobyte.
	largestFile = 32 << 10
	reason      = "written for a later kubelet"
)

// saved is the files as they were when the host left one version of a package.
type saved struct {
	Package string            `json:"package"`
	Version string            `json:"version"`
	Files   map[string][]byte `json:"files"`
}

// Plan saves the files when the version of kubeadm or the kubelet changes. A downgrade brings back those that its version had.
func (Kind) Plan(_ context.Context, p *resource.Plan) {
	if p.Purpose == resource.Release {
		records.Forget(&p.Next)
	}
	change, changes := versionChange(p.Changes)
	if p.Purpose != resource.Update || !changes {
		return
	}
	kept, err := records.Kept(p.State)
	if p.Fail(err) {
		return
	}
	var earlier saved
	if i := slices.IndexFunc(kept, func(s saved) bool { return s.Package == change.Name && s.Version == change.To }); i >= 0 && pkgversion.Compare(pkgversion.RPM, change.To, change.From) < 0 {
		earlier = kept[i]
	}
	now := saved{change.Name, change.From, map[string][]byte{}}
	for _, name := range files {
		if resolved, found, contents := read(p, name); contents != nil {
			now.Files[name] = contents
			write(p, name, resolved, found, contents, earlier.Files[name])
		}
	}
	if len(now.Files) > 0 {
		kept = append(slices.DeleteFunc(kept, func(s saved) bool { return s.Package == now.Package && s.Version == now.Version }), now)
		records.Keep(&p.Next, resource.Settled, kept[max(0, len(kept)-keptVersions):])
	}
}

func versionChange(changes []disruption.Change) (disruption.Change, bool) {
	for _, name := range []string{"kubeadm", "kubelet"} {
		if i := slices.IndexFunc(changes, func(c disruption.Change) bool { return c.Name == name && c.From != "" && c.To != "" }); i >= 0 {
			return changes[i], true
		}
	}
	return disruption.Change{}, false
}

// read gives no contents for a file that the host lacks, or that the config has a say in.
func read(p *resource.Plan, name string) (resolved string, found disk.Node, contents []byte) {
	resolved, err := p.Records.Present.Follow(name)
	if p.FailUnlessOdd(err) || p.Manages(resolved) || p.Steps[resolved] != nil {
		return "", found, nil
	}
	if found, err = p.Records.Present.At(resolved); p.FailUnlessOdd(err) || found.Type != disk.File || found.Size > largestFile {
		return "", found, nil
	}
	if contents, err = filetree.ReadLimited(p.FS, resolved); p.FailUnlessOdd(err) {
		return "", found, nil
	}
	return resolved, p.WithExtended(resolved, found.Holding(contents)), contents
}

// write puts earlier contents back. Without any it writes the file as it is, which makes that part of what a revert restores.
func write(p *resource.Plan, name, resolved string, found disk.Node, contents, earlier []byte) {
	if earlier == nil || disk.Sum(earlier) == found.Sum {
		p.AddStep(resolved, found, p.Hold(found, contents))
		return
	}
	p.AddStep(resolved, found, p.Hold(found, earlier))
	p.Displace(name, resolved, found, reason)
	p.Hidden[name] = "it is kubeadm's"
	p.Changes = append(p.Changes, disruption.Change{Kind: disruption.File, Op: disruption.Modify, Path: name, Detail: "as it was before the kubelet's upgrade"})
}
