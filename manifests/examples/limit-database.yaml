# At most 2 pods at once use the database, and a Job that would like to run 5.
apiVersion: muster.dev/v1alpha1
kind: ConcurrencyLimit
metadata:
  name: database
spec:
  selector:
    matchLabels:
      example.com/database: orders
  unit: Pods
  max: 2
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  completions: 5
  parallelism: 5
  # An eviction does not use up the Job's own retries.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      labels:
        example.com/database: orders
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: migrate
          image: busybox
          command: [sleep, "600"]
          resources:
            requests:
              cpu: 500m
