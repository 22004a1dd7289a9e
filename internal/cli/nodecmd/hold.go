package nodecmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/cli/hostcmd"
	"github.com/nodetend/nodetend/internal/cli/kubeflags"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Hold is the host's hold verb, with a form for the nodes of a cluster.
func Hold() *cobra.Command {
	cmd, format := hostcmd.Hold()
	cmd.Short = "Stop repairs and updates for a while, on this host or on nodes of a cluster"
	cmd.Long += `

With --node it holds that node through the cluster, and 'status' shows who asked, and why. It returns once the node's
agent has the hold, so that edits on the host are safe from then on. The exit status is 1 if the agent does not answer in time.`
	cmd.Example += `
  nodetend hold --node worker-3 2h --reason "INC-4211: packet loss"
  nodetend hold --node worker-3 0`
	kube, flags := kubeflags.Add(cmd), cmd.Flags()
	names := flags.StringArray("node", nil, "hold the node `NAME` of a cluster, and not this host (repeatable)")
	reason := flags.String("reason", "", "with --node: why, for whoever reads the status")
	timeout := flags.Duration("timeout", 30*time.Second, "with --node: how long to wait for the agent")
	cmd.MarkFlagsMutuallyExclusive("node", "root")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return errors.New("give one length of time, and --node before each node, as in: nodetend hold --node worker-3 2h")
		}
		return nil
	}
	onHost := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(*names) == 0 {
			for _, name := range []string{"reason", "timeout", "kubeconfig", "context"} {
				if cmd.Flags().Changed(name) {
					return fmt.Errorf("--%s needs --node; without that, hold acts on this machine", name)
				}
			}
			return onHost(cmd, args)
		}
		length, err := hostcmd.HoldLength(args[0])
		if err := errors.Join(err, checkReason(*reason)); err != nil {
			return err
		}
		c, err := kube.Client()
		if err != nil {
			return err
		}
		request := protocol.Hold{At: time.Now().UTC(), By: whoAmI(cmd.Context(), c), Reason: *reason}
		if length > 0 {
			request.Until = request.At.Add(length)
		}
		results, err := hold(cmd.Context(), c, *names, request, *timeout)
		if len(results) > 0 {
			err = errors.Join(err, printResults(cmd, format, results))
		}
		return err
	}
	return cmd
}

func hold(ctx context.Context, c client.Client, names []string, request protocol.Hold, timeout time.Duration) (results []result, err error) {
	nodes, err := readNodes(ctx, c, names)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		if protocol.ReadNode(node.Annotations).Pool == "" {
			return nil, fmt.Errorf("node %s is in no pool of nodetend's, so there is nothing to hold", node.Name)
		}
	}
	untouched := map[string]bool{}
	for i, node := range nodes {
		// A request to end nothing would wait for the node's first agent, and end a hold placed on the host meanwhile.
		state := protocol.ReadNode(node.Annotations)
		if untouched[node.Name] = request.Until.IsZero() && !state.Reported && state.HoldRequest.Until.IsZero(); untouched[node.Name] {
			continue
		}
		if err = annotate(ctx, c, node, protocol.HoldKey, protocol.Encode(request)); err != nil {
			nodes = nodes[:i]
			break
		}
	}
	pending := func(node *corev1.Node) bool { return awaitsAgent(protocol.ReadNode(node.Annotations), request) }
	// A node that cannot be read again stays pending, which is what the user is then told.
	_ = wait.PollUntilContextTimeout(ctx, pollEvery, timeout, true, func(ctx context.Context) (bool, error) {
		for _, node := range nodes {
			if fresh := (&corev1.Node{}); pending(node) && c.Get(ctx, client.ObjectKeyFromObject(node), fresh) == nil {
				*node = *fresh
			}
		}
		return !slices.ContainsFunc(nodes, pending), nil
	})
	for _, node := range nodes {
		results = append(results, result{Node: node.Name, Changed: !untouched[node.Name], Hold: &request, Message: describeHold(protocol.ReadNode(node.Annotations), request)})
	}
	if err == nil && slices.ContainsFunc(nodes, pending) {
		err = verb.ErrFound
	}
	return results, err
}

// awaitsAgent reports whether a request has yet to take effect. Ending a hold that the host does not have takes no agent.
func awaitsAgent(node protocol.Node, request protocol.Hold) bool {
	return node.HoldPending() && (!request.Until.IsZero() || node.Report.HeldUntil.After(request.At))
}

func describeHold(node protocol.Node, request protocol.Hold) string {
	until := request.Until.Format(time.RFC3339)
	switch {
	case !awaitsAgent(node, request) && request.Until.IsZero():
		return "is not held"
	case !node.HoldPending():
		return "is held until " + until
	case request.Until.IsZero():
		return "stays held until its agent answers"
	case node.Report.Phase.Begun():
		return "is in an update, which it finishes first; it is then held until " + until
	}
	return "gets no update until " + until + ", but its agent has not answered, and may still revert edits; on the host, run: nodetend-agent hold DURATION"
}
