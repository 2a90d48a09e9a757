package k3s

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

// installed has the shape of the unit that install.sh writes.
func installed(role string, args ...string) string {
	unit := "# /etc/systemd/system/k3s.service\n[Service]\nEnvironmentFile=-/etc/default/%N\nEnvironmentFile=-/etc/systemd/system/k3s.service.env\n" +
		"ExecStartPre=-/sbin/modprobe overlay\nExecStart=/usr/local/bin/k3s \\\n    " + role + " \\\n"
	for _, arg := range args {
		unit += "\t'" + arg + "' \\\n"
	}
	return unit + "\n"
}

func TestWhatK3sRunsWith(t *testing.T) {
	const config, dropIns, env = "etc/rancher/k3s/config.yaml", "etc/rancher/k3s/config.yaml.d/", "etc/systemd/system/k3s.service.env"
	type files = map[string]string
	for name, c := range map[string]struct {
		unit  string
		files files
		want  string
	}{
		"plain": {unit: installed("server"), want: "server map[] map[]"},
		"arguments": {unit: installed("server", "--disable", "traefik", "--disable=servicelb", "--cluster-init", "--kubelet-arg", "--max-pods=60", "-t", "-s3cret", "--node-label", "a=b c", "--debug=false", "--flannel-iface", "100%%"),
			want: "server map[cluster-init:true debug:false disable:[traefik servicelb] flannel-iface:100% kubelet-arg:[--max-pods=60] node-label:[a=b c] token:-s3cret] map[]"},
		"variables": {unit: installed("agent"), files: files{env: "K3S_URL='https://one:6443'\n# K3S_DEBUG=true\nK3S_TOKEN=\"a#b\"\r\nhttp_proxy=http://proxy\n", "etc/default/k3s": "K3S_URL=old\nGOGC=50"},
			want: "agent map[server:https://one:6443 token:a#b] map[GOGC:50 http_proxy:http://proxy]"},
		"files in order": {unit: installed("server"), files: files{
			config: "\ufeffdisable: traefik\r\ntls-san: [a]\r\netcd-snapshot-retention: 10000000\r\nselinux: yes\r\n", dropIns + "b.YML": "disable+: [servicelb]\ntls-san: [b]", dropIns + "a.yaml": "tls-san: [c]", dropIns + "c.yaml.bak": "debug: true"},
			want: "server map[disable:[traefik servicelb] etcd-snapshot-retention:10000000 selinux:true tls-san:[b]] map[]"},
		"who wins": {unit: installed("server", "--disable=b", "--disable=a", "--node-name=argument"), files: files{config: "disable: [a]\nnode-name: file\nresolv-conf: file", env: "K3S_RESOLV_CONF=variable"},
			want: "server map[disable:[a b] node-name:argument resolv-conf:file] map[]"},
		"a role's own unit": {unit: "[Service]\nEnvironment=\"EXTRA=--node-ip 10.0.0.2\" DIR=/data\nExecStart=/usr/local/bin/k3s --debug agent --config /etc/k3s.yaml -d ${DIR}/k3s $EXTRA\n", files: files{"etc/k3s.yaml": "docker: true", config: "docker: false"},
			want: "agent map[data-dir:/data/k3s debug:true docker:true node-ip:10.0.0.2] map[DIR:/data EXTRA:--node-ip 10.0.0.2]"},
		"a drop-in of the unit": {unit: installed("server", "--debug") + "# /etc/systemd/system/k3s.service.d/override.conf\n[Service]\nExecStart=\nExecStart=/usr/local/bin/k3s server --docker\n",
			want: "server map[docker:true] map[]"},
		"a wrapper":     {unit: "ExecStart=/usr/local/bin/start-k3s\n", want: "runs neither `k3s server` nor"},
		"a broken file": {unit: installed("server"), files: files{config: "token: [s3cret"}, want: "/etc/rancher/k3s/config.yaml is not valid YAML"},
	} {
		root := fstest.MapFS{}
		for name, content := range c.files {
			root[name] = &fstest.MapFile{Data: []byte(content)}
		}
		found := Installation{Unit: "k3s"}.Read(c.unit, root)
		settings, err := found.Config()
		got := fmt.Sprint(found.Role, " ", settings, " ", found.OtherEnv())
		if err != nil && !strings.Contains(err.Error(), "s3cret") && strings.Contains(err.Error(), c.want) {
			continue
		}
		if got != c.want || err != nil {
			t.Errorf("%s:\n got %s, %v\nwant %s", name, got, err, c.want)
		}
	}
}

func TestDatastore(t *testing.T) {
	const db = "var/lib/rancher/k3s/server/db/"
	for want, root := range map[string]fstest.MapFS{
		"sqlite": {db + "state.db": {}, db + "etcd/name": {}},
		"etcd":   {db + "state.db.migrated": {}, db + "etcd/name": {}},
		"":       {db + "etcd/name": {}, "etc/rancher/k3s/config.yaml": {Data: []byte("datastore-endpoint: postgres://db")}},
	} {
		if got := (Installation{Unit: "k3s"}).Read(installed("server"), root).Datastore; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(installed("server", "--config", "/a", "-"), "a+: [1, {b: c}]\nB='")
	f.Add("EnvironmentFile=a\nExecStart=k3s agent $B --data-dir=.. -c=/", "B=")
	f.Fuzz(func(t *testing.T, unit, file string) {
		found := Installation{Unit: "k3s"}.Read(unit, fstest.MapFS{"a": {Data: []byte(file)}})
		if found.Role != Server && found.Role != Agent || !strings.HasPrefix(found.DataDir(), "/") {
			t.Errorf("got %+v", found)
		}
	})
}
