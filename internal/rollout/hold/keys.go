package hold

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
)

var listIndex = regexp.MustCompile(`\[\d+\]`)

// keyID stands for a bad key of one object, in whichever entry of a list it is.
func keyID(p diagnostics.Problem) string {
	sum := sha256.Sum256([]byte(p.Name + " " + listIndex.ReplaceAllString(p.Field, "")))
	return fmt.Sprintf("%x", sum[:4])
}

// IgnoredKeys gives Basis.IgnoredKeys for a render with these problems.
func IgnoredKeys(problems diagnostics.List) (ids []string) {
	for _, p := range problems {
		if p.BadKey || p.Slip {
			ids = append(ids, keyID(p))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// newBadKeys describes the render's keys that have no effect, and that the present target was not made with. The API server
// does not check inside spec.config, where a misspelt "contents" would empty a file on every node.
func (in Input) newBadKeys() (keys Names) {
	if in.Next.Name == in.Pool.Spec.Configuration.Name || in.Next.Name == Completed(in.Pool, in.Configs) {
		return keys
	}
	known := BasisOf(in.Pool).IgnoredKeys
	for _, p := range in.Problems {
		if (p.BadKey || p.Slip) && !slices.Contains(known, keyID(p)) {
			keys.add(p.String())
		}
	}
	return keys
}
