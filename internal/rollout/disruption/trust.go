package disruption

import (
	"slices"
	"strings"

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

// runtimes are the units that have a container runtime, by the mark that their distribution puts in its kubelet's version.
var runtimes = []struct {
	mark  string
	units []string
}{
	{"+k3s", []string{"k3s.service", "k3s-agent.service"}},
	{"+rke2", []string{"rke2-server.service", "rke2-agent.service"}},
	{"+k0s", []string{"k0sworker.service"}},
	{"", []string{containerd, crio}},
}

// Runtimes lists the units that read the CA bundle once, when they start.
func Runtimes() (units []string) {
	for _, r := range runtimes {
		units = append(units, r.units...)
	}
	return units
}

// RuntimesOf narrows Runtimes to those that may run beside a kubelet of some version, which may be unknown.
func RuntimesOf(kubeletVersion string) []string {
	for _, r := range runtimes {
		if strings.Contains(kubeletVersion, r.mark) {
			return r.units
		}
	}
	return nil
}

// ForeseenActions is Actions with what a host with one of some runtimes is expected to add.
func (p Policy) ForeseenActions(changes []Change, runtimes []string) []Action {
	var also []Action
	for _, c := range changes {
		if p.LeavesRuntimeStale(c) {
			for _, unit := range runtimes {
				also = append(also, RestartForCA(unit, c))
			}
		}
	}
	return p.ActionsOnHost(changes, func(unit string) string { return unit }, also...)
}
