package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/patching/patchlist"
	"github.com/nodetend/nodetend/internal/rollout"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// fitToAsk says why a node would give no answer soon, or one that is not the pool's.
func fitToAsk(node *corev1.Node) error {
	why, leaves := rollout.Leaves(node)
	switch unhealthy, _ := protocol.Health(node); {
	case leaves:
		return errors.New(why)
	case unhealthy != "":
		return errors.New("it is " + unhealthy)
	case protocol.Exempts(node.Labels):
		return errors.New("it is exempt from rollouts")
	case protocol.ReadNode(node.Annotations).Report.Phase.Begun():
		return errors.New("it is in the middle of an update")
	}
	return nil
}

// askOne asks the first of some equal nodes that is fit for it. It names the node that it has asked, if it has.
func (p *Patcher) askOne(ctx context.Context, names []string, request protocol.UpgradesRequest) (asked string, _ *v1alpha1.AvailableUpgrades, unfit error) {
	for _, name := range names {
		var node corev1.Node
		err := p.Live.Get(ctx, client.ObjectKey{Name: name}, &node)
		if err == nil {
			err = fitToAsk(&node)
		}
		if err != nil {
			unfit = fmt.Errorf("node %s: %w", name, err)
			continue
		}
		upgrades, err := p.ask(ctx, &node, request)
		if err != nil {
			err = fmt.Errorf("node %s: %w", name, err)
		}
		return name, upgrades, err
	}
	return "", nil, unfit
}

// ask puts the request on the Node, waits for the answer, and takes the request away again.
func (p *Patcher) ask(ctx context.Context, node *corev1.Node, request protocol.UpgradesRequest) (*v1alpha1.AvailableUpgrades, error) {
	request.ID = rand.Text()[:10]
	text, _ := json.Marshal(request) // Strings always encode.
	asked := node.DeepCopy()
	protocol.Annotate(&asked.ObjectMeta, protocol.UpgradesRequestKey, string(text))
	if err := p.Writer.Patch(ctx, asked, client.MergeFrom(node)); err != nil {
		return nil, err
	}
	defer p.withdraw(ctx, node, string(text))

	deadline := time.After(p.Patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-deadline:
			return nil, fmt.Errorf("no answer within %s; see that its agent runs, and that its repositories answer", p.Patience)
		case <-time.After(pause):
		}
		var report v1alpha1.NodeInventory
		key := client.ObjectKeyFromObject(node)
		if err := errors.Join(client.IgnoreNotFound(p.Live.Get(ctx, key, &report)), p.Live.Get(ctx, key, asked)); err != nil {
			return nil, err
		}
		switch answer := report.Upgrades; {
		case answer != nil && answer.Request == request.ID && answer.Error != "":
			return nil, errors.New(answer.Error)
		case answer != nil && answer.Request == request.ID:
			return answer, patchlist.CheckAnswer(answer.Packages)
		case protocol.ReadUpgradesRequest(asked.Annotations).ID != request.ID:
			return nil, errors.New("another patch of the pool has asked it meanwhile")
		}
		asked = &corev1.Node{} // Decoding would keep annotations that have gone.
	}
}

// withdraw removes the request, unless another has taken its place. One that stays does no harm: it has been answered.
func (p *Patcher) withdraw(ctx context.Context, node *corev1.Node, request string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	const path = "/metadata/annotations/nodetend.io~1upgrades-request"
	patch, _ := json.Marshal([]map[string]string{{"op": "test", "path": path, "value": request}, {"op": "remove", "path": path}})
	_ = p.Writer.Patch(ctx, node, client.RawPatch(types.JSONPatchType, patch))
}
