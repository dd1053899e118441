package v1alpha1

// Prefix starts every label and annotation that Muster reads or writes.
const Prefix = "muster.dev/"

// LabelName is on every RunRecord: the name of its PodGroup or run, hashed only when too long for a label.
const LabelName = Prefix + "name"

// Annotations that limit a run. They go on its pods, on their PipelineRun or Workflow, or on what that is made from.
const (
	// AnnotationMaxParallelTasks is the most pods of the run that go at once. "0" pauses it.
	AnnotationMaxParallelTasks = Prefix + "max-parallel-tasks"
	// AnnotationMaxConcurrentRuns is the most runs of the pipeline that go at once.
	AnnotationMaxConcurrentRuns = Prefix + "max-concurrent-runs"
	// AnnotationConcurrencyKey counts runs by this key, in their namespace, instead of by pipeline.
	AnnotationConcurrencyKey = Prefix + "concurrency-key"
	// AnnotationConcurrencyPolicy says what happens when a run joins the line of its pipeline or key. It implies a
	// maximum of 1 run.
	AnnotationConcurrencyPolicy = Prefix + "concurrency-policy"
	// AnnotationExempt, on a pod, makes it a helper that the annotations above do not count.
	AnnotationExempt = Prefix + "exempt"
)

// ConcurrencyPolicy is a value of AnnotationConcurrencyPolicy.
type ConcurrencyPolicy string

// The concurrency policies.
const (
	// PolicyQueue has a run wait for its turn. It is the default.
	PolicyQueue ConcurrencyPolicy = "Queue"
	// PolicyKeepLatest keeps only the newest waiting run.
	PolicyKeepLatest ConcurrencyPolicy = "KeepLatest"
	// PolicyCancelRunning keeps only as many of the newest runs as there are slots, whether they wait or hold one.
	PolicyCancelRunning ConcurrencyPolicy = "CancelRunning"
	// PolicySkipNew cancels a run for which no slot is free.
	PolicySkipNew ConcurrencyPolicy = "SkipNew"
)

// Labels for the pods of an engine that Muster has no adapter for.
const (
	// LabelRun names the pod's run.
	LabelRun = Prefix + "run"
	// LabelPipeline names the pipeline of that run.
	LabelPipeline = Prefix + "pipeline"
	// LabelTask names the pod's task in that pipeline.
	LabelTask = Prefix + "task"
)

// Annotations on a PodGroup that override the podsReady arguments for its gang.
const (
	// AnnotationPodsReadyTimeout is a Go duration. It applies to any pods, and "0" turns the gang's timeouts off.
	AnnotationPodsReadyTimeout = Prefix + "pods-ready-timeout"
	// AnnotationRecoveryTimeout is a Go duration: how long a gang that was ready may stay short of ready members. It applies
	// to any pods, and "0" turns it off.
	AnnotationRecoveryTimeout = Prefix + "recovery-timeout"
	// AnnotationBackoffBase is the wait after the first eviction, as a Go duration.
	AnnotationBackoffBase = Prefix + "backoff-base"
	// AnnotationBackoffMax is the longest wait, as a Go duration.
	AnnotationBackoffMax = Prefix + "backoff-max"
	// AnnotationBackoffLimit is how many requeues are allowed.
	AnnotationBackoffLimit = Prefix + "backoff-limit"
)

// AnnotationExpectedSeconds, on a pod or a PodGroup, is how long each pod will run. It is for backfill and for start
// estimates, and nobody enforces it.
const AnnotationExpectedSeconds = Prefix + "expected-seconds"

// AnnotationGang, on the pod template of a Job, JobSet or LeaderWorkerSet, makes it a gang with no PodGroup. It works
// as a label too.
const AnnotationGang = Prefix + "gang"

// Annotations that keep a gang's members close together. On a PodGroup or workload they cover every member, and on pods
// those that carry them. A level is one of the argument topologyLevels, or kubernetes.io/hostname.
const (
	// AnnotationTopologyRequired is the level of which one domain must take all the members.
	AnnotationTopologyRequired = Prefix + "topology-required"
	// AnnotationTopologyPreferred is the level of which one domain should. Failing that, the wider levels are tried in turn.
	AnnotationTopologyPreferred = Prefix + "topology-preferred"
	// AnnotationTopologyWaitSeconds is for how long a gang declines anything wider than it prefers.
	AnnotationTopologyWaitSeconds = Prefix + "topology-wait-seconds"
	// AnnotationTopologySlice, as LEVEL=N, keeps each N members of consecutive ranks in one domain of the level.
	AnnotationTopologySlice = Prefix + "topology-slice"
)

// AnnotationMinPerRole, as launcher=1,worker=8, is how many members of each role a quorum has. It goes on a PodGroup, a
// workload or the members.
const AnnotationMinPerRole = Prefix + "min-per-role"

// LabelRole is a member's role, where no operator's label gives one.
const LabelRole = Prefix + "role"

// AnnotationTopologyLevels is Muster's mark on its Lease: its argument topologyLevels, joined by commas.
const AnnotationTopologyLevels = Prefix + "topology-levels"

// AnnotationAllocatedFor is Muster's mark on a ResourceClaim that it allocates for the members of a gang to share. It
// names the gang, and goes once the members are bound or the allocation is undone.
const AnnotationAllocatedFor = Prefix + "allocated-for"
