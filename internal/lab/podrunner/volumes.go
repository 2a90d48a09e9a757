package podrunner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// volume is where one of a pod's volumes lies on this machine.
type volume struct {
	path     string
	readOnly bool
	// grouped says that the pod's fsGroup applies to it.
	grouped bool
}

func failedMount(name string, err error) error {
	return &obstacle{
		reason:      "ContainerCreating",
		eventReason: "FailedMount", eventMessage: fmt.Sprintf("MountVolume.SetUp failed for volume %q : %v", name, err),
	}
}

// kubeletDir is the pod's folder on its node.
func (p *pod) kubeletDir(elem ...string) string {
	return filepath.Join(p.node.Root, "var/lib/kubelet/pods", string(p.UID), filepath.Join(elem...))
}

// setUpVolumes finds or makes the folders that the containers of a real pod mount.
func (p *pod) setUpVolumes(ctx context.Context) error {
	p.volumes = map[string]volume{}
	for _, each := range p.Spec.Volumes {
		v, err := p.setUp(ctx, each)
		if group := p.Spec.SecurityContext.FSGroup; err == nil && v.grouped && group != nil {
			err = giveToGroup(v, int(*group))
		}
		if err != nil {
			return failedMount(each.Name, err)
		}
		p.volumes[each.Name] = v
	}
	return nil
}

func (p *pod) setUp(ctx context.Context, v corev1.Volume) (volume, error) {
	switch {
	case v.PersistentVolumeClaim != nil:
		return p.setUpClaim(ctx, v.PersistentVolumeClaim)
	case v.HostPath != nil:
		return p.setUpHostPath(v.HostPath)
	case v.NFS != nil:
		return openFolder(filepath.Join(p.runner.NAS, v.NFS.Server), v.NFS.Path, volume{readOnly: v.NFS.ReadOnly})
	case v.EmptyDir != nil:
		return openFolder(p.kubeletDir("volumes", "kubernetes.io~empty-dir"), v.Name, volume{grouped: true})
	}
	projected := projectionOf(v.VolumeSource)
	if projected == nil {
		return volume{}, errors.New("the lab has no volumes of this kind")
	}
	dir := p.kubeletDir("volumes", "kubernetes.io~projected", v.Name)
	return volume{path: dir, readOnly: true, grouped: true}, p.project(ctx, projected, dir)
}

// openFolder gives v a folder under root, which anybody may write to if it is new.
func openFolder(root, name string, v volume) (_ volume, err error) {
	if v.path, err = securejoin.SecureJoin(root, name); err != nil {
		return v, err
	}
	if _, err := os.Stat(v.path); err == nil {
		return v, nil
	}
	return v, errors.Join(os.MkdirAll(v.path, 0o755), os.Chmod(v.path, 0o777))
}

func (p *pod) setUpClaim(ctx context.Context, source *corev1.PersistentVolumeClaimVolumeSource) (v volume, err error) {
	claim, err := p.runner.core.PersistentVolumeClaims(p.Namespace).Get(ctx, source.ClaimName, metav1.GetOptions{})
	if err != nil {
		return v, err
	}
	if claim.Status.Phase != corev1.ClaimBound {
		return v, fmt.Errorf("error processing PVC %s/%s: PVC is not bound", claim.Namespace, claim.Name)
	}
	bound, err := p.runner.core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return v, err
	}
	node, err := p.runner.core.Nodes().Get(ctx, p.Spec.NodeName, metav1.GetOptions{})
	if err != nil {
		return v, err
	}
	switch spec := bound.Spec; {
	case !liesOn(bound, *node):
		err = errors.New("no matching NodeSelectorTerms")
	case spec.Local != nil:
		if v, err = p.setUpHostPath(&corev1.HostPathVolumeSource{Path: spec.Local.Path, Type: new(corev1.HostPathDirectory)}); err != nil {
			err = fmt.Errorf("path %q does not exist", spec.Local.Path)
		}
		v.grouped = true
	case spec.CSI != nil:
		v, err = openFolder(filepath.Join(p.runner.Dir, "csi"), spec.CSI.VolumeHandle, volume{grouped: true})
	default:
		v, err = p.setUp(ctx, corev1.Volume{VolumeSource: corev1.VolumeSource{HostPath: spec.HostPath, NFS: spec.NFS}})
	}
	if source.ReadOnly {
		v.readOnly, v.grouped = true, false
	}
	return v, err
}

func (p *pod) setUpHostPath(source *corev1.HostPathVolumeSource) (volume, error) {
	root, name := p.node.Root, filepath.Clean("/"+source.Path)
	for mountPoint, dir := range map[string]string{p.runner.NAS: p.runner.NAS, "/sys/fs/cgroup": p.sandbox.Cgroup} {
		if rest, ok := strings.CutPrefix(name+"/", mountPoint+"/"); ok {
			root, name = dir, rest
		}
	}
	// No link leads out of root.
	path, err := securejoin.SecureJoin(root, name)
	if err != nil {
		return volume{}, err
	}
	info, missing := os.Stat(path)
	switch kind := *source.Type; {
	case missing != nil && (kind == corev1.HostPathUnset || kind == corev1.HostPathDirectoryOrCreate):
		err = os.MkdirAll(path, 0o755)
	case missing != nil && kind == corev1.HostPathFileOrCreate:
		err = os.WriteFile(path, nil, 0o644)
	case strings.HasPrefix(string(kind), string(corev1.HostPathDirectory)) && (missing != nil || !info.IsDir()):
		err = fmt.Errorf("hostPath type check failed: %s is not a directory", source.Path)
	case strings.HasPrefix(string(kind), string(corev1.HostPathFile)) && (missing != nil || info.IsDir()):
		err = fmt.Errorf("hostPath type check failed: %s is not a file", source.Path)
	default:
		err = missing
	}
	return volume{path: path}, err
}

// giveToGroup changes groups and modes as the kubelet does for fsGroup.
func giveToGroup(v volume, group int) error {
	access := fs.FileMode(0o660)
	if v.readOnly {
		access = 0o440
	}
	return filepath.Walk(v.path, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode()&fs.ModeSymlink != 0 {
			return nil // Another pod may be at work there.
		}
		mode := info.Mode() | access
		if info.IsDir() {
			mode |= fs.ModeSetgid | 0o110
		}
		return errors.Join(os.Lchown(path, -1, group), os.Chmod(path, mode))
	})
}
