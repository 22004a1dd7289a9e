package e2e

import (
	"fmt"
	"os"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

// mistype applies a manifest that asks for a pool which does not exist. No node may lose it until that is confirmed.
func (p *pool) mistype(manifest func(pool string) string, cause hold.Cause, says ...string) {
	p.t.Helper()
	target, history := p.awaitUpdated(), p.record()
	aim := func(pool string) { oc(p.t, manifest(pool), "apply", "-f", "-") }

	predicted := run(p.t, manifest(p.name+"s"), program("nodetend"), "plan", "--cluster", "-f", "-", "--pool", p.name)
	must(p.t, contains(predicted, "Held: no node would get it", says[0]))
	aim(p.name + "s")
	must(p.t, contains(p.awaitHold(cause).Message(p.name), says...))
	aim(p.name)
	testcluster.Eventually(p.t, "the hold ends", func() error {
		if held := hold.Recorded(p.object()); held != nil {
			return fmt.Errorf("it is %+v", held)
		}
		return nil
	})
	if now := p.awaitUpdated(); now != target {
		p.t.Errorf("the target is %s, want %s", now, target)
	}
	history.wantNoMove()

	aim("parked")
	p.awaitHold(cause)
	nodetend(p.t, "resume", p.name)
	if p.awaitUpdated() == target {
		p.t.Error("the confirmed change did not roll out")
	}
}

func TestATypoInARoleLabelStripsNoNode(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	manifest := func(role string) string {
		return fmt.Sprintf(upstreamKind+"MachineConfig\nmetadata: {name: 50-%s, labels: {%s: %s}}\nspec: {%s}", p.name, protocol.RoleLabel, role, inlineConfig(motd, "hello"))
	}
	oc(t, manifest(p.name), "apply", "-f", "-")
	t.Cleanup(func() { p.delete("50") })
	p.mistype(manifest, hold.Unselected, "50-"+p.name, motd, "Correct their label")
	p.wantFile(motd, absent)
}

func TestATypoInAFileSourcesPoolsStripsNoNode(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	manifest := func(pool string) string {
		return fmt.Sprintf(ownKind+"FileSource\nmetadata: {name: %s}\nspec: {pools: [%s], path: %s, template: '{{ node.name }}'}", p.name, pool, motd)
	}
	oc(t, manifest(p.name), "apply", "-f", "-")
	t.Cleanup(func() { remove(t, &v1alpha1.FileSource{}, "", p.name) })
	p.awaitFile(motd, p.nodes[0].name)
	p.mistype(manifest, hold.Misaimed, "spec.pools of FileSource "+p.name, motd, "Correct that field")
	p.wantFile(motd, absent)
}

// Two KubeletConfigs share one generated MachineConfig, which outlives the typo in either.
func TestATypoInAPoolSelectorStripsNoNode(t *testing.T) {
	t.Parallel()
	for _, settings := range [][]string{{"maxPods"}, {"maxPods", "podPidsLimit"}} {
		p := newPool(t, 1)
		oc(t, "", "label", "mcp", p.name, "tuned="+p.name)
		name := func(i int) string { return fmt.Sprint(p.name, "-", i) }
		manifest := func(i int, pool string) string {
			return fmt.Sprintf(upstreamKind+"KubeletConfig\nmetadata: {name: %s}\n"+
				"spec: {machineConfigPoolSelector: {matchLabels: {tuned: %s}}, kubeletConfig: {%s: 2048}}", name(i), pool, settings[i])
		}
		for i := range settings {
			oc(t, manifest(i, p.name), "apply", "-f", "-")
			t.Cleanup(func() { remove(t, &mcfgv1.KubeletConfig{}, "", name(i)) })
			testcluster.Eventually(t, "the node has the drop-in", func() error {
				_, err := os.Stat(p.nodes[0].path("/etc/kubernetes/kubelet.conf.d/50-" + name(i) + ".conf"))
				return err
			})
		}
		p.mistype(func(pool string) string { return manifest(0, pool) }, hold.Misaimed, "spec.machineConfigPoolSelector of KubeletConfig "+name(0))
	}
}
