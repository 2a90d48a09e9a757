package ready

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// mostProblems keeps the first cause on the screen.
const mostProblems = 5

// Explain words causes as Wait does, for a caller that has set some aside.
func Explain(causes []report.Cause) error { return notReady(causes) }

// notReady gives one error for each of causes, in their order.
func notReady(causes []report.Cause) error {
	errs := sets.Map(causes[:min(len(causes), mostProblems)], problem)
	if rest := len(causes) - mostProblems; rest > 0 {
		errs = append(errs, report.Errorf(report.NotReady, "and %d more", rest).
			WithHint("`pilotlight status` lists every cause"))
	}
	return errors.Join(errs...)
}

func problem(c report.Cause) error {
	err := report.Errorf(report.NotReady, "%s is not ready: %s", c.Ref, c.Message)
	if c.Health != report.Failing {
		err = report.Errorf(report.NotReady, "%s was not ready in time: %s", c.Ref, c.Message).
			WithHint("Flux carries on: follow it with `pilotlight status --watch`, or run again with a longer --timeout")
	}
	err = err.WithDetails(c.Details...)
	if c.File != "" {
		err = err.WithDetails("file: " + c.File)
	}
	if c.Waiting == 1 {
		err = err.WithDetails("1 object waits on it")
	} else if c.Waiting > 1 {
		err = err.WithDetails(fmt.Sprintf("%d objects wait on it", c.Waiting))
	}
	if c.Hint != "" {
		err = err.WithHint("%s", c.Hint)
	}
	return err
}

// unreadable explains a failed read of the cluster.
func unreadable(code report.Code, err error) error {
	hint := "check that the API server is up, with `kubectl get --raw /readyz`, and run again"
	if denied(err) {
		hint = "use a kubeconfig that may list CustomResourceDefinitions, Flux's objects and workloads in all namespaces"
	}
	return report.Errorf(code, "cannot read the cluster: %w", err).WithHint("%s", hint)
}

func denied(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

func noFlux() error {
	return report.Errorf(report.NotReady, "there is no Flux in this cluster").
		WithHint("run `pilotlight up` to install it, or pick another cluster with --context")
}
