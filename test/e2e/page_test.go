package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nodetend/nodetend/test/manual"
	"github.com/nodetend/nodetend/test/testcluster"
)

// page is a page of the manual, which a test follows as its reader would.
type page struct {
	t    *testing.T
	name string
	// dir is where the commands run. It has each YAML block of the page that begins with a file name, as in "# motd.yaml".
	dir string
	// samples are the console blocks that have yet to be followed.
	samples []string
}

// openPage fails the test at its end unless every console block was followed. It takes pairs of what the page's commands say
// and what to run in its place.
func openPage(t *testing.T, name string, replacements ...string) *page {
	p := &page{t: t, name: name, dir: t.TempDir()}
	for _, block := range manual.Blocks(t, name, "console") {
		p.samples = append(p.samples, strings.NewReplacer(replacements...).Replace(block))
	}
	for _, block := range manual.Blocks(t, name, "yaml") {
		if file := regexp.MustCompile(`^# ([\w-]+\.yaml)\n`).FindStringSubmatch(block); file != nil {
			must(t, os.WriteFile(filepath.Join(p.dir, file[1]), []byte(block), 0o644))
		}
	}
	t.Cleanup(func() {
		if len(p.samples) > 0 && !t.Failed() {
			t.Errorf("%s has samples that no test follows: %q", name, p.samples)
		}
	})
	return p
}

// readsOnly matches the commands that may be repeated until the cluster is as the page shows it.
var readsOnly = regexp.MustCompile(`^(nodetend (status|inventory|history|doctor|plan)|kubectl get) |quarantine (list|show)|--dry-run`)

// follow runs the commands of the next console block. Each must print what the page shows.
func (p *page) follow() {
	p.t.Helper()
	if len(p.samples) == 0 {
		p.t.Fatalf("%s has no further sample", p.name)
	}
	steps := strings.Split("\n"+p.samples[0], "\n$ ")[1:]
	p.samples = p.samples[1:]
	for _, step := range steps {
		command, shown, _ := strings.Cut(step, "\n")
		// The last flag counts, and a test that fails should not take hours.
		if strings.Contains(command, "--timeout") {
			command += " --timeout " + testcluster.WaitTimeout.String()
		}
		check := func() error {
			r := try(p.t, "", "sh", shellArguments(p.t, p.dir, "exec 2>&1; "+command)...)
			return manual.LooksLike(r.stdout, shown)
		}
		if readsOnly.MatchString(command) {
			testcluster.Eventually(p.t, p.name+": "+command, check)
		} else if err := check(); err != nil {
			p.t.Fatalf("%s: %s: %v", p.name, command, err)
		}
	}
}

func shellArguments(t *testing.T, dir, script string) []string {
	const prologue = `cd "$1"; PATH=$2:$3:$PATH; `
	return []string{"-ec", prologue + script, "sh", dir, cluster.Dir, filepath.Dir(testcluster.Program(t, "kubectl"))}
}

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	return run(t, "", "sh", shellArguments(t, dir, script)...)
}
