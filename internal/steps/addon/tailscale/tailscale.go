// Package tailscale is the add-on that runs a subnet router for Tailscale or Headscale.
package tailscale

import (
	"context"
	"embed"
	"errors"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/headscale"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/wait"
)

const (
	name        = "tailscale"
	authSecret  = "tailscale-auth"
	stateSecret = "tailscale-state"

	preAuthKeyLife = 365 * 24 * time.Hour
)

//go:embed addon.yaml app
var files embed.FS

type router struct {
	addon.Templates
	// order outlasts the attempts of a command, so that Headscale makes one key.
	order headscale.Order
	// commitsOrderedKey is set by an attempt whose commit has the ordered key, and says whether it was pushed.
	commitsOrderedKey func() bool
}

// New gives the add-on, for one command.
func New() addon.Addon { return &router{Templates: addon.Load(name, files)} }

func (r *router) Define(ctx context.Context, e *addon.Edit) error {
	if key, given := e.Given["auth-key"]; given {
		e.Given["auth-key"] = withOAuthSettings(key)
	}
	return e.FromTemplates(ctx, r.fit)
}

func (r *router) fit(ctx context.Context, e *addon.Edit) (err error) {
	if !e.Present && e.Values["hostname"] == "" {
		if e.Values["hostname"], err = addon.Label(e.ClusterName()); err != nil {
			return report.BadUsage("the cluster's folder does not make a host name", "give one with --hostname")
		}
	}
	if err := r.chooseKey(ctx, e); err != nil {
		return err
	}
	if e.Differs("subnet") {
		e.Say(report.Info, "approve the routes %s on the server; autoApprovers in its policy does so after a rebuild too", e.Values["subnet"])
	}
	if e.Present && (e.Differs("login-server") || e.Differs("user")) {
		e.Changes = append(e.Changes, planNewLogin(e.Snapshot)...)
	} else if e.Present && e.Differs("tags") {
		e.Say(report.Info, "the tags count from the router's next login; a router that is logged in gets them in the admin console")
	}
	return checkLogin(e.Values["auth-key"], e.Values["tags"], e.Values["login-server"])
}

func (r *router) chooseKey(ctx context.Context, e *addon.Edit) error {
	switch key := e.Given["auth-key"]; {
	case key != "" && e.Given["headscale-api-key"] != "":
		return report.BadUsage("both a pre-auth key and an API key of Headscale are given", "leave one out; TS_AUTHKEY and PILOTLIGHT_HEADSCALE_API_KEY count too")
	case e.Given["headscale-api-key"] != "":
		return r.ensurePreAuthKey(ctx, e)
	case key == "" && (e.Values["auth-key"] == "" || e.Differs("login-server") || e.Differs("user")):
		return report.BadUsage("tailscale needs a pre-auth key for this server and user, or an OAuth client secret",
			"give one with --auth-key-file, or have Headscale create a key with --login-server, --user and --headscale-api-key-file")
	case e.Differs("auth-key"):
		if e.Values["expires"] = ""; !isOAuthSecret(key) {
			e.Say(report.Info, "a rebuild logs in with this key again, so it has to be reusable and not expired by then; an OAuth client secret of Tailscale does not expire")
		}
	default:
		if expiry := keyExpiry(e.Values["expires"]); expiry.IsNear(time.Now()) {
			e.Warn(expiry.Describe(time.Now()), expiry.Hint)
		}
	}
	return nil
}

func (*router) Expiries(_ context.Context, s *pipeline.Snapshot) []report.Expiry {
	if secret := addon.Object(s.Tree(), name, flux.Secret, authSecret); secret != nil {
		return []report.Expiry{keyExpiry(nested.Data(secret.Unstructured)["expires"])}
	}
	return nil
}

func keyExpiry(date string) report.Expiry {
	expires, _ := time.Parse(time.DateOnly, date) // Only a key that pilotlight made has a date.
	return report.Expiry{
		What: "the pre-auth key that a rebuilt subnet router logs in with", At: expires,
		Hint: "replace it with `pilotlight add tailscale --headscale-api-key-file FILE`",
	}
}

// ensurePreAuthKey keeps git's key while Headscale says that it will last. Else
// the guards judge a commit with a placeholder, the plan creates a key once they
// have passed, and the next attempt commits that.
func (r *router) ensurePreAuthKey(ctx context.Context, e *addon.Edit) error {
	r.commitsOrderedKey = nil
	api := headscale.Client{URL: e.Values["login-server"], APIKey: e.Given["headscale-api-key"]}
	user, err := api.User(ctx, e.Values["user"])
	if err != nil {
		return err
	}
	now := time.Now()
	if lasts, err := api.Lasts(ctx, user, e.Values["auth-key"], now.Add(report.ExpiryNotice)); err != nil || lasts {
		return err
	}

	e.Draft.Because("Keep a new pre-auth key from Headscale, encrypted")
	key := r.order.Key
	if key.Key == "" {
		key = headscale.Key{Key: "not-created-yet", Expiration: now.Add(preAuthKeyLife).UTC().Truncate(24 * time.Hour)}
		create := plan.Plan{r.order.Plan(api, user, key.Expiration)}
		create[0].Cleanup = r.withdrawUnusedKey
		if !e.DryRun {
			create.In(plan.Clearing)
		}
		e.Changes = append(e.Changes, create...)
	} else {
		e.Conceal(key.Key)
		r.commitsOrderedKey = func() bool {
			return slices.ContainsFunc(e.Written(), func(write report.Change) bool { return write.Kind == report.KindCommit })
		}
	}
	e.Values["auth-key"], e.Values["expires"] = key.Key, key.Expiration.UTC().Format(time.DateOnly)
	return nil
}

// withdrawUnusedKey leaves no key lying on the server that has not reached git.
func (r *router) withdrawUnusedKey(ctx plan.WriteContext) ([]report.Change, error) {
	if r.commitsOrderedKey != nil && r.commitsOrderedKey() {
		return nil, nil
	}
	return r.order.Withdraw(ctx)
}

// planNewLogin ends the router's login once Flux has applied the commit, since
// it reads its server and its key only while it has none.
func planNewLogin(s *pipeline.Snapshot) plan.Plan {
	state := addon.Object(s.Tree(), name, flux.Secret, stateSecret)
	if state == nil {
		return nil
	}
	return plan.Plan{{
		Title:  "Have the subnet router log in anew",
		Writes: []report.Change{{Verb: report.Update, Ref: state.Ref(), Diff: "-the present login\n"}},
		Apply: func(ctx plan.WriteContext) error {
			options := wait.Options(s, ready.Flux)
			options.Also = []report.Ref{state.Owner.Ref}
			if err := wait.Midway(ctx, s, options); err != nil {
				return err
			}
			if err := s.Cluster.MergePatch(ctx, "v1", state.Ref(), map[string]any{"data": nil}); err != nil {
				return err
			}
			pods, err := s.Cluster.List(ctx, "v1", "Pod", state.GetNamespace())
			for _, pod := range pods {
				if pod.GetLabels()[flux.NameLabel] == name {
					err = errors.Join(err, s.Cluster.Delete(ctx, "v1", kube.RefOf(pod)))
				}
			}
			return err
		},
	}}.In(plan.AfterPush)
}
