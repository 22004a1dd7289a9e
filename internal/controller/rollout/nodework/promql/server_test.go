package promql

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/test/testcluster/promtest"
)

const password = "correct-horse"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// checkWith checks a gate that passes wherever it gets in, with a Secret of these keys and values.
func checkWith(t *testing.T, address, want string, pairs ...string) {
	t.Helper()
	var secret *corev1.Secret
	if len(pairs) > 0 {
		secret = &corev1.Secret{Data: map[string][]byte{"url": []byte(address)}}
	}
	for i := 0; i < len(pairs); i += 2 {
		secret.Data[pairs[i]] = []byte(pairs[i+1])
	}
	err := Check(t.Context(), v1alpha1.PromQLGate{URL: address, Query: "vector(1)"}, secret, "n", time.Second)
	if wantOutcome(t, err, want); err != nil && strings.Contains(err.Error(), password) {
		t.Errorf("the message holds a credential: %v", err)
	}
}

// selfSigned gives a certificate for loopback that serves as server's, client's and authority's.
func selfSigned(t *testing.T) (certificate, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "test"
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func TestGateGetsInWithACAAClientCertificateAndAPassword(t *testing.T) {
	certificate, key := selfSigned(t)
	pair := filepath.Join(t.TempDir(), "pair.pem")
	must(t, os.WriteFile(pair, []byte(certificate+key), 0o600))
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(t, err)
	host := promtest.Start(t, promtest.Options{WebConfig: fmt.Sprintf(`
tls_server_config: {cert_file: %[1]q, key_file: %[1]q, client_ca_file: %[1]q, client_auth_type: RequireAndVerifyClientCert}
basic_auth_users: {nodetend: %q}`, pair, hash)})
	address, mutual := "https://"+host, []string{"ca.crt", certificate, "tls.crt", certificate, "tls.key", key}

	checkWith(t, address, "passes", append(mutual, "username", "nodetend", "password", password+"\n")...)
	checkWith(t, "https://nodetend:"+password+"@"+host, "passes", mutual...)
	checkWith(t, "https://nodetend:"+password+"@"+host, "waits: put its CA into ca.crt")
	checkWith(t, address, "waits: does not answer", "ca.crt", certificate, "username", "nodetend", "password", password)
	checkWith(t, address, "waits: 401", append(mutual, "username", "other", "password", password)...)
	checkWith(t, "http://"+host, "waits: check the url and its scheme")

	checkWith(t, address, "waits: has none of the keys", "bearer", password)
	checkWith(t, address, "waits: keep one", "token", password, "username", "nodetend")
	checkWith(t, address, "waits: no username", "password", password)
	checkWith(t, address, "waits: no PEM certificate", "ca.crt", password)
	checkWith(t, address, "waits: its key in tls.key", "tls.crt", certificate, "tls.key", password)
}

// Prometheus takes no tokens itself. A proxy in front of it does.
func TestTokenGoesToTheGatesServerAlone(t *testing.T) {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: promtest.Start(t, promtest.Options{})})
	var strayed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		strayed.Store(r.Header.Get("Authorization") != "")
		forward.ServeHTTP(w, r)
	}))
	defer elsewhere.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch given := r.Header.Get("Authorization"); {
		case given != "Bearer "+password:
			http.Error(w, fmt.Sprintf(`{"status": "error", "error": "no entry for %s"}`, given), http.StatusBadRequest)
		case strings.HasPrefix(r.URL.Path, "/moved"):
			http.Redirect(w, r, elsewhere.URL+"/api/v1/query", http.StatusTemporaryRedirect)
		default:
			forward.ServeHTTP(w, r)
		}
	}))
	defer proxy.Close()

	checkWith(t, proxy.URL, "passes", "token", password+"\n")
	checkWith(t, proxy.URL, "waits: no entry for Bearer (hidden)", "token", password+"-expired")
	if checkWith(t, proxy.URL+"/moved", "passes", "token", password); strayed.Load() {
		t.Error("the token followed a redirect to another server")
	}
}

func TestCredentialsGoOnlyWhereTheirSecretSays(t *testing.T) {
	var asked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Store(true)
		fmt.Fprint(w, `{"status": "success", "data": {"resultType": "scalar", "result": [1, "1"]}}`)
	}))
	defer server.Close()
	certificate, key := selfSigned(t)
	for _, credentials := range [][]string{{"token", password}, {"username", "u", "password", password}, {"tls.crt", certificate, "tls.key", key}} {
		checkWith(t, server.URL, "waits: add the key url", append(credentials, "url", "")...)
		for _, other := range []string{strings.Replace(server.URL, "http", "https", 1), server.URL[:len(server.URL)-1], server.URL + "/" + password} {
			checkWith(t, server.URL, "waits: is for another server", append(credentials, "url", other)...)
		}
	}
	if asked.Load() {
		t.Error("a server that the Secret does not name was asked")
	}
	checkWith(t, server.URL, "passes", "token", password, "url", server.URL+"/other\n"+server.URL+"/\n")
	checkWith(t, server.URL, "passes", "ca.crt", certificate, "url", "")
}

func TestAFailedLookupGivesTheSameVerdictEachTime(t *testing.T) {
	prometheus, err := connect("http://prometheus", nil)
	must(t, err)
	port := 40000
	prometheus.transport.Proxy = nil
	prometheus.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		port++
		return nil, &net.OpError{Op: "dial", Err: &net.DNSError{Name: "prometheus", Err: fmt.Sprintf("read udp 10.0.0.1:%d->10.96.0.10:53: connection refused", port)}}
	}
	_, first := prometheus.query(t.Context(), "up")
	_, second := prometheus.query(t.Context(), "up")
	if wantOutcome(t, first, "waits: connection refused"); fmt.Sprint(first) != fmt.Sprint(second) {
		t.Errorf("got %q, and then %q", first, second)
	}
}
