package hold

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// follow is one pass of the render controller.
func (w *world) follow(names string, now time.Time) *Hold {
	configs := each(names)
	result := render.ForPool(w.pool, configs, render.Options{})
	in := AsRecorded(w.pool, slices.Concat(configs, w.rendered), result.Config, result.Sources)
	verdict := Judge(in)
	if verdict.Hold == nil {
		basis := Basis{Selector: w.pool.Spec.MachineConfigSelector, Prune: in.PruneAfter(verdict, now)}
		w.target(configs).pool.Annotations[protocol.BasisKey] = basis.Annotation()
	}
	return verdict.Hold
}

func TestASlowPruneIsHeldWhereTheSamePruneAtOnceWouldBe(t *testing.T) {
	for _, c := range []struct {
		steps          string
		rollout, apart time.Duration
		want           string
	}{
		{"a b c,b c,c", 0, time.Minute, "recent deletion of a, it"},
		{"a b,b,", 0, time.Minute, "recent deletion of a, it"},
		{"a b c d e,b c d e,c d e,d e", 0, 59 * time.Minute, "recent deletion of a, b, it"},
		{"a b c,b c,c", 48 * time.Hour, time.Minute, "recent deletion of a, it"},
		{"a b c d,b c d,c d", 0, time.Minute, ""},
		{"a b c,b c,c,", 0, PruneMemory, ""},
		{"a b c,b c,a b c,a c", 0, time.Minute, ""},
		{"a x,a,a y,a,a z,a", 0, time.Minute, ""},
	} {
		steps, now, got := strings.Split(c.steps, ","), time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC), ""
		w := completed(each(steps[0]))
		for i, step := range steps[1:] {
			if held := w.follow(step, now); held != nil {
				if got = held.Why(); i != len(steps)-2 {
					t.Errorf("%q is held at step %q", c.steps, step)
				}
				break
			}
			now = now.Add(c.rollout)
			w.follow(step, now)
			w.pool.Status.Configuration = w.pool.Spec.Configuration
			w.follow(step, now)
			now = now.Add(c.apart)
			w.follow(step, now)
		}
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%q, %s apart: held for %q, want %q", c.steps, c.apart, got, c.want)
		}
	}
}

func TestASlowPruneThatGoesOnStillNamesWhatIsGone(t *testing.T) {
	w, now := completed(each("a b c d")), time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	w.follow("c d", now)
	w.pool.Status.Configuration = w.pool.Spec.Configuration
	if held := w.follow("", now); held == nil || !strings.Contains(held.Why(), "recent deletion of a, b, it") {
		t.Errorf("the hold is %+v", held)
	}
}
