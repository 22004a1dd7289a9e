package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var machineDeletingRule = Rule{
	ID: "machine-deleting", Title: "A Machine is stuck in Deleting", check: checkMachineDeleting,
	Page: `Deleting a Machine waits, with no deadline, for its pre-drain hooks, the drain of its node, its pre-terminate
hooks and the cloud, in that order. doctor says which step it is at, and names the hook and its owner, or the pod and
its budget.

The classic case is a dead kubelet. Eviction only marks a pod, and the kubelet must remove it, so on such a node the
pods stay Terminating and OpenShift's drain never ends. Once the instance is really off, skipping the drain is safe.
nodetend stops waiting for such pods by itself.

It is an error after 30 minutes, after 10 with a dead kubelet, and at once if a budget can never allow the drain.
Do not remove the Machine's finalizer: the instance would run on, unknown to the cluster.`,
}

const deleteWarnAfter = 30 * time.Minute

func checkMachineDeleting(c *Cluster) (findings []*Finding) {
	for i := range c.Machines {
		m := &c.Machines[i]
		if m.DeletionTimestamp == nil && phaseOf(m) != machinev1.PhaseDeleting || protocol.Undecodable(m) != "" || waitsForWindow(m) {
			continue
		}
		var since time.Time
		if m.DeletionTimestamp != nil {
			since = m.DeletionTimestamp.Time
		}
		f := c.machineFinding(m, Error, fmt.Sprintf("Machine %s is Deleting%s", m.Name, c.durationSuffix(since)))
		blockers := c.explainDeletion(f, m)
		// On OpenShift a dead kubelet's drain never ends, so there is no more to wait for than a reboot.
		neverDrains := c.drainsDeadNode(m) && (c.TimeInferred || !c.newerThan(since, drainWarnAfter))
		if c.newerThan(since, deleteWarnAfter) && !c.blockedIndefinitely(ptr.Deref(m.Status.NodeRef, corev1.ObjectReference{}).Name, blockers) && !neverDrains {
			f.Severity = Info
			if c.warnIfUndated(f) || len(blockers) > 0 && !c.newerThan(since, drainWarnAfter) {
				f.Severity = Warning
			}
		}
		findings = append(findings, f)
	}
	return findings
}

func pastDrain(m *machinev1.Machine) bool {
	_, skipped := m.Annotations[excludeDrainKey]
	return skipped || m.Status.NodeRef == nil || hasDrainedCondition(m)
}

func hasDrainedCondition(m *machinev1.Machine) bool {
	return slices.ContainsFunc(m.Status.Conditions, func(c machinev1.Condition) bool {
		return c.Type == machinev1.MachineDrained && c.Status == corev1.ConditionTrue
	})
}

func (c *Cluster) drainsDeadNode(m *machinev1.Machine) bool {
	if c.ManagedByNodetend || pastDrain(m) {
		return false
	}
	n := c.Member(m.Status.NodeRef.Name)
	return n != nil && n.Unhealthy == protocol.NotReady
}

func (c *Cluster) explainDeletion(f *Finding, m *machinev1.Machine) []drain.Blocker {
	// Older releases have no Drained condition, and ask the cloud only after the drain.
	asked := slices.ContainsFunc(c.machineEvents(m), func(e *corev1.Event) bool {
		return e.Reason == "FailedDelete" && !isStaleEvent(e, m) && !strings.Contains(e.Message, "drain") && !refusedPod.MatchString(e.Message)
	})
	switch hooks, drained := m.Spec.LifecycleHooks, pastDrain(m) || asked && !c.nodeGone(m); {
	// Under nodetend a hook holds even a drain that will be skipped.
	case len(hooks.PreDrain) > 0 && (!drained || c.ManagedByNodetend && !hasDrainedCondition(m)):
		c.explainHooks(f, m, "pre-drain", hooks.PreDrain)
	case c.lacksSecret(m):
		f.Summary += ": the cloud cannot be asked to delete its instance"
		f.advise("Once the Secret is there, the controller goes on by itself.")
	case !drained && c.nodeGone(m) && len(hooks.PreTerminate) == 0:
		f.Summary += ": its Node " + m.Status.NodeRef.Name + " is gone, so no pod can be the cause"
		c.adviseSymptom(f, ofCloud|ofDeletion, c.machineComplaint(m), "")
		f.advise("See in the cloud whether the instance %s still exists, and what the Machine controller says:", ptr.Deref(m.Spec.ProviderID, m.Name))
		c.adviseMachineLog(f, m)
	case !drained && !c.nodeGone(m):
		return c.explainDeletionDrain(f, m)
	case len(hooks.PreTerminate) > 0:
		c.explainHooks(f, m, "pre-terminate", hooks.PreTerminate)
	default:
		if len(m.Finalizers) > 0 && !slices.Contains(m.Finalizers, machinev1.MachineFinalizer) {
			f.Summary += ": its instance is gone, and it waits for finalizer " + joinFew(m.Finalizers)
			f.advise("Mend the controller that owns the finalizer. Only if that is gone for good, remove the entry:")
			f.run(c.onMachine("edit", m)...)
			break
		}
		if complaint := c.machineComplaint(m); strings.Contains(complaint, "failed to remove finalizer") { // That is the controller's last step.
			f.Summary += ": its instance is gone, and the controller cannot remove its finalizer"
			c.adviseSymptom(f, ofCloud|ofDeletion, complaint, "")
			f.advise("Once the API server takes a change to the Machine, the controller goes on by itself:")
			f.run(c.onMachine("edit", m)...)
			break
		}
		f.Summary += ": its instance has yet to go"
		f.addEvidence("Its finalizers are: %s.", joinFew(m.Finalizers))
		if host := hostOf(m); host != "" {
			f.advise("Its BareMetalHost must be deprovisioned, which takes a BMC that answers. Cure that, or detach or delete the host. Deprovisioning wipes its disks, so first save what they hold:")
			f.run(c.kubectl(), "-n", m.Namespace, "describe", "baremetalhost/"+host)
			break
		}
		c.guardVolumes(f, m)
		if c.adviseSymptom(f, ofCloud|ofDeletion, c.machineComplaint(m), "") == nil {
			f.advise("See what the cloud answers. Credentials and deletion protection are the usual causes:")
		}
		c.adviseMachineLog(f, m)
	}
	return nil
}

// guardVolumes goes before any advice that ends a Machine's instance.
func (c *Cluster) guardVolumes(f *Finding, m *machinev1.Machine) {
	if m.Status.NodeRef == nil {
		return
	}
	if m.Labels[machineRoleLabel] == "master" && m.DeletionTimestamp == nil {
		f.advise("It is of the control plane. First see that the other etcd members are healthy and take a backup, and replace one Machine at a time.")
	}
	var volumes []string
	for i := range c.Attachments {
		if a := &c.Attachments[i]; a.Spec.NodeName == m.Status.NodeRef.Name && a.Status.Attached {
			volumes = append(volumes, volumeOf(a)+" (VolumeAttachment "+a.Name+")")
		}
	}
	if n := c.Node(m.Status.NodeRef.Name); n != nil && len(volumes) == 0 {
		for _, v := range n.Status.VolumesAttached {
			volumes = append(volumes, string(v.Name))
		}
	}
	if len(volumes) > 0 {
		f.addEvidence("Its node still has %s attached: %s.", count(len(volumes), "volume"), joinFew(volumes))
		f.advise("First see in the cloud that its volumes are detached: deleting an instance can destroy the disks that it has.")
	}
}

const excludeDrainKey = "machine.openshift.io/exclude-node-draining"

func (c *Cluster) explainHooks(f *Finding, m *machinev1.Machine, stage string, hooks []machinev1.LifecycleHook) {
	var names []string
	for _, hook := range hooks {
		names = append(names, hook.Name+" (owner "+hook.Owner+")")
	}
	f.Summary += ": it waits for " + stage + " hook " + joinFew(names)
	if strings.Contains(joinFew(names), "EtcdQuorumOperator") {
		for i := range c.Machines {
			if other := &c.Machines[i]; other.Labels[machineRoleLabel] == "master" && other.Status.NodeRef == nil && other.DeletionTimestamp == nil {
				f.addEvidence("Machine %s is to replace it, and has no Node.", other.Name)
				f.blames = append(f.blames, topic{machineDown, other.Name})
			}
		}
		f.advise("etcd releases its hook once a replacement control-plane Machine has joined. Create that first, and do not remove the hook:")
		f.run("oc", "get", "clusteroperator/etcd")
		return
	}
	f.advise("The hook's owner removes it when its work is done. Only if the owner is gone for good, remove the entry from spec.lifecycleHooks:")
	f.run(c.onMachine("edit", m)...)
}

func (c *Cluster) explainDeletionDrain(f *Finding, m *machinev1.Machine) []drain.Blocker {
	node := m.Status.NodeRef.Name
	n := c.Member(node)
	if n != nil && n.Object != nil {
		if answer := protocol.ReadRemoval(n.Object.Annotations).Waiting; answer != "" {
			f.Summary += ": it waits for " + answer
			f.advise("It goes on by itself once the cluster's limits allow:")
			f.run(c.nodetend("status")...)
			return nil
		}
	}
	messages := slices.Clone(f.Evidence)
	for _, line := range slices.Backward(c.Logs) {
		if line.Program == snapshot.MachineController && c.recent(line.Time) && strings.Contains(line.Text, "error when ") && (mentions(line.Text, m.Name) || mentions(line.Text, node)) {
			messages = append(messages, line.Text)
			break
		}
	}
	blockers := c.blockers(node, messages)
	f.Summary += ": node " + node + " is not drained"
	if c.drainsDeadNode(m) {
		f.Summary += ", and is NotReady" + c.durationSuffix(n.ReadyChanged)
		f.addEvidence("Only a running kubelet can confirm that an evicted pod has stopped.")
		c.guardVolumes(f, m)
		f.advise("Make sure in the cloud's console that the instance is stopped. Then let the deletion skip the drain:")
		f.run(c.onMachine("annotate", m, excludeDrainKey+"=")...)
	}
	if complaint := c.machineComplaint(m) + "\n" + strings.Join(f.Evidence, "\n"); len(blockers) == 0 && strings.Contains(strings.ToLower(complaint), "drain not permitted") {
		c.adviseSymptom(f, ofDeletion, "drain not permitted", "")
		for _, other := range c.MembersOf(membership.Master) {
			if other.Cordoned() && other.Name != node {
				f.blames = append(f.blames, topic{nodeStuck, other.Name})
			}
		}
		return nil
	}
	c.explainBlockers(f, node, blockers)
	return blockers
}
