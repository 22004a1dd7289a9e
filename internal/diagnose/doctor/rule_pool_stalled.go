package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var poolStalledRule = Rule{
	ID: "pool-stalled", Title: "A pool's update cannot go on", remainder: checkPoolStalled,
	Page: `Nodes wait for an update, and the pool's maxUnavailable is used up by nodes that are going nowhere: NotReady,
cordoned, degraded, or without annotations. OpenShift shows such a pool as Updating for ever, with no reason.

Cure the nodes that doctor names, or raise maxUnavailable if the cluster can spare one more. Never raise it for
master: two control-plane nodes down at once stop etcd.

A pool that has room and starts on no node, or that has been Updating for hours with its nodes out of sight, is a warning,
and an error if it has not begun. Where nodetend runs the pool, this finding has all that 'nodetend status' marks as blocked.`,
}

func checkPoolStalled(c *Cluster, others []*Finding) (findings []*Finding) {
	faulty := faultyNodes(others)
	for i := range c.Pools {
		pool := &c.Pools[i]
		if protocol.Undecodable(pool) != "" {
			continue
		}
		var f *Finding
		if c.ManagedByNodetend {
			f = cmp.Or(c.blockedPool(pool, faulty), c.stalledPool(pool, others, faulty))
		} else if !pool.Spec.Paused {
			f = cmp.Or(c.exhaustedPool(pool), c.idlePool(pool))
		}
		if f != nil {
			f.explains = []topic{{poolBehind, pool.Name}}
			findings = append(findings, f)
		}
	}
	return findings
}

func (c *Cluster) blockedPool(pool *mcfgv1.MachineConfigPool, faulty map[string]bool) *Finding {
	stored, step := rollout.FindCondition(pool.Status, rollout.Blocked), c.stepOf(pool.Name)
	condition := rollout.FindCondition(step.Status, rollout.Blocked)
	if len(step.Members) < int(pool.Status.MachineCount) { // The controller has seen the nodes that a dump lacks.
		condition = stored
	}
	// While the controller has yet to say that the pool is blocked, the findings of its nodes are enough.
	news := slices.ContainsFunc(strings.Split(condition.Message, "\n"), func(line string) bool {
		return !slices.ContainsFunc(wordsOf(line), func(word string) bool { return faulty[word] })
	})
	if condition.Status != corev1.ConditionTrue || stored.Status != corev1.ConditionTrue && !news {
		return nil
	}
	f := &Finding{
		Severity: Warning, Object: poolObject(pool.Name), Evidence: strings.Split(condition.Message, "\n"),
		Summary: fmt.Sprintf("Pool %s is blocked%s", pool.Name, c.durationSuffix(condition.LastTransitionTime.Time)),
		blames:  []topic{{poolDegraded, pool.Name}, {unreadable, "PoolPolicy/" + step.PolicyName}, {unreadable, "ClusterPolicy/cluster"}},
	}
	for _, word := range wordsOf(condition.Message) {
		f.blames = append(f.blames, topic{nodeStuck, word})
	}
	f.blames = append(f.blames, topic{state: clusterFrozen}, topic{poolBehind, pool.Name})
	f.advise("Cure what it waits for. The rollout then goes on by itself:")
	f.run(c.nodetend("status")...)
	return f
}

// stalledPool is for a reason of Stalled that no rule knows.
func (c *Cluster) stalledPool(pool *mcfgv1.MachineConfigPool, others []*Finding, faulty map[string]bool) *Finding {
	step := c.stepOf(pool.Name)
	progress := rollout.ProgressOf(step.Status)
	known := slices.ContainsFunc(others, func(f *Finding) bool {
		return f.Severity != Info && (f.Object == poolObject(pool.Name) || slices.Contains([]string{"ClusterPolicy", "PoolPolicy", "FileSource", "KubeletConfig", "ContainerRuntimeConfig"}, f.Object.Kind))
	}) || slices.ContainsFunc(c.MembersOf(pool.Name), func(n *Node) bool { return faulty[n.Name] })
	if progress.State != rollout.Stalled || progress.Reason == rollout.ReasonObserveOnly || known {
		return nil
	}
	f := &Finding{Severity: Warning, Object: poolObject(pool.Name), Summary: fmt.Sprintf("Pool %s is stalled (%s)", pool.Name, progress.Reason), Evidence: []string{progress.Message}}
	f.advise("Cure what it names. The rollout then goes on by itself:")
	f.run(c.nodetend("status", pool.Name)...)
	return f
}

func (c *Cluster) stepOf(pool string) *rollout.PoolStep {
	return c.steps[slices.IndexFunc(c.steps, func(step *rollout.PoolStep) bool { return step.Pool.Name == pool })]
}

// idlePool is an OpenShift pool that says Updating, with nothing to show for it.
func (c *Cluster) idlePool(pool *mcfgv1.MachineConfigPool) *Finding {
	const perNode = 30 * time.Minute
	updating, is := trueCondition(pool, mcfgv1.MachineConfigPoolUpdating)
	members, status, since := c.MembersOf(pool.Name), pool.Status, updating.LastTransitionTime.Time
	if !is || len(failingConditions(pool)) > 0 || c.age(since) < perNode*time.Duration(1+status.UpdatedMachineCount) {
		return nil
	}
	f := &Finding{Severity: Warning, Object: poolObject(pool.Name), Evidence: []string{updating.Message}}
	pending := func(n *Node) bool { return n.Phase == rollout.Pending && !n.Blocked }
	switch {
	case len(members) == 0 && status.MachineCount > 0 && c.age(since) >= 2*time.Hour:
		f.Summary = fmt.Sprintf("Pool %s is Updating%s: of %s, %d updated, %d unavailable", pool.Name, c.durationSuffix(since),
			count(int(status.MachineCount), "machine"), status.UpdatedMachineCount, status.UnavailableMachineCount)
		f.advise("Its nodes were not collected. Look for one that is NotReady or cordoned:")
		f.run("oc", "get", "nodes")
	case len(members) >= int(status.MachineCount) && slices.ContainsFunc(members, pending) && !slices.ContainsFunc(members, (*Node).updating):
		f.Summary = fmt.Sprintf("Pool %s is Updating%s, and none of its nodes has been given %s next", pool.Name, c.durationSuffix(since), pool.Spec.Configuration.Name)
		if status.UpdatedMachineCount == 0 { // Otherwise the dump may have caught it between two nodes.
			f.Severity = Error
		}
		f.blames = []topic{{podsDown, string(snapshot.ConfigController)}, {inputFailed, pool.Name}}
		c.adviseController(f)
	default:
		return nil
	}
	return f
}

func (c *Cluster) exhaustedPool(pool *mcfgv1.MachineConfigPool) *Finding {
	members := c.MembersOf(pool.Name)
	budget, _ := intstr.GetScaledValueFromIntOrPercent(pool.Spec.MaxUnavailable, max(len(members), int(pool.Status.MachineCount)), false)
	budget = max(budget, 1) // Also where it is unset or unreadable.
	f := &Finding{Severity: Error, Object: poolObject(pool.Name)}
	waiting := 0
	for _, n := range members {
		switch why := c.unavailableReason(n); {
		case why != "":
			f.addEvidence("Node %s is %s.", n.Name, why)
			f.blames = append(f.blames, topic{nodeStuck, n.Name})
		case n.Phase == rollout.Pending:
			waiting++
		}
	}
	if waiting == 0 || len(f.blames) < budget {
		return nil
	}
	f.Summary = fmt.Sprintf("Pool %s cannot update its %s: maxUnavailable is %d, and is used up", pool.Name, count(waiting, "waiting node"), budget)
	f.advise("Cure those nodes, and the update goes on by itself.")
	// More room would hand the update that those nodes have failed on to another.
	if pool.Name != "master" && !slices.ContainsFunc(members, func(n *Node) bool { return c.unavailableReason(n) != "" && (n.degraded() || n.updating()) }) {
		f.advise("Or, if the cluster can spare one more node:")
		adviseChange(f, &pool.ObjectMeta, "oc", "patch", "machineconfigpool/"+pool.Name, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"maxUnavailable":%d}}`, len(f.blames)+1))
	}
	return f
}

// unavailableReason says why a node uses the budget, unless it will give it back by itself.
func (c *Cluster) unavailableReason(n *Node) string {
	switch {
	case n.degraded():
		return n.State
	case c.machineDeleting(n) || c.newerThan(n.Object.CreationTimestamp.Time, joinWarnAfter):
		return ""
	case n.Unhealthy != "" && !c.ExpectedDown(n):
		return n.Unhealthy
	case n.Current == "":
		return "without a currentConfig annotation"
	case c.updateStuck(n):
		return "stuck in its update"
	case n.Cordoned() && !n.updating() && !n.uncordoning():
		return "cordoned"
	}
	return ""
}

// faultyNodes are those that have a warning or an error.
func faultyNodes(findings []*Finding) map[string]bool {
	faulty := map[string]bool{}
	for _, f := range findings {
		for _, node := range f.Nodes() {
			faulty[node] = faulty[node] || f.Severity != Info
		}
	}
	return faulty
}
