package main

import (
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/valuefile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// secretDocument is the JSON of `secrets get`. Its data is in base64, as a Secret's is.
type secretDocument struct {
	File  string            `json:"file"`
	Data  map[string][]byte `json:"data"`
	Error string            `json:"error"`
}

func secretsGetCommand(a *app) *cobra.Command {
	flags := amendFlags{clusterIsOptional: true}
	cmd := &cobra.Command{
		Use:   "get NAMESPACE/NAME [KEY]",
		Short: "Print a Secret from git, or one of its values",
		Long: `Decrypts a Secret from the repository and prints it. It needs no cluster.

With KEY, a file or a pipe gets exactly the value's bytes, with no line ending
added. Without KEY, it prints each key with its value, as YAML.`,
		Example: `  pilotlight secrets get db/login
  pilotlight secrets get web/tls tls.crt > tls.crt`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := flags.read(cmd.Context(), a)
			if err != nil {
				return err
			}
			stored, err := bootstrap.GetSecret(cmd.Context(), secretNamed(args[0], opts))
			if err != nil {
				return err
			}
			text, err := a.formatSecret(stored, args[1:])
			if err != nil {
				return err
			}
			delete(a.documents, cmd) // That document would be masked.
			return a.ui.Reveal(text)
		},
	}
	cmd.Flags().SortFlags = false
	flags.repository.add(cmd.Flags())
	flags.keys.addFile(cmd.Flags())
	flags.keys.addPGP(cmd.Flags())
	flags.addCluster(cmd.Flags())
	a.addOutput(cmd, func(errorText string) any { return secretDocument{Data: map[string][]byte{}, Error: errorText} })
	return cmd
}

func secretNamed(name string, opts bootstrap.AmendOptions) bootstrap.SecretOptions {
	namespace, name, _ := strings.Cut(name, "/")
	return bootstrap.SecretOptions{AmendOptions: opts, Namespace: namespace, Name: name}
}

// formatSecret takes no key, or one.
func (a *app) formatSecret(stored bootstrap.StoredSecret, keys []string) ([]byte, error) {
	values := stored.Values
	for _, key := range keys {
		value, found := values[key]
		if !found {
			return nil, report.Errorf(report.Refused, "the Secret in %s has no such key", stored.File).
				WithHint("choose among %s", strings.Join(sets.Keys(values), ", "))
		}
		if values = map[string][]byte{key: value}; a.output == outputText {
			return value, nil
		}
	}
	if a.output == outputText {
		return valuefile.Write(values), nil
	}
	text, err := json.MarshalIndent(secretDocument{File: stored.File, Data: values}, "", "  ")
	return append(text, '\n'), err
}
