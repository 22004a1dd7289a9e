package rendercmd

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_5/types"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodetend/nodetend/internal/cli/inputflags"
	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/membership"
)

// portableVersion can say all that is needed here, and OpenShift has taken it since 4.7.
const portableVersion = "3.2.0"

type newOptions struct {
	role                           string
	files, trees, units, arguments []string
	inline                         bool
	kind                           string
	host                           hostConfigOptions
}

func newCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Make a MachineConfig or a HostConfig from plain files or a folder tree",
		Long: `Print a MachineConfig that holds the given files. With --kind HostConfig, or any flag that
only a HostConfig can express, such as --os or --service, print a HostConfig.

A tree is laid out as the host's root is: TREE/etc/motd becomes /etc/motd. Links stay
links. Units and drop-ins under etc/systemd/system become units, and one that has an
[Install] section is enabled; a unit linked to /dev/null is masked. A file keeps its mode,
except that only its owner may write. 0644 is left unsaid, so that a file which is private
on a host stays so. One in a private folder becomes as private, and a private unit stays a
file. Empty folders are left out.

A MachineConfig works on OpenShift too, unless --inline is given or the tree has other links,
which OpenShift cannot add to a running node.`,
		Example: `  nodetend new 50-worker-chrony --file /etc/chrony.conf=./chrony.conf > chrony.yaml
  nodetend new 60-infra-tuning --role infra --tree ./rootfs --inline
  nodetend new 70-worker-trim --unit ./trim.service --unit ./trim.timer --kernel-arg nosmt
  nodetend new 50-chrony-debian --os debian --file /etc/chrony/chrony.conf=./chrony.conf --service chrony.service --inline`,
		Args: cobra.ExactArgs(1),
	}
	var o newOptions
	flags := cmd.Flags()
	flags.StringVar(&o.role, "role", membership.Worker, "role label, which is how a pool selects the object")
	flags.StringVar(&o.kind, "kind", "", "MachineConfig or HostConfig (default: the first that can express the flags)")
	o.host.add(flags)
	flags.StringArrayVar(&o.files, "file", nil, "HOSTPATH=LOCALFILE, or an absolute path that is both (repeatable)")
	flags.StringArrayVar(&o.trees, "tree", nil, "folder that stands for the host's root (repeatable)")
	flags.StringArrayVar(&o.units, "unit", nil, "systemd unit file (repeatable)")
	flags.StringArrayVar(&o.arguments, "kernel-arg", nil, "kernel argument (repeatable)")
	flags.BoolVar(&o.inline, "inline", false, "write text files as readable text, which only nodetend understands")
	format := verb.FormatFlag(cmd, "yaml", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		object, source, err := o.build(args[0])
		if err != nil {
			return err
		}
		result := render.Render(o.role, []*mcfgv1.MachineConfig{source}, render.Options{})
		if err := result.CheckSize(); err != nil {
			result.Problems.Warnf("", "%v", err)
		}
		if err := new(inputflags.Flags).Report(cmd.ErrOrStderr(), result.Problems); err != nil {
			return err
		}
		return writeReadable(cmd.OutOrStdout(), object, format, o.inline)
	}
	return cmd
}

// build gives the object to print, and the same as a source to validate.
func (o *newOptions) build(name string) (metav1.Object, *mcfgv1.MachineConfig, error) {
	needsHostConfig := o.host.hasConditions() || o.host.hasEntries()
	switch kind := strings.ToLower(o.kind); {
	case kind == "hostconfig":
		needsHostConfig = true
	case kind != "" && kind != "machineconfig":
		return nil, nil, fmt.Errorf("--kind %q is not MachineConfig or HostConfig", o.kind)
	case kind != "" && needsHostConfig:
		return nil, nil, errors.New("a MachineConfig has no conditions, lines, absent paths, artifacts or services; leave --kind out")
	}
	config, err := o.gather(name)
	if err != nil {
		return nil, nil, err
	}
	if needsHostConfig {
		hc, err := o.host.build(name, o.role, *config, o.arguments)
		return hc, hostconfig.AsSource(hc), err
	}
	config.Ignition.Version = portableVersion
	mc := render.New(name, o.role, *config)
	mc.Spec.KernelArguments = o.arguments
	return mc, mc, nil
}

func (o *newOptions) gather(name string) (*types.Config, error) {
	switch {
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return nil, fmt.Errorf("%q is not an object's name: use lower-case letters, digits, - and ., as in 50-worker-chrony", name)
	case len(validation.IsDNS1123Subdomain(o.role)) > 0 || len(validation.IsValidLabelValue(o.role)) > 0:
		return nil, fmt.Errorf("--role %q is not a pool's name", o.role)
	case len(o.files)+len(o.trees)+len(o.units)+len(o.arguments) == 0 && !o.host.hasEntries():
		return nil, errors.New("say what goes in it with --file, --tree, --unit or --kernel-arg, or --line, --absent, --exclusive, --artifact or --service")
	}
	var (
		g    gatherer
		errs []error
	)
	for _, tree := range o.trees {
		errs = append(errs, g.tree(tree))
	}
	for _, pair := range o.files {
		target, local, paired := strings.Cut(pair, "=")
		if !paired {
			local = target
		}
		if !strings.HasPrefix(target, "/") {
			errs = append(errs, fmt.Errorf("--file %s: start with the absolute path on the host, as in /etc/chrony.conf=./chrony.conf", pair))
			continue
		}
		errs = append(errs, g.file(target, local, fs.ModePerm))
	}
	for _, unit := range o.units {
		errs = append(errs, g.unitFile(unit))
	}
	return &g.config, errors.Join(errs...)
}
