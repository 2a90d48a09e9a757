package podrunner

import (
	"context"
	"net/http"
	"strings"
	"syscall"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

// seat does for a Deployment's pods what leader election and a Service do in a
// real cluster: one runs at a time, and each is found at the same address.
type seat struct {
	taken           chan struct{}
	health, service string
}

func (r *Runner) seatOf(p *pod) (*seat, error) {
	workload := p.Name
	if hash := p.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hash != "" {
		workload = strings.TrimSuffix(p.GenerateName, hash+"-")
	}
	key := p.Namespace + "/" + workload

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seats[key] == nil {
		health, err := r.Host.Reserve()
		if err != nil {
			return nil, err
		}
		service, err := r.Host.Reserve()
		if err != nil {
			return nil, err
		}
		r.seats[key] = &seat{taken: make(chan struct{}, 1), health: health, service: service}
	}
	return r.seats[key], nil
}

// supervise runs the pod's program, and restarts it as the pod's policy says.
func (p *pod) supervise(ctx context.Context, program program) {
	s, ok := p.takeSeat(ctx)
	if !ok {
		return
	}
	defer func() { <-s.taken }()

	for backOff := time.Second; ; backOff = min(2*backOff, 30*time.Second) {
		var running *process.Process
		if !p.overcome(ctx, p.provision) || !p.overcome(ctx, func(context.Context) (err error) {
			running, err = p.launch(program, s)
			return err
		}) {
			return
		}
		p.attend(ctx, running, program, s)
		if ctx.Err() != nil {
			p.terminate(running, syscall.SIGTERM)
			return
		}
		code := running.ExitCode()
		if policy := p.Spec.RestartPolicy; policy == corev1.RestartPolicyNever || (policy == corev1.RestartPolicyOnFailure && code == 0) {
			p.reportExit(ctx, code)
			return
		}
		p.reportCrash(ctx, code, backOff)
		if !sleep(ctx, backOff) {
			return
		}
		p.restarts++
	}
}

func (p *pod) takeSeat(ctx context.Context) (s *seat, ok bool) {
	if !p.overcome(ctx, func(context.Context) (err error) {
		s, err = p.runner.seatOf(p)
		return err
	}) {
		return nil, false
	}
	select {
	case s.taken <- struct{}{}:
		return s, true
	default:
	}
	// A replica that waits to lead is Ready, or no rolling update could finish.
	p.pretend(ctx)
	select {
	case s.taken <- struct{}{}:
		return s, true
	case <-ctx.Done():
		return nil, false
	}
}

// attend reports the program Ready once it is, and returns when it exits or ctx ends.
func (p *pod) attend(ctx context.Context, running *process.Process, program program, s *seat) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		<-running.Done()
		cancel()
	}()

	if statuses := p.reported.ContainerStatuses; len(statuses) == 0 || !statuses[0].Ready {
		p.reportRunning(ctx, false)
		sleep(ctx, p.readinessDelay())
		for program.controller && ctx.Err() == nil && !answers(ctx, "http://"+s.health+"/readyz") {
			sleep(ctx, 100*time.Millisecond)
		}
		p.reportRunning(ctx, true)
	}
	<-ctx.Done()
}

var prober = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}

func answers(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := prober.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}
