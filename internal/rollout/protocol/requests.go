package protocol

import (
	"strings"
	"time"
)

// What an owner asks of one node, as JSON on its Node.
const (
	// HoldKey holds a Hold. The agent copies it to the host, where it outlasts the annotation and an outage.
	HoldKey = ControllerPrefix + "hold"
	// RebootKey holds a Reboot. The controller removes it once the agent has served it.
	RebootKey = ControllerPrefix + "reboot"
)

// Hold is a pause of repairs and updates on one node. One that was placed on the host has nothing but Until.
type Hold struct {
	// At is when it was asked for, and tells one request from the next.
	At time.Time `json:"at,omitzero"`
	// Until is zero in a request to end the hold.
	Until  time.Time `json:"until,omitzero"`
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
}

// Reboot is a request for one reboot. Any boot that begins after the agent has seen it serves it.
type Reboot struct {
	// At is when it was asked for, and tells one request from the next. It is zero if there is none.
	At     time.Time `json:"at,omitzero"`
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	// Now is set if it does not wait for a maintenance window.
	Now bool `json:"now,omitempty"`
}

// Attribution says who asked and why, as the end of a sentence.
func Attribution(by, reason string) (text string) {
	if by != "" {
		text = " by " + Clip(by, 200)
	}
	if reason != "" {
		text += ": " + Clip(reason, ReasonLimit)
	}
	return text
}

// ReasonLimit bounds the reason of a request, in bytes.
const ReasonLimit = 200

// HoldPending reports whether the agent has yet to take up the latest request for a hold.
func (n Node) HoldPending() bool {
	return !n.HoldRequest.At.IsZero() && !n.HoldRequest.At.Equal(n.Report.HoldTaken)
}

// Hold is the node's latest hold, which may be over. A request counts at once. After the agent has taken it up the
// host decides, since someone there may have replaced it.
func (n Node) Hold() Hold {
	asked, onHost := n.HoldRequest, n.Report.HeldUntil
	if asked.Until.Equal(onHost) || (n.HoldPending() && asked.Until.After(onHost)) {
		return asked
	}
	return Hold{Until: onHost}
}

// Exempts reports whether a Node's labels have ExemptLabel, with any value but false.
func Exempts(labels map[string]string) bool {
	value, labelled := labels[ExemptLabel]
	return labelled && !strings.EqualFold(value, "false")
}
