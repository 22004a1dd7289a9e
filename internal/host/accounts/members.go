package accounts

import (
	"slices"
	"strings"
)

// memberList is a group's members while they are edited.
type memberList struct {
	// names holds former members too.
	names   []string
	in      map[string]bool
	changed bool
}

func parseMembers(field string) *memberList {
	list := &memberList{in: map[string]bool{}}
	for name := range strings.FieldsFuncSeq(field, func(r rune) bool { return r == ',' }) {
		list.set(name, true)
	}
	list.changed = false
	return list
}

// set reports whether it changed the list.
func (l *memberList) set(name string, member bool) bool {
	was, listed := l.in[name]
	if was == member {
		return false
	}
	if !listed {
		l.names = append(l.names, name)
	}
	l.in[name], l.changed = member, true
	return true
}

func (l *memberList) String() string {
	return strings.Join(slices.DeleteFunc(slices.Clone(l.names), func(name string) bool { return !l.in[name] }), ",")
}
