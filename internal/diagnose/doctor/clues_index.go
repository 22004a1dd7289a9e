package doctor

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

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

// evidence has the clues, in each arrangement that a rule or the search asks for. Each is made at its first use, and has the newest first.
type evidence struct {
	// clues may be about a fault that stands. strangers are from the journals of hosts that are no Node.
	clues, strangers, loudest func() []*clue
	// bygones are the errors of the last half day that have not come again. A program may say only once why it gives up.
	clueIndex, bygones, refrains func() clueIndex
	// journals has the complaints of each host, whatever their dates.
	journals func() map[string][]*clue
	sayers   func() map[string][]string
}

func (c *Cluster) arrangeClues() {
	said := sync.OnceValue(func() []*clue { return newestFirst(slices.Concat(c.warnings(), c.logged(false))) })
	where := func(fits func(*clue) bool) []*clue {
		return slices.DeleteFunc(slices.Clone(said()), func(k *clue) bool { return !fits(k) })
	}
	c.clues = sync.OnceValue(func() []*clue {
		return newestFirst(append(where(func(k *clue) bool { return !c.bygone(k) }), c.lingering()...))
	})
	c.clueIndex = sync.OnceValue(func() clueIndex { return indexClues(c.clues()) })
	c.bygones = sync.OnceValue(func() clueIndex {
		return indexClues(where(func(k *clue) bool { return c.bygone(k) && !k.faint && c.age(k.last) <= 12*time.Hour }))
	})
	c.strangers = sync.OnceValue(func() []*clue {
		return where(func(k *clue) bool { return k.ofJournal() && c.Member(k.node) == nil })
	})
	c.journals = sync.OnceValue(func() map[string][]*clue {
		journals := map[string][]*clue{}
		for _, k := range where((*clue).ofJournal) {
			journals[k.node] = append(journals[k.node], k)
		}
		return journals
	})
	c.refrains, c.sayers, c.loudest = sync.OnceValue(c.gatherRefrains), sync.OnceValue(c.gatherSayers), sync.OnceValue(c.gatherLoudest)
}

// gatherRefrains is for a controller that waits for ever, and calls that no error. All that shows is a line that comes again and again,
// or a Normal event. Healthy clusters are full of these, so they never make a finding.
func (c *Cluster) gatherRefrains() clueIndex {
	clues, sayer, gists := c.logged(true), map[string]string{}, map[*clue]string{}
	for _, k := range clues {
		gist := k.gist()
		if first, known := sayer[gist]; !known {
			sayer[gist] = k.node
		} else if first != k.node {
			sayer[gist] = ""
		}
		gists[k] = gist
	}
	// What several nodes keep saying is their habit.
	clues = slices.DeleteFunc(clues, func(k *clue) bool { return sayer[gists[k]] != k.node })
	for i := range c.Events {
		e := &c.Events[i]
		if times, first, last := occurrences(e); e.Type == corev1.EventTypeNormal && snapshot.Denies(e.Message) {
			clues = append(clues, &clue{sort: warned, about: eventObject(e), label: e.Reason, text: e.Message, count: times, first: first, last: last, faint: true})
		}
	}
	return indexClues(newestFirst(slices.DeleteFunc(clues, c.bygone)))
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
