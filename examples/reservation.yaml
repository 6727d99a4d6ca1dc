# 128 GPUs for three days, on top of the share of the Queue tenant `vision`.
apiVersion: fleetshare.dev/v1alpha1
kind: CapacityReservation
metadata:
  name: paper
spec:
  tenant: vision
  resources: {nvidia.com/gpu: 128}
  start: "2027-01-05T08:00:00Z"
  duration: 72h
