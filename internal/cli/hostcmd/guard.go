package hostcmd

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/host"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics/printable"
)

// HoldLength reads the argument of hold.
func HoldLength(text string) (time.Duration, error) {
	length, err := time.ParseDuration(text)
	if err != nil || length < 0 {
		return 0, fmt.Errorf("%q is not a length of time in hours, minutes or seconds; give one such as 30m or 48h, or 0 to end the hold", text)
	}
	return length, nil
}

// Hold is the hold verb for one host, and its -o flag.
func Hold() (*cobra.Command, *verb.Format) {
	cmd := &cobra.Command{
		Use:   "hold DURATION",
		Short: "Stop repairs and updates on this host for a while",
		Long: `Hold keeps the agent, and 'watch', from repairing or updating this host while you debug it. It needs no
API server, outlasts reboots, and shows in the node's status. A new hold replaces the old, and 0 ends it.`,
		Example: `  sudo nodetend-agent hold 2h
  sudo nodetend-agent hold 0`,
		Args: cobra.ExactArgs(1),
	}
	t := addTarget(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		length, err := HoldLength(args[0])
		if err != nil {
			return err
		}
		h, err := t.open()
		if err != nil {
			return err
		}
		var result struct {
			Held  bool      `json:"held"`
			Until time.Time `json:"heldUntil,omitzero"`
		}
		if result.Held = length > 0; result.Held {
			result.Until = time.Now().Add(length).UTC()
		}
		if err := h.Hold(result.Until); err != nil {
			return err
		}
		return printAs(t, result, func(w io.Writer) {
			if result.Held {
				fmt.Fprintln(w, "held until", clockTime(result.Until))
			} else {
				fmt.Fprintln(w, "not held")
			}
		})
	}
	return cmd, t.format
}

func confirm() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "confirm",
		Short:   "Keep an update that was applied with --confirm-within",
		Example: "  sudo nodetend-agent confirm",
		Args:    cobra.NoArgs,
	}
	t := addTarget(cmd)
	t.run(func(h *host.Host, _ []string) error {
		err := h.Confirm(cmd.Context())
		state, stateErr := h.State()
		if f := state.Failure; errors.Is(err, host.ErrNotProvisional) && f != nil {
			return fmt.Errorf("%w; %s was reverted: %s", err, f.Config, f.Message)
		} else if err := errors.Join(err, stateErr); err != nil {
			return err
		}
		return printAs(t, state, func(w io.Writer) {
			printRan(w, t, nil, nil, state.Owed)
			fmt.Fprintf(w, "confirmed %s as generation %d\n", state.Current, state.Generation)
		})
	})
	return cmd
}

func recoverVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Finish or undo an update that was cut short",
		Long: `Recover leaves the host wholly old or wholly new after a crash or a power loss, and restarts nothing.
Every other verb does the same first. systemd runs it early in each boot, before the network and the kubelet.`,
		Args: cobra.NoArgs,
	}
	t := addTarget(cmd)
	t.run(func(h *host.Host, _ []string) error {
		outcome, err := h.Recover(cmd.Context())
		if err != nil {
			return err
		}
		return printAs(t, struct {
			Recovery host.Recovery `json:"recovery"`
		}{outcome}, func(w io.Writer) {
			if outcome == host.NothingToRecover {
				fmt.Fprintln(w, "nothing to recover")
			} else {
				fmt.Fprintln(w, "an update that was cut short is", outcome)
			}
		})
	})
	return cmd
}

func guard() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "guard",
		Short: "Revert an update that was not confirmed in time",
		Long: `Guard reverts a provisional update whose deadline has passed, and then exits with status 1. After a boot it
also checks new kernel arguments, and makes them permanent. systemd runs it at each boot and at the deadline.`,
		Args: cobra.NoArgs,
	}
	t := addTarget(cmd)
	t.run(func(h *host.Host, _ []string) error {
		result, err := h.Guard(cmd.Context())
		if result == nil {
			return err
		}
		t.warn(result.Warnings)
		printErr := printAs(t, result, func(w io.Writer) {
			if f := result.Reverted; f != nil {
				fmt.Fprintf(w, "reverted %s: %s\n", f.Config, printable.Line(f.Message))
			} else if err == nil {
				fmt.Fprintln(w, "nothing to revert")
			}
			printOutcome(w, t, result)
		})
		if err = errors.Join(err, printErr); err == nil && result.Reverted != nil {
			return verb.ErrFound
		}
		return err
	})
	return cmd
}
