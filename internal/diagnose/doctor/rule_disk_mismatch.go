package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

var diskMismatchRule = Rule{
	ID: "disk-mismatch", Title: "A node's disk differs from its config", check: checkDiskMismatch,
	Page: `Something changed a managed file, its mode, a unit, the OS image or the kernel arguments behind the back of
the node's daemon. OpenShift then marks the node Degraded and stops updating it, even to a config that would replace
the file. The node uses up its pool's budget, so the pool stops too. Only the first difference is reported: another
may show once that one is cured.

doctor names the path and the MachineConfig that supplies it. 'nodetend cat' prints the wanted bytes, from the dump
or the cluster. Once they are back, the daemon recovers within a minute, with no reboot. If the edit was meant, put
it into a MachineConfig afterwards. The force file is the last resort: it rewrites every file, drains and reboots.

nodetend repairs drift by itself, and keeps the edit. There this finding means that the pool's drift mode is Report
or Degrade, that the repair waits for leave to restart something, or that a program keeps rewriting the file.`,
}

// filePath is quoted, except in early releases.
const filePath = `(\\*"/[^"\\\n]*\\*"|/[^\s:;"\\]+)`

// mismatch is one form of the daemon's message. The pattern's first group is the path or the unit.
type mismatch struct {
	pattern *regexp.Regexp
	what    string
	cure    func(c *Cluster, f *Finding, n *Node, d difference)
}

// difference is what a mismatch's pattern found, and what the node's config says of it.
type difference struct {
	groups   []string
	supplier string
	// overriders were not collected, and may be the real supplier.
	overriders []string
	// mode is that of the wanted file, and zero if the file was not collected.
	mode fs.FileMode
}

var (
	validation = regexp.MustCompile(`unexpected on-disk state(?: validating against ([\w.-]*\w))?`)
	mismatches = []mismatch{
		{regexp.MustCompile(`content mismatch for file:? ` + filePath), "the content of %s was changed", restoreFile},
		{regexp.MustCompile(`could not stat file:? ` + filePath), "%s is missing", restoreFile},
		{regexp.MustCompile(`mode mismatch for file:? ` + filePath + `(?:;? expected: ([\w/-]+); received: ([\w/-]+))?`), "the mode of %s was changed", restoreMode},
		{regexp.MustCompile(`invalid unit masked setting\. path: ` + filePath), "%s is no longer masked", restoreMask},
		{regexp.MustCompile(`unit \\*"([^"\\]+)\\*" expected enabled=(true|false)`), "the enablement of unit %s was changed", restoreEnablement},
		{regexp.MustCompile(`expected target osImageURL \\*"?([^"\\\s,]+)\\*"?(?:, have \\*"([^"\\]*))?`), "the OS image is not %s", restoreImage},
		{regexp.MustCompile(`missing expected kernel arguments: \[([^\]]*)\]`), "kernel arguments are missing: %s", restoreArguments},
	}
)

func findMismatch(text string) (*mismatch, []string) {
	for i := range mismatches {
		if groups := mismatches[i].pattern.FindStringSubmatch(text); groups != nil {
			groups[1] = strings.Trim(groups[1], `\"`)
			return &mismatches[i], groups[1:]
		}
	}
	return nil, nil
}

func (n *Node) mismatched() bool {
	found, _ := findMismatch(n.Reason)
	return n.degraded() && (found != nil || validation.MatchString(n.Reason))
}

func checkDiskMismatch(c *Cluster) (findings []*Finding) {
	known := map[[2]string]difference{} // One stray playbook changes the same path on every node.
	for _, n := range c.Members {
		switch {
		case n.mismatched():
			findings = append(findings, c.diskMismatch(n, known))
		case n.Report.Drift != "":
			f := n.stuckFinding(Warning, fmt.Sprintf("Node %s has drift that stands: %s", n.Name, n.Report.Drift))
			f.similar, f.explains = n.Report.Drift, nil
			c.followLeads(f, n.Report.Drift, n.Pool, n.Current)
			c.adviseNodetendDrift(f, n)
			findings = append(findings, f)
		}
	}
	return findings
}

func (c *Cluster) diskMismatch(n *Node, known map[[2]string]difference) *Finding {
	found, groups := findMismatch(n.Reason)
	for _, line := range c.logsOn(n.Name) { // Early releases put the detail in the log alone.
		if found == nil && c.recent(line.Time) {
			found, groups = findMismatch(line.Text)
		}
	}
	config := cmp.Or(n.validatedAgainst(), "its config")
	f := n.stuckFinding(Error, fmt.Sprintf("Node %s is Degraded: its disk differs from %s", n.Name, config))
	var d difference
	if found != nil {
		key := [2]string{config + n.Pool, groups[0]}
		if d = known[key]; d.groups == nil {
			d.supplier = c.supplier(n.validatedAgainst(), n.Pool, groups[0])
			if wanted, err := c.Wanted(context.Background(), n.Name, groups[0], nil); err == nil && len(wanted.Overriders) == 0 {
				d.mode = wanted.Mode.Perm()
			} else if err == nil {
				d.overriders = wanted.Overriders
			}
		}
		d.groups = groups
		known[key] = d
		f.similar = fmt.Sprintf(found.what, groups[0])
		f.Summary = fmt.Sprintf("Node %s is Degraded: %s", n.Name, f.similar)
		f.addEvidence("%s", d.origin())
	}
	f.addEvidence("The node reports: %s", n.Reason)
	if found == nil {
		c.followLeads(f, n.Reason, n.Pool, n.validatedAgainst())
	}
	switch {
	case c.ManagedByNodetend:
		c.adviseNodetendDrift(f, n)
		return f
	case rootCause.MatchString(n.Reason):
		c.adviseRootCause(f, n, rootCause.FindStringSubmatch(n.Reason)[1])
		return f
	case strings.Contains(f.similar, "OS image") && c.unfinalized(n) != "":
		c.adviseRootCause(f, n, c.unfinalized(n))
		return f
	case found != nil:
		found.cure(c, f, n, d)
	case strings.Contains(n.Reason, "failed to parse Ignition"): // The disk was never looked at, and no rewriting helps.
		f.Summary, f.similar = fmt.Sprintf("Node %s is Degraded: its daemon cannot parse %s", n.Name, config), config
		c.adviseSymptom(f, ofNode, n.Reason, n.Name)
		if origins := c.showDuplicates(f, n.Pool, n.Reason); len(origins) > 0 {
			f.advise("Merge them into one entry of one MachineConfig:")
			c.adviseEdits(f, origins)
		}
		c.adviseDaemonLog(f, n)
		return f
	default:
		c.adviseSymptom(f, ofNode, n.Reason, n.Name)
		f.advise("The daemon's log has the detail:")
		c.adviseDaemonLog(f, n)
	}
	f.advise("As a last resort, have the daemon rewrite everything. This drains and reboots the node:")
	f.run(OnHost(n.Name, "touch", ForceFile)...)
	return f
}

// rootCause is what the daemon found in the journal of an OS update that did not take.
var rootCause = regexp.MustCompile(`(?s)possible root cause: (.*)`)

func (c *Cluster) adviseRootCause(f *Finding, n *Node, cause string) {
	f.Summary = fmt.Sprintf("Node %s is Degraded: its OS update did not take: %s", n.Name, cause)
	f.similar = cause
	if c.adviseSymptom(f, ofNode, cause, n.Name) == nil {
		f.advise("Cure that on the node. The journal of the boot before has more:")
		f.run(OnHost(n.Name, "journalctl", "-b", "-1", "-u", "ostree-finalize-staged.service")...)
	}
	f.advise("Only then have the daemon apply the update again. Before that it would fail in the same way:")
	f.run(OnHost(n.Name, "touch", ForceFile)...)
}

func (d difference) origin() string {
	switch {
	case d.supplier == "":
		return "Which MachineConfig supplies it is not known from what was collected."
	case len(d.overriders) > 0:
		return fmt.Sprintf("MachineConfig %s supplies %s, unless one that was not collected replaces it: %s.", d.supplier, d.groups[0], joinFew(d.overriders))
	}
	return fmt.Sprintf("MachineConfig %s supplies %s.", d.supplier, d.groups[0])
}

// validatedAgainst is the config that the node compares its disk with. After a reboot that is not yet its currentConfig.
func (n *Node) validatedAgainst() string {
	if m := validation.FindStringSubmatch(n.Reason); m != nil && m[1] != "" && n.degraded() {
		return m[1]
	}
	return cmp.Or(n.Current, n.Desired)
}

func (c *Cluster) adviseNodetendDrift(f *Finding, n *Node) {
	if n.Waiting != "" && !n.degraded() {
		f.addEvidence("The node waits for: %s", n.Waiting)
	}
	if strings.Contains(n.Report.Drift, "only after a reboot") {
		f.advise("A repair takes effect only after a reboot. This one keeps to the pool's budget:")
		f.run(c.nodetend("reboot", n.Name)...)
		if strings.HasPrefix(n.Report.Drift, "repaired") && !n.degraded() {
			return
		}
	}
	f.advise("On the node, list every difference. With --repair it also restores them, and keeps the edits:")
	f.run("nodetend-agent", "verify")
	f.advise("If another program owns the path, list it in spec.drift.exempt of PoolPolicy %s. With spec.drift.mode Repair, the agent restores paths by itself.", n.Pool)
}

// daemonPodArgument is a shell word for the node's daemon pod.
func (c *Cluster) daemonPodArgument(n *Node) string {
	if pod := c.daemonOn(n.Name); pod != "" {
		return Command("pod/" + pod)
	}
	return `"$(` + Command("oc", "-n", mcoNamespace, "get", "pod", "-o", "name", "-l", "k8s-app=machine-config-daemon", "--field-selector", "spec.nodeName="+n.Name) + `)"`
}

func restoreFile(c *Cluster, f *Finding, n *Node, d difference) {
	file := d.groups[0]
	cat := c.nodetend("cat", "--cluster", "--node", n.Name, file)
	if d.mode != 0 && c.Form != snapshot.Live && len(c.Sources) == 1 && c.Sources[0] != "-" {
		cat = []string{"nodetend", "cat", "--from", c.Sources[0], "--node", n.Name, file}
	} else if c.Form != snapshot.Live && d.mode == 0 {
		f.addEvidence("The dump lacks the wanted bytes, so they must come from the cluster.")
	}
	local := Command("./" + path.Base(file) + ".wanted")
	f.advise("Keep a copy of what is there, and put the wanted bytes back. The daemon then recovers within a minute, with no reboot:")
	missing := strings.Contains(f.similar, "is missing")
	if missing { // It may be a secret, so it starts out private.
		f.run(OnHost(n.Name, "install", "-D", "-m", "0600", "/dev/null", file)...)
	} else {
		f.run(OnHost(n.Name, "cp", "-a", "--backup=numbered", file, "/var/tmp/")...)
	}
	f.addLine(commandIndent + Command(cat...) + " > " + local + " && oc -n " + mcoNamespace + " exec -i -c machine-config-daemon " +
		c.daemonPodArgument(n) + " -- " + Command("dd", "status=none", "of=/rootfs"+file) + " < " + local)
	if missing && d.mode != 0 {
		f.run(OnHost(n.Name, "chmod", fmt.Sprintf("%04o", d.mode), file)...)
	} else if missing {
		f.advise("The file's mode is not known here. If the node stays Degraded, doctor on the live cluster gives it.")
	}
}

func restoreMode(_ *Cluster, f *Finding, n *Node, d difference) {
	file, wanted, have := d.groups[0], d.groups[1], d.groups[2]
	mode := d.mode
	if len(wanted) >= 10 { // Every release gives the mode as ls does.
		f.addEvidence("The mode should be %s, and is %s.", wanted, have)
		mode = 0
		for _, bit := range wanted[1:10] {
			if mode <<= 1; bit != '-' {
				mode |= 1
			}
		}
	} else if mode == 0 {
		return
	}
	if strings.HasPrefix(have, "L") {
		f.advise("The path has become a symbolic link. Move it aside; doctor then gives the commands that restore the file:")
		f.run(OnHost(n.Name, "mv", "--backup=numbered", file, "/var/tmp/")...)
		return
	}
	f.advise("Put the mode back. The daemon then recovers within a minute, with no reboot:")
	f.run(OnHost(n.Name, "chmod", fmt.Sprintf("%04o", mode), file)...)
}

func restoreMask(_ *Cluster, f *Finding, n *Node, d difference) {
	f.advise("Mask the unit again:")
	f.run(OnHost(n.Name, "ln", "-s", "--backup=numbered", "/dev/null", d.groups[0])...)
}

func restoreEnablement(_ *Cluster, f *Finding, n *Node, d difference) {
	f.advise("Put the unit back as the config has it:")
	f.run(OnHost(n.Name, "systemctl", map[string]string{"true": "enable", "false": "disable"}[d.groups[1]], "--", d.groups[0])...)
}

func restoreImage(_ *Cluster, f *Finding, n *Node, d difference) {
	if d.groups[1] != "" {
		f.addEvidence("The node booted %s.", d.groups[1])
	}
	f.advise("The update was staged and did not take, or someone changed the OS by hand. See why, for instance a full /boot:")
	f.run(OnHost(n.Name, "rpm-ostree", "status")...)
	f.run(OnHost(n.Name, "journalctl", "-b", "-1", "-u", "ostree-finalize-staged.service")...)
}

func restoreArguments(_ *Cluster, f *Finding, n *Node, d difference) {
	words := []string{"rpm-ostree", "kargs"}
	for argument := range strings.FieldsSeq(d.groups[0]) {
		words = append(words, "--append-if-missing="+argument)
	}
	f.advise("Add them again, then drain and reboot the node:")
	f.run(OnHost(n.Name, words...)...)
}
