package v1alpha1

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// RunRecord is Muster's durable record of one gang or pipeline run. Muster creates it and writes its status. With
// usage.enabled, one of the kind Pods holds the usage of a namespace's other pods that were created in one hour.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=rr,categories=muster
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:selectablefield:JSONPath=`.status.breakdown.running`
// +kubebuilder:selectablefield:JSONPath=`.spec.subject.name`
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.subject.kind`
// +kubebuilder:printcolumn:name="Subject",type=string,JSONPath=`.spec.subject.name`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`,priority=1
// +kubebuilder:printcolumn:name="Position",type=integer,JSONPath=`.status.queuePosition`,priority=1
// +kubebuilder:printcolumn:name="Estimated start",type=string,JSONPath=`.status.estimatedStartTime`,priority=1
// +kubebuilder:printcolumn:name="Requeues",type=integer,JSONPath=`.status.requeueState.count`
// +kubebuilder:printcolumn:name="Requeue at",type=string,JSONPath=`.status.requeueState.requeueAt`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type RunRecord struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what the record is about.
	Spec RunRecordSpec `json:"spec"`
	// status is what Muster knows of the subject.
	// +optional
	Status RunRecordStatus `json:"status,omitzero"`
}

// RunRecordSpec says what a record is about.
type RunRecordSpec struct {
	// subject is the gang or run. It cannot change.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="subject cannot change"
	Subject Subject `json:"subject"`
	// active false parks the gang or run: no further pod of it starts, and without evict none is evicted. Setting it true again
	// resumes it, and resets requeueState. Muster sets it false when a gang has used up its requeues. Default true.
	// +optional
	// +kubebuilder:default=true
	Active *bool `json:"active,omitempty"`
	// evict has a gang's pods evicted while active is false, so that it gives its room back. It keeps its queueTimestamp.
	// +optional
	Evict bool `json:"evict,omitempty"`
	// promotion puts the gang or run ahead of all of its priority that have a lower one. kubectl muster promote sets it to
	// the time in Unix milliseconds, and Muster removes it when the record finishes. Setting it needs the verb promote.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Promotion int64 `json:"promotion,omitempty"`
}

// IsActive reads spec.active.
func (r *RunRecord) IsActive() bool { return r.Spec.Active == nil || *r.Spec.Active }

// Subject identifies a gang or run in the record's namespace. The UID keeps a reused name from inheriting anything.
type Subject struct {
	// kind is the kind of the object, such as PodGroup.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// name is the name of the object.
	// +kubebuilder:validation:MaxLength=320
	Name string `json:"name"`
	// uid is the UID of the object.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=320
	UID types.UID `json:"uid"`
}

// KindPodGroup is the subject kind of a gang that has a PodGroup.
const KindPodGroup = "PodGroup"

// Phase sums up where a gang or run stands.
type Phase string

// The phases of a RunRecord.
const (
	// PhaseWaiting means that nothing has started; reason and message say why.
	PhaseWaiting Phase = "Waiting"
	// PhaseScheduled means that the gang has its nodes, and too few members run yet.
	PhaseScheduled Phase = "Scheduled"
	// PhaseRunning means that the gang or run is under way.
	PhaseRunning Phase = "Running"
	// PhaseParked means that spec.active is false.
	PhaseParked Phase = "Parked"
	// PhaseFinished means that it has ended.
	PhaseFinished Phase = "Finished"
)

// RunRecordStatus is what Muster knows of a gang or run.
type RunRecordStatus struct {
	// observedGeneration is the generation of the spec that is in force.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// phase is Waiting, Scheduled, Running, Parked or Finished.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// reason is the cause of waiting, in one word.
	// +optional
	Reason string `json:"reason,omitempty"`
	// message is the cause of waiting, with its numbers.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`
	// waitingFor has what the message names, for programs. It is absent if that is no limit, resource or gang.
	// +optional
	WaitingFor *WaitingFor `json:"waitingFor,omitempty"`
	// conditions are the latest observations.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// priority is the highest priority among the pods; of a run, among those that wait for a slot.
	// +optional
	Priority int32 `json:"priority,omitempty"`
	// queueTimestamp orders the subject among those of its priority. It starts as the earliest pod's creation
	// time, and becomes now plus the backoff when a gang fails as a unit.
	// +optional
	QueueTimestamp *metav1.MicroTime `json:"queueTimestamp,omitempty"`
	// queuePosition is a run's place, from 1, among those that wait for a run slot of the limit in waitingFor. Only the
	// first 20 have it.
	// +optional
	QueuePosition int32 `json:"queuePosition,omitempty"`
	// estimatedStartTime is when the gang will fit the room that is held for it, if the pods there leave at their known
	// ends. It is absent without a hold, or if an end is not known. It changes only by more than 10 seconds.
	// +optional
	EstimatedStartTime *metav1.Time `json:"estimatedStartTime,omitempty"`
	// backfilledAt is when a pod was last let into room that is held for a gang, because it ends before that could start.
	// It is stored before the binding, and keeps the later pods from counting as work that had started before the hold.
	// +optional
	BackfilledAt *metav1.MicroTime `json:"backfilledAt,omitempty"`
	// admittedAt is when the latest attempt was given its nodes.
	// +optional
	AdmittedAt *metav1.MicroTime `json:"admittedAt,omitempty"`
	// requeueState is set once a gang has been evicted for not getting ready.
	// +optional
	RequeueState *RequeueState `json:"requeueState,omitempty"`
	// gang is set when the subject is a gang.
	// +optional
	Gang *GangStatus `json:"gang,omitempty"`
	// run is set when the subject is a pipeline run.
	// +optional
	Run *RunStatus `json:"run,omitempty"`

	Accounts `json:",inline"`

	// tasks has the figures of each of a run's first 100 tasks, and of the rest together as "(other)".
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=101
	Tasks []TaskAccounts `json:"tasks,omitempty"`
	// counted says which of the existing pods are in the figures.
	// +optional
	Counted CountedPods `json:"counted,omitzero"`
	// breakdown says when the pods ran and which labels they had. Unlike usage, it has those that still run.
	// +optional
	Breakdown *UsageBreakdown `json:"breakdown,omitempty"`
}

// RequeueState is a gang's backoff after evictions.
type RequeueState struct {
	// count is the number of requeues. The nth waits min(base x 2^(n-1), max), plus under 1% of jitter.
	Count int32 `json:"count"`
	// requeueAt is when the gang may try again. It is cleared when that time has come.
	// +optional
	RequeueAt *metav1.MicroTime `json:"requeueAt,omitempty"`
}

// RunStatus is the state of a pipeline run that must survive a restart.
type RunStatus struct {
	// pipeline names what the run is an instance of.
	// +optional
	Pipeline string `json:"pipeline,omitempty"`
	// hasObject is true if the run has had a PipelineRun, Workflow or the like, and so ends with it.
	// +optional
	HasObject bool `json:"hasObject,omitempty"`
	// began is true once a pod of the run was bound, other than one that cleans up.
	// +optional
	Began bool `json:"began,omitempty"`
	// arrival orders the runs of one queueTimestamp.
	// +optional
	Arrival int64 `json:"arrival,omitempty"`
	// maxParallelTasks is the value of the annotation that is in force.
	// +optional
	MaxParallelTasks *int32 `json:"maxParallelTasks,omitempty"`
	// tasksInUse is the number of slots taken under maxParallelTasks.
	// +optional
	TasksInUse int32 `json:"tasksInUse,omitempty"`
	// tasksWaiting is the number of tasks that wait for a slot, while maxParallelTasks is set.
	// +optional
	TasksWaiting int32 `json:"tasksWaiting,omitempty"`
	// maxConcurrentRuns is the value of the annotation that is in force.
	// +optional
	MaxConcurrentRuns *int32 `json:"maxConcurrentRuns,omitempty"`
	// concurrencyKey is the value of the annotation that is in force.
	// +optional
	ConcurrencyKey string `json:"concurrencyKey,omitempty"`
	// concurrencyPolicy is the value of the annotation that is in force.
	// +optional
	ConcurrencyPolicy ConcurrencyPolicy `json:"concurrencyPolicy,omitempty"`
	// joined is true once that policy has been applied and its decisions are stored, so that a restart does not apply it again.
	// +optional
	Joined bool `json:"joined,omitempty"`
	// cancellation is set when a policy cancels the run. It is stored before the run's object is changed.
	// +optional
	Cancellation *Cancellation `json:"cancellation,omitempty"`
	// slots are the run slots that the run holds. They are stored before its first pod is bound, and stay until the run
	// has ended and its pods have stopped.
	// +optional
	// +listType=atomic
	Slots []Slot `json:"slots,omitempty"`
}

// Cancellation is a concurrency policy's decision to cancel a run.
type Cancellation struct {
	// reason is Superseded or Skipped.
	Reason string `json:"reason"`
	// message names the other run.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`
	// graceful is true for a run that held its slot, and so gets to clean up.
	// +optional
	Graceful bool `json:"graceful,omitempty"`
}

// Slot is a run's slot in a limit.
type Slot struct {
	// limit identifies the limit.
	Limit string `json:"limit"`
	// key is the group within the limit.
	// +optional
	Key string `json:"key,omitempty"`
}

// GangStatus is the state of a gang that must survive a restart.
type GangStatus struct {
	// minMember is the size of the gang.
	// +optional
	MinMember int32 `json:"minMember,omitempty"`
	// whole is true once minMember members of the latest attempt were bound.
	// +optional
	Whole bool `json:"whole,omitempty"`
	// failedAttempts counts the attempts rolled back since the gang last started. The nth waits
	// min(podGroupBackoffSeconds x 2^(n-1), podGroupMaxBackoffSeconds).
	// +optional
	FailedAttempts int32 `json:"failedAttempts,omitempty"`
	// retryAt is when the backoff after the last failed attempt ends.
	// +optional
	RetryAt *metav1.MicroTime `json:"retryAt,omitempty"`
	// lastFailure says why the last attempt failed.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	LastFailure string `json:"lastFailure,omitempty"`
	// promotion is the spec's that is in force.
	// +optional
	Promotion int64 `json:"promotion,omitempty"`
	// reserved is the room that is held for the gang now. Other pods may still be using it.
	// +optional
	// +listType=atomic
	Reserved []ReservedRoom `json:"reserved,omitempty"`
	// reservedSince is when the latest hold of room for the gang began.
	// +optional
	ReservedSince *metav1.MicroTime `json:"reservedSince,omitempty"`
	// reservedUntil is when that hold ends. It then lapses for a time.
	// +optional
	ReservedUntil *metav1.MicroTime `json:"reservedUntil,omitempty"`
	// preemptions counts the times that the gang has preempted since it last started.
	// +optional
	Preemptions int32 `json:"preemptions,omitempty"`
	// preemptAfter is when it may preempt again: 10 seconds after the first time, and four times as long after each
	// further one, up to 640.
	// +optional
	PreemptAfter *metav1.MicroTime `json:"preemptAfter,omitempty"`
	// started is true once minMember members of the latest attempt were ready or had succeeded.
	// +optional
	Started bool `json:"started,omitempty"`
	// unreadySince is when a started gang lost its readiness.
	// +optional
	UnreadySince *metav1.MicroTime `json:"unreadySince,omitempty"`
	// victims holds an 8-character digest for each evicted pod that still exists. It is stored before any is deleted.
	// +optional
	Victims string `json:"victims,omitempty"`
	// badNodes are the nodes on which members did not get ready. A retry avoids them if it fits without.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	BadNodes []string `json:"badNodes,omitempty"`
	// requeuesExhausted is true from when the gang passes its limit of requeues until it is resumed.
	// +optional
	RequeuesExhausted bool `json:"requeuesExhausted,omitempty"`
	// succeeded counts the members that succeeded, by controlling owner. They lower the quorum of the next pods
	// of any owner that is listed, so one that was admitted with the others is listed even with none.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Succeeded []OwnerCount `json:"succeeded,omitempty"`
	// counted says which of the existing pods are in succeeded.
	// +optional
	Counted CountedPods `json:"counted,omitzero"`
	// roles are those of min-per-role.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Roles []RoleStatus `json:"roles,omitempty"`
	// topology is set if the gang or any of its members asks for one.
	// +optional
	Topology *TopologyStatus `json:"topology,omitempty"`
}

// RoleStatus is one role of a gang.
type RoleStatus struct {
	// name is the value of its members' label.
	Name string `json:"name"`
	// min is how many members of the role a quorum has.
	// +optional
	Min int32 `json:"min,omitempty"`
	// succeeded counts those that did. They lower min as the gang's succeeded lowers minMember.
	// +optional
	Succeeded int32 `json:"succeeded,omitempty"`
}

// TopologyStatus is what, beside the members' own annotations, says where they may go.
type TopologyStatus struct {
	// levels are the scheduler's, the widest first.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=9
	Levels []string `json:"levels"`
	// annotations are those of the PodGroup or workload that cover every member.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// ReservedRoom is the same amounts on each of some nodes.
type ReservedRoom struct {
	// nodes are their names.
	// +listType=atomic
	Nodes []string `json:"nodes"`
	// resources are the amounts on each.
	Resources v1.ResourceList `json:"resources"`
}

// OwnerCount is a number of pods with one controlling owner.
type OwnerCount struct {
	// owner is the UID of the owner; empty for pods without one.
	// +optional
	Owner types.UID `json:"owner,omitempty"`
	// count is the number of pods.
	Count int32 `json:"count"`
}

// CountedPods tells, in bounded space, which finished pods a total already holds, so that a restart counts none twice.
type CountedPods struct {
	// recent holds an 8-character digest for each of the up to 512 counted pods that ended last.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	Recent string `json:"recent,omitempty"`
	// through is the end time, in Unix seconds, of the latest counted pod that recent has no room for. Every
	// pod that ended earlier is counted.
	// +optional
	Through int64 `json:"through,omitempty"`
	// throughDigest is the digest of that pod; it breaks ties within the second.
	// +optional
	// +kubebuilder:validation:MaxLength=8
	ThroughDigest string `json:"throughDigest,omitempty"`
}

// RunRecordList is a list of RunRecords.
//
// +kubebuilder:object:root=true
type RunRecordList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RunRecord `json:"items"`
}
