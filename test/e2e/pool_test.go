package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/ignition/v2/config/v3_5/types"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

// Paths by what the default disruption policy makes of a change to them.
const (
	motd      = "/etc/motd"                    // nothing
	chrony    = "/etc/chrony.conf"             // a restart that disturbs no pod
	kubelet   = "/var/lib/kubelet/config.yaml" // a restart of the kubelet
	unlisted  = "/etc/example/settings"        // a drain and a reboot
	poolLabel = "example.com/pool"
)

// pool is a test's own MachineConfigPool.
type pool struct {
	t     testing.TB
	name  string
	nodes []*node
}

var pools atomic.Int32

// newPool makes a custom pool whose nodes have been adopted, with the empty config.
func newPool(t testing.TB, nodes int) *pool {
	t.Helper()
	p := emptyPool(t)
	for range nodes {
		p.addNode().join()
	}
	p.awaitUpdated()
	return p
}

func emptyPool(t testing.TB) *pool {
	t.Helper()
	words := regexp.MustCompile(`[A-Z][a-z]+`).FindAllString(t.Name(), 3)
	return namedPool(t, strings.ToLower(fmt.Sprint(strings.Join(words[1:], "-"), pools.Add(1))))
}

func namedPool(t testing.TB, name string) *pool {
	t.Helper()
	needController(t)
	p := &pool{t: t, name: name}
	object := &mcfgv1.MachineConfigPool{ObjectMeta: metav1.ObjectMeta{Name: p.name}}
	object.Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{poolLabel: p.name}}
	object.Spec.MachineConfigSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: protocol.RoleLabel, Operator: metav1.LabelSelectorOpIn, Values: []string{"worker", p.name}},
	}}
	must(t, cluster.Client.Create(t.Context(), object))
	t.Cleanup(p.discard)
	return p
}

// discard deletes the pool however the test left it. One that is stopped must count no nodes, and the controller may not be there to see to that.
func (p *pool) discard() {
	ctx, object := context.Background(), &mcfgv1.MachineConfigPool{ObjectMeta: metav1.ObjectMeta{Name: p.name}}
	must(p.t, client.IgnoreNotFound(retry.OnError(wait.Backoff{Steps: 100, Duration: 50 * time.Millisecond}, apierrors.IsForbidden, func() error {
		err := cluster.Client.Delete(ctx, object)
		if apierrors.IsForbidden(err) {
			must(p.t, cluster.Client.Status().Patch(ctx, object, client.RawPatch("application/merge-patch+json", []byte(`{"status":{"machineCount":0}}`))))
			err = cluster.Client.Delete(ctx, object)
		}
		return err
	})))
}

// addNode makes a host for the pool, which has yet to join.
func (p *pool) addNode() *node {
	n := newNode(p.t, fmt.Sprintf("%s-%d", p.name, len(p.nodes)), map[string]string{poolLabel: p.name})
	p.nodes = append(p.nodes, n)
	return n
}

func (p *pool) object() *mcfgv1.MachineConfigPool {
	p.t.Helper()
	object := &mcfgv1.MachineConfigPool{}
	must(p.t, cluster.Client.Get(p.t.Context(), client.ObjectKey{Name: p.name}, object))
	return object
}

func (p *pool) setBudget(nodes int) {
	p.t.Helper()
	read := p.object()
	next := read.DeepCopy()
	next.Spec.MaxUnavailable = new(intstr.FromInt(nodes))
	must(p.t, cluster.Client.Patch(p.t.Context(), next, client.MergeFrom(read)))
}

func (p *pool) setPolicy(spec v1alpha1.PoolPolicySpec) {
	p.t.Helper()
	policy := &v1alpha1.PoolPolicy{ObjectMeta: metav1.ObjectMeta{Name: p.name}}
	_, err := controllerutil.CreateOrPatch(p.t.Context(), cluster.Client, policy, func() error { policy.Spec = spec; return nil })
	must(p.t, err)
	p.t.Cleanup(func() { remove(p.t, &v1alpha1.PoolPolicy{}, "", p.name) })
}

// files makes a config from pairs of path and contents.
func files(pairs ...string) types.Config {
	config := types.Config{Ignition: types.Ignition{Version: "3.5.0"}}
	for i := 0; i < len(pairs); i += 2 {
		file := types.File{Node: types.Node{Path: pairs[i]}}
		file.Contents.Source = new("data:," + url.PathEscape(pairs[i+1]))
		config.Storage.Files = append(config.Storage.Files, file)
	}
	return config
}

// machineConfig is named <name>-<pool>.
func (p *pool) machineConfig(name string, config types.Config) *mcfgv1.MachineConfig {
	p.t.Helper()
	mc := &mcfgv1.MachineConfig{ObjectMeta: metav1.ObjectMeta{Name: name + "-" + p.name, Labels: map[string]string{protocol.RoleLabel: p.name}}}
	mc.SetGroupVersionKind(mcfgv1.GroupVersion.WithKind("MachineConfig"))
	var err error
	mc.Spec.Config.Raw, err = json.Marshal(config)
	must(p.t, err)
	return mc
}

// apply creates or replaces a MachineConfig of the pool, and returns its name.
func (p *pool) apply(name string, config types.Config, kernelArguments ...string) string {
	p.t.Helper()
	wanted := p.machineConfig(name, config)
	wanted.Spec.KernelArguments = kernelArguments
	mc := wanted.DeepCopy()
	_, err := controllerutil.CreateOrUpdate(p.t.Context(), cluster.Client, mc, func() error { mc.Spec = wanted.Spec; return nil })
	must(p.t, err)
	p.t.Cleanup(func() { p.delete(name) })
	return mc.Name
}

func (p *pool) delete(name string) { remove(p.t, &mcfgv1.MachineConfig{}, "", name+"-"+p.name) }

// rollOut applies a MachineConfig, and returns the rendered name once all nodes have it.
func (p *pool) rollOut(name string, config types.Config) string {
	p.t.Helper()
	p.apply(name, config)
	return p.awaitUpdated()
}

// expected is the name that the pool's MachineConfigs render to, or that it is pinned to.
func (p *pool) expected(object *mcfgv1.MachineConfigPool) (string, error) {
	var list mcfgv1.MachineConfigList
	if err := cluster.Client.List(context.Background(), &list, client.HasLabels{protocol.RoleLabel}); err != nil {
		return "", err
	}
	var all []*mcfgv1.MachineConfig
	for i := range list.Items {
		all = append(all, &list.Items[i])
	}
	result := render.ForPool(object, all, render.Options{})
	if result.Config == nil {
		return "", result.Problems.Err()
	}
	return cmp.Or(object.Annotations[protocol.PinnedConfigKey], result.Config.Name), nil
}

// awaitUpdated waits until every node is done with what the MachineConfigs now say, and returns the rendered name.
func (p *pool) awaitUpdated() (name string) {
	p.t.Helper()
	testcluster.Eventually(p.t, "pool "+p.name+" is updated", func() (err error) {
		object := p.object()
		status, updated := object.Status, rollout.FindCondition(object.Status, mcfgv1.MachineConfigPoolUpdated)
		// A pin, or a FileSource at fault, keeps a pool from being Updated though its nodes are done.
		withheld := updated.Reason != "" && rollout.ProgressOf(status).State == rollout.Stalled
		if status.Configuration.Name != object.Spec.Configuration.Name || int(status.ReadyMachineCount) != len(p.nodes) ||
			(updated.Status != corev1.ConditionTrue && !withheld) ||
			rollout.FindCondition(status, mcfgv1.MachineConfigPoolDegraded).Status != corev1.ConditionFalse {
			return fmt.Errorf("its target is %s, and its status %+v", object.Spec.Configuration.Name, status)
		}
		if name, err = p.expected(object); err != nil || name != status.Configuration.Name {
			return fmt.Errorf("it is on %s, and not on %s (%v)", status.Configuration.Name, name, err)
		}
		for _, n := range p.nodes {
			if annotations := n.annotations(); annotations.Current != name || annotations.Desired != name || annotations.State != protocol.StateDone || annotations.Order.Claim.Request != "" {
				return fmt.Errorf("%s has %+v", n.name, annotations)
			}
		}
		return nil
	})
	return name
}

// awaitCondition waits until a condition is True, with a message that holds the parts.
func (p *pool) awaitCondition(kind mcfgv1.MachineConfigPoolConditionType, parts ...string) {
	p.t.Helper()
	testcluster.Eventually(p.t, fmt.Sprintf("pool %s is %s", p.name, kind), func() error {
		status := p.object().Status
		if c := rollout.FindCondition(status, kind); c.Status == corev1.ConditionTrue {
			return contains(c.Message, parts...)
		}
		return fmt.Errorf("its conditions are %+v", status.Conditions)
	})
}

// awaitStatus waits until `nodetend status` says all the parts.
func (p *pool) awaitStatus(parts ...string) {
	p.t.Helper()
	testcluster.Eventually(p.t, "nodetend status", func() error { return contains(nodetend(p.t, "status", p.name), parts...) })
}

// wantFile checks a file on every node.
func (p *pool) wantFile(path, contents string) {
	p.t.Helper()
	for _, n := range p.nodes {
		must(p.t, n.has(path, contents))
	}
}
