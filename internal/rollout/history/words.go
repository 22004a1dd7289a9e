package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// mostUnsent bounds the notices that wait for a webhook that is away. The oldest go first.
const mostUnsent = 30

// notify queues a notice, if there is a webhook. A pool with no nodes has nothing to tell.
func (r *recorder) notify(event Event, e *Entry, detail string) {
	if r.cluster.Limits.Webhook == nil || len(r.step.Members) == 0 {
		return
	}
	var lines []string
	switch ro := e.Rollout; event {
	case EventStarted:
		lines = append(lines, fmt.Sprintf("Pool %s is rolling out %s to %s.", r.Pool, e.Config, nodes(ro.Nodes)))
		if ro.Pinned {
			lines = append(lines, "It was pinned"+e.Author.Suffix()+".")
		}
		for _, object := range ro.Objects[:min(len(ro.Objects), 5)] {
			lines = append(lines, ro.Describe(object))
		}
		if more := len(ro.Objects) + ro.MoreObjects - 5; more > 0 {
			lines = append(lines, fmt.Sprintf("and %d more objects", more))
		}
		if detail != "" {
			lines = append(lines, "It waits: "+detail)
		}
	case EventHalted:
		lines = append(lines, fmt.Sprintf("Pool %s is halted: %s", r.Pool, detail), "Fix the config, or run: nodetend resume "+r.Pool)
	case EventFinished:
		lines = append(lines, fmt.Sprintf("Pool %s has rolled out %s: %s updated in %s.", r.Pool, e.Config, nodes(ro.Updated), e.Lasted()))
		if len(ro.Behind) > 0 {
			lines = append(lines, "Left behind: "+protocol.FirstFew(ro.Behind, 5, ", "))
		}
	}
	r.Unsent = append(r.Unsent, Notice{Event: event, Time: r.now, Config: e.Config, Text: protocol.Clip(strings.Join(lines, "\n"), 3000)})
	r.Unsent = slices.Delete(r.Unsent, 0, max(0, len(r.Unsent)-mostUnsent))
}

func nodes(n int) string {
	if n == 1 {
		return "1 node"
	}
	return fmt.Sprint(n, " nodes")
}

// Lasted is how long an entry that has ended did.
func (e *Entry) Lasted() time.Duration { return max(0, e.End.Sub(e.Start).Round(time.Second)) }

// Suffix words the author as the end of a sentence. It is empty for one that is unknown.
func (a Author) Suffix() (text string) {
	if a.By != "" {
		text = " by " + a.By
	}
	if a.Revision != "" {
		text += " at " + a.Revision
	}
	return text
}

// Describe words one of a rollout's objects. A pin changes no object: it takes the nodes to an earlier version.
func (r *Rollout) Describe(o Object) string {
	if r.Pinned {
		verb := map[disruption.Op]string{disruption.Add: "brought back", disruption.Remove: "left out"}[o.Op]
		return fmt.Sprintf("%s %s %s by the pin", o.Kind, o.Name, cmp.Or(verb, "taken back"))
	}
	verb := map[disruption.Op]string{disruption.Add: "added", disruption.Remove: "removed"}[o.Op]
	if o.Through != "" {
		verb = "changed through " + o.Through
	}
	return fmt.Sprintf("%s %s %s%s", o.Kind, o.Name, cmp.Or(verb, "changed"), o.Suffix())
}

// SetChanges keeps the first of a rollout's objects and changes, and counts the rest.
func (r *Rollout) SetChanges(objects []Object, changes []disruption.Change) {
	r.Objects, r.MoreObjects = objects[:min(len(objects), MostObjects)], max(0, len(objects)-MostObjects)
	const mostChanges = 50
	r.Changes, r.MoreChanges = nil, max(0, len(changes)-mostChanges)
	for _, c := range changes[:min(len(changes), mostChanges)] {
		// What opens the contents is left out, in memory too.
		r.Changes = append(r.Changes, disruption.Change{
			Kind: c.Kind, Op: c.Op, Path: protocol.Clip(c.Path, mostText), Name: protocol.Clip(c.Name, mostText), Detail: protocol.Clip(c.Detail, mostText), Origin: c.Origin,
		})
	}
}

// MostObjects is how many of a rollout's objects are kept.
const MostObjects = 30
