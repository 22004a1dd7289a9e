// Package unit is the resource of systemd units.
package unit

import (
	"path"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/filetree"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/host/units"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Kind is systemd units, as far as they are on disk.
type Kind struct{ resource.Defaults }

func is(flag *bool, value bool) bool { return flag != nil && *flag == value }

func linkTo(target string) disk.Node {
	return disk.Node{Type: disk.Symlink, Target: target, UID: disk.AnyID, GID: disk.AnyID}
}

// Compile places unit files, drop-ins, masks and the links of enablement.
func (Kind) Compile(p *resource.Plan, wanted *desired.Config) {
	list := slices.DeleteFunc(slices.Clone(wanted.Units), func(unit desired.Unit) bool {
		if !units.ValidName(unit.Name) {
			p.Refuse("unit "+unit.Name, unit.Origin, "systemd takes no such name; use letters, digits and :-_.\\@, and end with the unit's type")
		}
		return !units.ValidName(unit.Name)
	})
	for _, unit := range list {
		compileUnitFiles(p, unit)
	}
	// Every link is worked out before any is placed. Those that a unit only brings along give way to the rest.
	var own, brought []store.Item
	links := units.NewLinker(p.Layout)
	for _, unit := range list {
		for _, link := range enablement(p, links, unit) {
			item := store.Item{Path: link.Path, Role: store.Disabled, Name: unit.Name, Origin: unit.Origin}
			if *unit.Enabled {
				item.Role, item.Node = store.Enabled, linkTo(link.Target)
			}
			if link.Also {
				brought = append(brought, item)
			} else {
				own = append(own, item)
			}
		}
	}
	for _, item := range append(own, brought...) {
		if there := p.Layout.At(item.Path); there.Type == disk.Absent || there.Type == disk.Symlink {
			p.Layout.Place(item)
		} else if item.Role == store.Enabled {
			p.Warn("unit %s: %s is not a link, and is left as it is", item.Name, item.Path)
		}
	}
}

func compileUnitFiles(p *resource.Plan, unit desired.Unit) {
	file := func(name, contents, origin string) {
		item := store.Item{Path: name, Role: store.UnitFile, Name: unit.Name, Origin: origin}
		if contents != "" {
			item.UID, item.GID = p.Owners.Owner(desired.Node{})
			item.Mode = 0o644
			item.Node = p.Hold(item.Node, []byte(contents))
			item = p.Layout.AsPrivateAsOriginal(item, store.Keep{Mode: true})
		}
		p.Layout.Place(item)
	}
	item := store.Item{Path: unit.Path(), Name: unit.Name, Origin: unit.Origin}
	switch there := p.Layout.At(item.Path); {
	case is(unit.Mask, true):
		item.Role, item.Node = store.Masked, linkTo(units.MaskTarget)
		p.Layout.Place(item)
	case unit.Contents != "":
		file(item.Path, unit.Contents, unit.Origin)
	case is(unit.Mask, false) && filetree.IsMask(there), there.Type == disk.Absent && (is(unit.Mask, false) || is(unit.Enabled, true)):
		item.Role = store.Unmasked
		p.Layout.Place(item)
	case filetree.IsMask(there) && is(unit.Enabled, true):
		p.Warn("unit %s is masked on this host, so it will not start; set mask: false", unit.Name)
	}
	for _, dropin := range unit.Dropins {
		if dropin.Name == "" || strings.ContainsAny(dropin.Name, "/\x00") || strings.Trim(dropin.Name, ".") == "" {
			p.Refuse("unit "+unit.Name, dropin.Origin, "its drop-in's name %q is not a file's name", dropin.Name)
		} else {
			file(unit.DropinPath(dropin), dropin.Contents, dropin.Origin)
		}
	}
}

func enablement(p *resource.Plan, linker *units.Linker, unit desired.Unit) []units.Link {
	switch {
	case is(unit.Enabled, false):
		return linker.Disable(unit.Name)
	case unit.Enabled == nil || is(unit.Mask, true):
		return nil
	}
	links, brings := linker.Enable(unit.Name)
	switch {
	case !units.Exists(p.Layout, unit.Name):
		p.Lacking.Warn("unit %s is not enabled: it has no contents, and this host has no such unit", unit.Name)
	case len(links) == 0 && !brings:
		p.Warn("unit %s is not enabled: its [Install] section is missing, or names nothing that wants it", unit.Name)
	}
	return links
}

// WithoutDeadUnits drops reloads and restarts of units that the changes mask or take away, which could only fail.
func WithoutDeadUnits(p *resource.Plan, actions []disruption.Action) []disruption.Action {
	return slices.DeleteFunc(actions, func(action disruption.Action) bool {
		file := path.Join(hostpath.UnitDir, action.Unit)
		if action.Unit == "" || action.Type == disruption.Stop {
			return false
		}
		return filetree.IsMask(p.Layout.At(file)) || p.Records.Current[file].Type == disk.File && !units.Exists(p.Layout, action.Unit)
	})
}
