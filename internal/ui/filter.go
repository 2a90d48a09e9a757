package ui

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

const (
	masked = "***"
	// Masking a value shorter than shortestSecret would garble ordinary words.
	shortestSecret = 6
	// One line of a longer secret, such as a PEM key, is masked from this length.
	shortestSecretLine = 20
)

// filter makes foreign text safe to print. The zero value knows no secrets.
type filter struct {
	forms    []string
	replacer *strings.Replacer
}

// add masks secret from now on, in the forms in which a server may quote it.
func (f *filter) add(secret string) {
	trimmed := strings.TrimSpace(secret)
	if len(trimmed) < shortestSecret {
		return
	}
	quoted := strconv.Quote(trimmed)
	f.forms = append(f.forms, trimmed, quoted[1:len(quoted)-1],
		url.QueryEscape(trimmed), url.PathEscape(trimmed), url.User(trimmed).String(),
		base64.StdEncoding.EncodeToString([]byte(secret)))
	f.forms = append(f.forms, base64Forms(trimmed)...)
	for line := range strings.Lines(trimmed) {
		if line = strings.TrimSpace(line); len(line) >= shortestSecretLine {
			f.forms = append(f.forms, line)
		}
	}
	// The longest first, so that a secret is not cut short by its own prefix.
	slices.SortFunc(f.forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	f.forms = slices.Compact(f.forms)
	pairs := make([]string, 0, 2*len(f.forms))
	for _, form := range f.forms {
		pairs = append(pairs, form, masked)
	}
	f.replacer = strings.NewReplacer(pairs...)
}

// base64Forms returns the characters that secret alone determines at each of
// its three possible offsets in encoded data, as in a basic auth header.
func base64Forms(secret string) []string {
	var forms []string
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(secret)))
		for offset := range 3 {
			data := append(make([]byte, offset), secret...)
			forms = append(forms, encoding.EncodeToString(data)[(offset*8+5)/6:len(data)*8/6])
		}
	}
	return forms
}

func (f *filter) mask(text string) string {
	if f.replacer == nil {
		return text
	}
	return f.replacer.Replace(text)
}

// text masks secrets and removes all that a terminal would act on, except
// newlines and tabs. It masks twice, since the removal may join a secret up.
func (f *filter) text(text string) string {
	text = ansi.Strip(strings.ToValidUTF8(f.mask(text), "\uFFFD"))
	return f.mask(strings.Map(func(r rune) rune {
		if actsOnTerminal(r) {
			return -1
		}
		return r
	}, text))
}

// line is text on a single line.
func (f *filter) line(text string) string {
	return f.mask(strings.Join(strings.Fields(f.text(text)), " "))
}

func actsOnTerminal(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}
