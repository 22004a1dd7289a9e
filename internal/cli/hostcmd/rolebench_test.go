//go:build linux

package hostcmd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// BenchmarkNodeRole times examples/node-role and its twin in Ansible, each on a scratch folder, twice.
// Both do only the role's work on files. Neither downloads, nor touches a service, a module or a sysctl.
func BenchmarkNodeRole(b *testing.B) {
	if _, err := exec.LookPath("ansible-playbook"); err != nil {
		b.Skip("ansible-playbook is not installed")
	}
	role, r := roleWithoutDownloads(b), race{}
	runs := []string{"first", "rerun"}
	for b.Loop() {
		ours, theirs := livedInDebian(b), livedInDebian(b)
		for _, run := range runs {
			r.time(b, run+"-nodetend", printing(ours.process("apply", "-f", role), map[string]string{"first": "applied", "rerun": "no changes"}[run]))
			r.time(b, run+"-ansible", printing(ansibleRole(theirs), map[string]string{"first": "failed=0", "rerun": "changed=0"}[run]))
			if diff := cmp.Diff(ours.tree(), theirs.tree()); diff != "" {
				b.Fatalf("the playbook is no twin of the role (-nodetend +ansible):\n%s", diff)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, run := range runs {
		report := func(name string) float64 {
			median := slices.Sorted(slices.Values(r[name]))[len(r[name])/2].Seconds() * 1000
			b.ReportMetric(median, name+"-ms")
			return median
		}
		b.ReportMetric(report(run+"-ansible")/report(run+"-nodetend"), run+"-times-faster")
	}
}

// printing runs a command, which must succeed and print the words.
func printing(cmd *exec.Cmd, words string) func() error {
	return func() error {
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), words) {
			return fmt.Errorf("it should print %q (%v):\n%s", words, err, output)
		}
		return nil
	}
}

// roleWithoutDownloads copies the role, but for its HostConfigs of artifacts.
func roleWithoutDownloads(b *testing.B) string {
	copied := folder{b, b.TempDir()}
	paths, err := filepath.Glob("../../../examples/node-role/*.yaml")
	copied.must(err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		copied.must(err)
		documents := slices.DeleteFunc(strings.Split(string(text), "\n---\n"), func(d string) bool { return strings.Contains(d, "artifacts:") })
		copied.write("/"+filepath.Base(path), strings.Join(documents, "\n---\n")+"\n")
	}
	return copied.root
}

// livedInDebian has what the role replaces, edits and removes.
func livedInDebian(b *testing.B) folder {
	f := newFolder(b)
	for path, contents := range map[string]string{
		"/etc/os-release":                        "ID=debian\nVERSION_ID=\"12\"\n",
		"/etc/modules-load.d/modules.conf":       "",
		"/etc/sysctl.d/99-old-tuning.conf":       "vm.max_map_count = 1000\n",
		"/etc/chrony/chrony.conf":                "pool 2.debian.pool.ntp.org iburst\n",
		"/etc/ssh/sshd_config":                   "Include /etc/ssh/sshd_config.d/*.conf\nX11Forwarding yes\n",
		"/etc/ssh/sshd_config.d/00-oops.conf":    "MaxAuthTries 99\n",
		"/usr/lib/systemd/system/chrony.service": "[Service]\nExecStart=/usr/sbin/chronyd\n",
	} {
		f.write(path, contents)
	}
	f.must(os.MkdirAll(f.root+"/etc/systemd/system/multi-user.target.wants", 0o755))
	return f
}

func ansibleRole(target folder) *exec.Cmd {
	work := target.TempDir()
	cmd := exec.Command("ansible-playbook", "--connection", "local", "--inventory", "localhost,",
		"--extra-vars", fmt.Sprintf(`{"root": %q, "ansible_python_interpreter": "{{ ansible_playbook_python }}"}`, target.root), "testdata/node-role.ansible.yaml")
	cmd.Env = append(os.Environ(), "ANSIBLE_HOME="+work, "ANSIBLE_REMOTE_TEMP="+work, "ANSIBLE_PIPELINING=1", "LC_ALL=C.UTF-8")
	return cmd
}
