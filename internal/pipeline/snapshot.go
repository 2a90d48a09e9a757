package pipeline

import (
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Snapshot is a View with everything opened.
type Snapshot struct {
	Run
	*Repository
	Cluster *kube.Client
	Live    *live.Flux
}

// Open opens all of a View.
func Open(view View) (*Snapshot, error) {
	repository, err := view.OpenRepository()
	if err != nil {
		return nil, err
	}
	present, err := view.OpenFlux()
	if err != nil {
		return nil, err
	}
	cluster, err := view.OpenCluster()
	run := view.Run()
	run.NoCommit = run.NoCommit || repository.Pin != nil
	return &Snapshot{Run: run, Repository: repository, Cluster: cluster, Live: present}, err
}

// ClusterID is the UID of kube-system, which is new with each installation of Kubernetes.
func (s *Snapshot) ClusterID() (string, error) {
	system, err := s.inCluster(report.Ref{Kind: flux.Namespace, Name: "kube-system"})
	return nested.Text(system, "metadata", "uid"), err
}

// Editor is a Snapshot whose draft is still open to edits.
type Editor struct {
	*Snapshot
	Draft *draft.Draft
}

// AddKeys lets the draft, and the steps that follow, decrypt with more keys.
func (e Editor) AddKeys(more secrets.Keyring) { e.addKeys(more) }

// StartOver reads the repository anew with other keys, and drops all edits.
func (e Editor) StartOver(keys secrets.Keyring) {
	e.Keys = keys
	e.render()
}

// Supply reads the repository anew as if the cluster had these objects too, and drops all edits.
func (e Editor) Supply(seeds []*tree.Object) {
	e.seeds = seeds
	e.render()
}

// Disguise makes the steps that follow see placeholders in place of all secrets.
// It returns a Snapshot that still has the real ones.
func (e Editor) Disguise(placeholders Placeholders) *Snapshot {
	snapshot, repository := *e.Snapshot, *e.Repository
	snapshot.Repository, repository.draft = &repository, e.Draft.Fork()
	e.placeholders, e.undisguised, e.seeds, e.savedKeys = placeholders, &repository, nil, secrets.Keyring{}
	e.StartOver(secrets.Keyring{})
	return &snapshot
}
