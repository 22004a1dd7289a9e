package install_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/install"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

func managedNode(name string) corev1.Node {
	return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{
		protocol.CurrentConfigKey: "rendered-worker-1",
		protocol.ReportKey:        protocol.Encode(protocol.Report{Request: protocol.Request{ID: "r"}}),
	}}}
}

// midRollout leaves the marks of a running controller, and returns the check that an uninstall lifted them.
func midRollout(t *testing.T) (check func()) {
	t.Helper()
	draining, cordoned := managedNode("draining"), managedNode("cordoned-by-its-owner")
	cordoned.Spec.Unschedulable = true
	draining.Spec.Taints = []corev1.Taint{
		{Key: protocol.UpdatePendingTaint, Effect: "PreferNoSchedule"}, {Key: protocol.StartupTaint, Effect: "NoSchedule"}, {Key: "theirs", Effect: "NoSchedule"},
	}
	draining.Annotations[protocol.GrantKey] = string(protocol.GrantReboot)
	draining.Annotations[protocol.OrderKey] = protocol.Encode(protocol.Order{Claim: protocol.Claim{Request: "r", Need: disruption.DisruptReboot}})
	for _, node := range []*corev1.Node{&draining, &cordoned} {
		drain.Begin(node, drain.Rollout, time.Now())
		create(t, node)
	}
	pool := &mcfgv1.MachineConfigPool{ObjectMeta: named("worker")}
	patch(t, pool, `{"metadata":{"finalizers":["nodetend.io/nodes","example.com/theirs"]}}`)
	machine := &machinev1.Machine{ObjectMeta: own("m")}
	machine.Finalizers = []string{machinev1.MachineFinalizer}
	create(t, machine)
	access := &rbacv1.Role{ObjectMeta: own("nodetend-snapshots-worker")}
	access.Labels = map[string]string{protocol.SnapshotAccessLabel: "true"}
	create(t, access)
	theirs := create(t, &rbacv1.Role{ObjectMeta: own("theirs")})

	return func() {
		t.Helper()
		node := get(t, &corev1.Node{ObjectMeta: named(draining.Name)})
		said := protocol.ReadNode(node.Annotations)
		var taints []string
		for _, taint := range node.Spec.Taints {
			taints = append(taints, taint.Key)
		}
		if node.Spec.Unschedulable || len(node.Labels) > 0 || !slices.Equal(taints, []string{"theirs", corev1.TaintNodeNotReady}) {
			t.Errorf("the node is left with %+v and labels %v", node.Spec, node.Labels)
		}
		if said.Granted() != disruption.DisruptNone || said.Current != "rendered-worker-1" {
			t.Errorf("the node is left with %+v", said)
		}
		if !get(t, &corev1.Node{ObjectMeta: named(cordoned.Name)}).Spec.Unschedulable {
			t.Error("the owner's cordon was lifted")
		}
		if left := get(t, pool).Finalizers; !slices.Equal(left, []string{"example.com/theirs"}) {
			t.Errorf("the pool has finalizers %v", left)
		}
		if left := get(t, &machinev1.Machine{ObjectMeta: own("m")}); len(left.Finalizers) > 0 || left.DeletionTimestamp != nil {
			t.Errorf("the Machine is left with %+v", left.ObjectMeta)
		}
		if exists(t, access) || !exists(t, theirs) {
			t.Error("nodes can still read secret files, or someone else's role is gone")
		}
		objects, err := install.Objects(install.Options{Machines: true, FirstBootURL: "https://boot.example"})
		must(t, err)
		for _, object := range objects {
			want := slices.Contains([]string{"CustomResourceDefinition", "Namespace", "ResourceQuota", "Secret", "MachineConfigPool"}, object.GetKind())
			if got := exists(t, object) && object.GetDeletionTimestamp() == nil; got != want {
				t.Errorf("%s %s exists: %t", object.GetKind(), object.GetName(), got)
			}
		}
	}
}

func TestUninstallWedgesNobodyAndKeepsTheOwnersObjects(t *testing.T) {
	installed(t, "--machines", "--first-boot-url", "https://boot.example")
	check := midRollout(t)
	wantText(t, run(t, "uninstall"), "Node/draining updated: lifted the cordon")
	check()
	var pods corev1.PodList
	if must(t, cluster.Client.List(t.Context(), &pods)); len(pods.Items) > 0 {
		t.Errorf("it ran pod %s, unasked", pods.Items[0].Name)
	}
}

func TestUninstallLosesTrackOfNoInstanceThatIsBeingDeleted(t *testing.T) {
	installed(t, "--machines")
	machine := &machinev1.Machine{ObjectMeta: own("going")}
	machine.Finalizers = []string{machinev1.MachineFinalizer}
	must(t, cluster.Client.Delete(t.Context(), create(t, machine)))
	out := run(t, "uninstall")
	if !exists(t, machine) {
		t.Fatal("the Machine is gone, and its instance is not")
	}
	wantText(t, out, "going", "its deletion is unfinished")
	patch(t, machine, `{"metadata":{"finalizers":null}}`)
}

// releaseHosts uninstalls, and ends each pod as its kubelet would. No pod runs here.
func releaseHosts(t *testing.T, failOn string) (ran []string, err error) {
	t.Helper()
	installer := install.Installer{Client: cluster.Client, Report: func(install.Step) {}, Progress: func(string) {
		var pods corev1.PodList
		must(t, cluster.Client.List(t.Context(), &pods))
		for _, pod := range pods.Items {
			ran = append(ran, fmt.Sprint(pod.Spec.NodeName, " ", pod.Spec.Containers[0].Image, pod.Spec.InitContainers[0].Args, pod.Spec.Containers[0].Args))
			pod.Status.Phase = corev1.PodSucceeded
			if pod.Spec.NodeName == failOn {
				ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 2, Message: "error: the disk is full"}}
				pod.Status.Phase, pod.Status.ContainerStatuses = corev1.PodFailed, []corev1.ContainerStatus{{Name: "release", State: ended}}
			}
			must(t, cluster.Client.Status().Update(t.Context(), &pod))
		}
	}}
	err = installer.Uninstall(context.Background(), install.Removal{ReleaseHosts: true, Timeout: testcluster.WaitTimeout})
	return ran, err
}

func TestHostsAreReleasedInTurnAndAFailureStopsThat(t *testing.T) {
	installed(t, "--image", "registry.example/nodetend:v1")
	for _, name := range []string{"a", "b", "c"} {
		create(t, withReady(managedNode(name), corev1.ConditionTrue))
	}
	create(t, withReady(managedNode("b-down"), corev1.ConditionUnknown))
	create(t, &corev1.Node{ObjectMeta: named("never-managed")})
	const steps = " registry.example/nodetend:v1[--host-mount /host hold 1h] [--host-mount /host release]"

	ran, err := releaseHosts(t, "b")
	if !slices.Equal(ran, []string{"a" + steps, "b" + steps}) || err == nil || !strings.Contains(err.Error(), "release host b: its pod ended with status 2: error: the disk is full") {
		t.Errorf("the first try ran %q, and gave %v", ran, err)
	}
	ran, err = releaseHosts(t, "")
	if !slices.Equal(ran, []string{"b" + steps, "c" + steps}) || err == nil || !strings.Contains(err.Error(), "were not released: b-down;") {
		t.Errorf("the second try ran %q, and gave %v", ran, err)
	}
	if left := get(t, &corev1.Node{ObjectMeta: named("c")}).Annotations; len(left) > 0 {
		t.Errorf("a released node keeps %v", left)
	}
	var pods corev1.PodList
	if must(t, cluster.Client.List(t.Context(), &pods, client.InNamespace(protocol.Namespace))); len(pods.Items) > 0 {
		t.Errorf("pod %s is left", pods.Items[0].Name)
	}
}

func TestADeletedReleasePodEndsTheWait(t *testing.T) {
	installed(t)
	node := create(t, withReady(managedNode("a"), corev1.ConditionTrue))
	installer := install.Installer{Client: cluster.Client, Report: func(install.Step) {}, Progress: func(string) {
		must(t, cluster.Client.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(protocol.Namespace), client.GracePeriodSeconds(0)))
	}}
	err := installer.Uninstall(t.Context(), install.Removal{ReleaseHosts: true, Timeout: 20 * time.Second})
	wantText(t, fmt.Sprint(err), "release host a: its pod nodetend-release-", "was deleted")
	if !protocol.ReadNode(get(t, node).Annotations).Reported {
		t.Error("the host counts as released")
	}
}

func TestReleasingNeedsAnImage(t *testing.T) {
	installed(t, "--no-workloads")
	refused(t, "pass --image", "uninstall", "--release-hosts")
	if !exists(t, &corev1.ServiceAccount{ObjectMeta: own(install.ControllerName)}) {
		t.Error("it deleted something first")
	}
}
