package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

var attachFailingRule = Rule{
	ID: "attach-failing", Title: "Volumes do not attach to a node", check: checkAttachFailing,
	Page: `A VolumeAttachment has an error, or a pod's attach or mount has failed again and again, for a reason other than the
node's name (see instance-name-mismatch). doctor passes the driver's message on, whatever it says. Pods that need the volume stay
in ContainerCreating. A volume that is still attached to a dead node is listed beneath that node, and one whose driver
crashes beneath that pod. A VolumeAttachment that no driver has answered for 15 minutes counts too. It is an error
once it has lasted 30.

While its node exists, do not remove a VolumeAttachment's finalizer, or detach the disk behind the driver's back: the
cluster's view of the disk would then be false.`,
}

const attachErrorAfter = 30 * time.Minute

// attachFailure is what is said of the volumes of one node, or of a pod whose node is not known.
type attachFailure struct {
	lines []string
	since time.Time
	// pods wait for the volumes.
	pods []topic
}

type attachFailures map[Object]attachFailure

func (all attachFailures) add(about Object, since time.Time, format string, args ...any) {
	failure := all[about]
	if failure.since.IsZero() || !since.IsZero() && since.Before(failure.since) {
		failure.since = since
	}
	failure.lines = append(failure.lines, fmt.Sprintf(format, args...))
	all[about] = failure
}

func (c *Cluster) attachFailures() attachFailures {
	const answerWithin = 15 * time.Minute
	failures := attachFailures{}
	for _, a := range c.Attachments {
		node, since := Object{Kind: "Node", Name: a.Spec.NodeName}, cmp.Or(a.DeletionTimestamp, &a.CreationTimestamp).Time
		switch {
		case a.Status.AttachError != nil && !a.Status.Attached:
			failures.add(node, since, "VolumeAttachment %s: %s", a.Name, a.Status.AttachError.Message)
		case a.Status.DetachError != nil:
			failures.add(node, since, "VolumeAttachment %s does not detach: %s", a.Name, a.Status.DetachError.Message)
		case (!a.Status.Attached || a.DeletionTimestamp != nil) && c.age(since) >= answerWithin:
			failures.add(node, since, "VolumeAttachment %s has had no answer from the external-attacher of %s%s.", a.Name, a.Spec.Attacher, c.durationSuffix(since))
		}
	}
	for i := range c.Events {
		e := &c.Events[i]
		about := Object{"Pod", e.InvolvedObject.Namespace, e.InvolvedObject.Name}
		pod := c.podsByName[about]
		if !snapshot.AttachFailed(e) || !c.attachStillFails(e, pod) {
			continue
		}
		nodes := wordsOf(e.Message)
		if pod != nil {
			nodes = []string{pod.Spec.NodeName}
		}
		if at := slices.IndexFunc(nodes, func(name string) bool { return c.Member(name) != nil }); at >= 0 {
			about = Object{Kind: "Node", Name: nodes[at]}
		}
		failures.add(about, e.FirstTimestamp.Time, "Pod %s/%s: %s", e.InvolvedObject.Namespace, e.InvolvedObject.Name, e.Message)
		failure := failures[about]
		failure.pods = append(failure.pods, topic{volumeAwaited, e.InvolvedObject.Namespace + "/" + e.InvolvedObject.Name})
		failures[about] = failure
	}
	return failures
}

// attachStillFails passes over a first failure, which comes and goes whenever a pod moves. The pod may be nil.
func (c *Cluster) attachStillFails(e *corev1.Event, pod *corev1.Pod) bool {
	seen := snapshot.EventTime(e)
	if snapshot.MountFailed(e) { // Mounts fail for some minutes after every reboot, until the driver has started.
		waits := pod != nil && pod.Status.Phase == corev1.PodPending && c.recent(seen) || pod == nil && c.age(seen) < joinWarnAfter
		return waits && !c.saidBetter(e) && c.repeated(e) && !c.newerThan(e.FirstTimestamp.Time, joinWarnAfter)
	}
	// The controller tells of a volume that is attached elsewhere only once.
	if strings.Contains(e.Message, "Multi-Attach") && pod != nil && pod.Status.Phase == corev1.PodPending && !c.newerThan(seen, joinWarnAfter) && !seen.Before(pod.CreationTimestamp.Time) {
		return true
	}
	if pod != nil && (pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodSucceeded) {
		// A pod that has its volume is over it, unless the controller still fails to find the instance.
		return pod.Status.Phase == corev1.PodRunning && c.age(seen) < joinWarnAfter && failedLookup.MatchString(e.Message)
	}
	return c.recent(seen) && (failedLookup.MatchString(e.Message) || c.repeated(e))
}

// saidBetter reports whether an event only says that the kubelet's wait ran out, and another says why.
func (c *Cluster) saidBetter(e *corev1.Event) bool {
	return waitRanOut.MatchString(e.Message) && slices.ContainsFunc(c.EventsOf("Pod", e.InvolvedObject.Name), func(other *corev1.Event) bool {
		return other.InvolvedObject.Namespace == e.InvolvedObject.Namespace && other.Reason != "FailedCreatePodSandBox" && !waitRanOut.MatchString(other.Message) && other.Type == corev1.EventTypeWarning
	})
}

// repeated counts a pod's failed attaches, which are separate events where the message has a request's ID in it.
func (c *Cluster) repeated(e *corev1.Event) bool {
	times := int32(0)
	for _, other := range c.EventsOf(e.InvolvedObject.Kind, e.InvolvedObject.Name) {
		if snapshot.AttachFailed(other) && snapshot.MountFailed(other) == snapshot.MountFailed(e) && other.InvolvedObject.Namespace == e.InvolvedObject.Namespace {
			times += max(1, other.Count, ptr.Deref(other.Series, corev1.EventSeries{}).Count)
		}
	}
	return times >= 3
}

func checkAttachFailing(c *Cluster) (findings []*Finding) {
	failures := c.attachFailures()
	for _, about := range slices.SortedFunc(maps.Keys(failures), compareObjects) {
		failure := failures[about]
		if _, mismatch := c.instanceNameMismatch(c.Member(about.Name), failure.lines); mismatch && about.Kind == "Node" {
			continue
		}
		f := &Finding{
			Severity: Warning, Object: about, Evidence: failure.lines, blames: []topic{{nodeDown, about.Name}},
			Summary: "Volumes do not attach to " + strings.ToLower(about.Kind) + " " + about.Name + c.durationSuffix(failure.since),
		}
		if f.explains = failure.pods; !slices.ContainsFunc(failure.lines, func(line string) bool { return !kubeletStep.MatchString(line) }) {
			f.Summary = strings.Replace(f.Summary, "attach to", "mount on", 1)
		}
		detaching := func(a storagev1.VolumeAttachment) bool {
			return a.Spec.NodeName == about.Name && (a.DeletionTimestamp != nil || a.Status.DetachError != nil)
		}
		if slices.ContainsFunc(c.Attachments, detaching) {
			if f.explains = append(f.explains, topic{volumesKept, about.Name}); len(failure.pods) == 0 {
				f.Summary = strings.Replace(f.Summary, "attach to", "detach from", 1)
			}
		}
		if c.age(failure.since) >= attachErrorAfter {
			f.Severity = Error
		}
		findings = append(findings, f)
		said := strings.Join(failure.lines, "\n")
		if m := innermostFault.FindAllStringSubmatch(said, -1); m != nil {
			f.Summary += " (" + m[len(m)-1][1] + ")"
		}
		f.Evidence = slices.Clone(f.Evidence)
		f.dropRepeats()
		switch {
		case about.Kind == "Node" && c.Member(about.Name) == nil && c.hasAllNodes() && (c.HasAll("Node") || len(c.Pools) > 0):
			f.Summary = fmt.Sprintf("Volumes are still bound to node %s, which is gone", about.Name)
			f.explains = append(f.explains, topic{nodeDown, about.Name})
			c.adviseOrphans(f, about.Name)
			continue
		case heldElsewhere.MatchString(said) && !strings.Contains(said, "/dev/"):
			for _, holder := range c.blameHolders(f, said) {
				if _, fails := failures[holder.object()]; !fails && !slices.ContainsFunc(findings, func(other *Finding) bool { return other.Object == holder.object() }) {
					findings = append(findings, c.liveHolder(holder, f))
				}
			}
			f.cured = true
			f.advise("The volume is still attached to another machine. It is freed when its pod there has ended; a dead node must first be marked out of service, or deleted. If no node of the cluster has it, detach it in the cloud, once the machine that has it is off or has unmounted it.")
		default:
			f.blames = append(f.blames, c.driverSuspects(about.Name, said)...)
			if c.adviseUnregistered(f, about.Name) {
				continue
			}
			if s := c.adviseSymptom(f, ofAttach|ofCloud, said, c.nodeNamed(about)); s != nil {
				f.similar = s.name
				c.showAttachments(f, about.Name, said)
			}
		}
		if c.showHandles(f, about.Name, said); f.Remedy == "" {
			f.advise(noCure)
		}
		if !f.cured {
			c.adviseVolumeOrNode(f, about.Name)
		}
		f.advise("The driver tries again by itself, and its log has more:")
		f.run(c.kubectl(), "get", "volumeattachments")
	}
	return findings
}

// adviseVolumeOrNode says where to look for an error of no known family, by what else the driver has done on the node.
func (c *Cluster) adviseVolumeOrNode(f *Finding, node string) {
	at := slices.IndexFunc(c.Attachments, func(a storagev1.VolumeAttachment) bool {
		return a.Spec.NodeName == node && (a.Status.AttachError != nil || a.Status.DetachError != nil) && a.Spec.Source.PersistentVolumeName != nil
	})
	if at < 0 {
		return
	}
	failing := &c.Attachments[at]
	if slices.ContainsFunc(c.Attachments, func(a storagev1.VolumeAttachment) bool {
		return a.Spec.NodeName == node && a.Spec.Attacher == failing.Spec.Attacher && a.Status.Attached && a.Status.DetachError == nil && a.DeletionTimestamp == nil
	}) {
		f.addEvidence("Other volumes of %s are attached to that node.", failing.Spec.Attacher)
	}
	f.advise("Look at the volume in the storage system, by the handle of its PersistentVolume, and at the node's machine there. Keep the PersistentVolume meanwhile:")
	f.run(c.kubectl(), "describe", "persistentvolume/"+volumeOf(failing))
}

// nodeNamed is the name of the node that an object is, or "".
func (c *Cluster) nodeNamed(o Object) string {
	if o.Kind != "Node" || c.Member(o.Name) == nil {
		return ""
	}
	return o.Name
}

func volumeOf(a *storagev1.VolumeAttachment) string {
	return ptr.Deref(a.Spec.Source.PersistentVolumeName, a.Name)
}

// blameHolders follows a volume to the nodes that have it, and gives those that seem well. Where none is known, any that is down may have it.
func (c *Cluster) blameHolders(f *Finding, said string) (live []*Node) {
	var holders []string
	for _, a := range c.Attachments {
		if volume := volumeOf(&a); a.Status.Attached && a.Spec.NodeName != f.Object.Name && mentions(said, volume) {
			holders = append(holders, a.Spec.NodeName)
			f.addEvidence("Volume %s is attached to node %s.", volume, a.Spec.NodeName)
		}
	}
	known := len(holders) > 0
	for _, n := range c.Members { // The cloud may know of an attachment that the cluster has forgotten.
		if !known && n.Object != nil && n.Name != f.Object.Name && (mentions(said, n.Name) || n.Object.Spec.ProviderID != "" && mentions(said, path.Base(n.Object.Spec.ProviderID))) {
			holders = append(holders, n.Name)
		}
	}
	for _, name := range holders {
		f.blames = append(f.blames, topic{nodeDown, name}, topic{volumesKept, name})
		if n := c.Member(name); n != nil && n.Object != nil && n.Unhealthy == "" && len(c.unendingPods(n)) < severalUnending {
			live = append(live, n)
		}
	}
	for _, n := range c.Members {
		if len(holders) == 0 {
			f.blames = append(f.blames, topic{nodeDown, n.Name})
		}
	}
	return live
}

var usedByPod = regexp.MustCompile(`already used by pod\(s\) ([\w.-]+)`)

// liveHolder is a Ready node that has a volume for which another waits.
func (c *Cluster) liveHolder(n *Node, waiting *Finding) *Finding {
	f := &Finding{
		Severity: waiting.Severity, Object: n.object(), explains: []topic{{volumesKept, n.Name}}, cured: true,
		Summary: fmt.Sprintf("Node %s is Ready, and holds a volume that %s waits for", n.Name, waiting.Object),
	}
	if unending := c.unendingPods(n); len(unending) > 0 {
		f.addEvidence("These pods there were to end long ago: %s.", joinFew(unending))
		c.adviseUnendingPods(f, n.Name)
		return f
	}
	if m := usedByPod.FindStringSubmatch(waiting.text()); m != nil {
		f.addEvidence("Pod %s uses it there.", m[1])
	}
	f.advise("The volume serves one node at a time. If a pod there uses it, end that pod; a Deployment with such a volume needs the strategy Recreate, and one replica:")
	f.run(c.kubectl(), "get", "pods", "-A", "--field-selector", "spec.nodeName="+n.Name)
	f.advise("If none does, the mount or the attachment is stale: drain %s and restart its kubelet. Detach the disk in the cloud only once it is not mounted there.", n.Name)
	return f
}

// innermostFault is the name that a cloud gives an error, deep in a driver's message.
var innermostFault = regexp.MustCompile(`(?:Fault cause: |ServerFaultCode: |\bCode=\\*"|api error )([A-Za-z]+[A-Z.][\w.]*\w)`)

func (c *Cluster) adviseOrphans(f *Finding, node string) {
	f.advise("The driver cannot let go of a machine that it no longer finds. Only once the storage system shows that the volume is attached to nothing, drop the record:")
	for _, a := range c.Attachments {
		if a.Spec.NodeName != node || len(f.Steps()) > maxEvidence {
			continue
		}
		if a.DeletionTimestamp == nil {
			f.run(c.kubectl(), "delete", "volumeattachment/"+a.Name, "--wait=false")
		} else {
			f.run(c.kubectl(), "patch", "volumeattachment/"+a.Name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
		}
	}
}

// adviseHeldVolumes is for a node whose kubelet is silent, and so cannot give its volumes up.
func (c *Cluster) adviseHeldVolumes(f *Finding, n *Node) {
	const outOfService = "node.kubernetes.io/out-of-service"
	var volumes []string
	for _, a := range c.Attachments {
		if a.Spec.NodeName == n.Name && a.Status.Attached {
			volumes = append(volumes, volumeOf(&a))
		}
	}
	if len(volumes) == 0 || slices.ContainsFunc(n.Object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == outOfService }) {
		return
	}
	f.addEvidence("It still holds %s: %s.", count(len(volumes), "volume"), joinFew(volumes))
	f.advise("Only if the machine is powered off, free its volumes for other nodes. Remove the taint when it is back:")
	words := []string{"taint", "node/" + n.Name, outOfService + "=nodeshutdown:NoExecute"}
	if !c.ManagedByNodetend {
		words = append([]string{"adm"}, words...)
	}
	f.run(append([]string{c.kubectl()}, words...)...)
}

var waitRanOut = regexp.MustCompile(`Unable to (attach or )?mount volumes`)

var kubeletStep = regexp.MustCompile(waitRanOut.String() + `|MountVolume\.(MountDevice|Set[Uu]p|NewMounter|Node)|MapVolume\.`)

var heldElsewhere = regexp.MustCompile(`(?i)Multi-Attach|already (attached|being used|in use)|VolumeInUse|attached to (a )?(different|another)`)
