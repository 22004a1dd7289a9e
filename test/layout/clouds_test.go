package layout

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A scheme without a descriptor would give provider IDs that nothing can open, and the reverse an agent that cannot tell its own.
func TestTheAgentAndTheControllerKnowTheSameClouds(t *testing.T) {
	scheme := regexp.MustCompile(`(?m)^.*/machine/providerid/\w+id$`)
	described := slices.Sorted(slices.Values(scheme.FindAllString(goList(t, "-deps", "./internal/machine/cloud/clouds"), -1)))
	for _, program := range []string{"./cmd/nodetend-agent", "./cmd/nodetend"} {
		if linked := slices.Sorted(slices.Values(scheme.FindAllString(goList(t, "-deps", program), -1))); len(linked) == 0 || !slices.Equal(linked, described) {
			t.Errorf("%s links %v, and there are descriptors for %v", program, linked, described)
		}
	}
}

func TestCloudNeutralPackagesNameNoCloud(t *testing.T) {
	name := regexp.MustCompile(`(?i:openstack|compute engine|\b(nova|cinder|gce|gcp|aws))|GCE|GCP[^a-z]|AWS`)
	files := goList(t, "-f", `{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`, "./internal/controller/machine/...", "./internal/kube/...",
		"./internal/machine/cloud", "./internal/machine/cloud/access", "./internal/machine/providerid", "./internal/cli/machinecmd", "./internal/cli/controllercmd")
	for file := range strings.Lines(files) {
		if file = strings.TrimSpace(file); file == "" {
			continue
		}
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if found := name.Find(text); found != nil {
			t.Errorf("%s names %s; put what differs between clouds in cloud.Descriptor", file, found)
		}
	}
}
