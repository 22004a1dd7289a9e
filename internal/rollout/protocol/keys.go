// Package protocol is the annotations and labels by which the controllers and the agents communicate.
// Every key has one writer, and admission holds nodes to theirs.
package protocol

import "github.com/nodetend/nodetend/internal/machineconfig/provenance"

// Namespace is where nodetend's own workloads and objects live.
const Namespace = "nodetend-system"

// LeaseName is the lease, in Namespace, that the leading controller holds.
const LeaseName = "nodetend-controller"

// MachineConfigurationName is the name of the only MachineConfiguration that counts.
const MachineConfigurationName = "cluster"

// FirstBootFile, on a host, holds the annotations that the first-boot server gave it.
const FirstBootFile = "/etc/machine-config-daemon/node-annotations.json"

// RepairAction is the action of a Node's event that tells of repaired drift.
const RepairAction = "RepairDrift"

const (
	upstream = "machineconfiguration.openshift.io/"
	// ControllerPrefix starts the keys that a node may not write.
	ControllerPrefix = "nodetend.io/"
	// AgentPrefix starts the keys that a node writes on itself.
	AgentPrefix = "agent.nodetend.io/"
)

// Node annotations that the controller writes.
const (
	DesiredConfigKey = upstream + "desiredConfig"
	// GrantKey says how far the agent may disturb the node: none, restart or reboot.
	GrantKey = ControllerPrefix + "grant"
	// OrderKey holds an Order as JSON.
	OrderKey = ControllerPrefix + "order"
	// PoolKey names the node's pool.
	PoolKey = ControllerPrefix + "pool"
	// RemovalRequestKey is set, to namespace/name, by the controller of a Machine that is being deleted.
	RemovalRequestKey = ControllerPrefix + "removal-request"
	// RemovalAnswerKey says whether the cluster's limits allow that deletion to drain the node, and RemovalReasonKey why not.
	RemovalAnswerKey = ControllerPrefix + "removal-answer"
	RemovalReasonKey = ControllerPrefix + "removal-reason"
)

// Node annotations that the agent writes.
const (
	CurrentConfigKey = upstream + "currentConfig"
	StateKey         = upstream + "state"
	ReasonKey        = upstream + "reason"
	// ReportKey holds a Report as JSON.
	ReportKey = AgentPrefix + "report"
	// ProviderIDKey is the provider ID that the agent worked out on the host.
	ProviderIDKey = AgentPrefix + "provider-id"
)

// Values of StateKey.
const (
	StateDone           = "Done"
	StateWorking        = "Working"
	StateDegraded       = "Degraded"
	StateUnreconcilable = "Unreconcilable"
)

// Node labels and taints.
const (
	// ExemptLabel, set by the owner, keeps a node out of rollouts, and its agent from repairing drift. See Exempts.
	ExemptLabel = ControllerPrefix + "exempt"
	// ServiceLabel, set by an agent that systemd runs, keeps the DaemonSet off its node.
	ServiceLabel = AgentPrefix + "service"
	// UpdatePendingTaint steers evicted pods away from nodes that are still to be drained.
	UpdatePendingTaint = "UpdateInProgress"
	// StartupTaint is the one of StartupTaints that no autoscaler knows by itself.
	StartupTaint = ControllerPrefix + "unconfigured"
)

// Labels and annotations of MachineConfigs.
const (
	RoleLabel      = upstream + "role"
	GeneratedByKey = upstream + "generated-by-controller-version"
	// OriginsKey, on a rendered config, says which MachineConfig supplies each path, unit and account.
	OriginsKey = provenance.Key
	// InUseKey, on a rendered config, says who uses it. Admission refuses to delete one that has it.
	InUseKey = ControllerPrefix + "in-use"
)

// SnapshotAccessLabel marks the Roles and RoleBindings by which nodes read their pool's secret files.
const SnapshotAccessLabel = ControllerPrefix + "snapshot-access"

// Annotations and finalizers of pools.
const (
	// PinnedConfigKey, set by the owner, makes a retained config the target in place of the latest render.
	PinnedConfigKey = ControllerPrefix + "pinned-config"
	// RollbackInWindowKey, set by the owner to "true", makes a pinned pool wait for its maintenance window.
	// Without it, going back does not wait.
	RollbackInWindowKey = ControllerPrefix + "rollback-in-window"
	// ResumeKey, set by the owner to any value, clears a halt. The controller then removes it.
	ResumeKey = ControllerPrefix + "resume"
	// WithoutWorkerKey, set by the owner to "true", confirms a custom pool that omits the worker configs.
	WithoutWorkerKey = ControllerPrefix + "without-worker"
	// MayBeEmptyKey, set by the owner to "true", says that a custom pool is meant to start with no nodes.
	MayBeEmptyKey = ControllerPrefix + "may-be-empty"
	// HeldKey holds, as JSON, the render that waits for a confirmation, and what it would lose.
	HeldKey = ControllerPrefix + "held"
	// ConfirmedConfigKey, set by the owner to the held render's name, makes that the target. The controller then removes it.
	ConfirmedConfigKey = ControllerPrefix + "confirmed-config"
	// BasisKey holds, as JSON, the selector and the CRDs that the target was rendered under, and the recent deletions.
	BasisKey = ControllerPrefix + "target-basis"
	// JoiningConfigKey names the config that new nodes get: the latest one that passed its canary.
	JoiningConfigKey = ControllerPrefix + "joining-config"
	// LastGoodConfigKey names the latest config that every node in service has run. Unlike status.configuration,
	// it waits for no node that is down or exempt, and never names a config that no node has run.
	LastGoodConfigKey = ControllerPrefix + "last-good-config"
	// PreviousConfigKey names the good config before that one.
	PreviousConfigKey = ControllerPrefix + "previous-config"
	// PoolFinalizer holds a deleted pool until its nodes have moved.
	PoolFinalizer = ControllerPrefix + "nodes"
)
