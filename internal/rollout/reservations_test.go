package rollout

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

// controlPlane leaves the nodes in their pools, which takes a master pool that does not select them.
func (w *world) controlPlane(names ...string) *world {
	if !w.has("master") {
		w.addPool("master", 0, 1, defaults)
	}
	for _, name := range names {
		w.label(name, controlPlaneRole, "")
	}
	return w
}

// deleteInMidReboot starts a rollout in pool a, and deletes the Node of a-0 while its host is down.
func (w *world) deleteInMidReboot() *simHost {
	h := w.inMidReboot()
	w.deleteNode(h)
	return h
}

func (w *world) inMidReboot() *simHost {
	h := w.host("a-0")
	w.target("a", "reboot")
	for !h.disturbed() {
		if !w.round() {
			w.t.Fatal("a-0 never reboots")
		}
	}
	return h
}

func TestAPlaceInEachBudgetOutlastsItsNodeForABoundedTime(t *testing.T) {
	oneZone := paced(v1alpha1.RolloutPolicy{OneZoneAtATime: true})
	for want, prepare := range map[string]func(*world){
		"another control-plane node is down: ":         func(w *world) { w.addPool("a", 3, 3, defaults).controlPlane("a-0", "a-1", "a-2") },
		"the pool's maxUnavailable (1) is used by ":    func(w *world) { w.addPool("a", 3, 1, defaults) },
		"the cluster's maxUnavailable (1) is used by ": func(w *world) { w.addPool("a", 3, 3, defaults).Limits.MaxUnavailable = new(intstr.FromInt(1)) },
		"one zone at a time: ": func(w *world) {
			w.addPool("a", 3, 3, oneZone).label("a-0", corev1.LabelTopologyZone, "first")
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			prepare(w)
			w.deleteInMidReboot()
			w.settle()
			w.wantWaiting("a-1", want+"a-0 (deleted while it was down; counted until it is back, or 2026-03-02T12:20:00Z)")
			if w.Now = w.Now.Add(19 * time.Minute); w.round() || !w.decision.Wake.Equal(monday.Add(20*time.Minute)) {
				t.Fatalf("something changed early, or the controller wakes at %s", w.decision.Wake)
			}
			w.Now = w.decision.Wake
			w.settle()
			w.wantOn("reboot", "a-1 a-2")
		})
	}
}

func TestAPlaceCarriesOverToTheNodeThatRegistersAgain(t *testing.T) {
	w := newWorld(t).addPool("a", 2, 1, defaults)
	h := w.deleteInMidReboot()
	h.off = true
	w.registerAgain(h)
	w.settle()
	w.wantWaiting("a-1", "is used by a-0")
	h.off = false
	w.settle()
	w.wantOn("reboot", "a-0 a-1")
	if left := w.pool("a").Annotations[protocol.ReservationsKey]; left != "" {
		t.Errorf("%s is left", left)
	}
}

func TestAnInheritedPlaceIsNoneInAPoolThatHasBeenOverfilled(t *testing.T) {
	w := newWorld(t).addPool("a", 1, 1, defaults).addPool("b", 2, 1, defaults)
	h := w.host("a-0")
	h.stuck = true
	w.target("a", "reboot")
	w.deleteMachine(w.host("b-0"))
	w.settle()
	w.deleteNode(h)
	w.label("b-0", "pool", "a")
	w.settle()

	w.registerAgain(h)
	w.decide()
	h.RebootRequired = true
	w.runAgent(h)
	w.settle()
	w.wantWaiting("a-0", "the pool's maxUnavailable (1) is used by")
}

func TestAPlaceOutlastsItsPool(t *testing.T) {
	w := newWorld(t).addPool("a", 1, 1, defaults).addPool("b", 1, 1, defaults).addPool("master", 0, 1, defaults)
	w.Limits.MaxUnavailable = new(intstr.FromInt(1))
	w.deleteInMidReboot()
	w.pool("a").DeletionTimestamp = &metav1.Time{}
	w.target("b", "reboot")
	w.settle()
	if w.wantWaiting("b-0", "a-0 (deleted"); w.has("a") {
		t.Error("the deleted pool is still there")
	}
	if notes := fmt.Sprint(w.decision.Pools[1].Notes); !strings.Contains(notes, "kubectl annotate mcp master "+protocol.ReservationsKey+"-") {
		t.Errorf("the notes are %s", notes)
	}
	delete(w.pool("master").Annotations, protocol.ReservationsKey)
	w.settle()
	w.wantOn("reboot", "b-0")
}

func TestDeletingADeadNodeFreesAWorkersPlaceButNotTheControlPlanes(t *testing.T) {
	for _, controlPlane := range [][]string{nil, {"a-0", "a-1"}} {
		w := newWorld(t).addPool("a", 2, 1, defaults).controlPlane(controlPlane...)
		w.setReady(w.host("a-0"), false)
		w.settle()
		w.deleteNode(w.host("a-0"))
		w.target("a", "reboot")
		w.settle()
		if rebooted := w.host("a-1").reboots > 0; rebooted != (controlPlane == nil) {
			t.Errorf("control plane %v: rebooted is %t", controlPlane, rebooted)
		}
	}
}

func TestAWorkerThatDiedInItsRebootHoldsNoPlaceOnceItsMachineIsGone(t *testing.T) {
	w := newWorld(t).addPool("a", 2, 1, defaults)
	h := w.inMidReboot()
	h.off = true
	w.setReady(h, false)
	w.deleteMachine(h)
	w.decide()
	w.deleteNode(h)
	w.settle()
	w.wantOn("reboot", "a-1")
}

func TestReservationsFitAnAnnotationAndKeepTheControlPlanes(t *testing.T) {
	all := reservations{}
	for i := range 5000 {
		r := Reservation{Node: fmt.Sprintf("%063d", i), ControlPlane: i == 4999}
		all[r.key()] = r
	}
	var kept []Reservation
	if text := all.encode(); len(text) > 128<<10 || json.Unmarshal([]byte(text), &kept) != nil || len(kept) < 1000 || !kept[0].ControlPlane {
		t.Errorf("%d reservations in %d bytes", len(kept), len(text))
	}
}

func TestAMemberOfMasterWithNoRoleLabelIsOfTheControlPlane(t *testing.T) {
	w := newWorld(t).addPool("master", 3, 3, defaults)
	w.target("master", "reboot")
	watch, peak := w.most(cordoned)
	if w.settle(watch); *peak != 1 {
		t.Errorf("%d were down at once", *peak)
	}
}

func TestTheLastPoolStaysForAsLongAsAPlaceCounts(t *testing.T) {
	w := newWorld(t).addPool("a", 2, 1, defaults)
	w.deleteInMidReboot()
	w.pool("a").DeletionTimestamp = &metav1.Time{}
	if w.settle(); !w.has("a") {
		t.Fatal("the record went with the pool")
	}
	w.Now = w.decision.Wake
	if w.settle(); w.has("a") {
		t.Error("the pool is held for good")
	}
}
