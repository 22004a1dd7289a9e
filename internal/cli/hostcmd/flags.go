package hostcmd

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodetend/nodetend/internal/change"
	"github.com/nodetend/nodetend/internal/cli/inputflags"
	"github.com/nodetend/nodetend/internal/host"
	"github.com/nodetend/nodetend/internal/manifest"
	"github.com/nodetend/nodetend/internal/problem"
)

// policyFlag is for the verbs that read no configs, and so no MachineConfiguration among them.
type policyFlag struct{ file string }

func addPolicy(cmd *cobra.Command) *policyFlag {
	p := &policyFlag{}
	cmd.Flags().StringVar(&p.file, "policy", "", "`FILE` or folder with a MachineConfiguration, whose disruption policy counts in place of the one that the host keeps")
	return p
}

// load gives the zero Policy, which stands for the host's own, unless the flag is set.
func (p *policyFlag) load(cmd *cobra.Command) (change.Policy, error) {
	if p.file == "" && cmd.Flags().Changed("policy") {
		return change.Policy{}, errors.New("--policy is empty; give a file, or leave the flag out for the policy that the host keeps")
	} else if p.file == "" {
		return change.Policy{}, nil
	}
	set := manifest.Read([]string{p.file}, cmd.InOrStdin())
	policy, problems := inputflags.Policy(set)
	// The file may hold other objects too. Of those, only errors matter here.
	problems = slices.DeleteFunc(slices.Concat(set.Problems, problems), func(p problem.Problem) bool {
		return p.Severity != problem.Error && p.Kind != "MachineConfiguration"
	})
	if err := new(inputflags.Flags).Report(cmd.ErrOrStderr(), set.Locate(problems)); err != nil {
		return policy, err
	}
	if len(set.MachineConfigurations) == 0 {
		return policy, fmt.Errorf("--policy %s holds no MachineConfiguration", p.file)
	}
	return policy, nil
}

// exemptFlag is a list of paths and globs.
type exemptFlag []string

func addExempt(cmd *cobra.Command) *exemptFlag {
	e := &exemptFlag{}
	cmd.Flags().Var(e, "exempt", "file, directory or glob that another program owns, and that may drift (repeatable)")
	return e
}

func (e *exemptFlag) String() string { return "" }
func (e *exemptFlag) Type() string   { return "PATH" }

func (e *exemptFlag) Set(pattern string) error {
	if _, err := path.Match(pattern, ""); err != nil || !path.IsAbs(pattern) {
		return errors.New("give a path or a glob that starts with /")
	}
	*e = append(*e, pattern)
	return nil
}

// disruption is the flags of the verbs that may need a reboot.
type disruption struct {
	reboot        bool
	confirmWithin time.Duration
}

func (d *disruption) addReboot(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&d.reboot, "reboot", false, "reboot if the change needs it, in place of leaving the reboot owed")
}

func (d *disruption) add(cmd *cobra.Command) {
	d.addReboot(cmd)
	cmd.Flags().DurationVar(&d.confirmWithin, "confirm-within", 0, "revert the change unless 'confirm' is run within this time, across a reboot too")
}

func (d *disruption) options(t *target, policy change.Policy) (host.ApplyOptions, error) {
	options := host.ApplyOptions{Policy: policy, Allow: change.DisruptDrain, OweReboot: true, ConfirmWithin: d.confirmWithin}
	if d.reboot || !t.real() {
		options.Allow, options.OweReboot = change.DisruptReboot, false
	}
	if t.cmd.Flags().Changed("confirm-within") && d.confirmWithin <= 0 {
		return options, errors.New("--confirm-within must be a time ahead, such as 2m")
	}
	return options, nil
}
