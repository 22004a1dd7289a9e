package doctor

import (
	"fmt"
	"time"
)

var nodeFlappingRule = Rule{
	ID: "node-flapping", Title: "A node is Ready and NotReady by turns", check: checkNodeFlapping,
	Page: `The node is Ready at this moment, and has dropped out and come back many times without a reboot. Each time its pods
leave their Services, and they are evicted if it lasts. Its container runtime answers too slowly (PLEG), it is short of
memory or disk bandwidth, or its way to the API server fails.

doctor counts the kubelet's NodeReady events, less its boots. It takes five, at most 20 minutes apart on average, the
last within 20 minutes.`,
}

// flaps is the number of times that a node has become Ready without a boot, if that is frequent and goes on.
func (c *Cluster) flaps(n *Node) (times int, since time.Time) {
	const tooMany = 5
	var last time.Time
	for _, e := range c.EventsOf("Node", n.Name) {
		switch repeats, first, seen := occurrences(e); {
		case !c.recent(seen):
		case e.Reason == "Rebooted":
			times -= repeats
		case e.Reason == "NodeReady":
			if times, last = times+repeats, latest(last, seen); since.IsZero() || first.Before(since) {
				since = first
			}
		}
	}
	if times < tooMany || !c.newerThan(last, rebootWarnAfter) || last.Sub(since)/time.Duration(times) > rebootWarnAfter {
		return 0, time.Time{}
	}
	return times, since
}

func checkNodeFlapping(c *Cluster) (findings []*Finding) {
	for _, n := range c.Members {
		times, since := c.flaps(n)
		if times == 0 || n.Unhealthy != "" || c.machineDeleting(n) {
			continue
		}
		f := &Finding{
			Severity: Error, Object: n.object(), similar: "flapping", blames: []topic{{networkDown, n.Name}},
			Summary: fmt.Sprintf("Node %s has been dropping out%s, and has come back %s", n.Name, c.durationSuffix(since), count(times, "time")),
		}
		if k, _ := c.ownAccount(n); k != nil {
			f.addEvidence("%s", k)
			c.adviseSymptom(f, ofKubelet, k.text, n.Name)
		} else {
			f.advise("Its container runtime is slow, it is short of memory or disk bandwidth, or it loses the API server. The kubelet's journal says which, at each \"Node became not ready\".")
		}
		c.adviseKubeletJournal(f, n.Name)
		findings = append(findings, f)
	}
	return findings
}
