package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// join adds a node with no config and no pods.
func (w *world) join(pool, name string, withTaint bool) *simHost {
	h := w.addNode(pool, name, "")
	h.empty = true
	h.edit(func(n *corev1.Node) { setStartupTaint(n, withTaint) })
	return h
}

func tainted(h *simHost) bool { return hasStartupTaint(h.node()) }

// weekly makes a pool with a Saturday window, on a config that takes a reboot to get.
func weekly(t *testing.T) *world {
	w := newWorld(t).addPool("p", 3, 1, defaults)
	w.target("p", "reboot")
	w.settle()
	w.Policies[0].Spec.Rollout = v1alpha1.RolloutPolicy{Windows: saturdayNights, StartupTaint: true}
	return w
}

func TestNewEmptyNodesWaitForNoWindowAndNoBudget(t *testing.T) {
	w := weekly(t)
	w.setReady(w.host("p-0"), false)
	for i := range 3 {
		w.join("p", fmt.Sprint("new-", i), i > 0)
	}
	watch, peak := w.most(claimed)
	w.settle(watch)
	if w.wantOn("", ""); *peak != 3 || w.names(tainted) != "" {
		t.Errorf("%d rebooted at once, and %q are still tainted", *peak, w.names(tainted))
	}
}

func TestNewNodesUseUpNoBudget(t *testing.T) {
	w := newWorld(t).addPool("p", 2, 1, defaults)
	w.target("p", "reboot")
	w.settle()
	w.join("p", "draining", false).stuck = true
	w.setReady(w.join("p", "booting", true), false)
	w.host("booting").off = true
	w.settle()
	w.target("p", "next-reboot")
	w.host("draining").off = true
	w.settle()
	w.wantOn("next-reboot", "p-0 p-1")
}

func TestNewNodeGetsTheLastProvenConfig(t *testing.T) {
	w := weekly(t)
	w.target("p", "unproven-reboot")
	w.settle()
	w.join("p", "new", true)
	w.settle()
	if w.wantOn("reboot", "p-0 p-1 p-2 new"); w.names(tainted) != "" {
		t.Error("it is still tainted")
	}
}

func TestANewNodeOnWhichTheProvenConfigFailsTriesItOnceAndThenTheTarget(t *testing.T) {
	for target, want := range map[string]string{"fixed-reboot": "fixed-reboot", "bad-again-reboot": ""} {
		w := newWorld(t).addPool("p", 0, 1, paced(v1alpha1.RolloutPolicy{Windows: saturdayNights}))
		w.addNode("p", "older", "bad-reboot")
		w.target("p", "bad-reboot")
		w.settle()
		w.target("p", target)
		w.settle()
		w.wantWaiting("older", "the next maintenance window")

		h := w.join("p", "new", true)
		w.settle()
		if tried := strings.Join(h.applied, " "); tried != "bad-reboot "+target || h.Confirmed != want {
			t.Errorf("it has tried %s, and has %q", tried, h.Confirmed)
		}
		w.wantCondition("p", Halted, want == "", "")
	}
}

func TestNewNodeWithPodsWaitsForTheWindowAndHoldsUpNoOther(t *testing.T) {
	w := newWorld(t).addPool("p", 2, 1, defaults)
	w.Policies[0].Spec.Rollout.Windows = saturdayNights
	w.join("p", "new", false).empty = false
	w.label("new", factLabel, "reboot")
	w.settle()
	w.wantReason("new", Pending, NewNodeHasPods)
	w.target("p", "plain")
	w.settle()
	w.wantOn("plain", "p-0 p-1")
	w.wantBoots("")
}

func TestUnprovenConfigIsTriedOnOneNewNodeFirst(t *testing.T) {
	for config, want := range map[string]int{"bad-reboot": 1, "reboot": 4} {
		w := newWorld(t).addPool("p", 0, 1, paced(v1alpha1.RolloutPolicy{Windows: saturdayNights}))
		w.target("p", config)
		for i := range 4 {
			w.join("p", fmt.Sprint("new-", i), true)
		}
		w.settle()
		if tried := w.names(func(h *simHost) bool { return h.reboots > 0 }); len(strings.Fields(tried)) != want {
			t.Errorf("%s was tried on %q", config, tried)
		}
	}
}

func TestNodesInServiceAndTheControlPlaneAreNotNew(t *testing.T) {
	w := weekly(t)
	w.Policies[0].Spec.Rollout.StartupTaint = false
	w.join("p", "etcd", true)
	w.label("etcd", controlPlaneRole, "")
	w.join("p", "idle", false).edit(func(n *corev1.Node) { n.CreationTimestamp.Time = monday.Add(-2 * time.Hour) })
	w.addPool("master", 0, 1, paced(v1alpha1.RolloutPolicy{Windows: saturdayNights}))
	w.pool("master").Spec.NodeSelector.MatchLabels = map[string]string{controlPlaneRole: ""}
	w.target("master", "reboot")
	w.settle()
	w.wantWaiting("etcd", "the next maintenance window")
	w.wantWaiting("idle", "the next maintenance window")
}

func TestStartupTaintIsOneThatTheNodesAutoscalerKnows(t *testing.T) {
	w := weekly(t)
	w.join("p", "scaled", false)
	w.join("p", "karpenter", false)
	w.label("karpenter", karpenterPoolLabel, "default")
	w.join("p", "registered", false).edit(func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "nodetend.io/unconfigured"}} })
	w.decide()
	for name, prefix := range map[string]string{
		"scaled": "startup-taint.cluster-autoscaler.kubernetes.io/", "karpenter": "readiness.k8s.io/", "registered": "nodetend.io/",
	} {
		if taints := w.host(name).node().Spec.Taints; len(taints) != 1 || !strings.HasPrefix(taints[0].Key, prefix) {
			t.Errorf("%s has %v", name, taints)
		}
	}
	w.settle()
	if left := w.names(func(h *simHost) bool { return len(h.node().Spec.Taints) > 0 }); left != "" {
		t.Errorf("%s stay tainted", left)
	}
}

func (w *world) addWithoutAgent(pool, name string) *simHost {
	h := w.addNode(pool, name, "")
	h.off = true
	h.edit(func(n *corev1.Node) { clear(n.Annotations) })
	return h
}

func TestNodeThatNeverHadAnAgentStopsNoOther(t *testing.T) {
	w := newWorld(t).addPool("p", 2, 1, paced(v1alpha1.RolloutPolicy{Canary: &v1alpha1.Canary{Nodes: 3}}))
	w.addWithoutAgent("p", "bare").edit(func(n *corev1.Node) { setStartupTaint(n, true) })
	w.after(startPatience)
	w.target("p", "reboot")
	w.settle()
	w.wantOn("reboot", "p-0 p-1")
	w.wantReason("bare", Pending, NoAgent)
	w.wantCondition("p", Blocked, true, "bare: its agent, which has never reported")
	w.wantCondition("p", mcfgv1.MachineConfigPoolUpdated, false, "")

	w.label("bare", protocol.ExemptLabel, "true")
	w.settle()
	if w.wantReason("bare", Exempt, ""); w.names(tainted) != "" {
		t.Error("it waits for a config that is not coming")
	}
	w.wantCondition("p", Blocked, false, "")
	w.wantCondition("p", mcfgv1.MachineConfigPoolUpdated, true, "")
}

func TestNodeWhoseAgentDiedGivesWayAndTakesItsTurnLater(t *testing.T) {
	w := newWorld(t).addPool("p", 3, 1, paced(v1alpha1.RolloutPolicy{Canary: &v1alpha1.Canary{}}))
	dead := w.host("p-0")
	dead.off = true
	w.target("p", "plain")
	w.settle()
	w.after(w.decision.Wake.Sub(w.Now))
	w.wantOn("plain", "p-1 p-2")
	w.wantCondition("p", Blocked, true, "p-0: its agent, which does not answer")
	if got := w.decision.Pools[0].Progress(&w.Cluster, func(config string) bool { return config == "plain" }); got.Reason != Reason(NoAgent) {
		t.Errorf("whoever waits for the pool is told %+v", got)
	}
	if changing(dead) {
		t.Error("its agent would act outside the budget if it came back")
	}
	dead.off = false
	w.settle()
	w.wantCondition("p", mcfgv1.MachineConfigPoolUpdated, true, "")
}

func TestVirtualNodesAreInNoPool(t *testing.T) {
	for key, value := range map[string]string{"eks.amazonaws.com/compute-type": "fargate", "type": "virtual-kubelet"} {
		w := newWorld(t).addPool("p", 1, 1, paced(v1alpha1.RolloutPolicy{StartupTaint: true}))
		h := w.addWithoutAgent("p", "virtual")
		w.label("virtual", key, value)
		// An earlier release had it in the pool.
		h.edit(func(n *corev1.Node) {
			Marks{Pool: "p", Desired: "old", Placement: placementOf("p", n.Labels)}.Write(n, w.Now)
		})
		w.label("p-0", key, value)
		w.target("p", "reboot")
		w.settle()
		w.wantReason("virtual", Unmanaged, "")
		w.wantCondition("p", mcfgv1.MachineConfigPoolUpdated, true, "")
		if w.wantOn("reboot", "p-0"); len(h.node().Spec.Taints) > 0 || h.annotations().Desired != "" {
			t.Errorf("it has %v and %v", h.node().Spec, h.node().Annotations)
		}
	}
}
