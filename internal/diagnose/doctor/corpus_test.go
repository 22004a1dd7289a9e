package doctor_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/nodetend/nodetend/internal/diagnose/doctor"
	"github.com/nodetend/nodetend/test/corpus"
)

func TestAFileOfADumpAloneGivesOneRootCause(t *testing.T) {
	for _, pattern := range []string{"oc-4.16-drain-blocked/*-co.yaml", "oc-4.14-master-not-ready/*-co.yaml"} {
		files, _ := filepath.Glob(filepath.Join(corpus.Dir(t, "clusters"), pattern))
		if len(files) != 1 {
			t.Fatalf("%s matches %q", pattern, files)
		}
		if report := diagnose(t, files[0]); !strings.Contains(report.Verdict(), "from 1 root cause") {
			t.Errorf("%s: %s\n%s", pattern, report.Verdict(), strings.Join(outline(report), "\n"))
		}
	}
}

func TestRealDumps(t *testing.T) {
	const (
		master = "node/ip-10-0-12-74.ec2.internal"
		worker = "node/build0-gstfj-ci-tests-worker-"
	)
	for dump, c := range map[string]struct {
		errors int
		has    []string
	}{
		"must-gather-4.8-aws": {}, "must-gather-4.9-metal": {}, "must-gather-partial-custom-pool": {},
		"oc-4.14-healthy": {}, "oc-4.14-three-pools-updating": {}, "oc-4.18-config-rollout": {},
		"oc-4.14-paused-pool": {0, []string{"warning pool-paused machineconfigpool/worker"}},
		"oc-4.14-master-not-ready": {7, []string{
			"error node-not-ready " + master,
			"error operator-unhealthy clusteroperator/control-plane-machine-set <- " + master,
			"error operator-unhealthy clusteroperator/etcd <- " + master,
			"error operator-unhealthy clusteroperator/kube-apiserver <- " + master,
			"error operator-unhealthy clusteroperator/kube-controller-manager <- " + master,
			"error operator-unhealthy clusteroperator/kube-scheduler <- " + master,
		}},
		"oc-4.15-operators-degraded": {2, []string{
			"error operator-unhealthy clusteroperator/cluster-api", "error operator-unhealthy clusteroperator/dns",
			"warning pool-unrendered machineconfigpool/zbeast",
		}},
		"oc-4.16-drain-blocked": {11, []string{
			"error drain-stuck " + worker + "c-dcz9p", "error node-not-ready " + worker + "b-d9vz2",
			"warning node-unconfigured node/build0-gstfj-ci-prowjobs-worker-d-ddnxd", "warning node-cordoned " + worker + "c-jq5rk",
			"info node-updating " + worker + "c-r55wv",
			"error operator-unhealthy clusteroperator/machine-config <- machineconfigpool/worker",
		}},
		"insights-sample": {1, []string{
			"error operator-unhealthy clusteroperator/ingress",
			"warning operator-not-upgradeable clusteroperator/etcd", "warning operator-not-upgradeable clusteroperator/authentication",
		}},
	} {
		t.Run(dump, func(t *testing.T) {
			report := diagnose(t, filepath.Join(corpus.Dir(t, "clusters"), dump))
			got := outline(report)
			if report.Count(doctor.Error) != c.errors || len(c.has) == 0 && report.Count(doctor.Warning) > 0 || report.Source.Nodes == 0 {
				t.Errorf("want %d errors, got:\n%s", c.errors, strings.Join(got, "\n"))
			}
			for _, line := range c.has {
				if !slices.Contains(got, line) {
					t.Errorf("%q is not among:\n%s", line, strings.Join(got, "\n"))
				}
			}
			if text := outputs(t, report)[0]; strings.Contains(text, "could not be read") || strings.Contains(text, "%!") {
				t.Error(text)
			}
		})
	}
}

func TestAMustGatherGivesTheConditionsOfNeighboursAndOfThePlatformsWorkloadsOnly(t *testing.T) {
	const failing = `,"status":{"conditions":[{"type":"ReplicaFailure","status":"True","message":"refused","lastTransitionTime":"2026-03-01T09:00:00Z"}]}}`
	object := func(version, kind, name string) []byte {
		return []byte(`{"apiVersion":"` + version + `","kind":"` + kind + `","metadata":{"name":"` + name + `"}` + failing)
	}
	dump := t.TempDir()
	err := os.CopyFS(dump, fstest.MapFS{
		"timestamp": {Data: []byte("2026-03-01 12:00:00 +0000 UTC")},
		"cluster-scoped-resources/core/nodes/w1.yaml":               {Data: []byte(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"w1"}}`)},
		"cluster-scoped-resources/nmstate.io/policies/bond.yaml":    {Data: object("nmstate.io/v1", "Policy", "bond")},
		"cluster-scoped-resources/cluster.x-k8s.io/clusters/a.yaml": {Data: object("cluster.x-k8s.io/v1beta1", "Cluster", "a")},
		"cluster-scoped-resources/example.com/things/a.yaml":        {Data: object("example.com/v1", "Thing", "a")},
		"namespaces/shop/apps/deployments/web.yaml":                 {Data: object("apps/v1", "Deployment", "web")},
		"namespaces/openshift-dns/apps/deployments/dns.yaml":        {Data: object("apps/v1", "Deployment", "dns")},
	})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"error condition-failing policy/bond", "warning workload-short deployment/dns in openshift-dns"}
	if got := outline(diagnose(t, dump)); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
