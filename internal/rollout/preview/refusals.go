package preview

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Reason is one reason for a host to refuse a config.
type Reason struct {
	// Subject is a path, a unit or a field.
	Subject string `json:"subject"`
	// Origin is the object that asks for it, where that is known.
	Origin string `json:"origin,omitempty"`
	Why    string `json:"why"`
}

// Refusal is a reason, and the nodes that have it. A pool with no nodes has the reasons of any that would join.
type Refusal struct {
	Reason
	Nodes []string `json:"nodes"`
}

func (r Refusal) String() string {
	who, what := "any node", r.Subject
	if len(r.Nodes) > 0 {
		who = protocol.FirstFew(r.Nodes, 3, ", ")
	}
	if r.Origin != "" {
		what += " of " + provenance.Describe(r.Origin)
	}
	return fmt.Sprintf("%s would refuse %s: %s", who, what, r.Why)
}

// Refused reports whether a node would refuse its next config, which halts its pool.
func (p *Preview) Refused() bool {
	return slices.ContainsFunc(p.Pools, func(pool *Pool) bool { return len(pool.Refusals) > 0 })
}

func (p *Pool) refuse(reasons []Reason, nodes ...string) {
	for _, reason := range reasons {
		i := slices.IndexFunc(p.Refusals, func(r Refusal) bool { return r.Reason == reason })
		if i < 0 {
			i, p.Refusals = len(p.Refusals), append(p.Refusals, Refusal{reason, []string{}})
		}
		p.Refusals[i].Nodes = append(p.Refusals[i].Nodes, nodes...)
	}
}

// refusedAnywhere gives the reasons that need no look at a node.
func (o *outcome) refusedAnywhere(from, to hostconfig.Host) (reasons []Reason) {
	if o.OpenShift {
		return nil
	}
	for _, field := range o.after.Unsupported {
		reasons = append(reasons, Reason{field.Field, field.Origin, field.Reason})
	}
	for _, file := range o.after.Files {
		if file.EmptySource && slices.ContainsFunc(o.changes, func(c disruption.Change) bool { return c.Path == file.Path && c.Before.Size > 0 }) {
			reasons = append(reasons, Reason{file.Path, file.Origin, "its contents.source is an empty string, and the file has contents; write `data:,` if an empty file is meant"})
		}
	}
	// A host only warns of a faulty file that it has already.
	for _, reason := range o.rehearse(o.to, to) {
		changed := slices.ContainsFunc(o.changes, func(c disruption.Change) bool { return c.Path == reason.Subject })
		if changed || !slices.ContainsFunc(o.rehearse(o.from, from), func(old Reason) bool { return old.Subject == reason.Subject && old.Why == reason.Why }) {
			reasons = append(reasons, reason)
		}
	}
	return append(reasons, certain(o.misnamedCAs())...)
}

func (p *predictor) rehearse(v *version, host hostconfig.Host) []Reason {
	if _, known := v.refusals[host.Key()]; !known && v.rendered != nil && p.then.Rehearse != nil {
		v.refusals[host.Key()] = p.then.Rehearse(v.rendered, host)
	}
	return v.refusals[host.Key()]
}

// refusedBy gives the reasons that follow from what a Node shows of its host.
func (o *outcome) refusedBy(node *corev1.Node) (reasons []Reason) {
	if o.OpenShift {
		return nil
	}
	reasons = slices.Clone(o.untrustedBy(node))
	if os, runs := o.after.OS, ", and the node runs "+node.Status.NodeInfo.OSImage; slices.Contains(hostconfig.OSOf(node), "debian") {
		if os.Image != "" {
			reasons = append(reasons, Reason{"spec.osImageURL", os.ImageOrigin, "it needs bootc or rpm-ostree" + runs})
		}
		if os.KernelType != "" {
			reasons = append(reasons, Reason{"spec.kernelType", os.KernelTypeOrigin, "it needs bootc or rpm-ostree" + runs})
		}
		for _, extension := range os.Extensions {
			if len(desired.ExtensionPackages(extension, pkgversion.Deb)) == 0 {
				reasons = append(reasons, Reason{"spec.extensions", os.ExtensionsOrigin, extension + " needs RPM packages" + runs})
			}
		}
	}
	runtime, _, _ := strings.Cut(node.Status.NodeInfo.ContainerRuntimeVersion, "://")
	if runtime == "" || runtime == "cri-o" {
		return reasons
	}
	for _, c := range o.changes {
		if c.Op != disruption.Remove && strings.HasSuffix(c.Origin, "-generated-containerruntime") {
			reasons = append(reasons, Reason{c.Path, c.Origin, "a ContainerRuntimeConfig is for CRI-O, and the node runs " + runtime})
		}
	}
	return reasons
}
