package bootstrap

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/addon"
	"github.com/pilotlight-sh/pilotlight/internal/headscale"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	preAuthKeyLife = 365 * 24 * time.Hour
	// preAuthKeyMargin is the time left at which a key is replaced.
	preAuthKeyMargin = 30 * 24 * time.Hour

	renewPreAuthKey = "`pilotlight add tailscale --update --auth-key-file FILE` replaces it; with Headscale, so does `pilotlight add tailscale --headscale-api-key-file FILE`"
)

func (u *up) fitTailscale(ctx context.Context, e *addonEdit) error {
	if !e.present && e.values["hostname"] == "" {
		var err error
		if e.values["hostname"], err = addon.Label(u.shortName()); err != nil {
			return usage("the cluster's folder does not make a host name", "give one with --hostname")
		}
	}
	var err error
	switch key := e.given["auth-key"]; {
	case key != "" && e.given["headscale-api-key"] != "":
		return usage("both a pre-auth key and an API key of Headscale are given", "leave one out; TS_AUTHKEY and PILOTLIGHT_HEADSCALE_API_KEY count too")
	case strings.HasPrefix(key, "hskey-api-"), strings.HasPrefix(key, "tskey-api-"):
		return usage("--auth-key-file holds an API key, which logs in no node", "give a pre-auth key; an API key of Headscale goes in --headscale-api-key-file")
	case e.given["headscale-api-key"] != "":
		err = u.ensurePreAuthKey(ctx, e)
	case key == "" && (e.values["auth-key"] == "" || e.changes("login-server") || e.changes("user")):
		return usage("tailscale needs a pre-auth key for this server and user",
			"give a reusable one with --auth-key-file, or have Headscale create one with --login-server, --user and --headscale-api-key-file")
	case e.changes("auth-key"):
		e.values["expires"] = ""
		u.say(report.Info, "a rebuild logs in with this key again, so it has to be reusable and not expired by then")
	default:
		err = u.adviseTailscale(ctx)
	}
	if err == nil && e.present && (e.changes("login-server") || e.changes("user")) {
		u.warn("the running router keeps its present login", "to log in anew, delete the Secret tailscale-state and then the pod, in the namespace tailscale")
	}
	if err == nil && e.changes("subnet") {
		u.say(report.Info, "approve the routes %s on the server; autoApprovers in its policy does so after a rebuild too", e.values["subnet"])
	}
	return err
}

// ensurePreAuthKey keeps git's key while Headscale says that it will last, and else creates one.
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
	expires := now.Add(preAuthKeyLife).UTC().Truncate(24 * time.Hour)
	u.draft.Because("Keep a new pre-auth key from Headscale, encrypted")
	e.values["expires"] = expires.Format(time.DateOnly)
	if u.opts.DryRun {
		u.say(report.Info, "a pre-auth key would be created for the user %s", e.values["user"])
		e.values["auth-key"] = "not-created-in-a-dry-run"
		return nil
	}
	if e.createdKey == "" {
		// A key that could not be committed would be left lying on the server.
		_, keyErr := u.ownKey()
		if err := errors.Join(keyErr, u.repo.CheckWrite(ctx)); err != nil {
			return err
		}
		if e.createdKey, err = client.CreateKey(ctx, user, expires); err != nil {
			return err
		}
		u.conceal(e.createdKey)
		u.say(report.Info, "created a reusable pre-auth key for the user %s, which lasts until %s", e.values["user"], e.values["expires"])
	}
	e.values["auth-key"] = e.createdKey
	return nil
}

// adviseTailscale says how to get a working key, where the router may lack one.
// It never stops a rebuild.
func (u *up) adviseTailscale(ctx context.Context) error {
	key := addonObject(u.draft.Tree(), tailscale, kindSecret, "tailscale-auth")
	if key == nil || key.Sealed {
		return nil
	}
	if expires, err := time.Parse(time.DateOnly, valuesOf(key.Unstructured)["expires"]); err == nil {
		if time.Until(expires) < preAuthKeyMargin {
			u.warn("a new subnet router cannot log in with the pre-auth key in git from "+expires.Format(time.DateOnly)+" on", renewPreAuthKey)
		}
		return nil
	}
	state, err := u.cluster.Secret(ctx, key.GetNamespace(), "tailscale-state")
	if err == nil && state == nil {
		u.warn("the subnet router logs in anew, which fails if the pre-auth key in git has expired or was for one use", renewPreAuthKey)
	}
	return err
}
