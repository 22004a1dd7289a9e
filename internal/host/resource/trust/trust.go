// Package trust puts a config's certificate authorities into effect. A file among the anchors does nothing
// until the distribution's program has added it to the bundle, and the container runtime has read that.
package trust

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"path"
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/filetree"
	"github.com/nodetend/nodetend/internal/host/findings"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Kind is the files among the host's anchors.
type Kind struct{ resource.Defaults }

// family is how some distributions build their bundle.
type family struct {
	program, anchors, suffix, bundle string
	readsDER                         bool
}

var families = []family{
	{"/usr/bin/update-ca-trust", hostpath.RedHatAnchors, "", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", true},
	{"/usr/sbin/update-ca-certificates", hostpath.DebianAnchors, ".crt", "/etc/ssl/certs/ca-certificates.crt", false},
}

func (f family) reads(name string) bool {
	return hostpath.Within(name, f.anchors) && (f.suffix == "" || path.Ext(name) == f.suffix)
}

// runtimes read the bundle once, when they start.
var runtimes = []string{
	"containerd.service", "crio.service", "k3s.service", "k3s-agent.service", "rke2-server.service", "rke2-agent.service", "k0sworker.service",
}

func familyOf(view filetree.View) (family, bool) {
	for _, f := range families {
		if _, found := view.Read(f.program); found {
			return f, true
		}
	}
	return family{}, false
}

func isAnchor(item store.Item) bool { return item.Type == disk.File && hostpath.IsAnchor(item.Path) }

// certificates gives the bytes of each in a PEM file.
func certificates(text []byte) (all []string) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			all = append(all, string(block.Bytes))
		}
	}
	return all
}

// checkAnchors reports each file that has an authority for servers which is not among some certificates.
func checkAnchors(p *resource.Plan, view filetree.View, trusted []string, why string) {
	for _, item := range p.Layout.Manifest.Items {
		if !isAnchor(item) {
			continue
		}
		text, _ := view.Read(item.Path)
		// A file may also be one certificate with no PEM around it.
		if slices.ContainsFunc(append(certificates(text), string(text)), func(der string) bool { return !slices.Contains(trusted, der) && signsServers(der) }) {
			p.Ineffective(item.Path, why)
		}
	}
}

func signsServers(der string) bool {
	c, err := x509.ParseCertificate([]byte(der))
	return err == nil && c.IsCA && (len(c.ExtKeyUsage) == 0 || slices.Contains(c.ExtKeyUsage, x509.ExtKeyUsageServerAuth))
}

func (f family) cure() string {
	cure := "this host's " + path.Base(f.program) + " reads only " + f.anchors + "/*" + f.suffix
	if !f.readsDER {
		cure += " in PEM"
	}
	return cure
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
	f, known := familyOf(p.Layout)
	if !known {
		return
	}
	// A config for several distributions may have each authority in the folder of each.
	bundle, _ := p.Layout.Read(f.bundle)
	trusted := certificates(bundle)
	for _, item := range p.Layout.Manifest.Items {
		if f.reads(item.Path) {
			text, _ := p.Layout.Read(item.Path)
			if trusted = append(trusted, certificates(text)...); f.readsDER {
				trusted = append(trusted, string(text))
			}
		}
	}
	checkAnchors(p, p.Layout, trusted, "its CA would not be trusted, since "+f.cure()+"; put it there")
}

func hasCertificate(c content.Content) bool {
	if c.Size == 0 {
		return false
	}
	text, _ := c.Read(findings.MaxInMemory) // The comparison has told of a file that cannot be read.
	return len(certificates(text)) > 0
}

func restartRuntimes(ctx context.Context, p *resource.Plan, c disruption.Change) {
	for _, unit := range runtimes {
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
	if f, known := familyOf(view); known {
		if bundle, found := view.Read(f.bundle); found {
			checkAnchors(p, view, certificates(bundle), "its CA is not in "+f.bundle+"; "+f.cure()+", so put it there, or run that program")
		}
	}
}
