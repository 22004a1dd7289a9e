// Package accounts edits the account files entry by entry, and a marked block of authorized_keys.
// It works on bytes, and keeps every line that it has no business with exactly as it is.
package accounts

import (
	"slices"
	"strconv"
	"strings"
)

// The account files.
const (
	Passwd  = "/etc/passwd"
	Shadow  = "/etc/shadow"
	Groups  = "/etc/group"
	GShadow = "/etc/gshadow"
	// VendorPasswd and VendorGroups hold the system accounts of image-based distributions. They are only read.
	VendorPasswd = "/usr/lib/passwd"
	VendorGroups = "/usr/lib/group"
)

// Editable lists the files that Reconcile may change.
var Editable = []string{Passwd, Shadow, Groups, GShadow}

// Columns of those files.
const (
	hashColumn    = 1
	idColumn      = 2
	gidColumn     = 3
	membersColumn = 3
	gecosColumn   = 4
	homeColumn    = 5
	shellColumn   = 6
	expiryColumn  = 7
)

// Database is the account files that a host has, by path.
type Database map[string]*table

// table is one file.
type table struct {
	// nis is the first NIS line and all after it. Those match every name, so new entries go before them.
	local, nis []*string
	byName     map[string]*string
	// byID holds the names of /etc/passwd or /etc/group, and highest their greatest ID below lastID.
	byID    map[int]string
	highest int
}

// lastID is the greatest ID that useradd hands out.
const lastID = 60000

func newTable(rows []string) *table {
	t := &table{byName: map[string]*string{}, byID: map[int]string{}}
	for _, row := range rows {
		if len(t.nis) > 0 || strings.HasPrefix(row, "+") {
			t.nis = append(t.nis, t.index(row))
		} else {
			t.local = append(t.local, t.index(row))
		}
	}
	return t
}

func (t *table) index(row string) *string {
	name := entryName(row)
	if t.byName[name] == nil {
		t.byName[name] = &row
	}
	if id, err := strconv.Atoi(column(row, idColumn)); err == nil {
		if t.byID[id] = name; id < lastID {
			t.highest = max(t.highest, id)
		}
	}
	return &row
}

func (t *table) rows() []string {
	var rows []string
	if t != nil {
		for _, row := range slices.Concat(t.local, t.nis) {
			rows = append(rows, *row)
		}
	}
	return rows
}

// Load adds a file.
func (d Database) Load(file string, contents []byte) { d[file] = newTable(lines(contents)) }

// Bytes is a file's present contents.
func (d Database) Bytes(file string) []byte { return joinLines(d[file].rows()) }

// Has reports whether the host has a file.
func (d Database) Has(file string) bool { return d[file] != nil }

// Clone is a copy that can be edited apart.
func (d Database) Clone() Database {
	clone := Database{}
	for file, t := range d {
		clone[file] = newTable(t.rows())
	}
	return clone
}

func lines(contents []byte) []string {
	if len(contents) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(contents), "\n"), "\n")
}

func joinLines(rows []string) []byte {
	if len(rows) == 0 {
		return nil
	}
	return []byte(strings.Join(rows, "\n") + "\n")
}

func entryName(row string) string {
	name, _, _ := strings.Cut(row, ":")
	return name
}

func (d Database) row(file, name string) string {
	if t := d[file]; t != nil && t.byName[name] != nil {
		return *t.byName[name]
	}
	return ""
}

func column(row string, n int) string {
	for range n {
		_, row, _ = strings.Cut(row, ":")
	}
	return entryName(row)
}

func withColumn(row string, n int, value string) string {
	if column(row, n) == value {
		return row
	}
	fields := strings.Split(row, ":")
	fields = append(fields, make([]string, max(0, n+1-len(fields)))...)
	fields[n] = value
	return strings.Join(fields, ":")
}

func (d Database) get(file, name string, n int) string { return column(d.row(file, name), n) }

// set changes one field of an entry, if there is such an entry.
func (d Database) set(file, name string, n int, value string) {
	if row := d.row(file, name); row != "" {
		*d[file].byName[name] = withColumn(row, n, value)
	}
}

// add enters an account in a file that the host has.
func (d Database) add(file string, fields ...string) {
	if t, row := d[file], strings.Join(fields, ":"); t != nil && t.byName[entryName(row)] == nil {
		t.local = append(t.local, t.index(row))
	}
}

// Identity is what the host knows of a user.
type Identity struct {
	UID, GID int
	Home     string
}

// userFiles and groupFiles are where accounts are looked up, in order.
var (
	userFiles  = []string{Passwd, VendorPasswd}
	groupFiles = []string{Groups, VendorGroups}
)

// User looks a user up.
func (d Database) User(name string) (Identity, bool) {
	for _, file := range userFiles {
		row := d.row(file, name)
		uid, uidErr := strconv.Atoi(column(row, idColumn))
		gid, gidErr := strconv.Atoi(column(row, gidColumn))
		if uidErr == nil && gidErr == nil {
			return Identity{uid, gid, column(row, homeColumn)}, true
		}
	}
	return Identity{}, false
}

// UserName is the name of the user with an ID, or empty.
func (d Database) UserName(uid int) string { return d.holder(userFiles, uid) }

// Group looks a group's ID up.
func (d Database) Group(name string) (int, bool) {
	for _, file := range groupFiles {
		if gid, err := strconv.Atoi(d.get(file, name, idColumn)); err == nil {
			return gid, true
		}
	}
	return 0, false
}

// holder is the name that has an ID in some files, or empty.
func (d Database) holder(files []string, id int) string {
	for _, file := range files {
		if t := d[file]; t != nil && t.byID[id] != "" {
			return t.byID[id]
		}
	}
	return ""
}
