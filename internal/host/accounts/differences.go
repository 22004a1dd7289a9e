package accounts

import "strings"

// Difference is an entry that is not the same in two databases.
type Difference struct {
	File, Name string
	Added      bool
}

// Differences lists the entries of after that before lacks or has otherwise.
func Differences(before, after Database) []Difference {
	var list []Difference
	for _, file := range Editable {
		for _, row := range after[file].rows() {
			// Of two entries with one name only the first counts, and is edited.
			if name := entryName(row); row == after.row(file, name) && row != before.row(file, name) {
				list = append(list, Difference{file, name, before.row(file, name) == ""})
			}
		}
	}
	return list
}

// Agrees reports whether two databases have an entry alike.
func (d Database) Agrees(other Database, entry Difference) bool {
	return d.row(entry.File, entry.Name) == other.row(entry.File, entry.Name)
}

// Take gives an entry that both databases have the form that it has in other.
func (d Database) Take(other Database, entry Difference) {
	*d[entry.File].byName[entry.Name] = other.row(entry.File, entry.Name)
}

// Unedit takes the fields that changed from before to after back in now, and keeps what others did since.
// An entry that was added goes whole, and displaced says that someone had changed it.
func Unedit(before, after, now []byte) (result []byte, displaced bool) {
	was, became := newTable(lines(before)).byName, newTable(lines(after)).byName
	var rows []string
	for _, row := range lines(now) {
		name := entryName(row)
		old, edited := was[name], became[name]
		switch delete(became, name); {
		case edited == nil:
			rows = append(rows, row)
		case old == nil:
			displaced = displaced || row != *edited
		default:
			rows = append(rows, uneditRow(*old, *edited, row))
		}
	}
	return joinLines(rows), displaced
}

func uneditRow(was, became, now string) string {
	const groupColumns = 4
	columns := strings.Count(became, ":") + 1
	for n := range columns {
		switch old, edited := column(was, n), column(became, n); {
		case old == edited:
		case column(now, n) == edited:
			now = withColumn(now, n, old)
		case columns == groupColumns && n == membersColumn:
			had, got, has := parseMembers(old), parseMembers(edited), parseMembers(column(now, n))
			for _, name := range append(had.names, got.names...) {
				if had.in[name] != got.in[name] {
					has.set(name, had.in[name])
				}
			}
			now = withColumn(now, n, has.String())
		}
	}
	return now
}

// WithEntries is a file with some entries as an earlier version of it has them. One which that lacks stays.
func WithEntries(file, earlier []byte, names []string) []byte {
	now, was := newTable(lines(file)), newTable(lines(earlier))
	for _, name := range names {
		if row, has := now.byName[name]; was.byName[name] != nil && has {
			*row = *was.byName[name]
		} else if was.byName[name] != nil {
			now.local = append(now.local, was.byName[name])
		}
	}
	return joinLines(now.rows())
}
