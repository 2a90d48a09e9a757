package inspect

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/repo/chart"
	"github.com/pilotlight-sh/pilotlight/internal/repo/online"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Online says whether Check reads what lies at other hosts, and how.
type Online struct {
	Enabled bool
	// CacheDir defaults to a folder in the user's cache.
	CacheDir string
	// Architectures are those of the nodes, if they are known.
	Architectures []string
}

func (o Online) validate() error {
	if i := slices.IndexFunc(o.Architectures, func(name string) bool { return !slices.Contains(check.Architectures, name) }); i >= 0 {
		return report.OneOf("--arch", o.Architectures[i], check.Architectures...)
	}
	return nil
}

// outside is the way to other hosts. Offline, it has no reader, and nothing can contact one.
type outside struct {
	report.Sink
	reader *online.Reader
}

func (o Online) connect(ctx context.Context, events report.Sink) outside {
	if !o.Enabled {
		return outside{}
	}
	cache, err := openCache(o.CacheDir)
	if err != nil {
		events.Warn("going on without a cache: "+err.Error(), "name a folder for it with --cache-dir")
	}
	events.Send(report.Task{Title: outsideTask, State: report.Running})
	return outside{events, online.New(ctx, cache)}
}

const outsideTask = "Read charts, sources and images"

func openCache(dir string) (*download.Cache, error) {
	if dir == "" {
		caches, err := os.UserCacheDir()
		if err != nil {
			return nil, err
		}
		dir = filepath.Join(caches, "pilotlight")
	}
	return download.OpenCache(dir)
}

func (o outside) treeOptions(opts tree.Options) tree.Options {
	opts.Helm = chart.Offline
	if o.reader != nil {
		opts.Helm, opts.Fetch, opts.FetchAll, opts.FetchBase = chart.Renderer(o.reader), o.reader.Source, true, o.reader.Base
	}
	return opts
}

func (o outside) images() check.ImageLookup {
	if o.reader == nil {
		return nil
	}
	return o.reader.Image
}

// finish says how much was read, so that a machine with no network does not pass in silence.
func (o outside) finish() {
	if o.reader == nil {
		return
	}
	read, unread := o.reader.Tally()
	o.Send(report.Task{Title: outsideTask, State: report.Done, Detail: fmt.Sprintf("%d of %d", read, read+unread)})
	if unread > 0 {
		o.Warn(fmt.Sprintf("%d of the %d charts, sources and images at other hosts could not be read", unread, read+unread),
			"the notes of rule "+check.RuleNotChecked+" say why; a host that wants a login needs its Secret in git, and --age-key-file")
	}
}
