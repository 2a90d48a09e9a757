package nodes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
)

// release has the files of git's version that the hosts need, by architecture or as nodefile.Installer.
type release map[string][]byte

// fetchRelease verifies everything before any host is touched. A checksum that
// git lacks, as after a tool has raised the version, is taken from the release
// and committed. A dry run leaves the programs themselves where they are.
func (f *Fleet) fetchRelease(ctx context.Context, work []*task, dryRun bool) (release, error) {
	files, w := release{}, f.wanted
	if !slices.ContainsFunc(work, (*task).runsInstaller) {
		return files, nil
	}
	sums := map[string]string{}
	maps.Copy(sums, w.Checksums[w.Version])
	architectures := sets.Union(sets.Map(sets.Where(work, (*task).changesBinary), func(t *task) string { return t.facts.Arch }))

	names := append(architectures, nodefile.Installer)
	contents, found := make([][]byte, len(names)), make([]string, len(names))
	var jobs []func() error
	for i, name := range names {
		jobs = append(jobs, func() (err error) {
			contents[i], found[i], err = f.fetch(ctx, name, sums[name], dryRun)
			return err
		})
	}
	if err := f.events.Track("Get k3s", func() (string, error) { return w.Version, parallel.All(jobs...) }); err != nil {
		return nil, err
	}
	for i, name := range names {
		files[name], sums[name] = contents[i], found[i]
	}
	if !maps.Equal(sums, w.Checksums[w.Version]) {
		w.Checksums, w.reasons = map[string]map[string]string{w.Version: sums}, append(w.reasons, "Pin the checksums of k3s "+w.Version)
	}
	return files, nil
}

func (f *Fleet) fetch(ctx context.Context, name, inGit string, dryRun bool) (content []byte, sum string, err error) {
	version := f.wanted.Version
	if name == nodefile.Installer {
		content, err = f.releases.Installer(ctx, version)
		if sum = fmt.Sprintf("%x", sha256.Sum256(content)); err == nil && inGit != "" && sum != inGit {
			err = refusal("try again, or use another --k3s-mirror; change the checksum in "+f.file()+" only if you know why the file differs",
				"the %s of k3s %s does not match its checksum", name, version).WithDetails("in git:     "+inGit, "downloaded: "+sum)
		}
		return content, sum, err
	}
	if sum = inGit; sum == "" {
		sum, err = f.releases.Checksum(ctx, version, name)
	}
	if err == nil && !dryRun {
		content, err = f.releases.Binary(ctx, version, name, sum)
	}
	return content, sum, err
}
