package explain

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// gang plays the Admitter and the Writer's loops around a told.
type gang struct {
	told
	present  podgroup.Gate
	pods     []*v1.Pod
	now, due time.Time
	// looks counts the members that were looked at, and writes those that were written.
	looks, writes int
}

func newGang(size int) *gang {
	g := &gang{now: time.Unix(1000, 0)}
	for i := range size {
		g.pods = append(g.pods, &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}})
	}
	g.says("Incomplete", "first")
	g.looks, g.writes = 0, 0
	return g
}

func (g *gang) GatedMembers(podgroup.Key) []*v1.Pod {
	g.looks += len(g.pods)
	return g.pods
}

func (*gang) Nomination(*v1.Pod) (string, bool) { return "", true }

func (g *gang) write(pod *v1.Pod, wait reason.Wait) {
	g.writes++
	g.wrote(wait)
	pod.Status = v1.PodStatus{Conditions: []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: wait.Reason, Message: wait.Message}}}
}

func (g *gang) sync() {
	due, again := g.next(g, podgroup.Key{}, g.present, g.now)
	for _, pod := range g.pods {
		if slices.Contains(due, types.NamespacedName{Name: pod.Name}) {
			g.write(pod, g.present.Wait)
		}
	}
	if g.due = (time.Time{}); again > 0 {
		g.due = g.now.Add(again)
	}
}

func (g *gang) says(why, message string) {
	g.present.Wait = reason.Wait{Reason: why, Message: message}
	g.sync()
}

func (g *gang) wait(d time.Duration) {
	end := g.now.Add(d)
	for !g.due.IsZero() && !g.due.After(end) {
		g.now = g.due
		g.sync()
	}
	g.now = end
}

// saying counts the members that have a message.
func (g *gang) saying(message string) int {
	return len(slices.DeleteFunc(slices.Clone(g.pods), func(pod *v1.Pod) bool { return podstate.Told(pod).Message != message }))
}

func TestChangeThatLeavesTheMessageLooksAtNoMember(t *testing.T) {
	for _, size := range []int{200, 2000} {
		g := newGang(size)
		for range 10 {
			g.wait(time.Minute)
			g.sync()
		}
		if g.looks+g.writes > 0 {
			t.Errorf("of %d members, %d are looked at and %d written", size, g.looks, g.writes)
		}
	}
}

func TestNewNumbersCostTenPodsASecondAndReachAll(t *testing.T) {
	for _, size := range []int{200, 2000} {
		g := newGang(size)
		for i := range 10 {
			g.says("Incomplete", fmt.Sprint(i))
			g.wait(time.Second)
		}
		if g.looks > size || g.writes > 100+podsAtOnce {
			t.Errorf("in 10 seconds, of %d members %d are looked at and %d written", size, g.looks, g.writes)
		}
		if g.wait(2 * time.Duration(size) * pausePerPod); g.saying("9") != size || !g.due.IsZero() {
			t.Errorf("%d of %d members have the last numbers, and more is due at %v", g.saying("9"), size, g.due)
		}
	}
}

func TestEachMemberGetsItsTurnHoweverOftenTheGangIsPlanned(t *testing.T) {
	g := newGang(200)
	for i := range 20 {
		g.present.Revision++
		g.says("Incomplete", fmt.Sprint(i))
		g.wait(time.Second)
	}
	if left := g.saying("first"); left > 0 {
		t.Errorf("%d members have the first numbers", left)
	}
}

func TestNewReasonReachesAllAtOnce(t *testing.T) {
	g := newGang(200)
	g.says("Incomplete", "second")
	if g.says("Unschedulable", "third"); g.saying("third") != 200 {
		t.Errorf("%d of 200 members have it", g.saying("third"))
	}
}

func TestMemberThatWasToldAPassingMessageIsToldAgain(t *testing.T) {
	g := newGang(200)
	g.write(g.pods[7], reason.Wait{Reason: "Incomplete", Message: "passing"})
	if g.sync(); g.saying("first") != 200 {
		t.Errorf("it says %q", podstate.Told(g.pods[7]).Message)
	}
}
