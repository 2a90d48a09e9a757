package nodes

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// given is what the options say of the nodes file. Its nodes have no names.
type given struct {
	nodes   []nodefile.Node
	version string
	config  map[string]any
}

func parseGiven(opts Options) (given, error) {
	members, membersErr := machine.ParseMembers(opts.Servers, opts.Agents)
	config, configErr := nodefile.ParseConfig("--k3s-config", opts.Config)
	var versionErr error
	if opts.Version != "" {
		versionErr = k3s.CheckVersion(opts.Version)
	}
	nodes := sets.Map(members, func(m machine.Member) nodefile.Node {
		return nodefile.Node{Address: m.Address.String(), Role: nodefile.Role(m.Role)}
	})
	return given{nodes, opts.Version, config}, errors.Join(membersErr, configErr, versionErr)
}

// wanted is git's file with the options in it, and with its secret settings.
type wanted struct {
	*nodefile.File
	// path is the cluster's folder, and head the commit that was read.
	path, head string
	// hidden names the settings that git has encrypted.
	hidden []string
	// reasons say what the options change, for the commit.
	reasons []string
}

// readWanted gives nil if neither git nor the options list a node. It reads the
// branch even if Flux follows a tag, since machines are not released.
func readWanted(repository *pipeline.Repository, g given, update bool) (*wanted, error) {
	files := repository.Git.FS()
	w := &wanted{path: repository.Path, head: repository.Git.Head()}
	inGit, err := nodefile.Open(files, w.path, repository.Keys)
	switch {
	case errors.Is(err, secrets.ErrNoKey):
		return nil, agekey.Missing(&pipeline.Snapshot{Repository: repository, Live: &live.Flux{}}, nodefile.SecretsPath(w.path))
	case err != nil:
		return nil, err
	case inGit != nil:
		public, _ := nodefile.Read(files, w.path) // Open has read it.
		w.File, w.hidden = inGit, sets.Without(settingNames(inGit), settingNames(public))
		return w, w.takeIn(g, update)
	case len(g.nodes) == 0 && g.version == "" && len(g.config) == 0:
		return nil, nil
	}
	w.File = (&nodefile.File{Version: g.version, Settings: nodefile.Settings{Config: g.config}, Nodes: g.nodes}).Clone()
	w.reasons = []string{"List the nodes of " + w.path}
	if len(w.Servers()) == 0 {
		return nil, report.BadUsage("git lists no nodes for "+w.path+", and no server is given",
			"name one with --server; or let `pilotlight adopt` list the nodes of a k3s that runs already")
	}
	return w, nil
}

func settingNames(file *nodefile.File) (names []string) {
	for _, node := range file.Nodes {
		settings := file.SettingsOf(node)
		names = sets.Union(names, sets.Keys(settings.Config), sets.Keys(settings.Env))
	}
	return names
}

// takeIn refuses each option that disagrees with git, unless update is set.
func (w *wanted) takeIn(g given, update bool) error {
	var refusals []error
	differs := func(what, given, inGit, reason string) {
		w.reasons = append(w.reasons, reason)
		if !update {
			c := conflict.Conflict{What: what, Given: given, InGit: inGit, Object: &tree.Object{File: nodefile.Path(w.path)}}
			refusals = append(refusals, c.Refusal().WithHint("leave the option out to keep git's value, or add --update to commit the given one"))
		}
	}
	if g.version != "" && g.version != w.Version {
		differs("the version of k3s", g.version, w.Version, "Set the version of k3s to "+g.version)
		w.Version = g.version
	}
	for _, key := range sets.Keys(g.config) {
		if value := g.config[key]; !reflect.DeepEqual(value, w.Config[key]) {
			differs("k3s's "+key, w.show(key, value), w.show(key, w.Config[key]), "Set k3s's "+key)
			w.Config[key] = value
		}
	}
	for _, node := range g.nodes {
		described := fmt.Sprintf("the %s %s", node.Role, node.Address)
		switch i := slices.IndexFunc(w.Nodes, func(listed nodefile.Node) bool { return listed.Host() == node.Host() }); {
		case i < 0:
			differs("the nodes", described, "no such node", "Add "+described)
			w.Nodes = append(w.Nodes, node)
		case w.Nodes[i].Role != node.Role || w.Nodes[i].Address != node.Address:
			listed := &w.Nodes[i]
			differs("the node "+listed.Name, described, fmt.Sprintf("the %s %s", listed.Role, listed.Address), "Make "+listed.Name+" "+described)
			listed.Role, listed.Address = node.Role, node.Address
		}
	}
	return errors.Join(refusals...)
}

const masked = "***"

func (w *wanted) isSecret(name string, value any) bool {
	return nodefile.IsSecret(name, value) || slices.Contains(w.hidden, name)
}

// show gives a setting's value for a message.
func (w *wanted) show(name string, value any) string {
	switch {
	case value == nil:
		return ""
	case w.isSecret(name, value):
		return masked
	}
	return fmt.Sprint(value)
}

// withoutSecrets gives a copy for a diff.
func (w *wanted) withoutSecrets(config map[string]any) map[string]any {
	config = maps.Clone(config)
	for key, value := range config {
		if w.isSecret(key, value) {
			config[key] = masked
		}
	}
	return config
}

// conceal keeps the secret settings out of what a host may quote.
func (w *wanted) conceal(events report.Sink) {
	for _, node := range w.Nodes {
		settings := w.SettingsOf(node)
		for key, value := range settings.Config {
			if text, isText := value.(string); isText && w.isSecret(key, text) {
				events.Conceal(text)
			}
		}
		for name, value := range settings.Env {
			if w.isSecret(name, value) {
				events.Conceal(value)
			}
		}
	}
}
