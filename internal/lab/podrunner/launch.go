package podrunner

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/lab/sandbox"
)

// Runtime is what real pods need.
type Runtime struct {
	// Sandbox is the program that sandbox.Open takes, and Images the folder of scripts/lab-images.sh.
	Sandbox, Images string
}

// defaultCapabilities are containerd's, but for those that the sandbox never grants.
var defaultCapabilities = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP", "SETFCAP", "SYS_CHROOT"}

// openSandbox starts the runtime of the pod's node, unless an earlier pod has.
func (p *pod) openSandbox(context.Context) (err error) {
	p.node.mu.Lock()
	defer p.node.mu.Unlock()
	if p.runtime, err = p.runner.Runtime(); err == nil && p.node.sandbox == nil {
		p.node.sandbox, err = sandbox.Open(p.runtime.Sandbox, p.node.Root)
	}
	if err != nil {
		p.runner.Complain(err)
		return &obstacle{reason: "CreateContainerError", message: err.Error(), eventReason: "FailedCreatePodSandBox", eventMessage: err.Error()}
	}
	p.sandbox = p.node.sandbox
	return nil
}

// configureContainers gives each container its environment.
func (p *pod) configureContainers(ctx context.Context) error {
	api, err := url.Parse(p.runner.API.Host)
	if err != nil {
		return err
	}
	for _, c := range p.containers {
		own, err := p.envOf(ctx, c.Container)
		if err != nil {
			return err
		}
		image, isReal := imageOf(c.Container)
		security := p.securityOf(c)
		if isReal && *security.RunAsNonRoot && *security.RunAsUser == 0 {
			return configError("container has runAsNonRoot and image will run as root (pod: %q, container: %s)", p.Name, c.Name)
		}
		c.env = map[string]string{
			"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/", "HOSTNAME": p.hostname(),
			"KUBERNETES_SERVICE_HOST": api.Hostname(), "KUBERNETES_SERVICE_PORT": api.Port(), "KUBERNETES_SERVICE_PORT_HTTPS": api.Port(),
		}
		if *security.RunAsUser == 0 {
			c.env["HOME"] = "/root"
		}
		maps.Copy(c.env, image.env)
		maps.Copy(c.env, own)
	}
	return nil
}

// securityOf fills in what a container leaves to its pod or its image.
func (p *pod) securityOf(c *container) corev1.SecurityContext {
	s, shared := *cmp.Or(c.SecurityContext, &corev1.SecurityContext{}), p.Spec.SecurityContext
	s.RunAsUser = cmp.Or(s.RunAsUser, shared.RunAsUser, new(int64))
	s.RunAsGroup = cmp.Or(s.RunAsGroup, shared.RunAsGroup, new(int64))
	s.RunAsNonRoot = cmp.Or(s.RunAsNonRoot, shared.RunAsNonRoot, new(bool))
	s.Privileged = cmp.Or(s.Privileged, new(bool))
	s.ReadOnlyRootFilesystem = cmp.Or(s.ReadOnlyRootFilesystem, new(bool))
	s.Capabilities = cmp.Or(s.Capabilities, &corev1.Capabilities{})
	return s
}

func (p *pod) hostname() string {
	if p.Spec.HostNetwork {
		return p.Spec.NodeName
	}
	return strings.TrimRight(fmt.Sprintf("%.63s", cmp.Or(p.Spec.Hostname, p.Name)), "-.")
}

// startContainer returns nil for a container whose image is not a real one.
func (p *pod) startContainer(c *container, out *output) (*sandbox.Container, error) {
	image, ok := imageOf(c.Container)
	if !ok {
		return nil, nil
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text())))
	security := p.securityOf(c)
	spec := sandbox.Spec{
		Layers: []string{filepath.Join(p.runtime.Images, "base")}, Scratch: filepath.Join(p.dir, id), ReadOnlyRoot: *security.ReadOnlyRootFilesystem,
		Args: c.argv(image), Dir: cmp.Or(c.WorkingDir, "/"), Hostname: p.hostname(),
		UID: int(*security.RunAsUser), GID: int(*security.RunAsGroup), Groups: p.groups(),
		Capabilities: capabilitiesOf(security.Capabilities), Privileged: *security.Privileged, HostPID: p.Spec.HostPID,
	}
	if image.layer != "" {
		spec.Layers = slices.Insert(spec.Layers, 0, filepath.Join(p.runtime.Images, image.layer))
	}
	env := maps.Clone(c.env)
	for _, variable := range p.runner.Env {
		// Go reads these. In small letters wget would too, and it knows no exception for loopback.
		if name, value, _ := strings.Cut(variable, "="); strings.HasSuffix(name, "_PROXY") {
			env[name] = value
		}
	}
	for name, value := range env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	var err error
	if spec.Mounts, err = p.mountsOf(c); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(spec.Scratch, 0o700); err != nil {
		return nil, err
	}
	return p.sandbox.Start(spec, filepath.Join(p.cgroup(), "cri-containerd-"+id+".scope"), out.stream(), out.stream())
}

// cgroup names the pod's cgroup as the kubelet does under systemd.
func (p *pod) cgroup() string {
	parent, prefix := "kubepods.slice", "kubepods"
	if p.Status.QOSClass != corev1.PodQOSGuaranteed {
		prefix += "-" + strings.ToLower(string(p.Status.QOSClass))
		parent += "/" + prefix + ".slice"
	}
	return fmt.Sprintf("%s/%s-pod%s.slice", parent, prefix, strings.ReplaceAll(string(p.UID), "-", "_"))
}

func (c *container) argv(image image) []string {
	var argv []string
	if len(c.Command) == 0 {
		argv = slices.Clone(image.entrypoint)
		if len(c.Args) == 0 {
			argv = append(argv, image.command...)
		}
	}
	for _, word := range slices.Concat(c.Command, c.Args) {
		argv = append(argv, expand(word, c.env))
	}
	return argv
}

func (p *pod) groups() (groups []int) {
	for _, group := range p.Spec.SecurityContext.SupplementalGroups {
		groups = append(groups, int(group))
	}
	if group := p.Spec.SecurityContext.FSGroup; group != nil {
		groups = append(groups, int(*group))
	}
	return groups
}

func capabilitiesOf(changes *corev1.Capabilities) []string {
	names := slices.DeleteFunc(slices.Clone(defaultCapabilities), func(name string) bool {
		return slices.Contains(changes.Drop, "ALL") || slices.Contains(changes.Drop, corev1.Capability(name))
	})
	for _, name := range changes.Add {
		names = append(names, string(name))
	}
	return names
}

func (p *pod) mountsOf(c *container) ([]sandbox.Mount, error) {
	message := p.terminationFile(c)
	err := errors.Join(os.MkdirAll(filepath.Dir(message), 0o750), os.WriteFile(message, nil, 0o666), os.Chmod(message, 0o666))
	if err != nil {
		return nil, err
	}
	mounts := []sandbox.Mount{
		{Source: message, Target: c.TerminationMessagePath},
		{Source: p.runner.TrustedCAs, Target: "/etc/ssl/certs/ca-certificates.crt", ReadOnly: true},
	}
	for _, m := range c.VolumeMounts {
		v := p.volumes[m.Name]
		if subPath := cmp.Or(m.SubPath, expand(m.SubPathExpr, c.env)); subPath != "" {
			if v.path, err = makeSubPath(v.path, subPath); err != nil {
				return nil, err
			}
		}
		mounts = append(mounts, sandbox.Mount{Source: v.path, Target: m.MountPath, ReadOnly: v.readOnly || m.ReadOnly})
	}
	return mounts, nil
}

// makeSubPath gives a missing folder the mode of its volume, as the kubelet does.
func makeSubPath(root, subPath string) (string, error) {
	path, err := securejoin.SecureJoin(root, subPath)
	if _, missing := os.Stat(path); err != nil || missing == nil {
		return path, err
	}
	info, err := os.Stat(root)
	if err != nil {
		return "", err
	}
	return path, errors.Join(os.MkdirAll(path, 0o755), os.Chmod(path, info.Mode()))
}

func (p *pod) terminationFile(c *container) string {
	return p.kubeletDir("containers", c.Name, "message")
}

// terminationMessage keeps to the kubelet's limits.
func (p *pod) terminationMessage(c *container, exitCode int32, out *output) string {
	message, _ := os.ReadFile(p.terminationFile(c)) // A container with no process has none.
	limit := 4096
	if len(message) == 0 && exitCode != 0 && c.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		lines, _, _ := out.from(0)
		for _, each := range lines[max(0, len(lines)-80):] {
			message = append(message, each.text...)
		}
		limit = 2048
	}
	return string(message[max(0, len(message)-limit):])
}
