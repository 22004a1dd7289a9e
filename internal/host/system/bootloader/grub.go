package bootloader

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/host/system/machine"
)

const (
	grubConfig = "/boot/grub/grub.cfg"
	grubEnv    = "/boot/grub/grubenv"
	// grubDefaults sorts last, because cloud images overwrite the variables in drop-ins of their own.
	grubDefaults = "/etc/default/grub.d/zz-nodetend.cfg"
	// grubTrial runs after 00_header has loaded grubEnv, and before the menu entries.
	grubTrial = "/etc/grub.d/09_nodetend"

	trialFlag = "nodetend_trial"
	// trialMark is on the command line of a trial boot. The kernel ignores a key with a dot that names no module.
	trialMark    = "nodetend.trial=1"
	provenPrefix = "# proven-v1: "
)

// grub is GRUB as Debian and Ubuntu set it up. nodetend's arguments live in a file of their own.
//
// While arguments are on trial, the menu entries name variables in their place. GRUB sets those to
// the new arguments if it finds a flag in its environment block, which it clears before it boots.
// So the trial holds for whichever kernel is the default by then, and for one boot.
type grub struct{ machine.Machine }

func (g grub) Check(_ context.Context, args []string) error {
	if err := checkAny(args); err != nil {
		return err
	}
	for _, arg := range args {
		if strings.ContainsAny(unquote(arg), `"'\`) {
			return refuse(arg, "GRUB would pass a backslash or an inner quote to the kernel with another backslash before it")
		}
	}
	return nil
}

func (g grub) Stage(ctx context.Context, args []string) error {
	if err := g.Check(ctx, args); err != nil {
		return err
	}
	proven, err := g.proven()
	if err != nil {
		return err
	}
	if slices.Equal(proven, args) {
		return g.Commit(ctx, args)
	}
	once, possible := g.placeFlag(ctx, trialFlag)
	if !possible {
		return g.Commit(ctx, args)
	}
	if _, err := g.Write(grubTrial, trialScript(once, proven, args), 0o755); err != nil {
		return err
	}
	if _, err := g.Write(grubDefaults, trialDefaults(proven, args), 0o644); err != nil {
		return err
	}
	if err := g.generate(ctx); err != nil {
		return err
	}
	return g.raise(ctx, once)
}

func (g grub) Commit(ctx context.Context, args []string) error {
	if err := g.Check(ctx, args); err != nil {
		return err
	}
	// The flag goes first, so that a trial is called off even where grub-mkconfig fails.
	err := g.dropFlag(ctx, trialFlag)
	if err != nil {
		return err
	}
	switch {
	case len(args) > 0:
		_, err = g.Write(grubDefaults, plainDefaults(args), 0o644)
	case !g.Exists(grubDefaults) && !g.Exists(grubTrial):
		return nil
	default:
		// The file stays, empty, until the menu is rebuilt: it tells a second try that there is work left.
		_, err = g.Write(grubDefaults, nil, 0o644)
	}
	if err != nil {
		return err
	}
	if _, err := g.Remove(grubTrial); err != nil {
		return err
	}
	if err := g.generate(ctx); err != nil || len(args) > 0 {
		return err
	}
	_, err = g.Remove(grubDefaults)
	return err
}

// FellBack reports whether arguments on trial have had their one boot, and this is not it.
func FellBack(m machine.Machine) bool {
	running, err := Running(m)
	return err == nil && m.Exists(grubTrial) && !grub{m}.isRaised(trialFlag) && !slices.Contains(running, trialMark)
}

// proven returns the arguments that were last committed, which are what a failed trial falls back to.
func (g grub) proven() ([]string, error) {
	text, err := os.ReadFile(g.Path(grubDefaults))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		if list, ok := strings.CutPrefix(line, provenPrefix); ok {
			return split(list), nil
		}
	}
	return nil, nil
}

// generate does what update-grub does, but replaces the menu by a rename: grub-mkconfig overwrites
// its output in place, and a crash then would leave a host that does not boot.
func (g grub) generate(ctx context.Context) error {
	const draft = grubConfig + ".nodetend"
	defer func() { _, _ = g.Remove(draft) }()
	if _, err := g.Run(ctx, "grub-mkconfig", "-o", g.Path(draft)); err != nil {
		return err
	}
	menu, err := os.ReadFile(g.Path(draft))
	if err != nil {
		return err
	}
	target, err := filepath.EvalSymlinks(g.Path(grubConfig))
	if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	_, err = machine.Machine{}.Write(target, menu, info.Mode().Perm())
	return err
}

// unquote drops the quotes around an argument or its value. GRUB puts its own around a word with spaces.
func unquote(arg string) string {
	key, value, _ := strings.Cut(arg, "=")
	if strings.HasSuffix(arg, `"`) && (strings.HasPrefix(key, `"`) || strings.HasPrefix(value, `"`)) {
		return strings.Replace(strings.TrimSuffix(arg, `"`), `"`, "", 1)
	}
	return arg
}

// quote makes text one literal word, in the shell's syntax and in GRUB's alike.
func quote(text string) string {
	special := func(r rune) bool { return !strings.ContainsRune(plainCharacters, r) }
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func defaults(proven, words []string) string {
	return "# Written by nodetend, which replaces this file. Put other arguments in /etc/default/grub.\n" +
		provenPrefix + strings.Join(proven, " ") + "\n" +
		`GRUB_CMDLINE_LINUX_DEFAULT="${GRUB_CMDLINE_LINUX_DEFAULT:-} "` + quote(strings.Join(words, " ")) + "\n"
}

func plainDefaults(args []string) []byte {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = quote(unquote(arg))
	}
	return []byte(defaults(args, words))
}

func trialDefaults(proven, args []string) []byte {
	words := make([]string, max(len(proven), len(args)))
	for i := range words {
		words[i] = fmt.Sprintf(`"${nodetend_%d}"`, i)
	}
	// The panic time-out comes first on the line, so that one which the host or a config sets outranks it.
	return []byte(defaults(proven, words) + `GRUB_CMDLINE_LINUX='${nodetend_extra} '"${GRUB_CMDLINE_LINUX:-}"` + "\n")
}

func trialScript(once flag, proven, args []string) []byte {
	var script strings.Builder
	assign := func(list []string) {
		for i := range max(len(proven), len(args)) {
			value := ""
			if i < len(list) {
				value = unquote(list[i])
			}
			fmt.Fprintf(&script, "  set nodetend_%d=%s\n  export nodetend_%d\n", i, quote(value), i)
		}
	}
	script.WriteString("#!/bin/sh\nexec tail -n +3 \"$0\"\n# Written by nodetend: new kernel arguments get one boot.\n")
	script.WriteString(once.ifRaised())
	// Without a time-out, a kernel that panics would wait for a person instead of falling back.
	script.WriteString("  set nodetend_extra='panic=10 " + trialMark + "'\n  export nodetend_extra\n")
	assign(args)
	script.WriteString("else\n")
	assign(proven)
	script.WriteString("fi\n")
	return []byte(script.String())
}
