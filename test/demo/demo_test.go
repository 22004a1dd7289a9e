//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

func TestTheDemo(t *testing.T) {
	tools := t.TempDir()
	// play runs the script, and lets the user react to each line. It checks that nothing is left.
	play := func(t *testing.T, user func(line string, group int, keyboard io.Closer), args ...string) string {
		temporary := t.TempDir()
		cmd := exec.Command("../../scripts/demo", args...)
		cmd.Env = append(os.Environ(), "NODETEND_TOOLS="+tools, "TMPDIR="+temporary)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		stdin, err1 := cmd.StdinPipe() // It stays open, like a terminal at which nobody types.
		stdout, err2 := cmd.StdoutPipe()
		cmd.Stderr = cmd.Stdout
		if err := cmd.Start(); err != nil || err1 != nil || err2 != nil {
			t.Fatal(err, err1, err2)
		}
		var printed strings.Builder
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			printed.WriteString(lines.Text() + "\n")
			if address, announced := strings.CutPrefix(lines.Text(), "Open the dashboard: "); announced {
				if response, err := http.Get(address); err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
					t.Errorf("the dashboard does not answer: %v %v", response, err)
				}
			}
			user(lines.Text(), cmd.Process.Pid, stdin)
		}
		if err := cmd.Wait(); err != nil || !strings.HasSuffix(printed.String(), "are gone.\n") {
			t.Fatalf("%v:\n%s", err, &printed)
		}
		if left, _ := os.ReadDir(temporary); len(left) > 0 {
			t.Errorf("it left %v", left)
		}
		// Every process that the demo starts has its temporary folder in its arguments.
		if running, _ := exec.Command("ps", "-A", "-ww", "-o", "args").Output(); strings.Contains(string(running), temporary) {
			t.Errorf("it left processes:\n%s", running)
		}
		return printed.String()
	}
	testcluster.Program(t, "kube-apiserver")

	t.Run("unattended", func(t *testing.T) {
		printed := play(t, func(string, int, io.Closer) {}, "--unattended")
		story := `(?s)worker-6  updated.*has put it back.*quarantine list.*/etc/chrony.conf.*worker-4  blocked.*` +
			`drain-stuck.*PodDisruptionBudget default/db.*worker-4  updated.*No faults found`
		if !regexp.MustCompile(story).MatchString(printed) {
			t.Errorf("the story is not told:\n%s", printed)
		}
	})
	t.Run("interrupted", func(t *testing.T) {
		printed := play(t, func(line string, group int, _ io.Closer) {
			if strings.HasPrefix(line, "Open the dashboard") {
				_ = syscall.Kill(-group, syscall.SIGINT) // A terminal signals the whole group.
			}
		})
		if strings.Contains(printed, "1. A rollout") || strings.Contains(printed, "has ended") {
			t.Errorf("it did not wait, or did not just stop:\n%s", printed)
		}
	})
	t.Run("lease lost", func(t *testing.T) {
		kubectl := testcluster.Program(t, "kubectl")
		printed := play(t, func(line string, group int, keyboard io.Closer) {
			if _, kubeconfig, found := strings.Cut(line, "export KUBECONFIG="); found {
				taken := `{"spec": {"holderIdentity": "another", "renewTime": "` + time.Now().UTC().Format(metav1.RFC3339Micro) + `"}}`
				if out, err := exec.Command(kubectl, "--kubeconfig", kubeconfig, "--cache-dir", t.TempDir(), "-n", protocol.Namespace,
					"patch", "lease", protocol.LeaseName, "--type=merge", "-p", taken).CombinedOutput(); err != nil {
					t.Errorf("%v: %s", err, out)
				}
				giveUp := time.AfterFunc(2*testcluster.WaitTimeout+time.Minute, func() { _ = syscall.Kill(-group, syscall.SIGINT) })
				t.Cleanup(func() { giveUp.Stop() })
			}
			if strings.Contains(line, "has ended") {
				keyboard.Close() // The demo plays on.
			}
			if strings.HasPrefix(line, "2. Drift") {
				_ = syscall.Kill(-group, syscall.SIGINT)
			}
		})
		if !regexp.MustCompile(`(?s)The controller has ended \(leader election lost\)\. It is started again.*worker-6  updated`).MatchString(printed) {
			t.Errorf("the controller did not come back:\n%s", printed)
		}
	})
}

func TestAProgramThatKeepsEndingEndsTheDemo(t *testing.T) {
	s := &stage{Cluster: &testcluster.Cluster{Dir: t.TempDir()}}
	if err := s.keep("controller", "controller", "sh", "-c", "echo error: no luck; echo stopping"); err != nil {
		t.Fatal(err)
	}
	k, now := s.kept[0], time.Now()
	for i, ran := range []time.Duration{time.Second, time.Second, time.Hour, time.Second, time.Second, time.Second} {
		testcluster.Eventually(t, "its end", func() error {
			if !k.Ended() {
				return errors.New("it runs")
			}
			return nil
		})
		now = now.Add(ran)
		news, err := k.revive(now)
		if i < 5 && (err != nil || !strings.HasPrefix(news, "The controller has ended (no luck).")) || i == 5 && fmt.Sprint(err) != "the controller keeps ending: no luck" {
			t.Fatalf("end %d: %q, %v", i+1, news, err)
		}
	}
}
