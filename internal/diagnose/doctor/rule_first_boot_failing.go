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
		if c.adviseRefusedServer(f) {
			return []*Finding{f}
		}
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
	f.lookFurther("The machines ask again by themselves. For the detail:")
	f.run("oc", "-n", mcoNamespace, "logs", "pod/"+last.Pod, "--tail=100")
	return []*Finding{f}
}

// adviseRefusedServer goes by the reason that a new machine's own console gives. It reports whether there is one.
func (c *Cluster) adviseRefusedServer(f *Finding) bool {
	for _, k := range c.strangers() {
		s := c.symptomOf(ofKubelet, k.text)
		if s == nil || !strings.HasPrefix(s.name, "certificate-") || !strings.Contains(k.text, "/config/") {
			continue
		}
		f.addEvidence("%s", k)
		switch f.Symptom, f.cured = s.name, true; s.name {
		case "certificate-name":
			f.advise("The server's certificate lacks that name as a SAN, which newer boot images demand. Issue Secret machine-config-server-tls again with it. Until then, boot the image that the cluster was installed with.")
		case "certificate-untrusted":
			f.advise("The machine's user data does not have the CA of the server's certificate, or something on the way ends TLS. Boot it with the cluster's present user data:")
			f.run("oc", "-n", machineNamespace, "describe", "secret/worker-user-data-managed")
		default:
			c.adviseSymptom(f, ofKubelet, k.text, "")
		}
		return true
	}
	return false
}
