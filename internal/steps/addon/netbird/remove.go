package netbird

import (
	"context"
	"regexp"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	netbirdapi "github.com/pilotlight-sh/pilotlight/internal/client/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Remove clears the account itself, so that it works with an operator that is down too.
func (netBird) Remove(ctx context.Context, r *addon.Removal) error {
	release, router := r.Object(flux.HelmRelease, ""), r.Object(kindRouter, "")
	if r.Settled = group; release != nil {
		r.Mention = addon.MentionOf(group)
	}
	if router == nil {
		return nil
	}
	n := networkOf(&tree.Object{Unstructured: router})
	if release == nil { // The operator is the user's own, and stays.
		r.Mention = regexp.MustCompile(`name: ` + regexp.QuoteMeta(n.Name) + `\n`)
	}
	if r.KeepAccount {
		r.Remarks = append(r.Remarks, "NetBird still has the zone "+n.Zone+", and the network, group and policy "+n.Name+": delete them in its dashboard")
		return nil
	}

	server, key := nested.Text(release, "spec", "values", "managementURL"), nested.Data(r.Object(flux.Secret, manifests.NetBirdSecret))[manifests.NetBirdSecretKey]
	if o, inGit := findOperator(r.Before()); inGit && o.namesServer {
		server = o.managementURL
		key, _ = o.storedKey()
	}
	r.Conceal(key)
	left, err := retire(ctx, server, key, n)
	if err != nil {
		return report.Errorf(report.Refused, "the cluster's network cannot be taken out of NetBird: %v", err).
			WithHint("%s; or leave the account as it is, with --keep-account", replaceKeyHint)
	}
	for _, doubt := range left.Doubtful {
		r.Remarks = append(r.Remarks, "NetBird keeps "+doubt)
	}
	r.Account = left.Removal
	return nil
}

func retire(ctx context.Context, server, key string, n network) (netbirdapi.Leftovers, error) {
	if key == "" || !isServerAddress(server) {
		return netbirdapi.Leftovers{}, report.Errorf(report.Refused, "git does not have the server's address and an API key")
	}
	account, err := netbirdapi.NewClient(server, key).Read(ctx)
	if err != nil {
		return netbirdapi.Leftovers{}, err
	}
	return account.Retire(ctx, n.inAccount())
}
