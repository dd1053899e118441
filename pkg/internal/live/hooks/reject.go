package hooks

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/apis/config"
)

// rejecter turns pods away from Permit. A pod is registered as waiting only after Permit has returned, so one that
// is not found is tried again when its cycle is over.
type rejecter struct {
	waiting fwk.Handle

	mu   sync.Mutex
	late []types.UID
}

// Reject turns the pods away.
func (r *rejecter) Reject(uids []types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, uid := range uids {
		if !r.reject(uid) {
			r.late = append(r.late, uid)
		}
	}
}

func (r *rejecter) rejectLate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, uid := range r.late {
		r.reject(uid)
	}
	r.late = nil
}

func (r *rejecter) reject(uid types.UID) bool {
	pod := r.waiting.GetWaitingPod(uid)
	if pod != nil {
		pod.Reject(config.CoschedulingName, "the gang's attempt was rolled back")
	}
	return pod != nil
}
