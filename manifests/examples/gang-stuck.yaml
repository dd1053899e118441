# A gang whose image does not exist. It is evicted, retried after 1 and 2 minutes, and then parked.
# Real timeouts must leave time to pull the image: start at 10m.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: stuck
  annotations:
    muster.dev/pods-ready-timeout: 2s
    muster.dev/backoff-base: 1m
    muster.dev/backoff-limit: "2"
spec:
  minMember: 2
---
apiVersion: batch/v1
kind: Job
metadata:
  name: stuck
spec:
  completions: 2
  parallelism: 2
  completionMode: Indexed
  backoffLimit: 0
  # An eviction does not use up the Job's own retries.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: stuck
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: no-such-image
          resources:
            limits:
              nvidia.com/gpu: 1
