package bundle

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
)

func TestABundleIsCommittedOnce(t *testing.T) {
	content, err := os.ReadFile("testdata/lantern.yaml")
	if err != nil {
		t.Fatal(err)
	}
	const folder = "clusters/home/addons/lantern/app/"
	s, lantern := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t)}.Start(t), string(content)
	add := func(text string) *pipelinetest.Outcome {
		made, err := New(Options{Name: "lantern", File: "lantern.yaml", Content: []byte(text)}, func(string) bool { return false })
		request, askErr := addon.Ask([]addon.Addon{made}, "lantern", nil, nil)
		if err := errors.Join(err, askErr); err != nil {
			t.Fatal(err)
		}
		return s.Run(addon.Context{Key: agekey.New(s.Keys), Goal: &deliver.Goal{}}.Add(request), pipeline.StopIfRefused, (&publish.Publisher{}).Step())
	}

	add(lantern+"---\napiVersion: moth.example.com/v1\nkind: Moth\nmetadata: {name: a}\n").Refused(report.Refused, "the kind Moth")
	add(lantern).Succeeded().NeverSaid("tallow")
	add("\ufeff" + strings.ReplaceAll(lantern, "\n", "\r\n")).WroteNothing()

	next := strings.Join(slices.DeleteFunc(strings.Split(strings.ReplaceAll(lantern, "1.4.0", "1.5.0"), "---\n"), func(document string) bool {
		return strings.Contains(document, "kind: Ingress")
	}), "---\n")
	add(next).Refused(report.Refused, "--update", "changed: "+folder+"deployment-lantern.yaml", "gone:    "+folder+"ingress-lantern.yaml")
	s.Update = true
	add(next).Succeeded()
	s.Update = false
	add(next).WroteNothing()
	pipelinetest.Lacks(t, s.Repo.Objects(t), "tallow")
}
