package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
)

// version is set by the build. `go install` leaves it empty and records its own.
var version string

func ownVersion() string {
	if info, found := debug.ReadBuildInfo(); found {
		return cmp.Or(version, info.Main.Version, "(devel)")
	}
	return cmp.Or(version, "(devel)")
}

func versionLine() string {
	return fmt.Sprintf("pilotlight %s %s/%s; installs Flux %s with the Flux Operator %s",
		ownVersion(), runtime.GOOS, runtime.GOARCH, versions.Flux, versions.Operator)
}

func versionCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print pilotlight's version, and the Flux that it installs by default",
		Example: "  pilotlight version -o json",
		Args:    cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			if a.output == outputText {
				a.ui.Println(versionLine())
			}
		},
	}
	a.addOutput(cmd, func(string) any {
		return struct {
			Version  string `json:"version"`
			Flux     string `json:"flux"`
			Operator string `json:"operator"`
		}{ownVersion(), versions.Flux, versions.Operator}
	})
	return cmd
}
