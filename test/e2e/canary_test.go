package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
	"github.com/nodetend/nodetend/test/testcluster/promtest"
)

func soaking(span v1alpha1.Duration, gates v1alpha1.Gates) v1alpha1.PoolPolicySpec {
	return v1alpha1.PoolPolicySpec{Rollout: v1alpha1.RolloutPolicy{Canary: &v1alpha1.Canary{Soak: span}}, Gates: gates}
}

func (n *node) awaitSoak() {
	n.t.Helper()
	n.await("is probed in its soak", func(_ *corev1.Node, annotations protocol.Node) bool {
		return annotations.Order.Soaking && annotations.Report.Soak.Attempt == annotations.Order.Attempt
	})
}

func (n *node) awaitConfig(name string) {
	n.t.Helper()
	n.await("is at rest on "+name, func(object *corev1.Node, annotations protocol.Node) bool {
		return annotations.Current == name && annotations.Desired == name && annotations.State != protocol.StateWorking && !cordoned(object)
	})
}

func TestGateThatFailsInTheSoakReturnsTheCanaryAndHaltsThePool(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	p.setBudget(2)
	canary, good := p.nodes[0], p.awaitUpdated()
	var status atomic.Int32
	status.Store(http.StatusOK)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) }))
	defer service.Close()
	gates := v1alpha1.Gates{HTTP: []v1alpha1.HTTPGate{{Name: "web", URL: service.URL}}, Period: "1s"}
	policy := soaking("1h", gates)
	p.setPolicy(policy)
	history := p.record()
	p.apply("50", files(unlisted, "new"))
	canary.awaitSoak()

	// The way back needs a drain, which heeds budgets and no window. The gate goes on failing after it.
	policy.Rollout.Windows = []v1alpha1.Window{closedWindow()}
	p.setPolicy(policy)
	release := canary.blockDrain()
	status.Store(http.StatusInternalServerError)
	p.awaitCondition(rollout.Halted, canary.name, `in its soak, HTTP gate "web"`, "500")
	p.awaitStatus("Draining", "keep-"+canary.name)
	must(t, canary.has(unlisted, "new"))
	release()
	canary.awaitConfig(good)
	p.wantFile(unlisted, absent)
	p.awaitCondition(rollout.Halted, canary.name)
	if canary.hasPod() || canary.reboots() != 2 || history.most(changing) != 1 || p.nodes[1].reboots() != 0 {
		t.Fatalf("the canary has had %d reboots, and the change reached %q", canary.reboots(), history.entered(changing))
	}

	status.Store(http.StatusOK)
	p.setPolicy(soaking("1s", gates))
	nodetend(t, "resume", p.name)
	p.awaitUpdated()
	p.wantFile(unlisted, "new")
}

func TestOnlyNodeOfAPoolSoaksToo(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	n, good := p.nodes[0], p.rollOut("50", files(motd, "good"))
	p.setPolicy(soaking("1h", v1alpha1.Gates{Commands: healthy, Period: "1s"}))
	// A target that is replaced in mid-soak is nothing to return to.
	for _, text := range []string{"unproven", "bad"} {
		p.rollOut("50", files(motd, text))
		n.awaitSoak()
	}
	n.write("/sick", "")
	p.awaitCondition(rollout.Halted, `in its soak, command gate "healthy"`)
	n.awaitConfig(good)
	p.wantFile(motd, "good")
}

func TestSoakThatNobodyProbedProvesNothing(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	canary, gates := p.nodes[0], v1alpha1.Gates{Commands: healthy, Period: "1s"}
	p.setPolicy(soaking("1h", gates))
	p.apply("50", files(motd, "new"))
	canary.awaitSoak()
	canary.agent.stop()
	p.setPolicy(soaking("2s", gates))
	p.awaitStatus("the canary " + canary.name + " soaks until its agent has seen its gates pass for 2s")
	must(t, p.nodes[1].has(motd, absent))
	canary.agent.start()
	p.awaitUpdated()
}

func TestDisabledRollbackLeavesACanaryThatFailedInItsSoak(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	canary, policy := p.nodes[0], soaking("1h", v1alpha1.Gates{Commands: healthy, Period: "1s"})
	policy.Rollback.Disabled = true
	p.setPolicy(policy)
	p.apply("50", files(motd, "new"))
	canary.awaitSoak()
	canary.write("/sick", "")
	p.awaitCondition(rollout.Halted, "in its soak", "rollback is disabled")
	canary.await("has its answer", func(_ *corev1.Node, annotations protocol.Node) bool {
		return annotations.Order.Rejected == annotations.Current && annotations.Report.Attempt == annotations.Order.Attempt
	})

	policy.Rollout.Canary.Soak = "1s"
	p.setPolicy(policy)
	nodetend(t, "resume", p.name)
	p.awaitStatus("Verifying", `command gate "healthy"`)
	must(t, canary.has(motd, "new"))
	must(t, p.nodes[1].has(motd, absent))
	must(t, os.Remove(canary.path("/sick")))
	p.awaitUpdated()
}

// exporter is a target that a real Prometheus scrapes.
type exporter struct {
	prometheus string
	healthy    atomic.Int32
	// stalled keeps Prometheus from having any new sample: the target repeats its last, with that sample's own time.
	stalled atomic.Bool
}

func newExporter(t *testing.T, n *node) *exporter {
	e := &exporter{}
	e.healthy.Store(1)
	var sampled atomic.Int64
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !e.stalled.Load() {
			sampled.Store(metav1.Now().UnixMilli())
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprintf(w, "healthy{node=%q} %d %d\n", n.name, e.healthy.Load(), sampled.Load())
	}))
	t.Cleanup(target.Close)
	e.prometheus = "http://" + promtest.Start(t, promtest.Options{Config: fmt.Sprintf(
		`scrape_configs: [{job_name: node, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]`, target.Listener.Addr())})
	testcluster.Eventually(t, "the first scrape", func() error {
		if sampled.Load() == 0 {
			return fmt.Errorf("none yet")
		}
		return nil
	})
	return e
}

func TestPromQLGateWaitsForANewSampleAndIsProbedThroughTheSoak(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	canary, good := p.nodes[0], p.awaitUpdated()
	e := newExporter(t, canary)
	e.stalled.Store(true)
	gate := v1alpha1.PromQLGate{Name: "health", URL: e.prometheus, Query: `healthy{node="$node"}`, SecretName: p.name}
	p.setPolicy(soaking("1h", v1alpha1.Gates{PromQL: []v1alpha1.PromQLGate{gate}, Period: "1s"}))
	p.apply("50", files(motd, "new"))
	p.awaitStatus("Verifying", "its Secret "+protocol.Namespace+"/"+p.name+" does not exist")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.Namespace, Name: p.name}, StringData: map[string]string{"token": "t", "url": gate.URL}}
	must(t, cluster.Client.Create(t.Context(), secret))
	defer remove(t, secret, secret.Namespace, secret.Name)
	p.awaitStatus("Verifying", "has no sample from after the update yet")
	e.stalled.Store(false)
	canary.awaitSoak()

	e.healthy.Store(0)
	p.awaitCondition(rollout.Halted, `in its soak, PromQL gate "health": the query returns 0`)
	canary.awaitConfig(good)
	p.wantFile(motd, absent)
}

func TestSoakOfAPromQLGateDoesNotRunWithoutTheController(t *testing.T) {
	p := newPool(t, 2)
	canary := p.nodes[0]
	gates := v1alpha1.Gates{PromQL: []v1alpha1.PromQLGate{{Name: "one", URL: "http://" + promtest.Start(t, promtest.Options{}), Query: "vector(1)"}}, Period: "1s"}
	p.setPolicy(soaking("1h", gates))
	p.apply("50", files(motd, "new"))
	canary.awaitSoak()
	killController(t)
	p.setPolicy(soaking("2s", gates))
	canary.await("has passed its own gates", func(_ *corev1.Node, annotations protocol.Node) bool { return annotations.Report.Soak.Passed > 0 })
	p.awaitStatus("soaks until the controller has seen its gates pass for 2s")
	controller.start()
	p.awaitUpdated()
}
