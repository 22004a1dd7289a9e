package doctor

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// loggedAbout is the newest recent error of a program that has one of the names, or "".
func (c *Cluster) loggedAbout(program snapshot.Program, names ...string) string {
	var newest snapshot.LogLine
	for _, line := range c.Logs {
		if line.Program == program && c.recent(line.Time) && !line.Time.Before(newest.Time) &&
			slices.ContainsFunc(names, func(name string) bool { return mentions(line.Text, name) }) {
			newest = line
		}
	}
	return newest.Text
}

// unfinalized is why a node's last OS update did not take, if its daemon has logged that.
func (c *Cluster) unfinalized(n *Node) string {
	for _, line := range c.logsOn(n.Name) {
		if reason, is := strings.CutPrefix(line.Text, snapshot.Unfinalized+": "); is {
			return reason
		}
	}
	return ""
}

// lastComplaint is the newest error in the log of a pod that fits, however old, or "". It is for a fault that an object reports.
func (c *Cluster) lastComplaint(fits func(said snapshot.Complaint) bool) string {
	var newest *snapshot.Complaint
	for i, said := range c.Complaints {
		if said.Pod != "" && said.Grave && (newest == nil || said.Last.After(newest.Last)) && fits(said) {
			newest = &c.Complaints[i]
		}
	}
	if newest == nil {
		return ""
	}
	return newest.Text
}

// lastWordsOf is the gravest and newest line of a container's log, however old. Failing that, it is an error of another container of the pod.
func (c *Cluster) lastWordsOf(pod *corev1.Pod, container string) string {
	rank := func(said snapshot.Complaint) int {
		switch own := said.Container == container || said.Container == ""; {
		case own && said.Grave:
			return 4
		case own && !said.Faint:
			return 3
		case own:
			return 2
		case said.Grave:
			return 1
		}
		return 0
	}
	best, highest := snapshot.Complaint{}, 0
	for _, said := range c.Complaints {
		if said.Pod != pod.Name || said.Namespace != pod.Namespace {
			continue
		}
		if r := rank(said); r > highest || r > 0 && r == highest && said.Last.After(best.Last) {
			best, highest = said, r
		}
	}
	return best.Text
}

// logsOn lists the daemon's lines from one node, the newest first.
func (c *Cluster) logsOn(node string) (lines []snapshot.LogLine) {
	pod := c.daemonOn(node)
	for _, line := range slices.Backward(c.Logs) {
		if line.Pod == pod {
			lines = append(lines, line)
		}
	}
	return lines
}

func (c *Cluster) daemonOn(node string) string {
	for _, pod := range c.pods[node] {
		if pod.Namespace == mcoNamespace && strings.HasPrefix(pod.Name, string(snapshot.ConfigDaemon)) {
			return pod.Name
		}
	}
	return ""
}

// lastErrorOf is the newest recent error of any pod of a program.
func (c *Cluster) lastErrorOf(program snapshot.Program) (pod, text string) {
	var newest snapshot.LogLine
	for _, line := range c.LastErrors {
		if line.Program == program && c.recent(line.Time) && (line.Time.After(newest.Time) || line.Time.Equal(newest.Time) && line.Pod > newest.Pod) {
			newest = line
		}
	}
	return newest.Pod, newest.Text
}

// showDaemon adds the last error of an OpenShift node's daemon, unless the node's reason says the same. It gives that error.
func (c *Cluster) showDaemon(f *Finding, n *Node) string {
	pod := c.daemonOn(n.Name)
	last := c.LastErrors[pod]
	if last.Text == "" || !c.recent(last.Time) || n.Reason != "" && strings.Contains(last.Text, n.Reason[:min(len(n.Reason), 60)]) {
		return ""
	}
	f.addEvidence("The last error of its daemon, pod %s: %s", pod, last.Text)
	return last.Text
}
