package kubeconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/pilotlight-sh/pilotlight/internal/base/atomicfile"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// markName is the extension by which pilotlight knows a cluster entry that it made. It changes no other.
const markName = "pilotlight.sh"

type mark struct {
	Owner string `json:"owner" yaml:"owner"`
}

// Target is a place in the user's kubeconfig.
type Target struct {
	// File and Context are the user's choices, if any.
	File, Context string
	// Name is the context's, unless that is taken.
	Name string
	// Owner is what stays the same when the cluster is rebuilt: its repository and its path. It may be empty.
	Owner string
}

// For gives the Target of the cluster that a folder of a repository defines.
func For(url git.URL, clusterPath, file, context string) Target {
	name := path.Base(clusterPath)
	if clusterPath == "." {
		name = path.Base(url.Path())
	}
	// Every spelling of the repository's address gives the same Owner.
	return Target{File: file, Context: context, Name: name, Owner: url.Hostname() + "/" + strings.ToLower(url.Path()) + "//" + clusterPath}
}

// Merge is where a cluster's context is, or will be.
type Merge struct {
	File, Context string
	// Current says that kubectl uses it without --context.
	Current bool
	// Plan is nil if nothing differs.
	Plan plan.Plan

	content []byte
}

// files are those that kubectl reads.
func (t Target) files() []string {
	if t.File != "" {
		return []string{t.File}
	}
	if listed := sets.Without(filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)), []string{""}); len(listed) > 0 {
		return listed
	}
	home, _ := os.UserHomeDir() // Without one, kubectl too looks in the current folder.
	return []string{filepath.Join(home, ".kube", "config")}
}

// Path is the file that a new context goes into: the first that exists, as with kubectl.
func (t Target) Path() string {
	existing, _ := sets.Find(t.files(), func(file string) bool {
		_, err := os.Stat(file)
		return err == nil
	})
	return cmp.Or(existing, t.files()[0])
}

// Check refuses a kubeconfig that no context could be merged into.
func (t Target) Check() error {
	_, err := t.load()
	return err
}

func (t Target) load() (*api.Config, error) {
	config, err := (&clientcmd.ClientConfigLoadingRules{Precedence: t.files()}).Load()
	if err != nil { // The parser's words may quote a key.
		return nil, report.Errorf(report.Usage, "cannot read the kubeconfig %s, so the cluster cannot be added to it", t.Path()).
			WithHint("`kubectl config view` says what is wrong with it; or name another file with --kubeconfig")
	}
	return config, nil
}

func markOf(config *api.Config, name string) (m mark, marked bool) {
	if cluster := config.Clusters[name]; cluster != nil {
		extension, _ := cluster.Extensions[markName].(*runtime.Unknown)
		marked = extension != nil && json.Unmarshal(extension.Raw, &m) == nil
	}
	return m, marked
}

// Find names the context that an earlier merge has made for the Owner, or gives "".
func Find(t Target) string {
	config, err := t.load()
	if err != nil || t.Owner == "" {
		return ""
	}
	names := append([]string{config.CurrentContext}, sets.Keys(config.Contexts)...)
	name, _ := sets.Find(names, func(name string) bool {
		if config.Contexts[name] == nil {
			return false
		}
		m, _ := markOf(config, config.Contexts[name].Cluster)
		return m.Owner == t.Owner
	})
	return name
}

// ownEntry finds the one that pilotlight made for this cluster, perhaps before its
// rebuild. The address proves nothing: another home may have a cluster at the same one.
func (t Target) ownEntry(config *api.Config, a *Access) (name string, found bool) {
	for _, fits := range []func(name string, m mark) bool{
		func(name string, _ mark) bool {
			return bytes.Equal(config.Clusters[name].CertificateAuthorityData, a.ca)
		},
		func(_ string, m mark) bool { return t.Owner != "" && m.Owner == t.Owner },
		func(name string, m mark) bool { // The user has named it, and nothing speaks against that.
			named := config.Contexts[t.Context]
			return named != nil && named.Cluster == name && (t.Owner == "" || m.Owner == "") && config.Clusters[name].Server == a.Server
		},
	} {
		for _, name := range sets.Keys(config.Clusters) {
			if m, marked := markOf(config, name); marked && fits(name, m) {
				return name, true
			}
		}
	}
	return "", false
}

// entries are the names that lead to a cluster. Its user has the name of the cluster.
type entries struct{ context, cluster string }

// choose keeps to the entries of an earlier merge, and otherwise takes free names.
func (t Target) choose(config *api.Config, a *Access) entries {
	free := func(wish string, taken func(string) bool) string {
		name := wish
		for n := 2; taken(name); n++ {
			name = fmt.Sprintf("%s-%d", wish, n)
		}
		return name
	}
	own, found := t.ownEntry(config, a)
	if !found {
		own = free(cmp.Or(t.Context, t.Name), func(name string) bool {
			return config.Clusters[name] != nil || config.AuthInfos[name] != nil || config.Contexts[name] != nil
		})
	}
	// The user may have renamed the context, or added others.
	leadsThere := func(name string) bool {
		context := config.Contexts[name]
		return context != nil && context.Cluster == own && context.AuthInfo == own
	}
	if t.Context != "" && (config.Contexts[t.Context] == nil || leadsThere(t.Context)) {
		return entries{t.Context, own}
	}
	context, found := sets.Find(append([]string{config.CurrentContext, own}, sets.Keys(config.Contexts)...), leadsThere)
	if !found {
		context = free(own, func(name string) bool { return config.Contexts[name] != nil })
	}
	return entries{context, own}
}

// Plan writes nothing. Its change looks at the file again, which may be long after.
func (t Target) Plan(a *Access) (Merge, error) {
	config, err := t.load()
	if err != nil {
		return Merge{}, err
	}
	names := t.choose(config, a)
	m := Merge{File: t.Path(), Context: names.context, Current: config.CurrentContext == names.context}
	if cluster := config.Clusters[names.cluster]; cluster != nil {
		m.File = cluster.LocationOfOrigin
	}
	old, err := os.ReadFile(m.File)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return m, err
	}

	// Another cluster stays the current one: the user's next kubectl is meant for it.
	current := config.Contexts[config.CurrentContext]
	takesOver := current == nil || config.Clusters[current.Cluster] == nil || isPredecessor(config.Clusters[current.Cluster], a) && current.Cluster != names.cluster
	m.Current = m.Current || takesOver
	earlier, _ := markOf(config, names.cluster)
	edit := &editor{data: old}
	edit.put(names, a, mark{cmp.Or(t.Owner, earlier.Owner)}, config.Contexts[names.context] == nil, takesOver)
	if edit.err != nil {
		return m, report.Errorf(report.Refused, "cannot add the cluster to %s: %w", m.File, edit.err).WithHint("name another file with --kubeconfig")
	}
	if m.content = edit.data; bytes.Equal(m.content, old) {
		return m, nil
	}

	write := report.Change{Verb: report.Create, Ref: report.Ref{Kind: "Context", Name: m.Context}, Diff: fmt.Sprintf("+server: %s (in %s)\n", a.Server, m.File)}
	if config.Contexts[m.Context] != nil {
		write.Verb = report.Update
	}
	m.Plan = plan.Plan{{Writes: []report.Change{write}, Apply: func(ctx plan.WriteContext) error {
		_, err := t.Save(ctx, a)
		return err
	}}}
	return m, nil
}

// isPredecessor says that an entry is for the cluster that was at this address before.
func isPredecessor(cluster *api.Cluster, a *Access) bool {
	return cluster.Server == a.Server && len(cluster.CertificateAuthorityData) > 0 && !bytes.Equal(cluster.CertificateAuthorityData, a.ca)
}

// Save merges at once. The Plan of its result only lists what it wrote.
func (t Target) Save(_ plan.WriteContext, a *Access) (Merge, error) {
	m, err := t.Plan(a)
	if err != nil || m.Plan == nil {
		return m, err
	}
	if err := atomicfile.Write(m.File, m.content, 0o600); err != nil {
		return m, report.Errorf(report.Failed, "cannot save the kubeconfig: %w", err).WithHint("name a file that you can write with --kubeconfig")
	}
	return m, nil
}
