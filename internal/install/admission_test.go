package install_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	operatorv1 "github.com/openshift/api/operator/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

func TestANodeCannotRegisterIntoAPoolThatSelectsOnARole(t *testing.T) {
	installed(t, "--no-workloads")
	kubelet := cluster.Node(t, "new").Client
	for label, allowed := range map[string]bool{
		"node-role.kubernetes.io/infra": false, "node-role.kubernetes.io/control-plane": false, "node-restriction.kubernetes.io/vault": false, "example.com/pool": true,
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "new", Labels: map[string]string{label: ""}}}
		if err := kubelet.Create(t.Context(), node, client.DryRunAll); (err == nil) != allowed {
			t.Errorf("registering with %s gives %v", label, err)
		}
	}
}

func TestAnAgentMayDoItsWorkAndNoMore(t *testing.T) {
	installed(t, "--no-workloads")
	ctx, agent := t.Context(), cluster.Node(t, "mine").Client
	create(t, &mcfgv1.MachineConfigPool{ObjectMeta: named("gpu"), Spec: mcfgv1.MachineConfigPoolSpec{
		NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"example.com/gpu": "yes"}},
	}})
	config := create(t, &mcfgv1.MachineConfig{ObjectMeta: named("rendered")})
	lease := create(t, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: "mine"}})
	for _, name := range []string{"mine", "other"} {
		create(t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{protocol.PoolKey: "worker"}}})
		create(t, &mcfgv1.MachineConfigNode{ObjectMeta: named(name), Spec: mcfgv1.MachineConfigNodeSpec{Node: mcfgv1.MCOObjectReference{Name: name}}})
	}
	node := func(name string) *corev1.Node { return &corev1.Node{ObjectMeta: named(name)} }
	set := func(field, key string) client.Patch {
		return merge(fmt.Sprintf(`{"metadata":{%q:{%q:"yes"}}}`, field, key))
	}
	report := func(name string) error {
		status := mcfgv1.MachineConfigNodeStatus{ObservedGeneration: 1}
		return agent.Status().Patch(ctx, &mcfgv1.MachineConfigNode{ObjectMeta: named(name)},
			client.RawPatch(types.ApplyPatchType, protocol.StatusPatch(name, status)), client.FieldOwner("agent"))
	}
	watch := func(list client.ObjectList, name string) error {
		w, err := agent.Watch(ctx, list, client.MatchingFields{"metadata.name": name})
		if err == nil {
			w.Stop()
		}
		return err
	}
	forbidden := func(err error) error {
		if apierrors.IsForbidden(err) {
			return nil
		}
		return fmt.Errorf("got %v, want Forbidden", err)
	}
	testcluster.Eventually(t, "the policies come into force", func() error {
		return forbidden(agent.Patch(ctx, node("mine"), set("labels", "example.com/gpu"), client.DryRunAll))
	})

	checkInventoryAdmission(t, agent)
	for what, err := range map[string]error{
		"watch its Node":            watch(&corev1.NodeList{}, "mine"),
		"write its report":          agent.Patch(ctx, node("mine"), set("annotations", protocol.ReportKey)),
		"write its current config":  agent.Patch(ctx, node("mine"), set("annotations", protocol.CurrentConfigKey)),
		"set a driver's label":      agent.Patch(ctx, node("mine"), set("labels", "example.com/disk")),
		"write its status":          report("mine"),
		"read a config":             agent.Get(ctx, client.ObjectKeyFromObject(config), config),
		"read its lease":            agent.Get(ctx, client.ObjectKeyFromObject(lease), lease),
		"watch the pools' policies": watch(&v1alpha1.PoolPolicyList{}, "worker"),
		"watch the restart policy":  watch(&operatorv1.MachineConfigurationList{}, "cluster"),
		"create an event": agent.Create(ctx, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "mine."}, InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: "mine"},
		}),
	} {
		if err != nil {
			t.Errorf("an agent cannot %s: %v", what, err)
		}
	}

	attempts := map[string]error{
		"write another Node":               agent.Patch(ctx, node("other"), set("annotations", protocol.ReportKey)),
		"write another node's status":      report("other"),
		"write its MachineConfigNode spec": agent.Patch(ctx, &mcfgv1.MachineConfigNode{ObjectMeta: named("mine")}, merge(`{"spec":{"pool":{"name":"master"}}}`)),
		"remove its pool":                  agent.Patch(ctx, node("mine"), merge(`{"metadata":{"annotations":{"nodetend.io/pool":null}}}`)),
		"write a config":                   agent.Patch(ctx, config, set("labels", "x")),
		"list the secrets":                 agent.List(ctx, &corev1.SecretList{}, client.InNamespace(protocol.Namespace)),
	}
	for field, keys := range map[string][]string{
		"annotations": {protocol.DesiredConfigKey, protocol.GrantKey, protocol.OrderKey, protocol.PoolKey, protocol.RemovalAnswerKey, drain.RecordKey},
		"labels":      {protocol.ExemptLabel, "node-role.kubernetes.io/master", "example.com/gpu"},
	} {
		for _, key := range keys {
			attempts["set its "+key] = agent.Patch(ctx, node("mine"), set(field, key))
			attempts["set its "+key+" through the status"] = agent.Status().Patch(ctx, node("mine"), set(field, key))
		}
	}
	for what, err := range attempts {
		if err := forbidden(err); err != nil {
			t.Errorf("an agent tries to %s: %v", what, err)
		}
	}
}

func TestKubeletMayMaintainItsLabelsButNotHideThatItDid(t *testing.T) {
	installed(t, "--no-workloads")
	const zone = corev1.LabelTopologyZone
	ctx, kubelet := t.Context(), cluster.Node(t, "zoned").Client
	create(t, &mcfgv1.MachineConfigPool{ObjectMeta: named("vault"), Spec: mcfgv1.MachineConfigPoolSpec{
		NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{zone: "b"}},
	}})
	node := func() *corev1.Node { return &corev1.Node{ObjectMeta: named("zoned")} }
	label := func(value string) client.Patch {
		return merge(fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, zone, value))
	}
	registered := node()
	registered.Labels = map[string]string{zone: "a", corev1.LabelOSStable: "linux"}
	if err := kubelet.Create(ctx, registered); err != nil {
		t.Fatal("a kubelet cannot register:", err)
	}
	t.Cleanup(func() { _ = cluster.Client.Delete(context.Background(), node()) })
	testcluster.Eventually(t, "the policy comes into force", func() error {
		if err := kubelet.Patch(ctx, node(), label(`"b"`), client.DryRunAll); !apierrors.IsForbidden(err) {
			return fmt.Errorf("a write that would pass for an administrator's gave %v", err)
		}
		return nil
	})

	for _, write := range []struct {
		what string
		err  error
	}{
		{"reconcile its zone", kubelet.Status().Patch(ctx, node(), label(`"b"`))},
		{"post its status", kubelet.Status().Patch(ctx, node(), merge(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`))},
		{"change its zone again", kubelet.Status().Patch(ctx, node(), label(`"c"`))},
		{"write its report", kubelet.Patch(ctx, node(), merge(fmt.Sprintf(`{"metadata":{"annotations":{%q:"{}"}}}`, protocol.ReportKey)))},
	} {
		if write.err != nil {
			t.Errorf("a node cannot %s: %v", write.what, write.err)
		}
	}
	for what, err := range map[string]error{
		"clear its managedFields": kubelet.Patch(ctx, node(), merge(`{"metadata":{"managedFields":[{}]}}`)),
		"remove its zone":         kubelet.Status().Patch(ctx, node(), label("null")),
		"pass for Windows":        kubelet.Patch(ctx, node(), merge(`{"metadata":{"labels":{"kubernetes.io/os":"windows"}}}`)),
		"give itself an owner":    kubelet.Patch(ctx, node(), merge(`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"x","uid":"1"}]}}`)),
		"delete its Node":         kubelet.Delete(ctx, node()),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("a node tries to %s: got %v, want Forbidden", what, err)
		}
	}
}

// No controller runs here, so this is all that a node can do before its write is undone.
func TestANodeMayWriteOneOfOurLabelsOnlySoThatItCanBeUndone(t *testing.T) {
	installed(t, "--no-workloads")
	const exempt = protocol.ExemptLabel
	ctx, kubelet := t.Context(), cluster.Node(t, "k3s-node").Client
	node := func() *corev1.Node { return &corev1.Node{ObjectMeta: named("k3s-node")} }
	label := func(value string) string { return fmt.Sprintf(`{"labels":{%q:%s}}`, exempt, value) }
	claim := func(manager string) string {
		// The second field keeps the entry once the label is gone: the API server stops tracking an object that has none.
		return fmt.Sprintf(`{"managedFields":[{"manager":%q,"operation":"Update","apiVersion":"v1","fieldsType":"FieldsV1",`+
			`"fieldsV1":{"f:metadata":{"f:labels":{"f:%s":{}},"f:annotations":{"f:k3s.io/node-args":{}}}}}]}`, manager, exempt)
	}
	record := func(labels map[string]string) string {
		text, _ := json.Marshal(protocol.Placement{Pool: "worker", Labels: labels})
		return fmt.Sprintf(`{"annotations":{%q:%q}}`, protocol.PlacementKey, text)
	}
	registered := node()
	registered.Labels = map[string]string{exempt: "true"}
	testcluster.Eventually(t, "the policy comes into force", func() error {
		if err := kubelet.Create(ctx, registered.DeepCopy(), client.DryRunAll); !apierrors.IsForbidden(err) {
			return fmt.Errorf("a registration that would pass for an administrator's gave %v", err)
		}
		return nil
	})
	if err := kubelet.Create(ctx, registered, client.FieldOwner("kubelet")); err != nil {
		t.Fatal("a kubelet cannot register:", err)
	}
	t.Cleanup(func() { _ = cluster.Client.Delete(context.Background(), node()) })

	const admin, allowed, refused = "admin", true, false
	for i, step := range []struct {
		manager, metadata string
		allowed, exempt   bool
	}{
		{"k3s", `{"annotations":{"k3s.io/node-args":"[]"}}`, allowed, false},
		{"k3s", `{"managedFields":[{}]}`, refused, false},
		{"k3s", claim("ancient-changes"), refused, false},
		{"other", label(`"yes"`), refused, false},
		{"k3s", label(`"yes"`), allowed, false},
		{admin, record(nil), allowed, false},
		{"k3s", claim("ancient-changes"), allowed, false},
		{"k3s", claim("kubectl-label"), refused, false},
		// An administrator's label cannot be replaced or claimed until it is on record, and never removed.
		{admin, label(`"true"`), allowed, true},
		{"k3s", label(`"false"`), refused, true},
		{"k3s", claim("k3s"), refused, true},
		{admin, record(map[string]string{exempt: "true"}), allowed, true},
		{"k3s", claim("ancient-changes"), allowed, true},
		{"rke2", label(`"false"`), allowed, true},
		{"rke2", label(`null`), refused, true},
		// Nor can it be brought back while the record still has it.
		{admin, label(`null`), allowed, false},
		{"k3s", label(`"true"`), refused, false},
		{"k3s", label(`"other"`), refused, false},
		{admin, record(nil), allowed, false},
		{"k3s", label(`"true"`), allowed, false},
	} {
		writer, now := kubelet, node()
		if step.manager == admin {
			writer = cluster.Client
		}
		err := writer.Patch(ctx, node(), merge(`{"metadata":`+step.metadata+`}`), client.FieldOwner(step.manager))
		if step.allowed && err != nil || !step.allowed && !apierrors.IsForbidden(err) {
			t.Fatalf("step %d: %s writes %s: %v", i, step.manager, step.metadata, err)
		}
		if err := cluster.Client.Get(ctx, client.ObjectKeyFromObject(now), now); err != nil {
			t.Fatal(err)
		}
		if now.ManagedFields = membership.LabelWrites(now.ManagedFields); membership.Exempt(&now.ObjectMeta) != step.exempt {
			t.Fatalf("step %d: after %s wrote %s, exempt is not %t", i, step.manager, step.metadata, step.exempt)
		}
	}
}
