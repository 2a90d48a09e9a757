package git

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// The failures that a caller can act on. Match them with errors.Is: the errors
// returned are *report.Error values with words of their own.
var (
	// ErrAuth is a credential that is missing, rejected or may not write.
	ErrAuth = errors.New("git credential missing or rejected")
	// ErrNotFound is a repository that does not exist, or that the host hides.
	ErrNotFound = errors.New("repository not found")
	// ErrUnknownAuthority is a certificate that no trusted authority has signed.
	ErrUnknownAuthority = errors.New("unknown certificate authority")
	// ErrMoved is a push that lost a race: clone and plan again.
	ErrMoved = errors.New("branch has moved")

	errNotGit = errors.New("not a git repository")
)

// errorOf is report.Errorf for an error that also matches kind.
func errorOf(kind error, code report.Code, format string, args ...any) *report.Error {
	return report.Errorf(code, "%s%.0w", fmt.Sprintf(format, args...), kind) // %.0w wraps and prints nothing.
}

const maxQuotedLines = 20

// quoteRemote makes a host's message fit to print: short, and with nothing that
// a terminal would obey.
func quoteRemote(message string) []string {
	var lines []string
	for line := range strings.Lines(message) {
		// A progress meter redraws its line after a carriage return.
		line = strings.TrimSpace(line)
		line = line[strings.LastIndexByte(line, '\r')+1:]
		if line = strings.TrimSpace(printable(strings.TrimPrefix(line, "remote:"))); line != "" {
			lines = append(lines, "remote: "+line)
		}
	}
	if extra := len(lines) - maxQuotedLines; extra > 0 {
		// A hook gives its verdict last.
		return append([]string{fmt.Sprintf("(%d earlier lines left out)", extra)}, lines[extra:]...)
	}
	return lines
}

func redact(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
}

// TurnedDown reports whether the host answered, and does not show the repository.
func TurnedDown(err error) bool { return errors.Is(err, ErrAuth) || errors.Is(err, ErrNotFound) }
