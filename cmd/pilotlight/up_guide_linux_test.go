package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/lab/console"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/ui"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// guided runs a guide over up, with keys typed ahead, and returns the screen.
func guided(t *testing.T, opts bootstrap.UpOptions, keys string, up func(g *guide, opts bootstrap.UpOptions) error) (string, error) {
	t.Helper()
	t.Setenv("TERM", "dumb")
	c := console.Open(t)
	a, flags := settle(t, "up")
	a.ui = ui.New(ui.Options{Stdin: c.TTY, Stdout: c.TTY, Stderr: c.TTY})
	opts.Timeout = bootstrap.DefaultTimeout
	g := a.newGuide(flags, &opts)
	g.followedURL = func(context.Context, bootstrap.ClusterOptions, func(bootstrap.Event)) (string, error) { return "", nil }
	// Ctrl-D ends a guide that asks more than it should.
	c.Type(keys + "\x04")
	_, err := g.run(func(_ context.Context, opts bootstrap.UpOptions) (bootstrap.Result, error) {
		return bootstrap.Result{}, up(g, opts)
	})
	a.ui.Println("the end")
	c.Await("the end")
	return c.Seen(), err
}

func TestGuideAsksOnlyForWhatIsMissing(t *testing.T) {
	isolate(t)
	t.Setenv("KUBECONFIG", writeFile(t, "kubeconfig", "{current-context: pi, contexts: [{name: pi, context: {}}]}"))
	key, _ := secrets.Generate()
	sshKey, _ := ssh.NewKey()
	writeFile(t, "my key.txt", string(key.Marshal()))
	writeFile(t, "id", string(sshKey))
	const https, ssh = "https://git.example.com/home/fleet", "git@git.example.com:home/fleet"
	wanting := func(flag string) error { return report.ForWantOf(flag, report.Errorf(report.Usage, "no %s", flag)) }
	_, noAPI := githost.Host{Kind: githost.GitHub}.Client(git.Auth{})
	hasKey := func(o bootstrap.UpOptions) bool { return o.Keys.Key.String() == key.String() }

	for name, c := range map[string]struct {
		given   bootstrap.RepositoryOptions
		problem error
		keys    string
		// solved is nil where the problem has to stand.
		solved func(bootstrap.UpOptions) bool
	}{
		"a URL, at the second try": {problem: wanting("url"), keys: "fleet\n" + https + "\n", solved: func(o bootstrap.UpOptions) bool { return o.Repository.URL == https }},
		"a token, at the second try": {given: bootstrap.RepositoryOptions{URL: https}, problem: git.ErrAuth, keys: "wrong\n right \n",
			solved: func(o bootstrap.UpOptions) bool { return o.Repository.Auth.Token == "right" }},
		"a token for the host's API": {given: bootstrap.RepositoryOptions{URL: ssh, DeployKey: true}, problem: noAPI, keys: "right\n",
			solved: func(o bootstrap.UpOptions) bool { return o.Repository.Auth.Token == "right" }},
		"an SSH key": {given: bootstrap.RepositoryOptions{URL: ssh}, problem: git.ErrAuth, keys: "missing\nkubeconfig\nid\n",
			solved: func(o bootstrap.UpOptions) bool { return string(o.Repository.Auth.PrivateKey) == string(sshKey) }},
		"a path":                {problem: wanting("path"), keys: "clusters/lab\n", solved: func(o bootstrap.UpOptions) bool { return o.Repository.Path == "clusters/lab" }},
		"a pasted key file":     {problem: wanting("age-key-file"), keys: string(key.Marshal()), solved: hasKey},
		"the name of that file": {problem: wanting("age-key-file"), keys: "nonsense\n'my key.txt'\n", solved: hasKey},

		"no answer":                     {problem: wanting("path"), keys: "\n"},
		"a token that was given":        {given: bootstrap.RepositoryOptions{URL: https, Auth: bootstrap.GitAuth{Token: "old"}}, problem: git.ErrAuth},
		"an address that was given":     {given: bootstrap.RepositoryOptions{URL: https}, problem: git.ErrNotFound},
		"a problem that has no answer":  {problem: io.ErrClosedPipe},
		"an answer would not be enough": {problem: errors.Join(wanting("path"), io.ErrClosedPipe)},
	} {
		t.Run(name, func(t *testing.T) {
			screen, err := guided(t, bootstrap.UpOptions{Repository: c.given}, c.keys, func(_ *guide, opts bootstrap.UpOptions) error {
				if c.solved != nil && c.solved(opts) {
					return nil
				}
				return c.problem
			})
			if c.solved != nil && err != nil || c.solved == nil && !errors.Is(err, c.problem) {
				t.Errorf("got %v after:\n%s", err, screen)
			}
		})
	}
}

func TestGuideOffersTheDeployKeyFirst(t *testing.T) {
	isolate(t)
	t.Setenv("KUBECONFIG", writeFile(t, "kubeconfig", "{}"))
	t.Setenv("GITEA_TOKEN", "found")
	refused := report.Errorf(report.Refused, "refused")
	for name, c := range map[string]struct {
		provider, token, keys string
		// byHTTPS says that git names an address which a key cannot use.
		byHTTPS, mayNotAddKeys bool
		want                   string
	}{
		"Enter takes the key":           {provider: "gitea", token: "own", keys: "\ny\n", want: "key"},
		"a key where git says HTTPS":    {provider: "gitea", token: "own", keys: "1\ny\n", byHTTPS: true, want: "key, by a commit"},
		"a token that may not add keys": {provider: "gitea", token: "own", keys: "1\n2\ny\n", mayNotAddKeys: true, want: "own"},
		"another token":                 {provider: "gitea", token: "own", keys: "4\n2\nwrong\n2\nreader\ny\n", want: "reader"},
		"the user's own":                {provider: "gitea", token: "own", keys: "3\ny\n", want: "own"},
		"a found token, and Enter":      {provider: "gitea", keys: "\ny\n", want: "key"},
		"a found token, by choice":      {provider: "gitea", keys: "3\ny\n", want: "found"},
		"a host with no known API":      {token: "own", keys: "y\n", want: "own"},
	} {
		t.Run(name, func(t *testing.T) {
			var got string
			given := bootstrap.RepositoryOptions{URL: "https://git.example.com/home/fleet", Provider: c.provider, Auth: bootstrap.GitAuth{Token: c.token}}
			screen, err := guided(t, bootstrap.UpOptions{Repository: given}, c.keys, func(_ *guide, opts bootstrap.UpOptions) error {
				var kind report.CredentialKind
				switch repository := opts.Repository; {
				case repository.DeployKey && (c.mayNotAddKeys || c.byHTTPS && !opts.Update):
					return refused
				case repository.DeployKey:
					got, kind = "key", report.DeployKey
				case repository.FluxToken == "wrong", repository.FluxToken+repository.Auth.Token == "":
					return report.ForWantOf(credential.FluxTokenFlag, refused)
				case repository.FluxToken != "":
					got, kind = repository.FluxToken, report.FluxToken
				default:
					got, kind = repository.Auth.Token, report.OwnToken
				}
				if opts.Update {
					got += ", by a commit"
				}
				return opts.Confirm(t.Context(), "pi", []bootstrap.Change{{Verb: report.Create, Credential: report.Credential{Kind: kind}}})
			})
			offer := "1. a new deploy key"
			if c.provider == "" {
				offer = "--deploy-key"
			}
			if err != nil || got != c.want || !strings.Contains(screen, offer) || strings.Count(screen, "The plan for") != 1 {
				t.Errorf("Flux got %q, with %v, after:\n%s", got, err, screen)
			}
		})
	}
}

func TestGuideAsksForTheCluster(t *testing.T) {
	isolate(t)
	writeFile(t, "pi.yaml", "contexts: [{name: pi, context: {}}]")
	_, noCluster := kube.Connect(t.Context(), kube.Config{Kubeconfig: "none.yaml"})
	const url = "https://git.example.com/home/fleet"
	for name, c := range map[string]struct {
		context, keys string
		nodesInGit    bool
		want          string
	}{
		"a kubeconfig":         {keys: "3\n2\nnone.yaml\npi.yaml\npie\npi\n", want: "{pi.yaml pi} [] [] <nil>"},
		"one machine":          {keys: "\npi@one.local\n\n", want: "{ } [pi@one.local] [] <nil>"},
		"several, with slips":  {keys: "1\npi@\npi@one, pi@two\npi@two\npi@three\n", want: "{ } [pi@one pi@two] [pi@three] <nil>"},
		"a host that is not":   {keys: "1\ntypo\ntwo\none\n\n", want: "{ } [one] [] <nil>"},
		"no answer":            {keys: "1\n\n", want: "{ } [] [] " + noCluster.Error()},
		"a context that fails": {context: "pi", want: "{ pi} [] [] " + noCluster.Error()},
		"git lists the nodes":  {nodesInGit: true, want: "{ } [] [] <nil>"},
	} {
		var got bootstrap.UpOptions
		given := bootstrap.UpOptions{Repository: bootstrap.RepositoryOptions{URL: url}, Cluster: bootstrap.ClusterOptions{Context: c.context}}
		screen, err := guided(t, given, "token\n"+c.keys, func(_ *guide, opts bootstrap.UpOptions) error {
			switch got = opts; {
			case opts.Repository.Auth.Token == "":
				return errors.Join(noCluster, git.ErrAuth)
			case slices.Contains(opts.Hosts.Servers, "typo"):
				return ssh.ErrUnreachable
			case c.nodesInGit || len(opts.Hosts.Servers) > 0 || opts.Cluster.Kubeconfig != "":
				return nil
			}
			return noCluster
		})
		if result := fmt.Sprint(got.Cluster, got.Hosts.Servers, got.Hosts.Agents, err); result != c.want {
			t.Errorf("%s: got %s after:\n%s", name, result, screen)
		}
	}
}

func TestGuideAsksAgainOnlyAboutMoreChanges(t *testing.T) {
	isolate(t)
	t.Setenv("KUBECONFIG", writeFile(t, "kubeconfig", "{}"))
	attempts, clock := 0, time.Now()
	screen, err := guided(t, bootstrap.UpOptions{}, "\nyes\nn\n", func(g *guide, opts bootstrap.UpOptions) error {
		attempts++
		g.now = func() time.Time {
			clock = clock.Add(2 * planLife)
			return clock
		}
		changes := []bootstrap.Change{{Verb: report.Create, Ref: report.Ref{Kind: "File", Name: "a"}, Diff: fmt.Sprint(attempts)}}
		if err := opts.Confirm(t.Context(), "pi", changes); err != nil {
			return err
		}
		return opts.Confirm(t.Context(), "pi", append(changes, bootstrap.Change{Verb: report.Delete, Ref: changes[0].Ref}))
	})
	if attempts != 2 || strings.Count(screen, "The plan for pi:") != 2 || report.CodeOf(err) != report.Refused {
		t.Errorf("want a fresh attempt after the slow answer, and two plans; got %d and %v after:\n%s", attempts, err, screen)
	}
}

func TestCtrlCEndsTheWaitForStandardInput(t *testing.T) {
	isolate(t)
	silent, other, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = other.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out strings.Builder
	if code := run(ctx, []string{"up", "--token-file=-"}, silent, &out, &out); code != 1 || !strings.Contains(out.String(), "carries on") {
		t.Errorf("got %d:\n%s", code, out.String())
	}
}
