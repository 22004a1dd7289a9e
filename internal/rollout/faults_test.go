package rollout

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/internal/rollout/update"
)

var seeds = flag.Uint64("seeds", 40, "how many random clusters the property test tries")

// storm is a world in which things go wrong at random. Its steps last under the 20 minutes for which a deleted Node counts.
type storm struct {
	*world
	random *rand.Rand
	// designed are the pools as their owner meant them.
	designed []mcfgv1.MachineConfigPool
	// reshaped is set in the runs in which pools are deleted and selectors changed.
	reshaped bool
	// happened counts each kind of event, over all seeds.
	happened map[string]int
}

func TestBudgetsHoldAndPoolsFinishUnderFaults(t *testing.T) {
	happened, ran := map[string]int{}, 0
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			ran++
			w := newStorm(t, seed, happened)
			for range 600 {
				w.step()
				w.checkBudgets()
			}
			w.heal()
			for range 2*len(w.hosts) + 4 {
				w.settle(w.checkBudgets)
				w.confirmMoves()
				w.promoteAll()
				w.Now = w.Now.Add(time.Hour)
				for _, h := range w.hosts {
					h.missed = false
					w.runMachine(h)
				}
			}
			w.settle(w.checkBudgets)
			w.checkFinished()
		})
	}
	for _, kind := range []string{"reboot", "Node deleted while down", "Machine deleted", "pool deleted", "selector changed", "agent restarted", "node relabelled",
		"reboot asked", "node held", "node joined", "agent stopped", "kured", "promoted"} {
		if happened[kind] < ran/4 {
			t.Errorf("%q happened only %d times in %d runs", kind, happened[kind], ran)
		}
	}
	t.Log(happened)
}

func newStorm(t *testing.T, seed uint64, happened map[string]int) *storm {
	w := &storm{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 1)), reshaped: seed%2 == 1, happened: happened}
	random, names := w.random, []string{membership.Master, membership.Worker, "a"}
	if random.IntN(2) == 0 {
		w.Limits.MaxUnavailable = new(intstr.FromInt(1 + random.IntN(3)))
	}
	for _, name := range names {
		var policy v1alpha1.PoolPolicySpec
		policy.Rollout.OneZoneAtATime = random.IntN(3) == 0
		if random.IntN(3) == 0 {
			policy.Rollout.Canary = &v1alpha1.Canary{Nodes: 1 + random.Int32N(2), Soak: "30s"}
			if random.IntN(2) == 0 {
				policy.Rollout.Canary.Promotion = v1alpha1.PromotionManual
			}
		}
		policy.Rollout.StartupTaint = random.IntN(2) == 0
		if random.IntN(2) == 0 {
			policy.Rollout.MaxUnavailableWithoutDrain = new(intstr.FromInt(4))
		}
		w.addPool(name, 1+random.IntN(4), 1+random.IntN(3), policy)
	}
	for _, h := range w.hosts {
		name := h.node().Name
		w.label(name, "node-role.kubernetes.io/worker", "")
		w.label(name, corev1.LabelTopologyZone, fmt.Sprint("zone-", random.IntN(2)))
		if h.node().Labels["pool"] == membership.Master {
			w.label(name, controlPlaneRole, "")
		}
		h.floor = len(h.versions) - 1
	}
	for _, name := range names {
		if name != "a" {
			w.pool(name).Spec.NodeSelector.MatchLabels = map[string]string{"node-role.kubernetes.io/" + name: ""}
		}
		w.target(name, renderedName(name, "first-reboot"))
		w.designed = append(w.designed, *w.pool(name).DeepCopy())
	}
	if random.IntN(3) == 0 {
		w.Policies[1].Spec.Rollout.Follow = &v1alpha1.Follow{Pool: "a", After: "20s"}
	}
	w.beforeWrite = w.checkWrite
	return w
}

func renderedName(pool, kind string) string {
	return "rendered-" + pool + "-" + kind + strings.Repeat("_", 32-len(kind))
}

func (w *storm) step() {
	w.schedulePods()
	random := w.random
	w.Now = w.Now.Add(time.Duration(random.IntN(3000)) * time.Millisecond)
	h := w.hosts[random.IntN(len(w.hosts))]
	switch dice := random.IntN(222); {
	case dice < 60:
		w.runController(func(versions int) int { return random.IntN(versions) * random.IntN(2) }, func() bool { return random.IntN(8) > 0 })
	case dice < 66:
		w.troublePool(w.designed[random.IntN(len(w.designed))])
	case gone(h.node()):
		if !h.terminated && dice < 75 {
			w.registerAgain(h)
		}
	case dice >= 210:
		w.troubleFromOutside(h)
	case dice < 80:
		w.troubleHost(h)
	case dice < 166:
		w.runAgent(h)
	case dice < 191:
		w.runDrain(h)
		w.runMachine(h)
	case dice < 195:
		w.setReady(h, random.IntN(4) > 0)
	case dice < 197 && claimed(h) && !h.annotations().Order.Claim.Drained:
		w.editOrder(h, func(o *protocol.Order) { o.Claim.Expired = true })
	case dice < 198 && !claimed(h) && !cordoned(h) && !ReadNode(h.node()).removing(): // A cordon without its record is someone else's.
		h.edit(func(n *corev1.Node) { clear(n.Annotations) })
	case dice < 199:
		w.ContactSince = w.Now
	case dice < 200:
		w.deleteMachine(h)
	case dice < 201 || claimed(h):
		w.loseNode(h)
	}
}

func (w *storm) troubleHost(h *simHost) {
	switch w.random.IntN(8) {
	case 0, 1:
		w.happened["agent restarted"]++
		h.memory = update.Memory{}
	case 2:
		h.Boot, h.memory = h.Boot+"+", update.Memory{}
		h.Owed = nil
	case 3:
		w.happened["node relabelled"]++
		w.label(h.node().Name, factLabel, []string{"plain", "restart", "reboot"}[w.random.IntN(3)])
	case 4:
		h.RebootRequired = true
	default:
		h.downloads = w.random.IntN(4)
	}
}

func (w *storm) loseNode(h *simHost) {
	// A worker whose Machine is being deleted is not coming back, and is not missed.
	h.terminated = ReadNode(h.node()).removing()
	if h.missed = w.takenDown(h) && !h.unrecorded && (isControlPlane(h) || !h.terminated); h.missed {
		w.happened["Node deleted while down"]++
	}
	if h.terminated {
		h.Update = nil
	}
	w.deleteNode(h)
}

func (w *storm) troublePool(designed mcfgv1.MachineConfigPool) {
	random, name := w.random, designed.Name
	if !w.has(name) {
		w.Pools = append(slices.Clone(w.Pools), *designed.DeepCopy())
		return
	}
	switch pool, dice := w.pool(name), random.IntN(8); {
	case dice < 2:
		kinds := []string{"plain", "restart", "reboot", "bad", "bad-reboot"}
		w.target(name, renderedName(name, fmt.Sprint(kinds[random.IntN(len(kinds))], random.IntN(2))))
	case dice < 4:
		pool.Spec.Paused = random.IntN(4) == 0
		w.Limits.Paused = random.IntN(6) == 0
	case dice < 6:
		pool.Annotations[protocol.ResumeKey] = "now"
		w.promoteAll()
		w.happened["move confirmed"] += w.confirmMoves()
	case !w.reshaped:
	case dice < 7:
		w.happened["pool deleted"]++
		pool.DeletionTimestamp = new(metav1.NewTime(w.Now))
	default:
		w.happened["selector changed"]++
		pool.Spec.NodeSelector = []*metav1.LabelSelector{
			designed.Spec.NodeSelector, {MatchLabels: map[string]string{"pool": "typo"}}, {MatchLabels: map[string]string{corev1.LabelTopologyZone: "zone-0"}},
		}[random.IntN(3)].DeepCopy()
	}
}

// runMachine takes a deletion that has its turn one step on: it drains the node, and then ends it.
func (w *storm) runMachine(h *simHost) {
	switch {
	case !leaving(h):
	case ReadNode(h.node()).Drain.Owner != drain.Deletion:
		h.edit(func(n *corev1.Node) { drain.Begin(n, drain.Deletion, w.Now) })
	case !isControlPlane(h) || RefusesTermination(w.Cluster, h.node().Name) == "":
		w.happened["Machine deleted"]++
		w.loseNode(h)
	}
}

// heal ends every fault, and gives each pool a good config.
func (w *storm) heal() {
	w.Limits.Paused = false
	for _, designed := range w.designed {
		if !w.has(designed.Name) {
			w.Pools = append(slices.Clone(w.Pools), *designed.DeepCopy())
		}
		pool := w.pool(designed.Name)
		pool.Spec.Paused, pool.DeletionTimestamp, pool.Spec.NodeSelector = false, nil, designed.Spec.NodeSelector
		pool.Spec.Configuration.Name = strings.ReplaceAll(pool.Spec.Configuration.Name, "bad", "fix")
	}
	for _, h := range w.hosts {
		if gone(h.node()) && !h.terminated {
			w.registerAgain(h)
		}
		w.setReady(h, true)
		h.off = false
		h.edit(func(n *corev1.Node) { delete(n.Annotations, kuredRebootKey) })
	}
}

func (w *storm) checkFinished() {
	for _, pool := range w.Pools {
		w.wantCondition(pool.Name, mcfgv1.MachineConfigPoolUpdated, true, "")
		if left := pool.Annotations[protocol.ReservationsKey]; left != "" {
			w.t.Errorf("pool %s still has the reservations %s", pool.Name, left)
		}
	}
	for _, h := range w.hosts {
		w.happened["reboot"] += h.reboots
		if node := h.node(); !h.terminated &&
			(claimed(h) || cordoned(h) || len(node.Spec.Taints) > 0 || h.Update != nil || w.leftMarked(h) || h.evaluated != node.Labels[factLabel] || h.Current != w.pool(node.Labels["pool"]).Spec.Configuration.Name) {
			w.t.Errorf("%s is left on %s with %v and %v", node.Name, h.Current, node.Spec, node.Annotations)
		}
	}
}

func isControlPlane(h *simHost) bool { return membership.ControlPlane(h.node().Labels) }

// takenDown looks at what is true of a host, and not at what the controller believes. A dead one's deletion takes nothing down.
func (w *storm) takenDown(h *simHost) bool {
	if h.empty && (!leaving(h) || h.wasDead) {
		return false // It serves nobody.
	}
	return h.disturbed() || h.missed || claimed(h) || (leaving(h) && !h.wasDead) || (cordoned(h) && !leaving(h))
}

// checkBudgets holds after every step. A change of pools can bring two nodes that are down into one, so where
// pools change, checkWrite stands in for the pools' part.
func (w *storm) checkBudgets() {
	w.t.Helper()
	down := slices.DeleteFunc(slices.Clone(w.hosts), func(h *simHost) bool { return !w.takenDown(h) })
	controlPlane := len(slices.DeleteFunc(slices.Clone(down), func(h *simHost) bool { return !isControlPlane(h) }))
	if limit := w.Limits.MaxUnavailable; controlPlane > 1 || (limit != nil && len(down) > limit.IntValue()) {
		w.t.Fatalf("%s are down, %d of them control-plane nodes; the cluster's limit is %v", w.names(w.takenDown), controlPlane, limit)
	}
	if !w.reshaped {
		for _, pool := range w.Pools {
			w.checkPool(pool.Name, slices.DeleteFunc(slices.Clone(down), func(h *simHost) bool { return h.node().Labels["pool"] != pool.Name }))
		}
	}
}

func (w *storm) checkPool(name string, down []*simHost) {
	w.t.Helper()
	if limit := w.pool(name).Spec.MaxUnavailable; len(down) > limit.IntValue() {
		w.t.Fatalf("pool %s has %d nodes down, and may have %s", name, len(down), limit)
	}
	zones := map[string]bool{}
	for _, h := range down {
		zones[h.node().Labels[corev1.LabelTopologyZone]] = true
	}
	if membership.PolicyOf(name, w.Policies).Spec.Rollout.OneZoneAtATime && len(zones) > 1 {
		w.t.Fatalf("pool %s is down in the zones %v", name, zones)
	}
}

// checkWrite holds at the moment at which the controller gives a node a config, a claim or its turn to be deleted.
func (w *storm) checkWrite(h *simHost, step *NodeStep) {
	was, is, name := step.Node.Marks, step.Marks, step.Node.Name
	if isControlPlane(h) && is.Desired != "" && is.Desired != "old" && !strings.HasPrefix(is.Desired, "rendered-master-") {
		w.t.Fatalf("the control-plane node %s is given %s", name, is.Desired)
	}
	w.checkNewOrder(h, step)
	removed := is.Removal.Granted && !was.Removal.Granted
	if !removed && (is.Order.Claim.Request == "" || was.Order.Claim.Request != "") {
		return
	}
	h.unrecorded = len(w.Pools) == 0
	if w.Limits.Paused {
		w.t.Fatalf("%s is taken down in a paused cluster", name)
	}
	if h.wasDead = removed && step.Node.Unhealthy != ""; h.wasDead {
		w.checkQuorum(h)
		return
	}
	if is.Pool == "" || w.takenDown(h) || is.Order.Claim.Joining {
		return
	}
	down := []*simHost{h}
	for _, other := range w.decision.Nodes {
		if o := w.host(other.Node.Name); other.Marks.Pool == is.Pool && ((claimed(o) && !o.empty) || (leaving(o) && !o.wasDead)) {
			down = append(down, o)
		}
	}
	w.checkPool(is.Pool, down)
}

// checkQuorum knows that two control-plane machines can be spared only where three others are left.
func (w *storm) checkQuorum(dead *simHost) {
	stopped, left := 0, 0
	for _, h := range w.hosts {
		switch {
		case h == dead || !isControlPlane(h):
		case h.annotations().Grant.Allows() > 0 || leaving(h):
			stopped++
		default:
			left++
		}
	}
	if isControlPlane(dead) && stopped > 0 && left < 3 {
		w.t.Fatalf("%s may be deleted while %d other control-plane nodes are stopped, and %d are left", dead.node().Name, stopped, left)
	}
}
