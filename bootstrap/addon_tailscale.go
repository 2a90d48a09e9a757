package bootstrap

import (
	"context"
	"errors"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/headscale"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
)

const (
	preAuthKeyLife = 365 * 24 * time.Hour
	// preAuthKeyMargin is the time left at which a key is replaced.
	preAuthKeyMargin = 30 * 24 * time.Hour
)

func (u *up) fitTailscale(ctx context.Context, e *addonEdit) error {
	if !e.present && e.values["hostname"] == "" {
		var err error
		if e.values["hostname"], err = addon.Label(u.shortName()); err != nil {
			return usage("the cluster's folder does not make a host name", "give one with --hostname")
		}
	}
	if err := u.chooseTailscaleKey(ctx, e); err != nil {
		return err
	}
	if e.changes("subnet") {
		u.say(report.Info, "approve the routes %s on the server; autoApprovers in its policy does so after a rebuild too", e.values["subnet"])
	}
	if e.present && (e.changes("login-server") || e.changes("user")) {
		e.after = u.planTailscaleLogin()
	} else if e.present && e.changes("tags") {
		u.say(report.Info, "the tags count from the router's next login; a router that is logged in gets them in the admin console")
	}
	return addon.CheckLogin(e.values["auth-key"], e.values["tags"], e.values["login-server"])
}

func (u *up) chooseTailscaleKey(ctx context.Context, e *addonEdit) error {
	switch key := e.given["auth-key"]; {
	case key != "" && e.given["headscale-api-key"] != "":
		return usage("both a pre-auth key and an API key of Headscale are given", "leave one out; TS_AUTHKEY and PILOTLIGHT_HEADSCALE_API_KEY count too")
	case e.given["headscale-api-key"] != "":
		return u.ensurePreAuthKey(ctx, e)
	case key == "" && (e.values["auth-key"] == "" || e.changes("login-server") || e.changes("user")):
		return usage("tailscale needs a pre-auth key for this server and user, or an OAuth client secret",
			"give one with --auth-key-file, or have Headscale create a key with --login-server, --user and --headscale-api-key-file")
	case e.changes("auth-key"):
		if e.values["expires"] = ""; !addon.IsOAuthSecret(key) {
			u.say(report.Info, "a rebuild logs in with this key again, so it has to be reusable and not expired by then; an OAuth client secret of Tailscale does not expire")
		}
	default:
		if expires, err := time.Parse(time.DateOnly, e.values["expires"]); err == nil && time.Until(expires) < preAuthKeyMargin {
			u.warn("a new subnet router cannot log in with the pre-auth key in git from "+e.values["expires"]+" on",
				"replace it with `pilotlight add tailscale --headscale-api-key-file FILE`")
		}
	}
	return nil
}

// ensurePreAuthKey keeps git's key while Headscale says that it will last. Else
// the guards judge a commit with a placeholder, the plan creates a key once they
// have passed, and the next attempt commits that.
func (u *up) ensurePreAuthKey(ctx context.Context, e *addonEdit) error {
	client := headscale.Client{URL: e.values["login-server"], APIKey: e.given["headscale-api-key"]}
	user, err := client.User(ctx, e.values["user"])
	if err != nil {
		return err
	}
	now := time.Now()
	if lasts, err := client.Lasts(ctx, user, e.values["auth-key"], now.Add(preAuthKeyMargin)); err != nil || lasts {
		return err
	}
	u.draft.Because("Keep a new pre-auth key from Headscale, encrypted")
	key := e.order.Key
	if e.commitsOrderedKey = key.Key != ""; !e.commitsOrderedKey {
		key = headscale.Key{Key: "not-created-yet", Expiration: now.Add(preAuthKeyLife).UTC().Truncate(24 * time.Hour)}
		create := e.order.Plan(client, user, key.Expiration)
		create.Outdates = keyCreatedError{}
		e.before = plan.Plan{create}
	} else {
		u.conceal(key.Key)
	}
	e.values["auth-key"], e.values["expires"] = key.Key, key.Expiration.UTC().Format(time.DateOnly)
	return nil
}

// keyCreatedError is the errStale of a plan whose commit has a placeholder for the key.
type keyCreatedError struct{}

func (keyCreatedError) Error() string { return "the commit can now hold the new key" }
func (keyCreatedError) Unwrap() error { return errStale }

// planTailscaleLogin ends the router's login once Flux has applied the commit,
// since it reads its server and its key only while it has none.
func (u *up) planTailscaleLogin() plan.Plan {
	state := addonObject(u.draft.Tree(), tailscale, kindSecret, "tailscale-state")
	if state == nil {
		return nil
	}
	return plan.Plan{{
		Title:  "Have the subnet router log in anew",
		Writes: []Change{{Verb: report.Update, Ref: state.Ref(), Diff: "-the present login\n"}},
		Apply: func(ctx context.Context) error {
			options := u.readyOptions(ready.Flux)
			options.Also = []report.Ref{state.Owner.Ref}
			if err := u.waitMidway(ctx, options); err != nil {
				return err
			}
			if err := u.cluster.MergePatch(ctx, "v1", state.Ref(), map[string]any{"data": nil}); err != nil {
				return err
			}
			pods, err := u.cluster.List(ctx, "v1", "Pod", state.GetNamespace())
			for _, pod := range pointersTo(pods) {
				if pod.GetLabels()[appNameLabel] == tailscale {
					err = errors.Join(err, u.cluster.Delete(ctx, "v1", kube.RefOf(pod)))
				}
			}
			return err
		},
	}}
}
