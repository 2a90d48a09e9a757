package nodes

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func refusal(hint, format string, args ...any) *report.Error {
	return report.Errorf(report.Refused, format, args...).WithHint("%s", hint)
}

// refuseUnsafe gives all the reasons not to do the work.
func (f *Fleet) refuseUnsafe(work []*task) error {
	errs := []error{f.refuseUnfit(work), f.refuseOtherDatastore(), f.refuseWhileServerIsLost(work)}
	for _, t := range work {
		errs = append(errs, f.refuseVersion(t), f.refuseFixedSettings(t), f.refuseOverruled(t), f.refuseStranger(t), f.refuseMissingDisks(t))
	}
	return errors.Join(errs...)
}

// refuseUnfit runs the rules of `doctor`.
func (f *Fleet) refuseUnfit(work []*task) error {
	var errs []error
	for _, finding := range doctor.CheckNodes(sets.Map(work, func(t *task) doctor.Node {
		return doctor.Node{Facts: t.facts, Role: k3s.Role(t.Role), Name: t.Name}
	})) {
		switch finding.Severity {
		case report.SeverityError:
			errs = append(errs, finding.AsError(report.Refused))
		case report.SeverityWarning:
			f.warn(finding.Message+" ("+finding.Rule+")", finding.Fix)
		}
	}
	return errors.Join(errs...)
}

func (f *Fleet) refuseVersion(t *task) error {
	present := t.facts.K3s.Version
	if t.isMember && present != "" && minorOf(t.version) > minorOf(present)+1 {
		return report.Errorf(report.Refused, "%s runs k3s %s, and an upgrade to %s would skip a minor version", t.Name, present, t.version).
			WithHint("set the version in %s to a release of v1.%d first, and run this command for each step", f.file(), minorOf(present)+1)
	}
	if t.isServer() && t.changesBinary() {
		for _, other := range f.survey.hosts {
			if newer := other.facts.K3s.Version; other != t.host && !other.unfinished && minorOf(newer) > minorOf(t.version) {
				return refusal("set the version in "+f.file()+" to "+newer, "the server %s would get k3s %s, but %s already runs %s, and is never downgraded", t.Name, t.version, other.Name, newer)
			}
		}
	}
	return nil
}

// fixedSettings cannot change in a living cluster. Each has k3s's default.
var fixedSettings = map[string]string{
	"cluster-cidr": "10.42.0.0/16", "service-cidr": "10.43.0.0/16", "cluster-dns": "", "cluster-domain": "cluster.local",
	"datastore-endpoint": "", "secrets-encryption": "false",
}

var login = regexp.MustCompile(`//.*@`)

func (f *Fleet) refuseFixedSettings(t *task) error {
	var errs []error
	refuse := func(key, present, future string) {
		errs = append(errs, refusal("put the present value back in "+f.file()+"; another one takes a rebuild from re-flashed hosts", "a living cluster cannot change its %s", key).
			WithDetails("it has: "+cmp.Or(f.wanted.show(key, present), "(not set)"), "in git: "+cmp.Or(f.wanted.show(key, future), "(not set)")))
	}
	if present := t.facts.K3s; (t.isMember || t.isSurvivor) && present.Role != "" && present.DataDir() != t.dataDir() {
		refuse("data-dir", present.DataDir(), t.dataDir())
	}
	living := f.survey.chosen
	if !t.isServer() || living.facts.K3s.Datastore == "" && f.survey.living == nil || living.facts.K3s.Role == "" {
		return errors.Join(errs...)
	}
	for _, key := range sets.Keys(fixedSettings) {
		value := func(config k3s.Config) string { // A database may get another password.
			return login.ReplaceAllString(cmp.Or(strings.Join(config.List(key), ","), fixedSettings[key]), "//")
		}
		if present, future := value(living.present), value(t.future); present != future {
			refuse(key, present, future)
		}
	}
	return errors.Join(errs...)
}

func (f *Fleet) refuseOtherDatastore() error {
	s := f.survey
	switch config := s.chosen.settings.Config; {
	case s.chosen.facts.K3s.Datastore == "sqlite" && f.wanted.usesEtcd():
		return refusal("list the other nodes as agents; several servers take a rebuild from re-flashed hosts",
			"a living cluster cannot change its datastore: %s keeps it in SQLite, which is for one server", s.chosen.Name)
	case s.action == found && config["datastore-endpoint"] != nil && config["token"] == nil:
		return refusal("add a token to the file of --k3s-config, which is encrypted too; if the database has been used, it is the one from then",
			"a database outlives the hosts, and only the cluster's token opens it again, but git has no token")
	}
	return nil
}

// refuseOverruled finds a setting that another file on the host would undo.
func (f *Fleet) refuseOverruled(t *task) error {
	for _, key := range sets.Keys(t.config) {
		if len(sets.Without(k3s.Config(t.config).List(key), t.future.List(key))) > 0 {
			return refusal("take it out of the file that comes after "+dropInFile, "another config file on %s overrules git's %s", t.Name, key)
		}
	}
	return nil
}

// refuseWhileServerIsLost allows only what leaves the other servers and the versions alone.
func (f *Fleet) refuseWhileServerIsLost(work []*task) error {
	s := f.survey
	lost, isLost := sets.Find(s.lost, func(h *host) bool { return h.isServer() && s.living.node(h.Name) != nil })
	if !isLost {
		return nil
	}
	for _, t := range work {
		if t.isServer() && !t.isDown || isOlder(s.living.node(lost.Name).Status.NodeInfo.KubeletVersion, t.version) && t.changesBinary() {
			return refusal("bring it back; or, if it is gone for good, take it out of "+f.file()+" and run `kubectl delete node "+lost.Name+"`",
				"%s cannot be changed safely while the server %s cannot be reached", t.Name, lost.Name)
		}
	}
	return nil
}

// refuseStranger keeps a host from being taken out of another cluster, and a Node from being taken from another host.
func (f *Fleet) refuseStranger(t *task) error {
	if t.hasLostItsDisk() && isUp(t.node, false) && !t.isAt(t.node) {
		return refusal("correct its address in "+f.file()+"; if that machine has just been switched off, wait a minute", "the node %s is alive on another machine than %s", t.Name, t.Address)
	}
	if !t.isSurvivor || t.facts.K3s.Role == "" || t.wasSetUpFor(f.entry.Owner) {
		return nil
	}
	joined, err := url.Parse(t.present.Text("server"))
	if err == nil && slices.ContainsFunc(f.survey.hosts, func(h *host) bool {
		return h.isServer() && slices.Contains([]string{h.ip(), h.Name, h.facts.Hostname, h.Host().Name}, joined.Hostname())
	}) {
		return nil
	}
	return refusal("if it is to join this one, run k3s-killall.sh on it and remove "+t.dataDir()+"/agent/server-ca.crt; if not, correct "+f.file(),
		"%s belongs to another cluster, at %s", t.Address, t.present.Text("server"))
}
