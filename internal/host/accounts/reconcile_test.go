package accounts

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// host is account files and the record that goes with them.
type host struct {
	*testing.T
	Database
	earlier Earlier
}

func newHost(t *testing.T) *host {
	h := &host{T: t, Database: Database{}}
	h.Load(Passwd, []byte("root:x:0:0::/root:/bin/sh\n# a comment\nalice:x:1000:1000::/home/alice:/bin/sh\nnobody:x:65534:65534::/:\n+::::::\n"))
	h.Load(Shadow, []byte("root:*:1::::::\nalice:$own:1::::::\n"))
	h.Load(Groups, []byte("root:x:0:\nsudo:x:27:carol\nalice:x:1000:\n"))
	return h
}

func (h *host) want(users ...User) {
	h.Helper()
	outcome := Reconcile(h.Database, Wanted{Users: users}, h.earlier, Settings{Shell: "/bin/sh"})
	if h.earlier = outcome.Earlier; len(outcome.Problems) > 0 {
		h.Fatal(outcome.Problems)
	}
}

func (h *host) hasRow(file, want string) {
	h.Helper()
	if got := h.row(file, entryName(want)); got != want {
		h.Errorf("%s has %q, want %q", file, got, want)
	}
}

func TestNewUsersGetFreeIDsAheadOfNIS(t *testing.T) {
	h := newHost(t)
	h.want(User{Name: "a"}, User{Name: "daemon", System: true}, User{Name: "b", UID: new(1001)}, User{Name: "c", NoUserGroup: true})
	want := "a:x:1002:1002::/home/a:/bin/sh\ndaemon:x:999:999::/home/daemon:/bin/sh\nb:x:1001:1001::/home/b:/bin/sh\nc:x:1003:100::/home/c:/bin/sh\n+::::::\n"
	if got := string(h.Bytes(Passwd)); !strings.HasSuffix(got, want) || !strings.Contains(got, "\n# a comment\n") {
		t.Errorf("passwd is:\n%s", got)
	}
}

func TestAFieldThatLeavesTheConfig(t *testing.T) {
	for setSince, want := range map[string]string{"$config": "$own", "$hers": "$hers", "!$config": "!$own"} {
		h := newHost(t)
		h.want(User{Name: "alice", PasswordHash: new("$config")})
		h.set(Shadow, "alice", hashColumn, setSince)
		h.want()
		h.hasRow(Shadow, "alice:"+want+":1::::::")
	}
}

func TestDriftThatWasRepairedIsNotTheEarlierValue(t *testing.T) {
	h, alice := newHost(t), User{Name: "alice", Shell: "/bin/zsh"}
	h.want(alice)
	h.set(Passwd, "alice", shellColumn, "/bin/evil")
	h.want(alice)
	h.want()
	h.hasRow(Passwd, "alice:x:1000:1000::/home/alice:/bin/sh")
}

func TestALockKeepsWhatAPersonSet(t *testing.T) {
	for _, hash := range []string{"$his", "!$his", noPassword} {
		h := newHost(t)
		h.want(User{Name: "ops"})
		h.set(Shadow, "ops", hashColumn, hash)
		h.set(Shadow, "ops", expiryColumn, "30000")
		h.want()
		h.want()
		h.hasRow(Shadow, "ops:!"+strings.TrimPrefix(hash, noPassword)+"::::::1:")
		h.want(User{Name: "ops"})
		h.hasRow(Shadow, "ops:"+hash+"::::::30000:")
	}
}

func TestAReturningUserKeepsAPasswordThatWasSetMeanwhile(t *testing.T) {
	h := newHost(t)
	h.want(User{Name: "ops"})
	h.want()
	h.set(Shadow, "ops", hashColumn, "$new")
	h.want(User{Name: "ops"})
	h.hasRow(Shadow, "ops:$new:::::::")
}

func TestOnlyMembershipsThatWereAddedGo(t *testing.T) {
	h := newHost(t)
	h.want(User{Name: "alice", Groups: []string{"27"}}, User{Name: "carol", Groups: []string{"sudo"}})
	h.hasRow(Groups, "sudo:x:27:carol,alice")
	h.want()
	h.hasRow(Groups, "sudo:x:27:carol")
}

func TestFormatOneIsToldWhatItSet(t *testing.T) {
	h := newHost(t)
	h.set(Shadow, "alice", hashColumn, "$hers")
	earlier := Earlier{Fields: []Field{{File: Shadow, Name: "alice", Column: hashColumn, Value: "$own"}}}
	h.earlier = earlier.Completed(Wanted{Users: []User{{Name: "alice", PasswordHash: new("$config\n")}}})
	h.want()
	h.hasRow(Shadow, "alice:$hers:1::::::")
}

func TestDifferencesAreByEntry(t *testing.T) {
	h := newHost(t)
	h.Load(Shadow, []byte("alice:$own:1::::::\nalice:a second entry, which does not count\n"))
	before := h.Clone()
	h.want(User{Name: "alice", PasswordHash: new("")}, User{Name: "b", PrimaryGroup: "sudo"})
	want := []Difference{{Passwd, "b", true}, {Shadow, "alice", false}, {Shadow, "b", true}}
	if diff := cmp.Diff(want, Differences(before, h.Database)); diff != "" {
		t.Error(diff)
	}
	h.hasRow(Shadow, "alice:*:1::::::")
}

func TestUneditKeepsWhatOthersDidSince(t *testing.T) {
	for _, c := range []struct {
		before, after, now, want string
		displaced                bool
	}{
		{"a:old:1::::::\n", "a:new:1::::::\n", "a:new:2::::::\nb:x\n", "a:old:2::::::\nb:x\n", false},
		{"a:old:1::::::\n", "a:new:1::::::\n", "a:hers:1::::::\n", "a:hers:1::::::\n", false},
		{"g:x:1:a,b\n", "g:x:1:b,c\n", "g:x:1:b,c,d\n", "g:x:1:b,d,a\n", false},
		{"", "ops:*\n", "ops:*\nb:x\n", "b:x\n", false},
		{"", "ops:*\n", "ops:$his\n", "", true},
	} {
		if got, displaced := Unedit([]byte(c.before), []byte(c.after), []byte(c.now)); string(got) != c.want || displaced != c.displaced {
			t.Errorf("%+v gives %q, %t", c, got, displaced)
		}
	}
}
