package protocol

import (
	"encoding/json"
	"time"

	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Grant is how far an agent may disturb its node.
type Grant string

// The grants. GrantReboot is given once the node is drained, and covers all lesser disruption.
const (
	GrantNone    Grant = "none"
	GrantRestart Grant = "restart"
	GrantReboot  Grant = "reboot"
)

// Allows is the worst disruption that the grant covers.
func (g Grant) Allows() disruption.Disruption {
	switch g {
	case GrantReboot:
		return disruption.DisruptReboot
	case GrantRestart:
		return disruption.DisruptRestart
	default:
		return disruption.DisruptNone
	}
}

// Order is the controller's record on a node, beside desiredConfig and the grant.
type Order struct {
	// Attempt changes each time the node is given a desiredConfig.
	Attempt string `json:"attempt,omitempty"`
	// Claim is the node's place in the disruption budgets.
	Claim Claim `json:"claim,omitzero"`
	// Rollback says that the attempt leads back on purpose, so that the host also puts back its earlier packages and image.
	Rollback bool `json:"rollback,omitempty"`
	// Rejected names a config that failed here. The host keeps its record of that while this stands.
	Rejected string `json:"rejected,omitempty"`
	// FailedToJoin names the config for new nodes, if it failed on this one. It outlasts the attempts at the target that follow.
	FailedToJoin string `json:"failedToJoin,omitempty"`
	// RetriedAfterOutage names a config that was reverted here during an outage of the API server, and tried again. That happens only once.
	RetriedAfterOutage string `json:"excused,omitempty"`
	// Observe names the config that an observe-only node compares itself with.
	Observe string `json:"observe,omitempty"`
	// Verdict is the controller's result for the gates that it runs itself.
	Verdict Verdict `json:"verdict,omitzero"`
	// Since is when the attempt began or, later, when its grant was given.
	Since time.Time `json:"since,omitzero"`
	// DoneAt is when the controller saw the update finish. It is kept for canaries only.
	DoneAt time.Time `json:"doneAt,omitzero"`
	// Previous names the config that a canary returns to if it fails in its soak.
	Previous string `json:"previous,omitempty"`
	// KnownBad names the config that the node has, if its pool halted over it. It outlasts the halt, which a new target ends.
	KnownBad string `json:"spoiled,omitempty"`
	// Soaking is set while a canary's gates are to be probed.
	Soaking bool `json:"soaking,omitempty"`
	// Soak is the controller's account of the PromQL gates through the soak.
	Soak Soak `json:"soak,omitzero"`
	// RulesDue is until when disruption rules that were applied together with the config may still be on their way.
	// The agent measures it against Since, so that no two clocks are compared.
	RulesDue time.Time `json:"rulesDue,omitzero"`
	// SkippedAt is when a drain of the node ran out of time and was put off.
	SkippedAt time.Time `json:"skippedAt,omitzero"`
	// Unanswered is set once an order was taken back for want of an answer, until the agent acknowledges this attempt.
	Unanswered bool `json:"unanswered,omitempty"`
	// Uninstalled is set by uninstall, and cleared by the next controller.
	Uninstalled bool `json:"uninstalled,omitempty"`
}

// Claim answers one Request. The grant holds for that request alone, and is never taken back:
// it ends when the agent withdraws the request.
type Claim struct {
	Request string                `json:"request"`
	Need    disruption.Disruption `json:"need"`
	// Drained is set once the node's pods are gone.
	Drained bool `json:"drained,omitempty"`
	// Expired is set when the drain passed its deadline and the policy says to put the node off.
	Expired bool `json:"expired,omitempty"`
	// Joining is set for a new node that had no workload. Its claim uses no budget.
	Joining bool `json:"joining,omitempty"`
}

// UsesBudgets reports whether there is a claim, and it counts in the disruption budgets.
func (c Claim) UsesBudgets() bool { return c.Request != "" && !c.Joining }

// Verdict is the result of the controller's gates for one attempt.
type Verdict struct {
	Attempt string `json:"attempt"`
	// Trial is the Report.Trial that it answers.
	Trial string `json:"trial,omitempty"`
	// Since is when the controller first saw that trial. Only later samples count.
	Since time.Time `json:"since,omitzero"`
	// Failing names the gate that does not pass, and why. It is empty when all pass.
	Failing string `json:"failing,omitempty"`
}

// Soak is how a canary's gates have fared since its update. Whoever probes them keeps it.
type Soak struct {
	Attempt string `json:"attempt"`
	// Passed is for how long the gates have been seen to pass. Time in which nobody probed them is not in it.
	Passed time.Duration `json:"passed,omitempty"`
	// Failures counts the failed probes that the gates have not recovered from.
	Failures int `json:"failures,omitempty"`
	// Failing says why the latest of those failed, or why the gates cannot be judged. While it is set, no soak ends.
	Failing string `json:"failing,omitempty"`
	// Failed is final: the canary is to go back.
	Failed bool `json:"failed,omitempty"`
	// Boot is the host's boot in which the gates last passed.
	Boot string `json:"boot,omitempty"`
}

// Report is the agent's record on its node, beside currentConfig, state and reason.
// It never holds the contents of a file.
type Report struct {
	// Attempt is the latest Order.Attempt that the agent has acted on.
	Attempt string `json:"attempt,omitempty"`
	// Phase is how far the node's update has come.
	Phase   Phase   `json:"phase,omitempty"`
	Request Request `json:"request,omitzero"`
	Failure Failure `json:"failure,omitzero"`
	// Verifying repeats that Phase is Verifying, for a controller of the first release, which may run while agents are upgraded.
	Verifying bool `json:"verifying,omitempty"`
	// Trial tells one time of verifying from another, which may be within the same attempt.
	Trial string `json:"trial,omitempty"`
	// TrialPool is the pool in which that update began, and whose gates it has to pass.
	TrialPool string `json:"trialPool,omitempty"`
	// FormerPoolFailure tells a pool that the node has left of an update that began there, and failed.
	FormerPoolFailure FormerPoolFailure `json:"parting,omitzero"`
	// Soak is the agent's account of the host's gates through a canary's soak.
	Soak Soak `json:"soak,omitzero"`
	// Waiting says what the agent waits for, other than a grant.
	Waiting string `json:"waiting,omitempty"`
	// Blocked is set when that wait is unlikely to end by itself, as for a download that keeps failing.
	Blocked bool `json:"blocked,omitempty"`
	// HeldUntil is the end of a hold that someone placed on the host.
	HeldUntil time.Time `json:"heldUntil,omitzero"`
	// HoldTaken is the At of the latest Hold that the host has taken up, and RebootServed that of a Reboot that it has had.
	HoldTaken    time.Time `json:"holdTaken,omitzero"`
	RebootServed time.Time `json:"rebootServed,omitzero"`
	// Image is set while the desired config has a tag for its OS image, and no digest.
	Image Image `json:"image,omitzero"`
	// Drift sums up drift that stands, and repairs that have yet to take effect.
	Drift string `json:"drift,omitempty"`
	// RebootNeeded says why the host needs a reboot, whether or not its pool gives it one.
	RebootNeeded string `json:"rebootNeeded,omitempty"`
	// Installation is a digest of the machine ID that the host had while it had a config.
	Installation string `json:"installation,omitempty"`
	// Observed sums up what would change on an observe-only node.
	Observed string `json:"observed,omitempty"`
}

// Request asks for permission to disturb the node.
type Request struct {
	ID   string                `json:"id"`
	Need disruption.Disruption `json:"need"`
	Why  string                `json:"why"`
	// Reevaluation is set when the config in place gives another result, since the node's labels or addresses have changed.
	Reevaluation bool `json:"reevaluation,omitempty"`
	// Asked is set when it serves the Node's Reboot, and changes no config.
	Asked bool `json:"asked,omitempty"`
}

// Failure is the host's record of a config that it refused or undid.
type Failure struct {
	Config  string      `json:"config"`
	Attempt string      `json:"attempt"`
	Kind    FailureKind `json:"kind"`
	Message string      `json:"message"`
}

// FormerPoolFailure is a failure that no order will answer, since the node is no longer in the config's pool. So it lapses by itself.
type FormerPoolFailure struct {
	Failure Failure   `json:"failure"`
	Until   time.Time `json:"until"`
}

// FailureKind is the stage at which a config failed. It is also the reason of the pool's Halted condition.
type FailureKind string

const (
	// Refused means that the check against the host failed, and nothing was changed.
	Refused FailureKind = "Refused"
	// ApplyFailed means that a write or an action failed, and the update was undone.
	ApplyFailed FailureKind = "ApplyFailed"
	// GateFailed means that a health gate did not pass in time, or failed in a canary's soak.
	GateFailed FailureKind = "GateFailed"
	// Unconfirmed means that the guard on the host reverted the update at its deadline.
	Unconfirmed FailureKind = "Unconfirmed"
	// ReevaluationFailed means that a gate did not pass after the config in place was applied again for the node's new
	// labels or addresses. The node is back on the same config, as it was evaluated before.
	ReevaluationFailed FailureKind = "ReevaluationFailed"
)

// Node is the annotations of one Node, from the controller and from the agent.
type Node struct {
	Pool    string
	Desired string
	Grant   Grant
	Order   Order

	Current string
	State   string
	Reason  string
	Report  Report
	// Reported is false until an agent has run on the node.
	Reported bool

	// The owner's requests.
	HoldRequest Hold
	Reboot      Reboot
}

// ReadNode reads a Node's annotations. A damaged record reads as an absent one, and its writer replaces it.
func ReadNode(annotations map[string]string) Node {
	n := Node{
		Pool:    annotations[PoolKey],
		Desired: annotations[DesiredConfigKey],
		Grant:   Grant(annotations[GrantKey]),
		Current: annotations[CurrentConfigKey],
		State:   annotations[StateKey],
		Reason:  annotations[ReasonKey],
	}
	n.Order, _ = decode[Order](annotations[OrderKey])
	n.HoldRequest, _ = decode[Hold](annotations[HoldKey])
	n.Reboot, _ = decode[Reboot](annotations[RebootKey])
	n.Report, n.Reported = decode[Report](annotations[ReportKey])
	if n.Report.Phase == Idle {
		n.Report.Phase = firstReleasePhase(n.State, n.Report)
	}
	return n
}

// Granted is the disruption that the agent may cause for its present request.
func (n Node) Granted() disruption.Disruption {
	if n.Order.Claim.Request == "" || n.Order.Claim.Request != n.Report.Request.ID {
		return disruption.DisruptNone
	}
	return n.Grant.Allows()
}

func decode[T Order | Report | Hold | Reboot](text string) (T, bool) {
	var value, zero T
	if text == "" || json.Unmarshal([]byte(text), &value) != nil {
		return zero, false
	}
	return value, true
}

// Encode gives the annotation value for a record.
func Encode[T Order | Report | Hold | Reboot](record T) string {
	text, _ := json.Marshal(record) // Strings, times and levels always encode.
	return string(text)
}
