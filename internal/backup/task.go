package backup

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// Task is a Job, and the Secret that is to be created for it. It needs nothing
// else in the cluster but its namespace.
type Task struct {
	Job        *batchv1.Job
	SecretName string
	Secret     map[string][]byte
}

// Named gives the Job and its Secret a fixed name, by which a later run finds them.
func (t Task) Named(name string) Task {
	t.Job, t.SecretName = t.Job.DeepCopy(), name
	t.Job.Name, t.Job.GenerateName = name, ""
	t.pod().Volumes[0].Secret.SecretName = name
	return t
}

func (t Task) pod() *corev1.PodSpec { return &t.Job.Spec.Template.Spec }

func (t Task) container() *corev1.Container { return &t.pod().Containers[0] }

func (t Task) set(variables map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		t.container().Env = append(t.container().Env, corev1.EnvVar{Name: name, Value: variables[name]})
	}
}

func (t Task) mount(name, path string, source corev1.VolumeSource, readOnly bool) {
	t.pod().Volumes = append(t.pod().Volumes, corev1.Volume{Name: name, VolumeSource: source})
	t.container().VolumeMounts = append(t.container().VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: readOnly})
}

func hostPath(path string, kind corev1.HostPathType) corev1.VolumeSource {
	return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &kind}}
}

// task runs scripts/NAME.sh. A store that is a folder is mounted read-only unless the task writes.
func (s Store) task(name string, writes bool, args ...string) Task {
	t := Task{SecretName: name + "-" + rand.String(8), Secret: maps.Clone(s.Values), Job: &batchv1.Job{
		TypeMeta:   metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, GenerateName: name + "-"},
		Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy:                corev1.RestartPolicyNever,
			AutomountServiceAccountToken: new(false),
			EnableServiceLinks:           new(false),
			Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}},
			Containers: []corev1.Container{{
				Name:    "restic",
				Image:   cmp.Or(s.Image, Image),
				Command: append([]string{"sh", "-c", inline(name + ".sh"), name}, args...),
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false),
					ReadOnlyRootFilesystem:   new(true),
					SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"DAC_OVERRIDE"}},
				},
			}},
		}}},
	}}
	t.mount("store", "/store", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: t.SecretName, DefaultMode: new(int32(0o400))}}, true)
	t.mount("tmp", "/tmp", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}, false)
	t.mount("cache", "/cache", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, false)
	if folder, ok := Folder(s.Address()); ok {
		kind := corev1.HostPathDirectory
		if writes {
			kind = corev1.HostPathDirectoryOrCreate
		}
		t.mount("repository", "/repository", hostPath(folder, kind), !writes)
	} else if server, folder, ok := NFS(s.Address()); ok {
		t.mount("repository", "/repository", corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: server, Path: folder}}, !writes)
	}
	if s.Patience > 0 {
		t.set(map[string]string{"PATIENCE": strconv.Itoa(int(s.Patience.Seconds()))})
	}
	return t
}

// List is read by ReadCatalog. It writes nothing to the store, not even a lock.
func (s Store) List() Task { return s.task("list", false) }

// ReadCatalog reads the log of List.
func ReadCatalog(lines []string) (Catalog, error) {
	return catalogIn(lines), readResult(lines, &struct{}{})
}

// ProbeOptions say where a store that is a folder is tried.
type ProbeOptions struct {
	// Node may be empty. Folders are those of volumes on it.
	Node    string
	Folders []string
}

// Probe is what a store holds before it is committed.
type Probe struct {
	// Exists is false only if restic has said that there is no repository.
	Exists  bool    `json:"exists"`
	Catalog Catalog `json:"-"`
}

// Probe tries a store, and never creates a repository. It refuses a folder on the
// node's own disk, or on that of a volume.
func (s Store) Probe(options ProbeOptions) Task {
	t := s.task("probe", true)
	t.pod().NodeName = options.Node
	t.container().Env = append(t.container().Env, corev1.EnvVar{
		Name: "NODE_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}},
	})
	for i, folder := range options.Folders {
		t.mount("volume-"+strconv.Itoa(i), "/volumes/"+strconv.Itoa(i), hostPath(folder, corev1.HostPathDirectory), true)
	}
	return t
}

// ReadProbe reads the log of Probe.
func ReadProbe(lines []string) (Probe, error) {
	probe := Probe{Catalog: catalogIn(lines)}
	err := readResult(lines, &probe)
	return probe, err
}

// VerifyOptions say how a store is verified.
type VerifyOptions struct {
	// ReadOnly takes no lock. A backup that prunes meanwhile can then cause a false alarm.
	ReadOnly bool
}

// Verify reads all the data in the store back.
func (s Store) Verify(options VerifyOptions) Task {
	if options.ReadOnly {
		return s.task("verify", false, "--no-lock")
	}
	return s.task("verify", true, "--retry-lock", "5m")
}

// ReadVerify reads the log of Verify.
func ReadVerify(lines []string) error { return readResult(lines, &struct{}{}) }

// NowOptions say what a run that is started by hand may do.
type NowOptions struct {
	// Init lets it create the repository, if restic says that there is none.
	Init bool
}

// Now is a run of the add-on's CronJob, which counts in that one's status and history.
func Now(cronJob *batchv1.CronJob, options NowOptions) *batchv1.Job {
	template := cronJob.Spec.JobTemplate.DeepCopy()
	job := &batchv1.Job{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	job.Namespace, job.GenerateName = cronJob.Namespace, cronJob.Name+"-now-"
	job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(cronJob, batchv1.SchemeGroupVersion.WithKind("CronJob"))}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, "cronjob.kubernetes.io/instantiate", "manual")
	if options.Init {
		Task{Job: job}.set(map[string]string{"INIT": "true"})
	}
	return job
}
