package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/packagetest"
)

// Each of the soak's configs has a version, from which follow the contents of two files and of an artifact, and the
// version of two packages. Nothing else touches them. Version 0 is the host as it was found.
const (
	twinA, twinB       = "/etc/example/a", "/etc/issue.d/b"
	soakArtifact       = "/opt/soak/artifact"
	packageA, packageB = "soak-a", "soak-b"
	// packageVersions are gone through in a ring, so there are downgrades too.
	packageVersions = 3
	soakDiskBytes   = 128 << 20
)

func twinContents(version int) string {
	if version == 0 {
		return "original"
	}
	return strconv.Itoa(version)
}

func artifactContents(version int) string {
	if version == 0 {
		return absent
	}
	return strings.Repeat(fmt.Sprintf("%15d\n", version), 16<<10)
}

func packageVersion(version int) string {
	if version == 0 {
		return absent
	}
	return fmt.Sprint(version%packageVersions+1, ".0-1")
}

func packageFile(name string) string { return "/usr/share/" + name }

// serveArtifacts stalls in the middle of each download, for a fault to strike there.
func serveArtifacts(t *testing.T) *httptest.Server {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		version, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/")) // The digest refuses what any other path gets.
		contents := artifactContents(version)
		w.Header().Set("Content-Length", strconv.Itoa(len(contents)))
		fmt.Fprint(w, contents[:len(contents)/2])
		time.Sleep(50 * time.Millisecond)
		fmt.Fprint(w, contents[len(contents)/2:])
	}))
	t.Cleanup(server.Close)
	return server
}

// furnish puts a node that has yet to join on a simulated system, with a small disk and a real apt.
func (s *soak) furnish(n *node) *node {
	if s.smallDisks = syscall.Mount("tmpfs", n.root, "tmpfs", 0, fmt.Sprint("size=", soakDiskBytes)) == nil; s.smallDisks {
		s.t.Cleanup(func() { must(s.t, syscall.Unmount(n.root, syscall.MNT_DETACH)) })
	}
	var packages []packagetest.Package
	for i := range packageVersions {
		for _, name := range []string{packageA, packageB} {
			version := packageVersion(i + 1)
			// The script leaves time for a fault between the two packages.
			packages = append(packages, packagetest.Package{Name: name, Version: version, Files: map[string]string{packageFile(name): version}, BeforeInstall: "sleep 0.05"})
		}
	}
	packagetest.New(s.t, pkgversion.Deb, n.root).Publish(packages...)
	n.write("/usr/local/share/ca-certificates/soak.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.artifacts.Certificate().Raw})))
	n.write(twinA, twinContents(0))
	n.write(twinB, twinContents(0))
	n.simulate().machine.OnBoot = s.bootChecker(n)
	return n
}

// nextVersion starts a rollout.
func (s *soak) nextVersion() {
	s.version++
	contents, pin := twinContents(s.version), packageVersion(s.version)
	twins, err := json.Marshal(files(twinA, contents, twinB, contents))
	must(s.t, err)
	object := &v1alpha1.HostConfig{ObjectMeta: metav1.ObjectMeta{Name: s.hostConfigName(), Labels: map[string]string{protocol.RoleLabel: s.name}}}
	_, err = controllerutil.CreateOrPatch(s.t.Context(), cluster.Client, object, func() error {
		object.Spec = v1alpha1.HostConfigSpec{
			Config:   &runtime.RawExtension{Raw: twins},
			Packages: []v1alpha1.Package{{Name: packageA, Version: pin}, {Name: packageB, Version: pin}},
			Artifacts: []v1alpha1.Artifact{{
				Path: soakArtifact, URL: fmt.Sprint(s.artifacts.URL, "/", s.version), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(artifactContents(s.version)))),
			}},
		}
		return nil
	})
	must(s.t, err)
	s.apply("50", files(motd, contents), s.kernelArgument())
}

func (s *soak) hostConfigName() string { return "60-" + s.name }

func (s *soak) kernelArgument() string { return fmt.Sprint("soak=", s.version) }

func (s *soak) deleteConfigs() {
	remove(s.t, &v1alpha1.HostConfig{}, "", s.hostConfigName())
	s.delete("50")
}

func (n *node) read(path string) string {
	text, err := os.ReadFile(n.path(path))
	if err != nil {
		return absent
	}
	return string(text)
}

// filesVersion gives the version of a host's files, and an error unless they and the artifact are all of that one.
func filesVersion(n *node) (int, error) {
	version, _ := strconv.Atoi(n.read(twinA)) // The original is no number, and anything else fails below.
	err := errors.Join(n.has(twinA, twinContents(version)), n.has(twinB, twinContents(version)))
	if got := n.read(soakArtifact); got != artifactContents(version) {
		err = errors.Join(err, fmt.Errorf("the artifact is not of version %d: it has %d bytes, from %.16q", version, len(got), got))
	}
	if err != nil {
		return version, fmt.Errorf("%s is half updated: %w", n.name, err)
	}
	return version, nil
}

// packagesVersion gives the version of a host's packages, and an error unless dpkg and their files agree on one.
func packagesVersion(n *node) (string, error) {
	listing, err := exec.Command("dpkg-query", "--admindir", n.path("/var/lib/dpkg"), "--show", "--showformat", `${Package} ${Version} ${db:Status-Status}\n`).Output()
	if err != nil {
		return "", fmt.Errorf("dpkg-query for %s: %w", n.name, err)
	}
	version, want := n.read(packageFile(packageA)), ""
	if version != absent {
		want = fmt.Sprintf("%s %s installed\n%s %[2]s installed\n", packageA, version, packageB)
	}
	var got []byte
	for line := range bytes.Lines(listing) {
		if !bytes.HasSuffix(line, []byte("not-installed\n")) && !bytes.HasSuffix(line, []byte("config-files\n")) {
			got = append(got, line...)
		}
	}
	if other := n.read(packageFile(packageB)); string(got) != want || other != version {
		return version, fmt.Errorf("%s has half a set of packages: their files are of %s and %s, and dpkg has %q", n.name, version, other, got)
	}
	return version, nil
}

// wholeVersion is filesVersion for a host whose packages must be of that version too. They go first in an update.
func wholeVersion(n *node) (int, error) {
	version, err := filesVersion(n)
	installed, packagesErr := packagesVersion(n)
	if err = errors.Join(err, packagesErr); err == nil && installed != packageVersion(version) {
		err = fmt.Errorf("%s has the files of version %d, and packages of %s in place of %s", n.name, version, installed, packageVersion(version))
	}
	return version, err
}
