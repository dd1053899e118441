package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

type explanation struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	// State is Waiting, or else what the subject does.
	State   string `json:"state"`
	Pods    string `json:"pods,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Position counts from 1 among the runs that wait for the same run slots.
	Position int `json:"position,omitempty"`
	// EstimatedStart is when the gang will fit the room that is held for it.
	EstimatedStart *metav1.Time `json:"estimatedStartTime,omitempty"`
	HeldBy         []string     `json:"heldBy,omitempty"`
	Remedy         string       `json:"remedy,omitempty"`
}

func explainCommand(e *env) *cobra.Command {
	return e.command(&cobra.Command{
		Use: "explain [KIND/]NAME", Short: "Say what a pod, PodGroup, Job, PipelineRun or Workflow waits for", Args: cobra.RangeArgs(1, 2),
		Example: "  kubectl muster explain podgroup/train\n  kubectl muster explain pipelinerun release-9fj2k",
	}, func(args []string) error {
		s, err := e.find(args)
		if err != nil {
			return err
		}
		x, err := e.explain(s)
		if err != nil {
			return err
		}
		if done, err := structured(&e.printer, x); done {
			return err
		}
		fmt.Fprintf(e.out, "%s in %s: %s\n", plain(s.String()), x.Namespace, e.paint(map[bool]int{true: yellow, false: green}[x.Remedy != ""], x.State))
		position, start := "", ""
		if at := x.EstimatedStart; at != nil {
			start = fmt.Sprintf("%s, at %s, by the deadlines of the pods in its way", e.startsIn(at), at.UTC().Format(time.RFC3339))
		}
		if x.Position > 0 {
			position = fmt.Sprint(x.Position)
		}
		for _, line := range [][2]string{{"Pods", x.Pods}, {"Reason", x.Reason}, {"Detail", x.Message}, {"Position", position}, {"Estimated", start}, {"Held by", list(x.HeldBy, e.shown())}, {"To unblock", x.Remedy}} {
			if line[1] != "" {
				fmt.Fprintf(e.out, "  %-12s%s\n", line[0]+":", plain(line[1]))
			}
		}
		return nil
	})
}

func (e *env) explain(s *target) (explanation, error) {
	x := explanation{Namespace: s.namespace, Kind: s.Kind, Name: s.Name, State: "Not waiting", Pods: headcount(s.pods)}
	var wait reason.Wait
	if s.record != nil && s.Kind != kindPod {
		x.State, wait = string(s.record.Status.Phase), reason.Recorded(&s.record.Status)
	}
	// Of a run that a policy has cancelled, only the clean-up is waited for.
	pods, cancelled := s.pods, s.Kind != kindPod && s.record != nil && s.record.Status.Run != nil && s.record.Status.Run.Cancellation != nil
	if cancelled {
		pods = slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool {
			_, task := runOf(pod)
			return !task.Cleanup
		})
	}
	pod := firstWaiting(pods, wait)
	if pod != nil {
		x.State, wait = string(v1alpha1.PhaseWaiting), cmp.Or(toldWithFacts(pod, s.record), wait)
	}
	x.Reason, x.Message = wait.Reason, wait.Message
	if x.State == string(v1alpha1.PhaseFinished) || pod == nil && (wait.Reason == "" || cancelled) {
		return x, nil
	}
	if x.Remedy = remedy(s, pod, wait); s.record != nil {
		x.EstimatedStart = s.record.Status.EstimatedStartTime
	}
	var err error
	switch {
	case pod == nil:
	case wait.Reason == v1alpha1.ReasonConcurrencyLimited:
		x.HeldBy = reservedFor(wait.Facts)
		var positions map[types.UID]int
		if positions, err = e.positions(s.records); err == nil {
			err = e.explainLimit(&x, pod, wait.Limit)
		}
		if s.record != nil {
			x.Position = positions[s.record.UID]
		}
	case wait.Reason == v1alpha1.ReasonUnschedulable:
		x.HeldBy, err = e.capacityHolders(pod, wait.Facts)
	}
	return x, err
}

// toldWithFacts is what a pod's condition says, with the facts from the fields of a record that speaks for it. That of
// a gang which has not started does so even while the pod's numbers are older.
func toldWithFacts(pod *v1.Pod, record *v1alpha1.RunRecord) reason.Wait {
	told := podstate.Told(pod).Parsed()
	if record != nil {
		recorded, waitsWhole := reason.Recorded(&record.Status), record.Status.Gang != nil && record.Status.Phase == v1alpha1.PhaseWaiting
		if recorded.Says(told) || waitsWhole && recorded.Reason == told.Reason {
			told.Facts = recorded.Facts
		}
	}
	return told
}

// firstWaiting is the oldest unbound pod, of those that say what the record says if any does.
func firstWaiting(pods []*v1.Pod, recorded reason.Wait) *v1.Pod {
	unbound := slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool {
		return pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || podstate.Finished(pod)
	})
	slices.SortStableFunc(unbound, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if len(unbound) == 0 {
		return nil
	}
	return unbound[max(0, slices.IndexFunc(unbound, func(pod *v1.Pod) bool { return podstate.Told(pod).Says(recorded) }))]
}

func headcount(pods []*v1.Pod) string {
	counts := map[string]int{}
	for _, pod := range pods {
		switch {
		case pod.Status.Phase != v1.PodPending:
			counts[strings.ToLower(string(pod.Status.Phase))]++
		case pod.Spec.NodeName == "":
			counts["waiting"]++
		default:
			counts["starting"]++
		}
	}
	var parts []string
	for _, state := range []string{"waiting", "starting", "running", "succeeded", "failed"} {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprint(counts[state], " ", state))
		}
	}
	return strings.Join(parts, ", ")
}

func remedy(s *target, pod *v1.Pod, wait reason.Wait) string {
	switch wait.Reason {
	case v1alpha1.ReasonUnschedulable:
		return "Add nodes that fit it, ask for less, raise its priority, or wait for running work to end."
	case v1alpha1.ReasonWaitingForMembers:
		return "Create the missing members, or lower minMember. Pods that appear only once others run cannot be in the same gang."
	case v1alpha1.ReasonPodGroupNotFound:
		return "Create it, or correct the pod's labels."
	case v1alpha1.ReasonInvalidPodGroup, v1alpha1.ReasonConcurrencyLimited:
		return "Correct what the detail names."
	case v1alpha1.ReasonPodsReadyTimeout, v1alpha1.ReasonAttemptFailed, v1.PodReasonSchedulerError:
		return "It tries again by itself; fix the cause in the detail before then."
	case v1alpha1.ReasonDeactivated, v1alpha1.ReasonRequeuingLimitExceeded:
		parked := s.name
		if s.record != nil {
			parked = nameOf(s.record)
		}
		return fmt.Sprintf("kubectl muster resume -n %s %s/%s", s.namespace, strings.ToLower(parked.Kind), parked.Name)
	case v1alpha1.ReasonSuspended:
		return "Resume its Job, or scale it up."
	case v1.PodReasonSchedulingGated:
		return "Whoever set its scheduling gates must remove them."
	}
	if pod != nil {
		return fmt.Sprintf("Its scheduler, %q, has said nothing yet. If that lasts, run kubectl muster doctor.", pod.Spec.SchedulerName)
	}
	return "It is next."
}
