// Package anchors knows from which files a distribution takes its certificate authorities, and which it passes over.
package anchors

import (
	"crypto/x509"
	"encoding/pem"
	"path"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
)

// Store is how a family of distributions builds its bundle.
type Store struct {
	Program, Bundle string
	ReadsDER        bool
	folder, suffix  string
}

var (
	redHat = Store{"/usr/bin/update-ca-trust", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", true, hostpath.RedHatAnchors, ""}
	debian = Store{"/usr/sbin/update-ca-certificates", "/etc/ssl/certs/ca-certificates.crt", false, hostpath.DebianAnchors, ".crt"}
)

// Stores lists them all. A host has the first whose program it has.
func Stores() []Store { return []Store{redHat, debian} }

// StoreOf takes a host's ID and ID_LIKE.
func StoreOf(os []string) (store Store, known bool) {
	switch {
	case slices.Contains(os, "debian"):
		return debian, true
	case slices.Contains(os, "rhel"), slices.Contains(os, "fedora"):
		return redHat, true
	}
	return Store{}, false
}

// Reads reports whether the store's program looks at a path.
func (s Store) Reads(name string) bool {
	return hostpath.Within(name, s.folder) && strings.HasSuffix(name, s.suffix)
}

// Rule says in words which files it reads.
func (s Store) Rule() string {
	rule := path.Base(s.Program) + " reads only " + s.folder + "/*" + s.suffix
	if !s.ReadsDER {
		rule += " in PEM"
	}
	return rule
}

// Certificates gives the bytes of each in a PEM file.
func Certificates(text []byte) (all []string) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			all = append(all, string(block.Bytes))
		}
	}
	return all
}

// SignsServers reports whether a certificate is that of an authority for servers.
func SignsServers(der string) bool {
	c, err := x509.ParseCertificate([]byte(der))
	return err == nil && c.IsCA && (len(c.ExtKeyUsage) == 0 || slices.Contains(c.ExtKeyUsage, x509.ExtKeyUsageServerAuth))
}
