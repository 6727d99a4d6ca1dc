apiVersion: fleetshare.dev/v1alpha1
kind: SharePolicy
metadata: {name: default}
spec: {reclaimAfter: 1s, minRuntime: 1s, evictionNotice: 75s}  # a kubelet may take a minute to pass it on
---
apiVersion: v1
kind: Namespace
metadata: {name: training}
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata: {name: training, namespace: training}
spec: {enforcement: Queue}
---
apiVersion: v1
kind: Namespace
metadata: {name: serving}
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata: {name: serving, namespace: serving}
spec:
  enforcement: Queue
  guarantee: {nvidia.com/gpu: 2}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: checkpoints}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Mi}
  hostPath: {path: /var/lib/checkpoints}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: checkpoints, namespace: training}
spec:
  accessModes: [ReadWriteOnce]
  volumeName: checkpoints
  resources:
    requests: {storage: 1Mi}
