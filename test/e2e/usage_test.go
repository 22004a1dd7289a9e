package e2e

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"k8s.io/client-go/kubernetes"
)

var requestCount = regexp.MustCompile(`(?m)^apiserver_request_total\{code="2..".*,resource="(\w+)".*verb="(\w+)".*\} (\S+)$`)

func apiServerMetrics(t testing.TB) string {
	t.Helper()
	text, err := kubernetes.NewForConfigOrDie(cluster.Config).RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	must(t, err)
	return string(text)
}

// apiServerCPUSeconds is the time that the API server has spent on a processor.
func apiServerCPUSeconds(t testing.TB) (seconds float64) {
	t.Helper()
	_, after, _ := strings.Cut(apiServerMetrics(t), "\nprocess_cpu_seconds_total ")
	_, err := fmt.Sscan(after, &seconds)
	must(t, err)
	return seconds
}

// writes is how many writes to these resources the API server has accepted.
func writes(t testing.TB, resources ...string) int {
	t.Helper()
	total := 0.0
	for _, match := range requestCount.FindAllStringSubmatch(apiServerMetrics(t), -1) {
		for _, resource := range resources {
			if match[1] == resource && strings.Contains("POST PUT PATCH APPLY DELETE", match[2]) {
				count, err := strconv.ParseFloat(match[3], 64)
				must(t, err)
				total += count
			}
		}
	}
	return int(total)
}

// mebibytes reads a line of the process's status, such as VmRSS.
func (d *daemon) mebibytes(t testing.TB, field string) float64 {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.pid.Load()))
	must(t, err)
	_, after, _ := bytes.Cut(text, []byte(field+":"))
	var kibibytes float64
	_, err = fmt.Sscan(string(after), &kibibytes)
	must(t, err)
	return kibibytes / 1024
}

// cpuMilliseconds is the time that the process's threads have spent on a processor.
func (d *daemon) cpuMilliseconds(t testing.TB) float64 {
	t.Helper()
	dir := fmt.Sprintf("/proc/%d/task/", d.pid.Load())
	threads, err := os.ReadDir(dir)
	must(t, err)
	total := 0.0
	for _, thread := range threads {
		text, err := os.ReadFile(dir + thread.Name() + "/schedstat")
		must(t, err)
		var nanoseconds float64
		_, err = fmt.Sscan(string(text), &nanoseconds)
		must(t, err)
		total += nanoseconds / 1e6
	}
	return total
}

func TestChangeWithoutDrainCostsAtMostSixWritesANode(t *testing.T) {
	p := newPool(t, 3)
	settle := func() int {
		for _, n := range p.nodes {
			n.awaitMirror(n.annotations().Current)
			n.awaitCondition(mcfgv1.MachineConfigNodeUpdateDrained, "NotDraining")
		}
		return writes(t, "nodes", "machineconfignodes")
	}
	before := settle()
	p.rollOut("50", files(motd, "hello"))
	count := settle() - before
	if t.Logf("%d writes for %d nodes", count, len(p.nodes)); count < 3*len(p.nodes) || count > 6*len(p.nodes) {
		t.Error("want from 3 to 6 writes a node")
	}
}
