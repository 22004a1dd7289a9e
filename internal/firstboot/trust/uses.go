package trust

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Use is the first fetch with a token that is for one host. Uses are kept beside the key that signed
// the tokens, so every server sees them, and they cannot be lost while the tokens still verify.
type Use struct {
	At      time.Time `json:"at"`
	Expires time.Time `json:"expires"`
	// From is the client's address. It is empty if that was one of the cluster's own, as behind kube-proxy.
	From string `json:"from,omitempty"`
	// Newest is when the newest Node of that moment was created, and Newcomers names the Nodes of that very second.
	// They tell which Nodes came later, with no need for the server's clock to agree with the API server's.
	Newest    time.Time `json:"newest,omitzero"`
	Newcomers []string  `json:"newcomers,omitempty"`
	// Listed is the resource version at which the Nodes were read. What happened to one before that is no news.
	Listed uint64 `json:"listed,omitempty"`
	// EndedBy names the Node whose registration ended the token, which stays ended when that Node is deleted.
	EndedBy string `json:"endedBy,omitempty"`
}

// Uses are by token ID. A Machine is among them, by its UID, only if its tokens ended before it had a nodeRef.
type Uses map[string]Use

// ReadUses returns the recorded uses.
func ReadUses(ctx context.Context, c client.Reader) (Uses, error) {
	var secret corev1.Secret
	if err := c.Get(ctx, SecretKey, &secret); err != nil {
		return nil, fmt.Errorf("read Secret %s: %w", SecretKey, err)
	}
	return decodeUses(secret.Data)
}

func decodeUses(data map[string][]byte) (Uses, error) {
	uses := Uses{}
	if text := data[usesKey]; len(text) > 0 && (json.Unmarshal(text, &uses) != nil || uses == nil) {
		return nil, fmt.Errorf("the key %s of Secret %s is damaged; run 'nodetend token --revoke-all', and make new tokens", usesKey, SecretKey)
	}
	return uses, nil
}

// RecordUse stores a token's first use, unless another got there first. It returns the uses that stand.
func RecordUse(ctx context.Context, c client.Client, id string, use Use) (uses Uses, err error) {
	err = update(ctx, c, func(data map[string][]byte) (err error) {
		if uses, err = decodeUses(data); err != nil {
			return err
		}
		if _, taken := uses[id]; taken {
			return nil
		}
		uses.dropExpired(use.At)
		uses[id] = use
		data[usesKey], err = json.Marshal(uses)
		return err
	})
	return uses, err
}

// RecordEnds stores uses that have ended, in place of those that have not.
func RecordEnds(ctx context.Context, c client.Client, ends Uses, now time.Time) error {
	return update(ctx, c, func(data map[string][]byte) error {
		uses, err := decodeUses(data)
		if err != nil {
			return err
		}
		uses.dropExpired(now)
		for id, end := range ends {
			if uses[id].EndedBy == "" {
				uses[id] = end
			}
		}
		data[usesKey], err = json.Marshal(uses)
		return err
	})
}

// dropExpired leaves an hour for a server whose clock is behind, and so still takes a token that has expired here.
func (uses Uses) dropExpired(now time.Time) {
	maps.DeleteFunc(uses, func(_ string, old Use) bool { return now.Sub(old.Expires) > time.Hour })
}
