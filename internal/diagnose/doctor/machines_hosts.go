package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/nodetend/nodetend/internal/rollout/membership"
)

// These look for the host behind a Machine that has no Node.

// showFreeHosts counts the BareMetalHosts by their state, for a Machine that has been given none.
func (c *Cluster) showFreeHosts(f *Finding, m *machinev1.Machine) {
	states := map[string]int{}
	for i := range c.Others {
		if state, _ := c.Others[i].HostState(); state != "" && c.Others[i].Namespace == m.Namespace {
			states[state]++
		}
	}
	if len(states) == 0 || hostOf(m) != "" || f.Severity == Info {
		return
	}
	var counts []string
	for _, state := range slices.Sorted(maps.Keys(states)) {
		counts = append(counts, fmt.Sprintf("%d %s", states[state], state))
	}
	if states["available"]+states["ready"] > 0 {
		f.addEvidence("It has no BareMetalHost, though some are free: %s.", joinFew(counts))
		f.advise("See that a free host has the labels of its hostSelector, no error, and no consumerRef left from an earlier Machine.")
		return
	}
	f.addEvidence("It has no BareMetalHost, and none is available: %s.", joinFew(counts))
	f.advise("Add a host, or cure one that has not become available. Or mark this Machine with machine.openshift.io/delete-machine, and scale its MachineSet back.")
}

// gatherStrangers lists the complaints in the journals of hosts that are no Node, the newest first.
func (c *Cluster) gatherStrangers() []*clue {
	return newestFirst(slices.DeleteFunc(c.complaints(), func(k *clue) bool { return k.sort != logged || k.about.Kind != "Node" || c.Member(k.node) != nil }))
}

// strangerScores weighs the newest of those that fit.
func (c *Cluster) strangerScores(fits func(*clue) bool) map[*clue]int {
	scores, all := map[*clue]int{}, c.strangers()
	for _, k := range all[:min(len(all), 10*maxPerHandle)] {
		if !fits(k) {
			continue
		}
		if scores[k] = c.weight(k); !k.faint {
			scores[k]++
		}
	}
	return scores
}

// explainByJournal quotes a journal that may be a Machine's: it is from its lifetime, and has its name or that of no Machine. It reports whether there is one.
func (c *Cluster) explainByJournal(f *Finding, m *machinev1.Machine) bool {
	clues := ranked(c.strangerScores(func(k *clue) bool {
		ofAnother := func(other machinev1.Machine) bool { return resembles(&other, k.node) }
		return !k.last.Before(m.CreationTimestamp.Time) && (resembles(m, k.node) || !slices.ContainsFunc(c.Machines, ofAnother))
	}), 1)
	if len(clues) == 0 {
		return false
	}
	f.addEvidence("The dump has a journal of %s, which is no Node, and may be this Machine.", clues[0].node)
	said := vocabulary{}
	for _, k := range clues[:min(len(clues), maxQuoted)] {
		if said.isNews(k.text) {
			said.learn(k.text)
			f.Evidence = append(f.Evidence, k.String())
		}
	}
	pool := membership.Worker
	if role := m.Labels[machineRoleLabel]; c.Pool(role) != nil {
		pool = role
	}
	origins := c.ownersOnly(c.followLeads(f, clues[0].text, pool, ""))
	f.advise("If that journal is this Machine's, cure what it reports.")
	// The cluster has rendered and served that config, so it is the reader that is too old.
	if s := c.symptomOf(ofNode|ofKubelet, clues[0].text); s != nil && s.name == "ignition-version" {
		f.Symptom, f.cured = s.name, true
		f.advise("The programs of its boot image are too old for the Ignition version that the cluster serves; the MachineConfigs need no change. Let any update of its pool finish, give its MachineSet a boot image of this release, and replace the Machine.")
		return true
	}
	s := c.adviseSymptom(f, ofNode|ofKubelet, clues[0].text, "")
	if len(origins) == 0 {
		origins = c.followSymptom(f, s, pool)
	}
	if len(origins) > 0 {
		f.advise("If the config is at fault, correct it, and replace the Machine:")
		c.adviseEdits(f, origins)
	} else if f.Symptom == "os-update" {
		f.advise("A first boot runs the programs of the boot image. If they are what fails, give its MachineSet a boot image of this release, and replace the Machine.")
	}
	return true
}

// showOddName compares the name of a node that the cloud controller has not found with its Machine's DNS name, or else with its peers' names.
func (c *Cluster) showOddName(f *Finding, n *Node) {
	var wanted, peer string
	for i := range c.Machines {
		if m := &c.Machines[i]; resembles(m, n.Name) {
			for _, a := range m.Status.Addresses {
				if a.Address != n.Name && sameHost(n.Name, a.Address) {
					wanted = cmp.Or(wanted, a.Address)
				}
			}
		}
	}
	_, domain, _ := strings.Cut(n.Name, ".")
	for _, other := range c.Members {
		if other == n || other.Object == nil || other.Object.Spec.ProviderID == "" {
			continue
		}
		if _, its, _ := strings.Cut(other.Name, "."); its == domain { // Such a name works here.
			return
		}
		peer = other.Name
	}
	switch {
	case wanted != "":
		f.addEvidence("Its name is not its instance's DNS name, %s, by which a cloud controller may look it up.", wanted)
	case peer != "":
		f.addEvidence("Its name has another domain than those of the nodes that the cloud controller has found, such as %s.", peer)
	default:
		return
	}
	f.advise("Give the host the name that the cloud knows (its domain comes from DHCP), or give its kubelet a provider ID, and have it register again or replace it. Leave the taint alone.")
}
