package main

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	outputText = "text"
	outputJSON = "json"
)

// addOutput gives a command -o. document builds its JSON from what the command
// has found so far, which may be nothing.
func (a *app) addOutput(cmd *cobra.Command, document func(errorText string) any, moreFormats ...string) {
	formats := append([]string{outputText, outputJSON}, moreFormats...)
	cmd.Flags().StringVarP(&a.output, "output", "o", outputText, "the `format` of the result: "+strings.Join(formats, ", "))
	cmd.Flags().Lookup("output").Annotations = map[string][]string{choicesAnnotation: formats}
	a.documents[cmd] = document
}

func (a *app) checkOutput(cmd *cobra.Command) error {
	flag := cmd.Flags().Lookup("output")
	if flag == nil || slices.Contains(flag.Annotations[choicesAnnotation], a.output) {
		return nil
	}
	return report.Errorf(report.Usage, "--output cannot be %q", a.output).
		WithHint("choose among %s", strings.Join(flag.Annotations[choicesAnnotation], ", "))
}

// outputIn finds -o in a command line that did not parse as a whole.
func outputIn(args []string) string {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	output := flags.StringP("output", "o", os.Getenv(variableFor("output")), "")
	_ = flags.Parse(args) // Whatever it found before a fault still counts.
	return *output
}

var strayValue = regexp.MustCompile(`"[^"]{20,}"|=\S+`)

// withoutValues drops what may be a secret that was typed in the wrong place.
func withoutValues(err error) string {
	return strings.TrimSpace(strayValue.ReplaceAllString(err.Error(), `"..."`))
}

// resultDocument is the JSON of the commands that write.
func resultDocument(result *bootstrap.Result) func(string) any {
	return func(errorText string) any {
		if result.Changes == nil {
			result.Changes = []bootstrap.Change{}
		}
		return struct {
			bootstrap.Result
			Error string `json:"error"`
		}{*result, errorText}
	}
}
