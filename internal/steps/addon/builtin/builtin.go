// Package builtin lists the add-ons that pilotlight ships.
package builtin

import (
	"slices"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/alerts"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/backup"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/certmanager"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/ingress"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/tailscale"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// All gives the add-ons for one command, sorted by name.
func All(netBird netbird.Wanted) []addon.Addon {
	return []addon.Addon{
		alerts.New(),
		backup.New(),
		certmanager.New(),
		netbird.New(netBird),
		ingress.New(),
		tailscale.New(),
	}
}

// Recipes describes them.
func Recipes() []manifests.Recipe { return slices.Clone(recipes()) }

// Each command line asks several times, to make its flags.
var recipes = sync.OnceValue(func() []manifests.Recipe { return sets.Map(All(netbird.Wanted{}), addon.Addon.Recipe) })

// IsTaken reports whether a built-in add-on uses a name.
func IsTaken(name string) bool {
	return slices.ContainsFunc(Recipes(), func(r manifests.Recipe) bool { return addon.Owns(r, name) })
}
