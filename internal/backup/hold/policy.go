package hold

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	api  = "admissionregistration.k8s.io/v1"
	name = "pilotlight-restore"

	recordAnnotation = "pilotlight.sh/held-claims"
	// ReleaseAnnotation lets a claim be bound if it holds that claim's own UID. One that
	// Helm makes in its place has another UID, and is held again.
	ReleaseAnnotation = "pilotlight.sh/released"
	// boundAnnotation is Kubernetes' last write of a binding. Without it the
	// scheduler places no pod of the claim, and the claim stays Pending, so that no kubelet mounts it.
	boundAnnotation = "pv.kubernetes.io/bind-completed"

	// ByHand is the command that lifts every hold, whatever the volumes have.
	ByHand = "kubectl delete validatingadmissionpolicybinding,validatingadmissionpolicy " + name

	// The API server loads policies once a second, and says so nowhere.
	trialInterval = 50 * time.Millisecond
	trialPatience = time.Minute
)

// The two objects of a hold.
var (
	Policy  = report.Ref{Kind: "ValidatingAdmissionPolicy", Name: name}
	Binding = report.Ref{Kind: "ValidatingAdmissionPolicyBinding", Name: name}
)

// The policy's expressions. The variables unbound and unused list held claims.
const (
	mayBind = `request.kind.kind != "PersistentVolumeClaim" ||
!(request.namespace + "/" + request.name in variables.unbound) ||
!("` + boundAnnotation + `" in object.metadata.?annotations.orValue({})) ||
oldObject != null && "` + boundAnnotation + `" in oldObject.metadata.?annotations.orValue({}) ||
oldObject != null && object.metadata.annotations[?"` + ReleaseAnnotation + `"].orValue("") == dyn(oldObject.metadata).uid`

	mayStart = `request.kind.kind != "Pod" ||
!dyn(object.spec).?volumes.orValue([]).exists(volume,
  request.namespace + "/" + volume.?persistentVolumeClaim.?claimName.orValue("") in variables.unused)`

	isNoTrial = `!(request.dryRun && request.namespace == "` + metav1.NamespaceSystem + `" && request.name == "` + name + `")`
)

// held gives the two lists of claims, in CEL.
func (r Record) held() (unbound, unused string) {
	lists := map[bool][]string{true: {}, false: {}}
	for _, claim := range r.Claims {
		lists[claim.Reason == Rebuild] = append(lists[claim.Reason == Rebuild], claim.String())
	}
	literal := func(names []string) string {
		text, _ := json.Marshal(names) // Strings always encode, and JSON's are CEL's.
		return "dyn(" + string(text) + ")"
	}
	return literal(lists[true]), literal(lists[false])
}

// trialRefusal is the policy's answer to a trial. It tells which claims are held.
func (r Record) trialRefusal() string {
	unbound, unused := r.held()
	return fmt.Sprintf("the hold %.6x is in force", sha256.Sum256([]byte(unbound+unused)))
}

// policy takes no parameter object: an API server stops watching a kind of
// parameter once the last policy that used it is gone.
func (r Record) policy() *unstructured.Unstructured {
	rule := func(resource string, operations ...admissionv1.OperationType) admissionv1.NamedRuleWithOperations {
		return admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: operations, Rule: admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
		}}
	}
	unbound, unused := r.held()
	policy := object(Policy, &admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(admissionv1.Fail),
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{
			rule("persistentvolumeclaims", admissionv1.Create, admissionv1.Update), rule("pods", admissionv1.Create),
		}},
		Variables: []admissionv1.Variable{{Name: "unbound", Expression: unbound}, {Name: "unused", Expression: unused}},
		Validations: []admissionv1.Validation{
			{Expression: mayBind, Message: "this claim gets the annotation " + boundAnnotation + " only once `pilotlight up` has restored its data"},
			{Expression: mayStart, Message: "a volume of this pod awaits its data; `pilotlight status` says how to finish the restore"},
			{Expression: isNoTrial, Message: r.trialRefusal()},
		},
	})
	policy.SetAnnotations(map[string]string{recordAnnotation: r.text()})
	return policy
}

func binding() *unstructured.Unstructured {
	return object(Binding, &admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	})
}

func object(ref report.Ref, spec any) *unstructured.Unstructured {
	made := kube.Stub(api, ref)
	made.Object["spec"], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(spec) // Types of the API always convert.
	return made
}

// AwaitInForce returns once the API server holds the claims that the cluster's
// Record lists, and no others, as a dry run shows.
func AwaitInForce(ctx context.Context, cluster *kube.Client) error {
	client, err := kubernetes.NewForConfig(cluster.RESTConfig())
	if err != nil {
		return err
	}
	trial := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}},
		},
	}
	answer := "it admits a trial claim"
	err = wait.PollUntilContextTimeout(ctx, trialInterval, trialPatience, true, func(context.Context) (bool, error) {
		record, err := Read(ctx, cluster)
		if err != nil {
			return false, err
		}
		_, refusal := client.CoreV1().PersistentVolumeClaims(metav1.NamespaceSystem).Create(ctx, trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if refusal == nil {
			return len(record.Claims) == 0, nil
		}
		if answer = refusal.Error(); len(record.Claims) == 0 {
			return !strings.Contains(answer, "Policy '"+name+"'"), nil
		}
		return strings.Contains(answer, record.trialRefusal()), nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return report.Errorf(report.Failed, "the API server does not enforce the %s, which keeps apps off volumes that await their data", Policy).
			WithDetails(answer).WithHint("check that it runs the admission plug-in ValidatingAdmissionPolicy; if you have deleted the binding, `%s` ends the hold", ByHand)
	}
	return err
}
