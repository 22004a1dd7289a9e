package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/rollout/hold"
	"github.com/nodetend/nodetend/internal/rollout/membership"
)

var renderFailedRule = Rule{
	ID: "render-failed", Title: "A pool's MachineConfigs cannot be rendered", check: checkRenderFailed,
	Page: `One bad MachineConfig or HostConfig stops the rendering of its whole pool. The nodes keep the config that they have, and
no change reaches them, nor any upgrade. OpenShift's message rarely says which MachineConfig is at fault, so doctor
checks each of the pool's MachineConfigs itself, where it has them.

A KubeletConfig or ContainerRuntimeConfig that failed stops the rendering too, and the pool does not say so.

Correct or delete the object at fault. 'nodetend render -f FILE --strict' shows its errors with line and field.`,
}

func checkRenderFailed(c *Cluster) (findings []*Finding) {
	for i := range c.Pools {
		pool := &c.Pools[i]
		condition, failed := trueCondition(pool, mcfgv1.MachineConfigPoolRenderDegraded)
		if !failed || hold.Standing(pool) != nil {
			continue
		}
		f := &Finding{
			Severity: Error, Object: poolObject(pool.Name), Evidence: []string{condition.Message}, explains: []topic{{poolDegraded, pool.Name}},
			Summary: fmt.Sprintf("Pool %s cannot render its config%s", pool.Name, c.durationSuffix(condition.LastTransitionTime.Time)),
		}
		f.blames = []topic{{selectorWrong, pool.Name}}
		if strings.Contains(condition.Message, "older version") || strings.Contains(strings.ToLower(condition.Message), "controllerconfig") {
			f.blames = append(f.blames, topic{state: inputFailed}, topic{inputFailed, "controllerconfig"})
		}
		failing := c.failingConfigs(f, pool, condition.Message)
		s := c.adviseSymptom(f, ofRender, condition.Message, "")
		switch {
		case len(failing) > 0:
			f.Summary += ", because of " + provenance.Describe(joinFew(failing))
			f.advise("Correct it, or delete it. The nodes keep their present config meanwhile:")
			c.adviseEdits(f, failing)
		case s != nil && !s.inConfig:
			f.run(c.kubectl(), "describe", "machineconfigpool/"+pool.Name)
		default:
			if added := c.addedInputs(pool); len(added) > 0 {
				f.addEvidence("New since the pool last completed a config: %s.", joinFew(added))
			}
			f.advise("What was collected does not show which object is at fault. Look among the pool's inputs for what the message names:")
			f.run(c.kubectl(), "get", "machineconfigs", "--show-labels")
		}
		findings = append(findings, f)
	}
	for _, k := range c.KubeletConfigs {
		if n := len(k.Status.Conditions); n > 0 {
			last := k.Status.Conditions[n-1]
			findings = c.addFailedInput(findings, Object{Kind: "KubeletConfig", Name: k.Name}, string(last.Type), last.Status, last.Message)
		}
	}
	for _, r := range c.RuntimeConfigs {
		if n := len(r.Status.Conditions); n > 0 {
			last := r.Status.Conditions[n-1]
			findings = c.addFailedInput(findings, Object{Kind: "ContainerRuntimeConfig", Name: r.Name}, string(last.Type), last.Status, last.Message)
		}
	}
	return findings
}

var supportedVersions = regexp.MustCompile(`Supported spec versions: (.*)`)

// failingConfigs are the inputs that the message names or leads to, or else those that fail when checked alone.
func (c *Cluster) failingConfigs(f *Finding, pool *mcfgv1.MachineConfigPool, message string) (names []string) {
	inputs := c.Inputs(pool.Name)
	for _, config := range inputs {
		kind, name := provenance.Object(config.Name)
		if mentions(message, name) && strings.Contains(message, hostconfig.Kind+" "+name) == (kind == hostconfig.Kind) {
			names = append(names, config.Name)
		}
	}
	// Some releases blame the first input that they compare, which is one of their own.
	named := names
	names = c.ownersOnly(named)
	// So the input that is named is cleared if another has the section that is refused.
	leads := c.leadsIn(message, pool.Name, "")
	if s := c.symptomOf(ofRender, message); s != nil && (s.name == "unreconcilable" || s.name == "fips") && len(names) > 0 && len(leads) > 0 &&
		!slices.ContainsFunc(leads, func(l lead) bool { return slices.Contains(names, l.origin) }) {
		f.addEvidence("The message names %s, which has no such part.", joinFew(names))
		names = nil
	}
	if len(names) > 0 {
		return names
	}
	if m := supportedVersions.FindStringSubmatch(message); m != nil {
		for _, config := range inputs {
			version := outlineOf(config).Ignition.Version
			if version != "" && !slices.ContainsFunc(wordsOf(m[1]), func(known string) bool {
				return version == known+".0" || version == known && strings.Count(known, ".") == 2
			}) {
				f.addEvidence("%s has Ignition version %s, which is not among those.", provenance.Describe(config.Name), version)
				names = append(names, config.Name)
			}
		}
	}
	if strings.Contains(message, "too large") && len(inputs) > 0 {
		largest := slices.MaxFunc(inputs, func(a, b *mcfgv1.MachineConfig) int { return len(a.Spec.Config.Raw) - len(b.Spec.Config.Raw) })
		f.addEvidence("The largest input is %s, with %d KiB.", provenance.Describe(largest.Name), len(largest.Spec.Config.Raw)>>10)
		names = c.ownersOnly([]string{largest.Name})
	}
	if len(names) == 0 {
		names = c.ownersOnly(c.followLeads(f, message, pool.Name, ""))
		// What a running node cannot take was fine for as long as it has been there since the installation.
		if added := c.addedInputs(pool); slices.ContainsFunc(names, func(name string) bool { return slices.Contains(added, name) }) {
			names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(added, name) })
		}
	}
	if len(names) > 0 {
		return names
	}
	if s := c.symptomOf(ofRender, message); s != nil && !s.inConfig { // An input that would fail is not why this does.
		return named
	}
	if names = c.invalidInputs(pool.Name); len(names) == 0 {
		return named
	}
	return names
}

var lackedTemplates = regexp.MustCompile(`/templates/([a-z0-9.-]+): no such file`)

// addFailedInput goes by the latest condition. OpenShift gives a Failure the status False.
func (c *Cluster) addFailedInput(findings []*Finding, object Object, condition string, status corev1.ConditionStatus, message string) []*Finding {
	failed := condition == "Failure" && (status == corev1.ConditionTrue || !c.ManagedByNodetend) ||
		condition != "Failure" && (snapshot.Fails(condition, string(status)) || condition == "Success" && status == corev1.ConditionFalse)
	if !failed {
		return findings
	}
	f := &Finding{
		Severity: Error, Object: object, Evidence: []string{message}, explains: []topic{{state: inputFailed}},
		Summary: fmt.Sprintf("%s %s was refused, so its settings do not reach the nodes", object.Kind, object.Name),
	}
	if !c.ManagedByNodetend {
		f.addEvidence("While it fails, the pools that it selects render nothing new, and do not say so.")
	}
	if strings.Contains(message, "MachineConfigPool set") || strings.Contains(message, "match any MachineConfigPools") {
		f.explains, f.Evidence = nil, f.Evidence[:1]
		for i := range c.Pools {
			f.addEvidence("Pool %s has the labels %s.", c.Pools[i].Name, cmp.Or(labels.Set(c.Pools[i].Labels).String(), "(none)"))
		}
		f.advise("Its machineConfigPoolSelector goes by the labels of a pool, and matches none. Label the pool, or correct the selector.")
	}
	if strings.Contains(message, "max number of supported") {
		f.advise("A pool takes ten of that kind. Merge its settings into one that exists, and delete the newest first.")
	}
	logged := c.lastComplaint(func(said snapshot.Complaint) bool {
		return said.Namespace == mcoNamespace && mentions(said.Text, object.Name)
	})
	if m := lackedTemplates.FindStringSubmatch(message + "\n" + logged); m != nil && m[1] != membership.Master && m[1] != membership.Worker {
		f.advise("The controller has no templates for pool %s, and fails before it reads these settings. That is a limit of its release: select pool worker instead, or upgrade.", m[1])
	}
	if owner := c.keeperOf(metav1.OwnerReference{Kind: object.Kind, Name: object.Name}); owner != nil {
		f.advise("It is made from %s %s, which would undo an edit. Correct that:", owner.Kind, owner.Name)
		object = Object{Kind: owner.Kind, Name: owner.Name}
	} else {
		f.advise("Correct it, or delete it:")
	}
	f.run(c.kubectl(), "edit", object.String())
	return append(findings, f)
}
