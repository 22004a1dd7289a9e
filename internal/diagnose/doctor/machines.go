package doctor

import (
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/kube/refcheck"
)

const instanceStateKey = "machine.openshift.io/instance-state"

func phaseOf(m *machinev1.Machine) string { return ptr.Deref(m.Status.Phase, "") }

// machineFinding starts a finding with all that the Machine says of itself.
func (c *Cluster) machineFinding(m *machinev1.Machine, severity Severity, summary string) *Finding {
	f := &Finding{Severity: severity, Object: machineObject(m), Summary: summary, blames: c.machineSuspects(m)}
	f.explains = []topic{{machineDown, m.Name}, {state: machineDown}}
	if m.Labels[machineRoleLabel] == "master" {
		f.explains = append(f.explains, topic{state: masterDown})
	}
	if m.Status.NodeRef != nil {
		f.explains = append(f.explains, topic{nodeDown, m.Status.NodeRef.Name}, topic{nodeStuck, m.Status.NodeRef.Name})
		f.addEvidence("Its node is %s.", m.Status.NodeRef.Name)
	}
	if state := m.Annotations[instanceStateKey]; state != "" {
		f.addEvidence("The state of its instance is %s.", state)
	}
	for _, condition := range m.Status.Conditions {
		// Hooks are in place on healthy Machines too, and matter only to a deletion.
		if condition.Status != corev1.ConditionTrue && condition.Message != "" && condition.Reason != machinev1.MachineHookPresent && condition.Type != "Paused" {
			f.addEvidence("%s is %s: %s", condition.Type, condition.Status, condition.Message)
		}
	}
	for _, e := range c.machineEvents(m) {
		if (e.Type == corev1.EventTypeWarning || e.Reason == "DrainRequeued") && !isStaleEvent(e, m) {
			f.addEvidence("Event %s: %s", e.Reason, e.Message)
			break
		}
	}
	for _, condition := range providerConditions(m) {
		if condition.Status == metav1.ConditionFalse || strings.HasSuffix(condition.Reason, "Failed") {
			f.addEvidence("The provider says: %s: %s", condition.Reason, condition.Message)
		}
	}
	if logged := c.machineLogged(m); logged != "" {
		f.addEvidence("The Machine controller logs: %s", logged)
	}
	if !c.lacksSecret(m) {
		c.showNearMisses(f, c.machineComplaint(m), m.Namespace)
	}
	f.dropRepeats()
	return f
}

// hostOf names a Machine's BareMetalHost, if it has one.
func hostOf(m *machinev1.Machine) string {
	_, host, _ := strings.Cut(m.Annotations["metal3.io/BareMetalHost"], "/")
	return host
}

func machineObject(m *machinev1.Machine) Object {
	return Object{Kind: "Machine", Namespace: m.Namespace, Name: m.Name}
}

func machineSecrets(m *machinev1.Machine) []refcheck.Ref {
	return snapshot.SecretsOf(refcheck.Object{Kind: "Machine", Namespace: m.Namespace, Name: m.Name}, "spec.providerSpec", m.Spec.ProviderSpec)
}

// machineComplaint is a Machine's errors, and its controller's about it.
func (c *Cluster) machineComplaint(m *machinev1.Machine) string {
	return strings.TrimSpace(c.machineErrors(m) + "\n" + c.machineLogged(m))
}

// machineLogged is the controller's last error about a Machine that is overdue, and shows no error of a known family itself.
func (c *Cluster) machineLogged(m *machinev1.Machine) string {
	if m.Status.NodeRef != nil && m.DeletionTimestamp == nil || c.newerThan(m.CreationTimestamp.Time, machineWarnAfter) || c.symptomOf(ofMachine|ofCloud|ofDeletion, c.machineErrors(m)) != nil {
		return ""
	}
	if logged := c.loggedAbout(snapshot.MachineController, m.Name); !refusedPod.MatchString(logged) { // Those are read as a drain's.
		return logged
	}
	return ""
}

// machineErrors is every error that a Machine shows, a line for each, without the controller's words for "not yet".
func (c *Cluster) machineErrors(m *machinev1.Machine) string {
	lines := []string{ptr.Deref(m.Status.ErrorMessage, "")}
	for _, condition := range m.Status.Conditions {
		if condition.Status != corev1.ConditionTrue && !slices.Contains([]string{machinev1.MachineHookPresent, machinev1.InstanceNotCreatedReason}, condition.Reason) &&
			condition.Type != "Paused" && condition.Type != machinev1.MachineDrained {
			lines = append(lines, condition.Message)
		}
	}
	for _, condition := range providerConditions(m) {
		if condition.Status == metav1.ConditionFalse || strings.HasSuffix(condition.Reason, "Failed") {
			lines = append(lines, condition.Message)
		}
	}
	for _, e := range c.machineEvents(m) {
		if e.Type == corev1.EventTypeWarning && !isStaleEvent(e, m) {
			lines = append(lines, e.Message)
			break
		}
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// lacksSecret reports whether a Secret is missing that the Machine still needs.
func (c *Cluster) lacksSecret(m *machinev1.Machine) bool { return len(c.missingSecrets(m)) > 0 }

func (c *Cluster) missingSecrets(m *machinev1.Machine) []refcheck.Ref {
	complaint, created := c.machineComplaint(m), m.Spec.ProviderID != nil || m.Status.NodeRef != nil
	return slices.DeleteFunc(machineSecrets(m), func(ref refcheck.Ref) bool {
		spent := created && strings.Contains(ref.Field, "userData") && !complainsOf(complaint, ref)
		return spent || !c.missing(ref, complaint)
	})
}

// machineSuspects are what may keep a Machine from going on, outside the cloud.
func (c *Cluster) machineSuspects(m *machinev1.Machine) (topics []topic) {
	for _, ref := range c.missingSecrets(m) {
		topics = append(topics, topic{referenceBroken, ref.Name})
	}
	if host := hostOf(m); host != "" {
		topics = append(topics, topic{inputFailed, host})
	} else if m.Spec.ProviderID == nil && m.Status.NodeRef == nil {
		topics = append(topics, topic{inputFailed, "baremetalhost"})
	}
	if m.Status.NodeRef == nil && m.Spec.ProviderID == nil {
		topics = append(topics, topic{podsDown, "metal3"}, topic{podsDown, "metal3-baremetal-operator"})
	}
	if topics = append(topics, topic{rollHalted, m.Name}); phaseOf(m) != machinev1.PhaseFailed {
		topics = append(topics, topic{podsDown, string(snapshot.MachineController)})
	}
	return topics
}

// hasAllNodes takes a dump to have them all if it has as many as its pools count.
func (c *Cluster) hasAllNodes() bool {
	short := func(pool mcfgv1.MachineConfigPool) bool {
		return int(pool.Status.MachineCount) > len(c.MembersOf(pool.Name))
	}
	return c.HasAll("Node") || len(c.Nodes) > 0 && !c.Damaged && !slices.ContainsFunc(c.Pools, short)
}

// nodeGone reports whether a Machine's Node is known not to exist.
func (c *Cluster) nodeGone(m *machinev1.Machine) bool {
	if m.Status.NodeRef == nil || c.Node(m.Status.NodeRef.Name) != nil {
		return false
	}
	// Where no Machine has its Node, the names were more likely anonymised.
	hasMachine := func(n *Node) bool { return c.machines[n.Name] != nil }
	return c.HasAll("Node") || c.hasAllNodes() && (m.DeletionTimestamp != nil || len(c.Pools) > 0 && (len(c.Machines) == 1 || slices.ContainsFunc(c.Members, hasMachine)))
}

// isStaleEvent is an event from a stage that the Machine has left behind.
func isStaleEvent(e *corev1.Event, m *machinev1.Machine) bool {
	return e.Reason == "FailedCreate" && m.Status.NodeRef != nil || m.DeletionTimestamp != nil && snapshot.EventTime(e).Before(m.DeletionTimestamp.Time)
}

// warnIfUndated adds a warning to a finding whose age is only a lower bound, and reports whether it did.
func (c *Cluster) warnIfUndated(f *Finding) bool {
	if c.TimeInferred {
		f.addEvidence("The input does not say when it was saved, so this may have lasted much longer.")
	}
	return c.TimeInferred
}

// machineEvents lists the recent ones, the newest first. Those of Insights name their Machine in the message alone.
func (c *Cluster) machineEvents(m *machinev1.Machine) []*corev1.Event {
	return slices.DeleteFunc(slices.Concat(c.EventsOf("Machine", m.Name), c.EventsOf("", "")), func(e *corev1.Event) bool {
		return !c.recent(snapshot.EventTime(e)) || e.InvolvedObject.Name == "" && !mentions(e.Message, m.Name)
	})
}

// onMachine is a command about a Machine. The group is spelt out, since Cluster API has Machines too.
func (c *Cluster) onMachine(verb string, m *machinev1.Machine, more ...string) []string {
	return append([]string{c.kubectl(), "-n", m.Namespace, verb, "machine.machine.openshift.io/" + m.Name}, more...)
}

func (c *Cluster) adviseMachineLog(f *Finding, m *machinev1.Machine) {
	f.run(c.onMachine("describe", m)...)
	if !c.ManagedByNodetend {
		f.run("oc", "-n", m.Namespace, "logs", "deployment/machine-api-controllers", "-c", "machine-controller", "--tail=200")
	}
}
