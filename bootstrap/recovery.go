package bootstrap

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
)

// Recovery is what Up needs to rebuild a cluster, besides access to the repository.
type Recovery struct {
	URL    string `json:"url"`
	Branch string `json:"branch"`
	Path   string `json:"path"`
	// AgeRecipients are the public halves of the age keys that it needs.
	AgeRecipients []string `json:"ageRecipients"`
	// AgeKeyFile is the file in which Up found or saved all of those keys. It is
	// empty if there is no such file, or if they came in the options.
	AgeKeyFile string `json:"ageKeyFile"`
	// OnNode says that this machine is a node of the cluster, so its files are
	// lost together with it.
	OnNode bool `json:"onNode"`
}

// FollowedURL gives the address of the repository that a cluster follows,
// without any credential, or "" if it follows none.
func FollowedURL(ctx context.Context, opts ClusterOptions, events func(Event)) (string, error) {
	cluster, err := opts.connect(ctx, events)
	if err != nil {
		return "", err
	}
	live, err := readLiveFlux(ctx, cluster)
	if err != nil {
		return "", err
	}
	follows, _ := live.follows()
	if url, err := git.ParseURL(follows.url); err == nil {
		return url.String(), nil
	}
	return "", nil
}

// conclude notes how to rebuild the cluster, which holds even if the wait fails.
func (u *up) conclude(ctx context.Context) error {
	needed := recipientsOf(u.draft.Tree().Ciphertext())
	if u.key != nil {
		needed = union(needed, u.key.Recipients())
	}
	keys := u.keys.Only(needed...)
	recovery := &Recovery{
		URL: u.url.String(), Branch: u.repo.Branch(), Path: u.path,
		AgeRecipients: append([]string{}, keys.Recipients()...), OnNode: runsOnNode(ctx, u.cluster),
	}
	switch sources := keys.Sources(); {
	case u.key != nil && u.key.saveTo != "":
		recovery.AgeKeyFile, _ = filepath.Abs(u.key.saveTo) // It has been written there.
	case len(sources) == 1 && u.opts.Keys.Key.Empty() && !u.keysFromCluster:
		if info, err := os.Stat(sources[0]); err == nil && info.Mode().IsRegular() {
			recovery.AgeKeyFile, _ = filepath.Abs(sources[0])
		}
	}
	u.run.result.Recovery = recovery
	return u.wait(ctx)
}

// runsOnNode goes by the host's name, as k3s does, and by the machine's ID for
// a node that was named otherwise. What cannot be read matches nothing.
func runsOnNode(ctx context.Context, cluster *kube.Client) bool {
	host, _ := os.Hostname()
	id, _ := os.ReadFile("/etc/machine-id")
	nodes, _ := cluster.List(ctx, "v1", "Node", "")
	return slices.ContainsFunc(nodes, func(node unstructured.Unstructured) bool {
		nodeID := text(&node, "status", "nodeInfo", "machineID")
		return strings.EqualFold(node.GetName(), host) || nodeID != "" && nodeID == strings.TrimSpace(string(id))
	})
}
