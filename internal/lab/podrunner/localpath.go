package podrunner

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

// StorageDir is where a machine keeps the volumes of the class local-path.
const StorageDir = "/var/lib/rancher/k3s/storage"

// The names that k3s gives the provisioner's objects.
const (
	localPathAccount = "local-path-provisioner-service-account"
	localPathRole    = "local-path-provisioner-role"
	localPathConfig  = "local-path-config"
)

// installLocalPath makes k3s's default class, and all that its provisioner needs but a Deployment.
func (r *Runner) installLocalPath(ctx context.Context) error {
	for {
		// The API server makes the namespace just after it turns ready.
		_, err := r.core.ServiceAccounts(metav1.NamespaceSystem).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: localPathAccount}}, metav1.CreateOptions{})
		if err == nil {
			break
		}
		if !apierrors.IsNotFound(err) || !sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
	read := []string{"get", "list", "watch"}
	_, roleErr := r.api.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: localPathRole},
		Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"nodes", "configmaps", "pods/log"}, Verbs: read},
			{APIGroups: []string{""}, Resources: []string{"persistentvolumeclaims"}, Verbs: append(read, "update")},
			{APIGroups: []string{""}, Resources: []string{"persistentvolumes", "pods", "events"}, Verbs: []string{rbacv1.VerbAll}},
			{APIGroups: []string{storagev1.GroupName}, Resources: []string{"storageclasses"}, Verbs: read},
		},
	}, metav1.CreateOptions{})
	_, bindingErr := r.api.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "local-path-provisioner-bind"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: localPathRole},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: localPathAccount}},
	}, metav1.CreateOptions{})
	_, err := r.api.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "local-path", Annotations: map[string]string{
			"defaultVolumeType": "local", "storageclass.kubernetes.io/is-default-class": "true",
		}},
		Provisioner:       "rancher.io/local-path",
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		ReclaimPolicy:     new(corev1.PersistentVolumeReclaimDelete),
	}, metav1.CreateOptions{})
	return errors.Join(roleErr, bindingErr, err)
}

// configureLocalPath has each volume name its folder as this machine knows it.
func (r *Runner) configureLocalPath(ctx context.Context) error {
	r.configuring.Lock()
	defer r.configuring.Unlock()
	type nodePaths struct {
		Node  string   `json:"node"`
		Paths []string `json:"paths"`
	}
	paths := []nodePaths{{"DEFAULT_PATH_FOR_NON_LISTED_NODES", []string{StorageDir}}}
	for _, node := range r.Nodes() {
		paths = append(paths, nodePaths{node.Name, []string{filepath.Join(node.Root, StorageDir)}})
	}
	slices.SortFunc(paths, func(a, b nodePaths) int { return strings.Compare(a.Node, b.Node) })
	config, err := json.Marshal(map[string][]nodePaths{"nodePathMap": paths})
	if err != nil || string(config) == r.configured {
		return err
	}
	// k3s marks all that it deploys with this label.
	labels := map[string]string{"objectset.rio.cattle.io/hash": "local-storage"}
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: localPathConfig, Labels: labels}, Data: map[string]string{
		"config.json":    string(config),
		"setup":          `mkdir -p -m 777 "$VOL_DIR" && chmod 700 "$(dirname "$VOL_DIR")"`,
		"teardown":       `rm -rf "$VOL_DIR"`,
		"helperPod.yaml": `{apiVersion: v1, kind: Pod, metadata: {name: helper-pod}, spec: {containers: [{name: helper-pod, image: "rancher/mirrored-library-busybox:1.37.0"}]}}`,
	}}
	configMaps := r.core.ConfigMaps(metav1.NamespaceSystem)
	if _, err = configMaps.Create(ctx, object, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
		_, err = configMaps.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		r.configured = string(config)
		notify(r.reconfigured)
	}
	return err
}

func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// provideVolumes runs the provisioner from the cluster's first claim on, so that other labs do not pay for it.
func (r *Runner) provideVolumes(ctx context.Context) {
	select {
	case <-r.claimed:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		select {
		case <-r.reconfigured: // It is about to read the change.
		default:
		}
		running, err := r.startProvisioner(ctx)
		if err != nil {
			r.Log.Warn("starting local-path-provisioner: " + err.Error())
			sleep(ctx, time.Second)
			continue
		}
		select {
		case <-ctx.Done():
		case <-r.reconfigured:
		case <-running.Done():
			sleep(ctx, time.Second)
		}
		running.Kill()
	}
}

func (r *Runner) startProvisioner(ctx context.Context) (*process.Process, error) {
	program, err := r.Provisioner()
	if err != nil {
		return nil, err
	}
	token, err := r.token(ctx, metav1.NamespaceSystem, localPathAccount, nil)
	if err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(r.Dir, "local-path.kubeconfig")
	if err := errors.Join(os.MkdirAll(r.Dir, 0o700), os.WriteFile(kubeconfig, r.Kubeconfig(token, metav1.NamespaceSystem), 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, "start", "--kubeconfig="+kubeconfig, "--namespace="+metav1.NamespaceSystem)
	cmd.Env = r.Env
	return process.StartLogged(cmd, filepath.Join(r.LogDir, "local-path-provisioner.log"))
}
