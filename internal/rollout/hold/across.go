package hold

import (
	"slices"
	"strings"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// finding is what one pool's render would lose. Its Cause is empty while nothing holds it.
type finding struct {
	Hold
	pool    string
	dropped sets.Set[string]
	// pruned is the part of dropped that the present target has, and that nodes have completed.
	pruned []string
	// wait is how long more deletions are waited for.
	wait time.Duration
	// emptied is set if master would keep none of its MachineConfigs, or none that a person wrote. In any other pool,
	// the deletion of one MachineConfig does not depend on what happens elsewhere.
	emptied bool
}

// Judge decides on a render. One mistake reaches several pools, and may look small in some, so a pool is also held
// with another: for the same MachineConfigs, or when a prune empties master.
func Judge(in Input) Verdict {
	own := in.alone()
	var others []*finding
	if own.Cause == "" && own.dropped.Len() > 0 && in.Others != nil {
		for _, other := range in.Others() {
			other.Pools = in.Pools
			others = append(others, other.alone())
		}
		slices.SortFunc(others, func(a, b *finding) int { return strings.Compare(a.pool, b.pool) })
		spread(append(others, own))
	}
	if own.Fields = in.misaimed(own.pruned); own.Fields.Count > 0 && own.Cause == "" {
		own.Cause, own.Stops = Misaimed, false
	}
	if own.Keys = in.newBadKeys(); own.Keys.Count > 0 && own.Cause == "" {
		own.Cause, own.Stops = BadKey, false
	}
	if own.Cause != "" {
		return Verdict{Hold: &own.Hold}
	}
	if own.wait == 0 {
		return Verdict{Dropped: own.pruned}
	}
	leaving, wait := own.dropped, own.wait
	for _, other := range others {
		// That pool may be about to be held.
		if own.emptied && other.wait == Settle {
			leaving, wait = leaving.Union(other.dropped), Settle
		}
	}
	return Verdict{Leaving: sets.List(leaving), Wait: wait, Dropped: own.pruned}
}

// spread holds each pool that shares a held pool's mistake. It starts from those held for their own loss, so that they are the ones named.
func spread(all []*finding) {
	var queue, followers []*finding
	for _, f := range all {
		if f.With != "" {
			followers = append(followers, f)
		} else if f.Cause != "" {
			queue = append(queue, f)
		}
	}
	for queue = append(queue, followers...); len(queue) > 0; queue = queue[1:] {
		held := queue[0]
		for _, f := range all {
			switch {
			case f.Cause != "":
				continue
			case f.dropped.Intersection(held.dropped).Len() > 0:
				f.Cause = SharedLoss
			case f.emptied && held.Cause != SelectorChanged && held.Cause != Unselected:
				f.Cause = Emptied
			default:
				continue
			}
			f.With, queue = held.pool, append(queue, f)
		}
	}
}

// Follows reports whether a pool takes its renders as targets, and so can be held.
func Follows(pool *mcfgv1.MachineConfigPool) bool {
	return pool.DeletionTimestamp == nil && protocol.Undecodable(pool) == "" && pool.Annotations[protocol.PinnedConfigKey] == ""
}

// AsRecorded is the Input of one who does not look at the CRDs: what the pool's hold says of them is taken to stand.
func AsRecorded(pool *mcfgv1.MachineConfigPool, configs []*mcfgv1.MachineConfig, next *mcfgv1.MachineConfig, sources []string) Input {
	in := Input{Pool: pool, Configs: configs, Next: next, Sources: sources}
	if recorded := Recorded(pool); recorded != nil {
		in.DeletedCRD = recorded.CRD
	}
	return in
}
