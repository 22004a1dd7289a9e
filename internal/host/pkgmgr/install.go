package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Job is a program that systemd runs on the host.
type Job struct {
	Command, Environment []string
	// Log is the file that its output is added to.
	Log     string
	Timeout time.Duration
}

// Jobs runs one Job at a time, outside this process's own service, so that it outlives the process.
type Jobs interface {
	// Run returns once the job has ended, with an error if it failed.
	Run(ctx context.Context, job Job) error
	// Await returns once no job runs.
	Await(ctx context.Context) error
}

// LogName is the file, beside the packages, that has what the manager and the packages' scripts printed in the latest installation.
const LogName = "install.log"

// installation is the runs that take some steps.
type installation struct {
	*Manager
	// dir is the resolved folder that has the packages' files.
	dir string
}

func (i installation) file(s Step) string { return path.Join(i.dir, i.fileName(s.Name, s.To)) }

func (i installation) log() string { return path.Join(i.dir, LogName) }

// quiet keeps the packages' scripts from asking, and from starting, stopping or restarting anything: systemctl ignores
// such commands when it is offline, and the script that muteServices writes answers Debian's own wrappers.
var quiet = []string{
	"SYSTEMD_OFFLINE=1", "NODETEND_INSTALLING=1", "DEBIAN_FRONTEND=noninteractive", "UCF_FORCE_CONFFOLD=1",
	"NEEDRESTART_SUSPEND=1", "APT_LISTCHANGES_FRONTEND=none", "APT_LISTBUGS_FRONTEND=none",
}

// run sees a command through, even if the caller gives up: a package manager that is stopped leaves damage. It returns what that printed.
func (i installation) run(ctx context.Context, c command) (string, error) {
	defer forget()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestRun+time.Minute)
	defer cancel()
	log, err := i.lockLog(ctx)
	if err != nil {
		return "", err
	}
	defer log.Close()
	if _, err := fmt.Fprintln(log, "+", strings.Join(c.args, " ")); err != nil {
		return "", err
	}
	start, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	c.env = append(c.env, quiet...)
	if i.Jobs != nil {
		err = i.Jobs.Run(ctx, Job{Command: c.args, Environment: c.environment(), Log: i.log(), Timeout: longestRun})
	} else {
		cmd := i.process(ctx, c)
		cmd.Stdout, cmd.Stderr = log, log
		err = cmd.Run()
		release(log)
	}
	const longest = 8 << 20
	printed, readErr := io.ReadAll(io.NewSectionReader(log, start, longest))
	return string(printed), errors.Join(err, readErr)
}

// lockLog waits for a run that an earlier process started. One without systemd holds the log's lock until it ends.
func (i installation) lockLog(ctx context.Context) (*os.File, error) {
	if i.Jobs != nil {
		if err := i.Jobs.Await(ctx); err != nil {
			return nil, err
		}
	}
	log, err := os.OpenFile(filepath.Join(i.Root, i.log()), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	for !tryLock(log) {
		if err := pause(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("waiting for the installation that writes %s: %w", i.log(), err), log.Close())
		}
	}
	return log, nil
}

// Await returns once no installation from a folder runs, and nobody holds the package manager's lock.
func (m *Manager) Await(ctx context.Context, dir string) error {
	if m.exists(dir) {
		log, err := installation{m, dir}.lockLog(ctx)
		if err != nil {
			return err
		}
		_ = log.Close() // Nothing was written.
	}
	return m.AwaitLock(ctx, nil)
}

// Install takes steps, whose files are in a folder of the host. It fails unless the database then shows them all.
func (m *Manager) Install(ctx context.Context, dir string, steps []Step) error {
	run := installation{m, dir}
	if err := os.Truncate(filepath.Join(m.Root, run.log()), 0); err != nil && !os.IsNotExist(err) {
		return err
	}
	if err := m.install(ctx, run, steps); err != nil {
		return fmt.Errorf("%w; its output is in %s on the host", err, run.log())
	}
	return m.Conclude(ctx, dir, steps)
}

// Conclude is the end of Install, for whoever finds one that has outlived its process.
func (m *Manager) Conclude(ctx context.Context, dir string, steps []Step) error {
	run := installation{m, dir}
	printed, _ := os.ReadFile(filepath.Join(m.Root, run.log())) // The database tells the rest.
	err := m.check(ctx, steps)
	if failed := excerpt(string(printed), scriptletFailed); failed != "" {
		err = errors.New(failed)
	}
	if err != nil {
		return fmt.Errorf("%w; the package manager's output is in %s on the host", err, run.log())
	}
	return m.conclude(ctx, run, steps)
}

// Restore takes the steps that the database does not show, from whatever state a failed or interrupted run has left.
// Such a run may have left files that the database knows nothing of, which unfinished says.
func (m *Manager) Restore(ctx context.Context, dir string, steps []Step, unfinished bool) error {
	if err := m.Await(ctx, dir); err != nil {
		return err
	}
	have, err := m.Installed(ctx)
	if err != nil {
		return err
	}
	run, left := installation{m, dir}, slices.DeleteFunc(slices.Clone(steps), have.Shows)
	if !unfinished && m.Sound(have) == nil && (len(left) == 0 || m.install(ctx, run, left) == nil && m.check(ctx, steps) == nil) {
		return m.conclude(ctx, run, left)
	}
	err = m.force(ctx, run, steps)
	if shown := m.check(ctx, steps); shown != nil {
		return fmt.Errorf("%w; the package manager's output is in %s on the host", errors.Join(shown, err), run.log())
	}
	return m.conclude(ctx, run, left)
}

// check goes by the database, since neither manager's exit status tells all.
func (m *Manager) check(ctx context.Context, steps []Step) error {
	have, err := m.Installed(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	for _, s := range steps {
		switch {
		case have.Shows(s):
		case s.Removes():
			return fmt.Errorf("%s is still installed", s.Name)
		default:
			return fmt.Errorf("%s is not installed at %s", s.Name, s.To.Version)
		}
	}
	return m.Sound(have)
}

// Rebuild makes an installed package's file again, in a folder of the host.
func (m *Manager) Rebuild(ctx context.Context, p Package, dir string) error {
	return m.rebuild(ctx, p, filepath.Join(m.Root, dir, m.fileName(p.Name, p.Build)))
}
