package machine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/cli/poolcmd"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/controller/machine/rolling"
	"github.com/nodetend/nodetend/internal/machine/conditions"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/draintest"
	"github.com/nodetend/nodetend/test/manual"
	"github.com/nodetend/nodetend/test/testcluster"
)

// roll is a MachineSet whose nodes have a pool of their own, with one gate. The test plays their kubelets and agents.
type roll struct {
	*world
	set    *machinev1.MachineSet
	policy *v1alpha1.PoolPolicy
	config string
	known  []string
}

func newRoll(t *testing.T, replicas int32) *roll {
	w := onOpenStack(t)
	r := &roll{world: w, config: "rendered-" + w.namespace + "-1", policy: &v1alpha1.PoolPolicy{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}}
	r.policy.Spec.Gates.Units = []string{"app.service"}
	w.create(r.policy)
	w.create(&mcfgv1.MachineConfig{ObjectMeta: metav1.ObjectMeta{Name: r.config}})
	pool := &mcfgv1.MachineConfigPool{ObjectMeta: metav1.ObjectMeta{Name: w.namespace, Annotations: map[string]string{protocol.WithoutWorkerKey: "true"}}}
	pool.Spec.NodeSelector, pool.Spec.Configuration.Name = &metav1.LabelSelector{MatchLabels: map[string]string{"pool": w.namespace}}, r.config
	w.create(pool)
	r.set = w.set(replicas)
	return r
}

// next waits for a Machine that the test has not met, and makes it a configured node.
func (r *roll) next() (*machinev1.Machine, draintest.Site) {
	r.Helper()
	machine := r.appears()
	site := r.join(machine)
	edit(r.world, site.ReadNode(), func(node *corev1.Node) {
		node.Labels["pool"] = r.namespace
		for key, value := range map[string]string{protocol.CurrentConfigKey: r.config, protocol.StateKey: protocol.StateDone, protocol.ReportKey: "{}"} {
			protocol.Annotate(&node.ObjectMeta, key, value)
		}
	})
	r.nodeHas(site, protocol.PoolKey, r.namespace)
	return machine, site
}

func (r *roll) appears() (machine *machinev1.Machine) {
	r.Helper()
	testcluster.Eventually(r, "a new Machine", func() error {
		var list machinev1.MachineList
		must(r.T, cluster.Client.List(r.Context(), &list, client.InNamespace(r.namespace)))
		i := slices.IndexFunc(list.Items, func(m machinev1.Machine) bool { return !slices.Contains(r.known, m.Name) })
		if i < 0 {
			return fmt.Errorf("there are only %v", r.known)
		}
		machine, r.known = &list.Items[i], append(r.known, list.Items[i].Name)
		return nil
	})
	return machine
}

func (r *roll) nodeHas(site draintest.Site, key, value string) {
	r.Helper()
	testcluster.Eventually(r, key+"="+value, func() error {
		if got := site.ReadNode().Annotations; got[key] != value {
			return fmt.Errorf("the node has %v", got)
		}
		return nil
	})
}

func (r *roll) answerGates(site draintest.Site, failing string) {
	r.Helper()
	r.nodeHas(site, protocol.GateRequestKey, r.config)
	edit(r.world, site.ReadNode(), func(node *corev1.Node) {
		node.Annotations[protocol.GateResultKey] = protocol.GateResult{Config: r.config, Failing: failing}.Encode()
	})
}

func (r *roll) setFlavor(flavor string) {
	edit(r.world, r.set, func(s *machinev1.MachineSet) {
		s.Spec.Template.Spec.ProviderSpec.Value = r.cloud.Spec(map[string]any{"flavor": flavor})
	})
}

func (r *roll) annotate(key, value string) {
	edit(r.world, r.set, func(s *machinev1.MachineSet) { protocol.Annotate(&s.ObjectMeta, key, value) })
}

func (r *roll) openWindow(open bool) {
	edit(r.world, r.policy, func(p *v1alpha1.PoolPolicy) {
		if p.Spec.Rollout.Windows = nil; !open {
			day := v1alpha1.Weekday(time.Now().UTC().AddDate(0, 0, 3).Format("Mon"))
			p.Spec.Rollout.Windows = []v1alpha1.Window{{Days: []v1alpha1.Weekday{day}, Start: "02:00", End: "04:00"}}
		}
	})
}

// says waits until the set's annotations, or its condition UpToDate, have the text.
func (r *roll) says(text string) {
	r.Helper()
	testcluster.Eventually(r, "the set says "+text, func() error {
		set := &machinev1.MachineSet{}
		must(r.T, cluster.Client.Get(r.Context(), client.ObjectKeyFromObject(r.set), set))
		c := conditions.Get(set.Status.Conditions, conditions.UpToDate)
		if got := fmt.Sprintf("UpToDate=%s %s: %s %v", c.Status, c.Reason, c.Message, set.Annotations); !strings.Contains(got, text) {
			return fmt.Errorf("it says %s", got)
		}
		return nil
	})
}

func TestAChangedTemplateIsShownAndRollsUnderTheWindowAndTheBudget(t *testing.T) {
	r := newRoll(t, 1)
	old, oldSite := r.next()
	r.says("machine.openshift.io/memoryMb:4096 machine.openshift.io/vCPU:2")
	r.openWindow(false)
	r.setFlavor("large")
	r.says("machine.openshift.io/memoryMb:32768 machine.openshift.io/vCPU:8")
	r.says("Outdated: 1 of 1 Machines differ from the template in flavor")
	r.until(old, "its label", func() bool { return old.Labels[conditions.OutdatedLabel] == "true" })
	r.members(1)

	r.annotate(rolling.StrategyKey, rolling.RollingUpdate)
	successor, site := r.next()
	r.answerGates(site, "it is not active")
	r.says("waiting for Machine " + successor.Name + ": node " + site.Node + ": it is not active")
	r.answerGates(site, "")
	r.says("the next maintenance window")
	r.members(2)
	r.nodeHas(site, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "true")

	// The budget is used up when the window opens, and is free only after it has closed.
	cordon := func(on bool) {
		edit(r.world, site.ReadNode(), func(node *corev1.Node) { node.Spec.Unschedulable = on })
	}
	cordon(true)
	r.nodeHas(site, protocol.GateRequestKey, "")
	r.openWindow(true)
	r.waitsFor(old, "the pool's maxUnavailable")
	r.openWindow(false)
	r.waitsFor(old, "the next maintenance window")
	r.nodeHas(oldSite, protocol.RemovalAnswerKey, "")
	cordon(false)
	r.says("waiting for the deletion of Machine " + old.Name + ": the next maintenance window")
	r.hasServers(2)

	r.openWindow(true)
	r.gone(old)
	r.says("UpToDate=True")
	r.nodeHas(site, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "")
	if r.hasServers(1); r.cloud.Creates() != 2 {
		t.Errorf("%d instances were made", r.cloud.Creates())
	}
}

// shows waits until `nodetend status` says of the set what the manual does.
func (r *roll) shows(sample string) {
	r.Helper()
	testcluster.Eventually(r, "the status", func() error {
		var out, own strings.Builder
		root := &cobra.Command{Use: "nodetend"}
		root.AddCommand(poolcmd.Commands()...)
		root.SetArgs([]string{"status", "--kubeconfig", cluster.Kubeconfig})
		root.SetOut(&out)
		root.SetErr(&out)
		verb.Run(root)
		// Other tests have sets too, and Machines, which are listed last.
		for line := range strings.Lines(out.String()) {
			if !strings.HasPrefix(line, "  ") || strings.Contains(line, r.namespace) {
				own.WriteString(line)
			}
		}
		return manual.LooksLike(own.String(), strings.NewReplacer("nodetend-system", r.namespace, "pool worker", "pool "+r.namespace).Replace(sample)+"\n…")
	})
}

func TestRollingMachinesPageWorks(t *testing.T) {
	r, samples := newRoll(t, 3), manual.Outputs(t, "docs/rolling-machines.md", "nodetend status")
	for range 3 {
		r.next()
	}
	r.openWindow(false)
	r.setFlavor("large")
	r.shows(samples[0])
	r.annotate(rolling.StrategyKey, rolling.RollingUpdate)
	_, site := r.next()
	r.answerGates(site, "")
	r.shows(samples[1])
}

func TestARollingUpdateHaltsAtItsFirstFailureAndGoesBackWithTheTemplate(t *testing.T) {
	r := newRoll(t, 1)
	old, _ := r.next()
	r.openWindow(false)
	r.annotate(rolling.StrategyKey, rolling.RollingUpdate)
	r.setFlavor("lagre")
	mistyped := r.appears()
	r.says(`the update has halted: Machine ` + mistyped.Name + ` has failed: `)
	r.says("nodetend.io/halted:")
	r.delete(mistyped)
	r.gone(mistyped)
	r.says("Halted: 1 of 1 Machines")
	r.members(1)

	r.annotate(protocol.ResumeKey, "true")
	r.says("the update has halted: Machine " + r.appears().Name)

	r.setFlavor("large")
	sick, site := r.next()
	r.answerGates(site, "it is not active")
	r.says(sick.Name + ": node " + site.Node + ": it is not active")
	edit(r.world, r.policy, func(p *v1alpha1.PoolPolicy) { p.Spec.Gates.Timeout = "1s" })
	r.says("halted: Machine " + sick.Name + " has failed its trial: node " + site.Node + ": it is not active")

	r.setFlavor("small")
	r.says("UpToDate=True")
	if left := r.members(1); left[0].Name != old.Name || r.cloud.Creates() != 2 {
		t.Errorf("%s is left, after %d creates", left[0].Name, r.cloud.Creates())
	}
}

func TestASetOfNoMachinesTellsTheAutoscalerTheirSize(t *testing.T) {
	t.Parallel()
	w := newWorld(t, google.Project(""))
	r := &roll{world: w, set: w.set(0)}
	r.says("machine.openshift.io/GPU:0 machine.openshift.io/memoryMb:16384 machine.openshift.io/vCPU:4")
	setType := func(name string) {
		edit(w, r.set, func(s *machinev1.MachineSet) {
			s.Spec.Template.Spec.ProviderSpec.Value = w.cloud.Spec(map[string]any{"machineType": name})
		})
	}
	setType("a2-highgpu-1g")
	r.says("capacity.cluster-autoscaler.kubernetes.io/gpu-count:1")
	setType("t2a-standard-4")
	r.says("capacity.cluster-autoscaler.kubernetes.io/labels:kubernetes.io/arch=arm64")
	setType("none")
	w.event(r.set.Name, "CapacityUnknown", "none")
}
