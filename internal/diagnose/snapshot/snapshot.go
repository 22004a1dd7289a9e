// Package snapshot reads a live cluster, a must-gather, an Insights archive or saved objects into one value.
// A Snapshot knows what it does not hold, so that absence from a dump is never taken for absence from the cluster.
package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/kube/refcheck"
)

// Form is the sort of input that a Snapshot came from.
type Form string

// The forms.
const (
	Live       Form = "cluster"
	MustGather Form = "must-gather"
	Insights   Form = "insights"
	Files      Form = "files"
	// Collected is what Collect wrote, from any of the others.
	Collected Form = "collection"
)

// Snapshot is a cluster at one time. Its lists are sorted by namespace and name, and must not be changed.
type Snapshot struct {
	Form Form
	// collectedFrom is the form that a collection was made from.
	collectedFrom Form
	// Sources are the paths that were read, or the API server's address.
	Sources []string
	// Time is what ages count from.
	Time time.Time
	// TimeInferred means that Time is only the latest moment that any object mentions.
	TimeInferred bool
	// Notes tell of what could not be read.
	Notes []string
	// Unread are the notes about input that is there, and could not or may not be read.
	Unread []string
	// Damaged is set when some of that is broken, as opposed to forbidden, and PoolsDamaged when it may have held a pool.
	Damaged, PoolsDamaged bool

	Nodes []corev1.Node
	Pools []mcfgv1.MachineConfigPool
	// Configs has every MachineConfig. In a dump, old rendered ones that nothing uses have no spec.
	Configs        []mcfgv1.MachineConfig
	ConfigNodes    []mcfgv1.MachineConfigNode
	KubeletConfigs []mcfgv1.KubeletConfig
	RuntimeConfigs []mcfgv1.ContainerRuntimeConfig
	HostConfigs    []v1alpha1.HostConfig
	Policies       []v1alpha1.PoolPolicy
	// Inventories are without their lists of packages.
	Inventories     []v1alpha1.NodeInventory
	ClusterPolicies []v1alpha1.ClusterPolicy
	FileSources     []v1alpha1.FileSource
	Machines        []machinev1.Machine
	MachineSets     []machinev1.MachineSet
	Operators       []configv1.ClusterOperator
	Versions        []configv1.ClusterVersion
	Budgets         []policyv1.PodDisruptionBudget
	Requests        []certificatesv1.CertificateSigningRequest
	Attachments     []storagev1.VolumeAttachment
	// History has the ConfigMaps that history.Decode reads.
	History []corev1.ConfigMap
	// Others are the objects that are read for their conditions, the platform's workloads, and others that may hold a node's lock or keep a pod that does not leave.
	Others []Conditioned
	// Pods has only those that may explain a fault: on a draining node, waiting for a volume, missed by a budget, ending (in a dump), with a log in Logs, or the platform's that are Ailing or Unready.
	Pods []corev1.Pod
	// Events has those about nodes, pools and Machines, and the warnings about the platform, and about what it does for users' pods and claims.
	Events []corev1.Event
	// References are the typed references of config.openshift.io. The Snapshot is their refcheck.Lookup.
	References []refcheck.Ref
	// ValueProblems are what was wrong with the values behind References, in a collection, which has left those out.
	ValueProblems []refcheck.Problem
	Logs          []LogLine
	// LastErrors has the last error in the log of each pod whose log was read, by the pod's name.
	LastErrors map[string]LogLine
	// Complaints are from the ends of the logs of the platform's pods, of nodes' journals, and from the conditions of kinds that no rule reads.
	Complaints []Complaint
	// Proxied is set if a dump shows that the cluster has a proxy for HTTPS.
	Proxied bool
	// ControllerSeen is when nodetend's controller last renewed its lease. It is zero if that is not known.
	ControllerSeen time.Time
	// OnDisk has what a must-gather copied from degraded nodes, by node.
	OnDisk map[string]*OnDisk

	referents map[referent]refcheck.Result
	// seen has the namespaces of each name, under a referent without one.
	seen                              map[referent][]string
	whole                             map[scope]bool
	dropped, logBytes, complaintBytes int
	// unserved are the kinds that a live cluster does not have.
	unserved []string
}

// OnDisk is what was copied from one node.
type OnDisk struct {
	// Served is the config that the node got at first boot, and Current the one that it last wrote. Either may be nil.
	Served, Current *mcfgv1.MachineConfig
	// DiffPaths are the paths that the node's bootstrapconfigdiff names.
	DiffPaths []string
}

// scope is a kind in one namespace, or in all when the namespace is empty.
type scope struct{ kind, namespace string }

func newSnapshot(form Form, sources ...string) *Snapshot {
	return &Snapshot{
		Form: form, Sources: sources,
		LastErrors: map[string]LogLine{}, OnDisk: map[string]*OnDisk{}, referents: map[referent]refcheck.Result{}, seen: map[referent][]string{}, whole: map[scope]bool{},
	}
}

// From reports whether the Snapshot has that form, or is a collection of one that had.
func (s *Snapshot) From(form Form) bool { return s.Form == form || s.collectedFrom == form }

// HasAll reports whether every object of a kind was collected, so that one that is not here does not exist.
func (s *Snapshot) HasAll(kind string) bool { return s.whole[scope{kind: kind}] }

// LookedFor reports whether a kind was listed in full, or the cluster is known not to have it.
func (s *Snapshot) LookedFor(kind string) bool {
	return s.HasAll(kind) || slices.Contains(s.unserved, kind)
}

// Node returns the node of that name, or nil.
func (s *Snapshot) Node(name string) *corev1.Node { return find(s.Nodes, name) }

// Pool returns the pool of that name, or nil.
func (s *Snapshot) Pool(name string) *mcfgv1.MachineConfigPool { return find(s.Pools, name) }

// Config returns the MachineConfig of that name, or nil.
func (s *Snapshot) Config(name string) *mcfgv1.MachineConfig { return find(s.Configs, name) }

// ConfigNode returns the MachineConfigNode of that name, or nil.
func (s *Snapshot) ConfigNode(name string) *mcfgv1.MachineConfigNode {
	return find(s.ConfigNodes, name)
}

func find[T any, P interface {
	*T
	metav1.Object
}](sorted []T, name string) *T {
	low, high := 0, len(sorted)
	for low < high { // By index, since slices.BinarySearchFunc would copy each large object that it looks at.
		middle := (low + high) / 2
		switch cmp.Compare(P(&sorted[middle]).GetName(), name) {
		case 0:
			return &sorted[middle]
		case -1:
			low = middle + 1
		default:
			high = middle
		}
	}
	return nil
}

// EventTime is when an event was last seen.
func EventTime(e *corev1.Event) time.Time {
	times := []time.Time{e.LastTimestamp.Time, e.EventTime.Time, e.FirstTimestamp.Time}
	if e.Series != nil {
		times = append(times, e.Series.LastObservedTime.Time)
	}
	return cmp.Or(slices.MaxFunc(times, time.Time.Compare), e.CreationTimestamp.Time)
}

// note keeps the first notes and counts the rest, since one fault can damage thousands of files.
func (s *Snapshot) note(format string, args ...any) {
	const limit = 30
	if len(s.Notes) < limit {
		s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
		return
	}
	s.dropped++
	s.Notes = append(s.Notes[:limit], fmt.Sprintf("and %d more notes", s.dropped))
}

// unread notes input that is there, and is not in the Snapshot.
func (s *Snapshot) unread(format string, args ...any) {
	const limit = 30
	if s.note(format, args...); len(s.Unread) < limit {
		s.Unread = append(s.Unread, fmt.Sprintf(format, args...))
	}
}

// refused notes what a live cluster did not give. A user's lack of rights is no damage.
func (s *Snapshot) refused(err error, what string) {
	s.Damaged = s.Damaged || !apierrors.IsForbidden(err)
	s.unread("%s were not read: %v", what, err)
}

// latestTimestamp is the latest moment at which the objects show the cluster alive.
// Deadlines and expiry dates lie in the future, so it reads only fields that record the past.
func (s *Snapshot) latestTimestamp() (latest time.Time) {
	see := func(times ...metav1.Time) {
		for _, t := range times {
			if t.After(latest) {
				latest = t.Time
			}
		}
	}
	for i := range s.Nodes {
		see(s.Nodes[i].CreationTimestamp)
		for _, c := range s.Nodes[i].Status.Conditions {
			see(c.LastHeartbeatTime, c.LastTransitionTime)
		}
	}
	for i := range s.Pools {
		for _, c := range s.Pools[i].Status.Conditions {
			see(c.LastTransitionTime)
		}
	}
	for i := range s.Operators {
		for _, c := range s.Operators[i].Status.Conditions {
			see(c.LastTransitionTime)
		}
	}
	for i := range s.Versions {
		for _, c := range s.Versions[i].Status.Conditions {
			see(c.LastTransitionTime)
		}
	}
	for i := range s.Machines {
		m := &s.Machines[i]
		see(m.CreationTimestamp, *cmp.Or(m.DeletionTimestamp, &metav1.Time{}), *cmp.Or(m.Status.LastUpdated, &metav1.Time{}))
		for _, c := range m.Status.Conditions {
			see(c.LastTransitionTime)
		}
	}
	for i := range s.Others {
		for _, c := range s.Others[i].Status.Conditions {
			see(metav1.NewTime(c.Since()))
		}
	}
	for i := range s.Pods {
		see(s.Pods[i].CreationTimestamp)
		for _, c := range Containers(&s.Pods[i]) {
			if last := c.LastTerminationState.Terminated; last != nil {
				see(last.FinishedAt)
			}
		}
	}
	for i := range s.Requests {
		see(s.Requests[i].CreationTimestamp)
	}
	for i := range s.Events {
		see(metav1.NewTime(EventTime(&s.Events[i])))
	}
	for _, line := range s.Logs {
		see(metav1.NewTime(line.Time))
	}
	return latest.UTC()
}
