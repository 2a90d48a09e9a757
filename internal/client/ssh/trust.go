package ssh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pilotlight-sh/pilotlight/internal/base/atomicfile"
	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// confirmedKey is a host key that known_hosts lacked, and that the user has accepted.
type confirmedKey struct {
	host Host
	key  ssh.PublicKey
	// replaces says that known_hosts has other keys for the host.
	replaces, saved bool
}

func (d *Dialer) knownHostsFile() string {
	return cmp.Or(d.opts.KnownHostsFile, userKnownHostsFiles()[0])
}

// knownKeys gives only the confirmed key of a host that has one.
func (d *Dialer) knownKeys(host Host) (knownKeys, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if confirmed := d.confirmed[host.address()]; confirmed != nil {
		return knownKeys{{key: confirmed.key}}, nil
	}
	if d.opts.KnownHostsFile == "" {
		return host.known(UserKnownHosts()), nil
	}
	data, err := os.ReadFile(d.opts.KnownHostsFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, report.Errorf(report.Usage, "cannot read --ssh-known-hosts-file: %w", err).WithHint("name a file that you can read")
	}
	return host.known(data), nil
}

// trust decides about the key that a host shows. Nothing secret has been sent yet.
func (d *Dialer) trust(ctx context.Context, talk *dialogue, host Host, known knownKeys, key ssh.PublicKey) error {
	refusal := host.verify(known, key)
	if cert, ok := key.(*ssh.Certificate); ok {
		key = cert.Key
	}
	if refusal == nil || known.lists(markerRevoked, key) {
		return refusal
	}
	changed, shown := len(known.fingerprints()) > 0, fingerprint(key)
	const compare = "On the host, `ssh-keygen -lf /etc/ssh/ssh_host_%s_key.pub` shows the real one.\n"
	family, _, _ := strings.Cut(strings.TrimPrefix(key.Type(), "ssh-"), "-")

	var yes bool
	var err error
	switch {
	case changed:
		yes, err = talk.confirm(ctx, fmt.Sprintf("The host key of %s has changed. That is so after a card is flashed, and also if another machine poses as the host.\n"+
			"  known: %s\n  now:   %s\n"+compare+"Did you flash it, and is this its new key?", host, strings.Join(known.fingerprints(), "\n  known: "), shown, family))
	case d.opts.AcceptNewHostKeys:
		yes = true
		d.events.Say(report.Info, "trusting the host key of %s: %s", host, shown)
	default:
		yes, err = talk.confirm(ctx, fmt.Sprintf("The host key of %s is not known yet.\n  %s\n"+compare+"Trust it?", host, shown, family))
	}
	if err != nil && !errors.Is(err, errNoAnswer) {
		return err
	}
	if !yes {
		return report.Split(refusal)[0].WithHint("%s", d.howToTrust(host, changed))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.confirmed[host.address()] = &confirmedKey{host: host, key: key, replaces: changed}
	return nil
}

func (d *Dialer) howToTrust(host Host, changed bool) string {
	if !changed {
		return "if that is its key, accept it on a terminal or with --yes, or add it to " + d.knownHostsFile()
	}
	return fmt.Sprintf("if you have flashed it anew, confirm the new key on a terminal, which --yes never does; or forget the old one with `ssh-keygen %s`",
		Quote("-f", d.knownHostsFile(), "-R", knownhosts.Normalize(host.address())))
}

// PlanHostKeys saves the keys that were confirmed, so that the next run notices if they change.
func (d *Dialer) PlanHostKeys() plan.Plan {
	d.mu.Lock()
	defer d.mu.Unlock()
	var keys []*confirmedKey
	for _, each := range d.confirmed {
		if !each.saved {
			keys = append(keys, each)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	slices.SortFunc(keys, func(a, b *confirmedKey) int { return strings.Compare(a.host.address(), b.host.address()) })
	change := &plan.Change{Apply: func(plan.WriteContext) error {
		// A CI job's file may be read-only, which is no reason to leave the hosts as they are.
		if err := d.save(keys); err != nil {
			d.events.Warn(fmt.Sprintf("the host keys were not saved: %v", err), "name a file that you can write with --ssh-known-hosts-file")
		}
		return nil
	}}
	for _, each := range keys {
		write := report.Change{Verb: report.Create, Ref: report.Ref{Kind: "HostKey", Name: each.host.String()}}
		if write.Diff = fmt.Sprintf("+%s (in %s)\n", fingerprint(each.key), d.knownHostsFile()); each.replaces {
			write.Verb = report.Update
		}
		change.Writes = append(change.Writes, write)
	}
	return plan.Plan{change}
}

func (d *Dialer) save(keys []*confirmedKey) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	data, err := os.ReadFile(d.knownHostsFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, each := range keys {
		data, each.saved = each.host.withKey(textfile.Decode(data), each.key), true
	}
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(d.knownHostsFile()); err == nil {
		mode = info.Mode().Perm()
	}
	return atomicfile.Write(d.knownHostsFile(), data, mode)
}

// withKey makes key the only one that a file lists under the host's own name.
// Other names on the same lines stay, and so does every other line.
func (h Host) withKey(file []byte, key ssh.PublicKey) (edited []byte) {
	name, hashed := knownhosts.Normalize(h.address()), false
	for line := range bytes.Lines(file) {
		hashed = hashed || line[0] == '|'
		if known := h.known(line); len(known) == 1 && known[0].marker == markerNone {
			others := slices.DeleteFunc(slices.Clone(known[0].patterns), func(p string) bool { return strings.HasPrefix(p, "|") || strings.EqualFold(p, name) })
			if len(others) == 0 {
				continue
			}
			line = bytes.Replace(line, []byte(strings.Join(known[0].patterns, ",")), []byte(strings.Join(others, ",")), 1)
		}
		edited = append(edited, line...)
	}
	if len(edited) > 0 && !bytes.HasSuffix(edited, []byte("\n")) {
		edited = append(edited, '\n')
	}
	if hashed {
		name = knownhosts.HashHostname(name)
	}
	return append(append(edited, name+" "...), ssh.MarshalAuthorizedKey(key)...)
}
