// Package lab is a real Kubernetes cluster without containers: etcd, the API
// server, the controller manager, the Flux Operator and Flux run as loopback
// processes, beside a git host, an OCI registry and a NetBird stand-in.
//
// Tests begin with Start; scripts/lab.sh is Exec and Send. See docs/lab.md.
package lab

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
	"github.com/pilotlight-sh/pilotlight/internal/lab/netbirdapi"
	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
	"github.com/pilotlight-sh/pilotlight/internal/lab/registry"
	"github.com/pilotlight-sh/pilotlight/internal/lab/s3server"
)

// rig is everything that one lab runs.
type rig struct {
	// Dir is the lab's folder, which goes when the lab does.
	Dir string
	// Git hosts Repo, the empty private repository at PILOTLIGHT_URL.
	Git  *gitserver.Server
	Repo *gitserver.Repo
	// Registry serves the charts and PeerArtifact.
	Registry *registry.Registry
	// PeerArtifact is the oci:// address of the Flux Operator's manifests, for
	// `flux-operator install` and for distribution.artifact.
	PeerArtifact string
	// NetBird stands in for the management API.
	NetBird *netbirdapi.Server
	// Store is the S3 server at LAB_BACKUP_URL.
	Store *s3server.Server
	// NAS is a folder on another device than the volumes, which every Node has under the same path.
	NAS string
	// Hosts is nil unless the lab was started with hosts.
	Hosts *hosts.Fleet

	// noNetwork starts each cluster without a network plug-in.
	noNetwork bool
	// noCluster leaves it to the hosts to start one.
	noCluster bool
	plane     controlPlane
	// hostsFailure is the last thing that the hosts of `lab.sh exec` could not do.
	hostsFailure atomic.Pointer[error]

	programs programs
	host     *loopback.Host
	// deadEnd is an address where nothing listens.
	deadEnd string
	cluster *cluster
	sweeper *process.Sweeper
	closers []func()
}

// open starts a lab and returns once its cluster is usable. Call close even if it fails.
func (r *rig) open(ctx context.Context) (err error) {
	if r.programs, err = buildPrograms(); err != nil {
		return err
	}
	if err := r.awaitTurn(ctx); err != nil {
		return err
	}
	r.host = loopback.NewHost()
	if r.deadEnd, err = r.host.Reserve(); err != nil {
		return err
	}
	for _, step := range []func() error{r.makeFolder, r.startGit, r.startServices, r.prepareCluster} {
		if err := step(); err != nil {
			return err
		}
	}
	if r.noCluster {
		return nil
	}
	return r.cluster.start(ctx, r.cluster.ownNode())
}

func (r *rig) close() error {
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
	if r.sweeper == nil {
		return nil
	}
	return r.sweeper.Sweep()
}

func (r *rig) path(elem ...string) string {
	return filepath.Join(append([]string{r.Dir}, elem...)...)
}

func keepFolder() bool { return os.Getenv("LAB_KEEP") != "" }

func (r *rig) makeFolder() (err error) {
	if r.Dir, err = os.MkdirTemp("", "pilotlight-lab-"); err != nil {
		return err
	}
	r.NAS = filepath.Join("/dev/shm", filepath.Base(r.Dir))
	remove := []string{r.NAS}
	if !keepFolder() {
		remove = append(remove, r.Dir)
	}
	if r.sweeper, err = process.NewSweeper(remove...); err != nil {
		return err
	}
	err = os.Mkdir(r.NAS, 0o755)
	for _, dir := range []string{"bin", "home", "logs", "tmp"} {
		err = errors.Join(err, os.Mkdir(r.path(dir), 0o700))
	}
	for _, name := range userPrograms {
		err = errors.Join(err, os.Symlink(r.programs.path(name), r.path("bin", name)))
	}
	return errors.Join(err, os.Symlink(pilotlightPath(), r.path("bin", "pilotlight")))
}

// userPrograms are on the lab's PATH, beside pilotlight.
var userPrograms = []string{"kubectl", "sops", "flux-operator", "restic"}

// logger writes to logs/<name>.log.
func (r *rig) logger(name string) (*log.Logger, error) {
	file, err := os.OpenFile(r.path("logs", name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, func() { _ = file.Close() })
	return log.New(file, "", log.Ltime|log.Lmicroseconds), nil
}

func (r *rig) startGit() error {
	logger, err := r.logger("git")
	if err != nil {
		return err
	}
	if r.Git, err = gitserver.New(r.path("git"), r.host, logger); err != nil {
		return fmt.Errorf("starting the git server: %w", err)
	}
	r.closers = append(r.closers, r.Git.Stop)
	if r.Repo, err = r.Git.Create("home/fleet"); err != nil {
		return err
	}
	key, err := r.Git.NewKey(gitserver.ReadWrite)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(r.path("git", "identity"), key, 0o600),
		os.WriteFile(r.path("git", "known_hosts"), r.Git.KnownHosts(), 0o600))
}

// startServices starts the registry, NetBird and the store, whose authority plays a public one.
func (r *rig) startServices() error {
	logger, err := r.logger("services")
	if err != nil {
		return err
	}
	ca, err := loopback.NewAuthority("lab public CA")
	if err != nil {
		return err
	}
	if err := os.WriteFile(r.path("public-ca.crt"), ca.PEM, 0o644); err != nil {
		return err
	}
	if r.NetBird, err = netbirdapi.Serve(r.host, ca, logger); err != nil {
		return fmt.Errorf("starting the NetBird stand-in: %w", err)
	}
	r.closers = append(r.closers, r.NetBird.Stop)
	if r.Registry, err = registry.Serve(r.host, ca, logger); err != nil {
		return fmt.Errorf("starting the registry: %w", err)
	}
	r.closers = append(r.closers, r.Registry.Stop)
	if r.Store, err = s3server.Serve(r.path("store"), r.host, ca, logger); err != nil {
		return fmt.Errorf("starting the S3 server: %w", err)
	}
	r.closers = append(r.closers, r.Store.Stop)
	if err := os.WriteFile(r.path("store", "login.env"), []byte(strings.Join(r.Store.Login(), "\n")+"\n"), 0o600); err != nil {
		return err
	}

	artifact, err := os.ReadFile(r.programs.artifact())
	if err != nil {
		return err
	}
	if r.PeerArtifact, err = r.Registry.PushArtifact("flux-operator-manifests", "latest", artifact); err != nil {
		return err
	}
	return r.Registry.Stock(r.programs.operatorCRDs(), os.Getenv("LAB_CHARTS"))
}
