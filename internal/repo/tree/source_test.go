package tree

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

const sharedURL = "https://git.example.com/home/shared.git"

func TestASourceWithThisAddressIsThisRepository(t *testing.T) {
	const read = "app: ConfigMap flux-system/one"
	for name, test := range map[string]struct {
		source, path string
		options      Options
		want         []string
	}{
		"by the remote":                  {"url: ssh://git@git.example.com/home/fleet\nref: {branch: main}", "app", Options{URL: homeURL}, []string{read}},
		"by its folders, with no remote": {"url: " + homeURL, "app", Options{}, []string{read}},
		"another repository":             {"url: " + sharedURL, "app", Options{URL: homeURL}, nil},
		"a folder that is not here":      {"url: " + sharedURL, "deploy", Options{}, nil},
		"the root of another repository": {"url: " + sharedURL, "./", Options{}, nil},
		"another branch":                 {"url: " + homeURL + "\nref: {branch: next}", "app", Options{URL: homeURL, Branch: "main"}, nil},
		"a tag":                          {"url: " + homeURL + "\nref: {tag: v1}", "app", Options{URL: homeURL}, nil},
	} {
		test.options.Path = "cluster"
		tree := Render(files{
			"cluster/sync.yaml": joined(gitRepository("fleet", test.source), kustomizationFrom("GitRepository", "fleet", "app", test.path)),
			"app/one.yaml":      configMap("one"),
		}.fs(), test.options)
		expect(t, name, applied(tree), test.want)
		expect(t, name+": external", tree.Kustomizations[1].External, test.want == nil)
	}
}

// serving is a Fetcher with files by address and revision. It notes what it is asked for.
func serving(asked *[]string, sources map[string]files) Fetcher {
	return func(source *Object, data func(Ref) map[string]string) (fs.FS, error) {
		address := source.text("spec", "url")
		if source.GetKind() == flux.GitRepository {
			address += "@" + revisionOf(source)
		}
		*asked = append(*asked, address+data(Ref{Kind: "Secret", Namespace: "flux-system", Name: "login"})["password"])
		if sources[address] == nil {
			return nil, errors.New("the host is down")
		}
		return sources[address].fs(), nil
	}
}

func TestOnlyWhatThisRepositoryTakesInIsFetched(t *testing.T) {
	repository := files{
		"cluster/flux.yaml": fluxInstance(homeSync),
		"cluster/sync.yaml": joined(
			gitRepository("stable", "url: "+homeURL, "ref: {tag: v1}"), kustomizationFrom("GitRepository", "stable", "old", "app"),
			gitRepository("other", "url: "+sharedURL, "ref: {branch: main}"), kustomizationFrom("GitRepository", "other", "other", "base")),
		"app/one.yaml": "unfinished",
	}
	sources := map[string]files{
		homeURL + "@refs/tags/v1":      {"app/one.yaml": configMap("one")},
		sharedURL + "@refs/heads/main": {"base/two.yaml": configMap("two")},
	}
	var asked []string
	tree := Render(repository.fs(), Options{Path: "cluster", Fetch: serving(&asked, sources)})
	expectProblems(t, tree)
	expect(t, "asked", asked, []string{homeURL + "@refs/tags/v1"})
	expect(t, "objects", applied(tree), []string{"old: ConfigMap flux-system/one"})
	one := mustFind(t, tree, "", "ConfigMap", "one")
	expect(t, "file", one.File, "GitRepository/stable//app/one.yaml")
	expect(t, "its text", string(tree.ReadFile(one.File)), configMap("one"))
	expect(t, "external, and incomplete", []bool{one.Owner.External, one.Owner.Incomplete}, []bool{true, false})

	tree = Render(repository.fs(), Options{Path: "cluster", Fetch: serving(&asked, sources), FetchAll: true})
	expect(t, "all objects", applied(tree), []string{"old: ConfigMap flux-system/one", "other: ConfigMap flux-system/two"})
}

func TestIncludes(t *testing.T) {
	repository := files{
		"cluster/root.yaml": joined(
			gitRepository("home", "url: "+homeURL, "ref: {branch: main}", "ignore: '*.draft.yaml'",
				"include: [{repository: {name: shared}, fromPath: base, toPath: vendor/shared}, {repository: {name: home}, toPath: loop}]"),
			gitRepository("shared", "url: "+sharedURL, "ref: {semver: 1.x}", "secretRef: {name: login}"), secret("login", "password: ':secret'"),
			kustomizationFrom("GitRepository", "home", "cluster", "cluster"), kustomizationFrom("GitRepository", "home", "app", "vendor/shared")),
	}
	var asked []string
	shared := files{"base/one.yaml": configMap("one"), "base/two.draft.yaml": "unfinished", "elsewhere.yaml": configMap("three")}
	tree := Render(repository.fs(), Options{Path: "cluster", Fetch: serving(&asked, map[string]files{sharedURL + "@1.x": shared})})
	expectProblems(t, tree)
	expect(t, "objects", applied(tree), []string{"app: ConfigMap flux-system/one"})
	expect(t, "asked", asked, []string{sharedURL + "@1.x:secret"})

	expectProblems(t, Render(repository.fs(), Options{Path: "cluster", Fetch: serving(&asked, nil)}),
		"not-rendered cluster/root.yaml:45 vendor/shared is left out: cannot read GitRepository flux-system/shared from here: the host is down")
	expectProblems(t, repository.render(), "not-rendered cluster/root.yaml:45 vendor/shared does not come from this repository")
}

func TestSubmodulesOfAWorkingCopy(t *testing.T) {
	render := func(recurse string, checkedOut files) *Tree {
		checkedOut[".gitmodules"] = "[submodule \"base\"]\n\tpath = vendor/base\n\turl = ../shared.git\n"
		checkedOut["cluster/root.yaml"] = joined(gitRepository("home", "url: "+homeURL, "recurseSubmodules: "+recurse),
			kustomizationFrom("GitRepository", "home", "cluster", "cluster"), kustomizationFrom("GitRepository", "home", "app", "vendor/base/app"))
		return checkedOut.render()
	}
	tree := render("true", files{"vendor/base/app/one.yaml": configMap("one")})
	expectProblems(t, tree)
	expect(t, "objects", applied(tree), []string{"app: ConfigMap flux-system/one"})
	expectProblems(t, render("true", files{}), "not-rendered cluster/root.yaml:25 vendor/base/app does not come from this repository")
	expectProblems(t, render("false", files{"vendor/base/app/one.yaml": configMap("one")}), "missing-path cluster/root.yaml:25 vendor/base/app lies in a submodule")
}
