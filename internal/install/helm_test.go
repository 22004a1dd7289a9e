package install_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/install"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

const chart = "../../deploy/chart"

func helmCommand(t *testing.T, c *testcluster.Cluster, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), testcluster.Program(t, "helm"), args...)
	home := t.TempDir()
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "HELM_CACHE_HOME="+home, "HELM_CONFIG_HOME="+home, "HELM_DATA_HOME="+home)
	return cmd
}

func helm(t *testing.T, c *testcluster.Cluster, args ...string) []byte {
	t.Helper()
	out, err := helmCommand(t, c, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("helm %s: %v\n%s", args, err, out)
	}
	return out
}

func byName(t *testing.T, text []byte) map[string]*unstructured.Unstructured {
	t.Helper()
	objects, err := install.DecodeObjects(text)
	must(t, err)
	index := map[string]*unstructured.Unstructured{}
	for _, object := range objects {
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", "app.kubernetes.io/managed-by")
		index[object.GetKind()+"/"+object.GetName()] = object
	}
	return index
}

func TestHelmAndPrintGiveTheSameObjects(t *testing.T) {
	helm(t, cluster, "lint", "--strict", chart)
	for values, flags := range map[string][]string{
		"machines=false":     nil,
		"awsRoleARN=" + role: {"--aws-role-arn=" + role, "--values=testdata/values.yaml"},
		"noWorkloads=true":   {"--no-workloads"},
		"machines=true,observeOnly=true,image=r.example:5000/n,imagePullSecret=s,firstBootURL=https://b.example,firstBootServiceType=NodePort": {
			"--machines", "--observe-only", "--image=r.example:5000/n", "--image-pull-secret=s", "--first-boot-url=https://b.example", "--first-boot-service-type=NodePort",
		},
	} {
		args := []string{"template", chart, "--include-crds", "--no-hooks", "--kube-version=1.30.0", "--set", values}
		if at := slices.IndexFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--values") }); at >= 0 {
			args = append(args, flags[at])
		}
		fromHelm := byName(t, helm(t, cluster, args...))
		printed := byName(t, []byte(run(t, append([]string{"install", "--print"}, flags...)...)))
		if diff := cmp.Diff(fromHelm, printed); diff != "" || printed["ClusterRole/nodetend-agent"] == nil {
			t.Errorf("with %s (-helm +print):\n%s", values, diff)
		}
	}
}

// helm upgrade --reuse-values gives the templates none of the values that are new since the installed chart.
func TestTheChartNeedsNoValueThatTheFirstReleaseLacked(t *testing.T) {
	old := byName(t, helm(t, cluster, "template", chart, "--kube-version=1.30.0", "--set", "firstBootURL=https://b.example,awsRoleARN=null,proxy=null,controller=null,firstBoot=null,agent=null"))
	now := byName(t, []byte(run(t, "install", "--print", "--first-boot-url=https://b.example")))
	for _, name := range []string{"DaemonSet/nodetend-agent", "Deployment/nodetend-controller", "Deployment/nodetend-first-boot"} {
		if diff := cmp.Diff(old[name], now[name]); diff != "" {
			t.Errorf("%s (-without +with):\n%s", name, diff)
		}
	}
}

func TestHelmInstallsUpgradesAndUninstalls(t *testing.T) {
	testcluster.Program(t, "helm")
	// Helm has to install the CRDs and the pools, which the other tests leave behind.
	shared := cluster
	t.Cleanup(func() { cluster = shared })
	cluster = testcluster.New(t, testcluster.Options{Bare: true})

	operator := liveOperator(t)
	out, _ := helmCommand(t, cluster, "install", "nodetend", chart).CombinedOutput()
	wantText(t, string(out), "the Machine Config Operator runs on this cluster")
	patch(t, operator, `{"spec":{"replicas":0}}`)

	create(t, &corev1.Namespace{ObjectMeta: named(protocol.Namespace)})
	create(t, &mcfgv1.MachineConfigPool{ObjectMeta: named("infra")})
	acting := &v1alpha1.PoolPolicy{ObjectMeta: named("infra")}
	must(t, cluster.Client.Create(t.Context(), acting))
	out, _ = helmCommand(t, cluster, "install", "nodetend", chart, "--set", "observeOnly=true").CombinedOutput()
	wantText(t, string(out), "kubectl patch poolpolicy infra")
	must(t, cluster.Client.Delete(t.Context(), acting))
	helm(t, cluster, "install", "nodetend", chart, "--set", "observeOnly=true,machines=true,firstBootURL=https://boot.example")
	if !get(t, &v1alpha1.PoolPolicy{ObjectMeta: named("infra")}).Spec.ObserveOnly {
		t.Error("a pool that was there before may change its nodes")
	}
	refused(t, "helm upgrade -n default nodetend", "install")
	refused(t, "helm uninstall -n default nodetend", "uninstall")

	pool, policy := &mcfgv1.MachineConfigPool{ObjectMeta: named("worker")}, &v1alpha1.PoolPolicy{ObjectMeta: named("worker")}
	patch(t, pool, `{"spec":{"nodeSelector":{"matchLabels":{"node-role.kubernetes.io/worker":"yes"}}}}`)
	patch(t, policy, `{"spec":{"observeOnly":false}}`)
	helm(t, cluster, "upgrade", "nodetend", chart, "--reuse-values", "--set", "image=registry.example/nodetend:v2")
	for _, edited := range []client.Object{pool, policy} {
		if generation := edited.GetGeneration(); get(t, edited).GetGeneration() != generation {
			t.Errorf("the upgrade changed the owner's %T", edited)
		}
	}
	if image := get(t, &appsv1.DaemonSet{ObjectMeta: own(install.AgentName)}).Spec.Template.Spec.Containers[0].Image; image != "registry.example/nodetend:v2" {
		t.Errorf("the agents run %s", image)
	}

	check := midRollout(t)
	finish(t, create(t, updating("done", "True", protocol.GrantNone, asking)))
	uninstall := helmCommand(t, cluster, "uninstall", "nodetend")
	uninstall.Stderr = t.Output()
	must(t, uninstall.Start())
	runHook(t, "nodetend-finish-updates", func() bool { return agentsRun(t) && get(t, clusterPolicy()).Spec.Paused })
	runHook(t, "nodetend-uninstall", func() bool { return !agentsRun(t) && !exists(t, clusterPolicy()) })
	must(t, uninstall.Wait())
	check()
}

// runHook stands in for the Job controller and a kubelet: it runs the Job's command as the Job's account.
func runHook(t *testing.T, name string, asWanted func() bool) {
	t.Helper()
	job := &batchv1.Job{}
	testcluster.Eventually(t, "Helm creates the hook", func() error {
		return cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: protocol.Namespace, Name: name}, job)
	})
	pod := job.Spec.Template.Spec
	account := cluster.ServiceAccount(t, pod.ServiceAccountName)
	testcluster.Eventually(t, "the hook succeeds", func() error {
		_, err := runAs(account, pod.Containers[0].Args...)
		return err
	})
	if !asWanted() {
		t.Errorf("after the hook %s, the agents or the pause are not as they should be", name)
	}
	must(t, cluster.Client.Status().Patch(t.Context(), job, merge(`{"status":{
		"succeeded":1, "startTime":"2026-01-01T00:00:00Z", "completionTime":"2026-01-01T00:00:01Z",
		"conditions":[{"type":"SuccessCriteriaMet","status":"True"},{"type":"Complete","status":"True"}]}}`)))
}
