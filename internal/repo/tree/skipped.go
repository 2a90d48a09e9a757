package tree

import (
	"bytes"
	"fmt"
	"path"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
)

// Skip is something that looks meant for Flux, and that it passes over without a word.
type Skip struct {
	File        string
	Line        int
	Reason, Fix string
}

// skipped is a Kustomization's Skip, on its way through a build.
const skipped ProblemKind = "skipped"

func (l *loader) skip(file, fix, format string, args ...any) {
	f := faultf(skipped, format, args...).at(file, 1)
	f.fix = fix
	l.leaveOut(f)
}

// noteSkipped looks at the entries of a scanned folder that the scan does not take.
func (l *loader) noteSkipped(dir string) {
	if l.source.generated {
		return
	}
	repo := l.source.repo
	for _, link := range repo.links {
		if path.Dir(link) == dir && (isYAML(link) || path.Ext(link) == "") && !strings.HasPrefix(path.Base(link), ".") {
			l.skip(repo.prefix+link, "list its target in a kustomization.yaml, or commit a copy", "Flux skips %s, which is a symbolic link", link)
		}
	}
	for _, submodule := range repo.submodules {
		if path.Dir(submodule.Path) == dir && len(l.source.dirs[submodule.Path]) == 0 && !l.source.isOpaque(submodule.Path) {
			l.skip(repo.prefix+".gitmodules", "set recurseSubmodules: true in the GitRepository", "Flux skips %s, which is a submodule", submodule.Path)
		}
	}
	for _, name := range l.source.list(dir) {
		if !l.source.isFile(name) || isYAML(name) || !isYAML(strings.ToLower(name)) && path.Ext(name) != ".json" {
			continue
		}
		if data, _ := repo.read(l.source.files[name]); bytes.Contains(data, []byte("apiVersion")) && bytes.Contains(data, []byte("metadata")) {
			l.skip(l.source.files[name], "rename it so that it ends in .yaml, or list it in a kustomization.yaml", "Flux skips %s, since it scans a folder only for .yaml and .yml", name)
		}
	}
}

// noteUnknownField finds a misspelt field in the kustomization.yaml at a Kustomization's path.
func (l *loader) noteUnknownField(top *layer) {
	err := new(types.Kustomization).Unmarshal([]byte(top.origin.text))
	if _, field, unknown := strings.Cut(fmt.Sprint(err), "unknown field "); unknown {
		l.skip(top.origin.file, "correct the field's name", "Flux skips the field %s, which a kustomization.yaml does not have", field)
	}
}
