package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/firstboot"
	"github.com/nodetend/nodetend/internal/firstboot/trust"
)

const workerConfig = "/config/worker"

func create[T client.Object](t *testing.T, object T) T {
	t.Helper()
	must(t, cluster.Client.Create(t.Context(), object))
	t.Cleanup(func() {
		_ = cluster.Client.Patch(context.Background(), object, merge(`{"metadata":{"finalizers":null}}`)) // It may be gone.
		must(t, client.IgnoreNotFound(cluster.Client.Delete(context.Background(), object)))
	})
	return object
}

func merge(text string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(text)) }

func addresses(ip string) []corev1.NodeAddress {
	if ip == "" {
		return nil
	}
	return []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}}
}

func register(t *testing.T, name, providerID, ip string, ready corev1.ConditionStatus) *corev1.Node {
	t.Helper()
	return create(t, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: providerID},
		Status: corev1.NodeStatus{Addresses: addresses(ip), Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	})
}

func newMachine(t *testing.T) *machinev1.Machine {
	t.Helper()
	machine := create(t, &machinev1.Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "m", Finalizers: []string{machinev1.MachineFinalizer}},
		Spec:       machinev1.MachineSpec{ProviderID: new("aws:///z/i-0123456789abcdef0")},
	})
	machine.Status.Addresses = addresses("10.0.0.1")
	must(t, cluster.Client.Status().Update(t.Context(), machine))
	return machine
}

// machineToken is made as the Machine controller makes it.
func (r *running) machineToken(t *testing.T) string {
	t.Helper()
	token, err := trust.AddToken(t.Context(), cluster.Controller(t).Client, []byte(firstboot.Placeholder("worker")), "default/m", r.clock.Now())
	must(t, err)
	return string(token)
}

// twoServers are replicas: they share nothing but the cluster.
func twoServers(t *testing.T) (a, b *running) {
	offerConfig(t, "data:,hush")
	return start(t, Options{}), start(t, Options{})
}

func TestAMachinesTokenDiesBeforeAPodCanRunThere(t *testing.T) {
	a, b := twoServers(t)
	for name, test := range map[string]struct {
		then   func(*testing.T, *machinev1.Machine)
		status int
		part   string
	}{
		"its nodeRef": {func(t *testing.T, m *machinev1.Machine) {
			must(t, cluster.Client.Status().Patch(t.Context(), m, merge(`{"status":{"nodeRef":{"name":"n"}}}`)))
		}, 401, "has the Node n"},
		"a Node with its provider ID": {func(t *testing.T, m *machinev1.Machine) { register(t, "n", *m.Spec.ProviderID, "", "False") }, 401, "has the Node n"},
		"a Node with its address":     {func(t *testing.T, _ *machinev1.Machine) { register(t, "n", "", "10.0.0.1", "False") }, 401, "has the Node n"},
		"a Node with its name":        {func(t *testing.T, _ *machinev1.Machine) { register(t, "m", "", "", "False") }, 401, "has the Node m"},
		"a Node that may be its own":  {func(t *testing.T, _ *machinev1.Machine) { register(t, "n", "", "", "False") }, 503, "Node n may be"},
		"other Nodes": {func(t *testing.T, _ *machinev1.Machine) {
			register(t, "n", "", "10.0.0.2", "True")
			register(t, "o", "aws:///z/i-0123456789abcdef1", "", "True")
		}, 200, "hush"},
		"its deletion": {func(t *testing.T, m *machinev1.Machine) { must(t, cluster.Client.Delete(t.Context(), m)) }, 401, "was deleted"},
		"its end": {func(t *testing.T, m *machinev1.Machine) {
			must(t, cluster.Client.Patch(t.Context(), m, merge(`{"metadata":{"finalizers":null}}`)))
			must(t, cluster.Client.Delete(t.Context(), m))
		}, 401, "was deleted"},
	} {
		t.Run(name, func(t *testing.T) {
			machine := newMachine(t)
			a.clock.SetTime(time.Now())
			firstRelease := a.keys.Key.Sign(firstboot.Claims{Pool: "worker", Expires: time.Now().Add(time.Hour), Subject: "Machine default/m"})
			tokens := []string{a.machineToken(t), firstRelease}
			for _, token := range tokens {
				must(t, a.expect(a.request(workerConfig, token), 200, "hush"))
			}
			test.then(t, machine)
			for _, token := range tokens {
				for _, r := range []*running{a, b} {
					must(t, r.expect(r.request(workerConfig, token), test.status, test.part))
				}
			}
		})
	}

	var earlier string
	t.Run("a Machine", func(t *testing.T) { newMachine(t); earlier = a.machineToken(t) })
	t.Run("its namesake", func(t *testing.T) {
		newMachine(t)
		firstRelease := a.keys.Key.Sign(firstboot.Claims{Pool: "worker", Expires: time.Now().Add(59 * time.Minute), Subject: "Machine default/m"})
		for _, token := range []string{earlier, firstRelease} {
			must(t, a.expect(a.request(workerConfig, token), 401, "was deleted"))
		}
	})
}

// from is the same server, as a host with another loopback address reaches it.
func (r *running) from(ip string) *running {
	other, transport := *r, r.host.Transport.(*http.Transport).Clone()
	transport.DialContext = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}).DialContext
	other.host = &http.Client{Transport: transport}
	return &other
}

func (r *running) onceToken() string {
	return r.keys.Key.Sign(firstboot.Claims{Pool: "worker", Expires: r.clock.Now().Add(time.Hour), Once: firstboot.NewID()})
}

func TestAHandMadeTokenYieldsSecretsToOneHostOnce(t *testing.T) {
	a, b := twoServers(t)
	fetch := func(t *testing.T, r *running, ip, token string, status int, part string) {
		t.Helper()
		must(t, r.from(ip).expect(r.request(workerConfig, token), status, part))
	}
	t.Run("retries, for a while", func(t *testing.T) {
		token := a.onceToken()
		head := a.request(workerConfig, token)
		head.Method = http.MethodHead
		must(t, a.expect(head, 200, ""))
		must(t, a.expect(a.request("/config/wroker", token), 404, ""))
		fetch(t, a, "127.0.0.2", token, 200, "hush")
		fetch(t, b, "127.0.0.3", token, 401, "from another address")
		fetch(t, b, "127.0.0.2", token, 200, "hush")
		defer b.clock.SetTime(b.clock.Now())
		b.clock.SetTime(a.clock.Now().Add(firstboot.RetryWithin))
		fetch(t, b, "127.0.0.2", token, 401, "--reusable")
	})
	for name, ip := range map[string]string{"a pod on the host": "127.0.0.2", "a pod on the host, behind NAT": "10.0.0.1", "a Node with no address yet": ""} {
		t.Run(name, func(t *testing.T) {
			register(t, "earlier", "", "10.0.0.9", "True")
			token := a.onceToken()
			fetch(t, a, "127.0.0.2", token, 200, "hush")
			fetch(t, a, "127.0.0.2", token, 200, "hush")
			register(t, "n", "", ip, "False")
			fetch(t, b, "127.0.0.2", token, 401, "the Node n has registered")
		})
	}
	t.Run("a host that takes its old Node over", func(t *testing.T) {
		old, token := register(t, "n", "", "127.0.0.2", "Unknown"), a.onceToken()
		fetch(t, a, "127.0.0.2", token, 200, "hush")
		old.Status.Conditions[0].LastHeartbeatTime = metav1.NewTime(a.clock.Now().Add(time.Minute))
		must(t, cluster.Client.Status().Update(t.Context(), old))
		fetch(t, a, "127.0.0.2", token, 401, "the Node n has registered")
	})
	t.Run("a neighbour that is faster", func(t *testing.T) {
		token := a.onceToken()
		fetch(t, a, "127.0.0.2", token, 200, "hush")
		fetch(t, a, "127.0.0.3", a.onceToken(), 200, "hush")
		register(t, "n", "", "127.0.0.3", "True")
		fetch(t, a, "127.0.0.2", token, 200, "hush")
	})
	t.Run("retries through kube-proxy", func(t *testing.T) {
		register(t, "x", "", "127.0.0.4", "True")
		register(t, "y", "", "127.0.0.5", "True")
		token := a.onceToken()
		fetch(t, a, "127.0.0.4", token, 200, "hush")
		fetch(t, b, "127.0.0.5", token, 200, "hush")
		register(t, "n", "", "10.0.0.1", "True")
		fetch(t, b, "127.0.0.5", token, 401, "the Node n has registered")
	})
	t.Run("hosts that race", func(t *testing.T) {
		var (
			hosts  sync.WaitGroup
			served atomic.Int32
		)
		token := a.onceToken()
		for i := range 8 {
			hosts.Go(func() {
				r := []*running{a, b}[i%2].from(fmt.Sprint("127.0.1.", i+1))
				if err := r.expect(r.request(workerConfig, token), 200, "hush"); err == nil {
					served.Add(1)
				} else if !strings.Contains(err.Error(), "got 401") {
					t.Error(err)
				}
			})
		}
		if hosts.Wait(); served.Load() != 1 {
			t.Errorf("%d hosts were served", served.Load())
		}
	})
	t.Run("the record is dropped once the token has expired", func(t *testing.T) {
		a.clock.SetTime(a.clock.Now().Add(3 * time.Hour))
		fetch(t, a, "127.0.0.2", a.onceToken(), 200, "hush")
		if uses, err := trust.ReadUses(t.Context(), cluster.Client); err != nil || len(uses) != 1 {
			t.Errorf("got %v, %v", uses, err)
		}
	})
}

func TestAnEndedTokenStaysEndedWhenItsNodeIsDeleted(t *testing.T) {
	a, b := twoServers(t)
	for name, token := range map[string]func(*testing.T) string{
		"made by hand": func(*testing.T) string { return a.onceToken() },
		"a Machine's":  func(t *testing.T) string { newMachine(t); return a.machineToken(t) },
	} {
		for _, asked := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", asked meanwhile: ", asked), func(t *testing.T) {
				token := token(t)
				must(t, a.expect(a.request(workerConfig, token), 200, "hush"))
				node := register(t, "n", "", "10.0.0.1", "True")
				if asked {
					must(t, a.expect(a.request(workerConfig, token), 401, "has ended"))
				}
				must(t, cluster.Client.Delete(t.Context(), node))
				if !asked {
					a.await(t, workerConfig, token, 401, "has ended")
				}
				must(t, b.expect(b.request(workerConfig, token), 401, "the Node n"))
			})
		}
	}
}

func TestAnUndecodablePoolIsNamedAndHostsStillJoin(t *testing.T) {
	offerConfig(t, "data:,x")
	const worker = "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool, metadata: {name: worker}, spec: {maxUnavailable: %d}}"
	cluster.StoreUnchecked(t, fmt.Sprintf(worker, 9999999999))
	defer patchWorkers(t, `{"spec":{"maxUnavailable":null}}`)
	r := start(t, Options{})
	must(t, r.expect(r.request(workerConfig, r.token("worker")), 200, "data:,x"))
	if log, _ := os.ReadFile(r.log); !strings.Contains(string(log), `pool=worker error="spec.maxUnavailable is 9999999999`) {
		t.Errorf("the log is:\n%s", log)
	}
}
