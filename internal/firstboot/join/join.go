// Package join does on a running host what Ignition does before a first boot, and installs the agent as a service.
package join

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"

	"github.com/nodetend/nodetend/internal/firstboot"
	"github.com/nodetend/nodetend/internal/host"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// Options say which host joins.
type Options struct {
	// Root stands in for "/". System is nil then, and no service is touched.
	Root   string
	System host.System
	// Agent is the path of the program to install.
	Agent string
	// ProviderID is what the kubelet is to register with, if anything.
	ProviderID string
	Log        *slog.Logger
}

// Result is what a join did.
type Result struct {
	Config  string              `json:"config"`
	Changes []disruption.Change `json:"changes"`
	// NotRebootedFor lists the paths and units for which a node would have been rebooted.
	NotRebootedFor []string `json:"notRebootedFor,omitempty"`
	// RebootOwed is set for kernel arguments, and for files that are read only at boot.
	RebootOwed bool `json:"rebootOwed"`
	// Omitted is what the agent adds once the host is a node.
	Omitted  []string `json:"omitted,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Join applies a parcel, and starts the agent. It can be repeated until the agent has reached its cluster.
func Join(ctx context.Context, parcel *firstboot.Parcel, options Options) (*Result, error) {
	h, err := host.Open(host.Options{Root: options.Root, System: options.System, Log: options.Log})
	if err != nil {
		return nil, err
	}
	if state, err := h.State(); err != nil {
		return nil, err
	} else if len(state.Cluster) > 0 {
		return nil, errors.New("a cluster manages this host already, and its agent applies the pool's config; to join anew, hold and release the host first")
	}
	wanted, err := decode(ctx, parcel)
	if err != nil {
		return nil, err
	}
	apply := host.ApplyOptions{Policy: disruption.DefaultPolicy(), Allow: disruption.DisruptDrain, OweReboot: true}
	if err := h.Prepare(ctx, wanted, apply); err != nil {
		return nil, err
	}
	plan, err := h.Plan(ctx, wanted, apply)
	if err != nil {
		return nil, err
	}
	result := &Result{Config: wanted.Name, Omitted: parcel.Omitted}
	if apply.Policy, result.NotRebootedFor, err = withoutReboots(plan.Changes); err != nil {
		return nil, err
	}
	service, err := newService(options)
	if err != nil {
		return nil, err
	}
	// It comes first, since the config may restart the kubelet.
	if err := service.writeKubeconfig(ctx, parcel.Kubeconfig); err != nil {
		return nil, fmt.Errorf("write the bootstrap kubeconfig: %w", err)
	}
	if err := service.writeProviderID(ctx); err != nil {
		return nil, fmt.Errorf("give the kubelet its provider ID: %w", err)
	}
	applied, err := h.Apply(ctx, wanted, apply)
	if err != nil {
		return nil, err
	}
	result.Changes, result.Warnings = applied.Changes, applied.Warnings
	result.RebootOwed = disruption.Level(slices.Concat(applied.Owed, applied.Skipped)) == disruption.DisruptReboot || len(applied.OwedKernelArguments) > 0
	if err := service.install(ctx); err != nil {
		return nil, fmt.Errorf("install the agent as a service: %w", err)
	}
	warnings, err := service.start(ctx, wanted.Units)
	result.Warnings = append(result.Warnings, warnings...)
	return result, err
}

func decode(ctx context.Context, parcel *firstboot.Parcel) (*desired.Config, error) {
	wanted, err := desired.Decode(ctx, parcel.Config, desired.Sources{})
	if err != nil {
		return nil, err
	}
	for i, file := range wanted.Files {
		wanted.Files[i].Secret = slices.Contains(parcel.SecretFiles, file.Path)
	}
	// Under the rendered name, the agent would take the host for one that has all of it.
	if len(parcel.Omitted) > 0 {
		wanted.Name += hostconfig.PartialSuffix
	}
	return wanted, nil
}

// readAtBoot is what the host has read by the time of a join, and reads again only at its next boot.
var readAtBoot = []string{
	"/etc/fstab", "/etc/crypttab", "/etc/modprobe.d", "/etc/udev/rules.d", "/etc/tmpfiles.d", "/etc/sysusers.d", "/etc/selinux/config",
	"/etc/systemd/system.conf", "/etc/systemd/system.conf.d", "/etc/systemd/logind.conf", "/etc/systemd/logind.conf.d",
	"/etc/systemd/resolved.conf", "/etc/systemd/resolved.conf.d", "/etc/systemd/timesyncd.conf", "/etc/systemd/timesyncd.conf.d",
	"/etc/systemd/network", "/etc/netplan", "/etc/network", "/etc/NetworkManager",
}

// withoutReboots is the built-in policy, and an entry for each path and unit that it does not list, except those of readAtBoot.
func withoutReboots(changes []disruption.Change) (_ disruption.Policy, unlisted []string, _ error) {
	var own operatorv1.NodeDisruptionPolicyConfig
	nothing := []operatorv1.NodeDisruptionPolicySpecAction{{Type: operatorv1.NoneSpecAction}}
	builtIn := disruption.DefaultPolicy()
	for _, c := range changes {
		switch {
		case c.Kind == disruption.KernelArguments || disruption.Level(builtIn.Actions([]disruption.Change{c})) < disruption.DisruptReboot:
		case slices.ContainsFunc(readAtBoot, func(root string) bool { return hostpath.Within(c.Path, root) }):
		case c.Kind == disruption.Unit:
			own.Units = append(own.Units, operatorv1.NodeDisruptionPolicySpecUnit{Name: operatorv1.NodeDisruptionPolicyServiceName(c.Name), Actions: nothing})
			unlisted = append(unlisted, c.Name)
		default:
			own.Files = append(own.Files, operatorv1.NodeDisruptionPolicySpecFile{Path: c.Path, Actions: nothing})
			unlisted = append(unlisted, c.Path)
		}
	}
	slices.Sort(unlisted)
	policy, err := disruption.NewPolicy(own)
	return policy, slices.Compact(unlisted), err
}
