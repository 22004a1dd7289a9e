package poolcmd

import (
	"fmt"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics/printable"
	"github.com/nodetend/nodetend/internal/rollout/preview"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// rollBackOthers names the pools that have the change which a pool has just left, and pins those that the user wants.
// The pool is as it was before its own pin.
func (r *rollback) rollBackOthers(cmd *cobra.Command, c client.Client, pool *mcfgv1.MachineConfigPool, to string) (outcomes []outcome, err error) {
	cluster, err := readConfigs(cmd.Context(), c)
	var others []preview.Sharer
	if err == nil {
		others, err = preview.SameChange(cluster, pool, to)
	}
	if err != nil && r.withOthers {
		return nil, fmt.Errorf("tell which other pools have the same change: %w", err)
	} else if err != nil {
		cmd.PrintErrf("warning: cannot tell which other pools have the same change: %v\n", err)
	}
	for _, other := range others {
		has := "has the same change: " + printable.Line(protocol.FirstFew(other.Shared, 3, ", "))
		if other.Back == "" {
			outcomes = append(outcomes, poolOutcome(other.Pool, false, has+"\nit retains no config without it; mend the MachineConfigs, or pause the pool"))
			continue
		}
		if len(other.Also) > 0 {
			has += "\ngoing back would also undo: " + printable.Line(protocol.FirstFew(other.Also, 3, ", "))
		}
		done := poolOutcome(other.Pool, false, has)
		// A config that the pool is not known to have run is pinned only by name.
		if other.Ran && (r.withOthers || !r.dryRun && verb.Interactive(cmd) && verb.Ask(cmd, done.Message+"\nTake it back to "+other.Back+" too?")) {
			pinned, err := r.pin(cmd.Context(), c, other.Pool, other.Back)
			if err != nil {
				return outcomes, err
			}
			done.Changed, done.Message = pinned.Changed, done.Message+"\n"+pinned.Message
		} else {
			words := []string{"rollback", "--pool", other.Pool.Name, "--to", other.Back}
			if r.inWindow {
				words = append(words, "--in-window")
			}
			how := "--with-others takes a pool only to its last good or its previous config; to take it back further, run"
			if other.Ran {
				how = "to take it back too, add --with-others, or run"
			}
			done.offer(how, cmd, words...)
		}
		outcomes = append(outcomes, done)
	}
	return outcomes, nil
}

// stillPinned reminds whoever unpins one pool of those that were taken back with it.
func stillPinned(pools []mcfgv1.MachineConfigPool, unpinned string) string {
	var names []string
	for _, pool := range pools {
		if pool.Name != unpinned && pool.Annotations[protocol.PinnedConfigKey] != "" {
			names = append(names, pool.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "\nstill pinned: " + strings.Join(names, ", ")
}
