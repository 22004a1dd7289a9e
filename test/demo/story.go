package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const (
	chrony     = "/etc/chrony.conf"
	timeServer = "pool time.example.com iburst\n"
	drifting   = "worker-2"
	database   = "worker-4"
)

// story is the demo's three steps. Each waits for what it describes, so the demo fails if nodetend does.
type story struct {
	*fakeControllers
	// lastStatus is the status last printed for each node.
	lastStatus map[string]string
}

func (s *stage) play(listen string) error {
	fmt.Printf("Starting etcd, an API server, the controller and %d agents. Each node's disk is a temporary folder.\n", len(masters)+len(workers))
	address, err := s.build(listen)
	if err != nil {
		return err
	}
	t := story{fakeControllers: &fakeControllers{stage: s, replicas: map[string]int{"web": len(workers)}, stopping: map[string]time.Time{}}}
	if s.enter != nil {
		t.stopTime = 2 * time.Second
	}
	if err := t.follow("", nil); err != nil {
		return err
	}
	t.lastStatus = map[string]string{}
	fmt.Printf("\nOpen the dashboard: %s\nTo look around from another terminal: export KUBECONFIG=%s\nThe nodes' disks are in %s\n", address, s.Kubeconfig, s.host(""))
	for _, act := range []struct {
		next string
		play func() error
	}{
		{"start a rollout", t.rollOut}, {"edit a file behind nodetend's back", t.drift},
		{"start a rollout that meets a disruption budget", t.blockDrain}, {"give the database a second replica", t.unblock},
	} {
		if err := t.pause(act.next); err != nil {
			return err
		}
		if err := act.play(); err != nil {
			return err
		}
	}
	return t.pause("end the demo")
}

// pause waits for the user, who may meanwhile try things on the cluster.
func (t *story) pause(next string) error {
	if t.enter == nil {
		return t.ctx.Err()
	}
	fmt.Printf("\n[Press Enter to %s.] ", next)
	for {
		select {
		case <-t.enter:
			return nil
		case <-time.After(500 * time.Millisecond):
		}
		if err := cmp.Or(t.step(), t.revive()); err != nil { // An interrupt shows here too.
			return err
		}
	}
}

func (t *story) rollOut() error {
	fmt.Println("\n1. A rollout\n\nA new MachineConfig gives the workers " + chrony + " and a kernel module setting.\n" +
		"That takes a reboot, so they are drained one at a time. (Here a reboot is skipped, and counts as done.)")
	before, err := t.apply("50-time-and-modules", chrony, timeServer, "/etc/modprobe.d/nvme.conf", "options nvme_core io_timeout=240\n")
	if err != nil {
		return err
	}
	if err := t.follow(before, nil); err != nil {
		return err
	}
	return t.show("nodetend", "status")
}

func (t *story) drift() error {
	fmt.Printf("\n2. Drift\n\nSomeone edits %s on %s by hand.\n", chrony, drifting)
	file, began := t.host(drifting, chrony), time.Now()
	if err := os.WriteFile(file, []byte("pool somewhere-else.example.com\n"), 0o644); err != nil {
		return err
	}
	if err := t.await("the repair", func() (bool, error) {
		text, _ := os.ReadFile(file) // It may be absent for a moment.
		return string(text) == timeServer, nil
	}); err != nil {
		return err
	}
	fmt.Printf("Within %s the agent has put it back. The node was never Degraded, and the edit is kept:\n", time.Since(began).Round(100*time.Millisecond))
	return t.show("nodetend-agent", "quarantine", "list", "--root", "hosts/"+drifting)
}

func (t *story) blockDrain() error {
	fmt.Printf("\n3. A blocked drain\n\nA database runs its one pod on %s, under a budget that wants one pod at all times.\nAnother change needs a reboot.\n", database)
	if err := t.protect(database); err != nil {
		return err
	}
	before, err := t.apply("60-kvm", "/etc/modprobe.d/kvm.conf", "options kvm halt_poll_ns=0\n")
	if err != nil {
		return err
	}
	if err := t.follow(before, func(node *corev1.Node) bool {
		record, _ := drain.Read(node)
		return node.Name == database && record.Blocked
	}); err != nil {
		return err
	}
	fmt.Println("\nThe rollout waits, and never bypasses the budget. It says for what, at once:")
	return t.show("nodetend", "doctor")
}

func (t *story) unblock() error {
	fmt.Println("\nThe database's owner adds a replica. Nobody touches nodetend.")
	t.replicas["db"] = 2
	if err := t.follow("", nil); err != nil {
		return err
	}
	return t.show("nodetend", "doctor")
}

// apply creates a MachineConfig from pairs of path and contents, and returns the workers' config until then.
func (t *story) apply(name string, pairs ...string) (before string, err error) {
	files := ""
	for pair := range slices.Chunk(pairs, 2) {
		files += fmt.Sprintf(`,{"path":%q,"contents":{"source":"data:,%s"}}`, pair[0], url.PathEscape(pair[1]))
	}
	config := &mcfgv1.MachineConfig{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{protocol.RoleLabel: "worker"}}}
	config.Spec.Config.Raw = []byte(`{"ignition":{"version":"3.5.0"},"storage":{"files":[` + files[1:] + `]}}`)
	var pool mcfgv1.MachineConfigPool
	err = errors.Join(t.Client.Get(t.ctx, client.ObjectKey{Name: "worker"}, &pool), t.Client.Create(t.ctx, config))
	return pool.Spec.Configuration.Name, err
}

// follow narrates until the workers all have a config other than before, or until one of them is as stop wants it.
func (t *story) follow(before string, stop func(*corev1.Node) bool) error {
	if t.lastStatus != nil {
		fmt.Println()
	}
	return t.await("the rollout", func() (bool, error) {
		var (
			pool  mcfgv1.MachineConfigPool
			nodes corev1.NodeList
		)
		if err := errors.Join(t.step(), t.Client.Get(t.ctx, client.ObjectKey{Name: "worker"}, &pool), t.Client.List(t.ctx, &nodes)); err != nil {
			return false, err
		}
		target := pool.Spec.Configuration.Name
		for i := range nodes.Items {
			if node := &nodes.Items[i]; target != before && slices.Contains(workers, node.Name) {
				if t.printStatus(node, target); stop != nil && stop(node) {
					return true, nil
				}
			}
		}
		finished := target != before && pool.Status.Configuration.Name == target && int(pool.Status.ReadyMachineCount) == len(workers) &&
			rollout.FindCondition(pool.Status, mcfgv1.MachineConfigPoolUpdated).Status == corev1.ConditionTrue
		if finished && stop != nil {
			return false, errors.New("the rollout was not held up")
		}
		return finished, nil
	})
}

func (t *story) printStatus(node *corev1.Node, target string) {
	var news string
	switch record, draining := drain.Read(node); {
	case record.Blocked:
		news = "blocked: " + record.Progress
	case draining:
		news = "cordoned, draining"
	case node.Annotations[protocol.CurrentConfigKey] == target:
		news = "updated"
	}
	if key := node.Name + target; t.lastStatus != nil && cmp.Or(news, t.lastStatus[key]) != t.lastStatus[key] {
		t.lastStatus[key] = news
		fmt.Printf("  %s  %s  %s\n", time.Now().Format(time.TimeOnly), node.Name, news)
	}
}
