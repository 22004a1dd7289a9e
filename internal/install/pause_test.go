package install_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

func TestAReplaceEndsNoPauseThatWasPlacedByHand(t *testing.T) {
	installed(t, "--no-workloads")
	for _, c := range []struct {
		object                 client.Object
		apiVersion, kind, cure string
	}{
		{&mcfgv1.MachineConfigPool{ObjectMeta: named("edge")}, mcfgv1.GroupVersion.String(), "MachineConfigPool", "nodetend resume edge"},
		{&v1alpha1.ClusterPolicy{ObjectMeta: named("cluster")}, v1alpha1.GroupVersion.String(), "ClusterPolicy", "nodetend resume --all"},
	} {
		kubectl := func(spec string, args ...string) (string, error) {
			cmd := exec.CommandContext(t.Context(), testcluster.Program(t, "kubectl"), append(args, "--kubeconfig", cluster.Kubeconfig, "--cache-dir", t.TempDir(), "-f", "-")...)
			cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "metadata": {"name": %q}, "spec": {%s}}`, c.apiVersion, c.kind, c.object.GetName(), spec))
			out, err := cmd.CombinedOutput()
			return string(out), err
		}
		allowed := func(spec string, args ...string) {
			t.Helper()
			if out, err := kubectl(spec, args...); err != nil {
				t.Fatalf("%s: %s with {%s}: %s", c.kind, args, spec, out)
			}
		}
		create(t, c.object)
		for _, by := range []string{"admin (nodetend)", "kubectl-patch"} {
			must(t, cluster.Client.Patch(t.Context(), c.object, merge(`{"spec":{"paused":true}}`), client.FieldOwner(by)))
			testcluster.Eventually(t, "the replace is refused", func() error {
				if out, err := kubectl("", "replace", "--dry-run=server"); err == nil || !strings.Contains(out, c.cure) {
					return fmt.Errorf("it printed %s", out)
				}
				return nil
			})
			allowed("", "patch", "--dry-run=server", "--type=merge", "-p", `{"spec":{"paused":null}}`)
			allowed(`"paused": true`, "replace")
			allowed(`"paused": false`, "replace")
		}
		// A pause that a manifest brings goes with that manifest.
		allowed(`"paused": false`, "apply", "--server-side", "--force-conflicts")
		for _, verb := range []string{"replace", "apply"} {
			allowed(`"paused": true`, verb)
			allowed("", verb)
		}
	}
}

func TestAStoppedPoolCannotBeDeletedWhileItHasNodes(t *testing.T) {
	installed(t, "--no-workloads")
	pool := create(t, &mcfgv1.MachineConfigPool{ObjectMeta: named("stopped")})
	count := func(nodes int) {
		must(t, cluster.Client.Status().Patch(t.Context(), pool, merge(fmt.Sprintf(`{"status":{"machineCount":%d}}`, nodes))))
	}
	tryDelete := func() error { return cluster.Client.Delete(t.Context(), pool, client.DryRunAll) }
	for patch, cure := range map[string]string{
		`{"spec":{"paused":true}}`: "is paused, and deleting it would change its nodes; if this is meant, first run: nodetend resume stopped",
		`{"metadata":{"annotations":{"` + protocol.PinnedConfigKey + `":"a"}}}`: "nodetend rollback --pool stopped --unpin",
		`{"metadata":{"annotations":{"` + protocol.HeldKey + `":"{}"}}}`:        "is held",
	} {
		count(1)
		must(t, tryDelete())
		must(t, cluster.Client.Patch(t.Context(), pool, merge(patch)))
		testcluster.Eventually(t, "the deletion is refused", func() error {
			if err := tryDelete(); err == nil || !strings.Contains(err.Error(), cure) {
				return fmt.Errorf("it gave %q", fmt.Sprint(err))
			}
			return nil
		})
		count(0)
		must(t, tryDelete())
		must(t, cluster.Client.Patch(t.Context(), pool, merge(`{"spec":{"paused":false},"metadata":{"annotations":null}}`)))
	}
}
