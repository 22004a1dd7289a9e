package doctor

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// A journal that is in a dump was put there for a reason. These parts of the search read it whatever its dates and its wording.

// victim is how systemd tells of a unit that was not started because another had failed.
var victim = regexp.MustCompile(`^Dependency failed for|failed with result 'dependency'`)

// gatherJournals lists the complaints of each host's journal, the newest first.
func (c *Cluster) gatherJournals() map[string][]*clue {
	journals := map[string][]*clue{}
	for _, k := range newestFirst(c.complaints()) {
		if k.sort == logged && k.about.Kind == "Node" {
			journals[k.node] = append(journals[k.node], k)
		}
	}
	return journals
}

// showFailedUnits quotes the last words of the units that failed on a finding's node, the first to fail first.
func (c *Cluster) showFailedUnits(f *Finding) {
	nodes := f.Nodes()
	if pod := c.podsByName[f.Object]; pod != nil {
		if n := c.Member(pod.Spec.NodeName); n != nil && n.Unhealthy != "" {
			nodes = []string{n.Name}
		}
	}
	if len(nodes) != 1 {
		return
	}
	journal := c.journals()[nodes[0]]
	words := slices.DeleteFunc(slices.Clone(journal), func(k *clue) bool { return k.unit == "" || c.bygone(k) || c.peersSayItToo(f, k) })
	if len(words) == 0 {
		return
	}
	slices.Reverse(words)
	said, room := vocabulary{}, maxQuoted
	said.learn(f.text())
	for _, k := range words {
		if room > 0 && said.isNews(k.text) {
			room--
			said.learn(k.text)
			f.addEvidence("Just before %s failed: %s", k.unit, k)
		}
	}
	switch unit := words[0].unit; {
	case slices.ContainsFunc(journal, func(k *clue) bool { return victim.MatchString(k.text) && !c.bygone(k) }):
		f.advise("The first unit to fail was %s. systemd does not start those that need it again, even if it runs by now: cure its error, or take it for a passing one, and reboot the node.", unit)
	case room < maxQuoted:
		f.advise("If the failure of %s is the cause, cure on the node the error before it, and start it again.", unit)
	}
}

// showJournalEnd quotes the last errors of a node that is down, if nothing else of its journal has been.
func (c *Cluster) showJournalEnd(f *Finding) {
	n := c.Member(f.Object.Name)
	if f.Object.Kind != "Node" || n == nil || n.Unhealthy == "" || strings.Contains(f.text(), "The journal of "+n.Name) {
		return
	}
	journal, scores := c.journals()[n.Name], map[*clue]int{}
	for _, k := range journal {
		scores[k] = c.weight(k)
	}
	c.mention(f, "Its last complaints", ranked(scores, 1))
	c.mention(f, "Its last complaints", journal)
	if len(journal) > 0 && c.age(journal[0].last) > 12*time.Hour && slices.ContainsFunc(journal, func(k *clue) bool { return strings.Contains(k.text, "not yet valid") }) {
		f.addEvidence("Those lines are dated %s before the dump.", duration.HumanDuration(c.age(journal[0].last)))
		f.advise("If that journal is fresh, the node's clock is behind, and certificates are not yet valid to it. Set the clock, see that it reaches its time servers, and restart the kubelet.")
	}
}
