package doctor

import (
	"maps"
	"slices"
	"strings"
	"time"
)

var etcdSlowRule = Rule{
	ID: "etcd-slow", Title: "etcd is too slow for the control plane", remainder: checkEtcdSlow,
	Page: `Members of etcd keep logging late heartbeats or slow writes. Programs then lose their leases and restart, and the operators
that depend on the API server are Degraded by turns. They are listed beneath it.

Healthy clusters have such lines now and then. It is reported once they have come for ten minutes and go on, if another
finding shows the effect, or if several members each have twenty.`,
}

// needEtcd are the operators that fail, with no cause of their own, when the API server is slow.
var needEtcd = append([]string{"authentication", "console", "openshift-apiserver", "openshift-controller-manager", "operator-lifecycle-manager-packageserver"}, staticPodOperators...)

func checkEtcdSlow(c *Cluster, others []*Finding) []*Finding {
	const few, many = 5, 20
	loudest, since := map[string]*clue{}, c.Time
	for _, k := range c.clues() {
		if k.sort != logged || k.about.Namespace != "openshift-etcd" || k.count < few || !c.newerThan(k.last, 20*time.Minute) || k.last.Sub(k.first) < joinWarnAfter && k.count < many {
			continue
		}
		if s, best := c.symptomOf(ofOperator, k.text), loudest[k.about.Name]; s != nil && s.name == "etcd-slow" && (best == nil || k.count > best.count) {
			loudest[k.about.Name] = k
		}
	}
	members, loud := slices.Sorted(maps.Keys(loudest)), 0
	f := &Finding{explains: []topic{{state: etcdSlow}}}
	for _, member := range members {
		k := loudest[member]
		if f.Evidence = append(f.Evidence, k.String()); k.count >= many {
			loud++
		}
		if k.first.Before(since) {
			since = k.first
		}
	}
	felt := slices.ContainsFunc(others, func(other *Finding) bool { return other.Severity != Info && followsEtcd(other) })
	if len(members) == 0 || !felt && loud < 2 {
		return nil
	}
	f.Object, f.Severity = loudest[members[0]].about, c.onceItLasts(since)
	f.Summary = "etcd is slow on " + strings.Join(members, ", ") + c.durationSuffix(since)
	c.adviseSymptom(f, ofOperator, loudest[members[0]].text, "")
	return []*Finding{f}
}

// followsEtcd reports whether a finding says what a slow etcd makes programs say.
func followsEtcd(f *Finding) bool {
	return f.Symptom == "etcd-slow" || f.Symptom != "etcd-full" && controlPlaneSlow.MatchString(f.text())
}
