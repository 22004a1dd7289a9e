package preview

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"
)

func TestPreviewForeseesACAThatNodesWouldNotTrust(t *testing.T) {
	chain, _, err := certutil.GenerateSelfSignedCertKey("example.com", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	const deb, rh = "/usr/local/share/ca-certificates/own", "/etc/pki/ca-trust/source/anchors/own"
	ca := func(name, path string) string {
		return strings.Replace(fileConfig(name, path), "data:,new", "data:,"+url.PathEscape(string(chain)), 1)
	}
	source := strings.Replace(fileSource(fromSecret), "/etc/keys", deb+".pem", 1)
	const cure = ": its CA would not be trusted, since update-ca-certificates reads only /usr/local/share/ca-certificates/*.crt in PEM; "
	for i, c := range []struct {
		has []string
		change
		refusals, note string
	}{
		{nil, change{input: []string{ca("x", deb+".pem")}}, "a, b would refuse " + deb + ".pem of MachineConfig x" + cure + "name it own.crt", ""},
		{nil, change{input: []string{ca("x", rh+".crt")}}, "a would refuse " + rh + ".crt of MachineConfig x" + cure + "put it there", ""},
		{nil, change{input: []string{ca("x", deb+".crt")}},
			"b would refuse " + deb + ".crt of MachineConfig x: its CA would not be trusted, since update-ca-trust reads only /etc/pki/ca-trust/source/anchors/*; put it there", ""},
		{nil, change{input: []string{ca("x", deb+".crt"), ca("z", rh+".pem")}}, "", ""},
		{[]string{ca("x", deb+".pem")}, change{input: []string{fileConfig("z", "/a")}}, "", ""},
		{nil, change{input: []string{source}, secrets: secrets(chain)}, "a, b would refuse " + deb + ".pem of MachineConfig 99-worker-generated-file-keys" + cure + "name it own.crt", ""},
		{nil, change{input: []string{source}}, "", "a node may refuse " + deb + ".pem: a CA in it would not be trusted"},
	} {
		now := settled(t, c.has...)
		for _, node := range now.Nodes {
			if node.Name == "b" {
				node.Object.Status.NodeInfo.OSImage = "Rocky Linux 9.5 (Blue Onyx)"
			}
		}
		result, _ := c.on(t, now)
		refusals, notes := fmt.Sprint(result.Pools[0].Refusals), strings.Join(result.Pools[0].Notes, "\n")
		if refusals != "["+c.refusals+"]" || !strings.Contains(notes, c.note) || c.note == "" && strings.Contains(notes, "may refuse") {
			t.Errorf("case %d: got %s and the notes %q, want %s and %q", i, refusals, notes, c.refusals, c.note)
		}
	}
}

func TestPreviewNamesTheRuntimeThatACARestarts(t *testing.T) {
	now := settled(t)
	for _, node := range now.Nodes {
		node.Object.Status.NodeInfo.KubeletVersion = "v1.34.1+k3s1"
	}
	result, _ := change{input: []string{fileConfig("x", "/usr/local/share/ca-certificates/own.crt")}}.on(t, now)
	var restarted []string
	for _, action := range result.Pools[0].Actions {
		if action.IfRunning {
			restarted = append(restarted, action.Unit)
		}
	}
	if got := strings.Join(restarted, " "); got != "k3s-agent.service k3s.service" {
		t.Errorf("it restarts %q", got)
	}
}
