# A gang that needs four whole nodes of 8 GPUs.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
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
      annotations:
        muster.dev/gang: "true"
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
