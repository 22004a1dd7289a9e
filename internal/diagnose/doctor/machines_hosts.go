package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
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
