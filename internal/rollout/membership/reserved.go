package membership

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// A Node's labels under nodetend.io/ are an administrator's. But a kubelet, k3s or RKE2 that is refused a label of its config
// never starts. So admission lets such a write through, provided that managedFields shows it. It has no effect, and
// the controller undoes it. The policy nodetend-node-orders has the same conditions.

// byRegistrar reports whether an entry is that of a program which writes a node's configured labels.
func byRegistrar(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == "kubelet" || strings.HasPrefix(entry.Manager, "k3s") || strings.HasPrefix(entry.Manager, "rke2")
}

func registersReserved(entry metav1.ManagedFieldsEntry) bool {
	return byRegistrar(entry) && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:`+protocol.ControllerPrefix)
}

// Reserved gives the node as it was before it wrote any nodetend.io/ label itself, and those labels, in order.
func Reserved(node *metav1.ObjectMeta) (trusted *metav1.ObjectMeta, undone []string) {
	for key := range node.Labels {
		if strings.HasPrefix(key, protocol.ControllerPrefix) {
			undone = append(undone, key)
		}
	}
	if len(undone) == 0 {
		return node, nil
	}
	var recorded protocol.Placement
	hasRecord := json.Unmarshal([]byte(node.Annotations[protocol.PlacementKey]), &recorded) == nil
	undone = slices.DeleteFunc(undone, func(key string) bool {
		if was, had := recorded.Labels[key]; had && was == node.Labels[key] {
			return true
		}
		// An administrator's label is recorded long before it is folded.
		return !slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return (byRegistrar(entry) || hasRecord && entry.Manager == foldedManager) && entry.FieldsV1 != nil && ownsLabel(entry, key)
		})
	})
	if len(undone) == 0 {
		return node, nil
	}
	slices.Sort(undone)
	return withRecorded(node, recorded, undone...), undone
}

// Exempt reports whether an administrator has exempted the node.
func Exempt(node *metav1.ObjectMeta) bool {
	if _, labelled := node.Labels[protocol.ExemptLabel]; !labelled {
		return false
	}
	trusted, _ := Reserved(node)
	return protocol.Exempts(trusted.Labels)
}
