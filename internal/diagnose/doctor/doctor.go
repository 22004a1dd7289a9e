// Package doctor names the root causes of a cluster's trouble, and their cures.
// Each rule is a pure function over a snapshot, in a file of its own with the page that explains it.
package doctor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// Severity is how much a finding matters. Only Error makes the exit status 1.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Info}, s) }

// Object is what a finding is about.
type Object struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (o Object) String() string {
	if o.Namespace != "" {
		return strings.ToLower(o.Kind) + "/" + o.Name + " in " + o.Namespace
	}
	return strings.ToLower(o.Kind) + "/" + o.Name
}

func compareObjects(a, b Object) int { return strings.Compare(a.String(), b.String()) }

// Finding is one thing wrong with one object. It never holds the contents of a file or a Secret.
type Finding struct {
	ID       string   `json:"id"`
	Severity Severity `json:"severity"`
	Object   Object   `json:"object"`
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence"`
	// Remedy is lines of text. Those that start with two spaces are commands for a POSIX shell.
	Remedy string `json:"remedy"`
	// Symptom names the family of messages that the cure was chosen for, if there is one.
	Symptom string `json:"symptom,omitempty"`
	// CausedBy is absent from a root cause.
	CausedBy *Cause `json:"causedBy,omitempty"`

	// explains and blames tie findings together: one is the consequence of another that explains what it blames.
	explains, blames []topic
	cause            *Finding
	// similar is the same for findings of one rule that differ only in their object.
	similar string
	// cured is set once the remedy fits a known cause, so that no related line need offer another.
	cured bool
	// errors are the other programs' messages that it rests on, and basis is the one that its cure was chosen for.
	errors []string
	basis  utterance
}

// Cause points at another finding.
type Cause struct {
	ID     string `json:"id"`
	Object Object `json:"object"`
}

// Rule finds one kind of fault.
type Rule struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	// Page says what the fault is, why it happens, and how it is told and cured.
	Page  string `json:"page"`
	check func(*Cluster) []*Finding
	// remainder is in place of check, for a rule that takes what the rules before it have left.
	remainder func(c *Cluster, others []*Finding) []*Finding
}

// Rules lists the rules. Among findings of one severity, those of an earlier rule come first.
func Rules() []Rule {
	return []Rule{
		controllerDownRule, undecodableRule, endpointRule, referenceRule, secretMissingRule, fileSourceRule, omitsWorkerRule, configMissingRule, diskMismatchRule,
		renderFailedRule, poolHeldRule, moveHeldRule, poolHaltedRule, nodeDegradedRule, drainStuckRule,
		nodeNotReadyRule, nodeRebootingRule, nodeFlappingRule, nodeUninitializedRule, podFailingRule, workloadShortRule, updateStuckRule, firstBootRule, firstBootFailingRule, csrPendingRule, csrUnsignedRule, machinesChurningRule, machinesRollingRule, machineDeletingRule, machineFailedRule, machineProvisioningRule,
		instanceNameRule, attachFailingRule, podsUnendingRule, podsUnstartingRule, twoPoolsRule, masterOmitsRule, workerMissingRule, noPoolRule, ownLabelRule,
		nodeUnconfiguredRule, nodeCordonedRule, nodeBlockedRule, policyUnusedRule, policyWindowRule,
		clusterPausedRule, poolPausedRule, poolPinnedRule, poolUnpromotedRule, poolUnrenderedRule, configIgnoredRule, poolDegradedRule, poolStalledRule, patchFailingRule, secondPatcherRule, conditionRule,
		operatorUnhealthyRule, nodeRefusedRule, etcdSlowRule, updateFailingRule, notUpgradeableRule, unselectedRule, overdueRule, keepsFailingRule, nodeUpdatingRule, poolWaitingRule,
	}
}

// Report is a diagnosis.
type Report struct {
	// Findings has the root causes first, the worst of them at the top.
	Findings []*Finding `json:"findings"`
	Source   Source     `json:"source"`
	// Notes tell of what could not be read or checked.
	Notes []string `json:"notes"`
}

// Source says what was diagnosed.
type Source struct {
	Form  snapshot.Form `json:"form"`
	Names []string      `json:"names"`
	// Time is what ages count from.
	Time         time.Time `json:"time,omitzero"`
	TimeInferred bool      `json:"timeInferred,omitempty"`
	// Unread tells of input that could not be read. Damaged means that some of it is broken, as opposed to forbidden.
	Unread    []string `json:"unread,omitempty"`
	Damaged   bool     `json:"damaged,omitempty"`
	Nodes     int      `json:"nodes"`
	Pools     int      `json:"pools"`
	Machines  int      `json:"machines"`
	Operators int      `json:"operators"`
}

// Diagnose runs every rule.
func (c *Cluster) Diagnose() *Report { return c.diagnose(Rules()) }

func (c *Cluster) diagnose(rules []Rule) *Report {
	findings := []*Finding{}
	for _, rule := range rules {
		var found []*Finding
		if rule.check != nil {
			found = rule.check(c)
		} else if rule.remainder != nil {
			found = rule.remainder(c, findings)
		}
		for _, f := range found {
			f.ID = rule.ID
			f.sanitize()
			findings = append(findings, f)
		}
	}
	c.link(findings)
	c.search(findings)
	findings = c.joinRoots(findings)
	slices.SortStableFunc(findings, func(a, b *Finding) int {
		return cmp.Or(cmp.Compare(a.depth(), b.depth()), cmp.Compare(a.Severity.rank(), b.Severity.rank()))
	})
	return &Report{
		Findings: findings,
		Notes:    c.notes(),
		Source: Source{
			Form: c.Form, Names: c.Sources, Time: c.Time.Truncate(time.Second), TimeInferred: c.TimeInferred, Damaged: c.Damaged, Unread: plainAll(c.Unread),
			Nodes: len(c.Nodes), Pools: len(c.Pools), Machines: len(c.Machines), Operators: len(c.Operators),
		},
	}
}

// Count is the number of findings of a severity.
func (r *Report) Count(severity Severity) (n int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// Group is a finding with those that differ from it only in their object, and all that they cause.
type Group struct {
	*Finding
	Alike        []*Finding
	Consequences []*Group
}

// Groups arranges the findings for people: one Group for each root cause.
func (r *Report) Groups() []*Group {
	type key struct {
		parent      *Group
		id, similar string
		severity    Severity
	}
	var top Group
	groupOf, byKey := map[*Finding]*Group{nil: &top}, map[key]*Group{}
	for _, f := range r.Findings { // Causes come before their consequences.
		k := key{groupOf[f.cause], f.ID, f.similar, f.Severity}
		group := byKey[k]
		if group != nil && f.similar != "" {
			group.Alike = append(group.Alike, f)
		} else {
			group = &Group{Finding: f}
			k.parent.Consequences = append(k.parent.Consequences, group)
		}
		groupOf[f], byKey[k] = group, group
	}
	return top.Consequences
}

func (f *Finding) text() string { return f.Summary + "\n" + strings.Join(f.Evidence, "\n") }
