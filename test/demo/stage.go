package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/install"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

var (
	masters = []string{"control-1"}
	workers = []string{"worker-1", "worker-2", "worker-3", "worker-4", "worker-5", "worker-6"}
)

// stage is the cluster and the terminal.
type stage struct {
	*testcluster.Cluster
	ctx context.Context
	// enter is nil when nobody is watching.
	enter     chan struct{}
	kept      []*kept
	dashboard *testcluster.Process
}

// program finds nodetend's programs beside the demo's own.
func program(name string) string {
	self, _ := os.Executable() // Without it, the name is looked up in PATH.
	return filepath.Join(filepath.Dir(self), name)
}

// host is the folder that stands for a node's disk.
func (s *stage) host(node string, path ...string) string {
	return filepath.Join(append([]string{s.Dir, "hosts", node}, path...)...)
}

// build starts everything, and returns the dashboard's address.
func (s *stage) build(listen string) (address string, err error) {
	if s.Cluster, err = testcluster.Start(testcluster.Options{Bare: true}); err != nil {
		return "", err
	}
	if _, err := s.output("nodetend", "install", "--no-workloads"); err != nil {
		return "", err
	}
	account, err := s.NewIdentity("system:serviceaccount:"+protocol.Namespace+":"+install.ControllerName, "system:serviceaccounts")
	if err != nil {
		return "", err
	}
	if err := s.keep("controller", "controller", program("nodetend"), "controller", "--kubeconfig", account.Kubeconfig,
		"--metrics-bind-address=0", "--health-probe-bind-address=0"); err != nil {
		return "", err
	}
	for role, names := range map[string][]string{"control-plane": masters, "worker": workers} {
		for _, name := range names {
			if err := s.addNode(name, role); err != nil {
				return "", err
			}
		}
	}
	dashboard, err := s.Run("dashboard", program("nodetend"), "dashboard", "--kubeconfig", s.Kubeconfig, "--listen", listen)
	if err != nil {
		return "", err
	}
	err = s.await("the dashboard to start", func() (bool, error) {
		printed, err := os.ReadFile(dashboard.Log())
		if _, failure, failed := strings.Cut(string(printed), "error: "); failed {
			return false, errors.New(strings.TrimSpace(failure))
		}
		address = regexp.MustCompile(`(?m)^http://\S+/$`).FindString(string(printed))
		return address != "", err
	})
	s.dashboard = dashboard
	return address, err
}

// addNode registers a Node as its kubelet would, and starts a real agent with that kubelet's identity.
func (s *stage) addNode(name, role string) error {
	kubelet, err := s.NewIdentity("system:node:"+name, "system:nodes")
	if err != nil {
		return err
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"node-role.kubernetes.io/" + role: ""}},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()},
		}},
	}
	if err := errors.Join(s.Client.Create(s.ctx, node), os.MkdirAll(s.host(name), 0o755)); err != nil {
		return err
	}
	return s.keep("agent of "+name, name, program("nodetend-agent"), "run", "--node-name", name, "--root", s.host(name),
		"--kubeconfig", kubelet.Kubeconfig, "--metrics-bind-address=0")
}

// output runs one of nodetend's programs. Status 1 is no failure: it means that the verb found something.
func (s *stage) output(name string, args ...string) (string, error) {
	cmd := exec.CommandContext(s.ctx, program(name), args...)
	cmd.Env, cmd.Dir = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig), s.Dir
	text, err := cmd.CombinedOutput()
	if err != nil && cmd.ProcessState.ExitCode() != 1 {
		return "", fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, text)
	}
	return string(text), nil
}

// show prints a command and runs it.
func (s *stage) show(name string, args ...string) error {
	text, err := s.output(name, args...)
	fmt.Printf("\n  $ %s %s\n", name, strings.Join(args, " "))
	for line := range strings.Lines(text) {
		fmt.Print("  ", line)
	}
	return err
}

// await polls until done says so or fails.
func (s *stage) await(what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(s.ctx, 2*testcluster.WaitTimeout)
	defer cancel()
	for {
		if finished, err := done(); err != nil || finished {
			return err
		}
		if err := s.revive(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			status, _ := s.output("nodetend", "status") // It is only a hint.
			return fmt.Errorf("gave up waiting for %s: %w\n%s", what, ctx.Err(), status)
		case <-time.After(200 * time.Millisecond):
		}
	}
}
