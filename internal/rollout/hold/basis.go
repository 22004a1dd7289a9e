package hold

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Basis is what a pool's target was rendered under. It is the value of protocol.BasisKey, which is written together
// with the target, so that a change is noticed though the controller was down for it.
type Basis struct {
	Selector *metav1.LabelSelector `json:"selector"`
	// CRDs identifies, by name, the CRDs whose objects went into the target.
	CRDs map[string]types.UID `json:"crds,omitempty"`
	// IgnoredKeys has a digest of each key without effect in those objects, so that only a new one is held.
	IgnoredKeys []string `json:"ignoredKeys,omitempty"`
	// Prune is set while recent deletions count toward a hold.
	Prune *Prune `json:"prune,omitempty"`
}

// Annotation is the value of protocol.BasisKey.
func (b Basis) Annotation() string {
	text, _ := json.Marshal(b) // A selector, strings and a time always encode.
	return string(text)
}

// BasisOf reads a pool's basis. It is the zero value where none is recorded.
func BasisOf(pool *mcfgv1.MachineConfigPool) (b Basis) {
	if json.Unmarshal([]byte(pool.Annotations[protocol.BasisKey]), &b) != nil {
		return Basis{}
	}
	return b
}

// selected reports whether the basis would still select a MachineConfig. One that is unknown may have.
func (b Basis) selected(mc *mcfgv1.MachineConfig) bool {
	selector, err := metav1.LabelSelectorAsSelector(b.Selector)
	return b.Selector == nil || err != nil || selector.Matches(labels.Set(mc.Labels))
}

// deselected reports whether a change of the pool's selector is why it drops a MachineConfig that still exists.
// A generated one exists for a moment after the object that it was made from is gone.
func deselected(pool *mcfgv1.MachineConfigPool, was Basis, mc *mcfgv1.MachineConfig) bool {
	return mc != nil && was.selected(mc) && !(Basis{Selector: pool.Spec.MachineConfigSelector}).selected(mc)
}

// generatedName matches the names that nodetend gives what it generates. The name is all that is left of a deleted one.
var generatedName = regexp.MustCompile(`^99-.+?-generated-(kubelet|containerruntime|file-.+)$`)

// madeFrom says what a MachineConfig was generated from, whichever pool it was for. It is empty for one that a person wrote.
func madeFrom(name string) string {
	if match := generatedName.FindStringSubmatch(name); match != nil {
		return match[1]
	}
	return ""
}

// CRDsOf names the CRDs whose objects the named MachineConfigs are, or were generated from.
func CRDsOf(sources []string) []string {
	var names []string
	for _, source := range sources {
		switch from := madeFrom(source); {
		case hostconfig.IsSource(source):
			names = append(names, "hostconfigs.nodetend.io")
		case from == "":
			names = append(names, "machineconfigs."+mcfgv1.GroupName)
		case strings.HasPrefix(from, "file-"):
			names = append(names, "filesources.nodetend.io")
		default:
			names = append(names, from+"configs."+mcfgv1.GroupName)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
