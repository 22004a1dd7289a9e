package load

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/nodetend/nodetend/internal/machineconfig/documents"
)

// kubectlReading follows a file as kubectl reads it, which is stricter than this package.
// Whatever the file is called, kubectl takes all of it for JSON if it opens with a brace, and else all of it for YAML.
// Newer versions fall back to YAML near the start of a file, but a pipeline's version is not known.
type kubectlReading struct {
	json bool
	// unseparated means that a document has come since the last marker.
	unseparated bool
	// fault is the first.
	fault *syntaxError
}

const takenForJSON = "kubectl takes a file that opens with `{` for JSON, and can refuse this one: "

func (k *kubectlReading) start(text *bufio.Reader) {
	const kubectlLooksAt = 4096
	opening, _ := text.Peek(kubectlLooksAt) // The next read gets the error again.
	k.json = bytes.HasPrefix(bytes.TrimSpace(opening), []byte("{"))
}

func (k *kubectlReading) marker(line int) {
	if k.unseparated = false; k.json {
		k.refuse(line, takenForJSON+"JSON has no document markers; remove them, or start the file with `---` to make it YAML")
	}
}

// document takes the nodes of a document, with the lines of the file.
func (k *kubectlReading) document(doc documents.Document, nodes []*yaml.Node) {
	if k.fault != nil {
		return
	}
	if k.json && doc.JSONError != nil {
		fault := explainJSON(doc)
		k.refuse(max(fault.line, 1)+doc.Line-1, takenForJSON+fault.message+"; "+cureOfJSON(doc))
	}
	for _, n := range nodes {
		switch {
		case n.Kind == yaml.SequenceNode:
			k.refuse(n.Line, "kubectl refuses a bare list of objects; make it the `items` of an object with `apiVersion: v1` and `kind: List`")
		case !k.json && k.unseparated:
			k.refuse(n.Line, "kubectl takes a file that does not open with `{` for YAML, and would miss this object; put `---` before it")
		}
		k.unseparated = true
	}
}

func (k *kubectlReading) refuse(line int, message string) {
	k.fault = cmp.Or(k.fault, &syntaxError{line, message})
}

// cureOfJSON is for text that is valid YAML, in which a closing brace or bracket can only upset JSON by following a comma.
func cureOfJSON(doc documents.Document) string {
	if at, ok := errors.AsType[*json.SyntaxError](doc.JSONError); ok && trailingComma.MatchString(at.Error()) {
		return "remove the comma before it"
	}
	return "correct that, or start the file with `---` to make it YAML"
}

var trailingComma = regexp.MustCompile(`^invalid character '[}\]]' looking for beginning`)
