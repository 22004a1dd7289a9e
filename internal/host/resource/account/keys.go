package account

import (
	"cmp"
	"path"
	"regexp"

	"github.com/nodetend/nodetend/internal/host/accounts"
	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
)

// Keys is homes and SSH keys. They come after the files, which may set the same paths.
type Keys struct{ resource.Defaults }

// Compile places the homes of new users, and the keys.
func (Keys) Compile(p *resource.Plan, wanted *desired.Config) { planOf(p).compileKeys(wanted.Users) }

func (p *plan) identity(u desired.User) accounts.Identity {
	identity, found := p.after.User(u.Name)
	if !found || p.unable != "" {
		identity.UID, identity.GID = disk.AnyID, disk.AnyID
	}
	usual := path.Join("/home", path.Base(u.Name))
	if u.Name == "root" {
		usual = "/root"
	}
	identity.Home = path.Join("/", cmp.Or(u.HomeDir, identity.Home, usual))
	return identity
}

var coreOS = regexp.MustCompile(`(?m)^(ID|VARIANT_ID)="?(rhcos|scos|coreos)"?$`)

// keyring is the keys for one authorized_keys. Users that share a home share the file.
type keyring struct {
	// user is the first that gives it keys.
	user  desired.User
	file  string
	owner accounts.Identity
	keys  []string
	lines []byte
}

// gatherKeys gives the keyring of each user that has keys.
func (p *plan) gatherKeys(users []desired.User) map[string]*keyring {
	// CoreOS has a directory of fragments, one of which is Ignition's.
	name := ".ssh/authorized_keys"
	if len(users) > 0 {
		if release, _ := p.Layout.Read("/etc/os-release"); coreOS.Match(release) {
			name += ignitionsFragment
		}
	}
	keyrings, keyringOf := map[string]*keyring{}, map[string]*keyring{}
	for _, u := range users {
		if len(accounts.KeyLines(u.SSHKeys)) == 0 {
			continue
		}
		file := path.Join(p.identity(u).Home, name)
		ring := keyrings[p.Layout.Follow(file)]
		if ring == nil {
			ring = &keyring{user: u, file: file, owner: p.homeOwner(u)}
			keyrings[p.Layout.Follow(file)] = ring
		}
		ring.keys, keyringOf[u.Name] = append(ring.keys, u.SSHKeys...), ring
	}
	for _, ring := range keyrings {
		ring.lines = accounts.KeyLines(ring.keys)
	}
	return keyringOf
}

// homeOwner is the user whose files a user's keys go into. To give them to another who only shares the home would lock the owner out.
func (p *plan) homeOwner(u desired.User) accounts.Identity {
	identity := p.identity(u)
	home := p.Layout.Follow(identity.Home)
	node, _ := p.Records.Present.At(home)
	name := p.after.UserName(node.UID)
	owner, found := p.after.User(name)
	if p.unable != "" || node.Type != disk.Directory || !found || owner.UID == identity.UID || p.Layout.Follow(owner.Home) != home {
		return identity
	}
	p.Warn("user %s has the home of %s, so its SSH keys admit to both accounts", u.Name, name)
	return owner
}

// addToFile puts keys into an authorized_keys that the config also sets as a file, and reports whether it does.
func (p *plan) addToFile(ring *keyring) bool {
	resolved := p.Layout.Follow(ring.file)
	item, _ := p.Layout.Placed(resolved)
	switch item.Role {
	case store.Fragment:
		if len(item.Lines) > 0 {
			p.Refuse(item.Path, item.Origin, "it is given lines, and the SSH keys of %s too; give the lines as keys", ring.user.Name)
		}
		// sshd must be able to read a file that is new.
		if item.Keys = p.Hold(disk.Node{}, ring.lines).Sum; item.Keep.User && item.Keep.Group {
			item.UID, item.GID = ring.owner.UID, ring.owner.GID
		}
	case store.File:
		text, err := p.BytesOf(item.Node)
		p.Fail(err)
		item.Node = p.Hold(item.Node, accounts.KeysOf(text).Replace(text, ring.lines).Contents)
	default:
		return false
	}
	p.Layout.Amend(resolved, item)
	return true
}

func (p *plan) compileKeys(users []desired.User) {
	keyringOf := p.gatherKeys(users)
	created := map[string]bool{}
	for _, c := range p.Records.Ledger.Accounts.Created {
		created[c.Name] = true
	}
	for _, u := range users {
		owner, ring := p.identity(u), keyringOf[u.Name]
		home := owner.Home
		if ring != nil {
			owner = ring.owner
		}
		item := func(name string, role store.Role, node disk.Node) store.Item {
			node.UID, node.GID = owner.UID, owner.GID
			return store.Item{Path: name, Role: role, Node: node, Name: u.Name, Origin: u.Origin}
		}
		private := disk.Node{Type: disk.Directory, Mode: 0o700}
		if home != "/" && (ring != nil || created[u.Name] && !u.NoCreateHome) {
			p.Layout.Place(item(home, store.HomeDirectory, private))
		}
		if ring == nil || ring.user.Name != u.Name {
			continue
		}
		role, sshDir := store.KeyBlock, path.Join(home, ".ssh")
		if p.Layout.Place(item(sshDir, store.KeyDirectory, private)); path.Dir(ring.file) != sshDir {
			role = store.KeyFile
			p.Layout.Place(item(path.Dir(ring.file), store.KeyDirectory, private))
		}
		if !p.addToFile(ring) {
			p.Layout.Place(item(ring.file, role, p.Hold(disk.Node{Mode: 0o600}, ring.lines)))
		}
	}
}
