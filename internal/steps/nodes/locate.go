package nodes

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/kubeconfig"
)

// Cluster is the one that the user has named, until Locate knows better.
func (f *Fleet) Cluster() kube.Config { return f.cluster }

// MayBeNew reports whether the options name hosts.
func (f *Fleet) MayBeNew() bool { return len(f.given.nodes) > 0 }

// Locate takes the kubeconfig's cluster only if its Nodes prove that it is the
// one in git. Otherwise the hosts say which cluster is theirs, if any.
func (f *Fleet) Locate(ctx context.Context, view pipeline.View) (right bool, err error) {
	repository, err := view.OpenRepository()
	if err != nil || f.done || f.survey != nil && f.wanted.head == repository.Git.Head() {
		return true, err
	}
	wasListed := f.wanted != nil
	f.survey = nil
	f.wanted, err = readWanted(repository, f.given, view.Run().Update)
	if wasListed && f.wanted == nil && err == nil {
		err = report.Errorf(report.Failed, "someone has just taken the nodes out of git").WithHint("see which cluster your kubeconfig points at, and run the command again")
	}
	if f.wanted == nil || err != nil {
		return true, err
	}
	f.wanted.conceal(f.events)
	f.entry = kubeconfig.For(repository.URL, repository.Path, f.opts.Cluster.Kubeconfig, f.opts.Cluster.Context)
	f.marks = marksIn(repository.Git.FS(), repository.Path, f.entry.Owner)

	opened := f.glimpseAtOpened(ctx, view, repository)
	if f.isSettled(opened) {
		return true, nil
	}
	known := opened
	if own := f.glimpseAtOwnContext(ctx); own != nil && !opened.isOf(f.entry.Owner) {
		if known = own; f.isSettled(own) {
			f.cluster = own.config
			return false, nil
		}
	}

	f.survey, err = f.askHosts(ctx, known)
	if err = errors.Join(err, f.entry.Check()); err != nil {
		return false, err
	}
	living := f.survey.living
	switch same := opened != nil && living != nil && opened.id == living.id; {
	case same && f.cluster.Content == nil:
		f.survey.access = nil // The user's kubeconfig has it.
		return true, nil
	case !same && opened != nil && f.opts.Cluster.Context != "":
		return false, report.Errorf(report.Refused, "the cluster of context %s is not that of the nodes in %s", opened.Context(), f.file()).
			WithHint("leave out --context; to try the repository on that cluster, add --rehearse")
	case living != nil:
		f.cluster = living.config
	default:
		f.cluster = kube.Config{Blank: f.wanted.Version, Events: f.events}
	}
	return false, nil
}

// glimpse is a cluster that answers.
type glimpse struct {
	*kube.Client
	config kube.Config
	// id is the UID of kube-system.
	id    string
	nodes map[string]*corev1.Node
	// followsGit says that its Flux applies this very folder of this repository.
	followsGit bool
}

var errNoCluster = errors.New("no cluster answers")

func glimpseAt(ctx context.Context, client *kube.Client, config kube.Config) (*glimpse, error) {
	if client.IsBlank() {
		return nil, errNoCluster
	}
	system, systemErr := client.Get(ctx, "v1", report.Ref{Kind: "Namespace", Name: "kube-system"})
	nodes, err := client.List(ctx, "v1", "Node", "")
	if err := errors.Join(systemErr, err); err != nil {
		return nil, err
	}
	if system == nil {
		return nil, errNoCluster
	}
	g := &glimpse{Client: client, config: config, id: string(system.GetUID()), nodes: map[string]*corev1.Node{}}
	for _, node := range nodes {
		g.nodes[node.GetName()] = asNode(node)
	}
	return g, nil
}

func connect(ctx context.Context, config kube.Config) (*glimpse, error) {
	// The client would wait for minutes on a server that has lost its quorum.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	client, err := kube.Connect(ctx, config)
	if err != nil {
		return nil, err
	}
	return glimpseAt(ctx, client, config)
}

// glimpseAtOpened gives nil for a cluster that does not answer, which the hosts are then asked about.
func (f *Fleet) glimpseAtOpened(ctx context.Context, view pipeline.View, repository *pipeline.Repository) *glimpse {
	present, err := view.OpenFlux()
	if err != nil {
		return nil
	}
	client, _ := view.OpenCluster() // Flux has been read through it.
	g, _ := glimpseAt(ctx, client, f.cluster)
	if follows, found := present.Follows(); found && g != nil {
		g.followsGit = repository.URL.Is(follows.URL) && follows.Path == repository.Path
	}
	return g
}

// glimpseAtOwnContext tries the context that an earlier run has made, where that is not the current one.
func (f *Fleet) glimpseAtOwnContext(ctx context.Context) *glimpse {
	config := f.opts.Cluster
	_, current, _ := kube.Contexts(config.Kubeconfig) // With no kubeconfig there is no such context.
	own := kubeconfig.Find(f.entry)
	if config.Context != "" || slices.Contains([]string{"", current, f.cluster.Context}, own) {
		return nil
	}
	config.Context = own
	g, _ := connect(ctx, config) // One that does not answer is what the hosts are asked about.
	return g
}

// node gives nil if the cluster lacks it, or there is no cluster.
func (g *glimpse) node(name string) *corev1.Node {
	if g == nil {
		return nil
	}
	return g.nodes[name]
}

// isOf reports whether any Node has the mark of a cluster in git.
func (g *glimpse) isOf(cluster string) bool {
	if g != nil {
		for _, node := range g.nodes {
			if markOf(node).Cluster == cluster {
				return true
			}
		}
	}
	return false
}

// hasServer reports whether one of the listed servers is among its Nodes, at the same address.
func (g *glimpse) hasServer(cluster string, servers []nodefile.Node) bool {
	return slices.ContainsFunc(servers, func(server nodefile.Node) bool {
		m := markOf(g.node(server.Name))
		return m.Cluster == cluster && m.Address == server.Address
	})
}

// isSettled reports whether no host needs a look.
func (f *Fleet) isSettled(g *glimpse) bool {
	return len(f.wanted.reasons) == 0 && !slices.ContainsFunc(f.wanted.Nodes, func(node nodefile.Node) bool {
		return !f.wanted.isAsGitSays(g.node(node.Name), f.marks[node.Name])
	})
}
