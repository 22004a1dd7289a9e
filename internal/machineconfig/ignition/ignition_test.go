package ignition

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"

	library "github.com/coreos/ignition/v2/config/v3_5"
	"github.com/coreos/ignition/v2/config/v3_5/types"
	"github.com/google/go-cmp/cmp"
	"github.com/vincent-petithory/dataurl"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
)

func document(version, members string) []byte {
	return fmt.Appendf(nil, `{"ignition":{"version":%q},%s}`, version, members)
}

func files(version, entries string) []byte {
	return document(version, `"storage":{"files":[`+entries+`]}`)
}

func packed(size int) string {
	var buffer bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&buffer, gzip.BestSpeed)
	_, _ = writer.Write(make([]byte, size))
	_ = writer.Close()
	return `{"compression":"gzip","source":"data:;base64,` + base64.StdEncoding.EncodeToString(buffer.Bytes()) + `"}`
}

func TestEachFaultIsNamedOnceAndWithoutContents(t *testing.T) {
	file := func(members string) []byte { return files("3.2.0", `{"path":"/a",`+members+`}`) }
	source := func(text string) []byte { return file(`"contents":{"source":"` + text + `"}`) }
	for _, c := range []struct {
		raw  []byte
		want string
	}{
		{[]byte(`{}`), "error ignition.version: the Ignition version is missing"},
		{[]byte(`[]`), "must be a mapping"},
		{[]byte(`{"ignition":{"version":3.2}}`), "three parts"},
		{[]byte(`{"variant":"fcos","version":"1.5.0"}`), "run `butane`"},
		{files("2.3.0", ""), `"2.3.0" is not supported`},
		{files("3.6.0", ""), "not supported"},
		{files("3.5.0-experimental", ""), "not supported"},
		{file(`"mode":644`), "files[0].mode: mode 644 (octal 01204) of \"/a\" is above 0777; 644 is decimal: for octal write 0644 in YAML, or 420 in JSON"},
		{file(`"mode":400`), "warning storage.files[0].mode: \"/a\" gets the unusual mode 0620"},
		{file(`"mode":493,"contents":{"source":"data:,%23!/bin/sh%0D%0APRIVATE"}`), `warning storage.files[0].contents: the script "/a" cannot start`},
		{file(`"mode":493,"contents":{"source":"data:,%EF%BB%BF%23!/bin/sh%0A"}`), "byte order mark"},
		{file(`"mode":"0644"`), "write it without quotes"},
		{file(`"mode":1.5`), "whole number"},
		{file(`"Mode":420`), `warning storage.files[0].Mode: this key is spelled "mode"`},
		{file(`"source":"data:,PRIVATE"`), "belongs at spec.config.storage.files[].contents.source"},
		{file(`"contents":{"mode":420}`), "belongs at spec.config.storage.files[].mode"},
		{file(`"overwrite":true`), "no contents.source"},
		{file(`"overwrite":true,"contents":"PRIVATE"`), "contents: must be a mapping"},
		{file(`"overwrite":true,"contents":{"local":"x"}`), "run `butane`"},
		{file(`"user":{"id":1,"name":"x"}`), "either id or name"},
		{file(`"contents":{"inline":"PRIVATE","source":"data:,"}`), "not both"},
		{file(`"contents":{"compression":"gzip","source":"data:,PRIVATE-PRIVATE"}`), "do not decompress"},
		{file(`"contents":{"source":"data:,PRIVATE","verification":{"hash":"sha256-` + strings.Repeat("0", 64) + `"}}`), "do not match"},
		{file(`"contents":` + packed(MaxFileSize+1)), "limit of 64 MiB"},
		{source("data:,PRIVATE text"), "a space at position 14"},
		{source("data:,{{PRIVATE}}"), "template"},
		{source("data:,PRIVATE%zz"), "%25"},
		{source("data:;base64,PRIVATE"), "not valid base64"},
		{source("PRIVATE"), "plain text goes in `inline`"},
		{source("https://example.com/?PRIVATE"), "needs verification.hash"},
		{source("s3://bucket/key"), "must be a data: URL"},
		{files("3.2.0", `{"path":"/a/../../b"}`), `write "/b"`},
		{files("3.2.0", `{"path":"/a\nb"}`), "not a path that can be managed"},
		{files("3.2.0", `{"path":"/var/lib/nodetend/x"}`), "belongs to nodetend"},
		{files("3.2.0", `{"path":"/a"},{"path":"/a"}`), "files[1].path: duplicate"},
		{files("3.2.0", `"PRIVATE"`), "files[0]: must be a mapping"},
		{document("3.2.0", `"storage":{"directories":[{"path":"/a","mode":755}]}`), "755 is decimal"},
		{document("3.2.0", `"kernelArguments":["x"]`), "belongs at spec.kernelArguments"},
		{document("3.2.0", `"kernelArguments":{"shouldExist":["x"]}`), "set ignition.version to 3.3.0"},
		{document("3.2.0", `"extensions":["x"]`), "belongs at spec.extensions"},
		{document("3.2.0", `"storage":{"systemd":{}}`), "belongs at spec.config.systemd"},
		{document("3.2.0", `"systemd":{"units":[{"name":"../a.service"}]}`), "not a unit name"},
		{document("3.2.0", `"systemd":{"units":[{"name":"a.service","contents":"[Unit] PRIVATE\n"}]}`), `unit "a.service": invalid unit content`},
		{document("3.2.0", `"passwd":{"users":[{"name":"a","gecos":"PRIVATE\nroot::0"}]}`), "colon or a line break"},
		{files("2.2.0", `{"path":"/a","overwrite":false}`), "filesystem: root"},
		{files("2.2.0", `{"filesystem":"root","path":"/a","overwrite":false},{"filesystem":"root","path":"/b","mode":644,"overwrite":false}`), "files[1].mode"},
		{files("3.2.0", `{"path":"/a","contents":{"source":""}}`), "write `data:,` if an empty file is meant"},
		{files("3.2.0", `{"path":"`+strings.Repeat("/a", MaxPathDepth+1)+`"}`), "limit of 64 levels"},
		{document("2.2.0", `"networkd":{"units":[{"name":"a.network"}]}`), "networkd units are not supported"},
		{document("2.2.0", `"storage":{"filesystems":[{"name":"data"}]}`), `only the filesystem "root"`},
	} {
		_, problems := Check(c.raw, &Budget{})
		if len(problems) != 1 {
			t.Errorf("%.200s: want one problem, got %v", c.raw, problems)
			continue
		}
		if got := string(problems[0].Severity) + " " + strings.TrimPrefix(problems[0].String(), Field+"."); !strings.Contains(got, c.want) || strings.Contains(got, "PRIVATE") {
			t.Errorf("%.200s:\n got %s\nwant %s", c.raw, got, c.want)
		}
	}
}

func TestManySmallBombsShareOneLimit(t *testing.T) {
	var budget Budget
	budget.used.Store(MaxConfigSize - 10)
	_, problems := Check(files("3.2.0", `{"path":"/a","contents":`+packed(11)+`}`), &budget)
	if !strings.Contains(fmt.Sprint(problems.Err()), "all files together") {
		t.Errorf("got %v", problems)
	}
}

const legacySample = `"passwd":{"users":[{"name":"core","sshAuthorizedKeys":["a","b"],"shell":"/bin/lost"},{"name":"core","sshAuthorizedKeys":["c","a"],"passwordHash":"","gecos":""}]},
	"storage":{"filesystems":[{"name":"root","path":"/sysroot"}],"files":[
		{"filesystem":"root","path":"/one","contents":{"source":"data:,lost"}},
		{"filesystem":"root","path":"/x/../two","append":true,"contents":{"source":"data:,2","compression":""},"user":{"name":""}},
		{"filesystem":"root","path":"/one","mode":384,"group":{"id":0}}],
	"directories":[{"filesystem":"root","path":"/d/"}],"links":[{"filesystem":"root","path":"/l","target":"/one","hard":false}]},
	"systemd":{"units":[
		{"name":"a.service","contents":"[Lost]","dropins":[{"name":"1.conf","contents":"[Lost]"},{"name":"2.conf","contents":""}]},
		{"name":"b.service","enable":true,"enabled":false,"mask":false},
		{"name":"a.service","enable":true,"dropins":[{"name":"1.conf","contents":"[Unit]"}]}]}`

func TestIgnition2IsMappedAsTheMCOMapsIt(t *testing.T) {
	for _, c := range []struct{ version, old, converted string }{
		{"2.2.0", legacySample, `"passwd":{"users":[{"name":"core","passwordHash":"","sshAuthorizedKeys":["c","a","b"]}]},
			"storage":{"files":[
				{"path":"/one","mode":384,"overwrite":true,"group":{"id":0},"contents":{"source":""}},
				{"path":"/two","overwrite":false,"append":[{"source":"data:,2"}]}],
			"directories":[{"path":"/d"}],"links":[{"path":"/l","target":"/one"}]},
			"systemd":{"units":[{"name":"a.service","enabled":true,"dropins":[{"name":"1.conf","contents":"[Unit]"},{"name":"2.conf"}]},{"name":"b.service","enabled":false}]}`},
		{"2.0.0", `"storage":{"files":[{"filesystem":"root","path":"/a"}]}`,
			`"storage":{"files":[{"path":"/a","mode":0,"overwrite":true,"user":{"id":0},"group":{"id":0},"contents":{"source":""}}]}`},
	} {
		var want types.Config
		if err := json.Unmarshal(document(Version, c.converted), &want); err != nil {
			t.Fatal(err)
		}
		got, problems := Check(document(c.version, c.old), &Budget{})
		if diff := cmp.Diff(want, got); diff != "" || problems.Err() != nil {
			t.Errorf("%s: %v\n%s", c.version, problems, diff)
		}
	}
}

func TestEachIgnition3KeepsTheFieldsThatTheLibraryKeeps(t *testing.T) {
	const remote = `"source":"https://example.com/a","compression":"gzip","httpHeaders":[{"name":"a","value":"b"}]`
	const everything = `{"ignition":{"version":"3.%d.0","proxy":{"httpProxy":"https://p"},"config":{"merge":[{` + remote + `}],"replace":{` + remote + `}},
			"security":{"tls":{"certificateAuthorities":[{` + remote + `}]}}},
		"kernelArguments":{"shouldExist":["a"]},"passwd":{"users":[{"name":"a","shouldExist":true}],"groups":[{"name":"a","shouldExist":true}]},
		"storage":{"files":[{"path":"/a","contents":{` + remote + `},"append":[{` + remote + `}]}],
			"disks":[{"device":"/dev/a","partitions":[{"number":1,"resize":true}]}],"filesystems":[{"device":"/dev/b","format":"xfs","mountOptions":["ro"]}],
			"luks":[{"name":"a","device":"/dev/c","discard":true,"openOptions":["x"],"cex":{"enabled":false},
				"clevis":{"tang":[{"url":"https://t","thumbprint":"x","advertisement":"{}"}]}}]}}`
	for minor := range 6 {
		raw := fmt.Appendf(nil, everything, minor)
		want, report, err := library.ParseCompatibleVersion(raw)
		if err != nil {
			t.Fatal(minor, report)
		}
		// The library loses this field of 3.4 when it converts it.
		if minor == 4 {
			want.Storage.Luks[0].Clevis.Tang[0].Advertisement = new("{}")
		}
		if got, err := Read(raw); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("3.%d: %v\n%s", minor, err, cmp.Diff(want, got))
		}
	}
}

func FuzzDataURLsAreReadAsIgnitionReadsThem(f *testing.F) {
	for _, seed := range []string{",", ",a+b%20c%2", ",a%0Ab", ";base64,eA==", ";base64,eA", ";base64,eA==\n", ";base64,e-_=", ",[x]", ",é", ",a#b", ",a?b=%20",
		"text/plain;charset=utf-8;base64,eA==", ";charset=utf-8;base64,eA==", "application/octet-stream;base64,eA==", "text/plain;charset=US-ASCII,x", "text/plain", "x,y",
		`text/plain;a="b,c",d`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		source := "data:" + rest
		got, err := DecodeData(source)
		want, wantErr := dataurl.DecodeString(source)
		if wantErr == nil {
			_, wantErr = url.Parse(source)
		}
		if (err == nil) != (wantErr == nil) || (err == nil && !bytes.Equal(got, want.Data)) {
			t.Errorf("%q: got %q, %v; the library: %v, %v", source, got, err, want, wantErr)
		}
	})
}

// What the mapping accepts must be a 3.5 config that is accepted too, and that says the same.
func FuzzIgnition2(f *testing.F) {
	for minor := range 3 {
		f.Add(uint8(minor), legacySample)
	}
	f.Add(uint8(2), `"storage":{"disks":[{"device":"/dev/a","partitions":[{"number":1,"label":"x"}]}],"raid":[{"name":"r","level":"raid1","devices":["/dev/a"]}]},
		"passwd":{"groups":[{"name":"g","gid":5}]}`)
	f.Fuzz(func(t *testing.T, minor uint8, members string) {
		converted, problems := Check(document(fmt.Sprintf("2.%d.0", minor%3), members), &Budget{})
		if problems.Err() != nil {
			return
		}
		text, err := json.Marshal(converted)
		if err != nil {
			t.Fatal(err)
		}
		again, problems := Check(text, &Budget{})
		if textAgain, _ := json.Marshal(again); !bytes.Equal(text, textAgain) || problems.Err() != nil {
			t.Errorf("%s\nbecame %s\n%v", text, textAgain, problems.Only(diagnostics.Error))
		}
	})
}
