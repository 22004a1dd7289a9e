//go:build linux

package hostcmd

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// saved writes a config file.
func saved(t testing.TB, name, text string) string {
	name = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return name
}

// storage writes an Ignition config with these members of its storage.
func storage(t testing.TB, members string) string {
	return saved(t, "config.ign", `{"ignition":{"version":"3.2.0"},"storage":{`+members+`}}`)
}

func TestAnEntryWithoutContentsKeepsThoseOfTheHost(t *testing.T) {
	for name, config := range map[string]string{
		"overwrite: false": storage(t, `"files":[{"path":"/etc/site.conf","mode":384,"overwrite":false}]`),
		"only a mode":      storage(t, `"files":[{"path":"/etc/site.conf","mode":384}]`),
		"Ignition 2":       saved(t, "old.ign", `{"ignition":{"version":"2.2.0"},"storage":{"files":[{"filesystem":"root","path":"/etc/site.conf","mode":384,"overwrite":false}]}}`),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t)
			f.write("/etc/site.conf", "keep\n")
			log, err := os.OpenFile(f.root+"/etc/site.conf", os.O_WRONLY|os.O_APPEND, 0)
			f.must(err)
			defer log.Close()
			f.run(0, "apply", "-f", config)
			_, err = log.WriteString("written on\n")
			f.must(err)
			f.run(0, "verify")
			contains(t, f.tree()["/etc/site.conf"], "-rw------- ", " keep\nwritten on\n")
			f.run(0, "release")
			contains(t, f.tree()["/etc/site.conf"], "-rw-r--r-- ", " keep\nwritten on\n")
		})
	}
}

func TestAnEmptySourceBlanksNothing(t *testing.T) {
	source := func(url string) string {
		return storage(t, `"files":[{"path":"/etc/site.conf","contents":{"source":"`+url+`"}}]`)
	}
	f := newFolder(t)
	f.write("/etc/site.conf", "keep\n")
	contains(t, f.run(2, "apply", "-f", source("")), "error:", "/etc/site.conf", "data:,")
	contains(t, f.read("/etc/site.conf"), "keep")
	f.run(0, "apply", "-f", source("data:,ours"))
	f.run(2, "apply", "-f", source(""))
	f.run(0, "apply", "-f", source("data:,"))
	f.run(0, "apply", "-f", source(""))

	// The way back to it stays open.
	f.run(0, "apply", "-f", source("data:,ours"))
	if f.run(0, "rollback"); f.read("/etc/site.conf") != "" {
		t.Error("the file is not empty")
	}
}

func TestTheHostKeepsItsDisruptionPolicy(t *testing.T) {
	policy := func(unit string) string {
		return saved(t, "policy.yaml", fmt.Sprintf(`apiVersion: operator.openshift.io/v1
kind: MachineConfiguration
metadata: {name: cluster}
spec: {nodeDisruptionPolicy: {files: [{path: /etc/haproxy, actions: [{type: Reload, reload: {serviceName: %s}}]}]}}`, unit))
	}
	const reload = "reload haproxy.service"
	f := newFolder(t)
	f.run(0, "apply", "-f", ignitionFile(t))
	config := ignitionFile(t, entry{"/etc/haproxy/cfg", "a", 0o644})
	f.run(0, "apply", "-f", config, "-f", policy("typo.service"))
	contains(t, f.run(0, "apply", "-f", config, "-f", policy("haproxy.service")), "generation 2: no changes")
	f.write("/etc/haproxy/cfg", "edit")
	contains(t, f.run(0, "verify", "--repair"), reload)
	f.write("/etc/haproxy/cfg", "edit")
	contains(t, f.run(0, "verify", "--repair", "--policy", policy("other.service")), "reload other.service")
	// The first generation has no policy, and the second is then no longer in place.
	contains(t, f.run(0, "rollback", "1"), reload)
	contains(t, f.run(0, "rollback", "2"), reload)
	contains(t, f.run(0, "release"), reload)
}

func TestADiffShowsNothingOfAPrivateFolder(t *testing.T) {
	f := newFolder(t)
	f.write("/root/.docker/config.json", "hunter1")
	f.must(os.Chmod(f.root+"/root", 0o700))
	f.must(os.Symlink("root/.docker", f.root+"/docker"))
	for _, members := range []string{
		`"files":[{"path":"/root/.docker/config.json","contents":{"source":"data:,hunter2"}}]`,
		`"files":[{"path":"/docker/config.json","append":[{"source":"data:,hunter2"}]}]`,
		`"files":[{"path":"/root/.docker/config.json","contents":{"source":"data:,"}}],"directories":[{"path":"/root","mode":493}]`,
		`"files":[{"path":"/new/a/b","contents":{"source":"data:,hunter2"}}],"directories":[{"path":"/new","mode":488}]`,
	} {
		for _, format := range []string{"text", "json"} {
			if said := f.run(0, "plan", "--diff", "-o", format, "-f", storage(t, members)); strings.Contains(said, "hunter") || !strings.Contains(said, "closed to other users") {
				t.Errorf("%s prints:\n%s", members, said)
			}
		}
	}
}

func TestADiffCannotSteerTheTerminal(t *testing.T) {
	const hostile = "\a\x1b\r\u009b\u0085\u202e\u2066"
	f := newFolder(t)
	f.write("/etc/a\u202eb", "old"+hostile)
	config := ignitionFile(t, entry{"/etc/a\u202eb", "\tnew é" + hostile, 0o644})
	for _, format := range []string{"text", "json"} {
		if said := f.run(0, "plan", "--diff", "-o", format, "-f", config); strings.ContainsAny(said, hostile) || !strings.Contains(said, "new é") {
			t.Errorf("it prints %q", said)
		}
	}
}

func TestWhatTheQuarantineDropsIsReported(t *testing.T) {
	f := newFolder(t)
	f.run(0, "apply", "-f", ignitionFile(t, entry{"/etc/x", "ours", 0o644}))
	for i := range 10 {
		f.write("/etc/x", fmt.Sprint(i))
		if said := f.run(0, "verify", "--repair"); strings.Contains(said, "dropped") {
			t.Fatal(said)
		}
	}
	f.write("/etc/x", "one more")
	contains(t, f.run(0, "verify", "--repair"), "dropped quarantine entry 1 ", "/etc/x")
	f.write("/etc/x", "and another")
	contains(t, f.run(0, "apply", "-o", "json", "-f", ignitionFile(t)), `"dropped"`, `"id": 2,`)
}

func TestAChangeOfModeIsKeptWithoutContents(t *testing.T) {
	f, files := newFolder(t), manyFiles(220, "a")
	f.run(0, "apply", "-f", ignitionFile(t, files...))
	f.write(files[0].path, "a night's work")
	f.run(0, "verify", "--repair")
	for range 2 {
		for _, file := range files {
			f.must(os.Chmod(f.root+file.path, 0o600))
		}
		f.run(0, "verify", "--repair")
	}
	contains(t, f.run(0, "quarantine", "show", "1"), "a night's work")
	if copies, _ := filepath.Glob(f.root + "/var/lib/nodetend/quarantine/*[0-9]"); len(copies) != 1 {
		t.Errorf("the quarantine has %d copies", len(copies))
	}
	contains(t, f.run(0, "quarantine", "show", files[1].path), "mode 0600")
	f.run(0, "quarantine", "restore", files[1].path)
	contains(t, f.tree()[files[1].path], "-rw------- ", files[1].contents)
}

func TestAMistakenKeyTakesNothingOffTheHost(t *testing.T) {
	const entry = `{"path":"/etc/site.conf","contents":{"source":"data:,ours"}}`
	for key, members := range map[string]string{
		"storage.file":     `"file":[` + entry + `]`,
		"files[0].content": `"files":[{"path":"/etc/site.conf","content":{"source":"data:,ours"}}]`,
		"files[0].source":  `"files":[{"path":"/etc/site.conf","source":"data:,ours"}]`,
		"is repeated":      `"files":[` + entry + `],"files":[]`,
	} {
		f := newFolder(t)
		f.run(0, "apply", "-f", storage(t, `"files":[`+entry+`]`))
		for _, verb := range []string{"plan", "apply"} {
			contains(t, f.run(2, verb, "-f", storage(t, members)), "would lose", "/etc/site.conf", key)
		}
		if got := f.read("/etc/site.conf"); got != "ours" {
			t.Errorf("%s left %q", key, got)
		}
	}

	// A slip stops no change that loses nothing, and a key that means nothing stops no removal.
	f := newFolder(t)
	for _, text := range []string{"one", "two"} {
		status, _, stderr := f.try("apply", "-f", storage(t, `"files":[{"path":"/etc/a","mdoe":420,"contents":{"source":"data:,`+text+`"}}]`))
		if status != 0 || !strings.Contains(stderr, "did you mean") {
			t.Errorf("status %d, and %q", status, stderr)
		}
	}
	contains(t, f.run(0, "apply", "-f", storage(t, `"remark":"all gone"`)), "remove")
}

func TestAModeThatOpensAPrivateFileIsNamed(t *testing.T) {
	const warning = "/etc/site.conf becomes readable by every user: its mode goes from 0640 to 0644"
	f := newFolder(t)
	f.write("/etc/site.conf", "private")
	f.must(os.Chmod(f.root+"/etc/site.conf", 0o640))
	_, _, said := f.try("plan", "-f", ignitionFile(t, entry{"/etc/site.conf", "new", 0o644}))
	contains(t, said, warning)
	if _, _, said = f.try("plan", "-f", ignitionFile(t, entry{"/etc/site.conf", "new", 0o600})); strings.Contains(said, "readable") {
		t.Error(said)
	}
}

func TestAMisspeltRoleOrDistributionTakesNothingOffTheHost(t *testing.T) {
	configs := func(role, distribution string) string {
		return saved(t, "configs.yaml", fmt.Sprintf(`apiVersion: nodetend.io/v1alpha1
kind: HostConfig
metadata: {name: a, labels: {machineconfiguration.openshift.io/role: %s}}
spec: {when: {os: [%s]}, config: {ignition: {version: 3.5.0}, storage: {files: [{path: /etc/a, contents: {inline: ours}}]}}}
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: b, labels: {machineconfiguration.openshift.io/role: worker}}
spec: {config: {ignition: {version: 3.5.0}}}`, role, distribution))
	}
	for _, c := range []struct{ role, distribution, meant string }{
		{"wroker", "debian", "worker"}, {"worker", "debain", "debian"}, {"worker2", "debian", ""}, {"worker", "sled", ""},
	} {
		f := newFolder(t)
		f.write("/etc/os-release", "ID=debian\n")
		f.run(0, "apply", "-f", configs("worker", "debian"))
		if next := configs(c.role, c.distribution); c.meant == "" {
			contains(t, f.run(0, "apply", "--pool", "worker", "-f", next), "remove", "/etc/a")
		} else {
			contains(t, f.run(2, "apply", "--pool", "worker", "-f", next), "would lose /etc/a", fmt.Sprintf("did you mean %q", c.meant))
		}
	}
}
