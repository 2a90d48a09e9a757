// Package console plays the person at a terminal, on Linux. Start with Open.
package console
