package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/gitops"
	"github.com/pilotlight-sh/pilotlight/internal/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const defaultPath = "clusters/home"

// snapshot is what there is before a command writes: git, the cluster and the
// keys at hand.
type snapshot struct {
	narrator
	cluster *kube.Client
	live    liveFlux
	repo    *gitops.Repository
	url     gitops.URL
	// path is the cluster's folder.
	path string
	// keys are the user's or, when the user has none, the cluster's.
	keys secrets.Keyring
	// keysFromCluster says that this machine has no key.
	keysFromCluster bool

	clusters    func() []string
	looseSecret func(report.Ref) *tree.Object
}

// readSnapshot reads the cluster, the repository and the keys side by side.
func readSnapshot(ctx context.Context, t target) (*snapshot, error) {
	s := &snapshot{narrator: t.narrator, url: t.url, keys: t.keys.Key}
	readCluster := sync.OnceValue(func() error {
		return s.task("Read the cluster", func() (_ string, err error) {
			if s.cluster, err = t.cluster.connect(ctx, t.events); err != nil {
				return "", err
			}
			s.live, err = readLiveFlux(ctx, s.cluster)
			s.conceal(s.live.gitAuth.Token, s.live.gitAuth.BearerToken)
			return fmt.Sprintf("%s, Kubernetes %s", s.cluster.Context(), s.cluster.Version()), err
		})
	})
	// A prompt for a passphrase is over before any progress is drawn.
	var keysErr error
	if s.keys.Empty() {
		s.keys, keysErr = secrets.Discover(ctx, t.keys.Passphrase)
	}
	err := together(readCluster, func() error {
		return s.task("Read the repository", func() (string, error) {
			if err := s.readRepository(ctx, t, readCluster); err != nil {
				return "", err
			}
			head := cmp.Or(fmt.Sprintf("%.8s", s.repo.Head()), "no commit")
			return fmt.Sprintf("%s, %s at %s, path %s", s.url, s.repo.Branch(), head, s.path), nil
		})
	})
	if err = errors.Join(err, keysErr); err != nil {
		return nil, err
	}
	if t.keys.Key.Empty() {
		if err := s.completeKeys(); err != nil {
			return nil, err
		}
	}
	s.looseSecret = s.indexLooseSecrets()
	return s, nil
}

func (s *snapshot) readRepository(ctx context.Context, t target, readCluster func() error) error {
	// followed waits for the cluster, and says what it reads of this repository.
	followed := func() (following, bool) {
		if readCluster() != nil {
			return following{}, false
		}
		follows, found := s.live.follows()
		return follows, found && sameRepository(t.url, follows.url)
	}
	auth := t.ownAuth
	if t.url.IsSSH() || !hasCredential(auth, t.url) {
		var held gitops.Auth
		if _, same := followed(); same {
			held = s.live.gitAuth
		}
		auth = withFallback(auth, held, t.url)
	}
	if err := s.clone(ctx, t.branch, auth); err != nil {
		return err
	}
	if follows, same := followed(); same {
		t.path = cmp.Or(t.path, follows.path)
		if t.branch == "" && follows.branch != "" && follows.branch != s.repo.Branch() {
			t.branch = follows.branch
			if err := s.clone(ctx, t.branch, auth); err != nil {
				return err
			}
		}
	}
	return s.choosePath(t.path)
}

// withFallback fills in what the user did not give from what the cluster reads
// this repository with, so that a re-run needs no credential.
func withFallback(auth, held gitops.Auth, url gitops.URL) gitops.Auth {
	if !hasCredential(auth, url) && hasCredential(held, url) && !url.IsSSH() {
		auth.Username, auth.Token, auth.BearerToken, auth.App = held.Username, held.Token, held.BearerToken, held.App
		auth.AllowInsecureHTTP = true // Flux already sends it to this address.
	}
	if len(auth.PrivateKey) == 0 && url.IsSSH() && !agentAvailable() {
		auth.PrivateKey, auth.Passphrase = held.PrivateKey, held.Passphrase
	}
	if len(auth.CA) == 0 {
		auth.CA = held.CA
	}
	auth.KnownHosts = knownHostsFor(url, auth.KnownHosts, held.KnownHosts)
	return auth
}

func (s *snapshot) clone(ctx context.Context, branch string, auth gitops.Auth) error {
	repo, err := gitops.Clone(ctx, s.url, branch, auth)
	if err != nil {
		return err
	}
	s.repo = repo
	s.clusters = sync.OnceValue(func() []string { return tree.Clusters(repo.FS()) })
	return nil
}

func (s *snapshot) choosePath(given string) error {
	if s.path = given; given != "" {
		return nil
	}
	switch clusters := s.clusters(); len(clusters) {
	case 0:
		s.path = defaultPath
	case 1:
		s.path = clusters[0]
	default:
		return report.Errorf(report.Usage, "the repository defines several clusters").
			WithDetails(clusters...).WithHint("choose one with --path")
	}
	return nil
}

func (s *snapshot) treeOptions(ctx context.Context) tree.Options {
	options := tree.Options{Path: s.path, URL: s.url.String()}
	if !s.keys.Empty() {
		options.Keys = s.keys
	}
	options.Lookup = func(ref report.Ref) (map[string]string, bool) {
		if ref.Kind == kindSecret {
			if loose := s.looseSecret(ref); loose != nil {
				return valuesOf(loose.Unstructured), true
			}
		}
		// What cannot be read counts as missing, which the rules then report.
		object, _ := s.cluster.Get(ctx, "v1", ref)
		return valuesOf(object), object != nil
	}
	return options
}
