package load

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	operatorv1 "github.com/openshift/api/operator/v1"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/ignition"
	"github.com/nodetend/nodetend/internal/machineconfig/schema"
)

// Set is the objects of some input, in the order read. Names may repeat.
type Set struct {
	// MachineConfigs includes bare Ignition configs, each named after its file.
	MachineConfigs          []*mcfgv1.MachineConfig
	Pools                   []*mcfgv1.MachineConfigPool
	KubeletConfigs          []*mcfgv1.KubeletConfig
	ContainerRuntimeConfigs []*mcfgv1.ContainerRuntimeConfig
	MachineConfigurations   []*operatorv1.MachineConfiguration
	PoolPolicies            []*v1alpha1.PoolPolicy

	// These are read only under Options.Cluster.
	FileSources     []*v1alpha1.FileSource
	ClusterPolicies []*v1alpha1.ClusterPolicy
	Nodes           []*corev1.Node
	// Secrets have their stringData in Data. One whose values cannot be read, such as an encrypted one, is protocol.Undecodable.
	Secrets    []*corev1.Secret
	ConfigMaps []*corev1.ConfigMap
	// Manifests has those, and every object of nodetend's and OpenShift's API groups, as it is written.
	Manifests []*Manifest
	// Wrapped has a set for each config that lies within an object of another kind, such as a Policy or a Template.
	Wrapped []*Set
	// NotForKubectl has a warning for each file of such objects that was read, but that kubectl would not apply.
	NotForKubectl diagnostics.List

	// Overlay is the folder whose kustomization ReadEach built the set from, or is empty.
	Overlay string
	// Problems holds errors, warnings, and a note for all that was skipped.
	Problems diagnostics.List

	options Options
	places  map[metav1.Object]place
	// fileNames counts the uses of each name that was taken from a file.
	fileNames map[string]int
}

// place is where an object was read.
type place struct {
	file string
	node *yaml.Node
	// bare is set where the node is only the Ignition config.
	bare bool
}

// Parse reads one file's bytes.
func Parse(file string, data []byte) *Set {
	r := reader{set: &Set{options: Options{Cluster: true}}}
	r.stream(file, bytes.NewReader(data), int64(len(data)), true)
	return r.set
}

// clone shares the objects, and nothing that adding more of them would change.
func (s *Set) clone() *Set {
	return &Set{
		MachineConfigs: slices.Clone(s.MachineConfigs), Pools: slices.Clone(s.Pools), KubeletConfigs: slices.Clone(s.KubeletConfigs),
		ContainerRuntimeConfigs: slices.Clone(s.ContainerRuntimeConfigs), MachineConfigurations: slices.Clone(s.MachineConfigurations),
		PoolPolicies: slices.Clone(s.PoolPolicies), FileSources: slices.Clone(s.FileSources), ClusterPolicies: slices.Clone(s.ClusterPolicies),
		Nodes: slices.Clone(s.Nodes), Secrets: slices.Clone(s.Secrets), ConfigMaps: slices.Clone(s.ConfigMaps),
		Manifests: slices.Clone(s.Manifests), Wrapped: slices.Clone(s.Wrapped), NotForKubectl: slices.Clone(s.NotForKubectl), Problems: slices.Clone(s.Problems),
		options: s.options, places: maps.Clone(s.places), fileNames: maps.Clone(s.fileNames),
	}
}

// Derive places an object where the one that it is made from was read.
func (s *Set) Derive(derived, from metav1.Object) {
	if at, ok := s.places[from]; ok {
		s.places[derived] = at
	}
}

// FieldWith finds the field of an object that has a value, such as a path. It is empty if none has.
func (s *Set) FieldWith(object metav1.Object, value string) string {
	at, ok := s.places[object]
	if !ok {
		return ""
	}
	return fieldWith(at.node, "", value)
}

func fieldWith(n *yaml.Node, field, value string) string {
	if n.Kind == yaml.ScalarNode && n.Value == value {
		return field
	}
	for i, child := range n.Content {
		found := ""
		if n.Kind == yaml.SequenceNode {
			found = fieldWith(child, fmt.Sprintf("%s[%d]", field, i), value)
		} else if key := n.Content[max(0, i-1)].Value; i%2 == 1 && key != "metadata" {
			found = fieldWith(child, schema.Join(field, key), value)
		}
		if found != "" {
			return found
		}
	}
	return ""
}

// Position says where an object starts, as file:line.
func (s *Set) Position(object metav1.Object) string {
	at, ok := s.places[object]
	if !ok {
		return object.GetName()
	}
	return fmt.Sprintf("%s:%d", at.file, at.node.Line)
}

// Bare reports whether a MachineConfig stands for a bare Ignition config.
func (s *Set) Bare(mc *mcfgv1.MachineConfig) bool { return s.places[mc].bare }

// Locate fills in, in place, the file and line of problems about the set's objects.
func (s *Set) Locate(problems diagnostics.List) diagnostics.List {
	keys := keyIndex{}
	for i := range problems {
		p := &problems[i]
		at, ok := s.places[p.Object]
		if !ok || p.File != "" {
			continue
		}
		if at.bare {
			p.Kind, p.Field = "Ignition config", strings.TrimPrefix(strings.TrimPrefix(p.Field, ignition.Field), ".")
		}
		if p.File = at.file; p.Line == 0 {
			p.Line = keys.lineOf(at.node, p.Field)
		}
	}
	return problems
}

// keyIndex holds, for each mapping that has been searched, the place of each key's last mention.
type keyIndex map[*yaml.Node]map[string]int

func (x keyIndex) of(mapping *yaml.Node) map[string]int {
	if x[mapping] == nil && mapping.Kind == yaml.MappingNode {
		x[mapping] = map[string]int{}
		for i := 0; i+1 < len(mapping.Content); i += 2 {
			x[mapping][mapping.Content[i].Value] = i
		}
	}
	return x[mapping]
}

// lineOf finds a field, or the nearest thing above it that exists.
func (x keyIndex) lineOf(n *yaml.Node, field string) int {
	line := n.Line
	for field != "" && n != nil {
		parent := resolved(n)
		n = nil
		if index, rest, ok := strings.Cut(field[1:], "]"); ok && field[0] == '[' {
			if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(parent.Content) {
				n, field, line = parent.Content[i], rest, parent.Content[i].Line
			}
			continue
		}
		field = strings.TrimPrefix(field, ".")
		// Keys may hold dots, so each place where one could end is tried, the last first.
		for end := len(field); end > 0; end = strings.LastIndexAny(field[:end], ".[") {
			if i, found := x.of(parent)[field[:end]]; found {
				n, field, line = parent.Content[i+1], field[end:], parent.Content[i].Line
				break
			}
		}
	}
	return line
}

func (s *Set) report(severity diagnostics.Severity, file string, line int, format string, args ...any) {
	s.Problems = append(s.Problems, diagnostics.Problem{Severity: severity, File: file, Line: line, Message: fmt.Sprintf(format, args...)})
}
