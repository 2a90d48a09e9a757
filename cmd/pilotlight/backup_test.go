package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const twoClaims = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: photos, namespace: default, uid: "1"}, spec: {volumeName: a}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: cache, namespace: default, annotations: {pilotlight.sh/backup: "false"}}, spec: {volumeName: b}}
---
{apiVersion: v1, kind: Secret, metadata: {name: by-hand, namespace: default}, stringData: {a: b}}`

// withBackup starts a scene whose Jobs print the log that answers has for the first word of their name.
func withBackup(t *testing.T, key secrets.Keyring) (s scene, answers map[string]string) {
	s = startScene(t, pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: key, Objects: twoClaims})
	answers = map[string]string{"probe": `{"result":{}}`}
	s.PlayJobs(func(job *batchv1.Job) pipelinetest.Pod {
		kind, _, _ := strings.Cut(job.Name, "-")
		return pipelinetest.Pod{Log: answers[kind], ExitCode: int32(strings.Count(answers[kind], `"fail`))}
	})
	for _, command := range []string{"now", "list", "verify"} {
		s.exits(3, "", "backup "+command).Untouched().Said("has no backup", "pilotlight add backup")
	}
	s.exits(0, "", "status").Said("would lose the data of 1 claim", "pilotlight add backup")
	s.exits(0, "", "add backup --wait none --repository rest:https://me:the-password@nas/a").Said("shell's history").NeverSaid("the-password")
	s.Sync()
	return s, answers
}

func reportOn(claim string) string {
	return fmt.Sprintf(`{"repository":"rest:https://nas/a","started":%[1]q,"finished":%[1]q,"secrets":1,"claims":[{"namespace":"default","claim":"photos","uid":"1","lastGood":%[1]q,%s}]}`,
		time.Now().Format(time.RFC3339), claim)
}

func (s scene) putReport(report string) {
	s.Cluster.Put(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: run, namespace: %s, labels: {%s: 'true'}, ownerReferences: [{kind: Job, name: run}]}, data: {report: %q}}", backup.Namespace, backup.ReportLabel, report))
}

func TestTheDayToDayOfBackups(t *testing.T) {
	s, answers := withBackup(t, pipelinetest.NewKey(t))
	saved, failed := reportOn(`"state":"saved","bytes":2048`), reportOn(`"state":"failed","reason":"node-down"`)

	s.exits(0, "", "backup now --dry-run").Untouched().Said("default/photos it waits for the next backup", "create Job")
	answers["backup"] = `{"report":` + saved + "}"
	s.exits(0, "", "backup now").Said("Saved 1 volume (2.0 KiB) and 1 Secret to rest:https://nas/a.")
	answers["backup"] = `{"report":` + failed + "}"
	s.exits(1, "", "backup now").Said("default/photos got no good snapshot: its node is down").NeverSaid("exit status", "Saved")
	answers["backup"] = "Killed"
	s.exits(1, "", "backup now").Said("without a result", "Killed")

	s.exits(0, "", "adopt --dry-run").Said("To adopt, since a rebuild would lack them: Secret default/by-hand")
	s.putReport(saved)
	s.exits(0, "", "adopt").Untouched().Said("The backup saves these", "Secret default/by-hand")
	s.exits(0, "", "adopt default/by-hand --dry-run").Said("secret-by-hand.sops.yaml")
	s.exits(0, "", "status").Untouched().Said("default/cache not backed up: the annotation", "default/photos saved on").NeverSaid("by-hand")
	s.putReport(failed)
	s.exits(4, "", "status").Said("The cluster is ready", "its node is down; last saved on", "has failed")
	s.putReport(saved)

	answers["list"] = `{"snapshot":{"id":"0123456789","time":"2026-05-17T03:00:00Z","tags":["good","kind=volume","claim=default/photos","bytes=2048"]}}
{"snapshot":{"id":"torn","time":"2026-05-18T03:00:00Z","tags":["kind=volume","claim=default/photos"]}}
{"result":{}}`
	s.exits(0, "", "backup list").Said("default/photos 1 2026-05-1", "default/cache not backed up")
	s.exits(0, "", "backup list default/photos").Said("default/photos 01234567 2026-05-1").NeverSaid("cache", "torn")
	s.exits(2, "", "backup list photos").Said("NAMESPACE/CLAIM")
	var listing bootstrap.BackupListing
	document := s.exits(0, "", "backup list -o json").Said(`{ "volumes": [ { "namespace": "default", "claim": "photos", "snapshots": [ { "id": "0123456789", "time": "2026-05-17T03:00:00Z", "bytes": 2048 } ] } ],`, `"error": ""`)
	if err := json.NewDecoder(strings.NewReader(document.Text)).Decode(&listing); err != nil || len(listing.NotBackedUp) != 1 {
		t.Errorf("got %+v, %v", listing, err)
	}
	s.Cluster.Put(pipelinetest.Secret(backup.Namespace, "backup-retired-1", map[string]string{backup.RepositoryKey: "rest:https://old"}))
	s.exits(0, "", "backup list default").Said("in the retired store rest:https://old")
	answers["list"] = `{"result":{}}`
	s.exits(0, "", "backup list").Said("default/photos the store has no snapshot of it")
	answers["list"] = `{"failure":{"cause":"unreachable","message":"cannot log in with the-password"}}`
	s.exits(1, "", "backup list -o json").Said(`"volumes": []`, "cannot be reached").NeverSaid("the-password")

	answers["verify"] = `{"result":{}}`
	s.exits(0, "", "backup verify").Said("is sound")
	answers["verify"] = `{"failure":{"cause":"damaged"}}`
	s.exits(1, "", "backup verify").Said("is damaged").NeverSaid("is sound")
}

func TestARotationMovesTheBackupsOutOfTheOldKeysReach(t *testing.T) {
	first, second := pipelinetest.NewKey(t), pipelinetest.NewKey(t)
	s, answers := withBackup(t, first)
	s.exits(0, "", "secrets rotate --wait none --new-age-key-file "+s.keyFile(second)).Said("keeps the backups' password and login open to the old key", "add backup --update")
	s.Sync()

	rotate := "secrets rotate --wait none --new-age-key-file " + filepath.Join(t.TempDir(), "new.txt") + " --move-backup-to "
	s.exits(3, "", rotate+"rest:https://nas/a").Untouched().Said("the old key could read")
	s.exits(2, "", rotate+"b2:bucket").Untouched().Said("lacks B2_ACCOUNT_ID")
	s.exits(0, "", rotate+"rest:https://nas/b --dry-run").Untouched().Said("retired-1.sops.yaml")
	answers["probe"] = `{"failure":{"cause":"denied"}}`
	s.exits(1, "", rotate+"rest:https://nas/b").Said("the key is rotated, but the move", "refuses the login").NeverSaid("old store stays restorable")
	s.Sync()
	answers["probe"] = `{"result":{}}`
	s.exits(0, "", rotate+"rest:https://nas/b")
	if again := s.exits(0, "", rotate+"rest:https://nas/b").Said("old store stays restorable"); again.Commits > 0 {
		t.Error("a second run has made a commit")
	}

	var opened string
	for commit := range strings.FieldsSeq(s.Repo.Git(t, "log", "--format=%H", "--", "clusters/home/addons/backup/app/store.sops.yaml")) {
		file := s.Repo.Git(t, "show", commit+":clusters/home/addons/backup/app/store.sops.yaml")
		plain, _ := first.Merge(second).Decrypt([]byte(file), secrets.YAML) // The later ones are not to open.
		opened += string(plain)
	}
	pipelinetest.Contains(t, opened, "nas/a")
	pipelinetest.Lacks(t, opened, "nas/b")
}
