---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: runrecords.muster.dev
spec:
  group: muster.dev
  names:
    categories:
    - muster
    kind: RunRecord
    listKind: RunRecordList
    plural: runrecords
    shortNames:
    - rr
    singular: runrecord
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.subject.kind
      name: Kind
      type: string
    - jsonPath: .spec.subject.name
      name: Subject
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.queuePosition
      name: Position
      priority: 1
      type: integer
    - jsonPath: .status.estimatedStartTime
      name: Estimated start
      priority: 1
      type: string
    - jsonPath: .status.requeueState.count
      name: Requeues
      type: integer
    - jsonPath: .status.requeueState.requeueAt
      name: Requeue at
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RunRecord is Muster's durable record of one gang or pipeline run. Muster creates it and writes its status. With
          usage.enabled, one of the kind Pods holds the usage of a namespace's other pods that were created in one hour.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec says what the record is about.
            properties:
              active:
                default: true
                description: |-
                  active false parks the gang or run: no further pod of it starts, and without evict none is evicted. Setting it true again
                  resumes it, and resets requeueState. Muster sets it false when a gang has used up its requeues. Default true.
                type: boolean
              evict:
                description: evict has a gang's pods evicted while active is false,
                  so that it gives its room back. It keeps its queueTimestamp.
                type: boolean
              promotion:
                description: |-
                  promotion puts the gang or run ahead of all of its priority that have a lower one. kubectl muster promote sets it to
                  the time in Unix milliseconds, and Muster removes it when the record finishes. Setting it needs the verb promote.
                format: int64
                minimum: 0
                type: integer
              subject:
                description: subject is the gang or run. It cannot change.
                properties:
                  kind:
                    description: kind is the kind of the object, such as PodGroup.
                    maxLength: 63
                    minLength: 1
                    type: string
                  name:
                    description: name is the name of the object.
                    maxLength: 320
                    type: string
                  uid:
                    description: uid is the UID of the object.
                    maxLength: 320
                    type: string
                required:
                - kind
                - name
                - uid
                type: object
                x-kubernetes-validations:
                - message: subject cannot change
                  rule: self == oldSelf
            required:
            - subject
            type: object
          status:
            description: status is what Muster knows of the subject.
            properties:
              admittedAt:
                description: admittedAt is when the latest attempt was given its nodes.
                format: date-time
                type: string
              backfilledAt:
                description: |-
                  backfilledAt is when a pod was last let into room that is held for a gang, because it ends before that could start.
                  It is stored before the binding, and keeps the later pods from counting as work that had started before the hold.
                format: date-time
                type: string
              breakdown:
                description: breakdown says when the pods ran and which labels they
                  had. Unlike usage, it has those that still run.
                properties:
                  droppedLabels:
                    description: |-
                      droppedLabels are the keys that were left out to keep the record small, those with the most values first. "*"
                      stands for further ones.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  labels:
                    additionalProperties:
                      type: string
                    description: labels are those that all the pod sets have.
                    type: object
                  observedAt:
                    description: observedAt is a time at which the scheduler knew
                      this to be true.
                    format: date-time
                    type: string
                  podSets:
                    description: podSets have the pods of one task and the same labels
                      each.
                    items:
                      description: UsagePodSet is the usage of pods that no report
                        tells apart.
                      properties:
                        ended:
                          description: ended is the usage of the pods that have ended.
                            Over all pod sets, it adds up to the record's usage.
                          items:
                            description: UsageInterval is usage that is spread over
                              a time.
                            properties:
                              amounts:
                                additionalProperties:
                                  type: number
                                description: amounts are in core-hours, GiB-hours,
                                  GPU-hours or unit-hours.
                                type: object
                              continued:
                                description: continued counts those that were running
                                  at its start, and are among the pods of an earlier
                                  one.
                                format: int64
                                type: integer
                              costs:
                                additionalProperties:
                                  type: number
                                description: costs are the amounts x their prices.
                                type: object
                              end:
                                description: end is when it ended.
                                format: date-time
                                type: string
                              pods:
                                description: pods counts those that were bound in
                                  the interval.
                                format: int64
                                type: integer
                              resourcesDuration:
                                additionalProperties:
                                  format: int64
                                  type: integer
                                description: resourcesDuration is Argo Workflows'
                                  figure, for pods that have ended.
                                type: object
                              start:
                                description: start is when it began.
                                format: date-time
                                type: string
                              uneven:
                                description: uneven is true if it sums up pods that
                                  did not all run from start to end.
                                type: boolean
                            required:
                            - end
                            - start
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        labels:
                          additionalProperties:
                            type: string
                          description: labels are their further labels. For pods in
                            no gang or run, "(owner)" is their controller, or the
                            pod itself.
                          type: object
                        origin:
                          description: |-
                            origin is Totals for usage that an older release stored without times or labels, and Vanished for pods that were
                            deleted while no scheduler ran, which count until one last did.
                          type: string
                        running:
                          description: running is set while some are bound and have
                            not ended.
                          properties:
                            before:
                              description: before is their usage until then.
                              items:
                                description: UsageInterval is usage that is spread
                                  over a time.
                                properties:
                                  amounts:
                                    additionalProperties:
                                      type: number
                                    description: amounts are in core-hours, GiB-hours,
                                      GPU-hours or unit-hours.
                                    type: object
                                  continued:
                                    description: continued counts those that were
                                      running at its start, and are among the pods
                                      of an earlier one.
                                    format: int64
                                    type: integer
                                  costs:
                                    additionalProperties:
                                      type: number
                                    description: costs are the amounts x their prices.
                                    type: object
                                  end:
                                    description: end is when it ended.
                                    format: date-time
                                    type: string
                                  pods:
                                    description: pods counts those that were bound
                                      in the interval.
                                    format: int64
                                    type: integer
                                  resourcesDuration:
                                    additionalProperties:
                                      format: int64
                                      type: integer
                                    description: resourcesDuration is Argo Workflows'
                                      figure, for pods that have ended.
                                    type: object
                                  start:
                                    description: start is when it began.
                                    format: date-time
                                    type: string
                                  uneven:
                                    description: uneven is true if it sums up pods
                                      that did not all run from start to end.
                                    type: boolean
                                required:
                                - end
                                - start
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            digests:
                              description: digests holds an 8-character digest for
                                each pod, unless that would take the record past 8,192
                                of them.
                              maxLength: 65536
                              type: string
                            perHour:
                              description: perHour is their usage in each hour from
                                then on.
                              properties:
                                amounts:
                                  additionalProperties:
                                    type: number
                                  description: amounts are in core-hours, GiB-hours,
                                    GPU-hours or unit-hours.
                                  type: object
                                continued:
                                  description: continued counts those that were running
                                    at its start, and are among the pods of an earlier
                                    one.
                                  format: int64
                                  type: integer
                                costs:
                                  additionalProperties:
                                    type: number
                                  description: costs are the amounts x their prices.
                                  type: object
                                pods:
                                  description: pods counts those that were bound in
                                    the interval.
                                  format: int64
                                  type: integer
                                resourcesDuration:
                                  additionalProperties:
                                    format: int64
                                    type: integer
                                  description: resourcesDuration is Argo Workflows'
                                    figure, for pods that have ended.
                                  type: object
                              type: object
                            since:
                              description: since is when the last of them was bound.
                              format: date-time
                              type: string
                          required:
                          - perHour
                          - since
                          type: object
                        task:
                          description: task is their task's name in a run.
                          type: string
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  retentionSeconds:
                    description: retentionSeconds is the scheduler's recordRetentionSeconds
                      at observedAt.
                    format: int64
                    type: integer
                  running:
                    description: running is true if a pod set has running pods. It
                      is a field selector.
                    type: boolean
                  suspendedAt:
                    description: suspendedAt is set while no scheduler accounts for
                      the running pods. They accrue nothing after it.
                    format: date-time
                    type: string
                required:
                - observedAt
                type: object
                x-kubernetes-map-type: atomic
              conditions:
                description: conditions are the latest observations.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              counted:
                description: counted says which of the existing pods are in the figures.
                properties:
                  recent:
                    description: recent holds an 8-character digest for each of the
                      up to 512 counted pods that ended last.
                    maxLength: 4096
                    type: string
                  through:
                    description: |-
                      through is the end time, in Unix seconds, of the latest counted pod that recent has no room for. Every
                      pod that ended earlier is counted.
                    format: int64
                    type: integer
                  throughDigest:
                    description: throughDigest is the digest of that pod; it breaks
                      ties within the second.
                    maxLength: 8
                    type: string
                type: object
              estimatedStartTime:
                description: |-
                  estimatedStartTime is when the gang will fit the room that is held for it, if the pods there leave at their known
                  ends. It is absent without a hold, or if an end is not known. It changes only by more than 10 seconds.
                format: date-time
                type: string
              gang:
                description: gang is set when the subject is a gang.
                properties:
                  badNodes:
                    description: badNodes are the nodes on which members did not get
                      ready. A retry avoids them if it fits without.
                    items:
                      type: string
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  counted:
                    description: counted says which of the existing pods are in succeeded.
                    properties:
                      recent:
                        description: recent holds an 8-character digest for each of
                          the up to 512 counted pods that ended last.
                        maxLength: 4096
                        type: string
                      through:
                        description: |-
                          through is the end time, in Unix seconds, of the latest counted pod that recent has no room for. Every
                          pod that ended earlier is counted.
                        format: int64
                        type: integer
                      throughDigest:
                        description: throughDigest is the digest of that pod; it breaks
                          ties within the second.
                        maxLength: 8
                        type: string
                    type: object
                  failedAttempts:
                    description: |-
                      failedAttempts counts the attempts rolled back since the gang last started. The nth waits
                      min(podGroupBackoffSeconds x 2^(n-1), podGroupMaxBackoffSeconds).
                    format: int32
                    type: integer
                  lastFailure:
                    description: lastFailure says why the last attempt failed.
                    maxLength: 1024
                    type: string
                  minMember:
                    description: minMember is the size of the gang.
                    format: int32
                    type: integer
                  preemptAfter:
                    description: |-
                      preemptAfter is when it may preempt again: 10 seconds after the first time, and four times as long after each
                      further one, up to 640.
                    format: date-time
                    type: string
                  preemptions:
                    description: preemptions counts the times that the gang has preempted
                      since it last started.
                    format: int32
                    type: integer
                  promotion:
                    description: promotion is the spec's that is in force.
                    format: int64
                    type: integer
                  requeuesExhausted:
                    description: requeuesExhausted is true from when the gang passes
                      its limit of requeues until it is resumed.
                    type: boolean
                  reserved:
                    description: reserved is the room that is held for the gang now.
                      Other pods may still be using it.
                    items:
                      description: ReservedRoom is the same amounts on each of some
                        nodes.
                      properties:
                        nodes:
                          description: nodes are their names.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        resources:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: resources are the amounts on each.
                          type: object
                      required:
                      - nodes
                      - resources
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  reservedSince:
                    description: reservedSince is when the latest hold of room for
                      the gang began.
                    format: date-time
                    type: string
                  reservedUntil:
                    description: reservedUntil is when that hold ends. It then lapses
                      for a time.
                    format: date-time
                    type: string
                  retryAt:
                    description: retryAt is when the backoff after the last failed
                      attempt ends.
                    format: date-time
                    type: string
                  roles:
                    description: roles are those of min-per-role.
                    items:
                      description: RoleStatus is one role of a gang.
                      properties:
                        min:
                          description: min is how many members of the role a quorum
                            has.
                          format: int32
                          type: integer
                        name:
                          description: name is the value of its members' label.
                          type: string
                        succeeded:
                          description: succeeded counts those that did. They lower
                            min as the gang's succeeded lowers minMember.
                          format: int32
                          type: integer
                      required:
                      - name
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  started:
                    description: started is true once minMember members of the latest
                      attempt were ready or had succeeded.
                    type: boolean
                  succeeded:
                    description: |-
                      succeeded counts the members that succeeded, by controlling owner. They lower the quorum of the next pods
                      of any owner that is listed, so one that was admitted with the others is listed even with none.
                    items:
                      description: OwnerCount is a number of pods with one controlling
                        owner.
                      properties:
                        count:
                          description: count is the number of pods.
                          format: int32
                          type: integer
                        owner:
                          description: owner is the UID of the owner; empty for pods
                            without one.
                          type: string
                      required:
                      - count
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  topology:
                    description: topology is set if the gang or any of its members
                      asks for one.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: annotations are those of the PodGroup or workload
                          that cover every member.
                        type: object
                      levels:
                        description: levels are the scheduler's, the widest first.
                        items:
                          type: string
                        maxItems: 9
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - levels
                    type: object
                  unreadySince:
                    description: unreadySince is when a started gang lost its readiness.
                    format: date-time
                    type: string
                  victims:
                    description: victims holds an 8-character digest for each evicted
                      pod that still exists. It is stored before any is deleted.
                    type: string
                  whole:
                    description: whole is true once minMember members of the latest
                      attempt were bound.
                    type: boolean
                type: object
              message:
                description: message is the cause of waiting, with its numbers.
                maxLength: 1024
                type: string
              observedGeneration:
                description: observedGeneration is the generation of the spec that
                  is in force.
                format: int64
                type: integer
              phase:
                description: phase is Waiting, Scheduled, Running, Parked or Finished.
                type: string
              priority:
                description: priority is the highest priority among the pods; of a
                  run, among those that wait for a slot.
                format: int32
                type: integer
              queuePosition:
                description: |-
                  queuePosition is a run's place, from 1, among those that wait for a run slot of the limit in waitingFor. Only the
                  first 20 have it.
                format: int32
                type: integer
              queueTimestamp:
                description: |-
                  queueTimestamp orders the subject among those of its priority. It starts as the earliest pod's creation
                  time, and becomes now plus the backoff when a gang fails as a unit.
                format: date-time
                type: string
              reason:
                description: reason is the cause of waiting, in one word.
                type: string
              requeueState:
                description: requeueState is set once a gang has been evicted for
                  not getting ready.
                properties:
                  count:
                    description: count is the number of requeues. The nth waits min(base
                      x 2^(n-1), max), plus under 1% of jitter.
                    format: int32
                    type: integer
                  requeueAt:
                    description: requeueAt is when the gang may try again. It is cleared
                      when that time has come.
                    format: date-time
                    type: string
                required:
                - count
                type: object
              resourcesDuration:
                additionalProperties:
                  format: int64
                  type: integer
                description: |-
                  resourcesDuration is Argo Workflows' figure: for each resource, the sum over containers of seconds run x
                  request / base. The base is 100Mi for memory, 10Gi for storage and 1 for the rest.
                type: object
              run:
                description: run is set when the subject is a pipeline run.
                properties:
                  arrival:
                    description: arrival orders the runs of one queueTimestamp.
                    format: int64
                    type: integer
                  began:
                    description: began is true once a pod of the run was bound, other
                      than one that cleans up.
                    type: boolean
                  cancellation:
                    description: cancellation is set when a policy cancels the run.
                      It is stored before the run's object is changed.
                    properties:
                      graceful:
                        description: graceful is true for a run that held its slot,
                          and so gets to clean up.
                        type: boolean
                      message:
                        description: message names the other run.
                        maxLength: 1024
                        type: string
                      reason:
                        description: reason is Superseded or Skipped.
                        type: string
                    required:
                    - message
                    - reason
                    type: object
                  concurrencyKey:
                    description: concurrencyKey is the value of the annotation that
                      is in force.
                    type: string
                  concurrencyPolicy:
                    description: concurrencyPolicy is the value of the annotation
                      that is in force.
                    type: string
                  hasObject:
                    description: hasObject is true if the run has had a PipelineRun,
                      Workflow or the like, and so ends with it.
                    type: boolean
                  joined:
                    description: joined is true once that policy has been applied
                      and its decisions are stored, so that a restart does not apply
                      it again.
                    type: boolean
                  maxConcurrentRuns:
                    description: maxConcurrentRuns is the value of the annotation
                      that is in force.
                    format: int32
                    type: integer
                  maxParallelTasks:
                    description: maxParallelTasks is the value of the annotation that
                      is in force.
                    format: int32
                    type: integer
                  pipeline:
                    description: pipeline names what the run is an instance of.
                    type: string
                  slots:
                    description: |-
                      slots are the run slots that the run holds. They are stored before its first pod is bound, and stay until the run
                      has ended and its pods have stopped.
                    items:
                      description: Slot is a run's slot in a limit.
                      properties:
                        key:
                          description: key is the group within the limit.
                          type: string
                        limit:
                          description: limit identifies the limit.
                          type: string
                      required:
                      - limit
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  tasksInUse:
                    description: tasksInUse is the number of slots taken under maxParallelTasks.
                    format: int32
                    type: integer
                  tasksWaiting:
                    description: tasksWaiting is the number of tasks that wait for
                      a slot, while maxParallelTasks is set.
                    format: int32
                    type: integer
                type: object
              tasks:
                description: tasks has the figures of each of a run's first 100 tasks,
                  and of the rest together as "(other)".
                items:
                  description: TaskAccounts are the figures of one pipeline task,
                    over all its pods.
                  properties:
                    name:
                      description: name is the task's name in its pipeline.
                      type: string
                    resourcesDuration:
                      additionalProperties:
                        format: int64
                        type: integer
                      description: |-
                        resourcesDuration is Argo Workflows' figure: for each resource, the sum over containers of seconds run x
                        request / base. The base is 100Mi for memory, 10Gi for storage and 1 for the rest.
                      type: object
                    usage:
                      description: |-
                        usage is what the pods kept from others: each one's effective request x the time from its binding to its end.
                        It is requested, not measured.
                      properties:
                        basis:
                          description: basis is always "requested, not measured".
                          type: string
                        cost:
                          description: cost is the sum of the resources' costs.
                          type: number
                        pods:
                          description: pods is the number of pods counted.
                          format: int64
                          type: integer
                        resources:
                          additionalProperties:
                            description: ResourceUsage is one resource over time.
                            properties:
                              amount:
                                description: amount is in the unit.
                                type: number
                              cost:
                                description: cost is the amount x the price that was
                                  set when each pod ended.
                                type: number
                              unit:
                                description: unit is core-hours, GiB-hours, GPU-hours
                                  or unit-hours.
                                type: string
                            required:
                            - amount
                            - unit
                            type: object
                          description: resources has an entry for each resource that
                            a pod requested.
                          type: object
                      required:
                      - basis
                      - pods
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 101
                type: array
                x-kubernetes-list-type: atomic
              usage:
                description: |-
                  usage is what the pods kept from others: each one's effective request x the time from its binding to its end.
                  It is requested, not measured.
                properties:
                  basis:
                    description: basis is always "requested, not measured".
                    type: string
                  cost:
                    description: cost is the sum of the resources' costs.
                    type: number
                  pods:
                    description: pods is the number of pods counted.
                    format: int64
                    type: integer
                  resources:
                    additionalProperties:
                      description: ResourceUsage is one resource over time.
                      properties:
                        amount:
                          description: amount is in the unit.
                          type: number
                        cost:
                          description: cost is the amount x the price that was set
                            when each pod ended.
                          type: number
                        unit:
                          description: unit is core-hours, GiB-hours, GPU-hours or
                            unit-hours.
                          type: string
                      required:
                      - amount
                      - unit
                      type: object
                    description: resources has an entry for each resource that a pod
                      requested.
                    type: object
                required:
                - basis
                - pods
                type: object
              waitingFor:
                description: waitingFor has what the message names, for programs.
                  It is absent if that is no limit, resource or gang.
                properties:
                  limit:
                    description: limit is the one that has no slot for it.
                    properties:
                      key:
                        description: key is the group within the limit.
                        type: string
                      kind:
                        description: kind is ConcurrencyLimit, ClusterConcurrencyLimit,
                          max-parallel-tasks or max-concurrent-runs.
                        type: string
                      name:
                        description: 'name is the object''s. For an annotation it
                          says what is counted: a run, a pipeline or a key.'
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  oversized:
                    description: oversized is true for a gang that needs more slots
                      than that limit has in all.
                    type: boolean
                  reservedFor:
                    description: reservedFor names, as namespace/name, the gangs for
                      which room is held on nodes that it could use.
                    items:
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  resources:
                    description: resources are those that the nodes lack, the one
                      that most lack first.
                    items:
                      description: ResourceName is the name identifying various resources
                        in a ResourceList.
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .status.breakdown.running
    - jsonPath: .spec.subject.name
    served: true
    storage: true
    subresources:
      status: {}
