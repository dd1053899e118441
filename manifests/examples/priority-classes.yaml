# Three priorities for a shared GPU cluster. A pod that names none has 0, and so stands between the first two.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: opportunistic
value: -100
preemptionPolicy: Never
description: Uses idle GPUs, and gives way to all other work.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: next
value: 100
preemptionPolicy: Never
description: Goes ahead of ordinary work in the queue, and evicts nobody.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 1000
description: Evicts other work if it must.
