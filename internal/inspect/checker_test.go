package inspect_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/inspect"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// files is a repository. Its cluster is at "cluster".
type files map[string]string

var clusterKey = sync.OnceValue(func() secrets.Keyring { return must(secrets.Generate()) })

// checker runs Check on a working copy.
type checker struct {
	t      *testing.T
	online inspect.Online
	key    bool
}

// check gives a line for each finding, then an empty one, then all else that the user is told.
func (c checker) check(repository files) string {
	c.t.Helper()
	dir, folder := c.t.TempDir(), fstest.MapFS{}
	for name, text := range repository {
		folder[name] = &fstest.MapFile{Data: []byte(text)}
	}
	must(0, os.CopyFS(dir, folder))
	var findings, rest strings.Builder
	opts := inspect.Options{Dir: dir, Repository: remote.Options{Path: "cluster"}, Events: func(event report.Event) {
		if _, conceals := event.(report.Secret); !conceals {
			fmt.Fprintf(&rest, "%+v\n", event)
		}
	}}
	if c.key {
		opts.Keys.Key = clusterKey()
	}
	clusters, err := inspect.Check(c.t.Context(), opts, inspect.Against{Online: c.online})
	if len(clusters) != 1 || (err != nil) != (clusters[0].Count(report.SeverityError) > 0) {
		c.t.Fatalf("got %+v, %v", clusters, err)
	}
	for _, f := range clusters[0].Findings {
		fmt.Fprintf(&findings, "%s %s: %s:%d: %s; %s\n", f.Severity, f.Rule, f.File, f.Line, f.Message, f.Fix)
	}
	return fmt.Sprintf("%s\n%s%+v", &findings, &rest, clusters[0].Outside)
}

// expect holds the findings, in any order, against lines such as "error crd-order: some words".
func (c checker) expect(repository files, want ...string) (output string) {
	c.t.Helper()
	output = c.check(repository)
	lines := strings.Split(output, "\n")
	got := lines[:slices.Index(lines, "")]
	if len(got) != len(want) || slices.ContainsFunc(want, func(wanted string) bool {
		head, words, _ := strings.Cut(wanted, ": ")
		return !slices.ContainsFunc(got, func(line string) bool { return strings.HasPrefix(line, head+": ") && strings.Contains(line, words) })
	}) {
		c.t.Errorf("got:\n\t%s\nwant:\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
	return output
}

// object writes an object. what is as in "apps/v1 Deployment media/web".
func object(what string, lines ...string) string {
	parts := strings.SplitN(what, " ", 3)
	namespace, name, found := strings.Cut(parts[2], "/")
	if !found {
		namespace, name = "", namespace
	}
	return fmt.Sprintf("\n---\napiVersion: %s\nkind: %s\nmetadata: {name: '%s', namespace: '%s'}\n%s\n", parts[0], parts[1], name, namespace, strings.Join(lines, "\n"))
}

func deployment(name, image string, pod ...string) string {
	return object("apps/v1 Deployment default/"+name, "spec: {template: {spec: {"+strings.Join(append(pod, "containers: [{image: '"+image+"'}]"), ", ")+"}}}")
}

func helmRelease(name string, spec ...string) string {
	return object("helm.toolkit.fluxcd.io/v2 HelmRelease default/"+name, "spec: {"+strings.Join(spec, ", ")+"}")
}

// localRelease installs the folder charts/NAME.
func localRelease(name string, spec ...string) string {
	return helmRelease(name, append(spec, "chart: {spec: {chart: ./charts/"+name+", sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}")...)
}

func encrypted(name, data string) string {
	plain := fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: default}\nstringData: {%s}\n", name, data)
	return string(must(secrets.EncryptSecret([]byte(plain), secrets.Rule{Recipients: clusterKey().Recipients()})))
}
