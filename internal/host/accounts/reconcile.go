package accounts

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Problem is an account that cannot be as wanted.
type Problem struct{ Subject, Origin, Why string }

// Outcome is what Reconcile did.
type Outcome struct {
	Earlier  Earlier
	Problems []Problem
}

// Settings are facts about the host.
type Settings struct {
	// Shell is for new users that name none.
	Shell string
	// Lost says that the files may hold nodetend's own earlier work, so their hashes are not the host's own.
	Lost bool
}

const (
	// noPassword matches no password. Unlike "!", sshd does not take it for a locked account and refuse its keys.
	noPassword = "*"
	locked     = "!"
	// longAgo, as an expiry date, shuts out keys too.
	longAgo = "1"
)

type editor struct {
	Database
	Settings
	Outcome
	// was, joined, created and lockedOut index the Earlier that the editor began with.
	was                map[cell]string
	joined             map[Membership]bool
	created, lockedOut map[string]Creation
	// reserved holds the IDs that the config asks for by number.
	reserved map[int]bool
	members  map[cell]*memberList
}

// Reconcile edits d until it has the wanted accounts and nothing that is left of earlier configs.
// No account is ever deleted, because files may belong to it.
func Reconcile(d Database, wanted Wanted, earlier Earlier, settings Settings) Outcome {
	e := &editor{
		Database: d, Settings: settings, was: map[cell]string{}, joined: map[Membership]bool{},
		created: byName(earlier.Created), lockedOut: byName(earlier.Locked), reserved: map[int]bool{}, members: map[cell]*memberList{},
	}
	for _, u := range wanted.Users {
		e.reserved[*cmp.Or(u.UID, new(0))] = true
	}
	for _, g := range wanted.Groups {
		e.reserved[*cmp.Or(g.GID, new(0))] = true
	}
	for _, m := range earlier.Joined {
		e.joined[m] = true
	}
	for _, f := range earlier.Fields {
		e.restore(f)
	}
	for _, g := range wanted.Groups {
		if err := e.group(g); err != nil {
			e.Problems = append(e.Problems, Problem{"group " + g.Name, g.Origin, err.Error()})
		}
	}
	for _, u := range wanted.Users {
		if err := e.user(u); err != nil {
			e.Problems = append(e.Problems, Problem{"user " + u.Name, u.Origin, err.Error()})
		}
	}
	e.retire(wanted, earlier)
	for at, list := range e.members {
		if list.changed {
			d.set(at.file, at.name, at.column, list.String())
		}
	}
	return e.Outcome
}

func byName(list []Creation) map[string]Creation {
	index := map[string]Creation{}
	for _, c := range list {
		index[c.Name] = c
	}
	return index
}

// restore gives a field its earlier value, unless someone has set another since. That one stays if the config lets the field go.
func (e *editor) restore(f Field) {
	e.was[f.cell()] = f.Value
	switch now := e.get(f.File, f.Name, f.Column); {
	case f.Set == "" || now == f.Set:
		e.set(f.File, f.Name, f.Column, f.Value)
	case f.Column == hashColumn && now == locked+f.Set:
		// Unlocking must not bring a revoked hash back.
		e.set(f.File, f.Name, f.Column, locked+f.Value)
	}
}

func (e *editor) retire(wanted Wanted, earlier Earlier) {
	for _, m := range e.Earlier.Joined {
		delete(e.joined, m)
	}
	for m := range e.joined {
		e.setMember(m, false)
	}
	stays := map[string]bool{}
	for _, u := range wanted.Users {
		stays[u.Name] = true
	}
	for i, c := range slices.Concat(earlier.Locked, earlier.Created) {
		if stays[c.Name] {
			continue
		}
		// It is locked once. From then on the account is the administrator's.
		if i >= len(earlier.Locked) {
			c = e.lock(c)
		}
		e.Earlier.Locked = append(e.Earlier.Locked, c)
	}
}

// lock keeps the password behind a "!", as passwd -l does.
func (e *editor) lock(c Creation) Creation {
	file := e.hashFile(c.Name, Shadow, Passwd)
	c.Hash, c.Expiry = strings.TrimPrefix(e.get(file, c.Name, hashColumn), noPassword), e.get(Shadow, c.Name, expiryColumn)
	e.set(file, c.Name, hashColumn, locked+c.Hash)
	e.set(Shadow, c.Name, expiryColumn, longAgo)
	return c
}

// unlock takes back as much of the lock as the administrator has not changed.
func (e *editor) unlock(c Creation) {
	if file := e.hashFile(c.Name, Shadow, Passwd); e.get(file, c.Name, hashColumn) == locked+c.Hash {
		e.set(file, c.Name, hashColumn, storedHash(c.Hash))
	}
	if e.get(Shadow, c.Name, expiryColumn) == longAgo {
		e.set(Shadow, c.Name, expiryColumn, c.Expiry)
	}
}

func (e *editor) hashFile(name, shadow, plain string) string {
	if e.row(shadow, name) != "" {
		return shadow
	}
	return plain
}

// override sets a field, and remembers what it held.
func (e *editor) override(file, name string, n int, value string) {
	if value == "" {
		return
	}
	was, known := e.was[cell{file, name, n}]
	switch {
	case known:
	case e.Lost && n == hashColumn:
		was = noPassword
	default:
		was = e.get(file, name, n)
	}
	e.Earlier.Fields = append(e.Earlier.Fields, Field{file, name, n, was, value})
	e.set(file, name, n, value)
}

func (e *editor) overrideHash(name, shadow, plain string, hash *string) {
	if hash == nil {
		return
	}
	if shadow == Shadow && e.get(plain, name, hashColumn) == "x" {
		e.add(Shadow, name, noPassword, "", "", "", "", "", "", "")
	}
	e.override(e.hashFile(name, shadow, plain), name, hashColumn, storedHash(*hash))
}

var validName = regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9_.@-]{0,30}[a-zA-Z0-9_.@$-]?$`)

func check(name string, hash *string, fields ...string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("its name must be 1 to 32 letters, digits, dots, dashes and underscores")
	}
	if hash != nil {
		fields = append(fields, strings.TrimSpace(*hash))
	}
	if slices.ContainsFunc(fields, func(f string) bool { return strings.ContainsAny(f, ":\n\r\x00") }) {
		return fmt.Errorf("its fields may hold no colon and no line break")
	}
	return nil
}

// newID gives the ID that was asked for, or a free one: upwards from 1000, or for system accounts downwards.
func (e *editor) newID(asked *int, system bool, files []string) (int, error) {
	if asked != nil {
		if holder := e.holder(files, *asked); holder != "" {
			return 0, fmt.Errorf("its ID %d belongs to %s on this host; choose another", *asked, holder)
		}
		return *asked, nil
	}
	id, step := 1000, 1
	if system {
		id, step = 999, -1
	}
	// As useradd does, skip the gaps: files of a deleted account may still carry its ID.
	for _, file := range files {
		if !system && e.Has(file) {
			id = max(id, e.Database[file].highest+1)
		}
	}
	for ; id > 100 && id <= lastID; id += step {
		if e.holder(files, id) == "" && !e.reserved[id] {
			return id, nil
		}
	}
	return 0, fmt.Errorf("no ID is free; give one")
}

func (e *editor) addGroup(name string, gid int) {
	if !e.Has(Groups) {
		e.Load(Groups, nil)
	}
	e.add(Groups, name, "x", strconv.Itoa(gid), "")
	e.add(GShadow, name, locked, "", "")
}

func (e *editor) group(g Group) (err error) {
	if err := check(g.Name, g.PasswordHash); err != nil {
		return err
	}
	gid, exists := e.Group(g.Name)
	if exists && g.GID != nil && *g.GID != gid {
		return fmt.Errorf("it has ID %d on this host, not %d, and its files would be orphaned; drop gid, or run groupmod first", gid, *g.GID)
	}
	if !exists {
		if gid, err = e.newID(g.GID, g.System, groupFiles); err != nil {
			return err
		}
	}
	if !exists || g.PasswordHash != nil && e.row(Groups, g.Name) == "" {
		e.addGroup(g.Name, gid)
	}
	e.overrideHash(g.Name, GShadow, Groups, g.PasswordHash)
	return nil
}

func (e *editor) groupID(name string) (int, error) {
	if gid, found := e.Group(name); found {
		return gid, nil
	}
	if gid, err := strconv.Atoi(name); err == nil && e.holder(groupFiles, gid) != "" {
		return gid, nil
	}
	return 0, fmt.Errorf("its group %q does not exist on this host; add it under passwd.groups", name)
}

func (e *editor) user(u User) error {
	if err := check(u.Name, u.PasswordHash, u.Gecos, u.Home, u.Shell); err != nil {
		return err
	}
	if err := e.provide(u); err != nil {
		return err
	}
	if u.PrimaryGroup != "" {
		gid, err := e.groupID(u.PrimaryGroup)
		if err != nil {
			return err
		}
		e.override(Passwd, u.Name, gidColumn, strconv.Itoa(gid))
	}
	e.override(Passwd, u.Name, gecosColumn, u.Gecos)
	e.override(Passwd, u.Name, homeColumn, u.Home)
	e.override(Passwd, u.Name, shellColumn, u.Shell)
	e.overrideHash(u.Name, Shadow, Passwd, u.PasswordHash)
	for _, group := range u.Groups {
		gid, err := e.groupID(group)
		if err != nil {
			return err
		}
		if _, named := e.Group(group); !named {
			group = e.holder(groupFiles, gid)
		}
		if e.row(Groups, group) == "" {
			e.addGroup(group, gid)
		}
		if m := (Membership{u.Name, group}); e.setMember(m, true) || e.joined[m] {
			e.Earlier.Joined = append(e.Earlier.Joined, m)
		}
	}
	return nil
}

// provide sees to it that a user exists, and is not locked for having left an earlier config.
func (e *editor) provide(u User) error {
	made, wasMade := e.created[u.Name]
	lock, isLocked := e.lockedOut[u.Name]
	if isLocked {
		made, wasMade = Creation{Name: lock.Name, UID: lock.UID}, true
	}
	identity, exists := e.User(u.Name)
	switch {
	case !exists:
		if wasMade && u.UID == nil && e.holder(userFiles, made.UID) == "" {
			u.UID = &made.UID
		}
		return e.create(u)
	case u.UID != nil && *u.UID != identity.UID:
		return fmt.Errorf("it has ID %d on this host, not %d, and its files would be orphaned; drop uid, or run usermod first", identity.UID, *u.UID)
	case isLocked:
		e.unlock(lock)
	}
	if wasMade {
		e.Earlier.Created = append(e.Earlier.Created, made)
	}
	if e.row(Passwd, u.Name) == "" {
		e.add(Passwd, e.row(VendorPasswd, u.Name))
	}
	return nil
}

func (e *editor) create(u User) error {
	uid, err := e.newID(u.UID, u.System, userFiles)
	if err != nil {
		return err
	}
	const usersGroup = 100
	gid, hasOwn := e.Group(u.Name)
	switch {
	case u.PrimaryGroup != "":
		gid, err = e.groupID(u.PrimaryGroup)
	case u.NoUserGroup:
		gid = usersGroup
	case !hasOwn:
		if gid = uid; e.holder(groupFiles, gid) != "" {
			gid, err = e.newID(nil, u.System, groupFiles)
		}
		e.addGroup(u.Name, gid)
	}
	if err != nil {
		return err
	}
	hash := noPassword
	if e.Has(Shadow) {
		hash = "x"
	}
	e.add(Passwd, u.Name, hash, strconv.Itoa(uid), strconv.Itoa(gid), "", cmp.Or(u.Home, "/home/"+u.Name), e.Shell)
	e.add(Shadow, u.Name, noPassword, "", "", "", "", "", "", "")
	e.Earlier.Created = append(e.Earlier.Created, Creation{Name: u.Name, UID: uid})
	return nil
}

// setMember reports whether it changed the group file.
func (e *editor) setMember(m Membership, member bool) (changed bool) {
	for _, file := range []string{GShadow, Groups} {
		at := cell{file, m.Group, membersColumn}
		if e.members[at] == nil {
			e.members[at] = parseMembers(e.get(file, m.Group, membersColumn))
		}
		changed = e.members[at].set(m.User, member)
	}
	return changed
}
