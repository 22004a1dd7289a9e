package verb_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/nodetend/nodetend/internal/cli/verb"
)

func TestAMistypedSubcommandIsNamedWithItsNearest(t *testing.T) {
	const mistyped = "error: unknown command \"atach\" for \"tool disk\"\n\nDid you mean this?\n\tattach\n"
	for args, want := range map[string]string{
		"disk atach --node x":    mistyped,
		"disk atach -n":          mistyped,
		"disk atach":             mistyped,
		"disk frobnicate --x":    `unknown command "frobnicate" for "tool disk"; see 'tool disk --help'`,
		"dsik attach --node x":   "unknown command \"dsik\" for \"tool\"\n\nDid you mean this?\n\tdisk\n",
		"disk attach --nod x":    "unknown flag: --nod; see 'tool disk attach --help'",
		"disk --nod":             "unknown flag: --nod; see 'tool disk --help'",
		"doctor explian --nod x": "unknown flag: --nod; see 'tool doctor --help'", // It takes paths.
		"doctor explain a --nod": "unknown flag: --nod; see 'tool doctor explain --help'",
		"completion bsh --nod x": "unknown command \"bsh\" for \"tool completion\"\n\nDid you mean this?\n\tbash\n",
	} {
		command := func(use string, args cobra.PositionalArgs, children ...*cobra.Command) *cobra.Command {
			cmd := &cobra.Command{Use: use, Args: args, Run: func(*cobra.Command, []string) {}}
			cmd.AddCommand(children...)
			return cmd
		}
		root := &cobra.Command{Use: "tool"}
		root.AddCommand(command("disk", cobra.NoArgs, command("attach", nil)), command("doctor", cobra.ArbitraryArgs, command("explain", cobra.NoArgs)))
		var said strings.Builder
		root.SetErr(&said)
		root.SetArgs(strings.Fields(args))
		if status := verb.Run(root); status != 2 || !strings.Contains(said.String(), want) {
			t.Errorf("%s: status %d, and %q", args, status, &said)
		}
	}
}

func TestAnInterruptIsCalledOne(t *testing.T) {
	root := &cobra.Command{Use: "tool", RunE: func(cmd *cobra.Command, _ []string) error {
		self, _ := os.FindProcess(os.Getpid())
		if err := self.Signal(os.Interrupt); err != nil {
			t.Skip(err)
		}
		<-cmd.Context().Done()
		return fmt.Errorf("write /etc/a: %w", cmd.Context().Err())
	}}
	var said strings.Builder
	root.SetErr(&said)
	root.SetArgs([]string{})
	if status := verb.Run(root); status != 2 || said.String() != "error: write /etc/a: interrupted\n" {
		t.Errorf("status %d, and %q", status, &said)
	}
}
