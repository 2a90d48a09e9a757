package podrunner

import (
	"path"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
)

// image is one that runs in a sandbox. scripts/lab-images.sh makes its files.
type image struct {
	// layer lies on the one that all have, which holds busybox.
	layer               string
	entrypoint, command []string
	env                 map[string]string
	stopSignal          syscall.Signal
}

var busybox = image{command: []string{"sh"}}

// images is keyed by the last element of the image's name.
var images = map[string]image{
	"busybox":                  busybox,
	"mirrored-library-busybox": busybox,
	"restic":                   {layer: "restic", entrypoint: []string{"/usr/bin/restic"}},
	"sqlite3":                  {layer: "sqlite3", command: []string{"sqlite3"}},
	"postgres": {
		layer: "postgres", entrypoint: []string{"docker-entrypoint.sh"}, command: []string{"postgres"},
		env: map[string]string{"PGDATA": "/var/lib/postgresql/data"}, stopSignal: syscall.SIGINT,
	},
}

// imageOf leaves Kubernetes' own busybox, which probes the network, to Config.ExitCode.
func imageOf(c corev1.Container) (image, bool) {
	name, tag := splitImage(c.Image)
	found, ok := images[name]
	return found, ok && tag != "crash" && !strings.Contains(c.Image, "/e2e-test-images/")
}

// isReal tells whether any of the pod's containers runs in a sandbox.
func (p *pod) isReal() bool { return len(p.containers) > 0 }

func hasRealImage(spec corev1.PodSpec) bool {
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		_, ok := imageOf(c)
		return ok
	})
}

// splitImage returns the last element of an image's name, and its tag.
func splitImage(image string) (name, tag string) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ = strings.Cut(path.Base(image), ":")
	return name, tag
}
