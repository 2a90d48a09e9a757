// Package inspect reads a working copy or a clone with no cluster, for `check`
// and `secrets list`.
package inspect

import (
	"context"
	"errors"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Options say where the repository and the keys are.
type Options struct {
	// Dir is the root of a working copy, or the folder of a cluster in one. If it
	// and Repository.URL are empty, it is the working copy around the current folder.
	Dir        string
	Repository remote.Options
	Keys       keyring.Options
	Events     report.Sink
}

// Against says what Check is to assume, and whether to draw the start-up order.
type Against struct {
	Kubernetes, Flux, NetBirdURL string
	Graph                        bool
	Online                       Online
}

// Check applies the rules to each cluster of the repository, or to the one that is named.
func Check(ctx context.Context, opts Options, against Against) ([]report.Checked, error) {
	kubernetes, kubernetesErr := parseMinor("--kubernetes-version", against.Kubernetes, check.AssumedKubernetes)
	fluxVersion, fluxErr := parseMinor("--flux-version", against.Flux, "2.9")
	if err := errors.Join(kubernetesErr, fluxErr, against.Online.validate()); err != nil {
		return nil, err
	}
	r, err := open(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer r.close()

	atHand := newKeys(ctx, opts.Keys, opts.Events)
	hosts := against.Online.connect(ctx, opts.Events)
	var trees []*tree.Tree
	for _, path := range r.paths {
		options := hosts.treeOptions(tree.Options{Path: path, URL: r.url, Keys: atHand.of(path), OmitSchemas: true})
		t, err := until(ctx, path, func() *tree.Tree { return tree.Render(r.files, options) })
		if err != nil {
			return nil, err
		}
		trees = append(trees, t)
	}
	r.warnOfUntracked(trees)

	recipients := func(file string) []string {
		rule, _ := rekey.RuleFor(r.files, file) // Flux never reads it, so one that is broken stops no rebuild.
		return rule.Recipients
	}
	unread := unreadSopsFiles(trees)
	var checked []report.Checked
	for _, t := range trees {
		rules := check.Options{Kubernetes: kubernetes, Flux: fluxVersion, NetBirdURL: against.NetBirdURL, Recipients: recipients, InSops: atHand.inSops(r, t.Path)}
		rules.UnreadSopsFiles = sets.Where(unread, func(file string) bool { return !tree.IsOfAnotherCluster(file, t.Path, r.clusters()) })
		rules.HaveKey, rules.StrayKeys = atHand.areMeantFor(t, trees)
		rules.Decrypt = atHand.byCluster[t.Path].decrypt
		atHand.concealVariables(t)
		rules.Images, rules.Architectures = hosts.images(), against.Online.Architectures
		examined, err := until(ctx, t.Path, func() check.Result { return check.Examine(t, rules) })
		if err != nil {
			return nil, err
		}
		if against.Graph {
			examined.Graph = check.Graph(t, examined.Detailed)
		}
		checked = append(checked, examined.Checked)
	}
	hosts.finish()
	return checked, verdict(checked)
}

// unreadSopsFiles lists the sops files that none of the clusters reads.
func unreadSopsFiles(trees []*tree.Tree) []string {
	read := map[string]bool{}
	for _, t := range trees {
		for _, file := range t.Ciphertext() {
			read[file.File] = true
		}
		// Reading a large file of plain manifests again would cost much memory.
		for _, o := range t.Objects() {
			read[o.File] = read[o.File] || o.Object["sops"] == nil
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

// until lets an interrupt end the command in the middle of long work on a cluster.
func until[T any](ctx context.Context, cluster string, work func() T) (result T, err error) {
	done := make(chan T, 1)
	go func() { done <- work() }()
	select {
	case result = <-done:
	case <-ctx.Done():
	}
	// Work that was cut short takes every host for unreachable.
	if ctx.Err() != nil {
		err = report.Errorf(report.Failed, "stopped before %s was checked: %w", cluster, ctx.Err())
	}
	return result, err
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

func verdict(clusters []report.Checked) error {
	const mendHint = "mend each error, or waive it with a comment beside the object: `# pilotlight:ignore RULE REASON`"
	var failing []string
	var unchecked, exposed error
	for _, cluster := range clusters {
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
				failing = sets.Add(failing, cluster.Path)
			}
		}
	}
	if len(failing) == 0 {
		return errors.Join(exposed, unchecked)
	}
	return report.Errorf(report.Refused, "%s would not come up in full on an empty cluster", strings.Join(failing, " and ")).WithHint(mendHint)
}
