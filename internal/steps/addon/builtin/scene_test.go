package builtin

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
	"github.com/pilotlight-sh/pilotlight/internal/steps/expose"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
)

type files = map[string]string

const (
	addons         = "clusters/home/addons/"
	ingressRelease = addons + "private-ingress/app/release.yaml"
)

// scene is a cluster that is up, and whose Flux applies each commit at once.
type scene struct {
	*pipelinetest.Scene
	t *testing.T
}

func start(t *testing.T, inGit files, inCluster string) scene {
	t.Helper()
	return scene{pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t), Files: inGit, Objects: inCluster}.Start(t), t}
}

// commit runs a step with those that get its edits into git.
func (s scene) commit(step func(addon.Context) pipeline.Step) *pipelinetest.Outcome {
	s.t.Helper()
	return s.RunEach(func() []pipeline.Step {
		key := agekey.New(s.Keys)
		return []pipeline.Step{step(addon.Context{Key: key, Goal: &deliver.Goal{}}), pipeline.StopIfRefused, key.Settle(), (&publish.Publisher{}).Step()}
	})
}

// add takes the add-on's name, and then OPTION=VALUE for each option.
func (s scene) add(line string) *pipelinetest.Outcome {
	s.t.Helper()
	words, values := strings.Fields(line), map[string]string{}
	for _, word := range words[1:] {
		option, value, _ := strings.Cut(word, "=")
		values[option] = value
	}
	request := must(addon.Ask(All(netbird.Wanted{}), words[0], values, nil))(s.t)
	return s.commit(func(c addon.Context) pipeline.Step { return c.Add(request) })
}

func (s scene) expose(options expose.Options) *pipelinetest.Outcome {
	s.t.Helper()
	return s.commit(must(expose.Parse(options))(s.t).Step)
}

// updating gives the scene with --update, for one run.
func (s scene) updating(run func() *pipelinetest.Outcome) *pipelinetest.Outcome {
	s.t.Helper()
	s.Update = true
	defer func() { s.Update = false }()
	return run()
}

func (s scene) update(line string) *pipelinetest.Outcome {
	s.t.Helper()
	return s.updating(func() *pipelinetest.Outcome { return s.add(line) })
}

// commitsOnce runs a command twice: the first time makes one commit, and the second writes nothing.
func (s scene) commitsOnce(run func() *pipelinetest.Outcome) *pipelinetest.Outcome {
	s.t.Helper()
	first := run().Succeeded()
	if first.Commits != 1 {
		s.t.Fatalf("got %d commits, want 1:\n%s", first.Commits, first.Text)
	}
	s.Sync()
	run().WroteNothing()
	return first
}

func (s scene) addOnce(line string) *pipelinetest.Outcome {
	s.t.Helper()
	return s.commitsOnce(func() *pipelinetest.Outcome { return s.add(line) })
}

func (s scene) updateOnce(line string) {
	s.t.Helper()
	s.commitsOnce(func() *pipelinetest.Outcome { return s.update(line) })
}

func (s scene) exposeOnce(options expose.Options) *pipelinetest.Outcome {
	s.t.Helper()
	return s.commitsOnce(func() *pipelinetest.Outcome { return s.expose(options) })
}

func (s scene) read(name string) string {
	s.t.Helper()
	return s.Repo.Read(s.t, name)
}

// tree renders the head.
func (s scene) tree() *tree.Tree {
	return pipelinetest.World{Files: s.Repo.Files(s.t), Path: "clusters/home", Keys: s.Keys.Key}.Editor().Tree()
}

func (s scene) equal(what string, got, want any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
