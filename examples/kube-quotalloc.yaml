# Two tenants in the form that kube-quotalloc takes. Each quota of zeros is adopted and filled in.
apiVersion: v1
kind: Namespace
metadata: {name: allocator-ns01}
---
apiVersion: v1
kind: Namespace
metadata: {name: allocator-ns02}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: rq01, namespace: allocator-ns01}
spec:
  hard: {requests.cpu: "0", requests.memory: "0", limits.cpu: "0", limits.memory: "0", pods: "100"}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: rq02, namespace: allocator-ns02}
spec:
  hard: {requests.cpu: "0", requests.memory: "0", limits.cpu: "0", limits.memory: "0", pods: "100"}
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata: {name: q01, namespace: allocator-ns01}
spec:
  weight: 3
  request:
    resources: {cpu: "5", memory: 6Gi}
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata: {name: q02, namespace: allocator-ns02}
spec:
  weight: 5
  request:
    resources: {cpu: "6", memory: 7Gi}
