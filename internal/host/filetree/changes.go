package filetree

import (
	"io"
	"path"
	"strings"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/diff"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

var kinds = map[store.Role]disruption.Kind{
	store.File: disruption.File, store.Fragment: disruption.File, store.Directory: disruption.Directory, store.Symlink: disruption.Link, store.HardLink: disruption.Link,
	store.UnitFile: disruption.Unit, store.Masked: disruption.Unit, store.Unmasked: disruption.Unit, store.Enabled: disruption.Unit, store.Disabled: disruption.Unit,
	store.KeyBlock: disruption.Account, store.KeyFile: disruption.Account,
}

// report describes a step as a change. An item that is not placed is leaving the config.
func (c *Comparison) report(item store.Item, s *Step, aspects []diff.Aspect, wasSecret bool) {
	change := disruption.Change{Kind: kinds[item.Role], Op: disruption.Remove, Path: item.Path, Name: item.Name, Origin: item.Origin}
	_, wanted := c.layout.placed[s.Path]
	if wanted {
		change.Op = disruption.OpBetween(diff.Type(s.Before.Type), diff.Type(s.After.Type))
	}
	change.Detail = detail(item, s, aspects, wanted)
	switch {
	case item.Secret || wasSecret:
		c.Hidden[change.Path] = "it comes from a Secret"
	case isPrivate(s.Before) || isPrivate(s.After):
		c.Hidden[change.Path] = "it is not world-readable"
	default:
		if dir, closed := c.records.closedAbove(s.Path); closed {
			c.Hidden[change.Path] = "it is not world-readable: " + dir + " is closed to other users"
		}
	}
	if s.Before.Type != disk.File && s.After.Type != disk.File || s.AttributesOnly {
		delete(c.Hidden, change.Path)
	}
	if max(s.Before.Size, s.After.Size) > disruption.MaxCompared {
		c.Hidden[change.Path] = "it is too large"
	}
	if s.Before.Type == disk.File && !s.AttributesOnly {
		change.Before = content.Known(s.Before.Sum, s.Before.Size, func() (io.ReadCloser, error) { return c.FS.Open(s.Path) })
	}
	if s.After.Type == disk.File && !s.AttributesOnly {
		change.After = c.contentOf(s.After)
	}
	if wanted && !s.Repair && s.Before.Type == disk.File && s.After.Type == disk.File && s.After.Mode&^s.Before.Mode&0o004 != 0 {
		c.Warn("%s becomes readable by every user: its mode goes from %04o to %04o", item.Path, s.Before.Mode&0o777, s.After.Mode&0o777)
	}
	if s.Repair {
		c.Repairs = append(c.Repairs, change)
	} else {
		c.Changes = append(c.Changes, change)
	}
}

func detail(item store.Item, s *Step, aspects []diff.Aspect, wanted bool) string {
	var words []string
	switch item.Role {
	case store.Masked, store.Unmasked, store.Enabled, store.Disabled:
		if !wanted {
			return "no longer " + string(item.Role)
		}
		return string(item.Role)
	case store.KeyBlock, store.KeyFile:
		return "SSH keys"
	case store.UnitFile:
		if path.Base(item.Path) != item.Name {
			words = append(words, "drop-in")
		}
	}
	switch {
	case !wanted && s.After.Type != disk.Absent && item.FragmentSum() != "":
		words = append(words, "the fragment goes")
	case !wanted && s.After.Type != disk.Absent && len(item.Lines) > 0:
		words = append(words, "the host's own lines come back")
	case !wanted && s.After.Type != disk.Absent:
		words = append(words, "the original comes back")
	case !wanted || s.Before.Type == disk.Absent || s.After.Type == disk.Absent:
	case len(aspects) == 0:
		words = append(words, "forced")
	default:
		words = append(words, diff.Words(aspects))
	}
	return strings.Join(words, ", ")
}
