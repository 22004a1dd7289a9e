package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// journalLine gives the time, the host and the program. A console has no host, and may have seconds since the boot for a time.
	journalLine = regexp.MustCompile(`^(?:([A-Z][a-z]{2} [ \d]\d [\d:.]+|\d{4}-\d\d-\d\dT\S+)(?: (\S*[^\s:]))?|\[ *\d+\.\d+\]) (\S+): `)
	unitFailure = regexp.MustCompile(`^(\S+\.(?:service|mount)): (?:Failed with result|(?:Main|Control|Mount) process exited, code=\w+,? status=[1-9])`)
)

// looksLikeJournal goes by the first lines, so that a journal may have any name.
func looksLikeJournal(head []byte) bool {
	lines := bytes.SplitN(head, []byte("\n"), 6)
	return slices.ContainsFunc(lines[:min(len(lines), 5)], func(line []byte) bool {
		m := journalLine.FindSubmatch(line[:min(len(line), 400)])
		// Any program may write a time and a word with a colon.
		return m != nil && (m[1] == nil || m[2] != nil || bytes.HasSuffix(m[3], []byte("]")) || string(m[3]) == "kernel")
	})
}

// hostIn is the word after a line's time, or nothing.
func hostIn(line []byte) []byte {
	const month = len("Jan 02 ")
	if len(line) <= month || line[0] == '[' || line[0] != '2' && (line[3] != ' ' || line[month-1] != ' ') {
		return nil
	}
	_, rest, _ := bytes.Cut(line[month:], []byte(" "))
	host, _, _ := bytes.Cut(rest, []byte(" "))
	if bytes.HasSuffix(host, []byte(":")) {
		return nil
	}
	return host
}

// readJournal keeps the end of each host's part, since one file may have several hosts in turn. A console is named after its file.
func (s *Snapshot) readJournal(file string, r *bufio.Reader) error {
	const mostHosts = 64
	var (
		end  *tail
		line []byte
		err  error
	)
	ends := map[string]*tail{"": {}}
	for err == nil || errors.Is(err, bufio.ErrBufferFull) {
		continued := err != nil
		if line, err = r.ReadSlice('\n'); !continued {
			host := hostIn(line)
			if ends[string(host)] == nil && len(ends) < mostHosts && journalLine.Match(line[:min(len(line), 400)]) {
				ends[string(host)] = &tail{}
			}
			end = cmp.Or(ends[string(host)], ends[""])
		}
		_, _ = end.Write(line)
	}
	for _, host := range slices.Sorted(maps.Keys(ends)) {
		s.keepComplaints("", "", strings.TrimSuffix(path.Base(file), path.Ext(file)), ends[host])
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// unitsFailed gives, by its number, each line that a program wrote just before systemd said that a unit had failed, with that unit.
// They are its last few that tell of trouble, or else its very last.
func unitsFailed(text []byte) map[int]string {
	const within, most = 15, 3
	units, lines := map[int]string{}, bytes.SplitAfter(text, []byte("\n"))
	for i, line := range lines {
		_, said, bySystemd := bytes.Cut(line, []byte(" systemd[1]: "))
		if !bySystemd {
			continue
		}
		failure := unitFailure.FindSubmatch(said)
		if failure == nil {
			continue
		}
		program, last, found := "", 0, 0
		for j := i - 1; j >= max(0, i-within) && found < most; j-- {
			m := journalLine.FindSubmatch(lines[j])
			if m == nil {
				continue
			}
			if string(m[3]) == "systemd[1]" && program == "" && !bytes.Contains(lines[j], failure[1]) {
				break // What came before is another unit's.
			}
			if string(m[3]) == "systemd[1]" || program != "" && program != string(m[3]) || bytes.HasPrefix(lines[j][len(m[0]):], []byte("+")) {
				continue
			}
			if program, last = string(m[3]), cmp.Or(last, j+1); hasAny(lines[j], troubleMarks) {
				units[j+1] = string(failure[1])
				found++
			}
		}
		if found == 0 && last > 0 {
			units[last] = string(failure[1])
		}
	}
	return units
}
