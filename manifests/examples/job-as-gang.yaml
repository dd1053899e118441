# A Job that is a gang with no PodGroup: two waves of 4 pods, and a last one of 2.
apiVersion: batch/v1
kind: Job
metadata:
  name: shards
spec:
  completions: 10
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
          command: [sleep, "60"]
          resources:
            limits:
              nvidia.com/gpu: 1
