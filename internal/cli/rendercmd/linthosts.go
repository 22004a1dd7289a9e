package rendercmd

import (
	"context"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/host/rehearsal"
	"github.com/nodetend/nodetend/internal/machineconfig/anchors"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/load"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// hostsKey, on a config or its pool, tells lint what kind the hosts are.
const hostsKey = protocol.ControllerPrefix + "hosts"

// The values of hostsKey.
const (
	bootcHosts  = "bootc"
	ostreeHosts = "rpm-ostree"
	rpmHosts    = "rpm"
)

// refusedByHosts finds what an agent would refuse whatever its host has, for each kind of host that the conditions tell apart.
func refusedByHosts(ctx context.Context, set *load.Set, pool string, rendered *mcfgv1.MachineConfig, sources []*mcfgv1.MachineConfig) (problems diagnostics.List) {
	if rendered == nil {
		return nil
	}
	// about attributes the last problem to the first source that fits, if one does.
	about := func(fits func(*mcfgv1.MachineConfig) bool) {
		if i := slices.IndexFunc(sources, fits); i >= 0 {
			render.About(problems[len(problems)-1:], sources[i])
		}
	}
	for _, kind := range hostconfig.ConditionsOf(rendered).Examples() {
		config, err := desired.Listing(rendered, kind)
		if err != nil {
			problems.Errorf("", "%v", err)
			continue
		}
		for _, field := range config.Unsupported {
			problems.Warnf(field.Field, "a running host refuses it: %s; remove it", field.Reason)
			about(func(mc *mcfgv1.MachineConfig) bool { return mc.Name == field.Origin })
		}
		for _, field := range forSomeHosts(config.OS, sources) {
			switch said := declaredHosts(set, pool, sources, field.Origin); {
			case slices.Contains(field.hosts, said):
				continue
			case said == "":
				problems.Warnf(field.Field, "%s, and other hosts refuse it; if yours are such, annotate this or its pool with `%s: %s`",
					field.Reason, hostsKey, strings.Join(field.hosts, "` or `"))
			default:
				problems.Warnf(field.Field, "%s, but %s is %.40q, not %s", field.Reason, hostsKey, said, strings.Join(field.hosts, " or "))
			}
			about(func(mc *mcfgv1.MachineConfig) bool { return mc.Name == field.Origin })
		}
		for _, fault := range anchors.Misnamed(config, hostconfig.Indirect(rendered)) {
			if fault.Certain {
				problems.Errorf("", "every host refuses %s: %s", fault.Path, fault.Why)
			} else {
				problems.Warnf("", "a host may refuse %s: %s", fault.Path, fault.Why)
			}
			about(func(mc *mcfgv1.MachineConfig) bool {
				if mc.Name == fault.Origin {
					problems[len(problems)-1].Field = set.FieldWith(mc, fault.Path)
				}
				return mc.Name == fault.Origin
			})
		}
		refusals, err := rehearsal.Refusals(ctx, rendered, kind)
		if err != nil {
			problems.Warnf("", "what every host would refuse was not checked: %v", err)
		}
		for _, refusal := range refusals {
			// A subject is a path, or ends in a name.
			value := refusal.Subject
			if _, name, named := strings.Cut(value, " "); named && !strings.HasPrefix(value, "/") {
				value = name
			}
			problems.Errorf("", "every host refuses %s: %s", refusal.Subject, refusal.Why)
			about(func(mc *mcfgv1.MachineConfig) bool {
				if refusal.Origin != "" && mc.Name != refusal.Origin {
					return false
				}
				problems[len(problems)-1].Field = set.FieldWith(mc, value)
				return refusal.Origin != "" || problems[len(problems)-1].Field != ""
			})
		}
	}
	return problems
}

// declaredHosts gives what a config says of its hosts, or else what the pool does.
func declaredHosts(set *load.Set, pool string, sources []*mcfgv1.MachineConfig, origin string) string {
	for _, mc := range sources {
		if said := mc.Annotations[hostsKey]; mc.Name == origin && said != "" {
			return said
		}
	}
	for _, given := range set.Pools {
		if said := given.Annotations[hostsKey]; given.Name == pool && said != "" {
			return said
		}
	}
	return ""
}

// demand is a field that only some kinds of host can honour.
type demand struct {
	desired.Unsupported
	hosts []string
}

// forSomeHosts lists the fields that need a kind of host which nothing in a MachineConfig's spec can ask for.
func forSomeHosts(os desired.OperatingSystem, sources []*mcfgv1.MachineConfig) (fields []demand) {
	add := func(field, origin, reason string, hosts ...string) {
		fields = append(fields, demand{desired.Unsupported{Field: field, Reason: reason, Origin: origin}, hosts})
	}
	if os.Image != "" {
		add("spec.osImageURL", os.ImageOrigin, "it needs a host that runs bootc or rpm-ostree", bootcHosts, ostreeHosts)
	}
	if os.KernelType != "" {
		add("spec.kernelType", os.KernelTypeOrigin, "it needs a host that runs rpm-ostree", ostreeHosts)
	}
	for _, extension := range os.Extensions {
		if len(desired.ExtensionPackages(extension, pkgversion.Deb)) > 0 {
			continue
		}
		// Several configs may list extensions.
		origin := os.ExtensionsOrigin
		if i := slices.IndexFunc(sources, func(mc *mcfgv1.MachineConfig) bool { return slices.Contains(mc.Spec.Extensions, extension) }); i >= 0 {
			origin = sources[i].Name
		}
		add("spec.extensions", origin, extension+" needs a host with RPM packages", rpmHosts, ostreeHosts)
	}
	return fields
}
