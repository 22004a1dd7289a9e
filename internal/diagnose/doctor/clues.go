package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// clue is a sign of trouble that is known by its form alone: a warning, a complaint in a log, or a state that should have passed.
// The search quotes those that bear on a finding, and the net reports those that last and bear on none.
type clue struct {
	sort  clueSort
	about Object
	// node is where it happens, if that is known.
	node string
	// label is an event's reason, or a state in a few words.
	label, text string
	// unit is the one that failed just after a line of a journal.
	unit string
	// file is the name of a journal whose lines do not say whose they are.
	file        string
	count       int
	first, last time.Time
	// faint is a line that only warns or waits.
	grave, faint bool
	// event is the newest, for a warning.
	event *corev1.Event
}

type clueSort int

const (
	warned clueSort = iota
	logged
	lingering
	// conditioned is a failing condition of a kind that no rule reads.
	conditioned
)

// String is bounded, and safe to show.
func (k *clue) String() string {
	const limit = 800
	text, times := Plain(k.text), ""
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit/2]+" ... "+text[len(text)-limit/2:], "")
	}
	if k.count > 1 {
		times = " (" + count(k.count, "time") + ")"
	}
	switch {
	case k.sort == warned:
		return Plain(fmt.Sprintf("Event %s of %s%s: %s", k.label, k.about, times, text))
	case k.sort == lingering:
		return Plain(strings.TrimSuffix(fmt.Sprintf("%s %s %s: %s", k.about.Kind, k.about.Name, k.label, text), ": "))
	case k.sort == conditioned:
		return Plain(fmt.Sprintf("%s %s reports %s", k.about.Kind, k.about.Name, text))
	case k.about.Kind == "Node":
		return Plain(fmt.Sprintf("The journal of %s has%s: %s", k.about.Name, times, text))
	}
	return Plain(fmt.Sprintf("Pod %s logs%s: %s", k.about.Name, times, text))
}

func (c *Cluster) bygone(k *clue) bool {
	// What a node said just before it fell silent is the last that is known of it.
	n := c.Member(k.node)
	if n != nil && n.Unhealthy != "" && k.ofJournal() && k.last.After(n.ReadyChanged) {
		return false // So is all that its journal has since.
	}
	return !c.recent(k.last) && (n == nil || n.Unhealthy == "" || n.ReadyChanged.Sub(k.last).Abs() > rebootWarnAfter)
}

func newestFirst(clues []*clue) []*clue {
	slices.SortStableFunc(clues, func(a, b *clue) int { return cmp.Or(b.last.Compare(a.last), compareObjects(a.about, b.about)) })
	return clues
}

// notYet is all that some controllers say while they wait.
var notYet = regexp.MustCompile(`^requeue in:? \S+$`)

// warnings has one clue for each object and reason, since messages often differ by a request's or a boot's ID.
func (c *Cluster) warnings() (clues []*clue) {
	type key struct {
		about  Object
		reason string
	}
	known := map[key]*clue{}
	for i := range c.Events {
		e := &c.Events[i]
		if e.Type != corev1.EventTypeWarning || notYet.MatchString(e.Message) || c.saidBetter(e) {
			continue
		}
		about := eventObject(e)
		times, first, seen := occurrences(e)
		k := known[key{about, e.Reason}]
		if k == nil {
			k = &clue{sort: warned, about: about, label: e.Reason, first: first, grave: true}
			known[key{about, e.Reason}], clues = k, append(clues, k)
		}
		if k.count += times; first.Before(k.first) {
			k.first = first
		}
		if k.event == nil || seen.After(k.last) {
			k.event, k.text, k.last, k.node = e, e.Message, seen, ""
			if about.Kind == "Node" {
				k.node = about.Name
			} else if pod := c.podsByName[about]; pod != nil {
				k.node = pod.Spec.NodeName
			} else if about.Kind == "Pod" {
				k.node = e.Source.Host
			}
		}
	}
	return clues
}

func eventObject(e *corev1.Event) Object {
	about := Object{e.InvolvedObject.Kind, e.InvolvedObject.Namespace, e.InvolvedObject.Name}
	if about.Kind == "Node" || about.Kind == "MachineConfigPool" { // Some programs give them a namespace.
		about.Namespace = ""
	}
	if about.Name == "" { // Insights keeps only the namespace.
		about = Object{Kind: "Namespace", Name: e.Namespace}
	}
	return about
}

// occurrences reads an event's count and span from the fields of either version of the API.
func occurrences(e *corev1.Event) (times int, first, last time.Time) {
	last = snapshot.EventTime(e)
	return int(max(1, e.Count, ptr.Deref(e.Series, corev1.EventSeries{}).Count)), cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time, last), last
}

// logged gives the lines of logs and journals: the routine ones, or the others.
func (c *Cluster) logged(routine bool) (clues []*clue) {
	hosts := map[string]string{}
	for _, n := range c.Members {
		short, _, _ := strings.Cut(n.Name, ".")
		hosts[short] = n.Name
	}
	for _, said := range c.Complaints {
		if said.Routine != routine {
			continue
		}
		k := &clue{sort: logged, about: Object{"Pod", said.Namespace, said.Pod}, node: said.Node, text: said.Text, count: said.Count, first: said.First, last: said.Last, grave: said.Grave, faint: said.Faint, unit: said.Unit, file: said.File}
		if said.Kind != "" {
			k.sort, k.about, k.last = conditioned, Object{said.Kind, said.Namespace, said.Name}, c.Time
		} else if said.Pod == "" {
			k.node = cmp.Or(hosts[said.Node], said.Node)
			for _, n := range c.Members { // A console has only its file's name.
				if said.Last.IsZero() && (strings.HasSuffix(said.Node, "-"+n.Name) || strings.HasPrefix(said.Node, n.Name+"-")) {
					k.node = n.Name
				}
			}
			k.about = Object{Kind: "Node", Name: k.node}
		}
		clues = append(clues, k)
	}
	return clues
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

// gist is the same for the lines in which the pods of one workload, or the journals of several nodes, say one thing.
func (k *clue) gist() string {
	words := slices.DeleteFunc(wordsOf(k.text), func(word string) bool { return word == k.node || strings.ContainsAny(word, "0123456789") })
	return k.about.Namespace + " " + strings.Join(words, " ")
}

func (k *clue) ofJournal() bool { return k.sort == logged && k.about.Kind == "Node" }
