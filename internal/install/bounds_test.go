package install_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/install"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

// trial has values, as JSON, that a field must admit, and values that it must refuse.
type trial struct{ good, bad []string }

// trialFor is false for a Go type that is no number, duration or time.
func trialFor(field reflect.Type, path string) (trial, bool) {
	switch field {
	case reflect.TypeFor[intstr.IntOrString]():
		return trial{[]string{`2`, `"50%"`}, []string{`9999999999`, `-1`, `1e30`, `"9999999999"`, `"9999999999%"`, `"101%"`, `"-1%"`, `"two"`}}, true
	case reflect.TypeFor[metav1.Duration](), reflect.TypeFor[v1alpha1.Duration]():
		return trial{[]string{`"10m"`}, []string{`"9999999999h"`, `"9999999999s"`, `"9999999999"`, `9999999999`, `"-1s"`, `"0 days"`, `""`}}, true
	case reflect.TypeFor[metav1.Time]():
		return trial{[]string{`"2026-01-01T00:00:00Z"`}, []string{`"2026-01-01t00:00:00z"`, `"2026-01-01T00:00:00+99:99"`, `"2026-02-31T00:00:00Z"`}}, true
	case reflect.TypeFor[resource.Quantity]():
		return trial{[]string{`"50Mi"`}, []string{`"1e9999999999"`, `"1e1.5"`, `1e30`, `-2`}}, true
	}
	if field.Kind() < reflect.Int || field.Kind() > reflect.Float64 {
		return trial{}, false
	}
	bad := []string{`9223372036854775807`, `1e30`, `-2`}
	if field.Bits() < 64 || strings.Contains(path, "_spec_") {
		bad = append(bad, `9999999999`)
	}
	return trial{[]string{`2`}, bad}, true
}

// leaves follows a Go type and its schema together, and visits the fields for which there is a trial.
func leaves(field reflect.Type, s apiextensionsv1.JSONSchemaProps, path string, visit func(string, apiextensionsv1.JSONSchemaProps, trial)) {
	if values, ok := trialFor(field, path); ok {
		visit(path, s, values)
		return
	}
	switch {
	case field.Kind() == reflect.Pointer:
		leaves(field.Elem(), s, path, visit)
	case field.Kind() == reflect.Slice && s.Items != nil:
		leaves(field.Elem(), *s.Items.Schema, path, visit)
	case field.Kind() == reflect.Map && s.AdditionalProperties != nil:
		leaves(field.Elem(), *s.AdditionalProperties.Schema, path, visit)
	case field.Kind() == reflect.Struct:
		for inner := range field.Fields() {
			if name, _, _ := strings.Cut(inner.Tag.Get("json"), ","); name == "" {
				leaves(inner.Type, s, path, visit)
			} else if property, ok := s.Properties[name]; ok {
				leaves(inner.Type, property, path+"_"+name, visit)
			}
		}
	}
}

// The fields of all kinds become those of one made-up kind, so that each can be tried with nothing required around it.
func TestEveryNumberAndDurationIsBoundedAtAdmission(t *testing.T) {
	objects, err := install.Objects(install.Options{})
	must(t, err)
	fields, trials := map[string]apiextensionsv1.JSONSchemaProps{}, map[string]trial{}
	for _, object := range objects {
		var crd apiextensionsv1.CustomResourceDefinition
		if object.GetKind() != "CustomResourceDefinition" {
			continue
		}
		must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd))
		for _, version := range crd.Spec.Versions {
			typed, err := cluster.Client.Scheme().New(schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind})
			must(t, err)
			leaves(reflect.TypeOf(typed), *version.Schema.OpenAPIV3Schema, crd.Spec.Names.Kind, func(path string, s apiextensionsv1.JSONSchemaProps, values trial) {
				s.Default = nil
				fields[path], trials[path] = s, values
			})
		}
	}
	if _, found := fields["MachineHealthCheck_spec_unhealthyConditions_timeout"]; !found {
		t.Fatalf("the walk found only %d fields", len(fields))
	}
	create(t, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("fields.example.com"), Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: "example.com", Scope: apiextensionsv1.ClusterScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Field", Plural: "fields"},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: "v1", Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{
			OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", Properties: fields},
		}}},
	}})
	try := func(path, value string) error {
		object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Field", path: json.RawMessage(value)}}
		object.SetName("x")
		return cluster.Client.Create(t.Context(), object, client.DryRunAll)
	}
	testcluster.Eventually(t, "the kind is served", func() error { return try("unknown", "1") })
	for path, values := range trials {
		for _, value := range values.good {
			if err := try(path, value); err != nil {
				t.Errorf("%s refuses %s: %v", path, value, err)
			}
		}
		for _, value := range values.bad {
			if err := try(path, value); !apierrors.IsInvalid(err) {
				t.Errorf("%s: %s gives %v", path, value, err)
			}
		}
	}
}

func manifest(t *testing.T, kind, name, spec string) *unstructured.Unstructured {
	t.Helper()
	version := map[string]string{
		"MachineConfigPool": "machineconfiguration.openshift.io/v1", "MachineSet": "machine.openshift.io/v1beta1", "MachineHealthCheck": "machine.openshift.io/v1beta1",
	}[kind]
	if version == "" {
		version = v1alpha1.GroupVersion.String()
	}
	objects, err := install.DecodeObjects(fmt.Appendf(nil, "apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: default}\nspec: %s", version, kind, name, spec))
	must(t, err)
	return objects[0]
}

func TestARefusalNamesTheCureAndAZeroMeansWhatItSays(t *testing.T) {
	installed(t, "--no-workloads")
	for _, test := range []struct{ kind, spec, refusal string }{
		{"MachineConfigPool", `{maxUnavailable: 9999999999}`, "for every node at once, write 100%"},
		{"MachineConfigPool", `{maxUnavailable: "2"}`, "without quotes"},
		{"MachineSet", `{replicas: 9999999999}`, "make another MachineSet"},
		{"MachineSet", `{replicas: 0}`, ""},
		{"MachineHealthCheck", `{nodeStartupTimeout: "0", maxUnhealthy: "2", unhealthyConditions: [{type: Ready, status: "False", timeout: 0s}]}`, ""},
		{"MachineHealthCheck", `{unhealthyConditions: [{type: Ready, status: "False", timeout: 9999999999h}]}`, "such as 300s or 10m"},
		{"ClusterPolicy", `{maxUnavailable: 0}`, ""},
		{"ClusterPolicy", `{maxUnavailable: 0%}`, ""},
		{"ClusterPolicy", `{maxUnavailable: 9999999999}`, "for no limit, leave it out"},
		{"PoolPolicy", `{keepConfigs: 0, rollout: {canary: {soak: 0s}}}`, ""},
		{"PoolPolicy", `{rollback: {confirmWithin: 0s}}`, "rollback.disabled"},
		{"PoolPolicy", `{rollout: {canary: {nodes: 0}}}`, "leave canary out"},
		{"PoolPolicy", `{rollout: {maxUnavailableWithoutDrain: 0}}`, "nodetend pause"},
		{"PoolPolicy", `{rollout: {maxUnavailableWithoutDrain: 00%}}`, "nodetend pause"},
		{"PoolPolicy", `{rollout: {windows: [{days: [], start: "01:00", end: "02:00"}]}}`, "for every day, leave it out"},
		{"FileSource", `{pools: [worker], path: /etc/f, template: x, mode: 0, user: "0", group: adm}`, ""},
		{"FileSource", `{pools: [worker], path: /etc/f, template: x, user: "9999999999"}`, "an ID from 0 to"},
	} {
		err := cluster.Client.Create(t.Context(), manifest(t, test.kind, "cluster", test.spec), client.DryRunAll)
		if (err == nil) != (test.refusal == "") || !strings.Contains(fmt.Sprint(err), test.refusal) {
			t.Errorf("%s %s: got %v, want %q", test.kind, test.spec, err, test.refusal)
		}
	}
}

type warnings []string

func (w *warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*w = append(*w, text)
}

func TestAPoolsZeroIsAdmittedWithAWarning(t *testing.T) {
	installed(t, "--no-workloads")
	var got warnings
	config := rest.CopyConfig(cluster.Config)
	config.WarningHandlerWithContext = &got
	c, err := client.New(config, client.Options{Scheme: cluster.Client.Scheme()})
	must(t, err)
	pool := create(t, &mcfgv1.MachineConfigPool{ObjectMeta: named("infra")})
	write := func(spec string, options ...client.PatchOption) string {
		got = nil
		must(t, c.Patch(t.Context(), pool, merge(`{"spec":`+spec+`}`), options...))
		return strings.Join(got, "\n")
	}
	testcluster.Eventually(t, "the policy is in force", func() error {
		if write(`{"maxUnavailable":"0%"}`, client.DryRunAll) == "" {
			return errors.New("there is no warning")
		}
		return nil
	})
	wantText(t, write(`{"maxUnavailable":0}`), "0 acts as 1, as in OpenShift; to stop the pool, run: nodetend pause infra")
	for _, spec := range []string{`{"paused":true}`, `{"maxUnavailable":"10%"}`, `{"maxUnavailable":null}`} {
		if text := write(spec); text != "" {
			t.Errorf("%s warns: %s", spec, text)
		}
	}
}

func TestWhatTheFirstReleaseAdmittedCanBeReadEditedAndDeleted(t *testing.T) {
	text, err := os.ReadFile("testdata/first-release-crds.yaml")
	must(t, err)
	crds, err := install.DecodeObjects(text)
	must(t, err)
	must(t, install.Apply(t.Context(), cluster.Client, crds, func(install.Step) {}))
	stored := []struct {
		object            *unstructured.Unstructured
		undecodable, cure string
	}{
		{manifest(t, "MachineConfigPool", "huge", `{maxUnavailable: 9999999999}`), "spec.maxUnavailable", `{"maxUnavailable":1}`},
		{manifest(t, "MachineConfigPool", "odd", `{maxUnavailable: 200%}`), "", `{"paused":true}`},
		{manifest(t, "ClusterPolicy", "cluster", `{maxUnavailable: 9999999999}`), "spec.maxUnavailable", `{"maxUnavailable":null}`},
		{manifest(t, "PoolPolicy", "huge", `{keepConfigs: 9999999999}`), "spec.keepConfigs", `{"keepConfigs":1}`},
		{manifest(t, "PoolPolicy", "odd", `{rollback: {confirmWithin: 0s}, rollout: {maxUnavailableWithoutDrain: 0, windows: [{days: [], start: "01:00", end: "02:00"}]}}`), "", `{"observeOnly":true}`},
		{manifest(t, "MachineHealthCheck", "huge", `{unhealthyConditions: [{type: Ready, status: "False", timeout: 9999999999h}]}`),
			"spec.unhealthyConditions[0].timeout", `{"unhealthyConditions":[{"type":"Ready","status":"False","timeout":"5m"}]}`},
	}
	for _, s := range stored {
		s.object.SetFinalizers([]string{"example.com/theirs"})
		testcluster.Eventually(t, "the first release admits it", func() error { return cluster.Client.Create(t.Context(), s.object.DeepCopy()) })
	}

	installed(t, "--no-workloads")
	for _, s := range stored {
		testcluster.Eventually(t, "the bounds are in force", func() error {
			if err := cluster.Client.Create(t.Context(), s.object.DeepCopy(), client.DryRunAll); !apierrors.IsInvalid(err) {
				return errors.Join(errors.New("it is not refused"), err)
			}
			return nil
		})
		fresh, err := cluster.Client.Scheme().New(s.object.GroupVersionKind())
		must(t, err)
		typed := fresh.(client.Object)
		must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(s.object), typed))
		if field, _, _ := strings.Cut(protocol.Undecodable(typed), " "); field != s.undecodable {
			t.Errorf("%s %s is marked %q", s.object.GetKind(), typed.GetName(), protocol.Undecodable(typed))
		}
		if policy, ok := typed.(*v1alpha1.PoolPolicy); ok && policy.Spec.ConfirmWithin() != 10*time.Minute {
			t.Errorf("the guard of pool %s waits %s", policy.Name, policy.Spec.ConfirmWithin())
		}
		if s.object.GetKind() == "MachineConfigPool" {
			must(t, cluster.Client.Status().Patch(t.Context(), typed, merge(`{"status":{"machineCount":1}}`)))
		}
		patch(t, typed, `{"metadata":{"finalizers":null}}`)
		if patch(t, typed, `{"spec":`+s.cure+`}`); protocol.Undecodable(typed) != "" {
			t.Errorf("after its cure: %s", protocol.Undecodable(typed))
		}
		if s.object.GetKind() == "MachineConfigPool" {
			patch(t, typed, `{"spec":{"paused":false}}`) // A paused pool with nodes cannot be deleted.
		}
		must(t, cluster.Client.Delete(t.Context(), typed))
	}
}
