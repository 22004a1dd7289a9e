// Package nodecmd holds the verbs that ask something of single nodes through the cluster.
package nodecmd

import (
	"context"
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics/printable"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// pollEvery is how often a verb that waits looks at its nodes.
const pollEvery = 250 * time.Millisecond

// result is what a verb did to one node.
type result struct {
	Node    string           `json:"node"`
	Changed bool             `json:"changed"`
	Message string           `json:"message"`
	Hold    *protocol.Hold   `json:"hold,omitempty"`
	Reboot  *protocol.Reboot `json:"reboot,omitempty"`
}

func printResults(cmd *cobra.Command, format *verb.Format, results []result) error {
	if format.JSON() {
		return verb.WriteJSON(cmd.OutOrStdout(), map[string][]result{"results": append([]result{}, results...)})
	}
	for _, r := range results {
		fmt.Fprintln(cmd.OutOrStdout(), "node", r.Node, printable.Line(r.Message))
	}
	return nil
}

// readNodes reads all the named nodes, each once, so that a typo stops a verb before it has changed any.
func readNodes(ctx context.Context, c client.Reader, names []string) ([]*corev1.Node, error) {
	var nodes []*corev1.Node
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		node := &corev1.Node{}
		if name == "" {
			return nil, errors.New("a node's name is empty")
		} else if err := c.Get(ctx, client.ObjectKey{Name: name}, node); apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("there is no node %q; 'nodetend status' lists the nodes of each pool", name)
		} else if err != nil {
			return nil, fmt.Errorf("read node %s: %w", name, err)
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// annotate sets one annotation, or removes it when the value is empty.
func annotate(ctx context.Context, c client.Client, node *corev1.Node, key, value string) error {
	read := node.DeepCopy()
	protocol.Annotate(&node.ObjectMeta, key, value)
	if err := c.Patch(ctx, node, client.MergeFrom(read)); err != nil {
		return fmt.Errorf("annotate node %s: %w", node.Name, err)
	}
	return nil
}

// whoAmI gives the name by which the cluster knows the user, or else the local one.
func whoAmI(ctx context.Context, c client.Client) string {
	var review authenticationv1.SelfSubjectReview
	if c.Create(ctx, &review) == nil && review.Status.UserInfo.Username != "" {
		return review.Status.UserInfo.Username
	}
	if local, err := user.Current(); err == nil {
		return local.Username
	}
	return ""
}

func checkReason(reason string) error {
	if len(reason) > protocol.ReasonLimit || strings.ContainsFunc(reason, unicode.IsControl) {
		return fmt.Errorf("--reason must be one line of at most %d bytes", protocol.ReasonLimit)
	}
	return nil
}
