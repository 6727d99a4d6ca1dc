# A cluster that starts with no GPU node. See docs/autoscaling.md.
apiVersion: fleetshare.dev/v1alpha1
kind: SharePolicy
metadata: {name: default}
spec:
  models:   # by labels that the autoscaler knows its nodes will have
    - {name: h100, nodeSelector: {pool: h100}, value: 8}
    - {name: a10, nodeSelector: {pool: a10}}
  capacity:   # its maximum
    nvidia.com/gpu@h100: 4
    nvidia.com/gpu@a10: 8
    cpu: 48
    memory: 192Gi
  scaleUpTimeout: 15m
  scaleUpRetry: 10m
