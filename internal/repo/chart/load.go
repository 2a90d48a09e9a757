package chart

import (
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// Load gives a release's chart, from git or from the puller, and what its
// valuesFiles set. The chart is nil if neither has it.
func Load(t *tree.Tree, release tree.Release, puller Puller) (_ *helm.Chart, defaults map[string]any, _ error) {
	request := tree.ChartRequest{Release: release, Folders: tree.ChartFolders(t, release)}
	loaded, err := load(t, request, puller)
	if loaded == nil || err != nil {
		return nil, nil, err
	}
	defaults, err = defaultsOf(request, loaded)
	return loaded, defaults, err
}
