package rollout

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// pool is the working state of one pool's decision.
type pool struct {
	*decider
	*PoolStep
	policyCreated time.Time
	// contested are the nodes that this pool and another custom one both select, and those of its held moves.
	contested []*NodeStep
	// undecodable names the pool or its policy, if either cannot be read, and says why.
	undecodable string
	// stored are the reservations that the pool has on record.
	stored reservations

	target   string
	resuming bool
	// stopped says why no member may be given the target now, halts aside.
	stopped string
	// held is set while the target is part of a prune that has yet to be confirmed.
	held bool
	halt halt
	pace pace

	// down counts the members that are down, and busy also those that are changing.
	down, busy *budget
	// rescues bounds how many members that are not ready get a new config at once.
	rescues *budget
	// claims bounds disruption even among nodes that are down already.
	claims *budget
	// trials bounds how many tainted new nodes try an unproven config at once.
	trials *budget
	zones  map[string]*Node
}

func (p *pool) decide() {
	p.target = p.Pool.Spec.Configuration.Name
	_, p.resuming = p.Pool.Annotations[protocol.ResumeKey]
	p.stopped, p.held = p.whyStopped(), hold.Stops(p.Pool)
	sortMembers(p.Members, p.Policy.Rollout)
	if p.undecodable != "" {
		p.freeze()
		return
	}
	p.halt = p.findHalt()
	p.pace = p.findPace()
	p.replaceLost()
	p.countChanging()

	p.callBackSilent()
	for _, s := range p.Members {
		p.settle(s)
	}
	p.callBackSurplus()
	for _, s := range p.Members {
		p.serveRequest(s)
	}
	// Nodes that are under way to an outdated target get the first places. Those that get none are
	// called back, and hold their old places until that has been seen to happen.
	for _, s := range p.Members {
		if s.Node.moving() {
			p.assignTarget(s)
		}
	}
	for _, s := range p.Members {
		if s.Node.moving() && !p.joinsAtOnce(s.Node) && !p.onTrial(s.Node) {
			p.busy.take(s.Node)
		}
	}
	for _, s := range p.Members {
		if !s.Node.moving() {
			p.assignTarget(s)
		}
	}
	p.completeOrders()
	p.taint()
	for _, s := range p.Members {
		p.describe(s)
		p.explain(s)
	}
	p.summarise()
}

// countDown comes before any decision, since Machine deletions use the pool's budget too.
func (p *pool) countDown() {
	size, _ := Size(p.Pool.Spec.MaxUnavailable, len(p.Members)) // A faulty one is among the pool's faults.
	name := "the pool's maxUnavailable"
	p.down, p.claims, p.rescues, p.busy = p.newBudget(name, size), p.newBudget(name, size), p.newBudget(name, size), p.newBudget(name, size)
	p.trials = p.newBudget("the budget of new nodes that have no proven config", size)
	if wider, _ := Size(p.Policy.Rollout.MaxUnavailableWithoutDrain, len(p.Members)); wider > size {
		p.busy = p.newBudget("the pool's maxUnavailableWithoutDrain", wider)
	}
	p.zones = map[string]*Node{}
	for _, s := range p.Members {
		p.observe(s.Node)
	}
	for _, n := range p.departed {
		if n.reservation.Pool == p.Pool.Name {
			p.observe(n)
		}
	}
}

func (p *pool) observe(n *Node) {
	switch {
	case n.disrupted():
		p.occupy(n)
	case n.down():
		p.down.take(n)
		p.busy.take(n)
	}
}

func (p *pool) countChanging() {
	for _, s := range p.Members {
		if n := s.Node; n.moving() && (s.granted() || n.begun() || n.Marks.Desired == p.goal(n)) {
			p.begin(s)
		} else if n.Current == p.target && n.Report.Failure.Config == p.target {
			// The target was left on it after failing. A resume has it checked again, which its agent has yet to say.
			p.busy.take(n)
		}
	}
}

// begin counts a node that is changing its config.
func (p *pool) begin(s *NodeStep) {
	// answerWithin keeps a machine that is switched off from holding the place of one that could be cured.
	const answerWithin = 15 * time.Second
	n, order := s.Node, s.Marks.Order
	if p.joinsAtOnce(n) {
		return
	} else if p.onTrial(n) {
		p.trials.take(n)
		return
	}
	p.busy.take(n)
	switch due := order.Since.Add(answerWithin); {
	case n.Unhealthy == "" || n.claimed():
		if p.zones[n.Zone] == nil {
			p.zones[n.Zone] = n
		}
	case n.Report.Attempt == order.Attempt || due.After(p.Now):
		p.rescues.take(n)
		p.wakeAt(due)
	}
}

// goal is the config that a member should move to. A new node gets no config that is yet unproven.
func (p *pool) goal(n *Node) string {
	if back := p.canaryRollbackTarget(n); back != "" {
		return back
	}
	// Where no other node could prove the target, a new one has to.
	unproven := p.halt.stands() || p.pace.following || (p.pace.adopted > 0 && (p.pace.canary || p.isNew(n)))
	if n.Current == "" && unproven && p.Joining != "" && !p.Lost[p.Joining] && p.Joining != n.Marks.Order.FailedToJoin {
		return p.Joining
	}
	return p.target
}

// conflictMessage says why a contested node is left as it is.
func conflictMessage(s *NodeStep) string {
	if s.Move != nil {
		return s.Move.message()
	}
	return fmt.Sprintf("it matches the custom pools %s; change its labels or their nodeSelectors so that one is left",
		strings.Join(s.Place.Conflict, " and "))
}

// halts reports whether a halt keeps a member where it is. A new node may still get the last good config.
func (p *pool) halts(n *Node) bool {
	return p.halt.stands() && p.canaryRollbackTarget(n) == "" && (n.Current != "" || p.goal(n) != p.Joining)
}

func (p *pool) whyStopped() string {
	switch {
	case p.target == "":
		return "the pool has no rendered config yet"
	case p.Paused() != "":
		return p.Paused()
	case p.Pool.Spec.Paused:
		return "the pool is paused; run: nodetend resume " + p.Pool.Name
	case membership.NeedsConfirmation(p.Pool):
		return p.unconfirmed()
	case p.resuming:
		return "the pool is resuming"
	}
	return ""
}

func (p *pool) unconfirmed() string {
	return fmt.Sprintf("the pool's machineConfigSelector omits role worker, so its nodes would lose the workers' files and keys; "+
		"add the role, or run: kubectl annotate mcp %s %s=true", p.Pool.Name, protocol.WithoutWorkerKey)
}

// settle does for a member all that needs no budget: it answers failures, and frees what is over.
func (p *pool) settle(s *NodeStep) {
	n, order := s.Node, &s.Marks.Order
	s.releaseIfWithdrawn()
	phase, _ := p.excluded(s)
	outdated := n.moving() && s.Marks.Desired != p.goal(n) && s.Marks.Desired != n.Current
	switch {
	case n.failedJustNow():
		s.setDesired(n.Current, p.Now)
		if p.retriesAfterOutage(n) {
			order.RetriedAfterOutage = n.Report.Failure.Config
		} else {
			order.Rejected = n.Report.Failure.Config
		}
	case s.granted() || n.begun():
		// Such a node goes on, unless the way back is all that is asked of it.
		if outdated && p.goal(n) == n.Current {
			s.setDesired(n.Current, p.Now)
		}
	case order.Claim.Expired:
		s.cancel(p.Now)
		order.SkippedAt = stamp(p.Now)
	case outdated, phase != "", n.Marks.Desired != n.Current && !n.claimed() && p.rebootsFirst(n):
		s.cancel(p.Now)
	case (p.halts(n) || (p.held && n.Current != "")) && s.Marks.Desired == p.target && n.Current != p.target:
		s.cancel(p.Now)
	}

	if stands := order.Rejected == p.target || (n.Current == "" && order.Rejected == p.Joining); p.resuming || !stands {
		order.Rejected = ""
	}
	if p.resuming || n.Current != "" {
		order.FailedToJoin = ""
	} else if order.Rejected != "" && order.Rejected == p.Joining {
		order.FailedToJoin = p.Joining
	}
	if n.has(p.target) && n.Report.Request.ID == "" {
		order.SkippedAt = time.Time{}
	}
	order.Observe = ""
	if p.Policy.ObserveOnly {
		order.Observe = p.target
	}
	if p.pace.canary && n.has(p.target) && order.DoneAt.IsZero() {
		order.DoneAt = stamp(p.Now)
	}
}

// assignTarget gives a member its next config, if the budgets allow.
func (p *pool) assignTarget(s *NodeStep) {
	n, goal := s.Node, p.goal(s.Node)
	if phase, _ := p.excluded(s); phase != "" || n.failedJustNow() || (goal != "" && s.Marks.Desired == goal) {
		return
	}
	if goal != "" && goal == n.Current {
		s.setDesired(goal, p.Now) // Only the annotation is behind.
		return
	}
	if why, blocked := p.refusesTarget(s, goal); why != "" {
		if n.Current == "" && p.Lost[p.Joining] {
			why = p.Joining + ", the config for new nodes, was deleted, and " + why
		}
		if s.Phase == "" {
			s.Phase, s.Waiting, s.Blocked = Pending, why, blocked
			if p.Promotion != nil && goal == p.target && p.stopped == "" {
				s.Reason = p.Promotion.Reason
			}
		}
		return
	}
	s.setDesired(goal, p.Now)
	s.Marks.Order.Rollback = goal == p.Pool.Annotations[protocol.PinnedConfigKey] || goal == p.canaryRollbackTarget(n)
	s.wait("", "")
	p.begin(s)
	if goal == p.target && n.Unhealthy == "" && !p.joinsAtOnce(n) {
		p.pace.room--
	}
}

func (p *pool) refusesTarget(s *NodeStep, goal string) (why string, blocked bool) {
	n := s.Node
	// The pool's own conditions tell of these three.
	if p.stopped != "" {
		return p.stopped, false
	}
	if n.unknown() || s.Marks.Order.Unanswered {
		return "its agent", false // explain says more.
	}
	if p.held && n.Current != "" {
		return "the pool is held, since its MachineConfigs are being deleted; restore them, or run: nodetend resume " + p.Pool.Name, false
	}
	if p.halts(n) {
		return "the pool is halted; fix the config, or run: nodetend resume " + p.Pool.Name, false
	}
	if why := p.postponed(s); why != "" {
		return why, true
	}
	switch {
	case s.Marks.Order.Rejected == goal:
		return "it refused " + goal, false
	case p.rebootsFirst(n):
		return "the reboot asked for" + n.rebootAttribution(), false
	case goal == p.target && p.pace.room <= 0 && !p.joinsAtOnce(n) && (!p.onTrial(n) || p.Joining != ""):
		return p.pace.waiting, p.pace.blocked
	case s.granted():
		return "", false
	case n.cordonedByOther() && n.Unhealthy == "":
		return n.otherCordon(), true
	case p.joinsAtOnce(n), p.onTrial(n) && p.trials.admits(n):
		return "", false
	case p.onTrial(n):
		return p.trials.full(), false
	case n.Unhealthy != "":
		// It is down already, and the new config may be its cure.
		if !p.rescues.admits(n) {
			return "it is " + n.Unhealthy + ", and " + p.rescues.full(), true
		}
		return "", false
	case !p.busy.admits(n):
		return p.busy.full(), p.busy.stuck()
	case p.Policy.Rollout.OneZoneAtATime:
		return otherZone(p.zones, n), false
	}
	return "", false
}

// postponed says why a member whose drain ran out of time is not tried again yet.
func (p *pool) postponed(s *NodeStep) string {
	const longestPause = 10 * time.Minute
	again := s.Marks.Order.SkippedAt.Add(min(longestPause, p.Policy.Drain.Deadline.PositiveOr(longestPause)))
	if !again.After(p.Now) {
		return ""
	}
	p.wakeAt(again)
	return "its drain passed the deadline; the next try is not before " + again.Format(time.RFC3339)
}

// taint steers evicted pods away from members that are still to be drained, and keeps pods off new nodes.
// A rollout that drains nothing taints nothing.
func (p *pool) taint() {
	draining := false
	for _, s := range p.Members {
		draining = draining || (s.Marks.Order.Claim.Need >= disruption.DisruptDrain && s.Marks.Order.Claim.UsesBudgets() && s.Node.moving())
	}
	running := p.stopped == "" && !p.held && !p.halt.stands()
	for _, s := range p.Members {
		n := s.Node
		phase, _ := p.excluded(s)
		pending := running && phase == "" && n.Current != p.target && !s.Marks.Cordon && !s.granted()
		s.Marks.PendingTaint = pending && (draining || s.Marks.PendingTaint)

		// Nodes older than the policy are in service, whether or not they have been adopted.
		fresh := p.Policy.Rollout.StartupTaint && phase == "" && !n.Object.CreationTimestamp.Time.Before(p.policyCreated)
		s.Marks.StartupTaint = (n.Current == "" && fresh) || (s.Marks.StartupTaint && (n.Current == "" || s.Marks.Order.Claim.Joining))
		if phase == Exempt && !s.granted() {
			s.Marks.StartupTaint = false // No config is coming.
		}
	}
}
