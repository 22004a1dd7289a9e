package rendercmd

import (
	"strings"
	"testing"

	"github.com/nodetend/nodetend/test/manual"
)

func TestTheManualsProblemsAreWhatRenderSays(t *testing.T) {
	example := func(page string) string { return manual.Blocks(t, page, "yaml")[0] }
	inFolder(t, "motd.yaml", example("docs/configs.md")+"  storage: {}\n",
		"role.yaml", strings.Replace(example("docs/hostconfig.md"), "os: [debian]", "arch: [x86_64]", 1))
	for page, file := range map[string]string{"docs/configs.md": "motd.yaml", "docs/hostconfig.md": "role.yaml"} {
		if err := manual.LooksLike(run("", "render", "-f", file).stderr, manual.Blocks(t, page, "text")[0]); err != nil {
			t.Errorf("%s: %v", page, err)
		}
	}
}
