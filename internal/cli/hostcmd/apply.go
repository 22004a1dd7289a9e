package hostcmd

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodetend/nodetend/internal/cli/inputflags"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/host"
	"github.com/nodetend/nodetend/internal/host/hostfacts"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics/printable"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

const skipUnsupportedHelp = "leave out fields that this host cannot honour, such as fips, in place of refusing them"

// inputs are what the files ask of the target.
type inputs struct {
	wanted *desired.Config
	policy disruption.Policy
	slips  diagnostics.List
}

// loadInputs renders the files, and evaluates their conditions for the target.
func loadInputs(t *target, flags *inputflags.Flags, labels *nodeLabelsFlag) (*inputs, error) {
	input, err := loadFrugally(t.cmd, *flags)
	if err != nil {
		return nil, err
	}
	sources := desired.Sources{Host: hostfacts.Read(t.root), Node: desired.NodeFacts{Labels: labels.set}}
	wanted, err := desired.DecodeParsed(t.cmd.Context(), input.Rendered, input.Result.Ignition(), input.Result.Layers(), sources)
	if errors.Is(err, desired.ErrLabelsUnknown) {
		err = fmt.Errorf("%w; give them with --node-labels KEY=VALUE,KEY=VALUE, or --node-labels '' for none", err)
	}
	if err != nil {
		return nil, err
	}
	for _, skipped := range wanted.Skipped {
		fmt.Fprintf(t.cmd.ErrOrStderr(), "note: %s: not for this host; it needs %s\n", printable.Line(provenance.Describe(skipped.Origin)), skipped.When)
	}
	return &inputs{wanted, input.Policy, input.Slips}, nil
}

func apply() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f FILE...",
		Short: "Apply MachineConfigs and HostConfigs to this host",
		Long: `Apply renders MachineConfigs and HostConfigs, and takes this host to the result, as one transaction.

It writes only what differs, keeps the original of every path that it displaces, and brings back the
originals of paths that have left the config. Then it reloads and restarts what the disruption policy
names. If a write or a restart fails, the update is undone whole. A reboot is left owed unless
--reboot is given.`,
		Example: `  # Try a config in a scratch folder, as any user
  nodetend apply -f examples/quickstart --root /tmp/node

  # Change the network over SSH, with a way back
  sudo nodetend-agent apply -f network.yaml --confirm-within 2m
  sudo nodetend-agent confirm`,
		Args: inputflags.NoArgs,
	}
	t, input, exempt, labels := addTarget(cmd), inputflags.Add(cmd), addExempt(cmd), addNodeLabels(cmd)
	var how allowFlag
	how.add(cmd)
	skip := cmd.Flags().Bool("skip-unsupported", false, skipUnsupportedHelp)
	stateLost := cmd.Flags().Bool("state-lost", false, "the state folder was lost: quarantine what is at managed paths, in place of taking it for the originals")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		h, err := t.openUnmanaged()
		if err != nil {
			return err
		}
		in, err := loadInputs(t, input, labels)
		if err != nil {
			return err
		}
		options, err := how.options(t, in.policy)
		if err != nil {
			return err
		}
		options.SkipUnsupported, options.Exempt, options.StateLost = *skip, *exempt, *stateLost
		options.ByHand = true
		if len(in.slips) > 0 {
			// Why there is no plan is for Apply to say, which may first have an interrupted update to finish.
			if plan, err := h.Plan(cmd.Context(), in.wanted, options); err == nil {
				if err := in.refuseLoss(h, plan); err != nil {
					return err
				}
			}
		}
		clearProgress := t.showProgress(&options)
		result, err := h.Apply(cmd.Context(), in.wanted, options)
		clearProgress()
		return t.conclude(result, err, "applied")
	}
	return cmd
}

// conclude prints what an update did.
func (t *target) conclude(result *host.Result, err error, did string) error {
	if result == nil {
		return err
	}
	t.warn(result.Warnings)
	if _, undone := errors.AsType[*host.Undone](err); undone {
		if t.format.JSON() {
			return errors.Join(err, verb.WriteJSON(t.cmd.OutOrStdout(), result))
		}
		printOutcome(t.cmd.ErrOrStderr(), t, result)
		return err
	}
	if t.real() && slices.ContainsFunc(result.Actions, func(a disruption.Action) bool { return a.Type == disruption.Drain }) {
		t.warn([]string{"the disruption policy asks for a drain, and a host by itself has none"})
	}
	return errors.Join(err, printAs(t, result, func(w io.Writer) {
		printPlannedChanges(w, &result.Plan)
		printOutcome(w, t, result)
		switch n := len(result.Changes) + len(result.Repairs); {
		case result.Generation == 0:
			fmt.Fprintf(w, "%s: %s\n", did, verb.Count(n, "change"))
		case n == 0:
			fmt.Fprintf(w, "%s is in place as generation %d: no changes\n", result.Config, result.Generation)
		default:
			fmt.Fprintf(w, "%s %s as generation %d: %s\n", did, result.Config, result.Generation, verb.Count(n, "change"))
		}
	}))
}
