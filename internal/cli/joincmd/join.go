// Package joincmd holds the verb by which a host without Ignition gets its first config.
package joincmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/nodetend/nodetend/internal/cli/verb"
	"github.com/nodetend/nodetend/internal/firstboot"
	"github.com/nodetend/nodetend/internal/firstboot/join"
	"github.com/nodetend/nodetend/internal/host/system"
	"github.com/nodetend/nodetend/internal/machine/providerid"
)

// maxFileBytes is far more than a token or a bundle of authorities needs.
const maxFileBytes = 1 << 20

type joinFlags struct {
	stub                    firstboot.Stub
	tokenFile, caFile, root string
	kubeconfig              string
	credential              *rest.Config
	reboot                  bool
	timeout                 time.Duration
	format                  *verb.Format
	detect                  providerid.Detector
}

// Command returns the verb.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join",
		Short: "Apply a pool's config from the first-boot server, and install the agent as a service",
		Long: `Join is for a new host that has no Ignition. It fetches the pool's config, applies it, starts the units that the config
enables, and installs this program as the systemd service nodetend-agent. The agent then waits for the kubelet's credentials.

The host is not rebooted unless you ask. 'nodetend token -o cloud-init' prints user data that runs this command.`,
		Example: `  nodetend-agent join --server https://boot.example.com:22623 --pool worker --ca-file ca.crt --token-file token`,
		Args:    cobra.NoArgs,
	}
	f := &joinFlags{format: verb.FormatFlag(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&f.stub.Server, "server", "", "URL of the first-boot server")
	flags.StringVar(&f.stub.Pool, "pool", "worker", "the pool to join")
	flags.StringVar(&f.tokenFile, "token-file", "", "file with a token from 'nodetend token' or a bootstrap token, or - for standard input")
	flags.StringVar(&f.kubeconfig, "bootstrap-kubeconfig", "", "the kubelet's bootstrap kubeconfig, to show in place of a token; secret files then come once the host is a node")
	flags.StringVar(&f.caFile, "ca-file", "", "the server's certificate authority (default: the host's authorities)")
	flags.StringVar(&f.root, "root", "", "act on this folder in place of the host, and touch no service")
	flags.BoolVar(&f.reboot, "reboot", false, "reboot afterwards")
	flags.DurationVar(&f.timeout, "timeout", 15*time.Minute, "how long to wait for the server")
	f.detect = providerid.AddFlag(flags)
	cobra.CheckErr(cmd.MarkFlagRequired("server"))
	cmd.MarkFlagsMutuallyExclusive("root", "reboot")
	cmd.MarkFlagsMutuallyExclusive("token-file", "bootstrap-kubeconfig")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return f.run(cmd) }
	return cmd
}

func (f *joinFlags) run(cmd *cobra.Command) error {
	options, err := f.options(cmd)
	if err != nil {
		return err
	}
	if err := f.readFiles(cmd.InOrStdin()); err != nil {
		return err
	}
	patient, cancel := context.WithTimeout(cmd.Context(), f.timeout)
	defer cancel()
	parcel, err := join.Fetch(patient, f.stub, f.credential, options.Log)
	if err != nil {
		return err
	}
	// A Node's provider ID can be filled in later, but never changed.
	if id, confirmed := f.detect(cmd.Context(), options.Root, options.Log); confirmed {
		options.ProviderID = id
	} else if id != "" {
		options.Log.Warn("the kubelet is given no provider ID, since no metadata service confirms the one in DMI", "id", id)
	}
	result, err := join.Join(cmd.Context(), parcel, options)
	if err != nil {
		return err
	}
	if err := f.print(cmd, result); err != nil || !f.reboot {
		return err
	}
	return options.System.Reboot(cmd.Context())
}

func (f *joinFlags) options(cmd *cobra.Command) (join.Options, error) {
	options := join.Options{Root: f.root, Agent: "/proc/self/exe", Log: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))}
	var err error
	switch {
	case f.root != "":
	case cmd.Flags().Changed("root"):
		err = errors.New("--root needs the path of a folder")
	default:
		options.Root = "/"
		options.System, err = system.New()
	}
	return options, err
}

func (f *joinFlags) readFiles(stdin io.Reader) error {
	if f.kubeconfig != "" {
		var err error
		if f.credential, err = join.ReadCredential(f.kubeconfig); err != nil {
			return fmt.Errorf("--bootstrap-kubeconfig %s: %w", f.kubeconfig, err)
		}
	}
	if f.tokenFile != "" {
		text, err := read(f.tokenFile, stdin)
		if err == nil {
			f.stub.Token, err = firstboot.FindToken(text)
		}
		if err != nil {
			return fmt.Errorf("--token-file %s: %w", f.tokenFile, err)
		}
	}
	if f.caFile != "" {
		text, err := read(f.caFile, stdin)
		if err == nil {
			f.stub.CA, err = firstboot.Certificates(text)
		}
		if err != nil {
			return fmt.Errorf("--ca-file %s: %w", f.caFile, err)
		}
	}
	return nil
}

func read(name string, from io.Reader) ([]byte, error) {
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	text, err := io.ReadAll(io.LimitReader(from, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, errors.New("it is larger than 1 MiB")
	}
	return text, err
}

func (f *joinFlags) print(cmd *cobra.Command, result *join.Result) error {
	if f.format.JSON() {
		return verb.WriteJSON(cmd.OutOrStdout(), result)
	}
	for _, warning := range result.Warnings {
		cmd.PrintErrln("warning:", warning)
	}
	lines := []string{fmt.Sprintf("Applied %s (%d changes), and installed the service nodetend-agent.", result.Config, len(result.Changes))}
	if len(result.Omitted) > 0 {
		lines = append(lines, "Once this host is a node, the agent adds: "+strings.Join(result.Omitted, ", "))
	}
	if len(result.NotRebootedFor) > 0 && !f.reboot {
		lines = append(lines, "Reboot if any of these is read only at boot: "+strings.Join(result.NotRebootedFor, ", "))
	}
	if result.RebootOwed && !f.reboot {
		lines = append(lines, "Kernel arguments, or files that are read only at boot, need a reboot. Once this host is a node, the agent asks for one.")
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), strings.Join(lines, "\n"))
	return err
}
