// Package coverage says which of a cluster's claims have a recent backup. It goes
// by the reports that the runs leave in the cluster, and never asks the store.
package coverage

import (
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
)

// Cluster is what a cluster shows of its claims and their backups.
type Cluster struct {
	// CronJob is nil if the cluster has no backup.
	CronJob *batchv1.CronJob
	Claims  []backup.ClaimFacts
	// Reports are those of the runs that have finished, newest first.
	Reports []backup.Report

	jobs []batchv1.Job
	// now is by the cluster's clock, which has stamped all the rest.
	now time.Time
}

// Read writes nothing, and reads no Secret.
func Read(ctx context.Context, client *kube.Client) (*Cluster, error) {
	var (
		c          = &Cluster{now: time.Now()}
		cronJobs   []batchv1.CronJob
		configMaps []corev1.ConfigMap
	)
	if there, here := client.Clocks(); !there.IsZero() {
		c.now = there.Add(time.Since(here))
	}
	err := parallel.All(
		listInto(ctx, client, "batch/v1", store.CronJob.Kind, backup.Namespace, &cronJobs),
		listInto(ctx, client, "batch/v1", "Job", backup.Namespace, &c.jobs),
		listInto(ctx, client, "v1", "ConfigMap", backup.Namespace, &configMaps),
		func() (err error) { c.Claims, err = readClaims(ctx, client); return err },
	)
	if cronJob, found := sets.Find(cronJobs, func(each batchv1.CronJob) bool { return each.Name == backup.CronJob }); found {
		c.CronJob = &cronJob
	}
	c.Reports = sets.Where(backup.Reports(configMaps), func(r backup.Report) bool { return !r.Finished.IsZero() })
	return c, err
}

func readClaims(ctx context.Context, client *kube.Client) (all []backup.ClaimFacts, _ error) {
	var (
		claims     []corev1.PersistentVolumeClaim
		volumes    []corev1.PersistentVolume
		namespaces []corev1.Namespace
		volSync    []*unstructured.Unstructured
	)
	if err := listInto(ctx, client, "v1", "PersistentVolumeClaim", "", &claims)(); err != nil || len(claims) == 0 {
		return nil, err
	}
	err := parallel.All(
		listInto(ctx, client, "v1", "PersistentVolume", "", &volumes),
		listInto(ctx, client, "v1", "Namespace", "", &namespaces),
		func() (err error) {
			volSync, err = client.List(ctx, "volsync.backube/v1alpha1", "ReplicationSource", "")
			return err
		},
	)
	for _, claim := range claims {
		facts := backup.ClaimFacts{Claim: &claim}
		if volume, found := sets.Find(volumes, func(v corev1.PersistentVolume) bool { return v.Name == claim.Spec.VolumeName }); found {
			facts.Volume = &volume
		}
		if namespace, found := sets.Find(namespaces, func(n corev1.Namespace) bool { return n.Name == claim.Namespace }); found {
			facts.Namespace = &namespace
		}
		_, facts.VolSync = sets.Find(volSync, func(source *unstructured.Unstructured) bool {
			return source.GetNamespace() == claim.Namespace && nested.Text(source, "spec", "sourcePVC") == claim.Name
		})
		all = append(all, facts)
	}
	return all, err
}

// listInto gives a job that lists objects as their Go type.
func listInto[T any](ctx context.Context, client *kube.Client, apiVersion, kind, namespace string, typed *[]T) func() error {
	return func() error {
		objects, err := client.List(ctx, apiVersion, kind, namespace)
		*typed = make([]T, len(objects))
		for i, object := range objects {
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &(*typed)[i]); err != nil {
				return err
			}
		}
		return err
	}
}
