package machinecmd

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
	"github.com/nodetend/nodetend/test/cloudtest"
	"github.com/nodetend/nodetend/test/manual"
)

var google = sync.OnceValue(cloudtest.NewGCE)

type project struct {
	*testing.T
	*cloudtest.Cloud
	namespace string
}

func newProject(t *testing.T, c *cloudtest.Cloud) project {
	p := project{t, c, "project-" + utilrand.String(6)}
	must(t, cluster.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.namespace}}))
	must(t, cluster.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: "credentials"}, Data: c.Credentials}))
	return p
}

func onEachCloud(t *testing.T, test func(project)) {
	cloudtest.Each(t, google(), func(t *testing.T, c *cloudtest.Cloud) { test(newProject(t, c)) })
}

func (p project) node(name, providerID, claim, ip string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: providerID}}
	protocol.Annotate(&node.ObjectMeta, protocol.ProviderIDKey, claim)
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}}
	must(p, cluster.Client.Create(p.Context(), node))
	return node
}

func (p project) disk(args ...string) outcome {
	return nodetend(append([]string{"disk", "--gce-endpoint", google().Endpoint, "--cloud-secret", p.namespace + "/credentials"}, args...)...)
}

// roundTrip attaches, lists and detaches, each change twice, and checks which instance the cloud gave the disk.
func (p project) roundTrip(node string, server cloudtest.Server) {
	p.Helper()
	disk := p.AddDisk(cloudtest.Disk{Name: "data", Zone: cloudtest.Zone})
	p.disk("attach", node, "data").want(p, 0, "disk data is attached to node "+node+" (instance "+server.Name+") as /dev/disk/by-id/").want(p, 0, "waiting:")
	if holder := p.Holder(disk); holder != server.ID {
		p.Fatalf("the disk went to %q, not to %s", holder, server.ID)
	}
	p.disk("attach", node, disk.Handle).want(p, 0, "is already attached")
	var report diskReport
	must(p, json.Unmarshal([]byte(p.disk("list", node, "-o", "json").want(p, 0, "").stdout), &report))
	if len(report.Disks) != 1 || report.Disks[0].ID != disk.Handle || report.ProviderID != server.ProviderID {
		p.Errorf("listed %+v", report)
	}
	p.disk("detach", node, "data").want(p, 0, "disk data is detached")
	p.disk("detach", node, "data").want(p, 0, "is already detached")
	if holder := p.Holder(disk); holder != "" {
		p.Errorf("%s still has the disk", holder)
	}
}

func TestADiskAttachesToANodeNamedByItsFQDN(t *testing.T) {
	t.Parallel()
	for _, c := range []*cloudtest.Cloud{google().Project("example-project"), cloudtest.NewOpenStack(t)} {
		p, server := newProject(t, c), c.AddServer("node-1")
		node := p.node("node-1.c.example-project.internal", server.ProviderID, "", server.IP)
		p.roundTrip(node.Name, server)
		must(t, cluster.Client.Delete(t.Context(), node))
	}
}

// It runs alone, since another test has a Node of this name.
func TestDiskAttachSaysWhatTheManualShows(t *testing.T) {
	p := newProject(t, google().Project("manual"))
	server := p.AddServer("node-1")
	node := p.node("node-1.c.example-project.internal", server.ProviderID, "", server.IP)
	p.AddDisk(cloudtest.Disk{Name: "scratch", Zone: cloudtest.Zone})
	o := p.disk("attach", node.Name, "scratch")
	must(t, cluster.Client.Delete(t.Context(), node))
	must(t, manual.LooksLike(o.stderr+o.stdout, manual.Outputs(t, "docs/clouds.md", "nodetend disk attach "+node.Name+" scratch")[0]))
}

func TestADiskAttachesWhenTheNamesHaveNothingInCommon(t *testing.T) {
	onEachCloud(t, func(p project) {
		p.AddServer(p.namespace) // It has the Node's name, and is the wrong instance.
		server := p.AddServer("node-1")
		node := p.node(p.namespace, "", server.ProviderID, server.IP)
		p.roundTrip(node.Name, server)
		must(p, cluster.Client.Get(p.Context(), client.ObjectKeyFromObject(node), node))
		if node.Spec.ProviderID != server.ProviderID {
			p.Errorf("the confirmed claim was not filled in: %q", node.Spec.ProviderID)
		}
	})
}

func TestADiskAttachesWhenTwoOpenStackServersShareAName(t *testing.T) {
	t.Parallel()
	p := newProject(t, cloudtest.NewOpenStack(t))
	p.AddServer("node-1")
	server := p.AddServer("node-1")
	p.AddServer("node-1")
	p.roundTrip(p.node("node-1", server.ProviderID, "", server.IP).Name, server)
}

func TestDiskRefusals(t *testing.T) {
	onEachCloud(t, func(p project) {
		server, other := p.AddServer("node-1"), p.AddServer("node-2")
		node := p.node(p.namespace, server.ProviderID, "", server.IP).Name
		p.AddDisk(cloudtest.Disk{Name: "far", Zone: cloudtest.OtherZone})
		p.disk("attach", node, "far").want(p, 2, "far is in zone us-east1-c, and").want(p, 2, "node-1 in zone us-east1-b")
		taken := p.AddDisk(cloudtest.Disk{Name: "taken", Zone: cloudtest.Zone, Server: other.ID})
		p.disk("attach", node, "taken").want(p, 2, "it is in use by instance")
		if p.disk("detach", node, "taken").want(p, 0, "already detached"); p.Holder(taken) != other.ID {
			p.Error("another instance lost its disk")
		}
		p.disk("attach", node, "absent").want(p, 2, "has no ")

		managed := p.AddDisk(cloudtest.Disk{Name: "managed", Zone: cloudtest.Zone, Server: server.ID, MadeByCSI: true})
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: p.namespace}, Spec: corev1.PersistentVolumeSpec{
			Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		}}
		p.disk("detach", node, "managed").want(p, 2, "a CSI driver made it")
		volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "csi.example.test", VolumeHandle: managed.Handle}
		must(p, cluster.Client.Create(p.Context(), volume))
		p.disk("detach", node, "managed", "--ignore-csi-mark").want(p, 2, "a CSI driver manages it, as PersistentVolume "+volume.Name)

		p.AddDisk(cloudtest.Disk{Name: "released", Zone: cloudtest.Zone, Server: server.ID, MadeByCSI: true})
		p.Inject(cloudtest.Fault{Request: "GET ", Status: http.StatusTooManyRequests, Times: 2})
		p.disk("detach", node, "released", "--ignore-csi-mark").want(p, 0, "is detached").want(p, 0, "answered 429")
		p.FailAttachments()
		p.disk("attach", node, "released", "--ignore-csi-mark").want(p, 2, map[string]string{"gce": "could not be attached", "openstack": "left the disk as it was"}[p.Kind])
	})
}

func TestADoubtfulIdentityTouchesNothing(t *testing.T) {
	onEachCloud(t, func(p project) {
		disk := p.AddDisk(cloudtest.Disk{Name: "data", Zone: cloudtest.Zone})
		a, b, c, gone := p.AddServer(p.namespace), p.AddServer("b"), p.AddServer("c"), p.AddServer("gone")
		p.RemoveServer(gone.ProviderID)
		p.node(p.namespace+"-twin", c.ProviderID, "", c.IP)
		for says, node := range map[string]*corev1.Node{
			"has no provider ID":                p.node(p.namespace, "", "", a.IP),
			"disagree":                          p.node(p.namespace+"-a", a.ProviderID, gone.ProviderID, a.IP),
			"none of that instance's addresses": p.node(p.namespace+"-b", "", b.ProviderID, "10.1.1.1"),
			"both say that they are":            p.node(p.namespace+"-c", c.ProviderID, "", c.IP),
			"see no such instance":              p.node(p.namespace+"-d", gone.ProviderID, "", gone.IP),
		} {
			p.disk("attach", node.Name, "data").want(p, 2, says)
		}
		if p.Holder(disk) != "" {
			p.Error("the disk was attached")
		}
	})
}

func TestCredentialsComeFromTheMachineOrTheEnvironment(t *testing.T) {
	for _, variable := range []string{"OS_CLOUD", "OS_AUTH_URL", "OS_CLIENT_CONFIG_FILE", "GOOGLE_APPLICATION_CREDENTIALS"} {
		t.Setenv(variable, "")
	}
	for variable, c := range map[string]*cloudtest.Cloud{"GOOGLE_APPLICATION_CREDENTIALS": google().Project(""), "OS_CLIENT_CONFIG_FILE": cloudtest.NewOpenStack(t)} {
		p, server := newProject(t, c), c.AddServer("node-1")
		list := func(node *corev1.Node) outcome {
			return nodetend("disk", "list", node.Name, "--gce-endpoint", google().Endpoint)
		}

		linked := p.node(p.namespace+"-linked", "", "", server.IP)
		machine := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: "m"}}
		machine.Spec.ProviderID, machine.Spec.ProviderSpec.Value = &server.ProviderID, c.Spec(nil)
		must(t, cluster.Client.Create(t.Context(), machine))
		machine.Status.NodeRef = &corev1.ObjectReference{Name: linked.Name, UID: linked.UID}
		must(t, cluster.Client.Status().Update(t.Context(), machine))
		list(linked).want(t, 0, "NAME")

		alone := p.node(p.namespace, c.AddServer("node-2").ProviderID, "", "10.1.1.1")
		list(alone).want(t, 2, "no credentials for node")
		path := filepath.Join(t.TempDir(), "credentials")
		for _, text := range c.Credentials {
			must(t, os.WriteFile(path, text, 0o600))
		}
		t.Setenv(variable, path)
		list(alone).want(t, 0, "NAME")
	}
}
