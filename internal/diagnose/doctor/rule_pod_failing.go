package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var podFailingRule = Rule{
	ID: "pod-failing", Title: "A pod of the platform crashes or cannot start", check: checkPodFailing,
	Page: `A daemon, an agent, a controller or a network plugin does not run. Its node then stops in the middle of an update
or stays NotReady, and its operator only says that a DaemonSet or a Deployment is not ready. doctor gives the pod's last
words: its termination message, or the last error in its log. The node and the operator are listed beneath it.

Pods of users' namespaces are not judged. A pod that merely waits is given ten minutes.`,
}

const agentPods = "nodetend-agent"

var (
	// tendingNamespaces have the programs without which no node is updated or joins.
	tendingNamespaces = []string{mcoNamespace, machineNamespace, approverNamespace, protocol.Namespace}
	networkPod        = regexp.MustCompile(`^(ovn|sdn|ovs|multus|calico|cilium|kube-flannel|kube-proxy|kuryr|aws-node|canal|weave-net|antrea)`)
	podSuffix         = regexp.MustCompile(`(-[a-z0-9]{6,10})?-[a-z0-9]{5}$`)
)

// clusterWide are the symptoms that have one cause, whichever pods show them.
var clusterWide = []string{"image-rejected", "lease-lost", "etcd-slow", "etcd-full"}

// workloadOf is the name by which messages know a pod's DaemonSet or Deployment.
func workloadOf(pod *corev1.Pod) string {
	for _, program := range []string{string(snapshot.ConfigDaemon), string(snapshot.ConfigServer), string(snapshot.ConfigController), agentPods} {
		if strings.HasPrefix(pod.Name, program) {
			return program
		}
	}
	if owners := pod.OwnerReferences; len(owners) > 0 && owners[0].Kind == "DaemonSet" {
		return owners[0].Name
	}
	if owners := pod.OwnerReferences; len(owners) > 0 && owners[0].Kind == "ReplicaSet" && strings.Contains(owners[0].Name, "-") && strings.HasPrefix(pod.Name, owners[0].Name+"-") {
		return owners[0].Name[:strings.LastIndex(owners[0].Name, "-")]
	}
	return podSuffix.ReplaceAllString(strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName), "")
}

// podFault is why a pod does not run.
type podFault struct {
	container, state string
	details          []string
	// words are its own last, and earlier is the first error in its termination message.
	words, earlier string
	// failed is false for a pod that only waits.
	failed bool
}

func (c *Cluster) faultOf(pod *corev1.Pod) (fault podFault, is bool) {
	if !snapshot.Platform(pod.Namespace) || !snapshot.Ailing(pod) {
		return fault, false
	}
	for _, status := range snapshot.Containers(pod) {
		waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{Reason: "crashing"})
		if !snapshot.ContainerDown(status) || slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
			continue
		}
		fault = podFault{container: status.Name, state: waiting.Reason, failed: true}
		if status.RestartCount > 0 {
			fault.state += " after " + count(int(status.RestartCount), "restart")
		}
		if ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); ended != nil {
			words := snapshot.LastWords(redact(ended.Message))
			if words == "" && workloadOf(pod) == string(snapshot.MachineController) { // Its last error may be that of another of its containers.
				words = c.lastWordsOf(pod, status.Name)
			}
			words = cmp.Or(words, c.LastErrors[pod.Name].Text)
			if words == "" {
				words = cmp.Or(c.lastWordsOf(pod, status.Name), "it left no message")
			}
			fault.details = append(fault.details, fmt.Sprintf("Container %s last ended with status %d (%s): %s", status.Name, ended.ExitCode, ended.Reason, words))
			fault.words, fault.earlier = words, snapshot.FirstError(redact(ended.Message))
		} else if last := c.LastErrors[pod.Name]; last.Text != "" {
			fault.details, fault.words = append(fault.details, "The last error in its log: "+last.Text), last.Text
		}
		if waiting.Reason != "CrashLoopBackOff" {
			fault.details = append(fault.details, waiting.Message)
		}
		for _, e := range c.EventsOf("Pod", pod.Name) { // A back-off does not say why the pull failed.
			if waiting.Reason == "ImagePullBackOff" && e.InvolvedObject.Namespace == pod.Namespace && strings.HasPrefix(e.Message, "Failed to pull") {
				fault.details = append(fault.details, e.Message)
				break
			}
		}
		return fault, true
	}
	fault.state = "Pending"
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			fault.details = append(fault.details, condition.Message)
		}
	}
	for _, e := range c.EventsOf("Pod", pod.Name) {
		if len(fault.details) == 0 && e.InvolvedObject.Namespace == pod.Namespace && c.recent(snapshot.EventTime(e)) {
			fault.details = append(fault.details, "Event "+e.Reason+": "+e.Message)
		}
	}
	return fault, pod.Status.Phase == corev1.PodPending && (!c.newerThan(pod.CreationTimestamp.Time, joinWarnAfter) || c.TimeInferred && len(fault.details) > 0)
}

func checkPodFailing(c *Cluster) (findings []*Finding) {
	for i := range c.Pods {
		pod := &c.Pods[i]
		fault, is := c.faultOf(pod)
		n := c.Member(pod.Spec.NodeName)
		if !is || n != nil && n.Object != nil && n.Unhealthy != "" && (c.ExpectedDown(n) || unhealthyCondition(n).Status == corev1.ConditionUnknown) {
			continue // What a silent kubelet last said of its pods is out of date.
		}
		if tending := slices.Contains(tendingNamespaces, pod.Namespace); fault.failed || tending || c.operatorComplainsIn(pod.Namespace) || n != nil && n.Unhealthy != "" && breaksNetwork(pod, fault) {
			findings = append(findings, c.podFailing(pod, fault, tending))
		}
	}
	return findings
}

// breaksNetwork reports whether a pod is a network plugin's that fails, or that waits for something other than the network.
func breaksNetwork(pod *corev1.Pod, fault podFault) bool {
	return networkPod.MatchString(pod.Name) && (fault.failed || slices.ContainsFunc(fault.details, func(line string) bool { return strings.HasPrefix(line, "Event FailedMount") }))
}

// servesNodes reports whether nodes, Machines or volumes depend on a workload.
func servesNodes(namespace, workload string) bool {
	return slices.Contains(tendingNamespaces, namespace) || namespace == snapshot.CloudNamespace || networkPod.MatchString(workload) || isDriver(workload)
}

func (c *Cluster) operatorComplainsIn(namespace string) bool {
	for i := range c.Operators {
		if complaintOf(&c.Operators[i]) != "" && slices.Contains(snapshot.NamespacesOf(&c.Operators[i]), namespace) {
			return true
		}
	}
	return false
}

// failingSince is when a pod was last ready, or else when it was made.
func failingSince(pod *corev1.Pod) time.Time {
	since := pod.CreationTimestamp.Time
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			since = latest(since, condition.LastTransitionTime.Time)
		}
	}
	return since
}

func (c *Cluster) podFailing(pod *corev1.Pod, fault podFault, tending bool) *Finding {
	node, workload := pod.Spec.NodeName, workloadOf(pod)
	f := &Finding{
		Severity: Warning, Object: Object{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}, Evidence: fault.details,
		Summary:  fmt.Sprintf("Pod %s on %s does not run: %s", pod.Name, cmp.Or(node, "no node"), fault.state),
		explains: []topic{{podsDown, workload}, {podsDown, pod.Namespace}, {podsDown, pod.Name}},
	}
	said, known := strings.Join(fault.details, "\n"), vocabulary{}
	if known.learn(said); known.isNews(fault.earlier) {
		f.addEvidence("Before that: %s", fault.earlier)
	}
	if tending && fault.failed && !c.newerThan(pod.CreationTimestamp.Time, 5*time.Minute) || servesNodes(pod.Namespace, workload) && c.age(failingSince(pod)) >= lingersAfter {
		f.Severity = Error
	}
	switch {
	case node == "":
		f.blames = c.schedulingSuspects(said)
	case breaksNetwork(pod, fault):
		f.explains = append(f.explains, topic{networkDown, node})
		if strings.HasPrefix(pod.Name, "multus") {
			f.blames = []topic{{pluginDown, node}}
		} else {
			f.explains = append(f.explains, topic{pluginDown, node})
		}
		if n := c.Member(node); n != nil && n.Unhealthy != "" && c.failsOfItself(n) {
			f.blames = append(f.blames, topic{nodeDown, node})
		}
	default:
		f.blames = []topic{{nodeDown, node}, {networkDown, node}, {sandboxesFail, node}, {volumeAwaited, pod.Namespace + "/" + pod.Name}}
	}
	if node != "" && (workload == string(snapshot.ConfigDaemon) || workload == agentPods) {
		f.explains = append(f.explains, topic{daemonDown, node}, topic{nodeStuck, node})
	}
	if fault.failed {
		f.explains = append(f.explains, driverTopics(pod)...)
	}
	by, n := ofOperator, c.Member(node)
	if workload == string(snapshot.ConfigDaemon) {
		by = ofNode
	}
	if n != nil {
		c.followLeads(f, said, n.Pool, n.Desired)
	}
	c.showNearMisses(f, said, pod.Namespace)
	if node != "" && (!fault.failed || networkPod.MatchString(pod.Name)) {
		by |= ofKubelet
	}
	s := c.adviseSymptom(f, by, said, node)
	if s == nil {
		adviseNamedObjects(c, f, redact(said), node)
	}
	if f.similar = workload + f.Symptom + fault.container; slices.Contains(clusterWide, f.Symptom) {
		f.similar = f.Symptom
	}
	if fault.failed {
		c.comparePod(f, pod, fault)
	}
	f.lookFurther("It is started again by itself. For the detail:")
	if fault.failed && strings.Contains(fault.state, "restart") {
		f.run(c.kubectl(), "-n", pod.Namespace, "logs", "pod/"+pod.Name, "-c", fault.container, "--previous", "--tail=100")
	}
	f.run(c.kubectl(), "-n", pod.Namespace, "describe", "pod/"+pod.Name)
	// A pod that every node runs, and that fails on one with a new config, may well fail because of it.
	if n != nil && n.Object != nil && fault.failed && (by == ofNode || networkPod.MatchString(pod.Name)) {
		c.showUpdate(f, c.lastUpdate(n))
		how := c.failureOf(f, n, s)
		how.said, how.explained = strings.Join([]string{how.said, fault.state, fault.words, fault.earlier}, "\n"), true
		if networkPod.MatchString(pod.Name) && !strings.Contains(fault.state, "ImagePull") {
			how.said += "\nnetwork"
		}
		c.adviseBadUpdate(f, n, how)
	}
	return f
}

// schedulingSuspects are what may have left a pod without a node, by the scheduler's message.
func (c *Cluster) schedulingSuspects(message string) (topics []topic) {
	for _, n := range c.Members {
		switch {
		case n.Unhealthy != "" && (strings.Contains(message, "not-ready") || strings.Contains(message, "unreachable") || strings.Contains(message, "pressure")):
			topics = append(topics, topic{nodeDown, n.Name})
		case n.Object != nil && snapshot.Uninitialized(n.Object) && strings.Contains(message, "uninitialized"):
			topics = append(topics, topic{nodeUninitialized, n.Name})
		case n.Cordoned() && strings.Contains(message, "were unschedulable"):
			topics = append(topics, topic{nodeStuck, n.Name})
		}
	}
	return append(topics, c.workerSuspects()...)
}

// workerless reports whether none of the collected nodes takes ordinary pods.
func (c *Cluster) workerless() bool {
	return len(c.Nodes) > 0 && !slices.ContainsFunc(c.Members, func(n *Node) bool {
		if n.Object == nil {
			return true
		}
		_, worker := n.Object.Labels["node-role.kubernetes.io/worker"]
		return (worker || !membership.ControlPlane(n.Object.Labels)) && n.Unhealthy == "" && !n.Cordoned()
	}) && c.hasAllNodes()
}

// workerSuspects are what has left the cluster without a worker, if it has none.
func (c *Cluster) workerSuspects() (topics []topic) {
	if !c.workerless() {
		return nil
	}
	for _, n := range c.Members {
		if n.Pool != membership.Master && !membership.ControlPlane(n.Object.Labels) {
			topics = append(topics, topic{nodeStuck, n.Name})
		}
	}
	return append(topics, topic{state: anyUnapproved}, topic{state: machineDown})
}
