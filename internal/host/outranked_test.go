package host

import (
	"strings"
	"testing"

	"github.com/nodetend/nodetend/internal/host/disk"
)

const (
	hostDropin = "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf"
	ownDropin  = "/etc/systemd/system/kubelet.service.d/20-nodetend-config-dir.conf"
	addedFlag  = "--config-dir=/etc/kubernetes/kubelet.conf.d"
)

func configArgs(value string) string {
	return "[Service]\nEnvironment=\"KUBELET_CONFIG_ARGS=" + value + "\"\n"
}

func TestAKubeletConfigKeepsTheHostsOwnArguments(t *testing.T) {
	const usual = "--config=/var/lib/kubelet/config.yaml"
	for own, want := range map[string]string{
		configArgs(usual): usual + " " + addedFlag,
		configArgs("--config=/own.yaml --node-ip=10.0.0.1"):                     "--config=/own.yaml --node-ip=10.0.0.1 " + addedFlag,
		configArgs("--v=2 " + addedFlag):                                        "--v=2 " + addedFlag,
		"[Service]\r\nEnvironment=A=b 'KUBELET_CONFIG_ARGS=--a=\"%H\"' C=d\r\n": `--a=\"%H\" ` + addedFlag,
		"[Service]\n": addedFlag,
	} {
		m := newKubeadmNode(t)
		m.write(hostDropin, own)
		m.apply(kubeletConfig(t, "a", `{"maxPods": 77}`))
		equal(t, "the drop-in", m.read(ownDropin), configArgs(want))
		again := m.apply(kubeletConfig(t, "a", `{"maxPods": 77}`))
		equal(t, "changes and warnings the second time", len(again.Changes)+len(again.Warnings), 0)
	}
}

func TestTheUpgradeAloneChangesNoArgumentOfTheKubelet(t *testing.T) {
	m := newKubeadmNode(t)
	m.write(hostDropin, configArgs("--config=/var/lib/kubelet/config.yaml"))
	m.apply(kubeletConfig(t, "a", `{"maxPods": 77}`))
	m.write(hostDropin, configArgs("--config=/own.yaml"))
	result := m.apply(kubeletConfig(t, "a", `{"maxPods": 77}`))
	equal(t, "changes", len(result.Changes), 0)
	hasWarning(t, result.Warnings, "hides the value that "+hostDropin)
	m.apply(kubeletConfig(t, "b", `{"maxPods": 77}`))
	equal(t, "the drop-in", m.read(ownDropin), configArgs("--config=/own.yaml "+addedFlag))
}

func TestTheDataFolderOfK3sIsFoundWhereverItIsSet(t *testing.T) {
	const config, start = "/etc/rancher/k3s/config.yaml", "ExecStart=/usr/local/bin/k3s server"
	for _, c := range []struct {
		unit  string
		files map[string]string
	}{
		{start, map[string]string{config: "\ufeff# data-dir: /no\r\n\"data-dir\": '/d' # here\r\n"}},
		{start, map[string]string{config: "data-dir: /no\nkubelet-arg: [max-pods=1]", config + ".d/a.yaml": "{data-dir: /d, kubelet-arg: v=2}", config + ".d/b.bak": "data-dir: /no"}},
		{start + " '-d' '/d'", map[string]string{config: "data-dir: /no\nkube-apiserver-arg:\n- max-pods=1"}},
		{start + " -c /own.yaml", map[string]string{"/own.yaml": "data-dir: /d/"}},
		{start + "\nEnvironment=K3S_DATA_DIR=/no\nEnvironmentFile=/env", map[string]string{"/env": "K3S_DATA_DIR='/d'"}},
	} {
		m := newNode(t)
		m.write("/etc/systemd/system/k3s.service", "[Service]\n"+c.unit+"\n")
		for name, text := range c.files {
			m.write(name, text)
		}
		m.apply(kubeletConfig(t, "a", `{"maxPods": 77}`))
		equal(t, "the drop-in with "+c.unit, m.stat("/d/agent/etc/kubelet.conf.d/50-own.conf").Type, disk.File)
	}
}

func TestAnOverrideThatTheHostAddsLaterIsWarnedOf(t *testing.T) {
	for _, c := range []struct{ file, text, warning string }{
		{"/etc/sysctl.d/zz.conf", "vm.swappiness=60\n", "/etc/sysctl.d/zz.conf sets vm.swappiness too"},
		{"/etc/default/kubelet", "EXTRA=\"--v=2\n --max-pods=50\"\n", "outranks maxPods; take that flag from /etc/default/kubelet"},
		{"/d/90-late.conf", "maxPods: 1\n", "/d/90-late.conf sets maxPods too"},
	} {
		m := newNode(t)
		m.runKubelet("kubelet.service", "EnvironmentFile=-/etc/default/kubelet\nExecStart=/usr/bin/kubelet --config-dir=/d $EXTRA", "/usr/bin/kubelet", "--config-dir=/d")
		wanted := kubeletConfig(t, "a", `{"maxPods": 77}`)
		wanted.Files = append(wanted.Files, file("/etc/sysctl.d/99-a.conf", "-vm.swappiness=1\n"))
		m.apply(wanted)
		equal(t, "warnings before", len(must(m.Outranked(ctx))(t)), 0)
		m.write(c.file, c.text)
		hasWarning(t, must(m.Outranked(ctx))(t), c.warning)
		// The agent keeps a sysctl at its value, whatever the boot has set.
		equal(t, "it is not in effect", len(must(m.NotInEffect(ctx, nil))(t)) > 0, !strings.Contains(c.file, "sysctl"))
		hasWarning(t, must(m.Plan(ctx, wanted, granted()))(t).Warnings, c.warning)
	}
}
