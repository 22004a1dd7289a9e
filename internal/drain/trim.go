package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trim keeps only what a plan reads: hundreds of nodes may drain at once.
func Trim(cached any) (any, error) {
	switch object := cached.(type) {
	case *policyv1.PodDisruptionBudget:
		object.ManagedFields, object.Annotations, object.Labels, object.Status.DisruptedPods = nil, nil, nil, nil
	case *corev1.Pod:
		spec := object.Spec
		annotations := object.Annotations
		object.ManagedFields, object.Annotations = nil, nil
		for _, key := range []string{corev1.MirrorPodAnnotationKey, doNotDisruptKey, safeToEvictKey} {
			if value, annotated := annotations[key]; annotated {
				metav1.SetMetaDataAnnotation(&object.ObjectMeta, key, value)
			}
		}
		object.Spec = corev1.PodSpec{NodeName: spec.NodeName, Priority: spec.Priority, PriorityClassName: spec.PriorityClassName, Tolerations: spec.Tolerations}
		if i := slices.IndexFunc(spec.Volumes, isEmptyDir); i >= 0 {
			object.Spec.Volumes = []corev1.Volume{spec.Volumes[i]}
		}
		ready := podReady(object)
		object.Status = corev1.PodStatus{Phase: object.Status.Phase}
		if ready {
			object.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
	}
	return cached, nil
}
