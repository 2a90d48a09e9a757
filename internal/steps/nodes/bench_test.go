//go:build lab

package nodes_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
)

// BenchmarkAgents compares a first run for ten agents with one for two.
//
// The lab's hosts answer at once, and all use this machine's processors, where
// real ones have their own. So the limit is for hosts that take some seconds to
// reboot and to start k3s, which is still less than a Pi takes.
func BenchmarkAgents(b *testing.B) {
	const limit = 1.5
	measure := func(b *testing.B, agents int, delay time.Duration) time.Duration {
		s := start(b, 1, slices.Repeat([]hosts.Spec{{}}, 1+agents)...)
		for _, h := range s.All() {
			h.Run("true") // A host boots on its first connection.
			h.BeforeCommand(func(command string) {
				if strings.HasPrefix(command, "systemctl reboot") || strings.HasPrefix(command, "systemctl start") {
					time.Sleep(delay)
				}
			})
		}
		began := time.Now()
		s.up().Succeeded()
		return time.Since(began)
	}
	for name, delay := range map[string]time.Duration{"instant": 0, "five-seconds": 5 * time.Second} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				two, ten := measure(b, 2, delay), measure(b, 10, delay)
				ratio := ten.Seconds() / two.Seconds()
				b.ReportMetric(two.Seconds(), "s/2-agents")
				b.ReportMetric(ten.Seconds(), "s/10-agents")
				if b.ReportMetric(ratio, "ratio"); delay > 0 && ratio > limit {
					b.Errorf("ten agents took %s and two %s: more than %.1f times as long", ten, two, limit)
				}
			}
		})
	}
}
