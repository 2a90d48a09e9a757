// Package alerts is the add-on that has Flux send its own notifications of failures.
package alerts

import (
	"context"
	"embed"
	"errors"
	"net/url"
	"regexp"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/repo/lockdown"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
)

const name = "alerts"

//go:embed addon.yaml app
var files embed.FS

type alerts struct {
	addon.Templates
	// tried outlasts the attempts of a command, so that one test message is sent.
	tried bool
}

// New gives the add-on, for one command.
func New() addon.Addon { return &alerts{Templates: addon.Load(name, files)} }

func (a *alerts) Define(ctx context.Context, e *addon.Edit) error {
	if err := e.FromTemplates(ctx, a.fit); err != nil || e.Role == addon.Unasked {
		return err
	}
	return watchAll(e)
}

func (a *alerts) fit(_ context.Context, e *addon.Edit) error {
	e.Fact("cluster", e.ClusterName())
	if err := checkDestination(e); err != nil {
		return err
	}
	if !a.tried && (e.Differs("to") || e.Differs("address") || e.Differs("bot-token") || e.Differs("chat")) {
		e.Changes = append(e.Changes, a.planTrial(e)...)
	}
	return nil
}

var botToken = regexp.MustCompile(`^\d+:[\w-]+$`)

// checkDestination also drops what belonged to the service that was used before.
func checkDestination(e *addon.Edit) error {
	service := e.Values["to"]
	if e.Differs("to") {
		for _, option := range []string{"address", "bot-token", "chat"} {
			e.Values[option] = e.Given[option]
		}
	}
	address, token, chat := e.Values["address"], e.Values["bot-token"], e.Values["chat"]
	parsed, err := url.Parse(address)
	switch telegram := service == "telegram"; {
	case telegram && (address != "" || token == "" || chat == ""):
		return report.BadUsage("Telegram needs a bot's token and a chat, and no address", "give --bot-token-file and --chat")
	case telegram && !botToken.MatchString(token):
		return report.BadUsage("--bot-token-file does not hold a bot's token", "copy it from BotFather; it is a number, a colon and some letters")
	case telegram:
		return nil
	case token != "" || chat != "":
		return report.BadUsage("--bot-token-file and --chat are for Telegram, not for "+service, "leave them out, and give --address-file")
	case address == "":
		return report.BadUsage(service+" needs an address", "put the URL of the topic or the webhook in a file, and give that with --address-file")
	case err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http":
		return report.BadUsage("--address-file does not hold a URL", "put the whole address in it, such as https://ntfy.sh/TOPIC")
	}
	return nil
}

// watchAll extends the Alert to the namespaces that hold Flux's objects.
func watchAll(e *addon.Edit) (err error) {
	alert, unwatched := check.Unwatched(e.Tree())
	if len(unwatched) > 0 && lockdown.Of(e.Tree(), "notification-controller").NoCrossNamespaceRefs {
		e.Warn("Flux's tenant lockdown keeps the alerts to the namespace "+alert.GetNamespace(), "give each tenant an Alert of its own")
		return nil
	}
	type source struct {
		Kind      string `yaml:"kind"`
		Name      string `yaml:"name"`
		Namespace string `yaml:"namespace"`
	}
	for _, each := range sets.Union(sets.Map(unwatched, func(o *tree.Object) source { return source{o.GetKind(), "*", o.GetNamespace()} })) {
		err = errors.Join(err, e.Draft.Append(alert, []string{"spec", "eventSources"}, each))
	}
	return err
}
