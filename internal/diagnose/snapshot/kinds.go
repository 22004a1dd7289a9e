package snapshot

import (
	"bytes"
	"cmp"
	"iter"
	"regexp"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/kube/refcheck"
	"github.com/nodetend/nodetend/internal/rollout/membership"
)

// kind is one sort of object that a Snapshot is made from.
type kind struct {
	schema.GroupVersionKind
	plural string
	// untyped kinds are kept as Conditioned.
	untyped bool
	// fresh, store and each are nil for the kinds that matter only as the two ends of a reference.
	fresh func() client.Object
	store func(*Snapshot, []client.Object)
	each  func(*Snapshot) iter.Seq[client.Object]
}

func listed[T any, P interface {
	*T
	client.Object
}](version schema.GroupVersion, name, plural string, list func(*Snapshot) *[]T) *kind {
	return &kind{
		GroupVersionKind: version.WithKind(name),
		plural:           plural,
		fresh:            func() client.Object { return P(new(T)) },
		store: func(s *Snapshot, objects []client.Object) {
			slices.SortFunc(objects, func(a, b client.Object) int {
				return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
			})
			items := make([]T, len(objects))
			for i, object := range objects {
				items[i] = *object.(P)
			}
			*list(s) = items
		},
		each: func(s *Snapshot) iter.Seq[client.Object] {
			return func(yield func(client.Object) bool) {
				for i := range *list(s) {
					if !yield(P(&(*list(s))[i])) {
						return
					}
				}
			}
		},
	}
}

var (
	core = corev1.SchemeGroupVersion
	mco  = mcfgv1.GroupVersion

	nodeKind       = listed(core, "Node", "nodes", func(s *Snapshot) *[]corev1.Node { return &s.Nodes })
	podKind        = listed(core, "Pod", "pods", func(s *Snapshot) *[]corev1.Pod { return &s.Pods })
	eventKind      = listed(core, "Event", "events", func(s *Snapshot) *[]corev1.Event { return &s.Events })
	poolKind       = listed(mco, "MachineConfigPool", "machineconfigpools", func(s *Snapshot) *[]mcfgv1.MachineConfigPool { return &s.Pools })
	configKind     = listed(mco, "MachineConfig", "machineconfigs", func(s *Snapshot) *[]mcfgv1.MachineConfig { return &s.Configs })
	configNodeKind = listed(mco, "MachineConfigNode", "machineconfignodes", func(s *Snapshot) *[]mcfgv1.MachineConfigNode { return &s.ConfigNodes })
	machineKind    = listed(machinev1.GroupVersion, "Machine", "machines", func(s *Snapshot) *[]machinev1.Machine { return &s.Machines })
	operatorKind   = listed(configv1.GroupVersion, "ClusterOperator", "clusteroperators",
		func(s *Snapshot) *[]configv1.ClusterOperator { return &s.Operators })
	versionKind = listed(configv1.GroupVersion, "ClusterVersion", "clusterversions",
		func(s *Snapshot) *[]configv1.ClusterVersion { return &s.Versions })
	budgetKind = listed(policyv1.SchemeGroupVersion, "PodDisruptionBudget", "poddisruptionbudgets",
		func(s *Snapshot) *[]policyv1.PodDisruptionBudget { return &s.Budgets })
	requestKind = listed(certificatesv1.SchemeGroupVersion, "CertificateSigningRequest", "certificatesigningrequests",
		func(s *Snapshot) *[]certificatesv1.CertificateSigningRequest { return &s.Requests })
	fileSourceKind = listed(v1alpha1.GroupVersion, "FileSource", "filesources", func(s *Snapshot) *[]v1alpha1.FileSource { return &s.FileSources })
	// historyKind is not in allKinds, where ConfigMaps are the ends of references.
	historyKind = listed(core, "ConfigMap", "pools' histories", func(s *Snapshot) *[]corev1.ConfigMap { return &s.History })
	// warningKind holds a dump's events that no rule asks for by their subject or reason, until they are parsed with the others.
	warningKind   = &kind{}
	secretKind    = &kind{GroupVersionKind: core.WithKind("Secret"), plural: "secrets"}
	configMapKind = &kind{GroupVersionKind: core.WithKind("ConfigMap"), plural: "configmaps"}

	// wholeKinds are read in full.
	wholeKinds = append([]*kind{
		nodeKind, poolKind, configNodeKind, machineKind, operatorKind, versionKind, budgetKind, requestKind, fileSourceKind,
		listed(machinev1.GroupVersion, "MachineSet", "machinesets", func(s *Snapshot) *[]machinev1.MachineSet { return &s.MachineSets }),
		listed(mco, "KubeletConfig", "kubeletconfigs", func(s *Snapshot) *[]mcfgv1.KubeletConfig { return &s.KubeletConfigs }),
		listed(mco, "ContainerRuntimeConfig", "containerruntimeconfigs", func(s *Snapshot) *[]mcfgv1.ContainerRuntimeConfig { return &s.RuntimeConfigs }),
		listed(v1alpha1.GroupVersion, "HostConfig", "hostconfigs", func(s *Snapshot) *[]v1alpha1.HostConfig { return &s.HostConfigs }),
		listed(v1alpha1.GroupVersion, "PoolPolicy", "poolpolicies", func(s *Snapshot) *[]v1alpha1.PoolPolicy { return &s.Policies }),
		listed(v1alpha1.GroupVersion, "ClusterPolicy", "clusterpolicies", func(s *Snapshot) *[]v1alpha1.ClusterPolicy { return &s.ClusterPolicies }),
		listed(v1alpha1.GroupVersion, "NodeInventory", "nodeinventories", func(s *Snapshot) *[]v1alpha1.NodeInventory { return &s.Inventories }),
		listed(storagev1.SchemeGroupVersion, "VolumeAttachment", "volumeattachments", func(s *Snapshot) *[]storagev1.VolumeAttachment { return &s.Attachments }),
	}, conditionedKinds...)
	allKinds = slices.Concat(wholeKinds, workloadKinds, lookupKinds, []*kind{podKind, eventKind, configKind, secretKind, configMapKind}, settingKinds())
)

// settingKinds are the objects of config.openshift.io that hold references and are read for nothing else.
func settingKinds() (kinds []*kind) {
	for _, known := range refcheck.ConfigObjects() {
		if known.Kind != versionKind.Kind {
			kinds = append(kinds, &kind{GroupVersionKind: known.GroupVersionKind, plural: known.Resource})
		}
	}
	return kinds
}

func kindWhere(match func(*kind) bool) *kind {
	if i := slices.IndexFunc(allKinds, match); i >= 0 {
		return allKinds[i]
	}
	return nil
}

// kindNamed goes by the kind alone where the apiVersion was left out.
func kindNamed(apiVersion, name string) *kind {
	group := schema.FromAPIVersionAndKind(apiVersion, name).Group
	return kindWhere(func(k *kind) bool { return k.Kind == name && (apiVersion == "" || k.Group == group) })
}

// trimObject drops the bulk that no rule reads.
func trimObject(object client.Object) {
	writes := object.GetManagedFields()
	object.SetManagedFields(nil)
	delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	switch o := object.(type) {
	case *corev1.Node:
		o.ManagedFields = membership.LabelWrites(writes)
		o.Status.Images, o.Status.Capacity, o.Status.Allocatable = nil, nil, nil
	case *mcfgv1.MachineConfigPool:
		o.ManagedFields = pauseWrite(o, writes)
	case *v1alpha1.NodeInventory:
		if o.Host.Packages = nil; o.Upgrades != nil {
			o.Upgrades.Packages = nil
		}
	case *corev1.Pod:
		o.Spec.Containers, o.Spec.InitContainers, o.Spec.Affinity = unsetVariables(o, o.Spec.Containers), unsetVariables(o, o.Spec.InitContainers), nil
		if !Platform(o.Namespace) {
			o.Status.ContainerStatuses, o.Status.InitContainerStatuses = nil, nil
		}
	}
}

// unsetVariables keeps, of the containers of a platform's pod that fails, only the names of the variables that have no value.
func unsetVariables(pod *corev1.Pod, containers []corev1.Container) (kept []corev1.Container) {
	if !Platform(pod.Namespace) || !Ailing(pod) {
		return nil
	}
	for i := range containers {
		var unset []corev1.EnvVar
		for _, variable := range containers[i].Env {
			if variable.Value == "" && variable.ValueFrom == nil {
				unset = append(unset, variable)
			}
		}
		if len(unset) > 0 {
			kept = append(kept, corev1.Container{Name: containers[i].Name, Env: unset})
		}
	}
	return kept
}

// pauseWrite keeps the one entry that says who paused a pool.
func pauseWrite(pool *mcfgv1.MachineConfigPool, writes []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	for _, write := range writes {
		if pool.Spec.Paused && write.FieldsV1 != nil && bytes.Contains(write.FieldsV1.GetRawBytes(), []byte(`"f:paused"`)) {
			write.FieldsV1 = metav1.NewFieldsV1(`{"f:spec":{"f:paused":{}}}`)
			return []metav1.ManagedFieldsEntry{write}
		}
	}
	return nil
}

var (
	// eventSubjects are the kinds whose events are kept.
	eventSubjects = []string{nodeKind.Kind, poolKind.Kind, machineKind.Kind, "MachineSet", configNodeKind.Kind}
	// podTroubles are the reasons for which a pod's event is kept.
	podTroubles = []string{attachFailed, "FailedMount", "FailedMapVolume", "FailedCreatePodSandBox"}
)

// ownDoing matches the reasons for which a user's pod has itself to blame.
var ownDoing = regexp.MustCompile(`^(BackOff|Unhealthy|Failed|FailedScheduling|InspectFailed|DNSConfigForming|Evicted)$|Probe|Hook|Image`)

func keptEvent(e *corev1.Event) bool {
	about := e.InvolvedObject
	if about.Kind == "" || slices.Contains(eventSubjects, about.Kind) || slices.Contains(podTroubles, e.Reason) { // Insights leaves the kind out.
		return true
	}
	return e.Type == corev1.EventTypeWarning && (about.Namespace == "" || Platform(about.Namespace) ||
		about.Kind == "PersistentVolumeClaim" || about.Kind == podKind.Kind && !ownDoing.MatchString(e.Reason))
}

const attachFailed = "FailedAttachVolume"

var (
	attachStep = regexp.MustCompile(`(?i)failed to attach|AttachVolume|WaitForAttach`)
	// mountStep leaves out Secrets and ConfigMaps, which are set up without a driver or a mount.
	mountStep = regexp.MustCompile(`Unable to (attach or )?mount volumes|MountVolume\.(MountDevice|NewMounter|NodeAffinity|NodeExpand|Setup)|MapVolume\.|SetUp failed .*(rpc error|mount failed|kubernetes\.io/csi|applyFSGroup)`)
)

// AttachFailed reports whether an event tells of a volume that does not reach its pod. The kubelet and older controllers do under FailedMount.
func AttachFailed(e *corev1.Event) bool {
	return e.Reason == attachFailed || e.Reason == "FailedMount" && attachStep.MatchString(e.Message) || MountFailed(e)
}

// MountFailed reports whether that is at the kubelet's own step, after the attach.
func MountFailed(e *corev1.Event) bool {
	return (e.Reason == "FailedMount" || e.Reason == "FailedMapVolume") && mountStep.MatchString(e.Message)
}

// draining names the nodes whose pods matter: those that are cordoned, or whose Machine is being deleted.
func (s *Snapshot) draining() map[string]bool {
	names := map[string]bool{}
	for i := range s.Nodes {
		if s.Nodes[i].Spec.Unschedulable {
			names[s.Nodes[i].Name] = true
		}
	}
	for i := range s.Machines {
		if m := &s.Machines[i]; m.DeletionTimestamp != nil && m.Status.NodeRef != nil {
			names[m.Status.NodeRef.Name] = true
		}
	}
	return names
}
