package rollout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Reservation is a node's place in the budgets, as a pool records it. Deleting a Node does not bring its machine
// back up, so the record is stored before the Node gets its claim, and counts for a while after the Node is gone.
type Reservation struct {
	Node         string    `json:"node"`
	UID          types.UID `json:"uid,omitempty"`
	Pool         string    `json:"pool,omitempty"`
	Zone         string    `json:"zone,omitempty"`
	ControlPlane bool      `json:"controlPlane,omitempty"`
	// Disrupted is set when it was nodetend that took the node down.
	Disrupted bool `json:"disrupted,omitempty"`
	// Until is set once the Node is gone, and is when the place is freed at the latest.
	Until time.Time `json:"until,omitzero"`
}

type nodeKey struct {
	name string
	uid  types.UID
}

func (r Reservation) key() nodeKey { return nodeKey{r.Node, r.UID} }
func (n *Node) key() nodeKey       { return nodeKey{n.Name, n.Object.UID} }

type reservations map[nodeKey]Reservation

// readReservations takes a damaged record for an absent one.
func readReservations(pool *mcfgv1.MachineConfigPool) reservations {
	var list []Reservation
	if json.Unmarshal([]byte(pool.Annotations[protocol.ReservationsKey]), &list) != nil {
		list = nil
	}
	all := reservations{}
	for _, r := range list {
		all[r.key()] = r
	}
	return all
}

// sorted puts first those that matter most: the control plane's, and then those of deleted Nodes.
func (all reservations) sorted() []Reservation {
	return slices.SortedFunc(maps.Values(all), func(a, b Reservation) int {
		return cmp.Or(lastIf(!a.ControlPlane, !b.ControlPlane), lastIf(a.Until.IsZero(), b.Until.IsZero()), cmp.Compare(a.Node, b.Node), cmp.Compare(a.UID, b.UID))
	})
}

func (all reservations) encode() string {
	// mostBytes is half of what an object's annotations may hold. A write that failed for its size would stop the pool.
	const mostBytes = 128 << 10
	for list := all.sorted(); len(list) > 0; {
		text, _ := json.Marshal(list) // Strings, booleans and a time always encode.
		if len(text) <= mostBytes {
			return string(text)
		}
		list = list[:len(list)*mostBytes/len(text)]
	}
	return ""
}

// findDeparted reads the pools' reservations, and gives a stand-in for each deleted Node whose place still counts.
func (d *decider) findDeparted() {
	d.reserved = reservations{}
	for _, step := range d.Decision.Pools {
		p := d.pools[step.Pool.Name]
		p.stored = readReservations(p.Pool)
		for key, r := range p.stored {
			if other, twice := d.reserved[key]; !twice || r.Until.After(other.Until) {
				d.reserved[key] = r
			}
		}
	}
	requested := d.addRequests()
	for _, r := range d.reserved.sorted() {
		n := d.node(r.Node)
		// A Node that has lost its annotations has lost its claim with them.
		if n != nil && n.Object.UID == r.UID && r.Until.IsZero() && (n.Marks.Pool != "" || r.Pool == "") {
			continue
		}
		if r.Until.IsZero() {
			r.Until = d.expiry(r)
		}
		if !r.Until.After(d.Now) || (n != nil && n.recovered(r) && !requested[r.key()]) {
			continue
		}
		d.wakeAt(r.Until)
		standIn := &Node{Object: &corev1.Node{}, Name: r.Node, Zone: r.Zone, ControlPlane: r.ControlPlane, reservation: &r}
		d.departed = append(d.departed, standIn)
		if p := d.keeperOf(r); p != nil {
			p.Notes = append(p.Notes, fmt.Sprintf("node %s (%s) uses the budgets; if it is safe to go on, run: kubectl annotate mcp %s %s-",
				r.Node, standIn.whyDown(standIn.Marks), p.Pool.Name, protocol.ReservationsKey))
		}
	}
}

func (d *decider) node(name string) *Node {
	if s := d.step(name); s != nil {
		return s.Node
	}
	return nil
}

func (d *decider) step(name string) *NodeStep {
	i, found := slices.BinarySearchFunc(d.Decision.Nodes, name, func(s *NodeStep, name string) int { return cmp.Compare(s.Node.Name, name) })
	if !found {
		return nil
	}
	return d.Decision.Nodes[i]
}

// recovered reports whether a Node that has registered again shows that the disruption of its predecessor is over.
// Its kubelet is Ready before its agent has said whether the update is still on trial.
func (n *Node) recovered(r Reservation) bool {
	idle := n.Reported && n.State != protocol.StateWorking && !n.Report.Phase.Begun() && n.Report.Request.ID == ""
	return n.Unhealthy == "" && (idle || !r.Disrupted)
}

// expiry allows for the host's guard to wait once for the update, and for as long again to come back from the revert.
func (d *decider) expiry(r Reservation) time.Time {
	var spec v1alpha1.PoolPolicySpec
	if policy := membership.PolicyOf(r.Pool, d.Policies); policy != nil {
		spec = policy.Spec
	}
	return stamp(d.Now.Add(2 * spec.ConfirmWithin()))
}

// keeperOf gives the pool that records a reservation. All of the control plane's are on one. If every pool is being
// deleted, one of them stays for as long as a disruption counts. It is nil if there is no such pool.
func (d *decider) keeperOf(r Reservation) *pool {
	names := []string{r.Pool, membership.Master}
	if r.ControlPlane {
		names = names[1:]
	}
	for _, step := range d.Decision.Pools {
		names = append(names, step.Pool.Name)
	}
	for _, name := range names {
		if p := d.pools[name]; p != nil && p.Pool.DeletionTimestamp == nil {
			return p
		}
	}
	if len(d.Decision.Pools) > 0 && (r.Disrupted || !r.Until.IsZero()) {
		return d.pools[d.Decision.Pools[0].Pool.Name]
	}
	return nil
}

// reservation is the place that should outlast this Node, if it has one. A worker that is down by no doing of nodetend's,
// or whose Machine is going, is not awaited. A control-plane node is: etcd still counts on its member.
func (s *NodeStep) reservation() (Reservation, bool) {
	n := s.Node
	claimed := n.takenDown() || s.Marks.Order.Claim.UsesBudgets()
	leaving := s.Marks.Removal.Granted
	r := Reservation{Node: n.Name, UID: n.Object.UID, Pool: s.Marks.Pool, Zone: n.Zone, ControlPlane: n.ControlPlane, Disrupted: claimed || leaving}
	if n.ControlPlane {
		return r, r.Disrupted || n.down()
	}
	return r, claimed && !leaving
}

// recordReservations gives each pool the reservations to store. One that moves to another pool, as when its own is
// deleted, stays on the first until it has been seen on the second.
func (d *decider) recordReservations() {
	wanted := reservations{}
	for _, n := range d.departed {
		wanted[n.reservation.key()] = *n.reservation
	}
	for _, s := range d.Decision.Nodes {
		if r, holds := s.reservation(); holds {
			if _, wiped := wanted[r.key()]; !wiped || r.Disrupted {
				wanted[r.key()] = r
			}
			if keeper := d.keeperOf(r); keeper != nil {
				s.ReservedOn = keeper.Pool.Name
			}
		}
	}
	for _, step := range d.Decision.Pools {
		p, kept := d.pools[step.Pool.Name], reservations{}
		for key, r := range wanted {
			keeper := d.keeperOf(r)
			if _, has := p.stored[key]; keeper == p || (has && keeper != nil && keeper.stored[key].Node == "") {
				kept[key] = r
			}
		}
		p.reservations = kept.encode()
	}
}
