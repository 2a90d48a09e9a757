package adopt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/timelimit"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/kubeconfig"
)

// Visit reads how k3s is installed on the members, for Step to commit. It gives
// the cluster that they belong to, whichever the user's kubeconfig names.
func (a *Adoption) Visit(ctx context.Context, dialer *ssh.Dialer, members []machine.Member, cluster kube.Config, limit time.Duration) (kube.Config, error) {
	ctx, cancel := timelimit.With(ctx, limit)
	defer cancel()
	a.dialer = dialer
	err := cluster.Events.Track("Look at the hosts", func() (string, error) {
		var failures []error
		a.hosts, failures = doctor.Visit(ctx, dialer, members)
		for _, host := range a.hosts {
			failures = append(failures, refuseHost(host, a.hosts))
		}
		return "", errors.Join(failures...)
	})
	if err != nil || !slices.ContainsFunc(members, func(m machine.Member) bool { return m.Role == k3s.Server }) {
		return cluster, err
	}
	access, err := kubeconfig.FetchFromAny(ctx, dialer, members, cluster.Events)
	if err != nil {
		return cluster, err
	}
	return kube.Config{Content: access.Content, Events: cluster.Events}, nil
}

func refuseHost(host doctor.Node, all []doctor.Node) error {
	refuse := func(hint, format string, args ...any) error {
		return report.Errorf(report.Refused, format, args...).WithHint("%s", hint)
	}
	has := host.K3s
	first := slices.IndexFunc(all, func(other doctor.Node) bool { return other.K3s.ServerCA != "" })
	switch _, err := has.Config(); {
	case has.Unit == "":
		return refuse("leave it out, and add it afterwards with `pilotlight up --update`, which installs k3s", "%s has no service of k3s to adopt", host.Address)
	case err != nil:
		return fmt.Errorf("%s: %w", host.Address, err)
	case has.Role != host.Role:
		return refuse("name it with --"+string(has.Role), "%s is given with --%s, but its k3s has the role %s", host.Address, host.Role, has.Role)
	case k3s.CheckVersion(has.Version) != nil:
		return refuse("pilotlight looks after a k3s that is where its own installer puts it", "%s has no release of k3s at %s", host.Address, k3s.Program)
	case has.ServerCA == "":
		return refuse("`journalctl -u "+has.Unit+"` on the host says why", "the k3s of %s has never joined a cluster", host.Address)
	case has.ServerCA != all[first].K3s.ServerCA:
		return refuse("name only the hosts of one cluster", "%s belongs to another cluster than %s", host.Address, all[first].Address)
	}
	return nil
}
