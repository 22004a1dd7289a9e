package load

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"sigs.k8s.io/yaml"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
)

const header = "apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig\n"

const sample = header + `metadata:
  name: motd
spec:
  config:
    ignition: {version: 3.2.0}
    storage:
      files:
        - path: /etc/motd
          mode: 0644
          contents:
            inline: |
              hello 😀
              again
`

const sampleJSON = `{"apiVersion":"machineconfiguration.openshift.io\/v1","kind":"MachineConfig","metadata":{"name":"motd"},
	"spec":{"config":{"ignition":{"version":"3.2.0"},"storage":{"files":[{"path":"/etc/motd","mode":420,"contents":{"inline":"hello \ud83d\ude00\nagain\n"}}]}}}}`

func wide(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	want := Parse("a", []byte(sample)).MachineConfigs[0]
	for name, text := range map[string]string{
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":           wide("\ufeff"+sample, binary.LittleEndian),
		"UTF-16BE":         wide("\ufeff"+sample, binary.BigEndian),
		"empty documents":  "# note\n---\n---\n# more\n---\n" + sample + "...\n---\n",
		"joined files":     "kind: Pod\n\ufeff---\n" + sample,
		"newer octal":      strings.Replace(sample, "0644", "0o644", 1),
		"merge key":        strings.Replace(sample, "mode: 0644", "<<: [{mode: 420, path: /lost}]", 1),
		"with status":      sample + "status: {x: 1}\n",
		"JSON":             "\ufeff" + sampleJSON,
		"JSON stream":      `{"kind":"Pod"}` + "\n" + sampleJSON,
		"JSON array":       "[" + sampleJSON + "]",
		"List":             `{"kind":"List","items":[` + sampleJSON + `]}`,
		"typed list":       `{"kind":"MachineConfigList","items":[{` + sampleJSON[strings.Index(sampleJSON, `"metadata"`):] + `]}`,
		"another's object": "apiVersion: talos.example.com/v1\nkind: MachineConfig\n---\n" + sample,
	} {
		set := Parse("a", []byte(text))
		if len(set.Problems) != len(set.Problems.Only(diagnostics.Note)) || len(set.MachineConfigs) != 1 || !reflect.DeepEqual(set.MachineConfigs[0], want) {
			t.Errorf("%s: %v, %v", name, set.Problems, set.MachineConfigs)
		}
	}
}

func TestScalarsMeanWhatTheyDoToKubectl(t *testing.T) {
	for _, scalar := range []string{"yes", "Off", "n", `"yes"`, "!!str on", "0755", "0x1F", "1_000", "1e3", "420.0", "1.5", "089", "3.2.0", "~", "2001-01-01", "12:30", "!!binary eA==", "=", "''"} {
		text := header + "spec:\n  config:\n    x: " + scalar + "\n"
		var want struct {
			Spec struct{ Config json.RawMessage }
		}
		if converted, err := yaml.YAMLToJSON([]byte(text)); err != nil || json.Unmarshal(converted, &want) != nil {
			t.Fatal(scalar, err)
		}
		if got := Parse("a", []byte(text)).MachineConfigs[0].Spec.Config.Raw; string(got) != string(want.Spec.Config) {
			t.Errorf("%s: got %s, want %s", scalar, got, want.Spec.Config)
		}
	}
}

func aliasBomb() string {
	text := header + "spec:\n  config:\n    a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		text += fmt.Sprintf("    a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	return text
}

func TestBadInputIsPlacedAndExplained(t *testing.T) {
	deep := strings.Repeat("[", 200) + strings.Repeat("]", 200)
	for text, want := range map[string]string{
		sample + "  storage: {}\n":                                 "warning a:16: MachineConfig motd: spec.storage: unknown key here, so it has no effect; it probably belongs at spec.config.storage",
		sample + "  kernelArgument: [x]\n":                         `did you mean "kernelArguments"`,
		sample + "  kernelArguments: nosmt\n":                      "error a:16: MachineConfig motd: spec.kernelArguments: must be a list",
		sample + "metadata: {name: other}\n":                       `warning a:16: MachineConfig other: the key "metadata" is repeated`,
		header + "metadata:\n  labels:\n    a.b/c: 1\n":            "error a:5: MachineConfig a: metadata.labels.a.b/c: must be a string, not a number; put it in quotes",
		sample + "\tfips: true\n":                                  "indent with spaces",
		sample + "# caf\xe9\n":                                     "error a:16: this is not UTF-8",
		wide(sample, binary.LittleEndian):                          "error a:1: this is not UTF-8",
		"kind: Pod\n---\n" + sample + "  kernelArguments: nosmt\n": "error a:18: MachineConfig motd: spec.kernelArguments",
		"kind: Pod\n---\n" + sample + "  fips: @\n":                "error a:18: not valid YAML",
		"{}\n--- # two\n\n{}\n" + sampleJSON[:len(sampleJSON)-3]:   "error a:6: not valid JSON",
		sampleJSON + "\ngarbage":                                   "error a:3: not valid JSON",
		header + "...\nspec: {}\n":                                 `error a:4: not valid YAML: "..." ends a document`,
		sample + sample:                                            `the key "apiVersion" is repeated`,
		sample + "  osImageURL: {{ .Image }}\n":                    "template",
		sample + "  osImageURL: !vault x\n":                        "the tag !vault",
		strings.Replace(sample, "/v1", "/v2", 1):                   "needs `apiVersion: machineconfiguration.openshift.io/v1`",
		strings.Replace(sample, "kind: MachineConfig\n", "", 1):    "has no kind",
		strings.Replace(sample, "MachineConfig", "Machineconf", 1): "write `kind: MachineConfig`",
		"apiVersion: machineconfiguration.openshift.io/v1\nkind: Kubeletconfig\nspec: {kubeletConfig: {}}\n": "write `kind: KubeletConfig`",
		"variant: openshift\nversion: 4.14.0\n":      "run `butane`",
		"kind: Pod\nmetadata: {name: \"x\\e[2J\"}\n": "note a:1: skipped Pod x?[2J",
		sampleJSON[:len(sampleJSON)-3]:               "error a:2: not valid JSON",
		aliasBomb():                                  "aliases expand beyond the limit",
		header + "spec: &loop\n  config: *loop\n":    "nested deeper",
		"&loop [*loop, *loop]":                       "nested deeper",
		header + "spec: {config: " + deep + "}\n":    "nested deeper",
		strings.Repeat("[", 100_000):                 "nested deeper",
		strings.Repeat("- a\n", MaxValues+1):         "lines and entries",
		strings.Repeat("- ", 20_000):                 "nested deeper",
	} {
		problems := Parse("a", []byte(text)).Problems
		if !slices.ContainsFunc(problems, func(p diagnostics.Problem) bool { return strings.Contains(string(p.Severity)+" "+p.String(), want) }) {
			t.Errorf("%.100q:\n got %v\nwant %s", text[max(0, len(text)-100):], problems, want)
		}
	}
}

func TestProblemsOfARenderGetTheirLines(t *testing.T) {
	bare := "{\"ignition\": {\"version\": \"3.2.0\"},\n\"storage\": {\"files\": [\n{\"path\": \"x\"}]}}"
	for text, want := range map[string]string{
		strings.Replace(sample, "0644", "644", 1): "a.ign:11: MachineConfig motd: spec.config.storage.files[0].mode: ",
		bare: "a.ign:3: Ignition config a: storage.files[0].path: ",
	} {
		set := Parse("a.ign", []byte(text))
		if got := set.Locate(render.Render("worker", set.MachineConfigs, render.Options{}).Problems); !strings.HasPrefix(fmt.Sprint(got.Err()), want) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestFoldersAreReadOnceAndOnlyForManifests(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.yaml": sample, "sub/B.YML": sample, "sub/c.json": sampleJSON, "README.md": "[", ".git/x.yaml": "[", "._a.yaml": "\x00",
		"chart/deployment.yaml": "{{- if .Values.x }}\nkind: Deployment", "source.bu": "variant: fcos",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(dir, filepath.Join(dir, "sub", "loop")); err != nil {
		t.Fatal(err)
	}
	set := Read([]string{dir, filepath.Join(dir, "a.yaml"), Stdin, Stdin}, strings.NewReader(sample))
	if len(set.MachineConfigs) != 4 || len(set.Problems) != 2 || set.Problems.Err() != nil {
		t.Errorf("%d configs, %v", len(set.MachineConfigs), set.Problems)
	}
	if err := Read([]string{filepath.Join(dir, "absent")}, nil).Problems.Err(); !strings.Contains(fmt.Sprint(err), "absent: cannot read it") {
		t.Errorf("got %v", err)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	if err := Read([]string{Stdin}, endless{}).Problems.Err(); !strings.Contains(fmt.Sprint(err), "larger than the limit") {
		t.Errorf("got %v", err)
	}
}

// Whatever is read is rendered or refused at a place, and never brings the reader down.
func FuzzReadAndRender(f *testing.F) {
	for _, seed := range []string{sample, sampleJSON, "[" + sampleJSON + "]", header + "spec: &a\n  config: {<<: *a}\n",
		"ignition: {version: 2.2.0}\nsystemd: {units: [{name: a.service, enable: yes, dropins: [{name: b.conf}]}]}\npasswd: {users: [{name: core}]}",
		"ignition: {version: 3.4.0}\nstorage: {links: [{path: /a, target: /b, hard: on}], directories: [{path: /c}], disks: [{device: /dev/a, partitions: [{label: x}]}]}",
		"apiVersion: machineconfiguration.openshift.io/v1\nkind: ContainerRuntimeConfig\nspec: {containerRuntimeConfig: {logSizeMax: 1Ki}}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		set := Parse("a", data)
		result := render.Render("worker", set.MachineConfigs, render.Options{})
		for _, p := range set.Locate(slices.Concat(set.Problems, result.Problems)) {
			if p.File != "a" || p.Message == "" {
				t.Fatalf("not placed: %+v", p)
			}
		}
		if result.Config != nil && !json.Valid(result.Config.Spec.Config.Raw) {
			t.Fatalf("not JSON: %s", result.Config.Spec.Config.Raw)
		}
	})
}

func TestARepeatedKeyGetsTheCureOfItsSyntax(t *testing.T) {
	for text, want := range map[string]string{
		sample + "metadata: {name: motd}\n":                         "a:16: MachineConfig motd: the key \"metadata\" is repeated, and only the last counts; is a `---` or a `- ` missing?",
		strings.Replace(sampleJSON, `"mode"`, `"mode":1,"mode"`, 1): `a:2: MachineConfig motd: the key "mode" is repeated, and only the last counts; remove one, or join their values`,
	} {
		if got := Parse("a", []byte(text)).Problems; len(got) != 1 || got[0].String() != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
