package doctor

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// openRules tell that something is wrong, and may not know why. Each has the namespaces of the programs that would know.
var openRules = map[string][]string{
	"node-degraded": nil, "disk-mismatch": nil, "node-not-ready": nil, "node-rebooting": nil, "update-stuck": nil, "node-unconfigured": nil, "node-cordoned": nil,
	"node-flapping": nil, "pods-unstarting": nil, "pod-failing": nil, "workload-short": nil, "config-ignored": {mcoNamespace}, "pods-unending": nil, "attach-failing": nil, "condition-failing": nil, "operator-unhealthy": nil, "keeps-failing": nil, "overdue": nil,
	"drain-stuck": {mcoNamespace}, "render-failed": {mcoNamespace}, "pool-degraded": {mcoNamespace}, "pool-stalled": {mcoNamespace}, "pool-unrendered": {mcoNamespace},
	"machine-failed": nil, "machine-deleting": nil, "machine-provisioning": {mcoNamespace, approverNamespace}, "machines-churning": {mcoNamespace, approverNamespace},
	"node-refused": {mcoNamespace}, "etcd-slow": nil, "pool-paused": nil, "csr-unsigned": {"openshift-kube-controller-manager"}, "config-missing": {mcoNamespace}, "first-boot-failing": {mcoNamespace},
	"csr-pending": {approverNamespace}, "node-uninitialized": {snapshot.CloudNamespace}, "cluster-version-failing": {"openshift-cluster-version"},
}

const approverNamespace, machineNamespace = "openshift-cluster-machine-approver", "openshift-machine-api"

func (f *Finding) open() bool {
	_, open := openRules[f.ID]
	return open && f.Severity != Info
}

// shallow are the symptoms that have a cure, and are often the effect of another fault all the same.
var shallow = []string{"unreachable", "dns", "forbidden", "server-failing", "webhook", "webhook-denies", "out-of-memory", "interrupted", "controller-silent", "controller-config", "runtime-slow", "delete-refused"}

// search quotes, for each root cause that may have a deeper one, the best of the clues around it. While no cure is known, it looks further.
func (c *Cluster) search(findings []*Finding) {
	const mostFollowed = 5
	subjects, effects := map[Object]bool{}, map[*Finding][]*Finding{}
	for _, f := range findings {
		if subjects[f.Object] = true; len(effects[f.cause]) < mostFollowed {
			effects[f.cause] = append(effects[f.cause], f)
		}
	}
	usual := sync.OnceValue(func() map[string][]string { return c.usualTraits(subjects) })
	for _, f := range findings {
		if f.cause != nil || !f.open() {
			continue
		}
		scores := c.around(f, c.clueIndex())
		c.showFailedUnits(f)
		c.quote(f, ranked(scores, worthQuoting))
		if c.showJournalEnd(f); f.cured && !slices.Contains(shallow, f.Symptom) {
			c.mention(f, "Related", slices.DeleteFunc(ranked(scores, worthQuoting), func(k *clue) bool { return !k.weighty() }))
			continue
		}
		c.quote(f, c.refrainsOf(f))
		c.adviseClass(f)
		c.mention(f, "Related", ranked(scores, worthQuoting-1))
		beneath := map[*clue]int{}
		for _, effect := range effects[f] {
			maps.Copy(beneath, c.related(effect))
		}
		c.mention(f, "Near what it causes", ranked(beneath, worthQuoting))
		c.mention(f, "Earlier", ranked(c.around(f, c.bygones()), worthQuoting-1))
		c.showOddities(f, usual)
		if f.Severity == Error {
			c.mention(f, "From a host that is no Node", ranked(c.strangerScores(func(k *clue) bool { return c.age(k.last) < 12*time.Hour }), 2))
			near := map[string]bool{}
			for k := range scores {
				near[k.gist()] = near[k.gist()] || c.peersSayItToo(f, k)
			}
			c.mention(f, "Elsewhere, and perhaps unrelated", slices.DeleteFunc(slices.Clone(c.loudest()), func(k *clue) bool { return subjects[k.about] || near[k.gist()] }))
		}
	}
}

// mention adds the first clues that are news. They are too far off to draw a cure from.
func (c *Cluster) mention(f *Finding, heading string, clues []*clue) {
	said, room := vocabulary{}, maxMentioned
	said.learn(f.text())
	for _, k := range clues {
		if room == 0 {
			return
		}
		if k.sort == lingering || !said.isNews(k.text) || restates(f, k) || c.peersSayItToo(f, k) || probing.MatchString(k.text) {
			continue
		}
		room--
		said.learn(k.text)
		if c.bygone(k) {
			f.addEvidence("%s, %s ago: %s", heading, duration.HumanDuration(c.age(k.last)), k)
		} else {
			f.addEvidence("%s: %s", heading, k)
		}
	}
}

// quote adds the first few clues that are news, and the cure of the first that has one, unless the finding knows its own.
func (c *Cluster) quote(f *Finding, clues []*clue) {
	said, room := vocabulary{}, maxQuoted
	if said.learn(f.text()); f.cured {
		room--
	}
	// A driver that does not know a node may say why it could not register it.
	deeper := f.Symptom == "host-unknown"
	for _, k := range clues {
		text := k.text
		if k.sort == lingering {
			text = k.about.Name + " " + k.label
		}
		if room == 0 || !said.isNews(text) || restates(f, k) || k.sort == lingering && k.about == f.Object && f.ID == podFailingRule.ID {
			continue
		}
		room--
		said.learn(k.String())
		f.Evidence = append(f.Evidence, "Related: "+k.String())
		if f.ID == nodeDegradedRule.ID && k.ofDaemon() && k.node == f.Object.Name && k.count >= 3 { // Its reason may be only that the retries ran out.
			f.errors = append(f.errors, k.text)
		}
		if s := c.symptomOf(speakerAround(f, k), k.text); s != nil && (!f.cured || deeper && k.ofDriver() && k.count >= 3 && s.name != f.Symptom) && c.travels(s) && !echoes(f, k, s) {
			f.cured, f.basis, deeper = true, utterance{speakerAround(f, k), k.text}, false
			f.adviseFirst(func() {
				f.advise("If what is related is the cause (%s): %s", s.name, s.advice)
				if k.node != "" && slices.Contains(f.Nodes(), k.node) {
					c.adviseSteps(f, s, k.text, k.node)
				}
			})
		}
	}
}

// echoes reports whether a clue only tells that others do not reach what has failed.
func echoes(f *Finding, k *clue, s *symptom) bool {
	return k.ofProbe() || f.ID == podFailingRule.ID && k.about != f.Object && strings.Contains(k.text, "connection refused") && s.name == "unreachable"
}

// speakerAround is whose words a clue near a finding may be taken for.
func speakerAround(f *Finding, k *clue) speaker {
	switch {
	case f.ID == attachFailingRule.ID && k.ofDriver():
		return ofAttach | ofCloud
	case k.about.Kind == "PersistentVolumeClaim":
		return k.speaker()
	case k.about.Namespace == snapshot.CloudNamespace || k.about.Namespace == machineNamespace:
		return ofCloud
	}
	return ofKubelet | ofOperator
}

// travels reports whether a symptom's cure holds wherever its message turns up.
func (c *Cluster) travels(s *symptom) bool {
	return !s.vague && (s.of&(ofKubelet|ofAttach|ofCloud) != 0 || s.of == ofPrograms && !s.inConfig && !c.ManagedByNodetend)
}

var (
	// onlyTheState is how programs say that a thing has failed, and not why.
	onlyTheState = regexp.MustCompile(`^Back-off restarting failed container|machine has gone "Failed" phase|has no node yet`)
	drainRetry   = regexp.MustCompile(`error when (evicting|waiting for) pod.*(global timeout reached|violate the pod's disruption budget)`)
)

// restates reports whether a clue tells only what a finding has found, in other words.
func restates(f *Finding, k *clue) bool {
	m := refusedPod.FindStringSubmatch(k.text)
	if m == nil || !mentions(f.text(), m[2]) {
		return onlyTheState.MatchString(k.text)
	}
	return drainRetry.MatchString(k.text) || strings.Contains(f.text(), notEvicted+": ")
}
