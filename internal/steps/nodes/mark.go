package nodes

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const markAnnotation = "pilotlight.sh/node"

// mark is what a Node says of itself once its host was seen to be as git says.
// By it, a later run knows the cluster and the host's settings without SSH.
type mark struct {
	// Cluster is the repository and the cluster's folder in it.
	Cluster string `json:"cluster"`
	Address string `json:"address"`
	// Settings is a digest. Of the secret ones it covers the ciphertext, so it gives no way to guess them.
	Settings string `json:"settings"`
	// Labels and Taints are those from git, which leave the Node when they leave git.
	Labels map[string]string `json:"labels,omitempty"`
	Taints []string          `json:"taints,omitempty"`
}

// marksIn gives each node's by its name.
func marksIn(files fs.FS, clusterPath, cluster string) map[string]mark {
	marks := map[string]mark{}
	file, _ := nodefile.Read(files, clusterPath) // Its faults have been reported.
	if file == nil {
		return marks
	}
	ciphertext, _ := fs.ReadFile(files, nodefile.SecretsPath(clusterPath)) // Most clusters have none.
	for _, node := range file.Nodes {
		settings, _ := json.Marshal([]any{node.Role, file.SettingsOf(node), ciphertext}) // Text always encodes.
		digest := sha256.Sum256(settings)
		marks[node.Name] = mark{cluster, node.Address, fmt.Sprintf("%x", digest[:12]), node.Labels, node.Taints}
	}
	return marks
}

func markOf(node *corev1.Node) (m mark) {
	if node != nil {
		_ = json.Unmarshal([]byte(node.Annotations[markAnnotation]), &m) // One that cannot be read is as good as none.
	}
	return m
}

// patchFor gives nil if the Node has the mark, and its labels and taints.
func (m mark) patchFor(node *corev1.Node) map[string]any {
	earlier, labels := markOf(node), map[string]any{}
	for _, key := range sets.Without(sets.Keys(earlier.Labels), slices.Collect(maps.Keys(m.Labels))) {
		labels[key] = nil
	}
	for key, value := range m.Labels {
		if present, found := node.Labels[key]; !found || present != value {
			labels[key] = value
		}
	}
	ours := sets.Map(slices.Concat(earlier.Taints, m.Taints), nodefile.Taint)
	taints := sets.Where(node.Spec.Taints, func(present corev1.Taint) bool {
		return !slices.ContainsFunc(ours, func(taint corev1.Taint) bool { return taint.MatchTaint(&present) })
	})
	taints = append(taints, sets.Map(m.Taints, nodefile.Taint)...)
	words := func(taints []corev1.Taint) []string {
		return sets.Map(taints, func(taint corev1.Taint) string { return taint.ToString() })
	}

	text, _ := json.Marshal(m) // Text always encodes.
	if len(labels) == 0 && sets.Equal(words(taints), words(node.Spec.Taints)) && node.Annotations[markAnnotation] == string(text) {
		return nil
	}
	return map[string]any{
		// The taints are replaced as a whole, so they must not have changed meanwhile.
		"metadata": map[string]any{"resourceVersion": node.ResourceVersion, "labels": labels, "annotations": map[string]any{markAnnotation: string(text)}},
		"spec":     map[string]any{"taints": taints},
	}
}

func (m mark) putOn(ctx plan.WriteContext, cluster *kube.Client, name string) error {
	return retry.OnError(retry.DefaultBackoff, apierrors.IsConflict, func() error {
		object, err := cluster.Get(ctx, "v1", nodeRef(name))
		if object == nil {
			return err
		}
		if patch := m.patchFor(asNode(object)); patch != nil {
			return cluster.MergePatch(ctx, "v1", nodeRef(name), patch)
		}
		return nil
	})
}

func nodeRef(name string) report.Ref { return report.Ref{Kind: "Node", Name: name} }

func asNode(object *unstructured.Unstructured) *corev1.Node {
	if object == nil {
		return nil
	}
	node := &corev1.Node{}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, node) // The server has checked its shape.
	return node
}

// isUp reports whether a Node is Ready, or lacks only the network plug-in that git is to bring.
func isUp(node *corev1.Node, bringsNetwork bool) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && (c.Status == corev1.ConditionTrue || bringsNetwork && c.Status == corev1.ConditionFalse && live.BlamesNetwork(c.Message))
	})
}

func (w *wanted) bringsNetwork() bool {
	return w.SettingsOf(w.Servers()[0]).Config["flannel-backend"] == "none"
}

// isAsGitSays reports whether a Node shows that its host needs no look.
func (w *wanted) isAsGitSays(node *corev1.Node, m mark) bool {
	present := markOf(node)
	return isUp(node, w.bringsNetwork()) && !isOlder(node.Status.NodeInfo.KubeletVersion, w.Version) &&
		present.Cluster == m.Cluster && present.Address == m.Address && present.Settings == m.Settings
}
