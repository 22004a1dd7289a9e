package doctor

import (
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/patching/inventory"
	"github.com/nodetend/nodetend/internal/patching/patchlist"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func TestAPatchListIsMadeAgainAndNotEdited(t *testing.T) {
	list, err := patchlist.Object("edge", inventory.Platform{OS: "debian", OSVersion: "12", Arch: "amd64"}, patchlist.List{"openssl": "2.0-1"})
	if err != nil {
		t.Fatal(err)
	}
	s, f := &snapshot.Snapshot{}, &Finding{}
	s.HostConfigs = []v1alpha1.HostConfig{*list}
	Survey(s).adviseEdits(f, []string{provenance.Of("HostConfig", list.Name)})
	if !strings.Contains(f.Remedy, "nodetend patch edge") || strings.Contains(f.Remedy, " edit ") {
		t.Errorf("the remedy is %q", f.Remedy)
	}
}

func TestEveryStartupTaintKeepsANodeFromWork(t *testing.T) {
	for _, key := range protocol.StartupTaints {
		n := &Node{Waiting: "its agent", Object: &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: key}}}}}
		if !Survey(&snapshot.Snapshot{}).keptFromWork(n) {
			t.Errorf("%s is not seen", key)
		}
	}
}

func TestAnExemptNodeIsNotCountedAsWaiting(t *testing.T) {
	c := Survey(&snapshot.Snapshot{})
	c.byPool["edge"] = []*Node{{Name: "e1", Phase: rollout.Exempt, Waiting: "no updates"}}
	f := c.poolWaiting(&rollout.PoolStep{Pool: &mcfgv1.MachineConfigPool{ObjectMeta: metav1.ObjectMeta{Name: "edge"}}}, nil, nil)
	if strings.Contains(f.Summary, "waiting") || !strings.Contains(f.Evidence[0], "e1") {
		t.Errorf("got %+v", f)
	}
}

func TestANameIsNeverAFlag(t *testing.T) {
	c := Survey(&snapshot.Snapshot{})
	for want, words := range map[string][]string{
		"virtctl -n vms stop '(invalid name --force)'":                                {"virtctl", "-n", "vms", "stop", "--force"},
		"oc edit '(invalid name --kubeconfig=/a)'":                                    {"oc", "edit", "--kubeconfig=/a"},
		"nodetend resume '(invalid name --all)'":                                      c.nodetend("resume", "--all"),
		"nodetend resume --all":                                                       c.nodetendWith("resume", "--all"),
		"nodetend rollback --pool a --to b --in-window":                               {"nodetend", "rollback", "--pool", "a", "--to", "b", "--in-window"},
		"systemctl enable -- -.mount":                                                 {"systemctl", "enable", "--", "-.mount"},
		"oc debug node/a -- chroot /host rpm-ostree uninstall '(invalid name --all)'": OnHost("a", "rpm-ostree", "uninstall", "--all"),
	} {
		if got := Command(words...); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, s := range symptoms {
		var commands [][]string
		for _, command := range s.commands {
			commands = append(commands, strings.Fields(command))
		}
		for _, command := range s.onHost {
			commands = append(commands, OnHost("a", strings.Fields(command)...))
		}
		for _, words := range commands {
			if got := Command(words...); strings.Contains(got, "invalid name") {
				t.Errorf("%s loses a flag of its own: %s", s.name, got)
			}
		}
	}
}
