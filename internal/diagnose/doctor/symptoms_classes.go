package doctor

import (
	"cmp"
	"regexp"
	"strings"
)

// errorClasses are what errors of any program have in common. They say less than a symptom, and so are asked last.
// A vague one is asked only for a finding that has no symptom at all.
var errorClasses = []symptom{
	{name: "panic", of: ofLastResort, pattern: `panic: |observed a panic|runtime error: |nil pointer dereference|SIGSEGV|segfault|dumped core|fatal error: concurrent|Traceback \(most recent`,
		advice: "The program crashes, which is a bug in it: look for a release that has the fix. Meanwhile, the function that it crashed in and the lines before tell what it did not expect: correct or restore that input."},
	{name: "template-unfilled", of: ofLastResort, pattern: `(\{\{ ?\.[\w.]+ ?\}\}|\$\{\w+\}).*(no such file|not found|invalid)`,
		advice: "A value still has a template's placeholder in it, so the fault is in the config of the program that reports it, and not on the node. Find that text in its ConfigMap, its StorageClass or its chart's values, and fill it in or take the setting out."},
	{name: "library-mismatch", of: ofLastResort, pattern: `GLIBC_[\d.]+' not found|error while loading shared libraries|undefined symbol`,
		advice: "The program was built for another OS than the one that it runs on. Bring the host's OS or boot image and the program to the same release."},
	{name: "pod-security", of: ofLastResort, pattern: `violates PodSecurity`,
		advice: "The namespace's pod security level refuses the pod. Restore its pod-security.kubernetes.io labels, or make the pod fit that level."},
	{name: "access-denied", of: ofLastResort, pattern: `permission denied|operation not permitted`,
		advice: "The program is denied access. Compare the owner, the mode and the SELinux label of the path (ls -ldZ), and the user and privileges that the program runs with, with those on a healthy node. Put back what differs (chown, restorecon), and start it again."},
	{name: "path-read-only", of: ofLastResort, pattern: `read-only file ?system`,
		advice: "It writes to a file system that is read-only. If that is by design, as /usr is, give it a path under /etc or /var. Otherwise the kernel has given up on the disk: read its log."},
	{name: "token-refused", of: ofLastResort, pattern: `\bUnauthorized\b|provide credentials|token (has |is )?expired|invalid bearer token|\b401\b.{0,20}auth`,
		advice: "The server does not take its token or its password, which may have run out or been rotated. Renew the Secret that holds it, or restart the pod so that it gets a new token; see that the clock is right too."},
	{name: "tls-mismatch", of: ofLastResort, pattern: `tls: (handshake failure|protocol version|no cipher|bad certificate|private key does not match|failed to find any PEM)|x509: `,
		advice: "The two sides do not agree on TLS. Check the certificate with its key and its CA, and the versions and ciphers that each side allows."},
	{name: "object-invalid", of: ofLastResort, pattern: `" is invalid: `,
		advice: "The API server refuses the object as invalid, and names the field. Correct the setting that it is made from, or clear a stale value that the stored object still has in that field."},
	{name: "unparsable", of: ofLastResort, pattern: `yaml: |toml: |invalid character|cannot unmarshal|unexpected end of JSON|((failed|unable) to (parse|decode|unmarshal)|error (parsing|decoding))[^:]{0,80}(file|conf|json|yaml)|syntax error|unknown key|mixing sysregistry|invalid policy in|illegal base64`,
		advice: "It cannot parse a file or an object that it reads. Correct that where it comes from. One that the program wrote itself may have been cut short: move it aside, and start the program again. If it is sound, the reader is too old for it."},
	{name: "value-empty", of: ofLastResort, pattern: ` --?\w+[ =]<nil>|must (be (specified|set|provided)|not be empty)|(cannot|can't|may not) be empty|is required\b|is not set\b|unbound variable`,
		advice: "A value that it needs is empty. Find the object or the setting that it was handling, by the names, ports and addresses in the message, and complete or remove that."},
	{name: "interface-absent", of: ofLastResort, pattern: `link not found|no such (network )?(interface|device)|(find|get) (a )?(suitable |default )?interface|(no|find|get) default route|cannot assign requested address|cannot find device`,
		advice: "It does not find a network interface, an address, a route or a device. Compare the name or the address that it is given with what the machine has: names can change with the OS or the hardware."},
	{name: "disk-locked", of: ofLastResort, pattern: `clevis|\btang\b|no key available with this passphrase|cryptsetup.*fail`,
		advice: "An encrypted disk is not unlocked. See that its key server is reached, at boot too, and that the TPM or the Secret still has the key that it was made with. Do not format it."},
	{name: "kernel-crash", of: ofLastResort, pattern: `kernel panic|kernel BUG|\bOops: |general protection fault`,
		advice: "The kernel crashes. If it is new, boot the previous one and hold the update back until a release has the fix. Otherwise suspect a third-party module or the hardware."},
	{name: "os-unrunnable", of: ofLastResort, pattern: `Sanity-checking final rootfs|bwrap\(/usr/bin/true\)`,
		advice: "Not even the simplest program of the new OS runs on this machine. See first that its CPU is new enough for that OS (x86-64-v2 at least; a virtual machine may need another CPU model). Otherwise remove what was layered or overridden by hand, or move to a release whose image works. Clear the failed deployment (rpm-ostree cleanup --pending); the force file does not help."},
	{name: "os-script", of: ofLastResort, pattern: `Running %(post|pre)|bwrap\(|dracut.*(fail|error)`,
		advice: "A package's script or the making of the initramfs fails while the new OS is put together. The journal of rpm-ostreed has its output. Remove the layered package or the dracut setting that it names, or take a release that has the fix."},
	{name: "cloud-credentials", of: ofLastResort, pattern: `NoCredentialProviders|AuthFailure|AADSTS|invalid_(grant|client)|incorrect user name or password|UnauthorizedOperation|AuthorizationFailed`,
		advice: "The cloud does not take the program's credentials, or they lack a permission. Renew them or grant it, in the Secret, the cloud config or the instance's role that the program uses."},
	{name: "api-unavailable", of: ofLastResort, pattern: `currently unable to handle the request|conversion webhook for`,
		advice: "The API server passes that kind on to another server, which does not answer. Find the APIService that is not Available, or the conversion webhook of that CRD, and mend its pods."},
	{name: "storage-unwell", of: ofLastResort, pattern: `not ready for workloads|\bfaulted\b|insufficient replicas|no mds server|cluster is laggy|out of space|no (healthy|available) replica`,
		advice: "The storage system itself cannot serve the volume; the node is not at fault. See to its health, its free space and the volume's replicas there. Delete no replica and no claim meanwhile."},
	{name: "mount-failed", of: ofLastResort, pattern: `failed to mount|waiting for device|emergency mode`,
		advice: "A file system does not mount. See that its device is there under that name, and is sound. Correct its mount unit or its line in fstab, with nofail if the node can do without it."},
	{name: "script-failed", of: ofLastResort, pattern: `script \S+ (exited|failed)|\.sh: line \d+`,
		advice: "A script fails. Run it by hand on the node to see why. After an OS update, check its SELinux label and its mode (restorecon), and that the programs which it calls are still there. Then restart what runs it."},
	{name: "versions-unfit", of: ofLastResort, pattern: `incompatible|version mismatch|(unsupported|minimum|requires) \w* ?version|too (old|new)|unknown service \w+\.v\d|\bUnimplemented\b`,
		advice: "Two parts are of versions that do not go together. Compare them with what each supports, and upgrade the older one, or go back to the version that worked."},
	{name: "state-damaged", of: ofLastResort, pattern: `corrupt|checksum (mismatch|error)|bad magic|invalid checksum`,
		advice: "Data that it keeps is damaged. Keep a copy. If it is a cache or can be fetched again, move it aside and restart the program; otherwise restore it from a backup or a healthy peer."},
	{name: "object-exists", of: ofLastResort, vague: true, pattern: `already exists|file exists|duplicate `,
		advice: "What it makes is there already, left from an earlier attempt or made by another program. See whose that is, and remove or rename it only if nothing uses it."},
	{name: "file-absent", of: ofLastResort, vague: true, pattern: `no such file or directory|executable file not found|command not found`,
		advice: "A file or a program that it needs is not there. Find what makes that path on a healthy node (a unit, another container, a package or a config), and see why that has not done so here."},
	{name: "object-absent", of: ofLastResort, vague: true, pattern: `[a-z] \\*"[\w.:-]+\\*" not found|could not find the requested resource`,
		advice: "An object that it needs does not exist. Restore it, or correct the name where it is referred to. If another program is to make it, see why that has not."},
	{name: "not-supported", of: ofLastResort, vague: true, pattern: `not supported|unsupported|not allowed|invalid (value|argument)`,
		advice: "It refuses a value or a feature. Correct the setting that the message names, or take a version that supports it."},
	{name: "limit-exceeded", of: ofLastResort, vague: true, pattern: `\bexceeds\b|is limited to|too (small|large|long)|ResourceExhausted`,
		advice: "A size or a count is outside a limit. Change the value that the message names, or raise that limit."},
	{name: "no-answer", of: ofLastResort, vague: true, pattern: `deadline exceeded|Client\.Timeout|request timed out`,
		advice: "What it calls does not answer in time. See that the server is up and not overloaded, and that no firewall, proxy or wrong MTU lies on the way."},
}

// unregistered is what every kubelet says while it is cut off, whatever the cause.
var unregistered = regexp.MustCompile(`nodes? \\*"[^"]+" not found`)

// adviseClass gives a finding that has no cure that of its errors' class.
func (c *Cluster) adviseClass(f *Finding) {
	said := unregistered.ReplaceAllString(strings.Join(f.errors, "\n"), "")
	if f.cured || said == "" || f.Symptom == "provider-spec" { // A cloud has its own meanings for those words.
		return
	}
	s := c.symptomOf(ofLastResort, said)
	if s == nil || s.vague && f.Symptom != "" {
		return
	}
	f.adviseFirst(func() { f.advise("If the error means what it usually does: %s", s.advice) })
	f.Symptom = cmp.Or(f.Symptom, s.name)
}
