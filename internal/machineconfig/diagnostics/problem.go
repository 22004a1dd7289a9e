// Package diagnostics describes what is wrong with a config, and where.
package diagnostics

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Severity says whether a problem stops the work.
type Severity string

// The severities, the most severe first.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Problem is one finding. Its message never holds file contents.
type Problem struct {
	Severity Severity `json:"severity"`
	File     string   `json:"file,omitempty"`
	Line     int      `json:"line,omitempty"`
	Kind     string   `json:"kind,omitempty"`
	Name     string   `json:"name,omitempty"`
	// Field is a path such as spec.config.storage.files[0].mode.
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	// BadKey marks a warning about an unknown, misplaced or repeated key, or one that lacks its counterpart, which strict reading refuses.
	BadKey bool `json:"-"`
	// Slip marks a warning about something that is evidently meant to have an effect, and has none: a misspelt,
	// misplaced or repeated key, or a near miss of a name.
	Slip bool `json:"-"`
	// Object lets whoever read the object from a file fill in File and Line.
	Object metav1.Object `json:"-"`
}

func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	parts := []string{place, strings.TrimSpace(p.Kind + " " + p.Name), p.Field, p.Message}
	text := strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
	// Names and keys come from the input, and must not carry terminal escapes or bidirectional controls.
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, text)
}

// List is problems in the order found.
type List []Problem

// Errorf adds an error about a field.
func (l *List) Errorf(field, format string, args ...any) {
	*l = append(*l, Problem{Severity: Error, Field: field, Message: fmt.Sprintf(format, args...)})
}

// Warnf adds a warning about a field.
func (l *List) Warnf(field, format string, args ...any) {
	*l = append(*l, Problem{Severity: Warning, Field: field, Message: fmt.Sprintf(format, args...)})
}

// BadKeyf adds a warning about a key that does not belong where it is.
func (l *List) BadKeyf(field, format string, args ...any) {
	*l = append(*l, Problem{Severity: Warning, Field: field, Message: fmt.Sprintf(format, args...), BadKey: true})
}

// Slipf is BadKeyf for a slip.
func (l *List) Slipf(field, format string, args ...any) {
	l.BadKeyf(field, format, args...)
	(*l)[len(*l)-1].Slip = true
}

// NearMissf adds a warning about a value that seems to be a slip for another. It may be right, so strict reading takes it.
func (l *List) NearMissf(field, format string, args ...any) {
	l.Warnf(field, format, args...)
	(*l)[len(*l)-1].Slip = true
}

// Notef adds a remark about a field.
func (l *List) Notef(field, format string, args ...any) {
	*l = append(*l, Problem{Severity: Note, Field: field, Message: fmt.Sprintf(format, args...)})
}

// About attributes every problem to an object, in place.
func (l List) About(kind string, object metav1.Object) List {
	for i := range l {
		l[i].Kind, l[i].Name, l[i].Object = kind, object.GetName(), object
	}
	return l
}

// Strict turns warnings about bad keys into errors, in place.
func (l List) Strict() List {
	for i := range l {
		if l[i].BadKey {
			l[i].Severity = Error
		}
	}
	return l
}

// Only returns the problems of one severity.
func (l List) Only(severity Severity) List {
	return slices.DeleteFunc(slices.Clone(l), func(p Problem) bool { return p.Severity != severity })
}

// Err returns the errors in the list as a *Refusal, or nil if there are none.
func (l List) Err() error {
	if errs := l.Only(Error); len(errs) > 0 {
		return &Refusal{Problems: errs}
	}
	return nil
}

// Summary is one line of bounded length, for a condition or an event.
func (l List) Summary() string {
	const maxProblems, maxLength = 10, 1000
	var parts []string
	for _, p := range l[:min(len(l), maxProblems)] {
		text := p.String()
		parts = append(parts, strings.ToValidUTF8(text[:min(len(text), maxLength)], ""))
	}
	if len(l) > maxProblems {
		parts = append(parts, fmt.Sprintf("and %d more", len(l)-maxProblems))
	}
	return strings.Join(parts, "; ")
}

// Refusal is the error for input that has one or more errors.
type Refusal struct{ Problems List }

func (r *Refusal) Error() string {
	if len(r.Problems) == 1 {
		return r.Problems[0].String()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d problems:", len(r.Problems))
	for _, p := range r.Problems {
		text.WriteString("\n  " + p.String())
	}
	return text.String()
}
