package rollout

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const (
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	doNotDisrupt      = "karpenter.sh/do-not-disrupt"
)

func protection(h *simHost) map[string]string {
	found := maps.Clone(h.node().Annotations)
	maps.DeleteFunc(found, func(key, _ string) bool { return key != scaleDownDisabled && key != doNotDisrupt })
	return found
}

func TestAutoscalersCannotDeleteANodeThatARolloutHasEmptied(t *testing.T) {
	for _, own := range []map[string]string{{}, {doNotDisrupt: "true"}, {scaleDownDisabled: "false"}} {
		w := newWorld(t).addPool("p", 2, 1, defaults)
		h := w.host("p-0")
		h.edit(func(n *corev1.Node) { maps.Copy(n.Annotations, own) })
		w.target("p", "reboot")
		w.settle()
		drained := false
		for _, version := range h.versions {
			if drained = drained || version.Spec.Unschedulable; drained && (version.Annotations[scaleDownDisabled] != "true" || version.Annotations[doNotDisrupt] != "true") {
				t.Fatalf("since its cordon it has had %v", version.Annotations)
			}
		}
		if !drained || !w.decision.Wake.Equal(w.Now.Add(guardOutlastsCordon)) {
			t.Fatalf("drained: %t; it wakes at %s", drained, w.decision.Wake)
		}

		uninstalled := &simHost{versions: []*corev1.Node{h.node().DeepCopy()}}
		Uninstall(uninstalled.node())
		w.after(guardOutlastsCordon)
		for _, h := range []*simHost{h, uninstalled} {
			if got := protection(h); !maps.Equal(got, own) || h.node().Annotations[protocol.ScaleDownGuardKey] != "" {
				t.Errorf("its owner had given it %v, and it is left with %v", own, h.node().Annotations)
			}
		}
	}
}

func TestNothingBeginsOnANodeThatOthersDisrupt(t *testing.T) {
	taint := func(key string) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key}) }
	}
	for want, disrupt := range map[string]func(*corev1.Node){
		"cluster-autoscaler": taint("ToBeDeletedByClusterAutoscaler"),
		"Karpenter":          taint("karpenter.sh/disrupted"),
		"Cluster API":        taint("node.cluster.x-k8s.io/outdated-revision"),
		"its cloud": func(n *corev1.Node) {
			n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: "Terminating", Status: corev1.ConditionTrue})
		},
		"kured":                    func(n *corev1.Node) { n.Annotations["weave.works/kured-reboot-in-progress"] = "2026-03-02T12:00:00Z" },
		"someone else cordoned it": func(n *corev1.Node) { n.Spec.Unschedulable = true },
	} {
		// It may happen before the node is given the config, or while its agent prepares.
		for _, targeted := range []bool{false, true} {
			w := newWorld(t).addPool("p", 3, 2, defaults)
			if w.target("p", "reboot"); targeted {
				w.decide()
			}
			w.host("p-0").edit(disrupt)
			w.settle()
			w.wantBoots("p-1 p-2")
			w.wantWaiting("p-0", want)
		}
	}
}

func TestDrainEndsWhenItsNodeBeginsToLeave(t *testing.T) {
	w := newWorld(t).addPool("p", 2, 1, defaults)
	h := w.host("p-0")
	h.stuck = true
	w.target("p", "reboot")
	w.settle()
	h.edit(func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "karpenter.sh/disrupted"}} })
	w.settle()
	w.wantBoots("p-1")
	w.wantReason("p-0", Removing, Leaving)
}

func TestTheCordonStaysWhileKuredReliesOnIt(t *testing.T) {
	w := newWorld(t).addPool("p", 2, 1, defaults)
	h := w.host("p-0")
	h.stuck = true
	w.target("p", "reboot")
	w.settle()
	h.edit(func(n *corev1.Node) { n.Annotations[kuredRebootKey] = "2026-03-02T12:00:00Z" })
	w.settle()
	if w.wantBoots(""); !h.node().Spec.Unschedulable {
		t.Fatal("a node that kured is about to reboot takes pods again")
	}
	h.stuck = false
	h.edit(func(n *corev1.Node) { delete(n.Annotations, kuredRebootKey) })
	w.settle()
	if w.wantBoots("p-0 p-1"); h.node().Spec.Unschedulable {
		t.Error("the cordon outlasts kured and the update")
	}
}

func TestACordonThatIsLeftForKuredKeepsItsPlaceFromANodeThatIsNotReady(t *testing.T) {
	w := newWorld(t).addPool("p", 1, 1, defaults).addPool("q", 1, 1, defaults)
	w.Limits.MaxUnavailable = new(intstr.FromInt(1))
	h := w.host("p-0")
	h.stuck = true
	w.target("p", "reboot")
	w.settle()
	h.edit(func(n *corev1.Node) { n.Annotations[kuredRebootKey] = "2026-03-02T12:00:00Z" })
	w.setReady(w.host("q-0"), false)
	w.target("q", "reboot")
	w.settle()
	w.wantWaiting("q-0", "the cluster's maxUnavailable (1) is used by p-0 (cordoned)")

	w.deleteNode(h)
	w.settle()
	w.wantWaiting("q-0", "is used by p-0 (deleted while it was down")
	w.wantBoots("")
}

func TestACordonThatIsTakenOverOutlastsTheUpdate(t *testing.T) {
	w := newWorld(t).addPool("p", 2, 1, defaults)
	h := w.host("p-0")
	h.stuck = true
	w.target("p", "reboot")
	w.settle()
	h.edit(func(n *corev1.Node) { delete(n.Annotations, drain.CordonKey) })
	h.stuck = false
	w.settle()
	w.wantBoots("p-0")
	w.wantWaiting("p-0", "someone else cordoned it")
}

func TestANodeThatOnlyWaitsIsNotSaidToBeUpdating(t *testing.T) {
	policy := defaults
	policy.Rollout.Windows = []v1alpha1.Window{{Start: "02:00", End: "03:00"}}
	w := newWorld(t).addPool("p", 2, 1, policy)
	w.target("p", "reboot")
	w.settle()
	w.wantWaiting("p-1", "p-0 (next in line, and still Pending)")
}

func TestAWaitSaysThatTheNodeAheadIsDrainingOrBlocked(t *testing.T) {
	w := newWorld(t).addPool("p", 2, 1, defaults)
	h := w.host("p-0")
	h.stuck = true
	w.target("p", "reboot")
	w.settle(func() { // The first such pass is the one that claims it, when its Node shows nothing yet.
		if w.decision.Nodes[0].Phase == Draining {
			w.wantWaiting("p-1", "p-0 (draining)")
		}
	})
	w.wantWaiting("p-1", "p-0 (draining)")
	h.edit(func(n *corev1.Node) { drain.SetProgress(n, drain.Result{Blockers: []drain.Blocker{{}}}) })
	w.settle()
	w.wantWaiting("p-1", "p-0 (its drain is blocked)")
}

func TestNodesOfAHeldMoveAreCountedAsDegraded(t *testing.T) {
	w := newWorld(t).addPool("p", 3, 1, defaults)
	w.pool("p").Spec.NodeSelector.MatchLabels["pool"] = "typo"
	w.settle()
	if got := w.pool("p").Status.DegradedMachineCount; got != 3 {
		t.Errorf("%d are degraded", got)
	}
}
