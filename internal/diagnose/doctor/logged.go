package doctor

import (
	"regexp"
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

// probing is what a kubelet says of its pods, and not of itself.
var probing = regexp.MustCompile(`(?i)(^|[^d])probe|Error syncing pod|ContainerStatus`)

// ownAccount is the line of a node's journal or its events that best says what ails it, with its symptom.
func (c *Cluster) ownAccount(n *Node) (best *clue, its *symptom) {
	rank := func(k *clue, s *symptom) int {
		at := slices.IndexFunc(symptoms, func(other symptom) bool { return other.name == s.name })
		// An effect, or a mishap that came once, yields to an error that lasts.
		if s.vague || victim.MatchString(k.text) || k.count == 1 && k.unit == "" && slices.Contains(shallow, s.name) {
			at += len(symptoms)
		}
		return at
	}
	for _, k := range c.clueIndex()[handle{byObject, n.object().String()}] {
		s := c.symptomOf(ofKubelet, k.text)
		if s != nil && (s.of == ofKubelet || !probing.MatchString(k.text) && (k.grave || k.count > 1 || k.unit != "")) && (its == nil || rank(k, s) < rank(best, its)) {
			best, its = k, s
		}
	}
	return best, its
}

// journalGoesOn reports whether a node has written to its journal since it fell silent, which shows that it is on.
func (c *Cluster) journalGoesOn(n *Node) bool {
	return slices.ContainsFunc(c.clueIndex()[handle{byObject, n.object().String()}], func(k *clue) bool {
		return k.sort == logged && k.last.After(n.ReadyChanged) && c.newerThan(k.last, rebootWarnAfter)
	})
}
