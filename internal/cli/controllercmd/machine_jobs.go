package controllercmd

import (
	"errors"
	"time"

	"github.com/spf13/pflag"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/nodetend/nodetend/internal/cloud"
	"github.com/nodetend/nodetend/internal/cloud/gce"
	"github.com/nodetend/nodetend/internal/controller/machine"
	"github.com/nodetend/nodetend/internal/controller/machines"
)

// machineJobs create and delete cloud instances.
func machineJobs(flags *pflag.FlagSet) func(ctrl.Manager) error {
	options := machines.Options{Reach: cloud.Network, Tick: time.Second}
	enabled := flags.Bool("machines", false, "run the controllers for Machines, MachineSets, MachineHealthChecks and kubelet certificates")
	flags.Var(&options.CloudSecret, "cloud-secret", "with --machines: Secret with cloud credentials, to confirm and set the provider ID of nodes that have no Machine")
	flags.StringVar(&options.GCEEndpoint, "gce-endpoint", gce.Endpoint, "with --machines: base URL of the Compute Engine API")
	return func(mgr ctrl.Manager) error {
		if *enabled {
			return machines.Setup(mgr, options)
		}
		if options.CloudSecret.Name != "" {
			return errors.New("--cloud-secret needs --machines")
		}
		return machine.SetupWithdrawals(mgr)
	}
}
