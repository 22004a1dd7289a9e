//go:build nodes && linux

package nodes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

// These are the failures of the README's table that no other test of the suite has.
func TestMistakesAreNamedAndDisturbNoNode(t *testing.T) {
	f := newManagedFleet(t)
	f.setChrony(t)
	f.undisturbed(t, "", func() {
		t.Run("TheConfigInUseIsDeleted", f.testDeletedConfig)
		t.Run("ASelectorHasATypo", f.testSelectorTypo)
		t.Run("ADrainNeverEnds", f.testEndlessDrain)
	})
}

// awaitSaying runs a verb until it exits with an error or without, as wanted, and says some words.
func (f *fleet) awaitSaying(t *testing.T, fails bool, words string, args ...string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s says %q", args[0], words), func() error {
		out, err := here(cliProgram(t), append(args, "--kubeconfig", f.Kubeconfig)...)
		if said := fmt.Sprint(out, err); (err != nil) != fails || !strings.Contains(said, words) {
			return fmt.Errorf("it says %s", said)
		}
		return nil
	})
}

func (f *fleet) testDeletedConfig(t *testing.T) {
	config := f.pool(t).Spec.Configuration.Name
	out, err := here(testcluster.Program(t, "kubectl"), "--kubeconfig", f.Kubeconfig, "--cache-dir", f.Dir, "delete", "--wait=false", "mc/"+config)
	if err == nil || !strings.Contains(fmt.Sprint(out, err), "in use") {
		t.Errorf("deleting %s gives %s, %v", config, out, err)
	}
}

func (f *fleet) testSelectorTypo(t *testing.T) {
	selector := f.kubectl(t, "get", "mcp/worker", "-o", "jsonpath={.spec.machineConfigSelector}")
	setSelector := func(to string) {
		f.kubectl(t, "patch", "mcp/worker", "--type=json", "-p", `[{"op": "replace", "path": "/spec/machineConfigSelector", "value": `+to+`}]`)
	}
	setSelector(`{"matchLabels": {"machineconfiguration.openshift.io/role": "wroker"}}`)
	f.awaitSaying(t, true, chronyConfig, "wait", "--pool", "worker", "--timeout", "5s")
	f.guest.run(t, "grep 'stratum 7' "+chronyConfig)
	setSelector(selector)
	f.awaitSaying(t, false, "worker", "wait", "--pool", "worker", "--timeout", "5s")
}

const keepSleepers = `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: keep-sleepers}
spec: {minAvailable: 1, selector: {matchLabels: {app: sleepers}}}
`

func (f *fleet) testEndlessDrain(t *testing.T) {
	f.apply(t, bystander)
	f.apply(t, keepSleepers)
	f.retarget(t, func() { f.apply(t, machineConfig("reboots", files("/etc/unlisted", "x"))) })
	f.awaitSaying(t, false, "keep-sleepers", "status")
	f.awaitSaying(t, true, "Not in effect", "wait", "--pool", "worker", "--timeout", "5s")
	f.retarget(t, func() { f.kubectl(t, "delete", "mc/reboots") })
	f.awaitUpdated(t)
	f.guest.run(t, "test ! -e /etc/unlisted")
}

func TestACARestartsTheRuntimeAndItsLossIsNamed(t *testing.T) {
	const anchor = "/usr/local/share/ca-certificates/suite.crt"
	f := newManagedFleet(t)
	g := f.guest
	g.run(t, "cd /root; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=suite -keyout ca.key -out ca.crt")
	f.undisturbed(t, "containerd.service", func() {
		f.retarget(t, func() { f.apply(t, machineConfig("ca", files(anchor, g.run(t, "cat /root/ca.crt")+"\n"))) })
		f.awaitUpdated(t)
	})
	g.run(t, "openssl verify /root/ca.crt; cp /etc/ssl/certs/ca-certificates.crt /root/bundle; : >/etc/ssl/certs/ca-certificates.crt")
	// An agent that starts checks at once, and otherwise every five minutes.
	f.kubectl(t, "-n", protocol.Namespace, "delete", "pods", "--all")
	f.awaitSaying(t, false, "not in effect: "+anchor, "status")
	g.run(t, "cat /root/bundle >/etc/ssl/certs/ca-certificates.crt")
	f.awaitUpdated(t)
}
