//go:build lab

package backup

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BenchmarkIdleVolume backs up 1 GiB in 10,000 files twice, with restic's own key.
func BenchmarkIdleVolume(b *testing.B) {
	s := newSite(b)
	folder := s.app("photos", busybox, idle, "data")[0]
	for i := range 10_000 {
		size := int64(5 << 10)
		if i < 256 {
			size = 4 << 20
		}
		content, _ := io.ReadAll(io.LimitReader(rand.Reader, size))
		s.write(folder, map[string]string{fmt.Sprintf("%d/%d.jpg", i%100, i): string(content)})
	}
	for b.Loop() {
		var paused float64
		peak := s.peakMemory(func() {
			for range 2 {
				r := s.reportOf(s.startBackup(NowOptions{Init: true}))
				must(b, r.Err())
				paused += r.of("photos", "data").PausedSeconds
			}
		})
		b.ReportMetric(peak, "peak-MiB")
		b.ReportMetric(paused, "paused-s")
		if peak == 0 || peak >= 150 || paused > 0 {
			b.Errorf("a pod peaked at %.0f MiB, of 150; the idle app was paused for %g s", peak, paused)
		}
	}
}

// BenchmarkBusyDatabase is the worst case: one file of 1 GiB, all of which is copied in the pause.
func BenchmarkBusyDatabase(b *testing.B) {
	s := newSite(b)
	s.startDatabase("sqlite", sqliteImage, sqliteWriter(1<<20))
	for b.Loop() {
		var r Report
		peak := s.peakMemory(func() { r = s.reportOf(s.startBackup(NowOptions{Init: true})) })
		must(b, r.Err())
		claim := r.of("sqlite", "data")
		b.ReportMetric(peak, "peak-MiB")
		b.ReportMetric(claim.PausedSeconds, "paused-s")
		b.ReportMetric(float64(claim.Bytes>>20), "database-MiB")
		if peak == 0 || peak >= 150 {
			b.Errorf("a pod peaked at %.0f MiB, of 150", peak)
		}
	}
}

var nameAndPeak = regexp.MustCompile(`(?s)Name:\s+(\S+).*VmHWM:\s+(\d+)`)

// peakMemory gives, in MiB, the most that any of the add-on's pods held while work ran.
func (s *site) peakMemory(work func()) float64 {
	ctx, stop := context.WithCancel(s.t.Context())
	defer stop()
	var peak int64
	var parts []string
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			pods, err := s.kube.CoreV1().Pods(Namespace).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})
			if err != nil {
				continue
			}
			for _, pod := range pods.Items {
				if kibibytes, each := memoryOf(processesOf(pod)); kibibytes > peak {
					peak, parts = kibibytes, append(each, "in "+pod.Name)
				}
			}
		}
	})
	work()
	stop()
	sampler.Wait()
	s.t.Log("the peak, in KiB:", parts)
	return float64(peak) / 1024
}

// memoryOf adds the peak so far of each of a pod's processes, and the files in its /tmp, which is memory too.
func memoryOf(pids []int) (kibibytes int64, parts []string) {
	var files []string
	for _, pid := range pids {
		// The lab's own process is in the pod's cgroup too, until it has entered the container.
		if _, err := os.Stat(fmt.Sprintf("/proc/%d/root/scripts/run.sh", pid)); err != nil {
			continue
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if match := nameAndPeak.FindStringSubmatch(string(status)); match != nil {
			size, _ := strconv.ParseInt(match[2], 10, 64)
			kibibytes, parts = kibibytes+size, append(parts, match[1]+"="+match[2])
		}
		if files == nil {
			files, _ = filepath.Glob(fmt.Sprintf("/proc/%d/root/tmp/*", pid))
		}
	}
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			kibibytes += info.Size() >> 10
		}
	}
	return kibibytes, parts
}
