package pipelinetest

import (
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Editor opens just the World's files and keys, with no server behind them.
func (w World) Editor() pipeline.Editor {
	clone := &remote.Clone{Path: w.Path, Clusters: func() []string { return w.Clusters }}
	repository, edits := pipeline.NewRepository(clone, inMemory(w.Files), w.Keys, func(report.Ref) (*unstructured.Unstructured, error) { return nil, nil }, nil)
	return pipeline.Editor{Snapshot: &pipeline.Snapshot{Repository: repository, Live: &live.Flux{}}, Draft: edits}
}

func inMemory(texts map[string]string) fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range texts {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}
