package host

import (
	"fmt"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
)

// oneFile is a config of one file as a user writes it, with some more of its fields.
func oneFile(t tester, name, contents, fields string) *desired.Config {
	mc := &mcfgv1.MachineConfig{}
	mc.Name = "rendered-" + disk.Sum([]byte(contents + fields))[:8]
	mc.Spec.Config.Raw = fmt.Appendf(nil, `{"ignition": {"version": "3.5.0"}, "storage": {"files": [{"path": %q, "contents": {"source": "data:,%s"}%s}]}}`, name, contents, fields)
	return must(desired.Decode(ctx, mc, desired.Sources{}))(t)
}

func TestAFileWithoutAModeIsNoMoreReadableThanTheOneThatItReplaces(t *testing.T) {
	const name = "/etc/app.conf"
	for _, c := range []struct {
		mode         uint32
		fields, want string
	}{
		{0, "", "0644 0:0"},
		{0o600, "", "0600 1000:27"},
		{0o640, "", "0640 1000:27"},
		{0o4750, "", "0750 1000:27"},
		{0o666, "", "0644 0:0"},
		{0o640, `, "user": {"name": "root"}`, "0640 0:27"},
		{0o640, `, "mode": 420`, "0644 0:0"},
	} {
		m := newMachine(t)
		if c.mode != 0 {
			m.put(name, disk.Node{Type: disk.File, Mode: c.mode, UID: 1000, GID: 27}, "own")
		}
		has := func(when, contents string) {
			t.Helper()
			equal(t, fmt.Sprintf("%04o%s %s", c.mode, c.fields, when), m.tree()[name], "file "+c.want+" "+contents)
		}
		first, second := oneFile(t, name, "one", c.fields), oneFile(t, name, "two", c.fields)
		m.apply(first)
		has("at first", "one")
		equal(t, "writes of a rerun", m.writes(func() { m.apply(first) }), nil)
		m.put(name, disk.Node{Type: disk.File, Mode: 0o777}, "one")
		m.repair()
		has("after a repair", "one")
		m.remove(store.Home)
		check(t, m.Reclaim(ctx, first))
		m.apply(second)
		has("with new contents, after the state was lost", "two")
	}
}

func TestAFileThatIsOpenAlreadyIsClosedOnlyWithItsNextContents(t *testing.T) {
	const name = "/etc/app.conf"
	m := newMachine(t)
	m.put(name, disk.Node{Type: disk.File, Mode: 0o600}, "own")
	wanted := oneFile(t, name, "one", "")
	m.apply(files(wanted.Name, name, "one")) // As an earlier release applied it.
	equal(t, "changes for the same config", len(m.apply(wanted).Changes), 0)
	wanted.Name = "unrelated"
	equal(t, "changes for an unrelated one", len(m.apply(wanted).Changes), 0)
	m.apply(oneFile(t, name, "two", ""))
	equal(t, "the file", m.tree()[name], "file 0600 0:0 two")
}

func TestARotatedSecretIsKeptOnlyForARevertAndOneRollback(t *testing.T) {
	const name = "/etc/motd"
	m := newMachine(t)
	rotate := func(value string) {
		wanted := files(value, name, value, "/etc/issue", "open "+value)
		wanted.Files[0].Secret = true
		must(m.Apply(ctx, wanted, provisional()))(t)
	}
	stored := func() (values []string) {
		for _, value := range []string{"one", "two", "three", "four", "open one"} {
			if m.stat(store.Home+"/blobs/"+disk.Sum([]byte(value))).Type == disk.File {
				values = append(values, value)
			}
		}
		return values
	}
	for _, value := range []string{"one", "two", "three"} {
		rotate(value)
		check(t, m.Confirm(ctx))
	}
	equal(t, "what is stored", stored(), []string{"two", "three", "open one"})
	_, err := m.Rollback(ctx, 1, granted())
	failsWith[*Refusal](t, err, name, "comes from a Secret")

	rotate("four")
	must(m.Revert(ctx, Failure{}))(t)
	equal(t, "what is stored after a revert", stored(), []string{"two", "three", "open one"})
	must(m.Rollback(ctx, 0, granted()))(t)
	equal(t, "the file", m.read(name), "two")
}
