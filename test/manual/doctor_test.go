package manual

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/spf13/cobra"

	"github.com/nodetend/nodetend/internal/cli/doctorcmd"
	"github.com/nodetend/nodetend/internal/cli/verb"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDoctorPageWorks(t *testing.T) {
	dump, err := txtar.ParseFile("../../internal/diagnose/doctor/testdata/content-mismatch.txtar")
	must(t, err)
	three := strings.NewReplacer(`"machineCount": 1,`, `"machineCount": 3, "updatedMachineCount": 2, "degradedMachineCount": 1, "unavailableMachineCount": 1,`,
		`"reason": "Error"`, `"reason": "RequiredPoolsFailed"`)
	for i, file := range dump.Files {
		dump.Files[i].Data = []byte(three.Replace(string(file.Data)))
	}
	t.Chdir(t.TempDir())
	must(t, txtar.Write(dump, "."))
	doctor := func(args ...string) string {
		var out bytes.Buffer
		root := &cobra.Command{Use: "nodetend"}
		root.AddCommand(doctorcmd.Commands()...)
		root.SetArgs(append([]string{"doctor", "dump"}, args...))
		root.SetOut(&out)
		if status := verb.Run(root); status != 1 {
			t.Fatalf("status %d:\n%s", status, &out)
		}
		return out.String()
	}
	must(t, LooksLike(doctor(), "…\n"+Blocks(t, "docs/doctor.md", "text")[0]+"…\n"))

	var printed, shown any
	text := doctor("-o", "json")
	must(t, json.Unmarshal([]byte(text), &printed))
	must(t, json.Unmarshal([]byte(Blocks(t, "docs/doctor.md", "json")[0]), &shown))
	if !abridges(shown, printed) {
		t.Errorf("the page's JSON is not an extract of:\n%s", text)
	}
}

// abridges reports whether JSON has the keys and values of another. Its lists may lack items, and "..." is any text.
func abridges(shown, printed any) bool {
	switch shown := shown.(type) {
	case map[string]any:
		members, _ := printed.(map[string]any)
		return maps.EqualFunc(shown, members, abridges)
	case []any:
		items, isList := printed.([]any)
		return isList && !slices.ContainsFunc(shown, func(s any) bool {
			return !slices.ContainsFunc(items, func(p any) bool { return abridges(s, p) })
		})
	}
	_, isText := printed.(string)
	return shown == printed || isText && shown == "..."
}
