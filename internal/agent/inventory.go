package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/host/pkgmgr"
	"github.com/nodetend/nodetend/internal/patching/inventory"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/internal/rollout/update"
)

const (
	// inventoryTrusted is how long the agent goes by what it knows of its NodeInventory, which someone may delete.
	inventoryTrusted = 15 * time.Minute
	// longestResolve bounds the refresh of the repositories and the solver's run.
	longestResolve = 5 * time.Minute
	// mostUpgrades is the bound of a NodeInventory's schema.
	mostUpgrades = 4096
)

// inventoryLook is what a pass knows and the inventory needs.
type inventoryLook struct {
	// node is nil while the cluster is unknown.
	node *corev1.Node
	// repaired are paths whose repair takes effect only at the next boot.
	repaired []string
	// generation is the one in place, and exempt its paths that another program owns.
	generation int
	exempt     []string
}

// storedInventory is what the NodeInventory is known to hold.
type storedInventory struct {
	content inventoryContent
	read    time.Time
}

type inventoryContent struct {
	owner            metav1.OwnerReference
	digest, answered string
}

func contentOf(object *v1alpha1.NodeInventory) (c inventoryContent) {
	if len(object.OwnerReferences) == 1 {
		c.owner = object.OwnerReferences[0]
	}
	if digest := inventory.Digest(object.Host); digest == object.Annotations[inventory.DigestAnnotation] {
		c.digest = digest
	}
	if object.Upgrades != nil {
		c.answered = object.Upgrades.Request
	}
	return c
}

// offerLook has the inventory brought up to date, unless the host is in the middle of an update.
func (a *Agent) offerLook(v *view) {
	if v.state.Update != nil && v.state.Update.ByAgent {
		return
	}
	select {
	case <-a.looks: // A later look replaces one that still waits.
	default:
	}
	a.looks <- inventoryLook{v.node, v.state.NeedsReboot, v.state.Generation, v.notes.Policy.Drift.Exempt}
}

// keepInventory runs beside the passes, since a package manager may take minutes. After an error, the next pass makes it try again.
func (a *Agent) keepInventory(ctx context.Context) {
	var (
		stored    storedInventory
		answer    *v1alpha1.AvailableUpgrades
		lastError string
	)
	for {
		var look inventoryLook
		select {
		case <-ctx.Done():
			return
		case look = <-a.looks:
		}
		a.checkEffect(ctx, look)
		found, err := a.survey(ctx)
		if err == nil && look.node != nil {
			object := inventoryOf(look, found)
			switch request := protocol.ReadUpgradesRequest(look.node.Annotations); {
			case request.ID == "":
				answer = nil
			case answer == nil || answer.Request != fact(request.ID):
				answer = a.resolve(ctx, request)
				a.wake() // The pass gives the memory back.
			}
			object.Upgrades = answer
			err = a.storeInventory(ctx, object, &stored)
		}
		if err == nil {
			lastError = ""
		} else if text := protocol.Steady(err.Error(), update.MessageLimit); text != lastError && ctx.Err() == nil {
			lastError = text
			a.Log.Warn("cannot report the inventory", "error", text)
		}
	}
}

func inventoryOf(look inventoryLook, found v1alpha1.HostInventory) *v1alpha1.NodeInventory {
	node, info := look.node, look.node.Status.NodeInfo
	found.Kernel, found.Kubelet, found.Runtime = cmp.Or(found.Kernel, fact(info.KernelVersion)), fact(info.KubeletVersion), fact(info.ContainerRuntimeVersion)
	found.RebootReasons = fewFacts(slices.Concat(found.RebootReasons, look.repaired))
	object := inventory.Object(node.Name, found)
	object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	return object
}

// storeInventory writes the object only if the API server has another.
func (a *Agent) storeInventory(ctx context.Context, object *v1alpha1.NodeInventory, stored *storedInventory) error {
	wanted := contentOf(object)
	if stored.content == wanted && a.Clock.Since(stored.read) < inventoryTrusted {
		return nil
	}
	*stored = storedInventory{}
	read, err := a.API.Inventory(ctx)
	switch {
	case apierrors.IsNotFound(err):
		err = a.API.StoreInventory(ctx, object)
	case err == nil && contentOf(read) != wanted:
		object.ResourceVersion = read.ResourceVersion
		err = a.API.StoreInventory(ctx, object)
	}
	if err == nil {
		*stored = storedInventory{wanted, a.Clock.Now()}
	}
	return err
}

// resolve asks the package manager what it would upgrade.
func (a *Agent) resolve(ctx context.Context, request protocol.UpgradesRequest) *v1alpha1.AvailableUpgrades {
	ctx, cancel := context.WithTimeout(ctx, longestResolve)
	defer cancel()
	answer := &v1alpha1.AvailableUpgrades{Request: fact(request.ID)}
	var upgrades pkgmgr.Upgrades
	manager, err := a.packageManager(false)
	if err == nil {
		upgrades, err = manager.Upgrades(ctx, pkgmgr.Selection{Security: request.Security, Names: request.Packages, Keep: request.Keep})
	}
	if len(upgrades.Steps) > mostUpgrades {
		err = fmt.Errorf("it has %d upgrades, and a patch list holds %d; name fewer packages", len(upgrades.Steps), mostUpgrades)
	}
	if err != nil {
		answer.Error = protocol.Clip(err.Error(), update.MessageLimit)
		return answer
	}
	answer.Packages, answer.KeptBack = upgrades.List(), fewFacts(upgrades.KeptBack)
	return answer
}
