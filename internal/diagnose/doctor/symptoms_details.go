package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/kube/refcheck"
)

// These are the parts of symptoms' cures that take their details from the message.

var (
	collidingPackage = regexp.MustCompile(`Checkout ([\w+.-]+?)-\d[^\s-]*-\S+: |[Pp]ackage '?([\w+.-]+?)'? is already (?:provided|in the base)`)
	lostArgument     = regexp.MustCompile(`No (?:key|karg) '([^'=]+)[^']*' found`)
	// namedObject takes only a name with a dash, since any word may follow a kind in a sentence.
	namedObject = regexp.MustCompile(`\b((?i:secret|configmap|serviceaccount|kubeletconfig|containerruntimeconfig|machineosconfig|imagedigestmirrorset|imagecontentsourcepolicy))s?:? \\*"?(?:[a-z0-9-]+/)?([a-z0-9]+-[a-z0-9.-]*[a-z0-9])\b`)
)

const cureVerbs = `(?:use|set|specify|remove|delete|(?:en|dis)able|add|choose|change|up(?:date|grade)|provide|select|drain|free|increase|reduce|detach|create|register|accept|install|configure|restart|reboot|power (?:off|on|cycle)|make sure|ensure)`

// statedCure matches a sentence in which a program says what to change, as opposed to where to look or only to try again.
var statedCure = regexp.MustCompile(`(?i)\b(?:please|you (?:must|need to|should)) ` + cureVerbs + `\b(?:[^."\\\n]|\.[^\s"\\]){3,200}`)

// orderedCure is a bare order, which counts only as a sentence of its own.
var orderedCure = regexp.MustCompile(`[a-z]\. ((?i:` + cureVerbs + `) (?:[^."\\\n]|\.\w){8,200})`)

func statedIn(message string) string {
	message = redact(message)
	if m := orderedCure.FindStringSubmatch(message); m != nil && !statedCure.MatchString(message) && !strings.Contains(m[1], "fail") {
		return m[1]
	}
	return statedCure.FindString(message)
}

var unknownField = regexp.MustCompile(`unknown field \\*"([\w.-]+)`)

func adviseUnknownField(c *Cluster, f *Finding, message, node string) {
	if m := unknownField.FindStringSubmatch(message); m != nil && strings.Contains(message, "pull secret") {
		f.advise("Remove %s from the cluster's pull secret, which needs only auths:", m[1])
		f.run("oc", "-n", "openshift-config", "extract", "secret/pull-secret")
	} else if m != nil {
		f.advise("That is %s.", m[1])
	}
	adviseNamedObjects(c, f, message, node)
}

func adviseLayered(_ *Cluster, f *Finding, message, node string) {
	if m := collidingPackage.FindStringSubmatch(message); m != nil && node != "" {
		f.advise("If that lists %s as layered, and no extension asks for it:", m[1]+m[2])
		f.run(OnHost(node, "rpm-ostree", "uninstall", m[1]+m[2])...)
	}
}

func adviseLostArgument(_ *Cluster, f *Finding, message, node string) {
	m := lostArgument.FindStringSubmatch(message)
	for word := range strings.FieldsSeq(message) {
		_, argument, deletes := strings.Cut(strings.TrimSuffix(word, ":"), "--delete=")
		if name, _, _ := strings.Cut(argument, "="); deletes && m != nil && name == m[1] && node != "" {
			f.advise("One that is to be deleted must be there. Put it back and reboot the node, so that the update finds it:")
			f.run(OnHost(node, "rpm-ostree", "kargs", "--append-if-missing="+argument)...)
		}
	}
}

var binaryText = regexp.MustCompile(`(?i)NULL bytes|UTF-8|control character|\\x1f`)

// adviseCompressed is for a parser that meets binary in a file which its config declares compressed.
func adviseCompressed(c *Cluster, f *Finding, message, _ string) {
	for i := range c.Configs {
		if mc := &c.Configs[i]; binaryText.MatchString(message) && strings.Contains(f.text(), "MachineConfig "+mc.Name+" supplies") {
			for _, file := range outlineOf(mc).Storage.Files {
				if file.Contents.Compression != "" && slices.Contains(tokensOf(message), file.Path) {
					f.advise("MachineConfig %s has it compressed, and the parser meets binary, so this release seems to read it without unpacking. Store it uncompressed, or take a release that mends this.", mc.Name)
				}
			}
		}
	}
}

var pullRefused = regexp.MustCompile(`(?i)unauthorized: |authentication required|invalid username/password|requested access to the resource is denied|unable to retrieve auth token`)

// advisePullCopy is for a node that alone is refused by a registry.
func advisePullCopy(c *Cluster, f *Finding, _, node string) {
	const copied = "/var/lib/kubelet/config.json"
	if node == "" || len(c.Members) < 2 || slices.ContainsFunc(c.Members, func(n *Node) bool { return n.Name != node && pullRefused.MatchString(n.Reason) }) {
		return
	}
	for i := range c.Pods {
		if fault, is := c.faultOf(&c.Pods[i]); is && c.Pods[i].Spec.NodeName != node && strings.Contains(fault.state, "ImagePull") {
			return
		}
	}
	f.advise("No other node is seen to be refused, so its copy may be the fault. If that differs, restore it on %s, and delete any pod that waits for the image:", node)
	f.addLine(commandIndent + Command(c.nodetend("cat", "--cluster", "--node", node, copied)...) + " | " + Command("ssh", "core@"+node, "sudo", "cmp", "-", copied))
}

var directDial = regexp.MustCompile(`https://.*dial tcp (\d[\d.]+):443: `)

// adviseProxy is for a request to a public address that went past the cluster's proxy.
func adviseProxy(c *Cluster, f *Finding, message, node string) {
	m := directDial.FindStringSubmatch(message)
	if m == nil || !c.Proxied || strings.Contains(message, "proxyconnect") {
		return
	}
	if address, err := netip.ParseAddr(m[1]); err != nil || address.IsPrivate() || !address.IsGlobalUnicast() {
		return
	}
	f.advise("The cluster has a proxy, and this request did not use it: it went straight to %s. Unless noProxy has that host, the program lacks the proxy's settings.", m[1])
	if strings.Contains(message, "rpm-ostree") && node != "" {
		f.advise("Give rpm-ostreed.service a drop-in with EnvironmentFile=/etc/mco/proxy.env, and restart it:")
		f.run(OnHost(node, "systemctl", "cat", "rpm-ostreed.service")...)
	}
}

// adviseCloudSecret names the Secret that a Machine's controller reads.
func adviseCloudSecret(c *Cluster, f *Finding, _, _ string) {
	if m := c.machinesByName[f.Object]; m != nil {
		for _, ref := range snapshot.SecretsOf(refcheck.Object{Namespace: m.Namespace}, "", m.Spec.ProviderSpec) {
			if strings.Contains(ref.Field, "credentialsSecret") {
				f.advise("That is Secret %s/%s. Unless the cloud credential operator's mode is Manual, it is made from the cloud's Secret in kube-system.", ref.Namespace, ref.Name)
			}
		}
	}
}

// ownOutput matches the lines in which an operator misses what it has itself failed to make.
var ownOutput = regexp.MustCompile(`(?m)(missing required resources: \[?configmaps|RevisionControllerDegraded: configmaps? \S+ not found).*$`)

var unrequested = regexp.MustCompile(`'([\w+.-]+)' is not currently requested`)

func adviseUnrequested(_ *Cluster, f *Finding, message, node string) {
	if m := unrequested.FindStringSubmatch(message); m != nil && node != "" {
		f.run(OnHost(node, "rpm-ostree", "install", "--allow-inactive", m[1])...)
	}
}

func adviseNamedObjects(c *Cluster, f *Finding, message, _ string) {
	for _, m := range namedObject.FindAllStringSubmatch(ownOutput.ReplaceAllString(message, ""), 3) {
		f.runOnce(fmt.Sprintf("It names %s %s. Correct that, or restore it if it is gone:", m[1], m[2]),
			c.kubectl(), "get", strings.ToLower(m[1])+"s", "-A", "--field-selector", "metadata.name="+m[2])
	}
}

var (
	untolerated = regexp.MustCompile(`taint \{([^:}]+)`)
	// passingOrMaster are taints that a pod is right not to tolerate.
	passingOrMaster  = regexp.MustCompile(`^node(\.cloudprovider)?\.kubernetes\.io/|/(master|control-plane)$|^ToBeDeleted`)
	schedulerReasons = []struct{ mark, advice string }{
		{"Insufficient ", "The nodes that it may use have too little room. Add a node or a larger one, or lower what the pods there request."},
		{"Too many pods", "The nodes that it may use are at their maxPods. Add a node, or raise that."},
		{"anti-affinity", "It may not share a node with its peers. Add or free a node, or ask for fewer replicas."},
		{"free ports", "Its host port is taken on the nodes that it may use. Add a node, or ask for fewer replicas."},
		{"volume node affinity", "Its volume is in a zone or on a node where it cannot run. Bring a node back there, or give it a new volume."},
		{"PersistentVolumeClaim", "Its claim has no volume. The claim's events say why."},
		{"max volume count", "The nodes that it may use have as many volumes as they can take. Add a node."},
	}
	// placements say where the operators of the platform take their pods' selectors and tolerations from.
	placements = map[string]string{
		"openshift-ingress":        "spec.nodePlacement of its IngressController, in openshift-ingress-operator",
		"openshift-monitoring":     "ConfigMap cluster-monitoring-config",
		"openshift-image-registry": "configs.imageregistry.operator.openshift.io/cluster",
		"openshift-dns":            "spec.nodePlacement of dns.operator.openshift.io/default",
	}
)

// adviseScheduling answers each reason that the scheduler gives.
func adviseScheduling(c *Cluster, f *Finding, message, _ string) {
	message, _, _ = strings.Cut(message, "preemption:")
	before := f.Remedy
	where := cmp.Or(placements[cmp.Or(f.Object.Namespace, "openshift-"+f.Object.Name)], "its workload, or in the object that its operator makes that from")
	for _, m := range untolerated.FindAllStringSubmatch(message, maxEvidence) {
		if !passingOrMaster.MatchString(m[1]) {
			f.advise("It does not tolerate the taint %s. If it is meant for those nodes, add the toleration in %s.", m[1], where)
		}
	}
	for _, reason := range schedulerReasons {
		if strings.Contains(message, reason.mark) {
			f.advise("%s", reason.advice)
		}
	}
	switch {
	case f.Remedy != before:
	case strings.Contains(message, "were unschedulable") && slices.ContainsFunc(c.Members, c.cordonedForWork):
		f.advise("A node that it needs is cordoned for work that is under way, and must stay so. Add or label another node that suits it, widen its selector or affinity, or let that work end.")
	case strings.Contains(message, "were unschedulable") && strings.Contains(message, "selector"):
		f.advise("A node that it needs is cordoned, and the others lack the labels that it selects. Label another, widen its selector or affinity, or uncordon that node.")
	case strings.Contains(message, "were unschedulable"):
		f.advise("A node that it needs is cordoned. Uncordon that, or add one like it.")
	case strings.Contains(message, "selector"):
		f.advise("No node that takes pods has the labels that it selects. Label one, or correct the selector in %s, or the default one of its namespace or the Scheduler.", where)
	default:
		f.advise("Add a node that suits it, or ask for fewer replicas.")
	}
}

var unquotedValue = regexp.MustCompile(`"([\w./-]+)":(true|false|\d+)[,}]`)

// adviseUnquoted finds the MachineSet with the label that a decoder has stopped at.
func adviseUnquoted(c *Cluster, f *Finding, message, _ string) {
	for _, m := range unquotedValue.FindAllStringSubmatch(message, maxEvidence) {
		for i := range c.MachineSets {
			if set := &c.MachineSets[i]; set.Spec.Template.Spec.Labels[m[1]] == m[2] || set.Spec.Template.Labels[m[1]] == m[2] {
				f.advise("MachineSet %s has the label %s: %s. Put its value in quotes:", set.Name, m[1], m[2])
				c.adviseSetEdit(f, set.Namespace, set.Name)
				return
			}
		}
	}
}

// wellKnown are the addresses that every cluster has, by what is behind them.
var wellKnown = []struct {
	address *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`:22623\b`), "That is the config server, behind the API's internal name: see to that DNS record, and to port 22623 of its load balancer and the firewall."},
	{regexp.MustCompile(`\bapi-int\.`), "That is the API's internal name. The node must resolve it without the cluster's DNS, and its load balancer must lead to the control-plane nodes."},
	{regexp.MustCompile(`\b(172\.30|10\.96)\.0\.(1:443|10:53)\b.*(timeout|refused|no route)`), "That is a Service of the cluster itself, so look first at the network plugin's pod on that node, and at what the nodes' firewall lets through between them."},
	{regexp.MustCompile(`:10250\b`), "That is a kubelet's port: see that the node is up, and that the firewall lets the control plane reach it."},
}

func adviseAddress(c *Cluster, f *Finding, message, node string) {
	for _, known := range wellKnown {
		if known.address.MatchString(message) {
			f.advise("%s", known.advice)
			return
		}
	}
	adviseProxy(c, f, message, node)
}

var validity = regexp.MustCompile(`current time (\S+) is (before|after) ([\dTZ:+-]+)`)

func adviseValidity(c *Cluster, f *Finding, message, _ string) {
	m := validity.FindStringSubmatch(message)
	if m == nil {
		return
	}
	switch now, err := time.Parse(time.RFC3339, m[1]); {
	case m[2] == "before":
		f.advise("It is not valid before %s, so the client's clock is behind, or the issuer's is ahead. Renewing it does not help.", m[3])
	case err == nil && !c.TimeInferred && now.Sub(c.Time) > time.Hour:
		f.advise("The client takes the time for %s, so its clock is ahead.", m[1])
	default:
		f.advise("It ran out at %s: renew it on the server.", m[3])
	}
}

var namedWebhook = regexp.MustCompile(`webhook \\*"([^"\\]+)`)

// webhookIn gives the webhook that a message names, and its configuration if that was collected.
func (c *Cluster) webhookIn(message string) (hook snapshot.Webhook, configuration *snapshot.Conditioned) {
	m := namedWebhook.FindStringSubmatch(message)
	if m == nil {
		return hook, nil
	}
	for i := range c.Others {
		if at := slices.IndexFunc(c.Others[i].Webhooks, func(w snapshot.Webhook) bool { return w.Name == m[1] }); at >= 0 {
			return c.Others[i].Webhooks[at], &c.Others[i]
		}
	}
	return snapshot.Webhook{Name: m[1]}, nil
}

func adviseWebhook(c *Cluster, f *Finding, message, _ string) {
	hook, configuration := c.webhookIn(message)
	if configuration == nil {
		f.advise("To find the configuration and the Service of %s:", strings.TrimSpace("webhook "+hook.Name))
		f.run(c.kubectl(), "get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-o",
			"custom-columns=NAME:.metadata.name,WEBHOOKS:.webhooks[*].name,SERVICE:.webhooks[*].clientConfig.service.name")
		return
	}
	f.advise("Webhook %s is in %s %s:", hook.Name, configuration.Kind, configuration.Name)
	f.run(c.kubectl(), "describe", Object{Kind: configuration.Kind, Name: configuration.Name}.String())
	if service := hook.ClientConfig.Service; service.Name != "" {
		f.run(c.kubectl(), "-n", service.Namespace, "get", "pods,endpoints")
	}
}
