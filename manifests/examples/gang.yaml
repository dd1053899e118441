# Four workers that start together or not at all.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: train
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completions: 4
  parallelism: 4
  completionMode: Indexed
  # An eviction does not use up the Job's own retries.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: train
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "600"]
          resources:
            limits:
              nvidia.com/gpu: 2
