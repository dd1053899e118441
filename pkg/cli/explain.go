package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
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
	// Evicted says when and why the gang lost its pods, until it has started again.
	Evicted string `json:"evicted,omitempty"`
	// Never says why no amount of waiting helps, and Free how much there is of what it lacks.
	Never string `json:"never,omitempty"`
	Free  string `json:"free,omitempty"`
	// Quota gives the numbers of its namespace's ElasticQuota, and says whether it is within its min.
	Quota string `json:"quota,omitempty"`
	// BestDomain says how much of a gang with a topology fits now.
	BestDomain string `json:"bestDomain,omitempty"`
	// Holds is what pods that do not start keep from others.
	Holds string `json:"holds,omitempty"`
	// Position counts from 1 among all that waits, and LinePosition among the runs that wait for the same run slots.
	Position     int `json:"position,omitempty"`
	LinePosition int `json:"linePosition,omitempty"`
	// EstimatedStart is when the gang will fit the room that is held for it.
	EstimatedStart *metav1.Time `json:"estimatedStartTime,omitempty"`
	HeldBy         []string     `json:"heldBy,omitempty"`
	// Remedies each do alone, and Remedy is all of them as one text.
	Remedies []string `json:"remedies,omitempty"`
	Remedy   string   `json:"remedy,omitempty"`
}

func (x *explanation) offer(remedy string) {
	x.Remedies = append(x.Remedies, remedy)
	x.Remedy = strings.Join(x.Remedies, " ")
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
		x := &explanation{Namespace: s.namespace, Kind: s.Kind, Name: s.Name, State: "Not waiting", Pods: headcount(s.pods)}
		if err := e.explain(x, s); err != nil {
			return err
		}
		if done, err := structured(&e.printer, *x); done {
			return err
		}
		e.printExplanation(x)
		return nil
	})
}

func (e *env) printExplanation(x *explanation) {
	fmt.Fprintf(e.out, "%s in %s: %s\n", plain(x.Kind+" "+x.Name), x.Namespace, e.paint(map[bool]int{true: yellow, false: green}[x.Remedy != ""], x.State))
	position, start := "", ""
	if at := x.EstimatedStart; at != nil {
		start = fmt.Sprintf("%s, at %s, if the pods in its way end when they say", e.startsIn(at), at.UTC().Format(time.RFC3339))
	}
	if x.Position > 0 {
		position = e.position(x.Position) + " in the queue"
	}
	if x.LinePosition > 0 {
		position += fmt.Sprintf(", and %d in the line for its limit", x.LinePosition)
	}
	lines := [][2]string{
		{"Pods:", x.Pods}, {"Evicted:", x.Evicted}, {"Reason:", x.Reason}, {"Detail:", x.Message}, {"Outlook:", x.Never}, {"Free:", x.Free}, {"At best:", x.BestDomain},
		{"Quota:", x.Quota}, {"Holds:", x.Holds},
		{"Position:", position}, {"Estimated:", start}, {"Held by:", list(x.HeldBy, e.shown())},
	}
	for i, remedy := range x.Remedies {
		lines = append(lines, [2]string{map[bool]string{true: "To unblock:", false: "Or:"}[i == 0], remedy})
	}
	for _, line := range lines {
		if line[1] != "" {
			fmt.Fprintf(e.out, "  %-12s%s\n", line[0], plain(line[1]))
		}
	}
}

func (e *env) explain(x *explanation, s *target) error {
	var wait reason.Wait
	status := ptr.Deref(s.record, v1alpha1.RunRecord{}).Status
	if s.record != nil && s.Kind != kindPod {
		x.State, wait = string(status.Phase), reason.Recorded(&status)
	}
	if evicted := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionEvicted); evicted != nil && evicted.Status == metav1.ConditionTrue {
		at := evicted.LastTransitionTime
		x.Evicted = fmt.Sprintf("%s ago, at %s: %s", span(e.now.Sub(at.Time)), at.UTC().Format(time.RFC3339), evicted.Message)
	}
	// Of a run that a policy has cancelled, only the clean-up is waited for.
	cancelled := s.Kind != kindPod && status.Run != nil && status.Run.Cancellation != nil
	pod := firstWaiting(matching(s.pods, func(pod *v1.Pod) bool {
		_, task := runOf(pod)
		return !cancelled || task.Cleanup
	}), wait)
	if pod != nil {
		x.State, wait = string(v1alpha1.PhaseWaiting), cmp.Or(toldWithFacts(pod, s.record), wait)
	}
	x.Reason, x.Message = wait.Reason, wait.Message
	switch {
	case x.State == string(v1alpha1.PhaseFinished):
		return nil
	case pod == nil && (wait.Reason == "" || cancelled):
		explainStuck(x, s)
		return nil
	}
	queue, t, err := e.wholeQueue(s.namespace)
	s.queue, s.teams = queue, t
	if i := slices.IndexFunc(queue, func(entry queueEntry) bool {
		return entry.Namespace == s.namespace && slices.Contains(s.owners, entry.key().name)
	}); i >= 0 {
		x.Position, x.LinePosition, x.EstimatedStart = queue[i].Position, queue[i].LinePosition, queue[i].EstimatedStart
	}
	if err != nil {
		return err
	}
	// What a run's task waits for is its gang's matter, if it has one.
	if pod != nil && gangOf(pod).Name != "" && status.Gang == nil {
		s.name, s.owners = gangOf(pod), []name{gangOf(pod)}
		err = e.findRecord(s)
	}
	return cmp.Or(err, e.offerRemedies(x, s, pod, wait))
}

// explainStuck is for pods that have nodes and containers that do not start, and for a gang that has lost a member.
func explainStuck(x *explanation, s *target) {
	const creating = "ContainerCreating"
	bound := matching(s.pods, takesRoom)
	var why reason.Wait
	for _, pod := range bound {
		if podstate.WaitingContainer(pod) != nil && cmp.Or(why.Reason, creating) == creating {
			why = podstate.WhyNotReady(pod)
		}
	}
	ready := meta.FindStatusCondition(ptr.Deref(s.record, v1alpha1.RunRecord{}).Status.Conditions, v1alpha1.ConditionPodsReady)
	if why.Reason == "" && len(bound) > 0 && ready != nil && ready.Reason == v1alpha1.ReasonWaitForRecovery {
		why = reason.Wait{Reason: ready.Reason, Message: "it was running, and now " + ready.Message}
	}
	if why.Reason == "" {
		return
	}
	held := capacity.Resources{}
	for _, pod := range bound {
		held.Add(capacity.Requests(pod))
	}
	delete(held, v1.ResourcePods)
	x.Reason, x.Message, x.Holds = why.Reason, why.Message, amounts(held)
	if why.Reason == creating {
		return
	}
	if why.Reason == v1alpha1.ReasonWaitForRecovery {
		x.offer("Replace the members that are missing or not ready, unless its controller does that.")
	} else {
		x.offer("Correct what the detail names, and create the pods again.")
	}
	if s.evictable() {
		x.offer(fmt.Sprintf("To free its room until then: %s", s.command("pause --evict")))
	}
}

// amounts has the devices first.
func amounts(resources capacity.Resources) string {
	var parts []string
	for _, resource := range slices.Backward(slices.Sorted(maps.Keys(resources))) {
		parts = append(parts, capacity.Format(resource, resources[resource])+" "+string(resource))
	}
	return strings.Join(parts, ", ")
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
	unbound := oldestFirst(matching(pods, wantsNode))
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
