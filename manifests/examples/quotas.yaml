# Two teams that share 32 GPUs. Each is sure of 16, and may borrow what the other leaves idle.
apiVersion: v1
kind: Namespace
metadata:
  name: vision
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: gpus
  namespace: vision
spec:
  min: {nvidia.com/gpu: 16}
  max: {nvidia.com/gpu: 32}
---
apiVersion: v1
kind: Namespace
metadata:
  name: speech
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: gpus
  namespace: speech
spec:
  min: {nvidia.com/gpu: 16}
  max: {nvidia.com/gpu: 24}
