package protocol

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// SourcesKey, on a rendered config, holds as JSON a digest of each object that it was rendered from.
	SourcesKey = ControllerPrefix + "sources"
	// PendingConfigKey, on a pool, names the config that its objects render to, while that is not its target.
	PendingConfigKey = ControllerPrefix + "pending-config"
)

// RecordedSources gives the digests of what a rendered config was made from, by Kind/name, or nil where that is unknown.
func RecordedSources[Ref ~string](rendered metav1.Object) (digests map[Ref]string) {
	if json.Unmarshal([]byte(rendered.GetAnnotations()[SourcesKey]), &digests) != nil {
		return nil
	}
	return digests
}
