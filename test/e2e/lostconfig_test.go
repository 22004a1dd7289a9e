package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

const (
	stale    = "/etc/issue"
	stateDir = "/var/lib/nodetend"
)

// lose deletes a rendered config past its protection, as a restore of etcd might.
func lose(t testing.TB, name string) {
	t.Helper()
	testcluster.Eventually(t, "delete "+name, func() error {
		mc := &mcfgv1.MachineConfig{}
		if err := cluster.Client.Get(t.Context(), client.ObjectKey{Name: name}, mc); err != nil {
			return err
		}
		delete(mc.Annotations, protocol.InUseKey)
		if err := cluster.Client.Update(t.Context(), mc); err != nil {
			return err
		}
		return cluster.Client.Delete(t.Context(), mc)
	})
}

// poolWithAnOriginal has one node, on a config that displaced the host's chrony.conf and added a file.
func poolWithAnOriginal(t *testing.T) (p *pool, n *node, rendered string) {
	p = emptyPool(t)
	n = p.addNode()
	n.write(chrony, "the distribution's\n")
	n.join()
	return p, n, p.rollOut("50", files(chrony, wantedChrony, stale, "welcome"))
}

// wantMovedOn checks that a node has left that config for one with only a motd.
func (p *pool) wantMovedOn() {
	p.t.Helper()
	p.awaitUpdated()
	p.wantFile(motd, "hello")
	p.wantFile(stale, absent)
	p.wantFile(chrony, "the distribution's\n")
}

func TestDeletingAConfigInUseIsRefusedAndSaysWhoUsesIt(t *testing.T) {
	t.Parallel()
	p, n, rendered := poolWithAnOriginal(t)
	testcluster.Eventually(t, "the refusal", func() error {
		return contains(try(t, "", testcluster.Program(t, "oc"), "delete", "mc", rendered, "--dry-run=server").stderr, "is in use", "pool "+p.name)
	})
	must(t, n.has(chrony, wantedChrony))
}

func TestCurrentConfigDeleted(t *testing.T) {
	t.Parallel()
	p, n, rendered := poolWithAnOriginal(t)
	n.agent.stop()
	p.apply("50", files(motd, "hello"))
	n.await("is targeted", func(_ *corev1.Node, annotations protocol.Node) bool { return annotations.Desired != rendered })
	lose(t, rendered)
	n.agent.start()
	p.wantMovedOn()
}

func TestDesiredConfigDeletedInMidRollout(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	release := p.nodes[0].blockDrain()
	p.apply("50", files(unlisted, "on"))
	p.nodes[0].awaitCordon(true)
	p.nodes[0].agent.stop()
	lose(t, p.nodes[0].annotations().Desired)
	p.nodes[0].agent.start()
	release()
	// The agent's restart may call the drain off in mid-eviction. That leaves the pod terminating, for a kubelet to remove.
	pod := client.ObjectKey{Namespace: podNamespace, Name: "web-" + p.nodes[0].name}
	testcluster.Eventually(t, "the pod is evicted", func() error {
		var found corev1.Pod
		if err := cluster.Client.Get(t.Context(), pod, &found); err != nil || found.DeletionTimestamp != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("%s still runs", pod)
	})
	remove(t, &corev1.Pod{}, pod.Namespace, pod.Name)
	p.awaitUpdated()
	p.wantFile(unlisted, "on")
}

func TestLastGoodConfigDeletedDuringAHalt(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	previous := p.rollOut("50", files(motd, "previous"))
	good := p.rollOut("50", files(motd, "good"))
	p.setPolicy(v1alpha1.PoolPolicySpec{Gates: v1alpha1.Gates{Commands: healthy, Timeout: "1ms"}})
	p.apply("50", files("/sick", ""))
	p.awaitCondition(rollout.Halted, p.nodes[0].name)
	lose(t, good)
	late := p.addNode().join()
	late.await("gets the previous config", func(_ *corev1.Node, annotations protocol.Node) bool { return annotations.Current == previous })
	must(t, late.has(motd, "previous"))
}

func TestCustomPoolDeletedWhileItHasNodes(t *testing.T) {
	p, n, _ := poolWithAnOriginal(t)
	oc(t, "", "delete", "mcp", p.name)
	workers := &pool{t: t, name: "worker", nodes: p.nodes}
	workers.awaitUpdated()
	must(t, n.has(chrony, "the distribution's\n"))
	must(t, n.has(stale, absent))
	if err := cluster.Client.Get(t.Context(), client.ObjectKey{Name: p.name}, &mcfgv1.MachineConfigPool{}); !apierrors.IsNotFound(err) {
		t.Errorf("the pool is still there: %v", err)
	}
}

func TestAnnotationsNameAConfigThatNeverExisted(t *testing.T) {
	t.Parallel()
	p, n, _ := poolWithAnOriginal(t)
	misname := func(object *corev1.Node) {
		never := fmt.Sprintf("rendered-%s-%s", p.name, strings.Repeat("0", 32))
		object.Annotations = map[string]string{protocol.CurrentConfigKey: never, protocol.DesiredConfigKey: never, protocol.StateKey: protocol.StateDegraded}
	}
	n.edit(misname)
	fresh := p.addNode()
	fresh.register()
	fresh.edit(misname)
	fresh.agent.start()
	p.awaitUpdated()
	p.wantFile(chrony, wantedChrony)
	if restarts := n.skipped("chronyd.service"); restarts != 1 {
		t.Errorf("chrony was restarted %d times on a node whose disk was right", restarts)
	}
}

func TestAnnotationsWiped(t *testing.T) {
	t.Parallel()
	p, n, _ := poolWithAnOriginal(t)
	n.edit(func(object *corev1.Node) { object.Annotations = nil })
	p.awaitUpdated()
	p.apply("50", files(motd, "hello"))
	p.wantMovedOn()
}

func TestNodeDeletedAndRegisteredAgain(t *testing.T) {
	t.Parallel()
	p, n, _ := poolWithAnOriginal(t)
	remove(t, &corev1.Node{}, "", n.name)
	remove(t, &mcfgv1.MachineConfigNode{}, "", n.name)
	p.apply("50", files(motd, "hello"))
	n.register()
	p.wantMovedOn()
	n.awaitCondition(mcfgv1.MachineConfigNodeUpdated, "Updated")
}

func TestHostStateLostOrDamaged(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(dir string) error{
		"Lost": os.RemoveAll,
		"Damaged": func(dir string) error {
			return filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				return os.WriteFile(path, []byte("\x00garbage"), 0o600)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t, 1)
			n := p.nodes[0]
			const dropin = "/etc/motd.d/welcome"
			p.rollOut("50", files(motd, "hello", stale, "welcome", dropin, "welcome"))
			n.agent.stop()
			must(t, harm(n.path(stateDir)))
			n.agent.start()
			awaitEvent(t, n.name, "StateLost")
			n.write(motd, "edited")
			n.awaitFile(motd, "hello")

			// Had the drop-in been taken for an original, it would now come back. The other file may have been the host's.
			p.rollOut("50", files(motd, "hello"))
			p.wantFile(dropin, absent)
			p.wantFile(stale, "welcome")
		})
	}
}
