package desired

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"github.com/coreos/ignition/v2/config/v3_5/types"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/ignition"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
)

// Decode turns a rendered config, nodetend's or OpenShift's, into plain values. It reads the Secrets that the config refers to, and downloads nothing.
// An error that trying again may cure wraps ErrUnavailable.
func Decode(ctx context.Context, rendered *mcfgv1.MachineConfig, sources Sources) (*Config, error) {
	base, layers, err := hostconfig.Read(rendered.Spec.Config.Raw)
	if err == nil {
		err = ignition.CheckNames(&base)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", rendered.Name, err)
	}
	return DecodeParsed(ctx, rendered, &base, layers, sources)
}

// DecodeParsed is Decode for whoever has just rendered the config, and so holds its parts, parsed and checked.
func DecodeParsed(ctx context.Context, rendered *mcfgv1.MachineConfig, base *types.Config, layers []hostconfig.Layer, sources Sources) (*Config, error) {
	d := decoder{Sources: sources, origins: provenance.Read(rendered.Annotations), out: &Config{Name: rendered.Name, Architecture: sources.Host.Arch}}
	in, err := d.overlay(base, layers)
	if err != nil {
		return nil, err
	}
	for i := range in.Storage.Files {
		file, err := d.file(ctx, &in.Storage.Files[i])
		if err != nil {
			return nil, fmt.Errorf("file %q of %s: %w", file.Path, cmp.Or(provenance.Describe(file.Origin), rendered.Name), err)
		}
		d.out.Files = append(d.out.Files, file)
	}
	for _, directory := range in.Storage.Directories {
		d.out.Directories = append(d.out.Directories, Directory{d.node(directory.Node), fileMode(ptr.Deref(directory.Mode, 0o755)), directory.Mode == nil})
	}
	for _, link := range in.Storage.Links {
		d.out.Links = append(d.out.Links, Link{d.node(link.Node), ptr.Deref(link.Target, ""), ptr.Deref(link.Hard, false)})
	}
	for _, unit := range in.Systemd.Units {
		d.out.Units = append(d.out.Units, d.unit(unit))
	}
	d.accounts(in.Passwd)
	d.operatingSystem(&rendered.Spec, in)
	d.out.OS.ImageDigest = rendered.Annotations[ImageDigestKey]
	return d.out, nil
}

type decoder struct {
	Sources
	origins provenance.Map
	budget  ignition.Budget
	out     *Config
}

func (d *decoder) node(n types.Node) Node {
	return Node{
		Path:   n.Path,
		User:   Account{n.User.ID, ptr.Deref(n.User.Name, "")},
		Group:  Account{n.Group.ID, ptr.Deref(n.Group.Name, "")},
		Origin: d.origins[n.Path],
	}
}

func (d *decoder) file(ctx context.Context, in *types.File) (File, error) {
	file := File{Node: d.node(in.Node), Mode: fileMode(ptr.Deref(in.Mode, 0o644)), OnOriginal: ignition.KeepsContents(in)}
	file.EmptySource = !file.OnOriginal && *in.Contents.Source == ""
	file.KeepMode, file.DefaultMode = file.OnOriginal && in.Mode == nil, !file.OnOriginal && in.Mode == nil
	var parts []Part
	for _, resource := range append([]types.Resource{in.Contents}, in.Append...) {
		part, err := d.part(ctx, resource)
		if err != nil {
			return file, err
		}
		file.Secret = file.Secret || ignition.IsSecret(resource.Key())
		parts = append(parts, part)
	}
	err := file.setParts(parts)
	return file, err
}

// fileMode converts the bits of chmod(2).
func fileMode(bits int) fs.FileMode {
	mode := fs.FileMode(bits) & fs.ModePerm
	for i, flag := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if bits&(0o1000<<i) != 0 {
			mode |= flag
		}
	}
	return mode
}

func (d *decoder) unit(in types.Unit) Unit {
	unit := Unit{Name: in.Name, Contents: ptr.Deref(in.Contents, ""), Enabled: in.Enabled, Mask: in.Mask, Origin: d.origins[provenance.Unit(in.Name)]}
	for _, dropin := range in.Dropins {
		unit.Dropins = append(unit.Dropins, Dropin{dropin.Name, ptr.Deref(dropin.Contents, ""), d.origins[provenance.Dropin(in.Name, dropin.Name)]})
	}
	return unit
}

func (d *decoder) accounts(passwd types.Passwd) {
	const removal = "accounts are not removed from a running host"
	for _, in := range passwd.Groups {
		origin := d.origins[provenance.Group(in.Name)]
		if !ptr.Deref(in.ShouldExist, true) {
			d.out.Unsupported = append(d.out.Unsupported, Unsupported{ignition.Field + ".passwd.groups[" + in.Name + "].shouldExist", removal, origin})
			continue
		}
		d.out.Groups = append(d.out.Groups, Group{in.Name, in.Gid, in.PasswordHash, ptr.Deref(in.System, false), origin})
	}
	for _, in := range passwd.Users {
		user := User{
			Name: in.Name, PasswordHash: in.PasswordHash, UID: in.UID, Origin: d.origins[provenance.User(in.Name)],
			Gecos: ptr.Deref(in.Gecos, ""), HomeDir: ptr.Deref(in.HomeDir, ""), Shell: ptr.Deref(in.Shell, ""),
			PrimaryGroup: ptr.Deref(in.PrimaryGroup, ""), System: ptr.Deref(in.System, false),
			NoCreateHome: ptr.Deref(in.NoCreateHome, false), NoUserGroup: ptr.Deref(in.NoUserGroup, false),
		}
		if !ptr.Deref(in.ShouldExist, true) {
			d.out.Unsupported = append(d.out.Unsupported, Unsupported{ignition.Field + ".passwd.users[" + in.Name + "].shouldExist", removal, user.Origin})
			continue
		}
		for _, group := range in.Groups {
			user.Groups = append(user.Groups, string(group))
		}
		// Installers put several keys, or a final line break, in one entry.
		for _, entry := range in.SSHAuthorizedKeys {
			for line := range strings.Lines(string(entry)) {
				if key := strings.TrimSpace(line); key != "" {
					user.SSHKeys = append(user.SSHKeys, key)
				}
			}
		}
		d.out.Users = append(d.out.Users, user)
	}
}

func (d *decoder) operatingSystem(spec *mcfgv1.MachineConfigSpec, in *types.Config) {
	for _, entry := range spec.KernelArguments {
		d.out.KernelArguments = append(d.out.KernelArguments, splitArguments(entry)...)
	}
	for _, entry := range in.KernelArguments.ShouldExist {
		d.out.KernelArguments = append(d.out.KernelArguments, splitArguments(string(entry))...)
	}
	unsupported := func(set bool, field, reason string) {
		if set {
			d.out.Unsupported = append(d.out.Unsupported, Unsupported{field, reason, d.origins[field]})
		}
	}
	if spec.OSImageURL != "" {
		d.out.OS.Image, d.out.OS.ImageOrigin = spec.OSImageURL, d.origins["spec.osImageURL"]
	}
	if spec.KernelType != "" && spec.KernelType != "default" {
		d.out.OS.KernelType, d.out.OS.KernelTypeOrigin = spec.KernelType, d.origins["spec.kernelType"]
	}
	unsupported(spec.BaseOSExtensionsContainerImage != "", "spec.baseOSExtensionsContainerImage", "extensions come from the host's own repositories")
	for _, extension := range spec.Extensions {
		if _, known := extensions[extension]; !known {
			unsupported(true, "spec.extensions", fmt.Sprintf("%.60q is none of %s, and a HostConfig names other packages", extension, strings.Join(ExtensionNames(), ", ")))
		} else if !slices.Contains(d.out.OS.Extensions, extension) {
			d.out.OS.Extensions, d.out.OS.ExtensionsOrigin = append(d.out.OS.Extensions, extension), d.origins["spec.extensions"]
		}
	}
	unsupported(spec.FIPS, "spec.fips", "FIPS mode is chosen when a host is installed")
	for _, section := range ignition.BootOnly(in) {
		unsupported(true, section.Field, section.Reason)
	}
}

// splitArguments splits on white space outside double quotes, as the kernel does.
func splitArguments(entry string) []string {
	var arguments []string
	start, quoted := 0, false
	for i, r := range entry + " " {
		if r == '"' {
			quoted = !quoted
		}
		if i == len(entry) || (!quoted && r < unicode.MaxASCII && unicode.IsSpace(r)) {
			if i > start {
				arguments = append(arguments, entry[start:i])
			}
			start = i + 1
		}
	}
	return arguments
}
