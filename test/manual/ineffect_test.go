//go:build linux

package manual

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nodetend/nodetend/internal/cli/inputflags"
	"github.com/nodetend/nodetend/internal/host"
	"github.com/nodetend/nodetend/internal/host/system/proc"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/load"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/test/proctest"
	"github.com/nodetend/nodetend/test/simsystem"
)

const sshdDropin = "/etc/ssh/sshd_config.d/a.conf"

// node has a kubelet's process, and an sshd that rejects its drop-in in the words of the real one.
type node struct {
	simsystem.System
	proc *proctest.Proc
}

func (n node) Proc() *proc.FS { return n.proc.FS }

func (n node) Check(ctx context.Context, command []string) (string, error) {
	if text, err := os.ReadFile(filepath.Join(n.Root, sshdDropin)); err == nil && command[0] == "sshd" {
		return sshdDropin + ": line 1: Bad configuration option: " + strings.Fields(string(text))[0], errors.New("exit status 255")
	}
	return n.System.Check(ctx, command)
}

func TestInEffectPageWorks(t *testing.T) {
	n := node{simsystem.System{Root: t.TempDir(), Dir: t.TempDir()}, proctest.New(t)}
	write := func(name, text string) {
		name = filepath.Join(n.Root, name)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)))
	}
	const flag = "--config-dir=/etc/kubernetes/kubelet.conf.d"
	write("/usr/lib/systemd/system/kubelet.service", "[Service]\nEnvironmentFile=-/etc/default/kubelet\nExecStart=/usr/bin/kubelet "+flag+" $EXTRA\n")
	n.proc.Process("/system.slice/kubelet.service", "/usr/bin/kubelet", flag)
	must(t, n.Create("kubelet.service"))
	must(t, n.StartKernel())
	h, err := host.Open(host.Options{Root: n.Root, System: n})
	must(t, err)
	apply := func(kind, name, spec string) error {
		set := load.Parse("a.yaml", fmt.Appendf(nil, "apiVersion: machineconfiguration.openshift.io/v1\nkind: %s\nmetadata: {name: %s}\nspec: %s", kind, name, spec))
		config, err := desired.Decode(t.Context(), inputflags.Select(set, "", true).Render().Config, desired.Sources{})
		must(t, err)
		_, err = h.Apply(t.Context(), config, host.ApplyOptions{Policy: disruption.DefaultPolicy(), Allow: disruption.DisruptReboot})
		return err
	}
	page, err := os.ReadFile("../../docs/in-effect.md")
	must(t, err)
	// The agent puts its own words before the host's.
	samples := regexp.MustCompile(`\n\n    (?:not in effect: )?(.*)`).FindAllStringSubmatch(string(page), -1)
	if len(samples) != 2 {
		t.Fatalf("the page has the samples %q", samples)
	}

	err = apply("MachineConfig", "50-ssh", "{config: {ignition: {version: 3.5.0}, storage: {files: [{path: "+sshdDropin+", contents: {inline: PermitRotLogin no}}]}}}")
	if !strings.Contains(fmt.Sprint(err), samples[0][1]) {
		t.Errorf("got %v, and the page shows %s", err, samples[0][1])
	}

	must(t, apply("KubeletConfig", "pods", "{kubeletConfig: {maxPods: 77}}"))
	write("/etc/default/kubelet", "EXTRA=--max-pods=50\n")
	lacking, err := h.NotInEffect(t.Context(), nil)
	must(t, errors.Join(err, LooksLike(strings.Join(lacking, "\n"), samples[1][1])))
}
