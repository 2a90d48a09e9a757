package k3s

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"
)

// config has the values of each flag, by its long name.
type config map[string][]string

// variables name the flag that each stands for.
var variables = map[string]string{
	"K3S_URL": "server", "K3S_TOKEN": "token", "K3S_TOKEN_FILE": "token-file", "K3S_AGENT_TOKEN": "agent-token",
	"K3S_AGENT_TOKEN_FILE": "agent-token-file", "K3S_NODE_NAME": "node-name", "K3S_CLUSTER_INIT": "cluster-init",
	"K3S_DATASTORE_ENDPOINT": "datastore-endpoint", "K3S_DATA_DIR": "data-dir", "K3S_CONFIG_FILE": "config",
	"K3S_KUBECONFIG_MODE": "write-kubeconfig-mode", "K3S_KUBECONFIG_OUTPUT": "write-kubeconfig",
}

var shortFlags = map[string]string{"s": "server", "t": "token", "d": "data-dir", "c": "config", "i": "node-ip", "o": "write-kubeconfig"}

var defaults = map[string]string{
	"config": "/etc/rancher/k3s/config.yaml", "data-dir": "/var/lib/rancher/k3s", "https-listen-port": "6443",
	"write-kubeconfig": "/etc/rancher/k3s/k3s.yaml", "write-kubeconfig-mode": "600",
	"cluster-cidr": "10.42.0.0/16", "service-cidr": "10.43.0.0/16", "cluster-domain": "cluster.local", "flannel-backend": "vxlan",
	"secrets-encryption": "false", "disable-network-policy": "false", "disable-helm-controller": "false", "disable-cloud-controller": "false",
}

// criticalFlags must be the same on all servers.
var criticalFlags = []string{
	"cluster-cidr", "service-cidr", "cluster-dns", "cluster-domain", "flannel-backend",
	"secrets-encryption", "disable-network-policy", "disable-helm-controller", "disable-cloud-controller",
}

// readConfig lets arguments win over files, and files over variables. Arguments add to a file's list.
func readConfig(root fs.FS, args []string, env map[string]string) (config, error) {
	c, given := config{}, parseArguments(args)
	for variable, flag := range variables {
		if env[variable] != "" {
			c[flag] = []string{env[variable]}
		}
	}
	first := relative(cmp.Or(append(given["config"], c.text("config"))...))
	dropIns, _ := fs.Glob(root, first+".d/*")
	for _, file := range append([]string{first}, dropIns...) {
		text, err := fs.ReadFile(root, file)
		if extension := path.Ext(file); err != nil || file != first && extension != ".yaml" && extension != ".yml" {
			continue
		}
		if err := c.merge(text); err != nil {
			return nil, fmt.Errorf("failed to read /%s: %w", file, err)
		}
	}
	for flag, values := range given {
		c[flag] = append(c[flag], values...)
	}
	return c, nil
}

func parseArguments(args []string) config {
	c := config{}
	for i := 0; i < len(args); i++ {
		flag, value, joined := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if !joined {
			if value = "true"; i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				i++
				value = args[i]
			}
		}
		flag = cmp.Or(shortFlags[flag], flag)
		c[flag] = append(c[flag], value)
	}
	return c
}

func (c config) merge(text []byte) error {
	var file map[string]yaml.Node
	if err := yaml.Unmarshal(text, &file); err != nil {
		return err
	}
	for key, node := range file {
		flag, appends := strings.CutSuffix(key, "+")
		if !appends {
			c[flag] = nil
		}
		if node.Kind == yaml.ScalarNode {
			c[flag] = append(c[flag], node.Value)
		}
		for _, item := range node.Content {
			c[flag] = append(c[flag], item.Value)
		}
	}
	return nil
}

// text is the last value of a flag, or its default.
func (c config) text(flag string) string {
	if values := c[flag]; len(values) > 0 {
		return values[len(values)-1]
	}
	return defaults[flag]
}

func (c config) isOn(flag string) bool { return c.text(flag) == "true" }

// list also splits values at commas.
func (c config) list(flag string) []string {
	return strings.FieldsFunc(strings.Join(c[flag], ","), func(r rune) bool { return r == ',' })
}

// data gives the path of a file in the data folder.
func (c config) data(name string) string { return path.Join(c.text("data-dir"), name) }

func relative(name string) string { return strings.TrimPrefix(path.Clean(name), "/") }
