package v1alpha1

import "time"

// PositiveOr is Or for a field in which the API server refuses a zero. One that was stored before it did
// reads as unset, since it would turn a safeguard off.
func (d Duration) PositiveOr(fallback time.Duration) time.Duration {
	if span := d.Or(0); span > 0 {
		return span
	}
	return fallback
}
