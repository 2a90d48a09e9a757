package report

// OptionalAnnotation marks a workload that may be down in a ready cluster. On a
// Kustomization, HelmRelease or ResourceSet it marks all the workloads below
// that object. The value says why, and is shown in the warning that such a
// workload gets while it is down.
const OptionalAnnotation = "pilotlight.sh/optional"
