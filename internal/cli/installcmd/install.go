package installcmd

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/nodetend/nodetend/internal/cli/kubeflags"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/install"
	"github.com/nodetend/nodetend/internal/version"
)

type installFlags struct {
	options                     install.Options
	print, wait, allowDowngrade bool
	timeout                     time.Duration
}

func installCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade nodetend on a cluster",
		Long: `Install applies the namespace nodetend-system, the CRDs, the roles, the admission policies, the pools master and
worker, the controller and the agents, and waits until they run. No node changes until its pool has a MachineConfig.

Run it again to upgrade. Settings that you do not give keep the values of the last install. It leaves alone pools that
exist, and CRDs that something else installed. It refuses a cluster on which the Machine Config Operator runs.`,
		Example: `  nodetend install --image registry.example.com/nodetend
  nodetend install --observe-only
  nodetend install --print --image registry.example.com/nodetend > nodetend.yaml`,
		Args: cobra.NoArgs,
	}
	kube, format := kubeflags.Add(cmd), verb.FormatFlag(cmd)
	f := &installFlags{options: install.Options{}.WithDefaults()}
	flags := cmd.Flags()
	flags.AddFlagSet(settings(&f.options))
	flags.BoolVar(&f.options.ObserveOnly, "observe-only", false, "have every pool, and custom pools made later, report what would change, and change nothing")
	flags.BoolVar(&f.print, "print", false, "print the objects, as YAML or JSON, and contact no cluster")
	flags.BoolVar(&f.wait, "wait", true, "wait until the workloads run")
	flags.DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long to wait")
	flags.BoolVar(&f.allowDowngrade, "allow-downgrade", false, "install over a newer version")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		objects, err := install.Objects(f.options)
		if err != nil {
			return err
		}
		if f.print {
			return printObjects(cmd.OutOrStdout(), objects, format)
		}
		return withInstaller(cmd, kube, format, func(installer install.Installer) error { return f.run(cmd, installer) })
	}
	return cmd
}

// settings are the flags that an upgrade remembers. --observe-only is not one: the pools' policies hold it,
// and their owner ends it pool by pool.
func settings(o *install.Options) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&o.Image, "image", o.Image, "image of all workloads; without a tag or a digest, it gets this program's version")
	flags.StringVar(&o.ImagePullPolicy, "image-pull-policy", o.ImagePullPolicy, "Always, IfNotPresent or Never")
	flags.StringVar(&o.ImagePullSecret, "image-pull-secret", o.ImagePullSecret, "Secret in nodetend-system with the registry's credentials")
	flags.BoolVar(&o.NoWorkloads, "no-workloads", o.NoWorkloads, "leave out the Deployments and the DaemonSet, to run the processes yourself")
	flags.BoolVar(&o.Machines, "machines", o.Machines, "also manage cloud instances through Machines")
	flags.StringVar(&o.FirstBootURL, "first-boot-url", o.FirstBootURL, "run the first-boot server, which new hosts reach at this https URL")
	flags.StringVar(&o.FirstBootServiceType, "first-boot-service-type", o.FirstBootServiceType, "ClusterIP, NodePort (on 32623) or LoadBalancer")
	return flags
}

func (f *installFlags) run(cmd *cobra.Command, installer install.Installer) error {
	ctx := cmd.Context()
	record, err := install.ReadRecord(ctx, installer.Client)
	if err != nil {
		return err
	}
	if err := installer.RefuseDowngrade(ctx, record, version.String()); err != nil && !f.allowDowngrade {
		return err
	}
	if err := keepSettings(cmd, record.Options.WithDefaults()); err != nil {
		return err
	}
	if err := installer.Install(ctx, f.options); err != nil {
		return err
	}
	if f.wait && !f.options.NoWorkloads {
		if err := installer.AwaitReady(ctx, f.timeout); err != nil {
			return fmt.Errorf("everything is applied, but %w", err)
		}
	}
	cmd.PrintErrf("nodetend %s is installed. Follow pools and nodes with: nodetend status --watch\n", version.String())
	return nil
}

func keepSettings(cmd *cobra.Command, earlier install.Options) (err error) {
	settings(&earlier).VisitAll(func(old *pflag.Flag) {
		if flag := cmd.Flags().Lookup(old.Name); err == nil && !flag.Changed && flag.DefValue != old.DefValue {
			cmd.PrintErrf("keeping --%s=%s from the last install\n", old.Name, old.DefValue)
			err = flag.Value.Set(old.DefValue)
		}
	})
	return err
}

func printObjects(w io.Writer, objects []*unstructured.Unstructured, format *verb.Format) error {
	if format.JSON() {
		return verb.WriteJSON(w, struct {
			APIVersion string                       `json:"apiVersion"`
			Kind       string                       `json:"kind"`
			Items      []*unstructured.Unstructured `json:"items"`
		}{"v1", "List", objects})
	}
	for _, object := range objects {
		text, err := yaml.Marshal(object)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "---\n%s", text); err != nil {
			return err
		}
	}
	return nil
}
