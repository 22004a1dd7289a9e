package poolcmd

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodetend/nodetend/internal/cli/hostcmd"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics/printable"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/preview"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const underTheMCO = "The Machine Config Operator runs this cluster, so its rules are applied."

func printPreview(out io.Writer, result *preview.Preview) {
	if result.OpenShift {
		fmt.Fprint(out, underTheMCO+"\n\n")
	}
	if len(result.Objects) > 0 {
		fmt.Fprintln(out, "Objects:")
		printObjects(out, result.Objects)
		fmt.Fprintln(out)
	}
	for _, pool := range result.Pools {
		printPoolPreview(out, pool)
		printDiffs(out, pool)
		fmt.Fprintln(out)
	}
	fmt.Fprintf(out, "In all: %s.\n", costInWords(result.Cost))
}

func printObjects(out io.Writer, objects []preview.Object) {
	for _, object := range objects {
		fmt.Fprintln(out, printable.Line(strings.TrimSuffix(fmt.Sprintf("  %-6s  %s %s: %s", object.Op, object.Kind, object.Name, object.Machines), ": ")))
	}
}

func printPoolPreview(out io.Writer, pool *preview.Pool) {
	switch {
	case pool.Deleted:
		fmt.Fprintf(out, "Pool %s is deleted\n", pool.Name)
	case pool.Rendered == pool.Current && pool.Current != "":
		fmt.Fprintf(out, "Pool %s stays on %s\n", pool.Name, pool.Current)
	default:
		fmt.Fprintf(out, "Pool %s: %s -> %s\n", pool.Name, cmp.Or(pool.Current, "(new)"), cmp.Or(pool.Rendered, "(unknown)"))
		// A new pool's change is that of its groups.
		if pool.Current != "" || len(pool.Groups) == 0 {
			printEffect(out, pool.Effect)
		}
	}
	for _, group := range pool.Groups {
		from := ", joining from pool " + group.From
		switch {
		case group.From == "":
			from = ", from a config that is not known"
		case group.Current == pool.Current:
			from = ""
		case group.From == pool.Name:
			from = ", from " + group.Current
		}
		if group.Held {
			from += " once that is confirmed"
		}
		fmt.Fprintf(out, "On %s%s:\n", protocol.FirstFew(group.Nodes, 5, ", "), printable.Line(from))
		printEffect(out, group.Effect)
	}
	for _, refusal := range pool.Refusals {
		fmt.Fprintf(out, "Refused: %s\n", printable.Line(refusal.String()))
	}
	if held := pool.Held; held != nil {
		fmt.Fprintf(out, "Held: no node would get it until 'nodetend resume %s' confirms it, because %s.%s\n", pool.Name, held.Why(), losses(held))
	}
	for _, note := range pool.Notes {
		fmt.Fprintf(out, "Note: %s\n", printable.Line(note))
	}
	printOrder(out, pool)
	if pool.Cost.Nodes > 0 {
		fmt.Fprintf(out, "Cost: %s. Time: %s.\n", costInWords(pool.Cost), timeInWords(pool.Cost))
	}
}

func printEffect(out io.Writer, effect preview.Effect) {
	if hostcmd.PrintChanges(out, effect.Changes); len(effect.Changes) == 0 {
		fmt.Fprintln(out, "  nothing differs")
	}
	fmt.Fprintln(out, "Then:")
	hostcmd.PrintActions(out, effect.Actions)
}

// effectsOf lists the pool's effect and those of its groups.
func effectsOf(pool *preview.Pool) []*preview.Effect {
	effects := []*preview.Effect{&pool.Effect}
	for _, group := range pool.Groups {
		effects = append(effects, &group.Effect)
	}
	return effects
}

func addDiffs(pool *preview.Pool) {
	for _, effect := range effectsOf(pool) {
		effect.Diffs = map[string]string{}
		for _, text := range effect.Texts() {
			effect.Diffs[text.Path] = hostcmd.Diff(text.Change, text.Hidden)
		}
	}
}

// printDiffs gives a diff once, though several groups may have it.
func printDiffs(out io.Writer, pool *preview.Pool) {
	printed := map[string]bool{}
	for _, effect := range effectsOf(pool) {
		for _, path := range slices.Sorted(maps.Keys(effect.Diffs)) {
			if diff := effect.Diffs[path]; !printed[diff] {
				printed[diff] = true
				fmt.Fprint(out, "\n", diff)
			}
		}
	}
}

func costInWords(cost preview.Cost) string {
	if cost.Nodes == 0 {
		return "no node changes"
	}
	words := fmt.Sprintf("%s, %s, %s", verb.Count(cost.Nodes, "node"), verb.Count(cost.Drains, "drain"), verb.Count(cost.Reboots, "reboot"))
	if cost.Restarts > 0 {
		words += ", " + verb.Count(cost.Restarts, "restart") + " of the kubelet, the runtime or networking"
	}
	return words
}

func timeInWords(cost preview.Cost) string {
	if cost.PastRollouts == 0 {
		return "unknown, with no like rollout on record"
	}
	return fmt.Sprintf("about %s, by %s", duration.HumanDuration(time.Duration(cost.Seconds)*time.Second), verb.Count(cost.PastRollouts, "past rollout"))
}

// printOrder shortens a long list, but never leaves out a node that has something to say.
func printOrder(out io.Writer, pool *preview.Pool) {
	if len(pool.Nodes) > 0 {
		fmt.Fprintf(out, "Nodes in order, at most %d down at once:\n", pool.MaxUnavailable)
	}
	unlisted := 0
	for i, node := range pool.Nodes {
		if i >= mostListed && node.Note == "" && len(node.Blockers) == 0 && node.Disruption == pool.Disruption {
			unlisted++
			continue
		}
		what := map[disruption.Disruption]string{
			disruption.DisruptNone: "no disruption", disruption.DisruptRestart: "restart", disruption.DisruptDrain: "drain", disruption.DisruptReboot: "drain and reboot",
		}[node.Disruption]
		if node.LeftOut {
			what = printable.Line(node.Note)
		} else if node.Note != "" {
			what += " (" + printable.Line(node.Note) + ")"
		}
		fmt.Fprintf(out, "  %d. %s: %s\n", i+1, node.Name, what)
		for _, blocker := range node.Blockers {
			fmt.Fprintf(out, "       blocked by %s\n", printable.Line(blocker.String()))
		}
	}
	if unlisted > 0 {
		fmt.Fprintf(out, "  and %d more; -o json lists them all\n", unlisted)
	}
}
