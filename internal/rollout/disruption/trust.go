package disruption

import (
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
)

// LeavesRuntimeStale reports a change among the CAs for which only the default applies. That rebuilds the bundle,
// which the container runtime has yet to read. Which runtime that is, only the host knows.
func (p Policy) LeavesRuntimeStale(c Change) bool {
	if !hostpath.IsAnchor(c.Path) {
		return false
	}
	actions := p.Actions([]Change{c})
	return len(actions) == 1 && actions[0].Unit == CATrustUnit &&
		!slices.ContainsFunc(p.Own().Files, func(own operatorv1.NodeDisruptionPolicySpecFile) bool { return hostpath.Within(c.Path, own.Path) })
}

// RestartForCA has a runtime read the bundle again.
func RestartForCA(unit string, c Change) Action {
	action := restart(unit)
	action.Because, action.Origin = []string{c.Path + ": the runtime reads the CA bundle only when it starts"}, c.Origin
	return action
}

// ForeseenActions is Actions with what a host is expected to add.
func (p Policy) ForeseenActions(changes []Change) []Action {
	var also []Action
	for _, c := range changes {
		if p.LeavesRuntimeStale(c) {
			also = append(also, RestartForCA(containerd, c), RestartForCA(crio, c))
		}
	}
	return p.ActionsOnHost(changes, func(unit string) string { return unit }, also...)
}
