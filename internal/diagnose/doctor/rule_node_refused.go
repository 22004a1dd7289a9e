package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

var nodeRefusedRule = Rule{
	ID: "node-refused", Title: "The machine config controller keeps failing on a node", remainder: checkNodeRefused,
	Page: `The machine-config operator or a pool is in trouble, and the controller has logged an error about one node again and again,
for ten minutes or more. The node itself reports nothing. doctor takes the node for the root, whatever the error's wording.`,
}

const rolePrefix = "node-role.kubernetes.io/"

func checkNodeRefused(c *Cluster, others []*Finding) (findings []*Finding) {
	if !slices.ContainsFunc(others, func(f *Finding) bool {
		return f.Severity == Error && !f.cured && f.Object == Object{Kind: "ClusterOperator", Name: configOperator} || f.ID == poolStalledRule.ID
	}) {
		return nil
	}
	known := c.accountedFor(others)
	for _, n := range c.Members {
		clues := c.clueIndex()[handle{byWord, n.Name}]
		at := slices.IndexFunc(clues, func(k *clue) bool {
			return k.sort == logged && strings.HasPrefix(k.about.Name, string(snapshot.ConfigController)) && c.persists(k)
		})
		if at < 0 || n.Object == nil || known.names[n.Name] || n.updating() {
			continue
		}
		f := n.stuckFinding(c.onceItLasts(clues[at].first), fmt.Sprintf("The machine config controller keeps failing on node %s%s", n.Name, c.durationSuffix(clues[at].first)))
		f.Evidence, f.explains, f.similar = []string{clues[at].String()}, append(f.explains, topic{state: nodeRefused}), clues[at].gist()
		if roles := slices.DeleteFunc(slices.Sorted(maps.Keys(n.Object.Labels)), func(key string) bool { return !strings.HasPrefix(key, rolePrefix) }); len(roles) > 1 && strings.Contains(clues[at].text, "belongs to") {
			f.addEvidence("It has the labels %s.", joinFew(roles))
			f.advise("Remove the label by which the pool that you do not want selects it, or take a release that allows both.")
			f.cured = true
		} else {
			c.adviseSymptom(f, ofOperator, clues[at].text, n.Name)
		}
		f.advise("The controller tries again by itself:")
		f.run(c.kubectl(), "describe", "node/"+n.Name)
		findings = append(findings, f)
	}
	return findings
}
