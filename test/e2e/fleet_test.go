package e2e

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/agent/nodeapi"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var (
	fleetNodes = flag.Int("fleet.nodes", 5000, "how many nodes BenchmarkFleet has")
	fleetPods  = flag.Int("fleet.pods", 5000, "how many pods BenchmarkFleet has")
)

const fleetWorkers = 32

// fleet stands in for thousands of agents. It makes the writes that one makes, through the agent's own client, and has no hosts.
type fleet struct {
	*pool
	// conditions are those that a real agent has reported.
	conditions []metav1.Condition
}

func (f *fleet) nodeName(i int) string { return fmt.Sprintf("%s-sim-%05d", f.name, i) }

func (f *fleet) each(from, to int, do func(i int) error) {
	var group errgroup.Group
	group.SetLimit(fleetWorkers)
	for i := from; i < to; i++ {
		group.Go(func() error { return do(i) })
	}
	must(f.t, group.Wait())
}

// BenchmarkFleet rolls a change that needs no drain over a large pool, a tenth at a time, and then replays
// the same writes with no controller running. It leaves the cluster full, so it runs last.
func BenchmarkFleet(b *testing.B) {
	model := newPool(b, 1).nodes[0]
	model.awaitMirror(model.annotations().Current)
	var mirror mcfgv1.MachineConfigNode
	must(b, cluster.Client.Get(b.Context(), client.ObjectKey{Name: model.name}, &mirror))
	f := &fleet{pool: emptyPool(b)}
	for _, c := range mirror.Status.Conditions {
		if c.Type != "Cordoned" && c.Type != "Drained" && c.Type != "Uncordoned" {
			f.conditions = append(f.conditions, c)
		}
	}
	f.setBudget(*fleetNodes / 10)
	f.populate(f.awaitUpdated())
	f.reportInventories()
	ctx, stopAgents := context.WithCancel(b.Context())
	idle := f.runAgents(ctx)

	perNode := []string{"nodes", "machineconfignodes"}
	before := f.awaitQuiet(perNode)
	var took time.Duration
	serverCPU, controllerCPU := apiServerCPUSeconds(b), controller.cpuMilliseconds(b)
	for i := 0; b.Loop(); i++ {
		updated, began := f.awaitNext(), time.Now()
		f.apply("50", files(motd, fmt.Sprint(i)))
		updated()
		idle()
		took += time.Since(began)
	}
	b.ReportMetric((apiServerCPUSeconds(b)-serverCPU)/float64(b.N), "apiserver-cpu-s")
	b.ReportMetric((controller.cpuMilliseconds(b)-controllerCPU)/1000/float64(b.N), "controller-cpu-s")
	written := f.awaitQuiet(perNode) - before
	b.ReportMetric(took.Seconds()/float64(b.N), "rollout-s")
	b.ReportMetric(float64(written)/float64(b.N**fleetNodes), "writes/node")
	b.ReportMetric(controller.mebibytes(b, "VmHWM"), "controller-peak-MiB")

	all := append(perNode, "machineconfigs", "machineconfigpools", "clusteroperators", "events")
	before = f.awaitQuiet(all)
	time.Sleep(30 * time.Second)
	b.ReportMetric(float64(writes(b, all...)-before), "idle-writes")
	stopAgents()
	controller.stop()
	serverCPU = apiServerCPUSeconds(b)
	b.ReportMetric(f.replay().Seconds(), "bare-writes-s")
	b.ReportMetric(apiServerCPUSeconds(b)-serverCPU, "bare-apiserver-cpu-s")
}

// populate makes Nodes that have the config already, and their pods.
func (f *fleet) populate(config string) {
	ctx := f.t.Context()
	f.each(0, *fleetNodes, func(i int) error {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: f.nodeName(i), Labels: map[string]string{poolLabel: f.name, corev1.LabelTopologyZone: fmt.Sprint("zone-", i%3)},
			Annotations: map[string]string{
				protocol.PoolKey: f.name, protocol.DesiredConfigKey: config, protocol.GrantKey: string(protocol.GrantNone),
				protocol.CurrentConfigKey: config, protocol.StateKey: protocol.StateDone, protocol.ReportKey: "{}",
			},
		}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		return cluster.Client.Create(ctx, node)
	})
	f.each(0, *fleetPods, func(i int) error {
		return cluster.Client.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: podNamespace, Name: fmt.Sprint(f.name, "-", i)},
			Spec:       corev1.PodSpec{NodeName: f.nodeName(i % *fleetNodes), Containers: []corev1.Container{{Name: "web", Image: "web"}}},
		})
	})
}

// awaitQuiet waits until writes to the resources have stopped, and returns their count.
func (f *fleet) awaitQuiet(resources []string) int {
	for last := -1; ; time.Sleep(3 * time.Second) {
		count := writes(f.t, resources...)
		if count == last {
			return count
		}
		last = count
	}
}

// watchNodes outlasts a burst of changes, in which the API server ends a plain watch.
func watchNodes(ctx context.Context) coreinformers.NodeInformer {
	nodes := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(cluster.Config), 0).Core().V1().Nodes()
	go nodes.Informer().RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), nodes.Informer().HasSynced)
	return nodes
}

// runAgents answers every new desiredConfig. The function that it returns waits until none is being answered.
func (f *fleet) runAgents(ctx context.Context) (idle func()) {
	nodes := watchNodes(ctx)
	queue := workqueue.NewTyped[string]()
	context.AfterFunc(ctx, queue.ShutDown)
	_, err := nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		if was, is := before.(*corev1.Node), after.(*corev1.Node); was.Annotations[protocol.DesiredConfigKey] != is.Annotations[protocol.DesiredConfigKey] {
			queue.Add(is.Name)
		}
	}})
	must(f.t, err)
	var busy sync.RWMutex
	for range fleetWorkers {
		go func() {
			for name, closed := queue.Get(); !closed; name, closed = queue.Get() {
				busy.RLock()
				node, err := nodes.Lister().Get(name)
				if err == nil {
					err = f.update(ctx, name, protocol.ReadNode(node.Annotations))
				}
				if err != nil {
					f.t.Error(err)
				}
				busy.RUnlock()
				queue.Done(name)
			}
		}()
	}
	return func() {
		must(f.t, wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
			busy.Lock()
			defer busy.Unlock()
			return queue.Len() == 0, nil
		}))
	}
}

// update makes an agent's three writes.
func (f *fleet) update(ctx context.Context, name string, annotations protocol.Node) error {
	api, err := nodeapi.New(cluster.Config, name)
	if err != nil {
		return err
	}
	report := protocol.Encode(protocol.Report{Attempt: annotations.Order.Attempt})
	for _, patch := range []map[string]*string{
		{protocol.StateKey: new(protocol.StateWorking), protocol.ReportKey: &report},
		{protocol.StateKey: new(protocol.StateDone), protocol.CurrentConfigKey: &annotations.Desired},
	} {
		if _, err := api.PatchNode(ctx, nodeapi.NodePatch{Annotations: patch}); err != nil {
			return err
		}
	}
	return api.ApplyConfigNodeStatus(ctx, mcfgv1.MachineConfigNodeStatus{
		ConfigVersion: &mcfgv1.MachineConfigNodeStatusMachineConfigVersion{Current: annotations.Desired, Desired: annotations.Desired}, Conditions: f.conditions,
	})
}

// replay makes the controller's two writes and the agent's three for every node, with nobody watching or deciding.
func (f *fleet) replay() time.Duration {
	const config = "rendered-replay-00000000000000000000000000000000"
	ctx, began := f.t.Context(), time.Now()
	f.each(0, *fleetNodes, func(i int) error {
		name := metav1.ObjectMeta{Name: f.nodeName(i)}
		annotations := protocol.Node{Desired: config, Order: protocol.Order{Attempt: "replay", Since: began}}
		target := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q,%q:%q}}}`, protocol.DesiredConfigKey, config, protocol.OrderKey, protocol.Encode(annotations.Order))
		if err := cluster.Client.Patch(ctx, &corev1.Node{ObjectMeta: name}, client.RawPatch(types.MergePatchType, target)); err != nil {
			return err
		}
		spec := fmt.Appendf(nil, `{"spec":{"configVersion":{"desired":%q}}}`, config)
		if err := cluster.Client.Patch(ctx, &mcfgv1.MachineConfigNode{ObjectMeta: name}, client.RawPatch(types.MergePatchType, spec)); err != nil {
			return err
		}
		return f.update(ctx, name.Name, annotations)
	})
	return time.Since(began)
}
