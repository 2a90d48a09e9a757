package restore

import (
	"context"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func (s *scene) replace(opts ReplaceOptions) *pipelinetest.Outcome {
	s.t.Helper()
	step, err := Replace(opts)
	if err != nil {
		s.t.Fatal(err)
	}
	s.Repository.URL = ""
	return s.Run(step)
}

func TestReplace(t *testing.T) {
	data, untouched := ReplaceOptions{Target: "apps/data"}, volumes{"/a": "mine", "/b": "mine", "/c": "mine"}
	for name, story := range map[string]func(*testing.T, *scene){
		"it asks, holds, stops the pod and restores": func(t *testing.T, s *scene) {
			s.during = func(string, *batchv1.Job) {
				if s.Cluster.Get("Pod", "apps", "a") != nil || !slices.Equal(s.held(), []string{"apps/data"}) {
					t.Error("the app may run during the restore")
				}
			}
			var asked []string
			s.replace(ReplaceOptions{Target: "apps/data", At: "2026-05-04", Confirm: func(_ context.Context, claims []string) error { asked = claims; return nil }}).Succeeded()
			s.equal("the question", asked, []string{"apps/data gets 1.5 MiB from 2026-05-04 04:00 CET"})
			s.has(volumes{"/a": "monday", "/b": "mine", "/c": "mine"})
			if s.Cluster.Get("Pod", "apps", "b") == nil {
				t.Error("another claim's pod was stopped")
			}
		},
		"a namespace": func(_ *testing.T, s *scene) {
			s.replace(ReplaceOptions{Target: "apps"}).Succeeded().Said("apps/cache has no snapshot, and is left as it is")
			s.has(volumes{"/a": "tuesday", "/b": "photos", "/c": "mine"})
		},
		"a dry run": func(_ *testing.T, s *scene) {
			s.DryRun = true
			s.replace(data).Wrote("create Job pilotlight-backup/list", "update PersistentVolumeClaim apps/data").Untouched()
		},
		"the answer is no": func(_ *testing.T, s *scene) {
			no := func(context.Context, []string) error { return report.Errorf(report.Refused, "no").WithHint("say yes") }
			s.replace(ReplaceOptions{Target: "apps", Confirm: no}).Failed(report.Refused)
			s.has(untouched)
		},
		"no such claim": func(_ *testing.T, s *scene) {
			s.replace(ReplaceOptions{Target: "apps/dta"}).Refused(report.Refused, "no claim that matches apps/dta")
		},
		"no snapshot so early": func(_ *testing.T, s *scene) {
			s.replace(ReplaceOptions{Target: "apps/data", At: "2026-05-03"}).Failed(report.Refused, "no snapshot from 2026-05-03 or earlier")
			s.has(untouched)
		},
		"a pod that nothing would start again": func(_ *testing.T, s *scene) {
			s.Cluster.Put("{apiVersion: v1, kind: Pod, metadata: {namespace: apps, name: a, ownerReferences: null}}")
			s.replace(data).Failed(report.Refused, "no controller would start it again")
			s.has(untouched)
		},
		"a failure before the first write starts the app again": func(_ *testing.T, s *scene) {
			s.fails["apps/data"] = failsUntouched
			s.replace(data).Failed(report.Failed, "the volume is as it was")
			s.has(untouched)
		},
		"half a volume stays held whatever else happens, until a run finishes it": func(_ *testing.T, s *scene) {
			halfway := volumes{"/a": half, "/b": "mine", "/c": "mine"}
			s.fails["apps/data"] = failsMidway
			s.replace(ReplaceOptions{Target: "apps/data", At: "2026-05-09 12:00"}).Failed(report.Failed, "stays stopped")
			s.Run(Lift{}).WroteNothing().Said("apps/data stays held")
			s.fails["apps/data"] = failsUntouched
			s.replace(ReplaceOptions{Target: "apps/data", At: "2026-05-09 12:00"}).Failed(report.Failed, "stays stopped")
			s.has(halfway, "apps/data")

			clear(s.fails)
			s.store = append(s.store, taken{name: "replaced", claim: "apps/data", day: 8, tags: []string{"before-restore"}})
			s.replace(ReplaceOptions{Target: "apps/data", At: "2026-05-09 12:00"}).Succeeded()
			s.has(volumes{"/a": "tuesday", "/b": "mine", "/c": "mine"})
		},
		"up finishes it too": func(_ *testing.T, s *scene) {
			repository := s.Repository
			s.fails["apps/data"] = failsMidway
			s.replace(data).Failed(report.Failed)
			clear(s.fails)
			s.Repository = repository
			s.up(Options{}, nil).Succeeded()
			s.has(volumes{"/a": "tuesday", "/b": "mine", "/c": "mine"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, pipelinetest.FluxUp, monday, tuesday, photos)
			s.living("apps/data", "a", "mine")
			s.living("apps/photos", "b", "mine")
			s.living("apps/cache", "c", "mine")
			story(t, s)
		})
	}
}

func TestAnEarlierSnapshotMendsARebuild(t *testing.T) {
	s := start(t, pipelinetest.FluxInGit, monday, tuesday)
	s.fails["apps/data"] = `{"failure":{"cause":"damaged"}}`
	s.up(Options{}, func() { s.provision("apps/data", "a") }).Failed(report.Failed, "backup restore apps/data --at TIME")
	s.startFlux()
	clear(s.fails)
	s.replace(ReplaceOptions{Target: "apps/data", At: "2026-05-04"}).Succeeded()
	s.has(volumes{"/a": "monday"})
}

func TestAt(t *testing.T) {
	snapshots := backup.Catalog{
		{ID: idOf("monday"), Time: may(4), Good: true}, {ID: idOf("tuesday"), Time: may(5), Good: true},
		{ID: idOf("replaced"), Time: may(6), Good: true, BeforeRestore: true},
	}
	const invalid, none = "invalid", "none"
	for text, want := range map[string]string{
		"": "tuesday", "2026-05-04": "monday", " 2026-05-06\r\n": "tuesday", "2026-05-03": none,
		"2026-05-05 04:00": "tuesday", "2026-05-05 03:59": "monday", "2026-05-05 04:00 CET": "tuesday", "2026-05-05 03:00 UTC": "tuesday",
		"2026-05-05T03:00:30Z": "tuesday", "2026-05-05T03:00:29.9Z": "monday", "2026-05-05T05:00:29+02:00": "monday",
		"2026-05-06 04:00": "replaced", idOf("replaced")[:8]: "replaced", "0123abcd": none,
		"yesterday": invalid, "2026-05-05 04:00 PST": invalid, "05/04/2026": invalid, "2026-02-30": invalid,
	} {
		got := invalid
		if at, err := parseMoment(text); err == nil {
			got = none
			if snapshot, found := at.pick(snapshots); found {
				got = snapshot.ID
			}
		}
		if got != want && got != idOf(want) {
			t.Errorf("--at %q gives %s, want %s", text, got, want)
		}
	}
	for _, target := range []string{"", "/data", "apps/", "apps/a/b", "Apps", "apps/$(reboot)"} {
		if _, err := Replace(ReplaceOptions{Target: target}); report.CodeOf(err) != report.Usage {
			t.Errorf("the target %q gives %v", target, err)
		}
	}
}

func TestProof(t *testing.T) {
	s := start(t, pipelinetest.FluxUp, monday, tuesday, photos, taken{name: "s5", day: 5})
	s.Cluster.Put("{apiVersion: v1, kind: Namespace, metadata: {name: trial}}")
	s.fails["apps/photos"] = `{"failure":{"cause":"damaged"}}`
	s.during = func(_ string, job *batchv1.Job) { s.equal("the Job's namespace", job.Namespace, "trial") }
	config, err := store.InCluster(t.Context(), s.Connect())
	if err != nil {
		t.Fatal(err)
	}
	proven, broken, err := Proof{Cluster: s.Connect(), Stores: config, Namespace: "trial"}.Run(plan.AllowWrites(t.Context()))
	if len(proven) != 2 || proven[0].Name != "data" || len(broken) != 1 || broken[0].Name != "photos" || backup.CauseOf(err) != backup.Damaged {
		t.Errorf("proven: %v, broken: %v, error: %v", proven, broken, err)
	}
	s.has(volumes{})
}
