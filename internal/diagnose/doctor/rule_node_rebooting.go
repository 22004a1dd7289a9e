package doctor

import (
	"fmt"
	"time"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
)

var nodeRebootingRule = Rule{
	ID: "node-rebooting", Title: "A node reboots again and again", check: checkNodeRebooting,
	Page: `Between two reboots such a node is Ready, and seems to be in the middle of an ordinary update. Its update may never
count as done, a unit of its config may reboot it, or its kernel or hardware may fail.

doctor counts the boots that the kubelet has reported in the last hour. It takes three more than the pool has had new configs
in two hours, the last within 20 minutes.`,
}

// rebootLoop is the number of a node's recent boots, if they go on and new configs do not account for them.
func (c *Cluster) rebootLoop(n *Node) int {
	const tooMany = 3
	boots, goesOn := map[string]bool{}, false
	for _, e := range c.EventsOf("Node", n.Name) {
		if seen := snapshot.EventTime(e); e.Reason == "Rebooted" && c.recent(seen) {
			boots[e.Message], goesOn = true, goesOn || c.age(seen) < rebootWarnAfter // The message has the boot's ID.
		}
	}
	if !goesOn || len(boots) < tooMany {
		return 0
	}
	unexplained := len(boots)
	for i := range c.Configs {
		if pool, _ := render.PoolInName(c.Configs[i].Name); pool != "" && pool == n.Pool && c.newerThan(c.Configs[i].CreationTimestamp.Time, 2*time.Hour) {
			unexplained--
		}
	}
	if unexplained < tooMany {
		return 0
	}
	return len(boots)
}

func checkNodeRebooting(c *Cluster) (findings []*Finding) {
	for _, n := range c.Members {
		boots := c.rebootLoop(n)
		if boots == 0 {
			continue
		}
		f := n.stuckFinding(Error, fmt.Sprintf("Node %s has rebooted %s in the last hour", n.Name, count(boots, "time")))
		f.similar = n.Desired
		if n.updating() {
			f.addEvidence("It has not finished its update to %s.", n.Desired)
		}
		c.showDaemon(f, n)
		c.showUpdate(f, c.lastUpdate(n))
		f.advise("The end of the last boot's journal shows who asked for the reboot. If nobody did, it crashed or lost power.")
		if c.ManagedByNodetend {
			f.advise("On the node:")
			f.run("journalctl", "-b", "-1", "--lines=200")
		} else {
			f.run(OnHost(n.Name, "journalctl", "-b", "-1", "--lines=200")...)
			c.adviseDaemonLog(f, n)
		}
		findings = append(findings, f)
	}
	return findings
}
