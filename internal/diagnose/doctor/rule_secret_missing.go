package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/kube/refcheck"
	"github.com/nodetend/nodetend/internal/machineconfig/schema"
)

var secretMissingRule = Rule{
	ID: "secret-missing", Title: "A Machine, a MachineSet or a FileSource names a Secret that does not exist", check: checkSecretMissing,
	Page: `A Machine's providerSpec names its cloud credentials and its user data, and a FileSource the source of its file. While
one is missing the cloud is never asked, or the file is not delivered. Waiting does not cure that, so it is an error at once.

doctor names the field and the near miss: the same name in another namespace, the other kind, or a name that differs by
a typo. It reads only the names of these Secrets. In a dump that lacks them, it goes by what the object itself reports.`,
}

var fileSourceRule = Rule{
	ID: "file-source-failing", Title: "A FileSource's file cannot be made", check: checkFileSources,
	Page: `The source lacks the key or is empty, the template is faulty, or the pool does not exist. The nodes keep the last
good file, so a rotated credential does not reach them. The condition's message names the fault and the cure.`,
}

// absent has answered already that one referent is missing, and looks only for its near misses.
type absent struct{ *snapshot.Snapshot }

func (absent) Get(context.Context, refcheck.Kind, string, string) refcheck.Result {
	return refcheck.Result{Presence: refcheck.Missing}
}

// missing reports whether a referent does not exist, by the snapshot or else by its holder's complaint.
func (c *Cluster) missing(ref refcheck.Ref, complaint string) bool {
	presence := c.Presence(ref.Kind, ref.Namespace, ref.Name)
	return presence == refcheck.Missing || presence == refcheck.CouldNotLook && complainsOf(complaint, ref)
}

func complainsOf(complaint string, ref refcheck.Ref) bool {
	return strings.Contains(complaint, "/"+ref.Name+", which does not exist") ||
		slices.ContainsFunc(snapshot.NotFoundIn(complaint), func(named refcheck.Ref) bool { return named.Kind == ref.Kind && named.Name == ref.Name })
}

func checkSecretMissing(c *Cluster) (findings []*Finding) {
	check := func(refs []refcheck.Ref, complaint string, severity Severity) {
		for _, ref := range refs {
			if c.missing(ref, complaint) {
				findings = append(findings, c.secretMissing(ref, complaint, severity))
			}
		}
	}
	for i := range c.Machines {
		m := &c.Machines[i]
		check(c.missingSecrets(m), c.machineComplaint(m), Error)
	}
	for i := range c.MachineSets {
		if set := &c.MachineSets[i]; ptr.Deref(set.Spec.Replicas, 1) > 0 {
			from := refcheck.Object{Kind: "MachineSet", Namespace: set.Namespace, Name: set.Name}
			check(snapshot.SecretsOf(from, "spec.template.spec.providerSpec", set.Spec.Template.Spec.ProviderSpec), "", Warning)
		}
	}
	for i := range c.FileSources {
		fault, _ := fileSourceFault(&c.FileSources[i])
		check(snapshot.SourcesOf(&c.FileSources[i]), fault.Message, Error)
	}
	return findings
}

func (c *Cluster) secretMissing(ref refcheck.Ref, complaint string, severity Severity) *Finding {
	_, problems := refcheck.Resolve(context.Background(), absent{c.Snapshot}, c.Time, ref)
	problem := problems[0]
	f := &Finding{
		Severity: severity, Object: Object{Kind: ref.From.Kind, Namespace: ref.From.Namespace, Name: ref.From.Name},
		Summary:  fmt.Sprintf("%s %s cannot be used: its %s", ref.From.Kind, ref.From.Name, strings.TrimPrefix(problem.String(), ref.From.String()+": ")),
		explains: []topic{{referenceBroken, ref.Name}}, similar: ref.From.Kind + ref.Namespace + "/" + ref.Name,
	}
	if template := (topic{templateBroken, ref.Name}); ref.From.Kind == "MachineSet" {
		f.explains = append(f.explains, template)
	} else if !strings.Contains(ref.Field, "credentialsSecret") {
		f.blames = []topic{template}
	}
	for line := range strings.Lines(complaint) {
		if complainsOf(line, ref) {
			f.addEvidence("It reports: %s", line)
		}
	}
	c.showSimilarName(f, ref)
	f.advise("%s", problem.Remedy())
	if !c.ManagedByNodetend && strings.Contains(ref.Field, "credentialsSecret") {
		f.blames = []topic{{secretUnmade, ref.Name}, {operatorDown, "cloud-credential"}}
		f.advise("The cloud credential operator makes it from a CredentialsRequest, unless its mode is Manual:")
		f.run("oc", "-n", "openshift-cloud-credential-operator", "get", "credentialsrequests")
	}
	f.run(c.kubectl(), "-n", ref.Namespace, "get", strings.ToLower(string(ref.Kind))+"s")
	return f
}

func (c *Cluster) showSimilarName(f *Finding, ref refcheck.Ref) {
	names := c.neighbours.get(refcheck.Object{Kind: string(ref.Kind), Namespace: ref.Namespace}, func() []string { return c.NamesIn(ref.Kind, ref.Namespace) })
	similar := schema.Nearest(ref.Name, names)
	for _, name := range names { // OpenShift has renamed some by adding a word, as in worker-user-data-managed.
		if similar == "" && (strings.HasPrefix(name, ref.Name+"-") || strings.HasPrefix(ref.Name, name+"-")) {
			similar = name
		}
	}
	if similar != "" && similar != ref.Name {
		f.addEvidence("There is no %s %s in %s. Did you mean %s?", ref.Kind, ref.Name, ref.Namespace, similar)
	}
}

// showNearMisses follows whatever a message says that it cannot find. The namespace is where to look if the message names none.
func (c *Cluster) showNearMisses(f *Finding, message, namespace string) {
	for _, ref := range snapshot.NotFoundIn(message) {
		if ref.Namespace == "" {
			ref.Namespace = namespace
		}
		for _, kind := range []refcheck.Kind{ref.Kind, ref.Kind.Other()} {
			if where := c.Locate(context.Background(), kind, ref.Name, ""); len(where) > 0 {
				slices.Sort(where)
				f.addEvidence("A %s named %s exists in %s.", kind, ref.Name, joinFew(where))
			}
		}
		c.showSimilarName(f, ref)
	}
}

func fileSourceFault(source *v1alpha1.FileSource) (metav1.Condition, bool) {
	for _, kind := range []string{v1alpha1.FileSourceGenerated, v1alpha1.FileSourceReady} {
		if condition := meta.FindStatusCondition(source.Status.Conditions, kind); condition != nil {
			return *condition, condition.Status == metav1.ConditionFalse
		}
	}
	return metav1.Condition{}, false
}

func checkFileSources(c *Cluster) (findings []*Finding) {
	for i := range c.FileSources {
		source := &c.FileSources[i]
		fault, fails := fileSourceFault(source)
		if !fails || slices.ContainsFunc(snapshot.SourcesOf(source), func(ref refcheck.Ref) bool { return c.missing(ref, fault.Message) }) {
			continue
		}
		f := &Finding{
			Severity: Error, Object: Object{Kind: "FileSource", Name: source.Name}, Evidence: []string{fault.Message},
			Summary: fmt.Sprintf("FileSource %s cannot make %s%s (%s)", source.Name, source.Spec.Path, c.durationSuffix(fault.LastTransitionTime.Time), fault.Reason),
		}
		f.advise("Cure what it names. A node that has the file keeps it meanwhile:")
		f.run(c.kubectl(), "describe", "filesource/"+source.Name)
		findings = append(findings, f)
	}
	return findings
}
