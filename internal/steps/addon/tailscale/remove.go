package tailscale

import (
	"context"
	"encoding/json"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/headscale"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Remove takes the router out of a Headscale account.
func (r *router) Remove(ctx context.Context, removal *addon.Removal) error {
	deployment, auth := removal.Object(flux.Deployment, name), nested.Data(removal.Object(flux.Secret, authSecret))
	if deployment == nil {
		return nil
	}
	read := func(name string) string {
		option, _ := sets.Find(r.Recipe().Options, func(o manifests.Option) bool { return o.Name == name })
		return addon.Read(option, deployment.Object)
	}
	server, leaving := read("login-server"), headscale.Router{Hostname: read("hostname"), Key: auth["TS_AUTHKEY"], User: auth["user"]}
	removal.Conceal(leaving.Key)

	switch {
	case removal.KeepAccount || server == "" || removal.AccountKey == "" && leaving.User == "":
		removal.Remarks = append(removal.Remarks, "the tailnet still has the machine "+leaving.Hostname+" and its key: delete them on its server")
		return nil
	case removal.AccountKey == "":
		return report.Errorf(report.Usage, "the pre-auth key that pilotlight created at %s would stay valid", server).
			WithHint("give an API key with --headscale-api-key-file, or leave the key and the node there with --keep-account")
	}

	state, err := removal.Cluster.Get(ctx, "v1", report.SecretRef(deployment.GetNamespace(), stateSecret))
	if err != nil {
		return err
	}
	_ = json.Unmarshal(nested.Bytes(state)["device_ips"], &leaving.Addresses) // A router that never logged in has none.
	removal.Account, err = headscale.Client{URL: server, APIKey: removal.AccountKey}.Retire(ctx, leaving)
	return err
}
