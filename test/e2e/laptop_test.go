package e2e

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/simsystem/simnode"
	"github.com/nodetend/nodetend/test/testcluster"
)

// refused runs a cluster verb that must fail, and checks what it says.
func refused(t *testing.T, want string, args ...string) {
	t.Helper()
	got := try(t, "", program("nodetend"), append(args, "--kubeconfig", cluster.Kubeconfig)...)
	must(t, contains(got.stderr, "error:", want))
}

func TestCanaryWaitsForPromote(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	p.setPolicy(v1alpha1.PoolPolicySpec{Rollout: v1alpha1.RolloutPolicy{
		Canary: &v1alpha1.Canary{Promotion: v1alpha1.PromotionManual}, Follow: &v1alpha1.Follow{Pool: "no-such-pool"},
	}})
	testcluster.Eventually(t, "the controller has the policy", func() error { return contains(p.object().Annotations[protocol.TargetAgeKey], "since") })
	p.apply("50", files(motd, "new"))
	p.awaitCondition(rollout.Blocked, "no-such-pool, and there is no such pool")
	refused(t, "has not begun", "promote", p.name)
	nodetend(t, "promote", p.name, "--skip-follow")

	p.awaitStatus("waits for approval; run: nodetend promote " + p.name)
	refused(t, "nothing was promoted", "promote", p.name, "--config", "rendered-other")
	must(t, p.nodes[0].has(motd, "new"))
	must(t, p.nodes[1].has(motd, absent))
	must(t, contains(nodetend(t, "promote", p.name), "goes on with rendered-"))
	p.awaitUpdated()
	p.wantFile(motd, "new")
}

func TestRebootOfAPoolGoesOneNodeAtATime(t *testing.T) {
	t.Parallel()
	p := newSimulatedPool(t, 2)
	p.setPolicy(v1alpha1.PoolPolicySpec{Rollout: v1alpha1.RolloutPolicy{Windows: []v1alpha1.Window{closedWindow()}}})
	p.nodes[0].runPod()
	history := p.record()
	refused(t, `there is no node "typo"`, "reboot", p.nodes[0].name, "typo", "--now")
	must(t, contains(nodetend(t, "reboot", "--pool", p.name, "--now", "--reason", "new microcode", "--wait", "--timeout", "2m"), "reboots when the budget has room"))
	p.awaitUpdated()
	for _, n := range p.nodes {
		n.awaitCounts(simnode.Counts{Reboots: 1})
		awaitEvent(t, n.name, "new microcode")
	}
	if p.nodes[0].hasPod() || history.most(cordoned) != 1 {
		t.Errorf("a node was not drained, or %d were down at once", history.most(cordoned))
	}
}

func TestEditsStayOnAHeldOrExemptNode(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	n := p.nodes[0]
	const banner = "/etc/motd.d/banner"
	p.rollOut("50", files(motd, "declared", banner, "declared"))
	edit := func(path string) {
		n.write(path, "edited")
		n.await("reports the edit", func(_ *corev1.Node, annotations protocol.Node) bool {
			return contains(annotations.Report.Drift, "drifted: ", path) == nil
		})
		must(t, errors.Join(n.has(motd, "edited"), n.has(path, "edited")))
	}

	must(t, contains(nodetend(t, "hold", "--node", n.name, "1h", "--reason", "packet loss"), "is held until"))
	edit(motd)
	p.awaitStatus("Held", " by ", ": packet loss")

	// The agent sees the label no later than the end of the hold.
	n.edit(func(object *corev1.Node) { object.Labels[protocol.ExemptLabel] = "true" })
	must(t, contains(nodetend(t, "hold", "--node", n.name, "0"), "is not held"))
	p.awaitStatus("Exempt")
	refused(t, "is exempt", "reboot", n.name)
	edit(banner)

	n.edit(func(object *corev1.Node) { object.Labels[protocol.ExemptLabel] = "false" })
	n.awaitFile(motd, "declared")
}

func TestReleaseNeedsNoHoldOnceTheAgentsPodIsGone(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	n := p.nodes[0]
	n.awaitMirror(p.rollOut("50", files(motd, "declared")))
	must(t, contains(n.verb("release").stderr, "a cluster manages this host"))
	n.agent.stop()
	must(t, contains(n.verb("rollback").stderr, "whose agent is not running"))
	must(t, contains(n.verb("release").stdout, "released"))
	must(t, n.has(motd, absent))
}
