package bootstrap

import (
	"cmp"
	"context"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// liveFlux is the Flux that a cluster has now. Any of its objects may be nil.
type liveFlux struct {
	namespace string
	instance  *unstructured.Unstructured
	// root and source are the Kustomization and GitRepository that all else hangs from.
	root, source *unstructured.Unstructured
	// deployments are those of Flux's namespace, by name.
	deployments map[string]*unstructured.Unstructured
	// gitAuth is the credential that the source reads with.
	gitAuth git.Auth
	// clientCertificate says that it shows a TLS certificate too.
	clientCertificate bool
	// keys are the age keys that the root decrypts with.
	keys secrets.Keyring
}

// following says what a Flux reads. The branch is empty if it follows a tag or
// a commit.
type following struct{ url, branch, path string }

func (f following) String() string {
	address := "another kind of source"
	if parsed, err := git.ParseURL(f.url); err == nil {
		address = parsed.String()
	}
	if f.branch != "" {
		address += ", branch " + f.branch
	}
	return address + ", path " + f.path
}

func followedBy(root, source *unstructured.Unstructured) following {
	followed := following{url: text(source, "spec", "url"), path: cleanPath(text(root, "spec", "path"))}
	ref := func(field string) string { return text(source, "spec", "ref", field) }
	switch {
	case source == nil || source.GetKind() != kindGitRepository || ref("commit") != "":
	case ref("name") != "":
		followed.branch = branchOf(ref("name"))
	case ref("tag") == "" && ref("semver") == "":
		followed.branch = cmp.Or(ref("branch"), "master")
	}
	return followed
}

// cleanPath reads a path as Flux does, where "/" is the repository's root too.
func cleanPath(raw string) string { return path.Clean(strings.TrimLeft(raw, "/")) }

func readLiveFlux(ctx context.Context, cluster *kube.Client) (liveFlux, error) {
	live, err := findLiveFlux(ctx, cluster)
	if err != nil {
		return live, err
	}
	err = together(
		func() error { return live.readGitAuth(ctx, cluster) },
		func() error { return live.readKeys(ctx, cluster) },
	)
	return live, err
}

// findLiveFlux reads no Secret.
func findLiveFlux(ctx context.Context, cluster *kube.Client) (liveFlux, error) {
	live := liveFlux{namespace: manifests.DefaultNamespace, deployments: map[string]*unstructured.Unstructured{}}
	instances, err := cluster.List(ctx, operatorAPI, kindInstance, "")
	if err != nil {
		return live, err
	}
	if len(instances) > 0 {
		live.instance = &instances[0]
		live.namespace = live.instance.GetNamespace()
	}
	if err := live.findRoot(ctx, cluster); err != nil {
		return live, err
	}
	err = together(
		func() (err error) {
			name := cmp.Or(text(live.root, "spec", "sourceRef", "name"), live.syncName())
			live.source, err = cluster.Get(ctx, sourceAPI, report.Ref{Kind: kindGitRepository, Namespace: live.namespace, Name: name})
			return err
		},
		func() error {
			deployments, err := cluster.List(ctx, "apps/v1", kindDeployment, live.namespace)
			for i := range deployments {
				live.deployments[deployments[i].GetName()] = &deployments[i]
			}
			return err
		},
	)
	return live, err
}

func (l *liveFlux) syncName() string {
	return cmp.Or(text(l.instance, "spec", "sync", "name"), l.namespace)
}

// findRoot looks for the root under its usual name. Unless an instance names it,
// it may have any name and namespace: it is then the Kustomization that applies
// itself, or the only one that was made by hand.
func (l *liveFlux) findRoot(ctx context.Context, cluster *kube.Client) (err error) {
	l.root, err = cluster.Get(ctx, kustomizeAPI, report.Ref{Kind: kindKustomization, Namespace: l.namespace, Name: l.syncName()})
	if err != nil || l.root != nil || text(l.instance, "spec", "sync", "url") != "" {
		return err
	}
	all, err := cluster.List(ctx, kustomizeAPI, kindKustomization, "")
	var byHand []*unstructured.Unstructured
	for i := range all {
		switch each := &all[i]; {
		case applierOf(each) == kube.RefOf(each):
			l.root, l.namespace = each, each.GetNamespace()
			return nil
		case each.GetNamespace() == l.namespace && !kube.ManagedByFlux(each) && each.GetLabels()[resourceSetLabel] == "":
			byHand = append(byHand, each)
		}
	}
	if len(byHand) == 1 {
		l.root = byHand[0]
	}
	return err
}

const resourceSetLabel = "resourceset." + tree.OperatorGroup + "/name"

// applierOf names the Kustomization that has labelled an object, if any has.
func applierOf(object *unstructured.Unstructured) report.Ref {
	label := func(name string) string { return text(object, "metadata", "labels", tree.KustomizeGroup+"/"+name) }
	return report.Ref{Kind: kindKustomization, Namespace: label("namespace"), Name: label("name")}
}

func (l *liveFlux) readGitAuth(ctx context.Context, cluster *kube.Client) error {
	name := cmp.Or(text(l.source, "spec", "secretRef", "name"), text(l.instance, "spec", "sync", "pullSecret"))
	if name == "" {
		return nil
	}
	secret, err := cluster.Secret(ctx, l.namespace, name)
	if secret != nil {
		l.gitAuth = git.AuthFromSecret(secret.Data)
		l.clientCertificate = len(secret.Data["tls.crt"]) > 0
	}
	return err
}

// readsWithSecretAlone reports whether gitAuth is all that the source needs to read git.
func (l *liveFlux) readsWithSecretAlone() bool {
	provider := cmp.Or(text(l.source, "spec", "provider"), "generic")
	return (provider == "generic" || provider == "github") && !l.clientCertificate && text(l.source, "spec", "proxySecretRef", "name") == ""
}

func (l *liveFlux) readKeys(ctx context.Context, cluster *kube.Client) error {
	name := cmp.Or(text(l.root, "spec", "decryption", "secretRef", "name"), manifests.DefaultKeySecret)
	secret, err := cluster.Secret(ctx, l.namespace, name)
	if secret != nil {
		l.keys = keysIn(secret.Data)
	}
	return err
}

// keysIn returns the age keys that kustomize-controller loads from a Secret.
func keysIn(data map[string][]byte) secrets.Keyring {
	var keys secrets.Keyring
	for _, name := range sortedKeys(data) {
		if parsed, err := secrets.ParseKeyring("the cluster", data[name]); err == nil && strings.HasSuffix(name, ageKeySuffix) {
			keys = keys.Merge(parsed)
		}
	}
	return keys
}

// follows says what the cluster syncs, if anything.
func (l *liveFlux) follows() (following, bool) {
	if sync := func(field string) string { return text(l.instance, "spec", "sync", field) }; sync("url") != "" {
		return following{url: sync("url"), branch: branchOf(sync("ref")), path: cleanPath(sync("path"))}, true
	}
	return followedBy(l.root, l.source), l.root != nil && l.source != nil
}

// running reports whether Flux would act on a commit by itself.
func (l *liveFlux) running() bool {
	return l.root != nil && l.source != nil && l.has("source-controller") && l.has("kustomize-controller")
}

// syncing reports whether Flux reads git and applies it, and so can mend what
// git defines.
func (l *liveFlux) syncing() bool {
	failing := func(object *unstructured.Unstructured) bool {
		ready, _ := kube.Condition(object, "Ready")
		return ready.Status == "False"
	}
	return l.running() && !failing(l.source) && !failing(l.root)
}

// has reports whether a controller is installed and not scaled to zero.
func (l *liveFlux) has(controller string) bool {
	deployment := l.deployments[controller]
	if deployment == nil {
		return false
	}
	replicas, _, _ := unstructured.NestedInt64(deployment.Object, "spec", "replicas")
	return replicas > 0
}

// version is that of the installed Flux, or "".
func (l *liveFlux) version() string {
	version, _, _ := strings.Cut(text(l.instance, "status", "lastAppliedRevision"), "@")
	label := text(l.deployments["source-controller"], "metadata", "labels", "app.kubernetes.io/version")
	return strings.TrimPrefix(cmp.Or(version, label), "v")
}
