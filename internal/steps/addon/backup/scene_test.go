package backup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
)

const (
	bucket = "s3:https://s3.example.com/backups"
	login  = "AWS_ACCESS_KEY_ID=the-key-id\nAWS_SECRET_ACCESS_KEY=the-secret-key\n"
)

type options = map[string]string

var usual = options{"repository": bucket, "repository-env": login}

// scene is a cluster whose Flux applies each commit at once, and whose Jobs answer as restic would.
type scene struct {
	*pipelinetest.Scene
	t *testing.T
	// passwords are those of the repositories that exist, by address.
	passwords map[string]string
	// snapshots is what a probe lists.
	snapshots string
	// failures has the cause with which a "probe" or a "backup" ends.
	failures map[string]backup.Cause
	jobs     []*batchv1.Job
}

func start(t *testing.T, objects string) *scene {
	t.Helper()
	world := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t), Objects: objects}
	s := &scene{Scene: world.Start(t), t: t, passwords: map[string]string{}, failures: map[string]backup.Cause{}}
	s.Wait = pipeline.WaitTree
	s.PlayJobs(s.play)
	return s
}

func (s *scene) play(job *batchv1.Job) pipelinetest.Pod {
	s.jobs = append(s.jobs, job)
	kind, _, _ := strings.Cut(job.Name, "-")
	pod := job.Spec.Template.Spec
	volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Secret != nil })]
	values := s.Cluster.Secret(job.Namespace, volume.Secret.SecretName)
	address := values[backup.RepositoryKey]
	password, exists := s.passwords[address]

	cause := s.failures[kind]
	switch {
	case cause != "":
	case exists && password != values[backup.PasswordKey]:
		cause = backup.WrongPassword
	case kind == "probe":
		return pipelinetest.Pod{Log: fmt.Sprintf("%s{\"result\":{\"exists\":%t}}\n", s.snapshots, exists)}
	case !exists && !slices.Contains(pod.Containers[0].Env, corev1.EnvVar{Name: "INIT", Value: "true"}):
		cause = backup.NoRepository
	default:
		s.passwords[address] = values[backup.PasswordKey]
	}

	played, failure := pipelinetest.Pod{}, "null"
	if cause != "" {
		played.ExitCode, failure = 1, fmt.Sprintf(`{"cause":%q,"message":"restic's words"}`, cause)
		played.Log = `{"failure":` + failure + "}\n"
	}
	if kind == "backup" {
		report := fmt.Sprintf(`{"run":%q,"repository":%q,"started":%[3]q,"finished":%[3]q,"failure":%s}`, job.Name, address, time.Now().Format(time.RFC3339Nano), failure)
		played.Log += `{"report":` + report + "}\n"
		s.Cluster.Put(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s, labels: {%s: 'true'}}, data: {report: %q}}", job.Name, job.Namespace, backup.ReportLabel, report))
	}
	return played
}

func (s *scene) add(given options) *pipelinetest.Outcome {
	s.t.Helper()
	request, err := addon.Ask([]addon.Addon{New()}, store.Addon, given, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	flux := pipeline.Funcs{Plans: func(context.Context, *pipeline.Snapshot) (plan.Plan, error) {
		return plan.Plan{{Apply: func(plan.WriteContext) error { s.Sync(); return nil }}}.In(plan.Readiness), nil
	}}
	return s.RunEach(func() []pipeline.Step {
		key := agekey.New(s.Keys)
		return []pipeline.Step{addon.Context{Key: key, Goal: &deliver.Goal{}}.Add(request), pipeline.StopIfRefused, key.Settle(), (&publish.Publisher{}).Step(), flux}
	}).NeverSaid("the-secret-key", "the-password")
}

// addOnce makes one commit, and then nothing in a second run.
func (s *scene) addOnce(given options) *pipelinetest.Outcome {
	s.t.Helper()
	first := s.add(given).Succeeded()
	if first.Commits != 1 {
		s.t.Fatalf("got %d commits:\n%s", first.Commits, first.Text)
	}
	s.add(given).WroteNothing()
	return first
}

func (s *scene) inGit() *store.Config {
	s.t.Helper()
	config, err := store.InGit(pipelinetest.World{Files: s.Repo.Files(s.t), Path: "clusters/home", Keys: s.Keys.Key}.Editor().Tree())
	if err != nil || config == nil {
		s.t.Fatalf("git names the backup %v: %v", config, err)
	}
	return config
}

func (s *scene) password() string { return string(s.inGit().Current.Data[backup.PasswordKey]) }

// leftNothing is for a run that has tried the store, and then stopped.
func (s *scene) leftNothing(o *pipelinetest.Outcome) {
	s.t.Helper()
	for _, write := range o.ClusterWrites {
		if object, created := strings.CutPrefix(write, "create "); created && !slices.Contains(o.ClusterWrites, "delete "+object) {
			s.t.Errorf("the run has left %s", object)
		}
	}
	if o.Commits > 0 {
		s.t.Error("the run has made a commit")
	}
}
