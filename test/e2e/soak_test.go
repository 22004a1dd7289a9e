package e2e

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/testcluster"
)

var (
	soakRounds = flag.Int("soak.rounds", 0, "how many times the soak deals its deck of faults")
	soakTime   = flag.Duration("soak.time", 0, "if set, the soak begins no round after this long")
	soakSeed   = flag.Uint64("soak.seed", 1, "the seed of the soak's choices")
)

// soakNodes is how many nodes the pool has besides those of its MachineSet.
const soakNodes = 4

type soak struct {
	*pool
	t         *testing.T
	random    *rand.Rand
	version   int
	artifacts *httptest.Server
	watch     *soakWatch
	roll      *soakRoll
	// smallDisks is set where the hosts are on file systems of their own.
	smallDisks bool
	backup     string
	// kills and cuts count the killed agents and the power cuts, by the moment at which each came.
	kills, cuts map[string]int
}

func TestSoak(t *testing.T) {
	if *soakRounds == 0 {
		t.Skip("it takes minutes; run it with -soak.rounds 1")
	}
	needRoot(t, "its hosts run apt in a chroot")
	began := time.Now()
	s := &soak{pool: emptyPool(t), t: t, random: rand.New(rand.NewPCG(*soakSeed, 1)), artifacts: serveArtifacts(t), kills: map[string]int{}, cuts: map[string]int{}}
	t.Cleanup(s.deleteConfigs)
	s.setBudget(soakBudget)
	for range soakNodes {
		s.furnish(s.addNode()).join()
	}
	s.awaitUpdated()
	s.watch = newSoakWatch(t, s.name)
	machines := newSoakMachines(t, 12)
	s.roll = newSoakRoll(s)
	s.settle()
	s.backup = cluster.BackUpEtcd(t)

	faults := map[string]func(){
		"agent killed": s.killAgent, "controller killed": s.killController, "leader lost": s.takeLease,
		"API server restarted": func() { cluster.RestartAPIServer(t) }, "etcd restored": s.restoreEtcd, "disk filled": s.fillDisk,
		"power cut": s.cutPower,
	}
	deck := slices.Concat(slices.Sorted(maps.Keys(faults)), slices.Repeat([]string{"agent killed", "power cut"}, 4), []string{"controller killed"})
	if !s.smallDisks {
		t.Log("no disk is filled, since no file system can be mounted")
		deck = slices.DeleteFunc(deck, func(kind string) bool { return kind == "disk filled" })
	}
	survived := map[string]int{}
	for round := 1; round <= *soakRounds && (*soakTime == 0 || time.Since(began) < *soakTime); round++ {
		s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		for i, kind := range deck {
			// Most faults strike a rollout, beside what is left of a rolling update. Some strike a node that joins.
			if i%5 == 4 {
				s.settle()
				s.roll.start()
			} else {
				s.work()
			}
			machines.deleteOne()
			s.roll.checkLeaks()
			t.Logf("%s: round %d, version %d: %s", time.Now().UTC().Format(time.TimeOnly), round, s.version, kind)
			faults[kind]()
			survived[kind]++
		}
	}

	machines.finish()
	s.settle()
	s.deleteConfigs()
	s.awaitCondition(mcfgv1.MachineConfigPoolRenderDegraded, "is held")
	nodetend(t, "resume", s.name)
	s.converge(0)
	s.roll.finish()

	mostDown, joined := s.watch.counts()
	if mostDown < soakBudget || joined <= rollReplicas {
		t.Errorf("the soak has tried too little: at most %d nodes were down at once, and %d joined", mostDown, joined)
	}
	reboots := 0
	for _, n := range slices.AppendSeq(slices.Clone(s.nodes[:soakNodes]), maps.Values(s.roll.hosts)) {
		reboots += n.machine.Counts().Reboots
	}
	t.Logf("survived: %v, among %d reboots", survived, reboots)
	t.Logf("agents were killed: %v; the power was cut: %v", s.kills, s.cuts)
	t.Logf("%d nodes joined; the set had %d new templates, and halted %d times", joined, s.roll.templates, s.roll.halts)
}

func (s *soak) anyNode() *node { return s.nodes[s.random.IntN(len(s.nodes))] }

// settle checks that all converges once the faults pause. Its new config ends the halt that a failed update has caused.
func (s *soak) settle() {
	s.nextVersion()
	s.roll.awaitRolled()
	s.converge(s.version, s.kernelArgument())
	for _, n := range s.nodes {
		n.awaitFile(motd, twinContents(s.version))
	}
}

// standing is for a wait's error. It is cheaper than a run of nodetend status.
func (s *soak) standing() error { return fmt.Errorf("the pool has %+v", s.object().Status.Conditions) }

// work starts a rollout and some drift, and returns at a random moment of that rollout.
func (s *soak) work() {
	s.nextVersion()
	s.anyNode().write(motd, "drift")
	testcluster.Eventually(s.t, "the rollout reaches a host", func() error {
		s.roll.runInstances()
		if !slices.ContainsFunc(s.nodes, func(n *node) bool { return n.read(twinA) == twinContents(s.version) }) {
			return s.standing()
		}
		return nil
	})
	time.Sleep(time.Duration(s.random.IntN(300)) * time.Millisecond)
}

func (s *soak) killAgent() {
	victim := s.catch(killMoments, s.kills)
	victim.machine.StopAgent()
	s.checkWhole(victim)
	victim.machine.StartAgent()
}

// checkWhole is for a host whose agent is stopped. An installation goes on to its end, and verify ends an open transaction.
func (s *soak) checkWhole(n *node) {
	testcluster.Eventually(s.t, "the installation ends", func() error {
		if n.machine.RunsPackageManager() {
			return errors.New("it runs on " + n.name)
		}
		return nil
	})
	if r := n.verb("verify"); r.status == 2 {
		s.t.Fatalf("verify on %s: %s", n.name, r.stderr)
	}
	_, filesErr := filesVersion(n)
	_, packagesErr := packagesVersion(n)
	if err := errors.Join(filesErr, packagesErr); err != nil {
		s.t.Errorf("after its agent was killed: %v", err)
	}
}

func (s *soak) killController() {
	killController(s.t)
	controller.start()
}

// takeLease is a rival that wins the lease. The controller must give up, and its successor take over.
func (s *soak) takeLease() {
	ended := strings.Count(controller.output(), "leader election lost")
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.Namespace, Name: protocol.LeaseName}}
	must(s.t, cluster.Client.Patch(s.t.Context(), lease, client.RawPatch("application/merge-patch+json",
		[]byte(`{"spec": {"holderIdentity": "rival", "leaseDurationSeconds": 3600}}`))))
	testcluster.Eventually(s.t, "the controller stands down", func() error {
		if strings.Count(controller.output(), "leader election lost") == ended {
			return errors.New("it has not said so")
		}
		return nil
	})
	must(s.t, cluster.Client.Delete(s.t.Context(), lease))
}

func (s *soak) restoreEtcd() {
	cluster.RestoreEtcd(s.t, s.backup)
	s.roll.afterRestore()
}

// fillDisk keeps a host's disk full until its agent has met with that. It begins between two installations: dpkg
// itself can go neither on nor back on a full disk.
func (s *soak) fillDisk() {
	n := s.nodes[0]
	complaints := func() int {
		return strings.Count(n.agent.output(), "space") + strings.Count(n.agent.output(), "make room")
	}
	before, filler := complaints(), n.path("/filler")
	// The end of the update before may free enough for the next one. The disk is then filled again.
	for tries := 0; complaints() == before; tries++ {
		if tries == 5 {
			s.t.Fatal("the agent never meets the full disk")
		}
		testcluster.Eventually(s.t, "no installation is open", func() error {
			s.roll.runInstances()
			if n.machine.RunsPackageManager() {
				return errors.New("one runs on " + n.name)
			}
			_, err := wholeVersion(n)
			return err
		})
		if err := os.WriteFile(filler, make([]byte, soakDiskBytes), 0o600); !errors.Is(err, syscall.ENOSPC) {
			s.t.Fatalf("the disk is not full: %v", err)
		}
		s.nextVersion()
		testcluster.Eventually(s.t, "the agent meets the full disk, or has found room", func() error {
			s.roll.runInstances()
			if complaints() == before && n.read(twinA) != twinContents(s.version) {
				return s.standing()
			}
			return nil
		})
	}
	n.machine.StopAgent()
	s.checkWhole(n)
	must(s.t, os.Remove(filler))
	n.machine.StartAgent()
}
