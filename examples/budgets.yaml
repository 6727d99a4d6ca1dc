# Prices, a budget, and shares that remember. See docs/costs.md.
apiVersion: fleetshare.dev/v1alpha1
kind: SharePolicy
metadata: {name: default}
spec:
  usageHalfLife: 7d
  currency: USD
  models:
    - name: h100
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      price: "2.50"
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata: {name: vision, namespace: vision}
spec:
  enforcement: Queue
  users: {}
  budget:
    gpuHours: {nvidia.com/gpu: 10000}
    whenSpent: Borrow
