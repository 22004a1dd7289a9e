package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout"
)

var updateStuckRule = Rule{
	ID: "update-stuck", Title: "A node's update has stopped, and nothing reports an error", check: checkUpdateStuck,
	Page: `An OpenShift node is Ready and not Degraded, and has been in the middle of an update for an hour, or its daemon
does not run. The daemon may hang in a download or in rpm-ostree, may never have seen its new target, or may wait for the
controller to uncordon it. The node uses up its pool's budget meanwhile.

doctor gives the daemon's last error, and what the update changes.`,
}

const updateStuckAfter = time.Hour

// uncordoning reports whether OpenShift's daemon has finished, and waits for the controller to uncordon the node.
func (n *Node) uncordoning() bool {
	wanted := n.Object.Annotations[desiredDrainKey]
	return strings.HasPrefix(wanted, "uncordon-") && wanted != n.Object.Annotations[appliedDrainKey]
}

// lastProgress is a time by which the node's update had begun, and since which nothing shows it to have moved. It is zero if there is none.
func (c *Cluster) lastProgress(n *Node) time.Time {
	begun := c.drainStart(n, drain.Record{})
	if pool := c.Pool(n.Pool); begun.IsZero() && pool != nil && pool.Status.UpdatedMachineCount == 0 { // It is among the first.
		updating, _ := trueCondition(pool, mcfgv1.MachineConfigPoolUpdating)
		begun = updating.LastTransitionTime.Time
	}
	if begun.IsZero() {
		return begun
	}
	if config := c.Config(n.Desired); config != nil {
		begun = latest(begun, config.CreationTimestamp.Time)
	}
	for _, e := range c.EventsOf("Node", n.Name) {
		if e.Type != corev1.EventTypeWarning && e.Count <= 1 {
			begun = latest(begun, snapshot.EventTime(e))
		}
	}
	return latest(begun, n.ReadyChanged)
}

func (c *Cluster) daemonFails(node string) bool {
	return slices.ContainsFunc(c.pods[node], func(pod corev1.Pod) bool {
		_, fails := c.faultOf(&pod)
		return fails && workloadOf(&pod) == string(snapshot.ConfigDaemon)
	})
}

func (c *Cluster) updateStuck(n *Node) bool {
	if c.ManagedByNodetend || n.Object == nil || n.degraded() || n.Unhealthy != "" || c.machineDeleting(n) || !n.updating() && !(n.Cordoned() && n.uncordoning()) {
		return false
	}
	return (c.daemonFails(n.Name) || n.Phase != rollout.Draining && c.age(c.lastProgress(n)) >= updateStuckAfter) && c.drainStuck(n) == nil
}

func checkUpdateStuck(c *Cluster) (findings []*Finding) {
	for _, n := range c.Members {
		if !c.updateStuck(n) {
			continue
		}
		f := n.stuckFinding(Error, fmt.Sprintf("Node %s is stuck in its update to %s%s", n.Name, n.Desired, c.durationSuffix(c.lastProgress(n))))
		f.similar, f.blames = n.Desired+n.State, []topic{{daemonDown, n.Name}}
		findings = append(findings, f)
		if n.uncordoning() {
			f.blames = append(f.blames, topic{podsDown, string(snapshot.ConfigController)})
			f.addEvidence("Its daemon has finished, and the controller has not uncordoned it.")
			c.adviseController(f)
			continue
		}
		f.addEvidence("Its state is %s, and it reports no error.", n.State)
		said := c.showDaemon(f, n)
		c.followLeads(f, said, n.Pool, n.Desired)
		c.showUpdate(f, c.lastUpdate(n))
		if c.strandedOn(n) {
			c.adviseStranded(f, n, "in the middle of an update")
		}
		if c.adviseSymptom(f, ofNode, said, n.Name) == nil {
			c.explainLastStep(f, n)
		}
		f.advise("See what its daemon is doing. One that hangs starts the update again when it is restarted:")
		c.adviseDaemonLog(f, n)
		f.run(restartDaemon(n.Name)...)
	}
	return findings
}

// explainLastStep is for a daemon that began something during this update, and has said no more.
func (c *Cluster) explainLastStep(f *Finding, n *Node) {
	for _, line := range c.logsOn(n.Name) {
		if !line.IsStep() || line.Time.Before(c.drainStart(n, drain.Record{})) {
			continue
		}
		f.addEvidence("The last step that its daemon began: %s", line.Text)
		if strings.Contains(strings.ToLower(line.Text), "reboot") {
			f.advise("It asked for a reboot, which has not come. Look for an inhibitor or a unit that does not stop, and reboot it by hand: it is drained.")
			f.run(OnHost(n.Name, "systemctl", "list-jobs")...)
		} else {
			f.advise("That step hangs: most often a download from a registry that the node or its proxy does not reach, or rpm-ostreed itself, which can be restarted.")
			f.run(OnHost(n.Name, "journalctl", "-u", "rpm-ostreed", "--lines=50")...)
		}
		return
	}
}

func (c *Cluster) adviseDaemonLog(f *Finding, n *Node) {
	f.addLine(commandIndent + "oc -n " + mcoNamespace + " logs -c machine-config-daemon " + c.daemonPodArgument(n))
}

func (c *Cluster) adviseController(f *Finding) {
	if pod, last := c.lastErrorOf(snapshot.ConfigController); pod != "" {
		f.addEvidence("The last error of the controller, pod %s: %s", pod, last)
		c.adviseSymptom(f, ofRender, last, "")
	}
	f.advise("See that the controller runs, and what it says. One that hangs goes on when its pod is deleted:")
	f.run("oc", "-n", mcoNamespace, "logs", "deployment/machine-config-controller", "-c", "machine-config-controller", "--tail=100")
}
