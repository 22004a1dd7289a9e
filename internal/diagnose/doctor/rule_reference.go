package doctor

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/kube/refcheck"
)

var referenceRule = Rule{
	ID: "reference-broken", Title: "A setting names a Secret or ConfigMap that is missing or unfit", check: checkReferences,
	Page: `The objects of config.openshift.io name Secrets and ConfigMaps: serving certificates, CA bundles, identity
providers' credentials, login pages. Nothing checks those names when they are set. An operator later reports
'secret "x" not found', and says neither which object asked for it nor in which field.

doctor follows every such reference. It reports a name that is missing, that exists as the other kind or in another
namespace, a missing or empty key, a wrong Secret type, and a certificate that is unreadable, expired or not paired
with its key. What was not collected, or may not be read, is a note and not a finding.

Correct the reference, or create what it names. Never create a placeholder to silence the message: the API server's
operator checks only that a named certificate exists, and would roll the placeholder out.

While kube-apiserver's operator restarts it may also say "missing required resources" and list every ConfigMap that
it needs. That is its cache filling, and it clears by itself. SINCE in 'oc get co' does not date the fault.`,
}

const namedCertificates = "spec.servingCerts.namedCertificates"

var (
	notFound = regexp.MustCompile(`(?i)\b(secret|configmap)s? "([^"]+)" not found`)
	// Only the observer of named certificates passes this error on with nothing before it.
	bareSecret = regexp.MustCompile(`(?m)^ConfigObservationDegraded: secrets? "([^"]+)" not found`)
)

// lookupWithOperatorReports also uses the operators' messages: a Secret that was not collected is missing if one of them says so.
type lookupWithOperatorReports struct{ *Cluster }

func (w lookupWithOperatorReports) Get(ctx context.Context, kind refcheck.Kind, namespace, name string) refcheck.Result {
	result := w.Snapshot.Get(ctx, kind, namespace, name)
	if result.Presence == refcheck.CouldNotLook && len(w.notFoundReports(kind, name)) > 0 {
		return refcheck.Result{Presence: refcheck.Missing}
	}
	return result
}

// notFoundReports lists the operators that say that they cannot find an object, each with its message.
func (c *Cluster) notFoundReports(kind refcheck.Kind, name string) (found [][2]string) {
	for _, operator := range c.Operators {
		degraded, _ := conditionWithStatus(operator.Status.Conditions, configv1.OperatorDegraded, configv1.ConditionTrue)
		for line := range strings.Lines(degraded.Message) {
			if m := notFound.FindStringSubmatch(line); m != nil && m[2] == name && strings.EqualFold(m[1], string(kind)) {
				found = append(found, [2]string{operator.Name, line})
			}
		}
	}
	return found
}

func (c *Cluster) referenceProblems() []refcheck.Problem {
	refs := slices.Concat(c.References, c.inferredReferences())
	return append(refcheck.Check(context.Background(), lookupWithOperatorReports{c}, c.Time, refs...), c.ValueProblems...)
}

// inferredReferences stands in for an APIServer object that was not collected.
func (c *Cluster) inferredReferences() (refs []refcheck.Ref) {
	if c.From(snapshot.Live) || c.HasAll("APIServer") {
		return nil
	}
	for _, operator := range c.Operators {
		degraded, _ := conditionWithStatus(operator.Status.Conditions, configv1.OperatorDegraded, configv1.ConditionTrue)
		if m := bareSecret.FindStringSubmatch(degraded.Message); m != nil && operator.Name == "kube-apiserver" {
			refs = append(refs, refcheck.Ref{
				From: refcheck.Object{Kind: "APIServer", Name: "cluster"}, Field: namedCertificates + "[*].servingCertificate.name",
				Kind: refcheck.Secret, Namespace: refcheck.ConfigNamespace, Name: m[1], Keys: []refcheck.Key{{Name: "tls.crt"}, {Name: "tls.key"}},
			})
		}
	}
	return refs
}

func checkReferences(c *Cluster) (findings []*Finding) {
	for _, problem := range c.referenceProblems() {
		ref := problem.Ref
		if !problem.Certain() && !problem.OtherKind {
			continue
		}
		f := &Finding{
			Severity: Error, Object: Object{Kind: ref.From.Kind, Name: ref.From.Name}, Summary: problem.String(),
			Evidence: []string{ref.Effect}, explains: []topic{{referenceBroken, ref.Name}},
		}
		// Operators go by the keys and not by the type, and no longer read the fields of Build and Scheduler.
		if !problem.Certain() || problem.Reason == refcheck.WrongType || ref.From.Kind == "Build" || ref.From.Kind == "Scheduler" {
			f.Severity = Warning
		}
		for _, complaint := range c.notFoundReports(ref.Kind, ref.Name) {
			f.addEvidence("clusteroperator/%s says: %s", complaint[0], complaint[1])
		}
		if strings.Contains(ref.Field, "[*]") {
			f.addEvidence("%s was not collected, so the index is not known; only this field gives that message.", ref.From)
		}
		adviseReference(f, problem)
		findings = append(findings, f)
	}
	return findings
}

var entryIndex = regexp.MustCompile(`\[(\d+)\]`)

func adviseReference(f *Finding, problem refcheck.Problem) {
	ref := problem.Ref
	holder := strings.ToLower(ref.From.Kind) + "." + refcheck.ConfigGroup + "/" + ref.From.Name
	absent := slices.Contains([]refcheck.Reason{refcheck.NotFound, refcheck.WrongKind, refcheck.WrongNamespace}, problem.Reason)
	f.advise("%s", problem.Remedy())
	switch index := entryIndex.FindStringSubmatch(ref.Field); {
	case absent && strings.HasPrefix(ref.Field, namedCertificates):
		f.addEvidence(`A "missing required resources" line beside it is noise: the operator prints it while its cache fills after a restart. Restarting it cannot help.`)
		if index == nil {
			f.run("oc", "edit", holder)
			return
		}
		entry := "/spec/servingCerts/namedCertificates/" + index[1]
		name, _ := json.Marshal(ref.Name) // It is a string.
		f.advise("To remove the entry (the test makes the patch fail if the list has changed):")
		f.run("oc", "patch", holder, "--type=json", "-p",
			`[{"op":"test","path":"`+entry+`/servingCertificate/name","value":`+string(name)+`},{"op":"remove","path":"`+entry+`"}]`)
	case absent || problem.Reason == refcheck.NameEmpty:
		f.run("oc", "edit", holder)
	case problem.Key != "" && problem.Reason != refcheck.KeyPairMismatch:
		f.advise("With the right value in a file of the key's name:")
		f.run("oc", "-n", ref.Namespace, "set", "data", strings.ToLower(string(ref.Kind))+"/"+ref.Name, "--from-file="+problem.Key)
	default:
		f.run("oc", "-n", ref.Namespace, "describe", strings.ToLower(string(ref.Kind))+"/"+ref.Name)
	}
}
