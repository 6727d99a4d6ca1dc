# Two teams whose namespaces exist. At first they are only observed.
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata: {name: training, namespace: training}
spec:
  enforcement: Observe
  limit: {nvidia.com/gpu: 6}
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata: {name: serving, namespace: serving}
spec:
  enforcement: Observe
  guarantee: {nvidia.com/gpu: 4}
  whenDown: Allow
