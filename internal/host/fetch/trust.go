package fetch

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path"
	"strings"

	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
)

// suseAnchors is the folder from which the SUSE family builds its bundle.
const suseAnchors = "/etc/pki/trust/anchors"

// bundles are where distributions keep all the authorities that they trust.
var bundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// registryFolders have a folder for each server, with the certificates that a container runtime uses for it.
var registryFolders = []string{"/etc/containerd/certs.d", "/etc/containers/certs.d", "/etc/docker/certs.d"}

// authorities adds to the system's pool, which Go reads only once in a process, what the host has at this moment.
func (j *job) authorities(server string) *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if text, err := os.ReadFile(os.Getenv("SSL_CERT_FILE")); err == nil {
		pool.AppendCertsFromPEM(text)
	}
	names := append([]string(nil), bundles...)
	for _, dir := range []string{hostpath.DebianAnchors, hostpath.RedHatAnchors, suseAnchors} {
		names = append(names, j.beneath(dir)...)
	}
	for _, name := range j.serverFiles(server) {
		if ext := path.Ext(name); ext == ".crt" || ext == ".pem" {
			names = append(names, name)
		}
	}
	for _, name := range append(names, j.rancherAuthorities(server)...) {
		for _, text := range j.versions(name) {
			pool.AppendCertsFromPEM(text)
		}
	}
	return pool
}

// clientCertificates are the pairs NAME.cert and NAME.key in a server's folder.
func (j *job) clientCertificates(server string) (pairs []tls.Certificate) {
	for _, name := range j.serverFiles(server) {
		stem, isCertificate := strings.CutSuffix(name, ".cert")
		if !isCertificate {
			continue
		}
		if certificates, keys := j.versions(name), j.versions(stem+".key"); len(certificates) > 0 && len(keys) > 0 {
			if pair, err := tls.X509KeyPair(certificates[0], keys[0]); err == nil {
				pairs = append(pairs, pair)
			}
		}
	}
	return pairs
}

func (j *job) serverFiles(server string) (names []string) {
	for _, dir := range registryFolders {
		names = append(names, j.beneath(path.Join(dir, server))...)
		// containerd also spells host:port as host_port_.
		if host, port, hasPort := strings.Cut(server, ":"); hasPort {
			names = append(names, j.beneath(path.Join(dir, host+"_"+port+"_"))...)
		}
	}
	return names
}
