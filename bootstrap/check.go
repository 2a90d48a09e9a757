package bootstrap

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

type (
	// Finding is one thing that a rule has to say about a repository.
	Finding = report.Finding
	// CheckedCluster is what Check has learnt about one cluster.
	CheckedCluster = report.Checked
)

// CheckOptions are the options of Check. All are optional.
type CheckOptions struct {
	// Dir is the root of a working copy, or the folder of a cluster in one. If it
	// and Repository.URL are empty, it is the working copy around the current folder.
	Dir string
	// Repository.Path picks one cluster; otherwise each is checked.
	Repository RepositoryOptions
	Keys       KeyOptions
	// Kubernetes and Flux are the versions to check against, in place of the
	// newest known and the one that git pins.
	Kubernetes, Flux string
	// NetBirdURL is the management server that the NetBird key is for.
	NetBirdURL string
	// Graph asks for each cluster's start-up order.
	Graph bool
	// Events receives progress. It may be nil.
	Events func(Event)
}

// CheckResult sums up the Clusters.
type CheckResult struct {
	// Findings holds one that several clusters share only once.
	Findings       []Finding        `json:"findings"`
	Kustomizations int              `json:"kustomizations"`
	HelmReleases   int              `json:"helmReleases"`
	Clusters       []CheckedCluster `json:"clusters"`
}

// Check says, with no cluster, whether a repository comes up on an empty one.
// If it does not, the result comes with an error of exit status 3.
func Check(ctx context.Context, opts CheckOptions) (CheckResult, error) {
	result := CheckResult{Findings: []Finding{}, Clusters: []CheckedCluster{}}
	kubernetes, kubernetesErr := parseMinor("--kubernetes-version", opts.Kubernetes, check.AssumedKubernetes)
	flux, fluxErr := parseMinor("--flux-version", opts.Flux, "2.9")
	if err := errors.Join(kubernetesErr, fluxErr); err != nil {
		return result, err
	}
	repository, err := openChecked(ctx, opts)
	if err != nil {
		return result, err
	}
	defer repository.close()

	keys := newCheckKeys(ctx, opts.Keys, narrator{opts.Events})
	var trees []*tree.Tree
	for _, path := range repository.paths {
		t, err := renderUntil(ctx, repository.files, tree.Options{Path: path, URL: repository.url, Keys: keys.of(path)})
		if err != nil {
			return result, err
		}
		trees = append(trees, t)
	}
	repository.warnOfUntracked(trees)

	recipients := func(file string) []string {
		rule, _ := rekey.RuleFor(repository.files, file) // Flux never reads it, so one that is broken stops no rebuild.
		return rule.Recipients
	}
	unread := unreadSopsFiles(trees)
	for _, t := range trees {
		rules := check.Options{Kubernetes: kubernetes, Flux: flux, NetBirdURL: opts.NetBirdURL, Recipients: recipients}
		cluster := snapshot{path: t.Path, clusters: repository.clusters}
		rules.UnreadSopsFiles = slices.DeleteFunc(slices.Clone(unread), cluster.belongsToAnotherCluster)
		rules.InSops = keys.inSops(repository, t.Path)
		rules.HaveKey, rules.StrayKeys = keys.standing(t, trees)
		keys.concealVariables(t)
		examined := check.Examine(t, rules)
		if opts.Graph {
			examined.Graph = check.Graph(t, examined.Detailed)
		}
		result.Clusters = append(result.Clusters, examined.Checked)
	}
	return result, result.sumUp()
}

// unreadSopsFiles lists the sops files that none of the clusters reads.
func unreadSopsFiles(trees []*tree.Tree) []string {
	read := map[string]bool{}
	for _, t := range trees {
		for _, file := range t.Ciphertext() {
			read[file.File] = true
		}
	}
	return trees[0].Files(func(name string) bool {
		if read[name] {
			return false
		}
		_, _, isSops := secrets.Identify(trees[0].ReadFile(name))
		return isSops
	})
}

// renderUntil lets an interrupt end the command while a large tree renders.
func renderUntil(ctx context.Context, files fs.FS, opts tree.Options) (*tree.Tree, error) {
	rendered := make(chan *tree.Tree, 1)
	go func() { rendered <- tree.Render(files, opts) }()
	select {
	case t := <-rendered:
		return t, nil
	case <-ctx.Done():
		return nil, report.Errorf(report.Failed, "stopped before %s was checked: %w", opts.Path, ctx.Err())
	}
}

func parseMinor(flag, version, example string) (*semver.Version, error) {
	if version == "" {
		return nil, nil
	}
	parsed, err := semver.NewVersion(version)
	if err != nil || parsed.Major() != semver.MustParse(example).Major() || parsed.Minor() == 0 {
		return nil, report.Errorf(report.Usage, "%s cannot be %q", flag, version).WithHint("give one version, such as %s", example)
	}
	return parsed, nil
}

const mendHint = "mend each error, or waive it with a comment beside the object: # pilotlight:ignore RULE REASON"

func (r *CheckResult) sumUp() error {
	seen := map[Finding]bool{}
	var failing []string
	var unchecked, exposed error
	for _, cluster := range r.Clusters {
		r.Kustomizations += cluster.Kustomizations
		r.HelmReleases += cluster.HelmReleases
		for _, finding := range cluster.Findings {
			// What was left out may hold any fault, so passing would say too much.
			if finding.Rule == check.RuleTooLarge && finding.Severity != report.SeverityNote {
				unchecked = report.Errorf(report.Refused, "cannot check all of %s: %s is past a limit", cluster.Path, finding.File).
					WithHint("%s; or waive it", finding.Fix)
			}
			switch {
			case finding.Severity != report.SeverityError:
			case finding.Rule == check.RulePlaintextSecret:
				exposed = report.Errorf(report.Refused, "a sops file has secrets in the clear").WithHint(mendHint)
			default:
				failing = union(failing, []string{cluster.Path})
			}
			if !seen[finding] {
				seen[finding] = true
				r.Findings = append(r.Findings, finding)
			}
		}
	}
	if len(failing) == 0 {
		return errors.Join(exposed, unchecked)
	}
	return report.Errorf(report.Refused, "%s would not come up in full on an empty cluster", strings.Join(failing, " and ")).WithHint(mendHint)
}
