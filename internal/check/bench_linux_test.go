package check_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// fleet is a chain of Kustomizations with ten objects each.
func fleet(size int) files {
	repository := installed()
	for i := range size {
		name, spec := fmt.Sprintf("app%d", i), []string{"wait: true"}
		if i > 0 {
			spec = append(spec, fmt.Sprintf("dependsOn: [{name: app%d}]", i-1))
		}
		repository[home+"/"+name+".yaml"] = syncOf(name, spec...)
		objects := []string{
			objectOf("v1 Namespace " + name),
			objectOf("v1 ServiceAccount web"),
			objectOf("v1 ConfigMap settings", "data: {LOG_LEVEL: info, PORT: '8080'}"),
			objectOf("v1 ConfigMap pages", "data: {index.html: hello}"),
			objectOf("v1 PersistentVolumeClaim data", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"),
			objectOf("v1 Service web", "spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}"),
			objectOf("networking.k8s.io/v1 Ingress web", "spec: {rules: [{host: "+name+".example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}"),
			objectOf("apps/v1 Deployment web", "spec:", "  selector: {matchLabels: {app: web}}", "  template:", "    metadata: {labels: {app: web}}",
				"    spec: {containers: [{name: web, image: 'registry.example.com/web:1', envFrom: [{configMapRef: {name: settings}}]}]}"),
			objectOf("source.toolkit.fluxcd.io/v1 OCIRepository cache", "spec: {interval: 1h, url: 'oci://registry.example.com/cache', ref: {tag: 1.0.0}}"),
			objectOf("helm.toolkit.fluxcd.io/v2 HelmRelease cache", "spec: {interval: 1h, chartRef: {kind: OCIRepository, name: cache}, values: {replicas: 1}}"),
		}
		list := "namespace: " + name + "\nresources:\n"
		for n, object := range objects {
			repository[fmt.Sprintf("%s/%d.yaml", name, n)] = strings.Replace(object, `, namespace: ""`, "", 1)
			list += fmt.Sprintf("  - %d.yaml\n", n)
		}
		repository[name+"/kustomization.yaml"] = list
	}
	return repository
}

func (f files) write(b *testing.B) string {
	dir := b.TempDir()
	for name, content := range f {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			b.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			b.Fatal(err)
		}
	}
	return dir
}

// meter adds up what the programs of a benchmark use.
type meter struct {
	cpu     time.Duration
	peakKiB float64
}

func (m *meter) run(b *testing.B, program string, args ...string) []byte {
	cmd := exec.CommandContext(b.Context(), program, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("%s: %v", program, err)
	}
	m.cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	m.peakKiB = max(m.peakKiB, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss))
	return out
}

func (m *meter) report(b *testing.B) {
	b.ReportMetric(m.cpu.Seconds()/float64(b.N), "cpu-s/op")
	b.ReportMetric(m.peakKiB/1024, "peak-MiB")
}

// BenchmarkCheck times the whole program, from its start to its exit.
func BenchmarkCheck(b *testing.B) {
	program := filepath.Join(b.TempDir(), "pilotlight")
	new(meter).run(b, "go", "build", "-o", program, "../../cmd/pilotlight")
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			dir, m := fleet(size).write(b), meter{}
			for b.Loop() {
				var result struct {
					Findings       []any
					Kustomizations int
				}
				if err := json.Unmarshal(m.run(b, program, "check", dir, "-o", "json"), &result); err != nil || len(result.Findings) > 0 || result.Kustomizations != size+1 {
					b.Fatalf("got %+v, %v", result, err)
				}
			}
			m.report(b)
		})
	}
}

// BenchmarkKustomize is the yardstick. `make bench` installs the program.
func BenchmarkKustomize(b *testing.B) {
	const size = 1000
	dir, m := fleet(size).write(b), meter{}
	for b.Loop() {
		for i := range size {
			m.run(b, "kustomize", "build", filepath.Join(dir, fmt.Sprintf("app%d", i)))
		}
	}
	m.report(b)
}
