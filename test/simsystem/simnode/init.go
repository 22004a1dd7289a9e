package simnode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/nodetend/nodetend/test/simsystem"
)

const (
	pollEvery = 50 * time.Millisecond
	// restartAfter is the pause before an agent or a guard that has failed runs again.
	restartAfter = time.Second
	// gracePeriod is how long a process gets between SIGTERM and SIGKILL.
	gracePeriod = 30 * time.Second
	// statusReverted is the guard's exit status after a revert. Its unit takes any higher one for a failure.
	statusReverted = 1
)

var errNoTimer = errors.New("there is no timer")

// runInit does systemd's part while the machine is on.
func (m *Machine) runInit(ctx context.Context) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := m.supervise(ctx); err != nil {
			m.t.Errorf("the simulated machine %s: %v", m.options.Name, err)
			return
		}
	}
}

func (m *Machine) supervise(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.on {
		return nil
	}
	state, err := m.System.Read()
	if err != nil {
		return err
	}
	if state.RebootRequested {
		return m.reboot(ctx, state)
	}
	return errors.Join(m.reapGuards(), m.fireTimer(state), m.superviseAgent(state))
}

func (m *Machine) superviseAgent(state *simsystem.State) (err error) {
	canRunPods := state.Unit(Kubelet).Running() && state.Unit(Runtime).Running()
	if m.agent.ended() && canRunPods && !m.agentStopped && time.Now().After(m.agentNotBefore) {
		m.agentNotBefore = time.Now().Add(restartAfter)
		m.agent, err = m.spawn(m.options.Agent, "run", "--node-name", m.options.Name, "--kubeconfig", m.options.Identity.Kubeconfig)
	}
	return err
}

func (m *Machine) fireTimer(seen *simsystem.State) error {
	due := func(state *simsystem.State) bool {
		return !state.GuardDeadline.IsZero() && !state.Now().Before(state.GuardDeadline)
	}
	if !due(seen) {
		return nil
	}
	program := ""
	err := m.System.Update(func(state *simsystem.State) error {
		if due(state) {
			program, state.GuardDeadline = state.RecoveryProgram, time.Time{}
		}
		return nil
	})
	return errors.Join(err, m.startGuard(program))
}

// startGuard does nothing on a machine without the recovery units.
func (m *Machine) startGuard(program string) error {
	if program == "" {
		return nil
	}
	guard, err := m.spawn(program, "guard")
	if err == nil {
		m.guards = append(m.guards, guard)
	}
	return err
}

// reapGuards counts the reverts, and has a guard that failed run again.
func (m *Machine) reapGuards() error {
	failed := false
	m.guards = slices.DeleteFunc(m.guards, func(guard *process) bool {
		if !guard.ended() {
			return false
		}
		if guard.wait() == statusReverted {
			m.counts.GuardReverts++
		}
		failed = failed || guard.wait() > statusReverted
		return true
	})
	if !failed {
		return nil
	}
	return m.System.ArmGuard(context.Background(), restartAfter)
}

// reboot is an orderly shutdown, in which the kubelet reports its node as not Ready, and then a boot.
func (m *Machine) reboot(ctx context.Context, state *simsystem.State) error {
	m.note("shutting down")
	m.reporting.Lock()
	if state.Unit(Kubelet).Running() {
		_ = m.report(ctx, nodeStatus{bootID: state.BootID}, state.Now()) // A shutdown does not wait for the API server.
	}
	terminate(append(slices.Clone(m.guards), m.agent)...)
	err := m.halt()
	m.reporting.Unlock()
	if err != nil || m.stayOff {
		return err
	}
	return m.boot()
}

func terminate(processes ...*process) {
	for _, p := range processes {
		p.signal(syscall.SIGTERM)
	}
	for _, p := range processes {
		if p != nil {
			timer := time.AfterFunc(gracePeriod, p.kill)
			p.wait()
			timer.Stop()
		}
	}
}

func (m *Machine) halt() error {
	m.on = false
	for _, p := range append(slices.Clone(m.guards), m.agent) {
		p.kill()
	}
	m.killPackageManager()
	return errors.Join(m.reapGuards(), m.System.Halt())
}

// boot keeps the order of the real units: recovery first and alone, then the services and the guard side by side.
func (m *Machine) boot() error {
	before, err := m.System.Read()
	if err != nil {
		return err
	}
	if before.RebootRequested {
		m.counts.Reboots++
	}
	m.note("booting")
	if err := m.System.StartKernel(); err != nil {
		return err
	}
	if before.RecoveryProgram != "" {
		recovery, err := m.spawn(before.RecoveryProgram, "recover")
		if err != nil {
			return err
		}
		// A real boot would go on, but no test expects this.
		if status := recovery.wait(); status != 0 {
			m.t.Errorf("recovery on %s ended with status %d", m.options.Name, status)
		}
	}
	if m.OnBoot != nil {
		m.OnBoot(before.RebootRequested)
	}
	m.on, m.agentNotBefore = true, time.Time{}
	return errors.Join(m.System.StartEnabledUnits(), m.startGuard(before.RecoveryProgram))
}

func (m *Machine) spawn(program, verb string, flags ...string) (*process, error) {
	return spawn(m.log, program, append([]string{verb, "--root", m.System.Root, "--system", m.System.Dir}, flags...)...)
}

func (m *Machine) note(event string) {
	fmt.Fprintf(m.log, "time=%s system: %s\n", time.Now().UTC().Format(time.RFC3339Nano), event)
}
