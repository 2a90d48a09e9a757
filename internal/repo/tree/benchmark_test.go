package tree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// fleet has n Kustomizations of ten objects each. If they are transformed, each
// has a target namespace, a variable and a patch from its parent.
func fleet(n int, transformed bool) files {
	repository := files{"cluster/apps.yaml": kustomization("apps", "syncs")}
	var spec []string
	if transformed {
		repository["cluster/apps.yaml"] = kustomization("apps", "syncs", "patches:",
			"- target: {kind: Kustomization}", "  patch: '- {op: add, path: /spec/wait, value: true}'")
		spec = []string{"targetNamespace: apps", "postBuild: {substitute: {A: b}}"}
	}
	for i := range n {
		app := fmt.Sprint("app", i)
		repository["syncs/"+app+".yaml"] = kustomization(app, "apps/"+app, spec...)
		for j := range 5 {
			name := fmt.Sprint(app, "-", j)
			repository["apps/"+app+"/"+name+"-deployment.yaml"] = deployment(name)
			repository["apps/"+app+"/"+name+"-settings.yaml"] = configMap(name, "a: b")
		}
	}
	return repository
}

func BenchmarkRender(b *testing.B) {
	for _, transformed := range []bool{false, true} {
		for _, n := range []int{100, 1000} {
			b.Run(fmt.Sprintf("transformed=%t/%d", transformed, n), func(b *testing.B) {
				// A MapFS takes linear time to list a folder.
				dir := b.TempDir()
				for name, text := range fleet(n, transformed) {
					name = filepath.Join(dir, name)
					if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportAllocs()
				for b.Loop() {
					if got := len(Render(os.DirFS(dir), Options{Path: "cluster"}).Objects()); got != 11*n+1 {
						b.Fatalf("rendered %d objects", got)
					}
				}
			})
		}
	}
}
