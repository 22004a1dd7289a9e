package doctorcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/diagnose/doctor"
	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

// No controller runs in this cluster, so with OpenShift's annotations on its nodes it stands for an OpenShift one.
var cluster *testcluster.Cluster

func TestMain(m *testing.M) { testcluster.Main(m, &cluster, testcluster.Options{}) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func command(stdin string, out io.Writer, args ...string) *cobra.Command {
	root := &cobra.Command{Use: "nodetend", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(append(Commands(), Cat())...)
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(out)
	root.SetErr(out)
	return root
}

// expect runs a verb as the administrator, and checks its status and that it prints each phrase.
func expect(t *testing.T, stdin, args string, status int, phrases ...string) string {
	t.Helper()
	t.Setenv("KUBECONFIG", cluster.Kubeconfig)
	var out bytes.Buffer
	if got := verb.Run(command(stdin, &out, strings.Fields(args)...)); got != status {
		t.Fatalf("%s: status %d, want %d:\n%s", args, got, status, &out)
	}
	for _, phrase := range phrases {
		if !strings.Contains(out.String(), phrase) {
			t.Fatalf("%s: %q is not in:\n%s", args, phrase, &out)
		}
	}
	return out.String()
}

func create[T client.Object](t *testing.T, object T) T {
	t.Helper()
	must(t, cluster.Client.Create(t.Context(), object))
	t.Cleanup(func() {
		must(t, client.IgnoreNotFound(cluster.Client.Delete(context.Background(), object, client.GracePeriodSeconds(0))))
	})
	return object
}

func workerConfig(name, path, contents string) *mcfgv1.MachineConfig {
	mc := &mcfgv1.MachineConfig{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{protocol.RoleLabel: "worker"}}}
	mc.Spec.Config.Raw = fmt.Appendf(nil, `{"ignition":{"version":"3.2.0"},"storage":{"files":[{"path":%q,"contents":{"source":"data:,%s"}}]}}`, path, contents)
	return mc
}

// rendered is what OpenShift 4.16 makes of the inputs.
func rendered(inputs ...*mcfgv1.MachineConfig) *mcfgv1.MachineConfig {
	config := render.Render("worker", inputs, render.Options{IgnitionVersion: "3.4.0", OSImageURL: "example.com/os@sha256:1"}).Config
	config.Annotations = map[string]string{protocol.GeneratedByKey: "abc123"}
	return config
}

func setTarget(t *testing.T, name string) {
	t.Helper()
	pool := &mcfgv1.MachineConfigPool{}
	must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Name: "worker"}, pool))
	pool.Spec.Configuration.Name = name
	must(t, cluster.Client.Update(t.Context(), pool))
	pool.Status.Configuration.Name = name
	must(t, cluster.Client.Status().Update(t.Context(), pool))
}

func worker(name, config, reason string) *corev1.Node {
	state := protocol.StateDone
	if reason != "" {
		state = protocol.StateDegraded
	}
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{"node-role.kubernetes.io/worker": ""},
		Annotations: map[string]string{protocol.CurrentConfigKey: config, protocol.DesiredConfigKey: config, protocol.StateKey: state, protocol.ReasonKey: reason},
	}}
}

func TestDriftIsNamedAndItsBytesCanBeHad(t *testing.T) {
	input := create(t, workerConfig("99-chrony", "/etc/chrony.conf", "TOPSECRET%0A"))
	config := create(t, rendered(input))
	setTarget(t, config.Name)
	create(t, worker("w1", config.Name, "unexpected on-disk state validating against "+config.Name+`: content mismatch for file "/etc/chrony.conf"`))

	for _, format := range []string{"text", "json", "html"} {
		out := expect(t, "", "doctor -o "+format, 1, "disk-mismatch", "MachineConfig 99-chrony", "nodetend cat --cluster --node w1 /etc/chrony.conf")
		if strings.Contains(out, "TOPSECRET") {
			t.Errorf("%s shows the file", format)
		}
	}
	if got := expect(t, "", "cat --cluster --node w1 /etc/chrony.conf", 0); got != "TOPSECRET\n" {
		t.Errorf("cat gave %q", got)
	}
	expect(t, "", "cat --cluster --node w1 /etc/other", 2, "has no file /etc/other")
	expect(t, "", "cat --cluster --node w9 /etc/chrony.conf", 2, "no node w9")
	expect(t, "", "cat --cluster /etc/chrony.conf", 2, "--node")

	t.Run("from what oc collects", func(t *testing.T) {
		oc, dump := testcluster.Program(t, "oc"), t.TempDir()
		flags := []string{"--kubeconfig", cluster.Kubeconfig, "--cache-dir", t.TempDir()}
		if out, err := exec.Command(oc, append(flags, "adm", "inspect", "nodes,machineconfigs,machineconfigpools", "--dest-dir", dump)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		expect(t, "", "doctor "+dump, 1, "Must-gather", "nodetend cat --from "+dump+" --node w1 /etc/chrony.conf")
		expect(t, "", "cat --from "+dump+" --node w1 /etc/chrony.conf", 0, "TOPSECRET\n")
		for _, format := range []string{"yaml", "json"} {
			list, err := exec.Command(oc, append(flags, "get", "nodes,mc,mcp", "--show-managed-fields", "-o", format)...).Output()
			must(t, err)
			expect(t, string(list), "doctor -", 1, "MachineConfig 99-chrony")
		}
	})
}

func TestWhatMayNotBeReadIsANote(t *testing.T) {
	create(t, worker("w1", "rendered-worker-"+strings.Repeat("a", 32), ""))
	nodes, nobody := cluster.User(t, "viewer", "viewers"), cluster.User(t, "nobody")
	allowListingNodes(t, "viewers")
	testcluster.Eventually(t, "the role is in force", func() error { return nodes.Client.List(t.Context(), &corev1.NodeList{}) })

	if out := expect(t, "", "doctor --kubeconfig "+nodes.Kubeconfig, 0, "1 node", "machineconfigs were not read"); strings.Contains(out, "config-missing") {
		t.Errorf("a config that could not be listed is reported as missing:\n%s", out)
	}
	expect(t, "", "doctor --kubeconfig "+nobody.Kubeconfig, 2, "forbidden")
	expect(t, "", "repair --yes --kubeconfig "+nodes.Kubeconfig, 2, "must read every")
}

func TestAReferenceToTheWrongKind(t *testing.T) {
	const name = "initial-kube-apiserver-server-ca"
	defineSetting(t, "APIServer", "apiservers")
	must(t, cluster.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "openshift-config"}}))
	create(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "openshift-config", Name: name}})
	server := &configv1.APIServer{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
	server.Spec.ServingCerts.NamedCertificates = []configv1.APIServerNamedServingCert{{ServingCertificate: configv1.SecretNameReference{Name: name}}}
	testcluster.Eventually(t, "the kind is served", func() error { return cluster.Client.Create(t.Context(), server) })
	t.Cleanup(func() { must(t, cluster.Client.Delete(context.Background(), server)) })

	out := expect(t, "", "doctor", 1, "apiserver/cluster", "namedCertificates[0].servingCertificate.name", "a ConfigMap of that name exists")
	_, cure, _ := strings.Cut(out, "      oc patch")
	cure, _, _ = strings.Cut(cure, "\n")
	shell := exec.Command("sh", "-c", `"$0" --cache-dir "$1" patch`+cure, testcluster.Program(t, "oc"), t.TempDir())
	if output, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("the cure failed: %v: %s", err, output)
	}
	expect(t, "", "doctor", 0)
}

func TestABlockedDrainNamesItsPodAndBudget(t *testing.T) {
	node := worker("w1", "", "failed to drain node: w1 after 1 hour")
	node.Spec.Unschedulable = true
	create(t, node)
	blockDrain(t, "w1")
	expect(t, "", "doctor", 1, "pod default/db-0: PodDisruptionBudget default/db can never allow an eviction")
}

func TestAStoppedControllerIsNamed(t *testing.T) {
	node := worker("w1", "", "")
	node.Annotations = map[string]string{protocol.PoolKey: "worker"}
	create(t, node)
	lease := create(t, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: protocol.Namespace, Name: protocol.LeaseName},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(time.Now().Add(time.Hour)))},
	})
	expect(t, "", "doctor", 0)
	lease.Spec.RenewTime.Time = time.Now().Add(-time.Hour)
	must(t, cluster.Client.Update(t.Context(), lease))
	expect(t, "", "doctor", 1, "controller-down")
}

func TestANewNodeIsToldThatItsConfigWasDeleted(t *testing.T) {
	target, gone := create(t, rendered()).Name, "rendered-worker-"+strings.Repeat("a", 32)
	pool := &mcfgv1.MachineConfigPool{ObjectMeta: metav1.ObjectMeta{
		Name: "joined", Annotations: map[string]string{protocol.JoiningConfigKey: gone, protocol.LastGoodConfigKey: gone},
	}}
	labels := map[string]string{"joined": ""}
	pool.Spec.NodeSelector, pool.Spec.Configuration.Name, pool.Spec.Paused = &metav1.LabelSelector{MatchLabels: labels}, target, true
	create(t, pool)
	old, fresh := worker("old", gone, ""), worker("new", "", "")
	for _, node := range []*corev1.Node{old, fresh} {
		node.Labels, node.Annotations[protocol.PoolKey], node.Annotations[protocol.ReportKey] = labels, pool.Name, "{}"
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		create(t, node)
	}
	create(t, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: protocol.Namespace, Name: protocol.LeaseName},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())},
	})

	live, err := snapshot.Connect(t.Context(), cluster.Config)
	must(t, err)
	s, err := live.Read(t.Context())
	must(t, err)
	if waiting := doctor.Survey(s).Member("new").Waiting; !strings.Contains(waiting, gone+", the config for new nodes, was deleted") {
		t.Errorf("the node waits for %q", waiting)
	}
	partial := &snapshot.Snapshot{Form: snapshot.Files, Time: s.Time, ControllerSeen: s.ControllerSeen, Nodes: s.Nodes, Pools: s.Pools, Configs: s.Configs}
	if waiting := doctor.Survey(partial).Member("new").Waiting; strings.Contains(waiting, "deleted") || !strings.Contains(waiting, "paused") {
		t.Errorf("in a dump, which may leave configs out, the node waits for %q", waiting)
	}
}

// There is no kubelet, so the log itself is put in on the way to the API server.
func TestLogsAreReadFromALiveCluster(t *testing.T) {
	pod := create(t, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: protocol.Namespace, Name: "nodetend-first-boot-1"},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "server", Image: "server"}},
		},
	})
	pod.Status.Phase = corev1.PodRunning
	must(t, cluster.Client.Status().Update(t.Context(), pod))
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return logServer{next, time.Now().UTC().Format(time.RFC3339) + ` msg=refused reason="there is no pool \"gpu\"; the pools are: worker"`}
	})
	live, err := snapshot.Connect(t.Context(), config)
	must(t, err)
	s, err := live.Read(t.Context())
	must(t, err)
	if report := doctor.Survey(s).Diagnose(); report.Count(doctor.Error) != 1 || report.Findings[0].Object.Name != "gpu" {
		t.Errorf("%s %q", report.Verdict(), report.Notes)
	}
}

type logServer struct {
	next http.RoundTripper
	log  string
}

func (l logServer) RoundTrip(r *http.Request) (*http.Response, error) {
	if !strings.HasSuffix(r.URL.Path, "/log") {
		return l.next.RoundTrip(r)
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(l.log))}, nil
}

func TestTheDashboardFollowsTheCluster(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	ended := make(chan error, 1)
	go func() {
		ended <- command("", log, "dashboard", "--listen=127.0.0.1:0", "--kubeconfig", cluster.Kubeconfig).ExecuteContext(ctx)
	}()
	shows := func(path, phrase string) {
		t.Helper()
		testcluster.Eventually(t, "the dashboard shows "+phrase, func() error {
			printed, _ := os.ReadFile(log.Name())
			address, _, _ := strings.Cut(string(printed), "\n")
			response, err := http.Get(address + path)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if body, _ := io.ReadAll(response.Body); !bytes.Contains(body, []byte(phrase)) {
				return errors.New(string(body))
			}
			return nil
		})
	}
	shows("api/overview", `"live":true`)
	config := create(t, rendered())
	setTarget(t, config.Name)
	node := create(t, worker("w1", config.Name, ""))
	shows("api/overview", `{"name":"w1","tone":"updated"`)

	blockDrain(t, "w1")
	node.Spec.Unschedulable, node.Annotations = true, worker("w1", config.Name, "failed to drain node: w1").Annotations
	must(t, cluster.Client.Update(t.Context(), node))
	shows("api/findings", "PodDisruptionBudget default/db")
	shows("api/node?name=w1", `"what":"Degraded"`)

	cluster.StopAPIServer()
	shows("api/overview", `"stale":`)
	cluster.StartAPIServer(t)
	create(t, worker("w2", config.Name, ""))
	shows("api/overview", `"name":"w2"`)
	cancel()
	must(t, <-ended)
}

func TestExplain(t *testing.T) {
	expect(t, "", "doctor explain", 0, "drain-stuck", "config-missing")
	expect(t, "", "doctor explain drain-stuck", 0, "PodDisruptionBudget")
	expect(t, "", "doctor explain drain", 2, "lists them")
}

func TestAWorkloadWhosePodsAreRefusedIsReadFromTheCluster(t *testing.T) {
	must(t, client.IgnoreAlreadyExists(cluster.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: protocol.Namespace}})))
	labels := map[string]string{"app": "refused"}
	d := create(t, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "refused", Namespace: protocol.Namespace},
		Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}},
		}},
	})
	d.Status.Conditions = []appsv1.DeploymentCondition{{
		Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: "no room in the quota", LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour)),
	}}
	must(t, cluster.Client.Status().Update(t.Context(), d))
	expect(t, "", "doctor", 1, "Deployment refused has 0 of its 1 pod available", "no room in the quota")
}
