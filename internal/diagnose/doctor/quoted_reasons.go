package doctor

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// nodeReport is a node's reason, as a pool or an operator quotes it.
type nodeReport struct{ node, reason string }

var (
	reportStart = regexp.MustCompile(`Node (\S+) is reporting: (\\*")?`)
	anyQuote    = regexp.MustCompile(`\\*"`)
	escapedLine = regexp.MustCompile(`\\+n`)
	namedPool   = regexp.MustCompile(`(?i)pool '?([a-z0-9][a-z0-9.-]*)'? (?:is not ready|has not progressed|is paused|was paused|is empty)`)
)

// reportsIn reads the nodes' reasons out of a message, however many times they were quoted, and wherever it was cut off.
func reportsIn(message string) (reports []nodeReport) {
	starts := reportStart.FindAllStringSubmatchIndex(message, -1)
	for i, at := range starts {
		reason := message[at[1]:]
		if i+1 < len(starts) {
			reason = message[at[1]:starts[i+1][0]]
		}
		quotes := anyQuote.FindAllStringIndex(reason, -1)
		for _, quote := range slices.Backward(quotes) { // It ends at the last quote that is escaped as the first was.
			if quote[1]-quote[0] == at[5]-at[4] {
				reason = reason[:quote[0]]
				break
			}
		}
		reason = escapedLine.ReplaceAllString(anyQuote.ReplaceAllString(reason, `"`), "\n")
		reports = append(reports, nodeReport{message[at[2]:at[3]], strings.TrimSuffix(reason, ", ")})
	}
	return reports
}

// poolsIn lists the pools that an operator's message complains of.
func poolsIn(message string) (names []string) {
	for _, m := range namedPool.FindAllStringSubmatch(message, -1) {
		if !slices.Contains(names, m[1]) {
			names = append(names, m[1])
		}
	}
	return names
}

// complaintOf is what an operator says while it is unavailable or Degraded.
func complaintOf(operator *configv1.ClusterOperator) string {
	degraded, _ := conditionWithStatus(operator.Status.Conditions, configv1.OperatorDegraded, configv1.ConditionTrue)
	unavailable, _ := conditionWithStatus(operator.Status.Conditions, configv1.OperatorAvailable, configv1.ConditionFalse)
	return strings.TrimSpace(unavailable.Message + "\n" + degraded.Message)
}

// addReportedNodes finds degraded nodes that were not collected, in what other objects say of them. The closest witness counts.
func (c *Cluster) addReportedNodes() {
	if c.HasAll("Node") {
		return
	}
	for i := range c.ConfigNodes {
		for _, condition := range c.ConfigNodes[i].Status.Conditions {
			if condition.Type == string(mcfgv1.MachineConfigNodeNodeDegraded) && condition.Status == metav1.ConditionTrue {
				c.addReportedNode(c.ConfigNodes[i].Spec.Pool.Name, nodeReport{c.ConfigNodes[i].Name, condition.Message})
			}
		}
	}
	for i := range c.Pools {
		for _, kind := range []mcfgv1.MachineConfigPoolConditionType{mcfgv1.MachineConfigPoolNodeDegraded, mcfgv1.MachineConfigPoolDegraded} {
			condition, _ := trueCondition(&c.Pools[i], kind)
			for _, report := range reportsIn(condition.Message) {
				c.addReportedNode(c.Pools[i].Name, report)
			}
		}
	}
	for i := range c.Operators {
		if operator := &c.Operators[i]; operator.Name == configOperator {
			var pools map[string]string
			_ = json.Unmarshal(operator.Status.Extension.Raw, &pools) // It is often absent.
			for _, pool := range slices.Sorted(maps.Keys(pools)) {
				c.addQuotedNodes(pool, pools[pool])
			}
			c.addQuotedNodes("", complaintOf(operator))
		}
	}
	for _, version := range c.Versions {
		if failing, is := conditionWithStatus(version.Status.Conditions, versionFailing, configv1.ConditionTrue); is && c.operator(configOperator) == nil {
			c.addQuotedNodes("", failing.Message)
		}
	}
	slices.SortFunc(c.Members, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
}

// addQuotedNodes takes a message at second hand, which counts only where the pool itself was not collected.
func (c *Cluster) addQuotedNodes(pool, message string) {
	if named := poolsIn(message); pool == "" && len(named) > 0 {
		pool = named[0]
	}
	for _, report := range reportsIn(message) {
		rendered, _ := render.PoolInName(renderedInReason.FindString(report.reason))
		if name := cmp.Or(pool, rendered); c.Pool(name) == nil {
			c.addReportedNode(name, report)
		}
	}
}

func (c *Cluster) addReportedNode(pool string, report nodeReport) {
	if c.byName[report.node] != nil {
		return
	}
	state := protocol.Node{Pool: pool, State: protocol.StateDegraded, Reason: report.reason}
	if strings.HasSuffix(report.reason, "unreconcilable") {
		state.State = protocol.StateUnreconcilable
	}
	n := &Node{Node: state, Name: report.node, Phase: rollout.Degraded, Waiting: state.Reason, Blocked: true}
	c.byName[n.Name], c.Members = n, append(c.Members, n)
}
