package remote

import (
	"context"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// knownHostKeys takes the keys of an SSH host from the first place that has any:
// the options, the cluster, the user's own files.
func knownHostKeys(url git.URL, given, held []byte) []byte {
	if !url.IsSSH() {
		return nil
	}
	given, held = url.SSHHost().KnownLines(given), url.SSHHost().KnownLines(held)
	switch {
	case len(ssh.Fingerprints(slices.Concat(held, given))) > len(ssh.Fingerprints(held)):
		return given
	case len(held) > 0: // They include the given ones, and perhaps more types.
		return held
	}
	return url.SSHHost().UserKnownLines()
}

// HostKeys gives the known keys of an SSH host, or else those of a scan that the user confirms.
func (t *Target) HostKeys(ctx context.Context, url git.URL, held []byte) ([]byte, error) {
	if known := knownHostKeys(url, t.ownAuth.KnownHosts, held); len(known) > 0 || !url.IsSSH() {
		return known, nil
	}
	scanned, err := git.ScanHostKeys(ctx, url)
	if err != nil {
		return nil, err
	}
	if trusted, err := t.confirm(ctx, url, scanned); trusted || err != nil {
		return scanned, err
	}
	return nil, report.Errorf(report.Refused, "the host key of %s is not known", url.Host()).
		WithDetails(ssh.Fingerprints(scanned)...).
		WithHint("if these are the fingerprints that the host publishes, accept them with --yes or on a terminal; or pass its keys with --known-hosts-file")
}

// AllHostKeys adds the host's other types of key to the known ones, for the
// cluster, and refuses a host whose keys have changed.
func (t *Target) AllHostKeys(ctx context.Context, url git.URL, known []byte) ([]byte, error) {
	others, err := t.OtherHostKeys(ctx, url, known)
	if len(others) == 0 {
		return known, err
	}
	if trusted, err := t.confirm(ctx, url, others); trusted || err != nil {
		return slices.Concat(known, others), err
	}
	t.events.Say(report.Info, "%s has more types of host key than are known here; Flux gets only the known ones", url.Host())
	return known, nil
}

// OtherHostKeys gives the types of key that are not known, and refuses a host whose keys have changed.
func (t *Target) OtherHostKeys(ctx context.Context, url git.URL, known []byte) ([]byte, error) {
	if slices.Equal(known, t.confirmed[url.Host()]) {
		return nil, nil
	}
	scanned, err := git.ScanHostKeys(ctx, url)
	if err != nil {
		// The cluster may reach what this machine does not.
		t.events.Say(report.Debug, "the host keys are not compared: %v", err)
		return nil, ctx.Err()
	}
	return url.SSHHost().OtherKeys(known, scanned)
}

// confirm asks once, however often the command plans.
func (t *Target) confirm(ctx context.Context, url git.URL, scanned []byte) (bool, error) {
	if slices.Equal(scanned, t.confirmed[url.Host()]) {
		return true, nil
	}
	if t.Options.ConfirmHostKeys == nil {
		return false, nil
	}
	trusted, err := t.Options.ConfirmHostKeys(ctx, url.Host(), ssh.Fingerprints(scanned))
	if trusted {
		t.confirmed[url.Host()] = scanned
	}
	return trusted, err
}
