package host

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nodetend/nodetend/internal/host/findings"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Refusal is a config that cannot work on this host. Nothing was changed.
type Refusal struct {
	Config   string
	Problems []Problem
}

// Problem is one reason for a Refusal.
type Problem = findings.Problem

// maxProblems bounds a refusal's message, which ends up in annotations.
const maxProblems = 20

func (r *Refusal) Error() string {
	var lines []string
	for _, problem := range r.Problems[:min(len(r.Problems), maxProblems)] {
		lines = append(lines, problem.String())
	}
	if more := len(r.Problems) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	separator := " "
	if len(lines) > 1 {
		separator = "\n  "
	}
	return r.Config + " cannot be applied to this host:" + separator + strings.Join(lines, separator)
}

// NeedsGrant is an update that would disturb the host more than was allowed. Nothing was changed.
type NeedsGrant struct {
	Need    disruption.Disruption
	Actions []disruption.Action
}

func (n *NeedsGrant) Error() string { return fmt.Sprintf("the update needs a grant for a %s", n.Need) }

// Undone is an update that failed and was taken back whole. The host has recorded the Failure, if it could write at all.
type Undone struct {
	Failure Failure
	Err     error
}

func (u *Undone) Error() string {
	return "the update to " + u.Failure.Config + " was undone: " + u.Failure.Message
}

func (u *Undone) Unwrap() error { return u.Err }

var (
	// ErrFresh means that the host has no generation in place.
	ErrFresh = errors.New("no config has been applied to this host; run apply first")
	// ErrNotProvisional means that no update awaits confirmation.
	ErrNotProvisional = errors.New("no update awaits confirmation")
	// ErrPaused means that an unattended repair met a hold or a provisional update.
	ErrPaused = errors.New("the host is held, or an update awaits confirmation")
)
