package rollout

import (
	"slices"
	"strings"
	"testing"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var defaults v1alpha1.PoolPolicySpec

func paced(rollout v1alpha1.RolloutPolicy) v1alpha1.PoolPolicySpec {
	return v1alpha1.PoolPolicySpec{Rollout: rollout}
}

func TestBudgetIsUsedInFullAndNeverExceeded(t *testing.T) {
	w := newWorld(t).addPool("p", 5, 2, defaults)
	w.target("p", "reboot")
	watch, peak := w.most(cordoned)
	w.settle(watch)
	w.wantOn("old", "")
	w.wantCondition("p", mcfgv1.MachineConfigPoolUpdated, true, "All nodes are updated with MachineConfig reboot")
	if previous := w.pool("p").Annotations[protocol.PreviousConfigKey]; *peak != 2 || previous != "old" {
		t.Errorf("%d nodes were cordoned at once, and the previous config is %q; want 2 and old", *peak, previous)
	}
}

func TestSize(t *testing.T) {
	for value, want := range map[string]int{"0": 1, "3": 3, "10%": 2, "1%": 1, "100%": 29} {
		if got, err := Size(new(intstr.Parse(value)), 29); got != want || err != nil {
			t.Errorf("%s of 29: got %d, %v; want %d", value, got, err, want)
		}
	}
	if _, err := Size(new(intstr.FromString("some")), 29); err == nil {
		t.Error("a word was taken for a budget")
	}
}

func TestWiderBudgetIsForChangesWithoutDrainAlone(t *testing.T) {
	w := newWorld(t).addPool("p", 6, 1, paced(v1alpha1.RolloutPolicy{MaxUnavailableWithoutDrain: new(intstr.FromString("50%"))}))
	w.target("p", "plain")
	watch, peak := w.most(changing)
	w.settle(watch)
	w.target("p", "restart")
	watchClaims, peakClaims := w.most(claimed)
	w.settle(watchClaims)
	w.wantOn("restart", "p-0 p-1 p-2 p-3 p-4 p-5")
	if *peak != 3 || *peakClaims != 1 {
		t.Errorf("%d nodes changed at once and %d restarted at once, want 3 and 1", *peak, *peakClaims)
	}
}

func TestNodeThatIsDownUsesTheBudgetAndIsNamed(t *testing.T) {
	w := newWorld(t).addPool("p", 3, 1, defaults)
	w.host("p-2").edit(func(n *corev1.Node) { n.Spec.Unschedulable = true })
	w.target("p", "reboot")
	w.settle()
	w.wantOn("reboot", "")
	w.wantCondition("p", Blocked, true, "is used by p-2 (cordoned)")
	if !cordoned(w.host("p-2")) {
		t.Error("an administrator's cordon was lifted")
	}
}

func TestCanarySoaksAndBatchesGrow(t *testing.T) {
	w := newWorld(t).addPool("p", 7, 7, paced(v1alpha1.RolloutPolicy{Canary: &v1alpha1.Canary{Soak: "10m"}}))
	w.target("p", "plain")
	w.settle()
	w.wantOn("plain", "p-0")
	w.wantWaiting("p-1", "the canary p-0 soaks until 2026-03-02T12:10:00Z")
	if !w.decision.Wake.Equal(monday.Add(10 * time.Minute)) {
		t.Errorf("wakes at %s", w.decision.Wake)
	}

	w.addNode("p", "p-new", "")
	w.settle()
	if got := w.host("p-new").Current; got != "old" {
		t.Errorf("a node that joined during the soak got %q", got)
	}
	w.Now = monday.Add(10 * time.Minute)
	var batches []int
	w.settle(func() { batches = append(batches, len(strings.Fields(w.names(changing)))) })
	w.wantOn("old", "")
	if got := slices.Compact(slices.DeleteFunc(batches, func(n int) bool { return n == 0 })); !slices.Equal(got, []int{2, 4, 1}) {
		t.Errorf("batches of %v, want 2, 4 and the rest", got)
	}
}

func TestCanaryThatGoesDownHoldsThePool(t *testing.T) {
	w := newWorld(t).addPool("p", 3, 3, paced(v1alpha1.RolloutPolicy{Canary: &v1alpha1.Canary{Soak: "10m"}}))
	w.target("p", "plain")
	w.settle()
	w.setReady(w.host("p-0"), false)
	w.Now = monday.Add(time.Hour)
	w.settle()
	w.wantOn("plain", "p-0")
	w.wantCondition("p", Blocked, true, "the canary p-0 is NotReady")
}

func TestFailureHaltsUntilResumeOrNewTarget(t *testing.T) {
	w := newWorld(t).addPool("p", 3, 1, defaults)
	w.target("p", "bad-reboot")
	w.settle()
	w.wantCondition("p", Halted, true, "bad-reboot failed on node p-0: gate failed")
	w.addNode("p", "p-new", "")
	w.settle()
	w.wantOn("old", "p-0 p-1 p-2 p-new")
	if tried := w.names(func(h *simHost) bool { return h.reboots > 0 }); tried != "p-0" || w.names(cordoned) != "" || w.pool("p").Spec.Paused {
		t.Fatalf("tried on %q, cordoned %q", tried, w.names(cordoned))
	}

	w.pool("p").Annotations[protocol.ResumeKey] = "now"
	w.settle()
	if _, pending := w.pool("p").Annotations[protocol.ResumeKey]; pending || w.host("p-0").reboots != 2 {
		t.Fatalf("after resume: annotation left %v, %d tries", pending, w.host("p-0").reboots)
	}
	w.wantCondition("p", Halted, true, "")

	w.target("p", "plain")
	w.settle()
	w.wantCondition("p", Halted, false, "")
	w.wantCondition("p", mcfgv1.MachineConfigPoolUpdated, true, "plain")
}

func TestRevertDuringAnOutageIsTriedAgainOnce(t *testing.T) {
	w := newWorld(t).addPool("p", 2, 1, defaults)
	w.target("p", "plain")
	revertInOutage := func() {
		h := w.host("p-0")
		for h.Update == nil {
			w.round()
		}
		h.revert(protocol.Failure{Config: "plain", Attempt: h.annotations().Order.Attempt, Kind: protocol.Unconfirmed, Message: "cut off"})
		w.Now = w.Now.Add(time.Hour)
		w.ContactSince = w.Now
		w.runAgent(h)
		w.decide()
	}
	revertInOutage()
	w.wantCondition("p", Halted, false, "")
	revertInOutage()
	w.wantCondition("p", Halted, true, "cut off")
}

func TestWindowHoldsOnlyDisruption(t *testing.T) {
	night := v1alpha1.Window{Days: []v1alpha1.Weekday{"Mon"}, Start: "23:00", End: "01:00", TimeZone: "Europe/Berlin"}
	w := newWorld(t).addPool("p", 2, 1, paced(v1alpha1.RolloutPolicy{Windows: []v1alpha1.Window{night}}))
	w.target("p", "plain")
	w.settle()
	w.wantOn("plain", "p-0 p-1")
	w.target("p", "reboot")
	w.settle()
	w.wantWaiting("p-0", "the next maintenance window opens at 2026-03-02T23:00:00+01:00")
	w.target("p", "another-reboot")
	w.settle()
	w.Now = w.decision.Wake.Add(90 * time.Minute)
	w.settle()
	w.wantOn("another-reboot", "p-0 p-1")
	if got := w.host("p-0").reboots; got != 1 {
		t.Errorf("two changes made while it waited cost the node %d reboots", got)
	}
}

func TestNextWindowKeepsLocalTimeWhenClocksChange(t *testing.T) {
	windows := []v1alpha1.Window{{Start: "04:00", End: "05:00", TimeZone: "Europe/Berlin"}}
	got, err := NextWindow(windows, time.Date(2026, 3, 28, 12, 0, 0, 0, time.UTC))
	if want := time.Date(2026, 3, 29, 2, 0, 0, 0, time.UTC); err != nil || !got.Equal(want) {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	windows[0].TimeZone = "Berlin"
	if _, err := NextWindow(windows, monday); err == nil || !strings.Contains(err.Error(), `windows[0]: timeZone "Berlin"`) {
		t.Errorf("got %v", err)
	}
}

func TestOrderLabelAndExemption(t *testing.T) {
	w := newWorld(t).addPool("p", 4, 1, paced(v1alpha1.RolloutPolicy{OrderLabel: "turn"}))
	w.label("p-1", "turn", "10")
	w.label("p-2", "turn", "9")
	w.label("p-3", protocol.ExemptLabel, "")
	w.label("p-0", protocol.ExemptLabel, "false")
	w.target("p", "reboot")
	var order []string
	w.settle(func() { order = append(order, strings.Fields(w.names(cordoned))...) })
	if got := strings.Join(slices.Compact(order), " "); got != "p-2 p-1 p-0" {
		t.Errorf("drained in the order %s", got)
	}
	w.wantWaiting("p-3", "no updates and no repairs")
}

func TestControlPlaneWaitsForItsPeersInAnyPool(t *testing.T) {
	w := newWorld(t).addPool("a", 1, 1, defaults).addPool("b", 1, 1, defaults).controlPlane("a-0", "b-0")
	w.setReady(w.host("b-0"), false)
	w.target("a", "reboot")
	w.settle()
	w.wantWaiting("a-0", "another control-plane node is down: b-0 (NotReady)")
	w.setReady(w.host("b-0"), true)
	w.settle()
	w.wantOn("reboot", "a-0")
}

func TestSingleNodeClusterSkipsTheDrain(t *testing.T) {
	w := newWorld(t).addPool("p", 1, 1, defaults)
	w.target("p", "reboot")
	watch, peak := w.most(cordoned)
	w.settle(watch)
	w.wantOn("reboot", "p-0")
	if *peak != 0 {
		t.Error("the only node was cordoned")
	}
}

func TestDrainPastItsDeadlineIsPutOff(t *testing.T) {
	w := newWorld(t).addPool("p", 3, 1, defaults)
	stuck := w.host("p-0")
	stuck.stuck = true
	w.target("p", "reboot")
	w.settle()
	if tainted := w.names(func(h *simHost) bool { return len(h.node().Spec.Taints) > 0 }); tainted != "p-1 p-2" {
		t.Errorf("evicted pods are steered away from %q", tainted)
	}
	w.editOrder(stuck, func(o *protocol.Order) { o.Claim.Expired = true })
	w.settle()
	w.wantOn("reboot", "p-1 p-2")
	w.wantWaiting("p-0", "its drain passed the deadline")
	w.after(guardOutlastsCordon)
	stuck.stuck, w.Now = false, w.decision.Wake
	w.settle()
	w.wantOn("old", "")
}

func TestClusterPauseStopsARebootThatHasNotBegun(t *testing.T) {
	w := newWorld(t).addPool("p", 2, 1, defaults)
	w.host("p-0").stuck = true
	w.target("p", "reboot")
	w.settle()
	w.Limits.Paused, w.host("p-0").stuck = true, false
	w.settle()
	w.wantOn("reboot", "")
	w.wantWaiting("p-0", "the cluster is paused")
}

func TestARebootOnRequestMustPassTheGatesAnew(t *testing.T) {
	w := newWorld(t).addPool("p", 2, 1, defaults)
	w.target("p", "reboot")
	w.settle()
	h := w.host("p-0")
	w.editOrder(h, func(order *protocol.Order) { order.Verdict.Attempt = order.Attempt })
	h.RebootRequired = true
	w.settle()
	if verdict := h.annotations().Order.Verdict; h.RebootRequired || verdict != (protocol.Verdict{}) {
		t.Errorf("it still wants a reboot (%t), or keeps the verdict %+v", h.RebootRequired, verdict)
	}
}

func TestMachineDeletionSharesTheClusterLimit(t *testing.T) {
	w := newWorld(t).addPool("a", 1, 1, defaults).addPool("b", 2, 1, defaults)
	w.Limits.MaxUnavailable = new(intstr.FromInt(1))
	w.host("a-0").stuck = true
	w.target("a", "reboot")
	w.settle()
	w.deleteMachine(w.host("b-0"))
	w.settle()
	if answer := protocol.ReadRemoval(w.host("b-0").node().Annotations).Waiting; !strings.Contains(answer, "is used by a-0") {
		t.Fatalf("the deletion was told %q", answer)
	}
	w.host("a-0").stuck = false
	w.settle()
	w.target("a", "next-reboot")
	w.settle()
	w.wantWaiting("a-0", "is used by b-0 (being deleted)")
}

func TestStartupTaintLastsUntilTheFirstConfig(t *testing.T) {
	w := newWorld(t).addPool("p", 1, 1, paced(v1alpha1.RolloutPolicy{StartupTaint: true}))
	fresh := w.addNode("p", "p-new", "")
	w.decide()
	if !hasStartupTaint(fresh.node()) || hasStartupTaint(w.host("p-0").node()) {
		t.Fatal("the new node alone should be tainted")
	}
	w.settle()
	if hasStartupTaint(fresh.node()) {
		t.Error("the taint outlived the first config")
	}
}

func TestNodeInTwoCustomPoolsIsReportedByBoth(t *testing.T) {
	w := newWorld(t).addPool("a", 1, 1, defaults).addPool("b", 0, 1, defaults)
	w.pool("b").Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"pool": "a"}}
	w.target("a", "plain")
	w.settle()
	w.wantOn("old", "a-0")
	for _, pool := range []string{"a", "b"} {
		w.wantCondition(pool, mcfgv1.MachineConfigPoolNodeDegraded, true, "Node a-0 is not updated: it matches the custom pools a and b")
	}
}
