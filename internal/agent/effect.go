package agent

import (
	"context"
	"sync"
	"time"

	"github.com/nodetend/nodetend/internal/agent/drift"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/internal/rollout/update"
)

// effectRecord is the latest check of whether the host overrides what it was given. It is made beside the passes.
type effectRecord struct {
	mu         sync.Mutex
	generation int
	lacking    string
	due        time.Time
}

// lackingIn says in a line what is not in effect of a generation, as far as is known.
func (r *effectRecord) lackingIn(generation int) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.generation != generation {
		return ""
	}
	return r.lacking
}

// checkEffect looks at each new generation, then as often as for drift, and after each pass while something is amiss.
func (a *Agent) checkEffect(ctx context.Context, look inventoryLook) {
	r, now := &a.effect, a.Clock.Now()
	was := r.lackingIn(look.generation)
	if r.generation == look.generation && was == "" && now.Before(r.due) {
		return
	}
	list, err := a.host.NotInEffect(ctx, look.exempt)
	lacking := was
	switch {
	case err != nil && ctx.Err() == nil:
		a.Log.Warn("cannot check whether the host overrides a setting", "error", err)
	case len(list) > 0:
		lacking = protocol.Clip("not in effect: "+protocol.FirstFew(list, 2, "; "), update.MessageLimit)
	default:
		lacking = ""
	}
	r.mu.Lock()
	r.generation, r.lacking, r.due = look.generation, lacking, now.Add(drift.ScanEvery)
	r.mu.Unlock()
	if lacking != was {
		if lacking != "" {
			a.event(true, notInEffect, "The config is "+lacking)
		}
		a.wake()
	}
}

// notInEffect is the reason of the event, and of the conditions.
const notInEffect = "NotInEffect"
