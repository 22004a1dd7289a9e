package fetch

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	testclock "k8s.io/utils/clock/testing"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
)

func TestBytesAreFetchedOnceWhereverTheyMove(t *testing.T) {
	n := newNode(t)
	var last Progress
	n.Progress = func(p Progress) { last = p }
	source, s := n.offer([]byte("tool"))
	n.gets(source, "tool")
	if want := (Progress{s.URL + "/file", 4, 4}); last != want {
		t.Errorf("progress ended at %v, want %v", last, want)
	}
	source.URL = s.URL + "/moved"
	if n.gets(source, "tool"); s.requests.Load() != 1 {
		t.Errorf("%d requests", s.requests.Load())
	}
}

func TestIgnitionsHashIsOfTheDecompressedBytes(t *testing.T) {
	n := newNode(t)
	source, s := n.offer(packed([]byte("tool"), gzip.NewWriter))
	source.Gzip, source.Digest = true, digest.SHA512.FromString("tool")
	n.gets(source, "tool")
	if n.gets(source, "tool"); s.requests.Load() != 1 {
		t.Errorf("%d requests", s.requests.Load())
	}
	source, _ = n.offer([]byte("this is not gzip"))
	source.Gzip = true
	n.fails(source, Invalid, "do not decompress")
}

func TestWrongBytesAreNeverKept(t *testing.T) {
	n := newNode(t)
	source, _ := n.offer([]byte("other"))
	source.Digest = digest.FromString("tool")
	n.fails(source, Mismatch, digest.FromString("other").Encoded())
	for _, key := range []digest.Digest{source.Digest, digest.FromString("other")} {
		if _, found := n.Cache.Find(key); found {
			t.Errorf("%s is kept", key)
		}
	}
	source.Digest = "sha256:../../etc"
	n.fails(source, Invalid, "digest")
}

func TestDamagedDownloadIsFetchedAgain(t *testing.T) {
	n := newNode(t)
	source, _ := n.offer([]byte("tool"))
	n.write(store.Home+"/downloads/"+source.Digest.Encoded(), "tooL")
	n.gets(source, "tool")
}

func TestFailuresSayWhetherToTryAgainAndHoldNoSecret(t *testing.T) {
	n := newNode(t)
	s := n.serve(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/loop":
			http.Redirect(w, r, "/loop?signature=PRIVATE", http.StatusFound)
		case "/garbled":
			w.Header().Set("Location", "https://u:PRIVATE@127.0.0.1:port/?signature=PRIVATE")
			w.WriteHeader(http.StatusFound)
		case "/huge":
			w.Header().Set("Content-Length", strconv.Itoa(MaxSize+1))
		case "/short":
			w.Header().Set("Content-Length", "10")
		default:
			code, _ := strconv.Atoi(r.URL.Path[1:])
			http.Error(w, "PRIVATE", code)
		}
	})
	for path, want := range map[string]struct {
		Reason
		text string
	}{
		"404": {NotFound, "404 Not Found"}, "403": {Denied, "403"}, "503": {Unreachable, "503"}, "loop": {Unreachable, "too many redirects"},
		"garbled": {Unreachable, "Location"}, "huge": {TooLarge, "4 GiB"}, "short": {Unreachable, "unexpected EOF"},
	} {
		n.fails(Source{URL: strings.Replace(s.URL, "//", "//user:PRIVATE@", 1) + "/" + path + "?token=PRIVATE", Digest: digest.FromString("x")}, want.Reason, want.text)
	}
}

func TestHeadersGoOnlyToTheURLThatTheConfigNames(t *testing.T) {
	n := newNode(t)
	s := n.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/echo", http.StatusFound)
			return
		}
		fmt.Fprint(w, "got ", r.Header.Get("Token"), r.Referer())
	})
	for path, want := range map[string]string{"/echo": "got t", "/moved": "got "} {
		n.gets(Source{URL: s.URL + path, Header: http.Header{"Token": {"t"}}, Digest: digest.FromString(want)}, want)
	}
}

func TestNewAuthorityIsTrustedWithoutARestart(t *testing.T) {
	s := newServer(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "tool") })
	source := Source{URL: s.URL, Digest: digest.FromString("tool")}
	for name, add := range map[string]func(*node){
		"in the bundle, behind a link": func(n *node) {
			n.write("/usr/share/bundle.pem", s.authority())
			n.must(os.MkdirAll(n.root+"/etc/pki/tls/certs", 0o755))
			n.must(os.Symlink("/usr/share/bundle.pem", n.root+bundles[1]))
		},
		"before the bundle is rebuilt": func(n *node) { n.write(hostpath.DebianAnchors+"/corp/ca.crt", s.authority()) },
		"in the same config": func(n *node) {
			n.Pending = map[string]content.Content{hostpath.RedHatAnchors + "/ca.pem": content.Of([]byte(s.authority()))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.write("/etc/docker/certs.d/another.example/ca.crt", s.authority())
			n.fails(source, Untrusted, hostpath.DebianAnchors)
			add(n)
			n.gets(source, "tool")
		})
	}
}

func TestBrokenDownloadGoesOnWhereItWas(t *testing.T) {
	n, body := newNode(t), bytes.Repeat([]byte("0123456789"), minResumedBytes/2)
	for _, ranges := range []bool{false, true} {
		s := n.serve(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Range") != "" && ranges {
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
				return
			}
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			_, _ = w.Write(body[:len(body)/2])
		})
		if source := (Source{URL: s.URL, Digest: digest.FromBytes(body)}); ranges {
			n.gets(source, string(body))
		} else {
			n.fails(source, Unreachable, "unexpected EOF")
		}
		if s.requests.Load() != 2 {
			t.Errorf("%d requests", s.requests.Load())
		}
	}
}

// trickle sends a byte each time that the fetch has taken the last one and waited for pause, by the clock.
func trickle(t *testing.T, pause time.Duration) (*node, error) {
	const body = "slowly"
	n, clock, taken := newNode(t), testclock.NewFakeClock(time.Now()), make(chan int64, 2*len(body))
	n.Clock, n.Progress = clock, func(p Progress) { taken <- p.Done }
	s := n.serve(func(w http.ResponseWriter, r *http.Request) {
		for i := range len(body) {
			w.(http.Flusher).Flush()
			<-taken
			for !clock.HasWaiters() {
				time.Sleep(time.Millisecond)
			}
			if clock.Step(pause); pause >= stallTimeout {
				<-r.Context().Done()
				return
			}
			fmt.Fprint(w, body[i:i+1])
		}
	})
	_, err := n.Get(t.Context(), Source{URL: s.URL, Digest: digest.FromString(body)})
	return n, err
}

func TestStalledDownloadEndsAndASlowOneDoesNot(t *testing.T) {
	n, err := trickle(t, stallTimeout-time.Second)
	n.must(err)
	n, err = trickle(t, stallTimeout)
	n.failed(err, Stalled, "sent nothing for 60 seconds")
}

func TestCancelledDownloadIsNoFailureOfTheServer(t *testing.T) {
	n := newNode(t)
	ctx, cancel := context.WithCancel(t.Context())
	s := n.serve(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if _, err := n.Get(ctx, Source{URL: s.URL, Digest: digest.FromString("x")}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// smallDisk has a size, of which only a partial download uses any.
type smallDisk struct {
	disk.FS
	size int64
}

func (d smallDisk) Space(string) (disk.Space, error) {
	partial, err := disk.Stat(d.FS, store.Home+"/downloads/partial")
	if partial.Size > d.size {
		panic("the disk was filled")
	}
	return disk.Space{Bytes: uint64(d.size - partial.Size)}, err
}

func TestDownloadNeverFillsTheDisk(t *testing.T) {
	n := newNode(t, func(fsys disk.FS) disk.FS { return smallDisk{fsys, 16 << 20} })
	announced := n.serve(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", strconv.Itoa(20<<20)) })
	n.fails(Source{URL: announced.URL, Digest: digest.FromString("x")}, Storage, "make room")
	bomb, _ := n.offer(packed(make([]byte, 24<<20), gzip.NewWriter))
	bomb.Gzip = true
	n.fails(bomb, Storage, "make room")
}
