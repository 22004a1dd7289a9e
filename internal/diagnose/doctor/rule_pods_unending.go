package doctor

import (
	"fmt"
	"strings"
	"time"
)

var podsUnendingRule = Rule{
	ID: "pods-unending", Title: "A Ready node does not end its pods", check: checkPodsUnending,
	Page: `The kubelet reports Ready, and several deleted pods stay Terminating long after their grace periods, with no
finalizer to hold them. The container runtime hangs, or a volume does not unmount. The node's next drain will not finish.

It takes three such pods, each 15 minutes overdue. On a live cluster doctor does not list users' pods unless their node is
cordoned, so give it the output of 'oc get nodes,pods -A -o yaml'.`,
}

const severalUnending = 3

// unendingPods are those that a working kubelet should have removed by now.
func (c *Cluster) unendingPods(n *Node) (names []string) {
	const overdue = 15 * time.Minute
	for i := range c.pods[n.Name] {
		if pod := &c.pods[n.Name][i]; n.Unhealthy == "" && pod.DeletionTimestamp != nil && len(pod.Finalizers) == 0 && c.age(latest(pod.DeletionTimestamp.Time, n.ReadyChanged)) >= overdue {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names
}

// adviseRefusedRemoval is for a kubelet that has ended a pod, and that a webhook does not let remove it. It reports whether that is so.
func (c *Cluster) adviseRefusedRemoval(f *Finding, node string) bool {
	for _, k := range c.journals()[node] {
		s := c.symptomOf(ofKubelet, k.text)
		if s == nil || !strings.HasPrefix(s.name, "webhook") || c.bygone(k) {
			continue
		}
		for i := range c.pods[node] {
			if pod := &c.pods[node][i]; pod.DeletionTimestamp != nil && mentions(k.text, pod.Name) {
				f.addEvidence("%s", k)
				f.advise("The API server does not let the kubelet remove pod %s, and a forced deletion meets the same webhook. The node is not at fault.", pod.Name)
				c.adviseSymptom(f, ofKubelet, k.text, node)
				return true
			}
		}
	}
	return false
}

func (c *Cluster) adviseUnendingPods(f *Finding, node string) {
	if c.adviseRefusedRemoval(f, node) {
		return
	}
	f.advise("The node is Ready, so its container runtime hangs, a volume does not unmount, or the network plugin does not let the pod go. The kubelet's journal says which; restart the runtime or the plugin, or bring the storage back.")
	c.adviseKubeletJournal(f, node)
}

func (c *Cluster) adviseKubeletJournal(f *Finding, node string) {
	if c.ManagedByNodetend {
		f.run("kubectl", "describe", "node/"+node)
	} else {
		f.run("oc", "adm", "node-logs", "--unit=kubelet", "--tail=100", "node/"+node)
	}
}

func checkPodsUnending(c *Cluster) (findings []*Finding) {
	for _, n := range c.Members {
		// Those of a cordoned node are its drain's or its cordon's to tell of.
		if pods := c.unendingPods(n); len(pods) >= severalUnending && n.Object != nil && !n.Cordoned() && !c.machineDeleting(n) {
			f := &Finding{Severity: Error, Object: n.object(), explains: []topic{{volumesKept, n.Name}}, Summary: fmt.Sprintf("Node %s is Ready, and has %s stuck in Terminating", n.Name, count(len(pods), "pod"))}
			f.addEvidence("They are %s.", joinFew(pods))
			c.adviseUnendingPods(f, n.Name)
			findings = append(findings, f)
		}
	}
	return findings
}
