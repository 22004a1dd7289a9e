package doctor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

var firstBootFailingRule = Rule{
	ID: "first-boot-failing", Title: "New machines cannot fetch their config", remainder: checkFirstBootFailing,
	Page: `A new machine asks OpenShift's config server for its config every few seconds, for ever. If it refuses the server's
certificate, or the server cannot answer, only the server's log and the machine's console say so. Where there are no
Machines, no object of the cluster shows that a machine is waiting.

doctor reports a failure that the log has at least three times, the last within ten minutes. It is an error if the
server cannot answer, or if one address has refused the certificate ten times.`,
}

var (
	refusedCertificate = regexp.MustCompile(`remote error: tls: .*certificate`)
	// refusingClient leaves the port out.
	refusingClient = regexp.MustCompile(`error from (\[[^\]]*\]|[^:\s]+)`)
)

func checkFirstBootFailing(c *Cluster, others []*Finding) []*Finding {
	const repeats = 3
	var failures []snapshot.LogLine
	for _, line := range c.Logs {
		if line.Program == snapshot.ConfigServer && c.recent(line.Time) && (refusedCertificate.MatchString(line.Text) || strings.Contains(line.Text, "couldn't get config")) {
			failures = append(failures, line)
		}
	}
	if len(failures) < repeats || slices.ContainsFunc(others, func(f *Finding) bool { return f.ID == firstBootRule.ID }) {
		return nil
	}
	last := slices.MaxFunc(failures, func(a, b snapshot.LogLine) int { return a.Time.Compare(b.Time) })
	if c.age(last.Time) >= joinWarnAfter || strings.Contains(last.Text, "machineconfigpool") { // That is the other rule's to judge.
		return nil
	}
	f := &Finding{
		Severity: Warning, Object: Object{Kind: "Pod", Namespace: mcoNamespace, Name: last.Pod}, explains: []topic{{state: poolUnserved}},
		Summary: "New machines cannot fetch their config: the server has failed " + count(len(failures), "time") + " in the last hour",
	}
	f.addEvidence("Its log has: %s", last.Text)
	// A scanner refuses the certificate now and then. Ignition asks again and again from one address.
	const persistent = 10
	asker, again := refusingClient.FindString(last.Text), 0
	for _, line := range failures {
		if refusingClient.FindString(line.Text) == asker {
			again++
		}
	}
	if asker == "" || again >= persistent {
		f.Severity = Error
	}
	if refusedCertificate.MatchString(last.Text) {
		f.Summary = "New machines cannot fetch their config: a client refuses the server's certificate, " + count(len(failures), "time") + " in the last hour"
		f.advise("If that address is a new machine or its load balancer, the machine's console says why. Its user data must have the server's CA, and the certificate must be valid now and have the server's name as a SAN. The cluster's own user data:")
		f.run("oc", "-n", "openshift-machine-api", "describe", "secret/worker-user-data-managed")
		f.advise("If the console speaks of SANs or of a legacy Common Name, issue Secret machine-config-server-tls again with that name as a SAN.")
		return []*Finding{f}
	}
	for _, other := range others {
		if other.ID == configMissingRule.ID {
			f.blames = append(f.blames, topic{nodeStuck, other.Object.Name})
		}
	}
	c.adviseSymptom(f, ofOperator, last.Text, "")
	f.advise("Cure what the server reports. The machines ask again by themselves:")
	f.run("oc", "-n", mcoNamespace, "logs", "pod/"+last.Pod, "--tail=100")
	return []*Finding{f}
}
