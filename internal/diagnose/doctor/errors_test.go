package doctor

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

const (
	mcoObject         = `"apiVersion":"machineconfiguration.openshift.io/v1","metadata":{"name":"worker"},`
	machineObjectJSON = `"apiVersion":"machine.openshift.io/v1beta1","kind":"Machine","spec":{"providerSpec":{"value":{"credentialsSecret":{"name":"creds"}}}},`
)

// statusFields has, for each heading of docs/doctor-errors.md, objects with a place for a message.
var statusFields = map[string]string{
	"A node's reason": `{"apiVersion":"v1","kind":"Node","metadata":{"name":"w1","annotations":{` +
		`"machineconfiguration.openshift.io/state":"Degraded","machineconfiguration.openshift.io/reason":%s}}}`,
	"A node's Ready condition":                              `{"apiVersion":"v1","kind":"Node","metadata":{"name":"w1"},"status":{"conditions":[{"type":"Ready","status":"False","message":%s}]}}`,
	"A pool's RenderDegraded":                               `{` + mcoObject + `"kind":"MachineConfigPool","status":{"conditions":[{"type":"RenderDegraded","status":"True","message":%s}]}}`,
	"A pool's other conditions":                             `{` + mcoObject + `"kind":"MachineConfigPool","status":{"conditions":[{"type":"BuildFailed","status":"True","message":%s}]}}`,
	"A KubeletConfig's or ContainerRuntimeConfig's Failure": `{` + mcoObject + `"kind":"KubeletConfig","status":{"conditions":[{"type":"Failure","status":"False","message":%s}]}}`,
	"An operator's Degraded": `{"apiVersion":"config.openshift.io/v1","kind":"ClusterOperator","metadata":{"name":"machine-config"},` +
		`"status":{"conditions":[{"type":"Degraded","status":"True","message":%s}]}}`,
	"A Failed Machine's errorMessage": `{` + machineObjectJSON + `"metadata":{"name":"m1"},"status":{"phase":"Failed","errorMessage":%s}}`,
	"A new Machine's conditions": `{` + machineObjectJSON + `"metadata":{"name":"m1"},` +
		`"status":{"phase":"Provisioning","conditions":[{"type":"InstanceExists","status":"Unknown","message":%s}]}}`,
	"A deleted Machine's events": `{` + machineObjectJSON + `"metadata":{"name":"m1"},"status":{"phase":"Deleting"}}` +
		`{"apiVersion":"v1","kind":"Event","metadata":{"name":"e"},"involvedObject":{"kind":"Machine","name":"m1"},"type":"Warning","reason":"FailedDelete","message":%s}`,
	"A VolumeAttachment's attachError": `{"apiVersion":"storage.k8s.io/v1","kind":"VolumeAttachment","metadata":{"name":"a","creationTimestamp":"2026-03-01T09:00:00Z"},` +
		`"spec":{"nodeName":"w1"},"status":{"attachError":{"message":%s}}}` +
		`{"apiVersion":"v1","kind":"Event","metadata":{"name":"e"},"involvedObject":{"kind":"Node","name":"w1"},"lastTimestamp":"2026-03-01T12:00:00Z"}`,
	"Any program's error":           `{` + mcoObject + `"kind":"MachineOSConfig","status":{"conditions":[{"type":"Degraded","status":"True","message":%s}]}}`,
	"The conditions of other kinds": `{` + mcoObject + `"kind":"ControllerConfig","status":{"conditions":[{"type":"TemplateControllerFailing","status":"True","message":%s}]}}`,
}

// answer gives the root cause for a message in a field. It fails unless that is an error which has the whole message.
func answer(t *testing.T, field, message string) *Finding {
	t.Helper()
	quoted, _ := json.Marshal(message)
	s, err := snapshot.Read(t.Context(), strings.NewReader(fmt.Sprintf(statusFields[field], quoted)), "-")
	if err != nil {
		t.Fatalf("%s: %v", field, err)
	}
	findings := Survey(s).Diagnose().Findings
	if len(findings) == 0 || findings[0].Severity != Error {
		t.Fatalf("%s: %q is no error", field, message)
	}
	f := findings[0]
	if text := Plain(f.Summary + " " + strings.Join(f.Evidence, " ")); !strings.Contains(text, Plain(message)) {
		t.Errorf("%s: %q is not all in %q", field, message, text)
	}
	return f
}

func TestTheTableOfErrorsIsWhatTheRulesDo(t *testing.T) {
	page, err := os.ReadFile("../../../docs/doctor-errors.md")
	if err != nil {
		t.Fatal(err)
	}
	row := regexp.MustCompile("^\\| `(.+)` \\| `(.+?)` \\|(?: `(.+)`)? \\|")
	field, shown := "", map[string]bool{}
	for line := range strings.Lines(string(page)) {
		if heading, is := strings.CutPrefix(line, "## "); is {
			field = strings.TrimSpace(heading)
		} else if m := row.FindStringSubmatch(line); m != nil {
			if f := answer(t, field, m[1]); f.ID != m[2] || f.Symptom != m[3] {
				t.Errorf("%s: %q is answered by %s %s, and the page says %s %s", field, m[1], f.ID, f.Symptom, m[2], m[3])
			}
			shown[m[3]], shown[field] = true, true
		}
	}
	names := slices.Collect(maps.Keys(statusFields))
	for _, s := range symptoms {
		names = append(names, s.name)
	}
	for _, name := range names {
		if !shown[name] {
			t.Errorf("the page has no example of %s", name)
		}
	}
}

// errorTexts lists the formats of the errors that a repository's programs make, filled in.
func errorTexts(t *testing.T, repository string, into map[string]bool) {
	verb := regexp.MustCompile(`%(\[\d\])?[#+.\d]*(\[\d\])?[a-zA-Z]`)
	maker := regexp.MustCompile(`^(Errorf|New|Wrapf?|InvalidMachineConfiguration|(Create|Update|Delete)Machine|(False|Unknown)Condition|MarkFalse|wrapErrorWithCondition|syncStatusOnly)$`)
	err := filepath.WalkDir(filepath.Join(repository, "pkg"), func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			call, isCall := node.(*ast.CallExpr)
			if !isCall {
				continue
			}
			called, _ := call.Fun.(*ast.Ident)
			if selector, is := call.Fun.(*ast.SelectorExpr); is {
				called = selector.Sel
			}
			if called != nil && called.Name == "New" && len(call.Args) > 1 { // It makes a set, such as that of all AMIs.
				continue
			}
			for _, argument := range call.Args {
				if literal, is := argument.(*ast.BasicLit); is && literal.Kind == token.STRING && called != nil && maker.MatchString(called.Name) {
					format, _ := strconv.Unquote(literal.Value)
					into[strings.TrimSpace(verb.ReplaceAllString(strings.ReplaceAll(format, "%q", `"/x"`), "x"))] = true
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryUpstreamErrorIsAFindingInEveryField(t *testing.T) {
	repositories := filepath.SplitList(os.Getenv("NODETEND_UPSTREAM"))
	if len(repositories) == 0 {
		t.Skip("NODETEND_UPSTREAM names no checkouts of the MCO and the Machine API")
	}
	texts := map[string]bool{}
	for _, repository := range repositories {
		errorTexts(t, repository, texts)
	}
	delete(texts, "")
	for text := range texts {
		for field := range statusFields {
			answer(t, field, text)
		}
	}
	t.Logf("%d texts in %d fields", len(texts), len(statusFields))
}
