package hold

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// PruneMemory is how long after a pool has completed a deletion the next one counts together with it.
const PruneMemory = time.Hour

// Prune is a run of deletions that were each too small to be held. Nodes may have completed them all.
type Prune struct {
	Dropped []string `json:"dropped"`
	// Until is when it is forgotten. It is zero until the pool has completed its target.
	Until time.Time `json:"until,omitzero"`
}

// PruneAfter gives the prune of the pool's basis once the render is its target. It is nil if none is under way.
// An added config ends one, so that configs which come and go do not add up.
func (in Input) PruneAfter(verdict Verdict, now time.Time) *Prune {
	was, target := BasisOf(in.Pool).Prune, in.Pool.Spec.Configuration.Name
	if sources := in.version(target, byName(in.Configs)).sources; in.Next.Name != target && !sources.HasAll(in.Sources...) {
		was = nil
	}
	switch {
	case len(verdict.Dropped) > 0:
		return &Prune{Dropped: sets.List(was.missing(in.Sources).Insert(verdict.Dropped...))}
	case was == nil:
	case was.Until.IsZero() && Completed(in.Pool, in.Configs) == target:
		was.Until = now.Add(PruneMemory).UTC().Truncate(time.Second)
	case !was.Until.IsZero() && !now.Before(was.Until):
		return nil
	}
	return was
}

// missing gives what the prune has dropped, and some sources still lack.
func (p *Prune) missing(sources []string) sets.Set[string] {
	if p == nil {
		return sets.New[string]()
	}
	return sets.New(p.Dropped...).Delete(sources...)
}
