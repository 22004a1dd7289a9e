package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

var workloadShortRule = Rule{
	ID: "workload-short", Title: "A Deployment or DaemonSet of the platform lacks its pods", remainder: checkWorkloadShort,
	Page: `Its pods do not fail: they are never made. A quota, a SecurityContextConstraints, a webhook or a missing service account
refuses them, or someone has scaled it to zero. Only the workload and its events say so.
It is an error where nodes, Machines or volumes depend on it. A refusal is given ten minutes. Scaling to zero is
reported only for the controllers that tend nodes and the cluster version operator.`,
}

// essential are the Deployments that no cluster means to be without.
var essential = []string{
	string(snapshot.ConfigController), string(snapshot.ConfigOperator), string(snapshot.MachineController), "machine-api-operator", string(snapshot.Approver), "cluster-version-operator",
}

func checkWorkloadShort(c *Cluster, others []*Finding) (findings []*Finding) {
	refusals := map[Object]string{}
	for _, k := range slices.Backward(c.clues()) {
		if k.sort != warned || k.label != "FailedCreate" || !snapshot.Platform(k.about.Namespace) || !c.newerThan(k.last, rebootWarnAfter) || k.last.Sub(k.first) < joinWarnAfter {
			continue
		}
		if at := strings.LastIndex(k.about.Name, "-"); k.about.Kind == "ReplicaSet" && at > 0 {
			refusals[Object{"Deployment", k.about.Namespace, k.about.Name[:at]}] = k.String()
		} else if k.about.Kind == "DaemonSet" {
			refusals[k.about] = k.String()
		}
	}
	for i := range c.Others {
		w := &c.Others[i]
		object := Object{w.Kind, w.Namespace, w.Name}
		if !w.IsWorkload() {
			continue
		}
		said, wanted := refusals[object], ptr.Deref(w.Spec.Replicas, 1)
		delete(refusals, object)
		switch {
		case w.Kind == "DaemonSet":
			if w.Status.Scheduled < w.Status.Wanted && (said != "" || c.operatorComplainsOf(w.Name)) {
				findings = append(findings, c.workloadShort(object, fmt.Sprintf("has %d of its %s", w.Status.Scheduled, count(int(w.Status.Wanted), "pod")), said))
			}
		case wanted == 0 && slices.Contains(essential, w.Name):
			f := workloadFinding(object, "is scaled to zero")
			if len(w.OwnerReferences) > 0 && w.Name != "cluster-version-operator" {
				f.advise("It belongs to %s, whose operator starts it again unless that is stopped too, or is told to leave it alone. See that it runs, and that the ClusterVersion has no overrides:", keeper(&w.ObjectMeta))
				f.run(c.kubectl(), "get", "clusterversion/version", "-o", "jsonpath={.spec.overrides}")
			} else {
				f.advise("Unless someone is working on it, start it again:")
				f.run(c.kubectl(), "-n", w.Namespace, "scale", "deployment/"+w.Name, "--replicas=1")
			}
			f.blames, findings = []topic{{podsDown, "cluster-version-operator"}}, append(findings, f)
		default:
			if said = cmp.Or(c.stall(w, others), said); said != "" && w.Status.Available < wanted {
				findings = append(findings, c.workloadShort(object, fmt.Sprintf("has %d of its %s available", w.Status.Available, count(int(wanted), "pod")), said))
			}
		}
	}
	for _, object := range slices.SortedFunc(maps.Keys(refusals), compareObjects) {
		findings = append(findings, c.workloadShort(object, "cannot make its pods", refusals[object]))
	}
	return findings
}

// stall is what a Deployment says of its lack of pods, unless one of them is there to say it better.
func (c *Cluster) stall(w *snapshot.Conditioned, others []*Finding) (said string) {
	hasPod := slices.ContainsFunc(c.Pods, func(pod corev1.Pod) bool { return pod.Namespace == w.Namespace && workloadOf(&pod) == w.Name })
	disturbed := slices.ContainsFunc(others, func(f *Finding) bool { return f.ID == nodeNotReadyRule.ID }) // Its pod may be on that node.
	for _, condition := range w.Status.Conditions {
		switch {
		case c.age(condition.Since()) < joinWarnAfter:
		case condition.Type == "ReplicaFailure" && condition.Status == "True":
			return condition.Message
		case condition.Type == "Available" && condition.Status == "False" && w.Status.Available == 0 && !hasPod && !disturbed && servesNodes(w.Namespace, w.Name):
			said = condition.Message
		}
	}
	return said
}

func (c *Cluster) operatorComplainsOf(workload string) bool {
	return slices.ContainsFunc(c.Operators, func(o configv1.ClusterOperator) bool { return mentions(complaintOf(&o), workload) })
}

func workloadFinding(object Object, state string) *Finding {
	f := &Finding{
		Severity: Warning, Object: object, Summary: fmt.Sprintf("%s %s %s", object.Kind, object.Name, state),
		explains: []topic{{podsDown, object.Name}, {podsDown, object.Namespace}},
	}
	if servesNodes(object.Namespace, object.Name) {
		f.Severity = Error
	}
	return f
}

func (c *Cluster) workloadShort(object Object, state, said string) *Finding {
	f := workloadFinding(object, state)
	f.Evidence = []string{said}
	for _, n := range c.Members {
		has := slices.ContainsFunc(c.pods[n.Name], func(pod corev1.Pod) bool { return workloadOf(&pod) == object.Name })
		switch {
		case has || object.Kind != "DaemonSet":
		case object.Name == string(snapshot.ConfigDaemon) || object.Name == agentPods:
			f.explains = append(f.explains, topic{daemonDown, n.Name})
		case networkPod.MatchString(object.Name):
			f.explains = append(f.explains, topic{networkDown, n.Name})
		}
	}
	if isDriver(object.Name) {
		for _, word := range driverWords(object.Name + " " + ownNamespace(object.Namespace)) {
			f.explains = append(f.explains, topic{driverDown, "/" + word})
		}
	}
	c.adviseSymptom(f, ofOperator, said, "")
	f.similar = f.Symptom
	f.advise("Once its pods are let in, it makes them by itself:")
	f.run(c.kubectl(), "-n", object.Namespace, "describe", strings.ToLower(object.Kind)+"/"+object.Name)
	return f
}
