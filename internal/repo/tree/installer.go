package tree

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// Installer is a way to install Flux other than the operator and `flux bootstrap`.
type Installer struct {
	// Name says what it is, such as "the chart flux2".
	Name string
	// File is where git asks for it.
	File string
	// Objects are the controllers and all that comes with them. There are none if they were not read.
	Objects []*Object
	// Version is that of Flux, or empty if it is not known.
	Version string
}

var fluxBase = regexp.MustCompile(`fluxcd/flux2(\.git)?/+(manifests/install|releases/)`)

// isFluxRelease reports whether a source is the artifact that Flux publishes of itself.
func isFluxRelease(source *Object) bool {
	return source != nil && source.GetKind() == flux.OCIRepository && path.Base(source.text("spec", "url")) == "flux-manifests"
}

func findInstaller(t *Tree) *Installer {
	if t.Instance != nil || t.Classic != nil {
		return nil
	}
	for _, k := range t.Kustomizations {
		if !k.Remote {
			if installer := k.installer(); installer != nil {
				installer.Version = cmp.Or(installer.Version, askedVersion(t, k, installer))
				return installer
			}
		}
	}
	if releases := t.Releases("flux2"); len(releases) > 0 {
		return &Installer{Name: "the chart flux2", File: releases[0].Object.File}
	}
	return nil
}

func (k *Kustomization) installer() *Installer {
	var found Installer
	if i := slices.IndexFunc(k.Objects, isController); i >= 0 {
		controller := k.Objects[i]
		found = Installer{Name: "the manifests of its controllers", File: controller.File, Version: controller.GetLabels()[versionLabel]}
		found.Objects = sets.Where(k.Objects, func(o *Object) bool { return o.File == controller.File || o.GetLabels()[partOfLabel] == "flux" })
	}
	base := slices.IndexFunc(k.Problems, func(p Problem) bool { return p.Kind == RemoteBase && fluxBase.MatchString(p.Message) })
	switch {
	case isFluxRelease(k.Source), k.External && k.Source != nil && fluxBase.MatchString(strings.TrimSuffix(k.Source.text("spec", "url"), "/")+"/"+k.Path):
		found.Name, found.File = k.Source.Ref().String(), k.Definition.File
	case base >= 0:
		found.Name, found.File = "a remote base", k.Problems[base].File
	case found.Name == "":
		return nil
	}
	return &found
}

var fluxBaseVersion = regexp.MustCompile(`(?m)^[^#\n]*fluxcd/flux2\S*(?:ref=|download/)(v\d+\.\d+\.\d+)`)

// askedVersion reads the version from the address of manifests that were not read.
func askedVersion(t *Tree, k *Kustomization, installer *Installer) string {
	if k.External && k.Source != nil {
		if tag, _, _ := strings.Cut(k.Source.text("spec", "ref", "tag"), "@"); strings.HasPrefix(tag, "v") {
			return tag
		}
	} else if match := fluxBaseVersion.FindSubmatch(t.ReadFile(installer.File)); match != nil {
		return string(match[1])
	}
	return ""
}
