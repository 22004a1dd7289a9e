//go:build linux

package bootloader

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/nodetend/nodetend/test/machinetest"
)

const fakeMkconfig = `[ ! -e "$root/broken" ] || { echo half >"$2"; exit 1; }
GRUB_CMDLINE_LINUX=ro GRUB_CMDLINE_LINUX_DEFAULT=quiet
for file in "$root"/etc/default/grub.d/*.cfg; do [ ! -e "$file" ] || . "$file"; done
{
	for script in "$root"/etc/grub.d/*; do [ ! -x "$script" ] || "$script"; done
	echo "linux $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"
} >"$2"`

// fakeBoot runs the menu in bash, whose quoting is GRUB's. The real-node suite has the real GRUB.
const fakeBoot = `set() { declare -g "$1"; }
insmod() { :; }
search() { [ "$4" != AB12-CD34 ] || nodetend_esp=esp; }
[() { builtin [ "${@/(esp)/boot/efi}"; }
load_env() { . "${2/(esp)/boot/efi}"; }
save_env() { [ "$1" = -f ] || builtin set -- -f boot/grub/grubenv; echo '# GRUB' >"${2/(esp)/boot/efi}"; }
linux() { for word; do [ -z "$word" ] || printf '[%s]' "$word"; done; }
. boot/grub/grubenv
. boot/grub/grub.cfg`

type grubHost struct {
	machinetest.Scratch
	*testing.T
	Loader
}

func newGRUBHost(t *testing.T) grubHost {
	m := machinetest.New(t)
	m.Put(grubConfig, "linux ro quiet\n")
	m.Put(grubEnv, "# GRUB\n")
	m.Program("grub-mkconfig", fakeMkconfig)
	m.Program("grub-probe", `[ "$1" != --target=fs ] || echo ext2`)
	m.Program("grub-editenv", `echo '# GRUB' >"$1"; [ "$2" = unset ] || echo "$3" >>"$1"`)
	loader, err := Detect(m.Machine)
	if err != nil {
		t.Fatal(err)
	}
	return grubHost{m, t, loader}
}

func (h grubHost) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h grubHost) boots(want string) {
	h.Helper()
	cmd := exec.Command("bash", "-c", fakeBoot)
	cmd.Dir = h.Root
	if got, err := cmd.CombinedOutput(); err != nil || string(got) != want {
		h.Fatalf("booted with %s (%v), want %s", got, err, want)
	}
	h.Put("/proc/cmdline", strings.NewReplacer("[", "", "]", " ").Replace(want))
}

func TestStagedArgumentsBootOnce(t *testing.T) {
	h := newGRUBHost(t)
	h.must(h.Commit(t.Context(), []string{"old=1", "old=2"}))
	for range 2 {
		h.must(h.Stage(t.Context(), []string{"new"}))
	}
	h.boots("[panic=10][nodetend.trial=1][ro][quiet][new]")
	h.boots("[ro][quiet][old=1][old=2]")
	h.must(h.Commit(t.Context(), []string{"new"}))
	h.boots("[ro][quiet][new]")
	h.boots("[ro][quiet][new]")
}

func TestAFallbackShowsEvenWhereArgumentsWereOnlyRemoved(t *testing.T) {
	h := newGRUBHost(t)
	fellBack := func(when string, want bool) {
		if FellBack(h.Machine) != want {
			t.Errorf("%s: want %t", when, want)
		}
	}
	h.must(h.Commit(t.Context(), []string{"vital"}))
	h.boots("[ro][quiet][vital]")
	fellBack("with no trial", false)
	h.must(h.Stage(t.Context(), nil))
	fellBack("before the trial", false)
	h.boots("[panic=10][nodetend.trial=1][ro][quiet]")
	fellBack("on trial", false)
	h.boots("[ro][quiet][vital]")
	fellBack("after the trial", true)
}

func TestCommittingNoneLeavesNoTrace(t *testing.T) {
	h := newGRUBHost(t)
	h.must(h.Stage(t.Context(), []string{"new"}))
	h.must(h.Commit(t.Context(), nil))
	h.boots("[ro][quiet]")
	if h.Exists(grubDefaults) || h.Exists(grubTrial) || strings.Contains(h.Get(grubEnv)+h.Get(grubConfig), "nodetend") {
		t.Error("something of nodetend's is left")
	}
	h.Calls()
	h.must(h.Commit(t.Context(), nil))
	if calls := h.Calls(); len(calls) > 0 {
		t.Errorf("a host with nothing to do ran %q", calls)
	}
}

func TestWhereGRUBCannotWriteItsEnvironmentStagingCommits(t *testing.T) {
	h := newGRUBHost(t)
	h.Program("grub-probe", "echo lvm")
	h.must(h.Stage(t.Context(), []string{"new"}))
	h.boots("[ro][quiet][new]")
	h.boots("[ro][quiet][new]")
}

func TestArgumentsStayText(t *testing.T) {
	h := newGRUBHost(t)
	args := []string{"a=$(false)", "b=`false`;c", `d="two words"`, "memmap=4G$0x1", "e=*#{}"}
	const want = "[ro][quiet][a=$(false)][b=`false`;c][d=two words][memmap=4G$0x1][e=*#{}]"
	h.must(h.Stage(t.Context(), args))
	h.boots("[panic=10][nodetend.trial=1]" + want)
	h.must(h.Commit(t.Context(), args))
	h.boots(want)
	h.must(h.Stage(t.Context(), nil))
	h.boots("[panic=10][nodetend.trial=1][ro][quiet]")
	h.boots(want)
	for _, arg := range []string{`a=b\c`, "a='b'", `a=b"c"d`, "a\nreboot"} {
		if h.Check(t.Context(), []string{arg}) == nil {
			t.Errorf("%q was accepted", arg)
		}
	}
}

func TestAFailingMkconfigLeavesTheMenuAndCallsOffTheTrial(t *testing.T) {
	h := newGRUBHost(t)
	h.must(h.Stage(t.Context(), []string{"new"}))
	h.Put("/broken", "")
	if h.Commit(t.Context(), nil) == nil {
		t.Fatal("the failure was not reported")
	}
	h.boots("[ro][quiet]")
	_, err := h.Remove("/broken")
	h.must(err)
	h.must(h.Commit(t.Context(), nil))
	if strings.Contains(h.Get(grubConfig), "nodetend") {
		t.Error("the second try did not finish the work")
	}
}
