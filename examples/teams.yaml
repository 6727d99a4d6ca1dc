# Research gets three times what serving gets. Inside research, vision and language split it evenly.
apiVersion: v1
kind: Namespace
metadata:
  name: vision
---
apiVersion: v1
kind: Namespace
metadata:
  name: language
---
apiVersion: v1
kind: Namespace
metadata:
  name: serving
---
apiVersion: fleetshare.dev/v1alpha1
kind: QuotaGroup
metadata:
  name: research
spec:
  weight: 3
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata:
  name: vision
  namespace: vision
spec:
  group: research
  limit:
    nvidia.com/gpu: 8
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata:
  name: language
  namespace: language
spec:
  group: research
  request: # each worker needs two GPUs, so one GPU alone is of no use
    unit: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 2}
    count: 10
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata:
  name: serving
  namespace: serving
spec:
  guarantee:
    nvidia.com/gpu: 4
