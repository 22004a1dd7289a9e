package poolcmd

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics/printable"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func resumeCommand() *cobra.Command {
	r := &resumer{cmd: &cobra.Command{
		Use:   "resume [POOL...] [--all]",
		Short: "Carry on after a pause, try a config that failed again, or confirm a held one",
		Long: `For each named pool, end its pause and its halt. With no pool named, end every halt and no pause.

A pool is held when its next config would strip its nodes. resume shows what they would lose, and confirms that one
config; on a terminal it asks first. A resume that may be meant for a pause or a halt does not confirm unasked: it
gives the command that does. Nodes that a changed nodeSelector would take from their pool are held, and confirmed, likewise.

--all ends the pause of the whole cluster. Pools that were paused, halted or held by themselves stay so.`,
		Example: `  nodetend resume worker
  nodetend resume --all`,
	}}
	r.cmd.Flags().StringArrayVar(&r.confirmed, "confirm", nil, "confirm this held rendered config or move and no other, without asking (repeatable)")
	return steer(r.cmd, "end the pause of the whole cluster", r.resume)
}

type resumer struct {
	cmd       *cobra.Command
	confirmed []string
}

func halted(pool *mcfgv1.MachineConfigPool) bool {
	return rollout.FindCondition(pool.Status, rollout.Halted).Status == corev1.ConditionTrue
}

func (r *resumer) resume(ctx context.Context, c client.Client, named, every []mcfgv1.MachineConfigPool, cluster bool) (outcomes []outcome, err error) {
	pools := named
	if len(named) == 0 {
		pools = every
	}
	moves, err := readMoves(ctx, c, pools)
	if err != nil {
		return nil, err
	}
	for _, config := range r.confirmed {
		isMove := slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(moves))...), func(m *rollout.Move) bool { return m.Name == config })
		if !isMove && !slices.ContainsFunc(pools, func(p mcfgv1.MachineConfigPool) bool { h := hold.Standing(&p); return h != nil && h.Config == config }) {
			return nil, fmt.Errorf("--confirm: %s is not held, so nothing was changed; see what is with: nodetend status", config)
		}
	}
	for i := range named {
		if err := decodable(&named[i]); err != nil {
			return nil, err
		}
	}
	if cluster {
		done, err := pauseCluster(ctx, c, false)
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, done)
	}
	onlyHolds := !cluster && !slices.ContainsFunc(pools, func(p mcfgv1.MachineConfigPool) bool { return p.Spec.Paused || halted(&p) })
	for _, pool := range pools {
		if err := decodable(&pool); err != nil {
			outcomes = append(outcomes, outcome{Kind: poolKind, Name: pool.Name, Message: err.Error()})
			continue
		}
		held := hold.Standing(&pool)
		confirm := held != nil && r.confirms(&pool, held, onlyHolds, cluster)
		// Held moves are confirmed only for a pool that is named.
		moved, moveOutcomes := r.answerMoves(&pool, moves[pool.Name], onlyHolds && len(named) > 0, cluster)
		// A new target ends a halt by itself, and the old one must not be tried again on the way.
		unpause, retry := len(named) > 0 && pool.Spec.Paused, halted(&pool) && !confirm && (len(named) > 0 || (!cluster && len(r.confirmed) == 0))
		if err := patchPool(ctx, c, &pool, func(p *mcfgv1.MachineConfigPool) {
			p.Spec.Paused = p.Spec.Paused && !unpause
			if retry {
				metav1.SetMetaDataAnnotation(&p.ObjectMeta, protocol.ResumeKey, time.Now().UTC().Format(time.RFC3339Nano))
			}
			if len(moved) > 0 {
				metav1.SetMetaDataAnnotation(&p.ObjectMeta, protocol.ConfirmedMovesKey, strings.Join(moved, " "))
			}
			if confirm {
				metav1.SetMetaDataAnnotation(&p.ObjectMeta, protocol.ConfirmedConfigKey, held.Config)
			}
		}); err != nil {
			return outcomes, err
		}
		switch {
		case (pool.Spec.Paused && !unpause) || (halted(&pool) && !retry && !confirm):
			outcomes = append(outcomes, poolOutcome(&pool, retry, "is still stopped; run: nodetend resume "+pool.Name))
		case retry:
			outcomes = append(outcomes, poolOutcome(&pool, true, "will try "+pool.Spec.Configuration.Name+" again"))
		case unpause:
			outcomes = append(outcomes, poolOutcome(&pool, true, "is no longer paused"))
		case !cluster && held == nil && len(moveOutcomes) == 0:
			outcomes = append(outcomes, poolOutcome(&pool, false, "was neither paused nor halted"))
		}
		if held != nil {
			outcomes = append(outcomes, r.holdOutcome(&pool, held, confirm))
		}
		outcomes = append(outcomes, moveOutcomes...)
	}
	if len(outcomes) > 0 && !cluster {
		outcomes[len(outcomes)-1].Message += clusterStopNote(ctx, c)
	}
	return outcomes, nil
}

// confirms decides on a hold. Whoever resumes to end a pause or a halt may not know that there is one.
func (r *resumer) confirms(pool *mcfgv1.MachineConfigPool, held *hold.Hold, onlyHolds, cluster bool) bool {
	switch {
	case len(r.confirmed) > 0:
		return slices.Contains(r.confirmed, held.Config)
	case !cluster && verb.Interactive(r.cmd):
		return verb.Ask(r.cmd, fmt.Sprintf("Pool %s is held, because %s.%s\nRoll out %s?", pool.Name, held.Why(), losses(held), held.Config))
	}
	return onlyHolds
}

func (r *resumer) holdOutcome(pool *mcfgv1.MachineConfigPool, held *hold.Hold, confirmed bool) outcome {
	done := poolOutcome(pool, true, fmt.Sprintf("will move to %s, which was held because %s.%s", held.Config, held.Why(), losses(held)))
	if !confirmed {
		done = poolOutcome(pool, false, fmt.Sprintf("is still held, because %s.%s", held.Why(), losses(held)))
		done.offer(held.Cure()+" or, if this is meant, run", r.cmd, "resume", pool.Name, "--confirm", held.Config)
	}
	done.Held = held
	return done
}

// losses begins a line of its own. It is empty for a hold that loses nothing.
func losses(held *hold.Hold) string {
	if len(held.Lines()) == 0 {
		return ""
	}
	lines := []string{"\nIts nodes would lose:"}
	for _, line := range held.Lines() {
		lines = append(lines, printable.Line(line))
	}
	return strings.Join(lines, "\n  ")
}
