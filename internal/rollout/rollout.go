// Package rollout decides the next step for every node and pool of a cluster, from values alone.
// The controller acts on the decision; status, the preview and the dashboard only show it.
//
// A node passes two thresholds. It is targeted, under the budget for changes that need no drain;
// its agent then compares the config with the disk. If that calls for disruption, the agent asks,
// and the node claims a place in the disruption budgets, is drained, and gets its grant.
//
// Budgets count what was observed plus what this decision adds, never what it frees. So they hold
// whichever of the decision's writes succeed, provided that pools are written before their nodes.
package rollout

import (
	"slices"
	"strings"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Cluster is all that a decision rests on.
type Cluster struct {
	Pools    []mcfgv1.MachineConfigPool
	Policies []v1alpha1.PoolPolicy
	Limits   v1alpha1.ClusterPolicySpec
	Nodes    []*Node
	Now      time.Time
	// ContactSince is when the controller last gained or regained the API server.
	ContactSince time.Time
	// Lost is the result of FindLost.
	Lost map[string]bool
	// Vacant has those of the nodes that NeedsVacancy picks which were just seen to have no workload.
	Vacant map[string]bool
	// FileSources tell of changes that have yet to become MachineConfigs. They bear only on the pools' conditions.
	FileSources []v1alpha1.FileSource
	// OpenShift places nodes in pools as the Machine Config Operator does.
	OpenShift bool

	// LimitsUnknown says why the owner's limits cannot be known, if they cannot. Nothing then begins.
	LimitsUnknown string
}

// Decision is how pools and nodes should stand next. Both lists are sorted by name.
type Decision struct {
	Pools []*PoolStep
	Nodes []*NodeStep
	// Wake is when time alone may change the decision. It is zero if it cannot.
	Wake time.Time
}

// NodeStep is the next state of one node.
type NodeStep struct {
	Node  *Node
	Place membership.Result
	// Marks is what the controller's part of the Node should become.
	Marks Marks
	Phase Phase
	// Waiting says what the node waits for. It holds no ticking counters, since it is stored.
	Waiting string
	Reason  WaitReason
	// Blocked is set when that wait will not end through the rollout's own progress.
	Blocked bool
	// ReservedOn is the pool that records the node's place in the budgets, and so must be stored before the node is.
	ReservedOn string
	// Move is set while the node is kept in a pool that a change of nodeSelector would take it from.
	Move *Move
}

// Phase is a node's state in a word.
type Phase string

// The phases of a node.
const (
	Updated    Phase = "Updated"
	Pending    Phase = "Pending"
	Preparing  Phase = "Preparing"
	Updating   Phase = "Updating"
	Draining   Phase = "Draining"
	Restarting Phase = "Restarting"
	Rebooting  Phase = "Rebooting"
	Verifying  Phase = "Verifying"
	Degraded   Phase = "Degraded"
	Held       Phase = "Held"
	Exempt     Phase = "Exempt"
	Observing  Phase = "Observing"
	Removing   Phase = "Removing"
	Unmanaged  Phase = "Unmanaged"
)

// PoolStep is the next state of one pool.
type PoolStep struct {
	Pool   *mcfgv1.MachineConfigPool
	Policy v1alpha1.PoolPolicySpec
	// PolicyName is that of the PoolPolicy which governs the pool, if one does.
	PolicyName string
	// Members are in the order in which they are updated.
	Members []*NodeStep
	Status  mcfgv1.MachineConfigPoolStatus
	// Joining is the config that new nodes get. LastGood and Previous are the latest two that all nodes in service have run.
	Joining, LastGood, Previous string
	// Faults are those of the pool's own spec and policy.
	Faults []string
	// SourceFaults are those of the FileSources that it is to have. Its rollouts go on without their changes.
	SourceFaults []string
	// Notes are what the owner should know, though it may hold nothing up.
	Notes []string
	// Resumed is set once a request to resume has been carried out and can be removed.
	Resumed bool
	// Hold is set while the pool needs its finalizer.
	Hold bool
	// Moves are the held moves that the pool causes, or whose nodes it has.
	Moves []*Move
	// Promotion is set while the target waits for approval, or for the pool that this one follows.
	Promotion *Promotion

	reservations, firstSelector string
	age                         targetAge
	// confirmedMoves are the confirmations that some node has yet to use. The others are removed.
	confirmedMoves []string
}

// Annotate puts the step's annotations on the pool's metadata.
func (s *PoolStep) Annotate(meta *metav1.ObjectMeta) {
	protocol.Annotate(meta, protocol.JoiningConfigKey, s.Joining)
	protocol.Annotate(meta, protocol.LastGoodConfigKey, s.LastGood)
	protocol.Annotate(meta, protocol.PreviousConfigKey, s.Previous)
	protocol.Annotate(meta, protocol.GoodConfigsKey, strings.Join(goodConfigs(meta.Annotations), " "))
	protocol.Annotate(meta, protocol.ReservationsKey, s.reservations)
	protocol.Annotate(meta, protocol.TargetAgeKey, s.age.encode())
	protocol.Annotate(meta, protocol.FirstSelectorKey, s.firstSelector)
	protocol.Annotate(meta, protocol.ConfirmedMovesKey, strings.Join(slices.Compact(slices.Sorted(slices.Values(s.confirmedMoves))), " "))
	if s.Resumed {
		delete(meta.Annotations, protocol.ResumeKey)
	}
}

// Own reports whether nodetend's controller has taken up any of these pools.
func Own(pools []mcfgv1.MachineConfigPool) bool {
	return slices.ContainsFunc(pools, func(pool mcfgv1.MachineConfigPool) bool {
		return slices.Contains(pool.Finalizers, protocol.PoolFinalizer)
	})
}

// Foreign reports whether another operator runs these pools: they have targets, and nodetend has touched none.
func Foreign(pools []mcfgv1.MachineConfigPool) bool {
	return !Own(pools) && slices.ContainsFunc(pools, func(pool mcfgv1.MachineConfigPool) bool { return pool.Spec.Configuration.Name != "" })
}

// Decide works out the next step. It does not change its input.
func Decide(c Cluster) *Decision {
	d := newDecider(c)
	d.budgets = d.tally()
	for _, p := range d.pools {
		p.countDown()
	}
	for _, s := range d.Decision.Nodes {
		d.answerRemoval(s)
	}
	for _, step := range d.Decision.Pools {
		d.pools[step.Pool.Name].decide()
	}
	for _, s := range d.Decision.Nodes {
		if d.pools[s.Marks.Pool] == nil {
			s.releaseUnmanaged(c.Now, d.pools[membership.Worker])
		}
		s.clearServedReboot()
		s.keepCordonForKured()
		d.guardAgainstScaleDown(s)
	}
	d.recordReservations()
	for _, step := range d.Decision.Pools {
		step.Hold = step.Pool.DeletionTimestamp == nil || step.reservations != "" || d.stillUses(step.Pool.Name)
	}
	return d.Decision
}

type decider struct {
	Cluster
	*Decision
	pools   map[string]*pool
	budgets *budgets
	// reserved are the reservations that the pools have stored, and departed stand in for the deleted Nodes among them.
	reserved reservations
	departed []*Node
	// moves are keyed by From, To and Cause.
	moves map[[3]string]*Move
}

func newDecider(c Cluster) *decider {
	d := &decider{Cluster: c, Decision: &Decision{}, pools: map[string]*pool{}, moves: map[[3]string]*Move{}}
	d.place()
	d.findDeparted()
	return d
}

// place puts every node into its pool.
func (d *decider) place() {
	for i := range d.Cluster.Pools {
		p := &pool{decider: d, PoolStep: &PoolStep{Pool: &d.Cluster.Pools[i]}}
		d.pools[p.Pool.Name], p.firstSelector = p, p.findFirstSelector()
		d.Decision.Pools = append(d.Decision.Pools, p.PoolStep)
		if policy := membership.PolicyOf(p.Pool.Name, d.Policies); policy != nil {
			p.Policy, p.PolicyName, p.policyCreated = policy.Spec, policy.Name, policy.CreationTimestamp.Time
			if why := protocol.Undecodable(policy); why != "" {
				p.undecodable = "PoolPolicy " + policy.Name + ": " + why
			}
		}
		if why := protocol.Undecodable(p.Pool); why != "" {
			p.undecodable = "MachineConfigPool " + p.Pool.Name + ": " + why
		}
	}
	index := membership.NewIndex(d.Cluster.Pools)
	if d.OpenShift {
		index = membership.NewOpenShiftIndex(d.Cluster.Pools)
	}
	steps := make([]NodeStep, len(d.Cluster.Nodes))
	for i, n := range d.Cluster.Nodes {
		s := &steps[i]
		*s = NodeStep{Node: n, Place: index.Of(&n.Object.ObjectMeta), Marks: n.Marks}
		s.Marks.Order.Uninstalled = false
		d.holdMove(index, s)
		s.Marks.Pool = s.Place.Pool
		// A node that two pools select stays in the counts of one, and is reported by all.
		if conflict := s.Place.Conflict; len(conflict) > 0 {
			s.Marks.Pool = conflict[max(0, slices.Index(conflict, n.Marks.Pool))]
			for _, name := range conflict {
				d.pools[name].contested = append(d.pools[name].contested, s)
			}
		}
		s.recordPlacement()
		if p := d.pools[s.Marks.Pool]; p != nil {
			p.Members = append(p.Members, s)
		}
		d.Decision.Nodes = append(d.Decision.Nodes, s)
	}
	slices.SortFunc(d.Decision.Pools, func(a, b *PoolStep) int { return strings.Compare(a.Pool.Name, b.Pool.Name) })
	slices.SortFunc(d.Decision.Nodes, func(a, b *NodeStep) int { return strings.Compare(a.Node.Name, b.Node.Name) })
}

// stillUses reports whether a node that has another pool to go to is still on a config of this one.
func (d *decider) stillUses(pool string) bool {
	return slices.ContainsFunc(d.Decision.Nodes, func(s *NodeStep) bool {
		return s.Marks.Pool != "" && (renderedFor(pool, s.Node.Current) || renderedFor(pool, s.Node.Marks.Desired))
	})
}

func renderedFor(pool, config string) bool {
	const hashLength = 32
	prefix := "rendered-" + pool + "-"
	return len(config) == len(prefix)+hashLength && strings.HasPrefix(config, prefix)
}

func (d *decider) wakeAt(t time.Time) {
	if t.After(d.Now) && (d.Wake.IsZero() || t.Before(d.Wake)) {
		d.Wake = t
	}
}

// releaseUnmanaged winds down what was begun on a node that is in no pool.
func (s *NodeStep) releaseUnmanaged(now time.Time, worker *pool) {
	s.releaseIfWithdrawn()
	if !s.granted() && !s.Node.begun() {
		s.cancel(now)
	}
	s.Marks.PendingTaint, s.Marks.Order.Observe = false, ""
	if s.Phase == "" {
		s.Phase, s.Waiting = Unmanaged, "no pool selects this node"
		if s.Place.Virtual {
			s.Waiting = "it is a virtual node, with no host to configure"
		} else if s.Place.MasterOmits {
			s.Waiting = "it is a control-plane node that pool master does not select, so it keeps its config; run: nodetend doctor"
		} else if worker == nil || worker.Pool.DeletionTimestamp != nil {
			s.Waiting += ", and pool worker is missing; run: nodetend doctor"
		}
	}
}

// setDesired gives the node a desiredConfig, as a new attempt.
func (s *NodeStep) setDesired(config string, now time.Time) {
	order := &s.Marks.Order
	s.Marks.Desired, s.Marks.Order.Rollback = config, false
	order.Attempt = nextAttempt(order.Attempt, now)
	order.Rejected, order.Verdict, order.Since, order.DoneAt = "", protocol.Verdict{}, stamp(now), time.Time{}
	if !s.granted() {
		s.release()
	}
}

// cancel calls off an update that has not been granted, and its drain.
func (s *NodeStep) cancel(now time.Time) {
	if s.Marks.Desired != s.Node.Current && s.Marks.Desired != "" {
		s.setDesired(s.Node.Current, now)
	}
	s.release()
}

func (s *NodeStep) release() {
	s.Marks.Order.Claim, s.Marks.Cordon = protocol.Claim{}, false
	if s.Marks.Grant != "" || s.Marks.Desired != "" {
		s.Marks.Grant = protocol.GrantNone
	}
}

// releaseIfWithdrawn ends a claim whose request is gone. Nothing else ends a granted one: the agent
// may be about to reboot, and only it knows that it is not.
func (s *NodeStep) releaseIfWithdrawn() {
	if claim := s.Marks.Order.Claim; claim.Request == "" || claim.Request != s.Node.Report.Request.ID {
		s.release()
	}
}

func (s *NodeStep) granted() bool { return s.Marks.Grant.Allows() > 0 }

func (s *NodeStep) wait(phase Phase, why string) { s.Phase, s.Waiting, s.Blocked = phase, why, false }

func (s *NodeStep) block(phase Phase, why string) { s.Phase, s.Waiting, s.Blocked = phase, why, true }

// nextAttempt never repeats, even for a Node that was deleted and registered again or under a stopped clock.
func nextAttempt(last string, now time.Time) string {
	const layout = "20060102T150405.000"
	if t, err := time.Parse(layout, last); err == nil && !now.Truncate(time.Millisecond).After(t) {
		now = t.Add(time.Millisecond)
	}
	return now.UTC().Format(layout)
}

// stamp is a time as it reads back from an annotation.
func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
