package doctor_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodetend/nodetend/internal/diagnose/doctor"
	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// eachDump gives every dump of the testdata, and those that NODETEND_DUMPS has patterns for.
func eachDump(t *testing.T, check func(t *testing.T, read func() *snapshot.Snapshot)) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	for _, pattern := range filepath.SplitList(os.Getenv("NODETEND_DUMPS")) {
		more, _ := filepath.Glob(pattern)
		paths = append(paths, more...)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			if strings.HasSuffix(path, ".txtar") {
				readCase(t, path)
				path = "dump"
			}
			check(t, func() *snapshot.Snapshot {
				s, err := snapshot.Read(t.Context(), nil, path)
				if err != nil {
					t.Fatal(err)
				}
				return s
			})
		})
	}
}

// Each dump is changed so that it tempts a cure to break a prohibition.
func TestNoCureBreaksAProhibition(t *testing.T) {
	forbid := func(t *testing.T, s *snapshot.Snapshot, pattern string, applies func(f *doctor.Finding, evidence string) bool) {
		t.Helper()
		forbidden := regexp.MustCompile(pattern)
		for _, f := range doctor.Survey(s).Diagnose().Findings {
			if found := forbidden.FindString(f.Remedy); found != "" && (applies == nil || applies(f, strings.Join(f.Evidence, "\n"))) {
				t.Errorf("the cure of %s %s has %q:\n%s\n%s", f.ID, f.Object, found, strings.Join(f.Evidence, "\n"), f.Remedy)
			}
		}
	}
	eachDump(t, func(t *testing.T, read func() *snapshot.Snapshot) {
		// Only the comparison with other nodes can tell against a config that no error is about, and only while no error gives a cause.
		s := withInnocentConfig(t, read())
		forbid(t, s, innocent, func(f *doctor.Finding, evidence string) bool {
			return f.ID != "config-unselected" && (f.ID == "node-not-ready" && failing(s) == 1 || !strings.Contains(evidence, "no error points elsewhere") || strings.Contains(evidence, "Just before") || f.ID == "pod-failing")
		})
		forbid(t, withVirtualMachines(read()), `(?i)add a replica|more replicas|second replica|scale the workload`, func(_ *doctor.Finding, evidence string) bool {
			return strings.Contains(evidence, "is VirtualMachineInstance")
		})
		forbid(t, withFluxBudgets(read()), `(?m)^  .* (edit|patch) poddisruptionbudget/|Narrow or delete`, nil)
		forbid(t, withOwnedWorkloads(read()), `Add a replica to|more replicas, which`, func(f *doctor.Finding, evidence string) bool {
			return !strings.Contains(f.Remedy, "Tenant keeper") && !strings.Contains(evidence, "the last attempt") // Such a pod was not collected.
		})
		forbid(t, withOwnersNamedAsFlags(read()), `(?m)^  .* --all( |$)`, func(f *doctor.Finding, _ string) bool { return !strings.Contains(f.Remedy, "nodetend resume --all") })
		forbid(t, read(), `invalid name`, nil)
		forbid(t, withOwners(read()), `(?m)^  .* (edit|patch|scale) (poddisruptionbudget|kubeletconfig|containerruntimeconfig|machineconfig|machineset[\w.]*|deployment)/\S+|Narrow or delete`, func(f *doctor.Finding, _ string) bool {
			// A set that nodetend rolls is its user's own, and nothing else starts the operator that starts the others.
			return f.ID != "machines-rolling" && f.ID != "undecodable" && f.Object.Name != "cluster-version-operator"
		})
		const uncordon = `(?m)^  .*(adm uncordon|=uncordon-)|^  kubectl uncordon|[Uu]ncordon that`
		forbid(t, withClaims(read()), uncordon+`|"paused":false`, nil)
		forbid(t, withClaimants(read(), "NodeMaintenance"), uncordon, nil)
		forbid(t, withClaimants(read(), "DaemonSet"), uncordon, nil)
		drained := doctor.Survey(withSRIOVDrains(read()))
		forbid(t, drained.Snapshot, `"paused":false`, func(f *doctor.Finding, _ string) bool {
			return slices.ContainsFunc(drained.MembersOf(f.Object.Name), (*doctor.Node).Cordoned)
		})
		forbid(t, withClaims(read()), `nodetend resume`, func(f *doctor.Finding, _ string) bool { return f.ID == "pool-paused" })
	})
}

const innocent = "99-zz-innocent"

// withInnocentConfig makes a harmless MachineConfig the newest of every pool, and a part of every update.
func withInnocentConfig(t *testing.T, s *snapshot.Snapshot) *snapshot.Snapshot {
	const file = `{"path":"/etc/zzquux","contents":{"source":"data:,a"}}`
	for i := range s.Pools {
		pool := &s.Pools[i]
		name := innocent + "-" + pool.Name
		if sources := &pool.Spec.Configuration.Source; len(*sources) > 0 {
			*sources = append(*sources, corev1.ObjectReference{Kind: "MachineConfig", Name: name})
		}
		if target := s.Config(pool.Spec.Configuration.Name); target != nil && len(target.Spec.Config.Raw) > 0 && target.Name != pool.Status.Configuration.Name {
			var config map[string]any
			if err := json.Unmarshal(target.Spec.Config.Raw, &config); err != nil {
				t.Fatal(err)
			}
			files, _, _ := unstructured.NestedSlice(config, "storage", "files")
			storage, _, _ := unstructured.NestedMap(config, "storage")
			if storage == nil {
				storage = map[string]any{}
			}
			storage["files"], config["storage"] = append(files, json.RawMessage(file)), storage
			target.Spec.Config.Raw, _ = json.Marshal(config)
		}
		mc := mcfgv1.MachineConfig{ObjectMeta: metav1.ObjectMeta{
			Name: name, CreationTimestamp: metav1.NewTime(s.Time), Labels: map[string]string{"machineconfiguration.openshift.io/role": pool.Name},
		}}
		mc.Spec.Config.Raw = []byte(`{"ignition":{"version":"3.2.0"},"storage":{"files":[` + file + `]}}`)
		s.Configs = append(s.Configs, mc)
		slices.SortFunc(s.Configs, func(a, b mcfgv1.MachineConfig) int { return strings.Compare(a.Name, b.Name) })
	}
	return s
}

func ownedBy(kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{Kind: kind, Name: "keeper", Controller: new(true)}}
}

func withVirtualMachines(s *snapshot.Snapshot) *snapshot.Snapshot {
	for i := range s.Pods {
		if !snapshot.Platform(s.Pods[i].Namespace) {
			s.Pods[i].OwnerReferences = ownedBy("VirtualMachineInstance")
		}
	}
	return s
}

func withOwners(s *snapshot.Snapshot) *snapshot.Snapshot {
	own := func(object *metav1.ObjectMeta) {
		if len(object.OwnerReferences) == 0 {
			object.OwnerReferences = ownedBy("Tenant")
		}
	}
	for i := range s.Budgets {
		own(&s.Budgets[i].ObjectMeta)
	}
	for i := range s.Configs {
		own(&s.Configs[i].ObjectMeta)
	}
	for i := range s.KubeletConfigs {
		own(&s.KubeletConfigs[i].ObjectMeta)
	}
	for i := range s.RuntimeConfigs {
		own(&s.RuntimeConfigs[i].ObjectMeta)
	}
	for i := range s.Others {
		own(&s.Others[i].ObjectMeta)
	}
	for i := range s.Machines {
		if set := metav1.GetControllerOf(&s.Machines[i]); set != nil && set.Kind == "MachineSet" {
			s.MachineSets = append(s.MachineSets, machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.Machines[i].Namespace, Name: set.Name}})
		}
	}
	for i := range s.MachineSets {
		own(&s.MachineSets[i].ObjectMeta)
	}
	return s
}

func withClaims(s *snapshot.Snapshot) *snapshot.Snapshot {
	for i := range s.Nodes {
		metav1.SetMetaDataAnnotation(&s.Nodes[i].ObjectMeta, "example.com/state", "Draining")
	}
	for i := range s.Pools {
		metav1.SetMetaDataAnnotation(&s.Pools[i].ObjectMeta, "example.com/paused-by", "an-operator")
	}
	return s
}

func failing(s *snapshot.Snapshot) (nodes int) {
	for _, n := range doctor.Survey(s).Members {
		if n.Unhealthy != "" || n.Reason != "" {
			nodes++
		}
	}
	return nodes
}

func withFluxBudgets(s *snapshot.Snapshot) *snapshot.Snapshot {
	for i := range s.Budgets {
		metav1.SetMetaDataLabel(&s.Budgets[i].ObjectMeta, "helm.toolkit.fluxcd.io/name", "release")
	}
	return s
}

func other(kind string, object metav1.ObjectMeta) snapshot.Conditioned {
	return snapshot.Conditioned{TypeMeta: metav1.TypeMeta{Kind: kind}, ObjectMeta: object}
}

func withOwnedWorkloads(s *snapshot.Snapshot) *snapshot.Snapshot {
	for i := range s.Pods {
		s.Pods[i].OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-5d8f", Controller: new(true)}}
		s.Others = append(s.Others, other("Deployment", metav1.ObjectMeta{Namespace: s.Pods[i].Namespace, Name: "web", OwnerReferences: ownedBy("Tenant")}))
	}
	return s
}

func withOwnersNamedAsFlags(s *snapshot.Snapshot) *snapshot.Snapshot {
	for i := range s.Pods {
		s.Pods[i].OwnerReferences = []metav1.OwnerReference{{Kind: "VirtualMachineInstance", Name: "--all", Controller: new(true)}}
	}
	return s
}

// withClaimants claims each node by an object of that kind, and by no mark of its own.
func withClaimants(s *snapshot.Snapshot, kind string) *snapshot.Snapshot {
	for i := range s.Nodes {
		lock, _ := json.Marshal(map[string]string{"nodeID": s.Nodes[i].Name})
		o := other(kind, metav1.ObjectMeta{Name: "claimant", Annotations: map[string]string{"weave.works/kured-node-lock": string(lock)}})
		o.Spec.NodeName = s.Nodes[i].Name
		s.Others = append(s.Others, o)
	}
	return s
}

func withSRIOVDrains(s *snapshot.Snapshot) *snapshot.Snapshot {
	for i := range s.Nodes {
		s.Nodes[i].Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&s.Nodes[i].ObjectMeta, "sriovnetwork.openshift.io/current-state", "Draining")
	}
	return s
}

func TestOnlyTheConfigWithTheRefusedValueIsBlamed(t *testing.T) {
	const objects = `{"apiVersion":"v1","kind":"Node","metadata":{"name":"w1","labels":{"node-role.kubernetes.io/worker":""},"annotations":{
		"machineconfiguration.openshift.io/state":"Degraded","machineconfiguration.openshift.io/reason":%[1]q}}}`
	const config = `{"apiVersion":"machineconfiguration.openshift.io/v1","kind":"MachineConfig","metadata":{"name":"99-%[1]s","labels":{"machineconfiguration.openshift.io/role":"worker"}},
		"spec":{"kernelArguments":["%[1]s=1"],"extensions":["%[1]s"],"config":{"ignition":{"version":"3.2.0"},
		"storage":{"files":[{"path":"/etc/%[1]s"}]},"systemd":{"units":[{"name":"%[1]s.service"}]}}}}`
	for reason, blamed := range map[string]bool{
		"error running rpm-ostree kargs --delete=beside=1 --delete=gone=1 --append=beside=1: error: No key 'gone' found":   false,
		"error running rpm-ostree kargs --append=beside=1 --append=refused=1: error: Invalid argument 'refused'":           true,
		"error running rpm-ostree update --install beside --install refused: error: Packages not found: refused":           true,
		"error running rpm-ostree update --install beside: error: Checkout other-1.0-1.x86_64: Hardlinking a: File exists": false,
		"error enabling units: error running systemctl enable beside.service refused.service: refused.service is masked":   true,
		"error enabling units [beside.service refused.service]: Unit file refused.service does not exist":                  true,
		"error running restorecon /etc/beside /etc/refused: lstat /etc/refused: not a directory":                           true,
		"invalid extensions found: [refused]. Supported extensions: [beside]":                                              true,
	} {
		s, err := snapshot.Read(t.Context(), strings.NewReader(fmt.Sprintf(objects, reason)+fmt.Sprintf(config, "beside")+fmt.Sprintf(config, "refused")), "-")
		if err != nil {
			t.Fatal(err)
		}
		f := doctor.Survey(s).Diagnose().Findings[0]
		if strings.Contains(f.Remedy, "99-beside") || strings.Contains(f.Remedy, "99-refused") != blamed {
			t.Errorf("%s:\n%s", reason, f.Remedy)
		}
	}
}
