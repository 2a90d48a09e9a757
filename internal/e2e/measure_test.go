//go:build lab

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

// alternate runs the contenders in turn, so that a drifting machine hits all alike.
func alternate(b *testing.B, contenders []string, run func(b *testing.B, contender string)) {
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("BENCH_RUNS"), "5"))
	if err != nil || runs < 1 {
		b.Fatalf("BENCH_RUNS is %q, not a positive number", os.Getenv("BENCH_RUNS"))
	}
	for i := range runs {
		for _, contender := range contenders {
			if !b.Run(fmt.Sprint(contender, "/run=", i+1), func(b *testing.B) {
				b.ReportMetric(0, "ns/op") // it would count the lab's start
				run(b, contender)
			}) {
				b.FailNow()
			}
		}
	}
}

// observer looks at the cluster from outside, in the same way for every contender.
type observer struct {
	b      *testing.B
	lab    *lab.Lab
	client dynamic.Interface
}

func observe(b *testing.B, l *lab.Lab) observer {
	client, err := dynamic.NewForConfig(l.RESTConfig())
	if err != nil {
		b.Fatal(err)
	}
	return observer{b, l, client}
}

func (o observer) await(reached func() bool) {
	o.b.Helper()
	for deadline := time.Now().Add(10 * time.Minute); !reached(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			o.b.Fatal("the end state was not reached")
		}
	}
}

// ready returns the object if it is Ready, and otherwise nil.
func (o observer) ready(group, resource, name string) *unstructured.Unstructured {
	object, err := o.client.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}).
		Namespace("flux-system").Get(o.b.Context(), name, metav1.GetOptions{})
	if err != nil || !kube.IsReady(object) {
		return nil
	}
	return object
}

func (o observer) instanceReady() bool {
	return o.ready("fluxcd.controlplane.io", "fluxinstances", "flux") != nil
}

// applied reports whether a Kustomization is Ready at the branch's head.
func (o observer) applied(name string) bool {
	object := o.ready("kustomize.toolkit.fluxcd.io", "kustomizations", name)
	if object == nil {
		return false
	}
	revision, _, _ := unstructured.NestedString(object.Object, "status", "lastAppliedRevision")
	return strings.HasSuffix(revision, ":"+o.lab.Repo.Head(o.b))
}

// measured is a command whose time and memory are being taken.
type measured struct {
	*lab.Running
	started time.Time
	took    time.Duration
	peakKiB int
	sampled chan struct{}
}

// launch samples the kernel's high-water mark while the command runs. The
// figure in its exit status is no use, since it starts at the parent's.
func launch(command *lab.Command) *measured {
	m := &measured{started: time.Now(), sampled: make(chan struct{})}
	m.Running = command.Start()
	go func() {
		defer close(m.sampled)
		for {
			select {
			case <-m.Done():
				m.took = time.Since(m.started)
				return
			case <-time.After(10 * time.Millisecond):
			}
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.PID())) // empty once it has exited
			if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
				m.peakKiB, _ = strconv.Atoi(strings.Fields(rest)[0])
			}
		}
	}()
	return m
}

func (m *measured) finish(b *testing.B) (took time.Duration, peakMiB float64) {
	b.Helper()
	if result := m.Wait(); result.Code != 0 {
		b.Fatal(result)
	}
	<-m.sampled
	return m.took, float64(m.peakKiB) / 1024
}

// table gathers samples, with rows and contenders in the order of their first.
type table struct {
	rows, contenders []string
	samples          map[[2]string][]float64
}

func (t *table) add(row, contender string, value float64) {
	if t.samples == nil {
		t.samples = map[[2]string][]float64{}
	}
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	if !slices.Contains(t.contenders, contender) {
		t.contenders = append(t.contenders, contender)
	}
	key := [2]string{row, contender}
	t.samples[key] = append(t.samples[key], value)
}

// print gives medians, ranges and the ratio of two contenders' medians. It
// writes to stdout, since the log of a benchmark with parts is not shown.
func (t *table) print() {
	header := "median (range)\t" + strings.Join(t.contenders, "\t")
	if len(t.contenders) == 2 {
		header += "\tratio"
	}
	lines := []string{header}
	for _, row := range t.rows {
		var medians []float64
		line := row
		for _, contender := range t.contenders {
			sorted := slices.Sorted(slices.Values(t.samples[[2]string{row, contender}]))
			median := (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
			medians = append(medians, median)
			line += fmt.Sprintf("\t%.3g (%.3g to %.3g)", median, sorted[0], sorted[len(sorted)-1])
		}
		if len(medians) == 2 {
			line += fmt.Sprintf("\t%.2f", medians[0]/medians[1])
		}
		lines = append(lines, line)
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintf(out, "\n%s\n\n", strings.Join(lines, "\n"))
	_ = out.Flush()
}
