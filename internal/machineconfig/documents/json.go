package documents

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// splitJSON reads the rest of a section that opens with a brace or a bracket.
// Up to MaxSize of it is buffered, so that what turns out not to be JSON can be delivered as YAML.
func (s *splitter) splitJSON(fragment []byte) error {
	s.text, s.line = s.text[:0], s.in.fragmentLine
	offset := s.in.offset - int64(len(fragment))
	for ; fragment != nil; fragment, _ = s.in.next() {
		if s.text = append(s.text, fragment...); len(s.text) > s.MaxSize {
			break
		}
	}
	buffered := fragment == nil
	if buffered && !s.Dump && jsontext.Value(s.text).IsValid() { // The decoder would copy it twice.
		s.visit(Document{Text: s.text, Line: s.line, JSON: true})
		return s.in.failure()
	}
	limit := &io.LimitedReader{R: io.MultiReader(bytes.NewReader(s.text), &s.in)}
	decoder := jsonSplitter{Decoder: json.NewDecoder(limit), splitter: s, limit: limit}
	// rest is what has not been delivered, as far as it is buffered, and s.line is its line.
	rest := s.text
	for first := true; ; first = false {
		limit.N = int64(s.MaxSize) + 1
		decoder.More() // It skips white space.
		left := s.text[min(decoder.InputOffset(), int64(len(s.text))):]
		s.line, rest = s.line+bytes.Count(rest[:len(rest)-len(left)], []byte("\n")), left
		err := decoder.value()
		switch {
		case err == nil:
			continue
		case limit.N <= 0 || errors.Is(err, ErrTooLarge):
			return s.tooLarge()
		case errors.Is(err, io.EOF) || s.in.failure() != nil:
			return s.in.failure()
		}
		fault := &SyntaxError{Format: "JSON", Line: s.line, Offset: offset + decoder.InputOffset(), Err: err}
		if !buffered || !first && bytes.IndexAny(rest, "{[#") != 0 {
			return fault
		}
		s.visit(Document{Text: rest, Line: s.line, JSONError: fault})
		return nil
	}
}

type jsonSplitter struct {
	*json.Decoder
	*splitter
	limit *io.LimitedReader
}

// value delivers the next value of the section. Its error is io.EOF only if there is none.
func (s jsonSplitter) value() error {
	if !s.Dump {
		var text json.RawMessage
		err := s.Decode(&text)
		if err == nil {
			s.visit(Document{Text: text, Line: s.line, JSON: true})
		}
		return err
	}
	opening, err := s.Token()
	switch {
	case err != nil:
		return err
	case opening == json.Delim('['):
		err = s.items()
		s.visit(Document{Text: []byte("{}"), JSON: true})
	case opening == json.Delim('{'):
		err = s.object()
	default:
		err = errors.New("it holds a bare value where an object should be")
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// object delivers the items of an object, if it has any, and then the rest of it.
func (s jsonSplitter) object() error {
	rest := []byte("{")
	for s.More() {
		key, err := s.Token()
		if err != nil {
			return err
		}
		if key == "items" {
			if opening, err := s.Token(); err != nil || opening != nil && opening != json.Delim('[') {
				return cmp.Or(err, errors.New("items is not a list"))
			} else if opening != nil {
				if err := s.items(); err != nil {
					return err
				}
			}
			continue
		}
		var value json.RawMessage
		if err := s.Decode(&value); err != nil {
			return err
		}
		name, _ := json.Marshal(key) // It is a string.
		if rest = fmt.Appendf(rest, "%s:%s,", name, value); len(rest) > s.MaxSize {
			return ErrTooLarge
		}
	}
	if _, err := s.Token(); err != nil {
		return err
	}
	s.visit(Document{Text: append(bytes.TrimSuffix(rest, []byte(",")), '}'), JSON: true})
	return nil
}

func (s jsonSplitter) items() error {
	for s.More() {
		var item json.RawMessage
		if err := s.Decode(&item); err != nil {
			return err
		}
		s.visit(Document{Text: item, JSON: true, Item: true})
		s.limit.N = int64(s.MaxSize)
	}
	_, err := s.Token()
	return err
}
