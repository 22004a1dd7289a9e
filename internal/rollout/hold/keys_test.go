package hold

import (
	"strings"
	"testing"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func TestAMisspeltKeyEmptiesNoFile(t *testing.T) {
	typo := append(each("b c"), machineConfig("a", "worker", `"storage":{"files":[{"path":"/etc/a","content":{"source":"data:,TOPSECRET"}}]}`))
	held := completed(each("a b c")).judge(typo).Hold
	if held == nil || held.Cause != BadKey {
		t.Fatalf("got %+v", held)
	}
	if message := held.Message("worker"); !strings.Contains(message, `MachineConfig a: spec.config.storage.files[0].content: unknown key`) ||
		strings.Contains(message, "TOPSECRET") || strings.Contains(message, "lose") {
		t.Error("it says:", message)
	}
	if both := completed(each("a d e")).judge(typo).Hold; both.Cause != MostDropped || !strings.Contains(both.Why(), "unknown key") {
		t.Errorf("a confirmation of %+v would let the key pass unseen", both)
	}

	upgraded := completed(typo)
	delete(upgraded.pool.Annotations, protocol.BasisKey)
	for name, verdict := range map[string]Verdict{
		"corrected, with a deletion":   completed(each("a b c")).heldFor(typo).judge(each("a b")),
		"confirmed, and then a change": completed(each("a b c")).target(typo).judge(append(each("d"), typo...)),
		"run since before an upgrade":  upgraded.judge(typo),
	} {
		if verdict.Hold != nil {
			t.Errorf("%s: held for %s", name, verdict.Hold.Why())
		}
	}
}
