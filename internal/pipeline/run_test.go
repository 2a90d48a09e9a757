package pipeline_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
)

type files = map[string]string

const (
	noteFile = "clusters/home/note.yaml"
	note     = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: note, namespace: default}\n"
)

var fluxIsUp = pipelinetest.World{Flux: pipelinetest.FluxUp}

func publisher() pipeline.Step { return (&publish.Publisher{}).Step() }

// addNote is a step that gives Flux one more file, unless git has it.
func addNote(content string) pipeline.Step {
	return pipeline.Funcs{Edits: func(_ context.Context, e pipeline.Editor) error {
		if e.Draft.Exists(noteFile) {
			return nil
		}
		return errors.Join(e.Draft.Create(noteFile, []byte(content)), e.Draft.Include(noteFile))
	}}
}

// addNamespace is a step that creates a Namespace in a stage, unless the cluster has it.
func addNamespace(name string, stage plan.Stage) pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		changes, err := change.Namespaces(ctx, s, []string{name})
		return changes.In(stage), err
	}}
}

// during is a step whose one change calls do, and reports no write.
func during(stage plan.Stage, do func() error) pipeline.Step {
	return pipeline.Funcs{Plans: func(context.Context, *pipeline.Snapshot) (plan.Plan, error) {
		return plan.Plan{{Apply: func(plan.WriteContext) error { return do() }}}.In(stage), nil
	}}
}

func refusal(text string) error { return report.Errorf(report.Refused, "%s", text).WithHint("mend it") }

func refuse(text string) pipeline.Step {
	return pipeline.Guard(func(context.Context, *pipeline.Snapshot) error { return refusal(text) })
}

func TestADryRunPlansWhatARunWritesOnce(t *testing.T) {
	s := fluxIsUp.Start(t)
	steps := []pipeline.Step{addNote(note), addNamespace("shop", plan.Namespaces), publisher()}
	writes := []string{"create Namespace shop", "create File " + noteFile, "create Commit main"}

	s.DryRun = true
	s.Run(steps...).Wrote(writes...).Untouched().Said("+kind: ConfigMap")

	s.DryRun = false
	done := s.Run(steps...).Wrote(writes...)
	if want := []string{"create Lease kube-system/pilotlight", "patch Namespace shop", "delete Lease kube-system/pilotlight"}; !slices.Equal(withoutRenewals(done), want) {
		t.Errorf("the cluster has seen %q, want %q", done.ClusterWrites, want)
	}
	if got := s.Repo.Read(t, noteFile); got != note {
		t.Errorf("git has %q", got)
	}
	s.Run(steps...).WroteNothing()
}

func withoutRenewals(o *pipelinetest.Outcome) []string {
	return slices.DeleteFunc(slices.Clone(o.ClusterWrites), func(write string) bool { return strings.HasPrefix(write, "patch Lease") })
}

func TestTheOrderOfTheStages(t *testing.T) {
	stages := map[string]plan.Stage{
		"key": plan.KeyFile, "namespaces": plan.Namespaces, "groundwork": plan.Groundwork, "push": plan.Push,
		"after-push": plan.AfterPush, "before-flux": plan.BeforeFlux, "flux": plan.Flux, "readiness": plan.Readiness,
	}
	for name, test := range map[string]struct {
		flux pipelinetest.FluxState
		want string
	}{
		"a rejected push leaves an empty cluster untouched": {pipelinetest.FluxInGit, "key push after-push namespaces groundwork before-flux flux readiness"},
		"a Flux that runs finds what the commit needs":      {pipelinetest.FluxUp, "key namespaces groundwork push after-push before-flux flux readiness"},
	} {
		t.Run(name, func(t *testing.T) {
			s := pipelinetest.World{Flux: test.flux}.Start(t)
			var steps []pipeline.Step
			for name, stage := range stages {
				steps = append(steps, addNamespace(name, stage))
			}
			order := strings.Join(withoutRenewals(s.Run(steps...).Succeeded()), " ")
			order = strings.NewReplacer("patch Namespace ", "", " Lease kube-system/pilotlight", "-lease").Replace(order)
			// Other runs may write while this one waits.
			if want := "create-lease " + strings.Replace(test.want, "readiness", "delete-lease readiness", 1); order != want {
				t.Errorf("the order is %q, want %q", order, want)
			}
		})
	}
}

func TestRefusalsAreReportedTogether(t *testing.T) {
	s := fluxIsUp.Start(t)
	refusesPlan := pipeline.Funcs{Plans: func(context.Context, *pipeline.Snapshot) (plan.Plan, error) { return nil, refusal("the third fault") }}
	steps := []pipeline.Step{refuse("the first fault"), addNamespace("shop", plan.Namespaces), refuse("the second fault"), refuse("the first fault"), refusesPlan}

	refused := s.Run(steps...).Refused(report.Refused, "the first fault", "the second fault", "the third fault")
	if problems := report.Split(refused.Err); len(problems) != 3 || len(refused.Changes) > 0 {
		t.Errorf("want each problem once, and no change; got %q and %v", problems, refused.Changes)
	}

	s.DryRun = true
	if planned := s.Run(steps...).Refused(report.Refused).Writes(); !slices.Equal(planned, []string{"create Namespace shop"}) {
		t.Errorf("beside its refusals, a dry run plans %q", planned)
	}
	s.Run(refuse("the first fault"), pipeline.StopIfRefused, refuse("the second fault")).Refused(report.Refused, "the first fault").NeverSaid("the second fault")
}

func TestEveryListOfStepsPassesTheGuards(t *testing.T) {
	const homeless = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: media, namespace: nowhere}\n" +
		"spec: {interval: 1h, prune: true, path: ./media, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}\n"
	for name, test := range map[string]struct {
		files   files
		objects string
		step    pipeline.Step
		// words are those of the refusal. Without any, the run succeeds.
		words []string
	}{
		"a root that cannot apply": {
			files: files{"clusters/home/media.yaml": homeless, "media/note.yaml": note},
			words: []string{"clusters/home/media.yaml", "missing-namespace"},
		},
		"the same root, in a cluster that has the namespace": {
			files: files{"clusters/home/media.yaml": homeless, "media/note.yaml": note}, objects: "{apiVersion: v1, kind: Namespace, metadata: {name: nowhere}}",
		},
		"a commit that breaks the tree": {step: addNote("kind: [\n"), words: []string{noteFile}},
		"a commit that Flux could not apply": {
			step: addNote(strings.Replace(note, "default", "nowhere", 1)), words: []string{noteFile, "missing-namespace"},
		},
		"the cluster of a rehearsal": {
			objects: "{apiVersion: v1, kind: ConfigMap, metadata: {name: pilotlight-rehearsal, namespace: kube-system}}", words: []string{"belongs to a rehearsal"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			steps := []pipeline.Step{addNamespace("shop", plan.Namespaces), publisher()}
			if test.step != nil {
				steps = append(steps, test.step)
			}
			outcome := pipelinetest.World{Flux: pipelinetest.FluxInGit, Files: test.files, Objects: test.objects}.Start(t).Run(steps...)
			if len(test.words) == 0 {
				outcome.Wrote("create Namespace shop")
			} else {
				outcome.Refused(report.Refused, test.words...)
			}
		})
	}
}

// beforePush calls do whenever a commit is about to reach the git host.
func beforePush(s *pipelinetest.Scene, do func()) {
	s.Git.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/git-receive-pack") {
				do()
			}
			next.ServeHTTP(w, r)
		})
	})
}

func TestAPushThatLosesARaceIsPlannedAgain(t *testing.T) {
	const list, listing = "clusters/home/kustomization.yaml", "# By hand\r\nresources:\r\n- flux-system # ours\r\n"
	s := fluxIsUp.Start(t)
	s.Repo.Commit(t, "List the files", files{list: listing})
	beforePush(s, sync.OnceFunc(func() {
		s.Repo.Commit(t, "Win the race", files{list: listing + "- blog.yaml\r\n", "clusters/home/blog.yaml": strings.Replace(note, "note", "blog", 1)})
	}))

	s.Run(addNote(note), addNamespace("shop", plan.Namespaces), publisher()).Said("planning again").
		Wrote("create Namespace shop", "update File "+list, "create File "+noteFile, "create Commit main")
	if got := s.Repo.Read(t, list); got != listing+"- blog.yaml\r\n- note.yaml\r\n" || s.Repo.Log(t)[1].Subject != "Win the race" {
		t.Errorf("the list is %q after %v", got, s.Repo.Log(t))
	}
}

func TestARunGivesUpWhileOthersKeepPushing(t *testing.T) {
	s := fluxIsUp.Start(t)
	beforePush(s, func() { s.Repo.Commit(t, "Win the race", files{"README.md": s.Repo.Head(t)}) })
	outcome := s.Run(addNote(note), publisher()).Failed(report.Failed, "someone else pushed")
	if _, pushed := s.Repo.Files(t)[noteFile]; pushed || outcome.Commits != 6 {
		t.Errorf("after %d races, git has the note: %t", outcome.Commits, pushed)
	}
}

func TestAChangeThatClearsTheWayRunsAlone(t *testing.T) {
	s := fluxIsUp.Start(t)
	s.Run(addNamespace("shop", plan.KeyFile), addNamespace("first", plan.Clearing)).Wrote("create Namespace first", "create Namespace shop")
}

func TestGitNamesTheBranch(t *testing.T) {
	const instance = "clusters/home/flux-system/flux-instance.yaml"
	s := pipelinetest.World{Flux: pipelinetest.FluxInGit}.Start(t)
	s.Repo.Commit(t, "Follow live", files{instance: strings.Replace(s.Repo.Read(t, instance), "heads/main", "heads/live", 1)})
	s.Repo.Git(t, "branch", "live", "main")
	s.Run(addNote(note), publisher()).Wrote("create File "+noteFile, "create Commit live").Said("follow the branch live")
}

func TestConsentComesBeforeTheLease(t *testing.T) {
	s := fluxIsUp.Start(t)
	s.Confirm = func(_ context.Context, cluster string, changes []report.Change) error {
		return refusal("not " + changes[0].String() + " in " + cluster)
	}
	s.Run(addNamespace("shop", plan.Namespaces)).Refused(report.Refused, "not Namespace shop in "+s.Cluster.URL)
	s.Run(addNamespace("default", plan.Namespaces)).WroteNothing()
}

func TestTheExitStatusSaysWhetherAnythingWasWritten(t *testing.T) {
	notReady := report.Errorf(report.NotReady, "late").WithHint("wait")
	for name, test := range map[string]struct {
		stage plan.Stage
		err   error
		want  report.Code
	}{
		"a refusal before the first write": {plan.KeyFile, refusal("late"), report.Refused},
		"a refusal after it":               {plan.Flux, refusal("late"), report.Failed},
		"an error with no hint":            {plan.KeyFile, errors.New("late"), report.Failed},
		"a wait that fails":                {plan.Readiness, notReady, report.NotReady},
	} {
		t.Run(name, func(t *testing.T) {
			s := fluxIsUp.Start(t)
			s.Run(addNamespace("shop", plan.Namespaces), during(test.stage, func() error { return test.err })).Failed(test.want, "late")
			if s.Cluster.Get("Lease", "kube-system", "pilotlight") != nil {
				t.Error("the Lease stays behind")
			}
		})
	}
}

func TestOnlyOneRunWritesAtATime(t *testing.T) {
	s := fluxIsUp.Start(t)
	var unlock func()
	// The other run ends while this one watches its Lease, so this one's plan may be out of date.
	s.Sink = func(event report.Event) {
		if message, _ := event.(report.Message); strings.Contains(message.Text, "holds the cluster's lock") {
			unlock()
		}
	}
	unlock, err := s.Connect().Lock(plan.AllowWrites(t.Context()))
	if err != nil {
		t.Fatal(err)
	}
	s.Run(addNamespace("shop", plan.Namespaces)).Failed(report.Refused, "another pilotlight command")
	if shop := s.Cluster.Get("Namespace", "", "shop"); shop != nil {
		t.Errorf("the run has written %s", kube.RefOf(shop))
	}
}

func TestACleanupOutlivesAnInterrupt(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	withdrawn := report.Change{Verb: report.Delete, Ref: report.Ref{Kind: "Key", Name: "unused"}}
	step := plansOnly{{
		Apply:   func(plan.WriteContext) error { interrupt(); return nil },
		Cleanup: func(ctx plan.WriteContext) ([]report.Change, error) { return []report.Change{withdrawn}, ctx.Err() },
	}}
	writes, err := pipeline.Execute(ctx, pipeline.Command{Timeout: time.Minute}, func() []pipeline.Step { return []pipeline.Step{step} })
	if err != nil || len(writes) != 1 || writes[0].Ref != withdrawn.Ref {
		t.Errorf("got %v, %v", writes, err)
	}
}

// plansOnly is a step that needs neither git nor a cluster.
type plansOnly plan.Plan

func (plansOnly) Edit(context.Context, pipeline.View, *draft.Draft) error  { return nil }
func (p plansOnly) Plan(context.Context, pipeline.View) (plan.Plan, error) { return plan.Plan(p), nil }
