package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/controller/machine/rolling"
	"github.com/nodetend/nodetend/internal/machine/conditions"
	"github.com/nodetend/nodetend/test/cloudtest"
	"github.com/nodetend/nodetend/test/testcluster"
)

const (
	rollNamespace = "soak-roll"
	templateLabel = "example.com/template"
	// The set's surge is the default of one.
	rollReplicas, rollSurge = 1, 1
)

// soakRoll is a MachineSet that rolls again and again. Each of its instances is a host that joins the soak's pool
// with the start-up taint, and so shares the budget and the faults.
type soakRoll struct {
	*soak
	cloud *cloudtest.Cloud
	// hosts has every instance that has booted, by the name that it shares with its Machine and its Node.
	hosts map[string]*node
	// forgotten are the instances and ports whose Machines a restore of etcd has lost.
	forgotten        []string
	templates, halts int
}

func newSoakRoll(s *soak) *soakRoll {
	r := &soakRoll{soak: s, cloud: cloudtest.NewOpenStack(s.t), hosts: map[string]*node{}}
	newMachineNamespace(s.t, rollNamespace, r.cloud)
	labels := map[string]string{machinev1.MachineClusterIDLabel: "soak"}
	set := &machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{
		Namespace: rollNamespace, Name: "rolled", Annotations: map[string]string{rolling.StrategyKey: rolling.RollingUpdate},
	}}
	set.Spec.Replicas, set.Spec.Selector.MatchLabels, set.Spec.Template.Labels = new(int32(rollReplicas)), labels, labels
	set.Spec.Template.Spec.Labels, set.Spec.Template.Spec.ProviderSpec.Value = map[string]string{templateLabel: "0"}, r.cloud.Spec(nil)
	must(s.t, cluster.Client.Create(s.t.Context(), set))
	r.awaitRolled()
	return r
}

func (r *soakRoll) set() *machinev1.MachineSet {
	set := &machinev1.MachineSet{}
	must(r.t, cluster.Client.Get(r.t.Context(), client.ObjectKey{Namespace: rollNamespace, Name: "rolled"}, set))
	return set
}

// rolled returns an error unless the set has just its replicas, which are of its template and have Nodes.
func (r *soakRoll) rolled(set *machinev1.MachineSet) error {
	machines := machinesIn(r.t, rollNamespace)
	if len(machines) == rollReplicas && !slices.ContainsFunc(machines, func(m machinev1.Machine) bool {
		return m.Spec.Labels[templateLabel] != set.Spec.Template.Spec.Labels[templateLabel] || m.Status.NodeRef == nil || m.DeletionTimestamp != nil
	}) {
		return nil
	}
	return fmt.Errorf("the set has %d Machines, and says %q", len(machines), conditions.Get(set.Status.Conditions, conditions.UpToDate).Message)
}

// start changes the template, and returns as the first new host boots.
func (r *soakRoll) start() {
	known := len(r.hosts)
	r.changeTemplate(r.set())
	testcluster.Eventually(r.t, "a new instance runs", func() error {
		if r.runInstances(); len(r.hosts) == known {
			return fmt.Errorf("the set has %+v", r.set().Status)
		}
		return nil
	})
}

func halted(set *machinev1.MachineSet) bool {
	return set.Status.ObservedGeneration == set.Generation && conditions.Get(set.Status.Conditions, conditions.UpToDate).Reason == conditions.Halted
}

func (r *soakRoll) changeTemplate(read *machinev1.MachineSet) {
	r.templates++
	set := read.DeepCopy()
	set.Spec.Template.Spec.Labels[templateLabel] = strconv.Itoa(r.templates)
	must(r.t, cluster.Client.Patch(r.t.Context(), set, client.MergeFrom(read)))
}

// awaitRolled ends a halt with a new template. A fault that fails a new node's update causes one.
func (r *soakRoll) awaitRolled() {
	testcluster.Eventually(r.t, "the MachineSet has rolled", func() error {
		set := r.set()
		if halted(set) {
			r.t.Log(conditions.Get(set.Status.Conditions, conditions.UpToDate).Message)
			r.halts++
			r.changeTemplate(set)
			set = r.set()
		}
		err := r.rolled(set)
		r.runInstances()
		return err
	})
}

// runInstances boots a host for each new instance, and cuts off those whose instance is gone.
func (r *soakRoll) runInstances() {
	servers := r.cloud.Servers()
	if len(servers) > rollReplicas+rollSurge {
		r.t.Fatalf("the set has more instances than its surge allows: %+v", servers)
	}
	r.nodes = slices.DeleteFunc(r.nodes, func(n *node) bool {
		gone := r.hosts[n.name] != nil && !slices.ContainsFunc(servers, func(s cloudtest.Server) bool { return s.Name == n.name })
		if gone {
			n.machine.CutPower()
		}
		return gone
	})
	for _, server := range servers {
		if r.hosts[server.Name] != nil || server.Status != "ACTIVE" {
			continue
		}
		n := r.furnish(newNode(r.t, server.Name, map[string]string{poolLabel: r.name}))
		r.hosts[n.name], r.nodes = n, append(r.nodes, n)
		r.watch.joins(n)
		must(r.t, n.registerTainted())
		n.edit(func(object *corev1.Node) { object.Spec.ProviderID = server.ProviderID })
		n.machine.PowerOn()
	}
}

// ownerless names what the cloud holds, both before and after a look at the Machines, for none of them.
func (r *soakRoll) ownerless() []string {
	before, machines, after := r.cloud.Leftovers(), machinesIn(r.t, rollNamespace), r.cloud.Leftovers()
	return slices.DeleteFunc(before, func(thing string) bool {
		return !slices.Contains(after, thing) || slices.Contains(r.forgotten, thing) ||
			slices.ContainsFunc(machines, func(m machinev1.Machine) bool { return strings.Contains(thing, m.Name) })
	})
}

func (r *soakRoll) checkLeaks() {
	if leaked := r.ownerless(); len(leaked) > 0 {
		r.t.Fatalf("no Machine is left for %q", leaked)
	}
}

// afterRestore does what is not nodetend's to do. The administrator deletes the instances that are younger than the
// backup, of which the cluster has no record, and replaces the Machines that have come back without their instance.
// Kubernetes marks the Nodes of those.
func (r *soakRoll) afterRestore() {
	r.forgotten = append(r.forgotten, r.ownerless()...)
	for _, server := range r.cloud.Servers() {
		if slices.Contains(r.forgotten, "instance "+server.Name) {
			r.cloud.RemoveServer(server.ProviderID)
		}
	}
	r.runInstances()
	for _, n := range r.hosts {
		if !slices.Contains(r.nodes, n) {
			status := client.RawPatch("application/strategic-merge-patch+json", []byte(`{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`))
			must(r.t, client.IgnoreNotFound(cluster.Client.Status().Patch(r.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name}}, status)))
		}
	}
	r.changeTemplate(r.set())
}

// finish deletes the set's Machines, and checks that nothing is left of them.
func (r *soakRoll) finish() {
	read := r.set()
	set := read.DeepCopy()
	set.Spec.Replicas = new(int32(0))
	must(r.t, cluster.Client.Patch(r.t.Context(), set, client.MergeFrom(read)))
	testcluster.Eventually(r.t, "the set's Machines are gone", func() error {
		if left := machinesIn(r.t, rollNamespace); len(left) > 0 {
			return fmt.Errorf("%s waits for %s", left[0].Name, conditions.Waiting(&left[0]))
		}
		return nil
	})
	r.checkLeaks()
	for name := range r.hosts {
		if err := cluster.Client.Get(r.t.Context(), client.ObjectKey{Name: name}, &corev1.Node{}); err == nil {
			r.t.Errorf("the Node %s is left", name)
		}
	}
}
