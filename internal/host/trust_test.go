package host

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"testing"

	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

const debianCA, redHatCA = "/usr/local/share/ca-certificates/own.crt", "/etc/pki/ca-trust/source/anchors/own.crt"

func newAuthority(t tester) string {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	ca := &x509.Certificate{SerialNumber: big.NewInt(1), IsCA: true, BasicConstraintsValid: true}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, ca, ca, public, private))(t)}))
}

// newDebianNode runs containerd, and no other runtime.
func newDebianNode(t *testing.T) *machine {
	m := newNode(t)
	m.write("/usr/sbin/update-ca-certificates", "#!/bin/sh")
	m.write("/etc/ssl/certs/ca-certificates.crt", "")
	for _, unit := range []string{"crio", "k3s", "k3s-agent", "rke2-server", "rke2-agent", "k0sworker"} {
		m.system.down[unit+".service"] = true
	}
	return m
}

func TestACAThatTheHostWouldPassOverIsRefused(t *testing.T) {
	m, ca := newDebianNode(t), newAuthority(t)
	for _, name := range []string{redHatCA, "/usr/local/share/ca-certificates/own.pem"} {
		failsWith[*Refusal](t, m.tryApply(files("a", name, ca)), name, "reads only /usr/local/share/ca-certificates/*.crt")
	}
	der, _ := pem.Decode([]byte(ca))
	failsWith[*Refusal](t, m.tryApply(files("a", debianCA, string(der.Bytes))), debianCA, "in PEM")
	check(t, m.tryApply(files("for both families", redHatCA, ca, debianCA, ca)))
}

func TestACAIsInEffectOnceTheBundleAndTheRuntimeHaveIt(t *testing.T) {
	m, ca := newDebianNode(t), newAuthority(t)
	want := []string{"Restart " + disruption.CATrustUnit, "Restart containerd.service"}
	equal(t, "the actions", names(m.apply(files("a", debianCA, ca)).Done), want)
	hasWarning(t, must(m.NotInEffect(ctx, nil))(t), debianCA+": its CA is not in /etc/ssl/certs/ca-certificates.crt")
	equal(t, "what is not in effect, where it is exempt", must(m.NotInEffect(ctx, Exemptions{debianCA}))(t), nil)
	m.write("/etc/ssl/certs/ca-certificates.crt", newAuthority(t)+ca)
	equal(t, "what is not in effect", must(m.NotInEffect(ctx, nil))(t), nil)
	equal(t, "the actions when it is withdrawn", names(m.apply(files("b")).Done), want)
}
