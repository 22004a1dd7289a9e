package doctor

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// These parts of the search go by what a clue says, and not by where it is from.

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

// gist is the same for the lines in which the pods of one workload, or the journals of several nodes, say one thing.
func (k *clue) gist() string {
	words := slices.DeleteFunc(wordsOf(k.text), func(word string) bool { return word == k.node || strings.ContainsAny(word, "0123456789") })
	return k.about.Namespace + " " + strings.Join(words, " ")
}

// gatherSayers lists, for each gist, the nodes that have logged it and are well.
func (c *Cluster) gatherSayers() map[string][]string {
	sayers := map[string][]string{}
	for _, k := range c.clues() {
		n, pod := c.Member(k.node), c.podsByName[k.about]
		if k.sort == logged && n != nil && n.Unhealthy == "" && !n.degraded() && !n.updating() && pod == nil {
			sayers[k.gist()] = append(sayers[k.gist()], k.node)
		}
	}
	return sayers
}

// peersSayItToo reports whether nodes that are well log the same line, so that it does not explain a fault of another.
func (c *Cluster) peersSayItToo(f *Finding, k *clue) bool {
	nodes := f.Nodes()
	return k.sort == logged && (slices.Contains(nodes, k.node) || k.about.Kind == "Node" && k.count < 3) &&
		slices.ContainsFunc(c.sayers()[k.gist()], func(node string) bool { return node != k.node && !slices.Contains(nodes, node) })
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

// gatherLoudest lists the errors that are repeated and go on, and the failing conditions that say much, the weightiest first.
func (c *Cluster) gatherLoudest() (clues []*clue) {
	const most = 300
	weighed := 0
	for _, k := range c.clues() {
		stands := k.sort == logged && k.count >= 3 && c.newerThan(k.last, lingersAfter) && !machineless.MatchString(k.text) || k.sort == conditioned
		if !stands || weighed == most || len(c.sayers()[k.gist()]) > 3 {
			continue
		}
		if weighed++; c.weight(k) >= 2 || k.weighty() {
			clues = append(clues, k)
		}
	}
	slices.SortStableFunc(clues, func(a, b *clue) int { return cmp.Compare(c.weight(b), c.weight(a)) })
	return clues
}
