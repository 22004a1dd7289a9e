package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

func (p *pool) awaitHold(cause hold.Cause) (held *hold.Hold) {
	p.t.Helper()
	testcluster.Eventually(p.t, "pool "+p.name+" is held", func() error {
		if held = hold.Standing(p.object()); held == nil || held.Cause != cause {
			return fmt.Errorf("its hold is %+v", held)
		}
		return nil
	})
	return held
}

func (h *history) wantNoMove() {
	h.pool.t.Helper()
	if moved := h.entered(changing); moved != "" {
		h.pool.t.Fatalf("these nodes moved: %s", moved)
	}
}

// manifest is the pool as its owner would write it.
func (p *pool) manifest() *mcfgv1.MachineConfigPool {
	plain := &mcfgv1.MachineConfigPool{Spec: p.object().Spec}
	plain.Name, plain.Spec.Configuration = p.name, mcfgv1.MachineConfigPoolStatusConfiguration{}
	plain.SetGroupVersionKind(mcfgv1.GroupVersion.WithKind("MachineConfigPool"))
	return plain
}

// withTypo is the pool's manifest with its own role misspelt.
func (p *pool) withTypo() *mcfgv1.MachineConfigPool {
	typo := p.manifest()
	typo.Spec.MachineConfigSelector.MatchExpressions[0].Values[1] += "s"
	return typo
}

func (p *pool) selectRole(role string) {
	read := p.object()
	next := read.DeepCopy()
	next.Spec.MachineConfigSelector.MatchExpressions[0].Values[1] = role
	must(p.t, cluster.Client.Patch(p.t.Context(), next, client.MergeFrom(read)))
}

func TestSelectorTypoStripsNoNode(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	good := p.rollOut("50", files(motd, "hello"))
	history := p.record()
	typo, err := json.Marshal(p.withTypo())
	must(t, err)
	predicted := run(t, string(typo), program("nodetend"), "plan", "--cluster", "-f", "-", "--pool", p.name)

	// A replace also wipes the pool's target and all its annotations.
	oc(t, string(typo), "replace", "-f", "-")
	held := p.awaitHold(hold.SelectorChanged)
	lost := []string{"MachineConfigs 50-" + p.name, "files " + motd}
	must(t, contains(predicted, append(lost, "-> "+held.Config, "Held: no node would get it")...))
	p.awaitCondition(mcfgv1.MachineConfigPoolDegraded, lost...)
	p.awaitStatus(append(lost, p.name+": Held", "nodetend resume "+p.name)...)
	awaitEvent(t, p.name, append(lost, "Held")...)
	if r := try(t, "", program("nodetend"), "doctor"); r.status != 1 || contains(r.stdout, "pool-held", "--confirm "+held.Config) != nil {
		t.Errorf("doctor gave %+v", r)
	}
	history.wantNoMove()

	late := p.addNode().join()
	late.awaitFile(motd, "hello")
	testcluster.Eventually(t, "first boot gets the good config", func() error { return contains(p.object().Annotations[protocol.JoiningConfigKey], good) })

	nodetend(t, "pause", p.name)
	must(t, contains(nodetend(t, "resume", p.name), append(lost, "is no longer paused", "is still held", "--confirm "+held.Config)...))
	if r := try(t, "", program("nodetend"), "resume", p.name, "--confirm", good); r.status == 0 {
		t.Errorf("another config was confirmed: %+v", r)
	}
	p.selectRole(p.name)
	if got := p.awaitUpdated(); got != good || history.entered(changing) != late.name {
		t.Errorf("the pool is on %s, and these nodes moved: %s", got, history.entered(changing))
	}
}

func TestPruneOneByOneIsHeldUntilConfirmedEachTime(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	restore := func() {
		p.apply("10", files(motd, "hello"))
		p.apply("20", files(stale, "welcome"))
		p.rollOut("30", files(chrony, wantedChrony))
	}
	restore()
	history := p.record()
	must(t, contains(nodetend(t, "plan", "--cluster", "--pool", p.name, "--delete", "10-"+p.name, "--delete", "20-"+p.name), "Held:", "drops most"))
	if one := nodetend(t, "plan", "--cluster", "--pool", p.name, "--delete", "10-"+p.name); strings.Contains(one, "Held:") {
		t.Error("deleting one MachineConfig is said to be held:", one)
	}

	p.delete("10")
	awaitEvent(t, p.name, "in case more MachineConfigs follow 10-"+p.name)
	p.delete("20")
	p.awaitHold(hold.MostDropped)
	p.apply("10", files(motd, "hello"))
	p.awaitHold(hold.StillDropping)
	p.delete("10")
	first := p.awaitHold(hold.MostDropped)
	history.wantNoMove()

	must(t, contains(nodetend(t, "resume", p.name), "will move to "+first.Config, "files "+stale+", "+motd))
	p.awaitUpdated()
	p.wantFile(motd, absent)

	restore()
	history = p.record()
	p.delete("10")
	p.delete("20")
	if again := p.awaitHold(hold.MostDropped); again.Config != first.Config {
		t.Errorf("held %s, and not %s", again.Config, first.Config)
	}
	history.wantNoMove()
	must(t, contains(onTerminal(t, "n", "resume", p.name), motd, "Roll out "+first.Config+"?", "is still held"))
	must(t, contains(onTerminal(t, "y", "resume", p.name), "will move to "+first.Config))
	p.awaitUpdated()
}

func TestSlowPruneStopsItsUnfinishedSteps(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	p.apply("10", files(motd, "hello"))
	good := p.rollOut("20", files(stale, "welcome"))
	history := p.record()
	nodetend(t, "pause", p.name)
	p.delete("10")
	testcluster.Eventually(t, "the first deletion is the target", func() error {
		if p.object().Spec.Configuration.Name == good {
			return fmt.Errorf("the target is still %s", good)
		}
		return nil
	})
	p.delete("20")
	p.awaitHold(hold.MostDropped)
	must(t, contains(nodetend(t, "resume", p.name), "is still held"))
	testcluster.Eventually(t, "the controller has seen the pause end", func() error {
		return contains(rollout.FindCondition(p.object().Status, mcfgv1.MachineConfigPoolUpdating).Message, "Pool is held")
	})
	history.wantNoMove()
}

func TestDeletingOneMachineConfigNeedsNoConfirmationUnlikeASlowPrune(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	p.apply("10", files(motd, "hello"))
	p.rollOut("20", files(stale, "welcome"))
	p.delete("20")
	p.awaitUpdated()
	p.wantFile(stale, absent)

	must(t, contains(nodetend(t, "plan", "--cluster", "--pool", p.name, "--delete", "10-"+p.name), "Held:", "recent deletion of 20-"+p.name))
	p.delete("10")
	p.awaitHold(hold.SlowPrune)
	p.wantFile(motd, "hello")
	nodetend(t, "resume", p.name)
	p.nodes[0].awaitFile(motd, absent)
}

func TestMisspeltKeyReachesNoNodeUnconfirmed(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	p.rollOut("50", files(motd, "hello"))
	typo := fmt.Sprintf(`{"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfig", "metadata": {"name": "50-%s", "labels": {%q: %[1]q}},
 "spec": {"config": {"ignition": {"version": "3.5.0"}, "storage": {"files": [{"path": %[3]q, "mdoe": 384, "contents": {"source": "data:,new"}}]}}}}`, p.name, protocol.RoleLabel, motd)
	must(t, contains(run(t, typo, program("nodetend"), "plan", "--cluster", "-f", "-", "--pool", p.name), "Held:", "mdoe"))
	oc(t, typo, "replace", "-f", "-")
	p.awaitHold(hold.BadKey)
	if r := try(t, "", program("nodetend"), "wait", "--pool", p.name); r.status != 1 || contains(r.stdout+r.stderr, "mdoe") != nil {
		t.Errorf("wait gave %+v", r)
	}
	p.wantFile(motd, "hello")
	nodetend(t, "resume", p.name)
	p.nodes[0].awaitFile(motd, "new")
	p.rollOut("60", files(stale, "no second hold"))
}

func TestMistakesMadeWhileTheControllerIsDown(t *testing.T) {
	typo, pinned, broken := newPool(t, 1), newPool(t, 1), newPool(t, 1)
	typo.rollOut("50", files(motd, "hello"))
	pin := pinned.rollOut("50", files(motd, "old"))
	pinned.rollOut("50", files(motd, "new"))
	nodetend(t, "rollback", "--pool", pinned.name)
	pinned.awaitUpdated()
	target := broken.rollOut("50", files(motd, "good & <well>"))
	broken.apply("50", files("not/absolute", ""))
	broken.awaitCondition(mcfgv1.MachineConfigPoolRenderDegraded, "50-"+broken.name)
	history := typo.record()

	killController(t)
	typo.selectRole("typo")
	pinned.replace(pinned.manifest())
	lose(t, pin)
	lose(t, target)
	controller.start()

	typo.awaitHold(hold.SelectorChanged)
	pinned.addNode().join().awaitFile(motd, "old")
	broken.addNode().join().awaitFile(motd, "good & <well>")
	pinned.awaitUpdated()
	history.wantNoMove()
}

func TestRollbackOffersToTakeOtherPoolsBack(t *testing.T) {
	t.Parallel()
	p, follower, apart := newPool(t, 1), newPool(t, 1), newPool(t, 1)
	follower.selectRole(p.name) // It takes the first pool's configs, as a custom pool takes the workers'.
	p.rollOut("50", files(motd, "good"))
	good := follower.awaitUpdated()
	p.rollOut("50", files(motd, "shared and bad"))
	follower.awaitUpdated()
	apart.rollOut("50", files(motd, "its own"))
	p.setPolicy(v1alpha1.PoolPolicySpec{Rollout: v1alpha1.RolloutPolicy{Windows: []v1alpha1.Window{{Start: "03:00", End: "03:01"}}}})

	out := nodetend(t, "rollback", "--pool", p.name, "--in-window")
	must(t, contains(out, "wait for its maintenance window", "pool "+follower.name+" has the same change: "+motd,
		"nodetend rollback --pool "+follower.name+" --to "+good+" --in-window"))
	if strings.Contains(out, apart.name) || follower.object().Annotations[protocol.PinnedConfigKey] != "" || p.object().Annotations[protocol.RollbackInWindowKey] != "true" {
		t.Fatalf("it said %s, and left %v", out, p.object().Annotations)
	}
	p.awaitUpdated()

	must(t, contains(nodetend(t, "rollback", "--pool", p.name, "--with-others"), "does not wait for its maintenance window", "pool "+follower.name+" is pinned to "+good))
	follower.awaitUpdated()
	follower.wantFile(motd, "good")
	if asked := p.object().Annotations[protocol.RollbackInWindowKey]; asked != "" {
		t.Errorf("a rollback without --in-window left %q", asked)
	}
	must(t, contains(nodetend(t, "rollback", "--pool", p.name, "--unpin"), "still pinned:", follower.name))

	nodetend(t, "rollback", "--pool", follower.name, "--unpin")
	p.awaitUpdated()
	follower.awaitUpdated()
	must(t, contains(onTerminal(t, "y", "rollback", "--pool", p.name), "Take it back to "+good+" too?", "pool "+follower.name+" is pinned to "+good))
}

func TestRollbackShowsWhatItChangesAndADryRunPinsNothing(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	first := p.rollOut("50", files(motd, "hello"))
	second := p.rollOut("60", files(stale, "added"))
	must(t, contains(nodetend(t, "rollback", "--pool", p.name, "--dry-run"), "would be pinned to "+first, "changes from "+second, "remove  file  "+stale))
	if pin := p.object().Annotations[protocol.PinnedConfigKey]; pin != "" {
		t.Fatalf("a dry run pinned the pool to %s", pin)
	}
	if r := try(t, "", program("nodetend"), "rollback", "--dry-run", "--root", t.TempDir()); r.status != 2 || !strings.Contains(r.stderr, "needs --pool") {
		t.Errorf("a dry run on a host gave %+v", r)
	}
	must(t, contains(nodetend(t, "rollback", "--pool", p.name), "is pinned to "+first, "remove  file  "+stale))
	p.awaitUpdated()
	testcluster.Eventually(t, "the history tells the pin from a deletion", func() error {
		return contains(nodetend(t, "history", "--pool", p.name), "MachineConfig 60-"+p.name+" left out by the pin")
	})
	must(t, contains(nodetend(t, "rollback", "--pool", p.name, "--unpin"), "which render to "+second))
}

func TestNodesOwnLabelNeverChangesItsPool(t *testing.T) {
	t.Parallel()
	p, vault := newPool(t, 1), emptyPool(t)
	n, zone := p.nodes[0], corev1.LabelTopologyZone
	n.edit(func(object *corev1.Node) { object.Labels[zone] = p.name })
	for _, pool := range []*pool{p, vault} {
		oc(t, "", "patch", "mcp", pool.name, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"nodeSelector":{"matchLabels":{%q:null,%q:%q}}}}`, poolLabel, zone, pool.name))
	}
	awaitPool := func(want *pool) {
		t.Helper()
		n.await("is in pool "+want.name, func(_ *corev1.Node, annotations protocol.Node) bool { return annotations.Pool == want.name })
	}
	history, kubelet := p.record(), cluster.Node(t, n.name).Client
	for _, label := range [][2]string{{zone, vault.name}, {corev1.LabelOSStable, "windows"}} {
		read := n.object()
		next := read.DeepCopy()
		next.Labels[label[0]] = label[1]
		must(t, kubelet.Status().Patch(t.Context(), next, client.MergeFrom(read)))
		// The node gets this only from a pass that has seen the label.
		p.rollOut("50", files(motd, label[1]))
	}
	if moved := history.entered(func(v *corev1.Node) bool { return v.Annotations[protocol.PoolKey] != p.name }); moved != "" {
		t.Fatal("its own labels took the node out of its pool")
	}
	must(t, contains(try(t, "", program("nodetend"), "doctor").stdout, "node/"+n.name+" "+protocol.PoolKey+"="+vault.name))

	n.edit(func(object *corev1.Node) {
		object.Labels[corev1.LabelOSStable], object.Annotations[protocol.PoolKey] = "linux", vault.name
	})
	vault.nodes = p.nodes
	vault.awaitUpdated()
	awaitPool(vault)
	n.edit(func(object *corev1.Node) { object.Labels[zone] = p.name })
	awaitPool(p)
}
