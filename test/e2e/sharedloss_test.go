package e2e

import (
	"testing"

	"github.com/nodetend/nodetend/internal/hold"
)

func TestPruneHeldInOnePoolStripsNoOther(t *testing.T) {
	t.Parallel()
	p, follower, single := emptyPool(t), newPool(t, 1), newPool(t, 1)
	oc(t, "", "patch", "mcp", follower.name, "--type=json", "-p",
		`[{"op":"add","path":"/spec/machineConfigSelector/matchExpressions/0/values/-","value":"`+p.name+`"}]`)
	a, b := p.apply("10", files(motd, "hello")), p.apply("20", files(stale, "welcome"))
	follower.apply("30", files("/etc/issue", "own"))
	follower.rollOut("40", files(chrony, wantedChrony))
	single.rollOut("50", files(motd, "its only one"))
	p.awaitUpdated()
	histories := []*history{follower.record(), single.record()}
	for _, other := range []*pool{follower, single} {
		must(t, contains(nodetend(t, "plan", "--cluster", "--pool", other.name, "--delete", a, "--delete", b, "--delete", "50-"+single.name),
			"Held:", "confirming one pool confirms no other"))
	}

	single.delete("50")
	p.delete("10")
	p.delete("20")
	p.awaitHold(hold.MostDropped)
	single.awaitHold(hold.Emptied)
	follower.awaitHold(hold.SharedLoss)

	nodetend(t, "resume", p.name)
	p.awaitUpdated()
	follower.awaitStatus(follower.name+": Held", "pool "+p.name+" was held", motd)
	for _, h := range histories {
		h.wantNoMove()
	}
	nodetend(t, "resume", follower.name)
	follower.awaitUpdated()
	follower.wantFile(motd, absent)
	single.apply("50", files(motd, "its only one"))
	single.awaitUpdated()
	histories[1].wantNoMove()
}
