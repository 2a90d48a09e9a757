package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/timelimit"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Options say what to examine.
type Options struct {
	Cluster kube.Config
	// Root is a mounted SD card, to examine in place of this machine.
	Root string
	// Flux is the version to judge the cluster for, if not the one that it runs or would get.
	Flux string
	// URL is a repository whose host is to be tried, and CA that host's authority.
	URL string
	CA  []byte
	// Hosts are examined over SSH, in place of this machine.
	Hosts []machine.Member
	// HostsInGit, if set, is asked if there are no Hosts, unless this machine is a node.
	HostsInGit func(context.Context) ([]machine.Member, error)
	SSH        ssh.Options
	// Timeout is a minute if it is zero.
	Timeout time.Duration
}

// Examine runs every rule that applies. If a finding is an error, so is the result.
func Examine(ctx context.Context, opts Options) (report.Diagnosis, error) {
	e := examination{Sink: opts.Cluster.Events, opts: opts}
	ctx, cancel := timelimit.With(ctx, cmp.Or(opts.Timeout, time.Minute))
	defer cancel()

	if err := e.run(ctx); err != nil {
		return report.NewDiagnosis(), err
	}
	return e.verdict()
}

// examination is one run of Examine.
type examination struct {
	report.Sink
	opts Options

	machine, cluster, gitHost examined
	hosts                     []examined
	// remote says that hosts were named, so this machine is not judged.
	remote bool
	// unusableKubeconfig is set when the fault is in the input, not in a cluster.
	unusableKubeconfig bool
}

type examined struct {
	title    string
	outcomes []Outcome
}

func (e *examination) run(ctx context.Context) error {
	var url git.URL
	var card *Host
	errs := make([]error, 4)
	if e.opts.URL != "" {
		url, errs[0] = git.ParseURL(e.opts.URL)
		_, token := url.Credential()
		e.Conceal(token)
	}
	if e.opts.Flux != "" && versions.ResolveFlux(e.opts.Flux) == "" {
		errs[1] = report.Errorf(report.Usage, "--flux-version %q is no version of Flux", e.opts.Flux).WithHint("name one such as %s", versions.Flux)
	}
	if e.opts.Root != "" {
		root, err := os.OpenRoot(e.opts.Root)
		if err != nil {
			errs[2] = report.Errorf(report.Usage, "cannot read --root: %w", err).WithHint("give it the folder that the SD card is mounted on")
		} else {
			defer func() { _ = root.Close() }()
			card, errs[2] = mounted(root)
		}
	}
	if e.opts.Timeout < 0 {
		errs[3] = report.Errorf(report.Usage, "--timeout is negative").WithHint("give a time such as 1m")
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}

	return parallel.All(
		func() error {
			if !url.IsZero() {
				e.gitHost = examined{"the git host " + url.Host(), CheckGitHost(ctx, url, e.opts.CA)}
			}
			return nil
		},
		func() error {
			if err := e.examineNodes(ctx, card); err != nil {
				return err
			}
			if errors.Is(ctx.Err(), context.Canceled) {
				return report.Errorf(report.Failed, "interrupted").WithHint("run the command again")
			}
			return nil
		},
	)
}

// examineCluster covers the machine too, since only the kubeconfig tells a Pi
// that is to be a node from one that is someone's desktop.
func (e *examination) examineCluster(ctx context.Context, card *Host) {
	if card != nil {
		e.machine = examined{"the system in " + e.opts.Root, checkHost(card, false)}
		if len(e.machine.outcomes) == 0 {
			e.Warn("doctor found none of the files that it examines in "+e.opts.Root, "give --root the card's other partition, or run `pilotlight doctor` on the Pi")
		}
		if e.opts.Cluster.Kubeconfig+e.opts.Cluster.Context == "" {
			return
		}
	}
	cluster, err := kube.Connect(ctx, e.opts.Cluster)
	missing := errors.Is(err, kube.ErrNoKubeconfig)
	if missing && e.remote {
		e.Warn("the cluster was not examined, since there is no kubeconfig here", "`pilotlight kubeconfig` fetches it")
		return
	}
	var node *Host
	if here := thisMachine(); card == nil && !e.remote && (here.HasK3s() || here.Model() != "" && missing) {
		node = here
		e.machine = examined{"this machine, a " + cmp.Or(node.Model(), "k3s node"), checkHost(node, err == nil)}
	}
	e.unusableKubeconfig = report.CodeOf(err) == report.Usage && (node == nil || !missing)
	e.cluster.outcomes = checkContact(err, node)
	if err != nil {
		return
	}

	e.cluster.title = fmt.Sprintf("the cluster of context %s at %s, on Kubernetes %s", cluster.Context(), cluster.Server(), cluster.Version())
	// What cannot be read here, the rules cannot read either, and they say so.
	present, _ := live.Read(ctx, cluster)
	flux := fluxInCluster(present)
	flux.Version = cmp.Or(versions.ResolveFlux(e.opts.Flux), flux.Installed, versions.Flux)
	e.cluster.outcomes = append(e.cluster.outcomes, checkCluster(ctx, cluster, flux)...)
}

func (e *examination) verdict() (report.Diagnosis, error) {
	d := report.NewDiagnosis()
	var unfinished []error
	for _, part := range append(e.hosts, e.machine, e.cluster, e.gitHost) {
		if part.title != "" {
			d.Examined = append(d.Examined, part.title)
		}
		for _, outcome := range part.outcomes {
			d.Findings = append(d.Findings, outcome.Findings...)
			if outcome.Err == nil && len(outcome.Findings) == 0 {
				d.Passed = sets.Add(d.Passed, outcome.Rule)
			}
		}
		unfinished = append(unfinished, FailuresOf(part.outcomes))
	}
	// A rule has passed only if it has on every host.
	d.Passed = sets.Without(d.Passed, sets.Map(d.Findings, func(f report.Finding) string { return f.Rule }))
	gravest := []report.Severity{report.SeverityError, report.SeverityWarning, report.SeverityNote}
	slices.SortStableFunc(d.Findings, func(a, b report.Finding) int {
		return slices.Index(gravest, a.Severity) - slices.Index(gravest, b.Severity)
	})

	var verdict error
	switch failures := d.Count(report.SeverityError); {
	case failures == 1 && e.unusableKubeconfig:
		verdict = report.Errorf(report.Usage, "the cluster was not examined, because there is no usable kubeconfig").WithHint("%s", d.Findings[0].Fix)
	case failures > 0:
		verdict = report.Errorf(report.Refused, "Flux cannot run here as things are").WithHint("mend the errors, and run `pilotlight doctor` again")
	}
	return d, errors.Join(append(unfinished, verdict)...)
}

// FailuresOf gives each reason why rules could not finish once.
func FailuresOf(outcomes []Outcome) error {
	var errs []error
	for _, outcome := range outcomes {
		if outcome.Err != nil && !slices.ContainsFunc(errs, func(seen error) bool { return errors.Is(seen, outcome.Err) }) {
			errs = append(errs, outcome.Err)
		}
	}
	return errors.Join(errs...)
}

// contact is how the attempt to connect to the cluster went.
type contact struct {
	err error
	// node is nil unless this machine is one.
	node *Host
}

// checkContact judges the error of kube.Connect, which may be nil.
func checkContact(err error, node *Host) []Outcome { return run(contact{err, node}, contactRules) }

func (c contact) badKubeconfig() bool { return report.CodeOf(c.err) == report.Usage }

// expectsKubeconfig says that k3s should have written one here, and has not.
func (c contact) expectsKubeconfig() bool {
	return c.node != nil && errors.Is(c.err, kube.ErrNoKubeconfig)
}
