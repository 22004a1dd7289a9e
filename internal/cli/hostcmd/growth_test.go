//go:build linux

package hostcmd

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

func listOf(n int, format string) string {
	list := make([]string, n)
	for i := range list {
		list[i] = strings.NewReplacer("#", fmt.Sprint(i), "@", fmt.Sprint((i+1)%n), "%", fmt.Sprint(i%100)).Replace(format)
	}
	return strings.Join(list, ",")
}

func ignitionOf(b *testing.B, members string) string {
	return saved(b, "config.ign", `{"ignition":{"version":"3.2.0"},`+members+`}`)
}

func withAccounts(b *testing.B) folder {
	f := newFolder(b)
	f.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
	f.write("/etc/shadow", "root:*:1::::::\n")
	f.write("/etc/group", "root:x:0:\nsudo:x:27:\n")
	return f
}

const (
	smallFile = `{"path":"/etc/many/%/#","contents":{"source":"data:,#"}}`
	ringUnit  = `{"name":"u#.service","enabled":true,"contents":"[Install]\nWantedBy=multi-user.target\nAlso=u@.service\n"}`
)

// job prepares some work of size n. Each call of what it returns gives a process that does the work once more.
type job func(b *testing.B, n int) func() *exec.Cmd

// onFreshHosts runs a verb with one config.
func onFreshHosts(verb string, config func(b *testing.B, n int) string) job {
	return func(b *testing.B, n int) func() *exec.Cmd {
		name := config(b, n)
		return func() *exec.Cmd { return withAccounts(b).process(verb, "-f", name) }
	}
}

func repairing(b *testing.B, n int) func() *exec.Cmd {
	f, round := newFolder(b), 0
	f.run(0, "apply", "-f", storage(b, `"files":[`+listOf(n, smallFile)+`]`))
	return func() *exec.Cmd {
		round++
		f.must(os.RemoveAll(f.root + "/var/lib/nodetend/quarantine"))
		for i := range n {
			f.must(os.WriteFile(fmt.Sprintf("%s/etc/many/%d/%d", f.root, i%100, i), fmt.Append(nil, "edit", round), 0))
		}
		return f.process("verify", "--repair")
	}
}

// cpuOf gives a process's time in user mode and in the kernel.
func cpuOf(b *testing.B, process *exec.Cmd, status int) (user, all time.Duration) {
	if out, _ := process.CombinedOutput(); process.ProcessState.ExitCode() != status {
		b.Fatalf("it ends with %v: %.500s", process.ProcessState, out)
	}
	return process.ProcessState.UserTime(), process.ProcessState.UserTime() + process.ProcessState.SystemTime()
}

func medianMilliseconds(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
}

// BenchmarkGrowth reports the CPU that whole processes take for some work, and for ten times as much.
func BenchmarkGrowth(b *testing.B) {
	for _, c := range []struct {
		name      string
		n, status int
		job       job
	}{
		{"configs with a group each", 300, 0, onFreshHosts("plan", func(b *testing.B, n int) string {
			return saved(b, "list.json", "["+listOf(n, `{"apiVersion":"machineconfiguration.openshift.io/v1","kind":"MachineConfig","metadata":{"name":"c#"},
				"spec":{"config":{"ignition":{"version":"3.2.0"},"passwd":{"groups":[{"name":"g#"}]}}}}`)+"]")
		})},
		{"users", 300, 0, onFreshHosts("apply", func(b *testing.B, n int) string {
			return ignitionOf(b, `"passwd":{"users":[`+listOf(n, `{"name":"u#","passwordHash":"$6$#","groups":["sudo"],"sshAuthorizedKeys":["ssh-rsa #"]}`)+`]}`)
		})},
		{"repaired files", 5000, 0, repairing},
		{"unknown owners", 5000, 2, onFreshHosts("apply", func(b *testing.B, n int) string {
			return storage(b, `"files":[`+listOf(n, `{"path":"/etc/many/%/#","user":{"name":"u#"},"contents":{"source":"data:,#"}}`)+`]`)
		})},
		{"units beside 100 files each", 50, 0, onFreshHosts("plan", func(b *testing.B, n int) string {
			return ignitionOf(b, `"storage":{"files":[`+listOf(100*n, smallFile)+`]},"systemd":{"units":[`+listOf(n, ringUnit)+`]}`)
		})},
	} {
		b.Run(c.name, func(b *testing.B) {
			sizes := []func() *exec.Cmd{c.job(b, c.n), c.job(b, 10*c.n)}
			var user, all [2][]time.Duration
			for b.Loop() {
				for i, next := range sizes {
					own, total := cpuOf(b, next(), c.status)
					user[i], all[i] = append(user[i], own), append(all[i], total)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(medianMilliseconds(all[0]), "small-cpu-ms")
			b.ReportMetric(medianMilliseconds(all[1]), "large-cpu-ms")
			b.ReportMetric(medianMilliseconds(all[1])/medianMilliseconds(all[0]), "x-cpu")
			b.ReportMetric(medianMilliseconds(user[1])/medianMilliseconds(user[0]), "x-user")
		})
	}
}

// BenchmarkSmallHardInputs reports how long apply takes to do, or to refuse, inputs that are small and awkward.
func BenchmarkSmallHardInputs(b *testing.B) {
	deep := func(n, levels int) string {
		return storage(b, `"files":[`+listOf(n, `{"path":"/#`+strings.Repeat("/d", levels-1)+`"}`)+`]`)
	}
	for _, c := range []struct {
		name, config string
		status       int
	}{
		{"one path 2000 deep", deep(1, 2000), 2},
		{"200 paths 2000 deep", deep(200, 2000), 2},
		{"one path at the limit", deep(1, 64), 0},
		{"100000 unknown keys", ignitionOf(b, listOf(100000, `"key#":1`)), 0},
		{"a ring of 500 Also", ignitionOf(b, `"systemd":{"units":[`+listOf(500, ringUnit)+`]}`), 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := race{}
			for b.Loop() {
				process := newFolder(b).process("apply", "-f", c.config)
				r.time(b, "nodetend", func() error {
					cpuOf(b, process, c.status)
					return nil
				})
			}
			r.report(b)
		})
	}
}
