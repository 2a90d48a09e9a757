package backup

import (
	"embed"
	"regexp"
	"strings"
)

//go:embed scripts
var scripts embed.FS

// scheduled are the files that a scheduled run needs, which git therefore holds.
var scheduled = []string{
	"api.sh", "copy.sh", "disk.sh", "files.sh", "instant.sh", "locks.jq", "locks.sh", "narrow.sh", "pause.sh", "plan.jq", "pods.jq",
	"report.jq", "retention.jq", "run.sh", "secrets.jq", "snapshot.jq", "store.sh", "watchdog.sh", "worker.sh", "workers.sh",
}

func script(name string) string {
	text, err := scripts.ReadFile("scripts/" + name)
	if err != nil {
		panic(err)
	}
	// git may have given them CRLF on Windows.
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// ScriptsYAML is the data of the add-on's ConfigMap, as YAML that is not indented.
func ScriptsYAML() string {
	var yaml strings.Builder
	for _, name := range scheduled {
		yaml.WriteString(name + ": |\n")
		for line := range strings.Lines(script(name)) {
			if line != "\n" {
				yaml.WriteString("  ")
			}
			yaml.WriteString(line)
		}
	}
	return yaml.String()
}

var sourced = regexp.MustCompile(`(?m)^\. "\$scripts/(.+)"$`)

// inline gives a script with the files that it sources in their places, for a Job that has no ConfigMap.
func inline(name string) string {
	return sourced.ReplaceAllStringFunc(script(name), func(line string) string { return script(sourced.FindStringSubmatch(line)[1]) })
}
