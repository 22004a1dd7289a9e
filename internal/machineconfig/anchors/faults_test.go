package anchors_test

import (
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"github.com/nodetend/nodetend/internal/host"
	"github.com/nodetend/nodetend/internal/machineconfig/anchors"
	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

const deb, rh = "/usr/local/share/ca-certificates/", "/etc/pki/ca-trust/source/anchors/"

func files(pairs ...string) *desired.Config {
	config := &desired.Config{Name: "a"}
	for pair := range slices.Chunk(pairs, 2) {
		config.Files = append(config.Files, desired.File{Node: desired.Node{Path: pair[0]}, Mode: 0o644, Contents: content.Of([]byte(pair[1]))})
	}
	return config
}

func newCertificates(t *testing.T) (server, ca, der string) {
	chain, _, err := certutil.GenerateSelfSignedCertKey("example.com", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	first, rest := pem.Decode(chain)
	second, _ := pem.Decode(rest)
	return string(pem.EncodeToMemory(first)), string(rest), string(second.Bytes)
}

// refusedByHost asks the planner of a host that has a program.
func refusedByHost(t *testing.T, program string, config *desired.Config) (paths []string) {
	root := t.TempDir()
	program = filepath.Join(root, program)
	if err := errors.Join(os.MkdirAll(filepath.Dir(program), 0o755), os.WriteFile(program, []byte("#!/bin/sh"), 0o755)); err != nil {
		t.Fatal(err)
	}
	h, err := host.Open(host.Options{Root: root})
	if err != nil {
		t.Fatal(err)
	}
	_, err = h.Plan(t.Context(), config, host.ApplyOptions{Policy: disruption.DefaultPolicy()})
	if refusal, refused := errors.AsType[*host.Refusal](err); refused {
		for _, problem := range refusal.Problems {
			paths = append(paths, problem.Subject)
		}
	} else if err != nil {
		t.Fatal(err)
	}
	return paths
}

func TestItForeseesWhatHostsRefuse(t *testing.T) {
	server, ca, der := newCertificates(t)
	_, other, _ := newCertificates(t)
	linked := files(deb+"a.pem", ca, rh+"a.pem", ca)
	linked.Links = []desired.Link{{Node: desired.Node{Path: deb + "a.crt"}, Target: "a.pem"}}
	for i, c := range []struct {
		config             *desired.Config
		onDebian, onRedHat []string
	}{
		{files(deb+"a.crt", ca, rh+"a.pem", ca), nil, nil},
		{files(deb+"a.crt", ca, deb+"a.pem", ca, rh+"a", der), nil, nil},
		{files(deb+"README", "text", deb+"server.pem", server, "/etc/a.pem", ca), nil, nil},
		{linked, nil, nil},
		{files(deb+"own/a.crt", ca), nil, []string{deb + "own/a.crt"}},
		{files(rh+"a.crt", ca), []string{rh + "a.crt"}, nil},
		{files(deb+"a.pem", ca), []string{deb + "a.pem"}, []string{deb + "a.pem"}},
		{files(deb+"a.CRT", ca, rh+"a.crt", ca), []string{rh + "a.crt", deb + "a.CRT"}, nil},
		{files(deb+"a.crt", der), []string{deb + "a.crt"}, []string{deb + "a.crt"}},
		{files(deb+"a.crt", ca, deb+"all.pem", ca+other, rh+"a", ca), []string{deb + "all.pem"}, []string{deb + "all.pem"}},
	} {
		check := func(os string, want []string) {
			store, _ := anchors.StoreOf([]string{os})
			var got []string
			for _, fault := range store.PassesOver(c.config, nil) {
				got = append(got, fault.Path)
			}
			refused := refusedByHost(t, store.Program, c.config)
			if slices.Sort(got); !slices.Equal(got, want) || !slices.Equal(slices.Sorted(slices.Values(refused)), want) {
				t.Errorf("case %d with %s: foresaw %q, the host refuses %q, want %q", i, store.Program, got, refused, want)
			}
		}
		check("debian", c.onDebian)
		check("rhel", c.onRedHat)
	}
}

func TestMisnamedIsCertainOnlyOfWhatItSees(t *testing.T) {
	_, ca, der := newCertificates(t)
	const since = " would not be trusted, since update-ca-certificates reads only /usr/local/share/ca-certificates/*.crt in PEM; "
	indirect := map[string]string{deb + "far.pem": "https://example.com/a", deb + "far.crt": "https://example.com/b"}
	for config, want := range map[*desired.Config][]anchors.Fault{
		files(deb+"a.pem", ca):                    {{Path: deb + "a.pem", Why: "its CA" + since + "name it a.crt", Certain: true}},
		files(deb+"a.cer", der):                   {{Path: deb + "a.cer", Why: "its CA" + since + "convert it with `openssl x509 -inform der`, and name it a.crt", Certain: true}},
		files(deb+"a", ca, rh+"a", ca):            {{Path: deb + "a", Why: "its CA" + since + "name it a.crt", Certain: false}},
		files(deb+"a.pem", ca, deb+"far.crt", ""): {{Path: deb + "a.pem", Why: "its CA" + since + "name it a.crt", Certain: false}},
		files(deb+"far.pem", ""):                  {{Path: deb + "far.pem", Why: "a CA in it" + since + "name it far.crt", Certain: false}},
		files(deb+"far.crt", "", rh+"a.pem", ca):  nil,
	} {
		if got := anchors.Misnamed(config, indirect); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
