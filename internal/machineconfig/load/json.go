package load

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/nodetend/nodetend/internal/machineconfig/documents"
)

// jsonParser builds the same nodes from JSON that the YAML parser would.
type jsonParser struct {
	*jsontext.Decoder
	text []byte
	// line is the line at the offset counted.
	line, counted int
}

func parseJSON(text []byte) ([]*yaml.Node, *syntaxError) {
	// From a bytes.Buffer the decoder reads in place. Repeated keys are reported later, with their field.
	p := jsonParser{Decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)), text: text, line: 1}
	node, err := p.node(0)
	if err != nil {
		return nil, &syntaxError{p.line, err.Error()}
	}
	return []*yaml.Node{node}, nil
}

func (p *jsonParser) node(depth int) (*yaml.Node, error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	token, err := p.ReadToken()
	if err != nil {
		return nil, err
	}
	end := int(p.InputOffset())
	p.line, p.counted = p.line+bytes.Count(p.text[p.counted:end], []byte("\n")), end
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token.Kind() {
	case '{':
		node.Kind, node.Style = yaml.MappingNode, yaml.FlowStyle
	case '[':
		node.Kind = yaml.SequenceNode
	case '"':
		node.Style = yaml.DoubleQuotedStyle
		fallthrough
	default:
		node.Value = token.String()
		return node, nil
	}
	for next := p.PeekKind(); next != '}' && next != ']'; next = p.PeekKind() {
		child, err := p.node(depth + 1)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = p.ReadToken()
	return node, err
}

// explainJSON finds the line of the fault in a document that has a JSONError.
func explainJSON(doc documents.Document) *syntaxError {
	fault := &syntaxError{message: "not valid JSON: " + doc.JSONError.Err.Error()}
	if errors.Is(doc.JSONError, io.ErrUnexpectedEOF) {
		fault.message = "not valid JSON: the file ends too early"
	}
	if at, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(doc.Text, new(struct{}))); ok {
		fault.line = 1 + bytes.Count(doc.Text[:max(at.Offset-1, 0)], []byte("\n"))
	}
	return fault
}
