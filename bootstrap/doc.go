// Package bootstrap holds each pilotlight command: its function, its options and
// its result. A command that writes is one list of steps. Start at Up.
//
// Nothing here prints; progress goes to the Events of the options.
package bootstrap

import (
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

type (
	// Error is a failure with its evidence, its next step and its exit status.
	// A command that finds several returns them through errors.Join.
	Error = report.Error
	// Change describes one write to the cluster, to git or to the local disk.
	Change = report.Change
	// Event is a piece of progress.
	Event = report.Event
	// Task is the Event about a piece of work.
	Task = report.Task
	// Message is the Event for a remark or a warning.
	Message = report.Message
	// GitAuth is the credential for the repository, and what to trust.
	GitAuth = git.Auth
	// GitHubApp is the GitAuth of a GitHub App.
	GitHubApp = git.App
)

// ExitCode gives the exit status that the command line has for err.
func ExitCode(err error) int { return int(report.CodeOf(err)) }
