//go:build lab

package nodes_test

import (
	"slices"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
)

// BenchmarkAgents compares a first run for ten agents with one for two.
func BenchmarkAgents(b *testing.B) {
	const limit = 1.5
	measure := func(agents int) time.Duration {
		s := start(b, 1, slices.Repeat([]hosts.Spec{{}}, 1+agents)...)
		for _, h := range s.All() {
			h.Run("true") // A host boots on its first connection.
		}
		began := time.Now()
		s.up().Succeeded()
		return time.Since(began)
	}
	for b.Loop() {
		two, ten := measure(2), measure(10)
		ratio := ten.Seconds() / two.Seconds()
		b.ReportMetric(two.Seconds(), "s/2-agents")
		b.ReportMetric(ten.Seconds(), "s/10-agents")
		if b.ReportMetric(ratio, "ratio"); ratio > limit {
			b.Errorf("ten agents took %s and two %s: more than %.1f times as long", ten, two, limit)
		}
	}
}
