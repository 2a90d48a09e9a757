package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const variableFix = "set it under postBuild, give it a default as in ${NAME:=value}, or write $${NAME} if it is not meant for Flux"

// problemRules turns what the renderer met into findings. MissingSubstitution
// is left to missing-secret, which knows more ways for a Secret to appear.
var problemRules = map[tree.ProblemKind]struct {
	rule     string
	severity report.Severity
	fix      string
}{
	tree.MissingPath:     {RuleMissingPath, failure, "correct the path, or commit what it names; git holds no empty folder"},
	tree.BuildFailed:     {RuleBuildFailed, failure, "correct the file; until then Flux applies nothing of this Kustomization"},
	tree.DuplicateObject: {RuleDuplicateObject, failure, "remove one of the two, or rename it"},
	tree.UnsetVariable:   {RuleUnsetVariable, failure, variableFix},
	tree.Gone:            {RuleMissingArtifact, failure, "name one that exists, or commit a copy; a running cluster hides this fault for as long as it keeps what it once downloaded"},
	tree.EmptyVariable:   {RuleUnsetVariable, warning, variableFix},
	tree.UnknownVariable: {RuleNotChecked, note, ""},
	tree.RemoteBase:      {RuleNotChecked, note, "commit a copy, so that a rebuild does not depend on that address"},
	tree.NotRendered:     {RuleNotChecked, note, ""},
	tree.Overlooked:      {RuleBuildFailed, warning, "save it as UTF-8"},
	tree.TooLarge:        {RuleTooLarge, warning, "split it, or keep it out of the source with .sourceignore"},
}

func checkBuilds(c *cluster) {
	for _, problem := range c.tree.AdoptedProblems {
		c.report(draft{
			rule: RuleBuildFailed, severity: warning, file: problem.File, line: problem.Line,
			message: "`up` cannot restore this file: " + problem.Message, fix: "restore it from git's history, or run `pilotlight adopt` again",
		})
	}
	for _, a := range c.appliers {
		k := a.kustomization
		if k == nil {
			continue
		}
		for _, problem := range k.Problems {
			reportProblem(c, a, problem)
		}
		if !isFluxRelease(k.Source) && k.External && k.Incomplete && k.Source != nil && !wasFetched(k) {
			c.report(draft{
				rule: RuleNotChecked, severity: note, at: a.Object, topic: sourceOf(k).String(),
				message: fmt.Sprintf("%s reads %s, which is not this branch of this repository", a, sourceOf(k)),
			})
		}
	}
}

// wasFetched says that an external source was read, or that a problem says why not.
func wasFetched(k *tree.Kustomization) bool {
	return len(k.Objects) > 0 || slices.ContainsFunc(k.Problems, func(p tree.Problem) bool { return p.Kind != tree.MissingSubstitution })
}

// severityOf allows for a cluster that follows an artifact built from git.
func (c *cluster) severityOf(problem tree.Problem) report.Severity {
	if problem.Kind == tree.MissingPath && c.tree.Root.Spec.SourceRef.Kind != "GitRepository" {
		return warning
	}
	return problemRules[problem.Kind].severity
}

func reportProblem(c *cluster, a *applier, problem tree.Problem) {
	as, ok := problemRules[problem.Kind]
	if !ok {
		return
	}
	d := draft{
		rule: as.rule, severity: c.severityOf(problem), fix: as.fix, message: fmt.Sprintf("%s: %s", a, problem.Message),
		at: a.Object, file: problem.File, line: problem.Line, topic: fmt.Sprint(problem.File, problem.Line, problem.Message),
	}
	if d.severity == failure {
		d.stops = a.start
	}
	if d.severity != as.severity {
		d.message += fmt.Sprintf(" (unless the artifact of %s is laid out otherwise than git)", sourceOf(c.tree.Root))
	}
	if problem.Kind == tree.UnknownVariable {
		d.topic = string(problem.Kind)
	}
	if problem.Near != "" {
		d.fix = "write " + problem.Near + "; upper and lower case differ in the cluster"
	}
	d.file = cmp.Or(d.file, a.File, c.tree.Path)
	c.report(d)
}
