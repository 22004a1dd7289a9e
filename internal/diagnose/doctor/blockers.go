package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout/membership"
)

// refusedPod matches kubectl's drain library, which OpenShift's controllers use, in its several wordings.
var refusedPod = regexp.MustCompile(`error when (evicting|waiting for) pods?[/ ]\\*"([^"\\]+)\\*"(?: (?:-n|in namespace) \\*"([^"\\]+))?`)

var (
	// refusedAsUsual is an eviction that a budget or the clock stopped. Any other answer is quoted, as is one that is refusedOtherwise too.
	refusedAsUsual   = regexp.MustCompile(`disruption budget|global timeout|rate limiter|context deadline|timed out waiting`)
	refusedOtherwise = regexp.MustCompile(`webhook|forbidden|Internal error`)
)

const notEvicted = "the last attempt could not evict it"

// blockers names the pods that hold a node's drain up: from the pods themselves where they were collected,
// and otherwise from the drain's error messages.
func (c *Cluster) blockers(node string, messages []string) []drain.Blocker {
	var blockers []drain.Blocker
	if n := c.Member(node); n != nil && n.Object != nil {
		var policy v1alpha1.DrainPolicy
		if governing := membership.PolicyOf(n.Pool, c.Policies); governing != nil {
			policy = governing.Spec.Drain
		}
		// Someone else's drain does not wait for what nodetend's would.
		if _, ours := drain.Read(n.Object); !ours {
			policy.Unmanaged = cmp.Or(policy.Unmanaged, v1alpha1.PodEvict)
			if !c.ManagedByNodetend {
				policy.DoNotEvict = v1alpha1.PodEvict
			}
		}
		blockers = drain.Plan(n.Object, c.pods[node], c.Budgets, policy, c.Time).Blockers
	}
	add := func(b drain.Blocker) {
		if !slices.ContainsFunc(blockers, func(known drain.Blocker) bool { return known.Pod == b.Pod || strings.HasSuffix(known.Pod, "/"+b.Pod) }) {
			blockers = append(blockers, b)
		}
	}
	for i := range c.pods[node] {
		if b, isStuck := c.stuckTerminating(&c.pods[node][i]); isStuck && !c.ManagedByNodetend { // nodetend stops waiting for these.
			add(b)
		}
	}
	if c.HasAll("Node") && len(c.pods[node]) > 0 && len(blockers) > 0 {
		return blockers
	}
	for _, text := range messages {
		answers := refusedPod.Split(text, -1)[1:]
		for i, m := range refusedPod.FindAllStringSubmatch(text, -1) {
			b := c.blockerFromMessage(m[1] == "evicting", m[3], m[2])
			answer := strings.TrimRight(strings.TrimLeft(answers[i], `\"`), ", ]")
			if b.Cause == drain.CauseRefused && strings.Contains(answer, "global timeout") {
				answer = cmp.Or(c.lastRefusal(m[3], m[2]), answer)
			}
			if refusedOtherwise.MatchString(answer) || b.Cause == drain.CauseRefused && strings.HasPrefix(answer, ": ") && !refusedAsUsual.MatchString(answer) {
				b.Budgets, b.Why = nil, notEvicted+answer
			} else if len(b.Budgets) == 0 && strings.Contains(answer, "disruption budget") {
				b.Why += ", as that would violate its PodDisruptionBudget"
			}
			if !c.hasLeft(node, b.Pod) {
				add(b)
			}
		}
	}
	return blockers
}

// lastRefusal is the newest answer to a pod's eviction that was to be tried again. The drain's own error only says that its time ran out.
func (c *Cluster) lastRefusal(namespace, pod string) string {
	mark := fmt.Sprintf("pods/%q -n %q (will retry after 5s)", pod, namespace)
	for _, line := range slices.Backward(c.Logs) {
		if _, answer, has := strings.Cut(line.Text, mark); has && c.recent(line.Time) {
			return answer
		}
	}
	return ""
}

// hasLeft reports whether a pod that a message names is known to be off the node by now.
func (c *Cluster) hasLeft(node, pod string) bool {
	named := func(p corev1.Pod) bool { return p.Namespace+"/"+p.Name == pod || p.Name == pod }
	if slices.ContainsFunc(c.pods[node], named) {
		return false
	}
	return c.HasAll("Node") && len(c.pods[node]) > 0 || strings.Contains(pod, "/") && slices.ContainsFunc(c.Pods, named)
}

// podOn gives a pod of a node by its namespace/name, if it was collected.
func (c *Cluster) podOn(node, pod string) *corev1.Pod {
	if i := slices.IndexFunc(c.pods[node], func(p corev1.Pod) bool { return p.Namespace+"/"+p.Name == pod }); i >= 0 {
		return &c.pods[node][i]
	}
	return nil
}

// successorOf is the pod that a ReplicaSet has put on a cordoned node in place of one that was evicted and has gone.
func (c *Cluster) successorOf(node string, b drain.Blocker) *corev1.Pod {
	if b.Cause != drain.CauseKubelet || c.podOn(node, b.Pod) != nil {
		return nil
	}
	toleratesCordon := func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	}
	for i := range c.pods[node] {
		pod := &c.pods[node][i]
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner != nil && owner.Kind == "ReplicaSet" && strings.HasPrefix(b.Pod, pod.Namespace+"/"+owner.Name+"-") &&
			c.recent(pod.CreationTimestamp.Time) && slices.ContainsFunc(pod.Spec.Tolerations, toleratesCordon) {
			return pod
		}
	}
	return nil
}

func (c *Cluster) stuckTerminating(pod *corev1.Pod) (drain.Blocker, bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if pod.DeletionTimestamp == nil || c.age(pod.DeletionTimestamp.Time) < time.Minute || owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") {
		return drain.Blocker{}, false
	}
	b := drain.Blocker{Pod: pod.Namespace + "/" + pod.Name, Cause: drain.CauseKubelet, Why: "it is Terminating, and its kubelet has not removed it"}
	if len(pod.Finalizers) > 0 {
		b.Cause, b.Why = drain.CauseFinalizer, "it is Terminating, and is held by finalizer "+strings.Join(pod.Finalizers, ", ")
	}
	return b, true
}

// blockerFromMessage is a pod that a message names. Without its labels, any exhausted PodDisruptionBudget in its namespace may be the cause.
func (c *Cluster) blockerFromMessage(refused bool, namespace, name string) drain.Blocker {
	b := drain.Blocker{Pod: strings.TrimPrefix(namespace+"/"+name, "/"), Cause: drain.CauseKubelet, Why: "the last attempt evicted it, and it did not stop"}
	if refused {
		b.Cause, b.Why = drain.CauseRefused, notEvicted
		if b.Budgets = c.exhaustedBudgets(namespace); len(b.Budgets) > 0 && namespace != "" {
			b.Why += "; in its namespace, PodDisruptionBudget " + joinFew(b.Budgets) + " allows no eviction"
		} else {
			b.Budgets = nil
		}
	}
	return b
}

// exhaustedBudgets lists the budgets that cover pods and allow no eviction, in one namespace or in all.
func (c *Cluster) exhaustedBudgets(namespace string) (names []string) {
	for i := range c.Budgets {
		if b := &c.Budgets[i]; (namespace == "" || b.Namespace == namespace) && b.Status.DisruptionsAllowed <= 0 && b.Status.ExpectedPods > 0 {
			names = append(names, b.Namespace+"/"+b.Name)
		}
	}
	return names
}

// blockedIndefinitely reports whether waiting cannot end a drain. An operator may shut its own budget while it moves a pod.
func (c *Cluster) blockedIndefinitely(node string, blockers []drain.Blocker) bool {
	return slices.ContainsFunc(blockers, func(b drain.Blocker) bool {
		keeper := c.budgetKeeper(node, b)
		return b.Cause == drain.CauseImpossibleBudget && (keeper == "" || strings.HasPrefix(keeper, keptInGit)) && c.primaryRole(b) == "" || b.Cause == drain.CauseSeveralBudgets
	})
}

// showPodsLeft is for a drain that no pod is known to hold up.
func (c *Cluster) showPodsLeft(f *Finding, node string) {
	var left []string
	for i := range c.pods[node] {
		pod := &c.pods[node][i]
		owner := metav1.GetControllerOfNoCopy(pod)
		if !snapshot.Platform(pod.Namespace) && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed && (owner == nil || owner.Kind != "DaemonSet" && owner.Kind != "Node") {
			left = append(left, pod.Namespace+"/"+pod.Name)
		}
	}
	switch {
	case len(left) > 0:
		f.addEvidence("Which pod holds it is not known: no budget that was collected does. Of users' pods, it still has %s.", joinFew(left))
	case c.HasAll("Node") && len(c.pods[node]) > 0:
		f.addEvidence("Which pod holds it is not known: no budget does, and no user's pod is left to evict.")
	default:
		f.addEvidence("Which pod holds it is not known: the pods and budgets of users' namespaces are not among what was collected.")
	}
	machines := 0
	for _, pod := range left {
		if vm := c.virtualMachineOf(node, pod); vm.Name != "" && machines < maxQuoted {
			machines++
			c.showVirtualMachine(f, pod, vm)
			c.adviseVirtualMachine(f, vm)
		}
	}
}

func (c *Cluster) showVirtualMachine(f *Finding, pod string, vm Object) {
	f.addEvidence("pod %s is VirtualMachineInstance %s/%s, which has not migrated%s", pod, vm.Namespace, vm.Name, c.whyImmovable(vm))
}

// explainBlockers adds the pods to a finding, and one cure for each cause.
func (c *Cluster) explainBlockers(f *Finding, node string, blockers []drain.Blocker) {
	if len(blockers) == 0 {
		c.showPodsLeft(f, node)
		if suspects := c.exhaustedBudgets(""); len(suspects) > 0 {
			f.addEvidence("These budgets allow no eviction, though they may not cover a pod here: %s.", joinFew(suspects))
		}
		f.advise("See which pods are left, and which budgets allow no disruption:")
		f.run(c.kubectl(), "get", "pods", "-A", "--field-selector", "spec.nodeName="+node)
		f.run(c.kubectl(), "get", "poddisruptionbudgets", "-A")
		return
	}
	const mostCures = 5
	f.cured = slices.ContainsFunc(blockers, func(b drain.Blocker) bool { return b.Cause != drain.CauseKubelet })
	cured := map[string]bool{}
	for _, b := range blockers {
		if vm := c.virtualMachineOf(node, b.Pod); vm.Name != "" && b.Cause != drain.CauseKubelet && b.Cause != drain.CauseFinalizer {
			c.showVirtualMachine(f, b.Pod, vm)
			if !cured[vm.String()] && len(cured) < mostCures {
				cured[vm.String()] = true
				c.showPeers(f, node, b)
				if !c.adviseOwnBudget(f, b) {
					c.adviseVirtualMachine(f, vm)
				}
			}
			continue
		}
		if again := c.successorOf(node, b); again != nil {
			f.addEvidence("pod %s has gone, and %s has taken its place on the node: it tolerates the cordon", b.Pod, again.Name)
			if workload := workloadOf(again); !cured[workload] && len(cured) < mostCures {
				cured[workload] = true
				f.advise("%sNarrow the tolerations of %s so that they leave out %s, or each evicted pod comes back:", c.keptWorkload(again), workload, corev1.TaintNodeUnschedulable)
				f.run(c.kubectl(), "-n", again.Namespace, "describe", "pod/"+again.Name)
			}
			continue
		}
		if c.budgetKeeper(node, b) != "" || c.primaryRole(b) != "" || c.replicasLacking(b) != 1 || c.keptWorkload(c.podOn(node, b.Pod)) != "" {
			b.Why = strings.TrimSuffix(b.Why, "; add a replica or relax it")
		}
		if kept, _ := c.keptBudgets(b); len(kept) > 0 {
			b.Why = strings.TrimSuffix(b.Why, "; narrow or delete all but one")
		}
		if n := c.Member(node); n != nil && n.Object != nil && n.Unhealthy == "" {
			b.Why = strings.Replace(b.Why, "; the kubelet may be dead", "", 1)
		}
		f.addEvidence("%s", b)
		if key := fmt.Sprint(b.Cause, b.Budgets); !cured[key] && len(cured) < mostCures {
			cured[key] = true
			c.showPeers(f, node, b)
			c.adviseBlocker(f, node, b)
		}
	}
}

func (c *Cluster) adviseBlocker(f *Finding, node string, b drain.Blocker) {
	on := func(verb, resource, key string, more ...string) {
		namespace, name, known := strings.Cut(key, "/")
		if !known {
			f.run(c.kubectl(), "get", "pods", "-A", "--field-selector", "metadata.name="+key)
			return
		}
		f.run(append([]string{c.kubectl(), "-n", namespace, verb, resource + "/" + name}, more...)...)
	}
	workload := c.keptWorkload(c.podOn(node, b.Pod))
	if namespace, _, _ := strings.Cut(b.Pod, "/"); len(b.Budgets) == 1 && !snapshot.Platform(namespace) && c.unready(node, b.Pod) {
		f.addEvidence("pod %s is not Ready itself, and a budget that is not met keeps even such a pod", b.Pod)
		f.advise("Cure that pod, or, if its owner agrees, delete it: it serves nothing now. With unhealthyPodEvictionPolicy AlwaysAllow, a budget lets such pods go.")
		on("describe", "pod", b.Pod)
		on("delete", "pod", b.Pod)
		return
	}
	if fault := c.uncounted(b); fault != "" {
		f.addEvidence("The controller of budget %s cannot count its pods, and so allows nothing: %s", b.Budgets[0], fault)
		f.advise("No further replica helps. Narrow the budget's selector to the pods of one workload that scales, or give it a whole number as minAvailable:")
		budget := c.budgetOf(b)
		adviseChange(f, &budget.ObjectMeta, c.kubectl(), "-n", budget.Namespace, "edit", "poddisruptionbudget/"+budget.Name)
		return
	}
	if c.guardsLeaver(node, b) {
		f.advise("Pod %s is not Ready itself, and its budget keeps even such a pod. It guards a node that is to go. Only if enough members on other nodes are healthy, delete it; leave the budget alone:", b.Pod)
		on("describe", "poddisruptionbudget", b.Budgets[0])
		on("delete", "pod", b.Pod)
		return
	}
	if role := c.primaryRole(b); role != "" {
		f.advise("PodDisruptionBudget %s guards whichever pod has %s, so no further replica makes room in it. Have the workload's operator switch over to a pod on another node; it would undo a change to the budget:", b.Budgets[0], role)
		on("describe", "poddisruptionbudget", b.Budgets[0])
		return
	}
	if keeper := c.budgetKeeper(node, b); keeper != "" {
		f.blames = append(f.blames, peersDown(b)...)
		f.advise("PodDisruptionBudget %s belongs to %s, which would undo a change to it.", b.Budgets[0], keeper)
		budget := c.budgetOf(b)
		whole := budget != nil && budget.Status.CurrentHealthy >= budget.Status.ExpectedPods
		switch {
		case !whole:
			f.advise("Have that make room: cure the workload's other pods.")
		case strings.HasPrefix(keeper, keptInGit) && workload != "" && !strings.Contains(workload, keeper):
			f.advise("All its pods are healthy. %sAsk for another replica there, or relax the budget in its source.", workload)
		case strings.HasPrefix(keeper, keptInGit):
			f.advise("All its pods are healthy. Add a replica, or relax the budget, in that source.")
		case c.soleReplica(node, b):
			f.advise("It keeps the only pod of a Deployment, so no drain can pass. Have its operator run a second replica, or delete the pod, which starts again on another node after a short outage:")
			on("delete", "pod", b.Pod)
			return
		default:
			f.advise("All its pods are healthy. The operator may hold this one on purpose, until it has moved the pod or its data. Its log, and that of any drain helper it has, says what it waits for. Restart one that hangs, or use its maintenance mode or drain policy.")
			f.advise("If it waits for nothing, scale the workload up, or loosen the budget, in the operator's own settings.")
		}
		on("describe", "poddisruptionbudget", b.Budgets[0])
		if whole && !snapshot.Platform(budget.Namespace) {
			f.advise("Or, if its owner agrees and its data has a healthy copy elsewhere, delete the pod by hand:")
			on("delete", "pod", b.Pod)
		}
		return
	}
	if b.Cause == drain.CauseRefused && len(b.Budgets) == 0 && c.adviseSymptom(f, ofOperator, b.Why, "") != nil {
		if namespace, _, _ := strings.Cut(b.Pod, "/"); f.Symptom == "webhook-denies" && !snapshot.Platform(namespace) {
			f.advise("If an operator is to move the pod, its log says what it waits for. Only if the pod's owner agrees and its data has a healthy copy elsewhere, delete the pod by hand.")
		}
		return
	}
	if budget := c.budgetOf(b); b.Cause == drain.CauseRefused && budget != nil && budget.Status.CurrentHealthy >= budget.Status.ExpectedPods && budget.Status.DesiredHealthy >= budget.Status.ExpectedPods {
		f.addEvidence("Budget %s needs all of its %s, so it never has room.", b.Budgets[0], count(int(budget.Status.ExpectedPods), "pod"))
		b.Cause = drain.CauseImpossibleBudget
	}
	switch b.Cause {
	case drain.CauseImpossibleBudget:
		switch lacking := c.replicasLacking(b); {
		case lacking == 0:
			f.advise("The budget wants every pod, however many there are. If its owner agrees, relax it:")
		case workload != "":
			f.advise("%sAsk there for %s, or, if its owner accepts a short outage, relax the budget:", workload, count(lacking, "more replica"))
		case lacking == 1:
			f.advise("Add a replica to the workload, or, if its owner accepts a short outage, relax the budget:")
		default:
			f.advise("The budget has room only with %d more replicas, which an autoscaler must have in its minReplicas. Or, if its owner accepts a short outage, relax the budget:", lacking)
		}
		on("patch", "poddisruptionbudget", b.Budgets[0], "--type=merge", "-p", `{"spec":{"minAvailable":null,"maxUnavailable":1}}`)
	case drain.CauseSeveralBudgets:
		kept, free := c.keptBudgets(b)
		for _, sentence := range kept {
			f.advise("%s", sentence)
		}
		if len(kept) > 0 && len(free) > 0 {
			f.advise("Narrow or delete %s.", joinFew(free))
		}
		switch len(kept) {
		case 0:
			f.advise("Narrow or delete all but one of the budgets:")
		case 1:
			f.advise("To see what each selects:")
		default:
			f.advise("Only one budget may select the pod. Turn the others off, or narrow them, in what keeps them:")
		}
		for _, budget := range b.Budgets {
			on("describe", "poddisruptionbudget", budget)
		}
	case drain.CauseFinalizer:
		f.advise("Mend the controller that owns the finalizer. Only if that is gone for good, remove the entry:")
		on("get", "pod", b.Pod, "-o", "jsonpath={.metadata.finalizers}")
		on("edit", "pod", b.Pod)
	case drain.CauseKubelet:
		if pod := c.podOn(node, b.Pod); pod != nil && len(pod.Finalizers) > 0 {
			f.advise("Even a forced deletion waits for finalizer %s. Mend the controller that owns it. Only if that is gone for good, remove the entry:", joinFew(pod.Finalizers))
			on("edit", "pod", b.Pod)
			if n := c.Member(node); n != nil && n.Unhealthy == "" {
				return
			}
		}
		if n := c.Member(node); n != nil && n.Object != nil && n.Unhealthy == "" {
			if c.adviseRefusedRemoval(f, node) {
				return
			}
			c.adviseUnendingPods(f, node)
			f.advise("Once its processes are gone, remove the pod's record. Not before: a second copy would start beside it.")
			on("delete", "pod", b.Pod, "--force", "--grace-period=0")
			return
		}
		f.advise("If the node is off, remove the pod's record. Not while it may still run: a second copy would start beside it.")
		on("delete", "pod", b.Pod, "--force", "--grace-period=0")
	case drain.CauseGracePeriod, drain.CausePolicy:
		f.advise("Wait for the pod, or ask its owner to end it:")
		on("describe", "pod", b.Pod)
	default:
		if len(b.Budgets) == 0 {
			f.advise("%sIts budget was not collected. If that wants every pod there is, add a replica or relax it; otherwise make the workload's other pods healthy:", workload)
		} else {
			f.advise("Make the workload's other pods healthy, so that its budget has room:")
		}
		for _, budget := range b.Budgets {
			on("describe", "poddisruptionbudget", budget)
		}
		if namespace, _, known := strings.Cut(b.Pod, "/"); known && len(b.Budgets) == 0 {
			f.run(c.kubectl(), "-n", namespace, "get", "poddisruptionbudgets")
		}
		if namespace, _, _ := strings.Cut(b.Pod, "/"); snapshot.Platform(namespace) { // Such a budget guards a quorum.
			f.blames = append(f.blames, peersDown(b)...)
			return
		}
		f.advise("Or, if its owner agrees and any data of its has a healthy copy elsewhere, delete the pod, which no budget can refuse:")
		on("delete", "pod", b.Pod)
	}
}
