package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/agent/drift"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/packagetest"
	"github.com/nodetend/nodetend/test/testcluster"
)

const (
	idleFiles, idleFileBytes         = 100, 2 << 10
	idleArtifacts, idleArtifactBytes = 16, 64 << 20
	idlePackages                     = 50
)

// BenchmarkIdleAgent measures an agent that has applied 100 files, 1 GiB of artifacts and 50 packages, over a span in
// which nothing happens but its periodic scan for drift. It fails if the agent writes, or reads an artifact again.
func BenchmarkIdleAgent(b *testing.B) {
	n := newLoadedNode(b)
	time.Sleep(5 * time.Second)
	all := []string{"nodes", "machineconfignodes", "nodeinventories", "machineconfigs", "machineconfigpools", "clusteroperators", "events"}
	pid, began, cpu, written := n.agent.pid.Load(), time.Now(), n.agent.cpuMilliseconds(b), writes(b, all...)
	read, stored := n.agent.ioBytes(b, "rchar"), n.agent.ioBytes(b, "write_bytes")
	for b.Loop() {
		time.Sleep(drift.ScanEvery + 10*time.Second)
	}
	read, stored, written = n.agent.ioBytes(b, "rchar")-read, n.agent.ioBytes(b, "write_bytes")-stored, writes(b, all...)-written
	binary, err := os.Stat(program("nodetend-agent"))
	must(b, err)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(n.agent.mebibytes(b, "VmRSS"), "RSS-MiB")
	b.ReportMetric(n.agent.mebibytes(b, "RssAnon"), "RssAnon-MiB")
	b.ReportMetric((n.agent.cpuMilliseconds(b)-cpu)/time.Since(began).Minutes(), "cpu-ms/min")
	b.ReportMetric(float64(written), "API-writes")
	b.ReportMetric(float64(stored), "disk-bytes-written")
	b.ReportMetric(float64(read)/(1<<20), "read-MiB")
	b.ReportMetric(float64(binary.Size())/1e6, "binary-MB")

	switch changed := n.changedSince(began); {
	case n.agent.pid.Load() != pid:
		b.Error("the agent was restarted")
	case read < idleFiles*idleFileBytes:
		b.Errorf("the agent read only %d bytes, so it made no scan", read)
	case read >= idleArtifactBytes:
		b.Errorf("the agent read %d bytes, which is an artifact or more", read)
	case written > 0 || len(changed) > 0:
		b.Errorf("the API server had %d writes, and the host had changes to %q", written, changed)
	}
}

// newLoadedNode returns once its agent has nothing left to do.
func newLoadedNode(b *testing.B) *node {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(idleArtifactBytes))
		writeIdleArtifact(w, r.URL.Path)
	}))
	b.Cleanup(server.Close)
	p := emptyPool(b)
	n := p.addNode()
	object := &v1alpha1.HostConfig{ObjectMeta: metav1.ObjectMeta{Name: "60-" + p.name, Labels: map[string]string{protocol.RoleLabel: p.name}}}
	// With no service to use them the artifacts would need a drain, after which the controller writes to the Node once more.
	object.Spec.Services = []v1alpha1.Service{{Name: "large.service", RestartOn: []string{"/usr/local/bin"}}}
	var packages []packagetest.Package
	for i := range idlePackages {
		name := fmt.Sprint("tool", i)
		packages = append(packages, packagetest.Package{Name: name, Version: "1-1", Files: map[string]string{"/usr/share/" + name: name}})
		object.Spec.Packages = append(object.Spec.Packages, v1alpha1.Package{Name: name, Version: "1-1"})
	}
	for i := range idleArtifacts {
		path, sum := fmt.Sprint("/usr/local/bin/large", i), sha256.New()
		writeIdleArtifact(sum, path)
		object.Spec.Artifacts = append(object.Spec.Artifacts, v1alpha1.Artifact{Path: path, URL: server.URL + path, SHA256: fmt.Sprintf("%x", sum.Sum(nil))})
	}
	var pairs []string
	for i := range idleFiles {
		pairs = append(pairs, fmt.Sprint("/etc/motd.d/", i), fmt.Sprintf("%0*d", idleFileBytes, i))
	}
	apt := packagetest.New(b, pkgversion.Deb, n.root)
	apt.Publish(packages...)
	n.write("/usr/lib/systemd/system/large.service", "[Service]\nExecStart=/usr/local/bin/large0\n")
	n.write("/usr/local/share/ca-certificates/idle.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	n.serveMetrics()
	n.join()
	filesOnly := p.rollOut("50", files(pairs...))

	must(b, cluster.Client.Create(b.Context(), object))
	b.Cleanup(func() { remove(b, &v1alpha1.HostConfig{}, "", object.Name) })
	var target string
	testcluster.Eventually(b, "the HostConfig is rendered", func() error {
		if target = p.object().Spec.Configuration.Name; target == filesOnly {
			return fmt.Errorf("the target is %s", target)
		}
		return nil
	})
	p.awaitAllOn(target)
	n.awaitMirror(target)
	p.awaitInventory(0, "--package", packages[idlePackages-1].Name)
	if n.reboots() > 0 {
		b.Fatal("the node was drained")
	}
	if installed := apt.Versions(); len(installed) != idlePackages {
		b.Fatalf("the host has the packages %v", installed)
	}
	for _, artifact := range object.Spec.Artifacts {
		if info, err := os.Stat(n.path(artifact.Path)); err != nil || info.Size() != idleArtifactBytes {
			b.Fatalf("the host lacks %s (%v)", artifact.Path, err)
		}
	}
	return n
}

func writeIdleArtifact(w io.Writer, path string) {
	block := bytes.Repeat(fmt.Appendf(nil, "%64s", path), 1<<10)
	for range idleArtifactBytes / len(block) {
		_, _ = w.Write(block) // A client that goes away asks again.
	}
}

// ioBytes reads a counter of the process and of its ended children, such as rchar, which counts cached reads too.
func (d *daemon) ioBytes(t testing.TB, field string) (count int64) {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", d.pid.Load()))
	must(t, err)
	_, after, _ := strings.Cut(string(text), field+":")
	_, err = fmt.Sscan(after, &count)
	must(t, err)
	return count
}

// changedSince lists the host's files that were written, and its folders that gained or lost one.
func (n *node) changedSince(then time.Time) (paths []string) {
	must(n.t, filepath.WalkDir(n.root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.ModTime().After(then) {
			paths = append(paths, strings.TrimPrefix(name, n.root))
		}
		return err
	}))
	return paths
}
