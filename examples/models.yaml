# H100s and A10s under the one name nvidia.com/gpu. See docs/models.md.
apiVersion: fleetshare.dev/v1alpha1
kind: SharePolicy
metadata: {name: default}
spec:
  models:
    # By a label of your own.
    - {name: h100, resource: nvidia.com/gpu, nodeSelector: {pool: h100}, value: 8}
    # By the label nvidia.com/gpu.product. This entry is needed only to set a value.
    - {name: a10, value: 1.5}
---
apiVersion: v1
kind: Namespace
metadata: {name: pretraining}
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata: {name: pretraining, namespace: pretraining}
spec:
  enforcement: Queue
  guarantee: {nvidia.com/gpu@h100: 4}
---
apiVersion: v1
kind: Namespace
metadata: {name: notebooks}
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata: {name: notebooks, namespace: notebooks}
spec:
  enforcement: Queue
  limit: {nvidia.com/gpu@h100: 2}
