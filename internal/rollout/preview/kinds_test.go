package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodetend/nodetend/internal/kube/refcheck"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/filesource"
	"github.com/nodetend/nodetend/internal/machineconfig/load"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/history"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func parse(objects ...string) *load.Set {
	return load.Parse("input.yaml", []byte(strings.Join(objects, "\n---\n")))
}

func object(version, kind, metadata, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s}\n%s", version, kind, metadata, rest)
}

func fileSource(spec string) string {
	return object("nodetend.io/v1alpha1", "FileSource", "name: keys", "spec: {pools: [worker], path: /etc/keys, "+spec+"}")
}

func secret(value string) string {
	return object("v1", "Secret", "name: a, namespace: ns", "stringData: {k: "+value+"}")
}

func poolFor(name, roles, metadata string) string {
	return object("machineconfiguration.openshift.io/v1", "MachineConfigPool", "name: "+name+metadata, `spec: {nodeSelector: {matchLabels: {probe: ""}},
  machineConfigSelector: {matchExpressions: [{key: machineconfiguration.openshift.io/role, operator: In, values: [`+roles+`]}]}}`)
}

const fromSecret = "secret: {namespace: ns, name: a, key: k}"

// settled is a cluster whose nodes a and b run what the objects and oneWorker's say. Node b has the label probe.
// FileSources have the snapshot snapshot-1.
func settled(t *testing.T, objects ...string) Cluster {
	t.Helper()
	set := parse(objects...)
	c, err := oneWorker(render.Options{}, protocol.PoolFinalizer).With(set, nil)
	if err != nil || set.Problems.Err() != nil {
		t.Fatal(err, set.Problems)
	}
	for _, fs := range c.FileSources {
		c.Configs = append(c.Configs, filesource.MachineConfig(fs, "worker", filesource.Source(fs, "snapshot-1")))
	}
	for i := range c.Pools {
		rendered := render.ForPool(&c.Pools[i], c.Configs, render.Options{}).Config
		c.Pools[i].Spec.Configuration.Name, c.Configs = rendered.Name, append(c.Configs, rendered)
	}
	c.Nodes = nil
	for name, label := range map[string]string{"a": "plain", "b": "probe"} {
		pool := c.Pools[0]
		if label == "probe" {
			pool = c.Pools[len(c.Pools)-1]
		}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: ""}, Annotations: map[string]string{
			protocol.PoolKey: pool.Name, protocol.CurrentConfigKey: pool.Spec.Configuration.Name, protocol.DesiredConfigKey: pool.Spec.Configuration.Name,
		}}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		node.Status.NodeInfo = corev1.NodeSystemInfo{ContainerRuntimeVersion: "containerd://2.0.0", OSImage: "Ubuntu 24.04.1 LTS"}
		c.Nodes = append(c.Nodes, rollout.ReadNode(node))
	}
	return c
}

// secrets is a cluster's Secret a, as a reader sees it. One with no value may not read it.
type secrets string

func (s secrets) Get(_ context.Context, _ refcheck.Kind, _, name string) refcheck.Result {
	if s == "" {
		return refcheck.Result{Why: "forbidden"}
	} else if name != "a" {
		return refcheck.Result{Presence: refcheck.Missing}
	}
	return refcheck.Result{Presence: refcheck.Found, Data: map[string][]byte{"k": []byte(s)}}
}

func (secrets) Locate(context.Context, refcheck.Kind, string, string) []string { return nil }

func (s secrets) snapshots(string) (map[string][]byte, error) {
	if s == "" {
		return nil, errors.New("forbidden")
	}
	return map[string][]byte{"snapshot-1": []byte(s)}, nil
}

type change struct {
	input, base []string
	deleted     []string
	secrets     secrets
}

func (c change) on(t *testing.T, now Cluster) (*Preview, diagnostics.List) {
	t.Helper()
	sources := Sources{Input: filesource.Input{Set: parse(c.input...), Cluster: c.secrets}, Snapshots: c.secrets.snapshots}
	if c.base != nil {
		sources.Base = parse(c.base...)
	}
	then, err := now.With(sources.Set, c.deleted)
	if err != nil {
		t.Fatal(err)
	}
	problems := then.ExpandFileSources(t.Context(), now, sources)
	result, err := Of(now, then, "")
	if err != nil {
		t.Fatal(err)
	}
	return result, slices.Concat(sources.Set.Problems, problems, result.Problems)
}

// fates says for each node that changes what happens to it.
func fates(result *Preview) string {
	var lines []string
	for _, pool := range result.Pools {
		for _, node := range pool.Nodes {
			changes := pool.Changes
			if i := slices.IndexFunc(pool.Groups, func(g *Group) bool { return slices.Contains(g.Nodes, node.Name) }); i >= 0 {
				changes = pool.Groups[i].Changes
			}
			line := fmt.Sprintf("%s in %s: %s", node.Name, pool.Name, node.Disruption)
			for _, c := range changes {
				line += fmt.Sprintf(", %s %s", c.Op, c.Path)
			}
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func onBoth(fate string) string { return "a in worker: " + fate + "; b in worker: " + fate }

func TestEveryKindThatCanChangeANodeIsPreviewed(t *testing.T) {
	const zone = `template: '{{ node.labels.probe | default "%s" }}'`
	probeConfig := strings.Replace(fileConfig("10-probe", "/etc/probe"), `"worker"`, `"probe"`, 1)
	stored := []string{fileSource(fromSecret)}
	for name, c := range map[string]struct {
		now []string
		change
		want string
	}{
		"a new FileSource":                     {nil, change{input: stored, secrets: "old"}, onBoth("reboot, add /etc/keys")},
		"the same, with no right to secrets":   {nil, change{input: stored}, onBoth("reboot, add /etc/keys")},
		"an unchanged FileSource":              {stored, change{input: stored}, ""},
		"a FileSource's mode":                  {stored, change{input: []string{fileSource(fromSecret + ", mode: 0640")}}, onBoth("reboot, modify /etc/keys")},
		"a deleted FileSource":                 {stored, change{deleted: []string{"filesources.nodetend.io/keys"}}, onBoth("reboot, remove /etc/keys")},
		"a Secret's new value":                 {stored, change{input: []string{secret("new")}, secrets: "old"}, onBoth("reboot, modify /etc/keys")},
		"a Secret's same value":                {stored, change{input: []string{secret("old")}, secrets: "old"}, ""},
		"a Secret that cannot be compared":     {stored, change{input: []string{secret("old")}}, onBoth("reboot, modify /etc/keys")},
		"the same, and as in the base":         {stored, change{input: []string{secret("old")}, base: []string{secret("old")}}, ""},
		"an encrypted Secret that has changed": {stored, change{input: []string{secret("x") + "\nsops: {}"}, base: []string{secret("y") + "\nsops: {}"}, secrets: "x"}, onBoth("reboot, modify /etc/keys")},
		"a template that changes on one node": {[]string{fileSource(fmt.Sprintf(zone, "x"))}, change{input: []string{fileSource(fmt.Sprintf(zone, "y"))}},
			"a in worker: reboot, modify /etc/keys; b in worker: none"},
		"a label that a template reads": {[]string{fileSource(fmt.Sprintf(zone, "x"))}, change{input: []string{object("v1", "Node", "name: a, labels: {probe: z}", "")}},
			"a in worker: reboot, modify /etc/keys"},
		"a new pool that omits worker": {nil, change{input: []string{probeConfig, poolFor("probe", "probe", `, annotations: {nodetend.io/without-worker: "true"}`)}},
			"b in probe: reboot, remove /etc/motd, add /etc/probe"},
		"a new pool that adds nothing": {nil, change{input: []string{poolFor("probe", "worker, probe", "")}}, "b in probe: none"},
		"a deleted pool":               {[]string{probeConfig, poolFor("probe", "worker, probe", "")}, change{deleted: []string{"mcp/probe"}}, "b in worker: reboot, remove /etc/probe"},
		"a relabelled node": {[]string{probeConfig, poolFor("probe", "worker, probe", "")}, change{input: []string{object("v1", "Node", `name: a, labels: {probe: ""}`, "")}},
			"a in probe: reboot, add /etc/probe"},
	} {
		result, problems := c.on(t, settled(t, c.now...))
		if got := fates(result); got != c.want || problems.Err() != nil || result.Changed() != (c.want != "") || result.Refused() {
			t.Errorf("%s:\n got %s\nwant %s\n%v", name, got, c.want, problems)
		}
	}
}

func TestPreviewFailsWhereNodesWouldRefuse(t *testing.T) {
	runtime := object("machineconfiguration.openshift.io/v1", "ContainerRuntimeConfig", "name: a",
		`spec: {machineConfigPoolSelector: {matchLabels: {tuned: ""}}, containerRuntimeConfig: {logLevel: debug}}`)
	for input, want := range map[string]string{
		fileSource("template: '{{ node.labels.probe }}'"):                                                  "a would refuse /etc/keys of MachineConfig 99-worker-generated-file-keys: the template needs node.labels.probe",
		strings.Replace(fileConfig("a", "/a"), `"spec": {`, `"spec": {"fips": true,`, 1):                   "a, b would refuse spec.fips of MachineConfig a",
		strings.Replace(fileConfig("00-base", "/etc/motd"), "data:,new", "", 1):                            "its contents.source is an empty string",
		strings.Replace(fileConfig("a", "/a"), `"spec": {`, `"spec": {"extensions": ["kernel-devel"],`, 1): "the node runs Ubuntu",
		runtime: "the node runs containerd",
	} {
		result, _ := change{input: []string{input}}.on(t, settled(t))
		if got := fmt.Sprint(result.Pools[0].Refusals); !result.Refused() || !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	_, problems := change{input: []string{fileSource("secret: {namespace: ns, name: typo, key: k}")}, secrets: "old"}.on(t, settled(t))
	if !strings.Contains(problems.Only(diagnostics.Error).Summary(), "ns/typo, which does not exist") {
		t.Errorf("a missing Secret gave %v", problems)
	}
}

func TestAPauseInTheInputIsPreviewed(t *testing.T) {
	pause := object("nodetend.io/v1alpha1", "ClusterPolicy", "name: cluster", "spec: {paused: true}")
	if result, _ := (change{input: []string{pause, fileConfig("a", "/a")}}).on(t, settled(t)); !result.Pools[0].Stopped {
		t.Errorf("it would begin, with the notes %q", result.Pools[0].Notes)
	}
	if result, _ := (change{input: []string{fileConfig("a", "/a")}, deleted: []string{"clusterpolicy/cluster"}}).on(t, settled(t, pause)); result.Pools[0].Stopped {
		t.Errorf("it would not begin, with the notes %q", result.Pools[0].Notes)
	}
}

func TestTheDrainForANewKubeletProgramIsNoted(t *testing.T) {
	policy := object("operator.openshift.io/v1", "MachineConfiguration", "name: cluster",
		"spec: {nodeDisruptionPolicy: {files: [{path: /usr/local/bin, actions: [{type: None}]}]}}")
	for program, want := range map[string]bool{"k3s": true, "jq": false} {
		result, _ := change{input: []string{policy, fileConfig("a", "/usr/local/bin/"+program)}}.on(t, settled(t))
		if notes := strings.Join(result.Pools[0].Notes, "\n"); strings.Contains(notes, "would be drained too") != want {
			t.Errorf("%s gives the notes %q", program, notes)
		}
	}
}

func TestPromotionAndFollowingArePreviewed(t *testing.T) {
	policy := object("nodetend.io/v1alpha1", "PoolPolicy", "name: worker", "spec: {rollout: {canary: {promotion: Manual}, follow: {pool: probe, after: 24h}}}")
	result, _ := change{input: []string{policy, fileConfig("a", "/a")}}.on(t, settled(t, poolFor("probe", "worker, probe", "")))
	probe, worker := strings.Join(result.Pools[0].Notes, "\n"), strings.Join(result.Pools[1].Notes, "\n")
	if !strings.Contains(worker, "once pool probe has run its latest config for 24h") || !strings.Contains(worker, "nodetend promote worker") || strings.Contains(probe, "would begin once") {
		t.Errorf("probe: %s\nworker: %s", probe, worker)
	}
}

func TestNoSecretReachesADiff(t *testing.T) {
	private := strings.Replace(fileConfig("a", "/etc/private"), `"contents"`, `"mode": 384, "contents"`, 1)
	result, _ := change{input: []string{secret("new"), private, fileConfig("b", "/root/token"), fileConfig("c", "/etc/open")}, secrets: "old"}.on(t, settled(t, fileSource(fromSecret)))
	var shown []string
	texts := result.Pools[0].Texts()
	for _, text := range texts {
		if text.Hidden == "" {
			shown = append(shown, text.Path)
		}
	}
	if len(texts) != 4 || !slices.Equal(shown, []string{"/etc/open"}) {
		t.Errorf("of %d, these are shown: %v", len(texts), shown)
	}
}

func TestCostCountsAndEstimatesFromThePoolsPast(t *testing.T) {
	now := settled(t)
	now.Pools[0].Spec.MaxUnavailable = new(intstr.FromInt(1))
	result, _ := change{input: []string{fileConfig("a", "/etc/unlisted")}}.on(t, now)
	start, log := time.Unix(1e9, 0), &history.Log{}
	past := func(level disruption.Disruption, took, waited time.Duration) {
		log.Entries = append(log.Entries, history.Entry{Start: start, End: start.Add(waited + took), Rollout: &history.Rollout{
			Outcome: history.Completed, Disruption: level, Updated: 6, MaxUnavailable: 2, UpdatedAt: map[string]int64{"a": start.Add(waited).Unix()},
		}})
	}
	past(disruption.DisruptReboot, 9*time.Minute, 0)
	past(disruption.DisruptReboot, 12*time.Minute, 20*time.Hour)
	past(disruption.DisruptReboot, 5*time.Hour, 0)
	past(disruption.DisruptNone, time.Second, 0)
	result.Pools[0].Estimate(log)
	if got, want := result.Pools[0].Cost, (Cost{Nodes: 2, Drains: 2, Reboots: 2, Seconds: 8 * 60, PastRollouts: 3}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func liveOf(objects ...string) (live Live) {
	for _, m := range parse(objects...).Manifests {
		live = append(live, &m.Unstructured)
	}
	return live
}

func TestApplyKeepsWhatOthersSetAndDropsWhatTheManifestDid(t *testing.T) {
	const version, spec = "machineconfiguration.openshift.io/v1", "spec: {paused: true, maxUnavailable: 3, nodeSelector: {matchLabels: {old: a}}}"
	last, _ := json.Marshal(`{"spec": {"maxUnavailable": 3, "nodeSelector": {"matchLabels": {"old": "a"}}}}`)
	for way, metadata := range map[string]string{
		"client": "annotations: {" + corev1.LastAppliedConfigAnnotation + ": " + string(last) + "}",
		"server": `managedFields: [{manager: kustomize-controller, operation: Apply, fieldsType: FieldsV1, fieldsV1: {"f:spec": {"f:maxUnavailable": {}, "f:nodeSelector": {}}}}]`,
	} {
		set := parse(object(version, "MachineConfigPool", "name: a, namespace: from-kustomize", "spec: {nodeSelector: {matchLabels: {new: b}}}"))
		objects, err := liveOf(object(version, "MachineConfigPool", "name: a, "+metadata, spec)).Apply(set.Manifests)
		if got := set.Pools[0].Spec; err != nil || len(objects) != 1 || !got.Paused || got.MaxUnavailable != nil || fmt.Sprint(got.NodeSelector.MatchLabels) != "map[new:b]" {
			t.Errorf("on the %s's side: %v, %v, %+v", way, err, objects, got)
		}
	}
}

func TestPruneTakesWhatTheChangeRemovesAndNothingGenerated(t *testing.T) {
	config := func(name, more string) string {
		return object("machineconfiguration.openshift.io/v1", "MachineConfig", "name: "+name+", labels: {"+more+"}", "")
	}
	machines := object("machine.openshift.io/v1beta1", "MachineSet", "name: set, namespace: machines, labels: {repo: a}", "spec: {replicas: 3}")
	live := liveOf(config("kept", "repo: a"), config("gone", "repo: a"), config("others", ""), config("made", "repo: a, "+render.GeneratedForLabel+": worker"), machines)
	input := parse(config("kept", "repo: a")).Manifests
	if got := fmt.Sprint(live.Removed(input, labels.Set{"repo": "a"}.AsSelector(), nil)); got != "[{remove MachineConfig gone } {remove MachineSet set its machines go from 3 to 0}]" {
		t.Errorf("by selector: %s", got)
	}
	if got := Deletions(live.Removed(input, nil, parse(config("kept", ""), config("others", ""), config("never-applied", "")).Manifests)); !slices.Equal(got, []string{"MachineConfig/others"}) {
		t.Errorf("by base: %s", got)
	}
}
