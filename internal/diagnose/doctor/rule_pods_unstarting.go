package doctor

import (
	"fmt"
	"slices"
)

var podsUnstartingRule = Rule{
	ID: "pods-unstarting", Title: "A Ready node does not start its pods", check: checkPodsUnstarting,
	Page: `The kubelet reports Ready, so the scheduler goes on sending it pods, and it cannot make their sandboxes. The network
plugin fails there or is out of addresses, or the runtime's storage is damaged, as it may be after a loss of power.

It takes three pods of at least two namespaces that have had FailedCreatePodSandBox for ten minutes, and still get it.`,
}

func checkPodsUnstarting(c *Cluster) (findings []*Finding) {
	const several = 3
	failing := map[string][]*clue{}
	for _, k := range c.clues() {
		if k.sort == warned && k.label == "FailedCreatePodSandBox" && c.persists(k) {
			failing[k.node] = append(failing[k.node], k)
		}
	}
	for _, n := range c.Members {
		pods := failing[n.Name]
		// Those of one namespace may share a fault of their own, such as a network that does not exist.
		if len(pods) < several || n.Unhealthy != "" || !slices.ContainsFunc(pods, func(k *clue) bool { return k.about.Namespace != pods[0].about.Namespace }) {
			continue
		}
		f := &Finding{
			Severity: Error, Object: n.object(), Summary: fmt.Sprintf("Node %s is Ready, and cannot start %s", n.Name, count(len(pods), "pod")),
			explains: []topic{{sandboxesFail, n.Name}}, blames: []topic{{networkDown, n.Name}},
		}
		var names []string
		for _, k := range pods {
			names = append(names, k.about.Namespace+"/"+k.about.Name)
			f.explains = append(f.explains, topic{podsDown, k.about.Namespace})
		}
		f.addEvidence("They are %s.", joinFew(names))
		f.addEvidence("%s", pods[0])
		if c.adviseSymptom(f, ofKubelet|ofOperator, pods[0].text, n.Name) == nil {
			f.advise("The fault is in the node's network plugin or its container runtime, and not in the pods. Cure what the event names.")
		}
		f.similar = "sandbox" + f.Symptom
		c.adviseKubeletJournal(f, n.Name)
		findings = append(findings, f)
	}
	return findings
}
