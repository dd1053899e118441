package release

import (
	"fmt"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// leaveWorkloads has a restarted JobSet and a LeaderWorkerSet's group back off, whose records the release keys otherwise
// than today. It returns the check that they still do.
func leaveWorkloads(w *work) func() {
	const jobSet, lws = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"
	create := func(apiVersion, kind, name, spec string) string {
		object := w.Parse(fmt.Sprintf(`{apiVersion: %s, kind: %s, spec: %s, metadata: {name: %s,
  annotations: {muster.dev/pods-ready-timeout: 2s, muster.dev/backoff-base: 1h}}}`, apiVersion, kind, spec, name))
		w.Create(object)
		return string(object.GetUID())
	}
	uid := create("jobset.x-k8s.io/v1alpha2", "JobSet", "set", "{replicatedJobs: [{name: a, template: {spec: {}}}]}")
	create("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "serve", "{}")
	gangs := map[string][]h.PodOption{
		"set":     {h.Label(jobSet+"jobset-name", "set"), h.Label(jobSet+"jobset-uid", uid), h.Label(jobSet+"restart-attempt", "1")},
		"serve-0": {h.Label(lws+"name", "serve"), h.Label(lws+"group-index", "0"), h.Label(lws+"group-key", "key"), h.Annotation(lws+"size", "1")},
	}
	member := func(gang, name string) scenario.Pods {
		return w.Pods(gang+name, 1, append(gangs[gang], h.Annotation(v1alpha1.AnnotationGang, "true"), noGPU, missingImage)...)
	}
	for gang := range gangs {
		w.Bind(member(gang, "-before")...)
	}
	for gang := range gangs {
		w.Record(gang, func(status v1alpha1.RunRecordStatus) bool { return status.RequeueState != nil && charged(1)(status) })
	}
	return func() {
		for gang := range gangs {
			w.Say(v1alpha1.ReasonPodsReadyTimeout, "for requeue 1", member(gang, "-after")...)
		}
	}
}
