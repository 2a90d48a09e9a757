// Package pipelinetest runs steps on a repository in memory.
package pipelinetest

import (
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// World is what a step is to see.
type World struct {
	// Files are the repository's, by path.
	Files map[string]string
	// Path is the cluster's folder, and Clusters lists all.
	Path     string
	Clusters []string
	Keys     secrets.Keyring
}

// Editor opens a World that has no cluster.
func (w World) Editor() pipeline.Editor {
	files := fstest.MapFS{}
	for name, text := range w.Files {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	clone := &remote.Clone{Path: w.Path, Clusters: func() []string { return w.Clusters }}
	repository, edits := pipeline.NewRepository(clone, files, w.Keys, func(report.Ref) (*unstructured.Unstructured, error) { return nil, nil }, nil)
	return pipeline.Editor{Snapshot: &pipeline.Snapshot{Repository: repository, Live: &live.Flux{}}, Draft: edits}
}
