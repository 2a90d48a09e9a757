package adopt

import (
	"cmp"
	"io/fs"
	"maps"
	"regexp"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const registriesFile = "/etc/rancher/k3s/registries.yaml"

var (
	// inputFile matches a value that names a file for k3s to read.
	inputFile = regexp.MustCompile(`(?:^|=)(/\S+\.(?:ya?ml|json|conf|toml|pem|crt|key))$`)
	// credential matches a password in a setting that the nodes file would keep in the clear.
	credential = regexp.MustCompile(`(?i)(password|secret|token)=[^/]|://[^/\s]*:[^/\s]*@`)
)

// settingsOf gives what a host's k3s runs with, as the nodes file has it, and the gaps that the file cannot close.
func settingsOf(host doctor.Node) (s nodefile.Settings, gaps []report.Gap, err error) {
	config, _ := host.K3s.Config() // refuseHost has reported its faults.
	s = nodefile.Settings{Config: maps.Clone(config), Env: host.K3s.OtherEnv()}
	leaveOut := func(kind, name, reason string) {
		gaps = append(gaps, report.Gap{Ref: report.Ref{Kind: kind, Namespace: host.NodeName(), Name: name}, State: report.Manual, Reason: reason})
	}

	// How a node joins follows from what is alive on the day.
	maps.DeleteFunc(s.Config, func(key string, _ any) bool {
		return nodefile.IsManaged(key) || key == "token" || key == "cluster-init"
	})
	if host.K3s.Datastore == "etcd" {
		s.Config["cluster-init"] = true
	}
	// A database outlives the hosts, and only this token opens it again.
	if s.Config["datastore-endpoint"] != nil {
		s.Config["token"] = cmp.Or(config.Text("token"), host.K3s.Token)
	}

	for _, key := range sets.Keys(s.Config) {
		for _, value := range k3s.Config(s.Config).List(key) {
			if nodefile.IsSecret(key, value) {
				s.Config[key] = value // Only text is encrypted.
			} else if credential.MatchString(value) {
				err = report.Errorf(report.Refused, "the setting %s of %s seems to hold a password, which git would get in the clear", key, host.Address).
					WithHint("put the password in a file on the host, and let the setting name that file")
			} else if file := inputFile.FindStringSubmatch(value); file != nil && key != "write-kubeconfig" {
				leaveOut("HostFile", file[1][1:], "k3s's "+key+" names it; put it back before a rebuild")
			}
		}
	}
	if _, missing := fs.Stat(host.Files, registriesFile[1:]); missing == nil && s.Config["private-registry"] == nil {
		leaveOut("HostFile", registriesFile[1:], "k3s reads it; put it back before a rebuild")
	}
	for _, name := range sets.Keys(s.Env) {
		if !nodefile.IsVariable(name) {
			leaveOut("Variable", name, "k3s's installer would not pass it on")
			delete(s.Env, name)
		}
	}
	return s, gaps, err
}
