package v1alpha1

// Reasons for waiting, in a pod's PodScheduled condition and in a RunRecord.
// Only ReasonUnschedulable makes an autoscaler add nodes.
const (
	// ReasonUnschedulable means that the cluster lacks room.
	ReasonUnschedulable = "Unschedulable"
	// ReasonWaitingForMembers means that too few members of the gang exist.
	ReasonWaitingForMembers = "WaitingForMembers"
	// ReasonWaitingForClaims means that a ResourceClaim or PersistentVolumeClaim of the gang, or its class, is missing or not ready.
	ReasonWaitingForClaims = "WaitingForClaims"
	// ReasonWaitingForTopology means that the gang fits, and waits for a domain of the level that it prefers.
	ReasonWaitingForTopology = "WaitingForTopology"
	// ReasonPodGroupNotFound means that the pod names a PodGroup that does not exist.
	ReasonPodGroupNotFound = "PodGroupNotFound"
	// ReasonInvalidPodGroup means that the PodGroup cannot be used as written.
	ReasonInvalidPodGroup = "InvalidPodGroup"
	// ReasonAttemptFailed means that an attempt was rolled back for a cause other than room.
	ReasonAttemptFailed = "AttemptFailed"
	// ReasonConcurrencyLimited means that a limit holds the pod, or an annotation that cannot be read.
	ReasonConcurrencyLimited = "ConcurrencyLimited"
	// ReasonQuotaExceeded means that the namespace's ElasticQuota holds the pod: by its max, or by an amount that makes no sense.
	ReasonQuotaExceeded = "QuotaExceeded"
	// ReasonPodsReadyTimeout means that the gang was evicted for not getting ready, and waits out its backoff.
	ReasonPodsReadyTimeout = "PodsReadyTimeout"
	// ReasonRequeuingLimitExceeded means that the gang was parked for having used up its requeues.
	ReasonRequeuingLimitExceeded = "RequeuingLimitExceeded"
	// ReasonDeactivated means that a user has parked the gang or run.
	ReasonDeactivated = "Deactivated"
	// ReasonSuspended means that the gang's Jobs are suspended or scaled to 0, so that it has no pods.
	ReasonSuspended = "Suspended"
	// ReasonQueued means that nothing holds the gang but its turn.
	ReasonQueued = "Queued"
)

// WaitingReasons lists the reasons for which Muster holds a pod.
func WaitingReasons() []string {
	return []string{
		ReasonUnschedulable, ReasonWaitingForMembers, ReasonPodGroupNotFound, ReasonInvalidPodGroup, ReasonAttemptFailed,
		ReasonConcurrencyLimited, ReasonPodsReadyTimeout, ReasonRequeuingLimitExceeded, ReasonDeactivated, ReasonWaitingForClaims,
		ReasonWaitingForTopology, ReasonQuotaExceeded,
	}
}

// Types of a RunRecord's conditions.
const (
	// ConditionPodsReady is true while minMember members are ready or have succeeded.
	ConditionPodsReady = "PodsReady"
	// ConditionEvicted is true from a gang's eviction until it is admitted again.
	ConditionEvicted = "Evicted"
	// ConditionRequeued is true once an evicted gang may try again.
	ConditionRequeued = "Requeued"
	// ConditionFinished is true once the gang or run has ended.
	ConditionFinished = "Finished"
	// ConditionCriticalPath is true while a run's tasks go by longest remaining path.
	ConditionCriticalPath = "CriticalPath"
	// ConditionPolicyIgnored is true while a run's concurrency policy acts as Queue, and absent otherwise.
	ConditionPolicyIgnored = "PolicyIgnored"
)

// Reasons of the PodsReady, Evicted and Requeued conditions.
const (
	ReasonWaitForStart    = "WaitForStart"
	ReasonStarted         = "Started"
	ReasonWaitForRecovery = "WaitForRecovery"
	ReasonRecovered       = "Recovered"
	ReasonPreempted       = "Preempted"
	ReasonAdmitted        = "Admitted"
	ReasonBackoffFinished = "BackoffFinished"
	ReasonReactivated     = "Reactivated"
)

// Reasons of the Finished condition.
const (
	ReasonSucceeded = "Succeeded"
	ReasonFailed    = "Failed"
	ReasonDeleted   = "Deleted"
	ReasonIdle      = "Idle"
	// ReasonSuperseded and ReasonSkipped are for a run that a concurrency policy has cancelled.
	ReasonSuperseded = "Superseded"
	ReasonSkipped    = "Skipped"
)

// Reasons of the CriticalPath condition.
const (
	ReasonLongestPath  = "LongestPath"
	ReasonArrivalOrder = "ArrivalOrder"
)

// Reasons of warning Events.
const (
	// ReasonTimeoutNear is for a task that has spent most of its timeout waiting for a slot.
	ReasonTimeoutNear = "TimeoutNear"
	// ReasonUnknownKey is for a muster.dev/ label or annotation that has no effect.
	ReasonUnknownKey = "UnknownKey"
	// ReasonIneffectiveLimit is for a run whose annotations do not limit it as they seem to.
	ReasonIneffectiveLimit = "IneffectiveLimit"
	// ReasonPolicyIgnored is for a run whose concurrency policy acts as Queue.
	ReasonPolicyIgnored = "PolicyIgnored"
	// ReasonOverrun is for a pod that has outlived its expected-seconds in room that is held for a gang.
	ReasonOverrun = "Overrun"
	// ReasonRequeued means that a gang was evicted for not getting ready, and waits out its backoff.
	ReasonRequeued = "Requeued"
	// ReasonNoPodFailurePolicy means that a gang's Job counts evicted pods as failures, and would soon fail for good.
	ReasonNoPodFailurePolicy = "NoPodFailurePolicy"
	// ReasonDomainSplit means that nodes were relabelled, so that members which must be in one domain are in several.
	ReasonDomainSplit = "DomainSplit"
	// ReasonInvalidQuota is for an ElasticQuota with an amount that makes no sense.
	ReasonInvalidQuota = "InvalidQuota"
	// ReasonQuotaIgnored is for an ElasticQuota in a namespace that has an older one.
	ReasonQuotaIgnored = "QuotaIgnored"
	// ReasonLowMinResources means that a driver-first PodGroup asks for less memory than one of its pods.
	ReasonLowMinResources = "LowMinResources"
)
