# A tenant whose pods wait instead of failing, and that lends what it does not use.
apiVersion: v1
kind: Namespace
metadata: {name: training}
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata: {name: training, namespace: training}
spec:
  enforcement: Queue
  weight: 3
  jobOrder: DRF
