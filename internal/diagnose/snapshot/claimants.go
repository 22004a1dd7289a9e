package snapshot

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// claimantKind matches the kinds that are read without any condition, since they may claim a node or keep a pod.
var claimantKind = regexp.MustCompile(`^(Deployment|DaemonSet)$|Maintenance$|Remediation$|NodeState$`)

// nodeLock is the annotation in which kured records the node that it reboots, or several.
type nodeLock struct {
	NodeID string     `json:"nodeID,omitempty"`
	Locks  []nodeLock `json:"locks,omitempty"`
}

// readLock goes by the value's shape, since the annotation's name is a setting.
func readLock(value string) (lock nodeLock, is bool) {
	is = strings.Contains(value, `"nodeID"`) && json.Unmarshal([]byte(value), &lock) == nil
	return lock, is
}

// LockOf names the annotation of a DaemonSet by which a node holds its lock, if there is one.
func (c *Conditioned) LockOf(node string) (key string) {
	if c.Kind != "DaemonSet" {
		return ""
	}
	for name, value := range c.Annotations {
		if lock, is := readLock(value); is && slices.ContainsFunc(append(lock.Locks, lock), func(l nodeLock) bool { return l.NodeID == node }) {
			key = max(key, name)
		}
	}
	return key
}

// silenceUsersWorkload is for one that nobody asked to have diagnosed, which is read only for who keeps it, and for its lock.
func (c *Conditioned) silenceUsersWorkload() {
	if c.GroupVersionKind().Group == apps.Group && !Platform(c.Namespace) {
		c.Status, c.DeletionTimestamp = Conditioned{}.Status, nil
	}
}

// readClaimants adds the DaemonSets whose lock a cordoned node holds, and the workloads beside the budgets that allow nothing.
// It is silent about a user who may not list them.
func (c *Cluster) readClaimants(ctx context.Context, s, into *Snapshot) {
	add := func(k *kind, wanted func(*Conditioned) bool, options ...client.ListOption) {
		objects, _ := c.list(ctx, query{kind: k}, options...)
		k.store(into, slices.DeleteFunc(objects, func(object client.Object) bool {
			w := object.(*Conditioned)
			w.silenceUsersWorkload()
			return !wanted(w) || slices.ContainsFunc(into.Others, func(o Conditioned) bool { return o.Kind == k.Kind && o.Namespace == w.Namespace && o.Name == w.Name })
		}))
	}
	if draining := s.draining(); len(draining) > 0 {
		add(daemonSetKind, func(w *Conditioned) bool {
			for node := range draining {
				if w.LockOf(node) != "" {
					return true
				}
			}
			return false
		})
	}
	short := s.budgetNamespaces()
	for _, namespace := range short[:min(len(short), maxOperatorNamespaces)] {
		for _, k := range []*kind{deploymentKind, statefulSetKind} {
			add(k, func(*Conditioned) bool { return true }, client.InNamespace(namespace))
		}
	}
}
