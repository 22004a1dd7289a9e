package preview

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/anchors"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// changing leaves out the files that a host has already, of which it only warns.
func (o *outcome) changing(faults []anchors.Fault) []anchors.Fault {
	return slices.DeleteFunc(faults, func(fault anchors.Fault) bool {
		return !slices.ContainsFunc(o.changes, func(c disruption.Change) bool { return c.Path == fault.Path })
	})
}

func certain(faults []anchors.Fault) (reasons []Reason) {
	for _, fault := range faults {
		if fault.Certain {
			reasons = append(reasons, Reason{fault.Path, fault.Origin, fault.Why})
		}
	}
	return reasons
}

func (o *outcome) misnamedCAs() []anchors.Fault {
	return o.changing(anchors.Misnamed(o.after, o.to.indirect))
}

// untrustedBy gives the CAs that a node's distribution would pass over, apart from those that any would.
func (o *outcome) untrustedBy(node *corev1.Node) []Reason {
	store, known := anchors.StoreOf(hostconfig.OSOf(node))
	if _, done := o.untrusted[store]; known && !done {
		o.untrusted[store] = slices.DeleteFunc(certain(o.changing(store.PassesOver(o.after, o.to.indirect))), func(reason Reason) bool {
			return slices.ContainsFunc(o.refused, func(r Reason) bool { return r.Subject == reason.Subject })
		})
	}
	return o.untrusted[store]
}

// noteMisnamedCAs tells of those that no node is certain to refuse.
func (p *Pool) noteMisnamedCAs() {
	for _, o := range p.outcomes {
		for _, fault := range o.misnamedCAs() {
			note := "a node may refuse " + fault.Path + ": " + fault.Why
			if !o.OpenShift && !slices.Contains(p.Notes, note) && !slices.ContainsFunc(p.Refusals, func(r Refusal) bool { return r.Subject == fault.Path }) {
				p.Notes = append(p.Notes, note)
			}
		}
	}
}
