//go:build lab

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

// The benchmarks time whole commands, so run them with -benchtime 1x, as
// `make bench` does. BENCH_RUNS sets the number of runs of each contender.

const (
	ours  = "pilotlight"
	peer  = "flux-operator"
	alone = "Flux-alone"
)

// BenchmarkInstall takes a fresh lab to a Ready FluxInstance and a root
// Kustomization at the branch's head, and then runs the same command again.
func BenchmarkInstall(b *testing.B) {
	var results table
	installers := map[string]func(*lab.Lab) func() *lab.Command{ours: ourInstall, peer: peerInstall}
	alternate(b, []string{ours, peer}, func(b *testing.B, contender string) {
		l := lab.Start(b)
		l.Repo.Commit(b, "Add a note", files{"clusters/home/note.yaml": noteOf("note", "first")})
		install, cluster := installers[contender](l), observe(b, l)

		run := launch(install())
		cluster.await(func() bool { return cluster.instanceReady() && cluster.applied("flux-system") })
		results.add("cold, to the end state (s)", contender, time.Since(run.started).Seconds())
		took, peak := run.finish(b)
		results.add("cold, to the command's exit (s)", contender, took.Seconds())
		results.add("cold, peak RSS (MiB)", contender, peak)

		if contender == ours { // let the operator's hand-over end, so that there is nothing to do
			l.Command(ours, "up").Expect(0)
		}
		writes := l.WritesDuring(func() { took, peak = launch(install()).finish(b) })
		if len(writes) > 0 {
			b.Errorf("the re-run wrote: %v", writes)
		}
		results.add("re-run (s)", contender, took.Seconds())
		results.add("re-run, peak RSS (MiB)", contender, peak)
	})
	results.print()
}

func ourInstall(l *lab.Lab) func() *lab.Command {
	l.Program(ours) // built before the clock starts
	return func() *lab.Command { return l.Command(ours, "up", "--wait=flux") }
}

// peerInstall asks for the Flux that pilotlight installs. The peer has no flag
// for a CA, so its namespace and git Secret are made before the clock starts.
func peerInstall(l *lab.Lab) func() *lab.Command {
	l.Kubectl("create", "namespace", "flux-system")
	l.Kubectl("-n", "flux-system", "create", "secret", "generic", "flux-system", "--from-literal=username=git",
		"--from-literal=password="+l.Git.Token, "--from-file=ca.crt="+l.Git.CAFile)
	return func() *lab.Command {
		return l.Command(peer, "install", "--auto-update=false", "--instance-file=/dev/stdin").Stdin(fmt.Sprintf(`
apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system}
spec:
  distribution: {version: %q, registry: ghcr.io/fluxcd, artifact: %q}
  cluster: {size: small}
  sync: {kind: GitRepository, url: %q, ref: refs/heads/main, path: clusters/home, pullSecret: flux-system}
`, versions.Flux, l.PeerArtifact, l.Getenv("PILOTLIGHT_URL")))
	}
}

// BenchmarkChain goes from the push of six new Kustomizations, linked by
// dependsOn, until the last is Ready. Left alone, Flux is told of the push as a
// webhook would tell it, so that its polling interval does not count.
func BenchmarkChain(b *testing.B) {
	var results table
	shared, round := lab.Start(b), 0
	shared.Command(ours, "up").Expect(0)
	alternate(b, []string{ours, alone}, func(b *testing.B, contender string) {
		round++
		l, prefix := shared.For(b), fmt.Sprint("chain", round)
		l.Repo.Commit(b, "Replace the chain", chainOf(prefix, 6))
		command, cluster := l.Command(ours, "up"), observe(b, l)
		if contender == alone {
			command = l.Command("kubectl", "-n", "flux-system", "annotate", "--overwrite", "gitrepository/flux-system",
				"reconcile.fluxcd.io/requestedAt="+prefix)
		}
		run := launch(command)
		cluster.await(func() bool { return cluster.applied(prefix + "-6") })
		results.add("chain of six (s)", contender, time.Since(run.started).Seconds())
		run.finish(b)
	})
	results.print()
}

// BenchmarkTree follows 200 Kustomizations, in 20 chains of ten, to a new
// commit, and then looks at them once more. The first run also creates them.
func BenchmarkTree(b *testing.B) {
	var results table
	shared, round := lab.Start(b), 0
	shared.Command(ours, "up").Expect(0)
	alternate(b, []string{ours}, func(b *testing.B, _ string) {
		round++
		l, tree := shared.For(b), files{"round.txt": fmt.Sprint(round)}
		for i := range 20 {
			for path, content := range chainOf(fmt.Sprint("app", i), 10) {
				tree[path] += content
			}
		}
		l.Repo.Commit(b, "Move the head", tree)
		for _, phase := range []string{"200, new commit", "200, re-run"} {
			before := len(l.Requests(ours))
			took, peak := launch(l.Command(ours, "up")).finish(b)
			results.add(phase+" (s)", ours, took.Seconds())
			results.add(phase+", peak RSS (MiB)", ours, peak)
			reads, writes := countRequests(b, l.Requests(ours)[before:])
			results.add(phase+", API reads", ours, reads)
			results.add(phase+", API writes", ours, writes)
		}
	})
	results.print()
}

func countRequests(b *testing.B, requests []lab.Request) (reads, writes float64) {
	for _, request := range requests {
		if request.IsWrite() {
			writes++
			continue
		}
		if reads++; strings.HasPrefix(request.Object.Name, "app") {
			b.Errorf("an object was read by itself: %s", request)
		}
	}
	return reads, writes
}
