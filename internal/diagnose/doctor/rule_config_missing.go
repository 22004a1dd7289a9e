package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var configMissingRule = Rule{
	ID: "config-missing", Title: "A node names a rendered config that does not exist", check: checkConfigMissing,
	Page: `OpenShift's daemon fetches its node's current and desired config from the API before it does anything, and
will not use the copy on its own disk. If either is gone, the node is Degraded for good. There are three ways in:

  deleted        Someone pruned a rendered config that a node still used.
  pool deleted   A rendered config is owned by its pool, and goes with it.
  install time   The installer rendered one config for the first boot, and the cluster then rendered another.
                 A manifest or a setting changed in between. doctor lists the differing paths if the dump has the
                 node's first-boot config.

'nodetend repair' re-creates the config when the MachineConfigs still give the same name, or from a copy of
/etc/machine-config-daemon/currentconfig. That needs no reboot. Otherwise it points the node at its pool's config,
after which the node needs the force file, and reboots.

In a dump, a config counts as missing only if a node says so now: dumps leave configs out, and daemons log this
error for a moment during every installation. On a live cluster doctor also warns of nodes that have yet to notice.

nodetend's agent carries on from its own copy, so there this is never a fault.`,
}

var (
	lostConfig       = regexp.MustCompile(`machineconfigs?\.machineconfiguration\.openshift\.io \\*"([^"\\]+)\\*" not found|missing MachineConfig (rendered-[\w.-]+)`)
	bootstrapReason  = regexp.MustCompile(`(?i)bootstrap[- ]generated MC|bootstrapconfigdiff|between bootstrap MC`)
	diffStart        = regexp.MustCompile(`\n\s*([-+<>{]|@@|&?v1\.)`)
	renderedInReason = regexp.MustCompile(`rendered-[\w.-]+-[0-9a-f]{32}`)
)

// LostConfigs lists the rendered configs that a node of an OpenShift cluster needs and cannot have.
func (c *Cluster) LostConfigs(n *Node) (lost []string) {
	// Where every config is known, the annotations outrank a reason that may date from before a repair.
	if c.HasAll("MachineConfig") {
		lost = []string{n.Current, n.Desired}
	}
	if !c.HasAll("MachineConfig") || n.Current == "" {
		lost = append(lost, n.configReportedMissing())
	}
	slices.Sort(lost)
	return slices.DeleteFunc(slices.Compact(lost), func(name string) bool { return c.ManagedByNodetend || name == "" || c.Config(name) != nil })
}

func (n *Node) configReportedMissing() string {
	if m := lostConfig.FindStringSubmatch(n.Reason); m != nil && n.degraded() {
		return m[1] + m[2]
	}
	if n.degraded() && bootstrapReason.MatchString(n.Reason) {
		return cmp.Or(renderedInReason.FindString(n.Reason), n.Current)
	}
	return ""
}

func checkConfigMissing(c *Cluster) (findings []*Finding) {
	for _, n := range c.Members {
		lost := c.LostConfigs(n)
		for _, name := range lost {
			findings = append(findings, c.configMissing(n, name))
		}
		if name := n.configReportedMissing(); name != "" && !c.ManagedByNodetend && len(lost) == 0 {
			f := n.stuckFinding(Warning, fmt.Sprintf("Node %s is still Degraded for want of %s, though the configs that it names now exist", n.Name, name))
			f.similar = name
			f.advise("The daemon tries again every minute. If the node stays Degraded, restart its daemon:")
			f.run(restartDaemon(n.Name)...)
			f.advise("If it still asks for that config, its own /etc/machine-config-daemon/currentconfig names it. Re-create the config from that copy:")
			f.addLine(commandIndent + Command(OnHost(n.Name, "cat", "/etc/machine-config-daemon/currentconfig")...) + " | oc create -f -")
			findings = append(findings, f)
		}
	}
	return findings
}

func (c *Cluster) configMissing(n *Node, name string) *Finding {
	pool, _ := render.PoolInName(name)
	f := n.stuckFinding(Error, "")
	f.similar = name
	why := "which does not exist: most likely it was deleted"
	switch disk := c.OnDisk[n.Name]; {
	case pool != "" && c.hasAllPools() && c.Pool(pool) == nil:
		why = "which does not exist: most likely it was deleted with its pool " + pool
	case bootstrapReason.MatchString(n.Reason) || pool != "" && disk != nil && len(disk.DiffPaths) > 0:
		why = "which the cluster never rendered: the install-time config and the cluster's own differ"
		c.showInstallDifference(f, n, disk)
	case pool == "":
		why = "which does not exist, and is not named as a rendered config is: it may have been set by hand"
	case c.missingSinceInstall(n, name, pool):
		why = "which does not exist: most likely the install-time config and the cluster's own differ"
		c.showInstallDifference(f, n, disk)
	case n.Object == nil:
		why = "which was deleted or never rendered"
	}
	f.Summary = fmt.Sprintf("Node %s needs rendered config %s, %s", n.Name, name, why)
	if n.configReportedMissing() == "" {
		f.Severity = Warning
		f.addEvidence("The node has yet to notice. It will be Degraded at its daemon's next start or update.")
	} else {
		f.addEvidence("The node reports: %s", withoutDiff(n.Reason))
	}
	if n.Object != nil {
		f.addEvidence("Its currentConfig is %s, and its desiredConfig %s.", cmp.Or(n.Current, "not set"), cmp.Or(n.Desired, "not set"))
	}
	if pool == "" {
		f.advise("Point the node at its pool's config, and correct the name in /etc/machine-config-daemon if it is there too. This shows a plan and asks:")
		f.run(c.nodetend("repair", "--node", n.Name)...)
		return f
	}
	f.advise("Re-create the config from its inputs, or else point the node at one that exists. This shows a plan and asks:")
	f.run(c.nodetend("repair", "--node", n.Name)...)
	f.advise("If the inputs have changed, the node's own copy still spares it a reboot:")
	f.addLine(commandIndent + Command(OnHost(n.Name, "cat", "/etc/machine-config-daemon/currentconfig")...) + " > currentconfig.json")
	f.run(c.nodetend("repair", "--node", n.Name, "--currentconfig", "currentconfig.json")...)
	return f
}

// withoutDiff leaves out a comparison of the two configs, which some releases append, and which has files in it.
func withoutDiff(reason string) string {
	if start := diffStart.FindStringIndex(reason); start != nil {
		return reason[:start[0]]
	}
	return reason
}

// missingSinceInstall reports whether the node seems never to have had a config that the cluster knew. The name is of a pool.
func (c *Cluster) missingSinceInstall(n *Node, name, of string) bool {
	const lastDrainKey = "machineconfiguration.openshift.io/lastAppliedDrain"
	if n.Pool != "" && of != n.Pool || n.Object != nil && c.Config(renderedInReason.FindString(n.Object.Annotations[lastDrainKey])) != nil {
		return false
	}
	// A pool whose nodes once all reached a config has a status.configuration ever after.
	if pool := c.Pool(n.Pool); pool != nil {
		return pool.Status.Configuration.Name == "" && pool.Spec.Configuration.Name != name && (pool.Name == "master" || pool.Name == "worker")
	}
	return n.Object != nil && n.Current == "" && n.State == protocol.StateDegraded
}

func (c *Cluster) showInstallDifference(f *Finding, n *Node, disk *snapshot.OnDisk) {
	var paths []string
	if pool := c.Pool(n.Pool); pool != nil && disk != nil && cmp.Or(disk.Served, disk.Current) != nil {
		target := pool.Spec.Configuration.Name
		f.addEvidence("Pool %s rendered %s.", pool.Name, target)
		changes, _ := c.Changes(cmp.Or(disk.Served, disk.Current), c.Config(target)) // If one cannot be read, the diff may still tell.
		for _, change := range changes {
			paths = append(paths, describe(change))
		}
	}
	if len(paths) == 0 && disk != nil {
		paths = disk.DiffPaths
	}
	for _, path := range paths {
		f.addEvidence("Differs: %s", path)
	}
	if len(paths) == 0 {
		f.addEvidence("What differs was not collected. The node has it in /etc/machine-config-daemon/bootstrapconfigdiff, if its daemon wrote one.")
	}
}
