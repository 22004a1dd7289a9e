package snapshot

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Conditioned is an object that is read for its conditions alone, so that no kind needs a Go type to be heard.
type Conditioned struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	// Spec has only the counts and the names by which an object is joined to others.
	Spec struct {
		Replicas     *int32  `json:"replicas,omitempty"`
		NodeName     string  `json:"nodeName,omitempty"`
		PinnedImages []Named `json:"pinnedImages,omitempty"`
		SecretRef    Named   `json:"secretRef,omitzero"`
		OSConfig     Named   `json:"machineOSConfig,omitzero"`
		PushSecret   Named   `json:"renderedImagePushSecret,omitzero"`
		// Drivers are a CSINode's, and CSI is a PersistentVolume's.
		Drivers []struct {
			Name   string `json:"name"`
			NodeID string `json:"nodeID,omitempty"`
		} `json:"drivers,omitempty"`
		CSI struct {
			Handle string `json:"volumeHandle,omitempty"`
		} `json:"csi,omitzero"`
	} `json:"spec,omitzero"`
	// Webhooks are an admission configuration's.
	Webhooks []Webhook `json:"webhooks,omitempty"`
	Status   struct {
		// Available is a Deployment's count of pods, Wanted, Scheduled and Ready are a DaemonSet's, SyncError is SR-IOV's, and LastError a NodeMaintenance's.
		Available    int32       `json:"availableReplicas,omitempty"`
		Wanted       int32       `json:"desiredNumberScheduled,omitempty"`
		Scheduled    int32       `json:"currentNumberScheduled,omitempty"`
		Ready        *int32      `json:"numberReady,omitempty"`
		SyncError    string      `json:"lastSyncError,omitempty"`
		LastError    string      `json:"lastError,omitempty"`
		Conditions   []Condition `json:"conditions,omitempty"`
		ErrorMessage string      `json:"errorMessage,omitempty"`
		// Provisioning and LastUpdated are a BareMetalHost's. Other kinds may give them any shape.
		Provisioning json.RawMessage `json:"provisioning,omitempty"`
		LastUpdated  json.RawMessage `json:"lastUpdated,omitempty"`
	} `json:"status"`
}

// Neighbour reports whether an API group is that of another program that tends nodes, or holds them up.
func Neighbour(group string) bool { return slices.Contains(neighbourGroups, group) }

// Named is a reference by name.
type Named struct {
	Name string `json:"name"`
}

// Webhook has only the names by which an error leads to a configuration, and that to a Service.
type Webhook struct {
	Name         string `json:"name"`
	ClientConfig struct {
		Service struct {
			Namespace string `json:"namespace,omitempty"`
			Name      string `json:"name,omitempty"`
		} `json:"service,omitzero"`
	} `json:"clientConfig,omitzero"`
}

// IsWorkload reports whether it is a Deployment or a DaemonSet of the platform.
func (c *Conditioned) IsWorkload() bool {
	return slices.Contains(workloadKinds, kindNamed(c.APIVersion, c.Kind)) && Platform(c.Namespace)
}

// HostState is the step that a BareMetalHost is at, and a time by which it had reached it.
func (c *Conditioned) HostState() (state string, since time.Time) {
	var provisioning struct{ State string }
	if c.Kind != "BareMetalHost" || json.Unmarshal(c.Status.Provisioning, &provisioning) != nil {
		return "", time.Time{}
	}
	_ = json.Unmarshal(c.Status.LastUpdated, &since) // Without one, the time stays zero.
	return provisioning.State, since
}

// keepHostState drops all of the two loose fields that HostState does not read. They may hold an image's address.
func (c *Conditioned) keepHostState() {
	state, since := c.HostState()
	if since.IsZero() || state == "" {
		c.Status.LastUpdated = nil
	}
	if state == "" {
		c.Status.Provisioning = nil
		return
	}
	c.Status.Provisioning, _ = json.Marshal(map[string]string{"state": state}) // Text always encodes.
}

// Condition is what the conditions of all APIs have in common.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Changed is text, since some APIs leave it empty.
	Changed string `json:"lastTransitionTime,omitempty"`
}

// Since is when the condition took its status, or zero.
func (c Condition) Since() time.Time {
	since, _ := time.Parse(time.RFC3339, c.Changed)
	return since
}

// DeepCopyObject makes Conditioned a runtime.Object.
func (c *Conditioned) DeepCopyObject() runtime.Object {
	copied := *c
	copied.ObjectMeta, copied.Status.Conditions = *c.ObjectMeta.DeepCopy(), slices.Clone(c.Status.Conditions)
	return &copied
}

var (
	machineV1 = schema.GroupVersion{Group: machineKind.Group, Version: "v1"}

	// conditionedKinds stand between a pool or a Machine and its nodes.
	conditionedKinds = []*kind{
		conditioned(mco, "ControllerConfig", "controllerconfigs"),
		conditioned(mco, "MachineOSConfig", "machineosconfigs"),
		conditioned(mco, "MachineOSBuild", "machineosbuilds"),
		conditioned(mco, "PinnedImageSet", "pinnedimagesets"),
		conditioned(schema.GroupVersion{Group: "operator.openshift.io", Version: "v1"}, "MachineConfiguration", "machineconfigurations"),
		conditioned(machineKind.GroupVersion(), "MachineHealthCheck", "machinehealthchecks"),
		conditioned(machineV1, "ControlPlaneMachineSet", "controlplanemachinesets"),
		conditioned(schema.GroupVersion{Group: "metal3.io", Version: "v1alpha1"}, "BareMetalHost", "baremetalhosts"),
		conditioned(schema.GroupVersion{Group: "cloudcredential.openshift.io", Version: "v1"}, "CredentialsRequest", "credentialsrequests"),
		conditioned(schema.GroupVersion{Group: "nodemaintenance.medik8s.io", Version: "v1beta1"}, "NodeMaintenance", "nodemaintenances"),
	}
	apps            = schema.GroupVersion{Group: "apps", Version: "v1"}
	deploymentKind  = conditioned(apps, "Deployment", "deployments")
	daemonSetKind   = conditioned(apps, "DaemonSet", "daemonsets")
	statefulSetKind = conditioned(apps, "StatefulSet", "statefulsets")
	// workloadKinds tell of faults only in the platform's namespaces.
	workloadKinds = []*kind{deploymentKind, daemonSetKind}
	// lookupKinds tell of no fault, and are read from a dump to follow up a name in an error.
	lookupKinds = []*kind{
		statefulSetKind,
		conditioned(storagev1.SchemeGroupVersion, "CSINode", "csinodes"),
		conditioned(core, "PersistentVolume", "persistentvolumes"),
		conditioned(admission, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
		conditioned(admission, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
	}
	admission = schema.GroupVersion{Group: "admissionregistration.k8s.io", Version: "v1"}
	// neighbourGroups have the kinds of other programs that tend nodes, or hold them up. A must-gather's are read for their conditions.
	neighbourGroups = []string{
		"nmstate.io", "sriovnetwork.openshift.io", "performance.openshift.io", "tuned.openshift.io", "kataconfiguration.openshift.io",
		"cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io", "ipam.cluster.x-k8s.io", "karpenter.sh", "kubevirt.io",
	}
	// strangeKind stands for those, and for every other kind among the files that a user chose.
	strangeKind = conditioned(schema.GroupVersion{}, "", "other objects")
)

func conditioned(version schema.GroupVersion, name, plural string) *kind {
	k := &kind{GroupVersionKind: version.WithKind(name), plural: plural, untyped: true, fresh: func() client.Object { return &Conditioned{} }}
	k.store = func(s *Snapshot, objects []client.Object) {
		for _, object := range objects {
			item := *object.(*Conditioned)
			item.Kind, item.APIVersion = cmp.Or(item.Kind, name), cmp.Or(item.APIVersion, version.String())
			item.keepHostState()
			s.Others = append(s.Others, item)
		}
		slices.SortFunc(s.Others, func(a, b Conditioned) int {
			return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
	}
	k.each = func(s *Snapshot) iter.Seq[client.Object] {
		return func(yield func(client.Object) bool) {
			for i := range s.Others {
				if o := &s.Others[i]; o.GroupVersionKind().GroupKind() == k.GroupKind() && !yield(o) {
					return
				}
			}
		}
	}
	return k
}

// served is an object of the type that a live client gives for the kind.
func (k *kind) served() client.Object {
	if !k.untyped {
		return k.fresh()
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(k.GroupVersionKind)
	return object
}

// slim gives what is kept of an object that a live client gave.
func slim(object client.Object) client.Object {
	if loose, is := object.(*unstructured.Unstructured); is {
		object = &Conditioned{}
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(loose.Object, object) // A status of another shape has nothing to tell.
	}
	trimObject(object)
	return object
}
