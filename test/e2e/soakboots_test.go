package e2e

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

// moment is a point in an update that a fault aims for.
type moment struct {
	name string
	is   func(*node) bool
}

// The killed agents and the power cuts each go through their moments in turn.
var (
	killMoments = []moment{
		{"among the writes", func(n *node) bool { return n.has(stateDir+"/journal", absent) != nil }},
		{"between the packages", func(n *node) bool { return n.read(packageFile(packageA)) != n.read(packageFile(packageB)) }},
		{"in a download", func(n *node) bool { return n.read(stateDir+"/downloads/partial") != absent }},
	}
	cutMoments = append([]moment{
		{"with arguments staged", func(n *node) bool { trial := n.machine.State().Kernel.Trial; return trial != nil && !trial.Used }},
		{"in the trial boot", func(n *node) bool { trial := n.machine.State().Kernel.Trial; return trial != nil && trial.Used }},
		{"with the guard armed", func(n *node) bool { return !n.machine.State().GuardDeadline.IsZero() }},
	}, killMoments...)
)

// catch returns the first node that is soon seen at the next of the moments, or else any node. It counts which it was.
func (s *soak) catch(moments []moment, counts map[string]int) *node {
	made := 0
	for _, count := range counts {
		made += count
	}
	next, victim := moments[made%len(moments)], s.anyNode()
	for deadline := time.Now().Add(4 * time.Second); time.Now().Before(deadline); time.Sleep(500 * time.Microsecond) {
		if i := slices.IndexFunc(s.nodes, next.is); i >= 0 {
			counts[next.name]++
			return s.nodes[i]
		}
	}
	counts["at any moment"]++
	return victim
}

func (s *soak) cutPower() {
	victim := s.catch(cutMoments, s.cuts)
	victim.machine.CutPower()
	victim.machine.PowerOn()
}

// bootChecker checks at each boot that recovery has left the host whole, and that no generation is rebooted into twice.
func (s *soak) bootChecker(n *node) func(requested bool) {
	rebootedInto := -1
	return func(requested bool) {
		// The files come first, since reading the state would end an open transaction.
		_, err := wholeVersion(n)
		err = errors.Join(err, n.has(stateDir+"/journal", absent))
		state, stateErr := n.hostState()
		switch err = errors.Join(err, stateErr); {
		case err != nil:
			s.t.Errorf("after recovery at boot: %v", err)
		case requested && state.Generation == rebootedInto:
			s.t.Errorf("%s rebooted again for %s", n.name, state.Current)
		case requested:
			rebootedInto = state.Generation
		case state.Generation != rebootedInto:
			rebootedInto = -1
		}
	}
}

// converge waits until every node is done with a version and runs these kernel arguments, and takes pods.
func (s *soak) converge(version int, arguments ...string) {
	testcluster.Eventually(s.t, fmt.Sprint("every host has version ", version), func() error {
		for _, n := range s.nodes {
			if n.read(twinA) != twinContents(version) || !slices.Equal(n.machine.State().Kernel.Committed, arguments) {
				return fmt.Errorf("%s has not, and %w", n.name, s.standing())
			}
		}
		return nil
	})
	s.awaitAllOn(s.object().Spec.Configuration.Name)
	for _, n := range s.nodes {
		if got, err := wholeVersion(n); err != nil || got != version {
			s.t.Errorf("%s has version %d, and not %d: %v", n.name, got, version, err)
		}
		state := n.machine.State()
		n.await("shows its boot, and takes pods", func(object *corev1.Node, _ protocol.Node) bool {
			return object.Status.NodeInfo.BootID == state.BootID && !startupTainted(object) && !cordoned(object)
		})
		if k := state.Kernel; !slices.Equal(k.Running, slices.Concat(k.Base, arguments)) || k.Trial != nil {
			s.t.Errorf("%s should have the arguments %q: %+v", n.name, arguments, k)
		}
	}
}
