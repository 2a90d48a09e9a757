package nodes

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/kubeconfig"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// plan edits the draft too, since what git is to say depends on the hosts.
func (f *Fleet) plan(ctx context.Context, e pipeline.Editor, key *agekey.Key) (plan.Plan, error) {
	j := &job{Fleet: f}
	work, err := f.findWork(ctx)
	if err == nil {
		j.release, err = f.fetchRelease(ctx, work, e.DryRun)
	}
	if err == nil {
		err = f.commit(e, key)
	}
	if err != nil {
		return nil, err
	}
	files := e.Files()
	if e.Pin != nil {
		files = e.Git.FS()
	}
	f.marks = marksIn(files, e.Path, f.entry.Owner)

	if f.survey == nil { // The cluster has shown that only labels and taints can differ.
		if j.living, err = glimpseAt(ctx, e.Cluster, f.cluster); err != nil {
			return nil, err
		}
		f.warnOfNodes(j.living)
		return j.finish(j.planMarks(f.wanted.Nodes)), nil
	}
	j.living = f.survey.living
	f.warnOfNodes(j.living)
	if f.survey.startsServersFirst() {
		return j.planRevival(sets.Where(work, func(t *task) bool { return t.isMember && t.isServer() || t.host == f.survey.chosen }))
	}
	if len(work) > 0 {
		e.Say(report.Info, "this plan covers only the nodes; Flux, the add-ons and any backed-up data follow once they are up")
	}
	return j.planWork(work)
}

// findWork gives the tasks of the hosts that are not as git says.
func (f *Fleet) findWork(ctx context.Context) (work []*task, err error) {
	s := f.survey
	if s == nil || s.chosen == nil {
		return nil, nil
	}
	var errs []error
	for _, h := range s.hosts {
		t, err := f.taskFor(h)
		if err != nil {
			return nil, err
		}
		f.wanted.noteDisks(h)
		if t.isDue(s.action) {
			work, errs = append(work, t), append(errs, f.findFolders(ctx, t))
		}
	}
	return work, errors.Join(append(errs, f.refuseUnsafe(work))...)
}

func (f *Fleet) commit(e pipeline.Editor, key *agekey.Key) error {
	if e.Pin != nil {
		return nil
	}
	for _, reason := range f.wanted.reasons {
		e.Draft.Because(reason)
	}
	return nodefile.Write(e.Draft, e.Path, f.wanted.File, e.Keys, func(file string) (secrets.Rule, error) { return key.RuleFor(e, file) })
}

// warnOfNodes reports what pilotlight leaves as it is.
func (f *Fleet) warnOfNodes(living *glimpse) {
	if living == nil {
		return
	}
	for _, name := range sets.Keys(living.nodes) {
		version := living.nodes[name].Status.NodeInfo.KubeletVersion
		if !slices.ContainsFunc(f.wanted.Nodes, func(node nodefile.Node) bool { return node.Name == name }) {
			f.warn("the cluster has the node "+name+", which "+f.file()+" does not list, so a rebuild leaves it out",
				"list it; or move its volumes away, drain it, switch it off and run `kubectl delete node "+name+"`")
		} else if isOlder(f.wanted.Version, version) {
			f.warn(name+" runs k3s "+version+", which is newer than git's, and is not downgraded", "set the version in "+f.file()+" to "+version)
		}
	}
}

// job is the plan of one attempt, and what its changes share.
type job struct {
	*Fleet
	release release
	// living is nil until a new cluster's first server has started.
	living *glimpse
}

// planWork starts the servers one at a time, since etcd takes one change at a
// time. New agents follow side by side, and those that run pods one at a time.
func (j *job) planWork(work []*task) (plan.Plan, error) {
	var forgetting, preparing, servers, joining, restarting plan.Plan
	// What is missing comes back first, so that no restart costs the quorum.
	slices.SortStableFunc(work, func(a, b *task) int { return cmp.Compare(j.turnOf(a), j.turnOf(b)) })
	for _, t := range work {
		forgetting = append(forgetting, j.planForgetting(t)...)
		prepared := j.planPreparation(t)
		preparing = append(preparing, prepared...)
		switch start := j.planStart(t).After(prepared); {
		case t.isServer():
			servers = plan.Sequence(servers, start)
		case t.isMember:
			restarting = plan.Sequence(restarting, start)
		default:
			joining = append(joining, start...)
		}
	}
	untouched := sets.Where(j.survey.hosts, func(h *host) bool {
		return j.survey.chosen != nil && !slices.ContainsFunc(work, func(t *task) bool { return t.host == h })
	})
	merge, err := j.planKubeconfig()
	first := slices.Concat(j.dialer.PlanHostKeys(), merge)
	return j.finish(slices.Concat(
		first, preparing.After(first),
		plan.Sequence(forgetting, servers, slices.Concat(joining, restarting)).After(first),
		j.planMarks(sets.Map(untouched, func(h *host) nodefile.Node { return h.Node })),
	)), err
}

func (j *job) turnOf(t *task) int {
	switch {
	case j.survey.action == found && t.host == j.survey.chosen, t.isDown, t.isMember && t.unfinished:
		return 0
	case !t.isMember:
		return 1
	}
	return 2
}

// planRevival starts the servers side by side, since none is ready without the
// majority. The next attempt looks at the hosts again.
func (j *job) planRevival(work []*task) (plan.Plan, error) {
	if len(work) == 0 {
		chosen := j.survey.chosen
		return nil, report.Errorf(report.Failed, "k3s runs on %s, but its API does not answer", chosen.Name).
			WithDetails(sets.Map(report.Split(chosen.silent), (*report.Error).Error)...).
			WithHint("see that this machine can reach %s; `journalctl -u k3s` on the host shows whether k3s is well", chosen.url())
	}
	var starts plan.Plan
	for _, t := range work {
		starts = append(starts, plan.Sequence(j.planPreparation(t), j.planStart(t))...)
	}
	lookAgain := plan.Plan{{Apply: func(plan.WriteContext) error {
		j.survey, j.cluster = nil, j.opts.Cluster
		return nil
	}}}
	return plan.Sequence(j.dialer.PlanHostKeys(), starts, lookAgain), nil
}

func (j *job) planKubeconfig() (plan.Plan, error) {
	if j.survey.access == nil {
		return nil, nil
	}
	merge, err := j.entry.Plan(j.survey.access)
	if merge.Plan != nil {
		j.adviseOn(merge)
	}
	return merge.Plan, err
}

func (j *job) adviseOn(merge kubeconfig.Merge) {
	if merge.Context != "" && !merge.Current {
		j.events.Say(report.Info, "kubectl stays with its current cluster; `kubectl config use-context %s` turns it to this one", merge.Context)
	}
}

func (j *job) planMarks(nodes []nodefile.Node) (changes plan.Plan) {
	for _, listed := range nodes {
		if node, m := j.living.node(listed.Name), j.marks[listed.Name]; node != nil && m.patchFor(node) != nil {
			changes = append(changes, change.One("Label the node "+listed.Name, report.Update, nodeRef(listed.Name), func(ctx plan.WriteContext) error {
				return m.putOn(ctx, j.living.Client, listed.Name)
			})...)
		}
	}
	return changes
}

// finish points the next attempt at the cluster that the changes have led to.
func (j *job) finish(changes plan.Plan) plan.Plan {
	if len(changes) == 0 {
		return nil
	}
	last := plan.Plan{{Apply: func(plan.WriteContext) error {
		if j.done = true; j.cluster.Blank != "" {
			j.cluster = j.living.config
		}
		return nil
	}}}
	return append(changes, last.After(changes)...)
}

// reportLostHosts comes last, since the rest of the cluster is better than none.
func (f *Fleet) reportLostHosts() plan.Plan {
	if f.survey == nil {
		return nil
	}
	return plan.Plan{{Apply: func(plan.WriteContext) error {
		left := f.survey.lost
		if f.survey.chosen == nil {
			left = slices.Concat(left, f.survey.hosts)
		}
		left = sets.Where(left, func(h *host) bool { return !f.wanted.isAsGitSays(f.survey.living.node(h.Name), f.marks[h.Name]) })
		if len(left) == 0 {
			return nil
		}
		return report.Errorf(report.NotReady, "not every node is as git says").
			WithDetails(sets.Map(left, func(h *host) string { return h.Name + ": " + cmp.Or(h.lost, errNoServer).Error() })...).
			WithHint("run the command again once it can be reached; or, if it is gone for good, take it out of %s", f.file())
	}}}.In(plan.Advice)
}

var errNoServer = errors.New("it needs a server that SSH can reach")
