package e2e

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_5/types"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
	"github.com/nodetend/nodetend/internal/patching/patchlist"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/manual"
	"github.com/nodetend/nodetend/test/packagetest"
)

// A test runs alone if its page uses the pool worker, or shows what a command prints of all pools.

func TestReadmeCommandsWork(t *testing.T) {
	t.Parallel()
	scratch, printed := filepath.Join(t.TempDir(), "node"), ""
	// The program has been built from the same package, and scripts/test is what runs this.
	here := strings.NewReplacer("/tmp/node", scratch, "go run ./cmd/nodetend", "nodetend", "scripts/test", "test -x scripts/test")
	for _, block := range manual.Blocks(t, "README.md", "sh") {
		printed += shell(t, "../..", "exec 2>&1; "+here.Replace(block))
	}
	must(t, manual.LooksLike(printed, strings.Join(manual.Blocks(t, "README.md", "text"), "")))
	repaired, err := os.ReadFile(filepath.Join(scratch, chrony))
	if must(t, err); strings.Contains(string(repaired), "evil") {
		t.Errorf("chrony.conf is %q after:\n%s", repaired, printed)
	}
}

func TestFirstRolloutPageWorks(t *testing.T) {
	n := newNode(t, "worker-0", nil)
	n.write(motd, "the distribution's\n")
	workers := &pool{t: t, name: "worker", nodes: []*node{n.join()}}
	workers.awaitUpdated()
	t.Cleanup(func() { remove(t, &mcfgv1.MachineConfig{}, "", "50-worker-motd") })
	page := openPage(t, "docs/first-rollout.md")
	page.follow()
	page.follow()
	workers.wantFile(motd, "Managed by nodetend. Edits are undone.\n")
	page.follow()
	workers.awaitUpdated()
	workers.wantFile(motd, "the distribution's\n")
}

// runDebian has the Node report what a kubelet on Debian would.
func (n *node) runDebian() {
	read := n.object()
	next := read.DeepCopy()
	next.Status.NodeInfo = corev1.NodeSystemInfo{
		OSImage: "Debian GNU/Linux 12 (bookworm)", Architecture: "amd64", KernelVersion: "6.1.0-40-amd64", KubeletVersion: "v1.33.5",
	}
	must(n.t, cluster.Client.Status().Patch(n.t.Context(), next, client.MergeFrom(read)))
}

func TestPatchingPageWorks(t *testing.T) {
	const old, fixed = "3.0.15-1~deb12u1", "3.0.17-1~deb12u3"
	for name, nodes := range map[string]int{"staging": 1, "prod": 2} {
		p := namedPool(t, name)
		t.Cleanup(func() {
			must(t, cluster.Client.DeleteAllOf(context.Background(), &v1alpha1.HostConfig{}, client.MatchingLabels{patchlist.Label: name}))
		})
		for range nodes {
			n := p.addNode()
			h := packagetest.New(t, pkgversion.Deb, n.root)
			h.Install(opensslFix(old))
			h.Publish(opensslFix(fixed))
			n.register()
			n.runDebian()
			n.agent.start()
		}
		p.awaitUpdated()
	}
	page := openPage(t, "docs/patching.md")
	page.follow()
	page.follow()
	page.follow()
}

func TestPackagesPageWorks(t *testing.T) {
	t.Parallel()
	h := packagetest.New(t, pkgversion.Deb, t.TempDir())
	h.Write("/etc/os-release", "ID=debian\n")
	containerd := func(version string) packagetest.Package {
		return packagetest.Package{Name: "containerd", Version: version, Files: map[string]string{"/lib/systemd/system/containerd.service": version}}
	}
	h.Install(containerd("1.6.20~ds1-1+b1"))
	h.Publish(containerd("1.6.20~ds1-1+deb12u2"), packagetest.Package{Name: "rpcbind", Version: "1.2.6-6+b1"},
		packagetest.Package{Name: "nfs-common", Version: "1:2.6.2-4", Depends: []string{"rpcbind"}})
	openPage(t, "docs/packages.md", "sudo nodetend-agent plan", "nodetend-agent plan --root "+h.Root).follow()
}

func TestKubeletPageWorks(t *testing.T) {
	p := namedPool(t, "canary")
	for range 2 {
		p.addNode().join().runDebian()
	}
	p.awaitUpdated()
	page := openPage(t, "docs/kubelet.md")
	page.follow()
	shell(t, page.dir, "nodetend lint --strict -f k3s.yaml")
}

func TestAnsiblePageWorks(t *testing.T) {
	t.Parallel()
	openPage(t, "docs/ansible.md").follow()
}

func TestRecoveryPageWorks(t *testing.T) {
	t.Parallel()
	p := namedPool(t, "web")
	for range 3 {
		p.addNode().simulate().join()
	}
	first, second := p.nodes[0], p.nodes[1]
	p.awaitUpdated()
	good := p.rollOut("50-chrony", files(chrony, "server ntp.example.com\n"))
	first.machine.BreakUnit("chronyd.service", chrony, "sever")
	p.apply("50-chrony", files(chrony, "sever ntp.example.com\n"))
	p.awaitCondition(rollout.Halted, first.name)

	page := openPage(t, "docs/recovery.md",
		"kubectl -n nodetend-system exec POD -- nodetend-agent --host-mount /host", "nodetend-agent --root "+second.root)
	page.follow()
	first.awaitBackOn(good)
	page.follow()
	p.awaitUpdated()
	page.follow()
	second.write(chrony, "server 10.0.0.1\n")
	second.await("reports the edit", func(_ *corev1.Node, annotations protocol.Node) bool { return annotations.Report.Drift != "" })
	page.follow()
}

func TestDrainsPageWorks(t *testing.T) {
	t.Parallel()
	p := namedPool(t, "shop")
	p.addNode().join().blockDrain()
	p.awaitUpdated()
	openPage(t, "docs/drains.md").follow()
}

func TestPromotionPageWorks(t *testing.T) {
	t.Parallel()
	p := namedPool(t, "api")
	for range 2 {
		p.addNode().join()
	}
	p.awaitUpdated()
	p.setPolicy(v1alpha1.PoolPolicySpec{Rollout: v1alpha1.RolloutPolicy{Canary: &v1alpha1.Canary{Promotion: v1alpha1.PromotionManual}}})
	shell(t, ".", "nodetend wait --pool api --timeout 2m")
	p.apply("50", files(motd, "new"))
	openPage(t, "docs/promotion.md").follow()
	p.awaitUpdated()
}

func TestMaintenancePageWorks(t *testing.T) {
	t.Parallel()
	p := namedPool(t, "db")
	for range 2 {
		p.addNode().simulate().join()
	}
	p.awaitUpdated()
	openPage(t, "docs/maintenance.md").follow()
}

func TestAutoscalingPageWorks(t *testing.T) {
	t.Parallel()
	p := namedPool(t, "spot")
	p.addNode().join()
	p.awaitUpdated()
	p.rollOut("50", files(motd, "welcome"))
	t.Cleanup(func() { remove(t, &v1alpha1.PoolPolicy{}, "", p.name) })
	page := openPage(t, "docs/autoscaling.md")
	page.follow()
	added := p.addNode()
	must(t, added.registerTainted())
	page.follow()
	if !startupTainted(added.object()) {
		t.Error("the taint was lifted before the node had its config")
	}
	added.agent.start()
	added.await("takes pods", func(object *corev1.Node, _ protocol.Node) bool { return !startupTainted(object) })
	must(t, added.has(motd, "welcome"))
	page.follow()
}

func TestWaitPageWorks(t *testing.T) {
	t.Parallel()
	p := namedPool(t, "cache")
	p.addNode().join()
	p.awaitUpdated()
	nodetend(t, "pause", p.name)
	p.apply("50", files(motd, "new"))
	openPage(t, "docs/wait.md").follow()
}

func TestHistoryPageWorks(t *testing.T) {
	t.Parallel()
	p := namedPool(t, "docs")
	p.addNode().join()
	p.awaitUpdated()
	t.Cleanup(func() { remove(t, &mcfgv1.MachineConfig{}, "", "50-motd") })
	shell(t, t.TempDir(), "echo hello >motd; nodetend new 50-motd --role docs --file /etc/motd=motd | kubectl create -f -")
	openPage(t, "docs/history.md").follow()
}

func TestPoolsPageWorks(t *testing.T) {
	t.Parallel()
	p := namedPool(t, "batch")
	keys := files()
	keys.Passwd.Users = []types.PasswdUser{{Name: "core", SSHAuthorizedKeys: []types.SSHAuthorizedKey{"ssh-ed25519 AAAA"}}}
	p.apply("50-chrony", files(chrony, wantedChrony))
	p.rollOut("50-ssh", keys)
	p.selectRole("typo")
	p.awaitHold(hold.SelectorChanged)
	command, shown, _ := strings.Cut(manual.Blocks(t, "docs/pools.md", "text")[0], "\n")
	// The terminal echoes the answer, which is typed ahead, and the page ends at the question.
	printed, _, _ := strings.Cut(onTerminal(t, "", strings.Fields(command)[2:]...), "[y/N]")
	must(t, manual.LooksLike(printed+"[y/N]", shown))
}
