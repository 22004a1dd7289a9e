package snapshot

import (
	"bufio"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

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

// statusMarks are in any object that may tell of a fault.
var statusMarks = [][]byte{[]byte("conditions"), []byte("Fail"), []byte("Error"), []byte("Degraded")}

// readBystanders keeps the faults of kinds that no rule reads: failing conditions, and a phase or a state that names one.
// They only add to a finding, so a damaged file of them is no loss.
func (d *dump) readBystanders(r *bufio.Reader) {
	_ = documents.Split(r, documents.Options{MaxSize: maxObjectSize, Dump: true}, func(doc documents.Document) {
		var object struct {
			Kind     string
			Metadata struct{ Namespace, Name string }
			Status   struct {
				Conditions                                                             []Condition
				Phase, State, Message, Reason, ErrorMessage, FailureMessage, LastError string
			}
		}
		if !hasAny(doc.Text, statusMarks) {
			return
		}
		_ = unmarshal(doc.Text, doc.JSON, &object) // A status of another shape has nothing to tell.
		keep := func(state, message string, since time.Time) {
			if message != "" && object.Kind != "" && object.Metadata.Name != "" {
				d.keepComplaint(Complaint{
					Namespace: object.Metadata.Namespace, Kind: object.Kind, Name: object.Metadata.Name, Count: 1, First: since, Grave: true,
					Text: state + ": " + message[:min(len(message), maxLogLine)],
				})
			}
		}
		status := &object.Status
		for _, c := range status.Conditions {
			if Fails(c.Type, c.Status) || c.Status == "False" && !NamesFault(c.Type) && NamesFault(c.Reason) {
				keep(c.Type+"="+c.Status, c.Message, c.Since())
			}
		}
		said := cmp.Or(status.FailureMessage, status.ErrorMessage, status.LastError)
		if state := cmp.Or(status.Phase, status.State); NamesFault(state) || said != "" {
			keep(cmp.Or(state, "an error"), cmp.Or(said, status.Message, status.Reason), time.Time{})
		}
	})
}
