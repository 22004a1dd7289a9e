package applied

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/filesource"
	"github.com/nodetend/nodetend/internal/machineconfig/load"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// scene is a cluster with the pools worker and infra, and two nodes in each. A test takes the controllers' steps one at a time.
type scene struct {
	*testing.T
	Cluster
	judge Judge
	nodes []*corev1.Node
}

func newScene(t *testing.T) *scene {
	s := &scene{T: t}
	s.Now, s.Pools = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC), make([]mcfgv1.MachineConfigPool, 2)
	for i, name := range []string{"worker", "infra"} {
		pool := &s.Pools[i]
		pool.Name, pool.Labels, pool.Annotations = name, map[string]string{"pool": name}, map[string]string{}
		pool.Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"pool": name}}
		pool.Spec.MachineConfigSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: protocol.RoleLabel, Operator: metav1.LabelSelectorOpIn, Values: []string{"worker", name}},
		}}
		s.Configs.Pools = append(s.Configs.Pools, pool)
		for n := range 2 {
			s.nodes = append(s.nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{
				Name: fmt.Sprint(name, "-", n), Labels: map[string]string{"pool": name}, Annotations: map[string]string{protocol.PoolKey: name, protocol.ReportKey: "{}"},
			}})
		}
	}
	s.apply(machineConfig("base", "worker", "one"))
	s.rollOut()
	return s
}

func machineConfig(name, role, text string) string {
	return fmt.Sprintf(`{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, metadata: {name: %s, labels: {%s: %s}},
  spec: {config: {ignition: {version: 3.5.0}, storage: {files: [{path: /etc/%[1]s, contents: {source: "data:,%[4]s"}}]}}}}`, name, protocol.RoleLabel, role, text)
}

func hostConfig(name, role, text string) string {
	return fmt.Sprintf(`{apiVersion: nodetend.io/v1alpha1, kind: HostConfig, metadata: {name: %s, labels: {%s: %s}}, spec: {absent: [/etc/%s]}}`, name, protocol.RoleLabel, role, text)
}

func kubeletConfig(name, pool, text string) string {
	return fmt.Sprintf(`{apiVersion: machineconfiguration.openshift.io/v1, kind: KubeletConfig, metadata: {name: %s},
  spec: {machineConfigPoolSelector: {matchLabels: {pool: %s}}, kubeletConfig: {maxPods: 10%d}}}`, name, pool, len(text))
}

func runtimeConfig(name, pool, text string) string {
	return fmt.Sprintf(`{apiVersion: machineconfiguration.openshift.io/v1, kind: ContainerRuntimeConfig, metadata: {name: %s},
  spec: {machineConfigPoolSelector: {matchLabels: {pool: %s}}, containerRuntimeConfig: {pidsLimit: 100%d}}}`, name, pool, len(text))
}

func parse(t *testing.T, text string) (*load.Set, Ref) {
	t.Helper()
	set, objects := load.Parse("in.yaml", []byte("---\n"+text)), map[Ref]metav1.Object{}
	Index(objects, set.MachineConfigs)
	Index(objects, set.KubeletConfigs)
	Index(objects, set.ContainerRuntimeConfigs)
	if err := set.Problems.Err(); err != nil {
		t.Fatal(err)
	}
	for ref := range objects {
		return set, ref
	}
	return set, ""
}

func (s *scene) apply(text string) Goal {
	set, ref := parse(s.T, text)
	s.delete(ref)
	s.Configs.MachineConfigs = append(s.Configs.MachineConfigs, set.MachineConfigs...)
	s.Configs.Kubelet, s.Configs.Runtime = append(s.Configs.Kubelet, set.KubeletConfigs...), append(s.Configs.Runtime, set.ContainerRuntimeConfigs...)
	return Goal{Objects: []Ref{ref}, WithDeletions: true}
}

func without[T metav1.Object](objects []T, ref Ref) []T {
	return slices.DeleteFunc(objects, func(object T) bool { return RefOf(object) == ref })
}

func (s *scene) delete(ref Ref) Goal {
	in := &s.Configs
	in.MachineConfigs, in.Kubelet, in.Runtime = without(in.MachineConfigs, ref), without(in.Kubelet, ref), without(in.Runtime, ref)
	return Goal{Objects: []Ref{ref}, Deleted: true}
}

// render gives each pool that is not pinned its latest render as its target.
func (s *scene) render() {
	all, outputs := s.Configs.Expand()
	for _, pool := range s.Configs.Pools {
		selected, _ := Select(pool, all, outputs)
		result := render.ForPool(pool, selected, render.Options{})
		if result.Config == nil {
			s.Fatal(result.Problems)
		}
		if pool.Annotations[protocol.PinnedConfigKey] == "" {
			result.Config.Annotations[protocol.SourcesKey] = SourcesOf(selected, outputs).Annotation()
			s.delete(RefOf(result.Config))
			s.Configs.MachineConfigs, pool.Spec.Configuration.Name = append(s.Configs.MachineConfigs, result.Config), result.Config.Name
		}
	}
}

func (s *scene) update(nodes ...*corev1.Node) {
	for _, node := range nodes {
		target := s.Pools[slices.Index([]string{"worker", "infra"}, node.Labels["pool"])].Spec.Configuration.Name
		node.Annotations[protocol.CurrentConfigKey], node.Annotations[protocol.DesiredConfigKey], node.Annotations[protocol.StateKey] = target, target, protocol.StateDone
	}
}

func (s *scene) rollOut() {
	s.render()
	s.update(s.nodes...)
}

func (s *scene) want(goal Goal, state rollout.State, reason rollout.Reason, says ...string) Result {
	s.Helper()
	s.Nodes = nil
	for _, node := range s.nodes {
		s.Nodes = append(s.Nodes, rollout.ReadNode(node))
	}
	result := s.judge.Look(&s.Cluster).Judge(goal)
	if result.State != state || result.Reason != reason || slices.ContainsFunc(says, func(part string) bool { return !strings.Contains(result.Message, part) }) {
		s.Fatalf("%+v is %+v; want %s, %s, %q", goal, result.Progress, state, reason, says)
	}
	return result
}

func (s *scene) wantDone(goal Goal) Result {
	s.Helper()
	return s.want(goal, rollout.Ready, rollout.ReasonInEffect)
}

// wantEachStep takes a change to the nodes, and wants the goal, and that of all objects, to be reached only with the last.
func (s *scene) wantEachStep(goal Goal, nodes ...*corev1.Node) {
	s.Helper()
	s.want(goal, rollout.Reconciling, rollout.ReasonRendering)
	s.want(Goal{}, rollout.Reconciling, rollout.ReasonRendering)
	s.render()
	for _, node := range nodes {
		s.want(goal, rollout.Reconciling, rollout.ReasonUpdating)
		s.want(Goal{}, rollout.Reconciling, rollout.ReasonUpdating)
		s.update(node)
	}
	s.wantDone(goal)
	s.wantDone(Goal{})
}

func TestNoChangeOfAnyKindIsDoneBeforeItsLastNode(t *testing.T) {
	for kind, write := range map[string]func(name, pool, text string) string{
		MachineConfig: machineConfig, HostConfig: hostConfig, KubeletConfig: kubeletConfig, ContainerRuntimeConfig: runtimeConfig,
	} {
		t.Run(kind, func(t *testing.T) {
			s := newScene(t)
			workers, infra := s.nodes[:2], s.nodes[2:]
			s.wantEachStep(s.apply(write("it", "infra", "new")), infra...)
			s.wantEachStep(s.apply(write("it", "infra", "edited")), infra...)
			s.wantEachStep(s.apply(write("it", "worker", "moved")), s.nodes...)
			// The nodes that lose it are reached too.
			s.wantEachStep(s.apply(write("it", "infra", "back")), slices.Concat(infra, workers)...)
			deletion := s.delete(RefTo(kind, "it"))
			s.wantEachStep(deletion, infra...)
			s.want(deletion, rollout.Ready, rollout.ReasonInEffect, "gone from every node")
			s.want(s.apply(write("it", "typo", "new")), rollout.Stalled, rollout.ReasonNotSelected, kind+" it reaches no pool")
		})
	}
}

func TestAPruneBesideTheFilesIsWaitedFor(t *testing.T) {
	s := newScene(t)
	s.apply(machineConfig("old", "worker", "x"))
	s.rollOut()
	s.delete("MachineConfig/old")
	s.wantEachStep(s.apply(machineConfig("base", "worker", "one")), s.nodes...)
}

func TestAnEditThatChangesNoByteIsDoneAtOnce(t *testing.T) {
	s := newScene(t)
	s.wantDone(s.apply(strings.Replace(machineConfig("base", "worker", "one"), "3.5.0", "3.2.0", 1)))
}

func TestWhatCannotFinishStallsOnlyTheChangesThatItKeepsBack(t *testing.T) {
	note := func(s *scene, key, value string) { s.Pools[1].Annotations[key] = value }
	condition := func(s *scene, kind mcfgv1.MachineConfigPoolConditionType, reason, message string) {
		status := &s.Pools[1].Status
		status.Conditions = append(status.Conditions, mcfgv1.MachineConfigPoolCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message})
	}
	for _, c := range []struct {
		reason rollout.Reason
		says   string
		cause  func(s *scene)
	}{
		{rollout.ReasonPaused, "nodetend resume infra", func(s *scene) { s.Pools[1].Spec.Paused = true; s.render() }},
		{rollout.ReasonPaused, "nodetend resume --all", func(s *scene) { s.Limits.Paused = true; s.render() }},
		{rollout.ReasonPinned, "--unpin", func(s *scene) { note(s, protocol.PinnedConfigKey, s.Pools[1].Spec.Configuration.Name) }},
		{rollout.ReasonRenderFailed, "MachineConfig broken", func(s *scene) {
			s.apply(strings.Replace(machineConfig("broken", "infra", "x"), "/etc/", "relative/", 1))
		}},
		{rollout.ReasonObserveOnly, "PoolPolicy infra", func(s *scene) {
			s.Policies = []v1alpha1.PoolPolicy{{ObjectMeta: metav1.ObjectMeta{Name: "infra"}, Spec: v1alpha1.PoolPolicySpec{ObserveOnly: true}}}
			s.render()
		}},
		{rollout.ReasonHalted, "it broke", func(s *scene) {
			s.render()
			condition(s, rollout.Targeted, s.Pools[1].Spec.Configuration.Name, "")
			condition(s, rollout.Halted, string(protocol.GateFailed), "it broke")
		}},
		{rollout.ReasonHeld, "nodetend resume infra", func(s *scene) {
			next := render.ForPool(&s.Pools[1], s.Configs.MachineConfigs, render.Options{}).Config.Name
			note(s, protocol.HeldKey, (&hold.Hold{Config: next, Cause: hold.MostDropped}).Annotation())
			condition(s, mcfgv1.MachineConfigPoolRenderDegraded, hold.Reason, "")
		}},
	} {
		t.Run(string(c.reason), func(t *testing.T) {
			s := newScene(t)
			goal := s.apply(machineConfig("it", "infra", "x"))
			c.cause(s)
			s.want(goal, rollout.Stalled, c.reason, "pool infra", c.says)
			s.want(Goal{}, rollout.Stalled, c.reason, c.says)
			s.wantDone(Goal{Pools: []string{"worker"}})
			s.wantDone(Goal{Objects: []Ref{"MachineConfig/base"}, WithDeletions: true})
			if c.reason == rollout.ReasonPinned {
				s.wantDone(Goal{AcceptPins: true})
			} else if c.reason == rollout.ReasonHalted || c.reason == rollout.ReasonHeld {
				// The status speaks of the last config, and must not fail the wait for its cure.
				s.want(s.apply(machineConfig("it", "infra", "cured")), rollout.Reconciling, rollout.ReasonRendering)
			}
		})
	}
}

func TestAConfigThatDoesNotSayItsSourcesCountsOnlyIfItIsTheLatest(t *testing.T) {
	s := newScene(t)
	for _, mc := range s.Configs.MachineConfigs {
		delete(mc.Annotations, protocol.SourcesKey)
	}
	base := Goal{Objects: []Ref{"MachineConfig/base"}}
	s.wantDone(base)
	s.want(s.delete("MachineConfig/base"), rollout.Reconciling, rollout.ReasonRendering)
}

func TestANodeIsDoneOnlyOnceItIsBackInService(t *testing.T) {
	for name, change := range map[string]func(*corev1.Node){
		"working": func(n *corev1.Node) { n.Annotations[protocol.StateKey] = protocol.StateWorking },
		"new": func(n *corev1.Node) {
			n.Annotations, n.CreationTimestamp = nil, metav1.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
		},
		"claimed": func(n *corev1.Node) {
			n.Annotations[protocol.OrderKey] = protocol.Encode(protocol.Order{Claim: protocol.Claim{Request: "r"}})
		},
		"not ready": func(n *corev1.Node) {
			n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			change(s.nodes[0])
			s.want(Goal{}, rollout.Reconciling, rollout.ReasonUpdating)
		})
	}
}

func TestAHeldNodeIsWaitedForAndAnExemptOneIsNamed(t *testing.T) {
	s := newScene(t)
	goal, until := s.apply(machineConfig("it", "infra", "x")), s.Now.Add(time.Hour)
	s.render()
	s.update(s.nodes[2])
	s.nodes[3].Annotations[protocol.ReportKey] = protocol.Encode(protocol.Report{HeldUntil: until})
	if result := s.want(goal, rollout.Reconciling, rollout.ReasonNodeHeld, "infra-1"); !result.NotBefore.Equal(until) {
		t.Errorf("it cannot be done before %s, not %s", until, result.NotBefore)
	}
	s.nodes[3].Labels[protocol.ExemptLabel] = ""
	if pool := s.wantDone(goal).Pools[0]; pool.Done != 1 || pool.Nodes != 1 || !slices.Equal(pool.Exempt, []string{"infra-1"}) {
		t.Errorf("got %+v", pool)
	}
}

func TestACanaryThatIsTheWholePoolIsNotDoneInItsSoak(t *testing.T) {
	s := newScene(t)
	s.Policies = []v1alpha1.PoolPolicy{{ObjectMeta: metav1.ObjectMeta{Name: "infra"}}}
	s.Policies[0].Spec.Rollout.Canary = &v1alpha1.Canary{Nodes: 2, Soak: "10m"}
	s.Pools[1].Annotations[protocol.LastGoodConfigKey] = s.Pools[1].Spec.Configuration.Name
	goal := s.apply(machineConfig("it", "infra", "x"))
	s.rollOut()
	for _, node := range s.nodes[2:] {
		node.Annotations[protocol.OrderKey] = protocol.Encode(protocol.Order{DoneAt: s.Now})
	}
	s.want(goal, rollout.Reconciling, rollout.ReasonSoaking)
	s.Now = s.Now.Add(11 * time.Minute)
	s.wantDone(goal)
}

func TestAChangedSecretIsNotDoneUntilItsFileIsOnTheNodes(t *testing.T) {
	const secret Ref = "Secret/ns/token"
	s := newScene(t)
	s.FileSources = []v1alpha1.FileSource{{ObjectMeta: metav1.ObjectMeta{Name: "token", Generation: 1}, Spec: v1alpha1.FileSourceSpec{
		Pools: []string{"infra"}, Path: "/etc/token", Secret: &v1alpha1.KeyReference{Namespace: "ns", Name: "token", Key: "k"},
	}}}
	source := &s.FileSources[0]
	report := func(version string, status metav1.ConditionStatus, reason string) {
		source.Status = v1alpha1.FileSourceStatus{
			Snapshot: "snapshot-" + version, ObservedVersions: map[string]string{string(secret): version},
			Conditions: []metav1.Condition{{Type: v1alpha1.FileSourceGenerated, Status: status, Reason: reason, ObservedGeneration: 1}},
		}
	}
	for version, goal := range []Goal{{Objects: []Ref{"FileSource/token"}}, {Objects: []Ref{secret}}, {Pools: []string{"infra"}}} {
		s.Versions = map[Ref]string{secret: fmt.Sprint(version)}
		s.want(goal, rollout.Reconciling, rollout.ReasonReadingSource, "has yet to read")
		if needs := s.judge.Look(&s.Cluster).Needs(goal); !slices.Equal(needs, []Ref{secret}) {
			t.Fatalf("it needs the versions of %v", needs)
		}
		report(fmt.Sprint(version), metav1.ConditionTrue, "Generated")
		s.want(goal, rollout.Reconciling, rollout.ReasonReadingSource, "has yet to store")
		generated := filesource.MachineConfig(source, "infra", filesource.Source(source, source.Status.Snapshot))
		s.Configs.MachineConfigs = append(without(s.Configs.MachineConfigs, RefOf(generated)), generated)
		s.wantEachStep(goal, s.nodes[2:]...)
	}
	s.Versions[secret] = "broken"
	report("broken", metav1.ConditionFalse, "KeyMissing")
	s.want(Goal{}, rollout.Stalled, "KeyMissing", "FileSource token")
	s.wantDone(Goal{Pools: []string{"worker"}})
	s.Versions[secret] = "mended"
	s.want(Goal{}, rollout.Reconciling, rollout.ReasonReadingSource)

	s.FileSources = nil
	s.want(Goal{Objects: []Ref{"FileSource/token"}, Deleted: true}, rollout.Reconciling, rollout.ReasonRendering)
}

func TestDifferenceNamesTheFieldThatWasNotApplied(t *testing.T) {
	mc, hc := machineConfig("it", "worker", "one"), hostConfig("it", "worker", "one")
	withSpec := func(field string) string { return strings.Replace(mc, "spec: {", "spec: {"+field+", ", 1) }
	for _, c := range []struct{ written, stored, field string }{
		{mc, mc, ""},
		{strings.Replace(mc, "storage: {", "systemd: {units: []}, passwd: null, storage: {", 1), mc, ""},
		{mc, machineConfig("it", "worker", "two"), "spec.config.storage.files[0].contents.source"},
		{mc, machineConfig("it", "master", "one"), "metadata.labels." + protocol.RoleLabel},
		{mc, withSpec("kernelArguments: [quiet]"), "spec.kernelArguments"},
		{hc, hostConfig("it", "worker", "two"), "spec.absent[0]"},
	} {
		written, _ := parse(t, c.written)
		stored, _ := parse(t, c.stored)
		if got := Difference(written.MachineConfigs[0], stored.MachineConfigs[0]); got != c.field {
			t.Errorf("got %q, want %q, for\n%s\n%s", got, c.field, c.written, c.stored)
		}
	}
}

func TestAPruneIsWaitedForInAPoolThatTheFilesDoNotReach(t *testing.T) {
	for kind, write := range map[string]func(name, pool, text string) string{MachineConfig: machineConfig, HostConfig: hostConfig, KubeletConfig: kubeletConfig} {
		s := newScene(t)
		s.apply(write("old", "infra", "x"))
		files := s.apply(runtimeConfig("kept", "worker", "x"))
		s.rollOut()
		s.Pools[1].Spec.Paused = true
		s.apply(machineConfig("unrelated", "infra", "x"))
		s.wantDone(files)
		s.delete(RefTo(kind, "old"))
		s.render()
		s.want(files, rollout.Stalled, rollout.ReasonPaused, "pool infra")
		s.wantDone(Goal{Objects: files.Objects, WithDeletions: true, Pools: []string{"worker"}})
		s.update(s.nodes...)
		s.wantDone(files)
	}
}

func TestANodeThatIsBeingRemovedIsNamedAndNotCounted(t *testing.T) {
	s := newScene(t)
	goal := s.apply(machineConfig("it", "infra", "x"))
	s.render()
	s.update(s.nodes[2])
	s.nodes[3].Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}}
	if pool := s.wantDone(goal).Pools[0]; pool.Done != 1 || pool.Nodes != 1 || !slices.Equal(pool.Removing, []string{"infra-1"}) || !strings.Contains(pool.Message, "left out") {
		t.Errorf("got %+v", pool)
	}
}

func TestNothingIsSaidToBeInEffectInAPoolWithNoNodes(t *testing.T) {
	s := newScene(t)
	s.nodes = s.nodes[:2]
	goal := s.apply(machineConfig("it", "infra", "x"))
	s.render()
	s.Pools[1].Annotations[protocol.LastGoodConfigKey] = "rendered-infra-of-its-last-node"
	if got := s.wantDone(goal).Message; got != "pool infra has no nodes" {
		t.Errorf("got %q", got)
	}
	s.want(Goal{}, rollout.Ready, rollout.ReasonInEffect, "in effect in pool worker; pool infra has no nodes")
}

func TestASelectorTypoIsNotDone(t *testing.T) {
	s := newScene(t)
	s.nodes = s.nodes[:2]
	own, shared := s.apply(machineConfig("it", "infra", "x")), s.apply(machineConfig("all", "worker", "x"))
	s.rollOut()
	goals := []Goal{own, {}, {Pools: []string{"infra"}}, {Objects: []Ref{RefTo(Pool, "infra")}}}
	for _, goal := range goals {
		s.want(goal, rollout.Stalled, rollout.ReasonNoNodes, "pool infra", "(pool=infra)", protocol.MayBeEmptyKey)
	}
	s.wantDone(shared)
	s.wantDone(Goal{Pools: []string{"worker"}})
	s.Pools[1].Annotations[protocol.MayBeEmptyKey] = "true"
	for _, goal := range goals {
		s.wantDone(goal)
	}
}
