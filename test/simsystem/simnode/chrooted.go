package simnode

import (
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// chrooted lists the processes whose root is the machine's folder: its package manager, and the packages' scripts.
// The agent gives them a session of their own, so that they outlive it.
func (m *Machine) chrooted() (pids []int) {
	root, err := os.Stat(m.System.Root)
	if outside, _ := os.Stat("/"); err != nil || os.SameFile(root, outside) {
		return nil
	}
	entries, _ := os.ReadDir("/proc") // Without it, no package manager runs in a chroot.
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if its, err := os.Stat(filepath.Join("/proc", entry.Name(), "root")); err == nil && os.SameFile(its, root) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// RunsPackageManager reports whether the machine's own package manager is at work.
func (m *Machine) RunsPackageManager() bool { return len(m.chrooted()) > 0 }

// killPackageManager stops all its processes before it kills one, so that none can tidy up after another.
func (m *Machine) killPackageManager() {
	for pids := m.chrooted(); len(pids) > 0; pids = m.chrooted() {
		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			for _, pid := range pids {
				_ = syscall.Kill(pid, signal) // It may have ended.
			}
		}
		time.Sleep(time.Millisecond)
	}
}
