package install_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/install"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/manual"
	"github.com/nodetend/nodetend/test/testcluster"
)

// updating is a node that is told to move to another config, and whose agent has answered with report.
func updating(name string, ready corev1.ConditionStatus, grant protocol.Grant, report protocol.Report) *corev1.Node {
	node, order := managedNode(name), protocol.Order{Attempt: "1"}
	if grant != protocol.GrantNone {
		order.Claim = protocol.Claim{Request: report.Request.ID, Need: disruption.DisruptReboot}
	}
	node.Annotations[protocol.DesiredConfigKey], node.Annotations[protocol.StateKey] = "rendered-worker-2", protocol.StateWorking
	node.Annotations[protocol.GrantKey], node.Annotations[protocol.OrderKey] = string(grant), protocol.Encode(order)
	node.Annotations[protocol.ReportKey] = protocol.Encode(report)
	return withReady(node, ready)
}

var asking = protocol.Report{Attempt: "1", Request: protocol.Request{ID: "r", Need: disruption.DisruptReboot}}

func finish(t *testing.T, node *corev1.Node) {
	t.Helper()
	patch(t, node, fmt.Sprintf(`{"metadata":{"annotations":{%q:"rendered-worker-2",%q:"Done",%q:%q}}}`,
		protocol.CurrentConfigKey, protocol.StateKey, protocol.ReportKey, protocol.Encode(protocol.Report{Attempt: "1"})))
}

func clusterPolicy() *v1alpha1.ClusterPolicy {
	return &v1alpha1.ClusterPolicy{ObjectMeta: named(v1alpha1.ClusterPolicyName)}
}

func agentsRun(t *testing.T) bool {
	return exists(t, &appsv1.DaemonSet{ObjectMeta: own(install.AgentName)})
}

func TestUninstallLetsBegunUpdatesEndFirst(t *testing.T) {
	installed(t)
	begun := []*corev1.Node{
		updating("applying", "True", protocol.GrantNone, protocol.Report{Attempt: "1"}),
		updating("rebooting", "Unknown", protocol.GrantReboot, asking),
		updating("told", "True", protocol.GrantNone, protocol.Report{}),
		updating("verifying", "True", protocol.GrantNone, protocol.Report{Attempt: "1", Verifying: true}),
	}
	for _, node := range append(begun, updating("draining", "True", protocol.GrantNone, asking), updating("off", "Unknown", protocol.GrantNone, protocol.Report{})) {
		create(t, node)
	}
	installer := install.Installer{Client: cluster.Client, Report: func(install.Step) {}, Progress: func(text string) {
		if !strings.HasPrefix(text, "waiting for updates") {
			return
		}
		wantText(t, text, "to end on "+begun[0].Name+" (")
		if !agentsRun(t) || !get(t, clusterPolicy()).Spec.Paused {
			t.Errorf("while %s, the agents are gone or the cluster is not paused", text)
		}
		finish(t, begun[0])
		if begun = begun[1:]; len(begun) == 2 { // As a GitOps tool would.
			must(t, cluster.Client.Delete(t.Context(), clusterPolicy()))
		}
	}}
	must(t, installer.Uninstall(t.Context(), install.Removal{Timeout: testcluster.WaitTimeout}))
	if len(begun) > 0 || agentsRun(t) || exists(t, clusterPolicy()) {
		t.Errorf("it did not wait for %d nodes, or left the agents or its pause", len(begun))
	}
}

func TestUninstallSaysWhatTheManualShows(t *testing.T) {
	installed(t)
	node := create(t, updating("worker-3", "Unknown", protocol.GrantReboot, asking))
	out := ""
	installer := install.Installer{Client: cluster.Client, Report: func(install.Step) {}, Progress: func(text string) {
		if out += text + "\n"; strings.HasPrefix(text, "waiting for updates") {
			finish(t, node)
		}
	}}
	must(t, installer.Uninstall(t.Context(), install.Removal{Timeout: testcluster.WaitTimeout}))
	must(t, manual.LooksLike(out, manual.Blocks(t, "docs/install.md", "text")[0]+"…\n"))
}

func TestAnUninstallThatGivesUpLeavesTheClusterAsItWas(t *testing.T) {
	installed(t)
	node := create(t, updating("a", "Unknown", protocol.GrantReboot, asking))
	interrupt := func() {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		installer := install.Installer{Client: cluster.Client, Progress: func(text string) {
			if strings.HasPrefix(text, "waiting") {
				cancel()
			}
		}}
		err := installer.Uninstall(ctx, install.Removal{Timeout: testcluster.WaitTimeout})
		wantText(t, fmt.Sprint(err), "interrupted while waiting for updates to end on a (it is not back from its reboot). The cluster is as it was")
	}
	interrupt()
	refused(t, "uninstall --force", "uninstall", "--timeout=1ms")
	if version := node.ResourceVersion; exists(t, clusterPolicy()) || !agentsRun(t) || get(t, node).ResourceVersion != version {
		t.Error("the cluster was changed")
	}
	create(t, clusterPolicy())
	for _, paused := range []bool{false, true} {
		patch(t, clusterPolicy(), fmt.Sprintf(`{"spec":{"paused":%t}}`, paused))
		interrupt()
		if policy := get(t, clusterPolicy()); policy.Spec.Paused != paused || len(policy.Annotations) > 0 {
			t.Errorf("the owner's policy, with paused %t, became %+v", paused, policy)
		}
	}
	run(t, "uninstall", "--force")
	if agentsRun(t) || !get(t, clusterPolicy()).Spec.Paused {
		t.Error("the agents stay, or the owner's pause is gone")
	}
}

func TestALeftOverPauseEndsUnlessItHasBecomeTheOwners(t *testing.T) {
	installed(t)
	finish(t, create(t, updating("a", "True", protocol.GrantNone, asking)))
	create(t, clusterPolicy())
	run(t, "uninstall", "--wait-only")
	left := get(t, clusterPolicy())
	run(t, "install", "--wait=false")
	if !left.Spec.Paused || get(t, clusterPolicy()).Spec.Paused {
		t.Error("it was never paused, or an install left it so")
	}
	later := get(t, clusterPolicy())
	later.Annotations, later.Spec.Paused = left.Annotations, true
	must(t, cluster.Client.Update(t.Context(), later))
	if run(t, "uninstall", "--marks-only"); !get(t, clusterPolicy()).Spec.Paused {
		t.Error("an old mark ended the owner's pause")
	}
}

func TestObserveOnlyKeepsTheSafeguardsThatACustomPoolHadFromWorker(t *testing.T) {
	installed(t, "--no-workloads")
	defer func() { must(t, cluster.Client.DeleteAllOf(t.Context(), &v1alpha1.PoolPolicy{})) }()
	create(t, &mcfgv1.MachineConfigPool{ObjectMeta: named("infra")})
	workers := create(t, &v1alpha1.PoolPolicy{ObjectMeta: named("worker")})
	patch(t, workers, `{"spec":{"rollout":{"canary":{"soak":"1h"}}}}`)
	run(t, "install", "--observe-only")
	for pool, want := range map[string]bool{"infra": true, "master": false} {
		policy := &v1alpha1.PoolPolicy{}
		must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Name: pool}, policy))
		if (policy.Spec.Rollout.Canary != nil) != want || !policy.Spec.ObserveOnly {
			t.Errorf("pool %s has %+v", pool, policy.Spec)
		}
	}
}
