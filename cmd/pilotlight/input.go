package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// maxInput is far above any key, certificate bundle or values file.
const maxInput = 4 << 20

var secretShape = regexp.MustCompile(`^(AGE-SECRET-KEY|nbp_|gh[opsu]_|github_pat_|glpat-|-----BEGIN)|^[\w+=-]{20,}$|\n`)

// sourceOf names an input in messages, unless what stands in the place of the
// file's name may be the secret itself.
func sourceOf(flag, name string) string {
	switch {
	case name == "-":
		return "--" + flag + " (standard input)"
	case secretShape.MatchString(name):
		return "--" + flag
	}
	return "--" + flag + " " + name
}

// readFile reads the file of a flag, where "-" is standard input. No name gives nil.
func (a *app) readFile(flag, name string) ([]byte, error) {
	if name == "" {
		return nil, nil
	}
	source, reader := sourceOf(flag, name), a.streams.Stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, unreadable(source, err)
		}
		defer func() { _ = file.Close() }()
		reader = file
	} else if a.stdinTakenBy != "" {
		return nil, report.Errorf(report.Usage, "--%s and --%s both read standard input", a.stdinTakenBy, flag).WithHint("give one of them a file")
	} else {
		a.stdinTakenBy = flag
	}
	return a.readLimited(source, reader)
}

// readLimited gives way to Ctrl-C, since a pipe or a terminal may never end.
func (a *app) readLimited(source string, reader io.Reader) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(reader, maxInput+1))
		done <- err
	}()
	var err error
	select {
	case <-a.ctx.Done():
		return nil, a.ctx.Err()
	case err = <-done:
	}
	switch {
	case err != nil:
		return nil, unreadable(source, err)
	case len(data) > maxInput:
		return nil, report.Errorf(report.Usage, "%s is larger than %d MiB", source, maxInput>>20).WithHint("check that it is the right file")
	case len(data) == 0:
		return nil, empty(source)
	}
	return data, nil
}

func unreadable(source string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	hint := "give the name of a file that you can read, or - for standard input"
	if strings.HasPrefix(source, "--age-key-file") {
		hint = "check the file's name, or restore the key from your backup; only for a cluster that never had a key, leave the flag out and `pilotlight up` generates one"
	}
	return report.Errorf(report.Usage, "cannot read %s: %w", source, err).WithHint("%s", hint)
}

func empty(source string) error {
	return report.Errorf(report.Usage, "%s is empty", source).WithHint("check the file, or the command that was to write it")
}

// readText is readFile for text, as any editor may have saved it.
func (a *app) readText(flag, name string) ([]byte, error) {
	data, err := a.readFile(flag, name)
	if data == nil {
		return nil, err
	}
	return textfile.Decode(data), nil
}

// readKeyText is readText for a key or certificate that goes into a Secret,
// which saving the file again must not change.
func (a *app) readKeyText(flag, name string) ([]byte, error) {
	data, err := a.readText(flag, name)
	if data == nil {
		return nil, err
	}
	return []byte(strings.TrimSpace(strings.ReplaceAll(string(data), "\r\n", "\n")) + "\n"), nil
}

// readToken reads a secret of one word from the flag's file, or else from a variable.
// The variable beats a file that only the configuration names.
func (a *app) readToken(flag, name, variable string) (string, error) {
	source, content := variable, os.Getenv(variable)
	switch {
	case name == "" && content == "":
		return "", nil
	case name == "", a.fromConfig[flag] && content != "":
	case name == "-" && a.ui.Interactive():
		answer, err := a.ui.AskSecret(a.ctx, "Value for --"+flag+" (hidden):")
		if err != nil {
			return "", err
		}
		source, content = "the answer", answer
	default:
		data, err := a.readText(flag, name)
		if err != nil {
			return "", err
		}
		source, content = sourceOf(flag, name), string(data)
	}

	lines := strings.FieldsFunc(content, func(r rune) bool { return r == '\r' || r == '\n' })
	lines = slices.DeleteFunc(sets.Map(lines, strings.TrimSpace), func(line string) bool { return line == "" || line == "#" || strings.HasPrefix(line, "# ") })
	if len(lines) > 1 {
		lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "#") })
	}
	switch {
	case len(lines) == 0:
		return "", empty(source)
	case len(lines) > 1 || strings.ContainsFunc(lines[0], unicode.IsControl):
		return "", report.Errorf(report.Usage, "%s holds more than a token", source).
			WithHint("leave the token alone on its line, and start any other line with #")
	}
	a.ui.Event(report.Secret{Value: lines[0]})
	return lines[0], nil
}

// readAgeKey reads the key that a flag names, and asks for its passphrase if it has one.
func (a *app) readAgeKey(ctx context.Context, flag, name string) (secrets.Keyring, error) {
	data, err := a.readFile(flag, name)
	if data == nil {
		return secrets.Keyring{}, err
	}
	source := sourceOf(flag, name)
	keys, err := secrets.ParseKeyring(source, data)
	if ask := a.passphrase(ctx); errors.Is(err, secrets.ErrPassphrase) && ask != nil {
		passphrase, err := ask(source)
		if err != nil {
			return keys, err
		}
		return secrets.UnlockKeyring(source, data, passphrase)
	}
	return keys, err
}

// passphrase is nil where nobody is there to answer.
func (a *app) passphrase(ctx context.Context) func(source string) (string, error) {
	if !a.ui.Interactive() {
		return nil
	}
	// A command that plans again must not ask again.
	answers := map[string]string{}
	return func(source string) (_ string, err error) {
		if answers[source] == "" {
			answers[source], err = a.ui.AskSecret(ctx, "Passphrase for "+source+":")
		}
		return answers[source], err
	}
}
