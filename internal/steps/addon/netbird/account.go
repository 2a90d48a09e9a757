package netbird

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	netbirdapi "github.com/pilotlight-sh/pilotlight/internal/client/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// briefWait is all that a silent server may cost a run that asks nothing of
	// it. longWait is for a new key or setting, or a rebuild.
	briefWait = 2 * time.Second
	longWait  = 6 * time.Second

	replaceKeyHint = "create a new token and run `pilotlight up --update --netbird-api-key-file FILE`"
)

// planAccount tries the key, and plans the writes to the account. What this run
// brings is refused if it is wrong. What git already said is only warned of, as
// is a server that is down: neither may stop a rebuild.
func (w Wanted) planAccount(ctx context.Context, s *pipeline.Snapshot, o operator, key string, newKey bool) (plan.Plan, error) {
	_, valuesErr := s.Tree().Values(o.Object)
	if valuesErr != nil || !isServerAddress(o.managementURL) || !o.namesServer && w.ManagementURL == "" {
		s.Say(report.Info, "the NetBird API key is not tried, since neither git nor --netbird-management-url says which server it is for")
		w.warnAccountIsLeft(s, "its server is not known", "name it with --netbird-management-url")
		return nil, nil //nolint:nilerr // The rules of `check` report values that are missing.
	}
	present, hasNetwork := findNetwork(s.Tree())
	old, _ := findNetwork(s.Before())
	newSettings := present.Zone != old.Zone || !slices.Equal(present.AllowGroups, old.AllowGroups)
	asked := newSettings || hasNetwork && w.Prune
	// A group that is taken out of git must not keep its access behind a warning.
	insisted := newSettings && len(old.AllowGroups) > 0 || hasNetwork && w.Prune
	tolerate := func(err error, brought bool) error {
		if insisted {
			return err
		}
		return errorAsWarning(s.Sink, err, brought, hasNetwork)
	}

	limit := briefWait
	if newKey || asked || hasNetwork && !s.Live.Running() {
		limit = longWait
	}
	api := netbirdapi.NewClient(o.managementURL, key)
	if err := verifyKey(ctx, s.Sink, api, limit); err != nil {
		return nil, tolerate(err, newKey)
	}
	if !hasNetwork || newSettings && s.NoCommit {
		return nil, nil
	}

	ctx, cancel := context.WithTimeout(ctx, 2*limit)
	defer cancel()
	changes, err := w.planNetwork(ctx, s, api, present, old.Zone)
	if !asked {
		changes.Excused(func(err error) {
			s.Warn("the changes to the NetBird account were cut short: "+err.Error(), "run this again to finish them")
		})
	}
	if err != nil {
		return changes, tolerate(err, asked)
	}
	return append(changes, planAdvice(s, present)...), nil
}

func verifyKey(ctx context.Context, events report.Sink, api *netbirdapi.Client, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	expires, err := api.Verify(ctx)
	switch notice := "the NetBird API key expires on " + expires.Format(time.DateOnly); {
	case expires.IsZero():
	case time.Until(expires) < report.ExpiryNotice:
		events.Warn(notice, replaceKeyHint)
	default:
		events.Say(report.Info, "%s", notice)
	}
	return err
}

// Expiries asks the server that git names when git's key ends.
func (netBird) Expiries(ctx context.Context, s *pipeline.Snapshot) []report.Expiry {
	o, _ := findOperator(s.Tree())
	key, readable := o.storedKey()
	if !readable || !o.namesServer || !isServerAddress(o.managementURL) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	expires, err := netbirdapi.NewClient(o.managementURL, key).Verify(ctx)
	if errors.Is(err, netbirdapi.ErrRejected) {
		return []report.Expiry{{What: "the NetBird API key", Rejected: true, Hint: replaceKeyHint}}
	}
	return []report.Expiry{{What: "the NetBird API key", At: expires, Hint: replaceKeyHint}}
}

// errorAsWarning returns the error only if the fault lies in what this run has brought.
func errorAsWarning(events report.Sink, err error, brought, hasNetwork bool) error {
	switch silent := errors.Is(err, netbirdapi.ErrNoAnswer); {
	case silent && hasNetwork:
		events.Warn(err.Error(), "the zone, the policy and any leftovers are left as they are; run this again once the server answers")
	case silent:
		events.Warn(err.Error(), "the API key is used untested")
	case brought:
		return err
	case errors.Is(err, netbirdapi.ErrRejected):
		events.Warn(err.Error()+"; that is the key in git, and the private network stays down without a new one", replaceKeyHint)
	default:
		for _, problem := range report.Split(err) {
			events.Warn(problem.Error(), problem.Hint)
		}
	}
	return nil
}

// warnAccountIsLeft says why options that concern the account do nothing there.
func (w Wanted) warnAccountIsLeft(s *pipeline.Snapshot, reason, hint string) {
	if w.Zone != "" || len(w.AllowGroups) > 0 || w.Prune {
		s.Warn("the NetBird account is left as it is, since "+reason, hint)
	}
}

// planAdvice gives something to try from a laptop, if git publishes the API.
func planAdvice(s *pipeline.Snapshot, n network) plan.Plan {
	if findResource(s.Tree(), apiServer) == nil {
		return nil
	}
	return plan.Plan{{Apply: func(plan.WriteContext) error {
		// The API server's certificate has the name kubernetes, but not the zone.
		s.Say(report.Info, "once the routing peer is connected, try from a NetBird peer: `kubectl --server https://%s --tls-server-name kubernetes get nodes`",
			netbirdapi.APIHost(n.Zone))
		return nil
	}}}.In(plan.Advice)
}

// wakeAnnotation gets a new value to make the operator look at an object.
const wakeAnnotation = "pilotlight.sh/woken-at"

// planNetwork gives the account the network's zone and policy, and rids it of an earlier cluster's leftovers.
func (w Wanted) planNetwork(ctx context.Context, s *pipeline.Snapshot, api *netbirdapi.Client, n network, oldZone string) (plan.Plan, error) {
	account, err := api.Read(ctx)
	if err == nil && n.Zone != oldZone {
		err = account.GuardZone(n.inAccount(), oldZone != "")
	}
	if err != nil {
		return nil, err
	}
	router, routerErr := s.Cluster.Get(ctx, apiVersion, n.router.Ref())
	resources, resourcesErr := s.Cluster.List(ctx, apiVersion, kindResource, "")
	if err := errors.Join(routerErr, resourcesErr); err != nil {
		return nil, err
	}
	inUse := netbirdapi.InUse{Router: router != nil, NetworkID: nested.Text(router, "status", "networkID")}
	for _, resource := range resources {
		inUse.RecordIDs = append(inUse.RecordIDs, nested.Text(resource, "status", "dnsRecordID"))
	}

	var access plan.Plan
	var accessErr error
	if len(n.AllowGroups) > 0 {
		access, accessErr = account.PlanAccess(n.inAccount())
	}
	pruning, err := w.planPruning(ctx, s, account, n, inUse)
	changes := slices.Concat(access, pruning)
	if len(changes) > 0 && router != nil {
		changes = plan.Sequence(changes, planWaking(s.Cluster, append(resources, router)))
	}
	return changes, errors.Join(accessErr, err)
}

// planPruning removes what is provably left from before a rebuild.
func (w Wanted) planPruning(ctx context.Context, s *pipeline.Snapshot, account *netbirdapi.Account, n network, inUse netbirdapi.InUse) (plan.Plan, error) {
	left, err := account.Leftovers(ctx, n.inAccount(), inUse)
	if err != nil {
		return nil, err
	}
	for _, doubt := range left.Doubtful {
		s.Warn("NetBird has "+doubt+", so pilotlight will not delete it", "if it is of no more use, delete it in NetBird's dashboard")
	}
	if len(left.Connected) > 0 {
		alive := report.Errorf(report.Refused, "another cluster still runs this one's NetBird network %s: its peer %s is connected", n.Name, strings.Join(left.Connected, ", ")).
			WithHint("turn the old cluster off, wait until NetBird shows the peer as offline, and run this again to remove what it left")
		if w.Prune {
			return nil, alive
		}
		s.Warn(alive.Error(), alive.Hint)
	}
	if len(left.Removal) == 0 || netbirdapi.HasMark(n.Name, s.Path, repositoryName(s.URL), repositoryName(s.SourceURL())) {
		return left.Removal, nil
	}

	var names []string
	for _, write := range left.Removal.Writes() {
		names = append(names, strings.TrimPrefix(write.String(), "NetBird"))
	}
	s.Warn("NetBird has objects that may be left from before a rebuild: "+strings.Join(names, ", "),
		"the name "+n.Name+" does not prove that they are this cluster's, so delete them yourself, in NetBird's dashboard")
	return nil, nil
}

// planWaking has the operator try its objects again at once. After failures in
// the account it would otherwise pause for up to 1,000 seconds.
func planWaking(cluster *kube.Client, objects []*unstructured.Unstructured) (changes plan.Plan) {
	patch := kube.Annotations(map[string]string{wakeAnnotation: time.Now().Format(time.RFC3339Nano)})
	for _, object := range objects {
		changes = append(changes, change.Patch(cluster, "Wake the NetBird operator for "+kube.RefOf(object).String(), object, patch)...)
	}
	return changes
}
