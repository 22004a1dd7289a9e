package snapshot

import (
	"context"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodetend/nodetend/internal/kube/refcheck"
)

// referent names a Secret or a ConfigMap.
type referent struct {
	kind            refcheck.Kind
	namespace, name string
}

// referredTo reports whether references are resolved in a namespace. Elsewhere only names are kept.
func referredTo(namespace string) bool {
	return namespace == refcheck.ConfigNamespace || namespace == "openshift-config-managed" || namespace == "openshift-monitoring"
}

// Get says what the snapshot knows of a Secret or a ConfigMap that one of its References names.
func (s *Snapshot) Get(_ context.Context, kind refcheck.Kind, namespace, name string) refcheck.Result {
	if result, known := s.referents[referent{kind, namespace, name}]; known {
		return result
	}
	if s.whole[scope{string(kind), namespace}] {
		return refcheck.Result{Presence: refcheck.Missing}
	}
	return refcheck.Result{Why: "it was not collected"}
}

// Locate lists the namespaces in which the snapshot saw that name.
func (s *Snapshot) Locate(_ context.Context, kind refcheck.Kind, name, _ string) []string {
	return slices.Clone(s.seen[referent{kind: kind, name: name}])
}

func (s *Snapshot) see(r referent) {
	anywhere := referent{kind: r.kind, name: r.name}
	if !slices.Contains(s.seen[anywhere], r.namespace) {
		s.seen[anywhere] = append(s.seen[anywhere], r.namespace)
	}
}

// addWithheldKey records a key whose value Insights may have rewritten.
func (d *dump) addWithheldKey(r referent, key string) {
	if d.bufferedBytes += bufferedOverhead; d.bufferedBytes > maxBufferedBytes {
		return
	}
	d.see(r)
	d.referents[r] = refcheck.Result{Presence: refcheck.Found, Withheld: append(d.referents[r].Withheld, key)}
}

// parseReferences reads the objects that hold references, and then only the Secrets and ConfigMaps that they name.
func (d *dump) parseReferences() (count int) {
	for _, known := range refcheck.ConfigObjects() {
		h := d.buffered[kindNamed(known.GroupVersion().String(), known.Kind)][objectKey{name: known.Name}]
		if h == nil {
			continue
		}
		var object unstructured.Unstructured
		if err := decode(h, &object.Object); err != nil {
			d.damaged(h.file, err)
			continue
		}
		object.SetGroupVersionKind(known.GroupVersionKind)
		d.References = append(d.References, refcheck.ConfigRefs(&object)...)
		if proxy, _, _ := unstructured.NestedString(object.Object, "status", "httpsProxy"); proxy != "" {
			d.Proxied = true
		}
		d.whole[scope{kind: known.Kind}] = true
		count++
	}
	for kind, k := range map[refcheck.Kind]*kind{refcheck.Secret: secretKind, refcheck.ConfigMap: configMapKind} {
		for key := range d.buffered[k] {
			d.see(referent{kind, key.namespace, key.name})
		}
	}
	for _, ref := range d.References {
		if h := d.buffered[kindNamed("v1", string(ref.Kind))][objectKey{ref.Namespace, ref.Name}]; h != nil {
			d.referents[referent{ref.Kind, ref.Namespace, ref.Name}] = h.parseReferent(ref.Kind)
		}
	}
	return count
}

// elided is what a must-gather leaves in place of a Secret's value, or a person or a scrubbing tool in place of any.
var elided = regexp.MustCompile(`(?i)^\s*[1-9]\d* bytes long\s*$|redacted|anonymized|obfuscated|^[x*]{3,}$`)

func (h *buffered) parseReferent(kind refcheck.Kind) refcheck.Result {
	var object struct {
		Type       string            `json:"type"`
		Data       map[string]string `json:"data"`
		StringData map[string]string `json:"stringData"`
		BinaryData map[string]string `json:"binaryData"`
	}
	if decode(h, &object) != nil {
		return refcheck.Result{Why: "its copy in the dump is damaged"}
	}
	result := refcheck.Result{Presence: refcheck.Found, SecretType: object.Type, Data: map[string][]byte{}}
	plain, encoded := object.Data, object.BinaryData
	if kind == refcheck.Secret {
		plain, encoded = object.StringData, object.Data
	}
	for key, value := range encoded {
		if decoded, err := base64.StdEncoding.DecodeString(value); err != nil || elided.MatchString(value) {
			result.Withheld = append(result.Withheld, key)
		} else {
			result.Data[key] = decoded
		}
	}
	for key, value := range plain {
		result.Data[key] = []byte(value)
	}
	for _, key := range slices.Collect(maps.Keys(result.Data)) {
		if value := result.Data[key]; string(value) == "0 bytes long" {
			result.Data[key] = nil
		} else if elided.Match(value) {
			result.Withheld = append(result.Withheld, key)
			delete(result.Data, key)
		}
	}
	return result
}
