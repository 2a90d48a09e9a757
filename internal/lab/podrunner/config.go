package podrunner

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// source is a Secret or ConfigMap that a pod refers to.
type source struct {
	kind, name string
	optional   *bool
}

func (s source) required() bool { return s.optional == nil || !*s.optional }

func (p *pod) read(ctx context.Context, from source) (map[string]string, error) {
	data := map[string]string{}
	var err error
	if from.kind == "Secret" {
		var secret *corev1.Secret
		secret, err = p.runner.core.Secrets(p.Namespace).Get(ctx, from.name, metav1.GetOptions{})
		for key, value := range secret.Data {
			data[key] = string(value)
		}
	} else {
		var configMap *corev1.ConfigMap
		configMap, err = p.runner.core.ConfigMaps(p.Namespace).Get(ctx, from.name, metav1.GetOptions{})
		maps.Copy(data, configMap.Data)
		for key, value := range configMap.BinaryData {
			data[key] = string(value)
		}
	}
	switch {
	case !apierrors.IsNotFound(err):
		return data, err
	case from.required():
		return nil, configError("%s %q not found", strings.ToLower(from.kind), from.name)
	}
	return data, nil
}

func configError(format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	return &obstacle{reason: "CreateContainerConfigError", message: message, eventReason: "Failed", eventMessage: "Error: " + message}
}

// mountVolumes only checks that the Secrets and ConfigMaps exist: unless a pod is real, it has nowhere to mount them.
func (p *pod) mountVolumes(ctx context.Context) error {
	for _, volume := range p.Spec.Volumes {
		var err error
		switch {
		case volume.Secret != nil:
			_, err = p.read(ctx, source{"Secret", volume.Secret.SecretName, volume.Secret.Optional})
		case volume.ConfigMap != nil:
			_, err = p.read(ctx, source{"ConfigMap", volume.ConfigMap.Name, volume.ConfigMap.Optional})
		}
		if err != nil {
			return failedMount(volume.Name, err)
		}
	}
	return nil
}

// resolveEnv checks the environment of every container, and keeps that of the first.
func (p *pod) resolveEnv(ctx context.Context) error {
	for i, container := range p.Spec.Containers {
		env, err := p.envOf(ctx, container)
		if err != nil {
			return err
		}
		if i == 0 {
			p.env = env
		}
	}
	return nil
}

func (p *pod) envOf(ctx context.Context, container corev1.Container) (map[string]string, error) {
	env, err := p.envFrom(ctx, container.EnvFrom)
	if err != nil {
		return nil, err
	}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			env[variable.Name] = expand(variable.Value, env)
		} else if env[variable.Name], err = p.valueFrom(ctx, variable.ValueFrom); err != nil {
			return nil, err
		}
	}
	return env, nil
}

func (p *pod) envFrom(ctx context.Context, sources []corev1.EnvFromSource) (map[string]string, error) {
	env := map[string]string{}
	for _, s := range sources {
		var from source
		if s.SecretRef != nil {
			from = source{"Secret", s.SecretRef.Name, s.SecretRef.Optional}
		} else {
			from = source{"ConfigMap", s.ConfigMapRef.Name, s.ConfigMapRef.Optional}
		}
		data, err := p.read(ctx, from)
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env[s.Prefix+key] = value
		}
	}
	return env, nil
}

// valueFrom leaves resourceFieldRef empty: the lab has no limits for GOMEMLIMIT to follow.
func (p *pod) valueFrom(ctx context.Context, from *corev1.EnvVarSource) (string, error) {
	switch {
	case from.SecretKeyRef != nil:
		return p.readKey(ctx, source{"Secret", from.SecretKeyRef.Name, from.SecretKeyRef.Optional}, from.SecretKeyRef.Key)
	case from.ConfigMapKeyRef != nil:
		return p.readKey(ctx, source{"ConfigMap", from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional}, from.ConfigMapKeyRef.Key)
	}
	return p.field(from.FieldRef), nil
}

// field gives what the downward API has of the pod.
func (p *pod) field(ref *corev1.ObjectFieldSelector) string {
	if ref == nil {
		return ""
	}
	fields := map[string]string{
		"metadata.name":           p.Name,
		"metadata.namespace":      p.Namespace,
		"metadata.uid":            string(p.UID),
		"spec.nodeName":           p.Spec.NodeName,
		"spec.serviceAccountName": p.Spec.ServiceAccountName,
		"status.podIP":            p.ip,
		"status.hostIP":           p.node.IP,
	}
	for name, set := range map[string]map[string]string{"metadata.labels": p.Labels, "metadata.annotations": p.Annotations} {
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(set)) {
			fields[name+"['"+key+"']"] = set[key]
			lines = append(lines, fmt.Sprintf("%s=%q", key, set[key]))
		}
		fields[name] = strings.Join(lines, "\n")
	}
	return fields[ref.FieldPath]
}

func (p *pod) readKey(ctx context.Context, from source, key string) (string, error) {
	data, err := p.read(ctx, from)
	if err != nil {
		return "", err
	}
	value, ok := data[key]
	if !ok && from.required() {
		return "", configError("couldn't find key %s in %s %s/%s", key, from.kind, p.Namespace, from.name)
	}
	return value, nil
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand replaces each $(NAME) that env defines, and each $$ with $.
func expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := env[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}
