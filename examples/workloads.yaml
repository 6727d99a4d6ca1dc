# Workloads that Fleetshare does not know by itself. These entries are tried before the built-in ones.
apiVersion: fleetshare.dev/v1alpha1
kind: SharePolicy
metadata: {name: default}
spec:
  workloads:
    - name: AcmeJob
      jobLabels: [acme.example.com/run]   # pods that agree in these are one job
      minPodsFrom: {env: NUM_NODES}       # or {label: ...}, or {annotation: ...}
    - name: Dask
      jobLabels: [dask.org/cluster-name]
      heads: {matchLabels: {dask.org/component: scheduler}}
