package accounts

import (
	"cmp"
	"slices"
	"strings"
)

// User is a wanted user. Zero fields leave an existing one as it is. It is part of the stored format.
type User struct {
	Name         string   `json:"name"`
	PasswordHash *string  `json:"passwordHash,omitempty"`
	UID          *int     `json:"uid,omitempty"`
	Gecos        string   `json:"gecos,omitempty"`
	Home         string   `json:"home,omitempty"`
	Shell        string   `json:"shell,omitempty"`
	PrimaryGroup string   `json:"primaryGroup,omitempty"`
	Groups       []string `json:"groups,omitempty"`
	System       bool     `json:"system,omitempty"`
	NoUserGroup  bool     `json:"noUserGroup,omitempty"`
	Origin       string   `json:"origin,omitempty"`
}

// Group is a wanted group. It is part of the stored format.
type Group struct {
	Name         string  `json:"name"`
	GID          *int    `json:"gid,omitempty"`
	PasswordHash *string `json:"passwordHash,omitempty"`
	System       bool    `json:"system,omitempty"`
	Origin       string  `json:"origin,omitempty"`
}

// Wanted is the accounts of one config.
type Wanted struct {
	Users  []User  `json:"users,omitempty"`
	Groups []Group `json:"groups,omitempty"`
}

// Earlier is what the account files held before nodetend. It is part of the stored format.
type Earlier struct {
	Fields []Field `json:"fields,omitempty"`
	// Joined lists the memberships that nodetend added.
	Joined []Membership `json:"joined,omitempty"`
	// Created lists the users that nodetend made and still manages, and Locked those that have left the config.
	Created []Creation `json:"created,omitempty"`
	Locked  []Creation `json:"locked,omitempty"`
}

// Field is the earlier value of one column of one entry.
type Field struct {
	File   string `json:"file"`
	Name   string `json:"name"`
	Column int    `json:"column"`
	Value  string `json:"value"`
	// Set is what nodetend put there, if that is known.
	Set string `json:"set,omitempty"`
}

// Membership is a user's place in a group.
type Membership struct {
	User  string `json:"user"`
	Group string `json:"group"`
}

// Creation is a user that nodetend made. If someone deletes it, it comes back with the ID that its files have.
type Creation struct {
	Name string `json:"name"`
	UID  int    `json:"uid"`
	// Hash and Expiry are what a locked user had before the lock.
	Hash   string `json:"hash,omitempty"`
	Expiry string `json:"expiry,omitempty"`
}

// Completed fills in Field.Set, which format 1 lacks, from the accounts that were wanted then.
func (e Earlier) Completed(wanted Wanted) Earlier {
	set := map[cell]string{}
	hash := func(name string, hash *string, files ...string) {
		for _, file := range files {
			if hash != nil {
				set[cell{file, name, hashColumn}] = storedHash(*hash)
			}
		}
	}
	for _, u := range wanted.Users {
		hash(u.Name, u.PasswordHash, Shadow, Passwd)
		set[cell{Passwd, u.Name, gecosColumn}], set[cell{Passwd, u.Name, homeColumn}], set[cell{Passwd, u.Name, shellColumn}] = u.Gecos, u.Home, u.Shell
	}
	for _, g := range wanted.Groups {
		hash(g.Name, g.PasswordHash, GShadow, Groups)
	}
	e.Fields = slices.Clone(e.Fields)
	for i, f := range e.Fields {
		e.Fields[i].Set = set[f.cell()]
	}
	return e
}

// cell is one column of one entry.
type cell struct {
	file, name string
	column     int
}

func (f Field) cell() cell { return cell{f.File, f.Name, f.Column} }

// storedHash is never empty, which would let anyone in.
func storedHash(hash string) string { return cmp.Or(strings.TrimSpace(hash), noPassword) }
