package nodes

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
)

// task is what one host is to become.
type task struct {
	*host
	// node is nil if the cluster has none of that name.
	node *corev1.Node
	// isMember says that the host belongs to the cluster, and isSurvivor that it belongs to another.
	isMember, isSurvivor bool
	// version is git's, unless something else has upgraded the host.
	version string
	// config is the content of the drop-in, and future all that k3s will then run with.
	config map[string]any
	future k3s.Config
	// isDown says that a member's k3s does not run, or its Node is not Ready.
	isDown bool
	// folders are those of the cluster's volumes on a host that has lost its disk.
	folders []string
}

func (f *Fleet) taskFor(h *host) (t *task, err error) {
	s, present := f.survey, h.facts.K3s
	t = &task{host: h, node: s.living.node(h.Name), version: f.wanted.Version}
	t.isMember = present.ServerCA != "" && present.ServerCA == s.chosen.facts.K3s.ServerCA
	t.isSurvivor = present.ServerCA != "" && !t.isMember
	t.isDown = t.isMember && (!present.Running() || s.living != nil && !isUp(t.node, f.wanted.bringsNetwork()))

	// An upgrade that never came up may be taken back.
	neverRan := h.unfinished && !present.Running() && (t.node == nil || t.node.Status.NodeInfo.KubeletVersion != present.Version)
	if isOlder(t.version, present.Version) && !neverRan {
		t.version = present.Version
	}
	t.config = f.configFor(t)
	files := map[string][]byte{}
	maps.Copy(files, present.ConfigFiles)
	files[dropInFile] = f.dropIn(t, t.config)
	// The installer drops the unit's arguments and variables, so only the files count.
	t.future, err = k3s.Installation{ConfigFiles: files}.Config()
	return t, err
}

// configFor adds to git's settings what makes the host a part of the cluster.
func (f *Fleet) configFor(t *task) map[string]any {
	s, config := f.survey, maps.Clone(t.settings.Config)
	config["node-name"] = t.Name
	if len(t.Taints) > 0 { // The Node has to have them from its first moment.
		config["node-taint"] = t.Taints
	}
	if _, isChosen := config["secrets-encryption"]; t.isServer() && !isChosen && (s.action == found || s.chosen.encrypts || s.chosen.present.Text("secrets-encryption") == "true") {
		config["secrets-encryption"] = true
	}

	delete(config, "cluster-init")
	server := t.present.Text("server")
	switch founds := t.host == s.chosen && s.action == found; {
	case founds && f.wanted.usesEtcd(), t.isMember && t.present.Text("cluster-init") == "true":
		config["cluster-init"] = true
		server = ""
	case founds:
		server = ""
	}
	if t.host != s.chosen && s.action != revive && (!t.isMember || t.isDown) {
		delete(config, "cluster-init")
		server = s.chosen.url()
	}
	// Servers that share a database meet there.
	if server != "" && config["datastore-endpoint"] == nil {
		config["server"] = server
	}
	if config["token"] == nil && (server != "" || t.isMember && config["datastore-endpoint"] != nil) {
		config["token-file"] = tokenFile
	}
	return config
}

func (f *Fleet) dropIn(t *task, config map[string]any) []byte {
	text, _ := yaml.Marshal(config) // Text always encodes.
	return slices.Concat([]byte(ownerLine(f.entry.Owner)), t.variablesLine(), text)
}

// variablesLine lets a later run see that a variable has left git.
func (t *task) variablesLine() []byte {
	if len(t.settings.Env) == 0 {
		return nil
	}
	return []byte(variablesLead + strings.Join(sets.Keys(t.settings.Env), ", ") + ".\n")
}

const variablesLead = "# It gives the unit these variables: "

func (t *task) changesVariables() bool {
	for name, value := range t.settings.Env {
		if t.facts.K3s.Env[name] != value {
			return true
		}
	}
	written := t.facts.K3s.ConfigFiles[dropInFile]
	return bytes.Contains(written, []byte(variablesLead)) && (len(t.settings.Env) == 0 || !bytes.Contains(written, t.variablesLine()))
}

// changesConfig compares what k3s runs with, wherever that is written, so that
// a host which was installed by hand is not restarted for nothing.
func (t *task) changesConfig() bool {
	return slices.ContainsFunc(sets.Union(sets.Keys(t.present), sets.Keys(t.future)), func(key string) bool {
		onlyForJoining := nodefile.IsManaged(key) || key == "cluster-init" || key == "token" && (t.config[key] == nil || t.config[key] == t.facts.K3s.Token)
		return !onlyForJoining && !slices.Equal(t.present.List(key), t.future.List(key))
	})
}

func (t *task) changesBinary() bool { return t.facts.K3s.Version != t.version }

// runsInstaller is also for a unit whose arguments or variables would overrule the drop-in.
func (t *task) runsInstaller() bool {
	present := t.facts.K3s
	return present.Unit != t.unit() || t.unfinished || t.changesBinary() || t.changesVariables() || t.isSurvivor || len(present.Args) > 0 ||
		slices.ContainsFunc(sets.Keys(present.Env), func(name string) bool { return strings.HasPrefix(name, "K3S_") })
}

func (t *task) hasWork() bool {
	return !t.isMember || t.isDown || t.unfinished || t.changesBinary() || t.changesConfig() || t.changesVariables()
}

// isDue leaves a server that runs alone in a revival, which restarts its servers
// all at once. It may be only this machine that cannot reach the API.
func (t *task) isDue(what action) bool {
	if what == revive {
		return t.isServer() && t.isMember && (t.isDown || t.unfinished)
	}
	return t.hasWork()
}

// hasLostItsDisk says that a host is to join a cluster which may remember it.
func (t *task) hasLostItsDisk() bool { return t.facts.K3s.ServerCA == "" }
