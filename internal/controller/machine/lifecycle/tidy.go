package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/controller/machine/nodelink"
	"github.com/nodetend/nodetend/internal/machine/cloud"
	"github.com/nodetend/nodetend/internal/machine/conditions"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const duplicateReason = "DuplicateInstance"

// tidy removes what an unanswered request made after all, when the Machine had its own already. It reports whether
// the cloud is at work on that. After a failure, what was last known stands until the next look.
func (p *pass) tidy(ctx context.Context, own *cloud.Instance) (busy bool) {
	if own == nil {
		return false
	}
	if p.status.Record.Tried && !p.cloud.NamesInstance { // Where names are unique, there can be no second instance.
		found, err := p.provider.Find(ctx, p.machine)
		if err != nil {
			return false
		}
		if others := slices.DeleteFunc(found, func(i cloud.Instance) bool { return i.UniqueID == own.UniqueID }); len(others) > 0 {
			return p.deleteDuplicates(ctx, own, others)
		}
		conditions.Remove(&p.machine.Status.Conditions, conditions.InstanceUnique)
	}
	if tidier, can := p.provider.(cloud.Tidier); can && !p.nodeDown() {
		if err := tidier.Tidy(ctx, p.machine, own); err != nil {
			p.queueEvent(corev1.EventTypeWarning, "FailedTidy", "Cannot look for spare ports, or remove them: %s", err)
		}
	}
	return false
}

func (p *pass) deleteDuplicates(ctx context.Context, own *cloud.Instance, others []cloud.Instance) (busy bool) {
	var lines []string
	for i := range others {
		other := &others[i]
		why := p.spares(ctx, own, other)
		if why == "" {
			if _, err := p.provider.Delete(ctx, p.machine, other); err != nil {
				why = "could not be deleted: " + err.Error()
			} else {
				why, busy = "is being deleted", true
			}
		}
		lines = append(lines, other.ID.String()+", which "+why)
	}
	message := fmt.Sprintf("the Machine's instance is %s, and its mark is also on %s", own.ID, protocol.Clip(strings.Join(lines, "; and on "), 800))
	// The event does not wait for the status to be stored: if that fails, the next pass finds nothing to tell of.
	if p.markStalled(conditions.InstanceUnique, duplicateReason, message) {
		p.events.Eventf(p.storedMachine, nil, corev1.EventTypeWarning, duplicateReason, duplicateReason, "%s", protocol.Clip(message, 1000))
	}
	return busy
}

// spares says why a second instance is left: something runs on it, or a person has made it theirs.
func (p *pass) spares(ctx context.Context, own, other *cloud.Instance) string {
	const cure = "; delete it in the cloud, or it goes when the Machine does"
	ownIPs := cloud.IPs(own.Addresses)
	ips := slices.DeleteFunc(cloud.IPs(other.Addresses), func(ip string) bool { return slices.Contains(ownIPs, ip) })
	switch nodes, err := nodelink.On(ctx, p.client, other.ID, ips); {
	case err != nil:
		return "may be a node: " + err.Error()
	case len(nodes) > 0:
		return "is the node " + nodes[0].Name + cure
	case other.Name != p.machine.Name:
		return "has been given another name" + cure
	case p.clusterPaused(ctx):
		return "stays while the cluster is paused"
	}
	return ""
}
