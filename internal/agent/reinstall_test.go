package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

func (r *rig) write(path, contents string) {
	r.touch(path)
	must(r.t, os.WriteFile(filepath.Join(r.root, path), []byte(contents), 0o644))
}

func (r *rig) wantFile(path, want string) {
	r.t.Helper()
	if got, err := os.ReadFile(filepath.Join(r.root, path)); string(got) != want {
		r.t.Fatalf("%s holds %q, want %q (%v)", path, got, want, err)
	}
}

// rebootInto sees an update through that needs a reboot.
func (r *rig) rebootInto(config string) {
	r.t.Helper()
	asked := r.machine.rebootsAsked.Load()
	r.grant(r.awaitRequest())
	r.await("the reboot", func(protocol.Node) bool { return r.machine.rebootsAsked.Load() > asked })
	r.boot()
	r.await("the config", func(node protocol.Node) bool {
		r.renewLease()
		return node.Current == config && node.State == protocol.StateDone && node.Report.Request.ID == ""
	})
}

func TestReinstalledHostIsUpdatedAndKeepsItsVendorsFile(t *testing.T) {
	const path = "/etc/vendor.conf"
	r := newRig(t)
	config := r.target("ours", path)
	r.rebootInto(config)

	r.stop()
	must(t, errors.Join(os.RemoveAll(r.root), os.Mkdir(r.root, 0o755)))
	r.write(path, "the vendor's")
	r.start()
	r.awaitRequest()
	if node := r.annotations(); node.Current != "" {
		t.Errorf("before its reboot the node is node to have %s", node.Current)
	}
	r.wantFile(path, "the vendor's")
	r.rebootInto(config)
	r.wantFile(path, "on")
	r.rebootInto(r.target("without", ""))
	r.wantFile(path, "the vendor's")
}

func TestMachineIDTellsANewInstallationFromALostState(t *testing.T) {
	for id, stays := range map[string]bool{"first": false, "second": true} {
		t.Run(id, func(t *testing.T) {
			r := newRig(t)
			r.write("/etc/machine-id", "first\n")
			config := r.target("ours", "/etc/motd.d/ours")
			r.awaitDone(config)
			r.stop()
			must(t, os.RemoveAll(filepath.Join(r.root, store.Home)))
			r.write("/etc/machine-id", id+"\n")
			r.start()
			r.await("a generation", func(node protocol.Node) bool {
				state, err := r.agent.host.State()
				return err == nil && state.Confirmed == config
			})
			if r.awaitDone(r.target("without", "")); r.has("/etc/motd.d/ours") != stays {
				t.Errorf("the file that was found stays: %t, want %t", !stays, stays)
			}
		})
	}
}

func TestUpgradedAgentGivesADirectoryItsModeBackWithoutAReboot(t *testing.T) {
	r := newRig(t)
	private := filepath.Join(r.root, "private")
	must(t, os.Mkdir(private, 0o700))
	mc := &mcfgv1.MachineConfig{ObjectMeta: metav1.ObjectMeta{Name: r.name + "-directory"}}
	directory := func(mode string) []byte {
		return fmt.Appendf(nil, `{"ignition": {"version": "3.5.0"}, "storage": {"directories": [{"path": "/private"%s}]}}`, mode)
	}
	// Format 1 recorded an entry without a mode as one with 0755.
	mc.Spec.Config.Raw = directory(`, "mode": 493`)
	must(t, cluster.Client.Create(t.Context(), mc))
	r.annotate(protocol.DesiredConfigKey, mc.Name, protocol.OrderKey, protocol.Encode(protocol.Order{Attempt: "directory"}))
	r.rebootInto(mc.Name)
	r.stop()
	mc.Spec.Config.Raw = directory("")
	must(t, cluster.Client.Update(t.Context(), mc))
	var state store.State
	text, err := os.ReadFile(r.agent.host.StatePath())
	must(t, errors.Join(err, json.Unmarshal(text, &state)))
	state.Format = 1
	state.AmendCurrent(func(g *store.Generation) { g.Format = 0 })
	text, err = json.Marshal(state)
	must(t, errors.Join(err, os.WriteFile(r.agent.host.StatePath(), text, 0o600)))

	r.start()
	testcluster.Eventually(t, "the mode", func() error {
		if info, err := os.Stat(private); err != nil || info.Mode().Perm() != 0o700 {
			return fmt.Errorf("it is %v (%v)", info, err)
		}
		return nil
	})
	r.awaitDone(mc.Name)
	r.wantReboots(1)
}
