package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/test/disktest"
)

func appending(name, fragment string) *desired.Config {
	f := file("/etc/hosts", "")
	f.OnOriginal, f.Append = true, content.Of([]byte(fragment))
	return &desired.Config{Name: name, Files: []desired.File{f}}
}

func TestAppendAddsToTheOriginalExactlyOnce(t *testing.T) {
	m := newMachine(t)
	m.write("/etc/hosts", "own\n")
	m.apply(appending("a", "one\n"))
	m.apply(appending("a", "one\n"))
	equal(t, "the file", m.read("/etc/hosts"), "own\none\n")
	m.apply(appending("b", "two\n"))
	equal(t, "the file", m.read("/etc/hosts"), "own\ntwo\n")

	m.remove(store.Home)
	check(t, m.Reclaim(ctx, appending("b", "two\n")))
	equal(t, "drift after the state was lost", m.drift(), nil)
	m.apply(files("c"))
	equal(t, "the file", m.read("/etc/hosts"), "own\n")
}

func TestAppendKeepsAPrivateOriginalPrivate(t *testing.T) {
	m := newMachine(t)
	m.put("/etc/hosts", disk.Node{Type: disk.File, Mode: 0o440, UID: 1000, GID: 27}, "own\n")
	wanted := appending("a", "one\n")
	wanted.Files[0].KeepMode = true
	m.apply(wanted)
	equal(t, "the file", m.tree()["/etc/hosts"], "file 0440 1000:27 own\none\n")
	given := appending("b", "one\n")
	given.Files[0].User.Name = "root"
	m.apply(given)
	equal(t, "the file with a mode and a user given", m.tree()["/etc/hosts"], "file 0644 0:27 own\none\n")
	m.apply(wanted)
	equal(t, "the file without them again", m.tree()["/etc/hosts"], "file 0440 1000:27 own\none\n")
}

func TestTheSameConfigFromOtherFilesIsNoNewGeneration(t *testing.T) {
	m := newMachine(t)
	m.apply(files("a", "/etc/x", "1"))
	wanted := files("b", "/etc/x", "2")
	m.apply(wanted)
	wanted.Files[0].Origin = "60-renamed"
	m.apply(wanted)
	equal(t, "generations", len(must(m.History(ctx))(t)), 2)
	equal(t, "writes", m.writes(func() { m.apply(wanted) }), nil)
	must(m.Rollback(ctx, 0, standalone()))(t)
	equal(t, "the file after a rollback", m.read("/etc/x"), "1")
}

type unprivileged struct{ disk.FS }

func (unprivileged) Privileged() bool { return false }

func TestAnOrdinaryUserCanFillAReadOnlyDirectory(t *testing.T) {
	m := newMachine(t)
	wanted := files("a", "/full/x", "")
	wanted.Directories = []desired.Directory{{Node: desired.Node{Path: "/full"}, Mode: 0o555}, {Node: desired.Node{Path: "/ful"}, Mode: 0o555}}
	result := must(must(Open(Options{Disk: unprivileged{m.disk}}))(t).Apply(ctx, wanted, granted()))(t)
	equal(t, "modes", []uint32{m.stat("/full").Mode, m.stat("/ful").Mode}, []uint32{0o755, 0o555})
	equal(t, "warnings", len(result.Warnings), 1)
}

func TestAHostThatMatchesIsAdoptedUndisturbed(t *testing.T) {
	m := newMachine(t)
	m.write("/etc/unlisted", "x")
	m.system.running = []string{"ro", "a=b c", "quiet", "nosmt"}
	wanted := files("a", "/etc/unlisted", "x")
	wanted.KernelArguments = []string{`a="b c"`, "nosmt"}
	result := must(m.Apply(ctx, wanted, ApplyOptions{Policy: disruption.DefaultPolicy()}))(t)
	equal(t, "changes", len(result.Changes), 0)
	equal(t, "actions", m.system.took(), nil)
	equal(t, "the config", m.state().Confirmed, "a")
}

func TestRefusalsNameThePathAndTheMachineConfigAndWriteNothing(t *testing.T) {
	owned := files("a", "/etc/x", "")
	owned.Files[0].User.Name = "nobody-here"
	for name, c := range map[string]struct {
		prepare func(*machine)
		wanted  *desired.Config
		words   []string
	}{
		"beneath a file":        {nil, files("a", "/etc/passwd/x", ""), []string{"/etc/passwd/x", "50-test", "beneath /etc/passwd"}},
		"an unknown owner":      {nil, owned, []string{"/etc/x", "50-test", "nobody-here"}},
		"over a directory":      {nil, files("a", "/home", ""), []string{"/home", "/home/alice"}},
		"in the state folder":   {nil, files("a", store.Home+"/state.json", ""), []string{"its own state"}},
		"a name that is long":   {nil, files("a", "/etc/"+strings.Repeat("x", 256), ""), []string{"too long"}},
		"an unsupported field":  {nil, &desired.Config{Unsupported: []desired.Unsupported{{Field: "spec.fips", Origin: "99-fips"}}}, []string{"spec.fips", "99-fips"}},
		"a loop of links":       {func(m *machine) { m.link("/etc/loop", "loop") }, files("a", "/etc/loop/x", ""), []string{"loop"}},
		"two names of one path": {func(m *machine) { m.link("/lib", "usr/lib") }, files("a", "/lib/x", "1", "/usr/lib/x", "2"), []string{"/lib/x", "/usr/lib/x"}},
		"a full disk": {
			func(m *machine) {
				m.disk.SetSpace(func(string) disk.Space { return disk.Space{Bytes: 1 << 20, Inodes: 99} })
			},
			files("a", "/etc/small", "x", "/etc/big", strings.Repeat("x", 1<<20)), []string{"/etc/big", "50-test", "1.0 MiB free"},
		},
		"a read-only filesystem": {
			func(m *machine) {
				m.disk.SetSpace(func(dir string) disk.Space {
					return disk.Space{Bytes: 1 << 30, Inodes: 99, ReadOnly: hostpath.Within(dir, "/usr")}
				})
			},
			files("a", "/usr/bin/x", ""), []string{"/usr/bin/x", "read-only"},
		},
		"no boot loader": {
			func(m *machine) { m.system.loaderErr = errors.New("no known boot loader") },
			&desired.Config{KernelArguments: []string{"nosmt"}}, []string{"spec.kernelArguments", "no known boot loader"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			if c.prepare != nil {
				c.prepare(m)
			}
			equal(t, "writes", m.writes(func() {
				_, err := m.Apply(ctx, c.wanted, granted())
				failsWith[*Refusal](t, err, c.words...)
			}), nil)
		})
	}
}

func TestAnUpdateBeyondItsGrantChangesNothing(t *testing.T) {
	m := newMachine(t)
	m.apply(files("a"))
	equal(t, "writes", m.writes(func() {
		_, err := m.Apply(ctx, files("b", "/etc/containerd/config.toml", "x"), ApplyOptions{Policy: disruption.DefaultPolicy()})
		failsWith[*NeedsGrant](t, err, "restart")
	}), nil)
}

func TestLookingAtAFreshHostWritesNothing(t *testing.T) {
	m := newMachine(t)
	equal(t, "writes", m.writes(func() {
		must(m.Plan(ctx, files("a", "/etc/x", "x"), granted()))(t)
		must(m.History(ctx))(t)
		must(m.Quarantine(ctx))(t)
		must(m.Guard(ctx))(t)
		must(m.Release(ctx, granted()))(t)
		check(t, errors.Join(m.Hold(time.Time{}), m.ClearFailure()))
		_, err := m.Verify(ctx, VerifyOptions{})
		equal(t, "verify says that the host is fresh", errors.Is(err, ErrFresh) && m.state().Fresh, true)
	}), nil)
}

func TestForceRewritesEverythingAndReboots(t *testing.T) {
	m := newMachine(t)
	wanted := files("a", "/etc/motd", "x")
	m.apply(wanted)
	before, options := must(m.disk.Lstat("/etc/motd"))(t), granted()
	options.Force = true
	equal(t, "rebooting", must(m.Apply(ctx, wanted, options))(t).Rebooting, true)
	equal(t, "it is the same inode", must(m.disk.Lstat("/etc/motd"))(t).SameFile(before), false)
}

func TestAFileThatChangesWhileItIsBeingKeptIsLookedAtAgain(t *testing.T) {
	m := newMachine(t)
	m.write("/etc/motd", "first")
	m.system.onInstall = func() {
		m.system.onInstall = nil
		m.write("/etc/motd", "second")
	}
	m.apply(files("a", "/etc/motd", "ours"))
	m.apply(files("b"))
	equal(t, "the original", m.read("/etc/motd"), "second")
}

func TestOldGenerationsAndTheirBlobsGo(t *testing.T) {
	m := newMachine(t)
	m.write("/etc/motd", "original")
	for i := range keptGenerations + 5 {
		m.apply(files(fmt.Sprint("c", i), "/etc/motd", fmt.Sprint(i)))
	}
	history := must(m.History(ctx))(t)
	equal(t, "generations", len(history), keptGenerations)
	equal(t, "a dropped generation's blob", m.stat(store.Home+"/blobs/"+disk.Sum([]byte("0"))).Type, disk.Absent)
	must(m.Rollback(ctx, history[0].Number, standalone()))(t)
	equal(t, "the file", m.read("/etc/motd"), "5")
	must(m.Release(ctx, standalone()))(t)
	equal(t, "the file", m.read("/etc/motd"), "original")
	equal(t, "the recovery copy is installed", m.system.recovery, false)
}

func TestLostStateIsNotTakenForOriginals(t *testing.T) {
	older := files("old", "/etc/app.d/stale", "ours", "/etc/motd", "ours")
	for name, lose := range map[string]func(*machine){
		"removed":            func(m *machine) { m.remove(store.Home) },
		"state.json removed": func(m *machine) { m.remove(store.Home + "/state.json") },
		"state.json garbled": func(m *machine) { m.write(store.Home+"/state.json", `{"format":1,"curr`) },
		"state.json emptied": func(m *machine) { m.write(store.Home+"/state.json", `{}`) },
		"blobs removed":      func(m *machine) { m.remove(store.Home + "/blobs") },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.apply(older)
			m.write("/etc/issue", "perhaps an original")
			lose(m)
			equal(t, "fresh", m.state().Fresh, true)
			// Only a folder that is gone altogether needs telling.
			options := standalone()
			options.StateLost = name == "removed"
			must(m.Apply(ctx, files("new", "/etc/motd", "ours", "/etc/issue", "ours"), options))(t)
			m.apply(files("empty"))
			equal(t, "a file that the host may have had, after it left the config", m.read("/etc/motd"), "ours")
			equal(t, "the quarantine", m.quarantined(), []string{"/etc/issue=perhaps an original"})
			equal(t, "pinned", must(m.Quarantine(ctx))(t)[0].Pinned, true)

			m = newMachine(t)
			m.apply(older)
			lose(m)
			before := m.tree()
			check(t, m.Reclaim(ctx, older))
			equal(t, "the host after Reclaim", m.tree(), before)
			m.apply(files("new", "/etc/motd", "ours"))
			equal(t, "a stale drop-in", m.stat("/etc/app.d/stale").Type, disk.Absent)
		})
	}
}

func TestOriginalsOutliveDamageToTheState(t *testing.T) {
	m := newMachine(t)
	m.write("/etc/motd", "the only copy")
	m.apply(files("a", "/etc/motd", "ours"))
	m.write(store.Home+"/state.json", "")
	m.apply(files("b"))
	kept := store.Home + "/damaged-20260101T000000.000000000Z/blobs/" + disk.Sum([]byte("the only copy"))
	equal(t, "the blob that was set aside", m.read(kept), "the only copy")
}

func TestADamagedBlobIsNeverWrittenToTheHostAndApplyHealsIt(t *testing.T) {
	m := newMachine(t)
	wanted := files("a", "/etc/motd", "ours")
	m.apply(wanted)
	m.write(store.Home+"/blobs/"+disk.Sum([]byte("ours")), "rot!")
	m.write("/etc/motd", "edit")
	report := m.repair()
	equal(t, "repaired, warnings", fmt.Sprint(report.Drift[0].Repaired, len(report.Warnings)), "false 1")
	equal(t, "the file", m.read("/etc/motd"), "edit")
	m.apply(wanted)
	equal(t, "cat", disktest.Text(must(m.Cat(ctx, "/etc/motd", 0))(t)), "ours")
}

func TestANewerFormatIsRefusedWithNothingWritten(t *testing.T) {
	for name, contents := range map[string]string{"format": "3\n", "state.json": `{"format":3,"current":"of another type"}`} {
		m := newMachine(t)
		m.apply(files("a", "/etc/motd", "x"))
		m.write(store.Home+"/"+name, contents)
		equal(t, "writes", m.writes(func() {
			_, err := m.Apply(ctx, files("b"), granted())
			failsWith[error](t, err, "format 3")
			failsWith[error](t, m.SetCluster(json.RawMessage(`{}`)), "format 3")
		}), nil)
	}
}

func TestAFailedWriteIsRecordedWithItsPathAndMachineConfig(t *testing.T) {
	m := newMachine(t)
	m.disk.SetFault(func(call disktest.Call) error {
		if call.Name == "rename" && call.Path == "/etc/z" {
			return errors.New("busy")
		}
		return nil
	})
	_, err := m.Apply(ctx, files("a", "/etc/a", "", "/etc/z", ""), provisional())
	failsWith[*Undone](t, err, "/etc/z", "50-test")
	failure := m.state().Failure
	equal(t, "the record", fmt.Sprint(failure.Config, " ", failure.Attempt, " ", failure.Kind), "a 7 ApplyFailed")
	equal(t, "the guard", m.system.guard, 0)
}

func TestAdoptionPutsNoRecoveryOnTheHost(t *testing.T) {
	m := newMachine(t)
	must(m.Apply(ctx, files("empty"), provisional()))(t)
	check(t, m.Confirm(ctx))
	equal(t, "the recovery copy is installed", m.system.recovery, false)
	must(m.Apply(ctx, files("a", "/etc/motd", "ours"), provisional()))(t)
	equal(t, "the first change is guarded", m.system.recovery && m.system.guard > 0, true)
}
