package doctor

import (
	"fmt"
	"slices"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/protocol"
	"github.com/nodetend/nodetend/internal/render"
)

var noPoolRule = Rule{
	ID: "node-in-no-pool", Title: "No pool selects a node", check: checkNoPool,
	Page: `The node has no label that any pool's nodeSelector matches, most often because the worker role was taken off
it before its custom pool was made. It keeps the config that it has, and misses every later change and upgrade, while
all pools look Updated.

Give it the label of the pool that it belongs in. Windows nodes have no pool, and are not reported. Nor is any node
of a dump that lacks some of the pools.`,
}

func checkNoPool(c *Cluster) (findings []*Finding) {
	// A pool that cannot be decoded may select any node.
	unknown := slices.ContainsFunc(c.Pools, func(pool mcfgv1.MachineConfigPool) bool { return protocol.Undecodable(&pool) != "" })
	if !c.hasAllPools() || len(c.Pools) == 0 || unknown {
		return nil
	}
	for _, n := range c.MembersOf("") {
		if n.Object == nil || len(n.Place.Conflict) > 0 || c.omitted(n) || n.Object.Labels[corev1.LabelOSStable] == "windows" {
			continue
		}
		f := &Finding{
			Severity: Warning, Object: n.object(), alike: "none",
			Summary: fmt.Sprintf("Node %s is in no pool, so it gets no config and no upgrade", n.Name),
		}
		if was, ok := render.PoolInName(n.Current); ok {
			f.saw("It still has %s, of pool %s.", n.Current, was)
		}
		f.advise("Give it a label that a pool selects. It is then updated to that pool's config, which may reboot it:")
		f.run(c.tool(), "label", "node/"+n.Name, "node-role.kubernetes.io/worker=")
		findings = append(findings, f)
	}
	return findings
}
