package hostcmd

import (
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/nodetend/nodetend/internal/cli/inputflags"
)

const (
	// loadMemoryLimit is the heap size above which garbage is collected at once. By default the heap would grow to
	// twice what is in use, and that on a node whose pods need the memory. Ordinary configs stay far below it.
	loadMemoryLimit = 256 << 20
	// loadGCPercent lets an ordinary config be read with no collection at all.
	loadGCPercent = 400
)

// loadFrugally renders the input for a host, which needs no rendered config as text.
func loadFrugally(cmd *cobra.Command, flags inputflags.Flags) (*inputflags.Input, error) {
	before := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(before, loadMemoryLimit))
	defer debug.SetMemoryLimit(before)
	defer debug.SetGCPercent(debug.SetGCPercent(loadGCPercent))
	flags.ParsedOnly = true
	return flags.Load(cmd)
}
