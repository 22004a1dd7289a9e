package doctor

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// The search ranks a clue by how closely it bears on a finding, and by how much it says.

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

// alike finds the clues that share rare words with a finding, or that speak of its pool.
func (index clueIndex) alike(f *Finding) map[*clue]bool {
	const (
		// A word is rare if few clues have it, and it is long or is a name.
		few, long = 6, 9
		enough    = 3
	)
	shared, found := map[*clue]int{}, map[*clue]bool{}
	for _, word := range slices.Compact(slices.Sorted(slices.Values(wordsOf(f.text())))) {
		clues := index[handle{byWord, word}]
		if len(clues) > few || len(word) < long && (len(word) < 5 || !strings.ContainsAny(word, "-.")) {
			continue
		}
		for _, k := range clues {
			// An object that nobody reads is seldom named by chance.
			if shared[k]++; shared[k] >= enough || k.sort == conditioned && k.about.Name == word {
				found[k] = true
			}
		}
	}
	if f.Object.Kind == "MachineConfigPool" {
		for _, k := range index[handle{byWord, f.Object.Name}] {
			if strings.Contains(strings.ToLower(k.text), "pool") {
				found[k] = true
			}
		}
	}
	return found
}

// peersSayItToo reports whether nodes that are well log the same line, so that it does not explain a fault of another.
func (c *Cluster) peersSayItToo(f *Finding, k *clue) bool {
	nodes := f.Nodes()
	return k.sort == logged && (slices.Contains(nodes, k.node) || k.about.Kind == "Node" && k.count < 3) &&
		slices.ContainsFunc(c.sayers()[k.gist()], func(node string) bool { return node != k.node && !slices.Contains(nodes, node) })
}

// refrainsOf lists those that name a finding's object or are its own. If some say that a thing is not so, it is only they.
func (c *Cluster) refrainsOf(f *Finding) []*clue {
	scores, index := map[*clue]int{}, c.refrains()
	for h, closeness := range c.reachOf(f) {
		for _, k := range index[h] {
			switch {
			case closeness < named || h.by == byNamespace:
			case snapshot.Denies(k.text):
				scores[k] = 2
			case h.by == byWord && f.Object.Kind == "Machine" && len(f.Evidence) == 0:
				scores[k] = 1
			}
		}
	}
	clues := ranked(scores, 2)
	if len(clues) == 0 {
		clues = ranked(scores, 1)
	}
	return clues[:min(len(clues), maxMentioned)]
}
