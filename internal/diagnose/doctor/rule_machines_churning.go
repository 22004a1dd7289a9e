package doctor

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

var machinesChurningRule = Rule{
	ID: "machines-churning", Title: "A health check replaces Machines that never join, again and again", check: checkMachinesChurning,
	Page: `A MachineHealthCheck deletes a Machine that has no Node after its nodeStartupTimeout, and the MachineSet makes
another. If no new machine can join, that goes on for ever, and no Machine lives long enough to look stuck.

doctor reports three such deletions in the last hour, spread over at least 15 minutes, the last within 30. It also reports
a MachineSet of which three Machines have gone after the same warning, whoever deleted them, while no new one has joined.`,
}

// remediatedUnjoined matches OpenShift's event, whose subject is namespace/check/machine/node, with no node.
var remediatedUnjoined = regexp.MustCompile(`Machine ([^/\s]+)/([^/\s]+)/[^/\s]+/ has been remediated`)

func checkMachinesChurning(c *Cluster) (findings []*Finding) {
	const tooMany = 3
	deletions := map[Object][]time.Time{}
	for i := range c.Events {
		if e := &c.Events[i]; e.Reason == "MachineDeleted" && c.recent(snapshot.EventTime(e)) {
			if m := remediatedUnjoined.FindStringSubmatch(e.Message); m != nil {
				check := Object{"MachineHealthCheck", m[1], m[2]}
				deletions[check] = append(deletions[check], snapshot.EventTime(e))
			}
		}
	}
	for _, check := range slices.SortedFunc(maps.Keys(deletions), compareObjects) {
		times := deletions[check]
		first, last := slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
		if len(times) < tooMany || last.Sub(first) < machineWarnAfter || c.age(last) >= 2*machineWarnAfter {
			continue
		}
		f := &Finding{
			Severity: Error, Object: check, explains: []topic{{state: machineDown}},
			blames:  []topic{{state: poolUnserved}, {podsDown, string(snapshot.ConfigServer)}, {state: anyUnapproved}},
			Summary: fmt.Sprintf("New Machines do not join: health check %s has replaced %d in the last hour that never had a Node", check.Name, len(times)),
		}
		f.advise("Pause the check, so that the next machine stays. Read its console, and the journals of its first boot and its kubelet. If it is only slow, raise nodeStartupTimeout.")
		f.run(c.kubectl(), "-n", check.Namespace, "annotate", "machinehealthcheck.machine.openshift.io/"+check.Name, "cluster.x-k8s.io/paused=")
		findings = append(findings, f)
	}
	for i := range c.MachineSets {
		set := &c.MachineSets[i]
		if len(findings) > 0 && findings[0].Object.Kind != "MachineSet" {
			break
		}
		if f := c.setChurning(Object{"MachineSet", set.Namespace, set.Name}); f != nil {
			findings = append(findings, f)
		}
	}
	return findings
}

func (c *Cluster) machinesOfSet(set Object) (machines []*machinev1.Machine) {
	for i := range c.Machines {
		if m := &c.Machines[i]; m.Namespace == set.Namespace && madeBy(set, m.Name) {
			machines = append(machines, m)
		}
	}
	return machines
}

// madeBy goes by the name, which is all that is left of a Machine that has gone.
func madeBy(set Object, machine string) bool {
	suffix, is := strings.CutPrefix(machine, set.Name+"-")
	return is && !strings.Contains(suffix, "-")
}

// setChurning finds a MachineSet whose Machines go, one after another, with the same warning.
func (c *Cluster) setChurning(set Object) *Finding {
	machines := c.machinesOfSet(set)
	if !slices.ContainsFunc(machines, func(m *machinev1.Machine) bool { return m.Status.NodeRef == nil && m.DeletionTimestamp == nil }) {
		return nil
	}
	byReason := map[string][]*clue{}
	for _, k := range c.clues() {
		if k.sort == warned && k.about.Kind == "Machine" && madeBy(set, k.about.Name) && c.machinesByName[k.about] == nil && !strings.Contains(k.label, "Drain") && !strings.Contains(k.label, "Delet") {
			byReason[k.label] = append(byReason[k.label], k)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		gone := byReason[reason]
		last, first := gone[0].last, gone[len(gone)-1].last
		joined := slices.ContainsFunc(machines, func(m *machinev1.Machine) bool { return m.Status.NodeRef != nil && m.CreationTimestamp.After(first) })
		if len(gone) < 3 || joined || last.Sub(first) < machineWarnAfter || c.age(last) >= 2*machineWarnAfter {
			continue
		}
		f := &Finding{
			Severity: Error, Object: set, explains: []topic{{state: machineDown}}, Evidence: []string{gone[0].String()},
			Summary: fmt.Sprintf("New Machines do not join: %d of MachineSet %s have failed and been replaced in the last hour", len(gone), set.Name),
		}
		c.adviseSymptom(f, ofMachine, gone[0].text, "")
		f.advise("Each new Machine meets the same fault. Cure what the program that deletes them reports:")
		f.run(c.kubectl(), "-n", set.Namespace, "get", "events", "--field-selector", "reason="+reason)
		return f
	}
	return nil
}
