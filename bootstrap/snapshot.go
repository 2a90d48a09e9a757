package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const defaultPath = "clusters/home"

// snapshot is what there is before a command writes: git, the cluster and the
// keys at hand.
type snapshot struct {
	narrator
	cluster *kube.Client
	live    liveFlux
	repo    *git.Repository
	url     git.URL
	// auth is the credential that repo was opened with.
	auth git.Auth
	// unborn says that the repository is yet to be created.
	unborn bool
	// fluxURL is the address that Flux gets, unless git names another.
	fluxURL git.URL
	// committedCredential is set once the draft gives Flux another credential for git.
	committedCredential report.Credential
	// path is the cluster's folder.
	path string
	// keys are the user's or, when the user has none, the cluster's.
	keys secrets.Keyring
	// keysFromCluster says that this machine has no key.
	keysFromCluster bool

	view        view
	clusters    func() []string
	looseSecret func(report.Ref) *tree.Object
	// clusterID gives the UID of kube-system, which is new with each installation of Kubernetes.
	clusterID func() (string, error)
}

// view takes the place of a clone, such as by another commit of it.
type view func(context.Context, *git.Repository) (*git.Repository, error)

// readSnapshot reads the cluster, the repository and the keys side by side.
func readSnapshot(ctx context.Context, t target) (*snapshot, error) {
	return readSnapshotThrough(ctx, t, nil)
}

func readSnapshotThrough(ctx context.Context, t target, view view) (*snapshot, error) {
	s := &snapshot{view: view, narrator: t.narrator, url: t.url, fluxURL: t.url, keys: t.keys.Key}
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
			if s.view != nil && s.repo.Head() != "" {
				return fmt.Sprintf("%s, commit %.8s, path %s", s.url, s.repo.Head(), s.path), nil
			}
			return fmt.Sprintf("%s, %s, path %s", s.url, describeHead(s.repo), s.path), nil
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
	s.clusterID = sync.OnceValues(func() (string, error) {
		system, err := s.cluster.Get(ctx, "v1", report.Ref{Kind: kindNamespace, Name: "kube-system"})
		return text(system, "metadata", "uid"), err
	})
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
	var held git.Auth
	if t.url.IsSSH() || t.tokenVariable != "" || !hasCredential(t.ownAuth, t.url) {
		if _, same := followed(); same {
			held = s.live.gitAuth
		}
	}
	if err := s.clone(ctx, t, held); err != nil {
		return err
	}
	follows, same := followed()
	if same {
		t.path = cmp.Or(t.path, follows.path)
		if t.branch == "" && follows.branch != "" && follows.branch != s.repo.Branch() {
			t.branch = follows.branch
			if err := s.clone(ctx, t, held); err != nil {
				return err
			}
		}
	}
	return errors.Join(s.choosePath(t.path), s.findSSHAddress(ctx, t), s.guardSpelling(ctx, t, follows.url))
}

// guardSpelling refuses a cluster that follows a name which differs only in
// case, at a host that keeps the two apart, as a plain SSH server does.
func (s *snapshot) guardSpelling(ctx context.Context, t target, followed string) error {
	other, err := git.ParseURL(followed)
	if err != nil || !other.Same(t.url) || other.Path() == t.url.Path() || t.host.Kind != "" || s.view != nil {
		return nil
	}
	twin, err := git.Clone(ctx, t.url.SpelledAs(other), s.repo.Branch(), s.auth)
	if err == nil && twin.Head() == s.repo.Head() || err != nil && report.CodeOf(err) != report.Refused {
		return err
	}
	return report.Errorf(report.Refused, "the cluster follows %s, which this host keeps apart from %s", other, t.url).
		WithHint("spell --url as the cluster does, or choose another cluster with --context")
}

func (s *snapshot) clone(ctx context.Context, t target, held git.Auth) (err error) {
	s.repo, s.auth, err = t.clone(ctx, held)
	if t.options.Create && turnedDown(err) {
		err = s.expectRepository(ctx, t, err)
	}
	if err == nil && s.view != nil {
		s.repo, err = s.view(ctx, s.repo)
	}
	if err != nil {
		return err
	}
	repo := s.repo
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
		return report.ForWantOf("path", report.Errorf(report.Usage, "the repository defines several clusters").
			WithDetails(clusters...).WithHint("choose one with --path"))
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

func describeHead(repo *git.Repository) string {
	if repo.Head() == "" {
		return repo.Branch() + " is empty"
	}
	return fmt.Sprintf("%s at %.8s", repo.Branch(), repo.Head())
}
