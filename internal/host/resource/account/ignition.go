package account

import (
	"bytes"
	"context"

	"github.com/nodetend/nodetend/internal/host/accounts"
	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/filetree"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
)

// ignitionsFragment, added to the path of an authorized_keys, is where most builds of Ignition write keys.
const ignitionsFragment = ".d/ignition"

// Plan takes revoked keys out of Ignition's fragment too, where the keys are managed in authorized_keys. sshd may read
// both, and Flatcar makes the one from the other.
func (Keys) Plan(_ context.Context, p *resource.Plan) {
	if p.Purpose != resource.Update && p.Purpose != resource.Release {
		return
	}
	for _, old := range p.Records.Manifest.Items {
		if old.KeysSum() != "" && p.Records.Provisioned() {
			now, _ := p.Layout.Placed(p.Layout.Follow(old.Path))
			if revoked := accounts.Without(keysOf(p, old), keysOf(p, now)); len(revoked) > 0 {
				revoke(p, old.Path+ignitionsFragment, revoked)
			}
		}
	}
}

func keysOf(p *resource.Plan, item store.Item) []byte {
	if item.KeysSum() == "" {
		return nil
	}
	keys, _ := p.BytesOf(disk.Node{Type: disk.File, Sum: item.KeysSum()}) // The comparison has told of a damaged blob.
	return keys
}

func revoke(p *resource.Plan, name string, revoked []byte) {
	resolved, err := p.Records.Present.Resolve(name)
	if p.FailUnlessOdd(err) || p.Manages(resolved) || p.Steps[resolved] != nil {
		return
	}
	found, err := p.Records.Present.At(resolved)
	if p.FailUnlessOdd(err) || found.Type != disk.File {
		return
	}
	contents, err := filetree.ReadLimited(p.FS, resolved)
	if rest := accounts.Without(contents, revoked); !p.FailUnlessOdd(err) && !bytes.Equal(rest, accounts.Without(contents, nil)) {
		found = p.WithExtended(resolved, found.Holding(contents))
		p.AddStep(resolved, found, p.Hold(found, rest))
	}
}
