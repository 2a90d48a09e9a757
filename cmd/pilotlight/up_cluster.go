package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var (
	kubeconfigQuestion = question{flag: "kubeconfig", text: "Kubeconfig file:", take: (*guide).takeKubeconfig}
	contextQuestion    = question{flag: "context", text: "Context:", take: (*guide).takeContext}
	serversQuestion    = question{flag: "server", take: (*guide).takeServers,
		text: "The server runs the cluster, and pods too. Write it as you would for ssh, such as pi@one.local.\nName three, with spaces between, for a cluster that outlives one of them.\nServer:"}
)

// chooseCluster asks only what git cannot know. Without a kubeconfig, the
// repository may still list the nodes, so that question waits until it is read.
func (g *guide) chooseCluster() error {
	if _, _, err := kube.Contexts(g.opts.Cluster.Kubeconfig); err != nil && g.opts.Rehearsal.Enabled && g.opts.Cluster.Kubeconfig == "" {
		return g.ask(kubeconfigQuestion, err)
	}
	return g.chooseContext()
}

func (g *guide) chooseContext() error {
	names, current, _ := kube.Contexts(g.opts.Cluster.Kubeconfig) // Up reports a kubeconfig that it needs and cannot read.
	if g.opts.Cluster.Context != "" || len(g.opts.Hosts.Servers) > 0 || len(names) == 0 || slices.Contains(names, current) {
		return nil
	}
	return g.ask(contextQuestion, report.Errorf(report.Usage, "the kubeconfig has no current context").
		WithDetails(names...).WithHint("choose one with --context"))
}

// questionAboutCluster offers to install k3s where no cluster answers, git lists
// no nodes, and the user has named none. A mistyped host is asked for again.
func (g *guide) questionAboutCluster(problem *report.Error) (question, bool) {
	switch cluster := g.opts.Cluster; {
	case g.agreed != nil || g.opts.Rehearsal.Enabled:
	case errors.Is(problem, ssh.ErrUnreachable):
		return serversQuestion, g.answered[serversQuestion.flag]
	case !errors.Is(problem, kube.ErrNoCluster) || problem.Code == report.Refused: // A cluster that refuses is there.
	case cluster.Context == "" && (cluster.Kubeconfig == "" || g.answered[kubeconfigQuestion.flag]):
		return question{flag: "cluster", offer: "1", take: func(g *guide, answer string) error { return g.takeWayToCluster(answer, problem) },
			text: "No cluster answers, and the repository lists no nodes. pilotlight can:\n" +
				"  1. install k3s on machines that you can log in to with SSH\n" +
				"  2. use a cluster that runs already, from its kubeconfig file\nYour choice [1]:"}, true
	}
	return question{}, false
}

func (g *guide) takeWayToCluster(answer string, problem error) error {
	next, known := map[string]question{"1": serversQuestion, "2": kubeconfigQuestion}[answer]
	if !known {
		return errors.New("answer with 1 or 2")
	}
	delete(g.answered, next.flag)
	if err := g.ask(next, nil); err != nil || g.answered[next.flag] {
		return err
	}
	return unanswered{problem}
}

// unanswered ends a question whose follow-up has got no answer.
type unanswered struct{ error }

func (g *guide) takeServers(answer string) error {
	addresses := func(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }
	hosts := &g.opts.Hosts
	hosts.Servers = addresses(answer)
	if _, err := machine.ParseMembers(hosts.Servers, nil); err != nil {
		return err
	}
	if given, _ := g.flags.GetStringSlice("agent"); len(given) > 0 {
		return nil
	}
	hosts.Agents = nil
	return g.ask(question{flag: "agent", text: "Agents only run pods. Name them the same way, or press Enter for none.\nAgents:", take: func(_ *guide, answer string) error {
		_, err := machine.ParseMembers(hosts.Servers, addresses(answer))
		if err == nil {
			hosts.Agents = addresses(answer)
		}
		return err
	}}, nil)
}

// Answers that are not secret are set as flags too, for the recovery command.

func (g *guide) takeKubeconfig(answer string) error {
	file := typedFile(answer)
	if _, _, err := kube.Contexts(file); err != nil {
		return err
	}
	g.opts.Cluster.Kubeconfig = file
	return errors.Join(g.flags.Set("kubeconfig", file), g.chooseContext())
}

func (g *guide) takeContext(answer string) error {
	if names, _, _ := kube.Contexts(g.opts.Cluster.Kubeconfig); !slices.Contains(names, answer) {
		return errors.New("the kubeconfig has no such context")
	}
	g.opts.Cluster.Context = answer
	return g.flags.Set("context", answer)
}
