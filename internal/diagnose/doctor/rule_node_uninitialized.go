package doctor

import (
	"cmp"
	"fmt"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

var nodeUninitializedRule = Rule{
	ID: "node-uninitialized", Title: "The cloud controller has not taken a node up", check: checkNodeUninitialized,
	Page: `A kubelet with an external cloud provider registers with a taint that keeps pods away. The cloud controller manager
lifts it once it has found the instance, and has given the Node its provider ID and addresses. It may not run, may lack
its credentials, or may find no instance of the node's name, or several.

It is a warning after 10 minutes, and an error after 30. Removing the taint by hand leaves a Node without a provider ID,
to which no disk attaches.`,
}

func checkNodeUninitialized(c *Cluster) (findings []*Finding) {
	for _, n := range c.Members {
		if n.Object == nil || !snapshot.Uninitialized(n.Object) || c.machineDeleting(n) {
			continue
		}
		since := n.Object.CreationTimestamp.Time
		for _, k := range c.clueIndex()[handle{byWord, n.Name}] { // The controller deletes a Node that it cannot find, and the kubelet makes it again.
			if k.about.Namespace == snapshot.CloudNamespace && c.persists(k) && k.first.Before(since) {
				since = k.first
			}
		}
		if c.newerThan(since, joinWarnAfter) {
			continue
		}
		f := &Finding{
			Severity: Error, Object: n.object(), Summary: fmt.Sprintf("Node %s takes no pods: the cloud controller manager has not initialized it", n.Name),
			explains: []topic{{nodeUninitialized, n.Name}},
			blames:   []topic{{podsDown, snapshot.CloudNamespace}, {podsDown, snapshot.CloudNamespace + "-operator"}},
		}
		if c.newerThan(since, 3*joinWarnAfter) {
			f.Severity = Warning
		}
		f.addEvidence("It still has the taint %s.", snapshot.UninitializedTaint)
		_, last := c.lastErrorOf(snapshot.CloudController) // One that cannot ask the cloud at all names no node.
		if said := cmp.Or(c.loggedAbout(snapshot.CloudController, n.Name), last); said != "" {
			f.addEvidence("The cloud controller manager logs: %s", said)
			c.adviseSymptom(f, ofCloud, said, "")
		}
		if !f.cured {
			c.showOddName(f, n)
		}
		f.similar = "uninitialized" + f.Symptom
		f.advise("See that the cloud controller manager runs, and finds exactly one instance by the node's name or provider ID. It then lifts the taint:")
		if c.ManagedByNodetend {
			f.run("kubectl", "describe", "node/"+n.Name)
		} else {
			f.run("oc", "-n", snapshot.CloudNamespace, "get", "pods")
		}
		findings = append(findings, f)
	}
	return findings
}
