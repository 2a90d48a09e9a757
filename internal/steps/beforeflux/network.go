package beforeflux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/precede"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	nodePoll = time.Second
	// lastLook is the time for finding out why there is no network, after the time limit.
	lastLook = 10 * time.Second
)

// checkNetworkWillCome refuses to start a Flux whose pods could never run.
func (p *planner) checkNetworkWillCome(ctx context.Context, parts []precede.Part) error {
	switch plugins := precede.Plugins(parts); {
	case len(p.offline) == 0:
		return nil
	case p.rehearses():
		return report.Errorf(report.Refused, "the nodes of context %s have no network, and a rehearsal installs no network plug-in", p.Cluster.Context()).
			WithHint("rehearse on a cluster that has its own, as `kind create cluster` makes by default; git's plug-in is set up for your real nodes")
	case len(plugins) > 1:
		return report.Errorf(report.Refused, "the nodes have no network, and git has several network plug-ins: %s", strings.Join(plugins, ", ")).
			WithHint("give the one that is to go in first, and no other, the annotation %s: \"true\"", precede.Annotation)
	case len(parts) > 0, p.Wait == pipeline.WaitNone, slices.ContainsFunc(p.offline, startsOwnFlannel):
		return nil
	}
	daemonSets, err := p.Cluster.List(ctx, "apps/v1", "DaemonSet", "")
	if err != nil || slices.ContainsFunc(append(daemonSets, tree.Unwrap(p.Seeds()...)...), mayBePlugin) {
		return err
	}
	return report.Errorf(report.Refused, "the nodes have no network, and git has no network plug-in for %s", p.Path).
		WithHint("commit a HelmRelease of Cilium, Calico or Flannel, or give another plug-in the annotation %s: \"true\"; "+
			"one that git fetches from elsewhere goes in with --seed FILE", precede.Annotation)
}

// startsOwnFlannel reports whether a node is of a k3s that is about to bring its
// network up. One that has a config file shows those options among its arguments.
func startsOwnFlannel(node *unstructured.Unstructured) bool {
	arguments := node.GetAnnotations()["k3s.io/node-args"]
	return strings.HasPrefix(arguments, `["server"`) && !strings.Contains(arguments, `"--flannel-backend","none"`)
}

func mayBePlugin(workload *unstructured.Unstructured) bool {
	return nested.Bool(workload, "spec", "template", "spec", "hostNetwork") && workload.GetName() != "kube-proxy"
}

// pluginWasCutShort reports whether an earlier run stopped while it installed
// the plug-in, which may have come far enough to turn the nodes Ready.
func (p *planner) pluginWasCutShort(ctx context.Context, parts []precede.Part) (bool, error) {
	if p.Live.Running() {
		return false, nil
	}
	for _, part := range sets.Where(parts, isOfPlugin) {
		if !part.IsRelease() {
			continue
		}
		release, err := p.inspect(ctx, part)
		if err != nil || release.State != nil && release.State.Status != helm.Deployed && !release.FluxOwns {
			return true, err
		}
	}
	return false, nil
}

// planNetworkWait shows a plug-in that fails for what it is, and not as a Flux that does not start.
func (p *planner) planNetworkWait(parts []precede.Part) plan.Plan {
	plugins := precede.Plugins(parts)
	if len(p.offline) == 0 || len(plugins) == 0 {
		return nil
	}
	p.Say(report.Info, "the nodes have no network, so %s goes in before Flux", plugins[0])
	if p.Wait == pipeline.WaitNone {
		return nil
	}
	return plan.Plan{{Title: "Wait for the network of " + plugins[0], Apply: func(ctx plan.WriteContext) error {
		err := wait.PollUntilContextCancel(ctx, nodePoll, true, func(ctx context.Context) (bool, error) {
			nodes, err := p.Cluster.List(ctx, "v1", "Node", "")
			return len(live.NodesWithoutNetwork(nodes)) == 0, err
		})
		if err == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return err
		}
		look, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastLook)
		defer cancel()
		return report.Errorf(report.Failed, "%s is installed, but no node has a network yet, so Flux was not started", plugins[0]).
			WithDetails(p.troubledPods(look)...).
			WithHint("see `kubectl get pods -A -o wide` and the logs of its pods; correct its values in git, and run the command again")
	}}}
}

// troubledPods describes the first few host-network pods that do not start.
func (p *planner) troubledPods(ctx context.Context) (lines []string) {
	const shown = 5
	pods, _ := p.Cluster.List(ctx, "v1", "Pod", "") // The error stands without them.
	for _, pod := range pods {
		for _, status := range slices.Concat(nested.Maps(pod, "status", "initContainerStatuses"), nested.Maps(pod, "status", "containerStatuses")) {
			if waiting := nested.Map(status, "state", "waiting"); waiting != nil && nested.Bool(pod, "spec", "hostNetwork") {
				lines = append(lines, fmt.Sprintf("%s: %s", kube.RefOf(pod), cmp.Or(nested.Text(waiting, "message"), nested.Text(waiting, "reason"))))
				break
			}
		}
	}
	return lines[:min(shown, len(lines))]
}
