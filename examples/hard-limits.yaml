# A GPUQuota in the form that Throttle takes, a limit on the whole namespace, and two jobs that split its share.
apiVersion: v1
kind: Namespace
metadata:
  name: training
---
apiVersion: arbitrator.incubator.k8s.io/v1
kind: QuotaAllocator
metadata:
  name: training
  namespace: training
---
apiVersion: throttlecontroller.example.com/v1alpha1
kind: GPUQuota
metadata:
  name: gpus
  namespace: training
spec:
  hard:
    limits.gpu: 4
    requests.gpu: 4
---
apiVersion: fleetshare.dev/v1alpha1
kind: AllocatorQuota
metadata:
  name: everything
  namespace: training
spec:
  hard:
    requests.cpu: 12
    pods: 50
    requests.storage: 500Gi
---
apiVersion: fleetshare.dev/v1alpha1
kind: JobQuota
metadata:
  name: nightly
  namespace: training
spec:
  selector:
    matchLabels:
      job: nightly
  weight: 3
  request:
    unit: {cpu: 2, memory: 8Gi, nvidia.com/gpu: 1}
    count: 4
---
apiVersion: fleetshare.dev/v1alpha1
kind: JobQuota
metadata:
  name: sweep
  namespace: training
spec:
  selector:
    matchLabels:
      job: sweep
  request:
    unit: {cpu: 2, memory: 8Gi, nvidia.com/gpu: 1}
    count: 4
  hard:
    pods: 10
