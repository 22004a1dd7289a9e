package snapshot

import (
	"bytes"
	"slices"
)

// tail keeps at least the last tailBytes that were written to it, and the deaths before those.
type tail struct {
	text, deaths []byte
}

// deathMarks are in the lines that tell of the end of a unit or a program, which may come long before the end of its log.
var deathMarks = bytes.Split([]byte("Failed with result|panic: |level=fatal|Out of memory: "), []byte("|"))

func (t *tail) Write(p []byte) (int, error) {
	if len(t.text) > 4*tailBytes {
		t.shorten()
	}
	t.text = append(t.text, p...)
	return len(p), nil
}

// shorten drops whole lines from the start. It keeps the first death of each sort among them, with the lines that led up to it.
func (t *tail) shorten() {
	const leadUp, room = 3 << 10, 32 << 10
	_, rest, _ := bytes.Cut(t.text[len(t.text)-tailBytes:], []byte("\n"))
	dropped := t.text[:len(t.text)-len(rest)]
	for _, mark := range deathMarks {
		at := bytes.Index(dropped, mark)
		if at < 0 || len(t.deaths) > room {
			continue
		}
		passage := dropped[max(0, at-leadUp):min(len(dropped), at+maxLogLine)]
		line, _, _ := bytes.Cut(passage[min(at, leadUp):], []byte("\n"))
		if passage = passage[:min(at, leadUp)+len(line)]; at > leadUp {
			_, passage, _ = bytes.Cut(passage, []byte("\n"))
		}
		t.deaths = append(append(t.deaths, passage...), '\n')
	}
	t.text = append(t.text[:0], rest...)
}

func (t *tail) wholeLines() []byte {
	if len(t.text) > tailBytes {
		t.shorten()
	}
	if len(t.deaths) == 0 {
		return t.text
	}
	return slices.Concat(t.deaths, t.text)
}
