package clusteroperator

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	operatorv1 "github.com/openshift/api/operator/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/yaml"

	"github.com/nodetend/nodetend/internal/controller/clusteroperator/operatorstatus"
	"github.com/nodetend/nodetend/internal/kube/scheme"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

var cluster *testcluster.Cluster

func TestMain(m *testing.M) { testcluster.Main(m, &cluster, testcluster.Options{}) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs the controller under its real role, until the test ends or stop is called.
func start(t *testing.T, options Options) (stop func()) {
	mgr, err := ctrl.NewManager(cluster.Controller(t).Config, ctrl.Options{
		Scheme: scheme.New(), Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	must(t, err)
	options.Clock = clock.RealClock{}
	must(t, Setup(mgr, options))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := mgr.Start(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

func create(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(text), object))
	testcluster.Eventually(t, "create "+object.GetKind(), func() error { return cluster.Client.Create(t.Context(), object) })
	t.Cleanup(func() { _ = cluster.Client.Delete(context.Background(), object) })
	return object
}

func setStatus(t *testing.T, object client.Object, text string) {
	t.Helper()
	patch, err := yaml.YAMLToJSON([]byte("status: " + text))
	must(t, err)
	must(t, cluster.Client.Status().Patch(t.Context(), object, client.RawPatch(types.MergePatchType, patch)))
}

// await waits for a condition to match a pattern, as "status reason message".
func await(t *testing.T, name string, kind configv1.ClusterStatusConditionType, pattern string) *configv1.ClusterOperator {
	t.Helper()
	operator := &configv1.ClusterOperator{}
	testcluster.Eventually(t, fmt.Sprintf("%s of %s matches %s", kind, name, pattern), func() error {
		*operator = configv1.ClusterOperator{}
		if err := cluster.Client.Get(t.Context(), client.ObjectKey{Name: name}, operator); err != nil {
			return err
		}
		c := operatorstatus.Find(operator.Status.Conditions, kind)
		if got := fmt.Sprintf("%s %s %s", c.Status, c.Reason, c.Message); !regexp.MustCompile("^" + pattern).MatchString(got) {
			return fmt.Errorf("it is %s", got)
		}
		return nil
	})
	return operator
}

func TestABadReferenceNamesItselfInOcGetCo(t *testing.T) {
	start(t, Options{Version: "v1.0.0", Inertia: time.Second})
	await(t, MachineConfig, "ConfigObservationDegraded", "False AsExpected")
	create(t, `{apiVersion: v1, kind: Namespace, metadata: {name: openshift-config}}`)
	create(t, `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: openshift-config, name: initial-kube-apiserver-server-ca}}`)
	create(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: apiservers.config.openshift.io},
 spec: {group: config.openshift.io, scope: Cluster, names: {kind: APIServer, plural: apiservers},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	create(t, `{apiVersion: config.openshift.io/v1, kind: APIServer, metadata: {name: cluster},
 spec: {servingCerts: {namedCertificates: [{servingCertificate: {name: initial-kube-apiserver-server-ca}}]}}}`)
	message := regexp.QuoteMeta("ConfigObservationDegraded: apiserver/cluster: spec.servingCerts.namedCertificates[0].servingCertificate.name " +
		"wants Secret openshift-config/initial-kube-apiserver-server-ca, which does not exist; a ConfigMap of that name exists there")
	await(t, MachineConfig, configv1.OperatorDegraded, "True ConfigObservation_Error "+message)

	t.Run("oc", func(t *testing.T) {
		out, err := exec.Command(testcluster.Program(t, "oc"), "--kubeconfig", cluster.Kubeconfig, "--cache-dir", t.TempDir(), "get", "co").CombinedOutput()
		want := `^NAME +VERSION +AVAILABLE +PROGRESSING +DEGRADED +SINCE +MESSAGE\nmachine-config +v1.0.0 +True +False +True +\w+ +` + message
		if err != nil || !regexp.MustCompile(want).Match(out) {
			t.Errorf("got %v:\n%s", err, out)
		}
		page, err := os.ReadFile("../../../docs/monitoring.md")
		must(t, err)
		// Each sample is cut short, and has its own spacing and age.
		plain := func(text []byte) string {
			return regexp.MustCompile(`\b\d+[smhd]\b`).ReplaceAllString(strings.Join(strings.Fields(string(text)), " "), "AGE")
		}
		samples := regexp.MustCompile("(?s)```(?:console\n[$] kubectl get co|text)\n(.*?)…\n```").FindAllSubmatch(page, -1)
		if len(samples) != 2 || !strings.HasPrefix(plain(out), plain(samples[0][1])) || !strings.Contains(plain(out), plain(samples[1][1])) {
			t.Errorf("docs/monitoring.md shows %q, and it prints:\n%s", samples, out)
		}
	})

	cert, key, err := certutil.GenerateSelfSignedCertKey("api.example", nil, nil)
	must(t, err)
	must(t, cluster.Client.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "openshift-config", Name: "initial-kube-apiserver-server-ca"},
		Type:       corev1.SecretTypeTLS, Data: map[string][]byte{"tls.crt": cert, "tls.key": key},
	}))
	await(t, MachineConfig, configv1.OperatorDegraded, "False AsExpected $")
}

func TestPoolsAreFoldedAndOnlyTransitionsMakeEvents(t *testing.T) {
	start(t, Options{Version: "v1.0.0"})
	pool := create(t, `{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool, metadata: {name: infra}, spec: {configuration: {name: new}}}`)
	for updated := range 4 {
		setStatus(t, pool, fmt.Sprintf(`{machineCount: 5, updatedMachineCount: %d, conditions: [{type: Updating, status: "True"}]}`, updated))
		await(t, MachineConfig, configv1.OperatorProgressing, fmt.Sprintf("True Rollout_Updating .*pool infra: %d .* out of 5 nodes", updated))
	}
	setStatus(t, pool, fmt.Sprintf(`{conditions: [{type: %s, status: "True", message: "99-a <is> bad"}, {type: Degraded, status: "True"}]}`,
		mcfgv1.MachineConfigPoolRenderDegraded))
	await(t, MachineConfig, configv1.OperatorUpgradeable, "False Pools_DegradedPool")
	operator := await(t, MachineConfig, configv1.OperatorDegraded, "True Render_RenderFailed RenderDegraded: pool infra: 99-a <is> bad$")
	if !strings.Contains(string(operator.Status.Extension.Raw), "pool is degraded because rendering fails") || len(operator.Status.RelatedObjects) == 0 {
		t.Errorf("got %+v", operator.Status)
	}
	var notes string
	testcluster.Eventually(t, "the last transition has an event", func() error {
		var events corev1.EventList
		must(t, cluster.Client.List(t.Context(), &events, client.MatchingFields{"reason": "OperatorStatusChanged"}))
		if notes = fmt.Sprint(events.Items); !strings.Contains(notes, `Degraded changed from False to True ("RenderDegraded: pool infra`) {
			return fmt.Errorf("got %s", notes)
		}
		return nil
	})
	if n := strings.Count(notes, "out of 5 nodes"); n != 1 {
		t.Errorf("four steps of one rollout made %d events", n)
	}

	must(t, cluster.Client.Delete(t.Context(), operator))
	await(t, MachineConfig, configv1.OperatorAvailable, "True AsExpected Cluster has deployed nodetend v1.0.0")
}

func TestTheVersionRisesOnlyOnceTheAgentsAreUpgraded(t *testing.T) {
	stop := start(t, Options{Version: "v1.0.0"})
	await(t, MachineConfig, configv1.OperatorProgressing, "False AsExpected Cluster version is v1.0.0")
	stop()
	create(t, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: nodetend-system, name: nodetend-agent},
 spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`)
	agents := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.Namespace, Name: agentDaemonSet}}
	setStatus(t, agents, `{observedGeneration: 1, desiredNumberScheduled: 3, updatedNumberScheduled: 1}`)
	start(t, Options{Version: "v1.1.0"})
	if got := versionOf(await(t, MachineConfig, configv1.OperatorProgressing, "True .*Working towards v1.1.0.* 1 of 3").Status); got != "v1.0.0" {
		t.Errorf("in mid-upgrade the version is %s", got)
	}
	setStatus(t, agents, `{updatedNumberScheduled: 3}`)
	if got := versionOf(await(t, MachineConfig, configv1.OperatorProgressing, "False").Status); got != "v1.1.0" {
		t.Errorf("after the upgrade the version is %s", got)
	}
}

func TestTheDisruptionPolicyIsShownWithItsDefaultsOrItsFault(t *testing.T) {
	start(t, Options{Version: "v1.0.0"})
	create(t, `{apiVersion: operator.openshift.io/v1, kind: MachineConfiguration, metadata: {name: cluster},
 spec: {nodeDisruptionPolicy: {files: [{path: /etc/app, actions: [{type: None}]}]}}}`)
	var policy operatorv1.MachineConfiguration
	testcluster.Eventually(t, "the status shows the policy", func() error {
		must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Name: "cluster"}, &policy))
		if got := fmt.Sprint(policy.Status); policy.Status.ObservedGeneration != 1 || !strings.Contains(got, "/etc/app") || !strings.Contains(got, "/etc/sysctl.d") {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})
	must(t, cluster.Client.Patch(t.Context(), &policy, client.RawPatch(types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/spec/nodeDisruptionPolicy/files/0/path", "value": "etc/app"}]`))))
	await(t, MachineConfig, configv1.OperatorDegraded, `True DisruptionPolicy_Invalid .*files\[0\].path: "etc/app" must start with /`)
}

func TestMachineAPIIsPublishedOnlyWhileItsControllersRun(t *testing.T) {
	stop := start(t, Options{Version: "v1.0.0", Machines: true})
	await(t, MachineAPI, configv1.OperatorAvailable, "True")
	machine := create(t, `{apiVersion: machine.openshift.io/v1beta1, kind: Machine, metadata: {namespace: default, name: a}}`)
	setStatus(t, machine, `{conditions: [{type: SecretsResolved, status: "False", reason: NotFound, message: no credentials, lastTransitionTime: "2026-01-01T00:00:00Z"}]}`)
	await(t, MachineAPI, configv1.OperatorDegraded, "True ConfigObservation_Error ConfigObservationDegraded: no credentials$")
	setStatus(t, machine, "{conditions: [], phase: "+machinev1.PhaseFailed+", errorMessage: no such flavor}")
	operator := await(t, MachineAPI, configv1.OperatorDegraded, "True Machines_MachineFailed .*machine/a in default has failed: no such flavor")
	stop()
	start(t, Options{Version: "v1.0.0"})
	testcluster.Eventually(t, "machine-api is withdrawn", func() error {
		if err := cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(operator), operator); !apierrors.IsNotFound(err) {
			return fmt.Errorf("got %v", err)
		}
		return nil
	})
}
