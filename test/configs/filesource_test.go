package configs

import (
	"context"
	"errors"
	"fmt"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/filesource"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

// asNode resolves snapshots as that node's agent does.
func asNode(t *testing.T, name string) desired.Sources {
	node := cluster.Node(t, name)
	return desired.Sources{Node: desired.NodeFacts{Name: name}, Secret: func(ctx context.Context, snapshot string) ([]byte, error) {
		var secret corev1.Secret
		err := node.Client.Get(ctx, client.ObjectKey{Namespace: protocol.Namespace, Name: snapshot}, &secret)
		return secret.Data[desired.SnapshotKey], err
	}}
}

func (p pool) addSecret(value string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: p.name}, StringData: map[string]string{"token": value}}
	must(p.T, cluster.Client.Create(p.Context(), secret))
	return secret
}

func (p pool) token() *v1alpha1.KeyReference {
	return &v1alpha1.KeyReference{Namespace: "default", Name: p.name, Key: "token"}
}

func (p pool) addSource(spec v1alpha1.FileSourceSpec) *v1alpha1.FileSource {
	spec.Pools, spec.Path = []string{p.name}, "/etc/token"
	fs := &v1alpha1.FileSource{ObjectMeta: metav1.ObjectMeta{Name: p.name}, Spec: spec}
	must(p.T, cluster.Client.Create(p.Context(), fs))
	return fs
}

func (p pool) awaitCondition(fs *v1alpha1.FileSource, kind string, status metav1.ConditionStatus, says ...string) {
	p.Helper()
	testcluster.Eventually(p, kind, func() error {
		key := client.ObjectKeyFromObject(fs)
		*fs = v1alpha1.FileSource{}
		must(p.T, cluster.Client.Get(p.Context(), key, fs))
		c := meta.FindStatusCondition(fs.Status.Conditions, kind)
		if c == nil {
			return errors.New("absent")
		}
		return errors.Join(want(c.Status, status), want(c.ObservedGeneration, fs.Generation), holds(c.Reason+": "+c.Message, says...))
	})
}

func TestChangedSecretIsANewConfigAndItsOldValueTheOldOne(t *testing.T) {
	p := newPool(t, "rotate")
	p.addNode("rotate-a", "")
	node, secret := asNode(t, "rotate-a"), p.addSecret("first-value")
	p.addSource(v1alpha1.FileSourceSpec{Secret: p.token(), Group: "chrony"})
	first := p.awaitFile("/etc/token", "first-value", node)
	decoded, err := desired.Decode(t.Context(), p.awaitUsers(first, "pool rotate: target"), node)
	must(t, err)
	file := decoded.Files[0]
	must(t, errors.Join(want(file.Mode, 0o600), want(file.Secret, true), want(file.Group.Name, "chrony")))

	p.patch(secret, `{"stringData":{"token":"second-value"}}`)
	must(t, want(p.awaitFile("/etc/token", "second-value", node) == first, false))
	p.patch(secret, `{"stringData":{"token":"first-value"}}`)
	p.awaitTarget(first)
}

func TestNodeReadsOnlyItsOwnPoolsSnapshots(t *testing.T) {
	p := newPool(t, "private")
	other := addPool(t, "outside")
	member := p.addNode("private-a", "")
	p.addSecret("for-members")
	fs := p.addSource(v1alpha1.FileSourceSpec{Secret: p.token()})
	target := p.awaitFile("/etc/token", "for-members", asNode(t, "private-a"))
	p.awaitCondition(fs, v1alpha1.FileSourceGenerated, metav1.ConditionTrue)
	denied := func(node desired.Sources, name string) error {
		_, err := node.Secret(t.Context(), name)
		return want(apierrors.IsForbidden(err), true)
	}

	// Neither a claim to run the config, nor a MachineConfig that names some other Secret, gives access.
	other.addNode("outside-a", target)
	p.awaitUsers(target, "pool private: target; node outside-a")
	must(t, cluster.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.Namespace, Name: "unrelated"}}))
	p.write("grab", `{"path":"/etc/grab","contents":{"source":"nodetend:snapshot/unrelated"}}`)
	p.awaitFile("/etc/grab", "", desired.Sources{Opaque: true})
	p.addNode("private-b", "")
	late := asNode(t, "private-b")
	testcluster.Eventually(t, "a new member's access", func() error {
		_, err := late.Secret(t.Context(), fs.Status.Snapshot)
		return err
	})
	must(t, errors.Join(denied(asNode(t, "outside-a"), fs.Status.Snapshot), denied(late, "unrelated")))
	must(t, want(apierrors.IsForbidden(cluster.Node(t, "private-b").Client.List(t.Context(), &corev1.SecretList{}, client.InNamespace(protocol.Namespace))), true))

	p.patch(member, fmt.Sprintf(`{"metadata":{"annotations":{%q:"outside"}}}`, protocol.PoolKey))
	former := asNode(t, "private-a")
	testcluster.Eventually(t, "a former member's access ends", func() error { return denied(former, fs.Status.Snapshot) })
}

func TestAFrozenFileOutlastsATypoInItsPoolsButNotTheirRemoval(t *testing.T) {
	p := newPool(t, "frozen")
	addPool(t, "other")
	secret, fs := p.addSecret("last-good"), p.addSource(v1alpha1.FileSourceSpec{Secret: p.token()})
	p.patch(fs, `{"spec":{"pools":["frozen","other"]}}`)
	p.awaitCondition(fs, v1alpha1.FileSourceGenerated, metav1.ConditionTrue)
	must(t, cluster.Client.Delete(t.Context(), secret))
	p.awaitCondition(fs, v1alpha1.FileSourceFrozen, metav1.ConditionTrue)

	generated := named(filesource.ConfigName(fs, p.name))
	p.patch(fs, `{"spec":{"pools":["forzen","other"]}}`)
	p.awaitCondition(fs, v1alpha1.FileSourceFrozen, metav1.ConditionTrue)
	must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(generated), generated))

	p.patch(fs, `{"spec":{"pools":["other"]}}`)
	p.awaitGone(generated)
}

func TestVanishedSourceFreezesTheFileUntilItIsBack(t *testing.T) {
	p := newPool(t, "freeze")
	p.addNode("freeze-a", "")
	fs, node := p.addSource(v1alpha1.FileSourceSpec{Secret: p.token()}), asNode(t, "freeze-a")
	p.awaitCondition(fs, v1alpha1.FileSourceGenerated, metav1.ConditionFalse, "NotFound", "spec.secret.name wants Secret default/freeze")
	p.awaitCondition(fs, v1alpha1.FileSourceFrozen, metav1.ConditionFalse, "NeverResolved")
	must(t, cluster.Client.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: p.name}, Data: map[string]string{"token": "public"},
	}))
	p.awaitCondition(fs, v1alpha1.FileSourceGenerated, metav1.ConditionFalse, "WrongKind", "a ConfigMap of that name exists")

	secret := p.addSecret("last-good")
	good := p.awaitFile("/etc/token", "last-good", node)
	must(t, cluster.Client.Delete(t.Context(), secret))
	p.awaitCondition(fs, v1alpha1.FileSourceFrozen, metav1.ConditionTrue, "/etc/token", "frozen since 2")
	must(t, want(p.awaitFile("/etc/token", "last-good", node), good))
	p.awaitDegraded()

	p.patch(fs, `{"spec":{"secret":null,"configMap":{"namespace":"default","name":"freeze","key":"tokn"}}}`)
	p.awaitCondition(fs, v1alpha1.FileSourceGenerated, metav1.ConditionFalse, `no key "tokn" (it has token)`)
	p.patch(fs, `{"spec":{"configMap":{"key":"token"}}}`)
	p.awaitFile("/etc/token", "public", node)
	p.awaitCondition(fs, v1alpha1.FileSourceFrozen, metav1.ConditionFalse, "Following")
}

func TestSnapshotLivesAsLongAsARetainedConfigNamesIt(t *testing.T) {
	p := newPool(t, "expire")
	p.addSecret("short-lived")
	fs := p.addSource(v1alpha1.FileSourceSpec{Secret: p.token()})
	retained := p.awaitFile("/etc/token", "", desired.Sources{Opaque: true})
	p.awaitCondition(fs, v1alpha1.FileSourceGenerated, metav1.ConditionTrue)
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.Namespace, Name: "nodetend-snapshots-expire"}}
	testcluster.Eventually(t, "the Role", func() error { return cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(role), role) })

	must(t, cluster.Client.Delete(t.Context(), fs))
	p.awaitTarget("rendered-expire-" + emptyHash)
	p.awaitGone(role)
	snapshot := &corev1.Secret{}
	must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: protocol.Namespace, Name: fs.Status.Snapshot}, snapshot))
	must(t, want(*snapshot.Immutable, true))
	testcluster.Eventually(t, "deleting the config", func() error { return cluster.Client.Delete(t.Context(), named(retained)) })
	p.awaitGone(snapshot)
}

func TestTemplateIsFilledInByEachNode(t *testing.T) {
	p := newPool(t, "template")
	fs := p.addSource(v1alpha1.FileSourceSpec{Template: "id={{ node.nmae }}\n"})
	p.awaitCondition(fs, v1alpha1.FileSourceGenerated, metav1.ConditionFalse, "InvalidSpec", "spec.template", "line 1")
	p.patch(fs, `{"spec":{"template":"id={{ node.name }}\n","pools":["template","typo"]}}`)
	p.awaitFile("/etc/token", "id=template-a\n", asNode(t, "template-a"))
	p.awaitCondition(fs, v1alpha1.FileSourceGenerated, metav1.ConditionFalse, "no MachineConfigPool typo")
	generated := p.awaitConfig("99-typo-generated-file-template", func(*mcfgv1.MachineConfig) error { return nil })
	p.patch(fs, `{"spec":{"pools":["template"]}}`)
	p.awaitGone(generated)
	p.awaitCondition(fs, v1alpha1.FileSourceGenerated, metav1.ConditionTrue)

	fs.Spec.Secret = p.token()
	must(t, holds(fmt.Sprint(cluster.Client.Update(t.Context(), fs)), "exactly one of"))
}
