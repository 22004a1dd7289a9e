package disruption

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/test/disktest"
)

func file(path, contents string) desired.File {
	return desired.File{Node: desired.Node{Path: path}, Mode: 0o644, Contents: content.Of([]byte(contents))}
}

func TestSpellingIsNoChange(t *testing.T) {
	before := &desired.Config{
		Name: "a", Files: []desired.File{file("/a", "xy"), file("/b", "")},
		Units: []desired.Unit{{Name: "a.service", Origin: "one"}}, Users: []desired.User{{Name: "core", Origin: "one"}},
	}
	appended := file("/a", "x")
	appended.Append, appended.User, appended.Group = content.Of([]byte("y")), desired.Account{Name: "root"}, desired.Account{ID: new(0)}
	after := &desired.Config{
		Name: "b", Files: []desired.File{file("/b", ""), appended},
		Units: []desired.Unit{{Name: "a.service", Dropins: []desired.Dropin{{Name: "empty.conf"}}}}, Users: []desired.User{{Name: "core"}},
	}
	if changes := Between(before, after); len(changes) > 0 {
		t.Errorf("got %+v", changes)
	}
}

func TestEveryDifferenceIsListedWithoutContents(t *testing.T) {
	edited := file("/edited", "hunter2")
	edited.Mode, edited.User = 0o600, desired.Account{Name: "core"}
	changes := Between(&desired.Config{
		Files: []desired.File{file("/edited", "old"), file("/gone", "")},
		Links: []desired.Link{{Node: desired.Node{Path: "/link"}, Target: "/a"}},
		Units: []desired.Unit{{Name: "a.service"}},
		Users: []desired.User{{Name: "core"}},
	}, &desired.Config{
		Directories:     []desired.Directory{{Node: desired.Node{Path: "/dir"}}},
		Files:           []desired.File{edited},
		Links:           []desired.Link{{Node: desired.Node{Path: "/link"}, Target: "/b"}},
		Units:           []desired.Unit{{Name: "a.service", Enabled: new(false), Dropins: []desired.Dropin{{Name: "a.conf", Contents: "x"}}}},
		Groups:          []desired.Group{{Name: "ops"}},
		Users:           []desired.User{{Name: "core", SSHKeys: []string{"k"}, PasswordHash: new("hunter2")}},
		KernelArguments: []string{"nosmt"},
	})
	var got []string
	for _, c := range changes {
		got = append(got, fmt.Sprintf("%s %s %s%s: %s", c.Op, c.Kind, c.Path, c.Name, c.Detail))
	}
	want := []string{
		"add directory /dir: ", "modify file /edited: content, mode, owner", "remove file /gone: ", "modify link /link: content",
		"modify unit a.service: drop-ins, enablement", "add account ops: ", "modify account core: SSH keys, password", "modify kernelArguments : ",
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
	if disktest.Text(changes[1].Before) != "old" || disktest.Text(changes[1].After) != "hunter2" {
		t.Error("the policy is not given the file's bytes")
	}
	if text, _ := json.Marshal(changes); strings.Contains(string(text), "hunter2") || strings.Contains(string(text), "aHVudGVy") {
		t.Errorf("contents in %s", text)
	}
}

func TestNilIsTheEmptyConfig(t *testing.T) {
	if changes := Between(nil, &desired.Config{Files: []desired.File{file("/a", "")}}); len(changes) != 1 || changes[0].Op != Add {
		t.Errorf("got %+v", changes)
	}
}

func TestAFileThatStaysTheHostsIsNotSaidToComeOrGoWhole(t *testing.T) {
	const path = "/etc/ssh/sshd_config"
	lines := []desired.Line{{Path: path, Text: "PermitRootLogin no"}}
	bare := desired.File{Node: desired.Node{Path: path}, Mode: 0o600, OnOriginal: true}
	appended := bare
	appended.Append = content.Of([]byte("UseDNS no\n"))
	for want, config := range map[string]*desired.Config{
		"only the config's lines":                       {Lines: lines},
		"only the mode and owner":                       {Files: []desired.File{bare}},
		"only the appended text":                        {Files: []desired.File{appended}},
		"only the appended text and the config's lines": {Files: []desired.File{appended}, Lines: lines},
		"": {Files: []desired.File{file(path, "whole")}},
	} {
		for op, changes := range map[Op][]Change{Add: Between(nil, config), Remove: Between(config, nil)} {
			if len(changes) != 1 || changes[0].Op != op || changes[0].Detail != want {
				t.Errorf("got %+v, want %s with %q", changes, op, want)
			}
		}
	}
}
