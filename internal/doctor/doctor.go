// Package doctor says whether a cluster, and the machine under it, can run
// Flux. It changes neither. Each rule has a file; start with CheckHost and
// CheckCluster.
package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// rule judges a subject of type S. Its name is a public contract.
type rule[S any] struct {
	name  string
	check func(S) ([]report.Finding, error)
}

var (
	hostRules    = []rule[*Host]{memoryCgroup, systemArchitecture, k3sKubeconfig, timeSync, diskSpace, underVoltage, pageSize}
	contactRules = []rule[contact]{kubeconfig, apiServer}
	clusterRules = []rule[*cluster]{
		kubernetesVersion, permissions, nodeReady, nodePressure, nodeArchitecture, nodeMemory, nodeTaints,
		clusterDNS, clock, certificateExpiry, deadWebhook, fluxLeftovers,
	}
	gitRules = []rule[remote]{gitHost}

	// nodeRules and installedRules need a host that was reached over SSH. The
	// latter judge what `up` would mend, or explains better itself.
	nodeRules      = []rule[*Host]{nodeName, hostClock, systemd, ports, mounts}
	installedRules = []rule[*Host]{k3sService}

	// preflightRules cost two requests in all.
	preflightRules = []rule[*cluster]{permissions, nodeArchitecture, nodeTaints, nodeReady, nodePressure, clock}
)

// HostRules names the rules that read a root folder.
func HostRules() []string { return names(hostRules) }

// SSHRules names the rules that only a host over SSH is judged by.
func SSHRules() []string {
	return slices.Concat([]string{sshLogin.name}, names(nodeRules), names(installedRules))
}

// NetworkRules names the rules that ask the cluster or the git host.
func NetworkRules() []string {
	return slices.Concat(names(contactRules), names(clusterRules), names(gitRules))
}

func names[S any](rules []rule[S]) []string {
	return sets.Map(rules, func(r rule[S]) string { return r.name })
}

// errNoEvidence is how a rule says that it had nothing to judge by.
var errNoEvidence = errors.New("no evidence")

// Outcome is what one rule has found. With neither findings nor Err, it has passed.
type Outcome struct {
	Rule     string
	Findings []report.Finding
	// Err says why the rule could not finish.
	Err error
}

// run checks the rules side by side, and leaves out those with no evidence.
func run[S any](subject S, rules []rule[S]) []Outcome {
	outcomes := make([]Outcome, len(rules))
	var running sync.WaitGroup
	for i, each := range rules {
		running.Go(func() {
			findings, err := each.check(subject)
			if apierrors.IsForbidden(err) {
				findings, err = append(findings, notef("not checked: this user may not read what the rule needs").
					fix("run it again as a cluster administrator")), nil
			}
			for k := range findings {
				findings[k].Rule = each.name
			}
			outcomes[i] = Outcome{Rule: each.name, Findings: findings, Err: err}
		})
	}
	running.Wait()
	return slices.DeleteFunc(outcomes, func(o Outcome) bool { return errors.Is(o.Err, errNoEvidence) })
}

// draft is a finding that still lacks its fix.
type draft report.Finding

func findingf(severity report.Severity, format string, args ...any) draft {
	return draft{Severity: severity, Message: fmt.Sprintf(format, args...)}
}

func errorf(format string, args ...any) draft { return findingf(report.SeverityError, format, args...) }
func warnf(format string, args ...any) draft {
	return findingf(report.SeverityWarning, format, args...)
}
func notef(format string, args ...any) draft { return findingf(report.SeverityNote, format, args...) }

func (d draft) in(file string) draft {
	d.File = file
	return d
}

func (d draft) fix(format string, args ...any) report.Finding {
	d.Fix = fmt.Sprintf(format, args...)
	return report.Finding(d)
}

func errorIf(fatal bool) report.Severity {
	if fatal {
		return report.SeverityError
	}
	return report.SeverityWarning
}

// found is the result of a rule that has finished.
func found(findings ...report.Finding) ([]report.Finding, error) { return findings, nil }

// explained turns a failure that is already worded for the user into findings.
func explained(err error) ([]report.Finding, error) {
	var findings []report.Finding
	for _, problem := range report.Split(err) {
		message := problem.Error()
		if len(problem.Details) > 0 {
			// Details are padded to line up, which one line has no use for.
			message += " (" + strings.Join(strings.Fields(strings.Join(problem.Details, "; ")), " ") + ")"
		}
		if problem.Hint == "" {
			problem.Hint = "check that the server is up, and run it again with a longer --timeout"
		}
		findings = append(findings, errorf("%s", message).fix("%s", problem.Hint))
	}
	return findings, nil
}

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

func size(bytes int64) string {
	if bytes < gibibyte {
		return fmt.Sprintf("%d MiB", bytes/mebibyte)
	}
	return fmt.Sprintf("%.1f GiB", float64(bytes)/gibibyte)
}
