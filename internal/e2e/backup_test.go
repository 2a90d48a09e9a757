//go:build lab

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

func (w world) backupCommand(line string) *lab.Command {
	return w.Command("pilotlight", append([]string{"backup"}, strings.Fields(line)...)...)
}

// ends runs a command that must exit with code, and looks for words in all that it prints.
func (w world) ends(command *lab.Command, code int, wanted ...string) {
	w.t.Helper()
	result := command.Expect(code)
	w.t.Log(result)
	w.contains(strings.Join(strings.Fields(result.Stdout+result.Stderr), " "), wanted...)
}

func (w world) snapshotsOfNotes() (ids []string) {
	var listing bootstrap.BackupListing
	w.succeeds(json.Unmarshal([]byte(w.backupCommand("list -o json").Expect(0).Stdout), &listing))
	if len(listing.Volumes) != 1 || len(listing.NotBackedUp) != 1 {
		w.t.Fatalf("the list is %+v", listing)
	}
	for _, snapshot := range listing.Volumes[0].Snapshots {
		ids = append(ids, snapshot.ID)
	}
	return ids
}

// TestBackupsDayToDay sets backups up, sees them fail and recover, and moves them.
func TestBackupsDayToDay(t *testing.T) {
	w := start(t)
	w.Repo.Commit(t, "Add an app", files{"clusters/home/notes.yaml": namespaceYAML("apps") + witnessApp("notes", "local-path", "1Gi") +
		strings.Replace(witnessApp("cache", "local-path", "1Gi"), "namespace: apps}", "namespace: apps, annotations: {pilotlight.sh/backup: 'false'}}", 1)})
	w.ends(w.up(), 0, "would lose the data of 1 claim", "pilotlight add backup --repository URL")
	note := filepath.Join(w.VolumeDir("apps", "notes"), "note")
	w.succeeds(os.WriteFile(note, []byte("first"), 0o644))

	// The schedule keeps a night's run out of the test.
	add := func(repository string, env ...string) *lab.Command {
		text := "\ufeff# The bucket\r\nexport " + strings.Join(env, "\r\nexport ") + "\r\n"
		return w.Command("pilotlight", "add", "backup", "--schedule", "0 0 29 2 *", "--repository", repository, "--repository-env-file", w.file("login.env", text))
	}
	bucket, login, nas := w.Store.Repository+"/home", w.Store.Login(), filepath.Join(w.Getenv("LAB_NAS_DIR"), "backup")

	w.step("a store that will not do is not committed", func(w world) {
		head := w.Repo.Head(w.t)
		w.ends(add(bucket, login[0], "AWS_SECRET_ACCESS_KEY=mistyped"), 3, "refuses the login")
		w.ends(w.Command("pilotlight", "add", "backup", "--repository", "/mnt/nas/backup"), 3, "same disk")
		w.equal("the head", w.Repo.Head(w.t), head)
		w.equal("what is left", w.Kubectl("get", "jobs,secrets", "-n", "kube-system", "-o", "name"), "")
	})

	w.step("a full store fails the first backup, and the same command finishes it", func(w world) {
		w.Store.SetFull(true)
		w.ends(add(bucket, login...), 1, "the store is full")
		password := w.secret(backup.Namespace, backup.StoreSecret)[backup.PasswordKey]
		w.ends(w.Command("pilotlight", "status"), 4, "the store is full")
		w.Store.SetFull(false)
		w.ends(add(bucket, login...), 0, "1 volume (5 B)", "apps/cache is not backed up")
		w.untouched(add(bucket, login...), 0, "Nothing to commit.")
		w.ends(w.Command("pilotlight", "status"), 0, "apps/notes saved on", "apps/cache not backed up")

		restic := w.Restic(password, "--repo", bucket, "dump", "latest", "--tag", "good,claim=apps/notes", "/apps/notes/note")
		w.equal("the file, by restic alone", restic.Expect(0).Stdout, "first")
		w.lacks(w.Repo.Git(w.t, "log", "--patch"), password, strings.TrimPrefix(login[1], "AWS_SECRET_ACCESS_KEY="))
	})

	w.step("a store that has vanished is not started anew", func(w world) {
		dir := filepath.Join(w.Store.Dir, "home")
		w.succeeds(os.Rename(dir, dir+".away"))
		w.ends(w.backupCommand("now"), 1, "holds no restic repository", "last saved on")
		w.ends(w.Command("pilotlight", "status"), 4, "holds no restic repository", "last saved on")
		w.succeeds(os.Rename(dir+".away", dir))

		// Had that been a night's run, the add-on's watch would fail too.
		lastNight := time.Now().UTC().Format(time.RFC3339)
		w.Kubectl("patch", "-n", backup.Namespace, "cronjob/backup", "--subresource=status", "--type=merge", "-p", `{"status":{"lastScheduleTime":"`+lastNight+`"}}`)
		w.Kubectl("annotate", "--overwrite", "-n", "flux-system", "kustomization/backup-watch", "reconcile.fluxcd.io/requestedAt="+lastNight)
		w.await("flux-system", "kustomization/backup-watch", readyStatus, "False")
		w.up().Expect(0)
		w.ends(add(bucket, login...), 0, "Take a backup")
		w.ends(w.Command("pilotlight", "status"), 0)
		w.ends(w.backupCommand("now"), 0, "Saved 1 volume")
		w.ends(w.backupCommand("verify"), 0, "is sound")
	})

	w.step("a rotation moves to a NAS, and the old store stays restorable", func(w world) {
		w.succeeds(os.WriteFile(note, []byte("second"), 0o644))
		newKey := filepath.Join(w.t.TempDir(), "new.txt")
		w.ends(w.Command("pilotlight", "secrets", "rotate", "--new-age-key-file", newKey, "--move-backup-to", nas), 0, "the old store stays restorable")
		w.ends(w.Command("pilotlight", "status"), 0, "to "+nas)

		w.ends(w.backupCommand("list apps/notes"), 0, "in the retired store "+bucket)
		ids := w.snapshotsOfNotes()
		w.equal("the snapshots in both stores", len(ids), 4)
		w.ends(w.backupCommand("restore apps/notes --yes --at "+ids[0]), 0)
		w.equal("the note from the old store", w.read(note), "first")
	})

	w.step("verify finds damage", func(w world) {
		packs, err := filepath.Glob(filepath.Join(nas, "data/*/*"))
		if len(packs) == 0 {
			w.t.Fatalf("the store has no data to damage: %v", err)
		}
		for _, pack := range packs {
			w.succeeds(os.WriteFile(pack, []byte("rotten"+w.read(pack)[6:]), 0o600))
		}
		w.ends(w.backupCommand("verify"), 1, "is damaged")
	})
}
