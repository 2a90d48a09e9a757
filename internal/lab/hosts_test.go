//go:build lab

package lab_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/mirror"
)

const writerOnAgent = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: writer}
spec:
  nodeSelector: {zone: attic}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  containers:
    - {name: writer, image: "docker.io/library/busybox:1.37", command: [sh, -c, "echo hello >/data/file; sleep 1000"], volumeMounts: [{name: data, mountPath: /data}]}
`

func TestHostsMakeTheRealCluster(t *testing.T) {
	t.Parallel()
	l := lab.StartWithHosts(t)
	server, agent := l.Hosts.Host(1), l.Hosts.Host(2)
	l.Command("kubectl", "get", "--raw", "/version").Expect(1)

	server.InstallK3s(mirror.Stable, nil)
	agent.InstallK3s(mirror.Stable, []string{"K3S_URL=https://" + server.IP + ":6443", "K3S_TOKEN=" + server.Token()}, "--node-label=zone=attic")
	if nodes := server.Run("k3s kubectl get nodes -o name -l kubernetes.io/arch=arm64"); nodes != "node/pi1\nnode/pi2\n" {
		t.Errorf("the server lists %q", nodes)
	}
	l.Apply(writerOnAgent)
	l.Eventually("the pod's file on the agent", func() error {
		if text, _ := agent.Try("cat " + l.VolumeDir("default", "data") + "/file"); text != "hello\n" {
			return fmt.Errorf("got %q", text)
		}
		return nil
	})

	agent.Run("systemctl stop k3s-agent")
	if len(l.Processes("default", "writer")) == 0 {
		t.Error("the pod did not outlast k3s")
	}
	agent.Try("k3s-killall.sh")
	if left := l.Processes("default", "writer"); len(left) > 0 {
		t.Errorf("the pod's processes %v outlasted k3s-killall.sh", left)
	}

	l.Flash(1)
	l.Command("kubectl", "get", "--raw", "/version").Expect(1)
	if text := agent.Run("cat /var/lib/rancher/k3s/storage/*_default_data/file"); !strings.Contains(text, "hello") {
		t.Errorf("the agent's volume holds %q after its server was flashed", text)
	}
}
