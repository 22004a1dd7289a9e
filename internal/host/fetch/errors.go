package fetch

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
)

// Reason is why a file could not be fetched.
type Reason string

// Reasons that a repair of the server, the network or the host ends. The same config may then work.
const (
	Unreachable Reason = "Unreachable"
	Stalled     Reason = "Stalled"
	Untrusted   Reason = "Untrusted"
	Denied      Reason = "Denied"
	NotFound    Reason = "NotFound"
	// Storage means that the host's disk lacks room, or cannot be written.
	Storage Reason = "Storage"
)

// Reasons that only another config ends.
const (
	Mismatch Reason = "Mismatch"
	TooLarge Reason = "TooLarge"
	// Invalid means that the source, or the archive or image that it names, does not give one regular file.
	Invalid Reason = "Invalid"
)

// Error is a failed fetch. It holds neither credentials nor a URL's query.
type Error struct {
	URL     string
	Reason  Reason
	Message string
	// status is the server's answer, if that is the failure.
	status int
}

func (e *Error) Error() string { return "fetching " + e.URL + ": " + e.Message }

// Retryable reports whether the same fetch may work later.
func (e *Error) Retryable() bool {
	return e.Reason != Mismatch && e.Reason != TooLarge && e.Reason != Invalid
}

// Is makes a retryable failure a desired.ErrUnavailable.
func (e *Error) Is(target error) bool { return target == desired.ErrUnavailable && e.Retryable() }

func failf(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func tooLarge(what string) *Error {
	return failf(TooLarge, "%s is larger than the limit of %d GiB", what, MaxSize>>30)
}

// blame gives a reason to an error that has none.
func blame(err error, reason Reason, prefix string) error {
	if _, typed := errors.AsType[*Error](err); typed || err == nil {
		return err
	}
	return failf(reason, "%s: %v", prefix, err)
}

func storageFailure(err error) error { return blame(err, Storage, "it cannot be stored") }

func statusFailure(code int) *Error {
	reason := Unreachable
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden:
		reason = Denied
	case http.StatusNotFound, http.StatusGone:
		reason = NotFound
	}
	return &Error{Reason: reason, Message: fmt.Sprintf("the server answered %d %s", code, http.StatusText(code)), status: code}
}

// secretInURL finds the query and the user of a URL that a library quotes, such as a redirect's.
var secretInURL = regexp.MustCompile(`\?[^\s"]+|[^\s"/]+@`)

// classify takes an error that has no reason for the network's.
func classify(err error) *Error {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure
	}
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failf(Untrusted, "%v; the server needs a valid certificate, from an authority that the host or this config has in %s or %s",
			failure.Err, hostpath.DebianAnchors, hostpath.RedHatAnchors)
	}
	if failure, ok := errors.AsType[*transport.Error](err); ok {
		return statusFailure(failure.StatusCode)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	// Further lines may quote a token server's answer.
	line, _, _ := strings.Cut(err.Error(), "\n")
	return failf(Unreachable, "%s", secretInURL.ReplaceAllString(line, ""))
}
