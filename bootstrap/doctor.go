package bootstrap

import (
	"context"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/locate"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Diagnosis is what Doctor has learnt.
type Diagnosis = report.Diagnosis

// DoctorOptions are the options of Doctor. All are optional.
type DoctorOptions struct {
	Cluster ClusterOptions
	// Root is a mounted SD card, to examine in place of this machine. A cluster
	// is then examined only if Cluster names one.
	Root string
	// Flux is the version to judge the cluster for, in place of the one that it
	// runs or would get.
	Flux string
	// URL is a repository whose host is to be tried, and CA that host's authority.
	URL string
	CA  []byte
	// Hosts are examined over SSH, in place of this machine.
	Hosts HostOptions
	// Repository lists the hosts where Hosts names none. Without a URL, it is
	// the one that the cluster follows, or that of the clone around the current folder.
	Repository RepositoryOptions
	// Timeout bounds the whole command. Zero means a minute.
	Timeout time.Duration
	// Events receives progress. It may be nil.
	Events func(Event)
}

// Doctor says whether a cluster, and the machines under it, are fit to
// run Flux. It writes nothing. If a finding is an error, the result comes with
// an error of exit status 3.
func Doctor(ctx context.Context, opts DoctorOptions) (Diagnosis, error) {
	hosts, err := machine.ParseMembers(opts.Hosts.Servers, opts.Hosts.Agents)
	if err != nil {
		return report.NewDiagnosis(), err
	}
	inGit := func(ctx context.Context) ([]machine.Member, error) {
		_, members, err := locate.Hosts(ctx, remote.Options(opts.Repository), opts.Cluster.config(nil), report.Sink(opts.Events).SecretsOnly())
		return members, err
	}
	return doctor.Examine(ctx, doctor.Options{
		Hosts: hosts, HostsInGit: inGit, SSH: opts.Hosts.SSH,
		Cluster: opts.Cluster.config(opts.Events), Root: opts.Root, Flux: opts.Flux, URL: opts.URL, CA: opts.CA, Timeout: opts.Timeout,
	})
}
