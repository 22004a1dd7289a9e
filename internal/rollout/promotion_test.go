package rollout

import (
	"testing"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func (w *world) after(span time.Duration) {
	w.t.Helper()
	w.Now = w.Now.Add(span)
	w.settle()
}

func (w *world) wantReason(name string, phase Phase, reason WaitReason) {
	w.t.Helper()
	for _, s := range w.decision.Nodes {
		if s.Node.Name == name && s.Phase == phase && s.Reason == reason {
			return
		} else if s.Node.Name == name {
			w.t.Fatalf("%s is %s for %q (%s), want %s for %q", name, s.Phase, s.Reason, s.Waiting, phase, reason)
		}
	}
	w.t.Fatalf("there is no node %s", name)
}

// manual makes a pool whose canary soaks for ten minutes, and then waits for approval.
func manual(t *testing.T, nodes int) *world {
	return newWorld(t).addPool("p", nodes, 3, paced(v1alpha1.RolloutPolicy{Canary: &v1alpha1.Canary{Soak: "10m", Promotion: v1alpha1.PromotionManual}}))
}

func TestCanaryWaitsForAPromotionOfItsOwnConfig(t *testing.T) {
	w := manual(t, 3)
	w.target("p", "plain")
	w.settle()
	w.after(24 * time.Hour)
	w.wantOn("plain", "p-0")
	w.wantReason("p-1", Pending, AwaitsPromotion)
	w.wantWaiting("p-1", "run: nodetend promote p")
	w.wantCondition("p", Blocked, false, "")

	w.pool("p").Annotations[protocol.PromotedConfigKey] = "plain"
	w.settle()
	w.wantOn("old", "")

	w.target("p", "next")
	w.settle()
	w.after(time.Hour)
	w.wantOn("next", "p-0")
	w.target("p", "plain")
	w.settle()
	w.wantOn("next", "")
}

func TestPromotionDoesNotCutTheSoakShort(t *testing.T) {
	w := manual(t, 2)
	w.target("p", "plain")
	w.pool("p").Annotations[protocol.PromotedConfigKey] = "plain"
	w.settle()
	w.wantOn("plain", "p-0")
	w.after(10 * time.Minute)
	w.wantOn("old", "")
}

func TestNewNodesGetNoConfigThatAwaitsPromotion(t *testing.T) {
	w := manual(t, 1)
	w.target("p", "plain")
	w.settle()
	w.after(time.Hour)
	w.join("p", "new", true)
	w.settle()
	w.wantOn("old", "new")

	w.hosts = nil
	w.settle()
	if joining := w.pool("p").Annotations[protocol.JoiningConfigKey]; joining != "old" {
		t.Errorf("a pool that was scaled to zero boots hosts with %q", joining)
	}
}

// following makes a pool prod that follows staging by a day, and gives both a change.
func following(t *testing.T, change string) *world {
	w := newWorld(t).addPool("staging", 2, 1, defaults).addPool("prod", 2, 2, defaults)
	w.Policies[1].Spec.Rollout.Follow = &v1alpha1.Follow{Pool: "staging", After: "24h"}
	w.settle()
	w.after(100 * time.Hour)
	// The follower is rendered first, while its leader has run the old config for long enough.
	w.target("prod", "prod-change")
	w.settle()
	w.after(10 * time.Second)
	w.target("staging", change)
	w.settle()
	return w
}

func TestFollowerTakesAChangeOnlyAfterItsLeaderHasRunIt(t *testing.T) {
	w := following(t, "change")
	w.wantOn("old", "prod-0 prod-1")
	w.wantReason("prod-0", Pending, AwaitsLeader)
	w.wantWaiting("prod-0", "it follows pool staging, which will have run its config for 24h at 2026-03-07T16:00:10Z")
	w.wantCondition("prod", Blocked, false, "")
	w.join("prod", "new", true)
	w.after(24*time.Hour - time.Second)
	w.wantOn("old", "prod-0 prod-1 new")
	if !w.decision.Wake.Equal(w.Now.Add(time.Second)) {
		t.Errorf("it wakes at %s", w.decision.Wake)
	}
	w.after(time.Second)
	w.wantOn("prod-change", "prod-0 prod-1 new")
}

func TestFollowerDoesNotGoPastALeaderInTrouble(t *testing.T) {
	for want, trouble := range map[string]func(*world){
		"is halted": func(w *world) { w.target("staging", "bad") },
		"is pinned": func(w *world) {
			w.target("staging", "old")
			w.pool("staging").Annotations[protocol.PinnedConfigKey] = "old"
		},
		"is held, or does not render": func(w *world) {
			status := &w.pool("staging").Status
			status.Conditions = append(status.Conditions, mcfgv1.MachineConfigPoolCondition{Type: mcfgv1.MachineConfigPoolRenderDegraded, Status: corev1.ConditionTrue})
		},
		"has no nodes":                           func(w *world) { w.hosts = w.hosts[2:] },
		"has a node that is NotReady, staging-1": func(w *world) { w.setReady(w.host("staging-1"), false) },
		"there is no such pool":                  func(w *world) { w.Policies[1].Spec.Rollout.Follow.Pool = "stagign" },
		"leads in a circle":                      func(w *world) { w.Policies[0].Spec.Rollout.Follow = &v1alpha1.Follow{Pool: "prod"} },
	} {
		t.Run(want, func(t *testing.T) {
			w := following(t, "change")
			trouble(w)
			w.settle()
			w.after(100 * time.Hour)
			w.wantOn("prod-change", "")
			w.wantCondition("prod", Blocked, true, want)
			w.pool("prod").Annotations[protocol.SkipFollowKey] = "prod-change"
			w.settle()
			w.wantOn("prod-change", "prod-0 prod-1")
		})
	}
}

func TestLeadersNextChangeDoesNotStopAFollowerThatWasLetGo(t *testing.T) {
	w := following(t, "change")
	w.pool("prod").Spec.Paused = true
	w.after(24 * time.Hour)
	w.target("staging", "its-own-change")
	w.pool("prod").Spec.Paused = false
	w.settle()
	w.wantOn("prod-change", "prod-0 prod-1")
}

func TestFollowerGoesBackWithoutItsLeader(t *testing.T) {
	w := following(t, "change")
	w.after(24 * time.Hour)
	w.target("staging", "bad")
	w.target("prod", "old")
	w.pool("prod").Annotations[protocol.PinnedConfigKey] = "old"
	w.settle()
	w.wantOn("old", "prod-0 prod-1")
}

func TestLeaderThatBorrowsWorkersPolicyDoesNotFollowItself(t *testing.T) {
	w := newWorld(t).addPool("worker", 1, 1, defaults).addPool("staging", 1, 1, defaults)
	w.Policies = w.Policies[:1]
	w.Policies[0].Spec.Rollout.Follow = &v1alpha1.Follow{Pool: "staging", After: "1h"}
	w.target("worker", "change")
	w.target("staging", "change")
	w.settle()
	w.wantOn("change", "staging-0")
	w.after(time.Hour)
	w.wantOn("old", "")
}

func TestACanaryOrALeaderCountsForNodesThatWaitForTheirWindow(t *testing.T) {
	night := []v1alpha1.Window{{Start: "23:00", End: "23:30"}}
	for want, added := range map[string]v1alpha1.RolloutPolicy{
		"p-0": {Canary: &v1alpha1.Canary{Soak: "10m", Promotion: v1alpha1.PromotionManual}},
		"":    {Follow: &v1alpha1.Follow{Pool: "staging", After: "24h"}},
	} {
		w := newWorld(t).addPool("p", 4, 4, paced(v1alpha1.RolloutPolicy{Windows: night})).addPool("staging", 1, 1, v1alpha1.PoolPolicySpec{})
		w.target("p", "reboot")
		w.settle()
		w.wantWaiting("p-3", "the next maintenance window")

		// The same edit ends the wait for the window.
		w.Policies[0].Spec.Rollout = added
		w.settle()
		w.after(time.Hour)
		w.wantOn("reboot", want)

		w.pool("p").Annotations[protocol.PromotedConfigKey] = "reboot"
		w.after(25 * time.Hour)
		w.wantOn("reboot", "p-0 p-1 p-2 p-3")
	}
}
