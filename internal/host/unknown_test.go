package host

import (
	"strings"
	"testing"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func TestAFileWhoseOriginalIsLostIsNotDeletedOnAGuess(t *testing.T) {
	const chrony, sudoers, token = "/etc/chrony.conf", "/etc/sudoers.d/bob", "/etc/token"
	m := newMachine(t)
	m.write(chrony, "the distribution's")
	had := files("a", token, "secret", chrony, "ours", sudoers, "bob")
	had.Files[0].Secret = true
	m.apply(had)
	m.remove(store.Home)
	check(t, m.Reclaim(ctx, had))
	hasWarning(t, m.apply(files("b")).Warnings, chrony+" is left as it is")
	tree := m.tree()
	equal(t, "the files", []string{tree[chrony], tree[sudoers], tree[token]}, []string{"file 0644 0:0 ours", "", ""})
	equal(t, "the quarantine", m.quarantined(), []string{sudoers + "=bob"})

	m.apply(&desired.Config{Name: "c", Absent: []desired.Path{{Path: chrony}}})
	equal(t, "the file, once it is listed as absent", m.stat(chrony).Type, disk.Absent)
}

func TestAnApplyByHandNoticesThatTheStateFolderIsGone(t *testing.T) {
	const sudoers = "/etc/sudoers.d/bob"
	m, had := newMachine(t), files("a", sudoers, "bob")
	m.apply(had)
	m.write("/etc/systemd/system/"+resource.RecoveryUnit, "[Unit]")
	m.remove(store.Home)
	must(m.Apply(ctx, had, ApplyOptions{ByHand: true}))(t)
	m.apply(files("b"))
	equal(t, "the grant, once it has left the config", m.stat(sudoers).Type, disk.Absent)
}

func TestTheImageTellsWhatIgnitionOverwrote(t *testing.T) {
	for _, pristine := range []string{"/usr/etc", "/usr/share/flatcar/etc", ""} {
		m := newMachine(t)
		want := []string{"file 0644 0:0 ours", "file 0644 0:0 ours"}
		if pristine != "" {
			m.put(pristine+"/chrony.conf", disk.Node{Type: disk.File, Mode: 0o640}, "the image's")
			want = []string{"file 0640 0:0 the image's", ""}
		}
		if pristine == "/usr/etc" {
			m.write("/run/ostree-booted", "")
		}
		m.write(protocol.FirstBootFile, "{}")
		m.write("/etc/chrony.conf", "ours")
		m.write("/etc/new.conf", "ours")
		check(t, m.Reclaim(ctx, files("a", "/etc/chrony.conf", "ours", "/etc/new.conf", "ours")))
		m.apply(files("b"))
		equal(t, "the files with "+pristine, []string{m.tree()["/etc/chrony.conf"], m.tree()["/etc/new.conf"]}, want)
	}
}

func TestKeysThatIgnitionWroteGoWhenTheyAreRevoked(t *testing.T) {
	const keys, fragment = "/home/alice/.ssh/authorized_keys", "/home/alice/.ssh/authorized_keys.d/ignition"
	const leaver, stayer, clouds = "ssh-ed25519 AAAA leaver", "ssh-ed25519 BBBB stayer", "ssh-ed25519 CCCC cloud"
	config := func(name string, keys ...string) *desired.Config {
		return &desired.Config{Name: name, Users: []desired.User{{Name: "alice", SSHKeys: keys}}}
	}
	m := newMachine(t)
	m.write(protocol.FirstBootFile, "{}")
	private := disk.Node{Type: disk.File, Mode: 0o600, UID: 1000, GID: 1000}
	m.put(keys, private, clouds+"\n"+leaver+"\n"+stayer+"\n")
	m.put(fragment, private, leaver+"\n"+stayer+"\n")
	m.apply(config("a", leaver, stayer))
	before := m.tree()

	must(m.Apply(ctx, config("b", stayer), provisional()))(t)
	equal(t, "the leaver's key is in authorized_keys", strings.Contains(m.read(keys), leaver), false)
	equal(t, "the fragment", m.tree()[fragment], "file 0600 1000:1000 "+stayer+"\n")
	must(m.Revert(ctx, Failure{}))(t)
	equal(t, "the host after a revert", m.tree(), before)

	equal(t, "warnings", len(m.apply(config("c")).Warnings), 0)
	equal(t, "both files", m.read(keys)+m.read(fragment), clouds+"\n")
}
