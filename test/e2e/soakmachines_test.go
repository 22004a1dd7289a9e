package e2e

import (
	"fmt"
	"slices"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/test/cloudtest"
	"github.com/nodetend/nodetend/test/testcluster"
)

const soakNamespace = "soak"

// soakMachines are Machines on a fake OpenStack, with Nodes and pods, for the soak to delete.
type soakMachines struct {
	t     *testing.T
	cloud *cloudtest.Cloud
	nodes []*node
}

func newSoakMachines(t *testing.T, count int) *soakMachines {
	nodetend(t, "install", "--no-workloads", "--machines")
	usual := controller.args
	restart := func(args []string) {
		controller.stop()
		controller.args = args
		killController(t)
		controller.start()
	}
	d := &soakMachines{t: t, cloud: cloudtest.NewOpenStack(t)}
	restart(append(slices.Clone(usual), "--machines"))
	t.Cleanup(func() { restart(usual) })

	newMachineNamespace(t, soakNamespace, d.cloud)
	for i := range count {
		machine := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: soakNamespace, Name: fmt.Sprint("machine-", i)}}
		machine.Labels, machine.Spec.ProviderSpec.Value = map[string]string{machinev1.MachineClusterIDLabel: "soak"}, d.cloud.Spec(nil)
		must(t, cluster.Client.Create(t.Context(), machine))
	}
	for _, machine := range d.awaitAll("has an instance", func(m machinev1.Machine) bool { return m.Spec.ProviderID != nil }) {
		n := newNode(t, machine.Name, map[string]string{corev1.LabelOSStable: "windows"})
		n.register()
		n.edit(func(object *corev1.Node) { object.Spec.ProviderID = *machine.Spec.ProviderID })
		n.runPod()
		d.nodes = append(d.nodes, n)
	}
	d.awaitAll("has its Node", func(m machinev1.Machine) bool { return m.Status.NodeRef != nil })
	return d
}

// newMachineNamespace makes a namespace with the Secrets that a cloud's Machines name.
func newMachineNamespace(t *testing.T, namespace string, cloud *cloudtest.Cloud) {
	in := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }
	for _, object := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}},
		&corev1.Secret{ObjectMeta: in("credentials"), Data: cloud.Credentials},
		&corev1.Secret{ObjectMeta: in("user-data"), StringData: map[string]string{"userData": "#cloud-config\n"}},
	} {
		must(t, cluster.Client.Create(t.Context(), object))
	}
}

func machinesIn(t *testing.T, namespace string) []machinev1.Machine {
	var list machinev1.MachineList
	must(t, cluster.Client.List(t.Context(), &list, client.InNamespace(namespace)))
	return list.Items
}

func (d *soakMachines) awaitAll(what string, holds func(machinev1.Machine) bool) (all []machinev1.Machine) {
	testcluster.Eventually(d.t, "every Machine "+what, func() error {
		all = machinesIn(d.t, soakNamespace)
		if i := slices.IndexFunc(all, func(m machinev1.Machine) bool { return !holds(m) }); i >= 0 {
			return fmt.Errorf("%s has %+v", all[i].Name, all[i].Status)
		}
		return nil
	})
	return all
}

// deleteOne starts a deletion, and does not wait for it.
func (d *soakMachines) deleteOne() {
	for _, machine := range machinesIn(d.t, soakNamespace) {
		if machine.DeletionTimestamp == nil {
			remove(d.t, &machinev1.Machine{}, soakNamespace, machine.Name)
			return
		}
	}
}

// finish deletes the rest, and checks that nothing is left and that no instance was made twice.
func (d *soakMachines) finish() {
	for range d.nodes {
		d.deleteOne()
	}
	d.awaitAll("is gone", func(machinev1.Machine) bool { return false })
	for _, n := range d.nodes {
		if err := cluster.Client.Get(d.t.Context(), client.ObjectKey{Name: n.name}, &corev1.Node{}); err == nil {
			d.t.Errorf("the Node %s is left", n.name)
		}
	}
	if servers, leftovers := d.cloud.Servers(), d.cloud.Leftovers(); len(servers)+len(leftovers) > 0 || d.cloud.Creates() != len(d.nodes) {
		d.t.Errorf("%d instances were made for %d Machines; left are %v and %v", d.cloud.Creates(), len(d.nodes), servers, leftovers)
	}
}
