// Package imagedigest records on a rendered config what the tag of its osImageURL stands for, so that the tag is resolved once for a pool.
// A node resolves it, since only nodes have the registry's credentials.
package imagedigest

import (
	"context"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodetend/nodetend/internal/controller/whole"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list;watch
// +kubebuilder:rbac:groups=machineconfiguration.openshift.io,resources=machineconfigs,verbs=get;list;watch;update

// cacheLag is how soon to look again for a config that a node has seen before this controller has.
const cacheLag = 2 * time.Second

type reconciler struct{ client client.Client }

// Setup adds the controller to a manager.
func Setup(mgr ctrl.Manager) error {
	answers := predicate.NewPredicateFuncs(func(node client.Object) bool {
		return strings.Contains(node.GetAnnotations()[protocol.ReportKey], `"image":`)
	})
	return ctrl.NewControllerManagedBy(mgr).Named("imagedigest").WithOptions(whole.Options()).
		For(&corev1.Node{}, builder.WithPredicates(answers)).Complete(reconciler{mgr.GetClient()})
}

// Reconcile takes one node's answer, unless an earlier config of the pool has the same tag: an unrelated edit brings no new image.
func (r reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var node corev1.Node
	var config mcfgv1.MachineConfig
	if err := r.client.Get(ctx, request.NamespacedName, &node); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	marks := protocol.ReadNode(node.Annotations)
	if err := r.client.Get(ctx, client.ObjectKey{Name: marks.Desired}, &config); apierrors.IsNotFound(err) && marks.Desired != "" {
		return reconcile.Result{RequeueAfter: cacheLag}, nil
	} else if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	answer := marks.Report.Image
	pool, rendered := render.PoolOf(&config)
	if !rendered || config.Spec.OSImageURL != answer.URL || config.Annotations[protocol.ImageDigestKey] != "" || !digest.DigestRegexpAnchored.MatchString(answer.Digest) {
		return reconcile.Result{}, nil
	}
	var all mcfgv1.MachineConfigList
	if err := r.client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}
	// Only a config that a node still has, or is to get, counts. So a tag whose image failed can be tried again once it has moved.
	for i := range all.Items {
		earlier := &all.Items[i]
		if of, _ := render.PoolOf(earlier); of == pool && earlier.Spec.OSImageURL == answer.URL && earlier.Annotations[protocol.InUseKey] != "" && earlier.Annotations[protocol.ImageDigestKey] != "" {
			answer.Digest = earlier.Annotations[protocol.ImageDigestKey]
		}
	}
	protocol.Annotate(&config.ObjectMeta, protocol.ImageDigestKey, answer.Digest)
	return whole.Outcome(r.client.Update(ctx, &config))
}
