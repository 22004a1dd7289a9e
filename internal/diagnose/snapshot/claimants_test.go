package snapshot

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/test/testcluster"
)

func TestALiveClusterGivesWhatClaimsANodeOrKeepsAPod(t *testing.T) {
	const group = "nodemaintenance.medik8s.io"
	cluster := testcluster.New(t, testcluster.Options{Bare: true})
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector.MatchLabels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "c"}}}}
	locked := func(name, node string) client.Object {
		return &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Annotations: map[string]string{"weave.works/kured-node-lock": `{"nodeID":"` + node + `"}`}},
			Spec:       appsv1.DaemonSetSpec{Selector: selector, Template: template},
		}
	}
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}}
	for _, object := range []client.Object{
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w1"}, Spec: corev1.NodeSpec{Unschedulable: true}}, budget, locked("kured", "w1"), locked("other", "w10"),
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}},
		&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "nodemaintenances." + group}, Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.ClusterScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "NodeMaintenance", Plural: "nodemaintenances"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: "v1beta1", Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{
				OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
			}}},
		}},
	} {
		check(t, cluster.Client.Create(t.Context(), object))
	}
	budget.Status.ExpectedPods = 1
	check(t, cluster.Client.Status().Update(t.Context(), budget))
	var maintenance unstructured.Unstructured
	check(t, maintenance.UnmarshalJSON([]byte(`{"apiVersion":"`+group+`/v1beta1","kind":"NodeMaintenance","metadata":{"name":"swap"},"spec":{"nodeName":"w1"}}`)))
	testcluster.Eventually(t, "the kind is served", func() error { return cluster.Client.Create(t.Context(), &maintenance) })

	c, err := Connect(t.Context(), cluster.Config)
	check(t, err)
	s, err := c.Read(t.Context())
	check(t, err)
	var got []string
	for i := range s.Others {
		o := &s.Others[i]
		got = append(got, o.Kind+" "+o.Name+" "+o.Spec.NodeName+o.LockOf("w1"))
	}
	if want := []string{"NodeMaintenance swap w1", "DaemonSet kured weave.works/kured-node-lock", "Deployment web "}; !slices.Equal(got, want) {
		t.Errorf("got %q, notes %q", got, s.Notes)
	}
}
