package install

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const (
	// pausedKey marks a ClusterPolicy that an uninstall paused. Its value is the generation that the pause made,
	// so that a mark which a killed uninstall left cannot end a pause that the owner placed later.
	pausedKey = protocol.ControllerPrefix + "paused-by-uninstall"
	// createdKey marks one that is there only for that pause.
	createdKey = protocol.ControllerPrefix + "created-by-uninstall"

	// pausePropagationDelay is how long the controller gets to see the pause. Until then it may still start an update.
	pausePropagationDelay = 3 * time.Second
	undoTimeout           = 30 * time.Second
)

// FinishUpdates pauses the cluster and waits until no host is in an update, which it would revert without its agent.
// The pause stays for CleanUp to end. After a failure the cluster is as it was.
func (i Installer) FinishUpdates(ctx context.Context, timeout time.Duration) error {
	if _, managed, err := i.updatesInProgress(ctx); err != nil || !managed {
		return err
	}
	placed, err := i.pause(ctx)
	since := time.Now()
	if err == nil {
		err = i.await(ctx, timeout, func(ctx context.Context) (string, error) {
			// A GitOps tool may put the policy back as its repository has it.
			if again, err := i.pause(ctx); err != nil {
				return "", err
			} else if again {
				placed, since = true, time.Now()
			}
			reached := time.Since(since) >= pausePropagationDelay
			begun, _, err := i.updatesInProgress(ctx)
			if begun == "" && !reached {
				begun = "the controller to see the pause"
			}
			return begun, err
		})
	}
	if err == nil {
		return nil
	}
	undo, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	if undoErr := i.endPause(undo, placed); undoErr != nil {
		return fmt.Errorf("%w. Nothing was removed, but the cluster may still be paused (%w); run: nodetend resume --all", err, undoErr)
	}
	return fmt.Errorf("%w. The cluster is as it was. Run this again, with a longer --timeout if need be; "+
		"'nodetend uninstall --force' does not wait, and those hosts then revert with pods on them", err)
}

// updatesInProgress names the updates that hosts are in, if any. managed says that some node has an agent.
func (i Installer) updatesInProgress(ctx context.Context) (begun string, managed bool, err error) {
	const mostNamed = 5
	var (
		nodes corev1.NodeList
		names []string
	)
	if err := i.Client.List(ctx, &nodes); err != nil {
		return "", false, fmt.Errorf("list the nodes: %w", err)
	}
	for _, node := range nodes.Items {
		state := protocol.ReadNode(node.Annotations)
		if !state.Reported || state.Desired == "" {
			continue
		}
		managed = true
		if stage := updateStage(state, isDown(&node)); stage != "" {
			names = append(names, node.Name+" ("+stage+")")
		}
	}
	if len(names) > mostNamed {
		names = append(names[:mostNamed], fmt.Sprintf("and %d more", len(names)-mostNamed))
	}
	if len(names) > 0 {
		begun = "updates to end on " + strings.Join(names, ", ")
	}
	return begun, managed, nil
}

// updateStage is empty for a host that is at rest, or that only waits for a grant, which it does not get under the pause.
func updateStage(n protocol.Node, down bool) string {
	switch {
	case n.Report.Phase == protocol.Verifying:
		return cmp.Or(n.Report.Waiting, "its gates have yet to pass")
	case n.Granted() != disruption.DisruptNone && down:
		return "it is not back from its " + string(n.Grant)
	case n.Granted() != disruption.DisruptNone:
		return "its " + string(n.Grant) + " is granted"
	case down:
		return ""
	case n.Desired != n.Current && n.Report.Attempt != n.Order.Attempt:
		return "its agent has yet to answer" // A change that needs no grant may start at any moment.
	case n.State == protocol.StateWorking && n.Report.Request.ID == "" && n.Report.Phase.Begun():
		return "it is applying its config"
	}
	return ""
}

// pause does what `nodetend pause --all` does, which the controller of any release obeys.
// placed is false if the cluster was paused already.
func (i Installer) pause(ctx context.Context) (placed bool, err error) {
	policy := &v1alpha1.ClusterPolicy{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterPolicyName}}
	mark := func() {
		if placed = !policy.Spec.Paused && protocol.Undecodable(policy) == ""; placed { // One that cannot be read stops everything too.
			policy.Spec.Paused = true
			protocol.Annotate(&policy.ObjectMeta, pausedKey, strconv.FormatInt(policy.Generation+1, 10))
		}
	}
	switch err = i.Client.Get(ctx, client.ObjectKeyFromObject(policy), policy); {
	case apierrors.IsNotFound(err):
		mark()
		policy.Annotations[createdKey] = "true"
		err = i.Client.Create(ctx, policy)
	case err == nil:
		err = edit(ctx, i.Client, policy, mark)
	}
	if err != nil {
		return false, fmt.Errorf("pause the cluster: %w", err)
	}
	if placed {
		i.Progress("paused the cluster, so that no update begins; if this is killed, 'nodetend resume --all' ends the pause")
	}
	return placed, nil
}

// endPause undoes an uninstall's pause. Unless the caller is sure that it placed it, a later edit makes the pause the owner's.
func (i Installer) endPause(ctx context.Context, sure bool) error {
	policy := &v1alpha1.ClusterPolicy{}
	err := i.Client.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterPolicyName}, policy)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	}
	if err == nil && policy.Annotations[createdKey] != "" && policy.Generation == 1 {
		err = i.Client.Delete(ctx, policy, client.Preconditions{ResourceVersion: &policy.ResourceVersion})
	} else if err == nil {
		// Admission lets only a named writer drop a pause.
		err = edit(ctx, client.WithFieldOwner(i.Client, "nodetend"), policy, func() {
			if at := policy.Annotations[pausedKey]; at != "" && (sure || at == strconv.FormatInt(policy.Generation, 10)) {
				policy.Spec.Paused = false
			}
			delete(policy.Annotations, pausedKey)
			delete(policy.Annotations, createdKey)
		})
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("end the uninstall's pause: %w", err)
	}
	return nil
}
