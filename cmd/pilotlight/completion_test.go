package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestCompletionOffersWhatUpAccepts(t *testing.T) {
	isolate(t)
	for flag, offered := range choices {
		var out strings.Builder
		run(t.Context(), []string{"up", "--url=https://127.0.0.1:1/home/fleet", "--" + flag + "=?"}, strings.NewReader(""), &out, &out)
		accepted := regexp.MustCompile(`choose among (.*)`).FindStringSubmatch(out.String())
		if accepted == nil || !slices.Equal(strings.Split(accepted[1], ", "), offered) {
			t.Errorf("--%s completes to %q, but:\n%s", flag, offered, out.String())
		}
	}
}
