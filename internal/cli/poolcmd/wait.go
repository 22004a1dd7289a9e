package poolcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/cli/inputflags"
	"github.com/nodetend/nodetend/internal/cli/kubeflags"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/kube/clusterstate"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/applied"
)

// The reasons that only wait gives.
const (
	reasonNotApplied rollout.Reason = "NotApplied"
	reasonTimedOut   rollout.Reason = "TimedOut"
)

func waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait [-f FILE] [--pool POOL]",
		Short: "Wait until changes are in effect on every node that they reach",
		Long: `Wait ends with status 0 once every node has what the cluster's objects ask for, edits and deletions that the controller
has yet to see included. With -f it waits for those very objects, and for deletions in any pool, such as those of a prune.

It ends at once with status 1, and the cause, on what cannot finish until somebody acts: a config that does not render or
that failed on a node, a pin, a pause, a hold, or a file that the cluster does not have. It only reads.`,
		Example: `  kubectl apply -f nodes/ && nodetend wait -f nodes/ --timeout 2h
  nodetend wait --pool worker
  kubectl delete -f old.yaml && nodetend wait -f old.yaml --deleted`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q; put --pool before a pool, and -f before each file", args[0])
			}
			return nil
		},
	}
	w, files := &waiter{kube: kubeflags.Add(cmd)}, &inputflags.Flags{}
	files.AddFiles(cmd)
	format, flags := verb.FormatFlag(cmd), cmd.Flags()
	timeout := flags.Duration("timeout", 0, "give up after this long, with status 1 (default: never)")
	flags.StringArrayVar(&w.goal.Pools, "pool", nil, "wait for this pool only (repeatable)")
	flags.BoolVar(&w.goal.Deleted, "deleted", false, "with -f: wait until the objects are gone from the nodes")
	flags.BoolVar(&w.awaitApply, "await-apply", false, "with -f: wait for Argo CD or Flux to apply the files, instead of failing")
	flags.BoolVar(&w.goal.AcceptPins, "pinned", false, "in a pinned pool, wait for the pinned config, as after a rollback")
	cmd.MarkFlagsMutuallyExclusive("pinned", "filename")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *timeout < 0 {
			return errors.New("--timeout must not be negative; leave it out to wait without a limit")
		}
		if len(files.Files) == 0 {
			err = refuseFlags(cmd, "needs -f", "deleted", "await-apply")
		} else {
			w.input, err = readWaitInput(cmd, files, w.kube)
		}
		if err != nil {
			return err
		}
		if w.live, err = w.kube.Client(); err != nil {
			return err
		}
		if *timeout > 0 {
			w.deadline = time.Now().Add(*timeout)
		}
		shown := newWaitDisplay(cmd, format.JSON())
		result, err := w.run(cmd.Context(), shown.progress)
		if err != nil {
			return err
		}
		if err := shown.conclude(result); err != nil || result.State == rollout.Ready {
			return err
		}
		return verb.ErrFound
	}
	return cmd
}

type waiter struct {
	kube *kubeflags.Flags
	live client.Client
	goal applied.Goal
	// input is nil without -f.
	input      *waitInput
	awaitApply bool
	// deadline is zero if there is none.
	deadline time.Time
	judge    applied.Judge
}

// run follows a cache, and lets only the API server's own word end the wait: a cache's kinds may be of different ages.
// After the first look it outlasts an API server that is away, as it may be while the control plane reboots.
func (w *waiter) run(interrupt context.Context, show func(result applied.Result, notice string)) (applied.Result, error) {
	// firstLook is granted even where the timeout is shorter, so that a short one asks how things stand.
	const firstLook, betweenLiveLooks = time.Minute, time.Second
	first, cancel := context.WithTimeout(interrupt, max(firstLook, time.Until(w.deadline)))
	defer cancel()
	result, err := w.look(first, w.live)
	if err != nil || result.State != rollout.Reconciling {
		return result, err
	}
	ctx, stop := context.WithCancel(interrupt)
	defer stop()
	if !w.deadline.IsZero() {
		defer time.AfterFunc(time.Until(w.deadline), stop).Stop()
	}
	show(result, w.notice(ctx, nil))
	cache, changed, err := follow(ctx, w.kube, w.live,
		&mcfgv1.MachineConfig{}, &mcfgv1.KubeletConfig{}, &mcfgv1.ContainerRuntimeConfig{}, &v1alpha1.HostConfig{}, &v1alpha1.FileSource{})
	if err != nil && ctx.Err() == nil {
		return result, err
	}
	for ctx.Err() == nil {
		pause := leastBetween
		next, err := w.look(ctx, cache)
		if err != nil || next.State != rollout.Reconciling {
			next, err = w.look(ctx, w.live)
			if pause = betweenLiveLooks; (err == nil && next.State != rollout.Reconciling) || isRefusal(err) {
				return next, err
			}
		}
		if err == nil {
			result = next
		}
		if ctx.Err() == nil {
			show(result, w.notice(ctx, err))
		}
		time.Sleep(pause)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(mostBetween):
		}
	}
	if interrupt.Err() != nil {
		return result, errors.New("interrupted; the rollout goes on")
	}
	result.Reason, result.Message = reasonTimedOut, "timed out; "+result.Message
	last, cancel := context.WithTimeout(interrupt, betweenLiveLooks)
	defer cancel()
	if notice := w.notice(last, nil); notice != "" {
		result.Message += "; " + notice
	}
	return result, nil
}

// refusal is an error that waiting does not cure.
type refusal struct{ error }

func isRefusal(err error) bool { return errors.As(err, new(refusal)) }

// notice tells of what holds every pool up.
func (w *waiter) notice(ctx context.Context, unread error) string {
	if unread != nil {
		return "cannot read the cluster, and will try again: " + unread.Error()
	}
	if controller := readController(ctx, w.live, rollout.Cluster{Now: time.Now()}); controller.State == controllerDown {
		return "the controller is down; nothing moves until it is back"
	}
	return ""
}

// look judges the cluster as a reader has it. Only a look at the API server itself reads Secrets and ConfigMaps.
func (w *waiter) look(ctx context.Context, reader client.Reader) (applied.Result, error) {
	cluster, err := clusterstate.Applied(ctx, reader)
	if err != nil {
		return applied.Result{}, err
	}
	if cluster.OpenShift && !slices.ContainsFunc(cluster.Pools, func(p mcfgv1.MachineConfigPool) bool { return rollout.ProgressOf(p.Status).State != "" }) {
		return applied.Result{}, refusal{errors.New("another operator runs these pools, and wait needs nodetend's controller; use: nodetend doctor")}
	}
	isLive, goal := reader == client.Reader(w.live), w.goal
	if w.input != nil {
		goal.Objects, goal.WithDeletions = w.input.refs(cluster), true
		unapplied, err := w.input.unapplied(ctx, w.live, cluster, goal, isLive)
		switch {
		case err != nil:
			return applied.Result{}, err
		case unapplied != "" && w.awaitApply:
			return applied.Result{Progress: rollout.UnderWay(reasonNotApplied, unapplied), Pools: []applied.PoolResult{}}, nil
		case unapplied != "":
			return applied.Result{Progress: rollout.Stall(reasonNotApplied, unapplied+w.input.cure(goal)), Pools: []applied.PoolResult{}}, nil
		case len(goal.Objects) == 0:
			return applied.Result{}, refusal{errors.New("the input holds nothing that can change a node: no config, pool or policy, and nothing that a FileSource reads")}
		}
	}
	for _, name := range goal.Pools {
		if _, err := findPool(cluster.Pools, name); err != nil {
			return applied.Result{}, refusal{err}
		}
	}
	view := w.judge.Look(cluster)
	if isLive {
		cluster.Versions = map[applied.Ref]string{}
		for _, ref := range view.Needs(goal) {
			if cluster.Versions[ref], err = clusterstate.Version(ctx, w.live, ref); err != nil {
				return applied.Result{}, explainForbidden(ref, err)
			}
		}
	}
	result := view.Judge(goal)
	if result.State == rollout.Reconciling && !w.deadline.IsZero() && result.NotBefore.After(w.deadline) {
		result.State, result.Message = rollout.Stalled, result.Message+", which is after the timeout"
	}
	return result, nil
}

func explainForbidden(ref applied.Ref, err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	return refusal{fmt.Errorf("cannot tell whether %s has changed; grant the verb get on it: %w", ref, errors.Unwrap(err))}
}
