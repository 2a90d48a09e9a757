package bootstrap

import (
	"cmp"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// upRequest is UpOptions, checked and in one spelling.
type upRequest struct {
	opts   UpOptions
	target target
	// instance holds only what the user chose: the flags over the values file.
	instance                    manifests.Instance
	operatorChart, netBirdChart manifests.Chart
	addonsDir                   string
}

// parseUpOptions reports every fault that the options have by themselves.
func parseUpOptions(opts UpOptions) (upRequest, error) {
	asked := upRequest{opts: opts}
	narrator{opts.Events}.conceal(opts.NetBird.APIKey)

	var instanceErr, targetErr, addonsErr, operatorErr, netBirdErr error
	asked.instance, instanceErr = parseInstance(opts.Flux)
	repository, syncErr := withSync(opts.Repository, asked.instance.Spec.Sync)
	asked.target, targetErr = parseTarget(opts.Cluster, repository, opts.Keys, opts.Events)
	asked.addonsDir, addonsErr = parseFolder("--addons-dir", opts.AddonsDir)
	asked.operatorChart, operatorErr = parseChart("--operator", opts.Flux.OperatorChart, opts.Flux.OperatorVersion)
	asked.netBirdChart, netBirdErr = parseChart("--netbird", opts.NetBird.Chart, opts.NetBird.Version)

	errs := []error{
		targetErr, addonsErr, instanceErr, syncErr, operatorErr, netBirdErr,
		checkNetBirdOptions(opts.NetBird),
		oneOf("--wait", string(opts.Wait), string(WaitTree), string(WaitFlux), string(WaitNone)),
	}
	if opts.NoCommit && (opts.Update || opts.Migrate) {
		errs = append(errs, usage("--update and --migrate work by a commit, which --no-commit forbids", "leave one of them out"))
	}
	if opts.NoCommit && opts.Repository.Create {
		errs = append(errs, usage("a new repository needs a first commit, which --no-commit forbids", "leave out --create-repository or --no-commit"))
	}
	if drill := opts.Rehearsal; !drill.Enabled && (drill.Ref != "" || len(drill.Include) > 0) {
		errs = append(errs, usage("--ref and --include are for a rehearsal", "add --rehearse, or leave them out; --branch names the branch of a real cluster"))
	}
	if opts.Timeout < 0 {
		errs = append(errs, usage("--timeout is negative", "give a time such as 15m"))
	}
	return asked, errors.Join(errs...)
}

func usage(fault, hint string) error {
	return report.Errorf(report.Usage, "%s", fault).WithHint("%s", hint)
}

func oneOf(flag, value string, allowed ...string) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return report.Errorf(report.Usage, "%s cannot be %q", flag, value).WithHint("choose among %s", strings.Join(allowed, ", "))
}

// The operator pastes the path, the ref and the registry into YAML without quotes.
var (
	unsafeInYAML = regexp.MustCompile(`[\p{C}\p{Zl}\p{Zp}]|: |:$| #|^\s|\s$|\$\{`)
	registryForm = regexp.MustCompile(`^\w[\w.:/-]*$`)
	chartForm    = regexp.MustCompile(`^(oci://[\w.:\[\]-]+(?:/[\w.-]+)+)(?::([\w.+-]+))?$`)
)

// parseFolder gives a folder of the repository with forward slashes and no
// leading "./". The root is ".", and "" stays "".
func parseFolder(flag, raw string) (string, error) {
	if raw == "" {
		return "", nil
	}
	const hint = "give a folder inside the repository, relative to its root, such as clusters/home"
	folder := path.Clean(strings.ReplaceAll(raw, `\`, "/"))
	elements := strings.Split(strings.ToLower(folder), "/")
	switch {
	case path.IsAbs(folder) || elements[0] == ".." || elements[0] == "~" || strings.HasSuffix(elements[0], ":"):
		return "", report.Errorf(report.Usage, "%s %q leaves the repository", flag, raw).WithHint(hint)
	case slices.Contains(elements, ".git"):
		return "", report.Errorf(report.Usage, "%s %q lies in git's own folder", flag, raw).WithHint(hint)
	case unsafeInYAML.MatchString(folder):
		return "", report.Errorf(report.Usage, "%s %q has characters that Flux would misread", flag, raw).
			WithHint(`leave out control characters, ": ", " #", "${" and spaces at either end`)
	}
	return folder, nil
}

// parseChart takes the version from its own flag or from the address's tag.
func parseChart(flagPrefix, address, version string) (manifests.Chart, error) {
	var chart manifests.Chart
	if address != "" {
		parts := chartForm.FindStringSubmatch(strings.TrimRight(address, "/"))
		if parts == nil {
			// It is not quoted, since it may hold a password.
			return chart, usage(flagPrefix+"-chart is not the address of a chart in an OCI registry", "give it as oci://HOST/PATH/CHART")
		}
		chart.URL, chart.Version = parts[1], parts[2]
	}
	if version != "" && chart.Version != "" && !versions.Equal(version, chart.Version) {
		return chart, usage(flagPrefix+"-version differs from the tag in "+flagPrefix+"-chart", "give the version once")
	}
	chart.Version = strings.TrimPrefix(cmp.Or(version, chart.Version), "v")
	if chart.Version != "" && versions.Exact(chart.Version) == nil {
		return chart, report.Errorf(report.Usage, "%s-version %q is not a version", flagPrefix, chart.Version).
			WithHint("give all three numbers, such as 1.2.3, so that a rebuild gets the same chart")
	}
	return chart, nil
}

func parseInstance(flux FluxOptions) (manifests.Instance, error) {
	instance, err := manifests.ParseInstanceValues(flux.InstanceValues)
	if err != nil {
		return instance, report.Errorf(report.Usage, "--instance-values: %w", err).
			WithHint("give a values file of the flux-instance chart, with the FluxInstance's spec under the key instance")
	}
	spec := &instance.Spec
	spec.Distribution.Version = strings.TrimPrefix(cmp.Or(flux.Version, spec.Distribution.Version), "v")
	spec.Distribution.Registry = cmp.Or(strings.TrimRight(flux.Registry, "/"), spec.Distribution.Registry)
	spec.Cluster.Type = cmp.Or(flux.ClusterType, spec.Cluster.Type)
	spec.Cluster.Size = cmp.Or(flux.ClusterSize, spec.Cluster.Size)
	if len(flux.Components) > 0 {
		spec.Components = flux.Components
	}

	errs := []error{
		oneOf("--cluster-type", spec.Cluster.Type, "kubernetes", "openshift", "aws", "azure", "gcp"),
		oneOf("--cluster-size", spec.Cluster.Size, "small", "medium", "large"),
		oneOf("instance.sync.kind", spec.Sync.Kind, kindGitRepository),
	}
	if version := spec.Distribution.Version; version != "" && !versions.Valid(version) {
		errs = append(errs, report.Errorf(report.Usage, "--version %q is not a version of Flux", version).WithHint("give one such as %s", versions.Flux))
	}
	if registry := spec.Distribution.Registry; registry != "" && (!registryForm.MatchString(registry) || strings.Contains(registry, "//")) {
		errs = append(errs, usage("--registry is not an image registry", "give a host and path with no scheme, such as "+defaultRegistry))
	}
	for _, component := range slices.Concat(spec.Components, flux.ComponentsExtra) {
		errs = append(errs, oneOf("a component", cmp.Or(component, " "), manifests.AllComponents()...))
	}
	if len(spec.Components) > 0 {
		spec.Components = union(spec.Components, flux.ComponentsExtra)
		if len(union(spec.Components, essentialComponents)) > len(spec.Components) {
			errs = append(errs, usage("the components lack one that pilotlight's own files need",
				"name at least "+strings.Join(essentialComponents, ",")+", or add to the usual ones with --components-extra"))
		}
	}
	return instance, errors.Join(errs...)
}

// withSync lets a values file that was written for the chart name the branch
// and the path, and refuses one that contradicts the flags.
func withSync(repository RepositoryOptions, sync manifests.Sync) (RepositoryOptions, error) {
	repository.URL = cmp.Or(repository.URL, sync.URL)
	repository.Branch = cmp.Or(repository.Branch, branchOf(sync.Ref))
	repository.Path = cmp.Or(repository.Path, sync.Path)

	given, _ := git.ParseURL(repository.URL)
	folder, _ := parseFolder("", repository.Path)
	if !given.IsZero() && sync.URL != "" && !sameRepository(given, sync.URL) ||
		sync.Ref != "" && branchOf(sync.Ref) != repository.Branch ||
		sync.Path != "" && path.Clean(sync.Path) != folder {
		return repository, usage("instance.sync in --instance-values disagrees with --url, --branch or --path",
			"remove its url, ref and path, which pilotlight sets; a ref there has to be refs/heads/BRANCH")
	}
	return repository, nil
}

var union = rekey.Union
