package doctor

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout"
)

var nodeCordonedRule = Rule{
	ID: "node-cordoned", Title: "A node is cordoned, and no update is the reason", check: checkNodeCordoned,
	Page: `A cordoned node counts against its pool's maxUnavailable, whoever cordoned it. With the default of 1, one
forgotten cordon stops the pool's updates, and on OpenShift nothing says so.

Uncordon the node if the work on it is over. Otherwise raise the pool's maxUnavailable for that time. Where another
operator's annotation, taint, label, lock or NodeMaintenance claims the cordon,
leave the node to that operator. After two hours that operator counts
as stuck, which is an error, unless the claim is one of maintenance.`,
}

const claimStuckAfter = 2 * time.Hour

// maintenanceClaim is one that a person asks for, and that lasts as long as they like.
var maintenanceClaim = regexp.MustCompile(`(?i)mainten|medik8s\.io/drain|kubevirt\.io/drain`)

func checkNodeCordoned(c *Cluster) (findings []*Finding) {
	for _, n := range c.Members {
		if !n.Cordoned() || n.Pool == "" || n.updating() || c.machineDeleting(n) {
			continue
		}
		record, _ := drain.Read(n.Object)
		if _, leaves := rollout.Leaves(n.Object); leaves && c.ManagedByNodetend { // It holds nothing up.
			continue
		}
		if record.Owner != "" && record.Owner != drain.Manual || !c.ManagedByNodetend && n.draining() || record.Owner == "" && n.AwaitsUncordon() {
			continue
		}
		f := n.stuckFinding(Warning, fmt.Sprintf("Node %s is cordoned%s, and counts against maxUnavailable of pool %s", n.Name, c.durationSuffix(c.drainStart(n, record)), n.Pool))
		f.similar, f.blames = n.Pool, []topic{{nodeDown, n.Name}}
		f.addEvidence("No update is under way there: it has %s.", n.Current)
		findings = append(findings, f)
		if claim := c.cordonClaim(n); claim != "" {
			f.similar += claim
			f.addEvidence("Another operator claims the cordon, by the %s.", claim)
			_, by := c.claimant(n)
			if by != nil && by.Status.LastError != "" {
				f.addEvidence("%s %s reports: %s", by.Kind, by.Name, by.Status.LastError)
			}
			if by != nil && maintenanceClaim.MatchString(by.Kind) {
				f.advise("Leave the cordon to that operator. It lifts it once whoever asked for the maintenance deletes %s.", claim)
			} else if c.age(c.drainStart(n, record)) >= claimStuckAfter && !maintenanceClaim.MatchString(claim) {
				f.Severity, f.similar = Error, f.similar+"stuck"
				f.addEvidence("That is longer than a drain and a reboot take, so that operator seems stuck.")
				f.advise("Leave the cordon to that operator, and read its logs, on this node and the others, for what it waits for: a pod, or a lock that one of its own pods holds. Cure that, or restart the pod that hangs.")
			} else {
				f.advise("Leave the cordon to that operator, which lifts it when its work is done. If that takes too long, read its log.")
			}
			f.run(c.kubectl(), "describe", "node/"+n.Name)
			if blockers := c.blockers(n.Name, nil); len(blockers) > 0 {
				if c.age(c.drainStart(n, record)) >= drain.DefaultDeadline && c.blockedIndefinitely(n.Name, blockers) {
					f.Severity = Error
				}
				f.addEvidence("If that operator drains the node, these pods hold it up:")
				c.explainBlockers(f, n.Name, blockers)
			}
			continue
		}
		if !c.ManagedByNodetend && !n.degraded() && strings.HasPrefix(n.Object.Annotations[desiredDrainKey], "drain-") {
			f.similar += desiredDrainKey
			f.addEvidence("Its desiredDrain annotation is left over from an update, and still asks for a drain. The controller may put the cordon back for as long as it does.")
			f.advise("Withdraw the request, and the controller uncordons the node:")
			f.run("oc", "annotate", "--overwrite", "node/"+n.Name, desiredDrainKey+"=uncordon-"+n.Current)
			continue
		}
		if unending := c.unendingPods(n); len(unending) > 0 {
			f.Severity, f.similar = Error, ""
			f.addEvidence("A drain of it cannot finish: these pods were to end long ago, and have not: %s.", joinFew(unending))
			c.adviseUnendingPods(f, n.Name)
		} else if blockers := c.blockers(n.Name, nil); record.Owner == "" && c.blockedIndefinitely(n.Name, blockers) {
			f.addEvidence("If someone drains it, these pods hold that up:")
			c.explainBlockers(f, n.Name, blockers)
		}
		if n.degraded() || n.Unhealthy != "" {
			f.blames = append(f.blames, topic{nodeStuck, n.Name})
			f.advise("Leave the cordon until the node is well again.")
			continue
		}
		f.advise("If nobody is working on it:")
		if c.ManagedByNodetend {
			f.run("kubectl", "uncordon", "node/"+n.Name)
		} else {
			f.run("oc", "adm", "uncordon", "node/"+n.Name)
		}
	}
	return findings
}
