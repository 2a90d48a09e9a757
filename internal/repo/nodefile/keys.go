package nodefile

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
)

// managed are the keys of k3s that git must not set, each with what to do instead.
var managed = map[string]string{
	"server":                     "remove it: pilotlight joins each node to a server that is alive",
	"token-file":                 "remove it: pilotlight takes the token from a server that is alive",
	"agent-token-file":           "give agent-token with --k3s-config instead, which encrypts it",
	"node-name":                  "use the node's name",
	"with-node-id":               "use the node's name",
	"node-label":                 "use the node's labels",
	"node-taint":                 "use the node's taints",
	"cluster-reset":              "remove it: k3s would drop the other servers at each start",
	"cluster-reset-restore-path": "remove it: k3s would go back to that snapshot at each start",
	"config":                     "remove it: k3s has to read /etc/rancher/k3s/config.yaml.d",
}

// IsManaged reports whether pilotlight decides a key of k3s, so that Config cannot have it.
func IsManaged(key string) bool { return managed[key] != "" }

// agentKeys are those that `k3s agent` has in common with `k3s server`.
var agentKeys = strings.Fields(`airgap-extra-registry alsologtostderr bind-address container-runtime-endpoint data-dir debug
	default-runtime disable-default-registry-endpoint docker enable-pprof flannel-cni-conf flannel-conf flannel-iface
	image-credential-provider-bin-dir image-credential-provider-config image-service-endpoint kube-proxy-arg kubelet-arg
	lb-server-port log node-external-dns node-external-ip node-internal-dns node-ip nonroot-devices pause-image
	prefer-bundled-bin private-registry protect-kernel-defaults resolv-conf rootless selinux snapshotter v vmodule
	vpn-auth vpn-auth-file`)

func (r Role) takes(sharedKey string) bool {
	return r == Server || slices.Contains(agentKeys, sharedKey)
}

var secretName = regexp.MustCompile(`(SECRET|TOKEN|PASSWORD|_KEY)$`)

// IsSecret reports whether a config key or a variable has to be encrypted.
func IsSecret(name string, value any) bool {
	text, _ := value.(string)
	proxyLogin := strings.HasSuffix(strings.ToLower(name), "proxy") && strings.Contains(text, "@")
	return proxyLogin || k3s.IsSecret(name) || secretName.MatchString(name)
}

// Hoist moves to the top each setting that is the same on all the nodes that would then get it.
func (f *File) Hoist() {
	*f = *f.Clone()
	servers := f.Servers()
	if len(servers) == 0 {
		return
	}
	for key, value := range maps.Clone(servers[0].Config) {
		takers := sets.Where(f.Nodes, func(node Node) bool { return node.Role.takes(key) })
		hoist(f.Config, key, value, sets.Map(takers, func(node Node) map[string]any { return node.Config }))
	}
	for name, value := range maps.Clone(servers[0].Env) {
		hoist(f.Env, name, value, sets.Map(f.Nodes, func(node Node) map[string]string { return node.Env }))
	}
}

func hoist[V any](top map[string]V, key string, value V, nodes []map[string]V) {
	for _, own := range nodes {
		if present, found := own[key]; !found || !reflect.DeepEqual(present, value) {
			return
		}
	}
	top[key] = value
	for _, own := range nodes {
		delete(own, key)
	}
}
