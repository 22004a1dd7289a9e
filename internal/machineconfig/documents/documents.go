// Package documents splits a stream of YAML or JSON into its documents, for every reader of manifests and cluster dumps.
// It does not parse YAML, which is a hundred times slower than finding where a document ends.
package documents

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
)

// Document is the text of one document, or of one item of a list. Text is valid only during the call that receives it.
type Document struct {
	Text []byte
	// Line is the line of the stream at which Text starts. It is not kept up under Options.Dump.
	Line int
	// JSON means that Text is one valid JSON value. All else is to be parsed as YAML.
	JSON bool
	// JSONError is set for text that opens with a brace or a bracket and is not JSON.
	// It may be YAML in flow style. If it is not that either, this is the error to report.
	JSONError *SyntaxError
	// Item is set for an item of a list. The list itself follows, without its items.
	Item bool
}

// Options says how to split a stream.
type Options struct {
	// MaxSize bounds the text of one Document.
	MaxSize int
	// SizeHint is the length of the stream, if known. It saves copying a large document as its buffer grows.
	SizeHint int
	// Dump is for the saved output of commands. A list is delivered item by item, so that it needs the memory of one item only.
	// YAML documents need no "---" between them, since appending to a file writes none.
	// Manifests are not read so, because kubectl would apply only one of those documents.
	Dump bool
	// Marker, if set, is called with the line of each "---" and "...".
	Marker func(line int)
}

// ErrTooLarge means that a document is larger than Options.MaxSize.
var ErrTooLarge = errors.New("an object is larger")

// SyntaxError is text that is neither a document nor a separator.
type SyntaxError struct {
	// Format is "JSON" or "YAML".
	Format string
	// Line is at or before the fault, and Offset is near it, in bytes.
	Line   int
	Offset int64
	Err    error
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("bad %s near byte %d: %v", e.Format, e.Offset, e.Err)
}

func (e *SyntaxError) Unwrap() error { return e.Err }

// Split calls visit for each document of UTF-8 text, in order. Documents are separated by "---", which JSON values may leave out.
func Split(r *bufio.Reader, options Options, visit func(Document)) error {
	s := splitter{Options: options, in: sectionReader{r: r}, visit: visit, text: make([]byte, 0, min(options.SizeHint, options.MaxSize))}
	for s.in.nextSection() {
		if err := s.section(); err != nil {
			return err
		}
		if s.in.marker != 0 && s.Marker != nil {
			s.Marker(s.in.line)
		}
	}
	return nil
}

type splitter struct {
	Options
	in    sectionReader
	visit func(Document)
	// text is the document so far, and line is where it starts.
	text []byte
	line int
	list yamlList
}

// section passes over comments and directives, and splits the rest as YAML or JSON by its first character.
func (s *splitter) section() error {
	s.text, s.line = s.text[:0], s.in.line
	for {
		fragment, startsLine := s.in.next()
		if fragment == nil {
			s.endYAML()
			return s.in.failure()
		}
		_, content := Indent(fragment)
		switch {
		case !startsLine || len(content) == 0 || content[0] == '#':
			if s.text = append(s.text, fragment...); len(s.text) > s.MaxSize {
				return s.tooLarge()
			}
		case s.in.afterEnd && !s.Dump:
			return &SyntaxError{"YAML", s.in.fragmentLine, s.in.offset, errors.New(`"..." ends a document, and text follows it; remove it, or write "---"`)}
		case content[0] == '{' || content[0] == '[':
			return s.splitJSON(fragment)
		default:
			return s.splitYAML(fragment)
		}
	}
}

func (s *splitter) tooLarge() error { return fmt.Errorf("%w than %d MiB", ErrTooLarge, s.MaxSize>>20) }

// Indent gives a line's indentation, and the rest without the space around it.
func Indent(line []byte) (indent int, content []byte) {
	for indent < len(line) && line[indent] == ' ' {
		indent++
	}
	return indent, bytes.TrimSpace(line[indent:])
}

// StartsItem reports whether the content of a line, which is not empty, starts an item of a list in block style.
func StartsItem(content []byte) bool {
	return content[0] == '-' && (len(content) == 1 || content[1] == ' ')
}

// KeyValue cuts the content of a line at its first colon.
func KeyValue(content []byte) (key, value []byte) {
	key, value, _ = bytes.Cut(content, []byte(":"))
	return bytes.Trim(key, `"' `), bytes.TrimSpace(value)
}
