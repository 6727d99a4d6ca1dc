# For a cluster whose jobs save no checkpoints. See docs/reclaim.md.
apiVersion: fleetshare.dev/v1alpha1
kind: SharePolicy
metadata: {name: default}
spec:
  reclaim: Patient
