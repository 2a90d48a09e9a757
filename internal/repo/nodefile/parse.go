package nodefile

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var (
	checksumForm = regexp.MustCompile(`^[0-9a-f]{64}$`)
	keyForm      = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
	mangled      = regexp.MustCompile(`[\\'"\pC]|  `)
	// variableForm has the variables that k3s's installer passes on, but for those that are config keys too.
	variableForm = regexp.MustCompile(`^(CONTAINERD_[A-Z0-9_]+|(?i:(no|http|https)_proxy))$`)
)

// IsVariable reports whether Env may have a variable.
func IsVariable(name string) bool { return variableForm.MatchString(name) }

// Parse gives the file, or else all its faults.
func Parse(name string, data []byte) (*File, []report.Finding) {
	d, f := &decoder{file: name}, &File{}
	root := d.document(data)
	if root == nil {
		return nil, d.faults
	}
	versionAt := root
	d.fields(root, "the file", fields{
		"version":   func(n *yaml.Node) { f.Version, versionAt = d.text(n, "version"), n },
		"checksums": func(n *yaml.Node) { f.Checksums = d.checksums(n) },
		"config":    func(n *yaml.Node) { f.Config = d.config(n, false) },
		"env":       func(n *yaml.Node) { f.Env = d.env(n) },
		"nodes": func(n *yaml.Node) {
			for _, item := range d.items(n, "nodes") {
				f.Nodes = append(f.Nodes, d.node(item, f.Nodes))
			}
		},
	})
	if k3s.CheckVersion(f.Version) != nil {
		d.fault(versionAt, "write a release's whole name, as in version: v1.36.3+k3s1", "the file names no version of k3s")
	}
	if len(d.faults) == 0 && len(f.Servers()) == 0 {
		d.fault(root, "give one of the nodes role: server", "the file lists no server")
	}
	if len(d.faults) > 0 {
		return nil, d.faults
	}
	return f, nil
}

// ParseConfig reads a config.yaml of k3s, which may have secret keys.
func ParseConfig(name string, data []byte) (config map[string]any, err error) {
	d := &decoder{file: name}
	if root := d.document(data); root != nil {
		config = d.config(root, true)
	}
	return config, asError(d.faults)
}

func (d *decoder) checksums(n *yaml.Node) map[string]map[string]string {
	all := map[string]map[string]string{}
	d.entries(n, "checksums", func(version, value *yaml.Node) {
		sums, known := map[string]string{}, fields{}
		for _, name := range []string{"arm64", "amd64", Installer} {
			known[name] = func(n *yaml.Node) {
				if sums[name] = strings.ToLower(d.text(n, name)); !checksumForm.MatchString(sums[name]) {
					d.fault(n, "remove it, and `pilotlight up` fills it in", "the checksum of %s is not 64 hexadecimal digits", name)
				}
			}
		}
		d.fields(value, "a version's checksums", known)
		all[version.Value] = sums
	})
	return all
}

const encryptIt = "give it to `pilotlight up --update` with --k3s-config, which encrypts it; if it was ever pushed, change it"

func (d *decoder) config(n *yaml.Node, secretsAllowed bool) map[string]any {
	config := map[string]any{}
	d.entries(n, "config", func(at, value *yaml.Node) {
		key := at.Value
		switch {
		case value.Kind == yaml.SequenceNode && !IsSecret(key, nil):
			list := []string{}
			for _, item := range value.Content {
				list = append(list, d.text(item, "an item of "+key))
			}
			config[key] = list
		case value.ShortTag() == "!!bool" && !IsSecret(key, nil):
			config[key] = strings.EqualFold(d.text(value, key), "true")
		case isNull(value):
			d.fault(at, "give it one, or remove it", "%s has no value", key)
		default:
			config[key] = d.text(value, key) // A number stays as it is written, so that 0644 does.
		}
		switch {
		case !keyForm.MatchString(key):
			d.fault(at, "write a flag of k3s without its dashes, such as disable", "%q is not a key of k3s", key)
		case IsManaged(key):
			d.fault(at, managed[key], "%s cannot be set in the config", key)
		case !secretsAllowed && IsSecret(key, config[key]):
			d.fault(at, encryptIt, "%s is a secret, and stands here in the clear", key)
		}
	})
	return config
}

func (d *decoder) env(n *yaml.Node) map[string]string {
	env := map[string]string{}
	d.entries(n, "env", func(at, value *yaml.Node) {
		name := at.Value
		switch env[name] = d.text(value, name); {
		case !variableForm.MatchString(name):
			d.fault(at, "env takes HTTP_PROXY, HTTPS_PROXY, NO_PROXY and CONTAINERD_*; all else has a key in config", "k3s's installer does not pass on the variable %q", name)
		case mangled.MatchString(env[name]):
			d.fault(at, "leave out quotes, backslashes, line breaks and double spaces", "k3s's installer would not pass on the value of %s as it is", name)
		case IsSecret(name, env[name]):
			d.fault(at, "move it to "+secretsFile+" with the sops program; if it was ever pushed, change it", "%s is a secret, and stands here in the clear", name)
		}
	})
	return env
}

func (d *decoder) node(n *yaml.Node, earlier []Node) (node Node) {
	faults := len(d.faults)
	d.fields(n, "a node", fields{
		"name":    func(n *yaml.Node) { node.Name = d.text(n, "name") },
		"address": func(n *yaml.Node) { node.Address = d.text(n, "address") },
		"role":    func(n *yaml.Node) { node.Role = Role(d.text(n, "role")) },
		"labels":  func(n *yaml.Node) { node.Labels = d.labels(n) },
		"taints":  func(n *yaml.Node) { node.Taints = d.taints(n) },
		"disks":   func(n *yaml.Node) { node.Disks = d.disks(n) },
		"config":  func(n *yaml.Node) { node.Config = d.config(n, false) },
		"env":     func(n *yaml.Node) { node.Env = d.env(n) },
	})
	address, notAddress := ssh.ParseAddress(node.Address)
	switch {
	case len(d.faults) > faults: // What is missing may be what was misspelt.
	case node.Name == "" || node.Address == "" || node.Role == "":
		d.fault(n, "write it as in {name: one, address: pi@one.local, role: server}", "a node needs a name, an address and a role")
	case notAddress != nil:
		d.fault(n, "write it as [USER@]HOST[:PORT], such as pi@one.local", "%v", notAddress)
	case !IsName(node.Name):
		d.fault(n, "use at most 63 lower-case letters, digits, dashes and dots", "%q cannot be the name of a node", node.Name)
	case node.Role != Server && node.Role != Agent:
		d.fault(n, "choose server or agent", "%s has the unknown role %q", node.Name, node.Role)
	case slices.ContainsFunc(earlier, func(other Node) bool { return other.Name == node.Name }):
		d.fault(n, "give each node a name of its own", "two nodes are named %s", node.Name)
	case slices.ContainsFunc(earlier, func(other Node) bool { return other.Host() == address.Host }):
		d.fault(n, "list each machine once", "two nodes have the address %s", address.Host)
	}
	return node
}

// IsName reports whether Kubernetes takes name for a node, and for the label that repeats it.
func IsName(name string) bool {
	return len(validation.IsDNS1123Subdomain(name))+len(validation.IsValidLabelValue(name)) == 0
}

func (d *decoder) labels(n *yaml.Node) map[string]string {
	labels := map[string]string{}
	d.entries(n, "labels", func(key, value *yaml.Node) {
		if labels[key.Value] = d.text(value, "a label"); !isLabel(key.Value, labels[key.Value]) {
			d.fault(key, "use at most 63 letters, digits, dashes, underscores and dots, as in example.com/disk: ssd", "Kubernetes does not take the label %q with that value", key.Value)
		}
	})
	return labels
}

func isLabel(key, value string) bool {
	return len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) == 0
}

func (d *decoder) taints(n *yaml.Node) (taints []string) {
	for _, item := range d.items(n, "taints") {
		text := d.text(item, "a taint")
		taint := Taint(text)
		effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
		if !isLabel(taint.Key, taint.Value) || !slices.Contains(effects, taint.Effect) {
			d.fault(item, fmt.Sprintf("write KEY=VALUE:EFFECT, where the effect is one of %s", effects), "%q is not a taint", text)
		}
		taints = append(taints, text)
	}
	return taints
}

// Taint takes one of a Node's Taints apart.
func Taint(text string) corev1.Taint {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
}

func (d *decoder) disks(n *yaml.Node) (disks []string) {
	for _, item := range d.items(n, "disks") {
		disk := path.Clean(cmp.Or(d.text(item, "a disk"), "."))
		if !path.IsAbs(disk) || strings.HasPrefix(disk, "/dev/") {
			d.fault(item, "name the folder at which it is mounted, such as /mnt/ssd", "%q is not a mount point", disk)
		}
		disks = append(disks, disk)
	}
	return disks
}
