package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/nodetend/nodetend/internal/machineconfig/kustomize" // The example is a kustomization.
	"github.com/nodetend/nodetend/internal/machineconfig/load"
	"github.com/nodetend/nodetend/test/manual"
)

func readManifests(dir string) []*load.Manifest {
	return load.Options{Cluster: true}.Read([]string{dir}, nil).Manifests
}

// It runs alone, since its node starts as a worker.
func TestExampleRepositorysPipelineWorks(t *testing.T) {
	const banner, inotify = "/etc/motd.d/edge", "/etc/sysctl.d/90-edge-inotify.conf"
	repo, n := t.TempDir(), newNode(t, "edge-0", map[string]string{"node-role.kubernetes.io/edge": ""})
	must(t, os.CopyFS(repo, os.DirFS("../../examples/gitops")))
	(&pool{t: t, name: "worker", nodes: []*node{n.join()}}).awaitUpdated()
	t.Cleanup(func() {
		for _, m := range readManifests("../../examples/gitops/clusters/staging") {
			remove(t, &m.Unstructured, m.GetNamespace(), m.GetName())
		}
	})
	edit := func(path, old, with string) {
		text, err := os.ReadFile(filepath.Join(repo, path))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(repo, path), []byte(strings.Replace(string(text), old, with, 1)), 0o644))
	}
	pipeline := func(previewed ...string) {
		t.Helper()
		must(t, contains(shell(t, repo, "export TIMEOUT=2m\n"+manual.Blocks(t, "examples/gitops/README.md", "sh")[0]), previewed...))
	}

	pipeline("errors: 0, warnings: 0", "| `edge` | new | 1 | 0 | 0 |", "On edge-0, joining from pool worker", banner, "+fs.inotify.max_user_instances = 1024")
	must(t, n.has(banner, "This node is managed from Git. Edits are undone.\n"))
	must(t, n.has(inotify, "fs.inotify.max_user_instances = 1024\n"))

	edit("base/banner.txt", "Git", "a repository")
	pipeline("| `edge` | rolls out | 1 | 0 | 0 |", "modify  FileSource edge-banner", banner+": contents not shown")
	must(t, n.has(banner, "This node is managed from a repository. Edits are undone.\n"))
	must(t, contains(shell(t, repo, "./pipeline preview staging"), "### nodetend: no node changes"))

	edit("base/inotify.yaml", "1024", "8192")
	page := openPage(t, "docs/gitops.md")
	page.dir = repo
	page.follow()
	openPage(t, "docs/hostconfig.md").follow()
	must(t, n.has(inotify, "fs.inotify.max_user_instances = 8192\n"))

	edit("base/kustomization.yaml", "  - inotify.yaml\n", "")
	must(t, contains(shell(t, repo, "./pipeline preview staging"), "remove  HostConfig 50-edge-inotify", "-fs.inotify.max_user_instances = 8192"))
	edit("base/banner.yaml", "pools: [edge]", "pools: [edge]\n  mode: 644")
	must(t, contains(shell(t, repo, "! ./pipeline lint"), "base/banner.yaml:8: error: FileSource edge-banner: spec.mode"))
}
