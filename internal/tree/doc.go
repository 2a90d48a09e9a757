// Package tree renders a repository as Flux would, in memory and offline.
package tree
