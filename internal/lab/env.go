package lab

import (
	"os"
	"slices"
	"strings"
)

// networkEnv has a program trust the lab's public authority and reach only loopback.
func (r *rig) networkEnv() []string {
	env := []string{"SSL_CERT_FILE=" + r.path("public-ca.crt")}
	for _, proxy := range [][2]string{
		{"HTTP_PROXY", "http://" + r.deadEnd},
		{"HTTPS_PROXY", "http://" + r.deadEnd},
		{"ALL_PROXY", "socks5://" + r.deadEnd}, // for git over SSH
		// The address itself is for a curl too old to read a range.
		{"NO_PROXY", "127.0.0.0/8,localhost," + r.host.IP},
	} {
		env = append(env, proxy[0]+"="+proxy[1], strings.ToLower(proxy[0])+"="+proxy[1])
	}
	return env
}

// variables is the lab's contract with the commands that run in it.
func (r *rig) variables() []string {
	env := r.networkEnv()
	if r.Hosts != nil {
		env = append(env, r.Hosts.Env()...)
	}
	return append(env,
		"PATH="+r.path("bin")+string(os.PathListSeparator)+os.Getenv("PATH"),
		"KUBECONFIG="+r.path("kubeconfig"),
		"KUBECACHEDIR="+r.path("kube-cache"),
		"PILOTLIGHT_URL="+r.Repo.URL,
		"PILOTLIGHT_GIT_TOKEN="+r.Git.Token,
		"PILOTLIGHT_CA_FILE="+r.Git.CAFile,
		"PILOTLIGHT_OPERATOR_CHART="+r.Registry.ChartURL("flux-operator"),
		"PILOTLIGHT_NETBIRD_CHART="+r.Registry.ChartURL("netbird-operator"),
		"PILOTLIGHT_CERT_MANAGER_CHART="+r.Registry.ChartURL("cert-manager"),
		"PILOTLIGHT_TRAEFIK_CHART="+r.Registry.ChartURL("traefik"),
		"PILOTLIGHT_NETBIRD_MANAGEMENT_URL="+r.NetBird.URL(),
		"SOPS_AGE_KEY_FILE="+r.path("age.key"),
		"LAB_DIR="+r.Dir,
		"LAB_AUDIT_LOG="+r.path("audit.log"),
		"LAB_BACKUP_URL="+r.Store.Repository,
		"LAB_BACKUP_ENV_FILE="+r.path("store", "login.env"),
		"LAB_NAS_DIR="+r.NAS,
		"LAB_GIT_DIR="+r.Repo.Dir,
		"LAB_GIT_SSH_URL="+r.Repo.SSHURL,
		"LAB_GIT_SSH_KEY_FILE="+r.path("git", "identity"),
		"LAB_GIT_KNOWN_HOSTS_FILE="+r.path("git", "known_hosts"),
		"LAB_NETBIRD_API_KEY="+r.NetBird.Token,
		"LAB_ENFORCE_POLICIES="+r.path(enforcementFile),
		"LAB_PEER_ARTIFACT="+r.PeerArtifact,
		"LAB_REGISTRY="+r.Registry.Addr,
	)
}

// withoutRealSettings drops what could point a command at the user's own cluster, keys or accounts.
func withoutRealSettings(env []string) []string {
	return without(env, "PILOTLIGHT_", "SOPS_", "HELM_", "RESTIC_", "AWS_", "B2_", "NB_API_KEY=", "TS_AUTHKEY=")
}

func without(env []string, prefixes ...string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}
