package bootstrap

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// rootCase is a repository, and what `up` must make of it on an empty cluster.
type rootCase struct {
	files map[string]string
	given func(*testing.T, *pipelinetest.Scene)

	// refusal has words of the error. Without it, writes are among the run's, and spares are not.
	refusal        []string
	writes, spares []string
	says           []string
	then           func(*testing.T, *pipelinetest.Scene)
}

func (c rootCase) check(t *testing.T) {
	t.Helper()
	s := pipelinetest.World{Files: c.files, Objects: fluxCRDs}.Start(t)
	if c.given != nil {
		c.given(t, s)
	}
	outcome := upIn(t, s).Said(c.says...).NeverSaid(s.Git.Token)
	if c.refusal != nil {
		outcome.Refused(report.Refused, c.refusal...)
		return
	}
	writes := strings.Join(outcome.Succeeded().Writes(), "\n")
	pipelinetest.Contains(t, writes, c.writes...)
	pipelinetest.Lacks(t, writes, c.spares...)
	if c.then != nil {
		c.then(t, s)
	}
	upIn(t, s).WroteNothing()
}

func upIn(t *testing.T, s *pipelinetest.Scene) *pipelinetest.Outcome {
	t.Helper()
	return s.Observe(func(events report.Sink) ([]report.Change, error) {
		result, err := Up(t.Context(), UpOptions{
			RunOptions: RunOptions{Events: events}, Cluster: ClusterOptions{Kubeconfig: s.Kubeconfig},
			Repository: RepositoryOptions(s.Repository), Keys: KeyOptions(s.Keys),
			Flux: FluxOptions{OperatorChart: s.OperatorChart}, Update: s.Update, Wait: WaitNone,
		})
		return result.Changes, err
	})
}

var fluxCRDs = pipelinetest.CRD(flux.SourceAPI, flux.GitRepository) + pipelinetest.CRD(flux.SourceAPI, flux.OCIRepository) +
	pipelinetest.CRD(flux.KustomizeAPI, flux.Kustomization) + pipelinetest.CRD(flux.HelmAPI, flux.HelmRelease)

func fluxObject(apiVersion, kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: flux-system}\nspec:\n  %s\n", apiVersion, kind, name, strings.ReplaceAll(spec, "\n", "\n  "))
}

func gitSource(name, spec string) string {
	return fluxObject(flux.SourceAPI, flux.GitRepository, name, "interval: 1m\n"+spec)
}

func applier(name, source, path string, more ...string) string {
	spec := fmt.Sprintf("interval: 10m\nprune: true\npath: %s\nsourceRef: {kind: GitRepository, name: %s}", path, source)
	return fluxObject(flux.KustomizeAPI, flux.Kustomization, name, strings.Join(append([]string{spec}, more...), "\n"))
}

func instanceFollowing(sync string) string {
	return fluxObject(flux.OperatorAPI, flux.Instance, "flux", "distribution: {version: 2.9.5, registry: ghcr.io/fluxcd}\nsync: {"+sync+"}")
}

func settings(name, data string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: flux-system}\ndata: {%s}\n", name, data)
}

func gotkComponents(version string) string {
	text := ""
	for _, name := range []string{"source-controller", "kustomize-controller"} {
		controller, _, _ := strings.Cut(pipelinetest.Controller("flux-system", name, version), "status:")
		text += strings.Replace(controller, "labels: {", "labels: {app.kubernetes.io/part-of: flux, ", 1)
	}
	return text
}

const (
	onMain        = "url: $URL\nref: {branch: main}\nsecretRef: {name: login}"
	addedInstance = "pi/flux-system/flux-instance.yaml"
	// needsKey is a Kustomization that makes `up` seed the Secret "proof", if `up` has read it.
	needsKey = "decryption: {provider: sops, secretRef: {name: proof}}"
	proof    = "create Secret flux-system/proof"
	anyPush  = "Commit"
)

func TestUpFindsTheRootAndTheSource(t *testing.T) {
	ownRoot := gitSource("home", onMain) + applier("cluster", "home", "./pi")
	hasNoSync := func(t *testing.T, s *pipelinetest.Scene) {
		pipelinetest.Lacks(t, s.Repo.Read(t, addedInstance), "sync:", "patches:")
	}
	manifests := fluxObject(flux.SourceAPI, flux.OCIRepository, "manifests", "url: $CHARTS/flux-manifests\nref: {tag: v2.7.0}") +
		strings.Replace(applier("flux", "manifests", "./"), flux.GitRepository, flux.OCIRepository, 1)
	for name, each := range map[string]rootCase{
		"an own root gets its variables and its login, and no second root": {
			files: map[string]string{
				"pi/root.yaml": ownRoot + "  postBuild: {substituteFrom: [{kind: ConfigMap, name: variables}]}\n",
				"pi/more.yaml": settings("variables", "ZONE: home.example.com") + settings("site", `zone: "${ZONE}"`),
			},
			writes: []string{"create ConfigMap flux-system/variables", "create Secret flux-system/login", "create GitRepository flux-system/home", "create Kustomization flux-system/cluster"},
			spares: []string{"flux-system/site", "Secret flux-system/flux-system"}, then: hasNoSync,
		},
		"an own root outside its folder": {
			files: map[string]string{
				"setup/root.yaml":      ownRoot + "  postBuild: {substituteFrom: [{kind: ConfigMap, name: variables}]}\n",
				"setup/variables.yaml": settings("variables", "ZONE: home.example.com"), "pi/site.yaml": settings("site", `zone: "${ZONE}"`),
			},
			given:  func(_ *testing.T, s *pipelinetest.Scene) { s.Repository.Path = "pi" },
			writes: []string{"create ConfigMap flux-system/variables", "create GitRepository flux-system/home", "create Kustomization flux-system/cluster"}, then: hasNoSync,
		},
		"an own root gets the source that it lacks": {
			files:  map[string]string{"pi/root.yaml": applier("cluster", "home", "./pi")},
			writes: []string{"create File pi/flux-system/source.yaml", "create GitRepository flux-system/home", "create Secret flux-system/flux-system"}, then: hasNoSync,
		},
		"an own root on another branch": {
			files: map[string]string{"pi/root.yaml": strings.Replace(ownRoot, "main", "live", 1)},
			given: func(t *testing.T, s *pipelinetest.Scene) { s.Repo.Git(t, "branch", "live") }, writes: []string{"create Commit live"},
		},
		"an own root that could not log in": {
			files:   map[string]string{"pi/root.yaml": gitSource("home", "url: $URL\nref: {branch: main}") + applier("cluster", "home", "./pi")},
			refusal: []string{"the Secret that Flux needs to read the repository", "pi/root.yaml", "--update"},
		},
		"which --update mends": {
			files:  map[string]string{"pi/root.yaml": gitSource("home", "url: $URL\nref: {branch: main}") + applier("cluster", "home", "./pi")},
			given:  func(_ *testing.T, s *pipelinetest.Scene) { s.Update = true },
			writes: []string{"update File pi/root.yaml", "create Secret flux-system/flux-system"}, then: hasNoSync,
		},
		"an own source shares its login with the new root": {
			files:  map[string]string{"pi/sync.yaml": gitSource("home", onMain) + applier("apps", "home", "./apps"), "apps/more.yaml": applier("more", "home", "./more", needsKey), "more/site.yaml": settings("site", "")},
			writes: []string{"create Secret flux-system/login", proof, "create File " + addedInstance}, spares: []string{"Secret flux-system/flux-system"},
		},
		"an own source with the root's name keeps its settings": {
			files: map[string]string{"pi/sync.yaml": gitSource("flux-system", onMain+"\nignore: /photos") + applier("apps", "flux-system", "./apps"), "apps/site.yaml": settings("site", "")},
			then: func(t *testing.T, s *pipelinetest.Scene) {
				pipelinetest.Contains(t, s.Repo.Read(t, addedInstance), "pullSecret: login", "value: /photos")
			},
		},
		"an unlisted flux-system folder": {
			files: map[string]string{
				"pi/kustomization.yaml": "resources: [site.yaml]", "pi/site.yaml": settings("site", ""),
				"pi/flux-system/gotk-components.yaml": gotkComponents("2.3.0"),
				"pi/flux-system/gotk-sync.yaml":       gitSource("flux-system", onMain) + applier("flux-system", "flux-system", "./pi"),
			},
			writes: []string{"create Deployment flux-system/source-controller", "create Kustomization flux-system/flux-system"}, spares: []string{anyPush, "Release"},
		},
		"Flux's own artifact": {
			files: map[string]string{"pi/root.yaml": ownRoot, "pi/flux.yaml": manifests},
			given: func(t *testing.T, s *pipelinetest.Scene) {
				publishArtifact(t, s, "charts/flux-manifests", "v2.7.0", map[string]string{"gotk-components.yaml": gotkComponents("2.7.0")})
			},
			writes: []string{"create Deployment flux-system/source-controller", "create Kustomization flux-system/cluster"}, spares: []string{anyPush, "Release"},
		},
		"that artifact, out of reach": {
			files:   map[string]string{"pi/root.yaml": ownRoot, "pi/flux.yaml": manifests},
			refusal: []string{"pi/flux.yaml installs Flux from OCIRepository flux-system/manifests", "`flux install`"}, says: []string{"the plan leaves out"},
		},
		"controllers with no root": {
			files:   map[string]string{"pi/flux-system/gotk-components.yaml": gotkComponents("2.7.0"), "pi/apps.yaml": applier("apps", "flux-system", "./apps"), "apps/site.yaml": settings("site", "")},
			refusal: []string{"git has no root that applies pi"},
		},
	} {
		t.Run(name, each.check)
	}
}

func publishArtifact(t *testing.T, s *pipelinetest.Scene, repository, tag string, files map[string]string) {
	t.Helper()
	expanded := map[string]string{}
	for name, text := range files {
		expanded[name] = s.Expand(text)
	}
	if _, err := s.Registry.PushFiles(repository, tag, expanded); err != nil {
		t.Fatal(err)
	}
}

func TestUpPlansFromWhatFluxReads(t *testing.T) {
	// released has a root that reads ref, and the Kustomization that proves it was read.
	released := func(ref string) map[string]string {
		return map[string]string{
			"pi/root.yaml":   gitSource("home", "url: $URL\nsecretRef: {name: login}\nref: {"+ref+"}") + applier("cluster", "home", "./pi"),
			"pi/apps.yaml":   applier("apps", "home", "./apps", needsKey),
			"apps/site.yaml": settings("site", ""),
		}
	}
	spoil := func(t *testing.T, s *pipelinetest.Scene) {
		s.Repo.Commit(t, "Begin something", map[string]string{"pi/apps.yaml": "apiVersion: v1\nkind: ["})
	}
	tagged := func(tags ...string) func(*testing.T, *pipelinetest.Scene) {
		return func(t *testing.T, s *pipelinetest.Scene) {
			s.Repo.Git(t, "-c", "user.name=Test", "-c", "user.email=test@example.com", "tag", "--message=Release", tags[0])
			spoil(t, s)
			for _, tag := range tags[1:] {
				s.Repo.Git(t, "tag", tag)
			}
		}
	}
	fromArtifact := map[string]string{
		"k8s/pi/flux.yaml": instanceFollowing("kind: OCIRepository, url: '$CHARTS/fleet', ref: stable, path: pi"),
		"k8s/pi/apps.yaml": "apiVersion: v1\nkind: [",
	}
	// shared makes a second repository, whose folder base has that Kustomization.
	shared := func(t *testing.T, s *pipelinetest.Scene) string {
		return s.Git.NewRepo(t, "home/shared").Commit(t, "Start", map[string]string{"base/apps.yaml": applier("apps", "home", "./apps", needsKey)})
	}
	for name, each := range map[string]rootCase{
		"a tag": {
			files: released("tag: v1"), given: tagged("v1"),
			writes: []string{proof, "create Release"}, spares: []string{anyPush}, says: []string{"read the tag v1", "`pilotlight up --update` commits it to main"},
		},
		"the newest tag of a range": {
			files: released("semver: 1.x"), given: tagged("v1.10.0", "v1.9.0", "v1.11", "v1.12.0-rc.1", "v2.0.0"), writes: []string{proof}, says: []string{"read the tag v1.10.0"},
		},
		"a commit from before the root": {
			files: map[string]string{"pi/apps.yaml": released("")["pi/apps.yaml"], "apps/site.yaml": settings("site", "")},
			given: func(t *testing.T, s *pipelinetest.Scene) {
				s.Repo.Commit(t, "Pin", map[string]string{"pi/root.yaml": s.Expand(released("commit: " + s.Repo.Head(t))["pi/root.yaml"])})
				spoil(t, s)
			},
			writes: []string{proof, "create Kustomization flux-system/cluster"}, spares: []string{anyPush}, says: []string{"read the commit"},
		},
		"a tag that is not there": {files: released("tag: v1"), refusal: []string{"pi/root.yaml", "has no refs/tags/v1"}},
		"a tag that leads back to the branch": {
			files: released("branch: main"),
			given: func(t *testing.T, s *pipelinetest.Scene) {
				s.Repo.Git(t, "tag", "v1")
				s.Repo.Commit(t, "Pin", map[string]string{"pi/root.yaml": s.Expand(released("tag: v1")["pi/root.yaml"])})
			},
			writes: []string{anyPush}, says: []string{"Flux will not stay there"},
		},
		"the branch, with --update": {
			files:  released("tag: v1"),
			given:  func(t *testing.T, s *pipelinetest.Scene) { s.Repo.Git(t, "tag", "v1"); s.Update = true },
			writes: []string{"create Commit main"}, says: []string{"the change is on main, but Flux reads refs/tags/v1"},
		},
		"an artifact of one folder": {
			files: fromArtifact,
			given: func(t *testing.T, s *pipelinetest.Scene) {
				publishArtifact(t, s, "charts/fleet", "stable", map[string]string{
					"pi/flux.yaml": fromArtifact["k8s/pi/flux.yaml"], "apps/site.yaml": settings("site", ""),
					"pi/apps.yaml": strings.Replace(applier("apps", "flux-system", "./apps", needsKey), flux.GitRepository, flux.OCIRepository, 1),
				})
			},
			writes: []string{proof, "create FluxInstance"}, spares: []string{anyPush}, says: []string{"read the artifact stable"},
		},
		"an artifact that is not there": {files: fromArtifact, refusal: []string{"k8s/pi/apps.yaml"}, says: []string{"the plan is made from main"}},
		"an include": {
			files: map[string]string{
				"pi/root.yaml":   gitSource("home", onMain+"\ninclude: [{repository: {name: shared}, fromPath: base, toPath: pi/shared}]") + applier("cluster", "home", "./pi"),
				"apps/site.yaml": settings("site", ""),
			},
			given: func(t *testing.T, s *pipelinetest.Scene) {
				shared(t, s)
				s.Repo.Commit(t, "Share", map[string]string{"pi/shared.yaml": gitSource("shared", strings.Replace(s.Expand(onMain), "fleet", "shared", 1))})
			},
			writes: []string{proof, "create GitRepository flux-system/shared"},
		},
		"a submodule": {
			files: map[string]string{
				"pi/root.yaml": gitSource("home", onMain+"\nrecurseSubmodules: true") + applier("cluster", "home", "./pi"), "apps/site.yaml": settings("site", ""),
			},
			given: func(t *testing.T, s *pipelinetest.Scene) {
				s.Repo.AddSubmodule(t, "pi/shared", "../shared.git", shared(t, s))
			},
			writes: []string{proof},
		},
	} {
		t.Run(name, each.check)
	}
}

func TestSecretsSetOnARootThatReadsAnArtifact(t *testing.T) {
	s := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t), Files: map[string]string{
		"clusters/home/flux.yaml": instanceFollowing("kind: OCIRepository, url: '$CHARTS/fleet', ref: stable, path: home") +
			`  kustomize: {patches: [{target: {kind: Kustomization}, patch: '[{"op": "add", "path": "/spec/decryption", "value": {"provider": "sops", "secretRef": {"name": "sops-age"}}}]'}]}`,
	}}.Start(t)
	s.Observe(func(events report.Sink) ([]report.Change, error) {
		result, err := SetSecret(t.Context(), SetSecretOptions{
			AmendOptions: AmendOptions{
				RunOptions: RunOptions{Events: events}, Cluster: ClusterOptions{Kubeconfig: s.Kubeconfig},
				Repository: RepositoryOptions(s.Repository), Keys: KeyOptions(s.Keys),
			},
			Namespace: "default", Name: "login", Values: map[string][]byte{"password": []byte("correct horse")},
		})
		return result.Changes, err
	}).Failed(report.NotReady, "the change is on main, but Flux reads OCIRepository flux-system/flux-system", "publish a new artifact")
	pipelinetest.Contains(t, strings.Join(slices.Collect(maps.Keys(s.Repo.Files(t))), " "), "login.sops.yaml")
}
