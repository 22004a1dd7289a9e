package doctor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var machineProvisioningRule = Rule{
	ID: "machine-provisioning", Title: "A Machine does not become a Node", check: checkMachineProvisioning,
	Page: `In Provisioning the cloud has not made the instance: quota, capacity and credentials are the usual causes, and
the controller retries for ever. In Provisioned the instance runs but no Node has joined: its first boot cannot fetch
its config (see first-boot-unknown-pool), or its certificate request is not approved (see csr-pending). A Machine with
no phase has not been seen by any controller.

It is a warning after 15 minutes and, if the Machine has a phase or an owner, an error after 30. One that shows an error is a warning
at once, and an error after 15; one that is invalid is an error at once. Saved objects that do not say
when they were saved give at least a warning.`,
}

const machineWarnAfter = 15 * time.Minute

func checkMachineProvisioning(c *Cluster) (findings []*Finding) {
	for i := range c.Machines {
		m := &c.Machines[i]
		phase, born := phaseOf(m), m.CreationTimestamp.Time
		starting := slices.Contains([]string{"", machinev1.PhaseProvisioning, machinev1.PhaseProvisioned}, phase)
		if !starting || protocol.Undecodable(m) != "" || m.DeletionTimestamp != nil || m.Status.NodeRef != nil || phase == "" && born.IsZero() {
			continue
		}
		f := c.machineFinding(m, Error, fmt.Sprintf("Machine %s is %s%s, and has no Node", m.Name, cmp.Or(phase, "without a phase"), c.durationSuffix(born)))
		f.similar = phase + m.Labels["machine.openshift.io/cluster-api-machineset"]
		complaint := c.machineComplaint(m)
		invalid := strings.Contains(complaint, "machine validation failed")
		switch {
		case invalid: // No controller acts on it until it is corrected.
		case complaint != "" && (!c.ManagedByNodetend || c.lacksSecret(m)): // Waiting does not cure an error.
			if c.newerThan(born, machineWarnAfter) {
				f.Severity = Warning
			}
		case c.hostAtWork(m), c.newerThan(born, machineWarnAfter) && !c.warnIfUndated(f):
			f.Severity = Info
		case c.newerThan(born, 30*time.Minute) || phase == "" && metav1.GetControllerOfNoCopy(m) == nil: // Installs without a provider leave such Machines behind.
			f.Severity = Warning
		}
		if n := c.unlinkedNode(m); n != nil && phase == machinev1.PhaseProvisioned {
			c.explainUnlinked(f, m, n)
		} else if state := stoppedState(m); state != "" && f.Severity != Info {
			f.Summary, f.similar = f.Summary+": its instance is "+state, f.similar+state
			c.adviseSymptom(f, ofMachine, complaint, "")
			c.guardVolumes(f, m)
			f.advise("The instance was made, and does not run. Power it on in the cloud, which says why if it cannot; or delete the Machine, to have another made:")
			f.run(c.onMachine("delete", m)...)
		} else if phase == machinev1.PhaseProvisioned {
			if f.Severity != Info {
				c.showSpec(f, m, complaint)
				c.adviseSymptom(f, ofMachine, complaint, "")
			}
			for _, address := range m.Status.Addresses {
				f.blames = append(f.blames, topic{nodeUnapproved, address.Address})
			}
			f.blames = append(f.blames, topic{nodeUnapproved, m.Name}, topic{state: poolUnserved}, topic{state: strangerUnapproved}, topic{podsDown, string(snapshot.ConfigServer)})
			if address := c.fetchedConfig(m); f.Severity != Info && c.explainByJournal(f, m) {
				f.similar += "journal"
			} else if address != "" && c.keepsFetching(f, m, address) {
				f.similar += "refetched"
			} else if address != "" {
				f.similar += "fetched"
				f.addEvidence("It fetched its config from %s, so it boots and reaches the cluster. It stops after Ignition.", address)
				f.advise("If it has filed no certificate request, its first OS update or its kubelet fails. Their journals say why: it may be a pull from the registry, an extension, a unit, or a boot image that is too old for this release:")
				f.run("ssh", "core@"+address, "sudo", "journalctl", "-u", "machine-config-daemon-pull", "-u", "machine-config-daemon-firstboot", "-u", "ostree-finalize-staged", "-u", "kubelet")
			} else if f.Severity != Info && c.strangersFetch(f, m) {
				f.similar += "strangers"
			} else {
				f.advise("The instance exists. Read its console in the cloud for Ignition's errors: it must get an address, resolve and reach the config server, and trust the CA in its user data. Then look for its certificate request:")
			}
			if !strings.HasSuffix(f.similar, "journal") && !strings.HasSuffix(f.similar, "refetched") { // Those have no kubelet yet.
				f.run(c.kubectl(), "get", "csr")
			}
		} else if c.lacksSecret(m) {
			f.advise("The cloud was never asked. Once the Secret is there, the controller goes on by itself.")
		} else if invalid {
			f.advise("The cloud was never asked. Correct what it names, in its MachineSet's template too if it has one:")
			f.run(c.onMachine("edit", m)...)
		} else if phase == "" && complaint == "" {
			f.advise("No controller has taken it up. See that the Machine controller runs:")
			c.adviseMachineLog(f, m)
		} else {
			s := c.adviseSymptom(f, ofMachine, complaint, "")
			if complaint != "" && (s == nil || s.inConfig) {
				c.showSpec(f, m, complaint)
				c.adviseTemplate(f, m)
			}
			c.showFreeHosts(f, m)
			f.advise("The instance has not been created. Once the cause is cured, the controller goes on by itself:")
			c.adviseMachineLog(f, m)
		}
		findings = append(findings, f)
	}
	return findings
}

// unlinkedNode is the Node that seems to be a Machine's, though neither names the other.
func (c *Cluster) unlinkedNode(m *machinev1.Machine) *Node {
	for _, n := range c.Members {
		if n.Object != nil && c.machines[n.Name] == nil && (resembles(m, n.Name) || m.Spec.ProviderID != nil && *m.Spec.ProviderID != "" && *m.Spec.ProviderID == n.Object.Spec.ProviderID) {
			return n
		}
	}
	// With nothing to go by, it is a Node that has no Machine, and joined soon after this one was made.
	for _, n := range c.Members {
		if n.Object != nil && c.machines[n.Name] == nil && len(m.Status.Addresses) == 0 && n.Object.Spec.ProviderID == "" && c.joinedAfter(n, m) {
			return n
		}
	}
	return nil
}

// joinedAfter reports whether a Node joined soon after a Machine was made, and is not another Machine's by its name.
func (c *Cluster) joinedAfter(n *Node, m *machinev1.Machine) bool {
	wait := n.Object.CreationTimestamp.Sub(m.CreationTimestamp.Time)
	return wait > 0 && wait < 2*time.Hour && !slices.ContainsFunc(c.Machines, func(other machinev1.Machine) bool { return resembles(&other, n.Name) })
}

// fetchedConfig is the address from which a Machine asked OpenShift's server for its config, if it did and met no error.
func (c *Cluster) fetchedConfig(m *machinev1.Machine) (address string) {
	for _, line := range c.Logs {
		if line.Program != snapshot.ConfigServer || line.Time.Before(m.CreationTimestamp.Time) {
			continue
		}
		if !strings.Contains(line.Text, "requested by") && !strings.Contains(line.Text, "TLS handshake") {
			address = ""
		}
		for _, a := range m.Status.Addresses {
			if a.Type == corev1.NodeInternalIP && strings.Contains(line.Text, "requested by") && mentions(line.Text, a.Address) {
				address = a.Address
			}
		}
	}
	return address
}

// keepsFetching explains a host that asks for its config again and again. Ignition asks once if it can use the answer.
func (c *Cluster) keepsFetching(f *Finding, m *machinev1.Machine, address string) bool {
	var asked []snapshot.LogLine
	for _, line := range c.Logs {
		if line.Program == snapshot.ConfigServer && !line.Time.Before(m.CreationTimestamp.Time) && strings.Contains(line.Text, "requested by") && mentions(line.Text, address) {
			asked = append(asked, line)
		}
	}
	if len(asked) < 3 || asked[len(asked)-1].Time.Sub(asked[0].Time).Abs() < 5*time.Minute {
		return false
	}
	f.addEvidence("It has asked for its config %s, so it reaches the cluster, and does not get past Ignition. The server logs: %s", count(len(asked), "time"), asked[len(asked)-1].Text)
	f.advise("Its console says why Ignition fails. Most often its boot image is too old for the config that this release serves: then name the present boot image in its providerSpec.")
	c.adviseTemplate(f, m)
	return true
}

var requester = regexp.MustCompile(`requested by (?:address:)?"?\[?([\da-f.:]+)\]?:\d+`)

// strangersFetch explains a Machine without an address by hosts that are no Nodes, and keep asking for their config.
func (c *Cluster) strangersFetch(f *Finding, m *machinev1.Machine) bool {
	if slices.ContainsFunc(m.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP }) {
		return false
	}
	asked := map[string]int{}
	for _, line := range c.Logs {
		if by := requester.FindStringSubmatch(line.Text); by != nil && line.Program == snapshot.ConfigServer && !line.Time.Before(m.CreationTimestamp.Time) {
			asked[by[1]]++
		}
	}
	maps.DeleteFunc(asked, func(address string, times int) bool {
		return times < 3 || slices.ContainsFunc(c.Nodes, func(n corev1.Node) bool { return hasAddress(n.Status.Addresses, address) })
	})
	if len(asked) == 0 {
		return false
	}
	f.addEvidence("Hosts that are no Nodes (%s) reach the config server, and keep asking for their config. This Machine has no address, and may be one.", joinFew(slices.Sorted(maps.Keys(asked))))
	f.advise("They do not get the whole answer in time, or cannot use it; their consoles say which. If the server fails to write its response, see that it and the API server are not starved, and look at the load balancer's timeout and the MTU. Otherwise the boot image may be too old.")
	return true
}

// hostAtWork reports whether a Machine's BareMetalHost is at a step that takes its time, and has no error.
func (c *Cluster) hostAtWork(m *machinev1.Machine) bool {
	return c.newerThan(m.CreationTimestamp.Time, time.Hour) && slices.ContainsFunc(c.Others, func(host snapshot.Conditioned) bool {
		if host.Name != hostOf(m) || host.Status.ErrorMessage != "" {
			return false
		}
		state, _ := host.HostState()
		return slices.Contains(passingHostStates, state)
	})
}

func (c *Cluster) explainUnlinked(f *Finding, m *machinev1.Machine, n *Node) {
	f.Summary = fmt.Sprintf("Machine %s is Provisioned%s: node %s seems to be its own, and is not linked to it", m.Name, c.durationSuffix(m.CreationTimestamp.Time), n.Name)
	f.similar = "unlinked" // The provider is the same for every set.
	f.explains, f.blames = append(f.explains, topic{nodeUnlinked, n.Name}), append(f.blames, topic{nodeUninitialized, n.Name})
	f.addEvidence("The Machine has provider ID %s and addresses %s; the Node has %s and %s.",
		cmp.Or(ptr.Deref(m.Spec.ProviderID, ""), "none"), listAddresses(m.Status.Addresses), cmp.Or(n.Object.Spec.ProviderID, "none"), listAddresses(n.Object.Status.Addresses))
	f.advise("The two are linked by their provider ID, or else by an internal IP address. Cure whatever leaves those out or makes them differ; a Machine's addresses come from the guest's agent, or from a host's inspection.")
	c.adviseMachineLog(f, m)
	f.advise("Until then the node's certificate requests need approval by hand:")
	f.run(c.kubectl(), "get", "csr")
}

func providerConditions(m *machinev1.Machine) []metav1.Condition {
	var status struct {
		Conditions []metav1.Condition `json:"conditions"`
	}
	if m.Status.ProviderStatus == nil || json.Unmarshal(m.Status.ProviderStatus.Raw, &status) != nil {
		return nil
	}
	return status.Conditions
}
