// Package verb holds the conventions that every command keeps: exit status and output formats.
package verb

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics/printable"
	"github.com/nodetend/nodetend/internal/version"
)

// ErrFound ends a command with status 1 and no further message: it ran well, and found something.
var ErrFound = errors.New("found something")

// Run executes root and returns the exit status: 0 fine, 1 found something, 2 refused or failed.
// The first interrupt cancels the command's context, and a second one ends the process.
func Run(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	root.Version = version.String()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// The flags of a mistyped subcommand are unknown to its group, but they are not the mistake.
		if words := cmd.Flags().Args(); cmd.HasSubCommands() && len(words) > 0 && cmd.ValidateArgs(words) != nil {
			return unknownCommand(cmd, words[0])
		}
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	suggestInGroups(root)
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, ErrFound):
		return 1
	default:
		message := err.Error()
		if ctx.Err() != nil {
			message = strings.ReplaceAll(message, context.Canceled.Error(), "interrupted")
		}
		fmt.Fprintln(root.ErrOrStderr(), "error:", printable.Text(message))
		return 2
	}
}

// suggestInGroups gives every command that has subcommands the suggestions that cobra makes only at the root.
func suggestInGroups(cmd *cobra.Command) {
	if accept := cmd.Args; accept != nil && cmd.HasSubCommands() {
		cmd.Args = func(cmd *cobra.Command, words []string) error {
			err := accept(cmd, words)
			if err != nil && len(words) > 0 {
				return unknownCommand(cmd, words[0])
			}
			return err
		}
	}
	for _, child := range cmd.Commands() {
		suggestInGroups(child)
	}
}

func unknownCommand(group *cobra.Command, word string) error {
	group.SuggestionsMinimumDistance = 2 // As at the root.
	hint := fmt.Sprintf("; see '%s --help'", group.CommandPath())
	if near := group.SuggestionsFor(word); len(near) > 0 {
		hint = "\n\nDid you mean this?\n\t" + strings.Join(near, "\n\t")
	}
	return fmt.Errorf("unknown command %q for %q%s", word, group.CommandPath(), hint)
}
