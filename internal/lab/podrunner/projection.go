package podrunner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
)

// projectionOf gives a volume of the API's data as a projected one, and nil for any other.
func projectionOf(v corev1.VolumeSource) *corev1.ProjectedVolumeSource {
	var (
		source corev1.VolumeProjection
		mode   *int32
	)
	switch {
	case v.Secret != nil:
		mode = v.Secret.DefaultMode
		source.Secret = &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: v.Secret.SecretName}, Items: v.Secret.Items, Optional: v.Secret.Optional}
	case v.ConfigMap != nil:
		mode = v.ConfigMap.DefaultMode
		source.ConfigMap = &corev1.ConfigMapProjection{LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items, Optional: v.ConfigMap.Optional}
	case v.DownwardAPI != nil:
		mode = v.DownwardAPI.DefaultMode
		source.DownwardAPI = &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}
	default:
		return v.Projected
	}
	return &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{source}, DefaultMode: mode}
}

// projectedFile has the volume's default mode if its own is nil.
type projectedFile struct {
	path, text string
	mode       *int32
}

// project writes a volume's files as the kubelet does: in a hidden folder, to which links lead.
func (p *pod) project(ctx context.Context, projected *corev1.ProjectedVolumeSource, dir string) error {
	const version, current = "..1", "..data"
	data := filepath.Join(dir, version)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(data, 0o755), os.Symlink(version, filepath.Join(dir, current))); err != nil {
		return err
	}
	for _, source := range projected.Sources {
		files, err := p.filesOf(ctx, source)
		for _, file := range files {
			path, mode := filepath.Join(data, file.path), fs.FileMode(*cmp.Or(file.mode, projected.DefaultMode))
			err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(file.text), mode), os.Chmod(path, mode))
		}
		if err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(data)
	for _, entry := range entries {
		err = errors.Join(err, os.Symlink(filepath.Join(current, entry.Name()), filepath.Join(dir, entry.Name())))
	}
	return err
}

func (p *pod) filesOf(ctx context.Context, from corev1.VolumeProjection) (files []projectedFile, err error) {
	switch {
	case from.Secret != nil:
		return p.filesOfKeys(ctx, source{"Secret", from.Secret.Name, from.Secret.Optional}, from.Secret.Items)
	case from.ConfigMap != nil:
		return p.filesOfKeys(ctx, source{"ConfigMap", from.ConfigMap.Name, from.ConfigMap.Optional}, from.ConfigMap.Items)
	case from.DownwardAPI != nil:
		for _, item := range from.DownwardAPI.Items {
			files = append(files, projectedFile{item.Path, p.field(item.FieldRef), item.Mode})
		}
	case from.ServiceAccountToken != nil:
		file := projectedFile{path: from.ServiceAccountToken.Path}
		file.text, err = p.runner.token(ctx, p.Namespace, p.Spec.ServiceAccountName, &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: p.Name, UID: p.UID})
		files = append(files, file)
	}
	return files, err
}

func (p *pod) filesOfKeys(ctx context.Context, from source, items []corev1.KeyToPath) (files []projectedFile, err error) {
	data, err := p.read(ctx, from)
	if err != nil {
		return nil, err
	}
	if len(items) == 0 {
		for key, text := range data {
			files = append(files, projectedFile{path: key, text: text})
		}
	}
	for _, item := range items {
		if text, ok := data[item.Key]; ok {
			files = append(files, projectedFile{item.Path, text, item.Mode})
		} else if from.required() {
			return nil, fmt.Errorf("references non-existent %s key: %s", from.kind, item.Key)
		}
	}
	return files, nil
}
