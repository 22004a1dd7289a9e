package firstboot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_5"
	"github.com/google/go-cmp/cmp"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/ignition"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/disktest"
)

func rendered(body string, kernelArguments ...string) *mcfgv1.MachineConfig {
	mc := &mcfgv1.MachineConfig{Spec: mcfgv1.MachineConfigSpec{KernelArguments: kernelArguments}}
	mc.Name, mc.Spec.Config.Raw = "rendered-worker-1", []byte(`{"ignition":{"version":"3.5.0"},`+body+`}`)
	return mc
}

func private(t *testing.T, mc *mcfgv1.MachineConfig, kubeconfig Kubeconfig) *Offer {
	t.Helper()
	offer, err := PrivateOffer(mc, func(string) ([]byte, error) { return []byte("hush"), nil }, kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	return offer
}

func decode(t *testing.T, mc *mcfgv1.MachineConfig) *desired.Config {
	t.Helper()
	decoded, err := desired.Decode(t.Context(), mc, desired.Sources{})
	if err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(decoded.Files, func(a, b desired.File) int { return strings.Compare(a.Path, b.Path) })
	return decoded
}

func served(t *testing.T, offer *Offer, version Version) *mcfgv1.MachineConfig {
	t.Helper()
	mc := rendered("")
	var err error
	if mc.Spec.Config.Raw, err = offer.Ignition(version); err != nil {
		t.Fatal(err)
	}
	return mc
}

func TestEveryVersionDescribesTheSameHost(t *testing.T) {
	mc := rendered(`"storage":{"files":[
		{"path":"/etc/plain","mode":384,"user":{"name":"core"},"overwrite":true,"contents":{"source":"data:,text"}},
		{"path":"/etc/added-to","overwrite":true,"append":[{"source":"data:,more"}]},
		{"path":"/etc/inherited-hash","contents":{"source":"data:,new","verification":{"hash":"sha256-`+strings.Repeat("0", 64)+`"}}}],
		"directories":[{"path":"/srv/d","mode":448},{"path":"/tmp"}],"links":[{"path":"/etc/l","target":"plain"}]},
		"systemd":{"units":[{"name":"a.service","enabled":true,"contents":"[Install]\nWantedBy=b.target\n","dropins":[{"name":"x.conf","contents":"[Unit]"}]}]},
		"passwd":{"users":[{"name":"core","passwordHash":"h","sshAuthorizedKeys":["k"]}]}`, "nosmt")
	offer := private(t, mc, Kubeconfig{})
	for _, version := range Versions {
		t.Run(version.String(), func(t *testing.T) {
			answer := served(t, offer, version)
			if !bytes.Contains(answer.Spec.Config.Raw, fmt.Appendf(nil, `"version":"%s"`, version)) {
				t.Errorf("got %s", answer.Spec.Config.Raw)
			}
			if _, report, err := v3_5.ParseCompatibleVersion(answer.Spec.Config.Raw); version.Major == 3 && (err != nil || len(report.Entries) > 0) {
				t.Errorf("Ignition says %v: %s", err, report)
			}
			got, want := decode(t, answer), decode(t, mc)
			if last := got.Files[len(got.Files)-2]; last.Path != protocol.FirstBootFile || !bytes.Contains([]byte(disktest.Text(last.Contents)), []byte(`currentConfig":"rendered-worker-1"`)) {
				t.Errorf("in place of the annotations there is %s: %s", last.Path, disktest.Text(last.Contents))
			}
			got.Files = slices.DeleteFunc(got.Files, func(f desired.File) bool { return f.Path == protocol.FirstBootFile })
			if version.Major == 2 || version.Minor < 3 {
				want.KernelArguments = nil
			}
			if version.Major == 2 {
				want.Directories = want.Directories[:1] // It could not leave /tmp its mode.
				for i := range want.Files {
					want.Files[i].DefaultMode = false // Its default is not 0644, so that is spelled out.
				}
			}
			if diff := cmp.Diff(want, got, cmp.Comparer(bytes.Equal)); diff != "" {
				t.Errorf("-rendered +served:\n%s", diff)
			}
		})
	}
}

func TestNothingIsDroppedForAnOlderVersion(t *testing.T) {
	for body, newest := range map[string]Version{
		`"storage":{"luks":[{"name":"data","device":"/dev/sdb"}]}`: {3, 1},
		`"kernelArguments":{"shouldNotExist":["quiet"]}`:           {3, 2},
		`"storage":{"disks":[{"device":"/dev/sdb"}]}`:              {2, 2},
	} {
		offer := private(t, rendered(body), Kubeconfig{})
		for i, version := range Versions {
			if _, err := offer.Ignition(version); (err != nil) != (i <= slices.Index(Versions, newest)) {
				t.Errorf("%s as %s: %v", body, version, err)
			}
		}
	}
}

func TestOnlyTokenHoldersGetSecrets(t *testing.T) {
	mc := rendered(`"storage":{"files":[
		{"path":"/etc/motd","contents":{"source":"data:,hello"}},
		{"path":"/etc/from-secret","mode":420,"contents":{"source":"nodetend:snapshot/s1"}},
		{"path":"/etc/per-node","contents":{"source":"nodetend:template/data:,x"}},
		{"path":"/etc/key","mode":416,"contents":{"source":"data:,hush"}},
		{"path":"/etc/vault/key","contents":{"source":"data:,hush"}},
		{"path":"/etc/signed","contents":{"source":"https://files.example/a?signature=hush"}}],
		"directories":[{"path":"/etc/vault","mode":448}],"links":[{"path":"/etc/key2","target":"/etc/key","hard":true}]},
		"passwd":{"users":[{"name":"core","passwordHash":"hush"}],"groups":[{"name":"g","passwordHash":"hush"}]}`)
	public, err := PublicOffer(mc)
	if err != nil {
		t.Fatal(err)
	}
	for _, encoded := range []func() ([]byte, error){public.Parcel, public.ignition[Version{2, 2}], public.ignition[Version{3, 5}]} {
		text, err := encoded()
		if err != nil || !bytes.Contains(text, []byte("data:,hello")) || bytes.Contains(text, []byte("hush")) || bytes.Contains(text, []byte("nodetend:")) || bytes.Contains(text, []byte("key2")) {
			t.Errorf("anyone gets %s (%v)", text, err)
		}
	}

	offer := private(t, mc, Kubeconfig{Contents: "kind: Config"})
	text := string(served(t, offer, Version{3, 5}).Spec.Config.Raw)
	for _, want := range []string{ignition.DataURL([]byte("hush")), `"passwordHash":"hush"`, `"mode":384,"overwrite":true,"path":"/etc/kubernetes/kubeconfig"`} {
		if !strings.Contains(text, want) || strings.Contains(text, "per-node") {
			t.Errorf("a token holder gets no %s, or a template, in %s", want, text)
		}
	}
	var parcel Parcel
	if text, err := offer.Parcel(); err != nil || json.Unmarshal(text, &parcel) != nil {
		t.Fatalf("the parcel is %s (%v)", text, err)
	}
	if !slices.Equal(parcel.SecretFiles, []string{"/etc/from-secret"}) || !slices.Equal(parcel.Omitted, []string{"/etc/per-node"}) {
		t.Errorf("the parcel has secrets %v, and omits %v", parcel.SecretFiles, parcel.Omitted)
	}

	if _, err := PublicOffer(rendered(`"storage":{"luks":[{"name":"d","device":"/dev/sdb","keyFile":{"source":"data:,hush"}}]}`)); !errors.Is(err, ErrPrivateOnly) {
		t.Errorf("a disk's key: %v", err)
	}
}

func TestNegotiation(t *testing.T) {
	const ask = "application/vnd.coreos.ignition+json;version="
	for accept, want := range map[string]string{
		"": "2.2.0", "*/*": "2.2.0", ask + "3.2": "2.2.0", ask + "2.4.0": "2.2.0",
		ask + "3.0.0": "3.0.0", ask + "3.3.0, */*;q=0.1": "3.3.0", ask + "3.9.0": "3.5.0", ask + "3.4.0-experimental": "3.4.0",
		ask + "3.1.0;q=0.5, " + ask + "3.4.0": "3.4.0",
		ask + "3.1.0, " + ask + "3.4.0":       "3.1.0",
		ask + "2.1.0":                         "", ask + "4.0.0": "",
	} {
		if got, err := Negotiate(accept); (err != nil) != (want == "") || (err == nil && got.String() != want) {
			t.Errorf("Accept: %s gives %s (%v), want %q", accept, got, err, want)
		}
	}
}

func TestAnEntryWithoutContentsKeepsTheImagesFile(t *testing.T) {
	offer := private(t, rendered(`"storage":{"files":[{"path":"/etc/a","mode":384,"overwrite":true},{"path":"/etc/b","overwrite":true,"contents":{"source":""}}]}`), Kubeconfig{})
	got, _, err := v3_5.Parse(served(t, offer, Version{3, 5}).Spec.Config.Raw)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range got.Storage.Files[:2] {
		if file.Contents.Source != nil || file.Overwrite != nil {
			t.Errorf("%s would be blanked", file.Path)
		}
	}
	if legacy := served(t, offer, Version{2, 2}).Spec.Config.Raw; bytes.Count(legacy, []byte(`"append":true`)) != 2 {
		t.Errorf("spec 2.2 gives %s", legacy)
	}
}

func TestWhatTheHostMayKeepPrivateIsNotServedAnonymously(t *testing.T) {
	offer, err := PublicOffer(rendered(`"storage":{"files":[{"path":"/etc/shadow","append":[{"source":"data:,hush"}]},
		{"path":"/root/.netrc","contents":{"source":"data:,hush"}},{"path":"/etc/hosts","mode":420,"append":[{"source":"data:,open"}]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	if text := string(served(t, offer, Version{3, 5}).Spec.Config.Raw); strings.Contains(text, "hush") || !strings.Contains(text, "data:,open") {
		t.Errorf("anyone gets %s", text)
	}
}
