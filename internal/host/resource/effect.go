package resource

import (
	"slices"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/findings"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Touched is the changes and the repairs whose paths match.
func (p *Plan) Touched(match func(path string) bool) []disruption.Change {
	var touched []disruption.Change
	for _, list := range [][]disruption.Change{p.Changes, p.Repairs} {
		for _, c := range list {
			if c.Path != "" && match(c.Path) {
				touched = append(touched, c)
			}
		}
	}
	return touched
}

// Changed finds the config's own change to a path.
func (p *Plan) Changed(path string) (disruption.Change, bool) {
	if i := slices.IndexFunc(p.Changes, func(c disruption.Change) bool { return c.Path == path }); i >= 0 {
		return p.Changes[i], true
	}
	return disruption.Change{}, false
}

// NeedsReboot reports whether the changes that are known so far call for a reboot.
func (p *Plan) NeedsReboot() bool {
	return p.Force || disruption.Level(append(p.Policy.Actions(p.Changes), p.Actions...)) == disruption.DisruptReboot
}

// Returning reports whether the plan leads back to something that the host has had: its originals, or a generation that did not fail.
func (p *Plan) Returning() bool {
	if p.Purpose != Update {
		return true
	}
	sum := disk.Sum(store.Encode(p.Layout.Manifest))
	return slices.ContainsFunc(p.State.History, func(g store.Generation) bool {
		return !g.Reverted && (g.Manifest == sum || g.Outdated() && g.Name == p.Layout.Manifest.Name)
	})
}

// Ineffective refuses a file that would not do what it says. One that the host has already, or has had, only gets
// a warning, so that it blocks neither an unrelated update nor the way back.
func (p *Plan) Ineffective(path, why string) {
	if c, changed := p.Changed(path); changed && !p.Returning() {
		p.Lacking.Refuse(path, c.Origin, "%s", why)
	} else {
		p.WarnIneffective(path, why)
	}
}

// WarnIneffective tells of a file that the host has, and that does not do what it says.
func (p *Plan) WarnIneffective(path, why string) {
	p.Warn("%s: %s", path, why)
	p.NotInEffect = append(p.NotInEffect, findings.Problem{Subject: path, Why: why})
}

// Manages reports whether the manifest has an item at a resolved path. Unlike Layout.Placed, it serves in a check too, which places nothing.
func (p *Plan) Manages(resolved string) bool {
	_, placed := p.Layout.Placed(resolved)
	_, current := p.Records.Current[resolved]
	return placed || current && p.Purpose == Repair
}

// UndoGeneration is the generation that a revert of this update would lead to. A kind stores it with its own
// way back, and so tells that from the leftover of an earlier update.
func (p *Plan) UndoGeneration() int {
	if p.State.Update.Provisional() && p.State.Undo != nil {
		return p.State.Undo.Generation
	}
	return p.State.Current
}

// RebootOwed reports whether the host is yet to reboot.
func RebootOwed(state store.State) bool {
	return slices.ContainsFunc(state.Owed, func(o store.Owed) bool { return o.Type == disruption.Reboot })
}

// Fail is a Failure that takes back the open update only if that is the one which leads back to a generation.
func (r *Run) Fail(undoGeneration int, err error) error {
	return &Failure{Err: err, BuiltUpon: r.State.Undo != nil && r.State.Undo.Generation != undoGeneration}
}

// PendingAfterBoot is Pending for a kind whose Verify also waits for a reboot that an earlier update left owed.
func (s Stored[Wanted, Kept]) PendingAfterBoot(state store.State) Step {
	if due := s.Pending(state); due != ToVerify || !RebootOwed(state) {
		return due
	}
	return Waiting
}

// Unsupported refuses a field that this host cannot honour, or leaves it out.
func (p *Plan) Unsupported(field, origin, why string) {
	if left := (findings.Problem{Subject: field, Origin: origin, Why: why}).String(); !p.SkipUnsupported {
		p.Refuse(field, origin, "%s; remove it or, on a host with no cluster, use 'apply --skip-unsupported'", why)
	} else if !slices.Contains(p.LeftOut, left) {
		p.LeftOut = append(p.LeftOut, left)
	}
}
