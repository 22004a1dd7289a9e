package poolcmd

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nodetend/nodetend/internal/cli/hostcmd"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics/printable"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/history"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func localTime(at time.Time) string { return at.Local().Format("2006-01-02 15:04:05 MST") }

func (v historyView) print(out io.Writer) error {
	var text strings.Builder
	if len(v.Entries) == 0 {
		text.WriteString("Nothing has been recorded.\n")
	}
	for _, e := range v.Entries {
		fmt.Fprintf(&text, "%s  %s\n", localTime(e.Start), printable.Line(e.headline()))
		if e.Rollout != nil {
			for _, line := range v.details(e) {
				fmt.Fprintf(&text, "    %s\n", printable.Line(line))
			}
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (e poolEntry) headline() string {
	var what string
	lasted := "; it still is"
	if !e.End.IsZero() {
		lasted = "; ended after " + e.Lasted().String()
	}
	switch e.Kind {
	case history.KindRollout:
		return fmt.Sprintf("pool %s: rollout of %s: %s", e.Pool, e.Config, e.outcome())
	case history.KindPause:
		what = "paused"
	case history.KindClusterPause:
		what = "paused with the whole cluster"
	case history.KindPin:
		what = "pinned to " + e.Config
	case history.KindHold:
		what = e.Config + " held"
	case history.KindNodeHold:
		what = "node " + e.Node + " held until " + localTime(e.Until)
	case history.KindExempt:
		what = "node " + e.Node + " exempted"
	case history.KindReboot:
		if what = "reboot of " + protocol.FirstFew(e.Nodes, 3, ", ") + " asked for"; e.End.IsZero() {
			lasted = "; not done yet"
		}
	case history.KindMove:
		from, _ := render.PoolInName(e.Config)
		if what = "node " + e.Node + " moved here from pool " + from; e.End.IsZero() {
			lasted = "; it still has that pool's config"
		}
	case history.KindPromotion:
		what, lasted = e.Config+" promoted", ""
	default:
		what = string(e.Kind)
	}
	if what += e.Suffix(); e.Reason != "" {
		what += " (" + e.Reason + ")"
	}
	return "pool " + e.Pool + ": " + what + lasted
}

func (e poolEntry) outcome() string {
	r := e.Rollout
	count := fmt.Sprintf("%d of %d nodes updated", r.Updated, r.Nodes)
	switch {
	case r.Outcome == history.Completed:
		return fmt.Sprintf("completed in %s, %s", e.Lasted(), count)
	case r.Outcome == history.Superseded:
		return fmt.Sprintf("replaced after %s, %s", e.Lasted(), count)
	case r.Outcome == history.Halted && e.End.IsZero():
		return "halted, " + count
	case r.Outcome == history.Halted:
		return fmt.Sprintf("halted, and replaced after %s, %s", e.Lasted(), count)
	}
	return "under way"
}

func (v historyView) details(e poolEntry) (lines []string) {
	r := e.Rollout
	if r.Pinned {
		lines = append(lines, "pinned"+e.Suffix())
	}
	for _, object := range r.Objects {
		lines = append(lines, r.Describe(object))
	}
	if r.MoreObjects > 0 {
		lines = append(lines, fmt.Sprintf("and %d more objects", r.MoreObjects))
	}
	var changes strings.Builder
	hostcmd.PrintChanges(&changes, r.Changes)
	for line := range strings.Lines(changes.String()) {
		lines = append(lines, strings.TrimRight(line, "\n"))
	}
	if r.MoreChanges > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more changes", r.MoreChanges))
	}
	for _, f := range r.Failures {
		undone := ""
		if f.RolledBack {
			undone = ", rolled back"
		}
		lines = append(lines, fmt.Sprintf("%s: failed at %s (%s%s): %s", f.Node, localTime(f.Time), f.Kind, undone, f.Message))
	}
	switch at, updated := r.UpdatedAt[v.Node]; {
	case v.Node == "" && len(r.Behind) > 0:
		lines = append(lines, "did not get it: "+protocol.FirstFew(r.Behind, 10, ", "))
	case v.Node == "":
	case updated:
		lines = append(lines, v.Node+": updated at "+localTime(time.Unix(at, 0)))
	case slices.Contains(r.Behind, v.Node):
		lines = append(lines, v.Node+": did not get it")
	case e.End.IsZero() && v.current == e.Config:
		lines = append(lines, v.Node+": has it")
	case e.End.IsZero():
		lines = append(lines, v.Node+": does not have it")
	}
	return lines
}
