package rollout

import (
	"fmt"
	"slices"
	"sync"
	"time"
	_ "time/tzdata" // The controller's image has no zone files.

	"github.com/nodetend/nodetend/api/v1alpha1"
)

// outsideWindows says why no disruption may begin now, if none may.
func (p *pool) outsideWindows() (why string, blocked bool) {
	opens, err := NextWindow(p.Policy.Rollout.Windows, p.Now)
	if err != nil {
		return fmt.Sprintf("PoolPolicy %s: %v", p.PolicyName, err), true
	}
	if !opens.After(p.Now) {
		return "", false
	}
	p.wakeAt(opens)
	return "the next maintenance window opens at " + opens.Format(time.RFC3339), false
}

// NextWindow is the first moment, from now on, that lies in one of the windows. With none, that is now.
func NextWindow(windows []v1alpha1.Window, now time.Time) (time.Time, error) {
	var first time.Time
	for i, w := range windows {
		opens, err := nextOpening(w, now)
		if err != nil {
			return time.Time{}, fmt.Errorf("spec.rollout.windows[%d]: %w", i, err)
		}
		if first.IsZero() || opens.Before(first) {
			first = opens
		}
	}
	if first.Before(now) {
		return now, nil
	}
	return first, nil
}

// nextOpening is the start of the first occurrence of w that has not ended. Occurrences are built from
// wall-clock fields, so they keep their local times when the clocks change.
func nextOpening(w v1alpha1.Window, now time.Time) (time.Time, error) {
	zone, err := loadZone(w.TimeZone)
	if err != nil {
		return time.Time{}, fmt.Errorf("timeZone %q is unknown; use an IANA name such as Europe/Berlin", w.TimeZone)
	}
	start, startErr := time.Parse("15:04", w.Start)
	end, endErr := time.Parse("15:04", w.End)
	if startErr != nil || endErr != nil {
		return time.Time{}, fmt.Errorf("start %q and end %q must both be HH:MM", w.Start, w.End)
	}
	overnight := 0
	if !end.After(start) {
		overnight = 1
	}
	year, month, today := now.In(zone).Date()
	for day := today - 1; day <= today+14; day++ {
		weekday := v1alpha1.Weekday(time.Date(year, month, day, 12, 0, 0, 0, zone).Format("Mon"))
		opens := time.Date(year, month, day, start.Hour(), start.Minute(), 0, 0, zone)
		closes := time.Date(year, month, day+overnight, end.Hour(), end.Minute(), 0, 0, zone)
		if closes.After(now) && closes.After(opens) && (len(w.Days) == 0 || slices.Contains(w.Days, weekday)) {
			return opens, nil
		}
	}
	return time.Time{}, fmt.Errorf("days %v names no day; use Mon to Sun", w.Days)
}

// zones spares each waiting node the parsing of a zone file.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if cached, ok := zones.Load(name); ok {
		return cached.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}
