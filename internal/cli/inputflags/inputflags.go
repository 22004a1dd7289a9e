// Package inputflags holds the flags with which verbs take configs from files, and the rules that select among them.
package inputflags

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/load"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Flags are -f, --pool, --all and --strict.
type Flags struct {
	Files  []string
	Pool   string
	All    bool
	Strict bool
	// ParsedOnly is no flag. It is render.Options.ParsedOnly, for Load.
	ParsedOnly bool
}

// Add declares all four flags on cmd.
func Add(cmd *cobra.Command) *Flags {
	f := &Flags{}
	f.AddFiles(cmd)
	cmd.Flags().StringVar(&f.Pool, "pool", "", "pool to render for (default: the one role in the input, or worker)")
	cmd.Flags().BoolVar(&f.All, "all", false, "take every MachineConfig and HostConfig, whatever its labels")
	cmd.Flags().BoolVar(&f.Strict, "strict", false, "refuse unknown, misplaced and repeated keys instead of warning")
	return f
}

// AddFiles declares only -f.
func (f *Flags) AddFiles(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.Files, "filename", "f", nil, "file or folder of YAML, JSON or Ignition, or - for standard input (repeatable)")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json", "ign"))
}

// NoArgs refuses arguments, which are nearly always files that lack their -f, such as the rest of a shell's *.yaml.
func NoArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q; put -f before each file, or give their folder", args[0])
	}
	return nil
}

// Input is what the flags selected, rendered.
type Input struct {
	Pool     string
	Rendered *mcfgv1.MachineConfig
	// Sources names the MachineConfigs in merge order.
	Sources []string
	// Policy is the default disruption policy, under that of the input's MachineConfiguration if it has one.
	Policy disruption.Policy
	// Result can print Rendered.
	Result *render.Result
	// Slips are the warnings about what was meant to have an effect, and has none.
	Slips diagnostics.List
}

// Read reads the files, as for a cluster. Their problems are in the set, for Report.
func (f *Flags) Read(cmd *cobra.Command) (*load.Set, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	return load.Options{Cluster: true}.Read(f.Files, cmd.InOrStdin()), nil
}

// ReadEach is Read with a set for each overlay.
func (f *Flags) ReadEach(cmd *cobra.Command) ([]*load.Set, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	return load.Options{Cluster: true}.ReadEach(f.Files, cmd.InOrStdin()), nil
}

func (f *Flags) check() error {
	if len(f.Files) == 0 {
		return errors.New("give the configs with -f FILE, -f FOLDER or -f -")
	}
	if faults := validation.IsDNS1123Subdomain(f.Pool); f.Pool != "" && len(faults) > 0 {
		return fmt.Errorf("--pool %q is not a pool's name: use lower-case letters, digits, - and .", f.Pool)
	}
	return nil
}

// Load reads, selects and renders. It prints warnings and notes to cmd's stderr, and returns all errors as one.
func (f *Flags) Load(cmd *cobra.Command) (*Input, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	set := load.Read(f.Files, cmd.InOrStdin())
	chosen := Select(set, f.Pool, f.All)
	problems := slices.DeleteFunc(slices.Clone(set.Problems), chosen.ignores)
	// Where a file could not be read, that is why nothing was found.
	if len(chosen.Configs) > 0 || problems.Err() == nil {
		problems = append(problems, chosen.Problems...)
	}
	policy, found := Policy(set)
	problems = slices.Concat(problems, found, chosen.misspeltRoles())
	chosen.options.ParsedOnly = f.ParsedOnly
	result := chosen.Render()
	problems = append(problems, result.Problems...)
	// A host with no cluster can take a config of any size.
	if err := result.CheckSize(); err != nil {
		problems.Warnf("", "%v", err)
	}
	problems = set.Locate(problems)
	if err := f.Report(cmd.ErrOrStderr(), problems); err != nil {
		return nil, err
	}
	slips := slices.DeleteFunc(problems, func(p diagnostics.Problem) bool { return !p.Slip })
	return &Input{Pool: chosen.Pool, Rendered: result.Config, Sources: result.Sources, Policy: policy, Result: result, Slips: slips}, nil
}

// Report prints warnings and notes, and returns the errors as one. It applies --strict.
func (f *Flags) Report(stderr io.Writer, problems diagnostics.List) error {
	if f.Strict {
		problems = slices.Clone(problems).Strict()
	}
	const mostNotes = 20
	notes := problems.Only(diagnostics.Note)
	for _, p := range notes[:min(len(notes), mostNotes)] {
		fmt.Fprintf(stderr, "note: %s\n", p)
	}
	if len(notes) > mostNotes {
		fmt.Fprintf(stderr, "note: and %d more; `nodetend lint -o json` lists them all\n", len(notes)-mostNotes)
	}
	for _, p := range problems.Only(diagnostics.Warning) {
		fmt.Fprintf(stderr, "warning: %s\n", p)
	}
	return problems.Err()
}

// Render renders the selection.
func (s *Selection) Render() *render.Result { return render.Render(s.Pool, s.Configs, s.options) }

// Policy gives the disruption policy that the input asks for.
func Policy(set *load.Set) (disruption.Policy, diagnostics.List) {
	const kind, field = "MachineConfiguration", "spec.nodeDisruptionPolicy"
	configurations, problems := distinct(set, kind, set.MachineConfigurations, func(c *operatorv1.MachineConfiguration) any { return c.Spec })
	if len(configurations) == 0 {
		return disruption.DefaultPolicy(), nil
	}
	var found diagnostics.List
	if len(configurations) > 1 {
		found.Errorf("", "the input has another at %s; keep one, named cluster", set.Position(configurations[1]))
	}
	policy, err := disruption.NewPolicy(configurations[0].Spec.NodeDisruptionPolicy)
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			found.Errorf(field, "%s", strings.TrimSpace(line))
		}
	}
	return policy, append(problems, found.About(kind, configurations[0])...)
}
