package ssh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	sudoPrompt = "pilotlight-password:"
	started    = "pilotlight-started\n"

	// launcher is the only command line that a host ever sees. It has no backslash
	// or line break, so every login shell reads it alike. It says when sudo is
	// done with the input, and only then is the script sent, as one line. The
	// quotes in its "started" keep a message that repeats the command from saying so.
	launcher = `sh -c 'if [ "$(id -u)" = 0 ]; then exec sh -c "$0"; fi; LC_ALL=C exec sudo -S -p ` + sudoPrompt + ` sh -c "$0"' ` +
		`'export LC_ALL=C; echo pilotlight-"started"; echo pilotlight-"started" >&2; IFS= read -r script && eval "$(printf %b "$script")"'`
	prologue = `set -e; umask 022; PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin; `
)

var asOneLine = strings.NewReplacer(`\`, `\\`, "\n", `\n`)

// errSudoGaveUp says that sudo has ended after a wrong password.
var errSudoGaveUp = errors.New("sudo gave up")

func (c *Conn) sudoPasswords() *guesses {
	opts := c.dialer.opts
	talk := c.dialer.newDialogue(opts.SudoPassword != "")
	g := &guesses{dialogue: talk, question: "The sudo password for " + c.String() + ":", likely: []string{opts.SudoPassword}}
	if opts.SudoPassword == "" {
		g.likely, g.group = []string{talk.recall(c.passwordQuestion())}, "the nodes' sudo password"
	}
	return g
}

// becomeRoot sends a password only in answer to sudo's prompt, and never once the script's shell reads the input.
func (c *Conn) becomeRoot(ctx context.Context, session *ssh.Session, stdin io.Writer, stderr io.ByteReader, passwords *guesses) error {
	var said []byte
	var prompted bool
	for next, err := stderr.ReadByte(); err == nil; next, err = stderr.ReadByte() {
		said = append(said, next)
		switch {
		case bytes.HasSuffix(said, []byte(started)):
			passwords.right()
			passwords.end()
			return nil
		case bytes.HasSuffix(said, []byte(sudoPrompt)):
			password, err := passwords.next(ctx)
			if errors.Is(err, errNoAnswer) {
				return c.noSudoPassword(passwords)
			} else if err != nil {
				return err
			}
			said, prompted = nil, true
			_, _ = io.WriteString(stdin, password+"\n") // If sudo has ended, reading says so.
		}
	}
	err := session.Wait()
	if _, exited := errors.AsType[*ssh.ExitError](err); !exited && err != nil {
		return err
	}
	if prompted && bytes.Contains(said, []byte("incorrect")) {
		return errSudoGaveUp
	}
	return report.Errorf(report.Refused, "%s cannot act as root on %s", c.route.login(), c.route.typed.Host).WithDetails(lastLines(string(said))...).
		WithHint("log in as a user who may use sudo, or as root")
}

func (c *Conn) noSudoPassword(passwords *guesses) error {
	if len(passwords.tried) == 0 {
		return report.Errorf(report.Refused, "sudo wants a password for %s", c).WithHint("pass it with --sudo-password-file, or run the command on a terminal")
	}
	problem := report.Errorf(report.Refused, "sudo rejected the password for %s", c)
	if c.dialer.opts.SudoPassword != "" {
		return problem.WithHint("check --sudo-password-file; if the hosts have different passwords, leave it out and run the command on a terminal")
	}
	return problem.WithHint("it is the user's own password, which was set when the card was flashed")
}
