package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nodetend/nodetend/test/testcluster"
)

// A program that ends this soon after its start, this often in a row, will not get better.
const (
	shortRun  = 10 * time.Second
	shortRuns = 3
)

// kept is a program that the demo starts again when it ends, as a kubelet would.
// The controller ends when it loses its lease, which a pause of the machine is enough for.
type kept struct {
	*testcluster.Process
	what    string
	started time.Time
	short   int
}

func (s *stage) keep(what, name, path string, args ...string) error {
	process, err := s.Run(name, path, args...)
	s.kept = append(s.kept, &kept{Process: process, what: what, started: time.Now()})
	return err
}

// revive starts the programs that have ended, and says so.
func (s *stage) revive() error {
	if err := s.ctx.Err(); err != nil { // Ctrl-C ends them too.
		return err
	}
	// It would come back at another address.
	if s.dashboard != nil && s.dashboard.Ended() {
		return fmt.Errorf("the dashboard has ended: %s", lastWords(s.dashboard))
	}
	for _, k := range s.kept {
		if news, err := k.revive(time.Now()); err != nil {
			return err
		} else if news != "" {
			fmt.Printf("\n%s\n", news)
		}
	}
	return nil
}

func (k *kept) revive(now time.Time) (news string, err error) {
	if !k.Ended() {
		return "", nil
	}
	if k.short++; now.Sub(k.started) > shortRun {
		k.short = 0
	}
	if k.short >= shortRuns {
		return "", fmt.Errorf("the %s keeps ending: %s", k.what, lastWords(k.Process))
	}
	k.started, news = now, fmt.Sprintf("The %s has ended (%s). It is started again, as it would be in a cluster.", k.what, lastWords(k.Process))
	return news, k.Restart()
}

// lastWords is the error with which a program ended, or else the last line of its log.
func lastWords(p *testcluster.Process) string {
	log, _ := os.ReadFile(p.Log()) // It is only a hint.
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	for _, line := range slices.Backward(lines[max(0, len(lines)-50):]) {
		if failure, failed := strings.CutPrefix(line, "error: "); failed {
			return failure
		}
	}
	return lines[len(lines)-1]
}
