package hostcmd

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodetend/nodetend/internal/cli/inputflags"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/host"
)

// PlanFlags are the flags of plan, for a command that wraps it.
type PlanFlags struct {
	Input           *inputflags.Flags
	Format          *verb.Format
	Diff, ExitCode  bool
	SkipUnsupported bool
}

// Plan is the plan verb for one host.
func Plan() (*cobra.Command, *PlanFlags) {
	cmd := &cobra.Command{
		Use:   "plan -f FILE...",
		Short: "Show what apply would change, and which actions would follow",
		Long: `Plan compares MachineConfigs and HostConfigs with this host's disk, and writes nothing.

It lists each change, and each reload, restart or reboot with the change and the rule that call for it.
It refuses whatever apply would refuse. --diff shows contents, except of files that come from a Secret
or that not every user of the host can read.`,
		Example: `  nodetend plan -f configs/ --root /tmp/node --diff

  # In a pipeline: status 1 if anything would change
  sudo nodetend-agent plan -f configs/ --exit-code -o json`,
		Args: inputflags.NoArgs,
	}
	t, exempt, labels := addTarget(cmd), addExempt(cmd), addNodeLabels(cmd)
	flags := &PlanFlags{Input: inputflags.Add(cmd), Format: t.format}
	cmd.Flags().BoolVar(&flags.Diff, "diff", false, "show how contents would change")
	cmd.Flags().BoolVar(&flags.ExitCode, "exit-code", false, "exit with status 1 if anything would change")
	cmd.Flags().BoolVar(&flags.SkipUnsupported, "skip-unsupported", false, skipUnsupportedHelp)
	t.run(func(h *host.Host, _ []string) error {
		in, err := loadInputs(t, flags.Input, labels)
		if err != nil {
			return err
		}
		options := host.ApplyOptions{Policy: in.policy, SkipUnsupported: flags.SkipUnsupported, Exempt: *exempt}
		clearAbandonedScratch()
		if state, _ := h.State(); in.wanted.HasDownloads() || state.HasPackages { // Plan reports a state that cannot be read.
			var remove func()
			if options.Scratch, remove, err = makeScratch(); err != nil {
				return err
			}
			defer remove()
		}
		clearProgress := t.showProgress(&options)
		plan, err := h.Plan(cmd.Context(), in.wanted, options)
		clearProgress()
		if err != nil {
			return err
		}
		if err := in.refuseLoss(h, plan); err != nil {
			return err
		}
		if err := printPlan(t, plan, flags.Diff); err != nil || !flags.ExitCode || len(plan.Changes)+len(plan.Repairs) == 0 {
			return err
		}
		return verb.ErrFound
	})
	return cmd, flags
}

func printPlan(t *target, plan *host.Plan, withDiffs bool) error {
	t.warn(plan.Warnings)
	result := struct {
		*host.Plan
		Diffs map[string]string `json:"diffs,omitempty"`
	}{plan, map[string]string{}}
	var diffs []string
	for _, c := range slices.Concat(plan.Changes, plan.Repairs) {
		if !withDiffs {
			break
		}
		if diff := Diff(c, plan.Hidden[c.Path]); diff != "" {
			result.Diffs[c.Path], diffs = diff, append(diffs, diff)
		}
	}
	return printAs(t, result, func(w io.Writer) {
		printPlannedChanges(w, plan)
		for _, diff := range diffs {
			fmt.Fprint(w, "\n", diff)
		}
		n := len(plan.Changes) + len(plan.Repairs)
		if n == 0 {
			fmt.Fprintf(w, "%s: no changes\n", plan.Config)
			return
		}
		fmt.Fprintln(w, "\nThen:")
		PrintActions(w, slices.Concat(plan.RepairActions, plan.Actions))
		fmt.Fprintf(w, "\n%s: %s\n", plan.Config, verb.Count(n, "change"))
	})
}
