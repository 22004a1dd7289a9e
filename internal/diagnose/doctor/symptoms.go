package doctor

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// speaker is a sort of object whose messages have symptoms of their own.
type speaker int

const (
	ofNode speaker = 1 << iota
	ofRender
	ofOperator
	// ofMachine is one that is being made, and ofCloud whatever else asks a cloud: a deletion, or an attach.
	ofMachine
	ofCloud
	ofAttach
	ofDeletion
	// ofKubelet is a node's conditions, events and journal.
	ofKubelet
	// ofLastResort is asked only for an error that has no cure otherwise.
	ofLastResort
	ofPrograms = ofNode | ofRender | ofOperator
	ofAnyone   = ofPrograms | ofMachine | ofCloud | ofKubelet
)

// symptom is a family of another program's messages, with what it means and its cure.
// A message that has none is a finding all the same. docs/doctor-errors.md has an example of each.
type symptom struct {
	name    string
	of      speaker
	pattern string
	advice  string
	// onHost are commands for an OpenShift node, and commands are oc's. Words are split at spaces.
	onHost, commands []string
	// inConfig means that the cure is to change a MachineConfig, or for a Machine its template.
	inConfig bool
	// vague means that it knows the step that failed, and not why. A related line may know better.
	vague bool
	// parts matches what a MachineConfig may supply that brings it about, though the message does not name it.
	parts string
	// more adds the part of the cure that depends on the message. The node may be empty.
	more func(c *Cluster, f *Finding, message, node string)
}

// suspectParts is nil where there is no symptom, or it suspects nothing. It is compiled late, to keep every verb's start quick.
func (s *symptom) suspectParts() *regexp.Regexp {
	if s == nil || s.parts == "" {
		return nil
	}
	return regexp.MustCompile(s.parts)
}

// symptoms has the underlying causes first, since a message wraps them in the step that failed.
var symptoms = slices.Concat(ownSymptoms, kubeletSymptoms, volumeSymptoms, groundSymptoms, nodeSymptoms, configSymptoms, operatorSymptoms, attachSymptoms, machineSymptoms, errorClasses)

var symptomPatterns = sync.OnceValue(func() (patterns []*regexp.Regexp) {
	for _, s := range symptoms {
		patterns = append(patterns, regexp.MustCompile(`(?i)`+s.pattern))
	}
	return patterns
})

type utterance struct {
	by      speaker
	message string
}

// symptomOf gives the first symptom that a message shows, or nil.
func (c *Cluster) symptomOf(by speaker, message string) *symptom {
	return c.symptoms.get(utterance{by, message}, func() *symptom {
		message = redact(message)
		for i, pattern := range symptomPatterns() {
			if symptoms[i].of&by != 0 && pattern.MatchString(message) {
				return &symptoms[i]
			}
		}
		return nil
	})
}

// adviseSymptom adds the cure of a message's symptom, if it has one. The node may be empty.
func (c *Cluster) adviseSymptom(f *Finding, by speaker, message, node string) *symptom {
	s, otherwise := c.symptomOf(by, message), ""
	if !c.ManagedByNodetend || by&(ofNode|ofRender) == 0 {
		f.errors = append(f.errors, message)
	}
	if stated := statedIn(message); stated != "" && !strings.Contains(f.Remedy, stated) {
		f.advise("The message itself gives a cure: %s.", stated)
		otherwise = "In general: "
	}
	if s == nil || c.ManagedByNodetend && s.of != ofAnyone && s.of&(ofMachine|ofCloud|ofAttach|ofDeletion|ofKubelet) == 0 { // nodetend's own messages carry their cures.
		return nil
	}
	f.Symptom, f.cured, f.basis = s.name, f.cured || !s.vague, utterance{by, message}
	f.advise("%s%s", otherwise, s.advice)
	c.adviseSteps(f, s, message, node)
	return s
}

func (c *Cluster) adviseSteps(f *Finding, s *symptom, message, node string) {
	if c.ManagedByNodetend {
		return
	}
	for _, command := range s.onHost {
		// A debug pod needs a kubelet that works.
		if n := c.Member(node); n != nil && n.Unhealthy == protocol.NotReady {
			f.run(append([]string{"ssh", "core@" + node, "sudo"}, strings.Fields(command)...)...)
		} else if node != "" {
			f.run(OnHost(node, strings.Fields(command)...)...)
		}
	}
	for _, command := range s.commands {
		f.run(strings.Fields(command)...)
	}
	if s.more != nil {
		s.more(c, f, redact(message), node)
	}
}

// ownSymptoms quote an underlying error, and have a better cure than its.
var ownSymptoms = []symptom{
	{name: "boot-full", of: ofNode, pattern: `(kernel|/boot|initramfs|bootloader).*no space left`,
		advice: "/boot is full, so the new OS could not be installed. Make room in /boot, most simply by removing the rollback deployment, which leaves the running one.",
		onHost: []string{"df -h /boot", "rpm-ostree cleanup --rollback"}},
	{name: "booted-image", of: ofNode, pattern: `parsing booted osImageURL|<not pivoted>`,
		advice: "The host does not run an OS image of the cluster: it never pivoted to one, or was rebased by hand. No MachineConfig is at fault. Rebase the host to the osImageURL of its rendered config, or install it again.",
		onHost: []string{"rpm-ostree status"}},
	{name: "root-unprepared", of: ofNode | ofKubelet, pattern: `(ostree-prepare-root|composefs|sysroot\.mount|initrd-switch-root)\S*: .*fail`,
		advice: "The host stops in its initramfs, where it cannot set up the root of its OS. Most often it was installed from an image too old for the OS that it now boots; otherwise suspect its disk, or its root= and ostree= arguments."},
	{name: "pull-secret-garbled", of: ofNode, pattern: `(--registry-config|kubelet/config\.json\\*"?): .*(unmarshal|invalid character|illegal base64|unexpected end of JSON)`,
		advice:   "The node cannot parse /var/lib/kubelet/config.json, its copy of the cluster's pull secret; later errors may only follow from that. Correct the Secret, in which each auth must be the base64 of user:password. Then put the same into that file on each node that is stuck.",
		commands: []string{"oc -n openshift-config extract secret/pull-secret", "oc -n openshift-config set data secret/pull-secret --from-file=.dockerconfigjson"}},
	{name: "templates-absent", of: ofPrograms, pattern: `/etc/mcc/templates/\S+ no such file`,
		advice: "The controller looks in its own image for templates that it lacks, as for a custom pool. That is most likely a bug of the release: upgrade to one that has the fix."},
	{name: "inotify", of: ofAnyone, pattern: `inotify.*no space left|inotify watch limit|watch(er|ing)?\b[^:]*: no space left`,
		advice: "The node is out of inotify watches; no disk is full. Raise fs.inotify.max_user_watches, and restart the program.", onHost: []string{"sysctl fs.inotify"}},
	{name: "kernel-limit", of: ofAnyone, pattern: `(mkdir /sys/fs/cgroup|session key|keyring).*(no space left|quota exceeded|cannot allocate)`,
		advice: "The kernel is out of cgroups or of keys; no disk is full. Drain and reboot the node, and find what leaks them."},
	{name: "etcd-full", of: ofAnyone, pattern: `database space exceeded|alarm:NOSPACE`,
		advice: "etcd has reached its quota, and takes no writes. Delete the objects that fill it, then compact and defragment each member, and disarm the alarm."},
	{name: "etcd-slow", of: ofAnyone, pattern: `wal: sync duration|slow fdatasync|(failed to send out|sending) heartbeat on time|leader change increase`,
		advice: "etcd is slow, and loses its leader. The usual cause is the control-plane nodes' disks, whose fdatasync should take under 10 ms: give them faster ones. Otherwise it is the network between them. Restarting its clients does not help."},
	{name: "etcd-corrupt", of: ofOperator, pattern: `walpb: crc mismatch|wal: (crc mismatch|max entry size|file not found)|read wal error|snap: crc|recover v3 backend|tocommit\(\d+\) is out of range|alarm:CORRUPT|freepages: failed`,
		advice: "That etcd member's data is damaged, and no restart mends it. While the others have a quorum, take a backup, and follow the procedure for replacing an unhealthy member: remove it, move its data folder aside, and let it join afresh."},
	{name: "connection-dead", of: ofKubelet, pattern: `(write|read) tcp \S+ use of closed network connection`,
		advice: "The kubelet keeps using a connection to the API server that has been closed. Restart it, which opens a new one; then see why the load balancer drops connections.", onHost: []string{"systemctl restart kubelet"}},
	{name: "object-undecodable", of: ofOperator | ofMachine | ofCloud, pattern: `failed to list .*(error found in #|cannot unmarshal)`,
		advice: "One object of that kind has a value of the wrong type, so the controller can read none of them. Correct the field that the message quotes, or delete that object.", more: adviseUnquoted},
	{name: "mirrors-conflict", of: ofPrograms, pattern: `conflicting mirrorSourcePolicy`,
		advice: "Two mirror objects give that source different policies; an ImageContentSourcePolicy always allows the source. Make them agree, or delete the one that the other replaces.", commands: []string{"oc get imagedigestmirrorsets,imagetagmirrorsets,imagecontentsourcepolicies -o yaml"}},
	{name: "node-address", of: ofOperator, pattern: `node/\S+ missing (Internal|External)(DNS|IP)|no (InternalIP|internal IP) (address )?(found )?for node`,
		advice: "The Node lacks an address of that type in its status, and what else the operator misses follows from that. The kubelet or the cloud provider sets it: see to the host's name and DNS record, and the provider's settings.", commands: []string{"oc get nodes -o custom-columns=NAME:.metadata.name,ADDRESSES:.status.addresses"}},
	{name: "ssh-refused", of: ofOperator | ofMachine | ofCloud, pattern: `ssh: unable to authenticate`,
		advice: "The machine does not take the program's SSH key. Make the private key in its Secret match the public key in the machine's user data or image, and see that the user's name is right."},
	{name: "lease-lost", of: ofOperator, pattern: `leader ?election lost`,
		advice: "It ends because it could not renew its lease in time. The cause is the API server, etcd or the way to them, and seldom the program itself.", vague: true},
	{name: "repositories", of: ofNode, pattern: `Updating rpm-md repo|repomd\.xml|download metadata for repo|GPG key.*(repo|import)`,
		advice: "rpm-ostree asks a package repository that fails. If it is not one that you need, set enabled=0 in its file; otherwise make it reachable, through the proxy too.",
		onHost: []string{"grep -rl enabled=1 /etc/yum.repos.d"}, parts: `^/etc/yum.repos.d/`},
	{name: "proxy-refuses", of: ofAnyone, pattern: `Proxy Authentication Required|returned HTTP 407|proxyconnect.*(Forbidden|first record does not look)`,
		advice: "The proxy refuses the request. Correct its address, scheme or credentials in the cluster's proxy settings, or put the host in noProxy.", commands: []string{"oc edit proxy.config.openshift.io/cluster"}},
	{name: "kubelet-unhealthy", of: ofNode, pattern: `kubelet health check has failed`,
		advice: "The kubelet does not answer its health check. Its journal says why.", onHost: []string{"journalctl -b -u kubelet --lines=100"}},
	{name: "machine-refused", of: ofMachine | ofCloud, pattern: `admission webhook \S+\.machine\.openshift\.io\S* denied`,
		advice: "The Machine API's own webhook finds the object invalid. Correct the field that it names, and leave the webhook in place."},
	{name: "container-storage", of: ofAnyone, pattern: `layer not known|creating read-write layer.*no such file|containers/storage/overlay/l\b.*(no such file|invalid argument)`,
		advice: "The node's container storage is damaged, as it may be after a loss of power. Drain the node, stop its kubelet and runtime, clear that storage (crio wipe -f), and reboot it. Its images are pulled again."},
	{name: "webhook-broken", of: ofAnyone, pattern: `admission webhook .* denied.*(no kind .* is registered|decod(e|ing)\b|unmarshal|panic|nil pointer|internal error|deadline exceeded|dial tcp|x509)`,
		advice: "An admission webhook refuses the request with an error of its own, and not by a rule. Upgrade or mend the program behind it, or remove its configuration if you can do without it.", more: adviseWebhook},
	{name: "webhook-denies", of: ofAnyone, pattern: `admission webhook .* denied`,
		advice: "An admission webhook refuses the request. If it names a condition, meet that or have its owner make an exception; do not remove it. If it only reports an error, mend or upgrade the program behind it.", more: adviseWebhook},
	{name: "namespace-ending", of: ofAnyone, pattern: `namespace \S+ because it is being terminated`,
		advice: "The namespace is being deleted, and takes nothing new, not even an eviction. Its conditions say what it waits for: cure that, or delete its pods by hand."},
	{name: "discovery", of: ofAnyone, pattern: `no matches for kind|find RESTMapping|retrieve the complete list of server APIs|stale GroupVersion`,
		advice:   "The program does not find an API that it needs. Restore that CRD or APIService if it is missing or unavailable. If it is there, restart the program's pod, which reads the list afresh.",
		commands: []string{"oc get apiservices"}},
	{name: "cloud-untrusted", of: ofMachine | ofCloud, pattern: `signed by unknown authority`,
		advice: "The cloud's endpoint, or a proxy before it, has a certificate from a CA that the cluster does not trust. Add that CA to the cloud provider's config (ca-bundle.pem), or to the proxy's trustedCA."},
	{name: "unknown-field", of: ofPrograms, pattern: `unknown field|field \S+ not found in type`, more: adviseUnknownField,
		advice: "What the program reads has a field that this release does not know. Remove or correct that field, or take a release that accepts it."},
	{name: "unknown-flag", of: ofOperator, pattern: `flag provided but not defined|unknown (shorthand )?flag|unknown command|unrecognized (option|arguments)`,
		advice: "The program is started with a flag that it does not have, so its image and its arguments are of different versions. Take the flag out where its workload is made, or use the image of the same release."},
	{name: "cpu-unfit", of: ofAnyone, pattern: `CPU does not support x86-64|exec format error|illegal instruction`,
		advice: "The program was not built for this CPU. Give a virtual machine a newer CPU model (x86-64-v2 at least), or use an image for the node's architecture."},
	{name: "webhook", of: ofAnyone, pattern: `failed calling webhook`,
		advice: "An admission webhook fails. Mend the service behind it, or remove its configuration if it is a leftover.", more: adviseWebhook},
}

// groundSymptoms are faults of the disk, the network and registries, which any program may meet.
var groundSymptoms = []symptom{
	{name: "disk-full", of: ofAnyone, pattern: `no space left|min-free-space|disk quota exceeded`,
		advice: "A disk is full. Make room on it: unused images and old logs are the usual bulk.", onHost: []string{"df -h /sysroot /var /boot /run"}},
	{name: "read-only", of: ofNode, pattern: `read-only file ?system`, inConfig: true,
		advice: "The path is on a read-only file system. Only /etc and /var, with /usr/local and /opt, can be written: move it there. If it is there already, the disk has failed."},
	{name: "immutable", of: ofNode, pattern: `\b(open|rename|remove|unlink|chmod|l?chown|mkdir|symlink)(at|ing)? .*(operation not permitted|resource busy)`,
		advice: "The node does not let the path be replaced. Look for an immutable flag on it or on its folder (lsattr, chattr -i), or a mount over it."},
	{name: "path-denied", of: ofPrograms, pattern: `\b(open|l?stat|read|rename|remove|unlink|chmod|l?chown|mkdir|symlink|exec)(at|ing)? .*/.*permission denied`,
		advice: "The program may not use that path. Compare the mode, the owner and the SELinux label of the file and its folders with a healthy node's (ls -ldZ), and put them back (chmod, restorecon). Even a tool that root starts may run as another user."},
	{name: "disk-failing", of: ofAnyone, pattern: `input/output error|structure needs cleaning|corrupted (file|metadata) object`,
		advice: "The disk or its file system is damaged. Read the kernel's log, and replace the node if the errors are the hardware's.", onHost: []string{"journalctl -k -p err --lines=50"}},
	{name: "certificate-untrusted", of: ofAnyone, pattern: `signed by unknown authority|unable to get local issuer`,
		advice:   "The server's certificate is from a CA that the cluster does not trust. Add that CA to the trusted bundle: a registry's to additionalTrustedCA, a proxy's to trustedCA.",
		commands: []string{"oc get image.config.openshift.io/cluster proxy.config.openshift.io/cluster -o yaml"}},
	{name: "certificate-expired", of: ofAnyone, pattern: `certificate has expired|not yet valid`,
		advice: "A certificate has expired, or a clock is wrong. Compare the times in the message, and renew the certificate or set the clock.", more: adviseValidity},
	{name: "certificate-name", of: ofAnyone, pattern: `certificate is (not )?valid for|legacy Common Name|doesn't contain any IP SANs`,
		advice: "The server's certificate is not for the name that was asked for. Issue it again with that name as a SAN, or correct the name."},
	{name: "pull-denied", of: ofNode | ofRender | ofOperator, pattern: pullRefused.String(),
		advice:   "The registry refuses the credentials. See that the cluster's pull secret has a valid entry for it; a node reads its copy in /var/lib/kubelet/config.json.",
		commands: []string{"oc -n openshift-config describe secret/pull-secret"}, more: advisePullCopy},
	{name: "image-name", of: ofAnyone, pattern: `invalid reference format|InvalidImageName|invalid image name`,
		advice: "An image's name is not valid. Correct it, or take it out, in the object that has that very name; for the OS that may be osImageURL of a MachineConfig."},
	{name: "image-short-name", of: ofAnyone, pattern: `short-name .*(did not resolve|resolution enforced)|short name mode is enforcing`,
		advice: "The image is named without its registry. Give its full name."},
	{name: "image-absent", of: ofAnyone, pattern: `manifest unknown|name unknown|blob unknown|no image found in (manifest|image)`,
		advice: "The registry does not have that image, or not for this architecture. Correct its name, or copy it to the mirror."},
	{name: "image-rejected", of: ofAnyone, pattern: `rejected by policy|image rejected|signature was required|registry \S+ is blocked|policy.json specifies`,
		advice: "The node's own image policy forbids the image. Allow its registry in the cluster's registrySources, or sign the image.", parts: `^/etc/containers/policy.json`,
		commands: []string{"oc get image.config.openshift.io/cluster -o yaml"}},
	{name: "image-garbled", of: ofPrograms, pattern: `digest did not match|does not match expected digest|(reading|writing|storing|copying) blob.*unexpected EOF`,
		advice: "A layer of the image arrives cut short or changed. Look at what lies between: a proxy that scans or limits downloads, or a mirror with a bad copy, which must be mirrored again."},
	{name: "registry-plain", of: ofAnyone, pattern: `HTTP response to HTTPS client`,
		advice: "The server speaks plain HTTP. Give it a certificate, or, for a registry, list it in the cluster's insecureRegistries."},
	{name: "server-failing", of: ofAnyone, pattern: `unexpected HTTP status:? 5\d\d|invalid status code from registry 5|\b50[234] (Bad Gateway|Service Unavailable|Gateway Time)`,
		advice: "The server, or a proxy before it, answers with an error of its own. Mend that, or wait for it: nothing on the node is at fault."},
	{name: "rate-limited", of: ofAnyone, pattern: `toomanyrequests|too many requests|RequestLimitExceeded|rate ?limit ?exceeded`,
		advice: "The server limits the rate of requests. It clears by itself unless another client uses the allowance up."},
	{name: "clock", of: ofAnyone, pattern: `clock (skew|drift|difference)|RequestTimeTooSkewed|Signature (expired|not yet current)|token used before issued|RequestExpired`,
		advice: "A clock is wrong. See that the node reaches its time servers, and set its clock.", onHost: []string{"chronyc tracking"}},
	{name: "dns", of: ofAnyone, pattern: `no such host|server misbehaving|lookup \S+ on \S+|could not resolve host|failure in name resolution`,
		advice: "The name does not resolve. Correct the DNS record, or the resolver that the node uses.", onHost: []string{"cat /etc/resolv.conf"}, more: adviseAddress},
	{name: "port-taken", of: ofAnyone, pattern: `address already in use`,
		advice: "Another program on the node holds its port. Find it, and stop it or move it to another port.", onHost: []string{"ss -tlnp"}},
	{name: "service-down", of: ofOperator, vague: true, pattern: `dial tcp (172\.30\.(0\.([2-9]|\d\d)|[1-9])|127\.0\.0\.1|\[::1\])\S*: connect: connection refused|no endpoints available for service`,
		advice: "Nothing listens behind that address of the cluster's own. See why the pods that should serve it do not run, or are not ready."},
	{name: "unreachable", of: ofAnyone, pattern: `i/o timeout|connection refused|connection reset|no route to host|network is unreachable|proxyconnect|TLS handshake timeout|connection timed out`,
		advice: "The address in the message cannot be reached. See that it is up, and that the firewall and the cluster's proxy settings (noProxy too) let the request through.", more: adviseAddress},
	{name: "connections-full", of: ofAnyone, pattern: `nf_conntrack: table full|neighbou?r table overflow`,
		advice: "A table of the kernel's network stack is full, so it drops packets. Raise its limit with a sysctl, and find what fills it."},
	{name: "out-of-memory", of: ofAnyone, pattern: `OOMKilled|cannot allocate memory|out of memory`,
		advice: "It ran out of memory. Give the node or the container more, or find what uses it up. If that came only once, starting it again may be enough."},
	{name: "files-exhausted", of: ofAnyone, pattern: `too many open files`,
		advice: "The node is out of file descriptors or inotify instances. Find the process that holds them, or raise fs.inotify.max_user_instances."},
	{name: "module-absent", of: ofOperator | ofKubelet, pattern: `module \S+ not found in directory|can't initialize ip6?tables table|could not insert (module|')`,
		advice: "The node's kernel lacks a module that the program needs, or has not loaded it. Load it at boot, build it for this kernel, or take a version of the program that does without it.", onHost: []string{"uname -r", "lsmod"}},
	{name: "field-immutable", of: ofOperator, pattern: `field is immutable`,
		advice: "An object that is there differs in a field that cannot be changed. Keep a copy of the object that the message names, and, if it holds no data, delete it: its operator makes it again."},
	{name: "namespace-quota", of: ofAnyone, pattern: `is forbidden: (exceeded|failed) quota`,
		advice: "A ResourceQuota refuses it. Raise that quota, or take the namespace out of it.", commands: []string{"oc get resourcequotas,clusterresourcequotas -A"}},
	{name: "scc", of: ofAnyone, pattern: `unable to validate against any security context constraint`,
		advice: "No SecurityContextConstraints admits the pod. Let its service account use the one that it needs (oc adm policy add-scc-to-user). For a pod of the platform, restore a default one that was changed, its role binding, or its namespace's openshift.io/run-level label."},
	{name: "rbac", of: ofAnyone, pattern: `is forbidden: User \S+ cannot `,
		advice: "That account lacks a permission. Grant it the verb on the resource that the message names, with a role and a binding, or restore the ones that it had."},
	{name: "forbidden", of: ofAnyone, pattern: `is forbidden: |security context constraint`,
		advice: "The API server refuses it. Restore the role, the quota or the SecurityContextConstraints that the message names; a changed default one is the usual cause."},
}
