package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

// healthy passes on a host unless it has the file /sick.
var healthy = []v1alpha1.CommandGate{{Name: "healthy", Command: []string{"test", "!", "-e", "sick"}}}

func TestBlockedDrainNamesPodAndBudgetAndOutlivesTheController(t *testing.T) {
	p := newPool(t, 2)
	n := p.nodes[0]
	release := n.blockDrain()
	p.apply("50", files(unlisted, "on"))
	blocker := []string{"default/web-" + n.name, "keep-" + n.name}
	p.awaitCondition(rollout.Blocked, blocker...)
	n.awaitCondition(mcfgv1.MachineConfigNodeUpdateDrained, "DrainBlocked", blocker...)
	p.awaitStatus(append(blocker, "Draining", "is used by "+n.name)...)
	if _, excluded := n.object().Labels[corev1.LabelNodeExcludeBalancers]; !excluded {
		t.Error("the node is still in its load balancers")
	}
	history := p.record()
	before, _ := drain.Read(n.object())

	killController(t)
	controller.start()
	release()
	p.awaitUpdated()
	for _, version := range history.replay() {
		if record, draining := drain.Read(version); draining && version.Name == n.name && !record.Started.Equal(before.Started) {
			t.Fatalf("the drain began at %s, and then at %s", before.Started, record.Started)
		}
	}
}

func TestDrainPastItsDeadlineIsPutOffAndTriedAgain(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	p.setPolicy(v1alpha1.PoolPolicySpec{Drain: v1alpha1.DrainPolicy{Deadline: "2s", OnDeadline: v1alpha1.DeadlineSkip}})
	stuck := p.nodes[0]
	release := stuck.blockDrain()
	history := p.record()
	p.apply("50", files(unlisted, "on"))
	p.nodes[1].awaitFile(unlisted, "on")
	awaitEvent(t, stuck.name, "FailedToDrain", "keep-"+stuck.name)
	if !stuck.hasPod() {
		t.Fatal("the budget was bypassed")
	}
	release()
	p.awaitUpdated()
	if most := history.most(cordoned); most != 1 {
		t.Errorf("%d nodes were cordoned at once", most)
	}
}

func TestFailedGateRevertsTheCanaryAndHaltsThePool(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	p.setBudget(3)
	good := p.rollOut("50", files(unlisted, "good"))
	p.setPolicy(v1alpha1.PoolPolicySpec{
		Rollout: v1alpha1.RolloutPolicy{Canary: &v1alpha1.Canary{}}, Gates: v1alpha1.Gates{Commands: healthy, Timeout: "1s"},
	})
	canary := p.nodes[0]
	canary.write("/sick", "")
	history := p.record()
	p.apply("50", files(unlisted, "new"))
	p.awaitCondition(rollout.Halted, "rendered-"+p.name, canary.name, `command gate "healthy"`)
	canary.awaitCordon(false)
	p.wantFile(unlisted, "good")
	if touched := history.entered(unavailable); touched != canary.name || p.object().Spec.Paused {
		t.Fatalf("it reached %q", touched)
	}
	late := p.addNode().join()
	late.await("gets the last good config", func(_ *corev1.Node, annotations protocol.Node) bool { return annotations.Current == good })

	must(t, os.Remove(canary.path("/sick")))
	must(t, contains(nodetend(t, "resume", p.name), "will try"))
	p.awaitUpdated()
	p.wantFile(unlisted, "new")
}

func TestDeletingTheConfigFreesANodeThatWaitsForItsGates(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	n := p.nodes[0]
	p.setPolicy(v1alpha1.PoolPolicySpec{Gates: v1alpha1.Gates{Commands: healthy, Timeout: "1h"}})
	p.apply("50", files("/sick", ""))
	p.awaitStatus("Verifying", `command gate "healthy"`)
	p.delete("50")
	p.awaitUpdated()
	must(t, n.has("/sick", absent))
}

func TestNodeThatDoesNotComeBackReadyIsReverted(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	n := p.nodes[0]
	p.setPolicy(v1alpha1.PoolPolicySpec{Gates: v1alpha1.Gates{Commands: healthy, Timeout: "1h"}})
	n.write("/sick", "")
	p.apply("50", files(kubelet, "broken"))
	p.awaitStatus("Verifying")
	n.setReady(corev1.ConditionFalse)
	p.awaitStatus("gate Ready")
	p.setPolicy(v1alpha1.PoolPolicySpec{Gates: v1alpha1.Gates{Timeout: "1ms"}})
	p.awaitCondition(rollout.Halted, n.name, "gate Ready: the node is NotReady")
	p.wantFile(kubelet, absent)
}

func TestDisabledRollbackLeavesTheConfigAndStillHalts(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	p.setPolicy(v1alpha1.PoolPolicySpec{Gates: v1alpha1.Gates{Commands: healthy, Timeout: "1ms"}, Rollback: v1alpha1.RollbackPolicy{Disabled: true}})
	p.apply("50", files("/sick", ""))
	p.awaitCondition(rollout.Halted, "rollback is disabled")
	p.nodes[0].awaitCordon(false)
	must(t, p.nodes[0].has("/sick", ""))
	nodetend(t, "resume", p.name)
	p.awaitStatus("Verifying", `command gate "healthy"`)
	must(t, p.nodes[1].has("/sick", absent))
	p.delete("50")
	p.awaitUpdated()
}

func TestRevertDuringAnOutageIsRetried(t *testing.T) {
	p := newPool(t, 2)
	confirmed, provisional := p.nodes[0], p.nodes[1]
	p.setPolicy(v1alpha1.PoolPolicySpec{Gates: v1alpha1.Gates{Commands: healthy, Timeout: "1h"}, Rollback: v1alpha1.RollbackPolicy{ConfirmWithin: "12s"}})
	p.rollOut("40", files(chrony, wantedChrony))
	provisional.write("/sick", "")
	p.apply("50", files(motd, "hello"))
	provisional.awaitFile(motd, "hello")

	cluster.StopAPIServer()
	t.Cleanup(func() { cluster.StartAPIServer(t) })
	provisional.awaitFile(motd, absent)
	must(t, confirmed.has(motd, "hello"))
	// Repairs and holds need no API server, even for an agent that starts during the outage.
	confirmed.agent.stop()
	confirmed.agent.args = append(confirmed.agent.args, "--node-name=")
	confirmed.write(chrony, "edited")
	confirmed.agent.start()
	confirmed.awaitFile(chrony, wantedChrony)
	if r := confirmed.verb("hold", "1ms"); r.status != 0 {
		t.Fatal(r.stderr)
	}

	must(t, os.Remove(provisional.path("/sick")))
	cluster.StartAPIServer(t)
	p.awaitUpdated()
	p.wantFile(motd, "hello")
}

func TestChangesMadeWhileANodeWaitsCostOneDrainAndOneReboot(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	n := p.nodes[0]
	p.setPolicy(v1alpha1.PoolPolicySpec{Rollout: v1alpha1.RolloutPolicy{Windows: []v1alpha1.Window{closedWindow()}}})
	p.rollOut("40", files(motd, "needs no window"))
	history := p.record()
	for i := range 3 {
		p.apply(fmt.Sprint(50+i), files(fmt.Sprint(unlisted, i), "on"))
		n.await("asks for this change too", func(_ *corev1.Node, annotations protocol.Node) bool {
			return strings.Contains(annotations.Report.Request.Why, fmt.Sprint(unlisted, i))
		})
	}
	p.awaitStatus("the next maintenance window opens at")
	p.setPolicy(v1alpha1.PoolPolicySpec{})
	p.awaitUpdated()
	if drains := history.entered(cordoned); drains != n.name || n.reboots() != 1 {
		t.Errorf("drains: %q; reboots: %d", drains, n.reboots())
	}
}

func TestRebootRequiredIsAnsweredOnceUnderTheBudget(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	history := p.record()
	for _, n := range p.nodes {
		n.write("/var/run/reboot-required", "")
	}
	p.rollOut("50", files(motd, "hello"))
	if history.most(cordoned) != 0 {
		t.Fatal("a node was drained although nobody opted in")
	}
	p.setPolicy(v1alpha1.PoolPolicySpec{Rollout: v1alpha1.RolloutPolicy{RebootRequired: true}})
	for _, n := range p.nodes {
		awaitEvent(t, n.name, "Reboot: Node will reboot for /var/run/reboot-required")
	}
	p.rollOut("50", files(motd, "hello again"))
	if drains := strings.Fields(history.entered(cordoned)); len(drains) != 2 || history.most(cordoned) != 1 {
		t.Errorf("drains: %v, at most %d at once", drains, history.most(cordoned))
	}
}

func TestRollbackPinsAPoolToItsPreviousConfig(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	good := p.rollOut("50", files(unlisted, "good"))
	p.rollOut("50", files(unlisted, "regretted"))
	if r := try(t, "", program("nodetend"), "rollback", "--pool", p.name, "--to", "rendered-nowhere"); r.status != 2 || !strings.Contains(r.stderr, good) {
		t.Errorf("an unknown config gave %+v", r)
	}
	history := p.record()
	for range 2 {
		must(t, contains(nodetend(t, "rollback", "--pool", p.name), "is pinned to "+good))
		p.awaitUpdated()
	}
	p.wantFile(unlisted, "good")
	if most := history.most(unavailable); most != 1 {
		t.Errorf("%d nodes were unavailable at once", most)
	}
	p.apply("50", files(unlisted, "mended"))
	nodetend(t, "rollback", "--pool", p.name, "--unpin")
	p.awaitUpdated()
	p.wantFile(unlisted, "mended")
}

func TestPauseAllStopsARebootThatHasNotBegun(t *testing.T) {
	p := newPool(t, 1)
	n := p.nodes[0]
	release := n.blockDrain()
	p.apply("50", files(unlisted, "on"))
	n.awaitCordon(true)
	t.Cleanup(func() { remove(t, &v1alpha1.ClusterPolicy{}, "", v1alpha1.ClusterPolicyName) })
	nodetend(t, "pause", "--all")
	testcluster.Eventually(t, "the controller knows of the pause", func() error {
		return contains(rollout.FindCondition(p.object().Status, mcfgv1.MachineConfigPoolUpdating).Message, "Cluster is paused")
	})
	release()
	p.awaitStatus("it is drained, but the cluster is paused")
	p.wantFile(unlisted, absent)
	const cure = "the cluster is paused; run: nodetend resume --all"
	must(t, contains(nodetend(t, "resume", p.name), cure))
	must(t, contains(nodetend(t, "rollback", "--pool", p.name, "--dry-run"), cure))
	must(t, contains(nodetend(t, "reboot", n.name), cure))
	nodetend(t, "reboot", n.name, "--cancel")
	nodetend(t, "resume", "--all")
	p.awaitUpdated()
}

func TestObserveOnlyReportsAndWritesNothing(t *testing.T) {
	t.Parallel()
	p := emptyPool(t)
	p.setPolicy(v1alpha1.PoolPolicySpec{ObserveOnly: true})
	p.apply("50", files(unlisted, "on"))
	n := p.addNode().join()
	p.awaitStatus("Observing", "would add file "+unlisted, "disruption: reboot")
	if entries, err := os.ReadDir(n.root); err != nil || len(entries) > 0 {
		t.Errorf("the host has %v (%v)", entries, err)
	}
	p.setPolicy(v1alpha1.PoolPolicySpec{})
	p.awaitUpdated()
	p.wantFile(unlisted, "on")
}
