package workload

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// Identity keeps the UID of a gang, and so its RunRecord, to one workload: the same while that lasts, and another for
// the next of its name. The zero value has seen no gang.
type Identity struct {
	// workload is the last one seen. Its pods may outlast it, and early is true if they came before the first.
	workload types.UID
	early    bool
	// stored, if set, is the UID that the gang of a JobSet has from a record. suffix follows that of a LeaderWorkerSet's group.
	stored, suffix types.UID
}

// UID completes the UID that Read gives a gang. object may be nil, and records lists those of the gang's kind and name.
//
// A gang goes on with a record that it has under another UID. Earlier releases added the restart attempt to a JobSet's,
// and left the workload's own out of a group's, as is still done for pods that are seen before their workload.
func (i *Identity) UID(kind string, read types.UID, object *unstructured.Unstructured, records func() []*v1alpha1.RunRecord) types.UID {
	switch {
	case object == nil:
		i.early = i.workload == ""
	case object.GetUID() == i.workload:
	case kind == KindJobSet:
		*i = Identity{workload: object.GetUID(), stored: lastAttempt(read, records())}
	case kind == KindLWS && (i.early || storedSince(object, read, records())):
		*i = Identity{workload: object.GetUID()}
	case kind == KindLWS:
		*i = Identity{workload: object.GetUID(), suffix: "-" + object.GetUID()}
	}
	if i.stored != "" {
		return i.stored
	}
	return read + i.suffix
}

func lastAttempt(jobSet types.UID, records []*v1alpha1.RunRecord) (last types.UID) {
	for _, record := range records {
		uid := record.Spec.Subject.UID
		if strings.HasPrefix(string(uid), string(jobSet)+"-") && (len(uid) > len(last) || len(uid) == len(last) && uid > last) {
			last = uid
		}
	}
	return last
}

func storedSince(object *unstructured.Unstructured, uid types.UID, records []*v1alpha1.RunRecord) bool {
	for _, record := range records {
		if record.Spec.Subject.UID == uid && !record.CreationTimestamp.Time.Before(object.GetCreationTimestamp().Time) {
			return true
		}
	}
	return false
}
