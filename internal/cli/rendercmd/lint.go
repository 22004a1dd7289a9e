package rendercmd

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"github.com/spf13/cobra"

	"github.com/nodetend/nodetend/internal/cli/inputflags"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/diagnose/preflight"
	"github.com/nodetend/nodetend/internal/machineconfig/crdschema"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/filesource"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/load"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// overridesKey, on a MachineConfig, lists the MachineConfigs that it means to override.
const overridesKey = protocol.ControllerPrefix + "overrides"

func lintCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint [PATH...]",
		Short: "Check a repository of configs, pool by pool",
		Long: `Report all that cannot work, with file and line, and with no cluster. Every object is
held to its CRD's schema and rules, as the API server would. Every pool that the input
speaks of is rendered, and judged as an agent would judge it on any host. A folder with
a kustomization is built, and each overlay is checked by itself.

Beyond what render refuses, these are errors here: unknown, misplaced and repeated
keys, a result too large for a cluster, and two MachineConfigs, or two HostConfigs that
one host can take, that want different things for one path, line or unit. A custom
pool may override the workers' configs, and a HostConfig any MachineConfig. Any other
override that is meant is declared on the object that wins:

  annotations:
    ` + overridesKey + `: 50-worker-chrony,50-worker-motd

The exit status is 1 if there is an error or, with --strict, a warning.`,
		Example: `  nodetend lint clusters/prod
  nodetend lint --strict -o github .
  helm template ./chart | nodetend lint -f - -o sarif`,
	}
	flags := &inputflags.Flags{}
	flags.AddFiles(cmd)
	cmd.Flags().StringVar(&flags.Pool, "pool", "", "check only this pool")
	strict := cmd.Flags().Bool("strict", false, "fail on warnings too")
	format := verb.FormatFlag(cmd, "text", "json", "sarif", "github")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		flags.Files = append(flags.Files, paths...)
		for _, path := range flags.Files {
			if _, err := os.Stat(path); err != nil && path != load.Stdin {
				return err
			}
		}
		sets, err := flags.ReadEach(cmd)
		if err != nil {
			return err
		}
		// A job that points at the wrong folder must not pass.
		if !slices.ContainsFunc(sets, worthLinting) {
			return flags.Report(cmd.ErrOrStderr(), slices.Concat(sets[0].Problems, inputflags.Select(sets[0], "", false).Problems))
		}
		report := lint(cmd.Context(), sets, flags.Pool)
		switch out := cmd.OutOrStdout(); format.String() {
		case "json":
			err = verb.WriteJSON(out, report)
		case "sarif":
			err = verb.WriteJSON(out, report.sarif())
		case "github":
			report.print(out, annotation)
		default:
			report.print(out, textLine)
		}
		if err == nil && (report.count(diagnostics.Error) > 0 || (*strict && report.count(diagnostics.Warning) > 0)) {
			return verb.ErrFound
		}
		return err
	}
	return cmd
}

func hasConfigs(set *load.Set) bool {
	return len(set.MachineConfigs)+len(set.KubeletConfigs)+len(set.ContainerRuntimeConfigs) > 0
}

func worthLinting(set *load.Set) bool {
	return hasConfigs(set) || len(set.Wrapped) > 0 || set.Problems.Err() != nil ||
		slices.ContainsFunc(set.Manifests, func(m *load.Manifest) bool { return crdschema.Has(m.GroupVersionKind().GroupKind()) })
}

func lint(ctx context.Context, sets []*load.Set, only string) *lintReport {
	report := &lintReport{Pools: []lintedPool{}, Findings: []finding{}, at: map[diagnostics.Problem]int{}}
	for _, set := range sets {
		for _, pool := range report.lintSet(ctx, set, only) {
			if len(sets) > 1 {
				pool.Overlay = set.Overlay
			}
			report.Pools = append(report.Pools, pool)
		}
		// Each of these may be for another cluster.
		for _, wrapped := range set.Wrapped {
			report.lintSet(ctx, wrapped, "")
		}
	}
	if only != "" && !slices.ContainsFunc(report.Pools, func(p lintedPool) bool { return len(p.MachineConfigs)+len(p.HostConfigs) > 0 }) {
		report.add(only, sets[0].Locate(inputflags.Select(sets[0], only, false).Problems))
	}
	slices.SortStableFunc(report.Findings, func(a, b finding) int { return cmp.Or(strings.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return report
}

func (r *lintReport) lintSet(ctx context.Context, set *load.Set, only string) (linted []lintedPool) {
	var known diagnostics.List
	add := func(pool string, problems diagnostics.List) {
		problems = set.Locate(slices.Clone(problems)).Strict()
		known = append(known, problems...)
		r.add(pool, problems)
	}
	_, problems := inputflags.Policy(set)
	add("", slices.Concat(set.Problems, set.NotForKubectl, problems, inputflags.Repeated(set)))
	generated := generateFiles(set)
	pools := inputflags.Pools(set)
	for _, mc := range generated {
		pools = append(pools, mc.Labels[render.GeneratedForLabel])
	}
	if only != "" || (len(pools) == 0 && hasConfigs(set)) {
		pools = []string{cmp.Or(only, membership.Worker)}
	}
	taken := map[string]bool{}
	strays, phantoms := inputflags.Strays(set, only)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(pools))) {
		pool, problems := lintPool(ctx, set, name, generated)
		// What a phantom would take is checked all the same.
		if !slices.Contains(phantoms, name) {
			linted = append(linted, pool)
		}
		add(name, filesource.Attribute(problems, set.FileSources))
		for _, name := range pool.MachineConfigs {
			taken[name] = true
		}
		for _, name := range pool.HostConfigs {
			taken[provenance.HostConfig(name)] = true
		}
	}
	for _, mc := range set.MachineConfigs {
		if _, rendered := render.PoolOf(mc); only == "" && !rendered && !taken[mc.Name] && mc.Labels[render.GeneratedForLabel] == "" {
			var found diagnostics.List
			found.Errorf("metadata.labels", "no pool selects it, so it has no effect")
			add("", render.About(found, mc))
			strays = slices.DeleteFunc(strays, func(p diagnostics.Problem) bool { return p.Object == mc })
		}
	}
	r.add("", set.Locate(strays))
	r.add("", preflight.Check(ctx, set, known).Strict())
	return linted
}

// generateFiles makes the MachineConfigs of the FileSources that are valid, with a stand-in for each snapshot.
func generateFiles(set *load.Set) (generated []*mcfgv1.MachineConfig) {
	seen := map[string]bool{}
	for _, fs := range set.FileSources {
		if seen[fs.Name] || len(filesource.Validate(fs)) > 0 {
			continue
		}
		seen[fs.Name] = true
		for _, pool := range slices.Compact(slices.Sorted(slices.Values(fs.Spec.Pools))) {
			mc := filesource.MachineConfig(fs, pool, filesource.Source(fs, filesource.Pending+"-"+fs.Name))
			mc.Annotations[overridesKey] = fs.Annotations[overridesKey]
			set.Derive(mc, fs)
			generated = append(generated, mc)
		}
	}
	return generated
}

// lintPool lets a pool be empty: its configs may be kept elsewhere.
func lintPool(ctx context.Context, set *load.Set, pool string, generated []*mcfgv1.MachineConfig) (lintedPool, diagnostics.List) {
	selection := inputflags.Select(set, pool, false)
	linted, problems := lintedPool{Name: pool, MachineConfigs: []string{}}, selection.Problems
	if len(selection.Configs) == 0 || !slices.Contains(inputflags.Pools(set), pool) && slices.ContainsFunc(generated, forPool(pool)) {
		problems = slices.DeleteFunc(problems, func(p diagnostics.Problem) bool { return p.Object == nil })
	}
	// The name is the one that render gives, which knows no FileSources.
	result := selection.Render()
	whole := result
	if selection.AddGenerated(generated) {
		whole = selection.Render()
	} else if len(selection.Configs) == 0 {
		return linted, problems
	}
	problems = slices.Concat(problems, whole.Problems, refusedByHosts(ctx, set, pool, whole.Config, selection.Configs))
	if err := whole.CheckSize(); err != nil {
		problems.Errorf("", "%v", err)
	}
	for _, source := range result.Sources {
		if kind, name := provenance.Object(source); kind == hostconfig.Kind {
			linted.HostConfigs = append(linted.HostConfigs, name)
		} else {
			linted.MachineConfigs = append(linted.MachineConfigs, name)
		}
	}
	if problems.Err() == nil && result.Config != nil && len(result.Sources) > 0 {
		linted.Rendered = result.Config.Name
	}
	return linted, append(problems, fights(set, whole)...)
}

func forPool(pool string) func(*mcfgv1.MachineConfig) bool {
	return func(mc *mcfgv1.MachineConfig) bool { return mc.Labels[render.GeneratedForLabel] == pool }
}

// fights finds the overrides that nobody has said to be meant.
func fights(set *load.Set, result *render.Result) (problems diagnostics.List) {
	for _, o := range result.Overrides {
		declared := strings.FieldsFunc(o.Winner.Annotations[overridesKey], func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
		var found diagnostics.List
		kind, name := provenance.Object(o.Loser.Name)
		if from := filesource.Of(o.Loser); from != "" {
			kind, name = filesource.Kind, from
		}
		switch winner, loser := o.Winner.Labels[protocol.RoleLabel], o.Loser.Labels[protocol.RoleLabel]; {
		case slices.Contains(declared, name), filesource.Of(o.Winner) != "" && filesource.Of(o.Winner) == filesource.Of(o.Loser):
		case loser == membership.Worker && winner != loser && winner != "":
			found.Notef(o.Field, "%s overrides the workers' %s %s (%s)", o.Subject, kind, name, set.Position(o.Loser))
		default:
			found.Errorf(o.Field, "%s is set differently by %s %s (%s), which loses; keep one, or annotate this one with `%s: %s`",
				o.Subject, kind, name, set.Position(o.Loser), overridesKey, name)
		}
		problems = append(problems, render.About(found, o.Winner)...)
	}
	return problems
}
