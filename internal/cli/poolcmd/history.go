package poolcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/cli/hostcmd"
	"github.com/nodetend/nodetend/internal/cli/kubeflags"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/kube/historystore"
	"github.com/nodetend/nodetend/internal/rollout/history"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// historyCommand is the host's history verb, with forms for a pool and a node of a cluster.
func historyCommand() *cobra.Command {
	cmd, format := hostcmd.History()
	cmd.Short = "Show what changed on this host, or in a pool or on a node, and when and by whom"
	cmd.Long = `History lists the generations that this host keeps, and what it still owes.

With --pool or --node, it shows a cluster's record, oldest first: each rollout with its objects, their authors and Git revisions,
its paths and its failures, and each pause, pin and hold.`
	cmd.Example += `
  nodetend history --pool worker
  nodetend history --node node-a --last 5`
	kube, flags := kubeflags.Add(cmd), cmd.Flags()
	pool := flags.String("pool", "", "show the history of this pool of a cluster, and not of this host")
	node := flags.String("node", "", "show what a cluster's history says of this node")
	last := flags.Uint("last", 0, "with --pool or --node: show only so many of the latest entries (default: all)")
	cmd.MarkFlagsMutuallyExclusive("pool", "node")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("unexpected argument %q; put --pool before a pool, or --node before a node", args[0])
		}
		return nil
	}
	onHost := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !flags.Changed("pool") && !flags.Changed("node") {
			if err := refuseFlags(cmd, "needs --pool or --node", "last", "kubeconfig", "context"); err != nil {
				return err
			}
			return onHost(cmd, args)
		}
		if err := refuseFlags(cmd, "is for a host, and does not go with --pool or --node", "root"); err != nil {
			return err
		} else if *pool+*node == "" {
			return errors.New("--pool and --node need a name")
		}
		c, err := kube.Client()
		if err != nil {
			return err
		}
		var view historyView
		if *pool != "" {
			view, err = readPoolHistory(cmd.Context(), c, *pool)
		} else {
			view, err = readNodeHistory(cmd, c, *node)
		}
		if err != nil {
			return err
		}
		if *last > 0 && *last < uint(len(view.Entries)) {
			view.Entries = view.Entries[len(view.Entries)-int(*last):]
		}
		if format.JSON() {
			return verb.WriteJSON(cmd.OutOrStdout(), view)
		}
		return view.print(cmd.OutOrStdout())
	}
	return cmd
}

type historyView struct {
	Node    string      `json:"node,omitempty"`
	Entries []poolEntry `json:"entries"`
	// current is the config that the node has now.
	current string
}

type poolEntry struct {
	Pool string `json:"pool"`
	history.Entry
}

func readPoolHistory(ctx context.Context, c client.Client, pool string) (historyView, error) {
	log, err := historystore.Get(ctx, c, pool)
	if err != nil {
		return historyView{}, err
	}
	// A pool that was deleted still has a history.
	if len(log.Entries) == 0 {
		pools, err := readPools(ctx, c)
		if err == nil {
			_, err = findPool(pools, pool)
		}
		if err != nil {
			return historyView{}, err
		}
	}
	view := historyView{Entries: []poolEntry{}}
	for _, e := range log.Entries {
		view.Entries = append(view.Entries, poolEntry{pool, e})
	}
	return view, nil
}

// readNodeHistory takes the entries of any pool that name the node, and those of its own pool that are about no node.
func readNodeHistory(cmd *cobra.Command, c client.Client, name string) (historyView, error) {
	var node corev1.Node
	err := c.Get(cmd.Context(), client.ObjectKey{Name: name}, &node)
	gone := apierrors.IsNotFound(err)
	if err != nil && !gone {
		return historyView{}, fmt.Errorf("read node %s: %w", name, err)
	}
	logs, err := historystore.List(cmd.Context(), c)
	if err != nil && len(logs) == 0 {
		return historyView{}, err
	} else if err != nil {
		cmd.PrintErrf("warning: %v\n", err)
	}
	view := historyView{Node: name, Entries: []poolEntry{}, current: node.Annotations[protocol.CurrentConfigKey]}
	for _, log := range logs {
		for _, e := range log.Entries {
			ofItsPool := log.Pool == node.Annotations[protocol.PoolKey] && e.Node == "" && len(e.Nodes) == 0
			if e.Names(name) || (ofItsPool && (e.End.IsZero() || e.End.After(node.CreationTimestamp.Time))) {
				view.Entries = append(view.Entries, poolEntry{log.Pool, e})
			}
		}
	}
	if gone && len(view.Entries) == 0 {
		return historyView{}, fmt.Errorf("there is no node %q, and no pool's history names it", name)
	}
	slices.SortStableFunc(view.Entries, func(a, b poolEntry) int { return a.Start.Compare(b.Start) })
	return view, nil
}
