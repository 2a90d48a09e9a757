package backup

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
)

const photos = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: photos, namespace: default}, spec: {volumeName: disk}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  local: {path: /mnt/usb/photos}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [pi2]}]}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: pi2, labels: {kubernetes.io/hostname: pi2}}, status: {conditions: [{type: Ready, status: "True"}]}}`

func withPassword(password string) options {
	return options{"repository": bucket, "repository-env": login + "RESTIC_PASSWORD=" + password}
}

func snapshotOf(cluster string) string {
	return `{"snapshot":{"id":"1","time":"2026-05-17T03:00:00Z","hostname":"` + cluster + `","tags":["good","kind=secrets","cluster=other"]}}` + "\n"
}

func TestAStoreIsTriedBeforeItIsCommitted(t *testing.T) {
	for name, row := range map[string]struct {
		given               options
		password, snapshots string
		failure             backup.Cause
		code                report.Code
		says                string
	}{
		"it does not answer":            {given: usual, failure: backup.Unreachable, code: report.Failed, says: "cannot be reached"},
		"it is full":                    {given: usual, failure: backup.StoreFull, code: report.Failed, says: "is full"},
		"it refuses the login":          {given: usual, failure: backup.Denied, code: report.Refused, says: "refuses the login"},
		"a folder on the data's disk":   {given: options{"repository": "/mnt/usb/backup"}, failure: backup.SameDisk, code: report.Refused, says: "same disk"},
		"a repository with no password": {given: usual, password: "the-password", code: report.Refused, says: "such as " + bucket + "/home"},
		"a wrong password":              {given: withPassword("another"), password: "the-password", code: report.Refused, says: "password does not open"},
		"another cluster's repository": {
			given: withPassword("the-password"), password: "the-password", snapshots: snapshotOf("office"), code: report.Refused, says: "another cluster, office",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, "")
			if s.failures["probe"], s.snapshots = row.failure, row.snapshots; row.password != "" {
				s.passwords[bucket] = row.password
			}
			before := maps.Clone(s.passwords)
			s.leftNothing(s.add(row.given).Failed(row.code, row.says))
			if !maps.Equal(before, s.passwords) {
				t.Error("a repository was created")
			}
		})
	}
}

func TestThePasswordIsInGitBeforeARepositoryNeedsIt(t *testing.T) {
	s := start(t, "")
	s.DryRun = true
	s.add(usual).Succeeded().Untouched().Said("does not try the store")
	s.DryRun = false

	s.Repo.SetHook(t, "pre-receive", "exit 1")
	if rejected := s.add(usual); rejected.Err == nil || len(s.passwords) > 0 {
		t.Fatalf("after a push that gave %v, there are %d repositories", rejected.Err, len(s.passwords))
	}
	s.Repo.SetHook(t, "pre-receive", "exit 0")

	s.Wait = pipeline.WaitNone
	s.add(usual).Succeeded().Said("no first backup is taken")
	password := s.password()
	s.Wait, s.failures["backup"] = pipeline.WaitTree, backup.Interrupted
	s.add(usual).Failed(report.Failed, "was stopped").Said("again to finish the first backup")
	clear(s.failures)
	s.add(nil).Succeeded().Said("Take the first backup")
	s.add(usual).WroteNothing()
	pipelinetest.Lacks(t, s.Repo.Git(t, "log", "--patch"), password, "the-secret-key", "the-key-id")
	if len(password) < 32 || s.password() != password || s.passwords[bucket] != password {
		t.Error("the password is short, or has changed")
	}
}

func TestARepositoryThatExistsIsUsedWithItsPassword(t *testing.T) {
	s := start(t, "")
	s.passwords[bucket], s.snapshots = "the-password #1", snapshotOf("home")
	s.addOnce(options{"repository-env": login + "RESTIC_REPOSITORY=" + bucket + "\nRESTIC_PASSWORD='the-password #1'"}).Said("earlier cluster named home", "backup restore")

	// As after `restic key passwd`.
	s.Update = true
	s.leftNothing(s.add(withPassword("the-password-2")).Failed(report.Refused, "password does not open"))
	delete(s.passwords, bucket)
	s.leftNothing(s.add(withPassword("the-password-2")).Failed(report.Refused, "git's is not replaced"))
	s.passwords[bucket] = "the-password-2"
	s.add(withPassword("the-password-2")).Said("Take a backup").Succeeded()
}

func TestALoginAndAScheduleChange(t *testing.T) {
	s := start(t, "")
	s.add(usual).Succeeded()
	password, newLogin, hourly := s.password(), options{"repository-env": "AWS_SECRET_ACCESS_KEY=the-secret-key-2"}, options{"schedule": "@hourly"}
	s.add(options{"repository": bucket + "/"}).WroteNothing()
	s.add(newLogin).Refused(report.Refused, "AWS_SECRET_ACCESS_KEY", "--update")
	s.add(hourly).Refused(report.Refused, "the schedule of backup", "--update")

	s.Update, s.failures["probe"] = true, backup.Denied
	s.leftNothing(s.add(newLogin).Failed(report.Refused, "refuses the login"))
	s.add(hourly).Succeeded()
	clear(s.failures)
	s.addOnce(newLogin)
	if config := s.inGit(); config.Schedule != "@hourly" || s.password() != password || string(config.Current.Data["AWS_SECRET_ACCESS_KEY"]) != "the-secret-key-2" {
		t.Errorf("git has the schedule %q, and another password or login", config.Schedule)
	}

	const scripts = "clusters/home/addons/backup/app/scripts.yaml"
	own := s.Repo.Read(t, scripts)
	s.Repo.Commit(t, "Take an older release's scripts", map[string]string{scripts: strings.Replace(own, "  run.sh: |\n", "  old.sh: |\n    old\n  run.sh: |\n    # old\n", 1)})
	s.Update = false
	s.add(nil).WroteNothing().Said("--update` replaces them")
	s.Update = true
	s.add(nil).Succeeded()
	s.Update = false
	s.add(nil).WroteNothing().NeverSaid("replaces them")
}

func TestAMoveKeepsTheOldStores(t *testing.T) {
	s := start(t, photos)
	s.add(usual).Succeeded()
	nas := options{"repository": "/mnt/nas/backup"}
	s.add(nas).Refused(report.Refused, "--update to move")

	s.Update, s.jobs = true, nil
	s.addOnce(nas)
	if onPi2 := s.jobs[1].Spec.Template.Spec; onPi2.NodeName != "pi2" || onPi2.Volumes[len(onPi2.Volumes)-1].HostPath.Path != "/mnt/usb/photos" {
		t.Errorf("the folder is not held against the volume on pi2: %+v", onPi2.Volumes)
	}
	const cronJob = "clusters/home/addons/backup/app/cronjob.yaml"
	pipelinetest.Contains(t, s.Repo.Read(t, cronJob), "/mnt/nas/backup", "/repository")
	s.add(options{"repository": "nfs://nas/backup"}).Succeeded()
	s.addOnce(options{"repository": bucket})
	pipelinetest.Lacks(t, s.Repo.Read(t, cronJob), "nas", "/repository")

	var addresses []string
	for _, each := range s.inGit().All() {
		if addresses = append(addresses, each.String()); string(each.Data[backup.PasswordKey]) != s.passwords[each.String()] {
			t.Errorf("git has lost the password of %s", each)
		}
	}
	if !slices.Equal(addresses, []string{bucket, "nfs://nas/backup", "/mnt/nas/backup"}) || s.passwords[bucket] == s.passwords["/mnt/nas/backup"] {
		t.Errorf("the stores are %q, or two share a password", addresses)
	}
}

func TestAFirstUpSaysThatClaimsHaveNoBackup(t *testing.T) {
	optedOut := strings.Replace(photos, "name: photos,", "name: photos, annotations: {pilotlight.sh/backup: 'false'},", 1)
	for _, row := range []struct {
		world pipelinetest.World
		says  bool
	}{
		{pipelinetest.World{Flux: pipelinetest.FluxInGit, Objects: photos}, true},
		{pipelinetest.World{Flux: pipelinetest.FluxInGit, Objects: optedOut}, false},
		{pipelinetest.World{Flux: pipelinetest.FluxUp, Objects: photos}, false},
	} {
		said := row.world.Start(t).Run(addon.Context{}.Restore([]addon.Addon{New()})).WroteNothing().Text
		if strings.Contains(said, "data of 1 claim\nset one up with `pilotlight add backup --repository URL`") != row.says {
			t.Errorf("it said %q", said)
		}
	}
}
