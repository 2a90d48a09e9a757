package k3s

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Config is k3s's settings, by the names of its flags. A value is a string, a bool or a []string.
type Config map[string]any

// List gives a single value as a list of one.
func (c Config) List(key string) []string {
	switch value := c[key].(type) {
	case nil:
		return nil
	case []string:
		return value
	default:
		return []string{fmt.Sprint(value)}
	}
}

// Text joins a list with commas.
func (c Config) Text(key string) string { return strings.Join(c.List(key), ",") }

// IsToken says that a setting gives a node the right to join, which a new cluster grants anew.
func IsToken(key string) bool {
	return slices.Contains([]string{"token", "token-file", "agent-token", "agent-token-file"}, key)
}

// IsSecret says that the value of a setting may hold a credential.
func IsSecret(key string) bool {
	return slices.Contains([]string{
		"token", "agent-token", "datastore-endpoint", "vpn-auth",
		"etcd-s3-access-key", "etcd-s3-secret-key", "etcd-s3-session-token", "etcd-s3-proxy",
	}, key)
}

var (
	// variables are those that stand for a flag.
	variables = map[string]string{
		"K3S_URL": "server", "K3S_TOKEN": "token", "K3S_TOKEN_FILE": "token-file",
		"K3S_AGENT_TOKEN": "agent-token", "K3S_AGENT_TOKEN_FILE": "agent-token-file", "K3S_CLUSTER_INIT": "cluster-init",
		"K3S_CONFIG_FILE": "config", "K3S_DATA_DIR": "data-dir", "K3S_DEBUG": "debug", "K3S_NODE_NAME": "node-name",
		"K3S_KUBECONFIG_OUTPUT": "write-kubeconfig", "K3S_KUBECONFIG_MODE": "write-kubeconfig-mode", "K3S_KUBECONFIG_GROUP": "write-kubeconfig-group",
		"K3S_DATASTORE_ENDPOINT": "datastore-endpoint", "K3S_DATASTORE_CAFILE": "datastore-cafile",
		"K3S_DATASTORE_CERTFILE": "datastore-certfile", "K3S_DATASTORE_KEYFILE": "datastore-keyfile",
		"K3S_RESOLV_CONF": "resolv-conf", "K3S_SELINUX": "selinux", "K3S_LB_SERVER_PORT": "lb-server-port",
		"K3S_SYSTEM_DEFAULT_REGISTRY": "system-default-registry", "K3S_VPN_AUTH": "vpn-auth", "K3S_VPN_AUTH_FILE": "vpn-auth-file",
		"AWS_ACCESS_KEY_ID": "etcd-s3-access-key", "AWS_SECRET_ACCESS_KEY": "etcd-s3-secret-key", "AWS_SESSION_TOKEN": "etcd-s3-session-token",
	}
	shortFlags = map[string]string{"c": "config", "d": "data-dir", "i": "node-ip", "o": "write-kubeconfig", "s": "server", "t": "token"}
	// Repeating one of these flags adds a value. So does repeating one that ends in -arg.
	lists        = []string{"disable", "tls-san", "node-label", "node-taint", "airgap-extra-registry"}
	addressLists = []string{"cluster-cidr", "service-cidr", "cluster-dns", "node-ip", "node-external-ip", "node-internal-dns", "node-external-dns"}
)

func isList(key string) bool { return slices.Contains(lists, key) || strings.HasSuffix(key, "-arg") }

// Config is what k3s runs with. Its files win over its variables, and its
// arguments over both, except that they add to a list. With an error, it gives
// what it could read.
func (i Installation) Config() (Config, error) {
	config := Config{}
	var errs []error
	if i.opaque {
		errs = append(errs, report.Errorf(report.Refused, "the ExecStart of %s.service runs neither `k3s server` nor `k3s agent`", i.Unit).
			WithHint("let the unit start k3s itself, and move its arguments to %s", ConfigFile))
	}
	// A file's name sorts before those in its folder NAME.d.
	for _, name := range sets.Keys(i.ConfigFiles) {
		var values map[string]any
		if yaml.Unmarshal(i.ConfigFiles[name], &values) != nil { // The parser's words may quote a token.
			errs = append(errs, report.Errorf(report.Refused, "%s is not valid YAML with keys and values", name).WithHint("mend it on the host: k3s will not start again with it"))
		}
		for _, key := range sets.Keys(values) {
			config.add(key, values[key])
		}
	}
	config = config.withArgs(i.Args)
	for variable, key := range variables {
		if config[key] == nil && i.Env[variable] != "" {
			config[key] = parseValue(i.Env[variable])
		}
	}
	delete(config, "config")
	for key, value := range config {
		if items, isList := value.([]string); isList {
			config[key] = sets.Union(items) // An item that two sources give counts once.
		}
	}
	return config, errors.Join(errs...)
}

// OtherEnv is the part of the environment that Config does not cover, such as a proxy.
func (i Installation) OtherEnv() map[string]string {
	env := maps.Clone(i.Env)
	maps.DeleteFunc(env, func(name, _ string) bool { return variables[name] != "" })
	return env
}

// add takes an entry of a file, in which KEY+ adds to what an earlier file says.
func (c Config) add(key string, value any) {
	key, adds := strings.CutSuffix(key, "+")
	key = cmp.Or(shortFlags[key], key)
	items, listed := value.([]any)
	switch {
	case value == nil:
	case adds && !listed:
		c[key] = append(c.List(key), textOf(value))
	case adds:
		c[key] = append(c.List(key), sets.Map(items, textOf)...)
	case listed:
		c[key] = sets.Map(items, textOf)
	default:
		c[key] = parseValue(textOf(value))
	}
}

func textOf(value any) string {
	if number, ok := value.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

func parseValue(text string) any {
	if text == "true" || text == "false" {
		return text == "true"
	}
	return text
}

// withArgs can tell a switch by what follows it, since k3s takes nothing but flags.
func (c Config) withArgs(args []string) Config {
	for len(args) > 0 {
		key, value, hasValue := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		key, args = cmp.Or(shortFlags[key], key), args[1:]
		if !hasValue {
			if value = "true"; len(args) > 0 && (isList(key) || IsSecret(key) || !strings.HasPrefix(args[0], "-")) {
				value, args = args[0], args[1:]
			}
		}
		if isList(key) || slices.Contains(addressLists, key) && c[key] != nil {
			c[key] = append(c.List(key), value)
		} else if key != "" {
			c[key] = parseValue(value)
		}
	}
	return c
}
