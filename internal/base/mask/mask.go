// Package mask takes secret values out of other programs' messages. A parser
// seldom quotes a value whole: it quotes the part that it stumbled over, or the
// number that it took the value for. Start with Of.
package mask

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

const (
	// Hidden stands in for a value in a message.
	Hidden = "***"
	// Placeholder stands in for a value in a rehearsal's cluster, and is never hidden.
	Placeholder = "rehearsal-placeholder"
)

// The shorter a text is, the likelier it is in a message by chance.
const (
	shortestValue = 3  // a whole value that stands alone
	shortestPart  = 4  // a part with digits or capitals in it, or a plain word in quotes
	shortestInner = 8  // a whole value, or such a part, inside a longer word
	shortestWord  = 12 // a plain word outside quotes
)

// Mask hides a set of values. The zero Mask hides nothing.
type Mask struct {
	// forms are the whole values as they may be spelt, the longest first.
	forms   []string
	lowered []string
	numbers []float64
}

var (
	word      = regexp.MustCompile(`[\pL\pN]+`)
	plainWord = regexp.MustCompile(`^\pL\p{Ll}*$`)
	number    = regexp.MustCompile(`\b\d+(?:\.\d+)?(?:[eE][+-]?\d+)?\b`)
	quoted    = regexp.MustCompile(`"[^"\n]*"|\B'[^'\n]*'`)
)

// Of returns the Mask that hides values.
func Of(values ...string) Mask {
	var m Mask
	for _, raw := range values {
		value := strings.TrimSpace(raw)
		if len(value) < shortestValue || isPublic(value) || slices.Contains([]string{"true", "false", "null"}, value) {
			continue
		}
		escaped := strconv.Quote(value)
		// Flux drops a variable's line breaks.
		m.forms = append(m.forms, value, escaped[1:len(escaped)-1], strings.ReplaceAll(value, "\n", ""), base64.StdEncoding.EncodeToString([]byte(raw)))
		for _, part := range word.FindAllString(value, -1) {
			if len(part) >= shortestInner && !plainWord.MatchString(part) {
				m.forms = append(m.forms, part)
			}
		}
		m.lowered = append(m.lowered, strings.ToLower(value))
		var parsed any
		if yaml.Unmarshal([]byte(value), &parsed) == nil {
			if n, ok := parsed.(float64); ok {
				m.numbers = append(m.numbers, math.Abs(n))
			}
		}
	}
	slices.SortFunc(m.forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	m.forms = slices.Compact(m.forms)
	return m
}

// isPublic also holds for sops ciphertext, which tells the user that decryption is missing.
func isPublic(text string) bool {
	return strings.Contains(text, Placeholder) || strings.Contains(text, "ENC[AES256_GCM,")
}

// Text returns a message without the values, and without their parts.
func (m Mask) Text(message string) string {
	for _, form := range m.forms {
		message = hide(message, form)
	}
	message = number.ReplaceAllStringFunc(message, func(text string) string {
		n, _ := strconv.ParseFloat(text, 64) // The pattern matches only numbers.
		// A long number is printed rounded.
		if slices.ContainsFunc(m.numbers, func(value float64) bool { return len(text) >= shortestValue && math.Abs(n-value) <= value*1e-7 }) {
			return Hidden
		}
		return text
	})
	message = quoted.ReplaceAllStringFunc(message, func(quotation string) string { return m.hideParts(quotation, shortestPart) })
	return m.hideParts(message, shortestWord)
}

// hide replaces form, unless it is short and only happens to be inside a word.
func hide(message, form string) string {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	var result strings.Builder
	for {
		before, after, found := strings.Cut(message, form)
		result.WriteString(before)
		switch {
		case !found:
			return result.String()
		case len(form) < shortestInner && plainWord.MatchString(form) && (inWord(utf8.DecodeLastRuneInString(before)) || inWord(utf8.DecodeRuneInString(after))):
			result.WriteString(form)
		default:
			result.WriteString(Hidden)
		}
		message = after
	}
}

// hideParts hides each word that is a part of a value. Plain words have to be
// of the given length.
func (m Mask) hideParts(text string, shortestPlain int) string {
	return word.ReplaceAllStringFunc(text, func(part string) string {
		shortest, lowered := shortestPart, strings.ToLower(part)
		if plainWord.MatchString(part) {
			shortest = shortestPlain
		}
		if len(part) >= shortest && slices.ContainsFunc(m.lowered, func(value string) bool { return strings.Contains(value, lowered) }) {
			return Hidden
		}
		return part
	})
}

// quotations are the places at which the YAML and JSON parsers, server-side
// apply and the API server's validation repeat their input. Each has one group.
var quotations = regexp.MustCompile(strings.Join([]string{
	`unknown anchor '(.*)' referenced`,
	`anchor '(.*)' value contains itself`,
	"cannot (?:unmarshal|decode) !!\\w+ `([^`]*)`",
	`cannot unmarshal number (\S+) into`,
	`invalid map key: (.*)`,
	`unsupported map key of type: (.*)`,
	`(?:expected (?:string|boolean|numeric \(int or float\)|list|map)), got (.*)`,
	`(?:Invalid|Unsupported|Duplicate) value: ("(?:[^"\\]|\\.)*"|[^\s:,\]]+)`,
	`parsing ("(?:[^"\\]|\\.)*"): `,
}, "|"))

// Quotations hides what a message repeats of its input. It needs no values, so
// it also hides one that is very short, or that has been replaced since the
// message was written.
func Quotations(message string) string {
	return quotations.ReplaceAllStringFunc(message, func(match string) string {
		groups := quotations.FindStringSubmatchIndex(match)
		for i := 2; i < len(groups); i += 2 {
			if start, end := groups[i], groups[i+1]; start >= 0 && !isPublic(match[start:end]) {
				return match[:start] + Hidden + match[end:]
			}
		}
		return match
	})
}

// Leaves returns the values in a YAML mapping, such as a file of Helm values,
// whose keys are no secret. Any other text is one value.
func Leaves(text string) []string {
	var document map[string]any
	if yaml.Unmarshal([]byte(text), &document) != nil || len(document) == 0 {
		return []string{text}
	}
	return leavesOf(document)
}

func leavesOf(node any) (leaves []string) {
	switch node := node.(type) {
	case map[string]any:
		for _, child := range node {
			leaves = append(leaves, leavesOf(child)...)
		}
	case []any:
		for _, child := range node {
			leaves = append(leaves, leavesOf(child)...)
		}
	case float64:
		leaves = []string{strconv.FormatFloat(node, 'f', -1, 64)}
	case nil:
	default:
		leaves = []string{fmt.Sprint(node)}
	}
	return leaves
}
