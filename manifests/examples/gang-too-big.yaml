# A gang of 64 GPUs. On a smaller cluster it waits, says why, and blocks nobody.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: too-big
spec:
  minMember: 8
---
apiVersion: batch/v1
kind: Job
metadata:
  name: too-big
spec:
  completions: 8
  parallelism: 8
  # An eviction does not use up the Job's own retries.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: too-big
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "600"]
          resources:
            limits:
              nvidia.com/gpu: 8
