//go:build lab

package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

// BenchmarkPhotos brings up a repository that also holds 150 MiB of photos,
// and then runs the same command again.
func BenchmarkPhotos(b *testing.B) {
	const photos, size, targetMiB = 50, 3 << 20, 150
	var results table
	alternate(b, []string{ours}, func(b *testing.B, _ string) {
		l, random := lab.Start(b), rand.NewChaCha8([32]byte{})
		album := files{"clusters/home/note.yaml": noteOf("note", "first")}
		for i := range photos {
			photo := make([]byte, size)
			_, _ = random.Read(photo) // It never fails.
			album[fmt.Sprintf("photos/%d.jpg", i)] = string(photo)
		}
		// The server would spend minutes on trying to compress them.
		l.Repo.Git(b, "config", "core.compression", "0")
		l.Repo.Git(b, "config", "pack.window", "0")
		l.Repo.Commit(b, "Add the album", album)
		l.Program(ours)
		for _, phase := range []string{"photos, first run", "photos, re-run"} {
			_, peak := launch(l.Command(ours, "up", "--wait=none")).finish(b)
			if results.add(phase+", peak RSS (MiB)", ours, peak); peak >= targetMiB {
				b.Errorf("%s: up took %.0f MiB, and the target is under %d", phase, peak, targetMiB)
			}
		}
	})
	results.print()
}
