package testcluster

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

var errExited = errors.New("exited")

// wrapper runs a program until the program ends or the wrapper's standard input closes. Only the test process holds the
// other end of that pipe, so the program ends with the test process, however that dies.
const wrapper = `exec 3<&0
"$@" 3<&- &
program=$!
trap '' INT TERM
{ read -r _ <&3; kill -KILL $program; } &
watcher=$!
wait $program
kill -KILL $watcher 2>/dev/null`

// process is a server that can be stopped and started again.
type process struct {
	path, log, health string
	args              []string

	stdin *os.File
	done  chan struct{}
}

func (p *process) start(transport http.RoundTripper) error {
	if p.stdin != nil {
		return nil
	}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	input, stdin, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	cmd := exec.Command("sh", append([]string{"-c", wrapper, "wrapper", p.path}, p.args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, log, log
	if err := cmd.Start(); err != nil {
		return errors.Join(err, stdin.Close())
	}
	done := make(chan struct{})
	p.stdin, p.done = stdin, done
	go func() {
		_ = cmd.Wait() // It ends by being killed.
		close(done)
	}()
	if p.health == "" {
		return nil
	}
	if err := p.awaitHealth(&http.Client{Transport: transport, Timeout: 10 * time.Second}); err != nil {
		text, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s: %w; its log ends:\n%s", filepath.Base(p.path), err, text[max(0, len(text)-2000):])
	}
	return nil
}

func (p *process) awaitHealth(client *http.Client) error {
	exited := false
	err := poll(func() error {
		select {
		case <-p.done:
			exited = true
			return nil
		default:
		}
		response, err := client.Get(p.health)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s", p.health, response.Status)
		}
		return nil
	})
	if exited {
		return errExited
	}
	return err
}

func (p *process) stop() {
	if p == nil || p.stdin == nil {
		return
	}
	p.stdin.Close()
	<-p.done
	p.stdin = nil
}

// Process is a program that runs beside the cluster.
type Process struct{ process *process }

// Log is the path of its log.
func (p *Process) Log() string { return p.process.log }

// Ended reports whether it no longer runs.
func (p *Process) Ended() bool {
	select {
	case <-p.process.done:
		return true
	default:
		return false
	}
}

// Restart starts it again, with an empty log.
func (p *Process) Restart() error {
	p.process.stop()
	return errors.Join(os.Remove(p.process.log), p.process.start(nil))
}

// Run starts a program that ends with the cluster at the latest.
func (c *Cluster) Run(name, path string, args ...string) (*Process, error) {
	p := &process{path: path, args: args, log: filepath.Join(c.Dir, name+".log")}
	c.others = append(c.others, p)
	return &Process{p}, p.start(nil)
}

// Program returns the path of a program such as oc, kubectl or helm, from KUBEBUILDER_ASSETS or PATH.
// It skips the test if there is none.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := find(name)
	if err != nil {
		t.Skip(err)
	}
	return path
}

func find(name string) (string, error) {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		if path, err := exec.LookPath(filepath.Join(assets, name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is in neither KUBEBUILDER_ASSETS nor PATH: run the tests with scripts/test, which fetches it", name)
	}
	return path, nil
}
