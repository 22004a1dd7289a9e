package poolcmd

import (
	"context"
	"errors"
	"fmt"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/cli/kubeflags"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/diagnose/doctor"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/poolpolicy"
)

// outcome is what a verb did to one pool, or to the cluster.
type outcome struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Changed bool   `json:"changed"`
	Message string `json:"message"`
	// Command does what the verb only offered.
	Command string `json:"command,omitempty"`
	// Changes are those from a pool's target to the config that it is pinned to.
	Changes []disruption.Change `json:"changes,omitempty"`
	// Held is the hold that was confirmed, or that still stands.
	Held *hold.Hold `json:"held,omitempty"`
	// HeldMove is the same for nodes that a nodeSelector would move.
	HeldMove *rollout.Move `json:"heldMove,omitempty"`
}

const poolKind = "MachineConfigPool"

// offer adds a command, aimed at the same cluster.
func (o *outcome) offer(lead string, cmd *cobra.Command, words ...string) {
	for _, name := range []string{"kubeconfig", "context"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			words = append(words, "--"+name, flag.Value.String())
		}
	}
	o.Command = doctor.Command(append([]string{"nodetend"}, words...)...)
	o.Message += "\n" + lead + ": " + o.Command
}

func poolOutcome(pool *mcfgv1.MachineConfigPool, changed bool, message string) outcome {
	return outcome{Kind: poolKind, Name: pool.Name, Changed: changed, Message: "pool " + pool.Name + " " + message}
}

func printOutcomes(cmd *cobra.Command, asJSON bool, outcomes []outcome) error {
	if asJSON {
		return verb.WriteJSON(cmd.OutOrStdout(), map[string][]outcome{"results": append([]outcome{}, outcomes...)})
	}
	for _, o := range outcomes {
		fmt.Fprintln(cmd.OutOrStdout(), o.Message)
	}
	return nil
}

// steering is the work of pause or resume: on the named pools, or on the cluster.
type steering func(ctx context.Context, c client.Client, named, every []mcfgv1.MachineConfigPool, cluster bool) ([]outcome, error)

func steer(cmd *cobra.Command, allHelp string, work steering) *cobra.Command {
	kube, format := kubeflags.Add(cmd), verb.FormatFlag(cmd)
	all := cmd.Flags().Bool("all", false, allHelp)
	flagged := cmd.Flags().StringArray("pool", nil, "a pool; the same as naming it as an argument")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := kube.Client()
		if err != nil {
			return err
		}
		every, err := readPools(cmd.Context(), c)
		if err != nil {
			return err
		}
		var named []mcfgv1.MachineConfigPool
		for _, name := range append(args, *flagged...) {
			pool, err := findPool(every, name)
			if err != nil {
				return err
			}
			named = append(named, *pool)
		}
		outcomes, err := work(cmd.Context(), c, named, every, *all)
		if err != nil && len(outcomes) == 0 {
			return err
		}
		return errors.Join(printOutcomes(cmd, format.JSON(), outcomes), err)
	}
	return cmd
}

func pauseCommand() *cobra.Command {
	return steer(&cobra.Command{
		Use:   "pause POOL... | --all",
		Short: "Stop a pool, or the whole cluster, from starting on more nodes",
		Long: `A paused pool gives no further node its new config. Nodes that have one already finish.

With --all, no update, drain, reboot, Machine deletion or remediation begins anywhere, and a node that is
being drained is not rebooted. Agents go on repairing drift.`,
		Example: `  nodetend pause worker
  nodetend pause --all`,
	}, "pause the whole cluster", pause)
}

func pause(ctx context.Context, c client.Client, named, _ []mcfgv1.MachineConfigPool, cluster bool) (outcomes []outcome, err error) {
	if !cluster && len(named) == 0 {
		return nil, errors.New("name a pool, or pass --all")
	}
	if cluster {
		done, err := pauseCluster(ctx, c, true)
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, done)
	}
	for _, pool := range named {
		if err := patchPool(ctx, c, &pool, func(p *mcfgv1.MachineConfigPool) { p.Spec.Paused = true }); err != nil {
			return outcomes, err
		}
		outcomes = append(outcomes, poolOutcome(&pool, !pool.Spec.Paused, "is paused"))
	}
	return outcomes, nil
}

func patchPool(ctx context.Context, c client.Client, pool *mcfgv1.MachineConfigPool, edit func(*mcfgv1.MachineConfigPool)) error {
	next := pool.DeepCopy()
	edit(next)
	if err := c.Patch(ctx, next, client.MergeFrom(pool), kubeflags.Signature(ctx, c)); err != nil {
		return fmt.Errorf("update pool %s: %w", pool.Name, err)
	}
	return nil
}

// clusterStopNote begins a line of its own, if the ClusterPolicy keeps every pool waiting. What cannot be read is left out.
func clusterStopNote(ctx context.Context, c client.Reader) string {
	switch cluster, err := poolpolicy.Limits(ctx, c); {
	case err != nil || cluster.Frozen() == "":
		return ""
	case cluster.Paused() == "":
		return "\nno node is drained or restarted yet: " + cluster.Frozen()
	default:
		return "\nno node moves yet: " + cluster.Paused()
	}
}

func pauseCluster(ctx context.Context, c client.Client, paused bool) (outcome, error) {
	policy := &v1alpha1.ClusterPolicy{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterPolicyName}}
	done := outcome{Kind: "ClusterPolicy", Name: policy.Name, Message: "the cluster is not paused"}
	if paused {
		done.Message = "the cluster is paused; to go on, run: nodetend resume --all"
	}
	// The patch names the field whatever was read, so it works on a policy that cannot be decoded too.
	err := c.Get(ctx, client.ObjectKeyFromObject(policy), policy)
	done.Changed, policy.Spec.Paused = policy.Spec.Paused != paused, paused
	if apierrors.IsNotFound(err) {
		err = c.Create(ctx, policy, kubeflags.Signature(ctx, c))
	} else if err == nil {
		err = c.Patch(ctx, policy, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"paused":%t}}`, paused)), kubeflags.Signature(ctx, c))
	}
	if meta.IsNoMatchError(err) {
		return done, errors.New("--all needs nodetend's controller, which this cluster lacks; name the pools instead")
	} else if err != nil {
		return done, fmt.Errorf("update the ClusterPolicy: %w", err)
	}
	return done, nil
}
