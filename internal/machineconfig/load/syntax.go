package load

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodetend/nodetend/internal/machineconfig/documents"
)

// syntaxError is a fault at a line, or at none if line is 0.
type syntaxError struct {
	line    int
	message string
}

// parser turns one file's documents into nodes. It keeps those before the first fault.
type parser struct {
	nodes []*yaml.Node
	fault *syntaxError
	// values counts lines and commas. A parsed value takes a few hundred bytes, so they are counted before they are parsed.
	values int
	// template and ourKinds tell a template of some other kind of object, which a folder may hold, from a faulty config.
	template, ourKinds bool
	kubectl            kubectlReading
}

// ourKindNames has the commonest first, since a search for a name that is not there reads the whole file.
var ourKindNames = []string{"ignition", "MachineConfig", "HostConfig", "nodetend.io/v", "KubeletConfig", "ContainerRuntimeConfig", "PoolPolicy"}

// parse reads a file, whose size may be given as 0. Its error is that of the reader.
func (p *parser) parse(in io.Reader, size int) error {
	text := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), 64<<10)
	p.kubectl.start(text)
	// The caller limits the file's size. UTF-16 grows by up to a half as UTF-8.
	err := documents.Split(text, documents.Options{MaxSize: 2 * MaxFileSize, SizeHint: size, Marker: p.kubectl.marker}, p.document)
	if fault, ok := errors.AsType[*documents.SyntaxError](err); ok {
		p.fault = cmp.Or(p.fault, &syntaxError{fault.Line, fmt.Sprintf("not valid %s: %v", fault.Format, fault.Err)})
		p.template = false // The unread rest may hold a config.
		return nil
	}
	return err
}

func (p *parser) document(doc documents.Document) {
	has := func(word string) bool { return bytes.Contains(doc.Text, []byte(word)) }
	p.template, p.ourKinds = p.template || has("{{"), p.ourKinds || slices.ContainsFunc(ourKindNames, has)
	if p.fault != nil {
		return
	}
	if p.values += bytes.Count(doc.Text, []byte("\n")) + bytes.Count(doc.Text, []byte(",")); p.values > MaxValues {
		p.fault = &syntaxError{0, fmt.Sprintf("the file has more than the limit of %d lines and entries", MaxValues)}
		return
	}
	nodes, fault := parseDocument(doc)
	for _, n := range nodes {
		shiftLines(n, doc.Line-1)
	}
	p.kubectl.document(doc, nodes)
	if fault != nil && doc.Line > 1 {
		fault.line = max(fault.line, 1) + doc.Line - 1
	}
	p.nodes, p.fault = append(p.nodes, nodes...), fault
}

// parseDocument counts lines from the start of the document.
func parseDocument(doc documents.Document) ([]*yaml.Node, *syntaxError) {
	number := 1
	for line := range bytes.Lines(doc.Text) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, &syntaxError{number, "this is not UTF-8 text; save the file as UTF-8"}
		}
		number++
	}
	if doc.JSON { // YAML is nearly a superset of JSON, but lacks surrogate pairs.
		return parseJSON(doc.Text)
	}
	nodes, fault := parseYAML(doc.Text)
	if fault != nil && fault.message != errTooDeep.Error() && doc.JSONError != nil && !bytes.HasPrefix(doc.Text, []byte("{{")) && !helmAction.Match(doc.Text) {
		return nil, explainJSON(doc)
	}
	return nodes, fault
}

func shiftLines(n *yaml.Node, by int) {
	n.Line += by
	for _, child := range n.Content {
		shiftLines(child, by)
	}
}

var helmAction = regexp.MustCompile(`\{\{[^}]*\.(Values|Release|Chart)\b`)

var yamlFault = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

func parseYAML(data []byte) ([]*yaml.Node, *syntaxError) {
	var nodes []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nodes, nil
		}
		if err != nil {
			return nodes, explainYAML(data, err)
		}
		nodes = append(nodes, document.Content...)
	}
}

func explainYAML(data []byte, err error) *syntaxError {
	fault := &syntaxError{message: err.Error()}
	if match := yamlFault.FindStringSubmatch(err.Error()); match != nil {
		fault.line, _ = strconv.Atoi(match[1])
		fault.message = match[2]
	}
	if strings.Contains(fault.message, "max depth") {
		return &syntaxError{fault.line, errTooDeep.Error()}
	}
	fault.message = "not valid YAML: " + fault.message
	switch {
	case bytes.Contains(data, []byte("\n<<<<<<< ")):
		fault.message += "; the file has an unresolved merge conflict"
	case bytes.HasPrefix(data, []byte("```")):
		fault.message += "; remove the Markdown fence (```)"
	case bytes.HasPrefix(data, []byte("//")), bytes.HasPrefix(data, []byte("/*")):
		fault.message += "; JSON has no comments, and YAML's start with #"
	case helmAction.Match(data):
		fault.message += "; this is a Helm template, so pipe `helm template` to -f -"
	case bytes.Contains(data, []byte("{{")):
		fault.message += "; if this is a template, fill it in first"
	case bytes.Contains(data, []byte("\n\t")):
		fault.message += "; indent with spaces, not tabs"
	case bytes.Contains(data, []byte("\u00a0")):
		fault.message += "; the file has no-break spaces, which YAML does not take for spaces"
	}
	return fault
}

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", MaxDepth)
