// Package e2e holds the scenarios that run the built pilotlight against the
// lab, as a user would. They need the build tag lab: `make test` runs them.
package e2e
