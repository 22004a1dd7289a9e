package load

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	operatorv1 "github.com/openshift/api/operator/v1"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/ignition"
	"github.com/nodetend/nodetend/internal/machineconfig/schema"
)

// file is one file on its way into a set.
type file struct {
	expander
	set  *Set
	name string
	// again counts for a second expansion of the same nodes, into manifests.
	again expander
	// store replaces the object that was decoded last.
	store func(text []byte) error
}

// add takes in the objects of a parsed file. Named means that the user named the file, and not only its folder.
func (s *Set) add(name string, parsed *parser, named bool) {
	if parsed.fault != nil && !named && parsed.template && !parsed.ourKinds {
		s.report(diagnostics.Note, name, 0, "skipped: a template for some other kind of object")
		return
	}
	if parsed.template && parsed.ourKinds {
		if chart := chartOf(name); chart != "" {
			s.report(diagnostics.Error, name, 0, "this is a Helm template; pipe `helm template %s` to -f -", chart)
			return
		}
	}
	f, before := s.file(name), len(s.Manifests)+len(s.Wrapped)
	for _, document := range parsed.nodes {
		f.document(document, "", 0)
	}
	for _, document := range parsed.nodes {
		dropLongValues(document)
	}
	if fault := parsed.fault; fault != nil {
		s.report(diagnostics.Error, name, fault.line, "%s", fault.message)
	} else if fault := parsed.kubectl.fault; fault != nil && len(s.Manifests)+len(s.Wrapped) > before {
		s.NotForKubectl = append(s.NotForKubectl, diagnostics.Problem{Severity: diagnostics.Warning, File: name, Line: fault.line, Message: fault.message})
	}
}

func (s *Set) file(name string) *file {
	if s.places == nil {
		s.places, s.fileNames = map[metav1.Object]place{}, map[string]int{}
	}
	return &file{set: s, name: name}
}

// chartOf gives the folder of the Helm chart among whose templates a file is, or is empty.
func chartOf(name string) string {
	for dir := filepath.Dir(name); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) != "templates" {
			continue
		}
		if _, err := os.Stat(filepath.Join(filepath.Dir(dir), "Chart.yaml")); err == nil {
			return filepath.Dir(dir)
		}
	}
	return ""
}

// dropLongValues frees the long values of nodes that are kept only for their positions.
func dropLongValues(n *yaml.Node) {
	const longestKey = 512
	if len(n.Value) > longestKey {
		n.Value = ""
	}
	for _, child := range n.Content {
		dropLongValues(child)
	}
}

// document reads an object or a list. The items of a typed list may leave their kind to it.
func (f *file) document(n *yaml.Node, implied string, depth int) {
	if f.exhausted {
		return
	}
	if err := f.count(n, depth); err != nil {
		f.set.report(diagnostics.Error, f.name, n.Line, "%v", err)
		return
	}
	n = resolved(n)
	kind := cmp.Or(textOf(member(n, "kind")), implied)
	switch items := member(n, "items"); {
	case n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null":
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			f.document(item, implied, depth+1)
		}
	case strings.HasSuffix(kind, "List") && items != nil:
		f.document(items, strings.TrimSuffix(kind, "List"), depth+1)
	case kind != "" && member(n, "apiVersion") == nil && member(n, "metadata") == nil && member(n, "spec") == nil && member(n, "objects") == nil:
		// An entry of a table, or a reference, which only names a kind.
		if depth == 0 {
			f.set.report(diagnostics.Note, f.name, n.Line, "skipped %.60s: it has no apiVersion, metadata or spec", kind)
		}
	case kind != "":
		f.store = nil
		f.object(n, kind, implied != "")
		f.keepManifest(n, kind)
	case member(n, "variant") != nil && member(n, "version") != nil:
		f.set.report(diagnostics.Error, f.name, n.Line, "this is a Butane file; run `butane` on it and give nodetend the result")
	case member(n, "ignition") != nil:
		f.bareIgnition(n)
	case member(member(member(n, "spec"), "config"), "ignition") != nil, strings.HasPrefix(textOf(member(n, "apiVersion")), mcfgv1.GroupName+"/"):
		f.set.report(diagnostics.Error, f.name, n.Line, "the object has no kind; add one, such as `kind: MachineConfig`")
	case strings.HasPrefix(textOf(member(n, "apiVersion")), v1alpha1.GroupVersion.Group+"/"):
		f.set.report(diagnostics.Error, f.name, n.Line, "the object has no kind; add one, such as `kind: HostConfig`")
	case depth == 0:
		f.set.report(diagnostics.Note, f.name, n.Line, "skipped: neither a Kubernetes object nor an Ignition config")
	}
}

func (f *file) object(n *yaml.Node, kind string, listed bool) {
	version := textOf(member(n, "apiVersion"))
	group, _, _ := strings.Cut(version, "/")
	is := func(gv runtimeschema.GroupVersion, name string) bool {
		if kind != name {
			return false
		}
		// Other projects use the same kinds in groups of their own. A typo in our group must not be taken for one of theirs.
		if version == gv.String() || (version == "" && listed) {
			return true
		}
		if version == "" || group == gv.Group || !strings.Contains(group, ".") || strings.Contains(group, "openshift") || strings.Contains(group, "nodetend") || strings.HasPrefix(group, "machineconfig") {
			f.set.report(diagnostics.Error, f.name, n.Line, "a %s needs `apiVersion: %s`", kind, gv)
			return true
		}
		return false
	}
	switch s := f.set; {
	case is(mcfgv1.GroupVersion, "MachineConfig"):
		f.machineConfig(n)
	case is(mcfgv1.GroupVersion, "MachineConfigPool"):
		read(f, n, kind, &s.Pools)
	case is(mcfgv1.GroupVersion, "KubeletConfig"):
		read(f, n, kind, &s.KubeletConfigs)
	case is(mcfgv1.GroupVersion, "ContainerRuntimeConfig"):
		read(f, n, kind, &s.ContainerRuntimeConfigs)
	case is(operatorv1.GroupVersion, "MachineConfiguration"):
		read(f, n, kind, &s.MachineConfigurations)
	case is(v1alpha1.GroupVersion, "HostConfig"):
		f.hostConfig(n)
	case is(v1alpha1.GroupVersion, "PoolPolicy"):
		read(f, n, kind, &s.PoolPolicies)
	case s.options.Cluster && is(v1alpha1.GroupVersion, "FileSource"):
		read(f, n, kind, &s.FileSources)
	case s.options.Cluster && is(v1alpha1.GroupVersion, "ClusterPolicy"):
		read(f, n, kind, &s.ClusterPolicies)
	case s.options.Cluster && version == "v1" && kind == "Node":
		read(f, n, kind, &s.Nodes)
	case s.options.Cluster && version == "v1" && (kind == "Secret" || kind == "ConfigMap"),
		s.options.Cluster && (group+"/"+kind == "bitnami.com/SealedSecret" || group+"/"+kind == "external-secrets.io/ExternalSecret"):
		f.keyValues(n, kind)
	case kindBySpec(group, n) != "":
		s.report(diagnostics.Error, f.name, n.Line, "the kind %.60q is unknown; write `kind: %s`", kind, kindBySpec(group, n))
	case group == v1alpha1.GroupVersion.Group && !slices.Contains(ownKinds(), kind):
		s.report(diagnostics.Error, f.name, n.Line, "the kind %.60q is unknown; %s has %s", kind, group, strings.Join(ownKinds(), ", "))
	case kind == "Template" && member(n, "objects") != nil:
		s.report(diagnostics.Note, f.name, n.Line, "skipped a Template; `oc process --local` gives the objects in it")
		f.unwrap(n, kind)
	case s.options.Cluster && (group == v1alpha1.GroupVersion.Group || group == "machine.openshift.io"):
		// It counts as a manifest.
	default:
		f.unwrap(n, kind)
		s.report(diagnostics.Note, f.name, n.Line, "skipped %s", strings.TrimSpace(fmt.Sprintf("%.60s %.100s", kind, textOf(member(member(n, "metadata"), "name")))))
	}
}

// kindBySpec tells what an object with a misspelt kind was meant to be. To skip it would drop its settings from the host.
func kindBySpec(group string, n *yaml.Node) string {
	for _, telling := range []struct{ group, key, kind string }{
		{mcfgv1.GroupName, "config", "MachineConfig"},
		{mcfgv1.GroupName, "kernelArguments", "MachineConfig"},
		{mcfgv1.GroupName, "kubeletConfig", "KubeletConfig"},
		{mcfgv1.GroupName, "containerRuntimeConfig", "ContainerRuntimeConfig"},
		{mcfgv1.GroupName, "machineConfigSelector", "MachineConfigPool"},
		{operatorv1.GroupName, "nodeDisruptionPolicy", "MachineConfiguration"},
	} {
		if group == telling.group && member(member(n, "spec"), telling.key) != nil {
			return telling.kind
		}
	}
	return ""
}

// expand returns an object's members, or nil once it has reported why not.
func (f *file) expand(n *yaml.Node) map[string]any {
	f.repeated = nil
	members, err := f.mapping(n, 0)
	if err != nil {
		f.set.report(diagnostics.Error, f.name, n.Line, "%v", err)
	}
	return members
}

type object[T any] interface {
	*T
	metav1.Object
}

func read[T any, P object[T]](f *file, n *yaml.Node, kind string, into *[]P) {
	if members := f.expand(n); members != nil {
		*into = append(*into, decode[T, P](f, n, kind, members, schema.Places{}.Add(reflect.TypeFor[T](), "")))
	}
}

// decode keeps an object that has bad fields, without them, so that its other problems are found too.
func decode[T any, P object[T]](f *file, n *yaml.Node, kind string, members map[string]any, places schema.Places) P {
	delete(members, "status")
	problems := append(f.repeated, schema.Checker{Places: places}.Prune(members, reflect.TypeFor[T](), "")...)
	out := P(new(T))
	text, err := json.Marshal(members)
	if err == nil {
		err = json.Unmarshal(text, out)
	}
	if err != nil {
		problems.Errorf("", "%v", err)
	}
	if out.GetName() == "" {
		out.SetName(f.nameFromFile())
		problems.Warnf("metadata.name", "the object has no name, so it is named after its file; a cluster would refuse it")
	} else if len(validation.IsDNS1123Subdomain(out.GetName())) > 0 {
		problems.Warnf("metadata.name", "a cluster would refuse this name; use lower-case letters, digits, - and .")
	}
	labels := out.GetLabels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(labels[key])) > 0 {
			problems.Warnf(schema.Join("metadata.labels", key), "a cluster would refuse this label, whose value is %.70q; use letters, digits, -, _ and .", labels[key])
		}
	}
	f.store = func(text []byte) error {
		*out = *new(T)
		return json.Unmarshal(text, out)
	}
	f.set.places[out] = place{file: f.name, node: n}
	f.set.Problems = append(f.set.Problems, f.set.Locate(problems.About(kind, out))...)
	return out
}

// machineConfig encodes the Ignition config apart from the rest: it is nearly all the bytes, and is checked when rendered.
func (f *file) machineConfig(n *yaml.Node) {
	members := f.expand(n)
	if members == nil {
		return
	}
	spec, _ := members["spec"].(map[string]any)
	config := spec["config"]
	delete(spec, "config")
	mc := decode[mcfgv1.MachineConfig](f, n, "MachineConfig", members, ignition.Places())
	f.finish(mc, config)
}

func (f *file) bareIgnition(n *yaml.Node) {
	if config := f.expand(n); config != nil {
		mc := &mcfgv1.MachineConfig{ObjectMeta: metav1.ObjectMeta{Name: f.nameFromFile()}}
		f.set.places[mc] = place{file: f.name, node: n, bare: true}
		f.set.Problems = append(f.set.Problems, f.set.Locate(f.repeated.About("", mc))...)
		f.finish(mc, config)
	}
}

func (f *file) finish(mc *mcfgv1.MachineConfig, config any) {
	mc.APIVersion, mc.Kind = mcfgv1.GroupVersion.String(), "MachineConfig"
	f.set.MachineConfigs = append(f.set.MachineConfigs, mc)
	if config != nil {
		mc.Spec.Config.Raw = encodeJSON(config)
	}
}

func (f *file) nameFromFile() string {
	name := strings.TrimSuffix(filepath.Base(f.name), filepath.Ext(f.name))
	if f.set.fileNames[name]++; f.set.fileNames[name] > 1 {
		return fmt.Sprintf("%s-%03d", name, f.set.fileNames[name])
	}
	return name
}
