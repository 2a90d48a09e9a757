package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/spelling"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	configFlag = "config"
	configHint = "give one key a line, named as its flag without the dashes, such as `url: https://github.com/OWNER/fleet`"
)

// config is a configuration file. Its errors quote no value, which may be a
// secret that does not belong there.
type config struct {
	source string
	// dir is where its relative paths start.
	dir string
}

// applyConfig takes from the file what cmd has a flag for. One file serves all
// commands, so a key is unknown only if no command has it.
func (a *app) applyConfig(cmd *cobra.Command) error {
	data, err := a.readText(configFlag, a.configFile)
	if data == nil {
		return err
	}
	file := config{source: strings.TrimPrefix(sourceOf(configFlag, a.configFile), "--config ")}
	if isRegularFile(a.configFile) {
		file.dir = filepath.Dir(a.configFile)
	}
	entries, err := file.parse(data)
	errs, known, seen := []error{err}, configKeys(cmd.Root()), map[string]int{}
	for entry := range slices.Chunk(entries, 2) {
		key, value := entry[0], entry[1]
		switch flag := cmd.Flags().Lookup(key.Value); {
		case !slices.Contains(known, key.Value):
			errs = append(errs, file.unknown(key, known))
		case seen[key.Value] > 0:
			errs = append(errs, file.fault(key, "%s is already set on line %d", key.Value, seen[key.Value]).WithHint("remove one of them"))
		case flag != nil && !flag.Changed && !a.fromEnvironment[flag.Name] && !isBlank(value):
			errs = append(errs, a.takeSetting(cmd, file, flag, value))
		}
		seen[key.Value] = key.Line
	}
	return errors.Join(errs...)
}

// takeSetting gives a flag its value from the file, unless that would consent
// to a loss: the file was written once, and speaks for every later command.
func (a *app) takeSetting(cmd *cobra.Command, file config, flag *pflag.Flag, value *yaml.Node) error {
	if err := file.set(flag, value); err != nil {
		return err
	}
	switch {
	case flag.Value.String() == flag.DefValue:
	case slices.Contains(removalFlags, flag.Name):
		return file.fault(value, "%s takes something away, so a configuration file cannot ask for it", flag.Name).
			WithHint("remove that line, and pass --%s to the one command that is meant", flag.Name)
	case slices.Contains(consentFlags, flag.Name), flag.Name == "yes" && slices.Contains(destructiveCommands, cmd.Name()):
		a.settingWarnings = append(a.settingWarnings, report.Message{
			Level: report.Warning,
			Text:  file.fault(value, "%s is ignored, since a configuration file cannot consent to what `%s` would remove or overwrite", flag.Name, cmd.CommandPath()).Error(),
			Hint:  "pass --" + flag.Name + " if you mean it",
		})
		return flag.Value.Set(flag.DefValue)
	}
	a.fromConfig[flag.Name] = true
	return nil
}

var (
	// Without one of these, a command does less or refuses.
	consentFlags = []string{"update", "migrate", "force-retire", "replace-flux-credential", "new-cluster", "no-restore"}
	// These ask whatever the file says.
	destructiveCommands = []string{"down", "remove", "restore"}
	// Without one of these, a command would do something else.
	removalFlags = []string{"remove", "remove-recipient"}
)

func isRegularFile(name string) bool {
	info, err := os.Stat(name)
	return name != "-" && err == nil && info.Mode().IsRegular()
}

// configKeys lists the flags of all commands.
func configKeys(root *cobra.Command) []string {
	keys := map[string]bool{}
	for _, cmd := range commandTree(root) {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { keys[flag.Name] = true })
	}
	delete(keys, configFlag)
	delete(keys, "help")
	return sets.Keys(keys)
}

var yamlErrorLine = regexp.MustCompile(`^yaml: line (\d+)`)

// parse gives the file's keys and values, in turn.
func (c config) parse(data []byte) (entries []*yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			place := c.source
			if match := yamlErrorLine.FindStringSubmatch(err.Error()); match != nil {
				place += ":" + match[1]
			}
			return nil, report.Errorf(report.Usage, "%s: not valid YAML", place).
				WithHint("look for wrong indentation, a tab or an open quote; a path with backslashes needs single quotes or none")
		}
		switch root := document.Content[0]; {
		case isBlank(root):
		case root.Kind != yaml.MappingNode:
			return nil, c.fault(root, "expected keys and values").WithHint(configHint)
		default:
			entries = append(entries, root.Content...)
		}
	}
}

func isBlank(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && (node.Value == "" || node.Tag == "!!null")
}

func (c config) fault(at *yaml.Node, format string, args ...any) *report.Error {
	return report.Errorf(report.Usage, "%s:%d: %s", c.source, at.Line, fmt.Sprintf(format, args...))
}

func (c config) unknown(key *yaml.Node, known []string) error {
	switch near := spelling.Nearest(key.Value, known); {
	case near != "":
		return c.fault(key, "unknown key %q", key.Value).WithHint("did you mean %s?", near)
	case secretShape.MatchString(key.Value):
		return c.fault(key, "unknown key").WithHint(configHint)
	}
	return c.fault(key, "unknown key %q", key.Value).WithHint(configHint)
}

// set hands the flag each value as it is written, so that 2.10 is not 2.1.
func (c config) set(flag *pflag.Flag, value *yaml.Node) error {
	var items []string
	var on bool
	_, takesList := flag.Value.(pflag.SliceValue)
	switch {
	case flag.Value.Type() == "bool" && value.Decode(&on) == nil: // yes and no, too
		items = []string{strconv.FormatBool(on)}
	case takesList && value.Decode(&items) == nil:
	default:
		if items = []string{""}; value.Decode(&items[0]) != nil {
			return c.fault(value, "%s takes %s", flag.Name, expected(flag)).WithHint("it stands for --%s: %s", flag.Name, usageOf(flag))
		}
	}
	for _, item := range items {
		if namesFile(flag) && secretShape.MatchString(item) && !isRegularFile(resolvePath(item, c.dir)) {
			return c.fault(value, "%s names no file, and looks like a secret", flag.Name).WithHint("put the secret in a file of its own, and name that")
		}
		if flag.Value.Set(item) != nil {
			return c.fault(value, "%s takes %s", flag.Name, expected(flag)).WithHint("it stands for --%s: %s", flag.Name, usageOf(flag))
		}
	}
	resolvePaths(flag, c.dir)
	return nil
}

func expected(flag *pflag.Flag) string {
	switch flag.Value.Type() {
	case "bool":
		return "true or false"
	case "duration":
		return "a time with its unit, such as 15m"
	case "stringSlice", "stringArray":
		return "a list of values"
	}
	return "a single value"
}

func usageOf(flag *pflag.Flag) string {
	_, usage := pflag.UnquoteUsage(flag)
	return usage
}
