package bootstrap

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// netBirdGlance is all that a silent server may cost a run that asks nothing
	// of it. netBirdPatience is for a new key or setting, or a rebuild.
	netBirdGlance   = 2 * time.Second
	netBirdPatience = 6 * time.Second

	expiryNotice = 30 * 24 * time.Hour
	// netBirdWakeAnnotation gets a new value to make the operator look at an object.
	netBirdWakeAnnotation = "pilotlight.sh/woken-at"
	replaceNetBirdBy      = "create a new token and run `pilotlight up --update --netbird-api-key-file FILE`"
)

// planNetBirdAccount tries the key, and plans the writes to the account. What
// this run brings is refused if it is wrong. What git already said is only
// warned of, as is a server that is down: neither may stop a rebuild.
func (u *up) planNetBirdAccount(ctx context.Context, release netBirdRelease, key string, newKey bool) (plan.Plan, error) {
	if !u.netBirdSettled {
		return nil, nil
	}
	_, valuesErr := u.draft.Tree().Values(release.Object)
	if valuesErr != nil || !isServerAddress(release.managementURL) || !release.namesServer && u.opts.NetBird.ManagementURL == "" {
		u.say(report.Info, "the NetBird API key is not tried, since neither git nor --netbird-management-url says which server it is for")
		u.leaveNetBirdAccount("its server is not known", "name it with --netbird-management-url")
		return nil, nil //nolint:nilerr // The rules of `check` report values that are missing.
	}
	network, hasNetwork := findNetBirdNetwork(u.draft.Tree())
	old, _ := findNetBirdNetwork(u.draft.Before())
	newSettings := network.Zone != old.Zone || !slices.Equal(network.AllowGroups, old.AllowGroups)
	asked := newSettings || hasNetwork && u.opts.NetBird.Prune
	// A group that is taken out of git must not keep its access behind a warning.
	insisted := newSettings && len(old.AllowGroups) > 0 || hasNetwork && u.opts.NetBird.Prune
	excuse := func(err error, brought bool) error {
		if insisted {
			return err
		}
		return u.excuseNetBird(err, brought, hasNetwork)
	}

	limit := netBirdGlance
	if newKey || asked || hasNetwork && !u.live.running() {
		limit = netBirdPatience
	}
	client := netbird.NewClient(release.managementURL, key)
	if err := u.verifyNetBirdKey(ctx, client, limit); err != nil {
		return nil, excuse(err, newKey)
	}
	if !hasNetwork || newSettings && u.opts.NoCommit {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*limit)
	defer cancel()
	changes, err := u.planNetBirdNetwork(ctx, client, network, old.Zone)
	if !asked {
		changes.Excused(func(err error) {
			u.warn("the changes to the NetBird account were cut short: "+err.Error(), "run this again to finish them")
		})
	}
	if u.netBirdOpen = err == nil; err != nil {
		err = excuse(err, asked)
	}
	return changes, err
}

func (u *up) verifyNetBirdKey(ctx context.Context, client *netbird.Client, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	expires, err := client.Verify(ctx)
	switch notice := "the NetBird API key expires on " + expires.Format(time.DateOnly); {
	case expires.IsZero():
	case time.Until(expires) < expiryNotice:
		u.warn(notice, replaceNetBirdBy)
	default:
		u.say(report.Info, "%s", notice)
	}
	return err
}

// excuseNetBird turns a fault into warnings, unless it lies in what this run brings.
func (u *up) excuseNetBird(err error, brought, hasNetwork bool) error {
	switch silent := errors.Is(err, netbird.ErrNoAnswer); {
	case silent && hasNetwork:
		u.warn(err.Error(), "the zone, the policy and any leftovers are left as they are; run this again once the server answers")
	case silent:
		u.warn(err.Error(), "the API key is used untested")
	case brought:
		return err
	case errors.Is(err, netbird.ErrRejected):
		u.warn(err.Error()+"; that is the key in git, and the private network stays down without a new one", replaceNetBirdBy)
	default:
		for _, problem := range report.Split(err) {
			u.warn(problem.Error(), problem.Hint)
		}
	}
	return nil
}

// leaveNetBirdAccount says why options that concern the account do nothing there.
func (u *up) leaveNetBirdAccount(reason, hint string) {
	if given := u.opts.NetBird; u.netBirdSettled && (given.Zone != "" || len(given.AllowGroups) > 0 || given.Prune) {
		u.warn("the NetBird account is left as it is, since "+reason, hint)
	}
}

func (u *up) planNetBirdNetwork(ctx context.Context, client *netbird.Client, network netBirdNetwork, oldZone string) (plan.Plan, error) {
	account, err := client.Read(ctx)
	if err == nil && network.Zone != oldZone {
		err = account.GuardZone(network.inAccount(), oldZone != "")
	}
	if err != nil {
		return nil, err
	}
	router, routerErr := u.cluster.Get(ctx, netBirdAPI, kube.RefOf(network.router.Unstructured))
	resources, resourcesErr := u.cluster.List(ctx, netBirdAPI, kindNetworkResource, "")
	if err := errors.Join(routerErr, resourcesErr); err != nil {
		return nil, err
	}
	var access plan.Plan
	var accessErr error
	if len(network.AllowGroups) > 0 {
		access, accessErr = account.PlanAccess(network.inAccount())
	}
	pruning, err := u.planNetBirdPruning(ctx, account, network, netBirdInUse(router, resources))
	changes := slices.Concat(access, pruning)
	if len(changes) > 0 && router != nil {
		changes = plan.Sequence(changes, planNetBirdWake(u.cluster, append(pointersTo(resources), router)))
	}
	return changes, errors.Join(accessErr, err)
}

// planNetBirdPruning removes what is provably left from before a rebuild.
func (u *up) planNetBirdPruning(ctx context.Context, account *netbird.Account, network netBirdNetwork, inUse netbird.InUse) (plan.Plan, error) {
	left, err := account.Leftovers(ctx, network.inAccount(), inUse)
	if err != nil {
		return nil, err
	}
	for _, doubt := range left.Doubtful {
		u.warn("NetBird has "+doubt+", so pilotlight will not delete it", "if it is of no more use, delete it in NetBird's dashboard")
	}
	if len(left.Connected) > 0 {
		alive := report.Errorf(report.Refused, "another cluster still runs this one's NetBird network %s: its peer %s is connected", network.Name, strings.Join(left.Connected, ", ")).
			WithHint("turn the old cluster off, wait until NetBird shows the peer as offline, and run this again to remove what it left")
		if u.opts.NetBird.Prune {
			return nil, alive
		}
		u.warn(alive.Error(), alive.Hint)
	}
	if len(left.Removal) == 0 || netbird.HasMark(network.Name, u.path, repositoryName(u.url), repositoryName(u.sourceURL())) {
		return left.Removal, nil
	}
	var names []string
	for _, write := range left.Removal.Writes() {
		names = append(names, strings.TrimPrefix(write.String(), "NetBird"))
	}
	u.warn("NetBird has objects that may be left from before a rebuild: "+strings.Join(names, ", "),
		"the name "+network.Name+" does not prove that they are this cluster's, so delete them yourself, in NetBird's dashboard")
	return nil, nil
}

// planNetBirdWake has the operator try its objects again at once. After failures
// in the account it would otherwise pause for up to 1,000 seconds.
func planNetBirdWake(cluster *kube.Client, objects []*unstructured.Unstructured) (wakes plan.Plan) {
	for _, object := range objects {
		ref := kube.RefOf(object)
		wakes = append(wakes, &plan.Change{
			Title:  "Wake the NetBird operator for " + ref.String(),
			Writes: []Change{{Verb: report.Update, Ref: ref}},
			Apply: func(ctx context.Context) error {
				annotations := map[string]string{netBirdWakeAnnotation: time.Now().Format(time.RFC3339Nano)}
				return cluster.MergePatch(ctx, netBirdAPI, ref, map[string]any{"metadata": map[string]any{"annotations": annotations}})
			},
		})
	}
	return wakes
}

func netBirdInUse(router *unstructured.Unstructured, resources []unstructured.Unstructured) netbird.InUse {
	inUse := netbird.InUse{Router: router != nil, NetworkID: text(router, "status", "networkID")}
	for _, resource := range resources {
		inUse.RecordIDs = append(inUse.RecordIDs, text(&resource, "status", "dnsRecordID"))
	}
	return inUse
}
