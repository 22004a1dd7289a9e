package doctor

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// handle is one way to reach a clue.
type handle struct {
	by   handleSort
	name string
}

type handleSort int

const (
	// byObject goes by Object.String, and byWord by any name, address or ID that a clue has in it.
	byObject handleSort = iota
	byWord
	byNode
	// byDaemon is a node's daemon, agent or journal.
	byDaemon
	byNamespace
	byDriver
)

// How closely a clue bears on a finding. It is quoted if that and its own weight come to worthQuoting.
const (
	sameField = 1 + iota
	nearby
	named
	itsOwn

	worthQuoting = 4
	maxQuoted    = 4
	// maxMentioned is how many more are quoted of each weaker sort, for a finding that has no cure.
	maxMentioned = 2
	// maxPerHandle keeps the search linear: only the newest clues are reached.
	maxPerHandle = 40
)

// clueIndex finds clues by their handles.
type clueIndex map[handle][]*clue

func (k *clue) handles() []handle {
	all := []handle{{byObject, k.about.String()}, {byWord, k.about.Name}, {byNode, k.node}, {byNamespace, k.about.Namespace}}
	if k.about.Kind == "Namespace" {
		all = append(all, handle{byNamespace, k.about.Name})
	}
	if k.ofDaemon() {
		all = append(all, handle{byDaemon, k.node})
	}
	if k.ofDriver() {
		all = append(all, handle{byDriver, "csi"})
	}
	for _, word := range wordsOf(k.text) {
		all = append(all, handle{byWord, word})
	}
	return all
}

func (k *clue) ofDaemon() bool {
	return k.about.Kind == "Node" || strings.HasPrefix(k.about.Name, string(snapshot.ConfigDaemon)) || strings.HasPrefix(k.about.Name, agentPods)
}

func (k *clue) ofDriver() bool { return k.about.Kind == "Pod" && strings.Contains(k.about.Name, "csi") }

// ofProbe is true of a failed probe, whose "connection refused" only says that the program is down.
func (k *clue) ofProbe() bool { return k.sort == warned && probing.MatchString(k.text) }

// weighty is true of a line that newer chatter must not put out of reach.
func (k *clue) weighty() bool {
	return k.unit != "" || k.sort == logged && !k.faint && (k.grave || k.count >= 3)
}

func indexClues(clues []*clue) clueIndex {
	index := clueIndex{}
	for _, k := range clues {
		for _, h := range k.handles() {
			if have := index[h]; h.name != "" && (len(have) < maxPerHandle || k.weighty() && len(have) < 4*maxPerHandle) && (len(have) == 0 || have[len(have)-1] != k) {
				index[h] = append(have, k)
			}
		}
	}
	return index
}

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

// reach is what surrounds a finding, and how closely.
type reach map[handle]int

func (r reach) add(closeness int, by handleSort, names ...string) {
	for _, name := range names {
		if h := (handle{by, name}); name != "" {
			r[h] = max(r[h], closeness)
		}
	}
}

func (r reach) addHost(providerID string, addresses []corev1.NodeAddress) {
	if providerID != "" {
		r.add(named, byWord, path.Base(providerID))
	}
	for _, a := range addresses {
		r.add(named, byWord, a.Address)
	}
}

func (r reach) addMachine(m *machinev1.Machine) {
	if m != nil {
		r.add(named, byWord, m.Name, hostOf(m))
		r.addHost(ptr.Deref(m.Spec.ProviderID, ""), m.Status.Addresses)
	}
}

func (c *Cluster) reachOf(f *Finding) reach {
	r, o := reach{}, f.Object
	r.add(itsOwn, byObject, o.String())
	if r.add(sameField, byNamespace, openRules[f.ID]...); snapshot.Platform(o.Namespace) {
		r.add(sameField, byNamespace, o.Namespace)
	}
	nodes := f.Nodes()
	switch o.Kind {
	case "ClusterOperator":
		if operator := c.operator(o.Name); operator != nil {
			r.add(nearby, byNamespace, snapshot.NamespacesOf(operator)...)
		}
	case "MachineConfigPool", "ClusterVersion": // Their names are everyday words.
		r.add(nearby, byNamespace, openRules[f.ID]...)
	case "ControllerConfig", "MachineOSConfig":
		r.add(nearby, byNamespace, mcoNamespace)
	case "Machine":
		r.addMachine(c.machinesByName[o])
	case "MachineSet":
		r.add(named, byWord, o.Name)
		for _, m := range c.machinesOfSet(o) {
			if m.Status.NodeRef == nil {
				r.addMachine(m)
			}
		}
	default:
		r.add(named, byWord, o.Name)
	}
	for _, name := range nodes {
		r.add(named, byWord, name)
		r.add(named, byDaemon, name)
		r.add(nearby, byNode, name)
		if r.addMachine(c.machines[name]); c.Node(name) != nil {
			r.addHost(c.Node(name).Spec.ProviderID, c.Node(name).Status.Addresses)
		}
	}
	if f.ID == attachFailingRule.ID {
		r.add(nearby, byDriver, "csi")
		r.add(nearby, byNamespace, snapshot.StorageNamespaces...)
	}
	if controlPlaneSlow.MatchString(f.text()) || strings.HasPrefix(f.Symptom, "etcd-") {
		r.add(named, byNamespace, "openshift-etcd", "openshift-etcd-operator")
	}
	// The finding's own text may name a volume, a pod, an instance, or the namespace of a program that knows more.
	text := f.text()
	for _, word := range wordsOf(text) {
		if (snapshot.Platform(word) || f.ID == drainStuckRule.ID && strings.Contains(text, " "+word+"/")) && !slices.Contains(tendingNamespaces, word) {
			r.add(nearby, byNamespace, word)
		}
		if len(word) >= 8 && strings.Contains(word, "-") && strings.ContainsAny(word, "0123456789") && word[0] > '9' && !strings.HasPrefix(word, "rendered-") {
			r.add(nearby, byWord, word)
		}
	}
	return r
}

func (f *Finding) text() string { return f.Summary + "\n" + strings.Join(f.Evidence, "\n") }

// vocabulary is the words that have been said.
type vocabulary map[string]bool

func (v vocabulary) learn(text string) {
	for _, word := range wordsOf(strings.ToLower(text)) {
		v[word] = true
	}
}

// isNews reports whether a text says more than has been said, beyond the few words in which programs wrap an error.
func (v vocabulary) isNews(text string) bool {
	fresh, words := 0, slices.DeleteFunc(wordsOf(strings.ToLower(Plain(text))), func(word string) bool { return word == "" || word[0] <= '9' })
	for _, word := range words {
		if !v[word] {
			fresh++
		}
	}
	return fresh > 0 && (fresh >= 6 || 3*fresh >= len(words))
}

// weight is how much a clue says by itself.
func (c *Cluster) weight(k *clue) (weight int) {
	if c.symptomOf(ofAnyone|ofAttach, k.text) != nil {
		weight++
	}
	if k.count >= 3 || k.sort == lingering || k.sort == conditioned {
		weight++
	}
	if k.grave {
		weight++
	}
	if k.unit != "" {
		weight++
	}
	if k.ofProbe() {
		weight--
	}
	if victim.MatchString(k.text) && slices.ContainsFunc(c.journals()[k.node], func(other *clue) bool { return other.unit != "" }) {
		weight -= 2
	}
	return weight
}

func (f *Finding) open() bool {
	_, open := openRules[f.ID]
	return open && f.Severity != Info
}

// around scores the clues of an index that a finding reaches.
func (c *Cluster) around(f *Finding, index clueIndex) map[*clue]int {
	scores := map[*clue]int{}
	if !f.open() || len(index) == 0 {
		return scores
	}
	for h, closeness := range c.reachOf(f) {
		for _, k := range index[h] {
			scores[k] = max(scores[k], closeness)
		}
	}
	for k := range index.alike(f) {
		scores[k] = max(scores[k]+1, nearby)
	}
	for k, closeness := range scores {
		if scores[k] += c.weight(k); (closeness < itsOwn || k.count < 3) && c.peersSayItToo(f, k) {
			scores[k] -= 2
		}
	}
	return scores
}

// related scores the clues around a finding that are worth quoting.
func (c *Cluster) related(f *Finding) map[*clue]int {
	scores := c.around(f, c.clueIndex())
	maps.DeleteFunc(scores, func(_ *clue, score int) bool { return score < worthQuoting })
	return scores
}

// ranked lists the clues that have at least some score, the best first.
func ranked(scores map[*clue]int, least int) []*clue {
	clues := slices.DeleteFunc(slices.Collect(maps.Keys(scores)), func(k *clue) bool { return scores[k] < least })
	slices.SortFunc(clues, func(a, b *clue) int {
		return cmp.Or(cmp.Compare(scores[b], scores[a]), b.last.Compare(a.last), strings.Compare(a.text, b.text), compareObjects(a.about, b.about))
	})
	return clues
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
		if s := c.symptomOf(speakerAround(f, k), k.text); s != nil && (!f.cured || deeper && k.ofDriver() && k.count >= 3 && s.name != f.Symptom) && c.travels(s) && !echoes(f, k, s) {
			rest := f.Remedy
			f.cured, f.Remedy, deeper = true, "", false
			f.advise("If what is related is the cause (%s): %s", s.name, s.advice)
			if k.node != "" && slices.Contains(f.Nodes(), k.node) {
				c.adviseSteps(f, s, k.text, k.node)
			}
			f.addLine(rest)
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
