package poolcmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/cli/hostcmd"
	"github.com/nodetend/nodetend/internal/cli/kubeflags"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/poolpolicy"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// rollbackCommand is the host's rollback verb, with a form for a pool.
func rollbackCommand() *cobra.Command {
	cmd, format := hostcmd.Rollback()
	cmd.Short = "Go back to an earlier config, on this host or in a pool"
	cmd.Long += `

With --pool, pin that pool of a cluster to a rendered config that it has retained. Nodes move under the pool's
budget. The default is the last config that all its nodes in service ran before the present target. While a pool is pinned,
changes to its MachineConfigs are rendered but not rolled out; --unpin ends that. Going back does not wait for a
maintenance window, unless --in-window asks it to. It lists what going back changes, and --dry-run does only that.

Other pools that have the same change, as custom pools have the workers', are named. On a terminal you are asked whether to
take them back too; --with-others does so unasked.`
	cmd.Example += `
  nodetend rollback --pool worker
  nodetend rollback --pool worker --unpin`
	kube, flags := kubeflags.Add(cmd), cmd.Flags()
	var r rollback
	flags.StringVar(&r.pool, "pool", "", "roll this pool of a cluster back, and not this host")
	flags.StringVar(&r.to, "to", "", "with --pool: the rendered config to go back to")
	flags.BoolVar(&r.unpin, "unpin", false, "with --pool: follow the MachineConfigs again")
	flags.BoolVar(&r.inWindow, "in-window", false, "with --pool: restart and reboot only in the pool's maintenance windows")
	flags.BoolVar(&r.withOthers, "with-others", false, "with --pool: also take back the other pools that have the same change")
	flags.BoolVar(&r.dryRun, "dry-run", false, "with --pool: show where the pool would go and what that changes, and pin nothing")
	for _, name := range []string{"to", "in-window", "with-others"} {
		cmd.MarkFlagsMutuallyExclusive(name, "unpin")
	}
	onHost := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !flags.Changed("pool") {
			if err := refuseFlags(cmd, "needs --pool", "to", "unpin", "in-window", "with-others", "dry-run", "kubeconfig", "context"); err != nil {
				return err
			}
			if len(args) == 1 && strings.ContainsFunc(args[0], unicode.IsLetter) {
				return fmt.Errorf("%q is not a generation's number; put --pool before a pool", args[0])
			}
			return onHost(cmd, args)
		}
		if len(args) > 0 {
			return errors.New("a pool has no numbered generations; name a rendered config with --to")
		}
		if err := refuseFlags(cmd, "is for a host, and does not go with --pool", "root", "reboot", "confirm-within", "policy", "exempt"); err != nil {
			return err
		}
		c, err := kube.Client()
		if err != nil {
			return err
		}
		outcomes, err := r.run(cmd, c)
		if len(outcomes) == 0 {
			return err
		}
		return errors.Join(printOutcomes(cmd, format.JSON(), outcomes), err)
	}
	return cmd
}

// refuseFlags fails if any of the named flags was given.
func refuseFlags(cmd *cobra.Command, why string, names ...string) error {
	if i := slices.IndexFunc(names, cmd.Flags().Changed); i >= 0 {
		return fmt.Errorf("--%s %s", names[i], why)
	}
	return nil
}

// rollback is the verb's form for a pool.
type rollback struct {
	pool, to                            string
	unpin, inWindow, withOthers, dryRun bool
}

// run pins the named pool before it looks at the others, since that is what cannot wait.
func (r *rollback) run(cmd *cobra.Command, c client.Client) ([]outcome, error) {
	pools, err := readRestored(cmd.Context(), c, r.pool)
	if err != nil {
		return nil, err
	}
	pool, err := findPool(pools, r.pool)
	if err != nil {
		return nil, err
	}
	if rollout.Foreign(pools) {
		return nil, errors.New("another operator runs this cluster's pools, and would ignore the pin; revert the MachineConfigs instead")
	}
	if err := decodable(pool); err != nil {
		return nil, err
	}
	to := ""
	if !r.unpin {
		if to, err = chooseRetained(cmd.Context(), c, pool, r.to); err != nil {
			return nil, err
		}
	}
	done, err := r.pin(cmd.Context(), c, pool, to)
	if err != nil {
		return nil, err
	}
	done.Message += clusterStopNote(cmd.Context(), c)
	if r.unpin {
		done.Message += stillPinned(pools, pool.Name)
		return []outcome{done}, nil
	}
	if err := done.listChanges(cmd.Context(), c, pool.Spec.Configuration.Name, to); err != nil {
		cmd.PrintErrf("warning: cannot tell what going back changes: %v\n", err)
	}
	others, err := r.rollBackOthers(cmd, c, pool, to)
	return append([]outcome{done}, others...), err
}

// readRestored waits for a pool that has just been replaced. Until it is restored it names no good config, and its old pin may return.
func readRestored(ctx context.Context, c client.Client, name string) (pools []mcfgv1.MachineConfigPool, err error) {
	err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 10*time.Second, true, func(context.Context) (bool, error) {
		pools, err = readPools(ctx, c)
		return rollout.Foreign(pools) ||
			!slices.ContainsFunc(pools, func(p mcfgv1.MachineConfigPool) bool { return p.Name == name && rollout.Replaced(&p) }), err
	})
	if pools != nil && wait.Interrupted(err) {
		err = fmt.Errorf("pool %s was replaced, and the controller has not restored its records; run: nodetend doctor", name)
	}
	return pools, err
}

// pin pins a pool to a config or, given none, unpins it.
func (r *rollback) pin(ctx context.Context, c client.Client, pool *mcfgv1.MachineConfigPool, to string) (outcome, error) {
	next, message := pool.DeepCopy(), "follows its MachineConfigs"
	if r.dryRun {
		message = "would follow its MachineConfigs"
	}
	if pending := pool.Annotations[protocol.PendingConfigKey]; pending != "" {
		message += ", which render to " + pending
	}
	protocol.Annotate(&next.ObjectMeta, protocol.PinnedConfigKey, to)
	delete(next.Annotations, protocol.RollbackInWindowKey)
	delete(next.Annotations, protocol.ManifestPinKey)
	if r.inWindow {
		protocol.Annotate(&next.ObjectMeta, protocol.RollbackInWindowKey, "true")
	}
	if to != "" {
		message = fmt.Sprintf("is pinned to %s; once its MachineConfigs are mended, run: nodetend rollback --pool %s --unpin", to, pool.Name)
		if r.dryRun {
			message = "would be pinned to " + to
		}
		// The policy only adds to the message, so one that cannot be read does not stop the way back.
		if policy, _ := poolpolicy.Get(ctx, c, pool.Name); len(policy.Rollout.Windows) > 0 {
			message += "\n" + windowNote(next, to)
		}
	}
	if pool.Spec.Paused {
		message += "\nit is paused, so no node moves until: nodetend resume " + pool.Name
	}
	if r.dryRun {
		return poolOutcome(pool, false, message), nil
	}
	err := patchPool(ctx, c, pool, func(p *mcfgv1.MachineConfigPool) { p.Annotations = next.Annotations })
	return poolOutcome(pool, !maps.Equal(pool.Annotations, next.Annotations), message), err
}

func windowNote(pinned *mcfgv1.MachineConfigPool, to string) string {
	switch {
	case rollout.WayBack(pinned, to):
		return "it does not wait for its maintenance window; with --in-window it would"
	case pinned.Annotations[protocol.RollbackInWindowKey] != "":
		return "restarts and reboots wait for its maintenance window"
	}
	return "it is not known to have run that config, so restarts and reboots wait for its maintenance window"
}

// chooseRetained checks the config that was asked for, or finds the last good one. Asking twice gives the same.
func chooseRetained(ctx context.Context, c client.Client, pool *mcfgv1.MachineConfigPool, asked string) (string, error) {
	switch lastGood := pool.Annotations[protocol.LastGoodConfigKey]; {
	case asked != "":
	case pool.Annotations[protocol.PinnedConfigKey] != "":
		asked = pool.Annotations[protocol.PinnedConfigKey]
	case lastGood != pool.Spec.Configuration.Name:
		asked = lastGood
	default:
		asked = pool.Annotations[protocol.PreviousConfigKey]
	}
	var configs metav1.PartialObjectMetadataList
	configs.SetGroupVersionKind(mcfgv1.GroupVersion.WithKind("MachineConfigList"))
	if err := c.List(ctx, &configs); err != nil {
		return "", fmt.Errorf("read the rendered configs: %w", err)
	}
	slices.SortFunc(configs.Items, func(a, b metav1.PartialObjectMetadata) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	var retained []string
	for _, mc := range configs.Items {
		if of, _ := render.PoolOf(&mc); of == pool.Name {
			retained = append(retained, mc.Name)
		}
	}
	if slices.Contains(retained, asked) {
		return asked, nil
	}
	fault := "has not retained " + asked
	if asked == "" {
		fault = "has run no earlier config"
	}
	var good, untried []string
	for _, name := range retained {
		switch {
		case name == pool.Spec.Configuration.Name:
		case slices.Contains(strings.Fields(pool.Annotations[protocol.GoodConfigsKey]), name):
			good = append(good, name)
		default:
			untried = append(untried, name+" (not known to have run on all nodes; it may have failed)")
		}
	}
	if len(good)+len(untried) == 0 {
		return "", fmt.Errorf("pool %s %s, and retains none but its target; mend its MachineConfigs instead", pool.Name, fault)
	}
	return "", fmt.Errorf("pool %s %s; give --to one of these, newest first:\n  %s", pool.Name, fault, strings.Join(append(good, untried...), "\n  "))
}
