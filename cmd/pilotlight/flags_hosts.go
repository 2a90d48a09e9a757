package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const sudoPasswordVariable = "PILOTLIGHT_SUDO_PASSWORD"

// hostFlags are the flags that name the nodes and log in to them. The git host has flags of its own.
type hostFlags struct {
	opts  bootstrap.HostOptions
	flags *pflag.FlagSet

	keyFile, sudoPasswordFile string
}

func (f *hostFlags) add(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringSliceVar(&f.opts.Servers, "server", nil, "a k3s server, as `[USER@]HOST[:PORT]`; may be repeated")
	if flags.Name() != "kubeconfig" {
		flags.StringSliceVar(&f.opts.Agents, "agent", nil, "a k3s agent, as `[USER@]HOST[:PORT]`; may be repeated")
	}
	flags.StringVar(&f.keyFile, "ssh-key-file", "", "a `file` with an SSH key for the nodes (default ssh-agent's, and those in ~/.ssh)")
	flags.StringVar(&f.opts.SSH.KnownHostsFile, "ssh-known-hosts-file", "", "a `file` with the host keys of the nodes (default ~/.ssh/known_hosts)")
	flags.StringVar(&f.sudoPasswordFile, "sudo-password-file", "", "a `file` with the password for sudo on the nodes (or set "+sudoPasswordVariable+")")
}

func (f *hostFlags) read(a *app) (bootstrap.HostOptions, error) {
	opts := f.opts
	var keyErr, passwordErr, hostsErr error
	opts.SSH.Key, keyErr = a.readKeyText("ssh-key-file", f.keyFile)
	opts.SSH.KeyPassphrase = os.Getenv("PILOTLIGHT_SSH_KEY_PASSPHRASE")
	opts.SSH.SudoPassword, passwordErr = f.readSudoPassword(a)
	opts.SSH.AcceptNewHostKeys, _ = f.flags.GetBool("yes") // A command without the flag has no such answer.
	if opts.SSH.KnownHostsFile == "-" {
		hostsErr = report.BadUsage("--ssh-known-hosts-file cannot be standard input, since new keys are saved in it", "name a file")
	}
	if a.ui.Interactive() {
		opts.SSH.Prompter = &bootstrap.Prompter{Confirm: a.ui.Confirm, AskSecret: a.ui.AskSecret}
	}
	return opts, errors.Join(keyErr, passwordErr, hostsErr)
}

// readSudoPassword differs from readToken, since a password may have spaces at its ends, or start with #.
func (f *hostFlags) readSudoPassword(a *app) (string, error) {
	const flag = "sudo-password-file"
	source, content := sudoPasswordVariable, os.Getenv(sudoPasswordVariable)
	switch {
	case f.sudoPasswordFile == "" && content == "":
		return "", nil
	case f.sudoPasswordFile == "", a.fromConfig[flag] && content != "":
	case f.sudoPasswordFile == "-" && a.ui.Interactive():
		return "", nil // The host that wants it asks.
	default:
		data, err := a.readText(flag, f.sudoPasswordFile)
		if err != nil {
			return "", err
		}
		source, content = sourceOf(flag, f.sudoPasswordFile), string(data)
	}
	lines := sets.Where(strings.FieldsFunc(content, func(r rune) bool { return r == '\r' || r == '\n' }), func(line string) bool { return strings.TrimSpace(line) != "" })
	if len(lines) > 1 {
		lines = sets.Where(lines, func(line string) bool { return !strings.HasPrefix(line, "# ") })
	}
	switch {
	case len(lines) == 0:
		return "", empty(source)
	case len(lines) > 1:
		return "", report.Errorf(report.Usage, "%s holds more than a password", source).WithHint(`leave the password alone on its line, and start any other line with "# "`)
	}
	a.ui.Event(report.Secret{Value: lines[0]})
	return lines[0], nil
}
