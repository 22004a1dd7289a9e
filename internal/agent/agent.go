// Package agent is the node daemon. It brings the host to the config that the controller names, asks
// before it disturbs the node, and reports.
//
// All its work happens in passes. A pass looks at the host and the Node (view.go), asks update.Next what to do, and does
// it (act.go). What must outlive a pass is on the host or on the Node, so the process may die at any point.
package agent

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/agent/drift"
	"github.com/nodetend/nodetend/internal/agent/nodeapi"
	"github.com/nodetend/nodetend/internal/agent/presence"
	"github.com/nodetend/nodetend/internal/host"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/internal/rollout/soak"
	"github.com/nodetend/nodetend/internal/rollout/update"
)

// Options are what an agent is built from.
type Options struct {
	Node string
	Root string
	API  *nodeapi.Client
	// System is not Live under a root that is not the running machine's.
	System host.System
	// Service is set for an agent that systemd runs, whose node needs no pod of the DaemonSet.
	Service bool
	// ProviderID is the cloud instance that the host takes itself for, if any.
	ProviderID string
	// ProviderIDConfirmed is set if the cloud gave the ID. Any other replaces none that the Node has.
	ProviderIDConfirmed bool
	Clock               clock.WithTicker
	Log                 *slog.Logger
	Metrics             prometheus.Registerer
}

// Agent tends one node.
type Agent struct {
	Options
	host    *host.Host
	monitor *drift.Monitor
	metrics *metrics

	nodes      *nodeapi.NodeMirror
	policies   *nodeapi.PoolPolicyMirror
	disruption *nodeapi.DisruptionPolicyMirror

	woken  chan struct{}
	events chan nodeapi.Event
	drift  driftRecord
	// looks go from the passes to keepInventory.
	looks    chan inventoryLook
	surveyor surveyor
	effect   effectRecord

	// The rest belongs to the goroutine that runs passes. Losing any of it costs a little work, and no more.
	memory update.Memory
	// gatesOf is the gatedState for which memory.Gates holds.
	gatesOf    string
	preparer   preparer
	configNode configNode
	observed   observation
	hostFault  hostFault
	presence   presence.Mark
	// soak is nil until the node is a canary.
	soak *soak.Tally
	// unstoredFailure is a failure that the host could not store, as on a full disk.
	unstoredFailure *host.Failure
	errorsInARow    int
	lastError       string
}

// New opens the host's state. It changes nothing.
func New(options Options) (*Agent, error) {
	metrics := newMetrics(options.Metrics)
	options.System = countedReboots{options.System, metrics.rebootsFailed}
	h, err := host.Open(host.Options{Root: options.Root, System: options.System, Clock: options.Clock, Log: options.Log})
	if err != nil {
		return nil, err
	}
	monitor := drift.New(h, drift.Options{Clock: options.Clock, Log: options.Log})
	monitor.Configure(drift.Settings{Mode: v1alpha1.DriftReport}) // Until the policy is known.
	return &Agent{
		Options:    options,
		host:       h,
		monitor:    monitor,
		metrics:    metrics,
		nodes:      options.API.MirrorNode(),
		policies:   options.API.MirrorPoolPolicies(),
		disruption: options.API.MirrorDisruptionPolicy(protocol.MachineConfigurationName),
		looks:      make(chan inventoryLook, 1),
		woken:      make(chan struct{}, 1),
		events:     make(chan nodeapi.Event, eventsQueued),
	}, nil
}

// Run tends the node until ctx ends.
func (a *Agent) Run(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	var group sync.WaitGroup
	defer group.Wait()
	defer a.preparer.drop()
	defer a.presence.Close()
	defer stop() // A panic must end the process, and not wait for the group.

	// The first pass has no API contact. It gives the drift monitor the policy that the host remembers.
	again := a.pass(ctx)
	// A node that asked for a reboot before the agent restarted must go on asking, or its drain would end.
	if len(a.looks) > 0 {
		_, _ = a.survey(ctx) // keepInventory meets the same error, and tells of it.
	}
	group.Go(func() { a.keepInventory(ctx) })
	group.Go(func() { a.nodes.Run(ctx, a.wake) })
	group.Go(func() { a.policies.Run(ctx, a.wake) })
	group.Go(func() { a.disruption.Run(ctx, a.wake) })
	group.Go(func() { a.sendEvents(ctx) })
	group.Go(func() { _ = a.monitor.Run(ctx, a.noteDrift) }) // It outlasts every error.
	group.Go(func() { a.watchTriggers(ctx) })

	memory := newMemoryReleaser()
	defer memory.stop()
	for {
		timer := a.Clock.NewTimer(again)
		select {
		case <-ctx.Done():
		case <-a.woken:
		case <-timer.C():
		}
		timer.Stop()
		if ctx.Err() != nil {
			return
		}
		again = a.pass(ctx)
		memory.soon()
	}
}

func (a *Agent) wake() {
	select {
	case a.woken <- struct{}{}:
	default:
	}
}
