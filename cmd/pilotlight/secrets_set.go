package main

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/envfile"
	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// valueFlags say where the values of a Secret come from.
type valueFlags struct {
	files   []string
	envFile string
}

func secretsSetCommand(a *app) *cobra.Command {
	var opts bootstrap.SetSecretOptions
	var from valueFlags
	cmd := &cobra.Command{
		Use:   "set NAMESPACE/NAME [KEY]",
		Short: "Commit a value of a Secret, encrypted",
		Long: `Encrypts the value and commits it where Flux will apply it: in the file that
defines the Secret, whose other keys stay, or else in a new one. It then reads
the value back from the cluster, and restarts the pods that have the old one.
With no cluster, it only commits.

The value is asked for, or read from standard input; it is never an argument.
One line of text on standard input loses its line ending and byte order mark.
Everything else, and all that --from-file reads, is kept byte for byte.`,
		Example: `  pilotlight secrets set vpn/auth key
  openssl rand -hex 16 | pilotlight secrets set db/login password
  pilotlight secrets set web/tls --type kubernetes.io/tls --from-file tls.crt --from-file tls.key=key.pem
  pilotlight secrets set web/settings --from-env-file .env`,
		Args: cobra.RangeArgs(1, 2),
	}
	cmd.Flags().StringArrayVar(&from.files, "from-file", nil, "a `file` with the value of KEY; without KEY, [KEY=]FILE, as often as needed")
	cmd.Flags().StringVar(&from.envFile, "from-env-file", "", "a `file` of KEY=value lines")
	cmd.Flags().StringVar(&opts.Type, "type", "", "the `type` of a new Secret (default Opaque)")
	return a.runsOnGit(cmd, func(ctx context.Context, args []string, amend bootstrap.AmendOptions) (_ bootstrap.Result, err error) {
		opts.AmendOptions = amend
		opts.Namespace, opts.Name, _ = strings.Cut(args[0], "/")
		if len(args) == 2 {
			opts.Values, err = from.readOne(ctx, a, args[1])
		} else {
			opts.Values, err = from.readAll(a)
		}
		if err != nil {
			return bootstrap.Result{}, err
		}
		return bootstrap.SetSecret(ctx, opts)
	})
}

func (f valueFlags) readOne(ctx context.Context, a *app, key string) (map[string][]byte, error) {
	var value []byte
	var err error
	switch {
	case strings.Contains(key, "="):
		err = report.Errorf(report.Usage, "a value is never given on the command line, where the shell's history keeps it").
			WithHint("give the key alone, and the value at the prompt or on standard input")
	case f.envFile != "" || len(f.files) > 1:
		err = report.Errorf(report.Usage, "KEY takes one value, and the flags give several").WithHint("leave out KEY")
	case len(f.files) == 1:
		value, err = a.readFile("from-file", f.files[0])
	default:
		value, err = a.readValue(ctx, key)
	}
	return map[string][]byte{key: value}, err
}

var oneLine = regexp.MustCompile(`^([^\x00\r\n]*)(?:\r?\n)?$`)

// readValue asks for a value, or takes standard input without the line ending that echo adds.
func (a *app) readValue(ctx context.Context, key string) ([]byte, error) {
	var value []byte
	switch {
	case a.stdinTakenBy != "":
		return nil, report.Errorf(report.Usage, "--%s has read standard input, so the value cannot", a.stdinTakenBy).WithHint("give it with --from-file")
	case a.ui.Interactive():
		answer, err := a.ui.AskSecret(ctx, "Value of "+key+":")
		if err != nil {
			return nil, err
		}
		value = []byte(answer)
	default:
		data, err := a.readLimited("standard input", a.streams.Stdin)
		if err != nil {
			return nil, err
		}
		if value = data; oneLine.Match(data) && utf8.Valid(data) {
			value = oneLine.FindSubmatch(textfile.Decode(data))[1]
		}
	}
	if len(value) == 0 {
		return nil, report.Errorf(report.Usage, "the value is empty").WithHint(`if that is meant, give the line %s="" with --from-env-file`, key)
	}
	return value, nil
}

func (f valueFlags) readAll(a *app) (map[string][]byte, error) {
	text, err := a.readText("from-env-file", f.envFile)
	if err != nil {
		return nil, err
	}
	values, err := envfile.Read(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", sourceOf("from-env-file", f.envFile), err)
	}
	for _, each := range f.files {
		key, name, named := strings.Cut(each, "=")
		if !named {
			key, name = filepath.Base(each), each
		}
		if _, repeated := values[key]; repeated || name == "" || each == "-" {
			return nil, report.Errorf(report.Usage, "each --from-file needs a file, and a key of its own").WithHint("give it as KEY=FILE")
		}
		if values[key], err = a.readFile("from-file", name); err != nil {
			return nil, err
		}
	}
	return values, nil
}
