package join

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/firstboot"
	"github.com/nodetend/nodetend/internal/host"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parcel() *firstboot.Parcel {
	mc := &mcfgv1.MachineConfig{}
	mc.Name, mc.Spec.Config.Raw = "rendered-worker-1", []byte(`{"ignition":{"version":"3.5.0"},
		"storage":{"files":[{"path":"/etc/motd","contents":{"source":"data:,hello"}},{"path":"/etc/key","contents":{"source":"data:,hush"}}]},
		"systemd":{"units":[{"name":"a.service","contents":"[Service]"}]}}`)
	return &firstboot.Parcel{
		Version: firstboot.ParcelVersion, Config: mc, SecretFiles: []string{"/etc/key"},
		Kubeconfig: firstboot.Kubeconfig{Path: "/etc/kubernetes/kubeconfig", Contents: "served"},
	}
}

func newHost(t *testing.T) Options {
	agent := filepath.Join(t.TempDir(), "agent")
	must(t, os.WriteFile(agent, []byte("a program"), 0o755))
	return Options{Root: t.TempDir(), Agent: agent, Log: quiet}
}

func put(t *testing.T, path, contents string) {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(contents), 0o644)))
}

func contents(path string) string {
	text, _ := os.ReadFile(path) // An absent file reads as empty.
	return string(text)
}

func TestAJoinOwesARebootOnlyForWhatIsReadAtBoot(t *testing.T) {
	options, p := newHost(t), parcel()
	result, err := Join(t.Context(), p, options)
	must(t, err)
	h, err := host.Open(host.Options{Root: options.Root})
	must(t, err)
	state, err := h.State()
	must(t, err)
	if result.RebootOwed || len(state.Owed) > 0 || state.Current != "rendered-worker-1" || !slices.Equal(result.NotRebootedFor, []string{"/etc/key", "a.service"}) {
		t.Errorf("got %+v, and the state %+v", result, state)
	}
	if info, err := os.Stat(options.Root + p.Kubeconfig.Path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the kubeconfig is %v (%v)", info, err)
	}
	if again, err := Join(t.Context(), p, options); err != nil || len(again.Changes) > 0 {
		t.Errorf("a second join gives %+v, %v", again, err)
	}

	p.Config.Spec.KernelArguments = []string{"nosmt"}
	if result, err := Join(t.Context(), p, newHost(t)); err != nil || !result.RebootOwed {
		t.Errorf("with a kernel argument: %+v, %v", result, err)
	}

	p = parcel()
	p.Config.Spec.Config.Raw = bytes.ReplaceAll(p.Config.Spec.Config.Raw, []byte("/etc/key"), []byte("/etc/modprobe.d/deny.conf"))
	if result, err := Join(t.Context(), p, newHost(t)); err != nil || !result.RebootOwed {
		t.Errorf("with a module's blacklist: %+v, %v", result, err)
	}
}

func TestAJoinKeepsThePackagesAgentAndTheHostsCredentials(t *testing.T) {
	options, p := newHost(t), parcel()
	put(t, options.Root+packagedUnit, "[Service]")
	put(t, options.Root+p.Kubeconfig.Path, "the host's")
	_, err := Join(t.Context(), p, options)
	must(t, err)
	if target, _ := os.Readlink(options.Root + enablingLink); target != packagedUnit || contents(options.Root+ownProgram) != "" {
		t.Errorf("it enabled %q, or installed a second agent", target)
	}
	if got := contents(options.Root + p.Kubeconfig.Path); got != "the host's" {
		t.Errorf("the kubeconfig became %q", got)
	}
}

func TestAJoinStaysInsideItsRoot(t *testing.T) {
	options, outside := newHost(t), t.TempDir()
	must(t, os.Symlink(outside, options.Root+"/usr"))
	_, err := Join(t.Context(), parcel(), options)
	must(t, err)
	if entries, _ := os.ReadDir(outside); len(entries) > 0 || contents(options.Root+outside+"/local/bin/nodetend-agent") != "a program" {
		t.Errorf("outside the root there is %v", entries)
	}
}

func TestARefusedConfigLeavesNoTrace(t *testing.T) {
	options, p := newHost(t), parcel()
	p.Config.Spec.FIPS = true
	_, err := Join(t.Context(), p, options)
	if entries, _ := os.ReadDir(options.Root); err == nil || !strings.Contains(err.Error(), "spec.fips") || len(entries) > 0 {
		t.Errorf("got %v, and the host has %v", err, entries)
	}
}

// fetchFrom answers each request with the next status, and gives a 200 the body.
func fetchFrom(t *testing.T, body string, statuses ...int) (*firstboot.Parcel, error) {
	var requests atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.URL.Path)
		w.WriteHeader(statuses[requests.Add(1)-1])
		_, _ = io.WriteString(w, body)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return Fetch(t.Context(), firstboot.Stub{Server: server.URL, CA: ca, Pool: "worker"}, nil, quiet)
}

func TestFetchWaitsOnlyForWhatMayPass(t *testing.T) {
	good, err := json.Marshal(parcel())
	must(t, err)
	if got, err := fetchFrom(t, string(good), 503, 200); err != nil || got.Config.Name != "rendered-worker-1" {
		t.Errorf("after a 503: %v", err)
	}
	for _, test := range []struct {
		status     int
		body, want string
	}{
		{401, "the token expired", "401 Unauthorized: the token expired"},
		{302, string(good), "302 Found"},
		{200, `{"ignition":{"version":"2.2.0"}}`, "not a nodetend server"},
		{200, strings.Replace(string(good), `"version":1`, `"version":2`, 1), "newer agent"},
	} {
		if _, err := fetchFrom(t, test.body, test.status, 200); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want an error with %q", err, test.want)
		}
	}
}

func TestTheKubeletGetsItsProviderID(t *testing.T) {
	options := newHost(t)
	options.ProviderID = "gce://example-project/us-east1-b/node-1"
	_, err := Join(t.Context(), parcel(), options)
	must(t, err)
	text, err := os.ReadFile(filepath.Join(options.Root, providerIDDropIn))
	must(t, err)
	if !strings.Contains(string(text), "kind: KubeletConfiguration\nproviderID: \""+options.ProviderID+"\"\n") {
		t.Errorf("the drop-in is %q", text)
	}
}
