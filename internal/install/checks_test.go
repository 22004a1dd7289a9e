package install_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/install"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/manual"
	"github.com/nodetend/nodetend/test/testcluster"
)

// gkeAdmission is how Kubernetes' documentation limits the critical classes to namespaces with a quota, as GKE does.
const gkeAdmission = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]
`

func grant(t *testing.T, name string, to rbacv1.Subject, rule rbacv1.PolicyRule) *rbacv1.ClusterRoleBinding {
	create(t, &rbacv1.ClusterRole{ObjectMeta: named(name), Rules: []rbacv1.PolicyRule{rule}})
	return create(t, &rbacv1.ClusterRoleBinding{ObjectMeta: named(name), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, Subjects: []rbacv1.Subject{to}})
}

// checkSays waits, since the API server takes a moment to heed a new role.
func checkSays(t *testing.T, who testcluster.Identity, want string) {
	t.Helper()
	testcluster.Eventually(t, want, func() error {
		out, err := runAs(who, "install", "--check")
		if text := fmt.Sprint(out, err); !strings.Contains(text, want) {
			return errors.New(text)
		}
		return nil
	})
}

func TestAFirstInstallOnAnUnusualCluster(t *testing.T) {
	admission := filepath.Join(t.TempDir(), "admission.yaml")
	must(t, os.WriteFile(admission, []byte(gkeAdmission), 0o600))
	shared := cluster
	t.Cleanup(func() { cluster = shared })
	cluster = testcluster.New(t, testcluster.Options{Bare: true, UnrestrictedNodes: true, APIServerFlags: []string{"--admission-control-config-file", admission}})

	t.Run("every problem is told before anything changes", func(t *testing.T) {
		create(t, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("machines.machine.openshift.io"), Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "machine.openshift.io", Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "machines", Kind: "Machine"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1alpha0", Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
			}},
		}})
		create(t, &corev1.Namespace{ObjectMeta: named("openshift-machine-api")})
		create(t, operatorDeployment("openshift-machine-api", "machine-api-controllers"))
		create(t, &corev1.Node{ObjectMeta: named("cos"), Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{OSImage: "Container-Optimized OS from Google"}}})
		create(t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "micro", Labels: map[string]string{"node.kubernetes.io/microk8s-controlplane": "microk8s-controlplane"}}})

		out, err := runAs(cluster.Identity, "install", "--machines", valuesFile(t, "controller: {tolerations: [{key: a, effect: Never}]}"))
		wantText(t, fmt.Sprint(out, err), "nothing was changed", "does not serve v1beta1", "the cluster refuses Deployment nodetend-controller (tried in kube-system", `"Never"`,
			"machine-api-controllers in openshift-machine-api", "--enable-admission-plugins=NodeRestriction", "warning: 1 of 2 nodes, such as cos",
			"node micro runs MicroK8s's control plane")
		var crds apiextensionsv1.CustomResourceDefinitionList
		must(t, cluster.Client.List(t.Context(), &crds))
		stray := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: install.ControllerName}}
		if len(crds.Items) != 1 || exists(t, &corev1.Namespace{ObjectMeta: named(protocol.Namespace)}) || exists(t, stray) {
			t.Errorf("it changed something:\n%s", out)
		}
	})

	t.Run("critical pods start on GKE, also after an uninstall", func(t *testing.T) {
		testcluster.Eventually(t, "the other CRD is gone", func() error {
			if exists(t, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("machines.machine.openshift.io")}) {
				return errors.New("it is there")
			}
			return nil
		})
		run(t, "install", "--wait=false", "--allow-unrestricted-nodes")
		wantText(t, run(t, "install", "--check"), "warning: a node may write other Nodes", "can be installed")
		pods := []corev1.PodSpec{
			get(t, &appsv1.DaemonSet{ObjectMeta: own(install.AgentName)}).Spec.Template.Spec,
			get(t, &appsv1.Deployment{ObjectMeta: own(install.ControllerName)}).Spec.Template.Spec,
		}
		run(t, "uninstall")
		for _, spec := range pods {
			try := func(namespace string) error {
				return cluster.Client.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "p"}, Spec: spec}, client.DryRunAll)
			}
			wantText(t, fmt.Sprint(try(metav1.NamespaceDefault)), "insufficient quota to match these scopes")
			must(t, try(protocol.Namespace))
		}
	})
}

func TestInstallChecksTheRightsOfItsCallerAndOfNodes(t *testing.T) {
	shown := manual.Outputs(t, "docs/install.md", "nodetend install --check")[0]
	if out := run(t, "install", "--check"); manual.LooksLike(out, shown) != nil || exists(t, &corev1.ServiceAccount{ObjectMeta: own(install.ControllerName)}) {
		t.Errorf("on a sound cluster:\n%s", out)
	}
	grant(t, "reader", rbacv1.Subject{Kind: "User", Name: "reader"}, rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list"}})
	checkSays(t, cluster.User(t, "reader"), "install as a cluster administrator")

	binding := grant(t, "secrets", rbacv1.Subject{Kind: "Group", Name: "system:nodes"}, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}})
	checkSays(t, cluster.Identity, "nothing was changed:\nany node may read every Secret")
	must(t, cluster.Client.Delete(t.Context(), binding))
	checkSays(t, cluster.Identity, "can be installed")
}
