package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// groupsWithFinalizers are the API groups whose objects a controller of ours may hold.
// The chart's uninstall hook has the right to patch these.
var groupsWithFinalizers = []string{"machineconfiguration.openshift.io", "machine.openshift.io", "nodetend.io"}

// CleanUp removes the cordons, taints, grants, finalizers and roles that only a running controller would remove,
// and the pause that FinishUpdates placed.
func (i Installer) CleanUp(ctx context.Context) error {
	// Where the MCO runs, a taint with the same key as ours is the MCO's.
	if part, err := runningMCOWorkload(ctx, i.Client); err != nil {
		return err
	} else if err := i.cleanUpNodes(ctx, part != ""); err != nil {
		return err
	}
	// These roles let nodes read secret files, and no controller is left to revoke them.
	for _, kind := range []client.Object{&rbacv1.RoleBinding{}, &rbacv1.Role{}} {
		if err := i.Client.DeleteAllOf(ctx, kind, client.InNamespace(protocol.Namespace), client.HasLabels{protocol.SnapshotAccessLabel}); err != nil {
			return fmt.Errorf("end the nodes' access to secret files: %w", err)
		}
	}
	crds, err := chartCRDs()
	if err != nil {
		return err
	}
	for _, crd := range crds {
		if _, group, _ := strings.Cut(crd.GetName(), "."); slices.Contains(groupsWithFinalizers, group) {
			if err := i.removeFinalizers(ctx, crd.GetName()); err != nil {
				return fmt.Errorf("remove the finalizers of %s: %w", crd.GetName(), err)
			}
		}
	}
	return i.endPause(ctx, false)
}

func (i Installer) cleanUpNodes(ctx context.Context, mcoRuns bool) error {
	var nodes corev1.NodeList
	if err := i.Client.List(ctx, &nodes); err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	for _, node := range nodes.Items {
		var removed []string
		if err := edit(ctx, i.Client, &node, func() { removed = cleanUpNode(&node, mcoRuns) }); err != nil {
			return fmt.Errorf("lift the marks of node %s: %w", node.Name, err)
		}
		if len(removed) > 0 {
			i.Report(Step{Kind: "Node", Name: node.Name, Action: Updated, Note: "lifted " + strings.Join(removed, ", ")})
		}
	}
	return nil
}

// cleanUpNode leaves the names of the node's configs, so that a later install finds the node up to date.
func cleanUpNode(node *corev1.Node, mcoRuns bool) (removed []string) {
	if drain.OurCordon(node) {
		removed = append(removed, "the cordon")
	}
	record, _ := drain.Read(node)
	drain.End(node, record.Owner)
	removed = append(removed, rollout.Uninstall(node)...)
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		ours := strings.HasPrefix(taint.Key, protocol.ControllerPrefix) || (taint.Key == protocol.UpdatePendingTaint && !mcoRuns)
		if ours {
			removed = append(removed, "taint "+taint.Key)
		}
		return ours
	})
	// An agent that runs as a service outlives the uninstall, and must not reboot a node that takes pods again.
	if order := protocol.ReadNode(node.Annotations).Order; order.Claim != (protocol.Claim{}) {
		order.Claim = protocol.Claim{}
		node.Annotations[protocol.OrderKey] = protocol.Encode(order)
		node.Annotations[protocol.GrantKey] = string(protocol.GrantNone)
		removed = append(removed, "the grant of an unfinished update")
	}
	delete(node.Annotations, protocol.RemovalRequestKey)
	protocol.Removal{}.Write(&node.ObjectMeta)
	delete(node.Annotations, protocol.RemovalPoweredOffKey)
	return removed
}

func (i Installer) removeFinalizers(ctx context.Context, crdName string) error {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := i.Client.Get(ctx, client.ObjectKey{Name: crdName}, &crd); err != nil {
		return client.IgnoreNotFound(err)
	}
	kind := schema.GroupVersionKind{Group: crd.Spec.Group, Version: servedVersion(&crd), Kind: crd.Spec.Names.Kind}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind)
	if err := i.Client.List(ctx, &list); err != nil {
		return err
	}
	// Where something else installed the Machine CRD, the Machine finalizer may belong to OpenShift's controller.
	mine := func(finalizer string) bool {
		return strings.HasPrefix(finalizer, protocol.ControllerPrefix) || (finalizer == machinev1.MachineFinalizer && ours(&crd))
	}
	for _, object := range list.Items {
		if !slices.ContainsFunc(object.Finalizers, mine) {
			continue
		}
		step := Step{Kind: kind.Kind, Name: object.Name, Action: Updated, Note: "lifted the finalizer"}
		if kind.Kind == "Machine" {
			// Without its finalizer the Machine would vanish, and with it the only record of an instance that is meant to go.
			if object.DeletionTimestamp != nil {
				step.Action, step.Note = Unchanged, "its deletion is unfinished; install again with --machines to finish it, or delete its instance and then remove its finalizer"
				i.Report(step)
				continue
			}
			step.Note += "; its instance is now yours to delete"
		}
		object.SetGroupVersionKind(kind)
		if err := edit(ctx, i.Client, &object, func() { object.Finalizers = slices.DeleteFunc(object.Finalizers, mine) }); err != nil {
			return fmt.Errorf("%s: %w", object.Name, err)
		}
		i.Report(step)
	}
	return nil
}

// edit writes what change does to object, and starts over from a fresh copy when someone else wrote first.
func edit(ctx context.Context, c client.Client, object client.Object, change func()) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		before := object.DeepCopyObject().(client.Object)
		if change(); equality.Semantic.DeepEqual(before, object) {
			return nil
		}
		err := c.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		if apierrors.IsConflict(err) {
			if err := c.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
				return err
			}
		}
		return err
	}))
}
