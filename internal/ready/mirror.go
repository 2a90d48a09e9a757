package ready

import (
	"context"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// The pause before a list is tried again doubles between these.
const (
	shortestPause = 50 * time.Millisecond
	longestPause  = 2 * time.Second
)

// mirror keeps a copy of the cluster, with one watch for each kind. Unlike an
// informer's cache it knows when it has lost touch, so that no verdict rests
// on old news.
type mirror struct {
	api *api
	// changed is signalled when a view would differ from the last.
	changed chan struct{}

	mu    sync.Mutex
	feeds map[*kind]*feed
}

// feed is the state of one kind's watch.
type feed struct {
	listing
	current bool
	err     error
}

func newMirror(api *api) *mirror {
	return &mirror{api: api, changed: make(chan struct{}, 1), feeds: map[*kind]*feed{}}
}

// view returns the copy, or nil while a part of it is loading or out of touch,
// with the reason for the latter. It starts to watch each of wanted as soon as
// that kind is served, and does so until ctx ends.
func (m *mirror) view(ctx context.Context, wanted []*kind) (cluster, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c, complete := cluster{}, true
	for _, k := range append([]*kind{crdKind}, wanted...) {
		if k.controller != "" && !c.serves(k) {
			c[k.name] = nil
			continue
		}
		if m.feeds[k] == nil {
			m.feeds[k] = &feed{}
			go m.keep(ctx, k)
		}
		switch f := m.feeds[k]; {
		case f.current:
			c[k.name] = maps.Clone(f.objects)
		case apierrors.IsNotFound(f.err): // its CRD is not established yet
			c[k.name] = nil
		case f.err != nil && k.essential():
			return nil, f.err
		case f.err == nil:
			complete = false
		}
	}
	if !complete {
		return nil, nil
	}
	return c, nil
}

func (m *mirror) resource(name string) schema.GroupVersionResource {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.feeds[kindOf(name)].resource
}

// keep lists and watches one kind, and starts over when the watch cannot go on.
func (m *mirror) keep(ctx context.Context, k *kind) {
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		started := time.Now()
		l, err := m.api.list(ctx, k)
		if err == nil {
			m.update(k, func(f *feed) { *f = feed{listing: l, current: true} })
			err = m.stream(ctx, k, l)
		}
		m.update(k, func(f *feed) { f.current, f.err = false, err })
		if time.Since(started) > longestPause {
			pause = shortestPause
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// stream applies events, and resumes a watch that is cut where it left off. It
// returns nil if the server has forgotten that place.
func (m *mirror) stream(ctx context.Context, k *kind, l listing) error {
	for ctx.Err() == nil {
		w, err := m.api.watch(ctx, k, l)
		if err != nil {
			return err
		}
		m.update(k, func(f *feed) { f.current = true })
		for event := range w.ResultChan() {
			item, ok := event.Object.(metav1.Object)
			if !ok || event.Type == watch.Error {
				w.Stop()
				if apierrors.IsInternalError(apierrors.FromObject(event.Object)) { // a cut in the middle of an event
					break
				}
				return nil
			}
			o := k.reduce(item)
			l.version = item.GetResourceVersion()
			m.update(k, func(f *feed) {
				if f.objects[o.ref] = o; event.Type == watch.Deleted {
					delete(f.objects, o.ref)
				}
			})
		}
		m.update(k, func(f *feed) { f.current = false })
		sleep(ctx, shortestPause)
	}
	return ctx.Err()
}

func (m *mirror) update(k *kind, change func(*feed)) {
	m.mu.Lock()
	change(m.feeds[k])
	m.mu.Unlock()
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// sleep reports whether ctx is still alive.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
