package snapshot

import (
	"bufio"
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/machineconfig/documents"
)

var (
	faultType  = regexp.MustCompile(`Degraded|Fail(ed|ure|ing)|Error|Invalid|Interrupted|Stalled|Pressure|Unavailable|Unhealthy|Problem|Deadlock|Read[Oo]nly|Corrupt|Frequent|Denied|Terminating|OutOfDisk`)
	virtueType = regexp.MustCompile(`(Ready|Available|Valid|Validated|Healthy|Accepted|Allowed|Exists|Resolved|Linked|Unique|Creation|Created|Migratable|Synchronized)$`)
	// bulkyGroups fill most of a must-gather, and have nothing to say of nodes.
	bulkyGroups = []string{
		"apiextensions.k8s.io", "rbac.authorization.k8s.io", "admissionregistration.k8s.io", "flowcontrol.apiserver.k8s.io", "discovery.k8s.io", "coordination.k8s.io",
		"apiserver.openshift.io", "apps.openshift.io", "build.openshift.io", "image.openshift.io", "route.openshift.io", "template.openshift.io", "oauth.openshift.io",
		"operators.coreos.com",
	}
)

// NamesFault reports whether a condition of that type is bad when it is True.
func NamesFault(kind string) bool { return faultType.MatchString(kind) }

// Fails reports whether a condition tells of a fault, by its type and its status alone.
func Fails(kind, status string) bool {
	if NamesFault(kind) {
		return status == "True"
	}
	return virtueType.MatchString(kind) && status == "False"
}

func standsBy(group string) bool {
	return strings.Contains(group, ".") && !slices.Contains(bulkyGroups, group)
}

// readBystanders keeps the failing conditions of kinds that no rule reads. They only add to a finding, so a damaged file of them is no loss.
func (d *dump) readBystanders(r *bufio.Reader) {
	_ = documents.Split(r, documents.Options{MaxSize: maxObjectSize, Dump: true}, func(doc documents.Document) {
		var object Conditioned
		if !bytes.Contains(doc.Text, []byte("conditions")) {
			return
		}
		_ = unmarshal(doc.Text, doc.JSON, &object) // A status of another shape has nothing to tell.
		for _, c := range object.Status.Conditions {
			if Fails(c.Type, c.Status) && c.Message != "" && object.Kind != "" && object.Name != "" {
				d.keepComplaint(Complaint{
					Namespace: object.Namespace, Kind: object.Kind, Name: object.Name, Count: 1, First: c.Since(), Grave: true,
					Text: c.Type + "=" + c.Status + ": " + c.Message[:min(len(c.Message), maxLogLine)],
				})
			}
		}
	})
}
