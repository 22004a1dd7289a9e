package hostcmd

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nodetend/nodetend/internal/host"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// refuseLoss refuses a plan that takes away something of the last config while the input has a slip, which may be why: a misspelt
// "files" drops every file. A cluster holds such a change. Where nothing is lost, a slip is only a warning.
func (in *inputs) refuseLoss(h *host.Host, plan *host.Plan) error {
	if len(in.slips) == 0 {
		return nil
	}
	if state, err := h.State(); err != nil || state.Fresh {
		return err
	}
	withoutContents := map[string]bool{}
	for _, file := range in.wanted.Files {
		withoutContents[file.Path] = file.OnOriginal && file.Append.Size == 0 && len(file.Parts) == 0
	}
	var lost []string
	for _, c := range plan.Changes {
		switch {
		case c.Op == disruption.Remove:
			lost = append(lost, cmp.Or(c.Path, c.Name, string(c.Kind)))
		case c.Kind == disruption.KernelArguments && len(in.wanted.KernelArguments) == 0:
			lost = append(lost, "its kernel arguments")
		case c.Op == disruption.Modify && withoutContents[c.Path] && !c.Before.Equal(c.After):
			lost = append(lost, "the contents of "+c.Path)
		}
	}
	if len(lost) == 0 {
		return nil
	}
	var slips strings.Builder
	for _, slip := range in.slips[:min(len(in.slips), 5)] {
		slips.WriteString("\n  " + slip.String())
	}
	return fmt.Errorf("the host would lose %s, perhaps only through a slip, so nothing was changed; correct or remove it:%s",
		protocol.FirstFew(lost, 3, ", "), slips.String())
}
