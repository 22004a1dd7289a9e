package doctor_test

import (
	"bytes"
	"encoding/base64"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetend/nodetend/internal/diagnose/doctor"
	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/test/corpus"
)

func collected(t *testing.T, s *snapshot.Snapshot) *bytes.Buffer {
	t.Helper()
	var saved bytes.Buffer
	if err := s.Collect(&saved, doctor.Redact); err != nil {
		t.Fatal(err)
	}
	return &saved
}

// story has each finding with its summary, but for URLs, of which a collection keeps only the hosts.
func story(s *snapshot.Snapshot) []string {
	report := doctor.Survey(s).Diagnose()
	lines := outline(report)
	for i, f := range report.Findings {
		if !strings.Contains(f.Summary, "://") {
			lines[i] += ": " + f.Summary
		}
		for _, line := range f.Evidence {
			if strings.Contains(line, "no Machine to vouch") || strings.Contains(line, "Another operator claims the cordon, by the lock") {
				lines[i] += "; " + line
			}
		}
	}
	return lines
}

func collectsFaithfully(t *testing.T, path string) {
	t.Helper()
	s, err := snapshot.Read(t.Context(), nil, path)
	if err != nil {
		t.Fatal(err)
	}
	saved := collected(t, s)
	for line := range strings.Lines(saved.String()) {
		for _, secret := range []string{"TOPSECRET", base64.StdEncoding.EncodeToString([]byte("TOPSECRET")), "-----BEGIN", "ssh-rsa AAAA", `"auths"`} {
			if strings.Contains(line, secret) {
				t.Errorf("the collection has %.200q", line)
			}
		}
	}
	again, err := snapshot.Read(t.Context(), saved, "-")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(story(s), story(again)); diff != "" || again.Damaged != s.Damaged {
		t.Errorf("findings (-dump +collection):\n%s%q", diff, again.Notes)
	}
}

func TestACollectionGivesTheSameFindingsAndHoldsNoContents(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txtar")
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			readCase(t, file)
			collectsFaithfully(t, "dump")
		})
	}
}

func TestAKindThatWasListedAndEmptyIsNotCalledAbsent(t *testing.T) {
	const saved = snapshot.CollectionHeading + `---
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "w1"}}
---
{"apiVersion": "nodetend.io/v1alpha1", "kind": "DoctorCollection", "metadata": {"name": "part-1"},
 "whole": ["Node/", "MachineConfigPool/", "MachineConfig/", "Machine/", "CertificateSigningRequest/"], "unserved": ["ClusterOperator"]}
`
	s, err := snapshot.Read(t.Context(), strings.NewReader(saved), "-")
	if err == nil {
		s, err = snapshot.Read(t.Context(), collected(t, s), "-")
	}
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{"Not in the dump, and so not checked: PodDisruptionBudgets."}, doctor.Survey(s).Diagnose().Notes); diff != "" {
		t.Error(diff)
	}
}

func TestRealDumpsAreCollected(t *testing.T) {
	for _, dump := range []string{"must-gather-4.9-metal", "insights-sample", "oc-4.14-master-not-ready"} {
		t.Run(dump, func(t *testing.T) { collectsFaithfully(t, filepath.Join(corpus.Dir(t, "clusters"), dump)) })
	}
}
