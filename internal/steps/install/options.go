// Package install writes Flux and its operator into git, and starts them in the
// cluster as git defines them. Start at Parse, whose result makes the steps.
package install

import (
	"cmp"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/chart"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Options describe Flux and its operator. An empty field is not a choice.
type Options struct {
	Version         string
	Registry        string
	Components      []string
	ComponentsExtra []string
	ClusterType     string
	ClusterSize     string
	InstanceValues  []byte
	OperatorChart   string
	OperatorVersion string
}

// Wanted is what the user chose: the flags over the values file.
type Wanted struct {
	instance        manifests.Instance
	componentsExtra []string
	operator        manifests.Chart
}

// essentialComponents apply the files that pilotlight commits.
var essentialComponents = []string{"source-controller", "kustomize-controller", "helm-controller"}

var registryForm = regexp.MustCompile(`^\w[\w.:/-]*$`)

// Parse reports every fault that the options have by themselves.
func Parse(opts Options) (Wanted, error) {
	instance, instanceErr := parseInstance(opts)
	operator, operatorErr := chart.Parse("--operator", opts.OperatorChart, opts.OperatorVersion)
	return Wanted{instance, opts.ComponentsExtra, operator}, errors.Join(instanceErr, operatorErr)
}

func parseInstance(opts Options) (manifests.Instance, error) {
	instance, err := manifests.ParseInstanceValues(opts.InstanceValues)
	if err != nil {
		return instance, report.Errorf(report.Usage, "--instance-values: %w", err).
			WithHint("give a values file of the flux-instance chart, with the FluxInstance's spec under the key instance")
	}
	spec := &instance.Spec
	spec.Distribution.Version = strings.TrimPrefix(cmp.Or(opts.Version, spec.Distribution.Version), "v")
	spec.Distribution.Registry = cmp.Or(strings.TrimRight(opts.Registry, "/"), spec.Distribution.Registry)
	spec.Cluster.Type = cmp.Or(opts.ClusterType, spec.Cluster.Type)
	spec.Cluster.Size = cmp.Or(opts.ClusterSize, spec.Cluster.Size)
	if len(opts.Components) > 0 {
		spec.Components = opts.Components
	}

	errs := []error{
		report.OneOf("--cluster-type", spec.Cluster.Type, "kubernetes", "openshift", "aws", "azure", "gcp"),
		report.OneOf("--cluster-size", spec.Cluster.Size, "small", "medium", "large"),
		report.OneOf("instance.sync.kind", spec.Sync.Kind, flux.GitRepository),
	}
	if version := spec.Distribution.Version; version != "" && !versions.Valid(version) {
		errs = append(errs, report.Errorf(report.Usage, "--version %q is not a version of Flux", version).WithHint("give one such as %s", versions.Flux))
	}
	if registry := spec.Distribution.Registry; registry != "" && (!registryForm.MatchString(registry) || strings.Contains(registry, "//")) {
		errs = append(errs, report.BadUsage("--registry is not an image registry", "give a host and path with no scheme, such as "+flux.DefaultRegistry))
	}
	for _, component := range slices.Concat(spec.Components, opts.ComponentsExtra) {
		errs = append(errs, report.OneOf("a component", cmp.Or(component, " "), manifests.AllComponents()...))
	}
	if len(spec.Components) > 0 {
		spec.Components = sets.Union(spec.Components, opts.ComponentsExtra)
		if len(sets.Without(essentialComponents, spec.Components)) > 0 {
			errs = append(errs, report.BadUsage("the components lack one that pilotlight's own files need",
				"name at least "+strings.Join(essentialComponents, ",")+", or add to the usual ones with --components-extra"))
		}
	}
	return instance, errors.Join(errs...)
}

// Locate lets a values file that was written for the chart name the repository,
// the branch and the path, and refuses one that contradicts the flags.
func (w Wanted) Locate(repository remote.Options) (remote.Options, error) {
	sync := w.instance.Spec.Sync
	repository.URL = cmp.Or(repository.URL, sync.URL)
	repository.Branch = cmp.Or(repository.Branch, flux.BranchOf(sync.Ref))
	repository.Path = cmp.Or(repository.Path, sync.Path)

	given, _ := git.ParseURL(repository.URL)
	folder, _ := flux.ParseFolder("", repository.Path)
	if !given.IsZero() && sync.URL != "" && !given.Is(sync.URL) ||
		sync.Ref != "" && flux.BranchOf(sync.Ref) != repository.Branch ||
		sync.Path != "" && path.Clean(sync.Path) != folder {
		return repository, report.BadUsage("instance.sync in --instance-values disagrees with --url, --branch or --path",
			"remove its url, ref and path, which pilotlight sets; a ref there has to be refs/heads/BRANCH")
	}
	return repository, nil
}

func (w Wanted) fluxVersion() string { return w.instance.Spec.Distribution.Version }
