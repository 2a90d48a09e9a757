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
