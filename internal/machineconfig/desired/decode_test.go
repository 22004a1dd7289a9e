package desired

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/ignition"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/test/corpus"
	"github.com/nodetend/nodetend/test/disktest"
)

func rendered(version, members string) *mcfgv1.MachineConfig {
	mc := &mcfgv1.MachineConfig{}
	mc.Name, mc.Annotations = "r", map[string]string{provenance.Key: provenance.Map{"/a": "50-a", "spec.fips": "99-fips", provenance.Dropin("u.service", "d.conf"): "60-d"}.Annotation()}
	mc.Spec.Config.Raw = fmt.Appendf(nil, `{"ignition":{"version":%q},%s}`, version, members)
	return mc
}

func oneFile(t *testing.T, contents string, sources Sources) (File, error) {
	c, err := Decode(t.Context(), rendered("3.5.0", `"storage":{"files":[{"path":"/a","contents":`+contents+`}]}`), sources)
	if err != nil {
		return File{}, err
	}
	return c.Files[0], nil
}

func TestEverythingIsDecoded(t *testing.T) {
	mc := rendered("3.4.0", `"kernelArguments":{"shouldExist":["d"]},"storage":{"disks":[{"device":"/dev/x"}],"files":[
			{"path":"/a","user":{"name":"ops"},"group":{"id":0},"contents":{"compression":"gzip","source":"data:;base64,H4sIAAAAAAAAA6sAAIMW3IwBAAAA"},"append":[{"source":"data:,1+"},{"source":"data:,%32"}]},
			{"path":"/b","mode":0,"overwrite":true,"append":[{"source":"data:,more"}]},{"path":"/c","overwrite":true},
			{"path":"/slip","overwrite":true,"contents":{"source":""}},{"path":"/kept","mode":384,"overwrite":false,"contents":{"source":""}}],
			"directories":[{"path":"/d","mode":1023},{"path":"/e"}],"links":[{"path":"/l","target":"a","hard":true}]},
		"systemd":{"units":[{"name":"u.service","enabled":false,"dropins":[{"name":"d.conf","contents":"[Unit]"}]}]},
		"passwd":{"users":[{"name":"core","sshAuthorizedKeys":["k1\r\nk2 me\n"],"groups":["wheel"]},{"name":"old","shouldExist":false}],"groups":[{"name":"g","gid":9}]}`)
	mc.Spec.KernelArguments, mc.Spec.FIPS, mc.Spec.KernelType = []string{` a  b="x y"`, "", "c\n"}, true, "default"
	got, err := Decode(t.Context(), mc, Sources{})
	if err != nil {
		t.Fatal(err)
	}
	for i := range got.Unsupported {
		got.Unsupported[i].Reason = ""
	}
	want := &Config{
		Name: "r",
		Files: []File{
			{Node: Node{Path: "/a", User: Account{Name: "ops"}, Group: Account{ID: new(0)}, Origin: "50-a"}, Mode: 0o644, DefaultMode: true, Contents: content.Of([]byte("x")), Append: content.Of([]byte("1+2"))},
			{Node: Node{Path: "/b"}, OnOriginal: true, Append: content.Of([]byte("more"))},
			{Node: Node{Path: "/c"}, Mode: 0o644, OnOriginal: true, KeepMode: true},
			{Node: Node{Path: "/slip"}, Mode: 0o644, DefaultMode: true, EmptySource: true},
			{Node: Node{Path: "/kept"}, Mode: 0o600, OnOriginal: true},
		},
		Directories:     []Directory{{Node{Path: "/d"}, 0o777 | fs.ModeSticky, false}, {Node{Path: "/e"}, 0o755, true}},
		Links:           []Link{{Node{Path: "/l"}, "a", true}},
		Units:           []Unit{{Name: "u.service", Enabled: new(false), Dropins: []Dropin{{"d.conf", "[Unit]", "60-d"}}}},
		Users:           []User{{Name: "core", SSHKeys: []string{"k1", "k2 me"}, Groups: []string{"wheel"}}},
		Groups:          []Group{{Name: "g", GID: new(9)}},
		KernelArguments: []string{"a", `b="x y"`, "c", "d"},
		Unsupported:     []Unsupported{{Field: "spec.config.passwd.users[old].shouldExist"}, {Field: "spec.fips", Origin: "99-fips"}, {Field: "spec.config.storage.disks"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestIgnition2AsOpenShiftRenderedIt(t *testing.T) {
	got, err := Decode(t.Context(), rendered("2.2.0", `"networkd":{},"storage":{"files":[
		{"filesystem":"root","path":"/a","contents":{"source":"data:,first","verification":{}}},
		{"filesystem":"root","path":"/a","mode":384,"contents":{"source":"data:,last"}}]}`), Sources{})
	if err != nil || len(got.Files) != 1 || disktest.Text(got.Files[0].Contents) != "last" || got.Files[0].Mode != 0o600 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestRealClustersConfigsDecode(t *testing.T) {
	dir := corpus.Dir(t, "clusters")
	paths, _ := filepath.Glob(filepath.Join(dir, "insights-sample/config/machineconfigs/rendered-*.json"))
	more, _ := filepath.Glob(filepath.Join(dir, "*/*/cluster-scoped-resources/machineconfiguration.openshift.io/machineconfigs/*.yaml"))
	parts := 0
	for _, path := range append(paths, more...) {
		var mc mcfgv1.MachineConfig
		if text, err := os.ReadFile(path); err != nil || yaml.Unmarshal(text, &mc) != nil {
			t.Fatalf("%s: %v", path, err)
		}
		got, err := Decode(t.Context(), &mc, Sources{})
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		parts += len(got.Units) + len(got.Files)
	}
	if parts == 0 {
		t.Error("no file or unit was decoded")
	}
}

func TestForgedConfigCannotNameWhatARenderWouldRefuse(t *testing.T) {
	for _, members := range []string{`"storage":{"files":[{"path":"/../x"}]}`, `"systemd":{"units":[{"name":"../../x.service"}]}`, `"passwd":{"users":[{"name":"a\nroot"}]}`} {
		if _, err := Decode(t.Context(), rendered("3.5.0", members), Sources{}); err == nil {
			t.Errorf("%s was accepted", members)
		}
	}
}

func TestRemoteSourceIsOnlyAReference(t *testing.T) {
	sum := fmt.Sprintf("%x", sha256.Sum256(nil))
	file, err := oneFile(t, `{"source":"https://files.invalid/a","compression":"gzip","httpHeaders":[{"name":"token","value":"t"}],
		"verification":{"hash":"sha256-`+strings.ToUpper(sum)+`"}}`, Sources{})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]Part{{Remote: &Remote{"https://files.invalid/a", http.Header{"Token": {"t"}}, "sha256:" + sum, true}}}, file.Parts); diff != "" {
		t.Error(diff)
	}
	if _, err := file.Whole(); !errors.Is(err, ErrRemote) {
		t.Errorf("it passes for an empty file: %v", err)
	}
}

func TestFileSourcesAreResolvedForTheNode(t *testing.T) {
	node := Sources{
		Node: NodeFacts{Name: "n1", Labels: map[string]string{"a.io/zone": "{{ node.name }}"}, Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.1"}}},
		Secret: func(_ context.Context, name string) ([]byte, error) {
			if name != "s1" {
				return nil, fs.ErrPermission
			}
			return []byte("secret"), nil
		},
	}
	template := func(text string) string {
		return `{"source":"` + ignition.TemplatePrefix + ignition.DataURL([]byte(text)) + `"}`
	}
	if file, err := oneFile(t, `{"source":"nodetend:snapshot/s1"}`, node); err != nil || !file.Secret || disktest.Text(file.Contents) != "secret" {
		t.Errorf("%+v, %v", file, err)
	}
	if _, err := oneFile(t, `{"source":"nodetend:snapshot/s2"}`, node); !errors.Is(err, ErrUnavailable) || !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v", err)
	}
	if _, err := oneFile(t, `{"source":"nodetend:snapshot/s1"}`, Sources{}); !strings.Contains(fmt.Sprint(err), "FileSource") {
		t.Errorf("got %v", err)
	}
	file, err := oneFile(t, template(`{{node.name}} {{ node.labels.a.io/zone }} {{ node.addresses.InternalIP }} {{ node.addresses.ExternalIP | default "none" }} {{ .Other }}`), node)
	if want := "n1 {{ node.name }} 10.0.0.1 none {{ .Other }}"; err != nil || disktest.Text(file.Contents) != want {
		t.Errorf("%q, %v", disktest.Text(file.Contents), err)
	}
	if _, err := oneFile(t, template("{{ node.labels.rack }}"), node); errors.Is(err, ErrUnavailable) || !strings.Contains(fmt.Sprint(err), "node.labels.rack, which this node lacks") {
		t.Errorf("got %v", err)
	}
}
