package preview

import (
	"fmt"
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func TestAChangeOfModeIsSharedOnlyByAPoolThatHasThatMode(t *testing.T) {
	withMode := func(name string, mode int) string {
		return strings.Replace(fileConfig(name, "/etc/a"), `"contents"`, fmt.Sprintf(`"mode": %d, "contents"`, mode), 1)
	}
	for mode, want := range map[int]int{0o644: 0, 0o600: 1} {
		var c Cluster
		// addPool makes one that has gone from one config to another.
		addPool := func(name, from, to string) {
			pool := mcfgv1.MachineConfigPool{ObjectMeta: metav1.ObjectMeta{Name: name}}
			pool.Spec.MachineConfigSelector = &metav1.LabelSelector{MatchLabels: map[string]string{protocol.RoleLabel: "worker"}}
			before, after := render.ForPool(&pool, parse(from).MachineConfigs, render.Options{}).Config, render.ForPool(&pool, parse(to).MachineConfigs, render.Options{}).Config
			pool.Spec.Configuration.Name, pool.Annotations = after.Name, map[string]string{protocol.PreviousConfigKey: before.Name}
			c.Pools, c.Configs = append(c.Pools, pool), append(c.Configs, before, after)
		}
		addPool("infra", withMode("infra", 0o644), withMode("infra", 0o600))
		addPool("edge", fileConfig("other", "/etc/b"), withMode("edge", mode))
		if sharers, err := SameChange(c, &c.Pools[0], c.Configs[0].Name); err != nil || len(sharers) != want {
			t.Errorf("with mode %o: %+v, %v", mode, sharers, err)
		}
	}
}
