package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var endpointRule = Rule{
	ID: "endpoint-failing", Title: "Several faults come from one server or webhook",
	Page: `Findings that seem unrelated quote the same sort of error from the same address, or the same admission webhook. That
server is then the root, and they are listed beneath it. Cure it once, and leave the nodes, Machines and pods that suffer from it alone.
doctor joins them for a certificate, a name that does not resolve, an address that cannot be reached, and a server's own error.`,
}

var (
	// remoteSymptoms are those in which the fault is the server's, or that of the way to it.
	remoteSymptoms = []string{"certificate-untrusted", "certificate-expired", "certificate-name", "dns", "unreachable", "server-failing", "rate-limited", "registry-plain", "webhook", "webhook-broken"}
	remoteHost     = regexp.MustCompile(`https?://([\w.-]+(?::\d+)?)|dial tcp:? (?:lookup )?([\w.-]+(?::\d+)?)`)
)

// endpointOf is the server or the webhook's configuration that a finding's cure is about, with the symptom. The symptom is nil if there is none.
func (c *Cluster) endpointOf(f *Finding) (Object, *symptom) {
	s, message := c.symptomOf(f.basis.by, f.basis.message), redact(f.basis.message)
	if s == nil || !slices.Contains(remoteSymptoms, s.name) {
		return Object{}, nil
	}
	if hook, configuration := c.webhookIn(message); configuration != nil {
		return Object{Kind: configuration.Kind, Name: configuration.Name}, s
	} else if hook.Name != "" {
		return Object{Kind: "Webhook", Name: hook.Name}, s
	}
	if c.Proxied && directDial.MatchString(message) { // It is the client that lacks the proxy's settings.
		return Object{}, nil
	}
	m := remoteHost.FindStringSubmatch(message)
	if m == nil || strings.HasPrefix(m[1]+m[2], "localhost") || strings.HasPrefix(m[1]+m[2], "127.") { // Each node has its own.
		return Object{}, nil
	}
	return Object{Kind: "Endpoint", Name: m[1] + m[2]}, s
}

// joinRoots runs after the search, since a cure may come from a related line. It gives roots that have one cause a common root.
func (c *Cluster) joinRoots(findings []*Finding) []*Finding {
	type fault struct {
		Object
		*symptom
	}
	var faults []fault
	sufferers := map[fault][]*Finding{}
	for _, f := range findings {
		if endpoint, s := c.endpointOf(f); s != nil && f.cause == nil && f.Severity != Info {
			if sufferers[fault{endpoint, s}] == nil {
				faults = append(faults, fault{endpoint, s})
			}
			sufferers[fault{endpoint, s}] = append(sufferers[fault{endpoint, s}], f)
		}
	}
	for _, shared := range faults {
		all := sufferers[shared]
		// Findings that are alike are one root already, and keep their commands for the node.
		if !slices.ContainsFunc(all, func(f *Finding) bool { return f.Likeness() != all[0].Likeness() }) {
			continue
		}
		root := &Finding{
			ID: endpointRule.ID, Severity: Warning, Object: shared.Object, Evidence: []string{all[0].basis.message},
			Summary: fmt.Sprintf("%s %s fails alike for %s (%s)", shared.Kind, shared.Object.Name, count(len(all), "object"), shared.symptom.name),
		}
		c.adviseSymptom(root, all[0].basis.by, all[0].basis.message, "")
		root.advise("What is listed beneath recovers once that is cured: replace or delete none of it for this.")
		root.sanitize()
		for _, f := range all {
			if f.cause, f.CausedBy = root, (&Cause{root.ID, root.Object}); f.Severity == Error {
				root.Severity = Error
			}
		}
		findings = slices.Insert(findings, 0, root)
	}
	joinQuoted(findings)
	return findings
}

// joinQuoted puts a warning of the net beneath the error that quotes its very line.
func joinQuoted(findings []*Finding) {
	quoter := map[string]*Finding{}
	for _, f := range slices.Backward(findings) {
		for _, line := range f.Evidence {
			if quoted, is := strings.CutPrefix(line, "Related: "); is && f.Severity == Error {
				quoter[quoted] = f
			}
		}
	}
	for _, f := range findings {
		if f.ID != keepsFailingRule.ID || f.cause != nil || f.Severity != Warning || f.cured {
			continue
		}
		if cause := quoter[f.Evidence[0]]; cause != nil && !cause.follows(f) {
			f.cause, f.CausedBy = cause, &Cause{cause.ID, cause.Object}
		}
	}
}
