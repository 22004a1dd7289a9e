package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// awaitNext watches the pool. The function that it returns waits until all nodes have a config other than the present one.
func (p *pool) awaitNext() func() {
	read := p.object()
	before, since := read.Status.Configuration.Name, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: read.ResourceVersion}}
	watch, err := cluster.Client.Watch(p.t.Context(), &mcfgv1.MachineConfigPoolList{}, since, client.MatchingFields{"metadata.name": p.name})
	must(p.t, err)
	return func() {
		defer watch.Stop()
		for event := range watch.ResultChan() {
			if object, ok := event.Object.(*mcfgv1.MachineConfigPool); ok && object.Status.Configuration.Name != before {
				return
			}
		}
		p.t.Fatal("the watch ended")
	}
}

func median(spans []time.Duration) float64 {
	slices.Sort(spans)
	return float64(spans[len(spans)/2].Microseconds()) / 1000
}

// BenchmarkOneNode times a change that needs no drain until the pool is Updated: from starting `oc apply`,
// and from when its write has reached the API server, which is the first that nodetend can know of it.
func BenchmarkOneNode(b *testing.B) {
	p := newPool(b, 1)
	p.rollOut("50", files(motd, "first"))
	var whole, sinceWrite []time.Duration
	for i := 0; b.Loop(); i++ {
		config := p.machineConfig("50", files(motd, fmt.Sprint(i)))
		text, err := json.Marshal(config)
		must(b, err)
		written, updated, began := nextWrite(b, config.GetName()), p.awaitNext(), time.Now()
		var applying sync.WaitGroup
		applying.Go(func() { oc(b, string(text), "apply", "-f", "-") })
		updated()
		whole, sinceWrite = append(whole, time.Since(began)), append(sinceWrite, time.Since(<-written))
		applying.Wait()
	}
	b.ReportMetric(median(whole), "from-starting-oc-ms")
	b.ReportMetric(median(sinceWrite), "from-its-write-ms")
}

// nextWrite tells when a MachineConfig next changes.
func nextWrite(b *testing.B, name string) <-chan time.Time {
	watch, err := cluster.Client.Watch(b.Context(), &mcfgv1.MachineConfigList{}, client.MatchingFields{"metadata.name": name})
	must(b, err)
	<-watch.ResultChan() // It starts with the object as it is.
	at := make(chan time.Time, 1)
	go func() {
		defer watch.Stop()
		<-watch.ResultChan()
		at <- time.Now()
	}()
	return at
}
