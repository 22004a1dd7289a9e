package nodecmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/cli/kubeflags"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/poolpolicy"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// reboot is the flags of the verb.
type reboot struct {
	pool, reason           string
	now, cancel, wait, yes bool
	timeout                time.Duration
}

// Reboot is the verb that reboots nodes under the budgets.
func Reboot() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reboot NODE... | --pool POOL",
		Short: "Drain and reboot nodes, under the pool's budget",
		Long: `Reboot asks for one reboot of each node. Each waits for its place in the budgets and for a maintenance window, is
drained, reboots, and keeps its place until its gates pass. The request is on the Node, so it goes on without this
command. A node that reboots meanwhile, as for an update, does not reboot again.

With --pool, nodes that are exempt or have no agent are left out.`,
		Example: `  nodetend reboot worker-3 --now --reason "stuck NFS mount"
  nodetend reboot --pool worker --wait
  nodetend reboot --pool worker --cancel`,
	}
	kube, format, flags := kubeflags.Add(cmd), verb.FormatFlag(cmd), cmd.Flags()
	var r reboot
	flags.StringVar(&r.pool, "pool", "", "reboot every node of `POOL`")
	flags.StringVar(&r.reason, "reason", "", "why, for whoever reads the status")
	flags.BoolVar(&r.now, "now", false, "do not wait for a maintenance window; budgets and drains still hold")
	flags.BoolVar(&r.cancel, "cancel", false, "take back the reboots that have not begun")
	flags.BoolVar(&r.wait, "wait", false, "return when all are back and have passed their gates")
	flags.DurationVar(&r.timeout, "timeout", 0, "with --wait: give up waiting after this long, with status 1 (default: never)")
	flags.BoolVarP(&r.yes, "yes", "y", false, "with --pool on a terminal: do not ask first")
	for _, other := range []string{"now", "wait", "reason"} {
		cmd.MarkFlagsMutuallyExclusive("cancel", other)
	}
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		switch {
		case (len(names) > 0) == flags.Changed("pool"), len(names) == 0 && r.pool == "":
			return errors.New("name some nodes, or give --pool with one pool")
		case r.timeout < 0, r.timeout > 0 && !r.wait:
			return errors.New("--timeout is a time ahead, and needs --wait")
		}
		if err := checkReason(r.reason); err != nil {
			return err
		}
		c, err := kube.Client()
		if err != nil {
			return err
		}
		results, err := r.run(cmd, c, names)
		if len(results) > 0 || err == nil {
			err = errors.Join(err, printResults(cmd, format, results))
		}
		if err != nil || !r.wait {
			return err
		}
		return r.await(cmd, c, results)
	}
	return cmd
}

func (r *reboot) run(cmd *cobra.Command, c client.Client, names []string) (results []result, err error) {
	ctx := cmd.Context()
	nodes, err := readNodes(ctx, c, names)
	if r.pool != "" {
		nodes, err = members(ctx, c, r.pool)
	}
	if err != nil {
		return nil, err
	}
	if r.cancel {
		return cancelReboots(ctx, c, nodes)
	}
	policies, stopped := map[string]v1alpha1.PoolPolicySpec{}, map[string]string{}
	var able []*corev1.Node
	for _, node := range nodes {
		pool := protocol.ReadNode(node.Annotations).Pool
		if _, read := policies[pool]; !read {
			if policies[pool], err = poolpolicy.Get(ctx, c, pool); err != nil {
				return nil, err
			}
			stopped[pool] = stoppedNote(ctx, c, pool)
		}
		switch why := cannotReboot(node, policies[pool]); {
		case why == "":
			able = append(able, node)
		case r.pool == "":
			return nil, fmt.Errorf("node %s %s; no reboot was asked for", node.Name, why)
		default:
			results = append(results, result{Node: node.Name, Message: "is left out: it " + why})
		}
	}
	if len(able) == 0 {
		return results, fmt.Errorf("pool %s has no node that can be rebooted", r.pool)
	}
	if r.pool != "" && !r.yes && verb.Interactive(cmd) && !verb.Ask(cmd, fmt.Sprintf("Drain and reboot %d nodes of pool %s, under its budget?", len(able), r.pool)) {
		return nil, errors.New("no reboot was asked for")
	}
	request := protocol.Reboot{At: time.Now().UTC(), By: whoAmI(ctx, c), Reason: r.reason, Now: r.now}
	for _, node := range able {
		if err := annotate(ctx, c, node, protocol.RebootKey, protocol.Encode(request)); err != nil {
			return results, err
		}
		state := protocol.ReadNode(node.Annotations)
		results = append(results, result{Node: node.Name, Changed: true, Reboot: &request, Message: describeReboot(state, policies[state.Pool], request) + stopped[state.Pool]})
	}
	return results, nil
}

func members(ctx context.Context, c client.Reader, pool string) (members []*corev1.Node, err error) {
	if err := c.Get(ctx, client.ObjectKey{Name: pool}, &mcfgv1.MachineConfigPool{}); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("there is no pool %q; 'nodetend status' lists them", pool)
	} else if err != nil {
		return nil, fmt.Errorf("read pool %s: %w", pool, err)
	}
	var nodes corev1.NodeList
	if err := c.List(ctx, &nodes); err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	for i := range nodes.Items {
		if nodes.Items[i].Annotations[protocol.PoolKey] == pool {
			members = append(members, &nodes.Items[i])
		}
	}
	return members, nil
}

// cannotReboot says why a request would wait for good, and then strike when nobody expects it, if it would.
func cannotReboot(node *corev1.Node, policy v1alpha1.PoolPolicySpec) string {
	state := protocol.ReadNode(node.Annotations)
	switch {
	case state.Pool == "" || state.Order.Uninstalled:
		return "is in no pool of nodetend's"
	case protocol.Exempts(node.Labels):
		return "is exempt, by its label " + protocol.ExemptLabel
	case policy.ObserveOnly:
		return "is in an observe-only pool"
	case !state.Reported:
		return "has no agent"
	case rollout.ReadNode(node).Unresponsive(time.Now()):
		return "has an agent that does not answer"
	case state.Current == "":
		return "has yet to get its first config"
	}
	return ""
}

func describeReboot(node protocol.Node, policy v1alpha1.PoolPolicySpec, request protocol.Reboot) string {
	text := "reboots when the budget has room"
	if opens, err := rollout.NextWindow(policy.Rollout.Windows, request.At); err == nil && opens.After(request.At) && !request.Now {
		text += ", in the window that opens at " + opens.Format(time.RFC3339) + " (--now does not wait for it)"
	}
	if until := node.Hold().Until; until.After(request.At) {
		text += ", after its hold, which lasts until " + until.Format(time.RFC3339)
	}
	return text
}

// stoppedNote says what keeps all of a pool's reboots waiting. It only adds to a message, so what cannot be read is left out.
func stoppedNote(ctx context.Context, c client.Reader, name string) string {
	if cluster, err := poolpolicy.Limits(ctx, c); err == nil && cluster.Frozen() != "" {
		return "; but " + cluster.Frozen()
	}
	if pool := (&mcfgv1.MachineConfigPool{}); c.Get(ctx, client.ObjectKey{Name: name}, pool) == nil && pool.Spec.Paused {
		return "; but its pool is paused; run: nodetend resume " + name
	}
	return ""
}

func cancelReboots(ctx context.Context, c client.Client, nodes []*corev1.Node) (results []result, err error) {
	for _, node := range nodes {
		done := result{Node: node.Name, Message: "has no request for a reboot"}
		if _, done.Changed = node.Annotations[protocol.RebootKey]; done.Changed {
			if err := annotate(ctx, c, node, protocol.RebootKey, ""); err != nil {
				return results, err
			}
			// The agent writes to its Node before it begins, so what this write has returned is final.
			if done.Message = "will not reboot"; protocol.ReadNode(node.Annotations).Report.Phase.Begun() {
				done.Message = "finishes what it has begun, which may be the reboot"
			}
		}
		results = append(results, done)
	}
	return results, nil
}

// await ends when every node has had its reboot. Of a large pool it looks at one node at a time.
func (r *reboot) await(cmd *cobra.Command, c client.Reader, results []result) error {
	ctx := cmd.Context()
	if r.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.timeout)
		defer cancel()
	}
	missed := false
	for _, asked := range slices.DeleteFunc(results, func(r result) bool { return r.Reboot == nil }) {
		var outcome string
		err := wait.PollUntilContextCancel(ctx, pollEvery, true, func(ctx context.Context) (bool, error) {
			var node corev1.Node
			err := c.Get(ctx, client.ObjectKey{Name: asked.Node}, &node)
			switch state := protocol.ReadNode(node.Annotations); {
			case apierrors.IsNotFound(err):
				outcome = "was deleted"
			case err != nil, !state.Reboot.At.IsZero(): // The node that reboots may be the API server's.
			case !state.Report.RebootServed.Before(asked.Reboot.At):
				outcome = "is back"
			default:
				outcome, missed = "no longer has the request; it was cancelled, or its Node registered again", true
			}
			return outcome != "", nil
		})
		if err != nil {
			cmd.PrintErrf("node %s is not back yet, and the reboots go on; see: nodetend status\n", asked.Node)
			return verb.ErrFound
		}
		cmd.PrintErrln("node", asked.Node, outcome)
	}
	if missed {
		return verb.ErrFound
	}
	return nil
}
