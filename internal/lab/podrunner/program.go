package podrunner

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

// program is what the lab runs in place of an image.
type program struct {
	name string
	// controller says that it serves /readyz, and that only one replica works at a time.
	controller bool
	// flags follow the pod's own arguments, and so win over them.
	flags func(*pod, *seat) []string
	env   []string
}

// programs is keyed by the last element of the image's name.
var programs = map[string]program{
	"source-controller": {name: "source-controller", controller: true, flags: func(p *pod, s *seat) []string {
		return []string{"--events-addr=", "--storage-path=" + p.dataDir(), "--storage-addr=" + s.service, "--storage-adv-addr=" + s.service}
	}},
	"kustomize-controller": {name: "kustomize-controller", controller: true, flags: withoutEvents},
	"helm-controller":      {name: "helm-controller", controller: true, flags: withoutEvents},
	"flux-operator": {
		name: "operator", controller: true,
		flags: func(p *pod, _ *seat) []string { return []string{"--storage-path=" + p.runner.FluxManifests} },
		// With notifications on, each reconciliation waits 15 s for a notification-controller that is not there.
		env: []string{"GODEBUG=fips140=on", "WEB_SERVER_PORT=0", "NOTIFICATIONS_DISABLED=1"},
	},
	"flux-operator-cli": {name: "flux-operator"},
	SealedSecrets: {name: SealedSecrets, flags: func(_ *pod, s *seat) []string {
		return []string{"--listen-addr=" + s.service, "--listen-metrics-addr=" + s.health}
	}},
}

// SealedSecrets names that controller's image and program.
const SealedSecrets = "sealed-secrets-controller"

func withoutEvents(*pod, *seat) []string { return []string{"--events-addr="} }

func (p *pod) dataDir() string    { return filepath.Join(p.dir, "data") }
func (p *pod) kubeconfig() string { return filepath.Join(p.dir, "kubeconfig") }

// provision writes the pod's folder, with its service account's token so that RBAC is real.
func (p *pod) provision(ctx context.Context) error {
	token, err := p.runner.token(ctx, p.Namespace, p.Spec.ServiceAccountName, nil)
	if err != nil {
		return err
	}
	return errors.Join(
		os.MkdirAll(p.dataDir(), 0o700),
		os.WriteFile(p.kubeconfig(), p.runner.Kubeconfig(token, p.Namespace), 0o600))
}

func (p *pod) launch(program program, s *seat) (*process.Process, error) {
	cmd := exec.Command(p.runner.Program(program.name))
	for _, arg := range p.Spec.Containers[0].Args {
		cmd.Args = append(cmd.Args, expand(arg, p.env))
	}
	if program.controller {
		cmd.Args = append(cmd.Args, "--metrics-addr=0", "--health-addr="+s.health, "--enable-leader-election=false")
	}
	if program.flags != nil {
		cmd.Args = append(cmd.Args, program.flags(p, s)...)
	}
	for name, value := range p.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	// kustomize-controller runs gpg, whose sockets need a short path.
	cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH"), "HOME="+p.dir, "TMPDIR="+p.runner.Dir, "TUF_ROOT="+p.dir, "KUBECONFIG="+p.kubeconfig())
	cmd.Env = append(append(cmd.Env, p.runner.Env...), program.env...)
	cmd.Dir = p.dir
	return process.StartLogged(cmd, p.logFile())
}
