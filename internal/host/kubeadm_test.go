package host

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestKubeadmsFilesGoBackWithTheKubelet(t *testing.T) {
	h := aptHost(t)
	h.Publish(pkg{Name: "kubelet", Version: "1.33.1-1"}, pkg{Name: "kubelet", Version: "1.34.1-1"})
	config := filepath.Join(h.Root, "var/lib/kubelet/config.yaml")
	kubeadm := func(text string) { check(t, os.WriteFile(config, []byte(text), 0o600)) }
	holds := func(when, want string) {
		t.Helper()
		equal(t, "config.yaml "+when, string(must(os.ReadFile(config))(t)), want)
	}
	check(t, os.MkdirAll(filepath.Dir(config), 0o755))
	older, newer := withPackages("a", "kubelet=1.33.1-1"), withPackages("b", "kubelet=1.34.1-1")
	h.apply(older)
	kubeadm("for 1.33")

	onTrial := anyDisruption
	onTrial.ConfirmWithin = time.Hour
	must(h.host.Apply(ctx, newer, onTrial))(t)
	kubeadm("for 1.34")
	must(h.host.Revert(ctx, Failure{}))(t)
	holds("after a revert", "for 1.33")

	h.apply(newer)
	kubeadm("for 1.34")
	h.apply(withPackages("unrelated", "kubelet=1.34.1-1"))
	holds("after an unrelated update", "for 1.34")
	result := must(h.host.Rollback(ctx, 1, anyDisruption))(t)
	holds("after a rollback", "for 1.33")
	equal(t, "what was kept", result.Quarantined[0].Path, "/var/lib/kubelet/config.yaml")
	h.has("kubelet=1.33.1-1")
}
