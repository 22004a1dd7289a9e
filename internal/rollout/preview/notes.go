package preview

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/patching/kubeversion"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func (p *Pool) notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Pool) disturbs() bool {
	return p.Disruption > disruption.DisruptNone || slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Disruption > disruption.DisruptNone })
}

// noteKubelet tells of a drain that only a node can decide on, by running the program.
func (p *Pool) noteKubelet() {
	for _, c := range p.Changes {
		isKubelet := slices.Contains([]kubeversion.Component{kubeversion.Kubelet, kubeversion.K3s, kubeversion.RKE2}, kubeversion.OfProgram(path.Base(c.Path)))
		if isKubelet && strings.HasSuffix(path.Dir(c.Path), "bin") && c.Op != disruption.Remove && p.Disruption < disruption.DisruptDrain {
			p.notef("each node would be drained too, if %s is a new minor version", c.Path)
		}
	}
}

// leads reports whether a pool is another, or is one that the other follows. Such a pool has only borrowed worker's wish to follow.
func (p *predictor) leads(pool, other string) bool {
	for range len(p.then.Policies) + 1 {
		policy := membership.PolicyOf(other, p.then.Policies)
		if other == pool || policy == nil || policy.Spec.Rollout.Follow == nil {
			break
		}
		other = policy.Spec.Rollout.Follow.Pool
	}
	return other == pool
}

// annotate says what would stop, delay or pace the pool's rollout.
func (p *predictor) annotate(pool *Pool, next *mcfgv1.MachineConfig) {
	if !p.OpenShift {
		pool.Notes = append(pool.Notes, pool.step.Faults...)
	}
	p.noteHalt(pool)
	p.noteAbsent(pool)
	if pool.Stopped = pool.Halted; pool.Rendered == pool.Current && len(pool.Nodes) == 0 {
		return
	}
	policy := pool.step.Policy
	pool.Stopped = pool.Halted || p.then.Paused() != "" || pool.step.Pool.Spec.Paused || policy.ObserveOnly
	switch {
	case p.then.LimitsUnknown != "":
		pool.notef("nothing would begin: %s", p.then.LimitsUnknown)
	case p.then.Limits.Paused:
		pool.notef("the cluster is paused, so nothing would begin")
	case p.then.Frozen() != "" && pool.disturbs():
		pool.notef("no node would be disturbed: %s", p.then.Frozen())
	case pool.step.Pool.Spec.Paused:
		pool.notef("the pool is paused, so nothing would begin")
	case policy.ObserveOnly:
		pool.notef("the pool is observe-only, so its nodes would only report")
	}
	if p.OpenShift {
		if pool.Rendered != "" && pool.Rendered != pool.Current && len(pool.Changes) == 0 && pool.Disruption == disruption.DisruptNone {
			pool.notef("no decoded byte differs, but the Machine Config Operator reboots for a file that is merely encoded anew")
		}
		return
	}
	pool.noteKubelet()
	if name := pool.step.PolicyName; name != "" && name != pool.Name {
		pool.notef("it has no PoolPolicy of its own, and follows %s's", name)
	}
	if governing := membership.PolicyOf(pool.Name, p.then.Policies); governing != nil && protocol.Undecodable(governing) != "" {
		pool.Stopped = true
		pool.notef("nothing would begin while PoolPolicy %s cannot be read", governing.Name)
	}
	// What its present target waits for says nothing of the next.
	waits := pool.step.Promotion
	pool.Notes = append(pool.Notes, slices.DeleteFunc(slices.Clone(pool.step.Notes), func(note string) bool {
		return waits != nil && note == waits.Message && pool.Rendered != pool.Current
	})...)
	if follow := policy.Rollout.Follow; follow != nil && pool.Rendered != pool.Current && !p.leads(pool.Name, follow.Pool) {
		pool.notef("it would begin once pool %s has run its latest config for %s", follow.Pool, follow.After.Or(0))
	}
	if canary := policy.Rollout.Canary; canary != nil {
		pool.notef("the first %d would be canaries, and soak for %s", max(1, canary.Nodes), canary.Soak.Or(0))
		if canary.Promotion == v1alpha1.PromotionManual && pool.Rendered != pool.Current {
			pool.notef("the others would then wait for: nodetend promote %s", pool.Name)
		}
	}
	if opens, err := rollout.NextWindow(policy.Rollout.Windows, p.then.Now); err == nil && opens.After(p.then.Now) && pool.disturbs() && !rollout.WayBack(pool.step.Pool, next.Name) {
		pool.notef("it would wait for the maintenance window that opens at %s", opens.Format(time.RFC3339))
	}
}
