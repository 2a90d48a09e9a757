package helm

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

// Status is the state of a release's last revision.
type Status string

// Pending stands for every operation that is under way, or was cut short.
const (
	Deployed    Status = "deployed"
	Failed      Status = "failed"
	Pending     Status = "pending"
	Uninstalled Status = "uninstalled"
)

// State is the last revision of a release.
type State struct {
	Revision     int
	Status       Status
	ChartName    string
	ChartVersion string
	// Values are those that were given, as JSON decodes them.
	Values map[string]any
	// Objects are those of the manifest, with their namespaces and Helm's marks.
	Objects []*unstructured.Unstructured
}

// Inspect returns nil, and no error, for a release that has no history.
func (c *Client) Inspect(ctx context.Context, name, storageNamespace string) (*State, error) {
	_, last, err := c.history(ctx, name, storageNamespace)
	if last == nil {
		return nil, err
	}
	state := &State{Revision: last.Version, Status: statusOf(last), Values: last.Config}
	if last.Chart != nil && last.Chart.Metadata != nil {
		state.ChartName, state.ChartVersion = last.Chart.Metadata.Name, last.Chart.Metadata.Version
	}
	if state.Objects, err = c.objectsOf(last); err != nil {
		return nil, err
	}
	return state, nil
}

// Forget deletes a release's history, and none of its objects.
func (c *Client) Forget(ctx plan.WriteContext, name, storageNamespace string) error {
	secrets, err := c.secrets(ctx, storageNamespace)
	if err == nil {
		records := labels.Set{"owner": "helm", "name": name}
		err = secrets.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: records.String()})
	}
	if err != nil {
		return fmt.Errorf("cannot delete the history of Helm release %s/%s: %w", storageNamespace, name, err)
	}
	return nil
}

func statusOf(revision *release.Release) Status {
	switch status := revision.Info.Status; {
	case status == release.StatusDeployed:
		return Deployed
	case status == release.StatusUninstalled:
		return Uninstalled
	case status.IsPending(), status == release.StatusUninstalling:
		return Pending
	}
	return Failed
}

// history opens a release's storage. The last revision is nil if there is none.
func (c *Client) history(ctx context.Context, name, namespace string) (*storage.Storage, *release.Release, error) {
	secrets, err := c.secrets(ctx, namespace)
	if err != nil {
		return nil, nil, err
	}
	store := storage.Init(driver.NewSecrets(repeatableSecrets{secrets}))
	revisions, err := store.History(name)
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, nil, fmt.Errorf("cannot read the history of Helm release %s/%s: %w", namespace, name, err)
	}
	if len(revisions) == 0 {
		return store, nil, nil
	}
	releaseutil.Reverse(revisions, releaseutil.SortByRevision)
	return store, revisions[0], nil
}

func (c *Client) secrets(ctx context.Context, namespace string) (corev1client.SecretInterface, error) {
	core, err := corev1client.NewForConfig(c.restConfig(ctx))
	if err != nil {
		return nil, fmt.Errorf("cannot make a client for %s: %w", c.cluster.Server(), err)
	}
	return core.Secrets(namespace), nil
}

// repeatableSecrets lets a write succeed that was carried out, lost its
// response, and was sent again.
type repeatableSecrets struct{ corev1client.SecretInterface }

func (s repeatableSecrets) Create(ctx context.Context, secret *corev1.Secret, opts metav1.CreateOptions) (*corev1.Secret, error) {
	created, err := s.SecretInterface.Create(ctx, secret, opts)
	if apierrors.IsAlreadyExists(err) {
		// A record holds its time, so that of another writer never matches.
		stored, getErr := s.Get(ctx, secret.Name, metav1.GetOptions{})
		if getErr == nil && bytes.Equal(stored.Data["release"], secret.Data["release"]) {
			return stored, nil
		}
	}
	return created, err
}

func (s repeatableSecrets) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	if err := s.SecretInterface.Delete(ctx, name, opts); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
