# States the pool outright. Do so for storage, which no node reports, for an autoscaler's maximum,
# or to try `fleetshare plan` without any nodes. Leave out what the nodes should decide.
apiVersion: fleetshare.dev/v1alpha1
kind: SharePolicy
metadata:
  name: default
spec:
  capacity:
    cpu: 64
    memory: 512Gi
    nvidia.com/gpu: 16
    storage: 8Ti
