package systemd

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/google/shlex"

	"github.com/pilotlight-sh/pilotlight/internal/base/envfile"
)

const unitFolder = "etc/systemd/system/"

// definition is what a unit's files said when they were last read.
type definition struct {
	// files has the unit and then its drop-ins, and text is what `systemctl cat` prints.
	files []string
	text  string

	command, environment, environmentFiles []string
	notifies                               bool
}

// readDefinition finds no files if there is no such unit.
func readDefinition(root fs.FS, name string) (d definition) {
	dropIns, _ := fs.Glob(root, unitFolder+name+".d/*.conf")
	for _, file := range append([]string{unitFolder + name}, dropIns...) {
		text, err := fs.ReadFile(root, file)
		if err != nil {
			break
		}
		d.files = append(d.files, "/"+file)
		d.text += fmt.Sprintf("# /%s\n%s\n", file, text)
	}
	joined := strings.NewReplacer("\\\n", " ", "%N", strings.TrimSuffix(name, ".service")).Replace(d.text)
	for line := range strings.Lines(joined) {
		key, value, _ := strings.Cut(line, "=")
		words, _ := shlex.Split(value) // systemd, too, passes over a line with an open quote.
		switch strings.TrimSpace(key) {
		case "ExecStart":
			d.command = words
		case "Environment":
			d.environment = append(d.environment, words...)
		case "EnvironmentFile":
			d.environmentFiles = append(d.environmentFiles, words...)
		case "Type":
			d.notifies = strings.TrimSpace(value) == "notify"
		}
	}
	return d
}

// readEnvironment reads the environment files anew, as each start does.
func (d definition) readEnvironment(root fs.FS) map[string]string {
	env := map[string]string{}
	for _, entry := range d.environment {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	for _, file := range d.environmentFiles {
		text, _ := fs.ReadFile(root, strings.TrimLeft(file, "-/"))
		values, _ := envfile.Read(string(text))
		for name, value := range values {
			env[name] = string(value)
		}
	}
	return env
}
