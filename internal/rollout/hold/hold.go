// Package hold decides whether a render may become its pool's target, or would strip the pool's nodes by what looks
// like a mistake. The render controller acts on the verdict, and the preview shows it.
package hold

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Reason is that of RenderDegraded while a render is held.
const Reason = "Held"

// Settle is how long a render that drops some MachineConfigs waits for more to follow. A prune deletes one at a time,
// and a small pool would complete each step before the next.
const Settle = 10 * time.Second

// SettleAlone is that wait when master has one MachineConfig, and only other pools can show its deletion to be a prune.
const SettleAlone = 2 * time.Second

// Cause is why a render is held.
type Cause string

// The causes.
const (
	// SelectorChanged is a change of the pool's selector that drops MachineConfigs which still exist.
	SelectorChanged Cause = "SelectorChanged"
	// Unselected is the loss of a MachineConfig that still exists, and whose labels no pool selects any more.
	Unselected Cause = "Unselected"
	// Misaimed is the same for a FileSource, a KubeletConfig or a ContainerRuntimeConfig that asks for a pool which does not exist.
	Misaimed Cause = "Misaimed"
	// MostDropped is the loss of most of the MachineConfigs that the pool last completed.
	MostDropped Cause = "MostDropped"
	// SlowPrune is the same loss in steps, of which the pool has completed some.
	SlowPrune Cause = "SlowPrune"
	// CRDDeleted is a change after the deletion of a CRD whose objects went into the target.
	CRDDeleted Cause = "CRDDeleted"
	// SharedLoss is the loss of a MachineConfig for which another pool is held.
	SharedLoss Cause = "SharedLoss"
	// Emptied is the loss of all of master's MachineConfigs while another pool is held for a prune.
	Emptied Cause = "Emptied"
	// BadKey is a new key in a MachineConfig that has no effect: one that is unknown, misplaced or too new for its version.
	BadKey Cause = "BadKey"
	// StillDropping is what is left of a held loss that has been undone only in part.
	StillDropping Cause = "StillDropping"
)

// Hold is a render that waits for its owner's word. It is the value of protocol.HeldKey, and holds no contents.
type Hold struct {
	// Config is the rendered name that a confirmation must give.
	Config string `json:"config"`
	Cause  Cause  `json:"cause"`
	// CRD is set with CRDDeleted.
	CRD string `json:"crd,omitempty"`
	// With names the other pool of SharedLoss and Emptied. The hold outlasts that pool's.
	With string `json:"with,omitempty"`
	// Earlier names, with SlowPrune, the configs that the nodes have lost already.
	Earlier Names `json:"earlier,omitzero"`
	// Keys describes the keys of BadKey. A hold with another cause may have some too.
	Keys Names `json:"keys,omitzero"`
	// Fields names the fields of Misaimed.
	Fields Names `json:"fields,omitzero"`
	Loss
	// Stops is set when the present target has lost some of those MachineConfigs already, so that its rollout must stop.
	Stops bool `json:"stops,omitempty"`
}

// Loss is what nodes would lose.
type Loss struct {
	MachineConfigs Names `json:"machineConfigs,omitzero"`
	HostConfigs    Names `json:"hostConfigs,omitzero"`
	// Files also has directories, links, and the paths of a HostConfig's entries.
	Files Names `json:"files,omitzero"`
	Units Names `json:"units,omitzero"`
	// SSHKeys names the users who would lose a key.
	SSHKeys Names `json:"sshKeys,omitzero"`
	// Accounts names the other users, and the groups, that would not be managed any more.
	Accounts        Names `json:"accounts,omitzero"`
	KernelArguments int   `json:"kernelArguments,omitempty"`
}

// Names is the start of a sorted list, and its whole length.
type Names struct {
	First []string `json:"first"`
	Count int      `json:"count"`
}

// mostNamed keeps a pool's annotation and conditions small.
const mostNamed = 10

func (n *Names) add(name string) {
	if n.Count++; len(n.First) < mostNamed {
		n.First = append(n.First, protocol.Clip(name, 300))
	}
}

func (n Names) String() string {
	text := strings.Join(n.First, ", ")
	if more := n.Count - len(n.First); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// Lines says what would be lost, a line for each sort of thing.
func (l Loss) Lines() (lines []string) {
	for _, part := range []struct {
		what  string
		names Names
	}{{"MachineConfigs", l.MachineConfigs}, {"HostConfigs", l.HostConfigs}, {"files", l.Files}, {"units", l.Units}, {"SSH keys of", l.SSHKeys}, {"accounts", l.Accounts}} {
		if part.names.Count > 0 {
			lines = append(lines, part.what+" "+part.names.String())
		}
	}
	if l.KernelArguments > 0 {
		lines = append(lines, fmt.Sprintf("%d of their kernel arguments", l.KernelArguments))
	}
	return lines
}

// kinds names the kinds of the sources that would be lost.
func (l Loss) kinds() string {
	switch {
	case l.HostConfigs.Count == 0:
		return "MachineConfigs"
	case l.MachineConfigs.Count == 0:
		return "HostConfigs"
	}
	return "MachineConfigs and HostConfigs"
}

// Why gives the cause in words.
func (h *Hold) Why() string {
	if h.Keys.Count == 0 {
		return h.whyLost()
	}
	keys := "nodes would not get what a config says (" + h.Keys.String() + ")"
	if h.Cause == BadKey {
		return keys
	}
	return h.whyLost() + ", and " + keys
}

func (h *Hold) whyLost() string {
	switch h.Cause {
	case SelectorChanged:
		return "the pool's machineConfigSelector changed, and drops " + h.kinds() + " that still exist"
	case Unselected:
		return "it drops " + h.kinds() + " that still exist, and whose labels no pool selects"
	case Misaimed:
		return "it drops an object that still exists, and asks for a pool that does not, in " + h.Fields.String()
	case CRDDeleted:
		return "the CRD " + h.CRD + " was deleted, and its objects with it"
	case MostDropped:
		return "it drops most of the " + h.kinds() + " that the pool last completed"
	case SlowPrune:
		return "with the recent deletion of " + h.Earlier.String() + ", it drops most of the pool's " + h.kinds()
	case SharedLoss:
		return "it drops " + h.kinds() + " for whose loss pool " + h.With + " was held (confirming one pool confirms no other)"
	case Emptied:
		return "it loses all of its " + h.kinds() + " in a prune for which pool " + h.With + " was held (confirming one pool confirms no other)"
	}
	return "some of the " + h.kinds() + " for which the pool was held are still missing"
}

// Cure says how to undo the cause.
func (h *Hold) Cure() string {
	switch h.Cause {
	case SelectorChanged:
		return "Correct the selector"
	case Unselected:
		return "Correct their label " + protocol.RoleLabel
	case Misaimed:
		return "Correct that field"
	case BadKey:
		return "Correct or remove the key"
	case CRDDeleted:
		return "Install nodetend again and restore those objects"
	}
	return "Restore the " + h.kinds()
}

// Message is the text of the condition and the event. The cure comes first, since an event is cut short.
func (h *Hold) Message(pool string) string {
	message := fmt.Sprintf("%s is held, because %s. %s or, if this is meant, run: nodetend resume %s", h.Config, h.Why(), h.Cure(), pool)
	if lines := h.Lines(); len(lines) > 0 {
		message += ". Nodes would lose " + strings.Join(lines, "; ")
	}
	return message
}

// Annotation is the value of protocol.HeldKey. It is empty for nil.
func (h *Hold) Annotation() string {
	if h == nil {
		return ""
	}
	text, _ := json.Marshal(h) // Strings and numbers always encode.
	return string(text)
}

// Recorded is the hold in a pool's annotation, or nil. It outlasts a spell in which the pool does not render.
func Recorded(pool *mcfgv1.MachineConfigPool) *Hold {
	var h Hold
	if json.Unmarshal([]byte(pool.Annotations[protocol.HeldKey]), &h) != nil || h.Config == "" {
		return nil
	}
	return &h
}

// Standing is the hold that a pool's owner can confirm, or nil.
func Standing(pool *mcfgv1.MachineConfigPool) *Hold {
	for _, c := range pool.Status.Conditions {
		if c.Type == mcfgv1.MachineConfigPoolRenderDegraded && c.Status == corev1.ConditionTrue && c.Reason == Reason {
			return Recorded(pool)
		}
	}
	return nil
}

// Stops reports whether a hold keeps the pool's present target from further nodes.
func Stops(pool *mcfgv1.MachineConfigPool) bool {
	h := Recorded(pool)
	return h != nil && h.Stops
}
