package ignition

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	ignerrors "github.com/coreos/ignition/v2/config/shared/errors"
	"github.com/coreos/ignition/v2/config/v3_5/types"
	ignvalidate "github.com/coreos/ignition/v2/config/validate"
	vpath "github.com/coreos/vcontext/path"
	"github.com/coreos/vcontext/report"
	"k8s.io/utils/ptr"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
)

const (
	forceFile   = "/run/machine-config-daemon-force"
	stateFolder = "/var/lib/nodetend"
)

// MaxPathDepth bounds the levels of a path. The kernel walks all of them in each call, for each directory on the way.
const MaxPathDepth = 64

type validator struct {
	// legacy configs may repeat files, units, users and keys, and spell a fragment as contents.
	legacy   bool
	budget   *Budget
	claimed  map[string]string
	problems diagnostics.List
}

// validate checks one config by itself. Rules that span entries are checked once configs are merged.
// Files and directories are checked here and not by Ignition's library, which decodes slowly and refuses
// nodetend's own sources.
func validate(config *types.Config, legacy bool, budget *Budget) diagnostics.List {
	v := validator{legacy: legacy, budget: budget, claimed: map[string]string{}}
	for i := range config.Storage.Files {
		v.file(&config.Storage.Files[i], item(Field+".storage.files", i))
	}
	for i, directory := range config.Storage.Directories {
		field := item(Field+".storage.directories", i)
		v.node(directory.Node, field)
		v.mode(directory.Mode, directory.Path, field, true)
	}
	for i, link := range config.Storage.Links {
		field := item(Field+".storage.links", i)
		v.node(link.Node, field)
		if target := ptr.Deref(link.Target, ""); target == "" || strings.ContainsRune(target, 0) {
			v.problems.Errorf(field+".target", "the link %q needs a target", link.Path)
		}
	}
	v.units(config.Systemd.Units)
	v.accounts(config.Passwd)
	v.rest(*config)
	return v.problems
}

// rest leaves units, accounts, disks and the header to Ignition's own rules.
func (v *validator) rest(config types.Config) {
	config.Storage.Files, config.Storage.Directories, config.Storage.Links = nil, nil, nil
	if reflect.DeepEqual(config, types.Config{Ignition: types.Ignition{Version: Version}}) {
		return
	}
	for _, entry := range ignvalidate.ValidateWithContext(config, nil).Entries {
		field := fieldOf(entry.Context)
		// What follows a unit parser's complaint may quote the unit.
		message, _, _ := strings.Cut(entry.Message, " after section name")
		if steps := entry.Context.Path; len(steps) > 2 && steps[0] == "systemd" && !strings.HasPrefix(message, "unit ") {
			message = fmt.Sprintf("unit %q: %s", config.Systemd.Units[steps[2].(int)].Name, message)
		}
		switch {
		case entry.Message == ignerrors.ErrDuplicate.Error() && v.legacy:
		case entry.Message == ignerrors.ErrInvalidSystemdExt.Error():
			v.problems.Errorf(field, "%s; the name must end in its type, such as .service, .timer or .mount", message)
		case entry.Kind == report.Error:
			v.problems.Errorf(field, "%s", message)
		default:
			v.problems.Warnf(field, "%s", message)
		}
	}
}

func fieldOf(context vpath.ContextPath) string {
	field := Field
	for _, step := range context.Path {
		if index, ok := step.(int); ok {
			field = item(field, index)
		} else {
			field += fmt.Sprint(".", step)
		}
	}
	return field
}

func (v *validator) node(node types.Node, field string) {
	switch p := node.Path; {
	case p == "":
		v.problems.Errorf(field+".path", "a path is required")
	case !path.IsAbs(p):
		v.problems.Errorf(field+".path", "path %q is not absolute", p)
	case path.Clean(p) != p:
		v.problems.Errorf(field+".path", "path %q is not in its simplest form; write %q", p, path.Clean(p))
	case p == "/" || strings.ContainsFunc(p, unicode.IsControl) || tooLong(p):
		v.problems.Errorf(field+".path", "%.200q is not a path that can be managed", p)
	case strings.Count(p, "/") > MaxPathDepth:
		v.problems.Errorf(field+".path", "%.200q is past the limit of %d levels; choose a shorter path", p, MaxPathDepth)
	case p == forceFile || p == stateFolder || strings.HasPrefix(p, stateFolder+"/"):
		v.problems.Errorf(field+".path", "%q belongs to nodetend itself", p)
	case v.claimed[p] != "" && v.legacy && strings.Contains(field, ".files["):
		v.problems.Warnf(field+".path", "%q is also at %s, which this entry replaces", p, v.claimed[p])
	case v.claimed[p] != "":
		v.problems.Errorf(field+".path", "duplicate entry: %q is also at %s", p, v.claimed[p])
	}
	v.claimed[node.Path] = field
	v.owner(node.User.ID, node.User.Name, field, ".user")
	v.owner(node.Group.ID, node.Group.Name, field, ".group")
}

func tooLong(p string) bool {
	const nameMax, pathMax = 255, 4095
	return len(p) > pathMax || (len(p) > nameMax && slices.ContainsFunc(strings.Split(p, "/"), func(name string) bool { return len(name) > nameMax }))
}

func (v *validator) owner(id *int, name *string, field, key string) {
	if id != nil && ptr.Deref(name, "") != "" {
		v.problems.Errorf(field+key, "give either id or name, not both")
	}
	v.id(id, field, key+".id")
}

func (v *validator) id(id *int, field, key string) {
	if id != nil && (*id < 0 || int64(*id) >= 1<<32-1) {
		v.problems.Errorf(field+key, "%d is not a valid ID", *id)
	}
}

// mode allows a directory the setgid and sticky bits, unless the number is plainly octal digits read as decimal.
func (v *validator) mode(mode *int, p, field string, directory bool) {
	if mode == nil {
		return
	}
	m := *mode
	hint := ""
	if meant, err := strconv.ParseInt(strconv.Itoa(m), 8, 32); err == nil && meant <= 0o777 {
		hint = fmt.Sprintf("; %d is decimal: for octal write 0%d in YAML, or %d in JSON", m, m, meant)
	}
	switch {
	case m < 0:
		v.problems.Errorf(field+".mode", "the mode of %q is negative", p)
	case directory && m <= 0o7777 && m&0o700 == 0o700:
	case m > 0o777:
		v.problems.Errorf(field+".mode", "mode %d (octal %#o) of %q is above 0777%s", m, m, p, hint)
	case m == 400 || m == 440 || m == 444 || m == 500:
		v.problems.Warnf(field+".mode", "%q gets the unusual mode %#o%s", p, m, hint)
	}
}

// KeepsContents reports whether an entry leaves a file's contents to the host. Ignition 2 has no way to leave
// the source out, so an empty one counts too where the entry says not to overwrite.
func KeepsContents(file *types.File) bool {
	source := file.Contents.Source
	return source == nil || *source == "" && !ptr.Deref(file.Overwrite, true)
}

func (v *validator) file(file *types.File, field string) {
	v.node(file.Node, field)
	v.mode(file.Mode, file.Path, field, false)
	if ptr.Deref(file.Overwrite, false) && file.Contents.Source == nil {
		v.problems.Errorf(field+".overwrite", "%q has overwrite: true but no contents.source; for an empty file give `source: \"data:,\"`", file.Path)
	}
	if !KeepsContents(file) && *file.Contents.Source == "" {
		v.problems.Warnf(field+".contents.source", "%q: the source is an empty string, which a host refuses where the file has contents; write `data:,` if an empty file is meant", file.Path)
	}
	v.resource(file.Contents, file.Path, field+".contents")
	if ptr.Deref(file.Mode, 0)&0o111 != 0 && hasSpoiltShebang(file.Contents) {
		v.problems.Warnf(field+".contents", "the script %q cannot start, since its #! line has a byte order mark or ends in CRLF; save it as UTF-8 with LF", file.Path)
	}
	for i, fragment := range file.Append {
		if v.legacy {
			v.resource(fragment, file.Path, field+".contents")
		} else {
			v.resource(fragment, file.Path, item(field+".append", i))
		}
	}
}

func (v *validator) resource(resource types.Resource, p, field string) {
	before := len(v.problems)
	if c := ptr.Deref(resource.Compression, ""); c != "" && c != "gzip" {
		v.problems.Errorf(field+".compression", "%q: the only compression is gzip", p)
	}
	if resource.Verification.Hash != nil && (resource.Source == nil || resource.Verification.Validate(vpath.ContextPath{}).IsFatal()) {
		v.problems.Errorf(field+".verification.hash", "%q: a hash needs a source, and the form sha256-HEX or sha512-HEX", p)
	}
	source := ptr.Deref(resource.Source, "")
	if _, err := resource.HTTPHeaders.Parse(); err != nil || (len(resource.HTTPHeaders) > 0 && !IsRemote(source)) {
		v.problems.Errorf(field+".httpHeaders", "%q: headers need an https source, and each a name and a value", p)
	}
	if len(v.problems) == before && source != "" {
		if err := v.source(resource, source); err != nil {
			v.problems.Errorf(field+".source", "%q: %v", p, err)
		}
	}
}

func (v *validator) source(resource types.Resource, source string) error {
	switch {
	case IsData(source):
		return v.budget.check(resource)
	case IsRemote(source):
		if u, err := url.Parse(source); err != nil || u.Host == "" {
			return ignerrors.ErrInvalidUrl
		}
		if resource.Verification.Hash == nil {
			return errors.New("a remote source needs verification.hash (sha256-HEX or sha512-HEX), so that every node gets the same bytes")
		}
		return nil
	case strings.HasPrefix(source, SnapshotPrefix):
		return nil
	case strings.HasPrefix(source, TemplatePrefix):
		return checkTemplate(source)
	default:
		return errors.New("the source must be a data: URL, or an https:// URL with a hash; plain text goes in `inline`")
	}
}

// units keeps names from reaching outside systemd's folder.
func (v *validator) units(units []types.Unit) {
	unsafe := func(name string) bool {
		return len(name) > 255 || strings.ContainsRune(name, '/') || strings.ContainsFunc(name, unicode.IsControl)
	}
	for i, unit := range units {
		field := item(Field+".systemd.units", i)
		if unsafe(unit.Name) || strings.ContainsRune(unit.Name, ' ') {
			v.problems.Errorf(field+".name", "%.300q is not a unit name", unit.Name)
		}
		for j, dropin := range unit.Dropins {
			if unsafe(dropin.Name) {
				v.problems.Errorf(item(field+".dropins", j)+".name", "%.300q is not a file name", dropin.Name)
			}
		}
	}
}

// accounts keeps values from breaking the lines of /etc/passwd, /etc/shadow and /etc/group.
func (v *validator) accounts(passwd types.Passwd) {
	name := func(name, field string) {
		if name == "" || name == "." || name == ".." || name[0] == '-' || strings.ContainsAny(name, ":,/ ") || strings.ContainsFunc(name, unicode.IsControl) {
			v.problems.Errorf(field, "%.100q is not a valid account name", name)
		}
	}
	entry := func(value *string, field string) {
		if strings.ContainsAny(ptr.Deref(value, ""), ":\n\r\x00") {
			v.problems.Errorf(field, "must not hold a colon or a line break")
		}
	}
	for i, user := range passwd.Users {
		field := item(Field+".passwd.users", i)
		name(user.Name, field+".name")
		v.id(user.UID, field, ".uid")
		entry(user.PasswordHash, field+".passwordHash")
		entry(user.Gecos, field+".gecos")
		entry(user.HomeDir, field+".homeDir")
		entry(user.Shell, field+".shell")
		entry(user.PrimaryGroup, field+".primaryGroup")
		for j, group := range user.Groups {
			name(string(group), item(field+".groups", j))
		}
	}
	for i, group := range passwd.Groups {
		field := item(Field+".passwd.groups", i)
		name(group.Name, field+".name")
		v.id(group.Gid, field, ".gid")
		entry(group.PasswordHash, field+".passwordHash")
	}
}

// CheckNames repeats the checks that keep a host safe, for a config that someone else may have rendered:
// paths, unit names and account fields.
func CheckNames(config *types.Config) error {
	v := validator{claimed: map[string]string{}}
	for i, file := range config.Storage.Files {
		v.node(types.Node{Path: file.Path}, item(Field+".storage.files", i))
	}
	for i, directory := range config.Storage.Directories {
		v.node(types.Node{Path: directory.Path}, item(Field+".storage.directories", i))
	}
	for i, link := range config.Storage.Links {
		v.node(types.Node{Path: link.Path}, item(Field+".storage.links", i))
	}
	v.units(config.Systemd.Units)
	v.accounts(config.Passwd)
	return v.problems.Err()
}
