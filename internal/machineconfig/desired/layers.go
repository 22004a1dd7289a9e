package desired

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/coreos/ignition/v2/config/v3_5/types"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
)

// overlay takes in the layers whose conditions hold. It gives the Ignition config with theirs laid over it.
func (d *decoder) overlay(base *types.Config, layers []hostconfig.Layer) (*types.Config, error) {
	var taken []hostconfig.Layer
	for _, layer := range layers {
		if layer.When == nil {
			taken = append(taken, layer)
			continue
		}
		holds, err := d.holds(layer.When)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", provenance.Describe(layer.Origin()), err)
		}
		if d.decided(layer.Name, strconv.FormatBool(holds)); holds {
			taken = append(taken, layer)
		} else {
			d.out.Skipped = append(d.out.Skipped, Skipped{layer.Origin(), hostconfig.DescribeConditions(layer.When)})
		}
	}
	// An opaque config may have taken layers that no host has together.
	if !d.Opaque {
		if err := hostconfig.Conflicts(base, d.origins, taken); err != nil {
			return nil, err
		}
	}
	var (
		lines             entries[v1alpha1.Line, Line]
		absent, exclusive entries[string, Path]
		artifacts         entries[string, Artifact]
		services          entries[string, Service]
		packages          entries[string, Package]
	)
	for _, layer := range taken {
		origin := layer.Origin()
		for _, line := range layer.Lines {
			*lines.at(hostconfig.LineKey(line)) = Line{line.Path, line.Match, line.Line, line.State == v1alpha1.LineAbsent, origin}
		}
		for _, path := range layer.Absent {
			*absent.at(path) = Path{path, origin}
		}
		for _, path := range layer.Exclusive {
			*exclusive.at(path) = Path{path, origin}
		}
		for _, artifact := range layer.Artifacts {
			*artifacts.at(artifact.Path) = artifactOf(artifact, origin)
		}
		for _, service := range layer.Services {
			services.at(service.Name).merge(service, origin)
		}
		for _, p := range layer.Packages {
			packages.at(p.Name).merge(p, origin)
		}
	}
	d.out.Lines, d.out.Absent, d.out.Exclusive, d.out.Artifacts, d.out.Services = lines.list, absent.list, exclusive.list, artifacts.list, services.list
	d.out.Packages = packages.list
	base, d.origins = hostconfig.Overlay(base, d.origins, taken)
	return base, nil
}

// entries is a list in order of first mention.
type entries[K comparable, V any] struct {
	list  []V
	index map[K]int
}

func (e *entries[K, V]) at(key K) *V {
	if e.index == nil {
		e.index = map[K]int{}
	}
	if _, known := e.index[key]; !known {
		e.index[key], e.list = len(e.list), append(e.list, *new(V))
	}
	return &e.list[e.index[key]]
}

func artifactOf(in v1alpha1.Artifact, origin string) Artifact {
	account := func(owner string) Account {
		parsed := hostconfig.Owner(owner)
		return Account{parsed.ID, ptr.Deref(parsed.Name, "")}
	}
	return Artifact{
		Node: Node{Path: in.Path, User: account(in.User), Group: account(in.Group), Origin: origin},
		Mode: fileMode(int(ptr.Deref(in.Mode, 0o644))), DefaultMode: in.Mode == nil, URL: in.URL, SHA256: in.SHA256, Member: in.Member,
	}
}

// merge adds to the paths, so that each HostConfig can bring the rule for its own files.
func (s *Service) merge(in v1alpha1.Service, origin string) {
	union := func(paths, more []string) []string {
		for _, path := range more {
			if !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
		return paths
	}
	s.Name, s.State, s.Origin = in.Name, cmp.Or(ServiceState(in.State), s.State), origin
	s.RestartOn, s.ReloadOn = union(s.RestartOn, in.RestartOn), union(s.ReloadOn, in.ReloadOn)
	if len(in.Check) > 0 {
		s.Check = in.Check
	}
}
