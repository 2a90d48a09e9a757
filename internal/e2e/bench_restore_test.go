//go:build lab

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

// BenchmarkRestore compares what ten volumes add to a rebuild with what restic
// alone takes to restore them, one after the other. The target is a ratio of 1.25.
// BENCH_RESTORE_MIB changes their size, which is 2 GiB in all.
func BenchmarkRestore(b *testing.B) {
	const volumes, filesEach = 10, 16
	mebibytes, err := strconv.ParseInt(cmp.Or(os.Getenv("BENCH_RESTORE_MIB"), "2048"), 10, 64)
	must := func(b *testing.B, err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	must(b, err)
	// content cannot be compressed, as photos cannot.
	content := func(volume, file int) io.Reader {
		return io.LimitReader(rand.NewChaCha8([32]byte{byte(volume), byte(file)}), mebibytes<<20/volumes/filesEach)
	}
	eachFile := func(l *lab.Lab, do func(path string, content io.Reader)) {
		for volume := range volumes {
			dir := l.VolumeDir("apps", fmt.Sprint("app-", volume))
			for file := range filesEach {
				do(filepath.Join(dir, strconv.Itoa(file)), content(volume, file))
			}
		}
	}

	l, apps := lab.Start(b), namespaceYAML("apps")
	for volume := range volumes {
		apps += claimOf(fmt.Sprint("app-", volume), "local-path", "1Gi") + fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app-%[1]d, namespace: apps}
spec:
  selector: {matchLabels: {app: app-%[1]d}}
  template:
    metadata: {labels: {app: app-%[1]d}}
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: app-%[1]d}}]
      containers: [{name: app, image: registry.example.com/app:1}]
`, volume)
	}
	l.Repo.Commit(b, "Add the apps", files{"clusters/home/apps.yaml": apps})
	l.Command(ours, "up").Expect(0)
	eachFile(l, func(path string, content io.Reader) {
		data, _ := io.ReadAll(content) // A generator does not fail.
		must(b, os.WriteFile(path, data, 0o644))
	})
	addBackupOfVolumes(l)
	password := l.Kubectl("get", "secret", "-n", backup.Namespace, backup.StoreSecret, "-o", "go-template={{.data.RESTIC_PASSWORD | base64decode}}")

	var results, parts table
	alternate(b, []string{ours, "restic"}, func(b *testing.B, contender string) {
		l := l.For(b)
		timed := func(command *lab.Command) float64 {
			started := time.Now()
			command.Expect(0)
			return time.Since(started).Seconds()
		}
		if contender == "restic" {
			var took float64
			for volume := range volumes {
				took += timed(l.Restic(password, "restore", "latest", "--no-cache", "--no-lock", "--tag", fmt.Sprint("good,claim=apps/app-", volume), "--target", b.TempDir()))
			}
			results.add("time for the data (s)", contender, took)
			return
		}
		l.Wipe()
		empty := timed(l.Command(ours, "up", "--no-restore"))
		l.Wipe()
		whole := timed(l.Command(ours, "up"))
		results.add("time for the data (s)", contender, whole-empty)
		parts.add("up (s)", "with data", whole)
		parts.add("up (s)", "--no-restore", empty)
		eachFile(l, func(path string, content io.Reader) {
			restored, err := os.ReadFile(path)
			must(b, err)
			if original, _ := io.ReadAll(content); !bytes.Equal(restored, original) {
				b.Fatalf("%s has not come back as it was", path)
			}
		})
	})
	parts.print()
	results.print()
}
