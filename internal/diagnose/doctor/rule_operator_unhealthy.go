package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/membership"
)

var operatorUnhealthyRule = Rule{
	ID: "operator-unhealthy", Title: "A ClusterOperator is Degraded or unavailable", check: checkOperators,
	Page: `An operator's trouble is usually a consequence, so doctor looks for its cause: a node or a reference that its
message names, a control-plane node that is down, a Degraded pool, or the ingress operator for those that need a
route. Operators that share a cause are listed beneath it. The rest stand alone, with their own message.

Degraded is an error, unless it only tells of the one control-plane node that is rebooting for its update. An operator that has been
unavailable for under 20 minutes while nodes are being updated is most likely moving, and is only information.

One that has been Progressing for two hours, or whose state is Unknown, is a warning, and an error if an upgrade waits for it.
A complaint about nodes or pools
that have recovered since is stale, and only a note.

Ages are those of the failing condition. SINCE in 'oc get co' is the age of Available, and does not date the fault.`,
}

func checkOperators(c *Cluster) (findings []*Finding) {
	for i := range c.Operators {
		operator := &c.Operators[i]
		degraded, isDegraded := conditionWithStatus(operator.Status.Conditions, configv1.OperatorDegraded, configv1.ConditionTrue)
		unavailable, isUnavailable := conditionWithStatus(operator.Status.Conditions, configv1.OperatorAvailable, configv1.ConditionFalse)
		if !isDegraded && !isUnavailable {
			if f := c.operatorAdrift(operator); f != nil {
				findings = append(findings, f)
			}
			continue
		}
		if len(c.staleOperator(operator)) > 0 {
			continue
		}
		f := &Finding{Severity: Error, Object: Object{Kind: "ClusterOperator", Name: operator.Name}, explains: []topic{{operatorDown, operator.Name}}}
		var states []string
		if isUnavailable {
			states = append(states, "unavailable"+c.durationSuffix(unavailable.LastTransitionTime.Time))
		}
		if isDegraded {
			states = append(states, "Degraded"+c.durationSuffix(degraded.LastTransitionTime.Time))
		}
		f.Summary = fmt.Sprintf("Operator %s is %s", operator.Name, strings.Join(states, " and "))
		if reason := cmp.Or(degraded.Reason, unavailable.Reason); reason != "" {
			f.Summary += " (" + reason + ")"
		}
		message := complaintOf(operator)
		// Some operators say only here what they cannot do.
		if progress, is := conditionWithStatus(operator.Status.Conditions, configv1.OperatorProgressing, configv1.ConditionTrue); is && !strings.Contains(message, progress.Message) {
			message += "\n" + progress.Message
		}
		f.Evidence, f.blames = readable(message), c.suspects(operator, message)
		if !isDegraded && c.updateInProgress() && c.newerThan(unavailable.LastTransitionTime.Time, rebootWarnAfter) {
			f.Severity = Info
			f.addEvidence("An update is under way, so its pods are most likely just moving.")
		}
		if node := c.rebootBehind(degraded); node != "" && !isUnavailable {
			f.Severity = Info
			f.addEvidence("Node %s is rebooting for its update, and the operator misses it until it is back.", node)
		}
		c.adviseOperator(f, operator, message)
		findings = append(findings, f)
	}
	return findings
}

// rebootBehind names the node whose planned reboot accounts for every line of a young complaint, if one does.
func (c *Cluster) rebootBehind(degraded configv1.ClusterOperatorStatusCondition) string {
	if degraded.Message == "" || !c.newerThan(degraded.LastTransitionTime.Time, rebootWarnAfter) {
		return ""
	}
	var away *Node
	for _, n := range c.Members {
		switch {
		case n.Object == nil || n.Unhealthy == "" || !membership.ControlPlane(n.Object.Labels):
		case away != nil || !n.updating() || !c.ExpectedDown(n):
			return ""
		default:
			away = n
		}
	}
	if away == nil || degraded.LastTransitionTime.Time.Before(away.ReadyChanged) {
		return ""
	}
	for line := range strings.Lines(degraded.Message) {
		namesOther := slices.ContainsFunc(wordsOf(line), func(word string) bool { return word != away.Name && c.Member(word) != nil })
		if namesOther || !mentions(line, away.Name) && !needsEveryMaster.MatchString(line) {
			return ""
		}
	}
	return away.Name
}

// operatorAdrift is an operator that admits no fault, and is not well either.
func (c *Cluster) operatorAdrift(operator *configv1.ClusterOperator) *Finding {
	const tooLong = 2 * time.Hour
	f := &Finding{Severity: Warning, Object: Object{Kind: "ClusterOperator", Name: operator.Name}, explains: []topic{{operatorDown, operator.Name}}}
	condition, is := conditionWithStatus(operator.Status.Conditions, configv1.OperatorAvailable, configv1.ConditionUnknown)
	if is {
		f.Summary = fmt.Sprintf("Operator %s does not know whether it is available%s", operator.Name, c.durationSuffix(condition.LastTransitionTime.Time))
	} else {
		condition, is = conditionWithStatus(operator.Status.Conditions, configv1.OperatorProgressing, configv1.ConditionTrue)
		// The machine-config operator is Progressing for as long as its pools take, and they speak for themselves.
		is = is && c.age(condition.LastTransitionTime.Time) >= tooLong && (operator.Name != configOperator || len(c.Pools) == 0)
		f.Summary = fmt.Sprintf("Operator %s is Progressing%s", operator.Name, c.durationSuffix(condition.LastTransitionTime.Time))
	}
	if !is {
		return nil
	}
	f.Evidence, f.blames = readable(condition.Message), c.suspects(operator, condition.Message)
	for _, version := range c.Versions {
		progress, upgrading := conditionWithStatus(version.Status.Conditions, configv1.OperatorProgressing, configv1.ConditionTrue)
		if upgrading && operator.Name != configOperator && mentions(progress.Message, operator.Name) && c.age(condition.LastTransitionTime.Time) >= tooLong {
			f.Severity = Error
			f.addEvidence("The upgrade waits for it: %s", progress.Message)
		}
	}
	c.adviseOperator(f, operator, condition.Message)
	return f
}

// updateInProgress reports whether an upgrade or a rollout is under way.
func (c *Cluster) updateInProgress() bool {
	_, upgrading := c.upgrading()
	// A dump without pools may still have their ClusterOperator.
	progressing := slices.ContainsFunc(c.Operators, func(o configv1.ClusterOperator) bool {
		_, is := conditionWithStatus(o.Status.Conditions, configv1.OperatorProgressing, configv1.ConditionTrue)
		return is && o.Name == configOperator
	})
	return upgrading || progressing || slices.ContainsFunc(c.Pools, func(pool mcfgv1.MachineConfigPool) bool {
		_, updating := trueCondition(&pool, mcfgv1.MachineConfigPoolUpdating)
		return updating
	})
}

// badFormatVerb is an error that was printed with the wrong verb.
var badFormatVerb = regexp.MustCompile(`&?\{?%!\w\(string=(.*)\)\}?`)

func readable(message string) (lines []string) {
	observed := strings.Contains(message, "ConfigObservationDegraded")
	for line := range strings.Lines(redact(message)) {
		if observed && strings.Contains(line, "missing required resources") && !strings.Contains(line, "secrets:") {
			line = `Its "missing required resources" line is noise: the operator's cache was still filling after a restart.`
		}
		lines = append(lines, anyQuote.ReplaceAllString(badFormatVerb.ReplaceAllString(line, "$1"), `"`))
	}
	return lines
}

var (
	needsEveryMaster = regexp.MustCompile(`(?i)master nodes not ready|unhealthy|quorum|members are available|Missing \d+ available replica|` +
		`GuardController|APIServerDeploymentDegraded|OAuthServerDeploymentDegraded|instances are unavailable`)
	needsEveryNode   = regexp.MustCompile(`(?i)daemon ?set|DNS \S+ (is degraded|reports)|node-resolver|node-exporter`)
	needsPods        = regexp.MustCompile(`(?i)replicas|minimum availability|deployment|no subsets|endpoints|schedul|nodes are available|statefulset`)
	waitsForOperator = regexp.MustCompile(`(?i)([a-z][a-z-]+)(?: operator)? (?:is )?(?:not ready|not available|unavailable|degraded)|(?:waiting (?:for|on)|check) (?:the )?([a-z][a-z-]+) operator`)
	needsRoute       = regexp.MustCompile(`(?i)route(Health|\b.*(not |un|fail))|OAuthServerRoute|ingress`)
)

// suspects lists what could explain an operator's message, the surest first.
func (c *Cluster) suspects(operator *configv1.ClusterOperator, message string) (topics []topic) {
	words := wordsOf(message)
	for _, state := range []state{referenceBroken, nodeDown, podsDown, machineDown} {
		for _, word := range words {
			topics = append(topics, topic{state, word})
		}
	}
	if operator.Name == configOperator || c.ManagedByNodetend {
		topics = append(topics, c.poolSuspects(message, words)...)
	}
	if needsEveryMaster.MatchString(message) || operator.Name == "control-plane-machine-set" {
		topics = append(topics, topic{state: masterDown})
	}
	if needsEveryNode.MatchString(message) {
		for _, n := range c.Members {
			if n.Unhealthy != "" && !c.newerThan(n.ReadyChanged, time.Minute) {
				topics = append(topics, topic{nodeDown, n.Name})
			}
		}
	}
	if (operator.Name == "authentication" || operator.Name == "console") && needsRoute.MatchString(message) {
		topics = append(topics, topic{operatorDown, "ingress"})
	}
	for _, namespace := range snapshot.NamespacesOf(operator) {
		topics = append(topics, topic{podsDown, namespace})
	}
	if needsPods.MatchString(message) {
		topics = append(topics, c.schedulingSuspects(message)...)
	}
	if operator.Name == "machine-api" {
		topics = append(topics, topic{state: machineDown})
	}
	for i := range c.Operators {
		serves := func(namespace string) bool { return strings.Contains(message, "."+namespace+".svc") }
		if other := &c.Operators[i]; other != operator && strings.Contains(message, ".svc") && slices.ContainsFunc(snapshot.NamespacesOf(other), serves) {
			topics = append(topics, topic{operatorDown, other.Name})
		}
	}
	for _, m := range waitsForOperator.FindAllStringSubmatch(message, -1) {
		if name := m[1] + m[2]; c.operator(name) != nil {
			topics = append(topics, topic{operatorDown, name})
		}
	}
	return topics
}

// poolSuspects are what keeps the operator of the pools waiting.
func (c *Cluster) poolSuspects(message string, words []string) (topics []topic) {
	if strings.Contains(message, "controller version") {
		topics = append(topics, topic{state: inputFailed})
	}
	if strings.Contains(strings.ToLower(message), "controllerconfig") {
		topics = append(topics, topic{inputFailed, "controllerconfig"}, topic{podsDown, string(snapshot.ConfigController)})
	}
	if strings.Contains(message, "boot image") || strings.Contains(message, "bootimage") {
		topics = append(topics, topic{inputFailed, "machineconfiguration"})
	}
	for _, word := range words {
		topics = append(topics, topic{poolDegraded, word})
	}
	for _, report := range reportsIn(message) {
		topics = append(topics, topic{nodeStuck, report.node})
	}
	for _, pool := range poolsIn(message) {
		topics = append(topics, topic{poolBehind, pool})
		for _, n := range c.MembersOf(pool) {
			topics = append(topics, topic{nodeStuck, n.Name})
		}
	}
	if strings.Contains(strings.ToLower(message), "pool") && len(poolsIn(message)) == 0 {
		topics = append(topics, c.anyPoolDegraded()...)
		for _, name := range c.PoolNames() {
			topics = append(topics, topic{poolBehind, name})
		}
	}
	if strings.Contains(strings.ToLower(message), "pool") {
		topics = append(topics, topic{state: nodeRefused})
	}
	return topics
}

var (
	quotedNode = regexp.MustCompile(`\bnode:? "([a-z0-9][a-z0-9.-]*)"`)
)

func (c *Cluster) adviseOperator(f *Finding, operator *configv1.ClusterOperator, message string) {
	namespaces := snapshot.NamespacesOf(operator)
	c.showNearMisses(f, message, namespaces[0])
	for _, m := range quotedNode.FindAllStringSubmatch(message, maxEvidence) {
		if c.Member(m[1]) == nil && c.hasAllNodes() && (c.HasAll("Node") || len(c.Pools) > 0) {
			f.addEvidence("There is no node %s. If it was removed, the operator waits for it in vain until it rolls out a new revision.", m[1])
			f.similar = "no node " + m[1]
			f.runOnce("Delete the installer and pruner pods that are still bound to that node, and restart the operator's pod. Failing that, force a new revision (forceRedeploymentReason):",
				c.kubectl(), "get", "pods", "-A", "--field-selector", "spec.nodeName="+m[1])
		}
	}
	var culprits []string
	if operator.Name == configOperator {
		culprits = c.showConfigsBehind(f, message)
	}
	if s := c.symptomOf(ofOperator, message); s != nil && s.name == "webhook" {
		c.adviseSymptom(f, ofOperator, message, "")
		return
	}
	if needsPods.MatchString(message) && c.workerless() && operator.Name != configOperator {
		f.addEvidence("The cluster has no worker that is Ready and schedulable, so pods that need one cannot run.")
		f.advise("Add a worker, or let the control plane take pods (mastersSchedulable of the Scheduler).")
	}
	if c.adviseSymptom(f, ofOperator, message, "") == nil {
		adviseNamedObjects(c, f, strings.Join(readable(message), "\n"), "")
	}
	c.adviseEdits(f, culprits)
	f.advise("Read its conditions, and the state of its pods:")
	f.run(c.kubectl(), "describe", "clusteroperator/"+operator.Name)
	shown := 0
	for _, related := range operator.Status.RelatedObjects {
		if related.Resource == "namespaces" && !strings.HasPrefix(related.Name, "openshift-config") && shown < 2 {
			f.run(c.kubectl(), "-n", related.Name, "get", "pods")
			shown++
		}
	}
}

// showConfigsBehind names the MachineConfigs that the machine-config operator's message leads to, and gives those to edit.
func (c *Cluster) showConfigsBehind(f *Finding, message string) (origins []string) {
	for _, word := range wordsOf(message) {
		mc := c.Config(word)
		if _, rendered := render.PoolInName(word); mc == nil || rendered {
			continue
		}
		if len(mc.OwnerReferences) > 0 {
			f.addEvidence("MachineConfig %s is made from %s %s.", word, mc.OwnerReferences[0].Kind, mc.OwnerReferences[0].Name)
		} else if generated(mc) {
			f.addEvidence("MachineConfig %s is marked as generated, and has no owner that would make it again.", word)
			f.advise("If the controller's log shows no error about %s, it is a leftover. Keep a copy, and delete it: the controller makes afresh any that it needs.", word)
		}
	}
	for _, pool := range poolsIn(message) {
		if origin := c.imageOrigin(pool, ""); origin != "" && strings.Contains(message, "osImageURL") {
			f.addEvidence("MachineConfig %s sets osImageURL.", origin)
			origins = append(origins, origin)
		}
	}
	if pod, last := c.lastErrorOf(snapshot.ConfigController); pod != "" && (ownFault.MatchString(message) || strings.Contains(strings.ToLower(message), "controllerconfig")) {
		f.addEvidence("The last error of the controller, pod %s: %s", pod, last)
	}
	return origins
}
