package check_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// oneBuild is a repository whose objects are all in one Kustomization, perFile in each file.
func oneBuild(top string, count, perFile int, object func(name string) string) files {
	repository := installed().with(files{home + "/app.yaml": syncOf("app"), home + "/namespace.yaml": objectOf("v1 Namespace apps")})
	list := top + "resources:\n"
	for first := 0; first < count; first += perFile {
		var text strings.Builder
		for i := first; i < min(first+perFile, count); i++ {
			text.WriteString(object(fmt.Sprint("app", i)))
		}
		repository[fmt.Sprintf("app/%d.yaml", first)] = text.String()
		list += fmt.Sprintf("  - %d.yaml\n", first)
	}
	repository["app/kustomization.yaml"] = list
	return repository
}

// checkOnce runs the whole program, which must find nothing.
func checkOnce(b *testing.B, program, dir string) (m meter) {
	var result struct{ Findings []any }
	if err := json.Unmarshal(m.run(b, program, "check", dir, "-o", "json"), &result); err != nil || len(result.Findings) > 0 {
		b.Fatalf("got %+v, %v", result, err)
	}
	return m
}

func buildProgram(b *testing.B) string {
	program := filepath.Join(b.TempDir(), "pilotlight")
	new(meter).run(b, "go", "build", "-o", program, "../../cmd/pilotlight")
	return program
}

// BenchmarkLargeBuild holds 2,000 Deployments under one `namespace:` against 500.
func BenchmarkLargeBuild(b *testing.B) {
	const target = 6
	deployment := func(name string) string {
		return objectOf("apps/v1 Deployment "+name, "spec:", "  selector: {matchLabels: {app: "+name+"}}", "  template:",
			"    metadata: {labels: {app: "+name+"}}", "    spec: {containers: [{name: web, image: 'registry.example.com/web:1'}]}")
	}
	program := buildProgram(b)
	for _, perFile := range []int{1, 2000} {
		b.Run(fmt.Sprint(perFile, "-a-file"), func(b *testing.B) {
			small, large := oneBuild("namespace: apps\n", 500, perFile, deployment).write(b), oneBuild("namespace: apps\n", 2000, perFile, deployment).write(b)
			var smallTime, largeTime float64
			for b.Loop() {
				smallTime += checkOnce(b, program, small).cpu.Seconds()
				largeTime += checkOnce(b, program, large).cpu.Seconds()
			}
			b.ReportMetric(smallTime/float64(b.N), "cpu-s/500")
			b.ReportMetric(largeTime/float64(b.N), "cpu-s/2000")
			b.ReportMetric(largeTime/smallTime, "ratio")
			if largeTime > target*smallTime {
				b.Errorf("the ratio is %.1f, and the target %d", largeTime/smallTime, target)
			}
		})
	}
}

// largeCRD has 512 KiB of short fields, which cost more memory than long descriptions do.
func largeCRD(name string) string {
	var text strings.Builder
	text.WriteString(objectOf("apiextensions.k8s.io/v1 CustomResourceDefinition "+name+"s.example.com", "spec:", "  group: example.com", "  scope: Namespaced",
		"  names: {kind: "+strings.ToUpper(name)+", plural: "+name+"s}", "  versions:", "  - name: v1", "    served: true", "    storage: true",
		"    schema:", "      openAPIV3Schema:", "        type: object", "        properties:"))
	for i := 0; text.Len() < 512<<10; i++ {
		if i%50 == 0 {
			fmt.Fprintf(&text, "          part%d:\n            properties:\n", i)
		}
		fmt.Fprintf(&text, "              field%d:\n                description: Says how %[1]d of %s is kept.\n                type: string\n", i, name)
	}
	return text.String()
}

// BenchmarkLargeCRDs checks 60 MiB of CRDs.
func BenchmarkLargeCRDs(b *testing.B) {
	const targetMiB = 400
	program := buildProgram(b)
	for _, layout := range []struct {
		name, top string
		perFile   int
	}{{"a-file-each", "", 1}, {"four-files", "", 30}, {"transformed", "namespace: apps\n", 30}} {
		b.Run(layout.name, func(b *testing.B) {
			dir, all := oneBuild(layout.top, 120, layout.perFile, largeCRD).write(b), meter{}
			for b.Loop() {
				m := checkOnce(b, program, dir)
				all = meter{all.cpu + m.cpu, max(all.peakKiB, m.peakKiB)}
			}
			all.report(b)
			if all.peakKiB > targetMiB<<10 {
				b.Errorf("the peak is %.0f MiB, and the target %d", all.peakKiB/1024, targetMiB)
			}
		})
	}
}
