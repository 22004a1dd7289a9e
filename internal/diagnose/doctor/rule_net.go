package doctor

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// These two rules are the net under the others. They know no fault by name.

var overdueRule = Rule{
	ID: "overdue", Title: "An object stays in a state that should pass", remainder: checkOverdue,
	Page: `No other rule accounts for it, and it has lasted 30 minutes: a pod of the platform that is Pending, unready or
restarting, any pod that its kubelet does not end, a deletion that waits for a finalizer, or a Ready node with a taint
that is meant for one that is starting or out of service.

doctor does not know the cause. It quotes the warnings and the log lines that bear on the object most closely.
It is an error for a node, a pool or a MachineSet, and for a pod on which nodes, Machines or volumes depend.`,
}

var keepsFailingRule = Rule{
	ID: "keeps-failing", Title: "A warning or an error comes again and again", remainder: checkKeepsFailing,
	Page: `No other rule accounts for it, it has come at least five times over ten minutes or more, and it was last seen
within ten. That holds for Warning events about nodes, Machines, volumes and the platform, and for errors at the end of
the logs of the programs that tend nodes, Machines, certificates and volumes. Its wording does not matter.

Other logs and nodes' journals have errors on healthy clusters too, so they only add to a finding.
After 30 minutes it is an error if it is about a node or a Machine, a driver fails a claim, a node fails a pod,
or a controller of nodes or Machines cannot do its work.`,
}

// accounted is what the findings so far are about, and what they say.
type accounted struct {
	objects map[Object]bool
	names   map[string]bool
	said    vocabulary
	// around are the clues that the search finds around an error.
	around map[*clue]int
}

func (c *Cluster) accountedFor(findings []*Finding) accounted {
	a := accounted{map[Object]bool{}, map[string]bool{}, vocabulary{}, map[*clue]int{}}
	for _, f := range findings {
		if f.Severity != Info {
			a.add(f)
		}
		if f.Severity == Error {
			maps.Copy(a.around, c.related(f))
		}
	}
	return a
}

func (a accounted) add(f *Finding) {
	a.objects[f.Object] = true
	a.said.learn(f.text())
	// A standing remark about an operator or a pool does not account for all that has its name.
	if f.Severity == Error || f.Object.Kind != "ClusterOperator" && f.Object.Kind != "MachineConfigPool" {
		a.names[f.Object.Name] = true
	}
	for _, node := range f.Nodes() {
		a.names[node] = true
	}
}

func (a accounted) has(k *clue) bool {
	if m := refusedPod.FindStringSubmatch(k.text); m != nil && a.said[m[2]] {
		return true
	}
	// A controller's log is about the whole cluster, wherever it runs.
	local := k.sort != logged || k.ofDaemon()
	return a.objects[k.about] || local && a.names[k.node] || k.about.Kind == "Pod" && local && a.said[k.about.Name] ||
		k.sort != lingering && (a.around[k] > 0 || !a.said.isNews(k.text) || slices.ContainsFunc(wordsOf(k.text), func(word string) bool { return a.names[word] }))
}

// catch makes a finding of the first clue of each object that fits, and that nothing accounts for.
func (c *Cluster) catch(others []*Finding, fits func(*clue) bool, summary func(*clue) string) (findings []*Finding) {
	known, caught := c.accountedFor(others), map[Object]bool{}
	for _, k := range c.clues() {
		if caught[k.about] || !fits(k) || known.has(k) {
			continue
		}
		caught[k.about] = true
		f := &Finding{Severity: Warning, Object: k.about, Summary: summary(k), Evidence: []string{k.String()}}
		if c.harms(k) {
			f.Severity = Error
		}
		if k.sort == lingering { // The summary has the rest.
			f.Evidence = []string{k.text}
		} else {
			f.Summary += c.durationSuffix(k.first)
		}
		if k.about.Kind == "Pod" {
			workload := podSuffix.ReplaceAllString(k.about.Name, "")
			if k.sort == lingering && snapshot.Platform(k.about.Namespace) {
				f.explains = []topic{{podsDown, workload}, {podsDown, k.about.Namespace}}
			}
			if k.sort == lingering && strings.Contains(k.about.Name, "-guard-") { // It only mirrors the pod that it guards.
				f.blames = []topic{{podsDown, strings.Replace(k.about.Name, "-guard-", "-", 1)}}
			}
			if k.node != "" {
				f.addEvidence("It is on node %s.", k.node)
			} else if k.sort != logged {
				f.blames = c.schedulingSuspects(k.text)
			}
			if k.sort == logged {
				f.similar = workload
			}
		}
		c.showNearMisses(f, k.text, k.about.Namespace)
		c.adviseSymptom(f, k.speaker(), k.text, k.node)
		f.similar += k.about.Kind + k.label + f.Symptom
		f.lookFurther("For the detail:")
		words := []string{c.kubectl(), "describe", Object{Kind: k.about.Kind, Name: k.about.Name}.String()}
		if k.sort == logged {
			words = []string{c.kubectl(), "logs", "pod/" + k.about.Name, "--all-containers", "--tail=100"}
		}
		if k.about.Namespace != "" {
			words = append(words, "-n", k.about.Namespace)
		}
		f.run(words...)
		findings = append(findings, f)
	}
	return findings
}

func (k *clue) speaker() speaker {
	switch {
	case k.about.Kind == "PersistentVolumeClaim" || k.about.Kind == "PersistentVolume" || k.ofDriver():
		return ofOperator | ofCloud | ofAttach
	case k.sort != logged && k.node != "":
		return ofOperator | ofKubelet
	}
	return ofOperator | ofCloud
}

// advisory matches the reasons of warnings that a node gives for as long as it has some setting.
var advisory = regexp.MustCompile(`(?i)deprecat|resolv|dns|cgroupv1|possible|swap`)

// undone is how a controller says that it has not done what it was asked to.
var undone = regexp.MustCompile(`(?i)(could not|failed to|unable to) (create|update|render|generate|sync|list)|error syncing|out of the queue`)

// harms reports whether a clue shows that a node, a Machine or a volume has not worked for a good while.
func (c *Cluster) harms(k *clue) bool {
	if c.age(k.first) < lingersAfter {
		return false
	}
	switch k.about.Kind {
	case "Node", "Machine", "MachineSet", "MachineConfigPool":
		return !advisory.MatchString(k.label)
	case "PersistentVolumeClaim": // The driver fails, as opposed to the claim being wrong.
		return strings.Contains(k.text, "rpc error") && !strings.Contains(k.text, "InvalidArgument")
	case "Pod":
		if k.sort == logged {
			if k.count >= 10 && slices.Contains(tendingNamespaces, k.about.Namespace) && undone.MatchString(k.text) {
				return true
			}
			return k.grave && slices.ContainsFunc(wordsOf(k.text), func(word string) bool {
				return c.Member(word) != nil || c.machinesByName[Object{"Machine", k.about.Namespace, word}] != nil
			})
		}
		s := c.symptomOf(ofKubelet, k.text)
		return servesNodes(k.about.Namespace, podSuffix.ReplaceAllString(k.about.Name, "")) && snapshot.Platform(k.about.Namespace) ||
			k.sort == warned && s != nil && (s.of == ofKubelet || s.name == "container-storage")
	}
	return false
}

func checkOverdue(c *Cluster, others []*Finding) []*Finding {
	return c.catch(others, func(k *clue) bool { return k.sort == lingering }, func(k *clue) string {
		return fmt.Sprintf("%s %s %s", k.about.Kind, k.about.Name, k.label)
	})
}

func checkKeepsFailing(c *Cluster, others []*Finding) []*Finding {
	return c.catch(others, c.persists, func(k *clue) string {
		if k.sort == logged {
			return fmt.Sprintf("Pod %s keeps logging an error", k.about.Name)
		}
		return fmt.Sprintf("%s %s keeps getting the warning %s", k.about.Kind, k.about.Name, k.label)
	})
}

// machineless is what the Machine API says for ever of a node that was set up by hand.
var machineless = regexp.MustCompile(`(?i)(find|retrieve) machine (from|for) node`)

// persists reports whether a warning or an error has been repeated for long, and goes on.
func (c *Cluster) persists(k *clue) bool {
	const (
		repeats = 5
		// flood is so many that they fill all that is read of a log, and so may span less.
		flood = 100
		// slowestRetry is a little above the longest back-off of a controller. What comes less often is a series of mishaps.
		slowestRetry = 20 * time.Minute
	)
	span := k.last.Sub(k.first)
	if k.count < repeats || !c.newerThan(k.last, joinWarnAfter) || span < joinWarnAfter && (k.sort != logged || k.count < flood) || span/time.Duration(k.count) > slowestRetry {
		return false
	}
	if k.sort == logged {
		tending := slices.Contains(tendingNamespaces, k.about.Namespace) || k.about.Namespace == snapshot.CloudNamespace || k.ofDriver()
		return tending && !k.faint && !machineless.MatchString(k.text) && (k.grave || strings.Contains(strings.ToLower(k.text), "error"))
	}
	if k.about.Kind != "Pod" {
		return k.about.Kind != "Namespace"
	}
	if !snapshot.Platform(k.about.Namespace) && k.label == "FailedMount" && !snapshot.AttachFailed(k.event) { // It lacks a Secret or a ConfigMap.
		return false
	}
	if pod := c.podsByName[k.about]; pod != nil { // Running, it has got over it, or else is overdue.
		return pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil
	}
	return k.label != "Unhealthy" && !strings.Contains(k.label, "Probe")
}
