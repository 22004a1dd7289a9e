// Package trust puts a config's certificate authorities into effect. A file among the anchors does nothing
// until the distribution's program has added it to the bundle, and the container runtime has read that.
package trust

import (
	"context"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/filetree"
	"github.com/nodetend/nodetend/internal/host/findings"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/anchors"
	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Kind is the files among the host's anchors.
type Kind struct{ resource.Defaults }

func storeOf(view filetree.View) (anchors.Store, bool) {
	for _, s := range anchors.Stores() {
		if _, found := view.Read(s.Program); found {
			return s, true
		}
	}
	return anchors.Store{}, false
}

func isAnchor(item store.Item) bool { return item.Type == disk.File && hostpath.IsAnchor(item.Path) }

// checkAnchors reports each file that has an authority for servers which is not among some certificates.
func checkAnchors(p *resource.Plan, view filetree.View, trusted []string, why string) {
	for _, item := range p.Layout.Manifest.Items {
		if !isAnchor(item) {
			continue
		}
		text, _ := view.Read(item.Path)
		// A file may also be one certificate with no PEM around it.
		if slices.ContainsFunc(append(anchors.Certificates(text), string(text)), func(der string) bool { return !slices.Contains(trusted, der) && anchors.SignsServers(der) }) {
			p.Ineffective(item.Path, why)
		}
	}
}

// Plan refuses an authority that the host's program would pass over, and has the runtime restarted for one that comes or goes.
func (k Kind) Plan(ctx context.Context, p *resource.Plan) {
	for _, c := range p.Changes {
		if p.Policy.LeavesRuntimeStale(c) && (hasCertificate(c.Before) || hasCertificate(c.After)) {
			restartRuntimes(ctx, p, c)
		}
	}
	if p.Purpose != resource.Update || !k.HasSettings(p.Layout.Manifest) {
		return
	}
	s, known := storeOf(p.Layout)
	if !known {
		return
	}
	// A config for several distributions may have each authority in the folder of each.
	bundle, _ := p.Layout.Read(s.Bundle)
	trusted := anchors.Certificates(bundle)
	for _, item := range p.Layout.Manifest.Items {
		if s.Reads(item.Path) {
			text, _ := p.Layout.Read(item.Path)
			if trusted = append(trusted, anchors.Certificates(text)...); s.ReadsDER {
				trusted = append(trusted, string(text))
			}
		}
	}
	checkAnchors(p, p.Layout, trusted, "its CA would not be trusted, since this host's "+s.Rule()+"; move, rename or convert it")
}

func hasCertificate(c content.Content) bool {
	if c.Size == 0 {
		return false
	}
	text, _ := c.Read(findings.MaxInMemory) // The comparison has told of a file that cannot be read.
	return len(anchors.Certificates(text)) > 0
}

func restartRuntimes(ctx context.Context, p *resource.Plan, c disruption.Change) {
	for _, unit := range disruption.Runtimes() {
		if runs, _ := p.System.Active(ctx, unit); runs { // Under --root none does.
			p.Actions = append(p.Actions, disruption.RestartForCA(unit, c))
		}
	}
}

// HasSettings reports whether a generation has a file among the anchors.
func (Kind) HasSettings(manifest store.Manifest) bool {
	return slices.ContainsFunc(manifest.Items, isAnchor)
}

// WarnOfOutranked names the authorities that the host's bundle lacks.
func (k Kind) WarnOfOutranked(p *resource.Plan) {
	if !p.System.Live() || len(p.State.Owed) > 0 || !k.HasSettings(p.Layout.Manifest) {
		return
	}
	view := p.Records.OnDisk()
	if s, known := storeOf(view); known {
		if bundle, found := view.Read(s.Bundle); found {
			checkAnchors(p, view, anchors.Certificates(bundle), "its CA is not in "+s.Bundle+"; this host's "+s.Rule()+", so make it such a file, or run that program")
		}
	}
}
