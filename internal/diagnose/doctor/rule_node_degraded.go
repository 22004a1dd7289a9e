package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var nodeDegradedRule = Rule{
	ID: "node-degraded", Title: "A node cannot apply its config", check: checkNodeDegraded,
	Page: `The node's daemon or agent reports a failure that no other rule knows. doctor passes its reason on,
with the MachineConfig behind any path, unit or section that it names, and what the update changes.

Unreconcilable means that the new config changes something that a running node cannot: disks, file systems, FIPS,
users other than core. Take that change out of the MachineConfig. Degraded is any other failure, such as an image
that cannot be pulled or a unit that cannot be enabled. OpenShift retries it every minute for ever.

On OpenShift, reverting a bad MachineConfig does not rescue a node that was already drained for it: a cordoned node
is never given a new target. Set its desiredConfig annotation back by hand, as the remedy shows.`,
}

var failedUnit = regexp.MustCompile(`(?i)(?:failed to (?:re)?start|job for) ([\w@.-]+\.service)`)

var lackedPackage = regexp.MustCompile(`(?:nothing provides|Packages not found:) ([\w+.-]*\w)`)

func checkNodeDegraded(c *Cluster) (findings []*Finding) {
	for _, n := range c.Members {
		if !n.degraded() || n.mismatched() || !c.ManagedByNodetend && (n.configReportedMissing() != "" || n.failedToDrain()) {
			continue
		}
		f := n.stuckFinding(Error, fmt.Sprintf("Node %s is %s: %s", n.Name, n.State, cmp.Or(n.Reason, "it gives no reason")))
		f.similar = strings.ReplaceAll(n.Reason, n.Name, "")
		f.blames = []topic{{selectorWrong, n.Pool}}
		if n.Current != n.Desired {
			f.addEvidence("It has %s, and is to move to %s.", cmp.Or(n.Current, "no config"), n.Desired)
		}
		if n.Reason != "" && slices.ContainsFunc(c.Members, func(other *Node) bool { return other.Pool != n.Pool && other.degraded() && other.Reason == n.Reason }) {
			f.addEvidence("A node of another pool has the same error, so the cause is most likely something that they share.")
		}
		said := n.Reason + "\n" + c.showDaemon(f, n)
		named := c.followLeads(f, said, n.Pool, cmp.Or(n.Report.Failure.Config, n.Desired))
		changed := c.showUpdate(f, c.lastUpdate(n))
		if c.ManagedByNodetend {
			c.adviseFailedAgent(f, n, named)
		} else {
			c.adviseFailedDaemon(f, n, said, named, changed)
		}
		findings = append(findings, f)
	}
	return findings
}

func (c *Cluster) adviseFailedAgent(f *Finding, n *Node, named []string) {
	f.blames = []topic{{poolHalted, n.Pool}}
	if object, _, has := strings.Cut(n.Reason, ": "); has { // An agent names an object that it cannot read first.
		f.blames = append(f.blames, topic{unreadable, strings.Replace(object, " ", "/", 1)})
	}
	if hostsFault(c.symptomOf(ofNode, n.Reason)) {
		named = nil
	}
	c.adviseSymptom(f, ofNode, n.Reason, n.Name)
	if n.Report.Failure.Config == "" {
		f.advise("The agent's log on the node has the detail. Cure the cause, and the agent goes on by itself:")
		f.run(c.nodetend("status")...)
		return
	}
	f.advise("The agent does not try %s again by itself. Correct the config, which makes a new one.", n.Report.Failure.Config)
	c.adviseEdits(f, named)
	f.advise("Or, if the cause lay outside the config and is cured:")
	f.run(c.nodetend("resume", n.Pool)...)
}

func (c *Cluster) adviseFailedDaemon(f *Finding, n *Node, said string, named, changed []string) {
	switch {
	case c.strandedOn(n):
		c.adviseStranded(f, n, "failing")
		return
	case c.omitsWorker(n.Pool):
		f.advise("Correct the machineConfigSelector of pool %s. No MachineConfig is at fault.", n.Pool)
		c.adviseNewTarget(f, n)
		return
	case n.Reason == "":
		f.blames = append(f.blames, topic{daemonDown, n.Name})
	}
	c.showNearMisses(f, said, mcoNamespace)
	if s := c.symptomOf(ofNode, n.Reason); s != nil && s.inConfig { // Whatever else the daemon has logged is beside the point.
		said = n.Reason
	}
	s := c.adviseSymptom(f, ofNode, said, n.Name)
	if m := failedUnit.FindStringSubmatch(n.Reason); m != nil {
		f.advise("The unit's journal says why it failed:")
		f.run(OnHost(n.Name, "journalctl", "--unit="+m[1], "--lines=100")...)
	}
	inConfig := n.State == protocol.StateUnreconcilable || s != nil && s.inConfig
	suspects := c.ownersOnly(named)
	if len(suspects) == 0 && f.Symptom == "contents" {
		suspects = c.showBadSources(f, n.Pool)
	}
	if origin := c.imageOrigin(n.Pool, ""); len(suspects) == 0 && slices.Contains(changed, origin) && (f.Symptom == "os-update" || strings.HasPrefix(f.Symptom, "image-")) {
		suspects = []string{origin}
	}
	if len(suspects) == 0 {
		suspects = c.followSymptom(f, s, n.Pool)
		if m := lackedPackage.FindStringSubmatch(said); m != nil && len(suspects) > 0 {
			f.advise("The package that fails is %s, which no MachineConfig names. On the node, see which layered package needs it; make it available, or take a release that has it.", m[1])
			suspects = nil
		} else if f.Symptom == "packages" && collidingPackage.MatchString(said) { // It names a package, and no config has that one.
			suspects = nil
		}
	}
	if hostsFault(s) {
		suspects = nil
	}
	if f.Symptom == "disk-full" || f.Symptom == "kubelet-unhealthy" {
		f.blames = append(f.blames, topic{nodeDown, n.Name})
	}
	if len(suspects) == 0 && inConfig {
		suspects = c.invalidInputs(n.Pool)
	}
	switch {
	case len(suspects) > 0 || !inConfig:
	case len(named) > 0: // The reason leads to a generated config, which clears whatever else has changed.
		suspects = named
	default:
		suspects = c.refusedInputs(f, n, s)
	}
	if !inConfig {
		f.advise("The daemon tries again every minute, and goes on once the cause is cured. Its log has the detail:")
		c.adviseDaemonLog(f, n)
	}
	switch {
	case len(suspects) > 0 && len(c.ownersOnly(suspects)) == 0:
		f.advise("No MachineConfig of yours has that part. One whose name sorts later can replace it.")
	case len(suspects) > 0 && inConfig:
		f.advise("Correct it there:")
	case len(suspects) > 0:
		f.advise("If the config is at fault, correct it:")
	case inConfig && len(c.deletedInputs(n.Pool)) > 0:
		f.addEvidence("The update no longer has MachineConfig %s, which is gone.", joinFew(c.deletedInputs(n.Pool)))
		f.advise("Make that MachineConfig again, with at least the part that the message names. %s still has its contents.", n.Current)
	case inConfig:
		f.advise("What was collected does not show which MachineConfig has that change. The daemon's log may, or doctor on the live cluster:")
		c.adviseDaemonLog(f, n)
	default:
		return
	}
	c.adviseEdits(f, suspects)
	c.adviseNewTarget(f, n)
}
