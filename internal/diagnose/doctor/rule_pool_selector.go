package doctor

import (
	"encoding/json"
	"fmt"
	"slices"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/machineconfig/schema"
	"github.com/nodetend/nodetend/internal/rollout/membership"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var omitsWorkerRule = Rule{
	ID: "pool-omits-worker", Title: "A custom pool does not select the workers' MachineConfigs", check: checkOmitsWorker,
	Page: `A custom pool must select the role worker beside its own. Without it, its config lacks the kubelet's files and
the SSH keys. OpenShift renders that all the same, and the nodes refuse it ("user core may not be deleted") or do not
come back from it. No MachineConfig is at fault: add the role to the pool's machineConfigSelector.`,
}

var unselectedRule = Rule{
	ID: "config-unselected", Title: "No pool selects a MachineConfig", check: checkUnselected,
	Page: `A MachineConfig or a HostConfig reaches nodes only through a pool that selects it, by the label
machineconfiguration.openshift.io/role. Without that label, or with a typo in it, it is accepted and does nothing, while
every pool says Updated. One whose role is nothing like a pool's name may wait for its pool, and is only information.`,
}

// omitsWorker is for OpenShift. nodetend refuses to start on such a pool, and says so among the pool's faults.
func (c *Cluster) omitsWorker(name string) bool {
	pool := c.Pool(name)
	if c.ManagedByNodetend || pool == nil || pool.Spec.MachineConfigSelector == nil || !membership.OmitsWorker(pool) {
		return false
	}
	selector, _ := metav1.LabelSelectorAsSelector(pool.Spec.MachineConfigSelector) // OmitsWorker has parsed it.
	sources := pool.Spec.Configuration.Source
	return !selector.Matches(labels.Set{protocol.RoleLabel: membership.Master}) && !hasSource(sources, "00-worker") && !hasSource(sources, "00-"+name)
}

func checkOmitsWorker(c *Cluster) (findings []*Finding) {
	for i := range c.Pools {
		pool := &c.Pools[i]
		if !c.omitsWorker(pool.Name) {
			continue
		}
		var lost []string
		for _, mc := range c.Inputs(membership.Worker) {
			lost = append(lost, mc.Name)
		}
		_, degraded := trueCondition(pool, mcfgv1.MachineConfigPoolDegraded)
		members := c.MembersOf(pool.Name)
		if !degraded && !slices.ContainsFunc(members, func(n *Node) bool { return n.degraded() || n.Unhealthy != "" || len(lost) > 0 }) {
			continue
		}
		f := &Finding{
			Severity: Warning, Object: poolObject(pool.Name), explains: []topic{{selectorWrong, pool.Name}},
			Summary: fmt.Sprintf("The machineConfigSelector of pool %s omits the role worker, so its nodes would lose the workers' files and keys", pool.Name),
		}
		f.addEvidence("It selects %s.", metav1.FormatLabelSelector(pool.Spec.MachineConfigSelector))
		if len(lost) > 0 {
			f.addEvidence("It leaves out %s.", joinFew(lost))
		}
		f.advise("Add the role worker to it:")
		if roles := onlyRoles(pool.Spec.MachineConfigSelector); roles != nil {
			values, _ := json.Marshal(append([]string{membership.Worker}, roles...)) // They are strings.
			adviseChange(f, &pool.ObjectMeta, "oc", "patch", "machineconfigpool/"+pool.Name, "--type=merge", "-p",
				`{"spec":{"machineConfigSelector":{"matchLabels":null,"matchExpressions":[{"key":"`+protocol.RoleLabel+`","operator":"In","values":`+string(values)+`}]}}}`)
		} else {
			adviseChange(f, &pool.ObjectMeta, "oc", "edit", "machineconfigpool/"+pool.Name)
		}
		if at := slices.IndexFunc(members, func(n *Node) bool { return n.Cordoned() || n.Unhealthy != "" }); at >= 0 {
			c.adviseNewTarget(f, members[at])
		}
		findings = append(findings, f)
	}
	return findings
}

// onlyRoles gives the roles of a selector that asks for nothing else.
func onlyRoles(selector *metav1.LabelSelector) []string {
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) != 1 {
		return nil
	}
	if role, has := selector.MatchLabels[protocol.RoleLabel]; has {
		return []string{role}
	}
	for _, expression := range selector.MatchExpressions {
		if expression.Key == protocol.RoleLabel && expression.Operator == metav1.LabelSelectorOpIn {
			return expression.Values
		}
	}
	return nil
}

func checkUnselected(c *Cluster) (findings []*Finding) {
	if !c.hasAllPools() || len(c.Pools) == 0 {
		return nil
	}
	selected := map[string]bool{}
	for i := range c.Pools {
		if c.Pools[i].Spec.MachineConfigSelector == nil { // It cannot be read, or was cut down by hand.
			return nil
		}
		for _, mc := range c.Inputs(c.Pools[i].Name) {
			selected[mc.Name] = true
		}
	}
	all := slices.Clone(c.hostConfigs())
	for i := range c.Configs {
		all = append(all, &c.Configs[i])
	}
	for _, mc := range all {
		if _, rendered := render.PoolInName(mc.Name); rendered || selected[mc.Name] || generated(mc) || protocol.Undecodable(mc) != "" {
			continue
		}
		kind, name := provenance.Object(mc.Name)
		f := &Finding{Severity: Warning, Object: Object{Kind: kind, Name: name}, Summary: fmt.Sprintf("No pool selects %s %s, so it reaches no node", kind, name)}
		role := mc.Labels[protocol.RoleLabel]
		switch nearest := schema.Nearest(role, c.PoolNames()); {
		case role == "":
			f.addEvidence("It has no label %s.", protocol.RoleLabel)
		case nearest == role:
			f.addEvidence("Its role is %s, which the machineConfigSelector of pool %s does not select.", role, role)
		case nearest != "":
			f.addEvidence("Its role is %s. Did you mean %s?", role, nearest)
		default:
			f.Severity, f.similar = Info, role
			f.addEvidence("Its role is %s, and there is no such pool.", role)
		}
		f.advise("Give it the role of the pool that it is for, which starts a rollout there, or delete it:")
		c.adviseEdits(f, []string{mc.Name})
		findings = append(findings, f)
	}
	return findings
}
