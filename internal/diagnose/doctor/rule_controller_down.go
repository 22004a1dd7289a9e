package doctor

import (
	"time"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

var controllerDownRule = Rule{
	ID: "controller-down", Title: "nodetend's controller is not running", check: checkControllerDown,
	Page: `The controller has not renewed its lease for a minute. Nothing is rendered, no rollout or drain goes on, and
the pools' status is as the controller left it. The nodes are safe: each agent keeps its config, and repairs drift.

Only a live cluster shows this. It goes by this machine's clock.`,
}

func checkControllerDown(c *Cluster) []*Finding {
	if !c.ManagedByNodetend || c.age(c.ControllerSeen) < time.Minute {
		return nil
	}
	f := &Finding{
		Severity: Error, Object: Object{Kind: "Lease", Namespace: protocol.Namespace, Name: protocol.LeaseName},
		Summary: "nodetend's controller has been silent" + c.durationSuffix(c.ControllerSeen) + ", so no update goes on and the pools' status is stale",
	}
	f.advise("See why it does not run. It carries on where it stopped:")
	f.run("kubectl", "-n", protocol.Namespace, "get", "deployments,pods")
	return []*Finding{f}
}
