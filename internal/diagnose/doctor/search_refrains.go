package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// A controller that waits for ever may call that no error. All that shows is a line that comes again and again, or a Normal event.
// Healthy clusters are full of these, so they never make a finding.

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
