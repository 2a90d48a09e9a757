// Package envfile reads files of NAME=value lines. Start at Read.
package envfile

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var (
	blankOrComment = regexp.MustCompile(`^[ \t]*(?:#.*)?(?:\n|$)`)
	assignment     = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([^\s=]+)[ \t]*=`)
	opensQuote     = regexp.MustCompile(`^[ \t]*["']`)
	doubleQuoted   = regexp.MustCompile(`^[ \t]*"((?:[^"\\]|\\(?s:.))*)"[ \t]*(?:#.*)?(?:\n|$)`)
	// Compose takes \' for a quote, and a shell for a backslash at the value's
	// end. The value ends at the first quote that ends a line, which suits both.
	singleQuoted  = regexp.MustCompile(`^[ \t]*'((?:[^']|\\')*?)'(?:[ \t]+(?:#.*)?)?(?:\n|$)`)
	inlineComment = regexp.MustCompile(`[ \t]#.*`)

	escapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`", "\\\n", "")
)

// Read gives the values as Docker Compose and shells read them, except that it
// expands no variable. Errors name a line and never quote it.
func Read(text string) (map[string][]byte, error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(textfile.Decode([]byte(text))))
	values := map[string][]byte{}
	var previous string
	for rest := text; rest != ""; {
		if skipped := blankOrComment.FindString(rest); skipped != "" {
			rest = rest[len(skipped):]
			continue
		}
		read := text[:len(text)-len(rest)]
		refuse := func(problem, hint string) error {
			return report.Errorf(report.Usage, "line %d %s", strings.Count(read, "\n")+1, problem).WithHint("%s", hint)
		}
		start := assignment.FindStringSubmatch(rest)
		if start == nil || len(validation.IsConfigMapKey(start[1])) > 0 {
			return nil, refuse("is neither KEY=value nor a # comment", "put a value of several lines in quotes, and start a title or a remark with #")
		}
		name, written := start[1], rest[len(start[0]):]
		value, after, ok := cutValue(written)
		switch _, repeated := values[name]; {
		case !ok:
			return nil, refuse("has a quote that is not closed, or text after the closing one", `put the whole value in one pair of quotes, and write \" for a quote inside them`)
		case !opensQuote.MatchString(written) && endsBase64(previous, name, value):
			return nil, refuse("looks like the end of a wrapped base64 value", `join the value into one line, or put it in quotes; if an empty value is meant, write KEY=""`)
		case repeated:
			return nil, refuse("sets a key for the second time", "give each key once")
		}
		values[name], previous, rest = append([]byte{}, value...), value, after
	}
	return values, nil
}

// cutValue reads what follows the "=", up to the next line.
func cutValue(text string) (value, rest string, ok bool) {
	if match := doubleQuoted.FindStringSubmatch(text); match != nil {
		return escapes.Replace(match[1]), text[len(match[0]):], true
	}
	if match := singleQuoted.FindStringSubmatch(text); match != nil {
		return strings.ReplaceAll(match[1], `\'`, `'`), text[len(match[0]):], true
	}
	line, rest, _ := strings.Cut(text, "\n")
	return strings.Trim(inlineComment.ReplaceAllString(line, ""), " \t"), rest, !opensQuote.MatchString(line)
}

var unpaddedBase64 = regexp.MustCompile(`[\w+/-]*$`)

// endsBase64 tells the padded last line of a wrapped value from a name with an
// empty value. Names are readable in git, so a likely one is enough.
func endsBase64(previous, name, value string) bool {
	if value != "" || strings.Contains(name, ".") {
		return value == "="
	}
	above := len(unpaddedBase64.FindString(previous))
	isLong, completesIt := above >= 40, above >= 8 && (above+len(name))%4 == 3
	if name == strings.ToUpper(name) || name == strings.ToLower(name) {
		return isLong && completesIt && !strings.Contains(name, "_")
	}
	return isLong || completesIt || len(name) > 8 && len(name)%4 == 3
}
