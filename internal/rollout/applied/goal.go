package applied

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Goal is what is to be in effect.
type Goal struct {
	// Objects are to be in effect as the cluster has them or, where Deleted is set, to be gone from the nodes.
	// With none, it is all the objects of the pools.
	Objects []Ref
	Deleted bool
	// WithDeletions adds the loss of whatever the pools that Objects reach no longer select, and in any pool that of deleted objects.
	// What an apply has pruned is in no file, and leaves nothing to tell it from another deletion.
	WithDeletions bool
	// Pools, if any are named, are the only ones that count.
	Pools []string
	// AcceptPins takes a pinned pool's pin for what its objects ask for.
	AcceptPins bool
}

// Result is the answer for a goal. Its progress is that of the part that is furthest from done.
type Result struct {
	rollout.Progress
	// Pools are those that the goal reaches.
	Pools []PoolResult `json:"pools"`
}

// PoolResult is the answer for one pool.
type PoolResult struct {
	Name string `json:"name"`
	rollout.Progress
	Target string `json:"target"`
	// Nodes counts the members that are to have the change, and Done those that do.
	Nodes int `json:"nodes"`
	Done  int `json:"done"`
	// Exempt names the members that their label keeps out of rollouts, and that lack the change.
	Exempt []string `json:"exempt,omitempty"`
	// Removing names the members that are being taken away, and that lack the change.
	Removing []string `json:"removing,omitempty"`
	// Behind are the others that lack it, in the order of the rollout.
	Behind []*rollout.NodeStep `json:"-"`
}

// Judge says whether a goal has been reached.
func (v *View) Judge(goal Goal) Result {
	goal.Objects = v.withReaders(goal.Objects)
	result := Result{Pools: []PoolResult{}}
	for _, ref := range goal.Objects {
		if !goal.Deleted {
			result.include("", v.ofObject(ref, len(goal.Pools) == 0))
		}
	}
	for _, p := range v.pools {
		if len(goal.Pools) > 0 && !slices.Contains(goal.Pools, p.Pool.Name) {
			continue
		}
		if whole, some := v.reach(p, goal); whole || some || len(goal.Pools) > 0 {
			of := v.ofPool(p, goal, whole)
			result.include("pool "+of.Name+": ", of.Progress)
			result.Pools = append(result.Pools, of)
		}
	}
	switch {
	case result.State != "":
	case goal.Deleted && len(result.Pools) == 0:
		result.Progress = rollout.InEffect("gone from every node")
	default:
		result.Progress = rollout.InEffect(describeDone(result.Pools))
	}
	return result
}

// describeDone says that a change is in effect only of pools in which a node has it.
func describeDone(pools []PoolResult) string {
	var names, parts []string
	for _, p := range pools {
		switch {
		case p.Nodes > 0:
			names = append(names, p.Name)
		case len(p.Exempt)+len(p.Removing) > 0:
			parts = append(parts, "every node of pool "+p.Name+" is left out")
		default:
			parts = append(parts, "pool "+p.Name+" has no nodes")
		}
	}
	if len(names) == 1 {
		parts = slices.Insert(parts, 0, "in effect in pool "+names[0])
	} else if len(names) > 1 {
		parts = slices.Insert(parts, 0, "in effect in pools "+strings.Join(names, ", "))
	}
	return cmp.Or(strings.Join(parts, "; "), "no node needs a change")
}

// include keeps the first stall, or else the wait that is known to last longest.
func (r *Result) include(subject string, part rollout.Progress) {
	if part.State == "" || part.State == rollout.Ready || r.State == rollout.Stalled {
		return
	}
	if r.State == "" || part.State == rollout.Stalled || part.NotBefore.After(r.NotBefore) {
		r.Progress = part
		r.Message = subject + part.Message
	}
}

// reach says whether a goal is all of a pool's objects, or some of them.
func (v *View) reach(p *pool, goal Goal) (whole, some bool) {
	if len(goal.Objects) == 0 {
		return p.Pool.DeletionTimestamp == nil, false
	}
	// What the pool's nodes have, or are given, may be of objects that it no longer selects, or of another pool.
	configs := map[string]bool{p.Pool.Spec.Configuration.Name: true}
	for _, member := range p.Members {
		configs[member.Node.Current], configs[member.Marks.Desired] = true, true
	}
	delete(configs, "")
	for config := range configs {
		some = some || (goal.WithDeletions && v.hasDeleted(config))
	}
	for _, ref := range goal.Objects {
		switch kind, name := ref.Split(); kind {
		case ClusterPolicy, MachineConfiguration:
			whole = true
		case PoolPolicy:
			whole = whole || name == p.PolicyName || (goal.Deleted && slices.Contains(membership.PolicyNames(p.Pool.Name), name))
		case Pool:
			whole = whole || name == p.Pool.Name
			for config := range configs {
				of, _ := render.PoolInName(config)
				whole = whole || of == name
			}
		case Secret, ConfigMap:
		default:
			some = some || p.wanted[ref] != "" || protocol.Undecodable(p.Pool) != "" || (kind == FileSource && v.meantFor(p, name))
			for config := range configs {
				sources := v.sourcesOf(config)
				some = some || sources[ref] != "" || (sources == nil && goal.Deleted)
			}
		}
	}
	return whole && p.Pool.DeletionTimestamp == nil, some && p.Pool.DeletionTimestamp == nil
}

// hasDeleted reports whether a rendered config is of a pool, or holds an object, that the cluster no longer has.
func (v *View) hasDeleted(config string) bool {
	if v.objects == nil {
		v.objects = v.Objects()
	}
	gone := func(ref Ref) bool { return v.objects[ref] == nil || v.objects[ref].GetDeletionTimestamp() != nil }
	if of, rendered := render.PoolInName(config); rendered && gone(RefTo(Pool, of)) {
		return true
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(v.sourcesOf(config))), gone)
}

func (v *View) ofPool(p *pool, goal Goal, whole bool) PoolResult {
	pin, known := p.Pool.Annotations[protocol.PinnedConfigKey], map[string]bool{"": false}
	has := func(config string) bool {
		if _, asked := known[config]; asked {
			return known[config]
		}
		if goal.AcceptPins && pin != "" {
			known[config] = config == pin
		} else {
			// An edit that changes no byte gives the same name, and may not be recorded.
			known[config] = (!whole && p.agrees(v.sourcesOf(config), goal)) || config == v.latest(p).name
		}
		return known[config]
	}
	result := PoolResult{Name: p.Pool.Name, Target: p.Pool.Spec.Configuration.Name, Nodes: len(p.Members), Behind: p.Behind(has)}
	for _, member := range p.Members {
		switch {
		case has(member.Node.Current) || !member.LeftOut():
		case member.Exempt():
			result.Nodes, result.Exempt = result.Nodes-1, append(result.Exempt, member.Node.Name)
		default:
			result.Nodes, result.Removing = result.Nodes-1, append(result.Removing, member.Node.Name)
		}
	}
	result.Done = result.Nodes - len(result.Behind)
	switch {
	case protocol.Undecodable(p.Pool) != "":
		result.Progress = rollout.Stall(rollout.ReasonInvalid, protocol.Undecodable(p.Pool))
	case rollout.Replaced(p.Pool):
		result.Progress = rollout.UnderWay(rollout.ReasonRendering, "it was replaced, and the controller has yet to restore its records")
	case whole && len(p.Moves) > 0:
		result.Progress = rollout.HeldMoveProgress(p.Moves[0])
	}
	if result.State == "" && !(goal.AcceptPins && pin != "") {
		if result.Progress = v.ofFileSources(p, goal, whole); result.State != "" {
			result.Done, result.Behind = 0, nil
		}
	}
	if result.State == "" && !has(result.Target) {
		result.Progress, result.Behind = v.untargeted(p, goal), nil
	}
	if result.State == "" {
		result.Progress = p.Progress(&v.Cluster.Cluster, has)
	}
	if stall := p.Unpopulated(); result.State == rollout.Ready && stall.State != "" && v.aimsAt(p, goal) {
		result.Progress = stall
	}
	return result
}

// aimsAt reports whether a goal is about a pool itself, or about an object that only pools like it, which never had a node, select.
func (v *View) aimsAt(p *pool, goal Goal) bool {
	if goal.Deleted {
		return false
	}
	return len(goal.Objects) == 0 || len(goal.Pools) > 0 || slices.ContainsFunc(goal.Objects, func(ref Ref) bool {
		elsewhere := func(other *pool) bool { return other.wanted[ref] != "" && other.Unpopulated().State == "" }
		return ref == RefTo(Pool, p.Pool.Name) || (p.wanted[ref] != "" && !slices.ContainsFunc(v.pools, elsewhere))
	})
}

// agrees reports whether a rendered config is known to have a goal's objects as the pool selects them now.
func (p *pool) agrees(recorded Sources, goal Goal) bool {
	for ref := range recorded {
		if goal.WithDeletions && p.wanted[ref] == "" {
			return false
		}
	}
	return recorded != nil && len(p.problems) == 0 && !slices.ContainsFunc(goal.Objects, func(ref Ref) bool { return recorded[ref] != p.wanted[ref] })
}

// untargeted says why a pool's target lacks a change.
func (v *View) untargeted(p *pool, goal Goal) rollout.Progress {
	notes, latest := p.Pool.Annotations, v.latest(p)
	pin, held := notes[protocol.PinnedConfigKey], hold.Standing(p.Pool)
	switch {
	case pin != "" && goal.AcceptPins:
		if of, _ := render.PoolInName(pin); of != p.Pool.Name || v.configs[pin] == nil {
			return rollout.PinnedProgress(p.Pool)
		}
	case latest.failure != "":
		return rollout.Stall(rollout.ReasonRenderFailed, "it does not render: "+latest.failure)
	case pin != "" && pin != latest.name:
		return rollout.PinnedProgress(p.Pool)
	case held != nil && held.Config == latest.name && notes[protocol.ConfirmedConfigKey] != held.Config:
		return rollout.Stall(rollout.ReasonHeld, held.Message(p.Pool.Name))
	}
	message := "the controller has yet to make " + cmp.Or(pin, latest.name) + " its target"
	// That may be of the objects as they were, or be a failure to store the render, which is tried again.
	if last := rollout.FindCondition(p.Pool.Status, mcfgv1.MachineConfigPoolRenderDegraded); last.Message != "" && held == nil {
		message += "; its last word was: " + last.Message
	}
	return rollout.UnderWay(rollout.ReasonRendering, message)
}
