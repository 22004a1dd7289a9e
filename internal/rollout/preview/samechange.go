package preview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Sharer is a pool whose target has a change that another pool is taken back from.
type Sharer struct {
	Pool *mcfgv1.MachineConfigPool
	// Shared names what the two have in common.
	Shared []string
	// Back is its latest config without that, or is empty. Ran is set if all its nodes in service have run it.
	Back string
	Ran  bool
	// Also names what else going back there would undo.
	Also []string
}

// SameChange finds the other pools that have what a pool leaves when it goes back to a config. Pinned pools are left out.
func SameChange(c Cluster, pool *mcfgv1.MachineConfigPool, back string) ([]Sharer, error) {
	left := c.stored(pool.Spec.Configuration.Name)
	if pool.Spec.Configuration.Name == back {
		// It has gone back already, from what its MachineConfigs say.
		all, _ := c.inputs().Expand()
		left = render.ForPool(pool, all, render.Options{}).Config
	}
	if left == nil {
		return nil, fmt.Errorf("the config that pool %s leaves is not known", pool.Name)
	}
	undone, err := differences(c.stored(back), left)
	if err != nil {
		return nil, err
	}
	var sharers []Sharer
	for i := range c.Pools {
		other := &c.Pools[i]
		target := c.stored(other.Spec.Configuration.Name)
		if other.Name == pool.Name || target == nil || other.DeletionTimestamp != nil || other.Annotations[protocol.PinnedConfigKey] != "" {
			continue
		}
		sharer, err := c.sharer(other, target, c.stored(back), undone)
		if err != nil {
			return nil, err
		} else if len(sharer.Shared) > 0 {
			sharers = append(sharers, sharer)
		}
	}
	return sharers, nil
}

func (c Cluster) sharer(pool *mcfgv1.MachineConfigPool, target, back *mcfgv1.MachineConfig, undone []disruption.Change) (Sharer, error) {
	// What a pool lacks, it may never have had: only its own earlier configs can show that it shares a removal.
	present, err := differences(back, target)
	if err != nil {
		return Sharer{}, err
	}
	present = slices.DeleteFunc(present, func(ch disruption.Change) bool {
		return ch.Op == disruption.Remove || !slices.ContainsFunc(undone, func(u disruption.Change) bool { return u.Origin != "" && u.Origin == ch.Origin })
	})
	sharer := Sharer{Pool: pool}
	sharer.Shared, _ = split(present, undone)

	ran := []string{pool.Annotations[protocol.LastGoodConfigKey], pool.Annotations[protocol.PreviousConfigKey]}
	earlier := []*mcfgv1.MachineConfig{c.stored(ran[0]), c.stored(ran[1])}
	if len(sharer.Shared) > 0 {
		earlier = append(earlier, c.retained(pool.Name)...)
	}
	for _, mc := range earlier {
		if mc == nil {
			continue
		}
		changes, err := differences(mc, target)
		if err != nil {
			return Sharer{}, err
		}
		if shared, also := split(changes, undone); len(shared) > 0 && len(shared) >= len(sharer.Shared) {
			return Sharer{Pool: pool, Shared: shared, Back: mc.Name, Ran: slices.Contains(ran, mc.Name), Also: also}, nil
		}
	}
	return sharer, nil
}

// retained lists a pool's rendered configs, the newest first.
func (c Cluster) retained(pool string) []*mcfgv1.MachineConfig {
	configs := slices.DeleteFunc(slices.Clone(c.Configs), func(mc *mcfgv1.MachineConfig) bool {
		of, _ := render.PoolOf(mc)
		return of != pool
	})
	slices.SortStableFunc(configs, func(a, b *mcfgv1.MachineConfig) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return configs
}

// split names the changes that are among the undone, and the rest. A file is the same by its bytes, whichever
// MachineConfig has it, since one object generates a MachineConfig for each pool.
func split(changes, undone []disruption.Change) (shared, rest []string) {
	for _, a := range changes {
		name := cmp.Or(a.Path, a.Name, "the kernel arguments")
		if slices.ContainsFunc(undone, func(b disruption.Change) bool {
			sameBytes := b.Op == disruption.Modify && b.Before.Equal(b.After)
			return (!sameBytes || a.To == b.To) && a.Kind == b.Kind && a.Path == b.Path && a.Name == b.Name && (a.Op == disruption.Remove) == (b.Op == disruption.Remove) &&
				a.After.Equal(b.After) && (a.After.Size > 0 || a.Origin == b.Origin)
		}) {
			shared = append(shared, name)
		} else {
			rest = append(rest, name)
		}
	}
	return shared, rest
}

// differences lists what differs between two configs. SSH keys and kernel arguments are merged from many MachineConfigs,
// so for those After holds what was added and removed, by which two pools' changes can be told to be the same.
// A file's To holds its mode and owner, for a change of only those.
func differences(from, to *mcfgv1.MachineConfig) (all []disruption.Change, _ error) {
	for _, host := range hostconfig.ConditionsOf(from, to).Examples() {
		before, after, err := decodeBoth(from, to, host)
		if err != nil {
			return nil, err
		}
		all = disruption.Union(all, withDeltas(before, after))
	}
	return all, nil
}

func withDeltas(before, after *desired.Config) []disruption.Change {
	keys := func(c *desired.Config, user string) []string {
		if i := slices.IndexFunc(c.Users, func(u desired.User) bool { return u.Name == user }); i >= 0 {
			return c.Users[i].SSHKeys
		}
		return nil
	}
	attributes := make(map[string]string, len(after.Files))
	for _, file := range after.Files {
		attributes[file.Path] = fmt.Sprint(file.Mode, file.User.Name, ptr.Deref(file.User.ID, -1), file.Group.Name, ptr.Deref(file.Group.ID, -1))
	}
	changes := disruption.Between(before, after)
	for i, ch := range changes {
		switch ch.Kind {
		case disruption.File:
			changes[i].To = attributes[ch.Path]
		case disruption.KernelArguments:
			changes[i].After = content.Of(delta(before.KernelArguments, after.KernelArguments))
		case disruption.Account:
			changes[i].After = content.Of(delta(keys(before, ch.Name), keys(after, ch.Name)))
		}
	}
	return changes
}

func delta(before, after []string) []byte {
	return []byte(strings.Join(sets.List(sets.New(before...).SymmetricDifference(sets.New(after...))), "\n"))
}
