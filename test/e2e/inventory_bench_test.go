package e2e

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/patching/inventory"
)

var inventoryKinds = flag.Int("inventory.kinds", 50, "how many different sets of packages a fleet's nodes have")

// hostOfKind has 600 packages, whose names compress no better than real ones. Every other kind has an old openssl.
func hostOfKind(kind int) v1alpha1.HostInventory {
	packages := []inventory.Package{{Name: "openssl", Version: fmt.Sprintf("3.0.%d-1~deb12u1", 16+kind%2)}, {Name: "site", Version: fmt.Sprint(kind)}}
	for i := len(packages); i < 600; i++ {
		hash := sha256.Sum256(fmt.Append(nil, i))
		packages = append(packages, inventory.Package{Name: fmt.Sprintf("lib%x", hash[:5]), Version: fmt.Sprintf("%d.%d.%d-1+deb12u1", hash[5]%10, hash[6]%50, hash[7]%20)})
	}
	return v1alpha1.HostInventory{
		OS: "debian", OSVersion: "12", Arch: "amd64", Kernel: "6.1.0-40-amd64", Kubelet: "v1.34.1", Runtime: "containerd://1.7.24",
		PackageFormat: "deb", Packages: inventory.Pack(packages),
	}
}

func (f *fleet) reportInventories() {
	hosts := make([]v1alpha1.HostInventory, *inventoryKinds)
	for kind := range hosts {
		hosts[kind] = hostOfKind(kind)
	}
	f.each(0, *fleetNodes, func(i int) error {
		return cluster.Client.Create(f.t.Context(), inventory.Object(f.nodeName(i), hosts[i%len(hosts)]), client.FieldOwner("nodetend-agent"))
	})
}

// BenchmarkInventory times the whole verb, which asks a large fleet for an old package. It leaves the cluster full.
func BenchmarkInventory(b *testing.B) {
	f := &fleet{pool: emptyPool(b)}
	f.populate(f.awaitUpdated())
	f.reportInventories()
	want := 0
	for i := range *fleetNodes {
		want += 1 - i%*inventoryKinds%2
	}
	f.awaitQuiet([]string{"nodes", "machineconfignodes"})
	var spans []time.Duration
	for b.Loop() {
		began := time.Now()
		r := try(b, "", program("nodetend"), "inventory", "--package", "openssl", "--below", "3.0.17", "-o", "name")
		if spans = append(spans, time.Since(began)); strings.Count(r.stdout, f.name) != want {
			b.Fatalf("it names %d nodes, want %d: %s", strings.Count(r.stdout, f.name), want, r.stderr)
		}
	}
	b.ReportMetric(median(spans), "median-ms")
	b.ReportMetric(controller.mebibytes(b, "VmHWM"), "controller-peak-MiB")
}
