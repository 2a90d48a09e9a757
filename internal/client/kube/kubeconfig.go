package kube

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const copyKubeconfigHint = "copy " + K3sKubeconfig + " from the server again and set its address in it: every new k3s installation has new certificates; `pilotlight kubeconfig --server USER@HOST` does that for you"

// ErrNoKubeconfig says that none was named, and none is in the usual places.
var ErrNoKubeconfig = errors.New("found no kubeconfig")

// kubeconfig is the chosen context.
type kubeconfig struct {
	context string
	config  *rest.Config
	// serverFile is the file that has the server's address.
	serverFile string
	blank      bool
}

// loadKubeconfig, unlike kubectl, never falls back to localhost:8080.
func loadKubeconfig(cfg Config, k3sFile string) (kubeconfig, error) {
	if cfg.Blank != "" {
		return blankCluster(cfg.Blank), nil
	}
	rules := &clientcmd.ClientConfigLoadingRules{}
	where, load := "the server's "+K3sKubeconfig, func() (*clientcmdapi.Config, error) { return clientcmd.Load(cfg.Content) }
	if cfg.Content == nil {
		files, err := findKubeconfig(cfg, k3sFile)
		if err != nil {
			return kubeconfig{}, err
		}
		rules.Precedence, where, load = files, strings.Join(files, ", "), rules.Load
	}
	merged, err := load()
	if err != nil {
		// The parser's own words may quote a key or a token.
		return kubeconfig{}, report.Errorf(report.Usage, "%s is not a valid kubeconfig", where).
			WithHint("copy %s from the server again, whole and unchanged but for its address", K3sKubeconfig)
	}

	name := cmp.Or(cfg.Context, merged.CurrentContext)
	if cfg.Content != nil {
		merged.Contexts[name] = merged.Contexts[merged.CurrentContext]
	}
	if merged.Contexts[name] == nil {
		return kubeconfig{}, unknownContext(where, name, sets.Keys(merged.Contexts))
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*merged, name, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("it names no server")
	}
	if err != nil {
		return kubeconfig{}, report.Errorf(report.Usage, "cannot use context %q of %s: %w", name, where, err).
			WithHint("mend the kubeconfig, or choose another context with --context")
	}
	return kubeconfig{context: name, config: config, serverFile: merged.Clusters[merged.Contexts[name].Cluster].LocationOfOrigin}, nil
}

func unknownContext(where, name string, known []string) error {
	if len(known) == 0 {
		return report.Errorf(report.Usage, "%s has no contexts", where).
			WithHint("pass a copy of the server's %s with --kubeconfig", K3sKubeconfig)
	}
	problem := report.Errorf(report.Usage, "%s has no context %q", where, name)
	if name == "" {
		problem = report.Errorf(report.Usage, "%s has no current context", where)
	}
	return problem.WithDetails("contexts: " + strings.Join(known, ", ")).WithHint("choose one with --context")
}

// findKubeconfig returns the readable files of the first source that is set.
// A flag or variable that names no file is an error: falling through to the
// next source could reach another cluster.
func findKubeconfig(cfg Config, k3sFile string) ([]string, error) {
	if cfg.Kubeconfig != "" {
		return namedFiles("--kubeconfig", cfg.Kubeconfig)
	}
	if list := os.Getenv(clientcmd.RecommendedConfigPathEnvVar); list != "" {
		return namedFiles(clientcmd.RecommendedConfigPathEnvVar, filepath.SplitList(list)...)
	}
	if home, err := os.UserHomeDir(); err == nil {
		if files, err := readable(filepath.Join(home, ".kube", "config")); err != nil || len(files) > 0 {
			return files, err
		}
	}
	files, err := readable(k3sFile)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, report.Errorf(report.Usage, "%w", ErrNoKubeconfig).
			WithDetails("looked at: --kubeconfig, KUBECONFIG, ~/.kube/config, "+k3sFile).
			WithHint("fetch it with `pilotlight kubeconfig --server USER@HOST`, or pass a copy of the k3s server's %s with --kubeconfig", K3sKubeconfig)
	}
	cfg.Events.Send(report.Message{Level: report.Info, Text: "using k3s's kubeconfig " + k3sFile})
	return files, nil
}

func namedFiles(source string, paths ...string) ([]string, error) {
	files, err := readable(paths...)
	if err == nil && len(files) == 0 {
		return nil, report.Errorf(report.Usage, "the kubeconfig %s does not exist", strings.Join(paths, ", ")).
			WithHint("correct %s, or leave it out to use ~/.kube/config or k3s's own file", source)
	}
	return files, err
}

// readable drops the paths that do not exist, and fails on one that exists
// but cannot be read.
func readable(paths ...string) ([]string, error) {
	var files []string
	for _, path := range paths {
		switch _, err := os.ReadFile(path); {
		case err == nil:
			files = append(files, path)
		case !errors.Is(err, fs.ErrNotExist):
			return nil, unreadable(path, err)
		}
	}
	return files, nil
}

func unreadable(path string, err error) error {
	if !errors.Is(err, fs.ErrPermission) {
		return report.Errorf(report.Usage, "cannot read the kubeconfig: %w", err).
			WithHint("pass the path of a kubeconfig file with --kubeconfig")
	}
	problem := report.Errorf(report.Usage, "this user may not read the kubeconfig %s", path)
	if strings.HasSuffix(path, K3sKubeconfig) {
		return problem.WithHint("%s", PrivateCopyHint)
	}
	return problem.WithHint("run pilotlight with sudo; or, if this is your copy, make it yours: `sudo chown \"$USER\" %q`", path)
}

// Contexts lists the contexts of the kubeconfig that Connect would read, and
// names the current one. It contacts no cluster.
func Contexts(kubeconfig string) (names []string, current string, err error) {
	files, err := findKubeconfig(Config{Kubeconfig: kubeconfig}, K3sKubeconfig)
	if err != nil {
		return nil, "", err
	}
	merged, err := (&clientcmd.ClientConfigLoadingRules{Precedence: files}).Load()
	if err != nil {
		return nil, "", nil // Connect explains it, without the parser's words.
	}
	return sets.Keys(merged.Contexts), merged.CurrentContext, nil
}

// K3sKubeconfig is where a k3s server writes its administrator's kubeconfig.
const K3sKubeconfig = "/etc/rancher/k3s/k3s.yaml"

// PrivateCopyHint says how to use that file, which only root may read. The
// variable is set because many guides point it at the original.
const PrivateCopyHint = "run pilotlight with sudo, or use a private copy: `mkdir -p ~/.kube && sudo install -m 600 -o \"$USER\" " +
	K3sKubeconfig + " ~/.kube/config && export KUBECONFIG=~/.kube/config`"

// K3sInstalled says whether the machine with this root folder has k3s. Its
// kubeconfig does not count: people copy that to the same place on a laptop.
func K3sInstalled(root fs.FS) bool {
	traces := []string{"var/lib/rancher/k3s", "etc/systemd/system/k3s.service", "etc/systemd/system/k3s-agent.service", "etc/init.d/k3s"}
	return slices.ContainsFunc(traces, func(name string) bool {
		_, err := fs.Lstat(root, name)
		return err == nil
	})
}
