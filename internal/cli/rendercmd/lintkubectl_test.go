package rendercmd

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nodetend/nodetend/test/testcluster"
)

func TestLintWarnsOfWhatKubectlWouldNotApply(t *testing.T) {
	const a = `{"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfig",
"metadata": {"name": "a", "labels": {"machineconfiguration.openshift.io/role": "worker"}},
"spec": {"kernelArguments": ["quiet"]}
}
`
	b, comma := strings.Replace(a, `"a"`, `"b"`, 1), strings.Replace(a, `"]}`, `"]},`, 1)
	const asJSON = ": warning: kubectl takes a file that opens with `{` for JSON, and can refuse this one: "
	const bare = ": warning: kubectl refuses a bare list of objects; make it the `items` of an object with `apiVersion: v1` and `kind: List`"
	kubectl := testcluster.Program(t, "kubectl")
	for _, c := range []struct{ file, text, want string }{
		{"a.json", a + b, ""},
		{"a.json", "\ufeff\n " + a, ""},
		{"a.json", `{"apiVersion": "v1", "kind": "List", "items": [` + a + "," + b + "]}", ""},
		{"a.json", "# YAML\n" + comma, ""},
		{"a.yaml", "---\n" + comma + "---\n" + b + "---\n", ""},
		{"a.json", comma, "a.json:4" + asJSON + "not valid JSON: invalid character '}' looking for beginning of object key string; remove the comma before it"},
		{"a.yaml", b + strings.Replace(a, `"]`, `",]`, 1), "a.yaml:7" + asJSON + "not valid JSON: invalid character ']' looking for beginning of value; remove the comma before it"},
		{"a.yaml", strings.Replace(a, `"spec"`, "spec", 1), "a.yaml:3" + asJSON + "not valid JSON: invalid character 's' looking for beginning of object key string; correct that, or start the file with `---`"},
		{"a.json", a + "# the end\n", "a.json:5" + asJSON + "not valid JSON: invalid character '#'"},
		{"a.json", a + "---\n" + b, "a.json:5" + asJSON + "JSON has no document markers"},
		{"a.json", "\n[" + a + "," + b + "]", "a.json:2" + bare},
		{"a.yaml", "---\n" + a + "---\n- " + strings.ReplaceAll(b, "\n", " "), "a.yaml:7" + bare},
		{"a.json", "# two\n" + a + b, "a.json:6: warning: kubectl takes a file that does not open with `{` for YAML, and would miss this object; put `---` before it"},
	} {
		inFolder(t, c.file, c.text)
		label := exec.Command(kubectl, "label", "--local", "--kubeconfig", os.DevNull, "-f", c.file, "-o", "name", "x=y")
		out, err := label.CombinedOutput()
		if readAll := err == nil && strings.Count(string(out), "\n") == strings.Count(c.text, `"MachineConfig"`); readAll != (c.want == "") {
			t.Errorf("of\n%s\nkubectl says: %s", c.text, out)
		}
		if c.want == "" {
			run("", "lint", "--strict", ".").expect(t, 0)
		} else {
			run("", "lint", "--strict", ".").expect(t, 1, c.want, "errors: 0, warnings: 1")
		}
		if o := run("", "render", "-f", ".").expect(t, 0, "quiet"); o.stderr != "" {
			t.Errorf("render says: %s", o.stderr)
		}
	}
}

func TestLintLeavesAloneWhatIsNotForKubectl(t *testing.T) {
	inFolder(t, "a.yaml", mc("a", "worker", "/a"), "table.json", "[1, 2]", "tsconfig.json", `{"strict": true,}`)
	run("", "lint", "--strict", ".").expect(t, 0)
}
