package rollout

import (
	"fmt"
	"math"
	"slices"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// pace is how far the canary and the batches let a rollout go.
type pace struct {
	// canary is set until the canaries have soaked.
	canary bool
	// following is set while the target waits for the pool that this one follows.
	following bool
	// room is how many more members may be given the target. It is negative where too many have been.
	room int
	// waiting says what the others wait for when there is no room.
	waiting string
	blocked bool
	// adopted counts the members that could be canaries.
	adopted int
}

// findPace also settles the config that new nodes get: the target, once it is proven.
func (p *pool) findPace() pace {
	var updated []*Node
	behind := false
	result, underWay, eligible := pace{room: math.MaxInt}, 0, 0
	for _, s := range p.Members {
		n := s.Node
		if phase, _ := p.excluded(s); phase == "" || n.has(p.target) {
			if !p.silent(n) {
				eligible++
			}
			behind = behind || (!n.has(p.target) && (n.ready() || n.claimed() || n.begun()))
			if n.Current != "" {
				result.adopted++
			}
		}
		if n.has(p.target) {
			updated = append(updated, n)
			behind = behind || n.Unhealthy != "" && p.Pool.Annotations[protocol.JoiningConfigKey] != p.target
		} else if joins := p.isNew(n) && p.Pool.Annotations[protocol.JoiningConfigKey] == p.target; !joins && n.Marks.Desired == p.target && (n.Unhealthy == "" || n.claimed() || n.Report.Verifying) {
			underWay++
		}
	}

	p.recordGoodConfigs(len(updated) > 0 && !behind && !p.owesSoak(updated))
	p.keepAge(!behind, len(updated) > 0)
	lastGood := p.LastGood
	if p.Joining = p.Pool.Annotations[protocol.JoiningConfigKey]; p.Joining == p.target && len(updated) == 0 {
		p.Joining = lastGood // It was given out while the pool was empty, and no node vouches for it.
	}
	// The way back to a config that all nodes have run is not paced.
	known := p.target == lastGood || p.target == p.Pool.Annotations[protocol.PinnedConfigKey]
	proven := known || p.Joining == p.target
	var leader *Promotion
	if !proven {
		leader = p.awaitLeader()
	}
	if fault := p.followFault(); fault != "" && leader == nil {
		p.Notes = append(p.Notes, fault)
	}
	empty := len(p.Members) == 0
	proven = proven || (empty && (lastGood == "" || (leader == nil && !p.NeedsPromotion())))
	if canary := p.Policy.Rollout.Canary; leader != nil && !proven {
		result.following, result.canary, result.room = true, canary != nil, -underWay
		p.holdFor(leader, &result)
	} else if canary == nil || known {
		proven = proven || len(updated) > 0
	} else {
		size := max(1, int(canary.Nodes))
		limit := size
		if !proven {
			proven = empty || p.soaked(updated, min(size, max(1, eligible)), canary.Soak.Or(0), &result)
			if proven && p.NeedsPromotion() {
				proven = false
				p.awaitPromotion(&result)
			}
		}
		if result.canary = !proven; proven {
			for limit <= len(updated) {
				limit = 2*limit + size
			}
			result.waiting = fmt.Sprintf("the batch that brings the pool to %d updated nodes is not done", limit)
		}
		result.room = limit - len(updated) - underWay
	}
	switch {
	case p.halt.stands():
		p.Joining = lastGood
	case proven && p.target != "":
		p.Joining = p.target
	}
	return result
}

// callBackSurplus takes an unproven target from the members that got it before a canary or a leader was asked for, and that
// still wait to begin, as for a window. The last in the order go first.
func (p *pool) callBackSurplus() {
	for _, s := range slices.Backward(p.Members) {
		if p.pace.room >= 0 || (!p.pace.canary && !p.pace.following) {
			return
		}
		n := s.Node
		if n.Marks.Desired == p.target && n.Current != p.target && n.Current != "" && n.Unhealthy == "" && !n.claimed() && !s.granted() && !n.begun() {
			s.cancel(p.Now)
			p.pace.room++
		}
	}
}

// recordGoodConfigs records the target as good once every member in service has it.
func (p *pool) recordGoodConfigs(reached bool) {
	p.LastGood, p.Previous = p.Pool.Annotations[protocol.LastGoodConfigKey], p.Pool.Annotations[protocol.PreviousConfigKey]
	if reached && !p.halt.stands() && p.LastGood != p.target {
		p.LastGood, p.Previous = p.target, p.LastGood
	}
}
