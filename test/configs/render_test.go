package configs

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

func TestTargetFollowsMachineConfigsAndComesBack(t *testing.T) {
	p := newPool(t, "follow")
	p.awaitDegraded()
	first := p.setMotd("one&only")
	must(t, want(p.get().Spec.Configuration.Source[0].Name, "follow-motd"))
	p.setMotd("two")
	must(t, want(p.setMotd("one&only"), first))
	must(t, cluster.Client.Delete(t.Context(), named("follow-motd")))
	p.awaitTarget("rendered-follow-" + emptyHash)
	must(t, want(len(p.get().Spec.Configuration.Source), 0))
}

func TestBadMachineConfigIsNamedAndTheOldTargetStays(t *testing.T) {
	p := newPool(t, "bad")
	good := p.setMotd("good")
	p.write("oops", `{"path":"etc/a"},{"path":"/etc/b","mode":644}`)
	p.awaitDegraded("MachineConfig bad-oops", "spec.config.storage.files[0].path", "spec.config.storage.files[1].mode", "decimal")
	must(t, want(p.get().Spec.Configuration.Name, good))
	must(t, cluster.Client.Delete(t.Context(), named("bad-oops")))
	p.awaitDegraded()
}

func TestEmptySelectorDoesNotStripThePool(t *testing.T) {
	p := newPool(t, "inert")
	good := p.setMotd("good")
	p.patch(p.get(), `{"spec":{"machineConfigSelector":{"matchLabels":null}}}`)
	p.awaitDegraded("spec.machineConfigSelector")
	must(t, want(p.get().Spec.Configuration.Name, good))
}

func TestWarningsBecomeEvents(t *testing.T) {
	p := newPool(t, "warned")
	p.write("typo", `{"path":"/etc/a","mdoe":420}`)
	testcluster.Eventually(t, "the event", func() error {
		var events eventsv1.EventList
		must(t, cluster.Client.List(t.Context(), &events, client.MatchingFields{"regarding.name": "warned-typo"}))
		if len(events.Items) == 0 {
			return errors.New("none")
		}
		return holds(events.Items[0].Note, "files[0].mdoe", `did you mean "mode"`)
	})
	p.awaitDegraded("is held", "files[0].mdoe")
}

func TestTooLargeForEtcdNamesTheLargestFiles(t *testing.T) {
	p := newPool(t, "large")
	big := func(name string, kib int) {
		p.write(name, fmt.Sprintf(`{"path":"/opt/%s","contents":{"source":"data:,%s"}}`, name, strings.Repeat("x", kib<<10)))
	}
	// Just under the limit must really fit, with its in-use mark.
	big("a", 800)
	big("b", 731)
	p.awaitUsers(p.awaitFile("/opt/b", "x", desired.Sources{}), "pool large: target")
	big("c", 2)
	p.awaitDegraded("too large", "/opt/a (801 KiB, from large-a), /opt/b")
}

func TestDeletedOrEditedTargetIsRestored(t *testing.T) {
	p := newPool(t, "restore")
	name := p.setMotd("kept")
	before := p.awaitUsers(name, "pool restore: target")
	p.patch(named(name), `{"spec":{"config":{"storage":null}}}`)
	p.awaitFile("/etc/motd", "kept", desired.Sources{})

	// Admission lets it go only in the moment before the mark is back.
	testcluster.Eventually(t, "deletion", func() error {
		p.patch(named(name), `{"metadata":{"finalizers":["test.nodetend.io/hold"],"annotations":{"`+protocol.InUseKey+`":null}}}`)
		return cluster.Client.Delete(t.Context(), named(name))
	})
	p.patch(named(name), `{"metadata":{"finalizers":null}}`)
	p.awaitConfig(name, func(mc *mcfgv1.MachineConfig) error { return want(mc.UID == before.UID, false) })
}

func TestPinnedConfigIsTheTarget(t *testing.T) {
	p := newPool(t, "pin")
	old, latest := p.setMotd("old"), p.setMotd("new")
	pin := func(value string) {
		p.patch(p.get(), fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, protocol.PinnedConfigKey, value))
	}
	pin(`"` + old + `"`)
	p.awaitTarget(old)
	p.awaitUsers(old, "pool pin: target, pinned")
	pin(`"rendered-pin-` + strings.Repeat("0", 32) + `"`)
	p.awaitDegraded("does not exist")
	pin(`"rendered-master-` + emptyHash + `"`)
	p.awaitDegraded("was not rendered for this pool")
	must(t, want(p.get().Spec.Configuration.Name, old))
	pin("null")
	p.awaitTarget(latest)
	p.awaitDegraded()
}

func TestKubeletConfigBecomesADropinAndItsFailureShowsOnThePool(t *testing.T) {
	p := newPool(t, "kubelet")
	object := &mcfgv1.KubeletConfig{ObjectMeta: metav1.ObjectMeta{Name: "pods"}}
	says := func(parts ...string) {
		t.Helper()
		testcluster.Eventually(t, "the KubeletConfig's status", func() error {
			must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
			return errors.Join(want(object.Status.ObservedGeneration, object.Generation), holds(fmt.Sprint(object.Status.Conditions), parts...))
		})
	}
	must(t, cluster.Client.Create(t.Context(), object))
	says("Accepted False", "selects no pool")

	p.patch(object, `{"spec":{"machineConfigPoolSelector":{"matchLabels":{"pool":"kubelet"}},"kubeletConfig":{"maxPods":500}}}`)
	good := p.awaitFile("/etc/kubernetes/kubelet.conf.d/50-pods.conf", `"maxPods": 500`, desired.Sources{})
	says("Accepted True", "Success True")
	generated := p.awaitConfig("99-kubelet-generated-kubelet", func(*mcfgv1.MachineConfig) error { return nil })

	p.patch(object, `{"spec":{"kubeletConfig":{"maxPods":"many"}}}`)
	says("Failure True", "spec.kubeletConfig.maxPods")
	p.awaitDegraded("KubeletConfig pods", "spec.kubeletConfig.maxPods")
	must(t, want(p.get().Spec.Configuration.Name, good))
	p.awaitConfig(generated.Name, func(mc *mcfgv1.MachineConfig) error { return want(mc.ResourceVersion, generated.ResourceVersion) })

	must(t, cluster.Client.Delete(t.Context(), object))
	p.awaitGone(generated)
	p.awaitTarget("rendered-kubelet-" + emptyHash)
	p.awaitDegraded()
}

func TestContainerRuntimeConfigBecomesADropin(t *testing.T) {
	p := newPool(t, "crio")
	object := &mcfgv1.ContainerRuntimeConfig{ObjectMeta: metav1.ObjectMeta{Name: "pids"}, Spec: mcfgv1.ContainerRuntimeConfigSpec{
		MachineConfigPoolSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"pool": "crio"}},
		ContainerRuntimeConfig:    &mcfgv1.ContainerRuntimeConfiguration{PidsLimit: new(int64(4096))},
	}}
	must(t, cluster.Client.Create(t.Context(), object))
	p.awaitFile("/etc/crio/crio.conf.d/01-ctrcfg-pidsLimit", "pids_limit = 4096", desired.Sources{})
	p.patch(object, `{"spec":{"containerRuntimeConfig":{"pidsLimit":5}}}`)
	p.awaitDegraded("ContainerRuntimeConfig pids", "pidsLimit")
	testcluster.Eventually(t, "the status", func() error {
		must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
		return holds(fmt.Sprint(object.Status.Conditions), "Failure True", "at least 20")
	})
}

func TestTargetLargerThanASecretComesBackFromItsBackup(t *testing.T) {
	p := newPool(t, "backup")
	noise := make([]byte, 1000<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	p.write("noise", `{"path":"/opt/noise","contents":{"source":"data:;base64,`+base64.StdEncoding.EncodeToString(noise)+`"}}`)
	name := p.awaitFile("/opt/noise", "", desired.Sources{})
	before := p.awaitUsers(name, "pool backup: target")
	p.write("noise", `{"path":"opt/noise"}`)
	p.awaitDegraded("backup-noise")
	testcluster.Eventually(t, "deletion", func() error {
		p.patch(named(name), `{"metadata":{"annotations":{"`+protocol.InUseKey+`":null}}}`)
		return cluster.Client.Delete(t.Context(), named(name))
	})
	p.awaitConfig(name, func(mc *mcfgv1.MachineConfig) error {
		return want(mc.UID != before.UID && bytes.Equal(mc.Spec.Config.Raw, before.Spec.Config.Raw), true)
	})
}
