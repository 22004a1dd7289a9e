package v1alpha1

// DrainPolicy says which pods a drain may evict, and for how long it tries.
type DrainPolicy struct {
	// Deadline is how long a drain may take before OnDeadline applies. The default is 1h.
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s') && duration(self) <= duration('8760h')",message="must be longer than 0s and at most 8760h; for a drain that never gives up, leave onDeadline at Wait"
	// +optional
	Deadline Duration `json:"deadline,omitempty"`
	// OnDeadline is Wait (the default), Skip or Force.
	// +optional
	OnDeadline DeadlineAction `json:"onDeadline,omitempty"`
	// EmptyDir is the rule for pods with emptyDir volumes. The default is Evict.
	// +optional
	EmptyDir PodRule `json:"emptyDir,omitempty"`
	// Unmanaged is the rule for pods with no controller. By default a rollout and nodetend drain wait
	// for them while the node is Ready, and a Machine's deletion evicts them.
	// +optional
	Unmanaged PodRule `json:"unmanaged,omitempty"`
	// DoNotEvict is the rule for pods labelled nodetend.io/do-not-evict. The default is Wait.
	// It also governs a Job's pods that ask Karpenter or the cluster autoscaler to spare them,
	// for which the default is as for Unmanaged.
	// +optional
	DoNotEvict PodRule `json:"doNotEvict,omitempty"`
}

// DeadlineAction is what a drain does when its deadline passes.
// +kubebuilder:validation:Enum=Wait;Skip;Force
type DeadlineAction string

const (
	// DeadlineWait keeps trying.
	DeadlineWait DeadlineAction = "Wait"
	// DeadlineSkip uncordons the node, goes on with the others and comes back to it.
	DeadlineSkip DeadlineAction = "Skip"
	// DeadlineForce deletes the remaining pods, past their disruption budgets.
	DeadlineForce DeadlineAction = "Force"
)

// PodRule is what a drain does with a class of pods.
// +kubebuilder:validation:Enum=Evict;Wait;Leave
type PodRule string

const (
	// PodEvict evicts the pod like any other.
	PodEvict PodRule = "Evict"
	// PodWait holds the drain until the pod has finished or someone has removed it.
	PodWait PodRule = "Wait"
	// PodLeave leaves the pod on the node and does not wait for it.
	PodLeave PodRule = "Leave"
)
