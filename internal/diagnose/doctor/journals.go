package doctor

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodetend/nodetend/internal/rollout/membership"
)

// A journal that is in a dump was put there for a reason. It is read whatever its dates and its wording.

// victim is how systemd tells of a unit that was not started because another had failed.
var victim = regexp.MustCompile(`^Dependency failed for|failed with result 'dependency'`)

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
			f.errors = append(f.errors, k.text)
		}
	}
	passing := ", or take it for a passing one"
	if words[0].count > 1 {
		passing = ""
	}
	switch unit := words[0].unit; {
	case slices.ContainsFunc(journal, func(k *clue) bool { return victim.MatchString(k.text) && !c.bygone(k) }):
		f.advise("The first unit to fail was %s. systemd does not start those that need it again, even if it runs by now: cure its error%s, and reboot the node.", unit, passing)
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
	return slices.ContainsFunc(c.journals()[n.Name], func(k *clue) bool {
		return k.last.After(n.ReadyChanged) && c.newerThan(k.last, rebootWarnAfter)
	})
}

// strangerScores weighs the newest of those that fit.
func (c *Cluster) strangerScores(fits func(*clue) bool) map[*clue]int {
	scores, all := map[*clue]int{}, c.strangers()
	for _, k := range all[:min(len(all), 10*maxPerHandle)] {
		if !fits(k) {
			continue
		}
		if scores[k] = c.weight(k); !k.faint {
			scores[k]++
		}
	}
	return scores
}

// oldBootImage are the symptoms that a boot image of an earlier release shows in a first boot.
var oldBootImage = []string{"unknown-field", "ignition-invalid", "image-rejected", "ostree-silent", "os-image-unfit", "root-unprepared"}

// ofMachine reports whether a journal's host is a Machine, or its file's name ends in that Machine's.
func (k *clue) ofMachine(m *machinev1.Machine) bool {
	for rest, more := k.file, true; more; _, rest, more = strings.Cut(rest, "-") {
		if resembles(m, rest) {
			return true
		}
	}
	return resembles(m, k.node)
}

// explainByJournal quotes a journal that may be a Machine's: it is from its lifetime, and has its name or that of no Machine. It reports whether there is one.
func (c *Cluster) explainByJournal(f *Finding, m *machinev1.Machine) bool {
	clues := ranked(c.strangerScores(func(k *clue) bool {
		ofAnother := func(other machinev1.Machine) bool { return k.ofMachine(&other) }
		return !k.last.Before(m.CreationTimestamp.Time) && (k.ofMachine(m) || !slices.ContainsFunc(c.Machines, ofAnother))
	}), 1)
	if len(clues) == 0 {
		return false
	}
	if clues[0].ofMachine(m) {
		f.addEvidence("The dump has a journal under this Machine's name or address: %s.", cmp.Or(clues[0].file, clues[0].node))
	} else {
		f.addEvidence("The dump has a journal of %s, which is no Node, and may be this Machine.", clues[0].node)
		f.advise("This holds if that journal is this Machine's.")
	}
	said := vocabulary{}
	for _, k := range clues[:min(len(clues), maxQuoted)] {
		if said.isNews(k.text) {
			said.learn(k.text)
			f.Evidence, f.errors = append(f.Evidence, k.String()), append(f.errors, k.text)
		}
	}
	pool := membership.Worker
	if role := m.Labels[machineRoleLabel]; c.Pool(role) != nil {
		pool = role
	}
	origins := c.ownersOnly(c.followLeads(f, clues[0].text, pool, ""))
	// The cluster has rendered and served that config, so it is the reader that is too old.
	if s := c.symptomOf(ofNode|ofKubelet, clues[0].text); s != nil && s.name == "ignition-version" {
		f.Symptom, f.cured = s.name, true
		f.advise("The programs of its boot image are too old for the Ignition version that the cluster serves; the MachineConfigs need no change. Let any update of its pool finish, give its MachineSet a boot image of this release, and replace the Machine.")
		return true
	}
	s := c.adviseSymptom(f, ofNode|ofKubelet, clues[0].text, "")
	if len(origins) == 0 {
		origins = c.followSymptom(f, s, pool)
	}
	if len(origins) > 0 && !hostsFault(s) {
		f.advise("If the config is at fault, correct it, and replace the Machine:")
		c.adviseEdits(f, origins)
	} else if s == nil || s.vague || slices.Contains(oldBootImage, s.name) {
		f.advise("A first boot runs the programs of the boot image, which stays as old as the MachineSet. If they are what fails, give its MachineSet a boot image of this release, and replace the Machine.")
	}
	return true
}

// unitState is systemd's word that a unit has failed, which does not say why.
var unitState = regexp.MustCompile(`^Failed to start |Failed with result|process exited, code=`)

// failureOf gathers the errors of a node's journal that stand, and that healthy nodes do not have.
func (c *Cluster) failureOf(f *Finding, n *Node, s *symptom) failure {
	how := failure{symptom: s}
	for _, k := range c.journals()[n.Name] {
		switch {
		case c.bygone(k) || c.peersSayItToo(f, k) || victim.MatchString(k.text) || probing.MatchString(k.text):
		case k.unit != "":
			how.said, how.explained = how.said+"\n"+k.text, true
			f.errors = append(f.errors, k.text)
		case unitState.MatchString(k.text):
		case k.grave && k.count >= 3, strings.Contains(k.text, "Permission denied"):
			how.said += "\n" + k.text
			if class := c.symptomOf(ofLastResort, k.text); class != nil && !class.vague { // Any journal has some of the vague sort.
				f.errors = append(f.errors, k.text)
			}
		case strings.Contains(k.text, "Found dependency on") || strings.Contains(k.text, "ordering cycle"):
			how.said += "\n" + k.text
		}
	}
	how.explained = how.explained || slices.ContainsFunc(c.pods[n.Name], func(pod corev1.Pod) bool {
		fault, is := c.faultOf(&pod)
		return is && breaksNetwork(&pod, fault)
	})
	return how
}
