package snapshot

import (
	"encoding/json"
	"strings"
	"testing"
)

// scrubbed gives the collection of some objects, and what is read back from it.
func scrubbed(t *testing.T, objects string, logs ...LogLine) (string, *Snapshot) {
	t.Helper()
	s, err := Read(t.Context(), strings.NewReader(`{"kind":"Node","metadata":{"name":"other"}}`+"\n"+objects), "-")
	if err != nil {
		t.Fatal(err)
	}
	s.Logs = logs
	var saved strings.Builder
	if err := s.Collect(&saved, func(text string) string { return text }); err != nil {
		t.Fatal(err)
	}
	again, err := Read(t.Context(), strings.NewReader(saved.String()), "-")
	if err != nil || again.Damaged {
		t.Fatalf("%v: %s", err, saved.String())
	}
	return saved.String(), again
}

func nodeThatSays(message string) string {
	quoted, _ := json.Marshal(message)
	return `{"kind":"Node","metadata":{"name":"a"},"status":{"conditions":[{"type":"Ready","message":` + string(quoted) + `}]}}`
}

func TestACollectionsMessagesLoseCredentialsAndNothingElse(t *testing.T) {
	// What is between « and » goes.
	for _, message := range []string{
		`Get "https://«a:b»@example.com/v2/": timeout`,
		`proxyconnect http://«a:b/c»@example.com:3128 refused`,
		`proxyconnect http://«a:b@c»@example.com:3128 refused`,
		`socks5://«a:b»@example.com`,
		`Get "https://«token»@example.com": 403`,
		`HTTPS_PROXY=«a:b»@proxy:3128 is bad`,
		`pull «a:b»@example.com/os`,
		`Post "https://hooks.example.com/«services/a/b»": timeout`,
		`gate a: Get https://example.com/«ping/a»: 500`,
		`Get "https://example.com/v2/a?«code=b&c=d»": 403`,
		`curl -H "Authorization: Bearer «abcdefghi»" failed`,
		`Authorization: Basic «YTpiYTpiYQ==»`,
		`bad body {"password":"«a b»"}`,
		`client_secret=«a» failed`,
		`it has password: «a»`,
		`tool --password «a» failed`,
		`kargs --append=luks.key=«a» failed`,
		`token «sha256~aaaaaaaaaaaaaaaaaaaaaaaa» and «eyJaaaaaaaa.eyJbbbbbbbb.c» are old`,
		`{User:a Password:«b»} map[password:«b» user:a] map[X-Auth-Token:[«b»]] Config{Password:"«b»"}`,
		`{'ipmi_password': '«a b»'} <password>«a»</password> X-Auth-Token: «a»`,
		`AccountKey=«a» -o username=a,pass=«b» --key=«a» --activationkey=«a» password="«a b»" PASSWORD='«a b»'`,
		`dial «a:b»@tcp(db:3306)/c`,
		`curl -s -u «a:b» example.com`,
		`ipmitool -I lanplus -U a -P «b» power status`,
		`podman login -u a -p «b» example.com; sshpass -p «'a b'» ssh -p 22 a`,
		`iscsiadm -n node.session.auth.password -v «a» && nmcli c mod a wifi-sec.psk «b»`,
		`Cookie: «a=b; c=d» refused`,
		`to https%3A%2F%2Fexample.com%2Fa%3F«sig%3Db» failed`,
		`--key=/etc/tls.key bypass=1 /etc/passwd:12: login failed: mkdir -p /a`,
		`Get "https://172.30.0.1:443/api/v1/nodes/a": timeout`,
		`docker://example.com:5000/os@sha256:1111111111 and os:4.16@sha256:1111111111`,
		`invalid username/password: unauthorized`,
		`secret "a" not found; failed to get token: timeout; {"key":"a"}`,
		`aws:///us-east-1a/i-1 failed:getty@tty1.service`,
		"\x7f, \u0085 and \x1b are hard for YAML",
	} {
		var want strings.Builder
		for part := range strings.SplitSeq(message, "»") {
			kept, _, hidden := strings.Cut(part, "«")
			if want.WriteString(kept); hidden {
				want.WriteString("(hidden)")
			}
		}
		_, again := scrubbed(t, nodeThatSays(strings.NewReplacer("«", "", "»", "").Replace(message)))
		if got := again.Node("a").Status.Conditions[0].Message; got != want.String() {
			t.Errorf("got  %q\nwant %q", got, want.String())
		}
	}
}

func TestACollectionHasNoSecretWhereverItIsKept(t *testing.T) {
	config := func(spec string) string {
		return `{"kind":"MachineConfig","metadata":{"name":"a"},"spec":{` + spec + `}}`
	}
	annotated := func(annotations string) string {
		return `{"kind":"Node","metadata":{"name":"a","annotations":{` + annotations + `}}}`
	}
	for _, c := range []struct{ objects, keeps string }{
		{config(`"kernelArguments":["luks.key=leak nosmt","hugepagesz=1G"]`), "hugepagesz=1G"},
		{config(`"kernelArguments":["netroot=iscsi:a:leak@192.0.2.1::3260::iqn","a=\"b leak\"","console=ttyS0,115200n8"]`), "console=ttyS0,115200n8"},
		{config(`"kernelArguments":["a=b:leak"]`) + nodeThatSays("missing [a=b:leak]"), "missing [a=withheld-"},
		{config(`"config":{"kernelArguments":{"shouldExist":["a=b:leak"]}}`) + nodeThatSays("missing [a=b:leak]"), "missing [a=withheld-"},
		{config(`"osImageURL":"a:leak@example.com/os"`), "example.com/os"},
		{config(`"config":"leak"`), "withheld-"},
		{config(`"config":{"later":{"key":"leak","values":["leak"],"none":[null]}}`), "later:"},
		{config(`"config":{"pin":77341,"later":{"name":"leak","leak":1},"storage":{"files":[{"path":"/a","mode":420,"pin":77341,"contents":{"source":77341}}]}}`), "mode: 420"},
		{config(`"config":{"hostConfigs":[{"name":"a","config":{"later":{"path":"leak"},"pin":77341}}]}`), "name: a"},
		{`{"kind":"HostConfig","metadata":{"name":"a"},"spec":{"config":{"later":{"path":"leak"},"pin":77341}}}`, "later:"},
		{`{"kind":"ClusterOperator","metadata":{"name":"a"},"status":{"extension":{"b":"Node leak is reporting: c","pin":77341}}}`, "name: a"},
		{`{"kind":"ClusterOperator","metadata":{"name":"a"},"status":{"extension":"leak"}}`, "name: a"},
		{`{"kind":"ClusterOperator","metadata":{"name":"machine-config"},"status":{"extension":{"b":"leak","worker":"Node w1 is reporting: c"}}}`, "w1 is reporting"},
		{`{"kind":"Machine","metadata":{"name":"a"},"status":{"providerStatus":{"conditions":[{"type":"MachineCreation","userData":"leak"}]}}}`, "MachineCreation"},
		{`{"kind":"Deployment","metadata":{"name":"a","namespace":"kube-system"},"spec":{"replicas":2,"template":{"spec":{"containers":[{"args":["leak"]}]}}}}`, "replicas: 2"},
		{`{"kind":"HostConfig","metadata":{"name":"a"},"spec":{"when":{"nodeSelector":{"matchExpressions":[{"key":"gpu","operator":"In","values":["large"]}]}}}}`, "key: gpu"},
		{`{"kind":"FileSource","metadata":{"name":"a"},"spec":{"template":"leak","secrets":{"key":{"namespace":"a","name":"b","key":"crt"}}}}`, "key: crt"},
		{`{"kind":"PoolPolicy","metadata":{"name":"a"},"spec":{"gates":{"commands":[{"name":"ping","command":["withheld-leak"]}]}}}`, "name: ping"},
		{`{"kind":"Machine","metadata":{"name":"a"},"spec":{"providerSpec":{"value":"leak"}},"status":{"phase":"Running","providerStatus":["leak"]}}`, "Running"},
		{`{"kind":"ClusterVersion","metadata":{"name":"a"},"spec":{"upstream":"https://example.com/graph?k=leak"}}`, "example.com"},
		{`{"kind":"Pod","metadata":{"name":"a","namespace":"kube-system"},"spec":{"securityContext":{"windowsOptions":{"gmsaCredentialSpec":"leak"}}},"status":{"phase":"Pending"}}`, "Pending"},
		{annotated(`"example.com/a":"done-leak","example.com/drain":"completed"`), "drain: completed"},
		{annotated(`"baremetalhost.metal3.io/status":"leak","metal3.io/BareMetalHost":"a/b"`), "a/b"},
		{annotated(`"agent.nodetend.io/report":"{\"failure\":{\"message\":\"Get https://example.com/leak\"}}"`), `example.com/(hidden)"}}`},
		{annotated(`"nodetend.io/origins":"{\"supplies\":{\"a\":[\"user/core\",\"~item/user/leak/0123456789ab/0\"]}}"`), `["user/core"]`},
	} {
		if text, _ := scrubbed(t, c.objects); strings.Contains(text, "leak") || strings.Contains(text, ": 77341") || !strings.Contains(text, c.keeps) {
			t.Errorf("want %q and no leak in:\n%s", c.keeps, text)
		}
	}
	text, again := scrubbed(t, "", LogLine{Text: `2026-03-01T12:00:00Z + echo "error when leak"`}, LogLine{Text: "2026-03-01T12:00:00Z E0301 error when evicting"})
	if strings.Contains(text, "leak") || len(again.Logs) != 1 {
		t.Error(text)
	}
}
