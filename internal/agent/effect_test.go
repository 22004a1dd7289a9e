package agent

import (
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/agent/drift"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func TestASettingThatTheHostComesToOverrideDegradesTheNodeUntilThatEnds(t *testing.T) {
	const override = "/etc/crio/crio.conf.d/99-local"
	r := newRig(t)
	mc := &mcfgv1.MachineConfig{ObjectMeta: metav1.ObjectMeta{Name: r.name + "-generated-containerruntime"}}
	mc.Spec.Config.Raw = []byte(`{"ignition": {"version": "3.5.0"}, "storage": {"files": [
		{"path": "/etc/crio/crio.conf.d/01-ctrcfg-logLevel", "contents": {"source": "data:,%5Bcrio.runtime%5D%0Alog_level%3D%22debug%22"}}]}}`)
	must(t, cluster.Client.Create(t.Context(), mc))
	r.annotate(protocol.DesiredConfigKey, mc.Name, protocol.OrderKey, protocol.Encode(protocol.Order{Attempt: "crio"}))
	r.grant(r.awaitRequest())
	r.await("the config", func(node protocol.Node) bool {
		r.renewLease()
		return node.Current == mc.Name && node.State == protocol.StateDone && node.Report.Request.ID == ""
	})

	r.replace(override, "[crio.runtime]\nlog_level = \"info\"\n")
	r.clock.Step(drift.ScanEvery)
	r.await("the override", func(node protocol.Node) bool {
		return node.State == protocol.StateDegraded && strings.Contains(node.Reason, override+" sets") && strings.HasPrefix(node.Report.Drift, "not in effect")
	})
	r.replace(override, "")
	r.awaitDone(mc.Name)
}
