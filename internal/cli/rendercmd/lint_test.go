package rendercmd

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"
)

// inFolder writes pairs of path and text into a new folder, and goes there.
func inFolder(t *testing.T, pairs ...string) {
	t.Chdir(t.TempDir())
	for pair := range slices.Chunk(pairs, 2) {
		if os.MkdirAll(filepath.Dir(pair[0]), 0o755) != nil || os.WriteFile(pair[0], []byte(pair[1]), 0o644) != nil {
			t.Fatal("cannot write", pair[0])
		}
	}
}

func own(kind, name, spec string) string {
	return "---\napiVersion: nodetend.io/v1alpha1\nkind: " + kind + "\nmetadata: {name: " + name + "}\nspec: " + spec + "\n"
}

func upstream(kind, spec string) string {
	return group + "kind: " + kind + "\nmetadata: {name: a, labels: {machineconfiguration.openshift.io/role: worker}}\nspec: " + spec + "\n"
}

func ignitionOf(body string) string {
	return upstream("MachineConfig", "{config: {ignition: {version: 3.5.0}, "+body+"}}")
}

func fileAt(path, text string) string {
	return ignitionOf("storage: {files: [{path: " + path + ", contents: {inline: '" + text + "'}}]}")
}

func kubeletWith(settings string) string {
	return upstream("KubeletConfig", `{machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}}, kubeletConfig: {`+settings+"}}")
}

const nodeName = `{pools: [worker], path: /etc/x, template: "{{ node.name }}"`

func TestLintFailsWhatCannotWork(t *testing.T) {
	policy := func(spec string) string { return own("PoolPolicy", "worker", spec) }
	edge := func(spec string) string {
		return upstream("MachineConfigPool", "{nodeSelector: {matchLabels: {a: b}}, "+spec+"}")
	}
	for input, want := range map[string]string{
		// What the API server refuses.
		policy(`{rollout: {windows: [{start: "25:00", end: "03:00"}]}}`):                                        `stdin:5: error: PoolPolicy worker: spec.rollout.windows[0].start: "25:00"`,
		policy("{rollout: {canary: {soak: 1d}}}"):                                                               `soak: "1d" is not a duration; write it in h, m and s`,
		policy("{gates: {timeout: 0s}}"):                                                                        "spec.gates.timeout: must be longer than 0s",
		policy("{drift: {mode: repair}}"):                                                                       `"Repair", "Report", "Degrade"`,
		own("FileSource", "a", nodeName+", mode: 644}"):                                                         "spec.mode: must be from 0 to 0777; 644 is decimal",
		own("FileSource", "a", "{pools: [worker], path: /a}"):                                                   "exactly one of secret, configMap and template",
		own("FileSource", "a", `{pools: [worker, worker], path: /a, template: "{{ node.name }}"}`):              "spec.pools[1]: an earlier entry is the same",
		own("ClusterPolicy", "default", "{}"):                                                                   "must be named cluster",
		own("Poolpolicy", "a", "{}"):                                                                            `the kind "Poolpolicy" is unknown`,
		"{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, metadata: {name: a}, spec: {replica: 2}}": "spec.replica: unknown key",
		"{apiVersion: machine.openshift.io/v1, kind: MachineSet, metadata: {name: a}}":                          "needs `apiVersion: machine.openshift.io/v1beta1`",
		// What a controller cannot act on.
		policy(`{rollout: {windows: [{start: "01:00", end: "03:00", timeZone: Europe/Berln}]}}`):                 "timeZone: \"Europe/Berln\" is unknown",
		policy(`{gates: {promQL: [{name: a, url: "http://p", query: "up{"}]}}`):                                  "it is not PromQL",
		policy("{rollout: {follow: {pool: a}}}") + own("PoolPolicy", "a", "{rollout: {follow: {pool: worker}}}"): "it leads in a circle",
		own("PoolPolicy", "workers", "{}"):                                                           `did you mean "worker"`,
		policy("{}") + policy("{observeOnly: true}"):                                                 "a different PoolPolicy of the same name",
		own("FileSource", "a", `{pools: [worker], path: /a, template: "{{ node.nam }}"}`):            "spec.template: ",
		own("FileSource", "a", nodeName+"}") + mc("10-a", "worker", "/etc/x"):                        "FileSource a: spec.path: /etc/x is set differently by MachineConfig 10-a",
		edge("maxUnavailable: ten"):                                                                  "spec.maxUnavailable",
		edge("machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: edge}}"): "it omits role worker",
		// What every host refuses.
		ignitionOf(`systemd: {units: [{name: "tune@<port>.service", enabled: true}]}`): "units[0].name: every host refuses unit tune@<port>.service",
		ignitionOf("storage: {raid: [{name: a, level: raid1, devices: [/dev/a]}]}"):    "warning: MachineConfig a: spec.config.storage.raid: a running host refuses it",
		ignitionOf(`storage: {files: [{path: /a, contents: {source: ""}}]}`):           "the source is an empty string",
		upstream("MachineConfig", "{kernelArguments: [quiet, =1]}"):                    "spec.kernelArguments[1]: every host refuses =1",
		fileAt("/etc/sysctl.d/90-tuning", "vm.swappiness = 1"):                         "files[0].path: every host refuses /etc/sysctl.d/90-tuning",
		fileAt("/etc/modules-load.d/kvm", "kvm"):                                       "names end in .conf",
		fileAt("/etc/containerd/certs.d/a/hosts.toml", "[host"):                        "no image could be pulled",
		upstream("MachineConfig", "{extensions: [kernel-devel]}"):                      "warning: MachineConfig a: spec.extensions: kernel-devel needs a host with RPM",
		upstream("MachineConfig", "{osImageURL: example.com/os}"):                      "warning: MachineConfig a: spec.osImageURL: ",
		// What a kubelet does not start with.
		kubeletWith("systemReserved: {memory: 1GB}"):                                   `error: KubeletConfig a: spec.kubeletConfig.systemReserved.memory: "1GB" is not a quantity`,
		kubeletWith("imageGCHighThresholdPercent: 50, imageGCLowThresholdPercent: 80"): "error: KubeletConfig a: spec.kubeletConfig.imageGCLowThresholdPercent: 80 must be below",
		kubeletWith("evictionSoft: {memory.available: 1Gi}"):                           "error: KubeletConfig a: spec.kubeletConfig.evictionSoft: memory.available has no grace period",
		kubeletWith("cpuManagerPolicy: static"):                                        "warning: KubeletConfig a: spec.kubeletConfig.cpuManagerPolicy: the static policy needs reserved CPU",
		kubeletWith("evictionHard: {memory.free: 1Gi}"):                                "the kubelet knows only memory.available",
		kubeletWith("evictionHard: {nodefs.available: 110%}"):                          "or a percentage",
		kubeletWith("topologyManagerPolicy: strict"):                                   "is not one of none, best-effort",
		strings.Replace(kubeletWith("maxPods: -1"), "pools.operator", "other", 1):      "maxPods: -1 is not from 0",
	} {
		run(input, "lint", "--strict", "-f", "-").expect(t, 1, want)
	}
}

func TestLintPassesWhatOnlySomeHostsRefuse(t *testing.T) {
	for _, input := range []string{
		ignitionOf("storage: {files: [{path: /etc/a, group: {name: chrony}, contents: {inline: a}}], links: [{path: /etc/b, target: /etc/c, hard: true}]}"),
		ignitionOf("systemd: {units: [{name: vendor.service, enabled: true}]}"),
		fileAt("/etc/sysctl.conf", "vm.swappiness = 1"),
		own("FileSource", "a", "{pools: [worker], path: /etc/containerd/certs.d/a/hosts.toml, secret: {namespace: a, name: b, key: c}}"),
		own("FileSource", "a", strings.Replace(nodeName, "worker", "worker, elsewhere", 1)+"}") + mc("w", "worker", "/w"),
		kubeletWith("cpuManagerPolicy: static, kubeReserved: {cpu: 500m}, evictionSoft: {nodefs.available: 10%}") +
			strings.Replace(kubeletWith("evictionSoftGracePeriod: {nodefs.available: 1m}"), "name: a", "name: b", 1),
		own("PoolPolicy", "worker", "{}"),
	} {
		run(input, "lint", "--strict", "-f", "-").expect(t, 0)
	}
}

func TestKustomizationIsBuiltAndNotHalfRead(t *testing.T) {
	const patch = "apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig\nmetadata: {name: banner}\nspec: {kernelArguments: [nosmt]}\n"
	inFolder(t, "base/kustomization.yaml", "resources: [all.yaml]", "base/all.yaml", mc("banner", "worker", "/banner")+mc("clock", "worker", "/clock"),
		"base/unlisted.yaml", mc("unlisted", "worker", "relative"),
		"a/kustomization.yaml", "resources: [../base]\npatches: [{path: patch.yaml}]", "a/patch.yaml", patch,
		"b/kustomization.yaml", "resources: [../base]\nnamePrefix: b-",
		"app/kustomization.yaml", "resources: ['https://127.0.0.1:1/app.yaml']")
	run("", "lint", "--strict", ".").expect(t, 0, "(MachineConfigs: 2) [a]", "(MachineConfigs: 2) [b]", "skipped: 1")
	run("", "render", "-f", "a").expect(t, 0, "nosmt", "/clock")
	run("", "render", "-f", "a/kustomization.yaml").expect(t, 0, "nosmt", "/clock")
	run("", "render", "-f", ".").expect(t, 2, "it builds on the same base as a/kustomization.yaml")
	run("", "lint", "app").expect(t, 1, "nodetend fetches none", "pipe `kustomize build app`")

	if err := os.WriteFile("base/all.yaml", []byte(mc("banner", "worker", "/banner")+mc("clock", "worker", "etc/clock")), 0o644); err != nil {
		t.Fatal(err)
	}
	run("", "lint", "b").expect(t, 1, "base/all.yaml:16: error: MachineConfig b-clock: spec.config.storage.files[0].path")
}

func TestKustomizationThatCannotBeBuiltSaysWhy(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range byte(9) {
		bomb += strings.NewReplacer("N", string('1'+i), "P", string('0'+i)).Replace("aN: &aN [*aP, *aP, *aP, *aP, *aP, *aP, *aP, *aP, *aP, *aP]\n")
	}
	inFolder(t, "gone/kustomization.yaml", "resources: [absent.yaml]",
		"bomb/kustomization.yaml", "resources: [a.yaml]", "bomb/a.yaml", mc("a", "worker", "/a")+bomb,
		"literal/kustomization.yaml", "secretGenerator: [{name: a, literals: [password=hunter2, hunter3]}]",
		"loop/a/kustomization.yaml", "resources: [../b, a.yaml]", "loop/a/a.yaml", mc("a", "worker", "/a"), "loop/b/kustomization.yaml", "resources: [../a]")
	run("", "lint", "gone").expect(t, 1, "gone/kustomization.yaml: error: cannot build it", "absent.yaml")
	run("", "lint", "bomb").expect(t, 1, "aliases expand beyond the limit")
	run("", "lint", "loop").expect(t, 1, "cycle")
	if o := run("", "lint", "literal").expect(t, 1, "invalid literal"); strings.Contains(o.stdout, "hunter") {
		t.Errorf("a secret is in: %s", o.stdout)
	}
}

func TestKustomizeConfigurationRewritesGeneratedNames(t *testing.T) {
	shipped, err := os.ReadFile("../../../deploy/kustomize/kustomizeconfig.yaml")
	if copied, _ := os.ReadFile("../../../examples/gitops/base/kustomizeconfig.yaml"); err != nil || string(copied) != string(shipped) {
		t.Fatalf("the example's copy differs: %v", err)
	}
	const kustomization = "namespace: nodes\nresources: [files.yaml]\nconfigMapGenerator: [{name: a, literals: [k=v]}]\nsecretGenerator: [{name: b, literals: [k=v]}]\n"
	files := own("FileSource", "a", "{pools: [worker], path: /a, configMap: {namespace: nodes, name: a, key: k}}") +
		own("FileSource", "b", "{pools: [worker], path: /b, secret: {namespace: nodes, name: b, key: k}}") +
		own("FileSource", "c", `{pools: [worker], path: /c, template: "{{ secret.token }}", secrets: {token: {namespace: nodes, name: b, key: k}}}`)
	inFolder(t, "without/kustomization.yaml", kustomization, "without/files.yaml", files,
		"with/kustomization.yaml", kustomization+"configurations: [config.yaml]", "with/files.yaml", files, "with/config.yaml", string(shipped))
	run("", "lint", "without").expect(t, 1, "spec.configMap.name: kustomize has named the ConfigMap a-", "spec.secret.name: ", "path: spec/secrets/token", "errors: 3")
	run("", "lint", "--strict", "with").expect(t, 0)
}

func TestHelmTemplateIsCalledOne(t *testing.T) {
	template := "{{- if .Values.enabled }}\n" + kubeletWith("maxPods: {{ .Values.maxPods }}")[4:] + "{{- end }}\n"
	inFolder(t, "chart/Chart.yaml", "name: a", "chart/templates/a.yaml", template, "chart/templates/quoted.yaml", fileAt("/a", "{{ .Values.text }}"),
		"chart/templates/other.yaml", "{{ include \"pod\" . }}\nkind: Pod\n")
	run("", "lint", ".").expect(t, 1, "a.yaml: error: this is a Helm template; pipe `helm template chart`", "quoted.yaml: error: this is a Helm", "errors: 2")
	run(template, "lint", "-f", "-").expect(t, 1, "helm template")
}

func TestLookalikesAreSkippedAndWrappedConfigsChecked(t *testing.T) {
	const table = "- {group: machineconfiguration.openshift.io, kind: MachineConfigPool}\n- {kind: MachineConfig, plural: machineconfigs}\n"
	inFolder(t, "table.yaml", table, "a.yaml", mc("a", "worker", "/a"))
	run("", "lint", "--strict", ".").expect(t, 0, "(MachineConfigs: 1)")
	run(table+mc("a", "worker", "/a"), "render", "-f", "-", "--strict").expect(t, 0)

	nested := func(object string) string { return strings.ReplaceAll("\n"+object[4:], "\n", "\n      ") + "\n" }
	policy := func(compliance, path string) string {
		return "---\napiVersion: policy.open-cluster-management.io/v1\nkind: ConfigurationPolicy\nspec:\n  object-templates:\n  - complianceType: " +
			compliance + "\n    objectDefinition:" + nested(mc("a", "worker", path))
	}
	run(policy("musthave", "etc/a"), "lint", "-f", "-").expect(t, 1, "stdin:14: error: MachineConfig a: spec.config.storage.files[0].path")
	run(policy("musthave", "/a")+policy("musthave", "/b")+policy("mustnothave", "etc/a"), "lint", "--strict", "-f", "-").expect(t, 0)
	run(policy("musthave", `'{{hub .Path hub}}'`), "lint", "--strict", "-f", "-").expect(t, 1, "warning: the MachineConfig in this ConfigurationPolicy has placeholders")
	const template = "apiVersion: template.openshift.io/v1\nkind: Template\nparameters: [{name: P}]\nobjects:\n  -"
	run(template+nested(mc("a", "worker", "etc/a")), "lint", "-f", "-").expect(t, 1, "is not absolute")
	run(template+nested(mc("a", "worker", `"${P}"`)), "lint", "-f", "-").expect(t, 0, "was not checked")
}

func TestFindingsReachThePullRequest(t *testing.T) {
	inFolder(t, ".git/HEAD", "", "nodes/a,b c.yaml", mc("a", "worker", "100%"))
	t.Chdir("nodes")
	run("", "lint", ".", "-o", "github").expect(t, 1, `::error file=nodes/a%2Cb c.yaml,line=8,title=nodetend lint::MachineConfig a: spec.config.storage.files[0].path: path "100%25"`)
	run(mc("a", "worker", "a"), "lint", "-f", "-", "-o", "github").expect(t, 1, "::error title=nodetend lint::stdin:8: ")

	var log sarifLog
	if err := json.Unmarshal([]byte(run("", "lint", ".", "-o", "sarif").expect(t, 1, `"version": "2.1.0"`).stdout), &log); err != nil {
		t.Fatal(err)
	}
	result := log.Runs[0].Results[0]
	if at := result.Locations[0].PhysicalLocation; at.ArtifactLocation.URI != "nodes/a,b%20c.yaml" || at.Region.StartLine != 8 || result.Level != "error" ||
		result.RuleID != log.Runs[0].Tool.Driver.Rules[0].ID {
		t.Errorf("got %+v", log)
	}
}

func TestLintFindsAMisnamedCA(t *testing.T) {
	chain, _, err := certutil.GenerateSelfSignedCertKey("example.com", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	const debian = "/usr/local/share/ca-certificates/own"
	lint := func(input string) outcome { return run(input, "lint", "--strict", "-f", "-") }
	ca := func(path string) string {
		return ignitionOf("storage: {files: [{path: " + path + ", contents: {inline: " + strconv.Quote(string(chain)) + "}}]}")
	}
	lint(ca(debian+".pem")).expect(t, 1, "stdin:5: error: MachineConfig a: spec.config.storage.files[0].path: every host refuses "+debian+".pem", "name it own.crt")
	lint(own("FileSource", "a", "{pools: [worker], path: "+debian+".pem, configMap: {namespace: a, name: b, key: c}}")).
		expect(t, 1, "stdin:5: warning: FileSource a: spec.path: a host may refuse "+debian+".pem", "name it own.crt")
	lint(ca(debian+".crt")).expect(t, 0)
	lint(ca("/etc/pki/ca-trust/source/anchors/own.pem")).expect(t, 0)
}
