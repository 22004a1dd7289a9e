package hold

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func machineConfig(name, role, body string) *mcfgv1.MachineConfig {
	mc := &mcfgv1.MachineConfig{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{protocol.RoleLabel: role}}}
	mc.Spec.Config.Raw = []byte(`{"ignition":{"version":"3.2.0"},` + body + `}`)
	return mc
}

func file(name, path string) *mcfgv1.MachineConfig {
	return machineConfig(name, "worker", fmt.Sprintf(`"storage":{"files":[{"path":%q,"contents":{"source":"data:,TOPSECRET"}}]}`, path))
}

// each makes a MachineConfig for each name, with a file of its own.
func each(names string) (configs []*mcfgv1.MachineConfig) {
	for name := range strings.FieldsSeq(names) {
		configs = append(configs, file(name, "/etc/"+name))
	}
	return configs
}

type world struct {
	pool     *mcfgv1.MachineConfigPool
	rendered []*mcfgv1.MachineConfig
	// others are the cluster's other pools.
	others []*mcfgv1.MachineConfigPool
}

func completed(configs []*mcfgv1.MachineConfig) *world {
	w := &world{pool: &mcfgv1.MachineConfigPool{ObjectMeta: metav1.ObjectMeta{Name: "worker"}}}
	w.selects("worker").target(configs).pool.Status.Configuration = w.pool.Spec.Configuration
	return w
}

func (w *world) selects(role string) *world {
	w.pool.Spec.MachineConfigSelector = &metav1.LabelSelector{MatchLabels: map[string]string{protocol.RoleLabel: role}}
	return w
}

func (w *world) target(configs []*mcfgv1.MachineConfig) *world {
	result := render.ForPool(w.pool, configs, render.Options{})
	w.rendered = append(w.rendered, result.Config)
	w.pool.Spec.Configuration = mcfgv1.MachineConfigPoolStatusConfiguration{ObjectReference: corev1.ObjectReference{Name: result.Config.Name}}
	for _, source := range result.Sources {
		kind, name := provenance.Object(source)
		w.pool.Spec.Configuration.Source = append(w.pool.Spec.Configuration.Source, corev1.ObjectReference{Kind: kind, Name: name})
	}
	protocol.Annotate(&w.pool.ObjectMeta, protocol.BasisKey, Basis{Selector: w.pool.Spec.MachineConfigSelector, IgnoredKeys: IgnoredKeys(result.Problems)}.Annotation())
	return w
}

func (w *world) judge(configs []*mcfgv1.MachineConfig) Verdict {
	result := render.ForPool(w.pool, configs, render.Options{})
	return Judge(Input{Pool: w.pool, Pools: append(w.others, w.pool), Configs: slices.Concat(configs, w.rendered), Next: result.Config, Sources: result.Sources, Problems: result.Problems})
}

func (w *world) withPoolFor(role string) *world {
	w.others = append(w.others, completed(nil).selects(role).pool)
	return w
}

func (w *world) heldFor(configs []*mcfgv1.MachineConfig) *world {
	protocol.Annotate(&w.pool.ObjectMeta, protocol.HeldKey, w.judge(configs).Hold.Annotation())
	return w
}

// recreated leaves nothing of the pool but the config that its nodes run.
func (w *world) recreated() *world {
	w.rendered[0].Annotations[protocol.InUseKey] = "node a"
	w.pool = &mcfgv1.MachineConfigPool{ObjectMeta: metav1.ObjectMeta{Name: "worker"}}
	return w.selects("worker")
}

// oneNodeDown is a pool whose status is behind the config that all nodes in service run.
func oneNodeDown(configs []*mcfgv1.MachineConfig) *world {
	w := completed(nil).target(configs)
	w.pool.Annotations[protocol.LastGoodConfigKey] = w.pool.Spec.Configuration.Name
	return w
}

func TestWhichRendersAreHeld(t *testing.T) {
	const generated = " 99-worker-generated-kubelet 99-worker-generated-file-x 99-worker-generated-file-y"
	renamed := []*mcfgv1.MachineConfig{file("x", "/etc/a"), file("y", "/etc/b"), file("z", "/etc/c")}
	relabelled := each("a b c")
	relabelled[0].Labels[protocol.RoleLabel] = "infra"
	for name, c := range map[string]struct {
		verdict Verdict
		want    string
	}{
		"all pruned":                      {completed(each("a b")).judge(nil), "MostDropped a, b"},
		"most pruned":                     {completed(each("a b c")).judge(each("c")), "MostDropped a, b"},
		"most replaced by others":         {completed(each("a b c")).judge(each("c d e")), "MostDropped a, b"},
		"half":                            {completed(each("a b c d")).judge(each("c d")), "settle [a b]"},
		"one of two":                      {completed(each("a b")).judge(each("b")), "settle [a]"},
		"the only one":                    {completed(each("a")).judge(nil), "go"},
		"one moved to another pool":       {completed(each("a b c")).withPoolFor("infra").judge(relabelled), "settle [a]"},
		"one relabelled for no pool":      {completed(each("a b c")).judge(relabelled), "Unselected a"},
		"the only one, for no pool":       {completed(each("a")).judge(relabelled[:1]), "Unselected a"},
		"its pool made afterwards":        {completed(each("a b c")).heldFor(relabelled).withPoolFor("infra").judge(relabelled), "settle [a]"},
		"it deleted afterwards":           {completed(each("a b c")).heldFor(relabelled).judge(each("b c")), "settle [a]"},
		"an unfinished one relabelled":    {completed(each("b c")).target(each("a b c")).judge(relabelled), "go"},
		"one added":                       {completed(each("a b")).judge(each("a b c")), "go"},
		"all renamed":                     {completed(each("a b c")).judge(renamed), "go"},
		"all renamed, and one added":      {completed(each("a b c")).judge(append(each("d"), renamed...)), "go"},
		"two renamed, and one deleted":    {completed(each("a b c")).judge(renamed[:2]), "settle [c]"},
		"one that overrode another too":   {completed([]*mcfgv1.MachineConfig{file("a", "/etc/a"), file("b", "/etc/a")}).judge(nil), "MostDropped a, b"},
		"all but the generated":           {completed(each("a b" + generated)).judge(each(generated)), "MostDropped a, b"},
		"one object for two pools":        {completed(each("a 99-worker-generated-file-x 99-infra-generated-file-x")).judge(each("a")), "settle [99-infra-generated-file-x 99-worker-generated-file-x]"},
		"selector typo":                   {completed(each("a")).selects("workers").judge(each("a")), "SelectorChanged a"},
		"slow prune":                      {completed(each("a b c")).target(each("b c")).judge(each("c")), "MostDropped a, b, which stops the target"},
		"restored in part":                {completed(each("a b c")).heldFor(nil).judge(each("a b")), "StillDropping c"},
		"restored":                        {completed(each("a b c")).heldFor(nil).judge(each("a b c")), "go"},
		"a change after the confirmation": {completed(each("a b c")).target(each("c")).judge(each("c d")), "go"},
		"a loss after the confirmation":   {completed(each("a b c")).target(each("c")).judge(nil), "MostDropped a, b, c, which stops the target"},
		"an unfinished change reverted":   {completed(each("a")).target(each("a b c d")).judge(each("a")), "go"},
		"with a node down":                {oneNodeDown(each("a b")).judge(nil), "MostDropped a, b"},
		"pool pruned too, and made again": {completed(each("a b")).recreated().judge(nil), "MostDropped a, b"},
		"pool made again":                 {completed(each("a b")).recreated().judge(each("a b")), "go"},
	} {
		got := "go"
		if h := c.verdict.Hold; h != nil {
			if got = fmt.Sprint(h.Cause, " ", h.MachineConfigs); h.Stops {
				got += ", which stops the target"
			}
		} else if c.verdict.Leaving != nil {
			got = fmt.Sprint("settle ", c.verdict.Leaving)
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestHoldSaysWhatIsLostAndNoContents(t *testing.T) {
	keys := func(name, role string) *mcfgv1.MachineConfig {
		return machineConfig(name, role, `"passwd":{"users":[{"name":"core","sshAuthorizedKeys":["ssh-ed25519 TOPSECRET`+role+`"]}]}`)
	}
	configs := append(each("a b c d e f g h i j k"), keys("ssh", "worker"), keys("master-ssh", "master"),
		machineConfig("unit", "worker", `"systemd":{"units":[{"name":"x.service","contents":"[Service]\nExecStart=/TOPSECRET"}]}`))
	configs[0].Spec.KernelArguments = []string{"key=TOPSECRET"}
	held := completed(configs).selects("master").judge(configs).Hold
	message := held.Message("worker")
	for _, part := range []string{"MachineConfigs a, b,", "j and 3 more", "/etc/j and 1 more", "units x.service", "SSH keys of core", "1 of their kernel arguments", "nodetend resume worker"} {
		if !strings.Contains(message, part) {
			t.Errorf("%q is not in: %s", part, message)
		}
	}
	if strings.Contains(message+held.Annotation(), "TOPSECRET") {
		t.Error("contents are shown:", message, held.Annotation())
	}
}

func TestGeneratedConfigThatOutlivesItsObjectIsNoChangeOfSelector(t *testing.T) {
	lingering := each("99-worker-generated-kubelet")
	w := completed(lingering)
	result := render.ForPool(w.pool, nil, render.Options{})
	if verdict := Judge(Input{Pool: w.pool, Configs: slices.Concat(lingering, w.rendered), Next: result.Config}); verdict.Hold != nil {
		t.Errorf("the deletion of the only KubeletConfig is held: %+v", verdict.Hold)
	}
}
