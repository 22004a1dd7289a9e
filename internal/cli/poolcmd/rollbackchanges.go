package poolcmd

import (
	"context"
	"fmt"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/cli/hostcmd"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// listChanges adds what differs between two rendered configs. The config before a revert is the reverted one, and this shows it.
func (o *outcome) listChanges(ctx context.Context, c client.Reader, from, to string) (err error) {
	if from == to || from == "" {
		return nil
	}
	var configs [2]mcfgv1.MachineConfig
	for i, name := range []string{from, to} {
		if err := c.Get(ctx, client.ObjectKey{Name: name}, &configs[i]); err != nil {
			return err
		}
	}
	if o.Changes, err = disruption.Credited(&configs[0], &configs[1]); err != nil || len(o.Changes) == 0 {
		return err
	}
	const mostShown = 20
	var text strings.Builder
	fmt.Fprintf(&text, "\nchanges from %s:\n", from)
	hostcmd.PrintChanges(&text, o.Changes[:min(len(o.Changes), mostShown)])
	if more := len(o.Changes) - mostShown; more > 0 {
		fmt.Fprintf(&text, "  and %d more; -o json lists them all", more)
	}
	o.Message += strings.TrimSuffix(text.String(), "\n")
	return nil
}
