// Package applied decides, from values alone, whether objects are in effect on the nodes that they reach, and if not, whether they can be.
// The wait verb and the conditions of nodetend's kinds both give its answer.
package applied

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/filesource"
	"github.com/nodetend/nodetend/internal/machineconfig/kubeletconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// The kinds that can change a node.
const (
	MachineConfig          = "MachineConfig"
	HostConfig             = "HostConfig"
	FileSource             = "FileSource"
	KubeletConfig          = "KubeletConfig"
	ContainerRuntimeConfig = "ContainerRuntimeConfig"
	Pool                   = "MachineConfigPool"
	PoolPolicy             = "PoolPolicy"
	ClusterPolicy          = "ClusterPolicy"
	MachineConfiguration   = "MachineConfiguration"
	Secret                 = "Secret"
	ConfigMap              = "ConfigMap"
)

// Ref names an object, as Kind/name. The name of a Secret or a ConfigMap is namespace/name.
type Ref string

// RefTo names an object.
func RefTo(kind, name string) Ref { return Ref(kind + "/" + name) }

// Split gives the kind and the name.
func (r Ref) Split() (kind, name string) {
	kind, name, _ = strings.Cut(string(r), "/")
	return kind, name
}

func (r Ref) String() string { return strings.Replace(string(r), "/", " ", 1) }

// Sources gives a digest of each object, as its author knows it, that goes into a render.
type Sources map[Ref]string

// SourcesOf digests what a pool selects. The outputs are those of the Expand that it selected from.
func SourcesOf(selected []*mcfgv1.MachineConfig, outputs []kubeletconfig.Output) Sources {
	sources := Sources{}
	byName := func(a, b *mcfgv1.MachineConfig) int { return strings.Compare(a.Name, b.Name) }
	for _, mc := range slices.SortedFunc(slices.Values(selected), byName) {
		if kubeletconfig.Generated(mc) {
			continue
		}
		ref := RefTo(provenance.Object(mc.Name))
		if from := filesource.Of(mc); from != "" {
			ref = RefTo(FileSource, from)
		}
		// The role decides the order of the merge. A FileSource may reach a pool by two MachineConfigs.
		sources[ref] = digest(sources[ref]+mc.Labels[protocol.RoleLabel], mc.Spec)
	}
	for _, output := range outputs {
		if !slices.Contains(selected, output.Config) {
			continue
		}
		for _, object := range output.From {
			switch object := object.(type) {
			case *mcfgv1.KubeletConfig:
				sources[RefTo(KubeletConfig, object.Name)] = digest("", object.Spec)
			case *mcfgv1.ContainerRuntimeConfig:
				sources[RefTo(ContainerRuntimeConfig, object.Name)] = digest("", object.Spec)
			}
		}
	}
	return sources
}

func digest[T any](salt string, spec T) string {
	hash := sha256.New()
	fmt.Fprintln(hash, salt)
	_ = json.NewEncoder(hash).Encode(spec) // It was decoded from JSON.
	return fmt.Sprintf("%x", hash.Sum(nil)[:10])
}

// Annotation is the value of protocol.SourcesKey. It is empty where that would not fit beside the origins.
func (s Sources) Annotation() string {
	const limit = 40 << 10
	text, _ := json.Marshal(s) // Strings always encode.
	if len(text) > limit {
		return ""
	}
	return string(text)
}
