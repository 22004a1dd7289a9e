package snapshot

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodetend/nodetend/internal/kube/refcheck"
)

type tree map[string]string

func nodeYAML(name, version string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Node\nmetadata:\n  managedFields:\n  - manager: kubelet\n  name: %s\n  resourceVersion: %q\n"+
		"spec:\n  unschedulable: true\nstatus:\n  images:\n  - names:\n    - big\n  phase: Running\n", name, version)
}

func listYAML(kind string, items ...string) string {
	var text strings.Builder
	for _, item := range items {
		text.WriteString("- " + strings.ReplaceAll(strings.TrimSpace(item), "\n", "\n  ") + "\n")
	}
	return "apiVersion: v1\nitems:\n" + text.String() + "kind: " + kind + "\nmetadata:\n  resourceVersion: \"\"\n"
}

func podYAML(name, node string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata:\n  name: " + name + "\n  namespace: shop\nspec:\n  nodeName: " + node + "\n"
}

func mustGather(prefix string) tree {
	return tree{
		prefix + "timestamp": "2025-03-01 13:00:00.1 +0100 CET m=+1\n2025-03-01 13:05:00 +0100 CET m=+301\n",
		prefix + "image/cluster-scoped-resources/core/nodes/a.yaml": nodeYAML("a", "10"),
		prefix + "image/cluster-scoped-resources/core/nodes.yaml":   listYAML("NodeList", nodeYAML("a", "9"), nodeYAML("b", "1")),
		prefix + "image/a/namespaces/shop/core/pods.yaml":           listYAML("PodList", podYAML("here", "a"), podYAML("elsewhere", "z")),
		prefix + "image/insights-data/config/node/stale.json":       `{"metadata":{"name":"stale"}}`,
		prefix + "image/monitoring/status.json":                     `{"status": "not objects`,
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tarOf(t testing.TB, files tree) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		check(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o644}))
		_, err := io.WriteString(w, files[name])
		check(t, err)
	}
	check(t, w.Close())
	return out.String()
}

func zipOf(t testing.TB, files tree) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for name, text := range files {
		file, err := w.Create(name)
		check(t, err)
		_, err = io.WriteString(file, text)
		check(t, err)
	}
	check(t, w.Close())
	return out.String()
}

func packed(t testing.TB, format, text string) string {
	var (
		out bytes.Buffer
		w   io.WriteCloser
		err error
	)
	switch format {
	case "gzip":
		w = gzip.NewWriter(&out)
	case "xz":
		w, err = xz.WriterConfig{DictCap: 4096}.NewWriter(&out)
	case "zstd":
		w, err = zstd.NewWriter(&out)
	}
	check(t, err)
	_, err = io.WriteString(w, text)
	check(t, errors.Join(err, w.Close()))
	return out.String()
}

func write(t testing.TB, files tree) string {
	dir := t.TempDir()
	for name, text := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func read(t testing.TB, text string) *Snapshot {
	t.Helper()
	s, err := Read(t.Context(), strings.NewReader(text), "-")
	check(t, err)
	return s
}

func nodeNames(s *Snapshot) string {
	var names []string
	for _, node := range s.Nodes {
		names = append(names, node.Name)
	}
	return strings.Join(names, " ")
}

func TestEveryWrappingGivesTheSameSnapshot(t *testing.T) {
	plain := tarOf(t, mustGather("./case/namespaces/must-gather.local.1/"))
	windows := tree{}
	for name, text := range mustGather("mg/") {
		windows[strings.ReplaceAll(name, "/", `\`)] = text
	}
	archives := tree{
		"tar": plain, "gzip": packed(t, "gzip", plain), "xz": packed(t, "xz", plain), "zstd": packed(t, "zstd", plain),
		"gzip twice": packed(t, "gzip", packed(t, "gzip", plain)), "zip": zipOf(t, mustGather("")), "zip from Windows": zipOf(t, windows),
		"tar.gz in a zip": zipOf(t, tree{"case/mg.tar.gz": packed(t, "gzip", plain)}),
		"zip in a tar":    tarOf(t, tree{"mg.zip": zipOf(t, mustGather("/../../"))}),
	}
	snapshots := map[string]*Snapshot{}
	fromPath := func(name, path string) {
		s, err := Read(t.Context(), nil, path)
		check(t, err)
		snapshots[name] = s
	}
	for name, archive := range archives {
		snapshots[name+" on stdin"] = read(t, archive)
		fromPath(name, filepath.Join(write(t, tree{"download": archive}), "download"))
	}
	fromPath("folder", write(t, mustGather("deep/down/")))
	fromPath("archive in a folder", write(t, tree{"mg.tgz": archives["gzip"]}))
	for name, s := range snapshots {
		if nodeNames(s) != "a b" || s.Nodes[0].ResourceVersion != "10" || s.Nodes[0].Status.Phase != "Running" || len(s.Pods) != 1 || len(s.Notes) > 0 ||
			s.Form != MustGather || !s.Time.Equal(time.Date(2025, 3, 1, 12, 5, 0, 0, time.UTC)) || s.HasAll("Node") {
			t.Errorf("%s: nodes %q, %d pods, form %s, time %s, notes %q", name, nodeNames(s), len(s.Pods), s.Form, s.Time, s.Notes)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	list := listYAML("List", nodeYAML("a", "1"), nodeYAML("b", "1"))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(list, "\n", "\r\n"))
	check(t, err)
	a, b := `{"kind":"Node","apiVersion":"v1","metadata":{"name":"a"}}`, `{"kind":"Node","apiVersion":"v1","metadata":{"name":"b"}}`
	indented := "kind: List\nitems: # two\n\n  # first\n  - kind: Node\n    metadata:\n      name: 'a' # one\n  -\n    kind: Node\n    metadata: {name: b}\n"
	for name, text := range (tree{
		"BOM": "\xef\xbb\xbf" + list, "PowerShell": utf16, "no final newline": strings.TrimSpace(list), "by hand": indented,
		"documents":                     "%YAML 1.1\n---\n# none\n---\n" + nodeYAML("a", "1") + "...\n--- # next\n" + nodeYAML("b", "1") + "---\n",
		"appended":                      nodeYAML("a", "1") + listYAML("List", nodeYAML("b", "1")),
		"after a warning":               "Warning: v1 ComponentStatus is deprecated\n" + list,
		"JSON list":                     `{"items":[` + a + "," + b + `],"kind":"List"}`,
		"JSON lines":                    a + "\n" + b,
		"JSON array":                    "[" + a + "," + b + "]",
		"flow style":                    "{kind: List, items: [{kind: Node, metadata: {name: a}}, " + b + "]}",
		"raw list, without kinds":       `{"items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}],"kind":"NodeList","apiVersion":"v1"}`,
		"a Node of another group":       list + "---\napiVersion: config.openshift.io/v1\nkind: Node\nmetadata:\n  name: cluster\n",
		"a line longer than the buffer": strings.Replace(list, "phase: Running", "phase: "+strings.Repeat("x", 3*readBuffer), 1),
		"anchors across members":        "kind: List\nitems:\n- kind: Node\n  metadata:\n    name: a\n  spec: &same\n    unschedulable: true\n- kind: Node\n  metadata:\n    name: b\n  spec: *same\n",
	}) {
		if s := read(t, text); nodeNames(s) != "a b" || s.Damaged {
			t.Errorf("%s: nodes %q, notes %q", name, nodeNames(s), s.Notes)
		}
	}
}

func TestDamageIsANote(t *testing.T) {
	const nodes = "cluster-scoped-resources/core/nodes/"
	for name, c := range map[string]struct{ text, note string }{
		"bad YAML":     {"kind: Node\nmetadata:\n  name: b\nspec: [\"TOPSECRET", "Node b"},
		"bad time":     {"kind: Node\nmetadata:\n  name: b\n  creationTimestamp: TOPSECRET\n", "Node b"},
		"bad JSON":     {`{"kind":"Node","metadata":{"name":"b"`, "bad JSON"},
		"binary":       {"\x00\x01\x02TOPSECRET", "b.yaml"},
		"huge object":  {"kind: Node\nx: " + strings.Repeat("x", maxObjectSize), "larger than 8 MiB"},
		"huge JSON":    {`{"x":"` + strings.Repeat("x", maxObjectSize), "larger than 8 MiB"},
		"deep nesting": {"kind: Node\nmetadata:\n  name: b\nspec: " + strings.Repeat("[", 20000), "Node b"},
		"many layers":  {packed(t, "gzip", packed(t, "gzip", tarOf(t, tree{"1.tar": tarOf(t, tree{"2.tar": tarOf(t, tree{"3.tar": tarOf(t, tree{"4.tar": "x"})})})}))), "layers"},
	} {
		s := read(t, tarOf(t, tree{nodes + "a.yaml": nodeYAML("a", "1"), nodes + "b.yaml": c.text, nodes + "c.yaml": nodeYAML("c", "1")}))
		if notes := strings.Join(s.Notes, "\n"); nodeNames(s) != "a c" || !strings.Contains(notes, c.note) || strings.Contains(notes, "TOPSECRET") {
			t.Errorf("%s: nodes %q, notes %q", name, nodeNames(s), notes)
		}
	}
}

func TestAnArchiveThatBreaksOffGivesWhatCameBefore(t *testing.T) {
	var noise strings.Builder
	for i := range 20000 {
		fmt.Fprintln(&noise, i*i)
	}
	for _, format := range []string{"gzip", "xz"} {
		whole := packed(t, format, tarOf(t, tree{"a.yaml": nodeYAML("a", "1"), "b.log": noise.String(), "c.yaml": nodeYAML("c", "1")}))
		if s := read(t, whole[:len(whole)*3/4]); nodeNames(s) != "a" || !strings.Contains(fmt.Sprint(s.Notes), "breaks off") {
			t.Errorf("%s: nodes %q, notes %q", format, nodeNames(s), s.Notes)
		}
	}
}

func TestDamageThatStillParsesIsNoted(t *testing.T) {
	archive := packed(t, "gzip", tarOf(t, mustGather("")))
	flipped := []byte(archive)
	flipped[len(flipped)-5]++ // The checksum's last byte.
	cutNode, _, _ := strings.Cut(nodeYAML("c", "1"), "status:")
	dir := write(t, tree{
		"whole.tgz": archive, "flipped.tgz": string(flipped), "short.tgz": archive[:len(archive)-4],
		"cut/cluster-scoped-resources/core/nodes/c.yaml": cutNode,
	})
	check(t, os.Mkdir(filepath.Join(dir, "empty"), 0o755))
	for name, want := range map[string]string{
		"whole.tgz": "", "flipped.tgz": "checksum", "short.tgz": "short.tgz", "cut": "before the status of Node c", "empty": "no file to read",
	} {
		s, err := Read(t.Context(), strings.NewReader(nodeYAML("z", "1")), "-", filepath.Join(dir, name))
		check(t, err)
		if s.Damaged != (want != "") || !strings.Contains(fmt.Sprint(s.Notes), want) {
			t.Errorf("%s: damaged is %v, with the notes %q", name, s.Damaged, s.Notes)
		}
	}
}

func TestASavedListThatBreaksOffIsNoted(t *testing.T) {
	whole := listYAML("List", nodeYAML("a", "1"), nodeYAML("b", "1"))
	if s := read(t, whole); s.Damaged {
		t.Errorf("a whole list gives notes: %q", s.Notes)
	}
	s := read(t, whole[:strings.LastIndex(whole, "  status:")])
	if !s.Damaged || !strings.Contains(strings.Join(s.Notes, ""), "breaks off") || nodeNames(s) != "a b" {
		t.Errorf("nodes %q, notes %q", nodeNames(s), s.Notes)
	}
}

func TestFoldersAboveADumpMayBeNamedAsAMustGathersAre(t *testing.T) {
	s := read(t, tarOf(t, tree{
		"namespaces/case/saved/nodes.yaml":       nodeYAML("a", "1"),
		"cluster-scoped-resources/old/node.yaml": nodeYAML("b", "1"),
		"namespaces/insights/config/node/c.json": `{"metadata":{"name":"c"}}`,
	}))
	if got := nodeNames(s); got != "a b c" {
		t.Errorf("nodes %q", got)
	}
}

func TestASideFolderIsToldByWhatLiesBesideIt(t *testing.T) {
	insights := tree{"config/node/a.json": `{"metadata":{"name":"a"}}`, "config/node/b.json": `{"metadata":{"name":"b"}}`}
	for name, c := range map[string]struct {
		files tree
		form  Form
	}{
		"a must-gather":        {mustGather("case/insights-data/mg/"), MustGather},
		"a packed must-gather": {tree{"case/insights-data/mg.tar.gz": packed(t, "gzip", tarOf(t, mustGather("")))}, MustGather},
		"an Insights archive":  {tree{"insights-data/insights.tar.gz": packed(t, "gzip", tarOf(t, insights))}, Insights},
		"saved objects":        {tree{"case/etcd_info/nodes.yaml": listYAML("List", nodeYAML("a", "1"), nodeYAML("b", "1"))}, Files},
		"a side folder that comes before the rest": {tree{
			"mg/audit_logs/old.yaml":                      nodeYAML("stale", "1"),
			"mg/cluster-scoped-resources/core/nodes.yaml": listYAML("NodeList", nodeYAML("a", "1"), nodeYAML("b", "1")),
		}, MustGather},
	} {
		folder, err := Read(t.Context(), nil, write(t, c.files))
		check(t, err)
		for wrapping, s := range map[string]*Snapshot{"folder": folder, "tar": read(t, tarOf(t, c.files)), "zip": read(t, zipOf(t, c.files))} {
			if nodeNames(s) != "a b" || s.Form != c.form || len(s.Notes) > 0 || name == "a must-gather" && s.TimeInferred {
				t.Errorf("%s in a %s: nodes %q, form %s, time %s, notes %q", name, wrapping, nodeNames(s), s.Form, s.Time, s.Notes)
			}
		}
	}
}

func TestAFileNameCannotSteerTheTerminal(t *testing.T) {
	_, err := Read(t.Context(), strings.NewReader(tarOf(t, tree{"\x1b[2J.json": `{"kind":`})), "-")
	if err == nil || !strings.Contains(err.Error(), "bad JSON") || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("%q", err)
	}
}

func TestAMisspeltKindIsNoted(t *testing.T) {
	if s := read(t, nodeYAML("a", "1")+"---\nkind: node\nmetadata:\n  name: b\n"); !strings.Contains(fmt.Sprint(s.Notes), "passed over: node") {
		t.Errorf("notes %q", s.Notes)
	}
}

func TestAnItemWithoutAKindIsNoted(t *testing.T) {
	s := read(t, listYAML("List", nodeYAML("a", "1"), strings.Replace(nodeYAML("b", "1"), "kind: Node\n", "", 1)))
	if nodeNames(s) != "a" || !strings.Contains(fmt.Sprint(s.Notes), "has no kind") {
		t.Errorf("nodes %q, notes %q", nodeNames(s), s.Notes)
	}
}

func TestNothingToDiagnoseIsAnError(t *testing.T) {
	for _, path := range []string{t.TempDir(), write(t, tree{"a.yaml": "kind: Deployment\nmetadata:\n  name: a\n"}), "absent"} {
		if _, err := Read(t.Context(), nil, path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: %v", path, err)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Read(ended, nil, write(t, mustGather(""))); !errors.Is(err, context.Canceled) {
		t.Errorf("after an interrupt: %v", err)
	}
}

func TestInsightsGoesByPaths(t *testing.T) {
	s := read(t, packed(t, "gzip", tarOf(t, tree{
		"config/node/a.example.com.json": `{"metadata":{"name":"a.example.com"}}`,
		"config/node/logs/a.log":         "kubelet",
		"config/proxy.json":              `{"metadata":{"name":"cluster"},"spec":{"trustedCA":{"name":"ca"}}}`,
		"config/clusteroperator/operator.openshift.io/dns/default.json": `{"apiVersion":"operator.openshift.io/v1","kind":"DNS","name":"default"}`,
		"config/configmaps/openshift-config/ca/ca-bundle.crt":           "-----BEGIN CERTIFICATE-----\nANONYMIZED\n-----END CERTIFICATE-----\n",
		"config/certificatesigningrequests/csr-1.json":                  `{"ObjectMeta":{"name":"csr-1"},"Spec":{"Username":"system:node:a","Request":{}}}`,
		"events/openshift-machine-api.json":                             `{"items":[{"lastTimestamp":"2025-03-01T12:00:00Z","reason":"FailedCreate"}]}`,
	})))
	if s.Form != Insights || nodeNames(s) != "a.example.com" || len(s.Requests) != 1 || s.Requests[0].Name != "csr-1" || len(s.Events) != 1 ||
		len(s.References) != 1 || len(s.Notes) > 0 || !s.TimeInferred || s.Time.Year() != 2025 {
		t.Fatalf("%+v", s)
	}
	if problems := refcheck.Check(t.Context(), s, s.Time, s.References...); len(problems) > 0 {
		t.Errorf("an anonymised certificate was judged: %v", problems)
	}
}

func TestOldRenderedConfigsAreNamedButNotParsed(t *testing.T) {
	text := "kind: Node\nmetadata:\n  name: a\n  annotations:\n    machineconfiguration.openshift.io/currentConfig: rendered-worker-00\n"
	for i := range 30 {
		text += fmt.Sprintf("---\nkind: MachineConfig\nmetadata:\n  name: rendered-worker-%02d\n  creationTimestamp: \"20%02d-01-01T00:00:00Z\"\nspec:\n  fips: true\n", i, i)
	}
	s := read(t, text)
	if len(s.Configs) != 30 || !s.Config("rendered-worker-00").Spec.FIPS || s.Config("rendered-worker-01").Spec.FIPS || !s.Config("rendered-worker-29").Spec.FIPS {
		t.Errorf("%+v", s.Configs)
	}
}

func FuzzRead(f *testing.F) {
	plain := tarOf(f, mustGather(""))
	for _, seed := range []string{
		plain, packed(f, "gzip", plain), packed(f, "xz", plain), packed(f, "zstd", plain), zipOf(f, mustGather("")),
		listYAML("List", nodeYAML("a", "1"), podYAML("p", "a")), `{"items":[{"metadata":{"name":"a"}}],"kind":"NodeList"}`,
	} {
		f.Add("dump/objects.yaml", []byte(seed))
	}
	f.Add("machine_config_ondisk/a/bootstrapconfigdiff", []byte("- x\n\"path\": \"/a\""))
	f.Add("machine-config-server-x/current.log", []byte("2025-03-01T12:00:00Z not found\n"))
	f.Add("config/certificatesigningrequests/a.json", []byte(`{"ObjectMeta":{"name":"a"}}`))
	f.Fuzz(func(t *testing.T, name string, data []byte) {
		// The bytes are tried as a whole dump, and as one file of that name inside a sound one.
		inputs := []string{string(data)}
		if !strings.Contains(name, "\x00") && !strings.HasSuffix(name, "/") && name != "" {
			inputs = append(inputs, tarOf(t, tree{name: string(data)}))
		}
		for _, input := range inputs {
			s, err := Read(t.Context(), strings.NewReader(input), "-")
			if err != nil {
				continue
			}
			for i := range s.Nodes {
				if s.Nodes[i].Name == "" || s.Node(s.Nodes[i].Name) == nil {
					t.Errorf("node %q cannot be found by its name", s.Nodes[i].Name)
				}
			}
		}
	})
}
