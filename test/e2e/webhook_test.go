package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/test/manual"
	"github.com/nodetend/nodetend/test/testcluster"
)

// standInCRD stands for a kind of Flux or Argo CD.
const standInCRD = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"%[1]s.%[2]s"},"spec":{"group":"%[2]s","scope":"Namespaced",
"names":{"kind":"%[3]s","plural":"%[1]s"},"versions":[{"name":"%[4]s","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}}`

// The webhook is the whole cluster's, so this runs alone.
func TestWebhookIsToldWhoChangedWhatThoughItWasAway(t *testing.T) {
	const token = "/services/planted-7f3a9c"
	p := newPool(t, 1)
	var (
		mu       sync.Mutex
		heard    string
		refused  bool
		finished map[string]string
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var notice map[string]string
		switch err := json.NewDecoder(r.Body).Decode(&notice); {
		case err != nil || r.URL.Path != token || r.Header.Get("Content-Type") != "application/json":
			t.Errorf("%s %s: %v", r.Method, r.URL, err)
		case !refused:
			refused = true
			w.WriteHeader(http.StatusServiceUnavailable)
		case notice["pool"] == p.name:
			heard += "[" + notice["event"] + "] " + notice["text"] + "\n"
			if notice["event"] == "Finished" {
				finished = notice
			}
		}
	}))
	defer server.Close()
	awaitHeard := func(parts ...string) {
		t.Helper()
		testcluster.Eventually(t, "the webhook hears", func() error { mu.Lock(); defer mu.Unlock(); return contains(heard, parts...) })
	}
	setWebhook := func(hook *v1alpha1.Webhook) {
		testcluster.Eventually(t, "the webhook is set", func() error {
			policy := &v1alpha1.ClusterPolicy{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterPolicyName}}
			_, err := controllerutil.CreateOrPatch(t.Context(), cluster.Client, policy, func() error { policy.Spec.Webhook = hook; return nil })
			return err
		})
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: p.name}, StringData: map[string]string{"url": server.URL + token + "\n"}}
	must(t, cluster.Client.Create(t.Context(), secret))
	t.Cleanup(func() {
		remove(t, &v1alpha1.ClusterPolicy{}, "", v1alpha1.ClusterPolicyName)
		remove(t, &corev1.Secret{}, "default", p.name)
	})
	setWebhook(&v1alpha1.Webhook{Secret: v1alpha1.KeyReference{Namespace: "default", Name: p.name, Key: "typo"}})
	awaitHealth(t, "ClusterPolicy", v1alpha1.ClusterPolicyName, isFailed, `no key "typo"`)
	setWebhook(&v1alpha1.Webhook{Secret: v1alpha1.KeyReference{Namespace: "default", Name: p.name, Key: "url"}})
	awaitHealth(t, "ClusterPolicy", v1alpha1.ClusterPolicyName, isHealthy)

	oc(t, fmt.Sprintf(standInCRD, "kustomizations", "kustomize.toolkit.fluxcd.io", "Kustomization", "v1")+
		fmt.Sprintf(standInCRD, "applications", "argoproj.io", "Application", "v1alpha1"), "apply", "-f", "-")
	testcluster.Eventually(t, "the stand-ins are stored", func() error {
		return contains(try(t, `{"apiVersion":"kustomize.toolkit.fluxcd.io/v1","kind":"Kustomization","metadata":{"name":"nodes"},"status":{"lastAttemptedRevision":"main@sha1:9f2c"}}
			{"apiVersion":"argoproj.io/v1alpha1","kind":"Application","metadata":{"name":"nodes"},"status":{"operationState":{"operation":{"initiatedBy":{"username":"admin"},"sync":{"revision":"41d7"}}}}}`,
			testcluster.Program(t, "oc"), "apply", "-f", "-").stdout, "kustomization", "application")
	})

	byFlux := p.machineConfig("50-flux", files(motd, "planted contents"))
	byFlux.Labels["kustomize.toolkit.fluxcd.io/name"], byFlux.Labels["kustomize.toolkit.fluxcd.io/namespace"] = "nodes", "default"
	must(t, cluster.Client.Create(t.Context(), byFlux, client.FieldOwner("kustomize-controller")))
	t.Cleanup(func() { p.delete("50-flux") })
	awaitHeard("[Started] Pool "+p.name, "MachineConfig "+byFlux.Name+" added by Flux Kustomization default/nodes at main@sha1:9f2c\n[Finished]", "1 node updated")
	var sample map[string]string
	must(t, json.Unmarshal([]byte(strings.ReplaceAll(manual.Blocks(t, "docs/history.md", "json")[0], "worker", p.name)), &sample))
	// A time in JSON is no word of its own, and may have a fraction.
	stamp := regexp.MustCompile(`\d{4}-[\d-]+T[\d:.]+Z`)
	mu.Lock()
	got := fmt.Sprint(finished)
	mu.Unlock()
	must(t, manual.LooksLike(stamp.ReplaceAllString(got, "TIME"), stamp.ReplaceAllString(fmt.Sprint(sample), "TIME")))

	p.obstruct()
	byArgo := p.machineConfig("60-argo", files(beneathAFile, "x"))
	byArgo.Annotations = map[string]string{"argocd.argoproj.io/tracking-id": "nodes:machineconfiguration.openshift.io/MachineConfig:/" + byArgo.Name}
	must(t, cluster.Client.Create(t.Context(), byArgo, client.FieldOwner("argocd-controller")))
	t.Cleanup(func() { p.delete("60-argo") })
	awaitHeard("added by admin (Argo CD Application nodes) at 41d7\n[Halted]", "failed on node "+p.nodes[0].name)

	awaitEvent(t, v1alpha1.ClusterPolicyName, "503")
	told := controller.output() + events(t, v1alpha1.ClusterPolicyName) + nodetend(t, "history", "--pool", p.name, "-o", "json")
	if strings.Contains(told, token) || strings.Contains(told, "planted contents") || strings.Contains(told, "planted%20contents") {
		t.Error("the webhook's URL, or a file's contents, are in a log, an event or the history")
	}
}
