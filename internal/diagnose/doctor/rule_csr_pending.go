package doctor

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machine/conditions"
)

var csrPendingRule = Rule{
	ID: "csr-pending", Title: "A kubelet's certificate request waits for approval", check: checkCSRPending,
	Page: `A kubelet needs a client certificate to join, and a serving certificate for logs, exec and metrics. OpenShift
approves a request only if a Machine vouches for it: the node's name must be one of the Machine's InternalDNS
addresses, and the request must come within two hours of the Machine. Anything else stays Pending, and only the
approver's log says why. Without Machines, a person approves each.

doctor gives one finding for each node and kind of certificate, naming the newest request. It is a warning after three
minutes, and an error after ten. Requests that a later, approved one has overtaken are left out.

A request from localhost, or with the address or short name of a node that has fallen silent, is from a machine that has
lost its host name. Give it the name back, and do not approve the request.

Approving a request lets its holder act as that node. First make sure that the machine is yours.`,
}

// approveWithin is how long an approver may take to learn of a new Machine's addresses.
const approveWithin = 3 * time.Minute

// csrGroup identifies one node's requests for one kind of certificate. A kubelet files a new request every 15 minutes.
type csrGroup struct{ node, purpose string }

func checkCSRPending(c *Cluster) (findings []*Finding) {
	pending, approved := map[csrGroup][]*certificatesv1.CertificateSigningRequest{}, map[csrGroup]time.Time{}
	for i := range c.Requests {
		request := &c.Requests[i]
		who, kubelet := csrGroupOf(request)
		switch {
		case !kubelet:
		case len(request.Status.Conditions) == 0:
			pending[who] = append(pending[who], request)
		case request.Status.Conditions[0].Type == certificatesv1.CertificateApproved && request.CreationTimestamp.After(approved[who]):
			approved[who] = request.CreationTimestamp.Time
		}
	}
	for _, who := range slices.SortedFunc(maps.Keys(pending), func(a, b csrGroup) int { return cmp.Compare(a.node+a.purpose, b.node+b.purpose) }) {
		requests := slices.DeleteFunc(pending[who], func(r *certificatesv1.CertificateSigningRequest) bool {
			return who.node != "" && r.CreationTimestamp.Time.Before(approved[who])
		})
		slices.SortFunc(requests, func(a, b *certificatesv1.CertificateSigningRequest) int {
			return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
		})
		if len(requests) > 0 {
			findings = append(findings, c.csrPending(who, requests))
		}
	}
	if f := c.approverSwamped(); f != nil && len(findings) > 0 {
		findings = append(findings, f)
	}
	return findings
}

// approverSwamped is OpenShift's approver while it has stopped work, which it does when far more requests wait than there are Machines.
func (c *Cluster) approverSwamped() *Finding {
	for _, line := range slices.Backward(c.Logs) {
		if line.Program != snapshot.Approver || !c.recent(line.Time) || !strings.Contains(line.Text, "too many recent pending") {
			continue
		}
		f := &Finding{
			Severity: Error, Object: Object{"Pod", approverNamespace, line.Pod}, explains: []topic{{podsDown, approverNamespace}}, cured: true,
			Summary: "The approver ignores every certificate request, because too many are Pending",
		}
		f.addEvidence("It logs: %s", line.Text)
		f.advise("Clear the pile: approve the requests of the machines that are yours, and delete the other Pending ones. Kubelets ask again, and the approver then goes on by itself:")
		f.run("oc", "get", "csr", "--sort-by=.metadata.creationTimestamp")
		return f
	}
	return nil
}

func csrGroupOf(request *certificatesv1.CertificateSigningRequest) (who csrGroup, kubelet bool) {
	const prefix = "system:node:"
	spec := request.Spec
	who.purpose = "client"
	if spec.SignerName == certificatesv1.KubeletServingSignerName || slices.Contains(spec.Usages, certificatesv1.UsageServerAuth) {
		who.purpose = "serving"
	}
	subject := spec.Username
	if parsed := parseRequest(request); parsed != nil {
		subject = parsed.Subject.CommonName
	}
	if node, named := strings.CutPrefix(subject, prefix); named {
		who.node = node
	}
	unsigned := spec.SignerName == "" && (who.node != "" || strings.HasSuffix(spec.Username, ":node-bootstrapper"))
	return who, unsigned || spec.SignerName == certificatesv1.KubeletServingSignerName || spec.SignerName == certificatesv1.KubeAPIServerClientKubeletSignerName
}

func (c *Cluster) csrPending(who csrGroup, requests []*certificatesv1.CertificateSigningRequest) *Finding {
	since, newest := requests[0].CreationTimestamp.Time, requests[len(requests)-1]
	f := &Finding{
		Severity: Error, Object: Object{Kind: "CertificateSigningRequest", Name: newest.Name}, similar: who.purpose,
		blames:  []topic{{podsDown, "openshift-cluster-machine-approver"}},
		Summary: fmt.Sprintf("The %s certificate of %s is Pending%s", who.purpose, cmp.Or(who.node, "a new node"), c.durationSuffix(since)),
	}
	if c.newerThan(since, joinWarnAfter) || c.ManagedByNodetend && who.purpose == "serving" { // Many clusters never approve those, and do without.
		f.Severity = Warning
	}
	if c.newerThan(since, approveWithin) && !c.TimeInferred && newest.Annotations[conditions.RefusalKey] == "" {
		f.Severity = Info
	}
	f.addEvidence("%s by %s; the newest is %s.", count(len(requests), "request"), newest.Spec.Username, newest.Name)
	renewal := who.purpose == "client" && newest.Spec.Username == "system:node:"+who.node
	if who.purpose == "client" {
		f.explains = []topic{{nodeUnapproved, who.node}, {state: anyUnapproved}}
		if who.node == "" {
			f.explains[0] = topic{state: strangerUnapproved}
		}
		if !renewal {
			f.addEvidence("Until it is approved, the node cannot join or report.")
		}
	} else {
		f.addEvidence("Until it is approved, logs, exec and metrics do not work for that node.")
	}
	asked := askedFor(newest)
	if c.explainRenamed(f, who.node, asked) {
		return f
	}
	if refusal := newest.Annotations[conditions.RefusalKey]; refusal != "" {
		f.addEvidence("nodetend does not approve it: %s", refusal)
	} else if renewal {
		f.similar, f.blames = "renewal", []topic{{podsDown, "kube-controller-manager"}}
		f.addEvidence("It renews a certificate that is still good. The kube-controller-manager approves those, and has not; the node falls silent when the old one runs out.")
		f.advise("See that the kube-controller-manager runs, and that a ClusterRoleBinding gives group system:nodes the role system:certificates.k8s.io:certificatesigningrequests:selfnodeclient.")
	} else if n := c.Member(who.node); who.purpose == "client" && n != nil && n.Object != nil {
		f.similar = "again"
		f.addEvidence("Node %s exists, and its kubelet asks as a new one: its certificate ran out while it was off or cut off, or the machine was installed again. No approver takes such a request.", n.Name)
		f.advise("Its serving certificate may need approval next.")
	} else if !c.ManagedByNodetend && who.node != "" && len(c.Machines) > 0 {
		c.compareWithMachines(f, who.node, asked, since)
	} else if !c.ManagedByNodetend && who.node != "" && (c.LookedFor("Machine") || c.From(snapshot.MustGather)) {
		f.addEvidence("There is no Machine to vouch for it, so every such request needs approval by hand, or an approver of your own.")
	}
	if logged := c.loggedAbout(snapshot.Approver, newest.Name, who.node); logged != "" {
		f.addEvidence("The approver logs: %s", logged)
	} else if pod, last := c.lastErrorOf(snapshot.Approver); pod != "" && !strings.Contains(last, "csr-") {
		f.addEvidence("The last error of the approver, pod %s: %s", pod, last)
	}
	f.advise("Make sure that the machine is yours, then approve the newest request:")
	f.run(c.kubectl(), "describe", "csr/"+newest.Name)
	if c.ManagedByNodetend {
		f.run("kubectl", "certificate", "approve", "csr/"+newest.Name)
	} else {
		f.run("oc", "adm", "certificate", "approve", "csr/"+newest.Name)
	}
	return f
}

func parseRequest(request *certificatesv1.CertificateSigningRequest) *x509.CertificateRequest {
	block, _ := pem.Decode(request.Spec.Request)
	if block == nil {
		return nil
	}
	parsed, _ := x509.ParseCertificateRequest(block.Bytes) // One that is malformed still has its requester's name.
	return parsed
}

// askedFor lists the names and addresses that a serving certificate is to have.
func askedFor(request *certificatesv1.CertificateSigningRequest) (names []string) {
	if parsed := parseRequest(request); parsed != nil {
		names = parsed.DNSNames
		for _, address := range parsed.IPAddresses {
			names = append(names, address.String())
		}
	}
	return names
}

// explainRenamed reports whether the request is from a node that has lost its name. Approval would let it join a second time.
func (c *Cluster) explainRenamed(f *Finding, name string, asked []string) bool {
	switch former := c.formerSelf(name, asked); {
	case former != nil:
		f.Summary += ": node " + former.Name + " seems to have come back under that name"
		f.explains = append(f.explains, topic{nodeUnapproved, former.Name})
	case sameHost(name, "localhost"):
		f.Summary += ": a machine has started its kubelet without a host name"
		f.explains = append(f.explains, topic{state: strangerUnapproved})
	default:
		return false
	}
	f.similar = "renamed"
	f.advise("Do not approve it. Give the machine its host name back (DHCP, reverse DNS, or hostnamectl on its console), and restart its kubelet. To see who asks:")
	f.run(c.kubectl(), "describe", "csr/"+f.Object.Name)
	return true
}

// compareWithMachines says what keeps OpenShift's approver from taking a Machine's word for a request.
func (c *Cluster) compareWithMachines(f *Finding, node string, asked []string, since time.Time) {
	if m := c.machines[node]; m != nil && len(asked) > 0 {
		if extra := slices.DeleteFunc(asked, func(name string) bool { return hasAddress(m.Status.Addresses, name) }); len(extra) > 0 {
			f.addEvidence("It asks for %s, and Machine %s has only %s, so it will not be approved automatically.", joinFew(extra), m.Name, listAddresses(m.Status.Addresses))
			f.advise("Unless the kubelet and the Machine come to agree on the addresses, each renewal will wait too.")
		}
		return
	}
	if c.Member(node) != nil {
		f.blames = append(f.blames, topic{nodeUnlinked, node})
	}
	if at := slices.IndexFunc(c.Machines, func(m machinev1.Machine) bool { return hasNodeName(&m, node) }); at >= 0 {
		if m := &c.Machines[at]; c.Member(node) == nil && m.Status.NodeRef != nil {
			f.addEvidence("Machine %s has had a Node before, so it will not be approved automatically.", m.Name)
			f.explains = append(f.explains, topic{nodeUnapproved, m.Name})
		} else if c.Member(node) == nil && !m.CreationTimestamp.IsZero() && since.Sub(m.CreationTimestamp.Time) > 2*time.Hour {
			f.addEvidence("It came more than two hours after Machine %s was made, so it will not be approved automatically.", m.Name)
		}
		return
	}
	f.addEvidence("No Machine has that name as an InternalDNS address, so it will not be approved automatically.")
	for i := range c.Machines {
		if m := &c.Machines[i]; m.Status.NodeRef == nil && resembles(m, node) && c.Member(node) == nil {
			f.explains = append(f.explains, topic{nodeUnapproved, m.Name})
			f.addEvidence("Machine %s comes close: its addresses are %s.", m.Name, listAddresses(m.Status.Addresses))
			f.advise("Have new hosts take the name that their Machine has, domain and all, or each will wait like this one.")
			return
		}
	}
}
