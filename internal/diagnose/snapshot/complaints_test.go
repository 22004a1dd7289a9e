package snapshot

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestOnlyTheLastFewComplaintsOfALongLogAreKept(t *testing.T) {
	const header = "2026-03-01T11:00:00Z E0301 11:00:00.000000 1 a.go:1] "
	var log strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&log, "%snode w%d is lost\n%srequest %d is lost\n", header, i, header, i)
	}
	for _, pod := range []string{"any-abcde", "machine-config-daemon-abcde"} {
		s := newSnapshot(Files)
		check(t, s.readLog("openshift-x", pod, "w1", bufio.NewReader(strings.NewReader(log.String())), false))
		if len(s.Complaints) != complaintsPerLog {
			t.Fatalf("%s has %d", pod, len(s.Complaints))
		}
		last, before := s.Complaints[0], s.Complaints[1]
		if last.Text != "request 19999 is lost" || last.Count < 100 || last.Count > tailBytes/len(header) || before.Text != "node w19999 is lost" || before.Count != 1 {
			t.Errorf("%s has %+v and %+v", pod, last, before)
		}
	}
}

func TestAJournalIsDatedAcrossTheNewYear(t *testing.T) {
	d := &dump{Snapshot: newSnapshot(Files)}
	d.Time = time.Date(2026, 1, 1, 0, 5, 0, 0, time.UTC)
	check(t, d.readTail("", "", "", strings.NewReader("Dec 31 23:59:00.5 w1 crio[1]: failed to pull\nJan 01 00:01:00.5 w1 crio[1]: failed to pull\n")))
	if d.placeComplaints(); len(d.Complaints) != 1 || d.Complaints[0].Last.Sub(d.Complaints[0].First) != 2*time.Minute || d.Complaints[0].Last.Year() != 2026 {
		t.Errorf("got %+v", d.Complaints)
	}
}

func TestAnEventThatTwoQueriesGiveCountsOnce(t *testing.T) {
	event := func(kind, namespace, reason string) client.Object {
		return &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: reason}, Type: corev1.EventTypeWarning, Reason: reason, InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: namespace},
		}
	}
	kept := distinctEvents([]client.Object{event("Node", "", "Rebooted"), event("Pod", "shop", "BackOff"), event("Node", "", "Rebooted"), event("Pod", "shop", "FailedKillPod")})
	if len(kept) != 2 || kept[0].GetName() != "Rebooted" || kept[1].GetName() != "FailedKillPod" {
		t.Errorf("got %v", kept)
	}
}

func TestOnlyAUsageThatEndsALogPointsAtTheLineBeforeIt(t *testing.T) {
	const usage = "no such mode\nUsage: a\n  -b\n"
	for _, c := range []struct {
		pod, log string
		kept     bool
	}{
		{"any-abcde", usage, true},
		{"any-abcde", usage + "I0301 11:00:00.000000 1 a.go:1] serving\n", false},
		{"machine-config-daemon-abcde", usage, false}, // It may be printing a file.
	} {
		s := newSnapshot(Files)
		check(t, s.readLog("openshift-x", c.pod, "w1", bufio.NewReader(strings.NewReader(c.log)), false))
		if slices.ContainsFunc(s.Complaints, func(said Complaint) bool { return said.Grave && said.Text == "no such mode" }) != c.kept {
			t.Errorf("%s, %q: got %+v", c.pod, c.log, s.Complaints)
		}
	}
}

func TestADecisiveLineSurvivesWhateverFollowsIt(t *testing.T) {
	var journal strings.Builder
	journal.WriteString("Mar 01 09:00:00 w1 setup[2]: the bridge is odd\nMar 01 09:00:00 w1 systemd[1]: a.service: Failed with result 'exit-code'.\n")
	journal.WriteString("Mar 01 09:00:00 w2 crio[3]: failed to read its config\n")
	for i := range 20_000 {
		fmt.Fprintf(&journal, "Mar 01 10:00:00 w1 kubelet[4]: failed to see pod p%d\n", i)
	}
	s := newSnapshot(Files)
	check(t, s.readJournal("a.log", bufio.NewReader(strings.NewReader(journal.String()))))
	for _, want := range [][3]string{{"w1", "the bridge is odd", "a.service"}, {"w2", "failed to read its config", ""}} {
		if !slices.ContainsFunc(s.Complaints, func(c Complaint) bool { return want == [3]string{c.Node, c.Text, c.Unit} }) {
			t.Errorf("%q is lost", want)
		}
	}
}

func TestAnErrorIsKnownInAnyUsualFormat(t *testing.T) {
	for _, line := range []string{
		"2026-03-01 11:00:00,123 ERROR the array is gone",
		"2026-03-01T11:00:00.123Z|00012|bridge|ERR|the port is gone",
		"[ERROR] plugin/errors: the server is gone",
		`{"timestamp":"x","level":"error","msg":"gone"}`,
		"ts=x level=error msg=gone",
	} {
		if c, is := complaintIn([]byte(line), false, false, false); !is || !c.Grave || c.ifAiling {
			t.Errorf("%s gives %+v", line, c)
		}
	}
}
