package tree

import (
	"maps"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

var (
	controllers = manifest("apps/v1", "Deployment", "flux-system", "source-controller",
		"  labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/version: v2.3.0}")
	classicSync = joined(gitRepository("flux-system", "url: "+homeURL), kustomization("flux-system", "./cluster"))
	ownRoot     = joined(gitRepository("home", "url: "+homeURL), kustomizationFrom("GitRepository", "home", "cluster", "./cluster"))
)

func byHand(t *Tree) (refs []string) {
	for _, o := range t.Objects() {
		if o.ByHand {
			refs = append(refs, o.GetKind()+" "+o.GetName())
		}
	}
	return refs
}

func TestWhatStartsFluxCountsThoughNothingListsIt(t *testing.T) {
	gotk := []string{"Deployment source-controller", "GitRepository flux-system", "Kustomization flux-system"}
	for name, test := range map[string]struct {
		files         files
		root, version string
		byHand        []string
	}{
		"the files of flux bootstrap": {
			files{"cluster/flux-system/gotk-components.yaml": controllers, "cluster/flux-system/gotk-sync.yaml": classicSync}, "flux-system", "2.3.0", gotk,
		},
		"those files, elsewhere": {
			files{"setup/flux-system/gotk-components.yaml": controllers, "setup/flux-system/gotk-sync.yaml": classicSync}, "flux-system", "2.3.0", gotk,
		},
		"controllers that their own folder leaves out": {files{
			"cluster/kustomization.yaml": "resources: [flux-system]", "cluster/flux-system/kustomization.yaml": "resources: [gotk-sync.yaml]",
			"cluster/flux-system/gotk-components.yaml": controllers, "cluster/flux-system/gotk-sync.yaml": classicSync,
		}, "flux-system", "2.3.0", gotk[:1]},
		"an instance": {
			files{"cluster/flux-system/flux.yaml": fluxInstance(homeSync, "distribution: {version: 2.7.0}")}, "flux-system", "2.7.0", []string{"FluxInstance flux"},
		},
		"a root":                            {files{"setup/root.yaml": ownRoot}, "cluster", "", []string{"GitRepository home", "Kustomization cluster"}},
		"not an instance in another folder": {files{"examples/flux.yaml": fluxInstance(homeSync)}, "flux-system", "", nil},
		"not a folder without Flux":         {files{"cluster/flux-system/alert.yaml": configMap("alert")}, "flux-system", "", nil},
	} {
		repository := files{"cluster/kustomization.yaml": "resources: [one.yaml]", "cluster/one.yaml": configMap("one")}
		maps.Copy(repository, test.files)
		tree := repository.render()
		expectProblems(t, tree)
		expect(t, name, []string{tree.Root.Name, tree.FluxVersion()}, []string{test.root, test.version})
		expect(t, name+": by hand", byHand(tree), test.byHand)
	}
}

func TestTheBranchDefinesFluxForACommitThatDoesNot(t *testing.T) {
	branch := files{"cluster/flux.yaml": fluxInstance(homeSync, "distribution: {version: 2.7.0}"), "cluster/new.yaml": configMap("new")}.render()
	tree := Render(files{"cluster/old.yaml": configMap("old")}.fs(), Options{Path: "cluster", PinnedBy: branch})
	expect(t, "version", tree.FluxVersion(), "2.7.0")
	expect(t, "by hand", byHand(tree), []string{"FluxInstance flux"})
	expect(t, "objects", len(tree.Objects()), 2)
}

func TestOwnRoots(t *testing.T) {
	artifact := withSpec(flux.SourceGroup+"/v1", "OCIRepository", "home", "url: oci://registry.example.com/fleet")
	for name, test := range map[string]struct {
		files      files
		path, root string
	}{
		"at the top of the repository": {
			files{"root.yaml": joined(gitRepository("home", "url: "+homeURL), kustomizationFrom("GitRepository", "home", "all", "./"))}, ".", "all",
		},
		"not the top of another": {
			files{"app.yaml": joined(gitRepository("app", "url: "+sharedURL), kustomizationFrom("GitRepository", "app", "app", "./"))}, ".", "flux-system",
		},
		"in an artifact of one folder": {
			files{"k8s/cluster/root.yaml": joined(artifact, kustomizationFrom("OCIRepository", "home", "all", "cluster"))}, "k8s/cluster", "all",
		},
	} {
		tree := Render(test.files.fs(), Options{Path: test.path, URL: homeURL})
		expectProblems(t, tree)
		expect(t, name, tree.Root.Name, test.root)
		expect(t, name+": own", tree.HasOwnRoot(), test.root != "flux-system")
	}
}

func TestInstallers(t *testing.T) {
	const address = "oci://registry.example.com/fluxcd/flux-manifests"
	release := joined(withSpec(flux.SourceGroup+"/v1", "OCIRepository", "manifests", "url: "+address), kustomizationFrom("OCIRepository", "manifests", "flux", "./"))
	for want, more := range map[string]files{
		"OCIRepository flux-system/manifests": {"cluster/flux.yaml": release},
		"the chart flux2":                     {"cluster/flux.yaml": helmRelease("flux", "chart: {spec: {chart: flux2}}")},
		"a remote base":                       {"cluster/kustomization.yaml": "resources: [root.yaml, 'github.com/fluxcd/flux2/manifests/install?ref=v2.3.0']"},
	} {
		more["cluster/root.yaml"] = ownRoot
		tree := more.render()
		if !tree.DefinesFlux() || tree.Installer.Name != want || len(tree.Installer.Objects) > 0 {
			t.Errorf("the installer is %+v, want %s", tree.Installer, want)
		}
	}

	fetch := serving(new([]string), map[string]files{address: {"gotk-components.yaml": controllers}})
	tree := Render(files{"cluster/root.yaml": ownRoot, "cluster/flux.yaml": release}.fs(), Options{Path: "cluster", Fetch: fetch})
	if tree.Classic != nil || tree.FluxVersion() != "2.3.0" || len(tree.Installer.Objects) != 1 {
		t.Errorf("once fetched, the installer is %+v", tree.Installer)
	}
}
