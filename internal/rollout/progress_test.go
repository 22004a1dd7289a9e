package rollout

import "testing"

func TestOnlyAPoolThatNeverHadANodeIsStalledForBeingEmpty(t *testing.T) {
	w := newWorld(t).addPool("scaled", 1, 1, defaults).addPool("typo", 0, 1, defaults)
	w.settle()
	w.hosts = nil
	for _, pool := range []string{"scaled", "typo"} {
		w.target(pool, "reboot")
	}
	w.settle()
	for pool, want := range map[string]Reason{"scaled": ReasonInEffect, "typo": ReasonNoNodes} {
		if got := ProgressOf(w.pool(pool).Status); got.Reason != want {
			t.Errorf("pool %s is %+v", pool, got)
		}
	}
}
