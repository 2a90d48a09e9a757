package git

import (
	"context"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// historyDepth bounds the download of a History.
const historyDepth = 50

// History is the latest commits of a branch, newest first, along their first parents.
type History []pastCommit

type pastCommit struct {
	report.Commit
	root *node
}

// History downloads the commits that lead to the head.
func (r *Repository) History(ctx context.Context) (history History, _ error) {
	head := r.head.Load().commit
	err := r.remote.converse(ctx, uploadPack, func(s session) error {
		all, err := s.download(ctx, historyDepth, head)
		if err != nil {
			return err
		}
		history = nil
		for next := []plumbing.Hash{head}; len(next) > 0 && all[next[0]] != nil; {
			var commit object.Commit
			if err := commit.Decode(all[next[0]]); err != nil {
				return err
			}
			files, err := all.snapshot(commit.Hash)
			if err != nil {
				return err
			}
			subject, _, _ := strings.Cut(commit.Message, "\n")
			history = append(history, pastCommit{report.Commit{ID: commit.Hash.String(), Subject: subject, Time: commit.Committer.When}, files.root})
			next = commit.ParentHashes
		}
		return nil
	})
	return history, err
}

// LastToChange finds the newest commit that changed a folder, or gives nil.
func (h History) LastToChange(folder string) *report.Commit {
	for i := 0; i+1 < len(h); i++ {
		if h.changes(i, folder) {
			return &h[i].Commit
		}
	}
	return nil
}

// FirstToChange finds the oldest commit after a given one that changed a folder, or gives nil.
func (h History) FirstToChange(folder, after string) (first *report.Commit) {
	for i, commit := range h {
		if commit.ID == after {
			return first
		}
		if i+1 < len(h) && h.changes(i, folder) {
			first = &h[i].Commit
		}
	}
	return nil
}

func (h History) changes(i int, folder string) bool {
	return h[i].hashOf(folder) != h[i+1].hashOf(folder)
}

// hashOf is zero for a folder that the commit lacks.
func (c pastCommit) hashOf(folder string) plumbing.Hash {
	found, err := treeFS{c.root}.find(folder, true)
	if err != nil {
		return plumbing.ZeroHash
	}
	return found.hash
}
