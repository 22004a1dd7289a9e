package filesource

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/controller/config/generated"
	"github.com/nodetend/nodetend/internal/controller/whole"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/filesource"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// sources keeps each FileSource's snapshot, MachineConfigs and status.
type sources struct {
	client client.Client
	// live reads Secrets and ConfigMaps, so that none is ever cached.
	live   client.Reader
	events events.EventRecorder
	clock  clock.PassiveClock
}

// fault is why a FileSource's MachineConfigs do not reflect it. The zero value is none.
type fault struct {
	reason, message string
	// transient is set for a fault that is not the FileSource's, and that trying again may cure.
	transient bool
}

// Reconcile leaves the MachineConfigs of a FileSource that is at fault as they are, so nodes keep the last good file.
func (r *sources) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var (
		fs   v1alpha1.FileSource
		list mcfgv1.MachineConfigList
	)
	err := client.IgnoreNotFound(r.client.Get(ctx, request.NamespacedName, &fs))
	if err := errors.Join(err, r.client.List(ctx, &list, client.MatchingLabels{SourceLabel: request.Name, render.GeneratedFromLabel: filesource.Kind})); err != nil {
		return reconcile.Result{}, err
	}
	if why := protocol.Undecodable(&fs); why != "" {
		r.events.Eventf(&fs, nil, corev1.EventTypeWarning, "Undecodable", "Snapshot", "Nodes keep the last good file: %s", protocol.Clip(why, 900))
		return reconcile.Result{}, nil
	}
	stored := map[string]*mcfgv1.MachineConfig{}
	var left []*mcfgv1.MachineConfig
	for i := range list.Items {
		mc := &list.Items[i]
		if slices.ContainsFunc(fs.Spec.Pools, func(pool string) bool { return filesource.ConfigName(&fs, pool) == mc.Name }) {
			stored[mc.Name] = mc
		} else {
			left = append(left, mc)
		}
	}
	if fs.Name == "" {
		return reconcile.Result{}, r.remove(ctx, left)
	}
	// The versions are read before the contents, so that the status never claims a later one than was copied.
	versions, unread := r.versions(ctx, &fs)
	source, why := r.resolve(ctx, &fs)
	if why == (fault{}) {
		if why, err = r.generate(ctx, &fs, source, stored); err != nil {
			return whole.Outcome(err)
		}
	}
	// A pool that is no longer named keeps the file until every named one has it. The MachineConfig for a misspelt pool is what holds that loss.
	if !slices.ContainsFunc(fs.Spec.Pools, func(pool string) bool { return stored[filesource.ConfigName(&fs, pool)] == nil }) {
		if err := r.remove(ctx, left); err != nil {
			return reconcile.Result{}, err
		}
	}
	if err := r.report(ctx, &fs, stored, versions, why); err != nil || !why.transient {
		return whole.Outcome(err, unread)
	}
	return reconcile.Result{}, errors.New(why.message)
}

func (r *sources) remove(ctx context.Context, configs []*mcfgv1.MachineConfig) (err error) {
	for _, mc := range configs {
		err = errors.Join(err, generated.Remove(ctx, r.client, mc))
	}
	return err
}

// snapshot names an immutable copy of the contents. The name is random, so it says nothing of them.
// A copy that is still kept is used again: going back to an earlier value then goes back to the earlier config.
func (r *sources) snapshot(ctx context.Context, fs *v1alpha1.FileSource, contents []byte) (string, error) {
	var kept corev1.SecretList
	if err := r.live.List(ctx, &kept, client.InNamespace(protocol.Namespace), client.MatchingLabels{SourceLabel: fs.Name}); err != nil {
		return "", err
	}
	for _, secret := range kept.Items {
		if ptr.Deref(secret.Immutable, false) && secret.DeletionTimestamp == nil && bytes.Equal(secret.Data[desired.SnapshotKey], contents) {
			return secret.Name, nil
		}
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: protocol.Namespace, Name: "snapshot-" + strings.ToLower(rand.Text()), Labels: map[string]string{SourceLabel: fs.Name}},
		Type:       protocol.ControllerPrefix + "snapshot",
		Immutable:  new(true),
		Data:       map[string][]byte{desired.SnapshotKey: contents},
	}
	return secret.Name, r.client.Create(ctx, secret)
}

// generate stores one MachineConfig for each pool, and enters them in stored.
func (r *sources) generate(ctx context.Context, fs *v1alpha1.FileSource, source string, stored map[string]*mcfgv1.MachineConfig) (fault, error) {
	for _, pool := range fs.Spec.Pools {
		wanted := filesource.MachineConfig(fs, pool, source)
		err := generated.Store(ctx, r.client, wanted, stored[wanted.Name])
		if apierrors.IsAlreadyExists(err) {
			var other mcfgv1.MachineConfig
			if r.live.Get(ctx, client.ObjectKeyFromObject(wanted), &other) == nil && other.Labels[SourceLabel] != fs.Name {
				return fault{v1alpha1.FileSourceNameTaken, fmt.Sprintf("MachineConfig %s exists and is not this FileSource's; rename one of the two", wanted.Name), true}, nil
			}
		}
		if whole.IsConflict(err) {
			return fault{}, err
		} else if err != nil {
			return fault{"StoreFailed", fmt.Sprintf("could not store MachineConfig %s: %v", wanted.Name, err), true}, nil
		}
		stored[wanted.Name] = wanted
	}
	return fault{}, nil
}
