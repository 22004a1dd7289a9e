package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machine/conditions"
	"github.com/nodetend/nodetend/internal/rollout"
)

var conditionRule = Rule{
	ID: "condition-failing", Title: "An object has a failing condition that no other rule knows", check: checkConditions,
	Page: `doctor drops nothing that it does not understand. A condition fails if its type names a fault and is True, such as
Degraded, Failing or MemoryPressure, or names a virtue and is False, such as Ready or ReleaseAccepted. Its wording does not matter.

That holds for nodes, Machines, MachineSets and their health checks, MachineConfigNodes, the ControllerConfig, OS builds,
pinned image sets, bare-metal hosts, credentials and certificate requests and the ClusterVersion, for what a must-gather has
of NMState, SR-IOV, node tuning and Cluster API, and for objects of any kind among the files that you name. doctor passes the message on.`,
}

// witness gathers the failing conditions of one object.
type witness struct {
	object Object
	// resource is what kubectl calls its kind.
	resource string
	types    []string
	lines    []string
	since    time.Time
}

func (w *witness) hear(kind, status, reason, message string, since time.Time) {
	if snapshot.Fails(kind, status) {
		w.note(kind, status, reason, message, since)
	}
}

func (w *witness) note(kind, status, reason, message string, since time.Time) {
	if len(w.types) == 0 {
		w.since = since
	}
	w.types = append(w.types, kind+"="+status)
	w.lines = append(w.lines, strings.Join(slices.DeleteFunc([]string{kind + " is " + status, reason, message}, func(part string) bool { return part == "" }), ": "))
}

func (w *witness) noteError(message string) {
	if message != "" {
		w.types, w.lines = append(w.types, "an error"), append(w.lines, message)
	}
}

// testimony is nil for an object with nothing to say.
func (c *Cluster) testimony(w *witness, severity Severity, by speaker) *Finding {
	if len(w.types) == 0 {
		return nil
	}
	f := &Finding{
		Severity: severity, Object: w.object, Evidence: w.lines, similar: w.object.Kind + strings.Join(w.types, " "),
		Summary: fmt.Sprintf("%s %s reports %s%s", w.object.Kind, w.object.Name, joinFew(w.types), c.durationSuffix(w.since)),
	}
	said, node := strings.Join(w.lines, "\n"), ""
	if n := c.Member(w.object.Name); n != nil && by&(ofNode|ofKubelet) != 0 {
		node = n.Name
		c.followLeads(f, said, n.Pool, n.Desired)
	}
	c.showNearMisses(f, said, w.object.Namespace)
	if c.adviseSymptom(f, by, said, node) == nil {
		adviseNamedObjects(c, f, redact(said), node)
	}
	words := []string{c.kubectl(), "describe", cmp.Or(w.resource, strings.ToLower(w.object.Kind)) + "/" + w.object.Name}
	if w.object.Namespace != "" {
		words = append(words, "-n", w.object.Namespace)
	}
	if !f.runs(words...) {
		f.lookFurther("For the detail:")
		f.run(words...)
	}
	return f
}

func checkConditions(c *Cluster) (findings []*Finding) {
	for _, n := range c.Members {
		findings = append(findings, c.nodeConditions(n))
	}
	for i := range c.ConfigNodes {
		findings = append(findings, c.configNodeConditions(&c.ConfigNodes[i]))
	}
	for i := range c.Machines {
		findings = append(findings, c.machineConditions(&c.Machines[i]))
	}
	for i := range c.MachineSets {
		findings = append(findings, c.machineSetConditions(&c.MachineSets[i]))
	}
	for i := range c.Versions {
		findings = append(findings, c.versionConditions(&c.Versions[i]))
	}
	for i := range c.ClusterPolicies {
		findings = append(findings, c.policyConditions(&c.ClusterPolicies[i]))
	}
	for i := range c.Others {
		findings = append(findings, c.otherConditions(&c.Others[i]))
	}
	return slices.DeleteFunc(append(findings, c.requestConditions()...), func(f *Finding) bool { return f == nil })
}

func (c *Cluster) nodeConditions(n *Node) *Finding {
	if n.Object == nil || n.Unhealthy != "" { // node-not-ready has all its conditions.
		return nil
	}
	w := &witness{object: n.object()}
	for _, condition := range n.Object.Status.Conditions {
		w.hear(string(condition.Type), string(condition.Status), condition.Reason, condition.Message, condition.LastTransitionTime.Time)
	}
	return c.testimony(w, c.onceItLasts(w.since), ofKubelet)
}

// onceItLasts is the severity of a fault that may yet pass.
func (c *Cluster) onceItLasts(since time.Time) Severity {
	if c.age(since) >= lingersAfter {
		return Error
	}
	return Warning
}

func (c *Cluster) configNodeConditions(node *mcfgv1.MachineConfigNode) *Finding {
	w, n := &witness{object: Object{Kind: "MachineConfigNode", Name: node.Name}}, c.Member(node.Name)
	for _, condition := range node.Status.Conditions {
		// The Node's own annotations tell the same, and sooner.
		if n == nil || !c.ManagedByNodetend && condition.Type != string(mcfgv1.MachineConfigNodeNodeDegraded) {
			w.hear(condition.Type, string(condition.Status), condition.Reason, condition.Message, condition.LastTransitionTime.Time)
		}
	}
	f := c.testimony(w, Error, ofNode)
	if f != nil {
		f.explains = []topic{{inputFailed, node.Spec.Pool.Name}, {nodeStuck, node.Name}}
		f.blames = []topic{{pinUnfetched, node.Name}}
	}
	return f
}

// machineConditions is for a Machine that has its Node. The other phases have rules of their own.
func (c *Cluster) machineConditions(m *machinev1.Machine) *Finding {
	if m.DeletionTimestamp != nil || phaseOf(m) == machinev1.PhaseFailed || phaseOf(m) == machinev1.PhaseDeleting || m.Status.NodeRef == nil && phaseOf(m) != machinev1.PhaseRunning {
		return nil
	}
	w := &witness{object: machineObject(m), resource: "machine.machine.openshift.io"}
	for _, condition := range m.Status.Conditions {
		if condition.Status != corev1.ConditionTrue && condition.Reason != machinev1.MachineHookPresent && condition.Type != conditions.Paused && condition.Type != conditions.TrialPassed && !snapshot.NamesFault(string(condition.Type)) {
			w.note(string(condition.Type), string(condition.Status), condition.Reason, condition.Message, condition.LastTransitionTime.Time)
		} else if condition.Status == corev1.ConditionTrue {
			w.hear(string(condition.Type), string(condition.Status), condition.Reason, condition.Message, condition.LastTransitionTime.Time)
		}
	}
	w.noteError(ptr.Deref(m.Status.ErrorMessage, ""))
	if c.nodeGone(m) {
		w.noteError("Its Node " + m.Status.NodeRef.Name + " is gone. A kubelet registers again when it is restarted; if the instance is gone too, delete the Machine.")
	}
	severity := c.onceItLasts(w.since)
	if m.Status.ErrorMessage != nil || c.nodeGone(m) && !c.TimeInferred {
		severity = Error
	}
	f := c.testimony(w, severity, ofMachine)
	if f != nil {
		f.blames, f.explains = append(c.machineSuspects(m), topic{nodeUnapproved, m.Name}), []topic{{machineDown, m.Name}}
	}
	return f
}

func (c *Cluster) machineSetConditions(set *machinev1.MachineSet) *Finding {
	w := &witness{object: Object{Kind: "MachineSet", Namespace: set.Namespace, Name: set.Name}, resource: "machineset.machine.openshift.io"}
	for _, condition := range set.Status.Conditions {
		w.hear(string(condition.Type), string(condition.Status), condition.Reason, condition.Message, condition.LastTransitionTime.Time)
	}
	w.noteError(ptr.Deref(set.Status.ErrorMessage, ""))
	severity, wanted := Error, ptr.Deref(set.Spec.Replicas, 0)
	short := len(w.types) == 0 && set.Status.Replicas < wanted && (c.TimeInferred || !c.newerThan(set.CreationTimestamp.Time, time.Minute))
	if short {
		severity, w.types = Warning, []string{"too few Machines"}
	}
	for _, e := range c.EventsOf("MachineSet", set.Name) {
		if e.Type == corev1.EventTypeWarning && c.recent(snapshot.EventTime(e)) && len(w.types) > 0 {
			severity, w.lines = Error, append(w.lines, "Event "+e.Reason+": "+e.Message)
			break
		}
	}
	if len(w.types) == 0 {
		return nil
	}
	// The controller names the Machine that it could not make, whose name begins with the set's.
	if logged := c.lastComplaint(func(said snapshot.Complaint) bool {
		return said.Namespace == set.Namespace && c.recent(said.Last) && slices.ContainsFunc(wordsOf(said.Text), func(word string) bool {
			return word == set.Name || strings.HasPrefix(word, set.Name+"-") && c.machinesByName[Object{"Machine", set.Namespace, word}] == nil
		})
	}); logged != "" {
		severity, w.lines = Error, append(w.lines, "Its controller logs: "+logged)
	} else if logged = c.lastComplaint(func(said snapshot.Complaint) bool { // It may fail before it comes to any one set.
		return said.Namespace == set.Namespace && c.recent(said.Last) && said.Count >= 3 && strings.Contains(said.Text, "MachineSet")
	}); logged != "" {
		severity, w.lines = Error, append(w.lines, "Its controller logs: "+logged)
	}
	if short && set.Status.Replicas == 0 && set.Status.ObservedGeneration == 0 && c.age(set.CreationTimestamp.Time) >= lingersAfter {
		severity = Error
	}
	f := c.testimony(w, severity, ofMachine)
	if short {
		f.Summary = fmt.Sprintf("MachineSet %s has made %d of its %s", set.Name, set.Status.Replicas, count(int(wanted), "Machine"))
	}
	f.blames, f.explains = []topic{{podsDown, string(snapshot.MachineController)}}, []topic{{state: machineDown}}
	return f
}

func (c *Cluster) versionConditions(version *configv1.ClusterVersion) *Finding {
	w, severity := &witness{object: Object{Kind: "ClusterVersion", Name: version.Name}}, Error
	for _, condition := range version.Status.Conditions {
		// Failing has its own rule, and a cluster is not Available until its installation has finished.
		if condition.Type != versionFailing && condition.Type != configv1.OperatorAvailable {
			w.hear(string(condition.Type), string(condition.Status), condition.Reason, condition.Message, condition.LastTransitionTime.Time)
		}
	}
	// Without a channel, or cut off by design, a cluster is well though it learns of no updates.
	if updates, cannot := conditionWithStatus(version.Status.Conditions, configv1.RetrievedUpdates, configv1.ConditionFalse); cannot && len(w.types) == 0 && updates.Reason == "RemoteFailed" {
		severity = Warning
		w.note(string(updates.Type), string(updates.Status), updates.Reason, updates.Message, updates.LastTransitionTime.Time)
	}
	if blocked, is := conditionWithStatus(version.Status.Conditions, configv1.OperatorUpgradeable, configv1.ConditionFalse); is && len(w.types) == 0 && !namedOperatorsBlock(blocked.Message) {
		severity = Warning
		w.note(string(blocked.Type), string(blocked.Status), blocked.Reason, blocked.Message, blocked.LastTransitionTime.Time)
	}
	f := c.testimony(w, severity, ofOperator)
	if f != nil {
		f.blames = []topic{{podsDown, "openshift-cluster-version"}}
	}
	return f
}

// namedOperatorsBlock reports whether the ClusterVersion only repeats what operators say, or that an upgrade is under way.
func namedOperatorsBlock(message string) bool {
	return strings.Contains(strings.ToLower(message), "cluster operator") || strings.Contains(message, "in progress")
}

// policyConditions leaves out a stall that is a pool's, which the policy only repeats.
func (c *Cluster) policyConditions(policy *v1alpha1.ClusterPolicy) *Finding {
	w := &witness{object: Object{Kind: "ClusterPolicy", Name: policy.Name}}
	stalled := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionStalled)
	if stalled != nil && !slices.ContainsFunc(c.steps, func(step *rollout.PoolStep) bool {
		return string(rollout.ProgressOf(step.Status).Reason) == stalled.Reason
	}) {
		w.hear(stalled.Type, string(stalled.Status), stalled.Reason, stalled.Message, stalled.LastTransitionTime.Time)
	}
	return c.testimony(w, Warning, ofOperator)
}

// passingHostStates are those in which a BareMetalHost does not stay.
var passingHostStates = []string{"registering", "inspecting", "preparing", "provisioning", "deprovisioning", "deleting"}

func (c *Cluster) otherConditions(o *snapshot.Conditioned) *Finding {
	const poolLabel = "machineconfiguration.openshift.io/target-machine-config-pool"
	pool := o.Labels[poolLabel]
	superseded := o.Kind == "MachineOSBuild" && slices.ContainsFunc(c.Others, func(other snapshot.Conditioned) bool {
		return other.Kind == o.Kind && other.Labels[poolLabel] == pool && other.Spec.OSConfig == o.Spec.OSConfig && other.CreationTimestamp.After(o.CreationTimestamp.Time)
	})
	group := schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).Group
	if superseded || o.IsWorkload() || group == "kubevirt.io" && o.Kind != "KubeVirt" { // A virtual machine matters once it holds a drain up.
		return nil
	}
	if o.Kind == "PinnedImageSet" {
		if f := c.pinUnfetched(o); f != nil {
			return f
		}
	}
	w := &witness{object: Object{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}, resource: strings.TrimSuffix(strings.ToLower(o.Kind)+"."+group, ".")}
	for _, condition := range o.Status.Conditions {
		w.hear(condition.Type, condition.Status, condition.Reason, condition.Message, condition.Since())
	}
	w.noteError(cmp.Or(o.Status.ErrorMessage, o.Status.SyncError))
	state, since := o.HostState()
	stuck := len(w.types) == 0 && slices.Contains(passingHostStates, state) && c.age(since) >= time.Hour
	if stuck {
		w.note("provisioning.state", state, "", "that step takes minutes", since)
	}
	severity := Warning
	switch {
	case group == mcfgv1.GroupName || o.Status.ErrorMessage != "" || o.Status.SyncError != "" || stuck:
		severity = Error
	case snapshot.Neighbour(group) && c.newerThan(w.since, machineWarnAfter): // Nothing is ready while it starts.
		return nil
	case tendingGroup.MatchString(group):
		severity = c.onceItLasts(w.since)
	}
	by := ofOperator
	if o.Kind == "CredentialsRequest" {
		by = ofCloud
	} else if strings.HasSuffix(group, "cluster.x-k8s.io") {
		by = ofMachine
	}
	if o.Kind == "MachineOSBuild" && len(w.types) > 0 {
		if logged := c.lastComplaint(func(said snapshot.Complaint) bool { return strings.Contains(said.Pod, o.Name) }); logged != "" {
			w.lines = append(w.lines, "Its pod logs: "+logged)
		}
	}
	f := c.testimony(w, severity, by)
	if f == nil {
		return nil
	}
	f.explains = []topic{{inputFailed, strings.ToLower(o.Kind)}, {inputFailed, o.Name}, {inputFailed, cmp.Or(pool, o.Name)}}
	switch {
	case strings.HasPrefix(group, "machine."): // A health check or a set only counts its Machines.
		f.blames = []topic{{state: masterDown}, {state: machineDown}}
		for _, n := range c.Members {
			if n.Unhealthy != "" && o.Kind == "MachineHealthCheck" {
				f.blames = append(f.blames, topic{nodeDown, n.Name})
			}
		}
	case o.Kind == "MachineOSBuild":
		c.adviseBuild(f, o)
	case o.Kind == "BareMetalHost":
		f.adviseFirst(func() { c.adviseHost(f) })
		f.blames = []topic{{podsDown, "metal3"}}
	case o.Kind == "CredentialsRequest":
		f.addEvidence("It is to make Secret %s.", o.Spec.SecretRef.Name)
		f.errors = nil // The classes of errors do not know a cloud's policies.
		f.adviseFirst(func() {
			f.advise("The operator asks the cloud with the cluster's root credentials. Lift what stops it there, or make the Secret by hand in mode Manual.")
		})
		f.explains = append(f.explains, topic{referenceBroken, o.Spec.SecretRef.Name}, topic{secretUnmade, o.Spec.SecretRef.Name}, topic{podsDown, o.Namespace})
	case snapshot.Neighbour(group):
		if snapshot.Platform(o.Namespace) {
			f.explains = append(f.explains, topic{podsDown, o.Namespace})
		}
		if n := c.Member(o.Name); n != nil { // One for a node has its name.
			f.blames = []topic{{nodeDown, n.Name}}
		}
	}
	return f
}

// tendingGroup matches the APIs of other programs without which a node or a Machine does not work.
var tendingGroup = regexp.MustCompile(`^(cloudcredential|nmstate|sriovnetwork|performance|kataconfiguration|karpenter|machine)\.|cluster\.x-k8s\.io$`)

// requestConditions gives a kubelet's newest request, if it was denied or its signer failed.
func (c *Cluster) requestConditions() (findings []*Finding) {
	newest := map[csrGroup]*certificatesv1.CertificateSigningRequest{}
	for i := range c.Requests {
		if who, kubelet := csrGroupOf(&c.Requests[i]); kubelet && (newest[who] == nil || c.Requests[i].CreationTimestamp.After(newest[who].CreationTimestamp.Time)) {
			newest[who] = &c.Requests[i]
		}
	}
	for who, request := range newest {
		w := &witness{object: Object{Kind: "CertificateSigningRequest", Name: request.Name}}
		for _, condition := range request.Status.Conditions {
			w.hear(string(condition.Type), cmp.Or(string(condition.Status), "True"), condition.Reason, condition.Message, condition.LastUpdateTime.Time)
		}
		if f := c.testimony(w, Warning, ofOperator); f != nil {
			f.addEvidence("It asks for the %s certificate of %s.", who.purpose, cmp.Or(who.node, "a new node"))
			if c.Member(who.node) != nil && c.recent(request.CreationTimestamp.Time) { // To deny a stranger is right.
				f.Severity = Error
			}
			if who.purpose == "client" {
				f.explains = []topic{{nodeUnapproved, who.node}}
			}
			findings = append(findings, f)
		}
	}
	slices.SortFunc(findings, func(a, b *Finding) int { return strings.Compare(a.Object.Name, b.Object.Name) })
	return findings
}
