package aws

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/go-logr/logr"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nodetend/nodetend/internal/agent/interruption"
	"github.com/nodetend/nodetend/internal/agent/nodeapi"
	"github.com/nodetend/nodetend/internal/cli/machinecmd"
	machinecontrollers "github.com/nodetend/nodetend/internal/controller/machine"
	"github.com/nodetend/nodetend/internal/controller/rollout/pools"
	"github.com/nodetend/nodetend/internal/kube/scheme"
	"github.com/nodetend/nodetend/internal/machine/cloud/access"
	"github.com/nodetend/nodetend/internal/machine/conditions"
	"github.com/nodetend/nodetend/internal/machine/providerid"
	"github.com/nodetend/nodetend/internal/machine/providerid/awsid"
	"github.com/nodetend/nodetend/test/draintest"
	"github.com/nodetend/nodetend/test/manual"
	"github.com/nodetend/nodetend/test/testcluster"
)

func (s *site) store(objects ...client.Object) {
	s.Helper()
	must(s.T, client.IgnoreAlreadyExists(cluster.Client.Create(s.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}})))
	for _, object := range objects {
		must(s.T, cluster.Client.Create(s.Context(), object))
	}
}

func (s *site) secret(name string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: name}, Data: data}
}

// startControllers can be called once in a process, since the pools' controller registers metrics.
func (s *site) startControllers(environment map[string]string) {
	ctrl.SetLogger(logr.Discard())
	mgr, err := ctrl.NewManager(cluster.Controller(s).Config, ctrl.Options{
		Scheme: scheme.New(), Metrics: server.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	must(s.T, err)
	network := access.Network{Endpoints: map[providerid.Cloud]*string{awsid.Cloud: &s.url}, Getenv: s.connection(environment).Getenv}
	must(s.T, errors.Join(pools.Setup(mgr), machinecontrollers.Setup(mgr, machinecontrollers.Options{Network: network, Tick: 25 * time.Millisecond})))
	done := make(chan error)
	go func() { done <- mgr.Start(s.Context()) }()
	s.Cleanup(func() { <-done })
}

// until waits for a Machine's phase or line of waiting to hold a text. A Machine that is gone reads "gone".
func (s *site) until(machine *machinev1.Machine, text string) {
	s.Helper()
	testcluster.Eventually(s, text, func() error {
		fresh, now := &machinev1.Machine{}, "gone"
		if err := cluster.Client.Get(s.Context(), client.ObjectKeyFromObject(machine), fresh); client.IgnoreNotFound(err) != nil {
			return err
		} else if err == nil {
			*machine, now = *fresh, ptr.Deref(fresh.Status.Phase, "")+": "+conditions.Waiting(fresh)
		}
		if strings.HasPrefix(now, machinev1.PhaseFailed) || strings.Contains(now, secretKey) {
			s.Fatalf("the Machine is %s", now)
		}
		if !strings.Contains(now, text) {
			return fmt.Errorf("the Machine is %s", now)
		}
		return nil
	})
}

// quickClock makes every pause a short one.
type quickClock struct{ clock.RealClock }

func (quickClock) After(time.Duration) <-chan time.Time { return time.After(time.Millisecond) }

// watchForNotice runs the agent's watcher, as the node, on a host whose metadata service is a stand-in. A spot instance gets its notice at the fourth look.
func (s *site) watchForNotice(node, lifeCycle string) (looks int32) {
	var asked atomic.Int32
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPut:
			fmt.Fprint(w, "token")
		case r.Header.Get("X-aws-ec2-metadata-token") != "token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/latest/meta-data/instance-life-cycle":
			fmt.Fprint(w, lifeCycle)
		case r.URL.Path == "/latest/meta-data/spot/termination-time":
			look := min(asked.Add(1), 4) - 1
			w.WriteHeader([]int{http.StatusNotFound, http.StatusTooManyRequests, http.StatusOK, http.StatusOK}[look])
			fmt.Fprint(w, []string{"", "", "none", "2026-01-05T18:02:00Z"}[look])
		}
	}))
	defer service.Close()
	root := s.TempDir()
	dmi := filepath.Join(root, "sys/class/dmi/id")
	must(s.T, errors.Join(os.MkdirAll(dmi, 0o755), os.WriteFile(filepath.Join(dmi, "sys_vendor"), []byte("Amazon EC2\n"), 0o644)))
	api, err := nodeapi.New(cluster.Node(s, node).Config, node)
	must(s.T, err)
	ctx, cancel := context.WithTimeout(s.Context(), testcluster.WaitTimeout)
	defer cancel()
	interruption.Watcher{
		Host: providerid.Host{Root: root, Metadata: service.URL}, SetCondition: api.SetCondition, Clock: quickClock{}, Log: slog.New(slog.NewTextHandler(s.Output(), nil)),
	}.Run(ctx)
	must(s.T, ctx.Err())
	return asked.Load()
}

func TestMachinesOnAnUnsteadyEC2(t *testing.T) {
	s, token := newSite(t), filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(token, []byte("a dummy token"), 0o600))
	s.startControllers(map[string]string{"AWS_ROLE_ARN": ownRole, "AWS_WEB_IDENTITY_TOKEN_FILE": token})

	// It is throttled, finds no room, loses the answer, and then reads stale lists.
	s.inject(fault{action: "RunInstances", status: http.StatusServiceUnavailable, code: "RequestLimitExceeded", times: 2})
	s.inject(fault{action: "RunInstances", status: http.StatusInternalServerError, code: "InsufficientInstanceCapacity"})
	s.inject(fault{action: "RunInstances", status: http.StatusBadGateway, carriedOut: true})
	s.lag(always)
	machine := s.machine(object{"credentialsSecret": object{"name": "keys"}, "spotMarketOptions": object{}})
	half := s.secret("keys", map[string][]byte{"AWS_ACCESS_KEY_ID": []byte(keyID)})
	s.store(half, s.secret("worker-user-data", map[string][]byte{"userData": []byte(userData)}), machine)
	s.until(machine, `has no key "aws_access_key_id" (it has AWS_ACCESS_KEY_ID)`)
	half.Data = map[string][]byte{"aws_access_key_id": []byte(keyID)}
	must(t, cluster.Client.Update(t.Context(), half))
	s.until(machine, `has no key "aws_secret_access_key"`)
	half.Data = keys
	must(t, cluster.Client.Update(t.Context(), half))
	s.until(machine, "does not list it yet")
	tagReads := 0
	s.lag(func(query url.Values) bool {
		if byTag(query) {
			tagReads++
		}
		return byTag(query) && tagReads <= 3
	})
	s.until(machine, machinev1.PhaseProvisioned)
	s.hasStates("[running]")

	// The Node has another name, and spells the ID without its zone.
	node := draintest.NewSite(t, cluster.Client)
	patch := fmt.Appendf(nil, `{"spec":{"providerID":"aws:////%s"}}`, *s.instances()[0].InstanceId)
	must(t, cluster.Client.Patch(t.Context(), node.ReadNode(), client.RawPatch("application/merge-patch+json", patch)))
	s.until(machine, machinev1.PhaseRunning)
	if _, marked := node.ReadNode().Labels["machine.openshift.io/interruptible-instance"]; !marked {
		t.Error("the Node is not marked as interruptible")
	}

	if looks := s.watchForNotice(node.Node, "spot"); looks != 4 {
		t.Errorf("the notice was taken at look %d", looks)
	}
	must(t, client.IgnoreNotFound(cluster.Client.Delete(t.Context(), machine)))
	s.until(machine, "gone")
	s.hasStates("[terminated]")

	// One that names no Secret uses the controller's web identity.
	second := s.machine(nil)
	s.store(second)
	s.until(second, machinev1.PhaseProvisioned)
	if sent := s.sent("RunInstances"); !strings.Contains(sent[len(sent)-1].authorization, "Credential=ASIA") {
		t.Errorf("it was signed by %s", sent[len(sent)-1].authorization)
	}
}

func TestOnlyASpotNoticeMarksTheNode(t *testing.T) {
	s, node := &site{T: t}, draintest.NewSite(t, cluster.Client)
	for _, c := range []struct{ lifeCycle, want string }{{"on-demand", "0 map[Ready:True]"}, {"spot", "4 map[Ready:True Terminating:True]"}} {
		looks, found := s.watchForNotice(node.Node, c.lifeCycle), map[corev1.NodeConditionType]corev1.ConditionStatus{}
		for _, condition := range node.ReadNode().Status.Conditions {
			found[condition.Type] = condition.Status
		}
		if got := fmt.Sprint(looks, found); got != c.want {
			t.Errorf("%s: got looks and conditions %s, want %s", c.lifeCycle, got, c.want)
		}
	}
}

func TestTheDiskVerbsOnEBS(t *testing.T) {
	s := newSite(t)
	var machines []string
	node := func(spec object) string {
		machine := s.machine(spec)
		instance := s.launch(machine)
		machines = append(machines, machine.Name)
		s.store(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-" + instance.UniqueID}, Spec: corev1.NodeSpec{ProviderID: instance.ID.String()}})
		return "node-" + instance.UniqueID
	}
	nitro, xen := node(object{"blockDevices": []object{{"ebs": object{"volumeSize": 20}}, {"deviceName": "/dev/xvdf", "ebs": object{"volumeSize": 9}}}}), node(object{"instanceType": "m4.large"})
	s.store(s.secret("keys", keys))
	disk := func(want string, args ...string) {
		t.Helper()
		var out bytes.Buffer
		root := &cobra.Command{SilenceUsage: true}
		root.AddCommand(machinecmd.Commands()...)
		root.SetArgs(append([]string{"disk", "--kubeconfig", cluster.Kubeconfig, "--aws-endpoint", s.url, "--cloud-secret", s.name + "/keys"}, args...))
		root.SetOut(&out)
		root.SetErr(io.Discard)
		if err := root.ExecuteContext(t.Context()); !strings.Contains(fmt.Sprint(&out, err), want) {
			t.Errorf("%s: got %s%v, want %q", args, &out, err, want)
		}
	}
	id := s.addVolume(s.name, zone)
	s.inject(fault{action: "DescribeVolumes", status: http.StatusServiceUnavailable, code: "RequestLimitExceeded"})
	s.inject(fault{action: "AttachVolume", status: http.StatusBadRequest, code: "InvalidParameterValue", message: "Attachment point /dev/sdg is already in use"})
	shown := manual.Outputs(t, "docs/clouds.md", "nodetend disk attach ip-")[0]
	disk(strings.NewReplacer("scratch", s.name, "ip-10-0-1-7.ec2.internal", nitro, "workers-us-east-1b-x7k2p", machines[0], "0a1b2c3d4e5f60718", id[len("vol-"):]).Replace(shown),
		"attach", nitro, s.name)
	if sent := s.sent("AttachVolume"); len(sent) != 2 || sent[0].Get("Device") != "/dev/sdg" || sent[1].Get("Device") != "/dev/sdh" {
		t.Errorf("it sent %v", sent)
	}
	disk("is already attached", "attach", nitro, id)
	disk("20Gi   true", "list", nitro)
	disk("it is in use by instance i-", "attach", xen, id)
	disk("is already detached", "detach", xen, id)
	disk("is detached", "detach", nitro, id)
	s.inject(fault{action: "AttachVolume", status: http.StatusBadRequest, code: "VolumeInUse", carriedOut: true})
	disk("as /dev/xvdf", "attach", xen, id)

	disk("it is the node's boot disk", "detach", xen, *s.instances()[1].BlockDeviceMappings[0].Ebs.VolumeId)
	disk("attaches only within its zone", "attach", xen, s.addVolume("far", otherZone))
	disk("a CSI driver made it", "attach", xen, s.addVolume("claimed", zone, types.Tag{Key: new("ebs.csi.aws.com/cluster"), Value: new("true")}))
	disk("has no volume site-*", "attach", xen, "site-*")
	s.addVolume(s.name, zone)
	disk("2 volumes are named", "detach", xen, s.name)
}
