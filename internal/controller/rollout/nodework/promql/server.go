package promql

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const (
	answerLimit  = 4 << 20
	queryTimeout = 10 * time.Second
	// addressesKey is the key of a Secret that lists where its credentials may go.
	addressesKey = "url"
)

// server is one Prometheus, and the way in to it.
type server struct {
	api       promv1.API
	host      string
	transport *http.Transport

	token, username, password string
}

// connect makes no request. The secret is nil for a gate that names none.
func connect(address string, secret *corev1.Secret) (*server, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("its url does not parse")
	}
	s := &server{host: parsed.Host, transport: http.DefaultTransport.(*http.Transport).Clone()}
	if secret != nil {
		if err := cmp.Or(s.readSecret(secret.Data), s.checkAddress(secret.Data, address)); err != nil {
			return nil, fmt.Errorf("its Secret %s/%s %w", secret.Namespace, secret.Name, err)
		}
	}
	client, err := api.NewClient(api.Config{Address: address, RoundTripper: s})
	if err != nil {
		return nil, errors.New("its url does not parse")
	}
	s.api = promv1.NewAPI(client)
	return s, nil
}

// readSecret takes the keys of Kubernetes's own types of Secret. Its errors hold nothing of the values.
func (s *server) readSecret(data map[string][]byte) error {
	// A value that came from a file or from echo ends in a newline, which is no part of it.
	text := func(key string) string { return strings.TrimRight(string(data[key]), "\r\n") }
	s.token, s.username, s.password = text(corev1.ServiceAccountTokenKey), text(corev1.BasicAuthUsernameKey), text(corev1.BasicAuthPasswordKey)
	authority, certificate, key := data[corev1.ServiceAccountRootCAKey], data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]
	switch {
	case len(s.token)+len(s.username)+len(s.password)+len(authority)+len(certificate)+len(key) == 0:
		return errors.New("has none of the keys token, username, password, tls.crt, tls.key and ca.crt")
	case s.token != "" && s.username+s.password != "":
		return errors.New("has both a token and a username or password; keep one")
	case s.username == "" && s.password != "":
		return errors.New("has a password and no username")
	case strings.ContainsAny(s.token, "\r\n"):
		return errors.New("has a token of more than one line")
	}
	config := &tls.Config{}
	if len(authority) > 0 {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authority) {
			return errors.New("has no PEM certificate in ca.crt")
		}
	}
	if len(certificate)+len(key) > 0 {
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return errors.New("needs a PEM certificate in tls.crt, and its key in tls.key")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	s.transport.TLSClientConfig = config
	return nil
}

// checkAddress lets the Secret say where its credentials go, or whoever may edit a policy could have any Secret of
// the namespace sent to a server of theirs. The errors do not show the Secret's URLs, which may be secret too.
func (s *server) checkAddress(data map[string][]byte, address string) error {
	allowed := strings.Fields(string(data[addressesKey]))
	switch {
	case s.token == "" && s.username == "" && len(data[corev1.TLSPrivateKeyKey]) == 0:
		return nil
	case len(allowed) == 0:
		return errors.New("does not say where its credentials may go; if they are for this gate, add the key url to it, with the gate's url")
	case !slices.ContainsFunc(allowed, func(a string) bool { return strings.TrimRight(a, "/") == strings.TrimRight(address, "/") }):
		return errors.New("is for another server: its key url does not have the gate's url; correct one of the two")
	}
	return nil
}

// RoundTrip adds the credentials, but not where a redirect leads to another server or out of TLS.
func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	first := request
	for first.Response != nil {
		first = first.Response.Request
	}
	if request.URL.Host == s.host && request.URL.Scheme == first.URL.Scheme {
		request = request.Clone(request.Context())
		if s.token != "" {
			request.Header.Set("Authorization", "Bearer "+s.token)
		} else if s.username != "" {
			request.SetBasicAuth(s.username, s.password)
		}
	}
	response, err := s.transport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, answerLimit)
	}
	return response, err
}

// query evaluates at the server's own present, so that the two clocks need not agree.
func (s *server) query(ctx context.Context, query string) (model.Vector, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	value, _, err := s.api.Query(ctx, query, time.Time{})
	if err != nil {
		return nil, s.explain(err)
	}
	switch value := value.(type) {
	case model.Vector:
		return value, nil
	case *model.Scalar:
		return model.Vector{{Value: value.Value, Timestamp: value.Timestamp}}, nil
	}
	return nil, fmt.Errorf("%s does not answer as Prometheus does; check the url", s.host)
}

// explain says what may be told of a failed query, which ends up in status. The full error holds the URL,
// with any password, and a port number that changes with each try.
func (s *server) explain(err error) error {
	if refusal, ok := errors.AsType[*promv1.Error](err); ok {
		switch refusal.Type {
		case promv1.ErrBadResponse:
			return fmt.Errorf("%s does not answer as Prometheus does; check the url and its scheme", s.host)
		case promv1.ErrClient:
			return fmt.Errorf("%s refuses the query (%s); check the url, and the credentials in the gate's secretName", s.host, s.redact(refusal.Msg))
		}
		return fmt.Errorf("%s answers: %s", s.host, s.redact(refusal.Msg))
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s is not trusted (%w); put its CA into ca.crt of the gate's secretName", s.host, untrusted.Err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%s does not answer: %s", s.host, protocol.Steady(op.Err.Error(), 300))
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return fmt.Errorf("the answer is over %d MiB; aggregate the query, with min for one", answerLimit>>20)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s does not answer within %s", s.host, queryTimeout)
	}
	return fmt.Errorf("%s does not answer as Prometheus does; check the url and its scheme", s.host)
}

// redact is for a proxy that quotes the credentials which it refuses.
func (s *server) redact(message string) string {
	for _, secret := range []string{s.token, s.password} {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "(hidden)")
		}
	}
	return message
}
