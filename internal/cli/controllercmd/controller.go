// Package controllercmd holds the verb that runs the controllers.
package controllercmd

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"runtime/debug"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"github.com/nodetend/nodetend/internal/cli/kubeflags"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/install"
	"github.com/nodetend/nodetend/internal/kube/cached"
	"github.com/nodetend/nodetend/internal/kube/scheme"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,namespace=nodetend-system,verbs=get;create;update
// +kubebuilder:rbac:groups="";events.k8s.io,resources=events,verbs=create;patch

// garbagePercent replaces Go's default of 100, under which a large fleet's garbage would take as much room as its cache.
const garbagePercent = 30

// job is a family of controllers. It adds its own flags, and returns what starts it.
type job func(*pflag.FlagSet) func(ctrl.Manager) error

// Commands returns the verbs of this package.
func Commands() []*cobra.Command {
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the controllers that render configs and roll them out",
		Args:  cobra.NoArgs,
	}
	kube := kubeflags.Add(cmd)
	options := ctrl.Options{
		Scheme:                        scheme.New(),
		LeaderElectionID:              protocol.LeaseName,
		LeaderElectionNamespace:       protocol.Namespace,
		LeaderElectionReleaseOnCancel: true,
		Cache:                         cache.Options{DefaultTransform: cached.Trim},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.LeaderElection, "leader-elect", true, "act only while holding the leader lease")
	flags.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "127.0.0.1:8797", "address for /metrics, or 0 for none")
	flags.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "127.0.0.1:8798", "address for /healthz and /readyz, or 0 for none")
	var setups []func(ctrl.Manager) error
	for _, j := range []job{configJobs, rolloutJobs, patchJobs, machineJobs, statusJobs} {
		setups = append(setups, j(flags))
	}

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(garbagePercent)
		}
		handler := slog.NewTextHandler(cmd.ErrOrStderr(), nil)
		options.Metrics.BindAddress = verb.ListenAddress(cmd, "metrics-bind-address", slog.New(handler))
		options.HealthProbeBindAddress = verb.ListenAddress(cmd, "health-probe-bind-address", slog.New(handler))
		log := logr.FromSlogHandler(handler)
		ctrl.SetLogger(log)
		klog.SetLogger(log)
		cfg, err := kube.Config()
		if err != nil {
			return err
		}
		cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return relistTransport{next} })
		mgr, err := ctrl.NewManager(cfg, options)
		if err != nil {
			return fmt.Errorf("start the controller: %w", err)
		}
		if err := install.RefuseIfMCORuns(cmd.Context(), mgr.GetAPIReader()); err != nil {
			return err
		}
		for _, setup := range append(setups, addProbes) {
			if err := setup(mgr); err != nil {
				return fmt.Errorf("start the controller: %w", err)
			}
		}
		return mgr.Start(cmd.Context())
	}
	return []*cobra.Command{cmd}
}

func addProbes(mgr ctrl.Manager) error {
	if err := mgr.AddHealthzCheck("alive", healthz.Ping); err != nil {
		return err
	}
	return mgr.AddReadyzCheck("alive", healthz.Ping)
}
