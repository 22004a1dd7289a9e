package rollout

import (
	"fmt"
	"math"
	"slices"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// nodeSet holds nodes by name, so that a deleted Node and the one that registers in its stead count once.
type nodeSet map[string]*Node

// budget is a limit and the nodes that use it.
type budget struct {
	name  string
	limit int
	users nodeSet
	// returning counts the users that the rollout will bring back.
	returning int
	// description caches that of a full budget, which every waiting node asks for.
	description string
	describe    func(set nodeSet, except string) string
}

func (d *decider) newBudget(name string, limit int) *budget {
	return &budget{name: name, limit: limit, users: nodeSet{}, describe: d.describeDown}
}

// admits reports whether n may use the budget. A node that uses it already costs nothing more.
func (b *budget) admits(n *Node) bool { return b.users[n.Name] != nil || len(b.users) < b.limit }

func (b *budget) take(n *Node) {
	if b.users[n.Name] != nil {
		return
	}
	b.users[n.Name], b.description = n, ""
	if !n.down() || n.claimed() {
		b.returning++
	}
}

// full says who uses the budget.
func (b *budget) full() string {
	if b.description == "" {
		b.description = fmt.Sprintf("%s (%d) is used by %s", b.name, b.limit, b.describe(b.users, ""))
	}
	return b.description
}

// stuck reports whether the budget is used up by nodes that the rollout will not bring back.
func (b *budget) stuck() bool { return b.returning == 0 }

// describeDown names the first few nodes of a set, leaving one out, and why each is down. It goes by what has been
// decided for each, as that node's own phase does.
func (d *decider) describeDown(set nodeSet, except string) string {
	var names []string
	for name, n := range set {
		next := n.Marks
		if s := d.step(name); s != nil {
			next = s.Marks
		}
		if name != except {
			names = append(names, name+" ("+n.whyDown(next)+")")
		}
	}
	slices.Sort(names)
	return protocol.FirstFew(names, 3, ", ")
}

// budgets are the limits that span pools.
type budgets struct {
	// cluster counts the nodes that are down. claims counts those that nodetend took down, or would keep
	// down if they came back, and so bounds disruption even among nodes that are down already.
	cluster, claims *budget
	controlPlane    nodeSet
	// disrupted holds the nodes that nodetend itself has taken down, by zone.
	disrupted map[string]*Node
	describe  func(set nodeSet, except string) string
}

func (d *decider) tally() *budgets {
	limit := math.MaxInt
	if d.Limits.MaxUnavailable != nil {
		limit, _ = Size(d.Limits.MaxUnavailable, len(d.Cluster.Nodes)) // The schema admits no other form, and Frozen sees to 0.
	}
	b := &budgets{
		cluster:      d.newBudget("the cluster's maxUnavailable", limit),
		claims:       d.newBudget("the cluster's maxUnavailable", limit),
		controlPlane: nodeSet{},
		disrupted:    map[string]*Node{},
		describe:     d.describeDown,
	}
	for _, s := range d.Decision.Nodes {
		b.observe(s.Node)
	}
	for _, n := range d.departed {
		b.observe(n)
	}
	return b
}

func (b *budgets) observe(n *Node) {
	switch {
	case n.disrupted():
		b.disrupt(n)
	case n.down():
		b.count(n)
	}
}

func (b *budgets) count(n *Node) {
	b.cluster.take(n)
	if n.ControlPlane {
		b.controlPlane[n.Name] = n
	}
}

func (b *budgets) disrupt(n *Node) {
	b.count(n)
	b.claims.take(n)
	if b.disrupted[n.Zone] == nil {
		b.disrupted[n.Zone] = n
	}
}

// refuses says why the cluster's limits do not let n go down now, if they do not.
func (b *budgets) refuses(n *Node) string {
	if why := b.controlPlaneRefuses(n); why != "" {
		return why
	}
	for _, limit := range []*budget{b.cluster, b.claims} {
		if !limit.admits(n) {
			return limit.full()
		}
	}
	return ""
}

const anotherControlPlaneNode = "another control-plane node is down: "

func (b *budgets) controlPlaneRefuses(n *Node) string {
	if !n.ControlPlane {
		return ""
	}
	if others := b.describe(b.controlPlane, n.Name); others != "" {
		return anotherControlPlaneNode + others
	}
	return ""
}

// otherZone names a node in another zone than n's, if the set has one.
func otherZone(zones map[string]*Node, n *Node) string {
	var first *Node
	for zone, other := range zones {
		if zone != n.Zone && other.Name != n.Name && (first == nil || other.Name < first.Name) {
			first = other
		}
	}
	if first == nil {
		return ""
	}
	name := first.Name
	if first.reservation != nil {
		name += " (" + first.whyDown(first.Marks) + ")"
	}
	return fmt.Sprintf("one zone at a time: %s in zone %q is not done", name, first.Zone)
}

// refusesDisruption says why the budgets of the pool and the cluster do not let a member go down now, if they do not.
func (p *pool) refusesDisruption(n *Node) (why string, blocked bool) {
	for _, b := range []*budget{p.down, p.claims} {
		if !b.admits(n) {
			return b.full(), b.stuck()
		}
	}
	// A Node that has registered again inherits its predecessor's place, unless nodes from another pool have overfilled this one since.
	if user := p.claims.users[n.Name]; user != nil && user.reservation != nil && len(p.claims.users) > p.claims.limit {
		return p.claims.full(), p.claims.stuck()
	}
	if why := p.budgets.refuses(n); why != "" {
		return why, true
	}
	if p.Policy.Rollout.OneZoneAtATime {
		return otherZone(p.budgets.disrupted, n), false
	}
	return "", false
}

// occupy gives a node that nodetend takes down its place in the pool's budgets.
func (p *pool) occupy(n *Node) {
	p.down.take(n)
	p.busy.take(n)
	p.claims.take(n)
}
