package tree

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

const (
	kustomizeController = "kustomize-controller"
	versionLabel        = "app.kubernetes.io/version"
	partOfLabel         = "app.kubernetes.io/part-of"
)

func (t *Tree) findClassic() *Classic {
	sync := t.selfSync()
	if sync == nil {
		return nil
	}
	c := &Classic{Kustomization: sync, GitRepository: t.find(flux.SourceGroup, newKustomization(sync).SourceRef())}
	if path.Base(sync.File) == syncFile {
		c.Dir = path.Dir(sync.File)
	}
	for _, o := range t.OfKind("apps", "Deployment") {
		if !IsForeign(o.File) && (path.Base(o.File) == componentsFile || isController(o)) {
			c.Components = append(c.Components, o.GetName())
			c.Dir = cmp.Or(c.Dir, path.Dir(o.File))
			c.Version = cmp.Or(c.Version, o.GetLabels()[versionLabel])
		}
	}
	if len(c.Components) == 0 || c.GitRepository == nil || c.GitRepository.GetKind() != "GitRepository" {
		return nil
	}
	return c
}

// isController reports whether an object is the Deployment of one of Flux's controllers.
func isController(o *Object) bool {
	name := o.GetName()
	return o.Is("apps", flux.Deployment) && o.GetLabels()[partOfLabel] == "flux" && (strings.HasSuffix(name, "-controller") || name == "source-watcher")
}

// controllerFlags are the settings of kustomize-controller that change a render.
type controllerFlags struct {
	// strict makes an unset variable an error.
	strict bool
	// ageSecret holds the keys for Kustomizations that name none.
	ageSecret Ref
}

var strictGate = regexp.MustCompile(`StrictPostBuildSubstitutions=(\w+)`)

func (t *Tree) findControllerFlags() controllerFlags {
	namespace, arguments := "", ControllerArguments(t, kustomizeController)
	if t.Instance != nil {
		namespace = t.Instance.GetNamespace()
	} else if deployment := controllerIn(t, kustomizeController); deployment != nil {
		namespace = deployment.GetNamespace()
	}
	flags := controllerFlags{strict: strictByDefault(RunningVersion(t))}
	if name := flux.AgeSecret(arguments); name != "" {
		flags.ageSecret = Ref{Kind: "Secret", Namespace: cmp.Or(namespace, fluxNamespace), Name: name}
	}
	for _, match := range strictGate.FindAllStringSubmatch(arguments, -1) {
		flags.strict, _ = strconv.ParseBool(match[1])
	}
	return flags
}

func controllerIn(t *Tree, name string) *Object {
	deployments := t.OfKind("apps", flux.Deployment)
	if i := slices.IndexFunc(deployments, func(o *Object) bool { return o.GetName() == name }); i >= 0 {
		return deployments[i]
	}
	return nil
}

// ControllerArguments returns text that holds the arguments of one of Flux's
// controllers. For an instance that is its patches, as only the operator has
// the Deployment that they apply to.
func ControllerArguments(t *Tree, controller string) (arguments string) {
	if t.Instance == nil {
		if deployment := controllerIn(t, controller); deployment != nil {
			return flux.Arguments(deployment.Unstructured)
		}
		return ""
	}
	for _, patch := range t.Instance.spec().Kustomize.Patches {
		if selects(patch, "apps", Ref{Kind: flux.Deployment, Name: controller}) {
			for line := range strings.Lines(patch.Patch) {
				code, _, _ := cutComment(line)
				arguments += code + "\n"
			}
		}
	}
	return arguments
}

// Flux 2.N comes with kustomize-controller 1.N.
var controllerMinor = regexp.MustCompile(`:v1\.(\d+)\.`)

// RunningVersion is the version or range of Flux that git asks for, or else
// the range that the image of its controller tells. It is empty if neither does.
func RunningVersion(t *Tree) string {
	deployment := controllerIn(t, kustomizeController)
	if t.FluxVersion() != "" || deployment == nil {
		return t.FluxVersion()
	}
	for _, container := range flux.Containers(deployment.Unstructured) {
		if match := controllerMinor.FindStringSubmatch(nested.Text(container, "image")); match != nil {
			return "2." + match[1] + ".x"
		}
	}
	return ""
}

// strictByDefault reports whether a version, or the newest in a range, is Flux
// 2.9 or later. An unknown one is taken to be recent.
func strictByDefault(version string) bool {
	wanted, err := semver.NewConstraint(version)
	if err != nil {
		return true
	}
	if exact, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v")); err == nil {
		return !exact.LessThan(semver.New(2, 9, 0, "0", ""))
	}
	for minor := uint64(9); minor < 30; minor++ {
		if wanted.Check(semver.New(2, minor, 0, "", "")) || wanted.Check(semver.New(2, minor, 99, "", "")) {
			return true
		}
	}
	return false
}
