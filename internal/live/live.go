// Package live reads the Flux that a cluster has now, however it was installed.
package live

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Flux is what Read has found. Any of its objects may be nil.
type Flux struct {
	Namespace string
	Instance  *unstructured.Unstructured
	// Root and Source are the Kustomization and the source that all else hangs from.
	Root, Source *unstructured.Unstructured
	// Deployments are those of Flux's namespace, by name.
	Deployments map[string]*unstructured.Unstructured
	// GitAuth is the credential that the source reads with.
	GitAuth git.Auth
	// Keys are the age keys that the root decrypts with.
	Keys secrets.Keyring
	// Nodes lists the cluster's once, when a step first asks.
	Nodes func() ([]*unstructured.Unstructured, error)

	// clientCertificate says that the source shows a TLS certificate too.
	clientCertificate bool
}

// Read returns what it could read, also with an error.
func Read(ctx context.Context, cluster *kube.Client) (*Flux, error) {
	f, err := find(ctx, cluster)
	if err != nil {
		return f, err
	}
	return f, parallel.All(
		func() error { return f.readGitAuth(ctx, cluster) },
		func() error { return f.readKeys(ctx, cluster) },
	)
}

// IsAbsent reports whether nothing has told Flux to start: the cluster is new, or `down` has run.
func (f *Flux) IsAbsent() bool { return f.Instance == nil && f.Root == nil }

// find reads no Secret.
func find(ctx context.Context, cluster *kube.Client) (*Flux, error) {
	f := &Flux{Namespace: manifests.DefaultNamespace, Deployments: map[string]*unstructured.Unstructured{}}
	f.Nodes = sync.OnceValues(func() ([]*unstructured.Unstructured, error) { return cluster.List(ctx, "v1", "Node", "") })
	instances, err := cluster.List(ctx, flux.OperatorAPI, flux.Instance, "")
	if err != nil {
		return f, err
	}
	if len(instances) > 0 {
		f.Instance, f.Namespace = instances[0], instances[0].GetNamespace()
	}
	if err := f.findRoot(ctx, cluster); err != nil {
		return f, err
	}
	return f, parallel.All(
		func() error { return f.findSource(ctx, cluster) },
		func() error {
			deployments, err := cluster.List(ctx, "apps/v1", flux.Deployment, f.Namespace)
			for _, deployment := range deployments {
				f.Deployments[deployment.GetName()] = deployment
			}
			return err
		},
	)
}

// findSource reads the root's source, of whatever kind.
func (f *Flux) findSource(ctx context.Context, cluster *kube.Client) (err error) {
	named := func(field string) string { return nested.Text(f.Root, "spec", "sourceRef", field) }
	ref := report.Ref{
		Kind:      cmp.Or(named("kind"), f.sync("kind"), flux.GitRepository),
		Namespace: cmp.Or(named("namespace"), f.Namespace),
		Name:      cmp.Or(named("name"), f.syncName()),
	}
	if f.Source, err = cluster.Get(ctx, flux.SourceAPI, ref); f.Source == nil && err == nil && ref.Kind != flux.GitRepository {
		f.Source, err = cluster.Get(ctx, flux.SourceGroup+"/v1beta2", ref) // Flux before 2.6 has no other.
	}
	return err
}

func (f *Flux) sync(field string) string { return nested.Text(f.Instance, "spec", "sync", field) }
func (f *Flux) syncName() string         { return cmp.Or(f.sync("name"), f.Namespace) }

// findRoot looks for the root under its usual name. Unless an instance names it,
// it may have any name and namespace: it is then the Kustomization that applies
// itself, or the only one that was made by hand.
func (f *Flux) findRoot(ctx context.Context, cluster *kube.Client) (err error) {
	f.Root, err = cluster.Get(ctx, flux.KustomizeAPI, report.Ref{Kind: flux.Kustomization, Namespace: f.Namespace, Name: f.syncName()})
	if err != nil || f.Root != nil || f.sync("url") != "" {
		return err
	}
	all, err := cluster.List(ctx, flux.KustomizeAPI, flux.Kustomization, "")
	var byHand []*unstructured.Unstructured
	for _, each := range all {
		switch {
		case flux.ApplierOf(each) == kube.RefOf(each):
			f.Root, f.Namespace = each, each.GetNamespace()
			return nil
		case each.GetNamespace() == f.Namespace && !kube.ManagedByFlux(each) && each.GetLabels()[flux.ResourceSetLabel] == "":
			byHand = append(byHand, each)
		}
	}
	if len(byHand) == 1 {
		f.Root = byHand[0]
	}
	return err
}

func (f *Flux) readGitAuth(ctx context.Context, cluster *kube.Client) error {
	name := cmp.Or(flux.AccessOf(f.Source).PullSecret, f.sync("pullSecret"))
	if name == "" {
		return nil
	}
	secret, err := cluster.Secret(ctx, f.Namespace, name)
	if secret != nil {
		f.GitAuth, f.clientCertificate = git.AuthFromSecret(secret.Data), len(secret.Data["tls.crt"]) > 0
	}
	return err
}

func (f *Flux) readKeys(ctx context.Context, cluster *kube.Client) error {
	name := cmp.Or(nested.Text(f.Root, "spec", "decryption", "secretRef", "name"), manifests.DefaultKeySecret)
	secret, err := cluster.Secret(ctx, f.Namespace, name)
	if secret != nil {
		f.Keys = keyring.InSecret(secret.Data)
	}
	return err
}

// Follows says what the cluster syncs, if anything.
func (f *Flux) Follows() (flux.Following, bool) {
	if f.sync("url") != "" {
		return flux.Following{URL: f.sync("url"), Branch: flux.BranchOf(f.sync("ref")), Path: flux.CleanPath(f.sync("path"))}, true
	}
	return flux.FollowedBy(f.Root, f.Source), f.Root != nil && f.Source != nil
}

// Reader says how the cluster reads git.
func (f *Flux) Reader() remote.Reader {
	reader := remote.Reader{Auth: f.GitAuth}
	if follows, found := f.Follows(); found {
		reader.Following = follows
	}
	return reader
}

// Describe puts what a Flux follows in words, without any credential.
func Describe(f flux.Following) string {
	address := "another kind of source"
	if parsed, err := git.ParseURL(f.URL); err == nil {
		address = parsed.String()
	}
	if f.Branch != "" {
		address += ", branch " + f.Branch
	}
	return address + ", path " + f.Path
}

// Running reports whether Flux would act on a commit by itself.
func (f *Flux) Running() bool {
	return f.Root != nil && f.Source != nil && f.Has("source-controller") && f.Has("kustomize-controller")
}

// Syncing reports whether Flux reads git and applies it, and so can mend what git defines.
func (f *Flux) Syncing() bool {
	return f.Running() && !kube.IsFailing(f.Source) && !kube.IsFailing(f.Root)
}

// Has reports whether a controller is installed and not scaled to zero.
func (f *Flux) Has(controller string) bool {
	return nested.Int(f.Deployments[controller], "spec", "replicas") > 0
}

// Version is that of the installed Flux, or "".
func (f *Flux) Version() string {
	version, _, _ := strings.Cut(nested.Text(f.Instance, "status", "lastAppliedRevision"), "@")
	label := nested.Text(f.Deployments["source-controller"], "metadata", "labels", "app.kubernetes.io/version")
	return strings.TrimPrefix(cmp.Or(version, label), "v")
}

// Operator is the operator's Deployment, or nil.
func (f *Flux) Operator() *unstructured.Unstructured {
	for _, name := range sets.Keys(f.Deployments) {
		if deployment := f.Deployments[name]; name == flux.Operator || deployment.GetLabels()[flux.NameLabel] == flux.Operator && !strings.Contains(name, "web") {
			return deployment
		}
	}
	return nil
}

// OperatorVersion reads the tag of the running image, or gives "".
func (f *Flux) OperatorVersion() string {
	for _, container := range flux.Containers(f.Operator()) {
		image, _, _ := strings.Cut(nested.Text(container, "image"), "@")
		if version := versions.Exact(image[strings.LastIndex(image, ":")+1:]); version != nil {
			return version.String()
		}
	}
	return ""
}
